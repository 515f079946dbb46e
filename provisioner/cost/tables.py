"""Reads each table's rate and size from a file that `measure`, a spreadsheet or a database's client wrote."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

from provisioner import connectors
from provisioner.cost.inputs import MAX_TABLES, RATE, SHAPES, SIZE, InputRange
from provisioner.cost.model import TableLoad
from provisioner.errors import BadInput
from provisioner.formats.files import read_capped
from provisioner.formats.quantities import GB, MB, parse_rate, parse_size
from provisioner.report.common import printable

COLUMNS = ("table", "changes_per_second", "change_bytes")
_MAX_FILE_BYTES = 50 * MB
_HEADER_WITHIN = 50
_PROBLEMS_SHOWN = 10
# The databases' own catalogues use these names.
_ALIASES = {
    **dict.fromkeys(["schemaname", "schema_name", "table_schema", "object_schema", "nspname"], "schema"),
    **dict.fromkeys(["tablename", "table_name", "object_name", "relname"], "table"),
}
_TOTAL = re.compile(r"((grand|sub)[ -]?)?totals?:?|sum:?", re.IGNORECASE)
# A database's client prints these borders, footers and prompts around rows.
_DECORATION = re.compile(
    r"[-+=:|`\s\u2500-\u257f]*|\(\d+ rows?\)|\d+ rows? in set.*|Time: [\d.,]+ ms.*|\S+=[#>]|(mysql|MariaDB \S+)>"
)
_NULLS = ("NULL", "\\N")
# A spreadsheet would run a cell that starts with one of these, and this file takes # for a comment.
_NEEDS_APOSTROPHE = tuple("=+-@#'")

# A row is a line number and that line's cells by column.
_Row = tuple[int, dict[str, str]]

_RATES = InputRange(parse_rate, 0, RATE.most, RATE.unit)
_SIZES = InputRange(parse_size, 0, 4 * GB, "bytes")
_ROWS = InputRange(parse_rate, 0, 10**15, "rows")
_SECONDS = InputRange(parse_rate, 1, 10**9, "seconds")


def _yes_or_no(cell: str, _: str) -> bool:
    if cell.lower() not in ("yes", "true", "t", "1", "no", "false", "f", "0"):
        raise ValueError(f'"{cell[:64]}" is neither yes nor no')
    return cell.lower() in ("yes", "true", "t", "1")


def _one_of(choices: Sequence[str], cell: str) -> str:
    if cell.lower() not in choices:
        raise ValueError(f'"{cell[:64]}" is not one of {", ".join(choices)}')
    return cell.lower()


def _rate(cell: str, mark: str) -> Decimal:
    return _RATES.check(parse_rate(cell, mark))


def _size(cell: str, mark: str) -> Decimal:
    return _SIZES.check(parse_size(cell, mark))


# Each is the field of `TableLoad` with that name. A reader takes the cell and the file's decimal mark.
OPTIONAL_COLUMNS: dict[str, Callable[[str, str], object]] = {
    "peak_per_second": _rate,
    "at_peak_per_second": _rate,
    "has_key": _yes_or_no,
    "largest_bytes": lambda cell, mark: round(_size(cell, mark)),
    "key_bytes": _size,
    "largest_key_bytes": lambda cell, mark: round(_size(cell, mark)),
    "rows": lambda cell, mark: round(_ROWS.check(parse_rate(cell, mark))),
    "row_bytes": _size,
    "rough_size": _yes_or_no,
    "measured_seconds": lambda cell, mark: round(_SECONDS.check(parse_rate(cell, mark))),
    "connector": lambda cell, _: _one_of(connectors.NAMES, cell),
    "events": lambda cell, _: _one_of(SHAPES, cell),
}
_NUMERIC = [
    column for column in (*COLUMNS, *OPTIONAL_COLUMNS) if column.endswith(("second", "seconds", "bytes", "rows"))
]


def as_cell(text: str) -> str:
    """Write text so that both this reader and a spreadsheet read it back as text."""
    text = printable(text)
    if text.startswith(_NEEDS_APOSTROPHE):
        return f"'{text}"
    return text


def read_tables(path: Path) -> tuple[TableLoad, ...]:
    content = read_capped(path, _MAX_FILE_BYTES, "Give one row to a table.")
    # Only names can hold other than ASCII, and they are only shown.
    lines = io.StringIO(content.decode("utf-8-sig", errors="backslashreplace"), newline=None).readlines()
    start, delimiter = _find_header(path, lines)
    rows = list(_rows(path, lines, start, delimiter))
    return checked(path, tuple(_tables(path, rows, delimiter)))


def checked(source: object, tables: tuple[TableLoad, ...]) -> tuple[TableLoad, ...]:
    """Return the tables, or raise if they cannot be priced together."""
    total = sum((table.changes_per_second for table in tables), Decimal(0))
    if not total:
        raise BadInput(f"{source}: no table has any changes, so there is nothing to price.")
    if len(tables) > MAX_TABLES:
        raise BadInput(f"{source}: there are over {MAX_TABLES:,} tables. Merge the quiet ones.")
    try:
        RATE.check(total)
    except ValueError as error:
        raise BadInput(f"{source}: the rates' total of {error}.") from None
    return tables


def _column(cell: str) -> str:
    name = re.sub(r"[\s_-]+", "_", cell.strip().lower())
    return _ALIASES.get(name, name)


def _find_header(path: Path, lines: Sequence[str]) -> tuple[int, str]:
    for index, line in enumerate(lines[:_HEADER_WITHIN]):
        for delimiter in ",;\t|\u2502":
            if {_column(cell.strip().strip('"')) for cell in line.split(delimiter)} >= set(COLUMNS):
                return index, delimiter
    raise BadInput(
        f"{path}: no header row names the columns {', '.join(COLUMNS)}. Add one, and save it as CSV in UTF-8. "
        "From a database, export it with psql --csv or mysql --batch."
    )


def _rows(path: Path, lines: Sequence[str], start: int, delimiter: str) -> Iterator[_Row]:
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=False)
    try:
        header = [_column(cell) for cell in next(reader)]
        for column in ("schema", *COLUMNS, *OPTIONAL_COLUMNS, "note"):
            if header.count(column) > 1:
                raise csv.Error(f"the header names {column} twice. Remove one")
            if column in COLUMNS and column not in header:
                raise csv.Error(f"the header does not name {column}. Check its quotes")
        width = max(place for place, column in enumerate(header, 1) if column)
        for count, row in enumerate(reader):
            cells = [cell.strip() for cell in row]
            if _DECORATION.fullmatch("".join(cells)) or cells[0].startswith("#"):
                continue
            named = dict(zip(header, cells + [""] * width, strict=False))
            if named["changes_per_second"][:1].isalpha() and _column(named["changes_per_second"]) == COLUMNS[1]:
                continue
            if count > 2 * MAX_TABLES:
                raise csv.Error(f"there are over {MAX_TABLES:,} tables. Merge the quiet ones")
            if any(cells[width:]):
                raise csv.Error(
                    f'the row has more cells than the header. Put quotes round a cell that holds "{delimiter}"'
                )
            yield start + reader.line_num, named
    except csv.Error as error:
        raise BadInput(f"{path}:{start + reader.line_num}: {error}.") from None


def _number_or_none(column: str, cell: str, mark: str) -> Decimal | None:
    try:
        return parse_size(cell, mark) if column.endswith("_bytes") else parse_rate(cell, mark)
    except ValueError:
        return None


def _decimal_mark(path: Path, rows: Sequence[_Row], delimiter: str) -> str:
    """Where commas do not separate cells, 1,500 may mean 1.5. A cell that can be read only one way settles it."""
    if delimiter in ",|\u2502":
        return "."
    doubt = ""
    for line, cells in rows:
        for column in _NUMERIC:
            cell = cells.get(column, "")
            if "." not in cell and "," not in cell:
                continue
            point, comma = _number_or_none(column, cell, "."), _number_or_none(column, cell, ",")
            if (point is None) != (comma is None):
                return "," if point is None else "."
            if point != comma and not doubt:
                doubt = f'{path}:{line}: "{cell}" could be {point} or {comma}.'
    if doubt:
        raise BadInput(f"{doubt} Leave out thousands separators, and give a fraction other than three decimals.")
    return "."


def _tables(path: Path, rows: Sequence[_Row], delimiter: str) -> Iterator[TableLoad]:
    mark = _decimal_mark(path, rows, delimiter)
    seen: dict[str, int] = {}
    problems: list[str] = []
    for line, cells in rows:
        try:
            name = _name(cells)
            if seen.setdefault(name, line) != line:
                raise ValueError(
                    f'table: "{name}" is on line {seen[name]} too. Give one row to a table, or add a schema column'
                )
            yield _table(name, cells, mark)
        except ValueError as error:
            problems.append(printable(f"{path}:{line}: {error}."))
    if len(problems) > _PROBLEMS_SHOWN:
        problems[_PROBLEMS_SHOWN:] = [f"{len(problems) - _PROBLEMS_SHOWN:,} more rows have problems."]
    if problems:
        raise BadInput("\n".join(problems))


def _name(cells: dict[str, str]) -> str:
    name, schema = cells["table"], cells.get("schema")
    if name.startswith("'") and name[1:].startswith(_NEEDS_APOSTROPHE):
        name = name[1:]
    if not name or name in _NULLS:
        raise ValueError("table: the name is empty. Add it, or delete the row")
    if schema and not name.startswith(f"{schema}."):
        name = f"{schema}.{name}"
    if _TOTAL.fullmatch(name):
        raise ValueError(f'table: "{name}" would count the others twice. Delete the row, or give the table its schema')
    return printable(name)


def _table(name: str, cells: dict[str, str], mark: str) -> TableLoad:
    column = "changes_per_second"
    try:
        rate = parse_rate(_needed(name, cells, column), mark)
        if rate:
            RATE.check(rate)
        column = "change_bytes"
        # An idle table sends nothing, so it needs no size.
        size = SIZE.check(parse_size(_needed(name, cells, column), mark)) if rate else Decimal(0)
        optional: dict[str, Any] = {}
        for column, read in OPTIONAL_COLUMNS.items():
            if (cell := cells.get(column)) and cell not in _NULLS:
                optional[column] = read(cell, mark)
    except ValueError as error:
        raise ValueError(f"{column}: {error}") from None
    return TableLoad(name, rate, size, **optional)


def _needed(name: str, cells: dict[str, str], column: str) -> str:
    cell = cells[column]
    if cell in _NULLS:
        raise ValueError(
            f"{name} has NULL, which a query gives for a view or a table with no statistics. "
            "Give a figure, or delete the row"
        )
    if not cell:
        note = f" ({cells['note'][:200]})" if cells.get("note") else ""
        raise ValueError(f"{name} has no figure{note}. Give one, or delete the row")
    return cell
