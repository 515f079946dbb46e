"""Finds what Google will refuse because of a stream's neighbour: an export's table, a topic's schema, or an alert."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping

from ..model import Refusal, Subscription, Topic
from ..names import QUOTED
from .attributes import Attributes

_METADATA_COLUMNS = {
    "subscription_name": "STRING",
    "message_id": "STRING",
    "publish_time": "TIMESTAMP",
    "attributes": "JSON",
}


def export_refusals(
    export: Attributes, subscription: Subscription, topic: Topic | None, tables: Mapping[str, Attributes]
) -> Iterator[Refusal]:
    """Google compares a BigQuery export with its topic and its table when it is created or changed."""

    def is_on(flag: str) -> bool:
        return export.values.get("bigquery_config", 0, flag) is True

    def refusal(problem: str, fix: str) -> Refusal:
        origin = export.origin
        return Refusal(path=subscription.path, setting="bigquery_config", problem=problem, fix=fix, **origin)

    if subscription.touched and is_on("use_topic_schema") and topic and topic.schema is None:
        fix = "Give the topic a schema, or set use_table_schema instead."
        yield refusal("use_topic_schema is set, and the topic has no schema", fix)

    table = tables.get(str(subscription.destination))
    if table is None or not subscription.touched:
        return
    columns = _columns_of(table)
    if columns is None:
        return
    if is_on("write_metadata"):
        lacking = [name for name in _METADATA_COLUMNS if name not in columns]
        if lacking:
            typed = ", ".join(f"{name} ({_METADATA_COLUMNS[name]})" for name in lacking)
            problem = f"write_metadata needs columns that table {subscription.destination} lacks: {', '.join(lacking)}"
            yield refusal(problem, f"Add {typed} to the schema of {table.instance.address}, or remove write_metadata.")
    schema_flags = [export.values.get("bigquery_config", 0, flag) for flag in ("use_topic_schema", "use_table_schema")]
    if "data" not in columns and all(flag in (None, False) for flag in schema_flags):
        problem = f"messages go into a column named data, and table {subscription.destination} has none"
        yield refusal(problem, f"Add data (BYTES) to the schema of {table.instance.address}, or set use_table_schema.")


def _columns_of(table: Attributes) -> set[str] | None:
    """The table's column names in lower case, as BigQuery compares them, or None if the plan does not show them."""
    schema = table.values.get("schema")
    if not isinstance(schema, str):
        return None
    try:
        return {column["name"].lower() for column in json.loads(schema)}
    except (ValueError, LookupError, TypeError):
        return None


def alert_refusals(alerts: Iterable[Attributes]) -> Iterator[Refusal]:
    """Monitoring's filters have no `=~`, although its console and Logging's filters do."""
    for alert in alerts:
        if alert.instance.touched and any(map(_uses_regex_operator, _pubsub_filters(alert))):
            yield Refusal(
                path=alert.instance.stand_in,
                setting="conditions",
                problem="its filter uses =~ or !~, which Monitoring does not have",
                fix='Write the comparison as `LABEL = monitoring.regex.full_match("PATTERN")`.',
                **alert.origin,
            )


def _pubsub_filters(alert: Attributes) -> Iterator[str]:
    for position in range(len(alert.values.known.get("conditions") or ())):
        for kind in ("condition_threshold", "condition_absent"):
            for attribute in ("filter", "denominator_filter"):
                text = alert.values.get("conditions", position, kind, 0, attribute)
                if isinstance(text, str) and "pubsub" in text:
                    yield text


def _uses_regex_operator(text: str) -> bool:
    unquoted = re.sub(QUOTED, "", text)
    return "=~" in unquoted or "!~" in unquoted
