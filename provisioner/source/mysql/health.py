"""Checks that MySQL's binlog and user can feed Debezium."""

import re
from collections.abc import Iterator, Mapping

from provisioner.connectors.debezium.capture import OWN_SCHEMA, Capture, signal_table
from provisioner.source import findings
from provisioner.source.connection import Connection
from provisioner.source.findings import sql_fix
from provisioner.source.mysql import setup, sql
from provisioner.source.tables import SourceTable, captured_names
from pubsub_policies.findings import Finding
from pubsub_policies.units import DAY, format_duration, format_list

# With less than this, an outage of one night loses changes.
_LEAST_RETENTION = DAY
_ADVISED_RETENTION = 7 * DAY
# Each setting has the value that Debezium needs, and the harm that another value does.
_NEEDED = {
    "binlog_format": ("ROW", "Debezium skips changes that are logged as statements"),
    "binlog_row_image": ("FULL", "changes arrive with columns missing"),
    "binlog_row_value_options": ("", "Debezium skips partial updates of JSON values"),
}

_VARIABLES = """
SHOW GLOBAL VARIABLES WHERE variable_name IN (
  'version', 'log_bin', 'binlog_format', 'binlog_row_image', 'binlog_row_value_options', 'binlog_expire_logs_seconds',
  'binlog_expire_logs_auto_purge', 'innodb_native_foreign_keys')
"""
_SESSION = """
SELECT current_user(), count(*) > 0 FROM information_schema.processlist
WHERE command LIKE 'Binlog Dump%' AND user = substring_index(user(), '@', 1)
"""
_CASCADES = """
SELECT DISTINCT constraint_schema, table_name FROM information_schema.referential_constraints
WHERE constraint_schema IN ({databases})
  AND (delete_rule IN ('CASCADE', 'SET NULL') OR update_rule IN ('CASCADE', 'SET NULL'))
"""
_GRANT = re.compile(r"GRANT (?P<privileges>.+?) ON (?P<scope>\S.*?) TO `")


class MySQLCheck:
    def __init__(self, connection: Connection, capture: Capture, tables: Mapping[str, SourceTable]) -> None:
        self._query = connection.query
        self._capture = capture
        self._tables = tables
        self._variables: dict[str, str] = dict(self._query(_VARIABLES))
        ((current_user, self._is_reading),) = self._query(_SESSION)
        user, _, host = current_user.rpartition("@")
        self._account = f"{sql.literal(user)}@{sql.literal(host)}"
        self._grants = _grants(connection)
        self._storage_query = sql.storage_query(capture)

    def findings(self) -> Iterator[Finding]:
        yield from self._check_binlog()
        yield from self._check_user()
        if not self._is_reading:
            message = "it is not reading the binlog: Debezium has never started, has stopped, or is taking a snapshot"
            fix = "Start Debezium on the output of `provisioner config`."
            yield Finding("source-slot", "warn", self._capture.url.user, message, fix)

        captured = []
        missing = []
        for name in captured_names(self._capture, self._tables):
            database, _, table_name = name.partition(".")
            if not self._holds("SELECT", database, table_name):
                message = f"{self._capture.url.user} cannot read it, so its existing rows are not sent"
                fix = sql_fix([setup.grant_reading(database, self._account)])
                yield Finding("source-role", "fail", name, message, fix)
            elif name in self._tables:
                captured.append(self._tables[name])
            else:
                missing.append(name)
        yield from findings.missing_tables(missing, self._tables)

        yield from self._check_cascades(captured)
        yield from self._check_truncation(captured)
        for table in captured:
            statements = [
                f"ALTER TABLE {sql.quoted(table.schema, table.name)} ADD row_id bigint AUTO_INCREMENT PRIMARY KEY;",
                self._note_storage(table),
                sql.backfill(self._capture, table.full_name, has_key=True),
            ]
            yield from findings.check_keyless_updates(self._capture, table, statements)
        yield from findings.check_columns(self._capture, captured, self._tables)

    def _holds(self, privilege: str, database: str | None = None, table: str | None = None) -> bool:
        scopes = ["*.*"]
        if database and table:
            scopes += [f"{sql.quoted(database)}.*", sql.quoted(database, table)]
        return any(self._grants.get(scope, set()) & {privilege, "ALL PRIVILEGES"} for scope in scopes)

    def _check_binlog(self) -> Iterator[Finding]:
        if self._variables["log_bin"] != "ON":
            fix = "Remove skip-log-bin from the server's options, and restart it. No SQL can turn the binlog on."
            yield Finding("source-log", "fail", "log_bin", "the binlog is off, so Debezium has nothing to read", fix)
            return
        for setting, (needed, harm) in _NEEDED.items():
            value = self._variables.get(setting, needed)
            if value != needed:
                advice = "Open sessions keep the old value, so have the application reconnect afterwards."
                fix = sql_fix([f"SET PERSIST {setting} = '{needed}';"], advice)
                yield Finding("source-log", "fail", setting, f"it is {value}, so {harm}", fix)

        retention = int(self._variables.get("binlog_expire_logs_seconds", 0))
        is_purged = self._variables.get("binlog_expire_logs_auto_purge", "ON") == "ON"
        if is_purged and 0 < retention < _LEAST_RETENTION:
            message = f"the binlog is kept for {format_duration(retention)}, so a longer outage loses changes"
            fix = sql_fix([f"SET PERSIST binlog_expire_logs_seconds = {_ADVISED_RETENTION};"])
            yield Finding("source-log", "fail", "binlog_expire_logs_seconds", message, fix)
        if self._holds("REPLICATION CLIENT"):
            yield from self._check_binlog_filters()

    def _check_binlog_filters(self) -> Iterator[Finding]:
        major, minor = map(int, self._variables["version"].split(".")[:2])
        statement = "SHOW BINARY LOG STATUS" if (major, minor) >= (8, 2) else "SHOW MASTER STATUS"
        _, _, only, ignored, *_ = self._query(statement)[0]
        for database in [*sql.databases(self._capture), OWN_SCHEMA]:
            if only:
                is_logged = database in only.split(",")
            else:
                is_logged = database not in ignored.split(",")
            if not is_logged:
                fix = "Change binlog-do-db or binlog-ignore-db in the server's options, and restart it."
                yield Finding("source-log", "fail", database, "the binlog leaves this database out", fix)

    def _check_user(self) -> Iterator[Finding]:
        user = self._capture.url.user
        lacking = [privilege for privilege in sql.SERVER_PRIVILEGES if not self._holds(privilege)]
        if lacking:
            fix = sql_fix([f"GRANT {', '.join(lacking)} ON *.* TO {self._account};"])
            message = f"it lacks {format_list(lacking, most=4)}, which Debezium needs"
            yield Finding("source-role", "fail", user, message, fix)

        name = signal_table(self._capture.name)
        may_signal = self._holds("INSERT", OWN_SCHEMA, self._capture.own_name("signal"))
        if name not in self._tables or not may_signal:
            statements = [statement for _, statement in setup.signal_statements(self._capture, self._account)]
            message = f"the signal table is missing or closed to {user}, so a backfill cannot work"
            yield Finding("source-signal", "fail", name, message, sql_fix(statements))

    def _check_cascades(self, captured: list[SourceTable]) -> Iterator[Finding]:
        # Before MySQL 9.6, InnoDB itself applies foreign keys, and the rows that it changes never reach the binlog.
        if self._variables.get("innodb_native_foreign_keys") == "OFF":
            return
        databases = ", ".join(map(sql.literal, sql.databases(self._capture)))
        cascading = set(self._query(_CASCADES.format(databases=databases)))
        for table in captured:
            if (table.schema, table.name) in cascading:
                message = "a foreign key cascades to it, and this server leaves such changes out of the binlog"
                fix = "Have the application change these rows itself, or use MySQL 9.6 or later with its defaults."
                yield Finding("source-table", "warn", table.full_name, message, fix)

    def _note_storage(self, table: SourceTable) -> str:
        only_this = f"table_schema = {sql.literal(table.schema)} AND table_name = {sql.literal(table.name)}"
        return f"REPLACE INTO {sql.own(self._capture, 'storage')} {self._storage_query} AND {only_this};"

    def _check_truncation(self, captured: list[SourceTable]) -> Iterator[Finding]:
        capture = self._capture
        if not capture.is_flat:
            return
        if f"{OWN_SCHEMA}.{capture.own_name('storage')}" not in self._tables:
            statements = [statement for _, statement in setup.storage_statements(capture, self._account)]
            message = "a flat message cannot carry a TRUNCATE, and the notes that would show one cannot be read"
            yield Finding("source-truncated", "fail", capture.url.database, message, sql_fix(statements))
            return
        noted = _by_name(self._query(f"SELECT * FROM {sql.own(capture, 'storage')}"))
        current = _by_name(self._query(self._storage_query))
        for table in captured:
            yield from self._compare_storage(table, noted.get(table.full_name), current.get(table.full_name))

    def _compare_storage(
        self, table: SourceTable, noted: tuple[int, int] | None, current: tuple[int, int] | None
    ) -> Iterator[Finding]:
        name = table.full_name
        if current is None:
            message = "it has no InnoDB file of its own, so a TRUNCATE would be neither sent nor noticed"
            yield Finding("source-truncated", "warn", name, message, "Use DELETE on it, or set `events: envelope`.")
            return
        if noted is None:
            message = "its file has not been noted, so a TRUNCATE would be neither sent nor noticed"
            yield Finding("source-truncated", "fail", name, message, sql_fix([self._note_storage(table)]))
            return

        noted_file, noted_definition = noted
        current_file, current_definition = current
        if current_file == noted_file:
            return
        statements = [sql.backfill(self._capture, name, table.key_identifies_row), self._note_storage(table)]
        if current_definition == noted_definition:
            yield findings.truncated(table, "it was truncated", statements)
            return
        message = "it has a new file and a new definition, so it was either rebuilt, or truncated as well as altered"
        advice = "If it was truncated, first empty the table at the destination. If it was not, skip the INSERT."
        yield Finding("source-truncated", "unknown", name, message, sql_fix(statements, advice))


def _by_name(rows: list[tuple[str, int, int]]) -> dict[str, tuple[int, int]]:
    return {name: (int(file_id), int(defined)) for name, file_id, defined in rows}


def _grants(connection: Connection) -> dict[str, set[str]]:
    """Return the connected user's privileges, with those of its roles, by the scope that SHOW GRANTS writes."""
    grants: dict[str, set[str]] = {}
    for (line,) in connection.query("SHOW GRANTS"):
        if grant := _GRANT.match(line):
            # An underscore in a database's name may be escaped, as it is otherwise a wildcard.
            scope = grant["scope"].replace("\\", "")
            grants.setdefault(scope, set()).update(grant["privileges"].split(", "))
    return grants
