"""Reads Pub/Sub's metrics from Cloud Monitoring. Google bills each series that is read, so a query names its ids."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from provisioner import concurrency
from provisioner.cloud import Cloud
from pubsub_policies.units import DAY, MINUTE

ROLE = "roles/monitoring.viewer"
SAMPLE_SECONDS = MINUTE
# A sample takes at most this long to show.
DELAY_SECONDS = 6 * MINUTE
# Monitoring keeps its samples for this long.
HISTORY_SECONDS = 42 * DAY
_MOST_IDS_IN_A_FILTER = 100


class Point(NamedTuple):
    # This is when it was sampled, or the end of the period that it sums up.
    time: float
    # For a distribution, this is the count.
    value: float
    # Only a distribution has a mean.
    mean: float = 0


class Series(NamedTuple):
    # This is the short id of the topic or subscription.
    resource: str
    # These are the metric's own labels, such as `region`.
    labels: Mapping[str, str]
    # The oldest comes first. A period without samples has no point.
    points: list[Point]


class Alignment(NamedTuple):
    """Has the server give one point for each period, counted back from the end of the query."""

    # This is ALIGN_MAX for a gauge, say, or ALIGN_DELTA for a count or a distribution.
    aligner: str
    seconds: int


def read(
    cloud: Cloud,
    metric: str,
    start: float,
    end: float,
    alignment: Alignment | None = None,
    ids: Collection[str] = (),
    where: Sequence[str] = (),
) -> list[Series]:
    """Read a metric such as `topic/byte_cost`, for the topics or subscriptions with these ids.

    Times are seconds since the epoch. A resource that is absent from the result has no samples, which is not a zero.
    `where` holds conditions on the metric's labels.
    """
    id_label = f"{metric.partition('/')[0]}_id"
    query = {"interval.startTime": _timestamp(start), "interval.endTime": _timestamp(end)}
    if alignment:
        query["aggregation.perSeriesAligner"] = alignment.aligner
        query["aggregation.alignmentPeriod"] = f"{alignment.seconds}s"

    def read_batch(batch: list[str]) -> list[dict[str, Any]]:
        # Google wants the conditions on the metric together, and those on the resource together.
        terms = [
            f'metric.type = "pubsub.googleapis.com/{metric}"',
            *where,
            # A project can also see other projects' metrics, and their resources may have the same ids.
            f'resource.labels.project_id = "{cloud.project}"',
            f"resource.labels.{id_label} = one_of({', '.join(map(json.dumps, batch))})",
        ]
        path = f"v3/projects/{cloud.project}/timeSeries"
        return list(cloud.pages("monitoring", path, "timeSeries", {**query, "filter": " AND ".join(terms)}))

    wanted = sorted(set(ids))
    batches = [wanted[first : first + _MOST_IDS_IN_A_FILTER] for first in range(0, len(wanted), _MOST_IDS_IN_A_FILTER)]
    parts = []
    for answer in concurrency.each(read_batch, batches):
        parts += answer
    return _join_pages(parts, id_label)


def _join_pages(parts: list[dict[str, Any]], id_label: str) -> list[Series]:
    """A long series can be split between pages."""
    found: dict[tuple[object, ...], Series] = {}
    for part in parts:
        resource = part["resource"]["labels"][id_label]
        labels = part["metric"].get("labels", {})
        series = found.setdefault((resource, *sorted(labels.items())), Series(resource, labels, []))
        series.points.extend(map(_point, part.get("points", ())))
    for series in found.values():
        series.points.sort()
    return list(found.values())


def by_resource(found: Iterable[Series]) -> dict[str, list[Point]]:
    """Return the points of each resource, oldest first, whatever their labels."""
    points: dict[str, list[Point]] = defaultdict(list)
    for series in found:
        points[series.resource] += series.points
    return {resource: sorted(own) for resource, own in points.items() if own}


def combined(found: Iterable[Series], combine: Callable[[list[float]], float]) -> dict[str, list[Point]]:
    """Return one point for each resource and time, such as the sum or the greatest of its regions' values."""
    result = {}
    for resource, points in by_resource(found).items():
        values = defaultdict(list)
        for point in points:
            values[point.time].append(point.value)
        result[resource] = [Point(time, combine(parts)) for time, parts in values.items()]
    return result


def _timestamp(moment: float) -> str:
    return f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%dT%H:%M:%S.%fZ}"


def _point(point: dict[str, Any]) -> Point:
    time = datetime.fromisoformat(point["interval"]["endTime"]).timestamp()
    value = point["value"]
    # Google leaves out a field that is zero.
    if "distributionValue" in value:
        distribution = value["distributionValue"]
        return Point(time, int(distribution.get("count", 0)), distribution.get("mean", 0))
    return Point(time, float(value.get("int64Value") or value.get("doubleValue") or 0))
