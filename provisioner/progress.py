"""Progress lines. They go to stderr, so stdout holds results alone."""

import shutil
import sys
import time
from contextvars import ContextVar

# Concurrent migrations each set their name here.
prefix: ContextVar[str] = ContextVar("prefix", default="")

_LOG_SECONDS = 8


def say(text: str) -> None:
    sys.stderr.write("".join(f"{prefix.get()}{line}\n" for line in text.splitlines()))
    sys.stderr.flush()


class Meter:
    """One changing line on a terminal. In a log, or among several migrations, a line every few seconds."""

    def __init__(self) -> None:
        self._in_place = sys.stderr.isatty() and not prefix.get()
        self._start = time.monotonic()
        self._next = self._start + 2

    def __enter__(self) -> "Meter":
        return self

    def show(self, text: str) -> None:
        now = time.monotonic()
        line = f"{text} ({now - self._start:.0f} s)"
        if self._in_place:
            self._write(line[: shutil.get_terminal_size().columns - 1])
        elif now >= self._next:
            self._next = now + _LOG_SECONDS
            say(line)

    def __exit__(self, *_: object) -> None:
        if self._in_place:
            self._write("")

    def _write(self, line: str) -> None:
        sys.stderr.write(f"\r\x1b[K{line}")
        sys.stderr.flush()
