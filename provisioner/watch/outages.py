"""Finds when a subscription did not get its changes: it was deleted, cut off, or made to deliver elsewhere."""

import math

from google import pubsub_v1 as pubsub

from provisioner.cloud import labels
from provisioner.cloud.audit_log import LogEntry
from provisioner.cloud.delivery import delivery_of
from provisioner.cloud.labels import Gap
from provisioner.cloud.monitoring import HISTORY_SECONDS, SAMPLE_SECONDS
from provisioner.spec.migration import WantedSubscription, digest
from provisioner.stream import snapshots
from provisioner.watch.evidence import GapEvidence, Loss, Window, between, who_and_when, window_before
from pubsub_policies import paths
from pubsub_policies.units import DAY, MINUTE, format_count

# An apply that re-creates a subscription does so within this time, unless it fails or is killed.
_RECREATE_SECONDS = 15 * MINUTE

REASONS = {
    "deleted": "the subscription was deleted",
    "detached": "the subscription was detached from its topic",
    "orphaned": "its topic was deleted",
    "diverted": "the subscription was changed to deliver them elsewhere",
}


def windows(evidence: GapEvidence) -> list[Window]:
    """The samples before each event show how far back the backlog went."""
    moments = [entry.time for entry in _interruptions(evidence)]
    cause = _ongoing_cause(evidence)
    if cause:
        moments.append(_ongoing_since(evidence, cause))
    dead_letters = _dead_letter_window(evidence)
    if dead_letters:
        moments.append(dead_letters.start)
    found = [window_before(moment) for moment in moments if moment > evidence.now - HISTORY_SECONDS]
    if dead_letters:
        found.append(dead_letters)
    return found


def losses(evidence: GapEvidence) -> list[Loss]:
    found = []
    cause = _ongoing_cause(evidence)
    if cause:
        reason = REASONS[cause]
        entry = _entry_behind(evidence, cause)
        if entry:
            reason = f"{reason} {who_and_when(entry)}"
        gap = Gap(cause, evidence.oldest_change_before(_ongoing_since(evidence, cause)), math.ceil(evidence.now))
        found.append(Loss(gap, evidence.now, reason, ongoing=True))

    for entry in _interruptions(evidence):
        cause = _cause_of(evidence, entry)
        gap = Gap(cause, evidence.oldest_change_before(entry.time), _repaired_at(evidence, entry.time))
        found.append(Loss(gap, entry.time, f"{REASONS[cause]} {who_and_when(entry)}"))
    return found + _stray_dead_letters(evidence)


def _ongoing_cause(evidence: GapEvidence) -> str | None:
    """Say why the subscription is not getting its changes now, if it is not."""
    live = evidence.live
    if live is None:
        return "deleted" if _is_missed(evidence) else None
    if live.detached:
        return "detached"
    if evidence.is_broken:
        return "orphaned"
    if _is_diverted(evidence, live):
        return "diverted"
    return None


def _is_missed(evidence: GapEvidence) -> bool:
    """Tell a subscription that was lost from one that is new in the spec, or that we removed with consent."""
    if evidence.replacing:
        return False
    deletions = evidence.logged("delete")
    if deletions and deletions[-1].time > evidence.created_at:
        return not _is_intended(evidence, deletions[-1])
    if evidence.destroyed_at and not evidence.created_at:
        return False
    # The log can be a minute behind, and the sandbox of release 0.2.0 kept none.
    if evidence.in_state:
        return True
    return evidence.topic is not None and labels.lists_subscription(evidence.topic, evidence.wanted.path)


def _is_diverted(evidence: GapEvidence, live: pubsub.Subscription) -> bool:
    """Say whether Pub/Sub pushes or exports the changes, although neither this spec nor the last one asked for that."""
    if delivery_of(live) in ("pull", evidence.wanted.delivery, evidence.checkpoint.delivery):
        return False
    if evidence.checkpoint.delivery:
        return True
    # The last spec is not known, and may have created the subscription like this.
    return bool(evidence.updates_by_others(max(evidence.created_at, evidence.checkpoint.settled)))


def _entry_behind(evidence: GapEvidence, cause: str) -> LogEntry | None:
    """Return the call that brought about the subscription's present state."""
    if cause == "diverted":
        # The log does not say which update it was, and the first gives the widest span.
        updates = evidence.updates_by_others(max(evidence.created_at, evidence.checkpoint.settings_since))
        if not updates:
            return None
        return updates[0]
    entries = {
        "deleted": evidence.logged("delete"),
        "detached": evidence.logged("detach"),
        "orphaned": evidence.logged("delete", evidence.wanted.topic.path),
    }
    for entry in entries[cause]:
        if entry.time > evidence.created_at:
            return entry
    return None


def _ongoing_since(evidence: GapEvidence, cause: str) -> float:
    entry = _entry_behind(evidence, cause)
    if entry:
        return entry.time
    if evidence.live is None:
        # A deleted subscription has no samples, so its last one shows how far back its backlog went.
        return evidence.now
    return 0


def _interruptions(evidence: GapEvidence) -> list[LogEntry]:
    """Return the deletions and detachments that nobody consented to and nobody has accepted."""
    found = [entry for entry in evidence.logged("delete") if not _is_intended(evidence, entry)]
    found += evidence.logged("detach")
    for entry in evidence.logged("delete", evidence.wanted.topic.path):
        if not entry.action and _existed_at(evidence, entry.time):
            found.append(entry)
    unsettled = [entry for entry in found if entry.time > evidence.checkpoint.settled]
    return sorted(unsettled, key=lambda entry: entry.time)


def _cause_of(evidence: GapEvidence, entry: LogEntry) -> str:
    if entry.resource != evidence.wanted.path:
        return "orphaned"
    if entry.event == "detach":
        return "detached"
    return "deleted"


def _is_intended(evidence: GapEvidence, deletion: LogEntry) -> bool:
    if not deletion.action:
        return _is_part_of_replace(evidence, deletion)
    # Our Terraform deletes only with consent. But if it set out to re-create the subscription, it had to finish.
    creations = [entry.time for entry in evidence.logged("create")]
    earlier = [time for time in creations if time < deletion.time]
    since = max([deletion.time - DAY, *earlier])
    if not _was_logged_between(evidence, "recreate", since, deletion.time):
        return True
    later = [time for time in creations if time > deletion.time]
    if later:
        return later[0] - deletion.time < _RECREATE_SECONDS
    # If it exists, the log has yet to show its creation.
    return evidence.live is not None


def _is_part_of_replace(evidence: GapEvidence, deletion: LogEntry) -> bool:
    """Say whether a snapshot held the backlog at the deletion, and either holds it still or gave it back."""
    taken = [entry.time for entry in evidence.logged("create", evidence.wanted.journal)]
    later = [time for time in taken if time > deletion.time]
    if evidence.replacing and not later:
        return True
    deadline = min([deletion.time + snapshots.LIFETIME, *later])
    return _was_logged_between(evidence, "restored", deletion.time, deadline)


def _was_logged_between(evidence: GapEvidence, action: str, start: float, end: float) -> bool:
    return any(entry.action == action and start < entry.time < end for entry in evidence.log)


def _existed_at(evidence: GapEvidence, moment: float) -> bool:
    changes = sorted(evidence.logged("create") + evidence.logged("delete"), key=lambda entry: entry.time)
    earlier = [entry for entry in changes if entry.time < moment]
    if earlier:
        return earlier[-1].event == "create"
    if changes:
        return changes[0].event == "delete"
    # With no entry of its own, a subscription that works is newer than the log shows.
    return evidence.is_broken


def _repaired_at(evidence: GapEvidence, moment: float) -> int:
    for entry in evidence.logged("create"):
        if entry.time > moment:
            return math.ceil(entry.time)
    # This run may have just repaired it, and recorded when.
    gap = evidence.checkpoint.gap
    if gap and gap.end >= moment:
        return gap.end
    return math.ceil(evidence.now)


def dead_letter_digest(wanted: WantedSubscription) -> str:
    """Return what a checkpoint records of the spec's dead-letter topic."""
    if wanted.dead_letter is None:
        return ""
    return digest(wanted.dead_letter.topic_path)


def _stray_policy_update(evidence: GapEvidence) -> LogEntry | None:
    """Return the update after which any dead letter went to a topic that no spec asked for."""
    updates = evidence.updates_by_others(evidence.checkpoint.settings_since)
    if not updates:
        return None
    intended = {dead_letter_digest(evidence.wanted), evidence.checkpoint.dead_letter}
    if evidence.checkpoint.delivery and intended == {""}:
        return updates[0]
    if evidence.live is None:
        return None
    topic = evidence.live.dead_letter_policy.dead_letter_topic
    if not topic or digest(topic) in intended or topic in evidence.own_topics:
        return None
    return updates[-1]


def _dead_letter_window(evidence: GapEvidence) -> Window | None:
    update = _stray_policy_update(evidence)
    if update is None:
        return None
    since_update = between(evidence.daily_dead_letters, update.time - SAMPLE_SECONDS, math.inf)
    days = [day.time for day in since_update if day.value]
    if not days:
        return None
    return Window.covering(max(update.time, days[0] - DAY), days[-1])


def _stray_dead_letters(evidence: GapEvidence) -> list[Loss]:
    window = _dead_letter_window(evidence)
    update = _stray_policy_update(evidence)
    if window is None or update is None:
        return []
    forwarded = [point for point in evidence.closeup(window).dead_letters if point.value]
    if not forwarded:
        return []
    end = math.ceil(forwarded[-1].time / MINUTE) * MINUTE
    count = format_count(int(sum(point.value for point in forwarded)), "change")
    destination = "a dead-letter topic"
    if evidence.live and evidence.live.dead_letter_policy.dead_letter_topic:
        destination = f"the dead-letter topic {paths.short_id(evidence.live.dead_letter_policy.dead_letter_topic)}"
    reason = f"{count} went to {destination} that is not in the spec, after an update {who_and_when(update)}"
    return [Loss(Gap("diverted", evidence.oldest_change_before(window.start), end), update.time, reason)]
