"""Turns readings of the counters into each table's rate and peak."""

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from provisioner import progress
from provisioner.report.common import printable
from provisioner.source.connection import QueryFailed
from provisioner.source.workload.model import CountedDatabase, Counts, Name, NotCounting, Reading
from pubsub_policies.units import MINUTE, format_duration

# Servers report their counts up to a second late, so a shorter interval would show peaks that never were.
_SHORTEST_INTERVAL = 10


@dataclass
class TableTally:
    counts: Counts = field(default_factory=Counts)
    # The time in which this table's counters were reset is left out of its rate.
    lost_seconds: float = 0
    peak: float = 0


class CountingWindow:
    def __init__(self, first: Reading, interval: float, wanted: Callable[[Name], bool]) -> None:
        self.interval = interval
        self.last = first
        self.tallies: dict[Name, TableTally] = defaultdict(TableTally)
        self.seconds = 0.0
        # The time in which every counter was reset is not part of `seconds`.
        self.lost_seconds = 0.0
        # This holds each table's rate in the interval that was busiest for all of them together.
        self.busiest: dict[Name, float] = {}
        # This says why the last reading failed, if it did.
        self.failure = ""
        self._wanted = wanted
        # This is true if the server stopped counting at some time since the last reading.
        self._paused = False

    def read(self, database: CountedDatabase) -> None:
        """A failed reading loses nothing: the counters run on, and the next one covers the gap."""
        # The second try is on a new connection, in case the old one was closed for being idle.
        for _ in range(2):
            try:
                self.add(database.read_counters())
            except QueryFailed as error:
                self._paused |= isinstance(error, NotCounting)
                cause = printable(str(error))
            else:
                self.failure = ""
                return
        if cause != self.failure:
            progress.say(f"Could not read the counters: {cause}")
        self.failure = cause

    def add(self, reading: Reading) -> None:
        before, self.last = self.last, reading
        seconds = reading.seconds - before.seconds
        if self._paused or reading.epoch != before.epoch or seconds <= 0:
            self._paused = False
            self.lost_seconds += abs(seconds)
            return
        self.seconds += seconds
        rates = {}
        for name, counts in self._differences(before, reading).items():
            tally = self.tallies[name]
            if counts is None:
                tally.lost_seconds += seconds
                continue
            tally.counts = tally.counts.plus(counts)
            if seconds >= self.interval / 2:
                rates[name] = counts.changes / seconds
                tally.peak = max(tally.peak, rates[name])
        if sum(rates.values()) > sum(self.busiest.values()):
            self.busiest = rates

    def rate(self, name: Name) -> float | None:
        """Return the table's changes a second, or None if no interval can be trusted."""
        tally = self.tallies.get(name, TableTally())
        seconds = self.seconds - tally.lost_seconds
        return tally.counts.changes / seconds if seconds > 0 else None

    def _differences(self, before: Reading, after: Reading) -> dict[Name, Counts | None]:
        """A table whose counter fell gets None. A table that is new since `before` has counted from zero."""
        found: dict[Name, Counts | None] = {}
        for identity, (name, counts) in after.counters.items():
            _, earlier = before.counters.get(identity, (name, Counts()))
            if counts != earlier and self._wanted(name):
                change, so_far = counts.minus(earlier), found.get(name, Counts())
                if so_far is None or min(change) < 0:
                    found[name] = None
                else:
                    found[name] = so_far.plus(change)
        # MySQL forgets a table's counters when the table is rebuilt or flushed, until it is next used.
        remaining = {name for name, _ in after.counters.values()}
        for name, counts in before.counters.values():
            if name not in remaining and counts.changes and self._wanted(name):
                found[name] = None
        return found


def interval_for(seconds: int) -> float:
    """Return the time between readings: a minute or, in a short window, about a tenth of it."""
    interval = min(MINUTE, max(seconds / 10, _SHORTEST_INTERVAL))
    return seconds / max(1, round(seconds / interval))


def watch(database: CountedDatabase, window: CountingWindow, started: float, seconds: int) -> None:
    """Read the counters until `seconds` after the monotonic time `started`."""
    end, due = started + seconds, started
    with progress.Meter() as meter:
        while due < end - window.interval / 2:
            due = min(end, max(due + window.interval, time.monotonic()))
            changes = sum(tally.counts.changes for tally in window.tallies.values())
            while (left := due - time.monotonic()) > 0:
                so_far = f": {changes:,} changes so far" if window.seconds else ""
                meter.show(f"Counting for {format_duration(seconds)}{so_far}")
                time.sleep(min(left, 1))
            window.read(database)
