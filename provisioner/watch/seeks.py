"""Judges other people's seeks, which are a gap only if they skipped something.

The audit log leaves seeks out, but Monitoring counts them. We announce ours in the log, so the rest are other people's.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

from provisioner.cloud import clock
from provisioner.cloud.labels import Gap
from provisioner.cloud.monitoring import SAMPLE_SECONDS, Point
from provisioner.watch.evidence import (
    NEARBY_SECONDS,
    Closeup,
    GapEvidence,
    Loss,
    Window,
    between,
    oldest_change,
    published_at,
    reliable,
    total,
)
from pubsub_policies.units import MINUTE

Outcome = Literal["skipped", "harmless", "unsure", "too early"]

REASONS = {"skipped": "someone skipped them with a seek"}

# A seek is judged by three pairs of samples, and two of them must agree.
_PAIRS = 3
# Google shows counts of messages within four minutes.
_COUNTS_DELAY = 4 * MINUTE
# Counts and samples are taken up to this share of a minute apart.
_SKEW = 1 / 6
# A healthy export writes a file at least every ten minutes.
_OLDEST_IN_AN_EXPORT = 15 * MINUTE
# A connector that may drain does so at each start, and only its latest seeks are worth a warning.
_MOST_DRAINS = 3


class Burst(NamedTuple):
    """Holds seeks that are too close together to judge apart. Monitoring dates each at the end of its minute."""

    first: float
    last: float
    seeks: int

    @property
    def window(self) -> Window:
        return Window.covering(self.first - NEARBY_SECONDS, self.last + NEARBY_SECONDS)


def windows(evidence: GapEvidence) -> list[Window]:
    return [burst.window for burst in _bursts_by_others(evidence)]


def judge(evidence: GapEvidence) -> list[tuple[Outcome, Loss]]:
    """Return what came of each burst of other people's seeks, with what it would have lost."""
    results = []
    for burst in _bursts_by_others(evidence):
        closeup = evidence.closeup(burst.window)
        ages = reliable(closeup.ages)
        before = _samples_before(evidence, ages, burst)
        outcome = _outcome(evidence, closeup, burst, before, ages)

        start = evidence.checkpoint.holds_from
        if before:
            start = oldest_change(before[0])
        end = math.ceil(burst.last / MINUTE) * MINUTE
        when = f"in the minute before {clock.format_time(end)}"
        reasons = {
            "skipped": f"{REASONS['skipped']} {when}",
            "unsure": f"someone made a seek {when}, and Monitoring's samples do not show whether it skipped any",
            "too early": f"someone made a seek {when}. Monitoring will soon show whether it skipped changes",
        }
        results.append((outcome, Loss(Gap("skipped", start, end), end, reasons.get(outcome, ""))))
    return results


def _bursts_by_others(evidence: GapEvidence) -> list[Burst]:
    bursts: list[Burst] = []
    # A seek in the minute of a `destroy` was made on the stream that it removed.
    since = max(evidence.checkpoint.settled, evidence.destroyed_at + SAMPLE_SECONDS)
    for point in between(evidence.seeks, since, math.inf):
        if not point.value:
            continue
        if bursts and point.time - bursts[-1].last <= (_PAIRS + 1) * SAMPLE_SECONDS:
            bursts[-1] = Burst(bursts[-1].first, point.time, bursts[-1].seeks + int(point.value))
        else:
            bursts.append(Burst(point.time, point.time, int(point.value)))
    by_others = [burst for burst in bursts if burst.seeks > len(_own_seeks(evidence, burst))]
    if evidence.wanted.drain:
        return by_others[-_MOST_DRAINS:]
    return by_others


def _own_seeks(evidence: GapEvidence, burst: Burst) -> list[str]:
    """Return "skip" for each of our seeks that had consent to ack unread changes, and "seek" for each other."""
    announced = [(entry.time, entry.action) for entry in evidence.logged("update") if entry.action in ("seek", "skip")]
    announced += [(time, "skip") for time in evidence.checkpoint.unsigned_seeks]
    start, end = burst.first - 2 * SAMPLE_SECONDS, burst.last + SAMPLE_SECONDS
    return [action for time, action in announced if start < time <= end]


def _samples_before(evidence: GapEvidence, ages: Sequence[Point], burst: Burst) -> list[Point]:
    """Return the last samples before the burst, newest first."""
    before = list(reversed(between(ages, evidence.created_at, burst.first - SAMPLE_SECONDS)))
    if burst.window.start < evidence.created_at < burst.last:
        # A new subscription started empty.
        before += [Point(evidence.created_at, 0)] * _PAIRS
    return before[:_PAIRS]


def _outcome(
    evidence: GapEvidence, closeup: Closeup, burst: Burst, before: list[Point], ages: Sequence[Point]
) -> Outcome:
    # A seek takes up to a minute to reach every server, so the sample at the end of its minute is left out.
    after = between(ages, burst.last, evidence.now - _COUNTS_DELAY)
    votes: Counter[Outcome] = Counter()
    for earlier, later in zip(before, after, strict=False):
        votes[_compare(closeup, earlier, later, evidence.wanted.is_export)] += 1

    if votes["harmless"] >= 2:
        return "harmless"
    # If we drained it at the same time, nothing shows whose seek did the skipping.
    if votes["skipped"] >= 2 and "skip" not in _own_seeks(evidence, burst):
        return "skipped"
    if votes.total() < _PAIRS and evidence.now < burst.last + NEARBY_SECONDS:
        return "too early"
    return "unsure"


def _compare(closeup: Closeup, before: Point, after: Point, is_export: bool) -> Outcome:
    """Judge by one sample of the backlog's age from each side of the seek."""
    moved = published_at(after) - published_at(before)
    if moved < -SAMPLE_SECONDS:
        return "harmless"
    kept_its_oldest = bool(after.value) and moved <= 2
    # Google does not say whether an export's acks are counted.
    if is_export:
        if kept_its_oldest or not before.value:
            return "harmless"
        return "skipped" if before.value > _OLDEST_IN_AN_EXPORT else "unsure"

    unacked = {point.time: point.value for point in closeup.unacked}
    if after.time not in unacked or (before.value and before.time not in unacked):
        return "unsure"
    waited = unacked.get(before.time, 0)
    consumed = total(closeup.acked, before.time, after.time) + total(closeup.dead_letters, before.time, after.time)
    if waited and not consumed and not kept_its_oldest and moved > 0:
        return "skipped"

    arrived = 0.0
    if closeup.published is not None:
        arrived = total(closeup.published, before.time, after.time) - total(closeup.filtered, before.time, after.time)
    missing = waited + arrived - consumed - unacked[after.time]
    noise = _SKEW * (_traffic_around(closeup, before.time) + _traffic_around(closeup, after.time))
    if missing > noise:
        return "skipped"
    if kept_its_oldest or (not waited and missing <= 0):
        return "harmless"
    if closeup.published is not None and (missing == 0 or missing < -noise):
        return "harmless"
    return "unsure"


def _traffic_around(closeup: Closeup, moment: float) -> float:
    """Return how many messages a minute came or went, in the minutes next to a sample."""
    start, end = moment - SAMPLE_SECONDS, moment + SAMPLE_SECONDS
    return max(total(closeup.published or (), start, end), total(closeup.acked, start, end)) / 2
