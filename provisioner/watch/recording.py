"""Records gaps around an apply, recovers what it can, and clears the gaps that were accepted."""

import math
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

from google import pubsub_v1 as pubsub
from google.api_core import exceptions

from provisioner import concurrency, progress
from provisioner.cloud import clock, errors, labels
from provisioner.cloud.audit_log import LogEntry
from provisioner.cloud.labels import Checkpoint, Gap, Labelled, Labels, TopicRetention
from provisioner.cloud.project import Project, read_ahead
from provisioner.errors import CannotFinish
from provisioner.stream import snapshots
from provisioner.watch import backlogs, expiry, gaps, inspection, outages
from provisioner.watch.evidence import is_broken, merged, oldest_change
from provisioner.watch.inspection import Case, Inspection
from provisioner.watch.readings import AGE, RECENT_SECONDS, Readings
from pubsub_policies.units import MINUTE, format_count, format_list


def plan_lines(found: Inspection, created: Collection[str]) -> list[str]:
    """Describe the seeks that `after_apply` will make. `created` holds the paths that the plan creates."""
    recoveries = _recoveries(found, created)
    if not recoveries:
        return []
    names = format_list([case.evidence.wanted.name for case in found.cases if case.path in recoveries])
    since = clock.format_time(min(recoveries.values()))
    return [f"~ seek {names} back to {since} once created, to recover what the topic has retained"]


def has_work(found: Inspection) -> bool:
    """Say whether `after_apply` would write anything, even if nothing were changed or accepted."""
    now = found.readings.project.now()
    for case in found.cases:
        live = case.evidence.live
        if live is None or is_broken(live) or case.evidence.replacing:
            continue
        if _is_outdated(case, live, _next_checkpoint(found, case, live, now, is_accepted=False)):
            return True
    topics = [case.evidence.topic for case in found.cases if case.evidence.topic]
    return any(_lacks(topic, history) for topic, history in _topic_labels(found, topics, now))


def before_apply(found: Inspection, created: Collection[str]) -> None:
    """Record what the apply could hide, in case the run is killed before `after_apply`."""
    cloud = found.readings.project.cloud

    def prepare(case: Case) -> None:
        if case.evidence.live is None or case.evidence.replacing:
            return
        _record_gap(found, case)
        if case.path in created and not case.evidence.is_broken:
            labels.announce(cloud, case.path, "recreate")

    concurrency.each(prepare, found.cases)


def after_apply(found: Inspection, created: Collection[str], accepted: Collection[str]) -> None:
    """Recover what topic retention holds for the subscriptions that this run created, and write the labels."""
    after = Project(found.readings.project.cloud)
    read_ahead(after.now, after.topics, after.subscriptions, after.snapshots)
    if not found.cases:
        found = _inspect_late(found, after)
    after.cloud.expect(case.path for case in found.cases)
    recoveries = _recoveries(found, created)
    if recoveries:
        progress.say(f"Recovering changes from topic retention for {format_count(len(recoveries), 'subscription')}")

    def finish(case: Case) -> None:
        live = after.subscriptions().get(case.path)
        if live is None or case.path in created:
            # A list can lag behind an apply.
            live = after.subscription(case.path)
        if live is None or is_broken(live) or case.evidence.wanted.journal in after.snapshots():
            return
        if case.evidence.replacing:
            # This run finished a `replace`. The log was read before that, and shows only the deletion.
            remember(found, LogEntry(after.now(), "update", case.path, action="restored"))
        recovered_from = recoveries.get(case.path, 0)
        if recovered_from:
            # The subscription is new, so it holds nothing that was published before the run began.
            goal = snapshots.SeekGoal.time(recovered_from)
            snapshots.seek(after.cloud, case.path, goal, oldest_unread=case.evidence.now, settle=False)
        checkpoint = _next_checkpoint(found, case, live, after.now(), case.path in accepted, case.path in created)
        if recovered_from:
            checkpoint = _with_recovery(checkpoint, recovered_from)
        if _is_outdated(case, live, checkpoint):
            _write(found, case.path, checkpoint)

    concurrency.each(finish, found.cases)
    _label_topics(found, after)


def accept(found: Inspection, accepted: Collection[str]) -> list[str]:
    """Clear accepted gaps of a stream that other Terraform manages, and return the paths that were cleared.

    A subscription that is still not getting its changes keeps its gap.
    """
    now = found.readings.project.now()
    cleared = []
    for case in found.cases:
        live = case.evidence.live
        if case.path not in accepted or live is None:
            continue
        if case.verdict.outage or case.evidence.replacing:
            continue
        _write(found, case.path, _next_checkpoint(found, case, live, now, is_accepted=True))
        cleared.append(case.path)
    return cleared


def keep_unmanaged_gaps(found: Inspection) -> None:
    """Record the open gaps that no `provision` will, since Monitoring forgets their evidence after six weeks."""
    for case in found.cases:
        evidence = case.evidence
        if evidence.live is None or evidence.replacing or case.verdict.outage:
            continue
        if evidence.handed_over or not evidence.was_provisioned:
            # Someone who may only read can still verify. The gap is reported either way.
            with suppress(exceptions.Forbidden):
                _record_gap(found, case)


def _inspect_late(found: Inspection, after: Project) -> Inspection:
    """Stand in for an inspection that failed, as it does when the apply has yet to turn Pub/Sub on."""
    readings = Readings(after, [found.migration], found.readings.log)
    late = inspection.inspect(readings, found.migration)
    if not late.cases:
        raise CannotFinish(f"After the apply, we {late.unread[0].message}. {late.unread[0].fix}")
    return late


def _recoveries(found: Inspection, created: Collection[str]) -> dict[str, int]:
    """Return the time to seek each subscription to. A seek is safe only on one that this run creates."""
    recoveries = {}
    for case in found.cases:
        evidence, outage = case.evidence, case.verdict.outage
        if case.path not in created or outage is None or evidence.topic is None:
            continue
        retention = labels.topic_retention(evidence.topic, evidence.now)
        if not retention.seconds:
            continue
        oldest_kept = math.floor(evidence.now) - retention.seconds
        if retention.seconds >= evidence.wanted.retention:
            # Changes that came back and expired at once would be reported as lost a second time.
            oldest_kept += snapshots.HEADROOM
        start = max(outage.start, retention.none_before, oldest_kept)
        recoveries[case.path] = min(start, math.floor(evidence.now))
    return recoveries


def _with_recovery(checkpoint: Checkpoint, recovered_from: int) -> Checkpoint:
    checkpoint = replace(checkpoint, holds_from=recovered_from)
    if checkpoint.gap is None:
        return checkpoint
    return replace(checkpoint, gap=checkpoint.gap._replace(recovered_from=recovered_from))


def _record_gap(found: Inspection, case: Case) -> None:
    checkpoint, gap = case.evidence.checkpoint, case.verdict.gap
    if gap == checkpoint.gap:
        return
    try:
        _write(found, case.path, replace(checkpoint, gap=gap))
    except exceptions.BadRequest:
        # Google does not say whether a subscription without a topic can be updated. The log shows that loss anyway.
        if not case.evidence.is_broken:
            raise


def _next_checkpoint(
    found: Inspection, case: Case, live: pubsub.Subscription, now: float, is_accepted: bool, is_created: bool = False
) -> Checkpoint:
    """Work out what a working subscription should record, now that it is as `live` shows."""
    evidence, verdict = case
    began = math.floor(evidence.now)
    checkpoint = evidence.checkpoint
    carried = labels.checkpoint(live.labels)
    if evidence.replacing and carried and not evidence.recorded:
        checkpoint = carried

    gap = merged(verdict.gap, checkpoint.gap)
    if gap and verdict.outage:
        # Changes went on being lost until the repair.
        gap = gap._replace(end=max(gap.end, math.ceil(now)))
    checkpoint = replace(checkpoint, gap=gap)
    if not evidence.recorded and not gaps.is_ours(evidence) and not found.unread:
        if evidence.live is None:
            # Monitoring and the log had yet to show the last minutes of a subscription that is new to us.
            checkpoint = replace(checkpoint, settled=max(checkpoint.settled, began - RECENT_SECONDS))
        else:
            # It is being adopted, so what people did to it before this run is not ours to report.
            checkpoint = replace(checkpoint, settled=began)

    if is_accepted:
        times = [loss.at for loss in verdict.losses + verdict.doubts]
        if gap:
            times.append(min(gap.end, now))
        checkpoint = replace(checkpoint, settled=math.ceil(max([checkpoint.settled, *times])), gap=None)
        return _with_settings(checkpoint, case, live, max(math.ceil(now), checkpoint.settings_since + 1))
    is_new = is_created or evidence.live is None
    has_history = carried is not None or evidence.replacing
    if is_new and not has_history:
        return _with_settings(replace(checkpoint, holds_from=began), case, live, math.floor(now))
    # History that could not be judged must not be settled, so that a later run looks at it again.
    if found.unread or verdict.doubts:
        return replace(checkpoint, retention=checkpoint.retention or expiry.retention_now(evidence))
    return _after_edit(found, case, live, checkpoint, now)


def _after_edit(
    found: Inspection, case: Case, live: pubsub.Subscription, checkpoint: Checkpoint, now: float
) -> Checkpoint:
    """Start a new period in the checkpoint if the retention or the spec's delivery has changed."""
    evidence = case.evidence
    if checkpoint.unsigned_seeks:
        settled = max(checkpoint.settled, max(checkpoint.unsigned_seeks) + 2 * MINUTE)
        checkpoint = replace(checkpoint, settled=settled, unsigned_seeks=())

    same_period = _with_settings(checkpoint, case, live, checkpoint.settings_since)
    if same_period == checkpoint:
        return checkpoint
    earlier_retention = checkpoint.retention or expiry.retention_now(evidence)
    if not checkpoint.delivery and same_period.retention == earlier_retention:
        # The checkpoint only lacked some fields, so the history still stands.
        return same_period
    if same_period.retention > earlier_retention:
        unseen = _expired_unseen(found, case, expiry.retention_now(evidence), now)
        checkpoint = replace(checkpoint, gap=merged(checkpoint.gap, unseen))
    return _with_settings(checkpoint, case, live, math.floor(now))


def _with_settings(checkpoint: Checkpoint, case: Case, live: pubsub.Subscription, since: int) -> Checkpoint:
    wanted = case.evidence.wanted
    return replace(
        checkpoint,
        retention=snapshots.kept_seconds(live),
        settings_since=since,
        delivery=wanted.delivery,
        dead_letter=outages.dead_letter_digest(wanted),
    )


def _expired_unseen(found: Inspection, case: Case, retention: int, now: float) -> Gap | None:
    """Monitoring is minutes behind, and in those minutes the old retention still held."""
    if case.evidence.live is None:
        return None
    ages = backlogs.own_points(found.readings.recent(AGE), case.evidence.live)
    if not ages or not ages[-1].value:
        return None
    oldest, last_lost = oldest_change(ages[-1]), math.ceil(now) - retention
    if oldest > last_lost:
        return None
    return Gap("expired", oldest, last_lost)


def _is_outdated(case: Case, live: pubsub.Subscription, checkpoint: Checkpoint) -> bool:
    return checkpoint != case.evidence.recorded or _lacks(live, checkpoint.as_labels())


def _lacks(live: Labelled, history: Labels) -> bool:
    return labels.with_history(live.labels, history) != dict(live.labels)


def _write(found: Inspection, path: str, checkpoint: Checkpoint) -> None:
    remember(found, labels.write_history(found.readings.project.cloud, path, checkpoint.as_labels()))


def remember(found: Inspection, entry: LogEntry) -> None:
    """Add one of our calls to the run's copy of the audit log, which is not read again."""
    with suppress(*errors.UNREADABLE):
        found.readings.log().add(entry)


def _label_topics(found: Inspection, after: Project) -> None:
    own = {case.evidence.wanted.topic.path for case in found.cases} & _own_topics(found)
    after.cloud.expect(own)
    topics = concurrency.each(lambda path: after.topics().get(path) or after.topic(path), own)
    writes = _topic_labels(found, [topic for topic in topics if topic], after.now())
    due = [(topic.name, history) for topic, history in writes if _lacks(topic, history)]
    concurrency.each(lambda write: labels.write_history(after.cloud, *write), due)


def _own_topics(found: Inspection) -> set[str]:
    """Return the topics that the migration manages. Nobody else's topic is ever written to."""
    return {topic.path for topic in found.migration.all_topics}


def _topic_labels(found: Inspection, topics: list[pubsub.Topic], now: float) -> list[tuple[pubsub.Topic, Labels]]:
    readers: dict[str, list[Case]] = {}
    for case in found.cases:
        readers.setdefault(case.evidence.wanted.topic.path, []).append(case)
    own = _own_topics(found)
    distinct = {topic.name: topic for topic in topics if topic.name in own}
    return [(topic, _retention_of(topic, readers[path], now).as_labels()) for path, topic in distinct.items()]


def _retention_of(topic: pubsub.Topic, readers: list[Case], now: float) -> TopicRetention:
    seconds = labels.topic_retention(topic, now).seconds
    earlier, began = readers[0].evidence.topic, readers[0].evidence.now
    if earlier is not None:
        return labels.topic_retention(earlier, began).changed_to(seconds, began, now)
    created = math.floor(began)
    is_new_stream = not any(case.evidence.live or case.verdict.outage for case in readers)
    if seconds and is_new_stream:
        return TopicRetention(created, seconds, 0, 0)
    # The topic lacks the changes from before it was created, or retains none at all.
    return TopicRetention(created, seconds, created, math.ceil(now))
