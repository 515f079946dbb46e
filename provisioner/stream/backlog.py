"""`snapshot`, `drain` and `replay`. They run as the operator, since taking a snapshot is a right on the project."""

import secrets
from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from google.api_core import exceptions
from google.pubsub_v1 import Snapshot
from google.pubsub_v1 import Subscription as Live

from provisioner import consent, progress
from provisioner.cloud import Cloud, clock, labels
from provisioner.cloud.clock import format_time
from provisioner.cloud.errors import message_of
from provisioner.cloud.project import Project
from provisioner.errors import BadInput, Refused
from provisioner.formats import suggest
from provisioner.formats.columns import columns
from provisioner.spec.migration import Migration, WantedSubscription
from provisioner.stream import access, snapshots
from provisioner.stream.snapshots import SeekGoal
from pubsub_policies import paths
from pubsub_policies.losses import is_confirmed
from pubsub_policies.units import format_duration

# Pub/Sub does not record when a snapshot was taken. This label does, in milliseconds since the epoch.
_TAKEN = "taken-at"


def _taken(snapshot: Snapshot) -> float | None:
    label = snapshot.labels.get(_TAKEN, "")
    if not label.isdecimal() or len(label) > 13:
        return None
    return int(label) / 1000


def _owner_of_journal(migration: Migration, path: str) -> WantedSubscription | None:
    for subscription in migration.all_subscriptions:
        if subscription.journal == path:
            return subscription
    return None


def _existing(cloud: Cloud, migration: Migration, name: str) -> Snapshot:
    path = paths.snapshot(migration.project, name)
    replaced = _owner_of_journal(migration, path)
    if replaced:
        access.refuse_during_replace(cloud, migration, replaced)
    snapshot = snapshots.find(cloud, path)
    if not snapshot or not snapshots.belongs(migration, snapshot):
        raise BadInput(
            f"{migration.name} has no snapshot {name}. A snapshot expires within 7 days. "
            f"{suggest.command('snapshot', migration, '--list')} shows those that it has."
        )
    return snapshot


def listing(cloud: Cloud, migration: Migration) -> list[str]:
    rows = []
    for path, snapshot in sorted(Project(cloud).snapshots().items()):
        if not snapshots.belongs(migration, snapshot):
            continue
        row = [paths.short_id(path), f"expires {format_time(snapshots.expiry(snapshot))}", "", ""]
        if taken := _taken(snapshot):
            row[2] = f"taken {format_time(taken)}"
        if _owner_of_journal(migration, path):
            row[3] = "holds an unfinished replace"
        rows.append(row)
    return columns(rows) or [f"{migration.name} has no snapshots."]


def delete(cloud: Cloud, migration: Migration, name: str, confirmed: Collection[str], yes: bool) -> list[str]:
    snapshot = _existing(cloud, migration, name)
    loss = f"Changes that only the snapshot {name} holds would be gone for good."
    access.need_confirmation(snapshot.name, confirmed, loss)
    consent.ask(cloud.target, yes, f"Delete {snapshot.name}?")
    snapshots.delete(cloud, snapshot.name)
    return [f"Deleted snapshot {name}."]


class _ReplayTarget(NamedTuple):
    goal: SeekGoal
    name: str
    # This completes "SUBSCRIPTION is back at NAME".
    promise: str = ", and delivers every change from there."


class Backlog:
    """Works on one live subscription's backlog. Each method returns the lines to print."""

    def __init__(self, cloud: Cloud, migration: Migration, subscription: WantedSubscription, yes: bool) -> None:
        self._cloud = cloud
        self._migration = migration
        self._subscription = subscription
        self._yes = yes
        access.refuse_during_replace(cloud, migration, subscription)
        self._live = access.live_subscription(cloud, migration, subscription)
        self._retention = snapshots.kept_seconds(self._live)

    def snapshot(self, name: str | None) -> list[str]:
        if name:
            path = paths.snapshot(self._migration.project, name)
            if _owner_of_journal(self._migration, path):
                raise BadInput(f"--name {name} is reserved for `replace`. Choose another.")
            if snapshots.find(self._cloud, path):
                raise Refused(f"The snapshot {name} exists already. Choose another --name, or delete it first.")
        self._ask(f"Take a snapshot of {self._subscription.path}? What it holds is billed as storage.")
        snapshot = self._take("snapshot", name)
        return [f"Took snapshot {paths.short_id(snapshot.name)}.", self._way_back(snapshot)]

    def drain(self, take_snapshot: bool, confirmed: Collection[str]) -> list[str]:
        name, path = self._subscription.name, self._subscription.path
        access.need_confirmation(path, confirmed, f"Draining acks the whole backlog of {name}, so no consumer gets it.")
        self._ask(f"Drain {path}?")
        before = None
        if take_snapshot:
            before = self._take("drain")
        now = clock.exact_now(self._cloud)
        way_back = self._seek(SeekGoal.time(now), before, confirmed)
        return [f"Drained {name}: every change published before {format_time(now)} is acked.", way_back]

    def replay(self, point: str | datetime | timedelta, take_snapshot: bool, confirmed: Collection[str]) -> list[str]:
        """`point` is a snapshot's id, a time, or how long ago."""
        now = clock.exact_now(self._cloud)
        if isinstance(point, str):
            target = self._to_snapshot(point, now)
        elif isinstance(point, timedelta):
            target = self._to_time(now - point.total_seconds(), now)
        else:
            target = self._to_time(point.timestamp(), now)
        self._ask(f"Take {self._subscription.path} back to {target.name}? Its consumers get those changes again.")
        before = None
        if take_snapshot:
            before = self._take("replay")
        way_back = self._seek(target.goal, before, confirmed)
        return [f"{self._subscription.name} is back at {target.name}{target.promise}", way_back]

    def _to_snapshot(self, name: str, now: float) -> _ReplayTarget:
        snapshot = _existing(self._cloud, self._migration, name)
        if snapshot.topic != self._live.topic:
            raise Refused(
                f"The snapshot {name} is of {snapshot.topic}, and {self._subscription.name} is on {self._live.topic}. "
                "Choose another."
            )
        snapshots.refuse_if_late(self._cloud, snapshot, self._retention, self._migration)
        # A snapshot holds all that was published after it was taken.
        return _ReplayTarget(SeekGoal(snapshot.name, _taken(snapshot) or now), f"snapshot {name}")

    def _to_time(self, moment: float, now: float) -> _ReplayTarget:
        place = format_time(moment)
        if moment > now:
            raise BadInput(f"--time {place} is after now, {format_time(now)}. To skip the backlog, use `drain`.")
        raw = Live.pb(self._live)
        by_topic = raw.topic_message_retention_duration.seconds
        by_subscription = 0
        if raw.retain_acked_messages:
            by_subscription = raw.message_retention_duration.seconds
        kept = max(by_topic, by_subscription)
        if not kept:
            raise Refused(
                f"{self._subscription.name} keeps no acked changes, so a time cannot bring any back. Use --snapshot, "
                f"and for the future set `topic.retention` in {self._migration.path}. Nothing was changed."
            )

        topic = labels.topic_retention(self._cloud.call(self._cloud.publisher.get_topic, topic=raw.topic), now)
        earliest = now - kept
        # Changes that came back and expired at once would be reported as lost.
        about_to_expire = now - self._retention + snapshots.HEADROOM
        if topic.created < about_to_expire:
            earliest = max(earliest, about_to_expire)
        if moment < earliest:
            raise _too_early(f"Retention is {format_duration(kept)}", earliest, moment)
        if moment < topic.none_before and not by_subscription:
            raise _too_early("Retention was turned on or raised too recently", topic.all_from, moment)

        if moment >= max(now - by_topic, topic.all_from):
            return _ReplayTarget(SeekGoal.time(moment), place)
        unsure = ". It delivers only what retention has kept from there, and when that was turned on is not known."
        return _ReplayTarget(SeekGoal.time(moment), place, unsure)

    def _ask(self, question: str) -> None:
        consent.ask(self._cloud.target, self._yes, question)

    def _take(self, command: str, name: str | None = None) -> Snapshot:
        subscription = self._subscription
        now = clock.exact_now(self._cloud)
        if name is None:
            stamp = f"{datetime.fromtimestamp(now, UTC):%Y%m%d-%H%M%S}"
            name = f"{subscription.name[:220]}-{command}-{stamp}-{secrets.token_hex(2)}"
        path = paths.snapshot(self._migration.project, name)
        own_labels = {"migration": self._migration.labels["migration"], _TAKEN: str(int(now * 1000))}
        try:
            return snapshots.ensure(self._cloud, path, subscription.path, own_labels)
        except (exceptions.BadRequest, exceptions.Forbidden) as error:
            message = (
                f"Pub/Sub refused a snapshot of {subscription.name}: {message_of(error).rstrip('.')}. A snapshot needs "
                "roles/pubsub.editor on the project, and a backlog under 6 days 23 hours old. Nothing was changed."
            )
            if command != "snapshot":
                message += f" With --no-snapshot, `{command}` goes on without one and cannot be undone."
            raise Refused(message) from error

    def _seek(self, goal: SeekGoal, before: Snapshot | None, confirmed: Collection[str]) -> str:
        """Seek, and return the line that says how to undo it. Only a snapshot shows how old the backlog is."""
        path = self._subscription.path
        has_consent = is_confirmed(path, confirmed)
        if before is None:
            snapshots.seek(self._cloud, path, goal, oldest_unread=None, confirmed=has_consent)
            return "No snapshot was taken."

        # This is said first, so that it is known even if the seek or the wait is cut short.
        progress.say(f"Took snapshot {paths.short_id(before.name)}.")
        try:
            snapshots.seek(
                self._cloud, path, goal, oldest_unread=snapshots.oldest_unacked(before), confirmed=has_consent
            )
        except snapshots.WouldSkip:
            snapshots.delete(self._cloud, before.name)
            progress.say("Deleted it again.")
            raise
        return self._way_back(before)

    def _way_back(self, snapshot: Snapshot) -> str:
        name = paths.short_id(snapshot.name)
        replay = suggest.command("replay", self._migration, "--snapshot", name, selector=self._subscription.selector)
        undo = f"{replay} brings back the backlog as it was"
        deadline = snapshots.deadline(snapshot, self._retention)
        if deadline <= self._cloud.now():
            ends = format_time(snapshots.expiry(snapshot))
            return f"Its oldest change is about to expire. With `retention: 7d` provisioned before {ends}, {undo}."
        return f"Until {format_time(deadline)}, {undo}."


def _too_early(cause: str, earliest: float, moment: float) -> Refused:
    return Refused(
        f"{cause}, so a replay can start no earlier than {format_time(earliest)}, and one from {format_time(moment)} "
        "would have a gap. Give a later --time, or use --snapshot. Nothing was changed."
    )
