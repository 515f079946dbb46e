"""What `config` prints about a spec's source."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

from provisioner.connectors.connector import ConnectorSettings
from provisioner.connectors.debezium.capture import Capture, capture_of
from provisioner.connectors.debezium.source_url import PASSWORD_VARIABLE
from provisioner.errors import BadInput, CannotFinish
from provisioner.formats import suggest
from provisioner.report.common import printable
from provisioner.source import bigquery, inspection
from provisioner.source.connection import QueryFailed
from provisioner.source.findings import exclusion_problems
from provisioner.source.tables import SourceTable
from pubsub_policies.units import format_list

if TYPE_CHECKING:
    from provisioner.spec import Migration


def for_database(migration: "Migration") -> ConnectorSettings:
    capture = _required_capture(migration, "database")
    notes = [f"Read this over, then run it in {capture.url.database} as an administrator."]
    if not os.environ.get(PASSWORD_VARIABLE):
        notes.append(
            f"If the user {capture.url.user} does not exist yet, first choose its password: set {PASSWORD_VARIABLE}, "
            "and run this command again."
        )
    return ConnectorSettings(inspection.setup_script(capture), notes)


def for_bigquery(migration: "Migration") -> ConnectorSettings:
    capture = _required_capture(migration, "bigquery")
    if not bigquery.fills_columns(migration):
        raise BadInput(
            f"{migration.path}: no subscription fills BigQuery columns. Set `events: flat`, and add one with "
            '`bigquery: {table: "PROJECT.DATASET.{table}", columns: table_schema}`.'
        )
    try:
        tables = _read_tables(capture)
    except QueryFailed as error:
        setup = suggest.command("config", migration, "--for", "database")
        raise CannotFinish(f"{error}\nIf the user {capture.url.user} is new, first run the SQL of {setup}.") from None
    if missing := [name for name in capture.tables if name not in tables]:
        names = printable(format_list(missing))
        raise BadInput(f"{migration.path}: tables: {capture.url.user} sees no table {names}. Correct the name.")
    _refuse_bad_exclusions(migration, capture, tables)
    exports = bigquery.exports(migration, capture, tables)
    notes = list(dict.fromkeys(bigquery.uncarried(exports)))
    notes.append(
        "Run this in BigQuery before `provision`, which needs the tables. Its comments name what cannot be exact."
    )
    return ConnectorSettings(bigquery.script(exports, migration.region), notes)


def check_exclusions(migration: "Migration") -> list[str]:
    """Refuse a misspelt excluded column, whose values would be sent. Return a note if the source cannot be asked."""
    if not migration.spec.exclude_columns:
        return []
    capture = capture_of(migration)
    if capture is None:
        return [
            "The spec has no `source`, so the names in exclude_columns were not checked. A wrong one hides nothing."
        ]
    try:
        tables = _read_tables(capture)
    except QueryFailed as error:
        return [f"The names in exclude_columns were not checked, so run `verify` before Debezium starts. {error}"]
    _refuse_bad_exclusions(migration, capture, tables)
    return []


def _required_capture(migration: "Migration", output: str) -> Capture:
    capture = capture_of(migration)
    if capture is None:
        raise BadInput(
            f"{migration.path}: --for {output} needs `connector: debezium` and the database's URL, such as "
            "`source: postgresql://debezium@db.internal/shop`."
        )
    return capture


def _read_tables(capture: Capture) -> Mapping[str, SourceTable]:
    with inspection.connect_to_source(capture) as connection:
        return inspection.read_tables(connection, capture)


def _refuse_bad_exclusions(migration: "Migration", capture: Capture, tables: Mapping[str, SourceTable]) -> None:
    problems = []
    for name, problem in exclusion_problems(capture.excluded_columns, tables):
        problems.append(printable(f"{migration.path}: exclude_columns: {name}: {problem}."))
    if problems:
        raise BadInput("\n".join(problems))
