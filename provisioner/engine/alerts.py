"""The variables of terraform/alerts, and what it makes of them as Cloud Monitoring's API shows it."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from provisioner.spec.migration import Migration, WantedSubscription

Json = dict[str, Any]

_AGE = "oldest_unacked_message_age_by_region"
_CHARTED = (_AGE, "num_unacked_messages_by_region", "backlog_bytes", "ack_message_count")


@dataclass(frozen=True)
class Alert:
    kind: str
    # The id that it watches. With a topic for each table, what the ids of all tables start with.
    subject: str
    path: str
    labels: dict[str, str]
    # The `conditionThreshold` of its one condition.
    threshold: Json


def variables(migration: Migration) -> Json:
    """The module's arguments, except for the project."""
    assert migration.spec.alerts is not None
    subscriptions = {
        name: {
            "retention_seconds": one.retention,
            "dead_letters": one.dead_letter is not None,
            "dead_letter_reader": one in migration.dead_letter_readers,
        }
        for name, one in _watched(migration).items()
    }
    return {
        "migration": migration.labels["migration"],
        "channels": migration.spec.alerts.channels,
        "per_table": bool(migration.tables),
        "topic": migration.topic_name,
        "subscriptions": subscriptions,
    }


def policies(migration: Migration) -> Iterator[Alert]:
    def alert(kind: str, collection: str, subject: str, threshold: Json) -> Alert:
        digest = hashlib.sha256(subject.encode()).hexdigest()[:12]
        labels = {"migration": migration.labels["migration"], "alert": kind, "resource": digest}
        return Alert(kind, subject, f"projects/{migration.project}/{collection}/{subject}", labels, threshold)

    for name, one in _watched(migration).items():
        for kind, threshold in _subscription_thresholds(migration, name, one):
            yield alert(kind, "subscriptions", name, threshold)
    requests = _filter(migration, "topic", "send_request_count", migration.topic_name, bool(migration.tables))
    failed = f'{requests} AND metric.label.response_class!="success"'
    errors = _threshold("topic", "SUM", failed, 0.01, 300, of=requests)
    yield alert("publish-errors", "topics", migration.topic_name, errors)


def dashboard(migration: Migration) -> Json:
    """What its charts show. Titles and styles are left out."""

    def chart(metric: str) -> Json:
        watched = sorted(_watched(migration).items())
        filters = [_filter(migration, "subscription", metric, name, bool(one.table)) for name, one in watched]
        return {
            "xyChart": {"dataSets": [{"timeSeriesQuery": {"timeSeriesFilter": {"filter": one}}} for one in filters]}
        }

    labels = {"migration": migration.labels["migration"]}
    return {"labels": labels, "gridLayout": {"widgets": [chart(metric) for metric in _CHARTED]}}


def _watched(migration: Migration) -> dict[str, WantedSubscription]:
    """One subscription of each consumer, by its id without the table."""
    return {one.stem: one for one in migration.all_subscriptions}


def _subscription_thresholds(migration: Migration, name: str, one: WantedSubscription) -> Iterator[tuple[str, Json]]:
    def series(metric: str) -> str:
        return _filter(migration, "subscription", metric, name, bool(one.table))

    yield "oldest-unacked", _threshold("subscription", "MAX", series(_AGE), one.retention // 4, 0)
    if one not in migration.dead_letter_readers:
        yield "backlog-growth", _threshold("subscription", "MAX", series(_AGE), 900, 900)
        expired, sent = series("expired_ack_deadlines_count"), series("sent_message_count")
        yield "expired-acks", _threshold("subscription", "SUM", expired, 0.01, 900, of=sent)
    if one.dead_letter:
        yield "dead-letters", _threshold("subscription", "SUM", series("dead_letter_message_count"), 0, 0)


def _filter(migration: Migration, kind: str, metric: str, name: str, per_table: bool) -> str:
    ids = f'starts_with("{name}.")' if per_table else f'"{name}"'
    return (
        f'metric.type="pubsub.googleapis.com/{kind}/{metric}" AND resource.type="pubsub_{kind}"'
        f' AND resource.label.project_id="{migration.project}" AND resource.label.{kind}_id={ids}'
    )


def _threshold(kind: str, combine: str, series: str, above: float, seconds: int, of: str = "") -> Json:
    aggregation = {
        "alignmentPeriod": "300s",
        "perSeriesAligner": f"ALIGN_{combine}",
        "crossSeriesReducer": f"REDUCE_{combine}",
        "groupByFields": [f"resource.label.{kind}_id"],
    }
    return {
        "filter": series,
        "aggregations": [aggregation],
        "denominatorFilter": of,
        "denominatorAggregations": [aggregation] if of else [],
        "comparison": "COMPARISON_GT",
        "thresholdValue": above,
        "duration": f"{seconds}s",
    }
