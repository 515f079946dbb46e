"""Looks at a backlog through a snapshot and a temporary subscription, so that the real one is never pulled from."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta

from google.api_core import exceptions
from google.pubsub_v1 import Subscription as Live

from provisioner import progress
from provisioner.cloud import Cloud, clock
from provisioner.cloud.errors import UNREADABLE, message_of
from provisioner.cloud.project import Project
from provisioner.errors import CannotFinish, Refused
from provisioner.spec.migration import Migration, WantedSubscription
from provisioner.stream import access, snapshots, throwaway
from provisioner.stream.lines import Splitter
from provisioner.stream.reader import Delivery, Reader
from pubsub_policies.units import DAY

# Pub/Sub does not deliver the oldest first, so they are picked from this many.
MOST_MESSAGES = 20_000
_MOST_BYTES = 200_000_000
_FIRST_MESSAGE_SECONDS = 30


@dataclass
class Peeked:
    subscription: WantedSubscription
    now: float
    # The oldest comes first, and each has its table where that is known.
    oldest: list[Delivery] = field(default_factory=list)
    # These say how many messages were looked at, and whether that was the whole backlog.
    count: int = 0
    whole: bool = True
    # This counts the messages that were looked at by table and ordering key.
    keys: Counter[tuple[str, str]] = field(default_factory=Counter)


def sweep(cloud: Cloud) -> None:
    """Remove what killed runs left."""
    project = Project(cloud)
    for read_list in (project.subscriptions, project.snapshots):
        # Tidying up is no reason to fail, and the next run tries again.
        with suppress(*UNREADABLE):
            _report(throwaway.sweep(cloud, read_list().values()))


def peek(cloud: Cloud, migration: Migration, subscription: WantedSubscription, limit: int) -> Peeked:
    access.refuse_during_replace(cloud, migration, subscription)
    live = access.live_subscription(cloud, migration, subscription)
    peeked, splitter = Peeked(subscription, clock.exact_now(cloud)), Splitter(migration)
    made = throwaway.Throwaway(cloud, "peek")
    try:
        if not _copy(cloud, made, live, peeked.now):
            return peeked
        size = 0
        reader = Reader(cloud, made.path("subscription"), subscription.table or "")
        for batch in _batches(cloud, reader, peeked.now, filtered=bool(live.filter)):
            for message in batch:
                table = splitter.table_of(message) or ""
                peeked.oldest.append(message._replace(table=table))
                peeked.keys[table, message.key] += 1
                size += len(message.data)
            peeked.count += len(batch)
            peeked.oldest.sort(key=lambda message: message.published)
            del peeked.oldest[limit:]
            if peeked.count >= MOST_MESSAGES or size >= _MOST_BYTES:
                peeked.whole = False
                break
    finally:
        _report(made.remove())
    return peeked


def _copy(cloud: Cloud, made: throwaway.Throwaway, live: Live, now: float) -> bool:
    """Give a temporary subscription the backlog of the live one. Return False if nothing was waiting."""
    retention = snapshots.kept_seconds(live)
    try:
        made.make("snapshot", subscription=live.name)
        snapshot = cloud.call(cloud.subscriber.get_snapshot, snapshot=made.path("snapshot"))
        if snapshots.oldest_unacked(snapshot) >= now:
            return False
        made.make(
            "subscription",
            topic=live.topic,
            filter=live.filter,
            enable_message_ordering=live.enable_message_ordering,
            ack_deadline_seconds=60,
            message_retention_duration=timedelta(seconds=retention),
            # This removes it if nobody sweeps it up. Pub/Sub wants it longer than the retention.
            expiration_policy={"ttl": timedelta(seconds=retention + DAY)},
        )
    except exceptions.Forbidden as error:
        raise CannotFinish(
            "`peek` makes a snapshot and a subscription of its own, which needs roles/pubsub.editor on project "
            f"{cloud.project}. Pub/Sub answered: {message_of(error)}"
        ) from error
    except exceptions.BadRequest as error:
        raise Refused(
            f"Pub/Sub would not copy the backlog of {live.name}: {message_of(error).rstrip('.')}. A copy needs the "
            "topic, and a backlog under 6 days 23 hours old. `read` takes the messages into files without one."
        ) from error
    snapshots.restore(cloud, made.path("subscription"), snapshot.name, temporary=True)
    return True


def _batches(cloud: Cloud, reader: Reader, until: float, filtered: bool) -> Iterator[list[Delivery]]:
    """Yield the messages published before `until`, each once. Later ones keep coming on a busy stream."""
    quiet_seconds = cloud.target.quiet_seconds
    end = time.monotonic() + _FIRST_MESSAGE_SECONDS
    if filtered:
        # The snapshot of a filtered subscription can hold messages that do not match, so it may yield nothing.
        end = time.monotonic() + 2 * quiet_seconds
    seen: set[str] = set()
    while True:
        pulled = reader.pull(quiet_seconds)
        # With ordering, a key's next messages come only after an ack.
        reader.ack([message.ack_id for message in pulled])
        fresh = [message for message in pulled if message.published / 1e9 <= until and message.id not in seen]
        if fresh:
            seen.update(message.id for message in fresh)
            yield fresh
            end = time.monotonic() + quiet_seconds
        elif time.monotonic() >= end:
            break
    if not seen and not filtered:
        raise CannotFinish("The snapshot shows a backlog, but Pub/Sub delivered none of it. Run it again.")


def _report(leftovers: throwaway.Leftovers) -> None:
    for path, failure in leftovers.items():
        progress.say(f"Could not remove {path}: {failure.problem}. {throwaway.how_to_remove(path)}")
