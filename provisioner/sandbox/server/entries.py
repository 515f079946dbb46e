"""Defines a queue's messages, and the lanes that keep those of one ordering key in order."""

from collections import deque
from dataclasses import dataclass, field


@dataclass(slots=True, eq=False)
class Lane:
    """A lane holds the messages of one ordering key. One batch of them is out at a time."""

    entries: deque["Entry"] = field(default_factory=deque)
    key: str = ""
    # `sent` is the last id of the batch that is out. `out` is the last that still counts, as a nack cuts a batch short.
    sent: int = 0
    out: int = 0
    # This says whether it is in its queue's list of lanes to take from.
    listed: bool = False

    @property
    def is_ready(self) -> bool:
        """Say whether its next batch may go out: none is out, and its first message is not in a backoff."""
        if not self.entries:
            return False
        head = self.entries[0]
        return head.id > self.out and bool(head.lease or not head.due)


@dataclass(slots=True, eq=False)
class Entry:
    id: int
    published: int
    size: int
    attempts: int = 0
    # `lease` is 0 unless it is leased. `due` is when its lease ends, or else when its backoff does.
    lease: int = 0
    due: float = 0
    # It was acked ahead of an earlier message of its key, so it would still be replayed with that one.
    acked: bool = False
    lane: Lane | None = None
