"""Keeps what Cloud Monitoring remembers of Pub/Sub: each backlog's state, and the traffic of each minute."""

import json
import math
import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

SAMPLE_SECONDS = 60


class BacklogSample(NamedTuple):
    messages: int
    size: int
    # When the oldest message was published, in microseconds. Its age at any moment follows from that.
    oldest: int


class Tally(NamedTuple):
    events: int
    total: int


def sample_after(moment: float) -> int:
    """Return the first sampling time at or after a moment."""
    return math.ceil(moment / SAMPLE_SECONDS) * SAMPLE_SECONDS


class MetricHistory:
    """A backlog is written only when it has changed, so a jump of the clock costs no more than what happens in it."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._latest: dict[str, BacklogSample | None] = {}
        self._unwritten: dict[tuple[str, str, tuple[tuple[str, str], ...], int], Tally] = {}

    def observe(self, subscription: str, moment: float, backlog: BacklogSample | None) -> None:
        """Note a backlog. None ends the series, because the subscription is gone."""
        if subscription not in self._latest or self._latest[subscription] != backlog:
            self._latest[subscription] = backlog
            row = [subscription, sample_after(moment), json.dumps(backlog)]
            self._db.execute("INSERT OR REPLACE INTO backlog_history VALUES (?, ?, ?)", row)

    def count(self, metric: str, resource: str, moment: float, total: int, events: int = 1, **labels: str) -> None:
        """Add traffic. It is kept in memory until `flush`, so that it does not slow the call that caused it."""
        if total:
            key = metric, resource, tuple(labels.items()), sample_after(moment)
            before = self._unwritten.get(key, Tally(0, 0))
            self._unwritten[key] = Tally(before.events + events, before.total + total)

    def flush(self) -> None:
        self._db.executemany(
            "INSERT INTO traffic VALUES (?, ?, ?, ?, ?, ?)"
            " ON CONFLICT DO UPDATE SET events = events + excluded.events, total = total + excluded.total",
            [
                (metric, resource, json.dumps(dict(labels)), minute, *tally)
                for (metric, resource, labels, minute), tally in self._unwritten.items()
            ],
        )
        self._unwritten.clear()

    def backlogs(self, project: str) -> dict[str, list[tuple[int, BacklogSample | None]]]:
        """For each subscription, the sampling times at which its backlog had changed, oldest first."""
        found: dict[str, list[tuple[int, BacklogSample | None]]] = {}
        query = "SELECT * FROM backlog_history WHERE subscription GLOB ? ORDER BY subscription, minute"
        for subscription, minute, text in self._db.execute(query, [f"projects/{project}/*"]):
            values = json.loads(text)
            found.setdefault(subscription, []).append((minute, BacklogSample(*values) if values else None))
        return found

    def traffic(self, project: str, metric: str) -> Iterator[tuple[str, dict[str, str], list[tuple[int, Tally]]]]:
        """Yield each series of a metric: its resource, its labels and the minutes that had traffic, oldest first."""
        self.flush()
        found: dict[tuple[str, str], list[tuple[int, Tally]]] = {}
        query = "SELECT * FROM traffic WHERE metric = ? AND resource GLOB ? ORDER BY resource, labels, minute"
        for _, resource, labels, minute, events, total in self._db.execute(query, [metric, f"projects/{project}/*"]):
            found.setdefault((resource, labels), []).append((minute, Tally(events, total)))
        for (resource, labels), minutes in found.items():
            yield resource, json.loads(labels), minutes
