"""Writes the query that weighs some of a MySQL table's rows. It returns totals, so no value leaves the server."""

from collections.abc import Iterator
from dataclasses import dataclass

from provisioner.source.mysql.sql import quoted
from provisioner.source.workload import kinds
from provisioner.source.workload.kinds import Encoding
from provisioner.source.workload.model import SAMPLE_BYTES, Layout, SampledColumn

# MySQL has no TABLESAMPLE, so a sample is runs of this many rows, spread evenly over the key's range.
_RUN = 100

_KINDS = {
    **dict.fromkeys(["tinyint", "smallint", "mediumint", "int", "bigint", "year"], kinds.INTEGER),
    **dict.fromkeys(["float", "double"], kinds.FLOAT),
    **dict.fromkeys(
        ["binary", "varbinary", "tinyblob", "blob", "mediumblob", "longblob", "bit", "vector"], kinds.BYTES
    ),
    **dict.fromkeys(["enum", "set"], kinds.ENUM),
    **dict.fromkeys(["geometry", "linestring", "polygon", "geomcollection", "geometrycollection"], kinds.GEOMETRY),
    **dict.fromkeys(["multipoint", "multilinestring", "multipolygon"], kinds.GEOMETRY),
    "point": kinds.POINT,
    "decimal": kinds.DECIMAL,
    "json": kinds.JSON,
    "date": kinds.DATE,
    "time": kinds.TIME,
}


@dataclass
class MySQLTable:
    layout: Layout
    # This is the server's rough figure, used only to bound the sample.
    stored_row_bytes: int
    first_key_column: str | None
    key_is_integer: bool = False
    # The server sets this column to the time of each write.
    written_at: str | None = None

    def add(self, column: SampledColumn, extra: str) -> None:
        self.layout.columns.append(column)
        if column.name == self.first_key_column:
            self.key_is_integer = column.kind is kinds.INTEGER
        if "on update" in extra:
            self.written_at = column.name


def column(
    name: str,
    type_name: str,
    definition: str,
    required: int,
    in_key: int,
    default: int,
    scale: int,
    longest: int | None,
) -> SampledColumn:
    kind = _KINDS.get(type_name, kinds.STRING)
    if type_name == "datetime":
        kind = kinds.timestamp(int(scale))
    elif type_name == "timestamp":
        kind = kinds.zoned_timestamp(int(scale))
    allowed = definition.partition("(")[2].rstrip(")").replace("'", "") if kind is kinds.ENUM else ""
    return SampledColumn(name, kind, bool(required), bool(in_key), bool(default), longest, allowed)


def query(table: MySQLTable, rows: int, newest: int, since: int, encoding: Encoding) -> str:
    """Every part has a LIMIT and follows the primary key, so none reads more rows than it weighs."""
    rows = max(1, min(rows, SAMPLE_BYTES // max(table.stored_row_bytes, 1)))
    aliases = kinds.column_aliases(len(table.layout.columns))
    sizes = [
        f"{_size(column, encoding)} AS {alias}" for column, alias in zip(table.layout.columns, aliases, strict=True)
    ]
    key = kinds.sum_sql([_size(column, encoding) for column in table.layout.key])
    name = quoted(*table.layout.name)
    # Without the table's name, ORDER BY would take a column called c0 or part for the total of that name.
    first_key = table.first_key_column and f"{name}.{quoted(table.first_key_column)}"
    rest = f"{', '.join(sizes)}, {key} AS key_size FROM {name}"
    part = "'older'"
    if table.written_at:
        part = f"if({quoted(table.written_at)} >= from_unixtime({since}), 'written', 'older')"
    parts = [f"(SELECT {part} AS part, {rest} {run})" for run in _runs(table, name, first_key, rows)]
    if newest and table.key_is_integer:
        parts.append(f"(SELECT 'newest', {rest} ORDER BY {first_key} DESC LIMIT {min(newest, rows)})")
    totals = ["count(*), sum(key_size), 0, 0", f"max({kinds.sum_sql(aliases)}), max(key_size)"]
    totals += [f"sum({alias})" for alias in aliases]
    return f"SELECT part, {', '.join(totals)} FROM ({' UNION ALL '.join(parts)}) AS s GROUP BY part"


def highest_key(table: Layout) -> str:
    return f"SELECT sha2(max({quoted(table.key[0].name)}), 256) FROM {quoted(*table.name)}"


def _runs(table: MySQLTable, name: str, key: str | None, rows: int) -> Iterator[str]:
    if not key or rows < 2 * _RUN:
        yield f"LIMIT {rows}"
        return
    if not table.key_is_integer:
        yield f"ORDER BY {key} LIMIT {rows // 2}"
        yield f"ORDER BY {key} DESC LIMIT {rows // 2}"
        return
    count = rows // _RUN
    edges = [
        f"(SELECT floor(min({key}) + (1.0 + max({key}) - min({key})) * {at} / {count}) FROM {name})"
        for at in range(count + 1)
    ]
    for at in range(count):
        yield f"WHERE {key} >= {edges[at]} AND {key} < {edges[at + 1]} ORDER BY {key} LIMIT {_RUN}"


def _size(column: SampledColumn, encoding: Encoding) -> str:
    value = quoted(column.name)
    if encoding == "text":
        return f"coalesce(length({value}), 0)"
    return f"if({value} IS NULL, 4, {_json_size(value, column)} + {column.kind.wrapper_bytes})"


def _json_size(value: str, column: SampledColumn) -> str:
    match column.kind.measure:
        case "fixed":
            return str(column.kind.typical_bytes)
        case "number":
            return f"length({value})"
        case "string" | "array":
            return _string_size(f"convert({value} USING utf8mb4)")
        case "document":
            # MySQL prints JSON with spaces that the binary log does not hold.
            return _string_size(f"""replace(replace(convert({value} USING utf8mb4), '": ', '":'), ', ', ',')""")
        case "bytes":
            return kinds.base64_sql(f"length({value})")
        case "decimal":
            return f"length({value}) + 2"


def _string_size(text: str) -> str:
    wide = f"length(convert({text} USING utf16)) DIV 2 - char_length({text})"
    return f"length(json_quote({text})) + {kinds.WIDE_CHARACTER_EXTRA} * ({wide})"
