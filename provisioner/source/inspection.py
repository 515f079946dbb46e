"""The one way in to a spec's source database, whichever kind it is."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from provisioner.connectors.debezium.capture import OWN_SCHEMA, Capture
from provisioner.connectors.debezium.source_url import PASSWORD_VARIABLE
from provisioner.errors import BadInput
from provisioner.source.connection import Connection, QueryFailed, connect
from provisioner.source.mysql import catalogue as mysql_catalogue
from provisioner.source.mysql import setup as mysql_setup
from provisioner.source.mysql import sql as mysql_sql
from provisioner.source.mysql.health import MySQLCheck
from provisioner.source.postgresql import catalogue as postgresql_catalogue
from provisioner.source.postgresql import health as postgresql_health
from provisioner.source.postgresql import setup as postgresql_setup
from provisioner.source.postgresql import sql as postgresql_sql
from provisioner.source.postgresql.publishing import PublishingCheck
from provisioner.source.tables import SourceInspection, SourceTable, captured_names
from pubsub_policies.findings import Finding
from pubsub_policies.units import format_count

_OLDEST_VERSIONS = {"postgresql": 13, "mysql": 8}
_VERSION = {"postgresql": "SELECT current_setting('server_version_num')::int / 10000", "mysql": "SELECT version() + 0"}
# These rules apply to each kind of database. One that found nothing is reported as a pass.
_SHARED_RULES = ("source-log", "source-role", "source-slot", "source-signal", "source-table", "source-column")
_RULES = {"postgresql": (*_SHARED_RULES, "source-publication", "replica-identity"), "mysql": _SHARED_RULES}
_COVERED = {
    "postgresql": "the log's settings, the role, the slot, the publication",
    "mysql": "the binlog's settings, the user",
}


@contextmanager
def connect_to_source(capture: Capture, url: str | None = None) -> Iterator[Connection]:
    """Connect as the source's user, which is who Debezium is, unless `url` gives someone else."""
    password_places = None
    if url is None:
        url = capture.url.for_driver(os.environ.get(PASSWORD_VARIABLE))
        password_places = PASSWORD_VARIABLE
    with connect(url, password_places) as connection:
        if connection.product == "mariadb":
            raise BadInput("This server is MariaDB, which is not supported as a source. Only PostgreSQL and MySQL are.")
        ((version,),) = connection.query(_VERSION[connection.product])
        oldest = _OLDEST_VERSIONS[connection.product]
        if version < oldest:
            raise BadInput(f"This server is version {version:g}. A source needs version {oldest} or later.")
        yield connection


def read_tables(connection: Connection, capture: Capture) -> Mapping[str, SourceTable]:
    if capture.url.product == "postgresql":
        return postgresql_catalogue.read_tables(connection)
    return mysql_catalogue.read_tables(connection, [*mysql_sql.databases(capture), OWN_SCHEMA])


def setup_script(capture: Capture) -> str:
    password = os.environ.get(PASSWORD_VARIABLE)
    if capture.url.product == "postgresql":
        return postgresql_setup.script(capture, password)
    return mysql_setup.script(capture, password)


def backfill_statement(capture: Capture, table: SourceTable) -> str:
    if capture.url.product == "postgresql":
        return postgresql_sql.backfill(capture, table.full_name, table.key_identifies_row)
    return mysql_sql.backfill(capture, table.full_name, table.key_identifies_row)


def inspect(capture: Capture) -> SourceInspection:
    """Check the source with a fixed number of queries. A database that cannot be read gives one unknown finding."""
    database = capture.url.database
    try:
        with connect_to_source(capture) as connection:
            tables, findings = _check(connection, capture)
    except (QueryFailed, BadInput) as error:
        fix = (
            "Check `source` and the network. If the user is new, run the SQL of `config --for database`. "
            "To skip the database, give --no-source."
        )
        finding = Finding("source-connection", "unknown", database, str(error).rstrip("."), fix)
        return SourceInspection([finding], f"the database {database} was not checked, as it could not be read")

    rules = _RULES[capture.url.product]
    if capture.is_flat:
        rules += ("source-truncated", "source-key")
    raised = {finding.rule for finding in findings}
    findings += [Finding(rule, "pass", database, "nothing is wrong") for rule in rules if rule not in raised]
    count = format_count(len(captured_names(capture, tables)), "table")
    covered = _COVERED[capture.url.product]
    return SourceInspection(findings, f"checked {covered}, and {count} of the database {database}", tables)


def _check(connection: Connection, capture: Capture) -> tuple[Mapping[str, SourceTable], list[Finding]]:
    if capture.url.product == "mysql":
        tables = read_tables(connection, capture)
        return tables, list(MySQLCheck(connection, capture, tables).findings())
    postgresql_tables = postgresql_catalogue.read_tables(connection)
    findings = list(postgresql_health.check_server(connection, capture))
    findings += PublishingCheck(connection, capture, postgresql_tables).findings()
    return postgresql_tables, findings
