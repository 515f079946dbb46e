"""Progress lines. They go to stderr, so stdout holds results alone."""

import sys
from contextvars import ContextVar

# Concurrent migrations each set their name here.
prefix: ContextVar[str] = ContextVar("prefix", default="")


def say(text: str) -> None:
    sys.stderr.write("".join(f"{prefix.get()}{line}\n" for line in text.splitlines()))
    sys.stderr.flush()
