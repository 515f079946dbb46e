"""Looks at a backlog through a snapshot and a throw-away subscription, so that the real one is never pulled from."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import timedelta

from google.api_core import exceptions
from google.pubsub_v1 import Subscription as Live

from provisioner import progress
from provisioner.cloud import Cloud, clock
from provisioner.cloud.attempts import Unread, attempt
from provisioner.cloud.errors import message_of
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
    # The oldest first, each with its table where that is known.
    oldest: list[Delivery] = field(default_factory=list)
    # How many were looked at, and whether that was the whole backlog.
    count: int = 0
    whole: bool = True
    # Of all that were looked at, how many have each table and ordering key.
    keys: Counter[tuple[str, str]] = field(default_factory=Counter)


def sweep(cloud: Cloud) -> None:
    """Remove what killed runs left."""
    project = f"projects/{cloud.project}"
    for method in (cloud.subscriber.list_subscriptions, cloud.subscriber.list_snapshots):
        listed = attempt(lambda method: list(cloud.call(method, project=project, page_size=1000)), method)
        if not isinstance(listed, Unread):
            _report(throwaway.sweep(cloud, listed))


def peek(cloud: Cloud, migration: Migration, subscription: WantedSubscription, limit: int) -> Peeked:
    access.refuse_during_replace(cloud, migration, subscription)
    live = access.live_subscription(cloud, migration, subscription)
    peeked, splitter = Peeked(subscription, clock.exact_now(cloud)), Splitter(migration)
    made = throwaway.Throwaway(cloud, "peek")
    try:
        if not _copy(cloud, made, live, peeked.now):
            return peeked
        size = 0
        for batch in _batches(cloud, Reader(cloud, made.path("subscription"), subscription.table or ""), peeked.now):
            messages = [one._replace(table=splitter.table_of(one) or "") for one in batch]
            peeked.keys.update((one.table, one.key) for one in messages)
            size += sum(len(one.data) for one in messages)
            peeked.count += len(messages)
            peeked.oldest = sorted(peeked.oldest + messages, key=lambda one: one.published)[:limit]
            if peeked.count >= MOST_MESSAGES or size >= _MOST_BYTES:
                peeked.whole = False
                break
    finally:
        _report(made.remove())
    return peeked


def _copy(cloud: Cloud, made: throwaway.Throwaway, live: Live, now: float) -> bool:
    """Give a throw-away subscription the backlog of the live one. False where nothing was waiting."""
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
            # The last resort, should nobody sweep it. Pub/Sub wants it longer than the retention.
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
    snapshots.seek(cloud, made.path("subscription"), snapshot.name)
    return True


def _batches(cloud: Cloud, reader: Reader, until: float) -> Iterator[list[Delivery]]:
    """The messages published before `until`, each once. Later ones keep coming on a busy stream."""
    seen: set[str] = set()
    end = time.monotonic() + _FIRST_MESSAGE_SECONDS
    while time.monotonic() < end:
        pulled = reader.pull(cloud.target.quiet_seconds)
        # With ordering, a key's next messages come only after an ack.
        reader.ack([one.ack_id for one in pulled])
        if fresh := [one for one in pulled if one.published / 1e9 <= until and one.id not in seen]:
            seen.update(one.id for one in fresh)
            yield fresh
            end = time.monotonic() + cloud.target.quiet_seconds
    if not seen:
        raise CannotFinish("The snapshot shows a backlog, but Pub/Sub delivered none of it. Run it again.")


def _report(leftovers: throwaway.Leftovers) -> None:
    for path, unread in leftovers.items():
        progress.say(f"Could not remove {path}: {unread.problem}. {throwaway.how_to_remove(path)}")
