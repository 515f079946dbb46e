"""Pieces of SQL that the set-up, the checks and `measure` share, so that they cannot disagree."""

from provisioner.connectors.debezium.capture import OWN_SCHEMA, Capture, snapshot_signal

# This is true of a table or partition `part`, of the table `root`, whose log would lack what Debezium needs. The log
# must hold Debezium's key. And Debezium can read an unchanged large value back from the table only if the key and the
# value have plain names and common types: otherwise it sends a placeholder.
NEEDS_FULL_IDENTITY = """\
part.relkind = 'r' AND part.relreplident <> 'f' AND NOT EXISTS (
  SELECT FROM pg_index key
  WHERE key.indrelid = root.oid AND key.indimmediate
    AND (part.relreplident = 'd' AND key.indisprimary
      OR part.relreplident = 'i' AND part.oid = root.oid AND key.indisreplident AND (key.indisprimary OR NOT EXISTS (
        SELECT FROM pg_index other
        WHERE other.indrelid = root.oid AND other.indisunique AND other.indexrelid <> key.indexrelid)))
    AND (part.reltoastrelid = 0 OR NOT EXISTS (
      SELECT FROM pg_attribute
      WHERE attrelid = root.oid AND attnum > 0 AND NOT attisdropped AND CASE
        WHEN attnum = ANY (key.indkey) THEN quote_ident(attname) <> attname
          OR atttypid <> ALL ('{int2,int4,int8,text,varchar,uuid}'::regtype[])
        WHEN attstorage IN ('x', 'e') THEN attname !~ '^[A-Za-z_][A-Za-z0-9_]*$'
          OR atttypid <> ALL ('{text,varchar,bpchar,json,jsonb,bytea}'::regtype[])
      END)))"""

# This defines `base`, each type's base type, and `key`, the columns by which Debezium keys each table.
# Debezium takes a domain for its base type. Without a primary key, it takes the first unique index that JDBC lists.
WITH_BASE_AND_KEY = """\
WITH RECURSIVE base (oid, base_oid, modifier) AS (
  SELECT oid, oid, -1 FROM pg_type WHERE typtype <> 'd'
  UNION ALL
  SELECT domain.oid, base.base_oid, greatest(domain.typtypmod, base.modifier)
  FROM pg_type domain JOIN base ON base.oid = domain.typbasetype
), key AS (
  SELECT DISTINCT ON (indrelid) indrelid, (indkey::int2[])[0:indnkeyatts - 1] AS columns, indpred IS NULL AS is_whole
  FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid
  WHERE indisunique AND indexprs IS NULL
  ORDER BY indrelid, indisprimary DESC, indisclustered DESC, relname
)"""

PUBLICATION_OPTIONS = "publish = 'insert, update, delete, truncate', publish_via_partition_root = true"
# PostgreSQL 18 refuses updates to a table with REPLICA IDENTITY FULL unless its generated columns are published.
GENERATED_COLUMNS_OPTION = "publish_generated_columns = stored"


def quoted(*names: str) -> str:
    """Quote a name, or the parts of a qualified name."""
    return ".".join('"' + name.replace('"', '""') + '"' for name in names)


def literal(text: str) -> str:
    escaped = text.replace("'", "''")
    if "\\" in text:
        return "E'" + escaped.replace("\\", "\\\\") + "'"
    return f"'{escaped}'"


def own(capture: Capture, purpose: str) -> str:
    return quoted(OWN_SCHEMA, capture.own_name(purpose))


def backfill(capture: Capture, table: str, has_key: bool) -> str:
    signal = literal(snapshot_signal(table, has_key))
    return f"INSERT INTO {own(capture, 'signal')} VALUES (gen_random_uuid(), 'execute-snapshot', {signal});"


def drop_slot(capture: Capture) -> str:
    return (
        "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots "
        f"WHERE slot_name = '{capture.slot}' AND database = {literal(capture.url.database)};"
    )


def prove_writable(table: str) -> str:
    """Return a statement that changes nothing, and fails if a publication now makes PostgreSQL refuse writes."""
    return f"EXPLAIN DELETE FROM ONLY {table}"


def truncate_trigger(capture: Capture, table: str) -> list[str]:
    """Return the statements that make a TRUNCATE of `table` leave a record, even in a replication session."""
    trigger = quoted(capture.own_name("record_truncate"))
    return [
        f"DROP TRIGGER IF EXISTS {trigger} ON {table}",
        f"CREATE TRIGGER {trigger} AFTER TRUNCATE ON {table} EXECUTE FUNCTION {own(capture, 'record_truncate')}()",
        f"ALTER TABLE {table} ENABLE ALWAYS TRIGGER {trigger}",
    ]
