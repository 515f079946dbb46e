"""Snapshots, and the one function that seeks. Everything is named by its full path, and times are epoch seconds."""

import math
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

from google import pubsub_v1 as pubsub
from google.api_core import exceptions

from provisioner import progress
from provisioner.cloud import Cloud, clock, labels
from provisioner.errors import Refused
from provisioner.formats import suggest
from provisioner.spec import Migration
from pubsub_policies import paths
from pubsub_policies.retention import effective_retention
from pubsub_policies.units import DAY, MINUTE, format_duration

# A snapshot ends when the oldest message that was unacked in it is this old.
LIFETIME = 7 * DAY
# This leaves time for a seek to settle and a consumer to start, before the oldest change that came back expires.
HEADROOM = 5 * MINUTE
_PROGRESS_SECONDS = 15


class SeekGoal(NamedTuple):
    # This is a snapshot's path, or a time.
    target: str | datetime
    # The seek may ack anything that was published before this time.
    acks_before: float

    @classmethod
    def time(cls, moment: float) -> "SeekGoal":
        return cls(datetime.fromtimestamp(moment, UTC), moment)


class WouldSkip(Refused):
    """A seek was refused, because it could ack a change that no consumer has read."""


def seek(
    cloud: Cloud,
    subscription: str,
    goal: SeekGoal,
    *,
    oldest_unread: float | None,
    confirmed: bool = False,
    temporary: bool = False,
    settle: bool = True,
) -> None:
    """Seek, and wait as long as that can take to reach every server. Every seek of ours goes through here.

    `oldest_unread` is a time before which the subscription holds no unacked change, or None if that is not known.
    A `temporary` subscription is one that this run made for itself, so its seeks need no record.
    """
    could_skip = oldest_unread is None or oldest_unread < goal.acks_before
    if could_skip and not confirmed:
        name = paths.short_id(subscription)
        raise WouldSkip(
            f"{name} may hold unacked changes from before {clock.format_time(goal.acks_before)}, and the seek could "
            f"ack them unseen. To accept that, add --confirm {name}. Nothing was changed."
        )
    if not temporary:
        # Monitoring counts everyone's seeks alike, so this is what keeps ours from being reported as a gap.
        labels.announce(cloud, subscription, "skip" if could_skip else "seek")

    if isinstance(goal.target, str):
        cloud.call(cloud.subscriber.seek, subscription=subscription, snapshot=goal.target)
    else:
        cloud.call(cloud.subscriber.seek, subscription=subscription, time=goal.target)
    if not settle:
        return
    for left in range(math.ceil(cloud.target.seek_seconds(cloud.project)), 0, -_PROGRESS_SECONDS):
        progress.say(f"Waiting {left} s for the seek to settle.")
        time.sleep(min(left, _PROGRESS_SECONDS))


def restore(cloud: Cloud, subscription: str, snapshot: str, temporary: bool = False) -> None:
    """Give a snapshot's backlog to a subscription that was created after the snapshot was taken.

    A snapshot keeps all that is published after it, so such a subscription has nothing to lose.
    """
    now = cloud.now()
    seek(cloud, subscription, SeekGoal(snapshot, now), oldest_unread=now, temporary=temporary)


def find(cloud: Cloud, path: str) -> pubsub.Snapshot | None:
    return cloud.find(cloud.subscriber.get_snapshot, snapshot=path)


def ensure(cloud: Cloud, path: str, subscription: str, with_labels: Mapping[str, str]) -> pubsub.Snapshot:
    """Take the snapshot, or return the one of that name untouched, as after a retry whose first try got through."""
    try:
        return cloud.call(
            cloud.subscriber.create_snapshot, name=path, subscription=subscription, labels=dict(with_labels)
        )
    except exceptions.Conflict:
        return cloud.call(cloud.subscriber.get_snapshot, snapshot=path)


def delete(cloud: Cloud, path: str) -> None:
    """Delete a snapshot, unless it is gone already."""
    with suppress(exceptions.NotFound):
        cloud.call(cloud.subscriber.delete_snapshot, snapshot=path)


def expiry(snapshot: pubsub.Snapshot) -> float:
    return float(pubsub.Snapshot.pb(snapshot).expire_time.ToMicroseconds() / 1e6)


def oldest_unacked(snapshot: pubsub.Snapshot) -> float:
    """Return when the oldest message of its backlog was published. For an empty backlog, that is when it was taken."""
    return expiry(snapshot) - LIFETIME


def kept_seconds(live: pubsub.Subscription) -> int:
    """Return how long a live subscription keeps an unacked change."""
    raw = pubsub.Subscription.pb(live)
    return effective_retention(raw.message_retention_duration.seconds, raw.topic_message_retention_duration.seconds)


def deadline(snapshot: pubsub.Snapshot, retention: int) -> float:
    """Return until when a seek brings all of it back. A subscription drops what is older than its retention."""
    return oldest_unacked(snapshot) + min(retention, LIFETIME) - HEADROOM


def refuse_if_late(cloud: Cloud, snapshot: pubsub.Snapshot, retention: int, migration: Migration) -> None:
    """Stop a seek that would bring back only a part of the snapshot, while a longer retention can still save it."""
    if retention >= LIFETIME or clock.exact_now(cloud) <= deadline(snapshot, retention):
        return
    oldest = clock.format_time(oldest_unacked(snapshot))
    raise Refused(
        f"The snapshot {paths.short_id(snapshot.name)} holds changes from {oldest} on. "
        f"The subscription keeps changes for only {format_duration(retention)}, so it would drop the oldest. "
        f"The snapshot is kept until {clock.format_time(expiry(snapshot))}. Before then, give the subscription "
        f"`retention: 7d` in {migration.path} and run this again. A `replay` needs "
        f"{suggest.command('provision', migration)} first."
    )


def belongs(migration: Migration, snapshot: pubsub.Snapshot) -> bool:
    if snapshot.labels.get("migration") == migration.labels["migration"]:
        return True
    return any(topic.path == snapshot.topic for topic in migration.all_topics)
