"""Reads rows of named cells, as a spreadsheet saves them or as `psql`, `mysql`, `sqlcmd` or SQL*Plus prints them."""

import csv
import io
import itertools
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from provisioner.errors import BadInput

_HEADER_WITHIN = 50
# A database's client prints these borders, footers and prompts around rows.
_DECORATION = re.compile(
    r"[-+=:|`\s\u2500-\u257f]*|\(\d+ rows?( affected)?\)|\d+ rows? (in set|selected).*|(Time|Completion time): \d.*"
    r"|\S+=[#>]|(mysql|MariaDB \S+|SQL)>.*"
)
_RULER = re.compile(r"-+( +-+){2,}\s*")

# A row is a line number and that line's cells by column.
NumberedRow = tuple[int, dict[str, str]]


@dataclass(frozen=True)
class TabularFormat:
    # The header must name one column of each group.
    needed: Sequence[Sequence[str]]
    known: Collection[str]
    aliases: Mapping[str, str]
    most_rows: int

    def read(self, path: Path, content: bytes) -> tuple[list[NumberedRow], str]:
        """Return the rows under the header, and the character that separates their cells."""
        # Only names can hold other than ASCII, and they are only shown.
        text = content.decode("utf-8-sig", errors="backslashreplace")
        lines = _cut_at_ruler(io.StringIO(text, newline=None).readlines())
        for index, line in enumerate(lines[:_HEADER_WITHIN]):
            for delimiter in ",;\t|\u2502":
                if self._is_header(line.split(delimiter)):
                    return list(self._rows(path, lines, index, delimiter)), delimiter
        columns = "; ".join(" or ".join(group) for group in self.needed)
        raise BadInput(f"{path}: no header row names the columns {columns}. Add one, and export CSV in UTF-8.")

    def _column(self, cell: str) -> str:
        name = re.sub(r"[\s_-]+", "_", cell.strip().lower())
        return self.aliases.get(name, name)

    def _is_header(self, cells: Iterable[str]) -> bool:
        names = {self._column(cell.strip().strip('"')) for cell in cells}
        return all(names.intersection(group) for group in self.needed)

    def _rows(self, path: Path, lines: Sequence[str], start: int, delimiter: str) -> Iterator[NumberedRow]:
        reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=False)
        try:
            titles = [cell.strip() for cell in next(reader)]
            header = [self._column(title) for title in titles]
            if not all(set(header).intersection(group) for group in self.needed):
                raise csv.Error("the header cannot be read. Check its quotes")
            for column in self.known:
                if header.count(column) > 1:
                    raise csv.Error(f"the header names {column} twice. Remove one")
            width = max(place for place, column in enumerate(header, 1) if column)
            for count, row in enumerate(reader):
                cells = [cell.strip() for cell in row]
                if _DECORATION.fullmatch("".join(cells)) or cells[0].startswith("#"):
                    continue
                # Two exports that were joined repeat the header.
                if cells[0].lower() == titles[0].lower() and list(map(self._column, cells)) == header:
                    continue
                if count > self.most_rows:
                    raise csv.Error(f"there are over {self.most_rows:,} rows")
                if any(cells[width:]):
                    raise csv.Error(f'the row has more cells than the header. Quote a cell that holds "{delimiter}"')
                yield start + reader.line_num, dict(zip(header, cells + [""] * width, strict=False))
        except csv.Error as error:
            raise BadInput(f"{path}:{start + reader.line_num}: {error}.") from None


def _cut_at_ruler(lines: list[str]) -> list[str]:
    """sqlcmd and SQL*Plus pad columns with spaces, and show where each starts with dashes under the header."""
    ruler = next(filter(_RULER.fullmatch, lines[:_HEADER_WITHIN]), None)
    if ruler is None:
        return lines
    starts = [dashes.start() for dashes in re.finditer("-+", ruler)]
    spans = list(itertools.starmap(slice, itertools.pairwise([*starts, None])))
    cut = []
    for line in lines:
        if not _DECORATION.fullmatch(line.strip()):
            padded = line.expandtabs()
            line = "\t".join(padded[span].strip() for span in spans) + "\n"
        cut.append(line)
    return cut


def decimal_mark(
    path: Path, rows: Sequence[NumberedRow], delimiter: str, parsers: Mapping[str, Callable[[str, str], Decimal]]
) -> str:
    """Where commas do not separate cells, 1,500 may mean 1.5. A cell that can be read only one way settles it."""
    if delimiter in ",|\u2502":
        return "."
    doubt = ""
    for line, cells in rows:
        for column, parse in parsers.items():
            cell = cells.get(column, "")
            if "." not in cell and "," not in cell:
                continue
            point, comma = _number(parse, cell, "."), _number(parse, cell, ",")
            if (point is None) != (comma is None):
                return "," if point is None else "."
            if point != comma and not doubt:
                doubt = f'{path}:{line}: "{cell}" could be {point} or {comma}.'
    if doubt:
        raise BadInput(f"{doubt} Leave out thousands separators, and give a fraction other than three decimals.")
    return "."


def _number(parse: Callable[[str, str], Decimal], cell: str, mark: str) -> Decimal | None:
    try:
        return parse(cell, mark)
    except ValueError:
        return None
