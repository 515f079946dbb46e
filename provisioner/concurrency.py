"""Runs waits side by side."""

import contextvars
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def start(work: Callable[[], R]) -> Future[R]:
    """Start work in a thread that keeps the progress prefix and does not hold up Ctrl-C, as a pool's would."""
    future: Future[R] = Future()
    context = contextvars.copy_context()

    def run() -> None:
        try:
            future.set_result(context.run(work))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def each(work: Callable[[T], R], items: Iterable[T], most: int = 16) -> list[R]:
    """`work` on every item, `most` at a time. Results keep their order; the first error is raised once all end."""
    slots = threading.Semaphore(most)

    def begin(item: T) -> Future[R]:
        slots.acquire()
        future = start(lambda: work(item))
        future.add_done_callback(lambda _: slots.release())
        return future

    futures = [begin(item) for item in items]
    for future in futures:
        future.exception()
    return [future.result() for future in futures]
