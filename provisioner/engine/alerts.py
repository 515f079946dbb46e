"""The arguments of terraform/alerts, and the policies and dashboard that it makes of them.

The thresholds and filters are in that module's `alerts.yaml`, which Terraform reads too.
"""

import hashlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from string import Template
from typing import Any

import yaml

from provisioner.engine.render_modules import module_files
from provisioner.spec.fields import PLACEHOLDER
from provisioner.spec.migration import Migration, WantedSubscription
from pubsub_policies import paths

Json = dict[str, Any]

# Monitoring accepts a filter of up to 2,048 characters, and the rest of ours takes about 300.
_LONGEST_PATTERN = 1600


@dataclass(frozen=True)
class Alert:
    kind: str
    # This is the id that it watches. With a topic for each table, it is what the ids of all tables have in common.
    subject: str
    path: str
    labels: dict[str, str]
    # This is the `conditionThreshold` of its one condition.
    threshold: Json


@dataclass(frozen=True)
class _Watched:
    """A topic or subscription, or one for each table, as the module's `local.watched` has it."""

    type: str
    name: str
    # This is the right-hand side of the filter's test of ids.
    ids: str
    # An alert is made if its `watches` is among these.
    roles: tuple[str, ...]
    # These replace the alerts' own thresholds, and None turns an alert off.
    thresholds: Mapping[str, float | None]
    retention: int = 0


def variables(migration: Migration) -> Json:
    """Return the module's arguments, except for the project."""
    assert migration.spec.alerts is not None
    subscriptions: dict[str, Json] = {}
    for stem, subscription in _by_stem(migration).items():
        subscriptions[stem] = {
            "retention_seconds": subscription.retention,
            "dead_letters": subscription.dead_letter is not None,
            "dead_letter_reader": subscription in migration.dead_letter_readers,
        }
        if pattern := _id_pattern(migration, stem):
            subscriptions[stem]["id_pattern"] = pattern
        if subscription.alert_thresholds:
            subscriptions[stem]["thresholds"] = subscription.alert_thresholds
    return {
        "migration": migration.labels["migration"],
        "channels": migration.spec.alerts.channels,
        "per_table": bool(migration.tables),
        "topic": None if migration.subscribes_only else migration.topic_name,
        "heartbeat_topic": migration.side_topic.name if migration.side_topic else None,
        "thresholds": migration.spec.alerts.thresholds or None,
        "subscriptions": subscriptions,
    }


def policies(migration: Migration) -> Iterator[Alert]:
    for watched in (*_subscriptions(migration), *_topics(migration)):
        # A name can be too long for a label, so its hash stands in.
        digest = hashlib.sha256(watched.name.encode()).hexdigest()[:12]
        path = paths.resource(migration.project, watched.type, watched.name)
        for kind, definition in _definitions()["alerts"].items():
            is_off = kind in watched.thresholds and watched.thresholds[kind] is None
            if definition["watches"] in watched.roles and not is_off:
                labels = {"migration": migration.labels["migration"], "alert": kind, "resource": digest}
                condition = _condition(migration, watched, definition, watched.thresholds.get(kind))
                yield Alert(kind, watched.name, path, labels, condition)


def dashboard(migration: Migration) -> Json:
    """Return what the dashboard's charts show, without their titles and styles."""
    subscriptions = sorted(_subscriptions(migration), key=lambda watched: watched.name)
    widgets = []
    for chart in _definitions()["charts"]:
        filters = [_series(migration, watched, chart["metric"]) for watched in subscriptions]
        data_sets = [{"timeSeriesQuery": {"timeSeriesFilter": {"filter": text}}} for text in filters]
        widgets.append({"xyChart": {"dataSets": data_sets}})
    return {"labels": {"migration": migration.labels["migration"]}, "gridLayout": {"widgets": widgets}}


@cache
def _definitions() -> Any:
    return yaml.safe_load(module_files()["modules/alerts/alerts.yaml"])


def _by_stem(migration: Migration) -> dict[str, WantedSubscription]:
    """One subscription stands for all of its key's, so the number of policies does not grow with the tables."""
    return {subscription.stem: subscription for subscription in migration.all_subscriptions}


def _subscriptions(migration: Migration) -> Iterator[_Watched]:
    for stem, subscription in _by_stem(migration).items():
        roles = ["subscription"]
        if subscription not in migration.dead_letter_readers:
            roles.append("consumer")
        if subscription.dead_letter:
            roles.append("dead-lettering")
        ids = _ids(stem, per_table=subscription.table is not None)
        if pattern := _id_pattern(migration, stem):
            ids = f'monitoring.regex.full_match("{pattern}")'
        yield _Watched("subscription", stem, ids, tuple(roles), subscription.alert_thresholds, subscription.retention)


def _topics(migration: Migration) -> Iterator[_Watched]:
    assert migration.spec.alerts is not None
    thresholds = migration.spec.alerts.thresholds
    if not migration.subscribes_only:
        ids = _ids(migration.topic_name, per_table=bool(migration.tables))
        yield _Watched("topic", migration.topic_name, ids, ("topic",), thresholds)
    if side_topic := migration.side_topic:
        yield _Watched("topic", side_topic.name, _ids(side_topic.name, per_table=False), ("heartbeats",), thresholds)


def _id_pattern(migration: Migration, stem: str) -> str | None:
    """Return a regular expression for the ids that are made from a name with {table}, which share no start.

    It lists them where they fit, because a wildcard could also match another stream's subscriptions.
    """
    if not re.search(PLACEHOLDER, stem):
        return None
    names = sorted(subscription.name for subscription in migration.subscriptions if subscription.stem == stem)
    listed = "|".join(_literal(name) for name in names)
    if len(listed) <= _LONGEST_PATTERN:
        return f"({listed})"
    return re.sub(PLACEHOLDER, ".+", _literal(stem))


def _literal(name: str) -> str:
    """Brackets need no backslash, which a filter's own quoting would consume."""
    return re.sub(r"[.+]", r"[\g<0>]", name)


def _ids(name: str, per_table: bool) -> str:
    if per_table:
        return f'starts_with("{name}.")'
    return f'"{name}"'


def _series(migration: Migration, watched: _Watched, metric: str, only: str = "") -> str:
    template = Template(_definitions()["series"])
    return template.substitute(type=watched.type, metric=metric, project=migration.project, ids=watched.ids, only=only)


def _condition(migration: Migration, watched: _Watched, definition: Json, threshold: float | None) -> Json:
    aggregation = {
        "alignmentPeriod": _definitions()["alignment_period"],
        "perSeriesAligner": f"ALIGN_{definition['combine']}",
        "crossSeriesReducer": f"REDUCE_{definition['combine']}",
        "groupByFields": [f"resource.label.{watched.type}_id"],
    }
    condition: Json = {
        "filter": _series(migration, watched, definition["metric"], definition.get("only", "")),
        "aggregations": [aggregation],
        "denominatorFilter": "",
        "denominatorAggregations": [],
        "comparison": "COMPARISON_GT",
        "duration": f"{definition['seconds']}s",
    }
    if "per" in definition:
        condition["denominatorFilter"] = _series(migration, watched, definition["per"])
        condition["denominatorAggregations"] = [aggregation]
    if "below" in definition:
        condition["comparison"] = "COMPARISON_LT"
        condition["thresholdValue"] = definition["below"]
        condition["duration"] = f"{threshold or definition['seconds']}s"
        condition["evaluationMissingData"] = "EVALUATION_MISSING_DATA_ACTIVE"
    elif threshold is not None:
        condition["thresholdValue"] = threshold
    elif "of_retention" in definition:
        condition["thresholdValue"] = int(watched.retention * definition["above"])
    else:
        condition["thresholdValue"] = definition["above"]
    return condition
