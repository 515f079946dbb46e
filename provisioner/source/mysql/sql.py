"""Pieces of SQL that the set-up and the checks' fixes share, so that the two cannot disagree."""

from provisioner.connectors.debezium.capture import OWN_SCHEMA, Capture, snapshot_signal

SERVER_PRIVILEGES = ("RELOAD", "SHOW DATABASES", "REPLICATION SLAVE", "REPLICATION CLIENT")
UPDATE_COUNTS = "performance_schema.table_io_waits_summary_by_table"


def quoted(*names: str) -> str:
    """Quote a name, or the parts of a qualified name."""
    return ".".join("`" + name.replace("`", "``") + "`" for name in names)


def literal(text: str) -> str:
    # What a backslash means depends on the session's sql_mode, so such text is written in hexadecimal.
    if "\\" in text:
        return f"_utf8mb4 x'{text.encode().hex()}'"
    return "'" + text.replace("'", "''") + "'"


def own(capture: Capture, purpose: str) -> str:
    return quoted(OWN_SCHEMA, capture.own_name(purpose))


def databases(capture: Capture) -> list[str]:
    """One server can feed a stream from several of its databases."""
    names = [capture.url.database]
    names += [table.partition(".")[0] for table in capture.tables]
    return list(dict.fromkeys(names))


def backfill(capture: Capture, table: str, has_key: bool) -> str:
    signal = literal(snapshot_signal(table, has_key))
    return f"INSERT INTO {own(capture, 'signal')} VALUES (uuid(), 'execute-snapshot', {signal});"


def storage_query(capture: Capture) -> str:
    """Return a query for each table's name, its newest data file, and when it was last defined.

    MySQL has no trigger for TRUNCATE. But a TRUNCATE replaces the table's file and leaves its time of definition,
    while ALTER TABLE and OPTIMIZE TABLE always change that time.
    """
    names = ", ".join(map(literal, databases(capture)))
    return f"""\
SELECT concat(table_schema, '.', table_name) AS full_name, file_id, unix_timestamp(create_time) AS defined
FROM information_schema.tables JOIN (
  SELECT CAST(substring_index(name, '#p#', 1) AS BINARY(520)) AS table_path, max(space + 0) AS file_id
  FROM information_schema.innodb_tablespaces_brief GROUP BY table_path
) AS files ON table_path = CAST(concat(table_schema, '/', table_name) AS BINARY(520))
WHERE table_schema IN ({names})"""
