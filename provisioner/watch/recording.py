"""Works out the marks that a stream should have after an apply, and writes them."""

import math
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime

from google import pubsub_v1 as pubsub

from provisioner import concurrency, progress
from provisioner.stream import marks, snapshots
from provisioner.stream.marks import Gap, Retains, Watch
from provisioner.watch import backlogs, history, losses
from provisioner.watch.losses import Case
from provisioner.watch.readings import RECENT_SECONDS, Readings
from pubsub_policies.units import format_count

Write = tuple[pubsub.Topic | pubsub.Subscription, dict[str, str]]

_AT_ONCE = 32


@dataclass(frozen=True)
class Recording:
    # When the stream was inspected, before the apply.
    began: float
    # The project after it.
    seen: Readings
    # Each subscription before and after.
    cases: list[tuple[Case, Case]]
    # The paths of those whose gap is accepted.
    accepted: Collection[str]

    def write(self) -> None:
        cloud = self.seen.cloud
        # First the seeks: until a subscription has its marks, the next run finds the outage and seeks again.
        seeks = [(old.wanted.path, start) for old, new in self.cases if (start := self._recovery(old, new))]
        if seeks:
            progress.say(f"Recovering changes from topic retention for {format_count(len(seeks), 'subscription')}")
        concurrency.each(
            lambda seek: snapshots.seek(cloud, seek[0], datetime.fromtimestamp(seek[1], UTC), settle=False), seeks
        )
        # Last the topics: a subscription that its topic lists, and that has no marks, reads as made again.
        for writes in (self.subscriptions(), self.topics()):
            concurrency.each(lambda write: marks.write(cloud, *write), writes, _AT_ONCE)

    def subscriptions(self) -> list[Write]:
        """One that is still broken, or in the middle of a `replace`, is left to show that."""
        return [
            (new.live, self._subscription_marks(old, new, new.live))
            for old, new in self.cases
            if new.live and not losses.is_broken(new.live) and not new.replacing
        ]

    def topics(self) -> list[Write]:
        by_topic = defaultdict(list)
        for old, new in self.cases:
            by_topic[old.wanted.topic.path].append((old, new))
        writes: list[Write] = []
        for cases in by_topic.values():
            if topic := cases[0][1].topic:
                readers = [old.wanted.path for old, new in cases if _is_listed(old, new, topic)]
                retains = self._retains([old for old, _ in cases], topic)
                writes.append((topic, marks.for_topic(topic.labels, retains, readers)))
        return writes

    def _retains(self, readers: list[Case], topic: pubsub.Topic) -> Retains:
        seconds = marks.retains(topic, self.seen.now).seconds
        if earlier := readers[0].topic:
            return marks.retains(earlier, self.began).changed(seconds, self.began, self.seen.now)
        made = math.floor(self.began)
        # Where the stream is older than its topic, the topic lacks the stream's earlier changes.
        whole = seconds and not any(one.live or one.outage for one in readers)
        return Retains(made, seconds, 0, 0) if whole else Retains(made, seconds, made, math.ceil(self.seen.now))

    def _recovery(self, old: Case, new: Case) -> int:
        """The time to seek to, for a subscription that has been repaired after an outage. Otherwise 0."""
        if not (old.outage and old.topic and new.live) or losses.is_broken(new.live):
            return 0
        # A seek acks all that is older than its goal, so it is safe only on a subscription that this run created.
        if old.live and not losses.is_broken(old.live):
            return 0
        retains = marks.retains(old.topic, self.began)
        if not retains.seconds:
            return 0
        return max(old.outage.start, retains.none_before, math.floor(self.seen.now) - retains.seconds)

    def _subscription_marks(self, old: Case, new: Case, live: pubsub.Subscription) -> dict[str, str]:
        now, retention = math.ceil(self.seen.now), snapshots.kept_seconds(live)
        recovered_from = self._recovery(old, new)
        accepted = old.wanted.path in self.accepted
        gap = None if accepted else old.gap
        if gap and recovered_from:
            gap = gap._replace(recovered_from=recovered_from)
        if _is_new(old, live):
            return marks.for_subscription(Watch(now, retention, recovered_from or math.floor(self.began)), gap)
        earlier = snapshots.kept_seconds(old.live or live)
        watch = marks.watch(live.labels) or Watch(0, earlier, old.outage.start if old.outage else 0)
        if retention > earlier and not accepted:
            gap = losses.merged(gap, self._expired_unseen(live, earlier))
        # History that could not be read is not settled, so a later run looks at it again.
        if old.doubt:
            return marks.for_subscription(watch, gap)
        if accepted or retention != watch.retention:
            watch = Watch(now, retention, watch.holds_from)
        elif not watch.since:
            # Its first inspection settles all but the minutes that Monitoring had yet to show.
            watch = watch._replace(since=math.floor(self.began) - RECENT_SECONDS)
        return marks.for_subscription(watch, gap)

    def _expired_unseen(self, live: pubsub.Subscription, retention: int) -> Gap | None:
        """Monitoring is minutes behind, and in those minutes the old retention still held."""
        points = backlogs.own_points(self.seen.ages, live)
        if not points or not points[-1].value:
            return None
        oldest, last_lost = history.oldest_change(points[-1]), math.ceil(self.seen.now) - retention
        return Gap("expired", oldest, last_lost) if oldest <= last_lost else None


def _is_new(old: Case, live: pubsub.Subscription) -> bool:
    """Whether the apply made it, with an empty backlog."""
    if marks.watch(live.labels) or old.replacing:
        return False
    return old.live is None or old.live.topic != live.topic or old.live.detached or bool(marks.watch(old.live.labels))


def _is_listed(old: Case, new: Case, topic: pubsub.Topic) -> bool:
    if new.replacing:
        return marks.lists_reader(topic.labels, old.wanted.path)
    return bool(new.live or old.outage)
