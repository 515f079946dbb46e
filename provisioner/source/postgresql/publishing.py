"""Checks that PostgreSQL publishes every change to the captured tables, and still accepts the application's writes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from provisioner.connectors.debezium.capture import OWN_SCHEMA, Capture, signal_table
from provisioner.source import findings
from provisioner.source.connection import Connection
from provisioner.source.findings import sql_fix
from provisioner.source.postgresql import setup, sql
from provisioner.source.postgresql.catalogue import PostgreSQLTable
from provisioner.source.tables import captured_names
from pubsub_policies.findings import Finding, Status
from pubsub_policies.units import format_list

_OPERATIONS = ("INSERT", "UPDATE", "DELETE", "TRUNCATE")
_PUBLICATION = """
SELECT pubinsert, pubupdate, pubdelete, pubtruncate, pubviaroot, to_jsonb(pg_publication) ->> 'pubgencols'
FROM pg_publication WHERE pubname = '{name}'
"""
# Reading a row as JSON also works on versions that lack its newer columns.
# The function also covers publications of a whole schema or database, but may list a table's partitions in its place.
_PUBLISHED = """
SELECT prrelid, listed.fields ->> 'prqual' IS NOT NULL,
       CASE WHEN listed.fields ->> 'prattrs' IS NOT NULL THEN ARRAY(
         SELECT attname::text FROM pg_attribute
         WHERE attrelid = prrelid AND listed.fields -> 'prattrs' @> to_jsonb(attnum)) END
FROM (SELECT prpubid, prrelid, to_jsonb(pg_publication_rel) AS fields FROM pg_publication_rel OFFSET 0) AS listed
JOIN pg_publication ON pg_publication.oid = prpubid WHERE pubname = '{name}'
UNION ALL
SELECT relid, false, NULL FROM pg_get_publication_tables('{name}')
"""
_HELPERS = """
SELECT EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = '{slot}'),
       EXISTS (SELECT FROM pg_class WHERE oid = {signal_oid} AND has_table_privilege(oid, 'INSERT')),
       ARRAY(SELECT tgrelid::int8 FROM pg_trigger WHERE tgname = '{trigger}' AND tgenabled IN ('A', 'O'))
"""
# Truncating a table also fires its partitions' triggers, so they are grouped by transaction.
_TRUNCATED = """
SELECT table_name, bool_and(is_partition), to_char(max(at) AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI "UTC"'),
       transaction_id
FROM {log} GROUP BY table_name, transaction_id ORDER BY transaction_id
"""


class PublicationOptions(NamedTuple):
    inserts: bool
    updates: bool
    deletes: bool
    truncates: bool
    via_root: bool
    # This is `s` for stored or `n` for none. It is None before PostgreSQL 18.
    generated_columns: str | None


@dataclass(frozen=True)
class Membership:
    """How the publication lists one table."""

    filters_rows: bool
    # This is None if every column is published.
    columns: list[str] | None


def _identities(table: PostgreSQLTable) -> list[str]:
    return [
        f"ALTER TABLE {part.quoted_name} REPLICA IDENTITY FULL;" for part in table.parts if part.needs_full_identity
    ]


def _guarded(statements: list[str], tables: list[PostgreSQLTable]) -> list[str]:
    """Put statements in a transaction that is undone if they would make PostgreSQL refuse writes to the tables."""
    proofs = []
    for table in tables:
        proofs += [f"{sql.prove_writable(part.quoted_name)};" for part in table.parts if part.holds_rows]
    return ["BEGIN;", *statements, *proofs, "COMMIT;"]


class PublishingCheck:
    def __init__(self, connection: Connection, capture: Capture, tables: Mapping[str, PostgreSQLTable]) -> None:
        self._capture = capture
        self._tables = tables
        self._excluded = frozenset(capture.excluded_columns)
        self._publication = sql.quoted(capture.publication)
        self._role = sql.quoted(capture.url.user)
        self._signal = tables.get(signal_table(capture.name))
        self._truncate_log = tables.get(f"{OWN_SCHEMA}.{capture.own_name('truncated')}")

        self._options: PublicationOptions | None = None
        self._published: dict[int, Membership] = {}
        if rows := connection.query(_PUBLICATION.format(name=capture.publication)):
            self._options = PublicationOptions(*rows[0])
            for oid, filters_rows, columns in connection.query(_PUBLISHED.format(name=capture.publication)):
                self._published.setdefault(oid, Membership(filters_rows, columns))

        signal_oid = self._signal.oid if self._signal else 0
        helpers = _HELPERS.format(slot=capture.slot, signal_oid=signal_oid, trigger=capture.own_name("record_truncate"))
        ((self._has_started, self._may_signal, triggered),) = connection.query(helpers)
        self._triggered = set(triggered)

        self._truncations: dict[str, tuple[bool, str, int]] = {}
        if self._can_read_truncations:
            truncations = connection.query(_TRUNCATED.format(log=sql.own(capture, "truncated")))
            for name, only_partitions, time, transaction in truncations:
                if only_partitions or capture.is_flat:
                    self._truncations[name] = only_partitions, time, transaction

    @property
    def _can_read_truncations(self) -> bool:
        return self._truncate_log is not None and self._truncate_log.is_readable

    def findings(self) -> Iterator[Finding]:
        names = captured_names(self._capture, self._tables)
        yield from findings.missing_tables([name for name in names if name not in self._tables], self._tables)
        captured = []
        for name in names:
            table = self._tables.get(name)
            if table and table.root:
                message = f"it is a partition, and its changes come under the name {table.root}"
                yield Finding("source-table", "fail", name, message, f"In `tables`, list {table.root} in its place.")
            elif table:
                captured.append(table)

        yield from self._check_publication(captured)
        yield from self._check_signal_table()
        for table in captured:
            yield from self._check_reading(table)
            yield from self._check_identity(table)
            yield from self._check_membership(table)
            yield from self._check_snapshot(table)
            yield from self._check_truncation(table)
            add_key = f"ALTER TABLE {table.quoted_name} ADD row_id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY;"
            statements = [add_key, *self._backfill(table, gains_key=True)]
            yield from findings.check_keyless_updates(self._capture, table, statements)
        if not self._capture.tables:
            yield from self._check_other_tables()
        yield from findings.check_columns(self._capture, list(captured), self._tables)

    def _is_published(self, table: PostgreSQLTable) -> bool:
        return table.oid in self._published or self._only_partitions_are_listed(table)

    def _only_partitions_are_listed(self, table: PostgreSQLTable) -> bool:
        """Without publish_via_partition_root, a publication of a whole schema lists partitions and not their table."""
        via_root = self._options is not None and self._options.via_root
        return not via_root and any(part.oid in self._published for part in table.parts)

    def _backfill(self, table: PostgreSQLTable, gains_key: bool = False) -> list[str]:
        """Before Debezium has started there is nothing to make up for, since its first snapshot sends every row."""
        if not self._has_started or not self._signal:
            return []
        return [sql.backfill(self._capture, table.full_name, gains_key or table.key_identifies_row)]

    def _publish(self, table: PostgreSQLTable, first: Sequence[str] = ()) -> list[str]:
        """The replica identity comes first, since PostgreSQL refuses writes to a published table that lacks one."""
        add = f"ALTER PUBLICATION {self._publication} ADD TABLE ONLY {table.quoted_name};"
        return _guarded([*first, *_identities(table), add], [table])

    def _check_publication(self, captured: list[PostgreSQLTable]) -> Iterator[Finding]:
        name = self._capture.publication
        if not self._options:
            statements = [statement for _, statement in setup.publication_statements(self._capture)]
            for table in [*captured, self._signal]:
                if table and not table.is_unlogged:
                    statements += self._publish(table)
            advice = "`config --for database` prints the whole set-up."
            message = "the publication does not exist, so Debezium cannot start"
            yield Finding("source-publication", "fail", name, message, sql_fix(statements, advice))
            return

        lacking = [operation for operation, is_on in zip(_OPERATIONS, self._options, strict=False) if not is_on]
        if lacking:
            published = [table for table in self._tables.values() if self._is_published(table)]
            statements = []
            for table in published:
                statements += _identities(table)
            statements.append(f"ALTER PUBLICATION {self._publication} SET ({sql.PUBLICATION_OPTIONS});")
            statements = _guarded(statements, published)
            message = f"the publication leaves out {format_list(lacking, most=4)}"
            advice = "If Debezium has run like this, empty the destination and backfill each table afterwards."
            yield Finding("source-publication", "fail", name, message, sql_fix(statements, advice))

        for table in captured:
            if table.is_partitioned and not self._options.via_root:
                statement = f"ALTER PUBLICATION {self._publication} SET (publish_via_partition_root = true);"
                message = "its changes are published under its partitions' names, and not under its own"
                fix = sql_fix([statement, *self._backfill(table)])
                yield Finding("source-publication", "fail", table.full_name, message, fix)
            if table.has_stored_columns and self._options.generated_columns == "n":
                statement = f"ALTER PUBLICATION {self._publication} SET ({sql.GENERATED_COLUMNS_OPTION});"
                message = "its generated columns are not published. With REPLICA IDENTITY FULL, updates are refused too"
                fix = sql_fix([statement, *self._backfill(table)])
                yield Finding("source-publication", "fail", table.full_name, message, fix)

    def _check_signal_table(self) -> Iterator[Finding]:
        signal = self._signal
        is_published = signal is not None and (not self._options or self._is_published(signal))
        is_open_to_role = signal is not None and signal.is_readable and self._may_signal
        if is_open_to_role and is_published:
            return
        statements = [statement for _, statement in setup.signal_statements(self._capture)]
        if self._options and not is_published:
            quoted_name = sql.own(self._capture, "signal")
            statements.append(
                f"DO $$ BEGIN ALTER PUBLICATION {self._publication} ADD TABLE {quoted_name}; "
                "EXCEPTION WHEN object_not_in_prerequisite_state THEN NULL; END $$;"
            )
        message = "the signal table is missing, unpublished or closed to the role, so a backfill cannot work"
        yield Finding("source-signal", "fail", signal_table(self._capture.name), message, sql_fix(statements))

    def _check_reading(self, table: PostgreSQLTable) -> Iterator[Finding]:
        user = self._capture.url.user
        if not table.is_readable:
            statements = [
                f"GRANT USAGE ON SCHEMA {sql.quoted(table.schema)} TO {self._role};",
                f"GRANT SELECT ON {table.quoted_name} TO {self._role};",
            ]
            message = f"{user} cannot read it, so its existing rows and unchanged large values are not sent"
            yield Finding("source-role", "fail", table.full_name, message, sql_fix(statements))
        if table.hides_rows:
            fix = sql_fix([f"ALTER ROLE {self._role} BYPASSRLS;", *self._backfill(table)])
            message = f"row-level security hides rows from {user}, so a snapshot leaves them out"
            yield Finding("source-role", "fail", table.full_name, message, fix)

    def _check_identity(self, table: PostgreSQLTable) -> Iterator[Finding]:
        if table.has_virtual_columns and any(part.has_full_identity for part in table.parts):
            message = "it has a virtual column and REPLICA IDENTITY FULL, so PostgreSQL refuses updates once published"
            fix = "Drop the virtual column, or make it again as STORED."
            yield Finding("replica-identity", "fail", table.full_name, message, fix)
        lacking = [part for part in table.parts if part.needs_full_identity]
        if not lacking:
            return
        message = "it needs REPLICA IDENTITY FULL"
        if table.is_partitioned:
            message += f" on {format_list([part.quoted_name for part in lacking])}"
        message += ". Without that, updates and deletes are refused, or arrive without their key or large values"
        fix = sql_fix(_guarded(_identities(table), [table]))
        yield Finding("replica-identity", "fail", table.full_name, message, fix)

    def _check_membership(self, table: PostgreSQLTable) -> Iterator[Finding]:
        def failure(message: str, statements: list[str]) -> Finding:
            fix = sql_fix([*statements, *self._backfill(table)])
            return Finding("source-publication", "fail", table.full_name, message, fix)

        if table.is_unlogged:
            statements = self._publish(table, first=[f"ALTER TABLE {table.quoted_name} SET LOGGED;"])
            yield failure("it is unlogged, so its changes are not in the log", statements)
            return
        if not self._options:
            return
        if not self._is_published(table):
            yield failure("it is not in the publication, so none of its changes are sent", self._publish(table))
            return

        membership = self._published.get(table.oid, Membership(False, None))
        drop = f"ALTER PUBLICATION {self._publication} DROP TABLE ONLY {table.quoted_name};"
        republish = self._publish(table, first=[drop])
        if membership.filters_rows:
            yield failure("the publication has a WHERE clause for it, so some of its changes are not sent", republish)
        elif membership.columns is not None:
            sent = [column.name for column in table.sent_columns(self._excluded)]
            if left_out := [name for name in sent if name not in membership.columns]:
                yield failure(f"the publication leaves out its columns {format_list(left_out)}", republish)

    def _check_snapshot(self, table: PostgreSQLTable) -> Iterator[Finding]:
        if table.has_child_tables:
            message = "other tables inherit from it. A snapshot sends their rows as its own, but not their changes"
            yield Finding("source-table", "warn", table.full_name, message, "Capture the child tables in its place.")
        if table.is_partitioned and not self._capture.tables:
            message = "the first snapshot sends its rows twice: under its own name, and under each partition's"
            status: Status = "warn"
            if len(table.sent_columns(self._excluded)) < len(table.columns):
                status = "fail"
                message += ", where its excluded columns are not left out"
            yield Finding("source-table", status, table.full_name, message, "List the tables under `tables`.")

    def _check_other_tables(self) -> Iterator[Finding]:
        """If the spec lists no tables, the first snapshot reads even those that cannot be captured."""
        if self._has_started:
            return
        for table in self._tables.values():
            if table.why_not_captured and table.schema != OWN_SCHEMA:
                yield from self._check_reading(table)

    def _check_truncation(self, table: PostgreSQLTable) -> Iterator[Finding]:
        capture = self._capture
        if not capture.is_flat and not table.is_partitioned:
            return
        if table.full_name in self._truncations:
            only_partitions, time, transaction = self._truncations[table.full_name]
            subject = "one of its partitions" if only_partitions else "it"
            clear = (
                f"DELETE FROM {sql.own(capture, 'truncated')} "
                f"WHERE table_name = {sql.literal(table.full_name)} AND transaction_id <= {transaction};"
            )
            yield findings.truncated(table, f"{subject} was truncated at {time}", [*self._backfill(table), clear])

        unwatched = [part for part in table.parts if part.oid not in self._triggered]
        if self._can_read_truncations and not unwatched:
            return
        statements = []
        if not self._can_read_truncations or not self._triggered:
            statements += [statement for _, statement in setup.truncate_log_statements(capture)]
        for part in unwatched:
            statements += [f"{statement};" for statement in sql.truncate_trigger(capture, part.quoted_name)]
        # Partitions are often added on a schedule, and a new one is no reason to fail.
        if self._can_read_truncations and table.oid in self._triggered:
            names = format_list([part.quoted_name for part in unwatched])
            message = f"a TRUNCATE of its partition {names} would be neither sent nor noticed"
            yield Finding("source-truncated", "warn", table.full_name, message, sql_fix(statements))
        else:
            message = "nothing records a TRUNCATE that the stream cannot carry, so one would go unnoticed"
            yield Finding("source-truncated", "fail", table.full_name, message, sql_fix(statements))
