"""Judges a backlog as it is now: how near its oldest change is to expiring, and whether dead letters wait."""

from collections.abc import Callable, Iterable
from contextlib import suppress

from google import pubsub_v1 as pubsub

from provisioner.cloud import clock, errors, labels, monitoring
from provisioner.cloud.monitoring import Point
from provisioner.cloud.project import Project
from provisioner.formats import suggest
from provisioner.spec.migration import Migration, WantedSubscription
from provisioner.stream import snapshots
from provisioner.watch.evidence import reliable
from provisioner.watch.readings import AGE, RECENT_SECONDS, UNACKED, Readings, Samples, recent
from pubsub_policies import paths
from pubsub_policies.findings import Finding, Status
from pubsub_policies.units import HOUR, format_count, format_duration

# These are shares of the retention.
_AGE_WARNS = 0.5
_AGE_FAILS = 0.8
# Pub/Sub takes no snapshot of a backlog over 6 days 23 hours old, and the user needs time to act.
_TOO_OLD_FOR_A_SNAPSHOT = snapshots.LIFETIME - 3 * HOUR


def own_points(samples: Samples, live: pubsub.Subscription) -> list[Point]:
    """Return a subscription's samples, without those of an earlier subscription of its name."""
    holds_from = _checkpoint(live.labels).holds_from
    return [point for point in samples.get(paths.short_id(live.name), ()) if point.time >= holds_from]


def _checkpoint(written: labels.Labels) -> labels.Checkpoint:
    """Where no checkpoint was written, all of its times are 0."""
    return labels.checkpoint(written) or labels.Checkpoint()


def unacked(project: Project, live: pubsub.Subscription) -> int | None:
    """Return Monitoring's last count of a backlog, if it has one. One read serves all of a project's subscriptions."""
    ids = [paths.short_id(path) for path in project.subscriptions()]
    counts = own_points(recent(project, UNACKED, ids), live)
    if not counts:
        return None
    return int(counts[-1].value)


def is_new(readings: Readings, live: pubsub.Subscription) -> bool:
    """Say whether a subscription is too new for Monitoring to have figures."""
    # A long apply creates a subscription well after `holds_from`, and before `settings_since`.
    times: list[float] = [_checkpoint(live.labels).settings_since]
    # The search for gaps reports a log that cannot be read.
    with suppress(*errors.UNREADABLE):
        for entry in readings.log().of(live.name):
            if entry.event == "create":
                times.append(entry.time)
            else:
                times.append(_checkpoint(entry.labels).settings_since)
    return readings.project.now() - max(times) <= RECENT_SECONDS


def no_figure(rule: str, path: str, what: str) -> Finding:
    """`what` completes "could not …"."""
    fix = "Run it again in a few minutes: Monitoring's figures start late, and can pause in an outage."
    return Finding(rule, "unknown", path, f"could not {what}: Monitoring has no recent figure for it", fix)


def ages(project: Project, subscriptions: Iterable[pubsub.Subscription]) -> list[Finding]:
    """Judge any subscriptions of a project, with or without a spec."""
    judged = list(subscriptions)
    ids = [paths.short_id(live.name) for live in judged]
    return _ages(project, judged, lambda: recent(project, AGE, ids), lambda _: False)


def findings(readings: Readings, migration: Migration) -> list[Finding]:
    """Judge the subscriptions of a migration that exist."""
    project = readings.project
    try:
        listed = project.subscriptions()
    except errors.UNREADABLE:
        # The search for gaps reports that.
        return []
    existing = [listed[wanted.path] for wanted in migration.all_subscriptions if wanted.path in listed]
    found = _ages(project, existing, lambda: readings.recent(AGE), lambda live: is_new(readings, live))
    try:
        for reader in migration.dead_letter_readers:
            if reader.path in listed:
                found += _dead_letters(readings, migration, reader, listed[reader.path])
    except errors.UNREADABLE as error:
        found.append(errors.unknown(error, "dead-letters", project.path, "count the dead letters", monitoring.ROLE))
    return found


def _ages(
    project: Project,
    subscriptions: list[pubsub.Subscription],
    read: Callable[[], Samples],
    is_known_to_be_new: Callable[[pubsub.Subscription], bool],
) -> list[Finding]:
    what = "read the age of the backlog"
    if not subscriptions:
        return []
    try:
        samples = read()
    except errors.UNREADABLE as error:
        return [errors.unknown(error, "backlog-age", project.path, what, monitoring.ROLE)]

    found = []
    for live in subscriptions:
        points = reliable(own_points(samples, live))
        if points:
            found.append(_judge_age(live, points[-1].value))
        elif _is_young(live, project.now()) or is_known_to_be_new(live):
            message = "it is too new to hold an old change"
            found.append(Finding("backlog-age", "pass", live.name, message, evidence="called"))
        else:
            found.append(no_figure("backlog-age", live.name, what))
    return found


def _is_young(live: pubsub.Subscription, now: float) -> bool:
    """Say whether a subscription is too young to hold a change that is old enough for a warning."""
    return now - _checkpoint(live.labels).holds_from < snapshots.kept_seconds(live) * _AGE_WARNS


def _judge_age(live: pubsub.Subscription, age: float) -> Finding:
    retention = snapshots.kept_seconds(live)
    message = (
        f"its oldest unacked change is {format_duration(clock.rounded(age))} old, "
        f"and Pub/Sub deletes it at {format_duration(retention)}"
    )
    if age < retention * _AGE_WARNS:
        return Finding("backlog-age", "pass", live.name, message, evidence="called")
    status: Status = "fail" if age >= retention * _AGE_FAILS else "warn"
    fix = "Raise the subscription's retention to buy time. `provisioner status` says why it is behind."
    return Finding("backlog-age", status, live.name, message, fix, "called")


def _dead_letters(
    readings: Readings, migration: Migration, reader: WantedSubscription, live: pubsub.Subscription
) -> list[Finding]:
    counts = own_points(readings.recent(UNACKED), live)
    if not counts:
        if is_new(readings, live):
            return []
        return [no_figure("dead-letters", reader.path, "count the dead letters")]
    if not counts[-1].value:
        return [Finding("dead-letters", "pass", reader.path, "no dead letters are waiting", evidence="called")]

    message = f"it holds {format_count(int(counts[-1].value), 'dead letter')}, whose changes the consumer has skipped"
    age = max((point.value for point in own_points(readings.recent(AGE), live)), default=0)
    if age < _TOO_OLD_FOR_A_SNAPSHOT:
        peek = suggest.command("peek", migration, selector=reader.selector)
        drain = suggest.command("drain", migration, "--confirm", reader.name, selector=reader.selector)
        fix = f"{peek} lists the rows. Copy those rows again from the source, then run {drain}."
    else:
        read = suggest.command("read", migration, "--outdir", reader.name, selector=reader.selector)
        fix = f"They are too old to peek at. {read} moves them into files. Copy those rows again from the source."
    return [Finding("dead-letters", "fail", reader.path, message, fix, "called")]
