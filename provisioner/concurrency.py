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
        self._unfilled_places = min(most, len(jobs))
        self._lock = threading.Lock()

    def run(self) -> list[R]:
        try:
            if not self._recruit():
                self._unfilled_places -= 1
                self._work()
            for future in self._futures:
                future.exception()
        finally:
            # After Ctrl-C, nothing more may start.
            self._waiting.clear()
        return [future.result() for future in self._futures]

    def _recruit(self) -> int:
        """Start as many threads as are free and of use, and return how many that was."""
        started = 0
        with self._lock:
            while self._waiting and self._unfilled_places > 0 and _free_threads.acquire(blocking=False):
                self._unfilled_places -= 1
                started += 1
                threading.Thread(target=self._work_and_free_thread, daemon=True).start()
        return started

    def _work_and_free_thread(self) -> None:
        try:
            self._work()
        finally:
            _free_threads.release()

    def _work(self) -> None:
        while True:
            try:
                future, job = self._waiting.popleft()
            except IndexError:
                return
            self._context.copy().run(_settle, future, job)
            if isinstance(future.exception(), KeyboardInterrupt):
                raise KeyboardInterrupt
            self._recruit()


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
