"""Reads each table's rate and size from a file that `measure`, a spreadsheet or a database's client wrote."""

import re
from decimal import Decimal
from pathlib import Path
from typing import Any

from provisioner import connectors
from provisioner.cost.inputs import MAX_TABLES, RATE, SHAPES, SIZE, InputRange
from provisioner.cost.model import TableLoad, added
from provisioner.errors import BadInput
from provisioner.formats.files import read_capped
from provisioner.formats.quantities import GB, MB, parse_rate, parse_size
from provisioner.formats.tabular import TabularFormat, decimal_mark
from provisioner.report.common import printable
from pubsub_policies.units import DAY

_PROBLEMS_SHOWN = 10
_TOTAL = re.compile(r"((grand|sub)[ -]?)?totals?:?|sum:?", re.IGNORECASE)
_COLUMN_SIZES = re.compile(r"[^=&]+=[0-9]{1,10}(&[^=&]+=[0-9]{1,10})*")
_NULLS = ("NULL", "\\N")
# A spreadsheet would run a cell that starts with one of these, and this file takes # for a comment.
_NEEDS_APOSTROPHE = tuple("=+-@#'")

_RATES, _SIZES = InputRange(parse_rate, 0, RATE.most, RATE.unit), InputRange(parse_size, 0, 4 * GB, "bytes")
_NUMBERS = {
    **dict.fromkeys(["changes_per_second", "peak_per_second", "at_peak_per_second"], _RATES),
    **dict.fromkeys(["change_bytes", "row_bytes", "largest_bytes", "key_bytes", "largest_key_bytes"], _SIZES),
    **dict.fromkeys(["envelope_bytes", "flat_bytes", "with_schema_bytes"], _SIZES),
    **dict.fromkeys(["update_share", "paired_share"], InputRange(parse_rate, 0, 1)),
    "row_copies": InputRange(parse_rate, 1, 2),
    "rows": InputRange(parse_rate, 0, 10**15, "rows"),
    "measured_seconds": InputRange(parse_rate, 1, 10**9, "seconds"),
    "changes_per_day": InputRange(parse_rate, 0, RATE.most * DAY, "changes a day"),
}
_WHOLE = ("largest_bytes", "largest_key_bytes", "rows", "measured_seconds")
_YES_OR_NO = dict.fromkeys(["yes", "true", "t", "1"], True) | dict.fromkeys(["no", "false", "f", "0"], False)
_CHOICES: dict[str, dict[str, Any]] = {
    **dict.fromkeys(["has_key", "rough_size"], _YES_OR_NO),
    "connector": {name: name for name in connectors.NAMES},
    "events": {shape: shape for shape in SHAPES},
}
_FORMAT = TabularFormat(
    needed=[["table"], ["changes_per_second", "changes_per_day"], ["change_bytes", "row_bytes"]],
    known=["schema", "table", *_NUMBERS, *_CHOICES, "column_bytes", "note"],
    # The databases' own catalogues use these names.
    aliases={
        **dict.fromkeys(["schemaname", "schema_name", "table_schema", "object_schema", "nspname"], "schema"),
        **dict.fromkeys(["tablename", "table_name", "object_name", "relname"], "table"),
    },
    most_rows=2 * MAX_TABLES,
)


def as_cell(text: str) -> str:
    """Write text so that both this reader and a spreadsheet read it back as text."""
    text = printable(text)
    return f"'{text}" if text.startswith(_NEEDS_APOSTROPHE) else text


def _as_text(cell: str) -> str:
    return cell.removeprefix("'") if cell[1:].startswith(_NEEDS_APOSTROPHE) else cell


def read_tables(path: Path) -> tuple[TableLoad, ...]:
    rows, delimiter = _FORMAT.read(path, read_capped(path, 50 * MB, "Give one row to a table."))
    mark = decimal_mark(path, rows, delimiter, {column: limits.parse for column, limits in _NUMBERS.items()})
    seen: dict[str, int] = {}
    tables, problems = [], []
    for line, cells in rows:
        try:
            name = _name(cells)
            if seen.setdefault(name, line) != line:
                raise ValueError(f'table: "{name}" is on line {seen[name]} too. Merge them, or add a schema column')
            tables.append(_table(name, cells, mark))
        except ValueError as error:
            problems.append(printable(f"{path}:{line}: {error}."))
    if len(problems) > _PROBLEMS_SHOWN:
        problems[_PROBLEMS_SHOWN:] = [f"{len(problems) - _PROBLEMS_SHOWN:,} more rows have problems."]
    if problems:
        raise BadInput("\n".join(problems))
    return checked(path, tuple(tables))


def checked(source: object, tables: tuple[TableLoad, ...]) -> tuple[TableLoad, ...]:
    """Return the tables, or raise if they cannot be priced together."""
    total = added(table.changes_per_second for table in tables)
    if not total:
        raise BadInput(f"{source}: no table has any changes, so there is nothing to price.")
    if len(tables) > MAX_TABLES:
        raise BadInput(f"{source}: there are over {MAX_TABLES:,} tables. Merge the quiet ones.")
    try:
        RATE.check(total)
    except ValueError as error:
        raise BadInput(f"{source}: the rates' total of {error}.") from None
    return tables


def _name(cells: dict[str, str]) -> str:
    name, schema = _as_text(cells["table"]), cells.get("schema")
    if not name or name in _NULLS:
        raise ValueError("table: the name is empty. Add it, or delete the row")
    if schema and not name.startswith(f"{schema}."):
        name = f"{schema}.{name}"
    if _TOTAL.fullmatch(name):
        raise ValueError(f'table: "{name}" would count the others twice. Delete the row, or give the table its schema')
    return printable(name)


def _table(name: str, cells: dict[str, str], mark: str) -> TableLoad:
    """Each column fills the field of the same name."""
    fields: dict[str, Any] = {}
    try:
        for column, cell in cells.items():
            if cell and cell not in _NULLS and (value := _read_cell(column, cell, mark)) is not None:
                fields[column] = value
        column = "changes_per_second" if "changes_per_second" in cells else "changes_per_day"
        if "changes_per_day" in fields:
            fields.setdefault("changes_per_second", fields.pop("changes_per_day") / DAY)
        if "changes_per_second" not in fields:
            raise ValueError(_no_figure(name, cells, column))
        column = "change_bytes" if "change_bytes" in cells else "row_bytes"
        if "change_bytes" not in fields and "row_bytes" in fields:
            fields |= {"change_bytes": fields["row_bytes"], "row_only": True}
        # An idle table sends nothing, so it needs no size.
        if fields["changes_per_second"] and "change_bytes" not in fields:
            raise ValueError(_no_figure(name, cells, column))
        if fields["changes_per_second"]:
            SIZE.check(fields["change_bytes"])
    except ValueError as error:
        raise ValueError(f"{column}: {error}") from None
    return TableLoad(name, change_bytes=fields.pop("change_bytes", Decimal(0)), **fields)


def _read_cell(column: str, cell: str, mark: str) -> object:
    if column in _NUMBERS:
        number = _NUMBERS[column].check(_NUMBERS[column].parse(cell, mark))
        return round(number) if column in _WHOLE else number
    if column in _CHOICES and cell.lower() not in _CHOICES[column]:
        raise ValueError(f'"{cell[:64]}" is not one of {", ".join(_CHOICES[column])}')
    if column in _CHOICES:
        return _CHOICES[column][cell.lower()]
    if column == "column_bytes" and not _COLUMN_SIZES.fullmatch(cell):
        raise ValueError(f'"{cell[:64]}" is not a list of sizes. Write it like id=12&name=30')
    return _as_text(cell) if column == "column_bytes" else None


def _no_figure(name: str, cells: dict[str, str], column: str) -> str:
    if cells[column]:
        return f"{name} has NULL, as for a view or a table with no statistics. Give a figure, or delete the row"
    note = f" ({cells['note'][:200]})" if cells.get("note") else ""
    return f"{name} has no figure{note}. Give one, or delete the row"
