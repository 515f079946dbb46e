"""The BigQuery table that takes a source table's flat messages, and the view of its current rows.

One refused row holds up a whole subscription. So a table stores each value as Debezium sends it, in a type that takes
any such value, and the view does the converting.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from provisioner.connectors.debezium.capture import Capture, field_name
from provisioner.errors import BadInput
from provisioner.report.common import printable
from provisioner.source.findings import name_clashes
from provisioner.source.tables import Form, SourceColumn, SourceTable
from pubsub_policies.units import format_list

if TYPE_CHECKING:
    from provisioner.spec import Migration

VIEW_SUFFIX = "_current"

STORED_TYPES = {
    Form.BOOLEAN: "BOOL",
    Form.FLOAT: "FLOAT64",
    **dict.fromkeys([Form.INTEGER, Form.UNSIGNED, Form.DATE, Form.TIME, Form.TIMESTAMP], "INT64"),
    **dict.fromkeys([Form.TEXT, Form.DECIMAL, Form.BYTES, Form.ZONED_TIMESTAMP], "STRING"),
    Form.POINT: "STRUCT<x FLOAT64, y FLOAT64, wkb STRING, srid INT64>",
    Form.GEOMETRY: "STRUCT<wkb STRING, srid INT64>",
}
_ADDED_COLUMNS = {
    "__deleted": "STRING",
    "__op": "STRING",
    "__ts_ns": "INT64",
    "__source_ts_ms": "INT64",
    "__position": "INT64",
}
_METADATA_COLUMNS = {
    "subscription_name": "STRING",
    "message_id": "STRING",
    "publish_time": "TIMESTAMP",
    "attributes": "STRING",
}
_RESERVED_PREFIXES = ("_TABLE_", "_FILE_", "_PARTITION", "_ROW_TIMESTAMP", "__ROOT__", "_COLIDENTIFIER", "_CHANGE_")

# BigQuery's dates run from the year 1 to 9999. A value beyond them, such as infinity, shows as the nearest end.
# Debezium's count of days overflows for infinity, to one negative number in a change and another in a snapshot.
_CONVERSIONS = {
    Form.UNSIGNED: "CAST({0} AS NUMERIC) + IF({0} < 0, NUMERIC '18446744073709551616', 0)",
    Form.BYTES: "FROM_BASE64({0})",
    Form.TIME: "TIME(TIMESTAMP_MICROS({0}))",
    Form.DATE: "DATE_FROM_UNIX_DATE(CASE WHEN {0} > 2932896 OR {0} = -2147472692 "
    "OR {0} BETWEEN -622191235 AND -622191233 THEN 2932896 WHEN {0} < -719162 THEN -719162 ELSE {0} END)",
    Form.TIMESTAMP: "DATETIME(TIMESTAMP_MICROS(CASE WHEN {0} > 253402300799999999 THEN 253402300799999999 "
    "WHEN {0} < -62135596800000000 THEN -62135596800000000 ELSE {0} END))",
    Form.ZONED_TIMESTAMP: "CASE WHEN {0} = 'infinity' OR {0} LIKE '+%' THEN TIMESTAMP '9999-12-31 23:59:59.999999+00' "
    "WHEN {0} LIKE '-%' OR {0} LIKE '0000%' THEN TIMESTAMP '0001-01-01 00:00:00+00' ELSE CAST({0} AS TIMESTAMP) END",
    Form.POINT: "FROM_BASE64({0}.wkb)",
    Form.GEOMETRY: "FROM_BASE64({0}.wkb)",
}

_KEYED_VIEW = """\
-- The table has a row for each change, and may have one twice. This view takes the last for each key.
CREATE OR REPLACE VIEW {view} AS
SELECT
{converted}
FROM (
  SELECT * FROM {table} AS __change
  WHERE TRUE
  QUALIFY ROW_NUMBER() OVER (PARTITION BY {key} ORDER BY __ts_ns DESC) = 1
) AS __change
WHERE __deleted = 'false';"""

_KEYLESS_VIEW = """\
-- {source} has no key. This view counts each distinct row: its copies in the last snapshot, plus later inserts, less
-- later deletes. A change that was sent twice has one position in the log, and counts once; so do identical rows from
-- one COPY. An UPDATE does not say which row it replaced, so the view fails rather than show a wrong one.
CREATE OR REPLACE VIEW {view} AS
WITH __snapshot AS (
  SELECT MAX(__source_ts_ms) AS taken, MAX(__ts_ns) AS ended FROM {table} WHERE __op = 'r'
), __changes AS (
  SELECT
    STRUCT(
{converted}
    ) AS __content,
    __op,
    IF(__op = 'r', CAST(__ts_ns AS STRING), TO_JSON_STRING([{position}])) AS __id
  FROM {table} AS __change CROSS JOIN __snapshot
  WHERE IF(__op = 'r', __source_ts_ms = __snapshot.taken, __ts_ns > COALESCE(__snapshot.ended, 0))
), __counted AS (
  SELECT
    ANY_VALUE(__content) AS __content,
    IF(
      COUNTIF(__op = 'u') > 0,
      ERROR('A row was updated, and the table has no key. See provisioner verify.'),
      COUNT(DISTINCT IF(__op = 'd', NULL, __id)) - COUNT(DISTINCT IF(__op = 'd', __id, NULL))
    ) AS __copies
  FROM __changes
  GROUP BY TO_JSON_STRING(__changes.__content)
)
SELECT __content.* FROM __counted CROSS JOIN UNNEST(GENERATE_ARRAY(1, __copies)) AS __copy;"""


@dataclass(frozen=True)
class Export:
    """One source table, and the BigQuery table that a subscription writes it to."""

    capture: Capture
    source: SourceTable
    # This is PROJECT.DATASET.TABLE.
    destination: str
    writes_metadata: bool
    # These are the source's columns that the spec does not exclude.
    columns: list[SourceColumn]

    @property
    def carried(self) -> list[SourceColumn]:
        return [column for column in self.columns if not why_not_carried(column)]

    @property
    def stored_types(self) -> dict[str, str]:
        """Return each column of the BigQuery table, with its type."""
        types = {field_name(column.name): stored_type(column) for column in self.carried}
        types |= _ADDED_COLUMNS
        if self.capture.url.product == "mysql":
            types["__row"] = "INT64"
        if self.writes_metadata:
            types |= _METADATA_COLUMNS
        return types


def fills_columns(migration: "Migration") -> bool:
    sections = migration.spec.subscriptions.values()
    return any(section.bigquery and section.bigquery.columns == "table_schema" for section in sections)


def exports(migration: "Migration", capture: Capture, tables: Mapping[str, SourceTable]) -> list[Export]:
    """Return an export for each subscription that fills columns from a table that exists."""
    excluded = frozenset(capture.excluded_columns)
    found = []
    for subscription in migration.subscriptions:
        section = subscription.bigquery
        table = tables.get(subscription.table or "")
        if section and section.columns == "table_schema" and table:
            found.append(Export(capture, table, section.table, section.write_metadata, table.sent_columns(excluded)))
    return found


def why_not_carried(column: SourceColumn) -> str:
    if column.form is None:
        return column.caveat
    if field_name(column.name).upper().startswith(_RESERVED_PREFIXES):
        return "BigQuery keeps names that start like this for itself"
    return ""


def stored_type(column: SourceColumn) -> str:
    assert column.form is not None
    element = STORED_TYPES[column.form]
    if column.is_array:
        return f"ARRAY<{element}>"
    return element


def script(all_exports: list[Export], location: str) -> str:
    _refuse_clashes(all_exports)
    parts = [
        "-- Makes a table for each source table's changes, and a view of its current rows. It is safe to run again."
    ]
    for dataset in dict.fromkeys(export.destination.rpartition(".")[0] for export in all_exports):
        parts.append(f"CREATE SCHEMA IF NOT EXISTS `{dataset}` OPTIONS (location = '{location}');")
    for export in all_exports:
        parts += [_table(export), _view(export)]
    return "\n\n".join(parts) + "\n"


def uncarried(all_exports: list[Export]) -> Iterator[str]:
    """Yield a sentence for each column that cannot be carried."""
    for export in all_exports:
        for column in export.columns:
            if reason := why_not_carried(column):
                name = f"{export.source.full_name}.{column.name}"
                yield printable(f"{name} cannot be carried: {reason}. Add it to exclude_columns.")


def add_columns(destination: str, types: Mapping[str, str]) -> str:
    additions = [f"  ADD COLUMN IF NOT EXISTS `{name}` {type_name}" for name, type_name in types.items()]
    return f"ALTER TABLE `{destination}`\n" + ",\n".join(additions) + ";"


def _refuse_clashes(all_exports: list[Export]) -> None:
    destinations = {export.destination for export in all_exports}
    problems = []
    for export in all_exports:
        name = export.source.full_name
        if export.destination + VIEW_SUFFIX in destinations:
            problems.append(f"{name}: its view would have the name of the table {export.destination}{VIEW_SUFFIX}.")
        for columns in name_clashes(export.source, frozenset(export.capture.excluded_columns)):
            problems.append(
                f"{name}: the columns {format_list(columns)} cannot be carried, since they would have one name. "
                "Rename all but one, or add them to exclude_columns."
            )
        fields = {field_name(column.name).lower() for column in export.columns}
        if export.writes_metadata and (shared := sorted(fields & _METADATA_COLUMNS.keys())):
            problems.append(f"{name}: write_metadata needs the name of its column {format_list(shared)}. Turn it off.")
    if problems:
        raise BadInput("\n".join(map(printable, problems)))


def _table(export: Export) -> str:
    lines = [f"-- This table takes the changes to {printable(export.source.full_name)}."]
    lines += [f"-- {sentence}" for sentence in uncarried([export])]
    for column in export.carried:
        if column.caveat:
            lines.append(printable(f"-- {column.name} ({column.type}): {column.caveat}."))
    types = export.stored_types
    definitions = ",\n".join(f"  `{name}` {type_name}" for name, type_name in types.items())
    lines.append(f"CREATE TABLE IF NOT EXISTS `{export.destination}` (\n{definitions}\n);")
    lines.append("-- If the table existed, this adds the columns that the source has gained.")
    lines.append(add_columns(export.destination, types))
    return "\n".join(lines)


def _view(export: Export) -> str:
    source = export.source
    names = {"view": f"`{export.destination}{VIEW_SUFFIX}`", "table": f"`{export.destination}`"}
    converted = [f"{_converted(column)} AS `{field_name(column.name)}`" for column in export.carried]
    key_columns = [column for column in export.carried if column.name in source.key]
    if source.key_identifies_row and len(key_columns) == len(source.key):
        key = ", ".join(map(_partition_term, key_columns))
        return _KEYED_VIEW.format(converted=",\n".join(f"  {line}" for line in converted), key=key, **names)

    position = "__source_ts_ms, __position"
    if export.capture.url.product == "mysql":
        position += ", __row"
        # MySQL's JSON has spaces in a snapshot and none in a change, and a delete must match its row all the same.
        for index, column in enumerate(export.carried):
            if column.type == "json":
                parsed = f"PARSE_JSON({_reference(column)}, wide_number_mode => 'round')"
                converted[index] = f"NULLIF(TO_JSON_STRING({parsed}), 'null') AS `{field_name(column.name)}`"
    return _KEYLESS_VIEW.format(
        source=printable(source.full_name),
        converted=",\n".join(f"      {line}" for line in converted),
        position=position,
        **names,
    )


def _reference(column: SourceColumn) -> str:
    """BigQuery would take a bare name that is also the table's for the whole row, so each is qualified."""
    return f"__change.`{field_name(column.name)}`"


def _partition_term(column: SourceColumn) -> str:
    """BigQuery cannot partition by floats, arrays or structs. Other keys are converted, as one may have two texts."""
    if column.is_array or column.form is Form.FLOAT:
        return f"TO_JSON_STRING({_reference(column)})"
    if column.form is Form.ZONED_TIMESTAMP:
        return _converted(column)
    return _reference(column)


def _converted(column: SourceColumn) -> str:
    template = _conversion(column)
    if template is None:
        return _reference(column)
    if not column.is_array:
        return template.format(_reference(column))
    element = template.format("__element")
    return f"ARRAY(SELECT {element} FROM UNNEST({_reference(column)}) AS __element WITH OFFSET AS __at ORDER BY __at)"


def _conversion(column: SourceColumn) -> str | None:
    assert column.form is not None
    if column.form is not Form.DECIMAL:
        return _CONVERSIONS.get(column.form)
    if column.precision is None or column.scale is None:
        return "SAFE_CAST({0} AS BIGNUMERIC)"
    whole_digits = column.precision - column.scale
    if whole_digits <= 29 and column.scale <= 9:
        return "SAFE_CAST({0} AS NUMERIC)"
    if whole_digits <= 38 and column.scale <= 38:
        return "SAFE_CAST({0} AS BIGNUMERIC)"
    # No type of BigQuery's has this many digits, so the value stays text.
    return None
