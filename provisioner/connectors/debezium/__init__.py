"""Debezium Server's Pub/Sub sink: one JSON change to a message, ordered by the row's key.

A record's headers are its only attributes. Their values are JSON, so a string keeps its quotes.
"""

import json
from collections.abc import Mapping
from typing import Any

from provisioner.connectors.connector import Connector, Shape
from provisioner.connectors.debezium import conflicts, settings

# On a shared topic the router adds this field to a row's key. It holds PREFIX.SCHEMA.TABLE.
TABLE_FIELD = "__dbz__physicalTableIdentifier"
# The sink gives this ordering key to a row that has no key.
NO_KEY = "default"


def _table_of(data: bytes, attributes: Mapping[str, str], ordering_key: str) -> str | None:
    source = _source_of(data, attributes)
    schema = source.get("schema") or source.get("db")
    if schema and source.get("table"):
        return f"{schema}.{source['table']}"
    routed = _json_object(ordering_key).get(TABLE_FIELD)
    if isinstance(routed, str):
        return ".".join(routed.split(".")[-2:])
    return None


def _source_of(data: bytes, attributes: Mapping[str, str]) -> dict[str, Any]:
    """Return the fields that say where a change came from. A flat message has them as attributes."""
    if "__table" in attributes:
        return {name: attributes.get(f"__{name}", "").strip('"') for name in ("schema", "db", "table")}
    envelope = _json_object(data)
    if envelope.keys() == {"schema", "payload"}:
        envelope = _as_object(envelope["payload"])
    if "op" not in envelope:
        return {}
    return _as_object(envelope.get("source"))


def _json_object(text: str | bytes) -> dict[str, Any]:
    try:
        return _as_object(json.loads(text))
    except (ValueError, RecursionError):
        return {}


def _as_object(value: object) -> dict[str, Any]:
    if isinstance(value, dict):
        return value
    return {}


CONNECTOR = Connector(
    name="debezium",
    title="Debezium",
    ordering_key="row",
    batches=False,
    topic_per_table=True,
    # These are rounded down from what Debezium 3.6 sends for a row of two short columns.
    shapes={"envelope": Shape(400, 7), "flat": Shape(120, 24), "with-schema": Shape(2000, 7)},
    event_format="debezium-json",
    needs_kafka_proxy=False,
    keyless_fix="Give it a primary key, or name its key's columns: debezium.source.message.key.columns={table}:COLUMN.",
    side_topic_suffix=settings.SIDE_SUFFIX,
    conflicts=conflicts.conflicts,
    settings={"debezium": settings.settings},
    table_of=_table_of,
)
