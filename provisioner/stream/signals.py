"""Lets a command finish properly on Ctrl-C, on `kill` and when its terminal closes."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from provisioner import progress


@contextmanager
def _handled(handle: Callable[[], None]) -> Iterator[None]:
    earlier = {}
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # A signal that is ignored stays so, as SIGHUP is under nohup.
        if signal.getsignal(number) != signal.SIG_IGN:
            earlier[number] = signal.signal(number, lambda *_: handle())
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


@contextmanager
def as_ctrl_c() -> Iterator[None]:
    """Each of the signals raises KeyboardInterrupt, so that `finally` blocks run."""

    def handle() -> None:
        raise KeyboardInterrupt

    with _handled(handle):
        yield


@contextmanager
def as_request_to_stop() -> Iterator[threading.Event]:
    """The first signal sets the event. A second ends the run at once."""
    stop = threading.Event()

    def handle() -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()
        progress.say("Stopping after this pull.")

    with _handled(handle):
        yield stop
