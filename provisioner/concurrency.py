"""Runs waits side by side, on a bounded number of threads."""

import contextvars
import operator
import threading
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Mapping
from concurrent.futures import Future
from functools import partial
from typing import Any, Generic, TypeVar

K = TypeVar("K")
T = TypeVar("T")
R = TypeVar("R")

# All calls of `each` share these threads, however deeply they are nested.
MOST_THREADS = 128
_free_threads = threading.Semaphore(MOST_THREADS)
# There is an entry here for each thread that a batch wanted and did not get. A thread that is done takes the oldest.
_vacancies: deque[Callable[[], None]] = deque()


def start(work: Callable[[], R]) -> Future[R]:
    """Start one piece of work that has to run beside its caller. For a list of work, use `each`.

    The thread keeps the progress prefix. Unlike the thread of a pool, it does not hold up Ctrl-C.
    """
    future: Future[R] = Future()
    context = contextvars.copy_context()
    threading.Thread(target=context.run, args=(_settle, future, work), daemon=True).start()
    return future


def _settle(future: Future[R], work: Callable[[], R]) -> None:
    try:
        future.set_result(work())
    except BaseException as error:
        future.set_exception(error)


def each(work: Callable[[T], R], items: Iterable[T], most: int = 32) -> list[R]:
    """Do `work` on every item, `most` at a time. Results keep their order. The first error is raised once all end."""
    return _Batch([partial(work, item) for item in items], most).run()


def together(jobs: Mapping[K, Callable[[], R]], most: int = 32) -> dict[K, R]:
    """Run jobs that have names, and return each result under its job's name."""
    results: list[R] = each(operator.call, jobs.values(), most)
    return dict(zip(jobs, results, strict=True))


class _Batch(Generic[R]):
    """A batch never waits for a free thread, because its own callers may be holding them all."""

    def __init__(self, jobs: list[Callable[[], R]], most: int) -> None:
        self._futures: list[Future[R]] = [Future() for _ in jobs]
        self._waiting = deque(zip(self._futures, jobs, strict=True))
        self._context = contextvars.copy_context()
        self._threads_wanted = min(most, len(jobs))

    def run(self) -> list[R]:
        try:
            self._start()
            for future in self._futures:
                future.exception()
        finally:
            # After Ctrl-C, nothing more may start.
            self._waiting.clear()
        return [future.result() for future in self._futures]

    def _start(self) -> None:
        # The threads are all reserved before any starts, or the first jobs' own batches would take the rest.
        reserved = 0
        while reserved < self._threads_wanted and _free_threads.acquire(blocking=False):
            reserved += 1
        for _ in range(max(reserved, 1), self._threads_wanted):
            _vacancies.append(self._work)
        for _ in range(reserved):
            threading.Thread(target=_work_and_fill_vacancies, args=(self._work,), daemon=True).start()
        if not reserved:
            self._work()

    def _work(self) -> None:
        while True:
            try:
                future, job = self._waiting.popleft()
            except IndexError:
                return
            self._context.copy().run(_settle, future, job)
            if isinstance(future.exception(), KeyboardInterrupt):
                raise KeyboardInterrupt


def _work_and_fill_vacancies(work: Callable[[], None]) -> None:
    try:
        while True:
            work()
            try:
                work = _vacancies.popleft()
            except IndexError:
                return
    finally:
        _free_threads.release()


class Once:
    """Does the work of each key once, however many threads ask for it. Its answers never expire."""

    def __init__(self) -> None:
        self._answers: dict[Hashable, Future[Any]] = {}
        self._lock = threading.Lock()

    def get(self, key: Hashable, work: Callable[[], R]) -> R:
        mine: Future[R] = Future()
        with self._lock:
            answer: Future[R] = self._answers.setdefault(key, mine)
        if answer is mine:
            _settle(mine, work)
        return answer.result()
