"""Cloud Monitoring's filters, aligners and reducers, over plain lists of points."""

import json
import math
import re
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from provisioner.sandbox.server.history import Tally
from provisioner.sandbox.server.status import invalid, unimplemented

_TEXT = r'"(?:[^"\\]|\\.)*"'
_TERM = re.compile(rf"\s*([\w.]+)\s*(!?=)\s*(?:({_TEXT})|([\w.]+)\(((?:\s*{_TEXT}\s*,?)+)\))\s*(?:AND\b)?")
_FUNCTIONS: dict[str, Callable[[str, list[str]], bool]] = {
    "one_of": lambda value, given: value in given,
    "starts_with": lambda value, given: value.startswith(given[0]),
    "ends_with": lambda value, given: value.endswith(given[0]),
    "has_substring": lambda value, given: given[0] in value,
    "monitoring.regex.full_match": lambda value, given: re.fullmatch(given[0], value) is not None,
}
_MOST_CHOICES = 100
_COMBINE: dict[str, Callable[[Sequence[Any]], Any]] = {
    "MIN": min,
    "MAX": max,
    "MEAN": statistics.fmean,
    "SUM": sum,
    "COUNT": len,
}
# Which kinds of metric each aligner takes, where that is not both.
_ONLY_FOR = {"DELTA": "DELTA", "RATE": "DELTA", "NEXT_OLDER": "GAUGE"}


@dataclass(frozen=True)
class SampledSeries:
    # The labels are keyed by their names in a filter, such as resource.labels.topic_id.
    labels: Mapping[str, str]
    kind: str
    # End time to value, oldest first. A distribution's value is a Tally.
    points: Mapping[float, Any]
    period: float


@dataclass(frozen=True)
class Term:
    label: str
    negated: bool
    function: str
    values: list[str]

    def holds(self, labels: Mapping[str, str]) -> bool:
        return _FUNCTIONS[self.function](labels.get(self.label, ""), self.values) != self.negated


def label_name(name: str) -> str:
    """Google takes both `resource.label.x` and `resource.labels.x`."""
    return name.replace(".label.", ".labels.")


def parse_filter(text: str) -> list[Term]:
    """Return the terms of a filter, all of which must hold."""
    if _TERM.sub("", text).strip():
        raise unimplemented(f"the time series filter {text}")
    terms = []
    for label, operator, single, function, arguments in _TERM.findall(text):
        if function and function not in _FUNCTIONS:
            raise invalid(f"Field filter had an invalid value: {function} is not a function.")
        values = json.loads(f"[{single or arguments}]")
        if len(values) > _MOST_CHOICES:
            raise invalid(f"Field filter had an invalid value: one_of takes at most {_MOST_CHOICES} strings.")
        if function == "monitoring.regex.full_match":
            try:
                re.compile(values[0])
            except re.error as error:
                raise invalid(f"Field filter had an invalid regular expression: {error}.") from error
        terms.append(Term(label_name(label), operator == "!=", function or "one_of", values))
    return terms


def align(series: SampledSeries, aligner: str, period: float, end: float) -> SampledSeries:
    """Return a point for each period with data. As on Google, periods are counted back from the interval's end."""
    name = aligner.removeprefix("ALIGN_")
    if name not in _COMBINE and name not in _ONLY_FOR:
        raise unimplemented(aligner)
    if _ONLY_FOR.get(name, series.kind) != series.kind:
        raise invalid(f"The aligner {aligner} cannot be applied to metrics with kind {series.kind}.")
    periods: dict[float, list[Any]] = {}
    for moment, value in series.points.items():
        periods.setdefault(end - math.floor((end - moment) / period) * period, []).append(value)

    def aligned(values: list[Any]) -> Any:
        if name == "NEXT_OLDER":
            return values[-1]
        if name == "RATE":
            return _combine("SUM", values, aligner, numbers_only=True) / period
        return _combine("SUM" if name == "DELTA" else name, values, aligner)

    kind = series.kind if name in ("SUM", "DELTA", "COUNT") else "GAUGE"
    return SampledSeries(series.labels, kind, {moment: aligned(values) for moment, values in periods.items()}, period)


def reduce(found: Sequence[SampledSeries], reducer: str, group_by: Sequence[str]) -> list[SampledSeries]:
    """Merge the aligned series that agree in the labels of `group_by`."""
    name = reducer.removeprefix("REDUCE_")
    if name not in _COMBINE:
        raise unimplemented(reducer)
    kept = {"metric.type", "resource.type", "resource.labels.project_id", *map(label_name, group_by)}
    groups: dict[tuple[tuple[str, str], ...], dict[float, list[Any]]] = {}
    for series in found:
        labels = tuple((label, text) for label, text in series.labels.items() if label in kept)
        group = groups.setdefault(labels, {})
        for moment, value in series.points.items():
            group.setdefault(moment, []).append(value)

    reduced = []
    for labels, group in groups.items():
        points = {moment: _combine(name, group[moment], reducer) for moment in sorted(group)}
        reduced.append(replace(found[0], labels=dict(labels), points=points))
    return reduced


def _combine(name: str, values: Sequence[Any], operation: str, numbers_only: bool = False) -> Any:
    if not isinstance(values[0], Tally):
        return _COMBINE[name](values)
    if name != "SUM" or numbers_only:
        raise invalid(f"{operation} cannot be applied to metrics with value type DISTRIBUTION.")
    return Tally(sum(value.events for value in values), sum(value.total for value in values))
