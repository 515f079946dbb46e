"""Finds the changes that outlived a subscription's retention, from the history of its backlog's age."""

import itertools
import math
from collections.abc import Sequence

from provisioner.cloud import clock
from provisioner.cloud.audit_log import LogEntry
from provisioner.cloud.labels import Gap
from provisioner.cloud.monitoring import DELAY_SECONDS, HISTORY_SECONDS, SAMPLE_SECONDS, Point
from provisioner.stream import snapshots
from provisioner.watch.evidence import (
    GapEvidence,
    Loss,
    Window,
    between,
    oldest_change,
    published_at,
    reliable,
    total,
    who_and_when,
)
from pubsub_policies.units import DAY, MINUTE

REASONS = {
    "expired": "they were still unacked when retention ran out",
    "cut": "they left the backlog unacked, as when retention is lowered by hand",
}

# A change can expire between two samples, so an age this near the retention counts as reaching it.
_MARGIN_SECONDS = 90
# No retention is under ten minutes.
_LEAST_AGE = 10 * MINUTE - _MARGIN_SECONDS
# An ack and its effect on the backlog's age may be sampled this far apart.
_ACK_LAG = 5 * MINUTE


def retention_now(evidence: GapEvidence) -> int:
    if evidence.live is not None:
        return snapshots.kept_seconds(evidence.live)
    return evidence.checkpoint.retention or evidence.wanted.effective_retention


def _limits(evidence: GapEvidence) -> set[int]:
    """Someone may have changed the retention since the checkpoint, so either one may have been in force."""
    return {retention_now(evidence), evidence.checkpoint.retention} - {0}


def windows(evidence: GapEvidence) -> list[Window]:
    return [window for window in (_old_days(evidence), _updated_days(evidence)) if window]


def losses(evidence: GapEvidence) -> list[Loss]:
    return [loss for loss in (_expired(evidence), _cut(evidence)) if loss]


def could_have_expired(evidence: GapEvidence) -> bool:
    started = max(evidence.checkpoint.holds_from, evidence.created_at)
    return evidence.now - started >= min(_limits(evidence))


def _old_days(evidence: GapEvidence) -> Window | None:
    """Return the days on which the backlog used half of its retention, since samples may be missing for the rest."""
    since = evidence.checkpoint.settings_since
    least = min(_limits(evidence)) / 2
    days = [day.time for day in evidence.daily_ages if day.time > since and day.value >= least]
    if not days:
        return None
    end = min(days[-1] + least, evidence.now)
    return Window(max(math.floor(days[0] - DAY - 2 * SAMPLE_SECONDS), since), math.ceil(end))


def _reliable_ages(evidence: GapEvidence, window: Window) -> tuple[Sequence[Point], int]:
    closeup = evidence.closeup(window)
    ages = between(closeup.ages, evidence.checkpoint.settings_since, math.inf)
    return reliable(ages, closeup.step), closeup.step


def _expired(evidence: GapEvidence) -> Loss | None:
    window = _old_days(evidence)
    if window is None:
        return None
    ages, step = _reliable_ages(evidence, window)
    retention = retention_now(evidence)
    in_force_since = _in_force_since(evidence)

    hits = []
    for age in ages:
        if age.time >= in_force_since and age.value >= retention - _MARGIN_SECONDS:
            hits.append((age, retention))
    # At other times, a limit was in force only if the backlog stopped ageing when it got there.
    for limit in _limits(evidence):
        for age, following in itertools.pairwise(ages):
            went_on_ageing = published_at(following) - published_at(age) <= SAMPLE_SECONDS / 2
            if abs(age.value - limit) <= _MARGIN_SECONDS and not went_on_ageing:
                hits.append((age, limit))
    if not hits:
        return None
    start = min(oldest_change(age, step) for age, _ in hits)
    end = max(age.time + _MARGIN_SECONDS - limit for age, limit in hits)
    # Accepting this loss moves `settings_since`, so it need not settle any deletion or seek.
    return Loss(Gap("expired", start, max(start, math.ceil(end))), 0, REASONS["expired"])


def _in_force_since(evidence: GapEvidence) -> float:
    """Return a time since which the present retention has certainly applied."""
    if retention_now(evidence) == evidence.checkpoint.retention:
        return 0
    updates = _updates_by_others(evidence)
    if not updates:
        return 0
    # A lower retention drops at once what the last sample showed.
    return updates[-1].time - 2 * SAMPLE_SECONDS


def unsampled(evidence: GapEvidence) -> Loss | None:
    """Return a stretch without samples, during which the backlog could have reached its retention."""
    window = _old_days(evidence)
    if window is None:
        return None
    ages, step = _reliable_ages(evidence, window)
    limit = min(_limits(evidence))
    for age, following in itertools.pairwise(ages):
        hole = following.time - age.time
        survived = published_at(following) - published_at(age) <= step
        if hole > 2 * step and not survived and age.value < limit < age.value + hole:
            times = f"from {clock.format_time(age.time)} to {clock.format_time(following.time)}"
            reason = f"Monitoring has no samples {times}, when the backlog could have outlived its retention"
            return Loss(Gap("expired", oldest_change(age, step), math.ceil(following.time - limit)), 0, reason)
    return None


def _updates_by_others(evidence: GapEvidence) -> list[LogEntry]:
    """A change is kept for as long as the subscription or its topic keeps it, so an update of either counts."""
    since = evidence.checkpoint.settings_since
    updates = evidence.updates_by_others(since) + evidence.updates_by_others(since, evidence.wanted.topic.path)
    return sorted(updates, key=lambda entry: entry.time)


def _updated_days(evidence: GapEvidence) -> Window | None:
    """Return the time in which someone could have lowered the retention under an old backlog, and raised it again."""
    updates = _updates_by_others(evidence)
    if not updates:
        return None
    # Our own apply may be what put the retention back.
    applies = [entry.time for entry in evidence.log if entry.action == "apply"]
    start = max(updates[0].time, evidence.now - HISTORY_SECONDS)
    end = max([updates[-1].time, *applies])
    daily_ages = between(evidence.daily_ages, start - SAMPLE_SECONDS, end + DAY)
    days = [day.time for day in daily_ages if day.value >= _LEAST_AGE]
    if not days or end < start:
        return None
    margin = 2 * _ACK_LAG
    return Window.covering(max(start, days[0] - DAY) - margin, min(end, days[-1]) + margin)


def _cut(evidence: GapEvidence) -> Loss | None:
    """Find old changes that left the backlog while nothing was acked, forwarded, sought or deleted."""
    window = _updated_days(evidence)
    # Google documents the count of acks for pull and push, and not for exports.
    if window is None or evidence.wanted.is_export:
        return None
    closeup = evidence.closeup(window)
    ages, step = _reliable_ages(evidence, window)
    deletions = [Point(entry.time, 1) for entry in evidence.log if entry.event in ("delete", "detach")]
    explanations = sorted([*closeup.acked, *closeup.dead_letters, *evidence.seeks, *deletions])
    first = window.start + _ACK_LAG
    last = min(window.end - _ACK_LAG + step, evidence.now - DELAY_SECONDS)

    lost = []
    for age, following in itertools.pairwise(between(ages, first, last)):
        leap = published_at(following) - published_at(age)
        if age.value < _LEAST_AGE or leap <= SAMPLE_SECONDS / 2:
            continue
        age_at_next_sample = age.value + following.time - age.time
        is_expiry = any(age.value - step <= limit <= age_at_next_sample + step for limit in _limits(evidence))
        if not is_expiry and not total(explanations, age.time - step - _ACK_LAG, following.time + _ACK_LAG):
            lost.append((age, following))
    seconds_lost = sum(published_at(following) - published_at(age) for age, following in lost)
    if seconds_lost <= _ACK_LAG + step:
        return None

    before_first_loss, after_first_loss = lost[0]
    _, after_last_loss = lost[-1]
    gap = Gap("cut", oldest_change(before_first_loss, step), math.ceil(published_at(after_last_loss)))
    suspects = [entry for entry in _updates_by_others(evidence) if entry.time <= after_first_loss.time]
    if not suspects:
        return None
    return Loss(gap, 0, f"{REASONS['cut']}. The last update before that was {who_and_when(suspects[-1])}")
