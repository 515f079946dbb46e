"""Serves Cloud Monitoring's time series of Pub/Sub, from the sandbox's own backlogs and traffic."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from provisioner.sandbox.server import series
from provisioner.sandbox.server.call import Call
from provisioner.sandbox.server.history import SAMPLE_SECONDS, BacklogSample, Tally, sample_after
from provisioner.sandbox.server.routes import rest
from provisioner.sandbox.server.series import SampledSeries
from provisioner.sandbox.server.status import invalid, unimplemented
from provisioner.sandbox.server.store import Json
from provisioner.sandbox.services.common import DAY, ONLY_REGION, timestamp

_PREFIX = "pubsub.googleapis.com/"
_KEPT_SECONDS = 42 * DAY
_PAGE = 100_000
_ALIGNER = "aggregation.perSeriesAligner"


def _age(backlog: BacklogSample, moment: float) -> int:
    if not backlog.messages:
        return 0
    return max(0, int(moment - backlog.oldest / 1e6))


_GAUGES: dict[str, Callable[[BacklogSample, float], int]] = {
    "subscription/oldest_unacked_message_age": _age,
    "subscription/oldest_unacked_message_age_by_region": _age,
    "subscription/num_undelivered_messages": lambda backlog, _: backlog.messages,
    "subscription/num_unacked_messages_by_region": lambda backlog, _: backlog.messages,
    "subscription/backlog_bytes": lambda backlog, _: backlog.size,
    "subscription/unacked_bytes_by_region": lambda backlog, _: backlog.size,
}
_DISTRIBUTION = "topic/message_sizes"
_DELTAS = {
    _DISTRIBUTION,
    "topic/byte_cost",
    "topic/send_request_count",
    "subscription/ack_message_count",
    "subscription/byte_cost",
    "subscription/config_updates_count",
    "subscription/dead_letter_message_count",
    "subscription/expired_ack_deadlines_count",
    "subscription/pull_request_count",
    "subscription/seek_request_count",
    "subscription/sent_message_count",
    "subscription/streaming_pull_response_count",
}
_LABELS = {
    "metric.type",
    "resource.type",
    "resource.labels.project_id",
    "resource.labels.topic_id",
    "resource.labels.subscription_id",
    "metric.labels.delivery_type",
    "metric.labels.operation_type",
    "metric.labels.region",
    "metric.labels.response_class",
    "metric.labels.response_code",
}


@dataclass(frozen=True)
class _Interval:
    """Covers the points after `start`, up to and including `end`."""

    start: float
    end: float
    # If this is set, the unfinished minute is shown as a point at `end`, so that a rehearsal need not wait for it.
    live: bool
    # The aligner keeps only the last sample of each period of this length, and the periods end at `anchor`.
    period: float
    anchor: float

    def samples(self, since: int, until: int) -> Iterator[int]:
        """Yield the sampling times from `since` to just before `until` that the aligner can keep."""
        moment = max(since, sample_after(int(self.start) + 1))
        last = min(until - 1, self.end)
        while moment <= last:
            period_end = self.anchor - (self.anchor - moment) // self.period * self.period
            moment = max(moment, int(min(period_end, last)) // SAMPLE_SECONDS * SAMPLE_SECONDS)
            yield moment
            moment += SAMPLE_SECONDS


@rest("monitoring", "GET", "v3/{projects/*}/timeSeries")
def list_time_series(call: Call) -> Json:
    call.require("monitoring.timeSeries.list")
    terms = series.parse_filter(call.query.get("filter", ""))
    metric = _metric(terms)
    window = _interval(call)
    read = _gauges if metric in _GAUGES else _deltas
    found = [sampled for sampled in read(call, metric, terms, window) if sampled.points]
    shown = [_shown(sampled) for sampled in _aggregated(call, found, window.anchor)]
    return call.listing("timeSeries", shown, most=_PAGE)


def _interval(call: Call) -> _Interval:
    query = call.query
    if "interval.endTime" not in query:
        raise invalid("Field interval.endTime is required.")
    end = datetime.fromisoformat(query["interval.endTime"]).timestamp()
    start = datetime.fromisoformat(query.get("interval.startTime", query["interval.endTime"])).timestamp()
    if start > end:
        raise invalid("The start time must be before the end time.")
    period: float = SAMPLE_SECONDS
    if query.get(_ALIGNER) == "ALIGN_MAX":
        # While a backlog stays the same no gauge falls, so weeks of samples need not be made to find the largest.
        period = _period(call)
    delay = call.switches.metric_delay
    return _Interval(
        max(start, call.now - _KEPT_SECONDS),
        min(end, int(call.now - delay)),
        live=not delay and start < call.now < end + SAMPLE_SECONDS,
        period=period,
        anchor=end,
    )


def _matches_one_value(term: series.Term) -> bool:
    return term.function == "one_of" and len(term.values) == 1 and not term.negated


def _metric(terms: list[series.Term]) -> str:
    types = [term for term in terms if term.label == "metric.type"]
    if len(types) != 1 or not _matches_one_value(types[0]):
        raise invalid("Field filter had an invalid value: it must match exactly one metric.type.")
    metric = types[0].values[0].removeprefix(_PREFIX)
    if metric not in _GAUGES and metric not in _DELTAS:
        raise unimplemented(f"the metric {metric}")
    for term in terms:
        if term.label not in _LABELS:
            raise unimplemented(f"filters on {term.label}")
    return metric


def _labels(metric: str, resource: str, own: Mapping[str, str]) -> dict[str, str]:
    kind = metric.partition("/")[0]
    _, project, _, name = resource.split("/")
    return {
        "metric.type": _PREFIX + metric,
        **{f"metric.labels.{label}": value for label, value in own.items()},
        "resource.type": f"pubsub_{kind}",
        "resource.labels.project_id": project,
        f"resource.labels.{kind}_id": name,
    }


def _gauges(call: Call, metric: str, terms: list[series.Term], window: _Interval) -> Iterator[SampledSeries]:
    for subscription in call.broker.subscriptions.under(f"{call.resource}/"):
        call.broker.observe(subscription)
    value = _GAUGES[metric]
    own_labels = {}
    if metric.endswith("_by_region"):
        own_labels["region"] = ONLY_REGION
    for name, changes in call.broker.history.backlogs(call.project).items():
        labels = _labels(metric, name, own_labels)
        if not all(term.holds(labels) for term in terms):
            continue
        points: dict[float, int] = {}
        for (since, backlog), (until, _) in itertools.pairwise([*changes, (int(window.end) + 1, None)]):
            if not backlog:
                continue
            # An aligner may keep only a period's last sample, which is the one before any that are missing.
            before_holes = [min(until, int(start)) for start, _ in call.switches.missing_samples]
            for stop in [until, *before_holes]:
                for moment in window.samples(since, stop):
                    points[moment] = value(backlog, moment)
        points = dict(sorted(points.items()))
        if window.live and (backlog := changes[-1][1]):
            points[window.end] = value(backlog, call.now)
        for start, end in call.switches.missing_samples:
            points = {moment: sample for moment, sample in points.items() if not start <= moment <= end}
        yield SampledSeries(labels, "GAUGE", points, SAMPLE_SECONDS)


def _deltas(call: Call, metric: str, terms: list[series.Term], window: _Interval) -> Iterator[SampledSeries]:
    for name, own, minutes in call.broker.history.traffic(call.project, metric):
        labels = _labels(metric, name, own)
        if not all(term.holds(labels) for term in terms):
            continue
        points: dict[float, Any] = {}
        for minute, tally in minutes:
            if minute > window.start and (minute <= window.end or window.live):
                moment = min(minute, window.end)
                before = points.get(moment, Tally(0, 0))
                points[moment] = Tally(before.events + tally.events, before.total + tally.total)
        if metric != _DISTRIBUTION:
            points = {moment: tally.total for moment, tally in points.items()}
        yield SampledSeries(labels, "DELTA", points, SAMPLE_SECONDS)


def _aggregated(call: Call, found: list[SampledSeries], end: float) -> list[SampledSeries]:
    aligner = call.query.get(_ALIGNER, "ALIGN_NONE")
    reducer = call.query.get("aggregation.crossSeriesReducer", "REDUCE_NONE")
    if aligner == "ALIGN_NONE":
        if reducer != "REDUCE_NONE":
            raise invalid("Field aggregation.perSeriesAligner is required when there is a reducer.")
        return found
    period = _period(call)
    aligned = [series.align(sampled, aligner, period, end) for sampled in found]
    if reducer == "REDUCE_NONE":
        return aligned
    return series.reduce(aligned, reducer, call.repeated("aggregation.groupByFields"))


def _period(call: Call) -> float:
    period = float(call.query.get("aggregation.alignmentPeriod", "0s").removesuffix("s"))
    if period < SAMPLE_SECONDS:
        raise invalid(f"Field aggregation.alignmentPeriod must be at least {SAMPLE_SECONDS} seconds.")
    return period


def _shown(sampled: SampledSeries) -> Json:
    width = sampled.period if sampled.kind == "DELTA" else 0
    points = []
    for moment, value in reversed(list(sampled.points.items())):
        interval = {"startTime": timestamp(moment - width), "endTime": timestamp(moment)}
        points.append({"interval": interval, "value": _typed(value)})
    value_type = next(iter(points[0]["value"])).removesuffix("Value").upper()
    return {
        "metric": _type_and_labels(sampled, "metric"),
        "resource": _type_and_labels(sampled, "resource"),
        "metricKind": sampled.kind,
        "valueType": value_type,
        "points": points,
    }


def _type_and_labels(sampled: SampledSeries, part: str) -> Json:
    """Describe one part of a series, which is "metric" or "resource"."""
    prefix = f"{part}.labels."
    labels = {}
    for label, text in sampled.labels.items():
        if label.startswith(prefix):
            labels[label.removeprefix(prefix)] = text
    described: Json = {"type": sampled.labels[f"{part}.type"]}
    if labels:
        described["labels"] = labels
    return described


def _typed(value: Tally | float) -> Json:
    if isinstance(value, Tally):
        return {"distributionValue": {"count": str(value.events), "mean": value.total / value.events}}
    if isinstance(value, int):
        return {"int64Value": str(value)}
    return {"doubleValue": value}
