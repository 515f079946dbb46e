"""Pub/Sub's plain protobuf classes, which are several times faster than the client's wrappers of them."""

from typing import Any

from google.pubsub_v1 import types

# The classes are made at run time, so a type checker knows nothing of their fields.
Message = Any


class _Classes:
    def __getattr__(self, name: str) -> Any:
        found = getattr(types, name).pb()
        setattr(self, name, found)
        return found


pb = _Classes()


def seconds(span: Message) -> float:
    """Return a Duration, or a Timestamp since the epoch."""
    return float(span.seconds + span.nanos / 1e9)


def copy_of(message: Message) -> Message:
    copy = type(message)()
    copy.CopyFrom(message)
    return copy
