"""The SQL that prepares PostgreSQL for Debezium, and the SQL that undoes it.

It is written without a connection, because the role that we would connect as may not exist until it has run. So the
script itself asks the catalogue what each table needs.
"""

import base64
import hashlib
import hmac
import os
import textwrap
import unicodedata

from provisioner.connectors.debezium.capture import OWN_SCHEMA, Capture
from provisioner.source.postgresql import sql

_SCRAM_ROUNDS = 4096

_HEAD = """\
-- Prepares the database {database} for Debezium. Run it as an administrator. It is safe to run again.

-- A statement that waits for a lock holds up the application's writes behind it, so give up early.
-- If one times out, run the script again.
SET lock_timeout = '2s';

-- A publication belongs to one database, so stop if this is another.
DO $$ BEGIN
  IF current_database() <> {database_text} THEN
    RAISE EXCEPTION 'This script is for the database %.', {database_text};
  END IF;
END $$;

-- Debezium reads the log, which must be in the logical format. Changing that needs a restart, so it is left to you.
DO $$ BEGIN
  IF current_setting('wal_level') <> 'logical' THEN
    RAISE WARNING 'Run ALTER SYSTEM SET wal_level = logical, and restart PostgreSQL before you start Debezium.';
  END IF;
END $$;

-- Debezium logs in as this role, and needs REPLICATION to read the log. Amazon RDS grants that through a role.
-- {password_comment}
DO $$ BEGIN
  IF NOT EXISTS (SELECT FROM pg_roles WHERE rolname = {role_text}) THEN
    CREATE ROLE {role} LOGIN{password};
  END IF;
  IF EXISTS (SELECT FROM pg_roles WHERE rolname = 'rds_replication') THEN
    GRANT rds_replication TO {role};
  ELSIF NOT (SELECT rolreplication FROM pg_roles WHERE rolname = {role_text}) THEN
    ALTER ROLE {role} REPLICATION;
  END IF;
END $$;

-- The database may be closed to roles that have no grant on it.
GRANT CONNECT ON DATABASE {quoted_database} TO {role};

{helpers}

-- This function prepares one table, and lasts only for this session. Each call is one transaction, so a table is
-- never published without the replica identity that its updates and deletes then need.
CREATE OR REPLACE FUNCTION pg_temp.capture(captured regclass) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  root pg_class := (SELECT pg_class FROM pg_class WHERE oid = captured);
  parts oid[] := ARRAY(SELECT captured UNION SELECT relid FROM pg_partition_tree(captured));
  part pg_class;
BEGIN
  -- Debezium reads the rows that exist already, and large values that an update left unchanged.
  EXECUTE format('GRANT USAGE ON SCHEMA %s TO {role}', root.relnamespace::regnamespace);
  EXECUTE format('GRANT SELECT ON %s TO {role}', captured);
  -- Row-level security would hide rows from those reads, though the log shows every row.
  IF root.relrowsecurity THEN
    ALTER ROLE {role} BYPASSRLS;
  END IF;

  FOR part IN SELECT * FROM pg_class WHERE oid = ANY (parts) AND relkind IN ('r', 'p') LOOP
    -- The log must hold the whole old row if the table has no usable key: PostgreSQL would otherwise refuse its
    -- updates and deletes. It must also if Debezium could not read a large value back, because the key or that value
    -- has an unusual name or type. A partition that you add later needs this too, so run the script again then.
    IF {needs_full_identity}
    THEN
      EXECUTE format('ALTER TABLE %s REPLICA IDENTITY FULL', part.oid::regclass);
      RAISE NOTICE '% now has REPLICA IDENTITY FULL.', part.oid::regclass;
    END IF;

    -- {trigger_reason}
    IF {trigger_condition}NOT EXISTS (
      SELECT FROM pg_trigger WHERE tgrelid = part.oid AND tgname = {trigger_text} AND tgenabled = 'A')
    THEN
{trigger}
    END IF;
  END LOOP;

  -- Only published tables reach Debezium.
  IF NOT EXISTS (
    SELECT FROM pg_publication WHERE pubname = '{publication}' AND (puballtables OR EXISTS (
      SELECT FROM pg_publication_rel WHERE prpubid = pg_publication.oid AND prrelid = captured)))
  THEN
    EXECUTE format('ALTER PUBLICATION "{publication}" ADD TABLE ONLY %s', captured);
  END IF;

  -- Another publication's column list, or a virtual column, can still make PostgreSQL refuse writes. Planning a
  -- DELETE, which runs nothing, finds that out. Its error undoes all that was done to this table.
  FOR part IN SELECT * FROM pg_class WHERE oid = ANY (parts) AND relkind = 'r' LOOP
    EXECUTE format({prove_writable}, part.oid::regclass);
  END LOOP;
END $$;

"""

_EVERY_TABLE = """\
-- The spec lists no tables, so prepare all that exist today. A publication FOR ALL TABLES is avoided, because it
-- would make PostgreSQL refuse updates to any table that is later created without a key.
SELECT count(pg_temp.capture(oid)) AS tables FROM pg_class
WHERE relkind IN ('r', 'p') AND relpersistence = 'p' AND NOT relispartition
  AND relnamespace::regnamespace::text NOT IN ('pg_catalog', 'information_schema', '{own_schema}')
  AND oid NOT IN (SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND deptype = 'e');

-- The first snapshot also reads partitions and the tables that cannot be published, and stops if it may not.
DO $$
DECLARE
  space regnamespace;
BEGIN
  FOR space IN SELECT DISTINCT relnamespace FROM pg_class WHERE relkind IN ('r', 'p') AND relpersistence <> 't'
    AND relnamespace::regnamespace::text NOT IN ('pg_catalog', 'information_schema', '{own_schema}')
  LOOP
    EXECUTE format('GRANT USAGE ON SCHEMA %s TO {role}', space);
    EXECUTE format('GRANT SELECT ON ALL TABLES IN SCHEMA %s TO {role}', space);
  END LOOP;
END $$;
"""


def script(capture: Capture, password: str | None) -> str:
    url = capture.url
    if password:
        password_comment = "A new role gets the password from DB_PASSWORD, as a hash. An existing role keeps its own."
        password_clause = f" PASSWORD '{_scram_verifier(password)}'"
    else:
        password_comment = f"DB_PASSWORD was not set, so a new role has no password. In psql: \\password {url.user}"
        password_clause = ""

    if capture.is_flat:
        trigger_reason = (
            "A flat message cannot carry a TRUNCATE, so record each one. This trigger fires on nothing else."
        )
        trigger_condition = ""
    else:
        trigger_reason = "PostgreSQL does not publish the TRUNCATE of a single partition, so record each one."
        trigger_condition = "root.relkind = 'p' AND "
    trigger_lines = []
    for statement in sql.truncate_trigger(capture, "%s"):
        trigger_lines.append(f"      EXECUTE format({sql.literal(statement)}, part.oid::regclass);")

    helpers = [*signal_statements(capture), *truncate_log_statements(capture), *publication_statements(capture)]
    head = _HEAD.format(
        database=url.database,
        database_text=sql.literal(url.database),
        quoted_database=sql.quoted(url.database),
        role=sql.quoted(url.user),
        role_text=sql.literal(url.user),
        password=password_clause,
        password_comment=password_comment,
        helpers="\n\n".join(f"-- {reason}\n{statement}" for reason, statement in dict.fromkeys(helpers)),
        needs_full_identity=textwrap.indent(sql.NEEDS_FULL_IDENTITY, "    ").lstrip(),
        prove_writable=sql.literal(sql.prove_writable("%s")),
        trigger_reason=trigger_reason,
        trigger_condition=trigger_condition,
        trigger_text=sql.literal(capture.own_name("record_truncate")),
        trigger="\n".join(trigger_lines),
        publication=capture.publication,
    )
    signal_call = f"SELECT pg_temp.capture('{sql.own(capture, 'signal')}');"
    return f"{head}-- Debezium learns of a signal by capturing its row.\n{signal_call}\n\n{_table_calls(capture)}"


def _table_calls(capture: Capture) -> str:
    if not capture.tables:
        return _EVERY_TABLE.format(own_schema=OWN_SCHEMA, role=sql.quoted(capture.url.user))
    lines = ["-- These are the tables of the spec."]
    for table in capture.tables:
        lines.append(f"SELECT pg_temp.capture({sql.literal(sql.quoted(*table.split('.')))});")
    return "\n".join(lines) + "\n"


def _schema_statements(capture: Capture) -> list[tuple[str, str]]:
    return [
        (
            "This schema keeps Debezium's tables apart from the application's.",
            f"CREATE SCHEMA IF NOT EXISTS {OWN_SCHEMA};",
        ),
        ("The role uses those tables.", f"GRANT USAGE ON SCHEMA {OWN_SCHEMA} TO {sql.quoted(capture.url.user)};"),
    ]


def signal_statements(capture: Capture) -> list[tuple[str, str]]:
    """Return each statement that makes the signal table, after its reason."""
    table = sql.own(capture, "signal")
    return [
        *_schema_statements(capture),
        (
            "A row in this table asks Debezium for a backfill.",
            f"CREATE TABLE IF NOT EXISTS {table} (id varchar(64) PRIMARY KEY, type varchar(32) NOT NULL, data text);",
        ),
        (
            "During a backfill, Debezium writes a row before and after each batch.",
            f"GRANT SELECT, INSERT ON {table} TO {sql.quoted(capture.url.user)};",
        ),
    ]


def truncate_log_statements(capture: Capture) -> list[tuple[str, str]]:
    table = sql.own(capture, "truncated")
    create_table = f"""\
CREATE TABLE IF NOT EXISTS {table} (
  table_name text, is_partition boolean, transaction_id bigint DEFAULT txid_current(), at timestamptz DEFAULT now(),
  PRIMARY KEY (table_name, is_partition, transaction_id)
);"""
    create_function = f"""\
CREATE OR REPLACE FUNCTION {sql.own(capture, "record_truncate")}() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  INSERT INTO {table} (table_name, is_partition)
  SELECT nspname || '.' || relname, pg_class.oid <> TG_RELID
  FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
  WHERE pg_class.oid = coalesce(pg_partition_root(TG_RELID), TG_RELID)
    AND EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = '{capture.slot}')
  ON CONFLICT DO NOTHING;
  RETURN NULL;
EXCEPTION WHEN OTHERS THEN
  RAISE WARNING 'This TRUNCATE could not be recorded for Debezium: %', SQLERRM;
  RETURN NULL;
END $$;"""
    return [
        *_schema_statements(capture),
        ("This table records each TRUNCATE that the stream cannot carry.", create_table),
        (
            "`provisioner verify` reads it, and names the truncated table.",
            f"GRANT SELECT ON {table} TO {sql.quoted(capture.url.user)};",
        ),
        ("This trigger function fills it once Debezium has started. It never fails the TRUNCATE.", create_function),
    ]


def publication_statements(capture: Capture) -> list[tuple[str, str]]:
    statement = f"""\
DO $$ BEGIN
  IF NOT EXISTS (SELECT FROM pg_publication WHERE pubname = '{capture.publication}') THEN
    CREATE PUBLICATION {sql.quoted(capture.publication)};
  END IF;
  ALTER PUBLICATION {sql.quoted(capture.publication)} SET (publish_via_partition_root = true);
  IF current_setting('server_version_num')::int >= 180000 THEN
    ALTER PUBLICATION {sql.quoted(capture.publication)} SET ({sql.GENERATED_COLUMNS_OPTION});
  END IF;
END $$;"""
    reason = (
        "The publication lists what Debezium gets. A partition's changes come under its table's name.\n"
        "-- From PostgreSQL 18, generated columns can be published too, and must be for REPLICA IDENTITY FULL."
    )
    return [(reason, statement)]


def cleanup(capture: Capture) -> list[str]:
    return [
        sql.drop_slot(capture),
        f"DROP PUBLICATION IF EXISTS {sql.quoted(capture.publication)};",
        f"DROP FUNCTION IF EXISTS {sql.own(capture, 'record_truncate')} CASCADE;",
        f"DROP TABLE IF EXISTS {sql.own(capture, 'signal')}, {sql.own(capture, 'truncated')};",
    ]


def _scram_verifier(password: str) -> str:
    """Hash a password as psql's \\password does (RFC 5802), so that it enters neither our output nor a server's log."""
    salt = os.urandom(16)
    normalised = unicodedata.normalize("NFKC", password).encode(errors="surrogateescape")
    salted = hashlib.pbkdf2_hmac("sha256", normalised, salt, _SCRAM_ROUNDS)
    stored_key = hashlib.sha256(hmac.digest(salted, b"Client Key", "sha256")).digest()
    server_key = hmac.digest(salted, b"Server Key", "sha256")
    salt_text, stored_text, server_text = (base64.b64encode(part).decode() for part in (salt, stored_key, server_key))
    return f"SCRAM-SHA-256${_SCRAM_ROUNDS}:{salt_text}${stored_text}:{server_text}"
