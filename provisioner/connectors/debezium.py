"""Debezium Server's Pub/Sub sink: one JSON change to a message, ordered by the row's key.

The sink publishes each record to the topic that the record names, and creates none. A record's headers are its only
attributes, and their values are JSON, so a string keeps its quotes.
"""

import itertools
import json
import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from provisioner.connectors.connector import ConfigRequest, Connector, ConnectorSettings, Problem, Shape, key_values
from pubsub_policies import filters

if TYPE_CHECKING:
    from provisioner.spec import Migration

_KAFKA = "org.apache.kafka.connect.transforms"
# Debezium Server fills this in. We never set it: the connector's saved position is filed under it.
_PREFIX = "${debezium.source.topic.prefix}"
# The field that the router adds to a row's key. It holds PREFIX.SCHEMA.TABLE.
_TABLE_FIELD = "__dbz__physicalTableIdentifier"
_SIDE_SUFFIX = "-metadata"
# Create, update, delete, a snapshot's read, and truncate.
_OPERATIONS = ["c", "u", "d", "r", "t"]

Transform = dict[str, str]


def _settings(request: ConfigRequest) -> ConnectorSettings:
    migration = request.migration
    lines = {
        "debezium.sink.type": "pubsub",
        "debezium.sink.pubsub.project.id": migration.project,
        "debezium.sink.pubsub.region": migration.region,
        "debezium.sink.pubsub.ordering.enabled": "true",
        # A schema weighs five times its change, and in a key it can pass Pub/Sub's 1 KB.
        "debezium.format.schemas.enable": "false",
        # Otherwise NULL in a column that has a default is sent as that default.
        "debezium.format.replace.null.with.default": "false",
        "debezium.source.extended.headers.enabled": "false",
        # A tombstone has no data, and Pub/Sub refuses an empty message.
        "debezium.source.tombstones.on.delete": "false",
    }
    if migration.spec.events == "with-schema":
        lines["debezium.format.value.schemas.enable"] = "true"
    else:
        # By default a decimal is base64 digits, and only the schema says where its point is.
        lines["debezium.source.decimal.handling.mode"] = "string"
    if migration.tables:
        lines["debezium.source.table.include.list"] = ",".join(map(_literal, migration.tables))
    if _fills_columns(migration):
        # By default a timestamp's unit depends on its column, and BigQuery takes any number for microseconds.
        lines["debezium.source.time.precision.mode"] = "microseconds"
    transforms = _transforms(migration)
    lines["debezium.transforms"] = ",".join(transforms)
    for name, transform in transforms.items():
        lines |= {f"debezium.transforms.{name}.{option}": value for option, value in transform.items()}
    lines |= {
        "debezium.predicates": "notRow",
        "debezium.predicates.notRow.type": f"{_KAFKA}.predicates.TopicNameMatches",
        "debezium.predicates.notRow.pattern": _literal(migration.topic_name + _SIDE_SUFFIX),
    }
    return ConnectorSettings(key_values(lines), list(_notes(request)))


def _transforms(migration: "Migration") -> dict[str, Transform]:
    # Named one by one, so that a row is never taken for one of them. They are sent and not dropped, because Debezium
    # saves its position only for what it sends, and a heartbeat is there to move that position.
    not_rows = f"__debezium-heartbeat[.].*|{_PREFIX}([.](transaction|message))?"
    side = {"type": f"{_KAFKA}.RegexRouter", "regex": not_rows, "replacement": migration.topic_name + _SIDE_SUFFIX}
    for_rows: dict[str, Transform] = {}
    if migration.spec.events == "flat":
        for_rows["unwrap"] = _unwrap(migration)
    elif any(one.filter for one in migration.subscriptions):
        for_rows["op"] = {"type": f"{_KAFKA}.HeaderFrom$Value", "fields": "op", "headers": "__op", "operation": "copy"}
    for_rows["route"] = _route(migration)
    return {"metadata": side} | {
        name: one | {"predicate": "notRow", "negate": "true"} for name, one in for_rows.items()
    }


def _unwrap(migration: "Migration") -> Transform:
    transform = {
        "type": "io.debezium.transforms.ExtractNewRecordState",
        "delete.tombstone.handling.mode": "rewrite",
        "replace.null.with.default": "false",
        # On a shared topic nothing else says which schema a row without a key is from. MySQL calls it `db`.
        "add.headers": "op,table" if migration.tables else "op,table,schema,db",
    }
    if _fills_columns(migration):
        # The table gets a row for each change, and these say which is a key's last.
        transform["add.fields"] = "op,ts_ns"
    return transform


def _route(migration: "Migration") -> Transform:
    topic = migration.topic_name
    if migration.tables:
        return {"type": f"{_KAFKA}.RegexRouter", "regex": ".+[.]([^.]+[.][^.]+)", "replacement": f"{topic}.$1"}
    # This router adds the table to each key, so that row 7 of one table never waits for row 7 of another.
    return {"type": "io.debezium.transforms.ByLogicalTableRouter", "topic.regex": ".*", "topic.replacement": topic}


def _notes(request: ConfigRequest) -> Iterator[str]:
    migration = request.migration
    yield "Add your own debezium.source.* settings, topic.prefix among them. Put your own transforms before these."
    yield (
        f"Ordering and exactly-once delivery hold only within one region. The settings pin Debezium to "
        f"{migration.region}; keep each subscription's consumers in one region too."
    )
    yield "A row's key is its ordering key. One over 1 KB stops Debezium: `provisioner measure` checks yours."
    if request.key_file:
        yield f"Set GOOGLE_APPLICATION_CREDENTIALS to {request.key_file.absolute()}."
    else:
        yield f"Run it as {migration.account.email}, which needs no key."


def _fills_columns(migration: "Migration") -> bool:
    return any(one.bigquery and one.bigquery.columns == "table_schema" for one in migration.subscriptions)


def _literal(name: str) -> str:
    """A Java pattern for exactly this name, as a properties file holds it: no comma, `$` or single backslash."""
    return re.sub(r"[^A-Za-z0-9_-]", lambda one: "[.]" if one[0] == "." else rf"\\x{{{ord(one[0]):x}}}", name)


def _conflicts(migration: "Migration") -> Iterator[Problem]:
    if migration.spec.topic.message_schema:
        yield (
            ("topic", "schema"),
            "Debezium sends plain JSON, in another shape for each table, and the topic would reject it. Remove it",
        )
    for key, one in migration.spec.subscriptions.items():
        if one.filter and (problem := _filter_problem(migration, one.filter)):
            yield ("subscriptions", key, "filter"), problem
        if one.bigquery and one.bigquery.columns == "table_schema" and (problem := _column_problem(migration, key)):
            yield ("subscriptions", key, "bigquery"), problem


def _filter_problem(migration: "Migration", text: str) -> str | None:
    """What a filter does not match is acked unseen, so one wrong comparison loses changes without a sign."""
    comparisons = filters.comparisons(text)
    values = {"__op": _OPERATIONS}
    if migration.spec.events == "flat":
        named = [one.value.strip('"') for one in comparisons if one.key == "__table"]
        values["__table"] = [table.rpartition(".")[2] for table in migration.tables] or [*named, "any other"]
    for one in comparisons:
        if one.key not in values:
            return f"no message from Debezium has the attribute {one.key}. {_what_would_work(one)}"
        if one.operator == ":":
            continue
        wanted = _as_sent(one)
        if one.value != wanted:
            return f"Debezium keeps the quotes in an attribute's value. Write {json.dumps(wanted)} for {one.value}"
        if not any(f'"{value}"'.startswith(wanted) for value in values[one.key]):
            return f"{one.key} is never {wanted}. It is one of {', '.join(values[one.key][:10])}"
    matches = filters.parse(text)
    messages = itertools.product(*([(key, f'"{value}"') for value in values[key]] for key in values))
    if not any(matches(dict(attributes)) for attributes in messages):
        return "no change can match all of it, so every one would be acked unseen. Check its AND and NOT"
    return None


def _as_sent(one: filters.Comparison) -> str:
    if one.operator == "hasPrefix":
        return one.value if one.value.startswith('"') else f'"{one.value}'
    return '"' + one.value.strip('"') + '"'


def _what_would_work(one: filters.Comparison) -> str:
    if "table" not in one.key.lower():
        return f"To choose by operation ({', '.join(_OPERATIONS)}), write attributes.__op != " + json.dumps('"d"')
    table = one.value.strip('"').rpartition(".")[2] or "orders"
    comparison = "attributes.__table = " + json.dumps(f'"{table}"')
    return (
        f"To read only some tables, list them all under `tables:` and give this subscription `tables: [SCHEMA.{table}]`"
        f". Or set `events: flat` and write {comparison}"
    )


def _column_problem(migration: "Migration", key: str) -> str | None:
    lacking = []
    if migration.spec.events != "flat":
        lacking.append("`events: flat`")
    if not migration.tables:
        lacking.append("`tables: [SCHEMA.TABLE]` with your tables")
    if lacking:
        return (
            "table_schema needs each message to be one row of one table, and BigQuery would refuse these. "
            f"At the top of the spec, set {' and '.join(lacking)}"
        )
    destinations = [one.bigquery.table for one in migration.subscriptions if one.key == key and one.bigquery]
    if len(set(destinations)) < len(destinations):
        return (
            f"several tables would be written to {max(destinations, key=destinations.count)}, whose columns fit one. "
            "Put {table} in its name, and {schema} too where two schemas have a table of one name"
        )
    return None


def _table_of(data: bytes, attributes: Mapping[str, str], ordering_key: str) -> str | None:
    routed = _json_object(ordering_key).get(_TABLE_FIELD)
    if "__table" in attributes:
        source = {name: attributes.get(f"__{name}", "").strip('"') for name in ("schema", "db", "table")}
    else:
        event = _json_object(data)
        envelope = event["payload"] if event.keys() == {"schema", "payload"} else event
        source = envelope.get("source", {}) if isinstance(envelope, dict) and "op" in envelope else {}
    if isinstance(source, dict) and source.get("table") and (schema := source.get("schema") or source.get("db")):
        return f"{schema}.{source['table']}"
    return ".".join(routed.split(".")[-2:]) if isinstance(routed, str) else None


def _json_object(text: str | bytes) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


CONNECTOR = Connector(
    name="debezium",
    title="Debezium",
    ordering_key="row",
    batches=False,
    topic_per_table=True,
    # Rounded down from what Debezium 3.6 sends for a row of two short columns.
    shapes={"envelope": Shape(400, 0), "flat": Shape(20, 24), "with-schema": Shape(2000, 0)},
    event_format="debezium-json",
    needs_kafka_proxy=False,
    keyless_fix="Give it a primary key, or name its key's columns: debezium.source.message.key.columns={table}:COLUMN.",
    side_topic_suffix=_SIDE_SUFFIX,
    conflicts=_conflicts,
    settings={"debezium": _settings},
    table_of=_table_of,
)
