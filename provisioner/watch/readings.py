"""Reads what Monitoring and the audit log say of some streams. Each read is made once, and raises where it is used."""

import math
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from provisioner import concurrency
from provisioner.cloud import audit_log, monitoring
from provisioner.cloud.audit_log import AuditLog
from provisioner.cloud.monitoring import HISTORY_SECONDS, SAMPLE_SECONDS, Alignment, Point
from provisioner.cloud.project import Project, read_ahead
from provisioner.spec.migration import Migration, WantedSubscription
from provisioner.watch.evidence import Closeup, Window
from pubsub_policies import paths
from pubsub_policies.units import DAY, MINUTE

# This is long enough to hold a few samples, however late they show.
RECENT_SECONDS = monitoring.DELAY_SECONDS + 4 * MINUTE
_MOST_POINTS = 100_000

# The key is the short id of a topic or subscription.
Samples = Mapping[str, list[Point]]


class Metric(NamedTuple):
    name: str
    # These say how to merge the samples of a longer period, and the series of several regions or labels.
    aligner: str = "ALIGN_SUM"
    combine: Callable[[list[float]], float] = sum
    where: tuple[str, ...] = ()


# Google advises the regional backlog metrics, because the global ones stop when any one region has an outage.
AGE = Metric("subscription/oldest_unacked_message_age_by_region", "ALIGN_MAX", max)
UNACKED = Metric("subscription/num_unacked_messages_by_region", "ALIGN_MAX")
PUBLISHED = Metric("topic/message_sizes")
# Google counts what a filter drops as acked, although no consumer saw it.
ACKED = Metric("subscription/ack_message_count", where=('metric.labels.delivery_type != "filter"',))
FILTERED = Metric("subscription/ack_message_count", where=('metric.labels.delivery_type = "filter"',))
DEAD_LETTERS = Metric("subscription/dead_letter_message_count")
SENT = Metric("subscription/sent_message_count")
EXPIRED = Metric("subscription/expired_ack_deadlines_count")
SEEKS = Metric("subscription/seek_request_count", where=('metric.labels.response_code = "success"',))


def samples(
    project: Project, metric: Metric, ids: Collection[str], window: Window, step: int = SAMPLE_SECONDS
) -> Samples:
    """Read one point for each `step` seconds of the window."""
    alignment = None
    if step > SAMPLE_SECONDS:
        alignment = Alignment(metric.aligner, step)
    found = monitoring.read(project.cloud, metric.name, window.start, window.end, alignment, ids, metric.where)
    return monitoring.combined(found, metric.combine)


def recent(project: Project, metric: Metric, ids: Collection[str]) -> Samples:
    """Read the last few minutes."""
    return until_now(project, metric, frozenset(ids), RECENT_SECONDS)


def until_now(
    project: Project, metric: Metric, ids: frozenset[str], seconds: int, step: int = SAMPLE_SECONDS
) -> Samples:
    def read() -> Samples:
        # Google's own time would cost a round trip before this one.
        now = project.cloud.now()
        return samples(project, metric, ids, Window(now - seconds, now), step)

    return project.once((metric, ids, seconds, step), read)


class Readings:
    """Reads about all the subscriptions of some migrations at once."""

    def __init__(self, project: Project, migrations: Sequence[Migration], log: Callable[[], AuditLog]) -> None:
        self.project = project
        self.log = log
        subscriptions: list[WantedSubscription] = []
        for migration in migrations:
            subscriptions += migration.all_subscriptions
        self._ids = frozenset(subscription.name for subscription in subscriptions)
        self._filtered_ids = frozenset(subscription.name for subscription in subscriptions if subscription.filter)
        self._topic_ids = frozenset(subscription.topic.name for subscription in subscriptions)

    def read_ahead(self, *more: Callable[[], object]) -> None:
        """Make in one round trip all the reads that a healthy stream needs, and any more that are given."""
        project = self.project
        read_ahead(
            *(project.now, project.topics, project.subscriptions, project.snapshots, self.log),
            *(partial(self.recent, AGE), partial(self.recent, UNACKED)),
            *(partial(self.daily, AGE), partial(self.daily, DEAD_LETTERS), self.seeks),
            *more,
        )

    def recent(self, metric: Metric) -> Samples:
        return recent(self.project, metric, self._ids)

    def published(self) -> Samples:
        return recent(self.project, PUBLISHED, self._topic_ids)

    def filtered(self) -> Samples:
        return recent(self.project, FILTERED, self._filtered_ids)

    def daily(self, metric: Metric) -> Samples:
        return until_now(self.project, metric, self._ids, HISTORY_SECONDS, DAY)

    def seeks(self) -> Samples:
        return until_now(self.project, SEEKS, self._ids, HISTORY_SECONDS)

    def closeups(self, window: Window, subscriptions: Sequence[WantedSubscription]) -> dict[str, Closeup]:
        """Read a window of these subscriptions, as finely as is quick. The result is keyed by path."""
        minutes = (window.end - window.start) / SAMPLE_SECONDS
        step = SAMPLE_SECONDS * max(1, math.ceil(minutes * len(subscriptions) / _MOST_POINTS))
        if window.is_short:
            step = SAMPLE_SECONDS
        # Periods are counted back from the end. None may reach before the start, where an accepted gap can lie.
        periods = max(1, math.ceil((window.end - window.start) / step))
        aligned = Window(window.start, window.start + step * periods)

        ids = [subscription.name for subscription in subscriptions]
        reads = {}
        for metric in (AGE, UNACKED, ACKED, FILTERED, DEAD_LETTERS):
            reads[metric] = partial(samples, self.project, metric, ids, aligned, step)
        topic_ids = [subscription.topic.name for subscription in subscriptions]
        reads[PUBLISHED] = partial(samples, self.project, PUBLISHED, topic_ids, aligned, step)
        found = concurrency.together(reads)

        closeups = {}
        for subscription in subscriptions:
            name = subscription.name
            closeups[subscription.path] = Closeup(
                step=step,
                ages=found[AGE].get(name, ()),
                unacked=found[UNACKED].get(name, ()),
                published=published_to(subscription, found[PUBLISHED]),
                acked=found[ACKED].get(name, ()),
                filtered=found[FILTERED].get(name, ()),
                dead_letters=found[DEAD_LETTERS].get(name, ()),
            )
        return closeups


def published_to(subscription: WantedSubscription, published: Samples) -> list[Point] | None:
    """Return None for a topic in another project, whose metrics are not ours to read."""
    if paths.project_of(subscription.topic.path) != paths.project_of(subscription.path):
        return None
    return published.get(subscription.topic.name, [])


def read_log(project: Project, migrations: Sequence[Migration]) -> AuditLog:
    """Read the entries about these migrations' topics, subscriptions and snapshots."""
    prefixes = set()
    for migration in migrations:
        names_by_key = defaultdict(list)
        for subscription in migration.all_subscriptions:
            names_by_key[subscription.key].append(subscription.name)
        for names in names_by_key.values():
            for start in _starts_of(names):
                prefixes.add(paths.subscription(project.id, start))
                # The snapshot of a `replace` keeps only this much of a very long name.
                prefixes.add(paths.snapshot(project.id, start[:240]))
        for start in _starts_of([topic.name for topic in migration.topics]):
            prefixes.add(paths.topic(project.id, start))
        prefixes.update(reader.topic.path for reader in migration.dead_letter_readers)
    return audit_log.read(project.cloud, prefixes)


def _starts_of(names: list[str]) -> list[str]:
    """The names of one topic or subscription for each table usually start alike, which keeps a filter short."""
    shared = os.path.commonprefix(names)  # noqa: RUF071 - These are ids, not file paths.
    if shared:
        return [shared]
    return names
