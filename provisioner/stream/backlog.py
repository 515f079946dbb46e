"""`snapshot`, `drain` and `replay`. They run as the operator, since taking a snapshot is a right on the project."""

import secrets
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from google.api_core import exceptions
from google.pubsub_v1 import Snapshot
from google.pubsub_v1 import Subscription as Live

from provisioner import consent, progress
from provisioner.cloud import Cloud, clock
from provisioner.cloud.clock import format_time
from provisioner.cloud.errors import message_of
from provisioner.errors import BadInput, Refused
from provisioner.formats.columns import columns
from provisioner.spec.migration import Migration, WantedSubscription
from provisioner.stream import access, marks, snapshots
from pubsub_policies.model import short_id
from pubsub_policies.units import format_duration

# Pub/Sub does not record when a snapshot was taken. This label does, in milliseconds since the epoch.
_TAKEN = "taken-at"


def _taken(snapshot: Snapshot) -> float | None:
    label = snapshot.labels.get(_TAKEN, "")
    return int(label) / 1000 if label.isdecimal() and len(label) <= 13 else None


def _path(migration: Migration, name: str) -> str:
    return f"projects/{migration.project}/snapshots/{name}"


def _owner_of_journal(migration: Migration, path: str) -> WantedSubscription | None:
    return next((one for one in migration.all_subscriptions if one.journal == path), None)


def _existing(cloud: Cloud, migration: Migration, name: str) -> Snapshot:
    path = _path(migration, name)
    if replaced := _owner_of_journal(migration, path):
        access.refuse_during_replace(cloud, migration, replaced)
    snapshot = snapshots.find(cloud, path)
    if not snapshot or not snapshots.belongs(migration, snapshot):
        raise BadInput(
            f"{migration.name} has no snapshot {name}. A snapshot expires within 7 days. "
            f"`provisioner snapshot {migration.reference} --list` shows those that it has."
        )
    return snapshot


def listing(cloud: Cloud, migration: Migration) -> list[str]:
    every = cloud.call(cloud.subscriber.list_snapshots, project=f"projects/{migration.project}")
    rows = []
    for one in sorted((one for one in every if snapshots.belongs(migration, one)), key=lambda one: one.name):
        taken = _taken(one)
        rows.append(
            [
                short_id(one.name),
                f"expires {format_time(snapshots.expiry(one))}",
                f"taken {format_time(taken)}" if taken else "",
                "holds an unfinished replace" if _owner_of_journal(migration, one.name) else "",
            ]
        )
    return columns(rows) or [f"{migration.name} has no snapshots."]


def delete(cloud: Cloud, migration: Migration, name: str, confirmed: Collection[str], yes: bool) -> list[str]:
    snapshot = _existing(cloud, migration, name)
    access.need_confirmation(name, confirmed, f"Changes that only the snapshot {name} holds would be gone for good.")
    consent.ask(cloud.target, yes, f"Delete {snapshot.name}?")
    snapshots.delete(cloud, snapshot.name)
    return [f"Deleted snapshot {name}."]


@dataclass(frozen=True)
class _Destination:
    """Where a replay goes."""

    to: str | datetime
    name: str
    # The seek acks nothing that was published after this.
    whole_from: float
    # Ends "SUBSCRIPTION is back at NAME".
    promise: str = ", and delivers every change from there."


class Backlog:
    """One live subscription's. Each method returns the lines to print."""

    def __init__(self, cloud: Cloud, migration: Migration, subscription: WantedSubscription, yes: bool) -> None:
        self._cloud, self._migration, self._subscription, self._yes = cloud, migration, subscription, yes
        access.refuse_during_replace(cloud, migration, subscription)
        self._live = access.live_subscription(cloud, migration, subscription)
        self._retention = snapshots.kept_seconds(self._live)

    def snapshot(self, name: str | None) -> list[str]:
        if name and _owner_of_journal(self._migration, _path(self._migration, name)):
            raise BadInput(f"--name {name} is reserved for `replace`. Choose another.")
        if name and snapshots.find(self._cloud, _path(self._migration, name)):
            raise Refused(f"The snapshot {name} exists already. Choose another --name, or delete it first.")
        self._ask(f"Take a snapshot of {self._subscription.path}? What it holds is billed as storage.")
        snapshot = self._take("snapshot", name)
        return [f"Took snapshot {short_id(snapshot.name)}.", self._way_back(snapshot)]

    def drain(self, take_snapshot: bool, confirmed: Collection[str]) -> list[str]:
        name = self._subscription.name
        access.need_confirmation(name, confirmed, f"Draining acks the whole backlog of {name}, so no consumer gets it.")
        self._ask(f"Drain {self._subscription.path}?")
        before = self._take("drain") if take_snapshot else None
        now = clock.exact_now(self._cloud)
        way_back = self._seek(datetime.fromtimestamp(now, UTC), before)
        return [f"Drained {name}: every change published before {format_time(now)} is acked.", way_back]

    def replay(self, point: str | datetime | timedelta, take_snapshot: bool, confirmed: Collection[str]) -> list[str]:
        """`point` is a snapshot's id, a time, or how long ago."""
        name, now = self._subscription.name, clock.exact_now(self._cloud)
        if isinstance(point, str):
            goal = self._to_snapshot(point, now)
        else:
            goal = self._to_time(
                now - point.total_seconds() if isinstance(point, timedelta) else point.timestamp(), now
            )
        self._ask(f"Take {self._subscription.path} back to {goal.name}? Its consumers get those changes again.")
        before = self._take("replay") if take_snapshot else None
        if name not in confirmed and not (before and snapshots.oldest_unacked(before) >= goal.whole_from):
            if before:
                snapshots.delete(self._cloud, before.name)
            loss = f"{name} may hold unacked changes older than {goal.name}, and the seek could ack them unseen."
            access.need_confirmation(name, confirmed, loss)
        way_back = self._seek(goal.to, before)
        return [f"{name} is back at {goal.name}{goal.promise}", way_back]

    def _to_snapshot(self, name: str, now: float) -> _Destination:
        snapshot = _existing(self._cloud, self._migration, name)
        if snapshot.topic != self._live.topic:
            raise Refused(
                f"The snapshot {name} is of {snapshot.topic}, and {self._subscription.name} is on {self._live.topic}. "
                "Choose another."
            )
        snapshots.refuse_if_late(self._cloud, snapshot, self._retention, self._migration)
        # A snapshot holds all that was published after it was taken.
        return _Destination(snapshot.name, f"snapshot {name}", _taken(snapshot) or now)

    def _to_time(self, to: float, now: float) -> _Destination:
        place = format_time(to)
        if to > now:
            raise BadInput(f"--time {place} is after now, {format_time(now)}. To skip the backlog, use `drain`.")
        raw = Live.pb(self._live)
        by_topic = raw.topic_message_retention_duration.seconds
        by_subscription = raw.message_retention_duration.seconds if raw.retain_acked_messages else 0
        kept = max(by_topic, by_subscription)
        if not kept:
            raise Refused(
                f"{self._subscription.name} keeps no acked changes, so a time cannot bring any back. Use --snapshot, "
                f"and for the future set `topic.retention` in {self._migration.path}. Nothing was changed."
            )
        retains = marks.retains(self._cloud.call(self._cloud.publisher.get_topic, topic=raw.topic), now)
        # Changes that came back and expired at once would be reported as lost.
        edge = now - self._retention + snapshots.HEADROOM
        earliest = max(now - kept, edge if retains.made < edge else 0)
        if to < earliest:
            raise _too_early(f"Retention is {format_duration(kept)}", earliest, to)
        if to < retains.none_before and not by_subscription:
            raise _too_early("Retention was turned on or raised too recently", retains.all_from, to)
        goal = _Destination(datetime.fromtimestamp(to, UTC), place, to)
        if to >= max(now - by_topic, retains.all_from):
            return goal
        unsure = ". It delivers only what retention has kept from there, and when that was turned on is not known."
        return _Destination(goal.to, place, to, unsure)

    def _ask(self, question: str) -> None:
        consent.ask(self._cloud.target, self._yes, question)

    def _take(self, command: str, name: str | None = None) -> Snapshot:
        now, subscription = clock.exact_now(self._cloud), self._subscription
        stamp = f"{datetime.fromtimestamp(now, UTC):%Y%m%d-%H%M%S}"
        name = name or f"{subscription.name[:220]}-{command}-{stamp}-{secrets.token_hex(2)}"
        labels = {"migration": self._migration.labels["migration"], _TAKEN: str(int(now * 1000))}
        try:
            return snapshots.ensure(self._cloud, _path(self._migration, name), subscription.path, labels)
        except (exceptions.BadRequest, exceptions.Forbidden) as error:
            message = (
                f"Pub/Sub refused a snapshot of {subscription.name}: {message_of(error).rstrip('.')}. A snapshot needs "
                "roles/pubsub.editor on the project, and a backlog under 6 days 23 hours old. Nothing was changed."
            )
            if command != "snapshot":
                message += f" With --no-snapshot, `{command}` goes on without one and cannot be undone."
            raise Refused(message) from error

    def _seek(self, to: str | datetime, before: Snapshot | None) -> str:
        if before:
            # Said first, so that it is known even if the seek or the wait is cut short.
            progress.say(f"Took snapshot {short_id(before.name)}.")
        marks.note_seek(self._cloud, self._subscription.path)
        snapshots.seek(self._cloud, self._subscription.path, to)
        return self._way_back(before) if before else "No snapshot was taken."

    def _way_back(self, snapshot: Snapshot) -> str:
        undo = (
            f"`provisioner replay {self._migration.reference} {self._subscription.selector} "
            f"--snapshot {short_id(snapshot.name)}` brings back the backlog as it was"
        )
        deadline = snapshots.deadline(snapshot, self._retention)
        if deadline <= self._cloud.now():
            ends = format_time(snapshots.expiry(snapshot))
            return f"Its oldest change is about to expire. With `retention: 7d` provisioned before {ends}, {undo}."
        return f"Until {format_time(deadline)}, {undo}."


def _too_early(cause: str, earliest: float, to: float) -> Refused:
    return Refused(
        f"{cause}, so a replay can start no earlier than {format_time(earliest)}, and one from {format_time(to)} would "
        "have a gap. Give a later --time, or use --snapshot. Nothing was changed."
    )
