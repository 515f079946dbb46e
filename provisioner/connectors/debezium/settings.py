"""Debezium Server's application.properties.

Its sink publishes each record to the topic that the record names, and creates none. What a message holds depends on
`events` alone, never on the subscriptions, so that adding a consumer changes nothing for the others.
"""

import re
import zlib
from typing import TYPE_CHECKING

from provisioner.connectors.connector import ConfigRequest, ConnectorSettings, key_values
from provisioner.connectors.debezium.capture import OWN_SCHEMA, Capture, capture_of, signal_table
from provisioner.connectors.debezium.source_url import PASSWORD_VARIABLE

if TYPE_CHECKING:
    from provisioner.spec import Migration

SIDE_SUFFIX = "-metadata"

_KAFKA = "org.apache.kafka.connect.transforms"
_HEARTBEAT_QUERY = "pg_logical_emit_message(true, 'heartbeat', '')"
# PostgreSQL nests comments and MySQL does not, so PostgreSQL runs the call and MySQL sees only SELECT 1.
_HEARTBEAT_QUERY_FOR_EITHER = f"SELECT 1 /* /* */ -- */, {_HEARTBEAT_QUERY}"
# A BigQuery table gets a row for each change. These fields say which row is the latest, and which rows are repeats.
# Debezium skips a field that the database lacks, so PostgreSQL's `lsn` and MySQL's `pos` can share a name.
_FLAT_FIELDS = "op,ts_ns,source.ts_ms,lsn:position,pos:position,row"

Lines = dict[str, str]


def settings(request: ConfigRequest) -> ConnectorSettings:
    migration = request.migration
    capture = capture_of(migration)
    source = _connection(migration, capture) | _what_is_captured(migration, capture) | _values(migration)
    source |= _safeguards(migration, capture)

    lines = _sink(migration)
    lines |= _prefixed("debezium.source.", source)
    lines |= _routing(migration)
    return ConnectorSettings(key_values(lines), _notes(request, capture))


def _prefixed(prefix: str, lines: Lines) -> Lines:
    return {prefix + name: value for name, value in lines.items()}


def _sink(migration: "Migration") -> Lines:
    lines = {
        "debezium.sink.type": "pubsub",
        "debezium.sink.pubsub.project.id": migration.project,
        "debezium.sink.pubsub.region": migration.region,
        "debezium.sink.pubsub.ordering.enabled": "true",
        # A schema weighs five times its change, and in a key it can pass Pub/Sub's limit of 1 KB.
        "debezium.format.schemas.enable": "false",
        # Otherwise NULL in a column that has a default is sent as that default.
        "debezium.format.replace.null.with.default": "false",
    }
    if migration.spec.events == "with-schema":
        lines["debezium.format.value.schemas.enable"] = "true"
    return lines


def _connection(migration: "Migration", capture: Capture | None) -> Lines:
    if capture is None:
        return {}
    url = capture.url
    lines = {
        "topic.prefix": migration.name,
        "database.hostname": url.bracketed_host,
        "database.port": str(url.port),
        "database.user": url.user,
        "database.password": f"${{{PASSWORD_VARIABLE}}}",
        "offset.storage.file.filename": "data/offsets.dat",
        "offset.flush.interval.ms": "5000",
    }
    if url.product == "postgresql":
        return _postgresql(capture) | lines
    return _mysql(migration, capture) | lines


def _postgresql(capture: Capture) -> Lines:
    lines = {
        "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
        "plugin.name": "pgoutput",
        "slot.name": capture.slot,
        "publication.name": capture.publication,
        # Debezium's own publication would make PostgreSQL refuse updates to every table that has no key.
        "publication.autocreate.mode": "disabled",
        "database.dbname": capture.url.database,
    }
    for name, value in capture.url.options:
        if name.startswith("ssl"):
            lines[f"database.{name}"] = value
    return lines


def _mysql(migration: "Migration", capture: Capture) -> Lines:
    # MySQL disconnects a reader when another has the same id, and real servers mostly have small ones.
    server_id = 1_000_000 + zlib.crc32(f"{migration.project}/{migration.name}".encode()) % 1_000_000_000
    lines = {
        "connector.class": "io.debezium.connector.mysql.MySqlConnector",
        "database.server.id": str(server_id),
        "schema.history.internal": "io.debezium.storage.file.history.FileSchemaHistory",
        "schema.history.internal.file.filename": "data/schema-history.dat",
    }
    if mode := capture.url.option("ssl-mode"):
        lines["database.ssl.mode"] = mode.lower()
    return lines


def _what_is_captured(migration: "Migration", capture: Capture | None) -> Lines:
    lines = {}
    if migration.tables:
        lines["table.include.list"] = ",".join(map(_literal, migration.tables))
    elif capture and capture.url.product == "mysql":
        lines["table.include.list"] = _literal(capture.url.database) + "[.].*"
    elif capture:
        lines["table.exclude.list"] = f"{OWN_SCHEMA}[.].*"
    if migration.spec.exclude_columns:
        lines["column.exclude.list"] = ",".join(map(_literal, migration.spec.exclude_columns))
    return lines


def _values(migration: "Migration") -> Lines:
    lines = {
        "extended.headers.enabled": "false",
        # A tombstone has no data, and Pub/Sub refuses an empty message.
        "tombstones.on.delete": "false",
    }
    if migration.spec.events != "with-schema":
        # By default a decimal is base64 digits, and only the schema says where its point is.
        lines["decimal.handling.mode"] = "string"
    if migration.spec.events == "flat":
        # By default a timestamp's unit depends on its column, and BigQuery takes any number for microseconds.
        lines["time.precision.mode"] = "microseconds"
        # Pub/Sub writes only to BigQuery columns whose names are letters, digits and underscores.
        lines["field.name.adjustment.mode"] = "avro"
    return lines


def _safeguards(migration: "Migration", capture: Capture | None) -> Lines:
    lines = {
        "heartbeat.interval.ms": "10000",
        # By default Debezium skips a TRUNCATE.
        "skipped.operations": "none",
        "signal.data.collection": signal_table(migration.name),
    }
    if capture and capture.url.product == "mysql":
        return lines

    # A slot moves only when its own database writes, so each heartbeat writes a few bytes to the log.
    if capture:
        lines["heartbeat.action.query"] = f"SELECT {_HEARTBEAT_QUERY}"
    else:
        lines["heartbeat.action.query"] = _HEARTBEAT_QUERY_FOR_EITHER
        lines["publish.via.partition.root"] = "true"
    # PostgreSQL leaves a large value out of an update that does not change it, so Debezium must read it from the table.
    lines["post.processors"] = "reselect"
    lines["post.processors.reselect.type"] = "io.debezium.processors.reselect.ReselectColumnsPostProcessor"
    lines["post.processors.reselect.reselect.unavailable.values"] = "true"
    lines["post.processors.reselect.reselect.null.values"] = "false"
    # Otherwise Debezium stops at the first change to a table whose key column had its name adjusted.
    lines["post.processors.reselect.reselect.use.event.key"] = "true"
    return lines


def _routing(migration: "Migration") -> Lines:
    side_topic = migration.topic_name + SIDE_SUFFIX
    # Debezium Server fills in these references, so they hold even where the user has overridden the settings.
    prefix = "${debezium.source.topic.prefix}"
    signals = "${debezium.source.signal.data.collection}"
    # These records are named one by one, so that a row is never taken for one. They are sent and not dropped, because
    # Debezium saves its position only for what it sends.
    not_rows = f"__debezium-heartbeat[.].*|{prefix}([.](transaction|message|{signals}))?"
    transforms = {"metadata": {"type": f"{_KAFKA}.RegexRouter", "regex": not_rows, "replacement": side_topic}}

    only_rows = {"predicate": "notRow", "negate": "true"}
    if migration.spec.events == "flat":
        transforms["unwrap"] = _unwrap(migration) | only_rows
    else:
        copy_operation = {"type": f"{_KAFKA}.HeaderFrom$Value", "fields": "op", "headers": "__op", "operation": "copy"}
        transforms["op"] = copy_operation | only_rows
    transforms["route"] = _route(migration) | only_rows

    lines = {"debezium.transforms": ",".join(transforms)}
    for name, options in transforms.items():
        lines |= _prefixed(f"debezium.transforms.{name}.", options)
    lines["debezium.predicates"] = "notRow"
    lines["debezium.predicates.notRow.type"] = f"{_KAFKA}.predicates.TopicNameMatches"
    lines["debezium.predicates.notRow.pattern"] = _literal(side_topic)
    return lines


def _unwrap(migration: "Migration") -> Lines:
    headers = "op,table"
    if not migration.tables:
        # On a shared topic nothing else says which schema a row without a key is from. MySQL calls it `db`.
        headers += ",schema,db"
    return {
        "type": "io.debezium.transforms.ExtractNewRecordState",
        "delete.tombstone.handling.mode": "rewrite",
        "replace.null.with.default": "false",
        "add.headers": headers,
        "add.fields": _FLAT_FIELDS,
    }


def _route(migration: "Migration") -> Lines:
    topic = migration.topic_name
    if migration.tables:
        return {"type": f"{_KAFKA}.RegexRouter", "regex": ".+[.]([^.]+[.][^.]+)", "replacement": f"{topic}.$1"}
    # This router adds the table to each key, so that row 7 of one table never waits for row 7 of another.
    return {"type": "io.debezium.transforms.ByLogicalTableRouter", "topic.regex": ".*", "topic.replacement": topic}


def _literal(name: str) -> str:
    """Return a Java pattern for exactly this name, with no comma, `$` or single backslash to upset the file."""

    def escape(match: re.Match[str]) -> str:
        if match[0] == ".":
            return "[.]"
        return rf"\\x{{{ord(match[0]):x}}}"

    return re.sub(r"[^A-Za-z0-9_-]", escape, name)


def _notes(request: ConfigRequest, capture: Capture | None) -> list[str]:
    migration = request.migration
    notes = ["Save this as config/application.properties, for Debezium Server 3.6 or later."]
    if capture:
        notes.append(
            f"Set {PASSWORD_VARIABLE} to the password of {capture.url.user}. "
            "Create the folder data/ beside config/, on a disk that lasts: Debezium saves its position there."
        )
        if capture.url.product == "mysql" and any(name != "ssl-mode" for name, _ in capture.url.options):
            notes.append(
                "Debezium reads MySQL's certificates only from Java key stores. Add "
                "debezium.source.database.ssl.truststore, and database.ssl.keystore for a client certificate."
            )
    else:
        notes.append(
            "The spec has no `source`, so add the connection's debezium.source.* settings, topic.prefix among them. "
            f"A backfill needs the table {signal_table(migration.name)}. With `source`, both are printed for you."
        )
        if migration.spec.events == "flat":
            notes.append(
                "A BigQuery table that these messages fill needs the columns __deleted and __op (STRING), and __ts_ns, "
                "__source_ts_ms, __position and, for MySQL, __row (INT64)."
            )
    notes.append(
        "Ordering and exactly-once delivery hold only within one region. The settings pin Debezium to "
        f"{migration.region}; keep each subscription's consumers in one region too."
    )
    notes.append("A row's key is its ordering key. One over 1 KB stops Debezium: `provisioner measure` checks yours.")
    if request.key_file:
        notes.append(f"Set GOOGLE_APPLICATION_CREDENTIALS to {request.key_file.absolute()}.")
    else:
        notes.append(f"Run it as {migration.account.email}, which needs no key.")
    return notes
