"""Reads a migration's traffic from Cloud Monitoring, for `cost --actual` to price."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from decimal import Decimal

from provisioner.cloud import Cloud, monitoring
from provisioner.cloud.monitoring import Alignment, Point, Series
from provisioner.cost.actual import ObservedTraffic
from provisioner.cost.model import ZERO, TableLoad, added
from provisioner.errors import BadInput, CannotFinish
from provisioner.spec import Migration
from pubsub_policies import paths
from pubsub_policies.units import DAY, MINUTE, format_duration

DEFAULT_SECONDS = 7 * DAY
_MOST_PERIODS = 168
# Under this, the samples that have not shown yet are more than a twentieth of the window.
_SHORT_SECONDS = 20 * monitoring.DELAY_SECONDS


class _RecentPast:
    """Reads the last `seconds`, rounded up to whole periods."""

    def __init__(self, cloud: Cloud, end: float, seconds: float) -> None:
        self._cloud, self.end = cloud, end
        self.period = MINUTE * math.ceil(seconds / MINUTE / _MOST_PERIODS)
        self.seconds = self.period * math.ceil(seconds / self.period)

    def read(self, metric: str, ids: Collection[str]) -> list[Series]:
        start = self.end - self.seconds
        return monitoring.read(self._cloud, metric, start, self.end, Alignment("ALIGN_DELTA", self.period), ids)

    def rate(self, points: Iterable[Point]) -> Decimal:
        return Decimal(sum(point.value for point in points)) / self.seconds


def read_usage(cloud: Cloud, migration: Migration, seconds: int | None) -> ObservedTraffic:
    """Without `seconds`, read the last week, or since the first message if that came later."""
    if seconds and not MINUTE <= seconds <= monitoring.HISTORY_SECONDS:
        most = format_duration(monitoring.HISTORY_SECONDS)
        raise BadInput(f"--over {format_duration(seconds)} is outside what Cloud Monitoring keeps. Give 60s to {most}.")
    tables = {topic.name: topic.table or "" for topic in migration.topics}
    # Monitoring keeps a topic's metrics in the topic's project, which is another one with `topic.existing`.
    owner = cloud
    if migration.subscribes_only:
        owner = Cloud(cloud.target, paths.project_id_of(migration.topics[0].path), migration.region, cloud.credentials)
    window = _RecentPast(owner, cloud.now(), seconds or DEFAULT_SECONDS)
    published, busy_for = _published(window, tables)
    if published and not seconds and busy_for < window.seconds:
        # The start is found in coarse periods first, and then in the finer ones of the shorter window.
        _, busy_for = _published(_RecentPast(owner, window.end, busy_for), tables)
        window = _RecentPast(owner, window.end, busy_for or window.period)
        published, busy_for = _published(window, tables)
    if not published:
        raise CannotFinish(
            f"Cloud Monitoring shows no message published to {migration.name} in the last "
            f"{format_duration(window.seconds)}, so there is nothing to price. A message can take "
            f"{monitoring.DELAY_SECONDS // MINUTE} minutes to show. Check the connector, or use a longer --over."
        )
    # The size of a message is taken to include its ordering key.
    topics = tuple(
        TableLoad(tables[name], window.rate(points), _mean(points), key_bytes=ZERO)
        for name, points in published.items()
    )
    requests = window.read("topic/send_request_count", tables)
    accepted = added(window.rate(series.points) for series in requests if _succeeded(series))
    deliveries = _deliveries(_RecentPast(cloud, window.end, window.seconds), migration)
    cautions = (*_cautions(window, busy_for), *cloud.target.notice)
    return ObservedTraffic(window.seconds, topics, accepted, deliveries, cautions)


def _succeeded(series: Series) -> bool:
    return series.labels.get("response_class") == "success"


def _published(window: _RecentPast, topics: Collection[str]) -> tuple[dict[str, list[Point]], float]:
    """Return the periods in which each topic had messages, and how long ago the first of them began."""
    found = monitoring.by_resource(window.read("topic/message_sizes", topics))
    busy = {}
    ages = []
    for name, points in found.items():
        with_messages = [point for point in points if point.value]
        if with_messages:
            busy[name] = with_messages
            ages.append(round(window.end - with_messages[0].time) + window.period)
    return busy, max(ages, default=0)


def _mean(points: Collection[Point]) -> Decimal:
    return Decimal(sum(point.value * point.mean for point in points) / sum(point.value for point in points))


def _deliveries(window: _RecentPast, migration: Migration) -> dict[str, Decimal]:
    keys = {subscription.name: subscription.key for subscription in migration.subscriptions}
    rates: dict[str, Decimal] = defaultdict(Decimal)
    for series in window.read("subscription/sent_message_count", keys):
        rates[keys[series.resource]] += window.rate(series.points)
    return dict(rates)


def _cautions(window: _RecentPast, busy_for: float) -> Iterator[str]:
    if busy_for < 0.9 * window.seconds:
        yield (
            f"Nothing was published before the last {format_duration(int(busy_for))}. "
            "If the stream started then, the true rate is higher."
        )
    if window.seconds < _SHORT_SECONDS:
        minutes = monitoring.DELAY_SECONDS // MINUTE
        yield f"Up to {minutes} minutes of traffic may not have shown yet, which matters in so short a time."
