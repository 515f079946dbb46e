"""Holds all that is known about one subscription's history. `gaps.judge` works from this alone."""

import bisect
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from google import pubsub_v1 as pubsub

from provisioner.cloud import clock, labels
from provisioner.cloud.audit_log import LogEntry
from provisioner.cloud.labels import Checkpoint, Gap
from provisioner.cloud.monitoring import SAMPLE_SECONDS, Point
from provisioner.spec.migration import WantedSubscription
from pubsub_policies.units import HOUR, MINUTE

DELETED_TOPIC = "_deleted-topic_"
# Samples are looked for this far on either side of an event.
NEARBY_SECONDS = 10 * MINUTE


class Window(NamedTuple):
    start: float
    end: float

    @classmethod
    def covering(cls, start: float, end: float) -> "Window":
        """Round to whole minutes, so that subscriptions with the same history can share a query."""
        return cls(math.floor(start / MINUTE) * MINUTE, math.ceil(end / MINUTE) * MINUTE)

    @property
    def is_short(self) -> bool:
        return self.end - self.start <= HOUR


class Closeup(NamedTuple):
    """Holds a subscription's metrics over one window. Each point stands for `step` seconds."""

    step: int = SAMPLE_SECONDS
    ages: Sequence[Point] = ()
    unacked: Sequence[Point] = ()
    # This is None if the topic's metrics cannot be read.
    published: Sequence[Point] | None = ()
    acked: Sequence[Point] = ()
    filtered: Sequence[Point] = ()
    dead_letters: Sequence[Point] = ()


class Loss(NamedTuple):
    gap: Gap
    # Accepting the loss settles the subscription's deletions and seeks up to this time.
    at: float
    # This completes "changes may be lost: …".
    reason: str
    # The subscription is still not getting its changes.
    ongoing: bool = False


@dataclass(frozen=True)
class GapEvidence:
    wanted: WantedSubscription
    now: float
    live: pubsub.Subscription | None = None
    topic: pubsub.Topic | None = None
    # An unfinished `replace` holds its backlog.
    replacing: bool = False
    # Terraform's state says that it exists.
    in_state: bool = False
    handed_over: bool = False
    # The migration has these dead-letter topics, going by their labels.
    own_topics: frozenset[str] = frozenset()
    # These are the audit log's entries on the subscription, its topic and the snapshot of its `replace`, oldest first.
    entries: Sequence[LogEntry] = ()
    # Monitoring gives the first two for each day, and the third for each minute.
    daily_ages: Sequence[Point] = ()
    daily_dead_letters: Sequence[Point] = ()
    seeks: Sequence[Point] = ()
    # These are the windows that `gaps.windows` asked for.
    closeups: Mapping[Window, Closeup] = field(default_factory=dict)

    def closeup(self, window: Window) -> Closeup:
        return self.closeups.get(window, Closeup())

    @cached_property
    def destroyed_at(self) -> float:
        """Whatever came before the last `destroy` happened to another stream of the same name."""
        times = [entry.time for entry in self.entries if entry.action == "destroy" and entry.event == "delete"]
        return max(times, default=0)

    @cached_property
    def log(self) -> list[LogEntry]:
        return [entry for entry in self.entries if entry.time > self.destroyed_at]

    def logged(self, event: str, resource: str | None = None) -> list[LogEntry]:
        """Return the entries of one kind, on the subscription unless another resource is named."""
        resource = resource or self.wanted.path
        return [entry for entry in self.log if entry.event == event and entry.resource == resource]

    def updates_by_others(self, since: float, resource: str | None = None) -> list[LogEntry]:
        return [entry for entry in self.logged("update", resource) if not entry.action and entry.time > since]

    @cached_property
    def recorded(self) -> Checkpoint | None:
        """Return the newer of the labels and their copy. The log can lag, and labels can be replaced or reverted."""
        labelled = None
        if self.live is not None:
            labelled = labels.checkpoint(self.live.labels)
        copies = [entry.labels for entry in self.logged("update") if labels.WATCH in entry.labels]
        copied = None
        if copies:
            copied = labels.checkpoint(copies[-1])
        if labelled is None or copied is None:
            return labelled or copied
        if labelled.settings_since > copied.settings_since:
            return labelled
        if 0 < labelled.settings_since < copied.settings_since:
            return copied
        return replace(copied, gap=merged(copied.gap, labelled.gap))

    @cached_property
    def checkpoint(self) -> Checkpoint:
        """Return what was recorded, or else a checkpoint that leaves the whole history to be judged."""
        recorded = self.recorded or Checkpoint()
        destroyed = math.floor(self.destroyed_at)
        return replace(
            recorded,
            settled=max(recorded.settled, destroyed),
            settings_since=max(recorded.settings_since, destroyed),
        )

    @cached_property
    def created_at(self) -> float:
        """Return when the subscription was last created, or 0 if the log does not say."""
        return max((entry.time for entry in self.logged("create")), default=0)

    @property
    def was_provisioned(self) -> bool:
        """A subscription that a rendered module created has no checkpoint, or one that holds only a gap."""
        return self.in_state or bool(self.checkpoint.retention)

    @property
    def is_broken(self) -> bool:
        return self.live is not None and is_broken(self.live)

    def oldest_change_before(self, moment: float) -> int:
        """Return a time no later than the publishing of the oldest change that was unacked at that moment."""
        ages = reliable(self.closeup(window_before(moment)).ages)
        earlier = between(ages, 0, moment)
        if earlier:
            return oldest_change(earlier[-1])
        # Monitoring has no sample, or has forgotten it since the gap was recorded.
        gap = self.checkpoint.gap
        if gap and gap.end >= moment:
            return gap.start
        if 0 < self.checkpoint.holds_from < moment:
            return self.checkpoint.holds_from
        return 0


def is_broken(live: pubsub.Subscription) -> bool:
    """Say whether a subscription has lost its topic. Only a new one can get changes again."""
    return bool(live.detached or live.topic == DELETED_TOPIC)


def merged(*gaps: Gap | None) -> Gap | None:
    """Return one span over all the gaps, with the cause of the first."""
    found = [gap for gap in gaps if gap]
    if not found:
        return None
    return found[0]._replace(start=min(gap.start for gap in found), end=max(gap.end for gap in found))


def who_and_when(entry: LogEntry) -> str:
    return f"at {clock.format_time(entry.time)} by {entry.caller or 'Google'}"


def window_before(moment: float) -> Window:
    return Window.covering(moment - NEARBY_SECONDS, moment)


def between(points: Sequence[Point], start: float, end: float) -> Sequence[Point]:
    """Return the points after `start`, up to and including `end`."""
    first = bisect.bisect_right(points, (start, math.inf))
    last = bisect.bisect_right(points, (end, math.inf))
    return points[first:last]


def total(points: Sequence[Point], start: float, end: float) -> float:
    return sum(point.value for point in between(points, start, end))


def published_at(age: Point) -> float:
    """Return when a sample's oldest change was published. For an empty backlog, that is the time of the sample."""
    return age.time - age.value


def oldest_change(age: Point, step: int = SAMPLE_SECONDS) -> int:
    """Return a time no later than `published_at`, since ages are cut to seconds and a long period blurs them."""
    return math.floor(published_at(age) - (step - SAMPLE_SECONDS)) - 1


def reliable(ages: Sequence[Point], step: int = SAMPLE_SECONDS) -> list[Point]:
    """Leave out each sample of a backlog's age that both of its neighbours contradict.

    The oldest change of a backlog only ever gets newer, unless a seek brings older ones back and they stay.
    """
    kept = list(ages[:1])
    for index in range(1, len(ages)):
        published = published_at(ages[index])
        neighbours = [published_at(kept[-1])]
        if index + 1 < len(ages):
            neighbours.append(published_at(ages[index + 1]))
        is_spike = published < min(neighbours) - step
        is_dip = len(neighbours) == 2 and published > max(neighbours) + step and neighbours[1] >= neighbours[0] - step
        if not is_spike and not is_dip:
            kept.append(ages[index])
    return kept
