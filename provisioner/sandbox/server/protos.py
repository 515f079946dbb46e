"""Pub/Sub's protobuf classes, without the clients around them.

Running the `google.pubsub_v1` package imports every transport, which would be half of the server's start-up.
Its `types` modules need none of that, so this process registers the package without running it.
"""

import importlib
import importlib.util
import sys
from typing import Any

_PACKAGE = "google.pubsub_v1"

if _PACKAGE not in sys.modules and (_spec := importlib.util.find_spec(_PACKAGE)):
    # Tests import this module beside the real clients, so the hollow package must not stay registered.
    sys.modules[_PACKAGE] = importlib.util.module_from_spec(_spec)
    _types = importlib.import_module(f"{_PACKAGE}.types")
    del sys.modules[_PACKAGE]
else:
    _types = importlib.import_module(f"{_PACKAGE}.types")

# The classes are made at run time, so a type checker knows nothing of their fields.
Message = Any


class _Classes:
    def __getattr__(self, name: str) -> Any:
        found = getattr(_types, name).pb()
        setattr(self, name, found)
        return found


pb = _Classes()


def seconds(span: Message) -> float:
    """A Duration, or a Timestamp since the epoch."""
    return float(span.seconds + span.nanos / 1e9)


def copy_of(message: Message) -> Message:
    copy = type(message)()
    copy.CopyFrom(message)
    return copy
