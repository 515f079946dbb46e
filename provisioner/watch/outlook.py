"""Works out where a backlog is heading, from its last few minutes. It makes no call."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from provisioner.cloud.monitoring import SAMPLE_SECONDS, Point
from provisioner.spec.migration import WantedSubscription
from provisioner.watch.evidence import published_at

State = Literal[
    "idle", "keeping up", "catching up", "steady", "waiting", "falling behind", "stopped", "unknown", "missing"
]

# A change that is younger than this has simply not been acked yet.
_IN_FLIGHT_SECONDS = SAMPLE_SECONDS
# A backlog must gain this many seconds of lag in each second, for that to be more than noise.
_LEAST_GROWTH = 0.05
_TREND_SAMPLES = 5
# Google shows a backlog within 120 s, and counts of messages within 240 s.
_COUNTS_LATER_SECONDS = 120
# Until a change is this old, its consumer may be starting, or its acks may not show yet.
_STOPPED_SECONDS = 5 * SAMPLE_SECONDS


class RecentFigures(NamedTuple):
    """Holds a subscription's last minutes. A count has a point for each minute that had any."""

    ages: Sequence[Point]
    unacked: Sequence[Point]
    # This is None if the topic's metrics are not ours to read.
    published: Sequence[Point] | None = ()
    acked: Sequence[Point] = ()
    filtered: Sequence[Point] = ()

    @property
    def oldest_is_unchanged(self) -> bool:
        """Say whether the same change has been the oldest throughout."""
        first, last = self.ages[0], self.ages[-1]
        return bool(first.value) and abs(published_at(last) - published_at(first)) < SAMPLE_SECONDS / 2


@dataclass(frozen=True)
class Outlook:
    """A figure is None where it is not known, and so is the time to something that is not coming."""

    state: State
    unacked: int | None = None
    oldest_seconds: int | None = None
    in_per_second: float | None = None
    out_per_second: float | None = None
    seconds_to_catch_up: int | None = None
    seconds_until_loss: int | None = None
    # Monitoring took these figures this long ago.
    figures_age_seconds: int | None = None


def file_seconds(wanted: WantedSubscription) -> int | None:
    """Return how long an export may hold changes before it writes them. A consumer is not an export, and has None."""
    if wanted.cloud_storage:
        return int(wanted.cloud_storage.max_duration or 0)
    if wanted.bigquery:
        return 0
    return None


def judge(figures: RecentFigures, retention: int, now: float, export_holds: int | None = None) -> Outlook:
    """`export_holds` is the subscription's `file_seconds`."""
    if not figures.ages or not figures.unacked:
        return Outlook("unknown")
    found = Outlook(
        "unknown",
        unacked=int(figures.unacked[-1].value),
        oldest_seconds=int(figures.ages[-1].value),
        in_per_second=_arrivals(figures),
        out_per_second=_rate(figures.acked, figures.unacked),
        figures_age_seconds=int(max(now - figures.ages[-1].time, 0)),
    )
    seconds_left = max(retention - (now - published_at(figures.ages[-1])), 0)
    if export_holds is not None:
        return _judge_export(found, figures, seconds_left, export_holds)

    age = figures.ages[-1].value
    # Acks show later than the backlog does. But if changes waited two samples ago and none is that old, they went.
    is_moving = found.out_per_second or any(point.value for point in figures.unacked[:-2])
    if not found.unacked and not is_moving and found.in_per_second == 0:
        return replace(found, state="idle")
    if not found.unacked or (age < _IN_FLIGHT_SECONDS and is_moving):
        return replace(found, state="keeping up")
    if not found.out_per_second and age < _STOPPED_SECONDS:
        return replace(found, state="waiting")
    if not found.out_per_second:
        return replace(found, state="stopped", seconds_until_loss=int(seconds_left))
    return _with_trend(found, figures, seconds_left)


def _judge_export(found: Outlook, figures: RecentFigures, seconds_left: float, holds: int) -> Outlook:
    """An export acks once for each file, if Google counts its acks at all, so only its backlog can judge it."""
    if not figures.acked:
        found = replace(found, out_per_second=None)
    if found.in_per_second == 0 and not any(point.value for point in figures.unacked):
        return replace(found, state="idle")
    if figures.ages[-1].value < holds + _STOPPED_SECONDS:
        return replace(found, state="keeping up")
    is_shrinking = figures.unacked[-1].value < figures.unacked[0].value
    waited_throughout = figures.ages[-1].value >= figures.ages[-1].time - figures.ages[0].time
    if not is_shrinking and (figures.oldest_is_unchanged or not waited_throughout):
        return replace(found, state="stopped", seconds_until_loss=int(seconds_left))
    return _with_trend(found, figures, seconds_left)


def _with_trend(found: Outlook, figures: RecentFigures, seconds_left: float) -> Outlook:
    # The latest samples show a consumer that has just slowed, and all of them smooth out its batches.
    growth = max(_slope(figures.ages), _slope(figures.ages[-_TREND_SAMPLES:]))
    growth = min(growth, 1)
    shrinking = -_slope(figures.unacked[-_TREND_SAMPLES:])
    if shrinking > 0:
        to_catch_up = figures.unacked[-1].value / shrinking
        if growth < _LEAST_GROWTH or to_catch_up < seconds_left / growth:
            return replace(found, state="catching up", seconds_to_catch_up=int(to_catch_up))
    if growth >= _LEAST_GROWTH:
        return replace(found, state="falling behind", seconds_until_loss=int(seconds_left / growth))
    return replace(found, state="steady")


def _arrivals(figures: RecentFigures) -> float | None:
    """What a filter drops never reaches the backlog."""
    if figures.published is None:
        return None
    return max(_rate(figures.published, figures.unacked) - _rate(figures.filtered, figures.unacked), 0)


def _rate(counts: Sequence[Point], gauge: Sequence[Point]) -> float:
    """Return the count for each second, over the minutes that have been reported."""
    start = gauge[0].time - SAMPLE_SECONDS
    end = gauge[-1].time
    if counts and counts[-1].time > start and 0 < end - counts[-1].time <= _COUNTS_LATER_SECONDS:
        end = counts[-1].time
    return sum(point.value for point in counts if point.time > start) / (end - start)


def _slope(gauge: Sequence[Point]) -> float:
    first, last = gauge[0], gauge[-1]
    return (last.value - first.value) / max(last.time - first.time, SAMPLE_SECONDS)
