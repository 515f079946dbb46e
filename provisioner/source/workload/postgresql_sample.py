"""Writes the query that weighs some of a PostgreSQL table's rows. It returns totals, so no value leaves the server."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from provisioner.source.postgresql.sql import quoted
from provisioner.source.workload import kinds
from provisioner.source.workload.kinds import Encoding, Kind
from provisioner.source.workload.model import SAMPLE_BYTES, Layout, Name, SampledColumn

_PAGE_BYTES = 8192
_CHUNK_BYTES = 1996
# Rows on one page are alike, so a sample takes a few rows from each of many pages.
_ROWS_PER_PAGE = 4
_LAST_PAGES = 50
_NARROW_CHARACTERS = r"E'[\\u0001-\\uFFFF]+'"

_BY_NAME = {
    **dict.fromkeys(["int2", "int4", "int8", "oid"], kinds.INTEGER),
    **dict.fromkeys(["float4", "float8"], kinds.FLOAT),
    **dict.fromkeys(["json", "jsonb", "hstore"], kinds.JSON),
    **dict.fromkeys(["xml", "ltree", "tsvector", "macaddr", "macaddr8", "isbn"], kinds.STRING),
    **dict.fromkeys(["geometry", "geography"], kinds.GEOMETRY),
    **dict.fromkeys(["vector", "halfvec", "sparsevec"], Kind("number", 8000, "array")),
    **dict.fromkeys(["bit", "varbit"], Kind("fixed", 6, "bytes", "io.debezium.data.Bits")),
    "bool": kinds.BOOLEAN,
    "uuid": kinds.UUID,
    "bytea": kinds.BYTES,
    "money": kinds.DECIMAL,
    "point": kinds.POINT,
    "date": kinds.DATE,
    "time": kinds.TIME,
    "timetz": kinds.ZONED_TIME,
    "interval": kinds.INTERVAL,
    "timestamptz": kinds.zoned_timestamp(6),
}
# The keys are the values of pg_type.typcategory for strings, network addresses, ranges, enums and arrays.
_BY_CATEGORY = {"S": kinds.STRING, "I": kinds.STRING, "R": kinds.STRING, "E": kinds.ENUM, "A": kinds.ARRAY}


class Storage(NamedTuple):
    """A table that holds rows itself, or one partition."""

    oid: int
    name: Name
    readable: bool
    rows: int
    heap_bytes: int
    outside_bytes: int


def column(
    name: str, type_name: str, category: str, modifier: int, required: bool, in_key: bool, default: bool, allowed: str
) -> SampledColumn | None:
    """Return None for a type that Debezium leaves out, such as a composite."""
    kind = _BY_NAME.get(type_name) or _BY_CATEGORY.get(category)
    longest = None
    if type_name == "timestamp":
        kind = kinds.timestamp(6 if modifier < 0 else modifier)
    elif type_name == "numeric" and modifier < 0:
        kind = kinds.ANY_SCALE_DECIMAL
    elif type_name == "numeric":
        kind = kinds.DECIMAL
    elif type_name in ("varchar", "bpchar") and modifier >= 0:
        longest = modifier - 4
    if kind is None:
        return None
    return SampledColumn(name, kind, required, in_key, default, longest, allowed)


@dataclass(frozen=True)
class SampleQuery:
    layout: Layout
    # The one that took the most inserts is first.
    partitions: Sequence[Storage]
    version: int
    first_transaction: int
    encoding: Encoding

    def text(self, rows: int, newest: int) -> str:
        """Reads a bounded number of pages. LIMIT would not do: it takes the table's oldest rows."""
        busiest, sizes = self.partitions[0], self._sizes()
        # ONLY keeps out the tables that inherit from this one, which are measured on their own.
        table = quoted(*self.layout.name)
        if busiest.name == self.layout.name:
            table = f"ONLY {table}"
        written = f"age(xmin) BETWEEN 0 AND age('{self.first_transaction % 2**32}'::xid)"
        pages, kept = _shares(self.partitions, rows // _ROWS_PER_PAGE, rows)
        parts = [
            f"SELECT CASE WHEN {written} THEN 'written' ELSE 'older' END, {sizes} "
            f"FROM {table} TABLESAMPLE SYSTEM ({100 * pages}) WHERE random() < {kept}"
        ]
        # Before version 14, a range of pages is found by reading them all.
        if newest and busiest.readable and self.version >= 14:
            end = busiest.heap_bytes // _PAGE_BYTES
            _, kept = _shares([busiest], _LAST_PAGES, rows)
            parts.append(
                f"SELECT 'newest', {sizes} FROM ONLY {quoted(*busiest.name)} WHERE {written} AND random() < {kept} "
                f"AND ctid >= '({max(0, end - _LAST_PAGES)},0)' AND ctid < '({end + 1},0)'"
            )
        aliases = kinds.column_aliases(len(self.layout.columns))
        totals = ["count(*), sum(key), sum(outside), sum(chunks)", f"max({kinds.sum_sql(aliases)}), max(key)"]
        totals += [f"sum({alias})" for alias in aliases]
        names = ", ".join(["part", "key", "outside", "chunks", *aliases])
        # OFFSET keeps the planner from working out a value's size once for each total.
        return f"SELECT part, {', '.join(totals)} FROM ({' UNION ALL '.join(parts)} OFFSET 0) AS s ({names}) GROUP BY 1"

    def _sizes(self) -> str:
        outside, chunks = [], []
        # Debezium selects an out-of-line value again if the log lacks it, so only other connectors need these.
        if self.encoding == "text" and any(partition.outside_bytes for partition in self.partitions):
            for column in self.layout.columns:
                if column.kind.measure != "fixed":
                    stored = f"pg_column_size({quoted(column.name)})"
                    outside.append(self._if_outside(column, self._size(column)))
                    chunks.append(self._if_outside(column, f"{stored} / {_CHUNK_BYTES} + 1"))
        key = kinds.sum_sql([self._size(column) for column in self.layout.key])
        return ", ".join([key, kinds.sum_sql(outside), kinds.sum_sql(chunks), *map(self._size, self.layout.columns)])

    def _if_outside(self, column: SampledColumn, then: str) -> str:
        value = quoted(column.name)
        if self.version >= 17:
            return f"CASE WHEN pg_column_toast_chunk_id({value}) IS NOT NULL THEN {then} ELSE 0 END"
        return f"CASE WHEN pg_column_size({value}) > {_CHUNK_BYTES} THEN {then} ELSE 0 END"

    def _size(self, column: SampledColumn) -> str:
        value = quoted(column.name)
        if self.encoding == "text":
            return f"octet_length(concat({value}))"
        size = _json_size(value, column)
        if column.kind.wrapper_bytes:
            size = f"{size} + {column.kind.wrapper_bytes}"
        if column.required:
            return size
        return f"CASE WHEN {value} IS NULL THEN 4 ELSE {size} END"


def _shares(partitions: Sequence[Storage], pages: int, rows: int) -> tuple[float, float]:
    """Return the share of the table that so many pages are, and the share of their rows to weigh."""
    heap = sum(partition.heap_bytes for partition in partitions)
    read = min(1, pages * _PAGE_BYTES / max(heap, 1))
    rows_read = read * sum(partition.rows for partition in partitions)
    bytes_read = read * (heap + sum(partition.outside_bytes for partition in partitions))
    return read, min(1, rows / max(rows_read, 1), SAMPLE_BYTES / max(bytes_read, 1))


def _json_size(value: str, column: SampledColumn) -> str:
    match column.kind.measure:
        case "fixed":
            return str(column.kind.typical_bytes)
        case "number":
            return f"octet_length(concat({value}))"
        case "string" | "document":
            # Unlike a cast to text, concat keeps the padding of a char(n).
            text = f"concat({value})"
            wide = f"""length(regexp_replace({text} COLLATE "C", {_NARROW_CHARACTERS}, '', 'g'))"""
            return f"octet_length(to_json({text})::text) + {kinds.WIDE_CHARACTER_EXTRA} * {wide}"
        case "array":
            return f"octet_length(to_json({value})::text)"
        case "bytes" if column.kind is kinds.GEOMETRY:
            return kinds.base64_sql(f"octet_length(concat({value})) / 2")
        case "bytes":
            return kinds.base64_sql(f"octet_length({value})")
        case "decimal":
            return f"octet_length({value}::numeric::text) + 2"


def highest_key(table: Layout) -> str:
    return f"SELECT md5(max({quoted(table.key[0].name)})::text) FROM {quoted(*table.name)}"
