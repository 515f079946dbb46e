"""Holds each BigQuery table's columns to those of the source table that is written to it."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from google.api_core import exceptions

from provisioner.cloud import errors, iam
from provisioner.cloud.project import Project, read_ahead
from provisioner.connectors.debezium.capture import capture_of, field_name
from provisioner.formats import suggest
from provisioner.source import bigquery
from provisioner.source.bigquery import Export
from provisioner.source.inspection import backfill_statement
from provisioner.source.tables import Form, SourceColumn, SourceTable
from provisioner.spec import Migration
from pubsub_policies.findings import Finding
from pubsub_policies.units import format_list

_RULE = "bigquery-columns"
# BigQuery's API gives the older name of each type.
_STANDARD_NAMES = {"INTEGER": "INT64", "FLOAT": "FLOAT64", "BOOLEAN": "BOOL", "RECORD": "STRUCT"}
# A table that was made by hand may use these too, since Pub/Sub documents a conversion to each.
_ALSO_ACCEPTED = {
    Form.INTEGER: {"NUMERIC", "BIGNUMERIC"},
    Form.UNSIGNED: {"NUMERIC", "BIGNUMERIC"},
    Form.FLOAT: {"NUMERIC", "BIGNUMERIC"},
    Form.DECIMAL: {"NUMERIC", "BIGNUMERIC"},
    Form.DATE: {"DATE"},
    Form.TIMESTAMP: {"TIMESTAMP"},
    Form.ZONED_TIMESTAMP: {"TIMESTAMP"},
}

Field = Mapping[str, Any]


def check(project: Project, migration: Migration, tables: Mapping[str, SourceTable]) -> Iterator[Finding]:
    capture = capture_of(migration) if tables else None
    if capture is None:
        return
    exports = bigquery.exports(migration, capture, tables)
    read_ahead(*(partial(_fields, project, export.destination) for export in exports))
    make_tables = f"Run the SQL of {suggest.command('config', migration, '--for', 'bigquery')} in BigQuery."
    for export in exports:
        destination = export.destination
        try:
            fields = _fields(project, destination)
        except exceptions.NotFound:
            yield Finding(_RULE, "fail", destination, "the table does not exist", make_tables)
            continue
        except errors.UNREADABLE as error:
            yield errors.unknown(error, _RULE, destination, "read its columns", "roles/bigquery.metadataViewer")
            continue
        if not fields:
            message = "the table has no columns yet, so they were not compared with the source's"
            yield Finding(_RULE, "warn", destination, message, make_tables)
        elif problems := list(_compare(export, fields)):
            yield from problems
        else:
            yield Finding(_RULE, "pass", destination, f"it has the columns of {export.source.full_name}")


def _fields(project: Project, table: str) -> dict[str, Field]:
    """Return a table's columns by their names in lower case, since BigQuery ignores case."""

    def read() -> dict[str, Field]:
        answer = project.cloud.rest("GET", "bigquery", iam.table_path(table))
        return {field["name"].lower(): field for field in answer.get("schema", {}).get("fields", ())}

    return project.once(("bigquery fields", table), read)


def _compare(export: Export, fields: Mapping[str, Field]) -> Iterator[Finding]:
    def failure(message: str, fix: str) -> Finding:
        return Finding(_RULE, "fail", export.destination, message, fix)

    source = export.source.full_name
    wanted = export.stored_types
    missing = {name: type_name for name, type_name in wanted.items() if name.lower() not in fields}
    if missing:
        statement = " ".join(bigquery.add_columns(export.destination, missing).split())
        fix = (
            "If old rows have values in a new column, afterwards run this in the source: "
            f"{backfill_statement(export.capture, export.source)} In BigQuery, run: {statement}"
        )
        yield failure(f"it lacks {format_list(list(missing))}, which the changes to {source} have", fix)

    for column in export.columns:
        field = fields.get(field_name(column.name).lower())
        if reason := bigquery.why_not_carried(column):
            if field is None:
                message = f"{source}.{column.name} cannot be carried, and may hold up the subscription: {reason}"
                yield failure(message, "Add it to exclude_columns, and restart Debezium on the new output of `config`.")
        elif field and not _takes(field, column):
            needed = bigquery.stored_type(column)
            message = f"its column {field['name']} is {_type_of(field)}, and {source} sends {needed} for {column.type}"
            statements = (
                f"ALTER TABLE `{export.destination}` RENAME COLUMN `{field['name']}` TO `{field['name']}_old`; "
                f"ALTER TABLE `{export.destination}` ADD COLUMN `{field['name']}` {needed};"
            )
            yield failure(message, f"Backfill the table afterwards. In BigQuery, run: {statements}")

    key = {field_name(name).lower() for name in export.source.key}
    for name, field in fields.items():
        if field.get("mode") == "REQUIRED" and name not in key and not name.startswith("__"):
            statement = f"ALTER TABLE `{export.destination}` ALTER COLUMN `{field['name']}` DROP NOT NULL;"
            message = f"its column {field['name']} is NOT NULL, and a delete may carry only the key"
            yield failure(message, f"In BigQuery, run: {statement}")


def _element_type(field: Field) -> str:
    return str(_STANDARD_NAMES.get(field["type"], field["type"]))


def _type_of(field: Field) -> str:
    if field.get("mode") == "REPEATED":
        return f"ARRAY<{_element_type(field)}>"
    return _element_type(field)


def _takes(field: Field, column: SourceColumn) -> bool:
    assert column.form is not None
    if column.is_array != (field.get("mode") == "REPEATED"):
        return False
    accepted = {bigquery.STORED_TYPES[column.form].partition("<")[0], *_ALSO_ACCEPTED.get(column.form, ())}
    if column.type.startswith("json"):
        accepted.add("JSON")
    return _element_type(field) in accepted
