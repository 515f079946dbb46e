"""Sizes Debezium's JSON around a row's values. It builds an event with no values in it, and weighs that."""

import functools
import json
from collections.abc import Mapping, Sequence

from provisioner.connectors.debezium import NO_KEY, TABLE_FIELD
from provisioner.source.workload.kinds import Encoding
from provisioner.source.workload.model import Layout, Name, SampledColumn

_NULL = len("null")
_MILLISECONDS, _MICROSECONDS, _NANOSECONDS = 10**12, 10**15, 10**18
_TIMES = {"ts_ms": _MILLISECONDS, "ts_us": _MICROSECONDS, "ts_ns": _NANOSECONDS}
_SNAPSHOT_VALUES = "true,first,first_in_data_collection,last_in_data_collection,last,false,incremental"
_STRUCT_FIELDS = {
    "io.debezium.data.VariableScaleDecimal": {"scale": 0, "value": ""},
    "io.debezium.data.geometry.Geometry": {"wkb": "", "srid": 0},
    "io.debezium.data.geometry.Point": {"x": 0, "y": 0, "wkb": "", "srid": 0},
}
# Debezium attaches a sentence or two of documentation to each of those structs.
_STRUCT_DOC_BYTES = 24


class DebeziumEvents:
    """Given the bytes of a row's values, each method returns the bytes that Debezium sends for them."""

    encoding: Encoding = "json"
    # On our settings, Debezium selects an out-of-line value again when an update leaves it out of the log.
    sends_unchanged_values = True

    def __init__(self, events: str, product: str, database: str, position: Mapping[str, object]) -> None:
        self._events = events
        self._envelopes: dict[Name, int] = {}
        self._product = product
        # The topic prefix is the user's choice, so the database's name stands in for it.
        self._prefix = database
        self._source = {"version": "3.6.3.Final", "connector": product, "name": database, "snapshot": "false"}
        self._position = {"db": database, **_TIMES, **position}

    def has_old_row(self, table: Layout) -> bool:
        """A database is often measured before it is prepared, so this looks ahead to the set-up's SQL."""
        return table.logs_old_row or table.debezium_needs_old_row

    def column(self, column: SampledColumn, value: float) -> float:
        return _name_bytes(column.name) + 2 + value

    def insert(self, table: Layout, new: float) -> float:
        return self._event(table, None, new)

    def update(self, table: Layout, new: float) -> float:
        return self._event(table, new if self.has_old_row(table) else None, new)

    def delete(self, table: Layout, old: float, key: float) -> float:
        if not self.has_old_row(table):
            old = key + sum(_blank_bytes(column) for column in table.columns if not column.in_key)
        return self._event(table, old, None)

    def key(self, table: Layout, values: float) -> float:
        if not table.key:
            return len(NO_KEY)
        routed = {TABLE_FIELD: f"{self._prefix}.{table.name}"}
        return _names_bytes(table.key) + values + _bytes(routed) - 1

    def _event(self, table: Layout, before: float | None, after: float | None) -> float:
        names = _names_bytes(table.columns)
        if self._events == "flat":
            added: dict[str, object] = {
                "__deleted": "false",
                "__op": "u",
                "__ts_ns": _NANOSECONDS,
                "__source_ts_ms": _MILLISECONDS,
            }
            added["__position"] = self._position.get("lsn") or self._position["pos"]
            if "row" in self._position:
                added["__row"] = 0
            return names + (after or before or 0) + _bytes(added) - 1
        rows = sum(names + values - _NULL for values in (before, after) if values is not None)
        if table.name not in self._envelopes:
            self._envelopes[table.name] = self._envelope(table)
        return self._envelopes[table.name] + rows

    def _envelope(self, table: Layout) -> int:
        source = {**self._source, **self._position, "table": table.name.table}
        if self._product == "postgresql":
            source["schema"] = table.name.schema
        envelope = {"before": None, "after": None, "source": source, "transaction": None, "op": "c", **_TIMES}
        if self._events == "with-schema":
            return _bytes({"schema": self._schema(table, source), "payload": envelope})
        return _bytes(envelope)

    def _schema(self, table: Layout, source: Mapping[str, object]) -> dict[str, object]:
        name = f"{self._prefix}.{table.name}"
        row = _struct([_column_schema(column) for column in table.columns], f"{name}.Value")
        origin = _fields(source)
        origin[3] |= {"name": "io.debezium.data.Enum", "version": 1, "default": "false"}
        origin[3]["parameters"] = {"allowed": _SNAPSHOT_VALUES}
        transaction = _fields({"id": "", "total_order": 0, "data_collection_order": 0})
        fields = [
            row | {"field": "before"},
            row | {"field": "after"},
            _struct(origin, f"io.debezium.connector.{self._product}.Source") | {"version": 1, "field": "source"},
            _struct(transaction, "event.block") | {"version": 1, "field": "transaction"},
            *_fields({"op": "", **_TIMES}),
        ]
        return _struct(fields, f"{name}.Envelope") | {"version": 2}


def _struct(fields: Sequence[object], name: str) -> dict[str, object]:
    return {"type": "struct", "fields": fields, "optional": True, "name": name}


def _fields(example: Mapping[str, object]) -> list[dict[str, object]]:
    fields: list[dict[str, object]] = []
    for name, value in example.items():
        field_type = "int64" if isinstance(value, int) else "string"
        fields.append({"type": field_type, "optional": value is None, "field": name})
    return fields


def _column_schema(column: SampledColumn) -> dict[str, object]:
    kind = column.kind
    schema: dict[str, object] = {"type": kind.connect_type, "optional": not column.required, "field": column.name}
    if kind.logical_name:
        schema |= {"name": kind.logical_name, "version": 1}
    if kind.connect_type == "struct":
        schema |= {"fields": _fields(_STRUCT_FIELDS[kind.logical_name]), "doc": "x" * _STRUCT_DOC_BYTES}
    elif kind.connect_type == "array":
        schema["items"] = {"type": "string", "optional": True}
    elif kind.measure == "decimal":
        schema["parameters"] = {"scale": "2", "connect.decimal.precision": "12"}
    elif column.allowed:
        schema["parameters"] = {"allowed": column.allowed}
    if column.has_default:
        schema["default"] = "x" * (kind.typical_bytes - 2) if kind.measure == "fixed" else "xx"
    return schema


def _blank_bytes(column: SampledColumn) -> int:
    """A deleted row's column that the log does not hold is null if it may be, and otherwise its type's zero."""
    if column.required and column.kind.measure == "fixed" and column.kind.connect_type == "string":
        return column.kind.typical_bytes
    return 2 if column.required else _NULL


def _names_bytes(columns: Sequence[SampledColumn]) -> int:
    """Size a JSON object's braces, names, colons and commas."""
    return 1 + sum(_name_bytes(column.name) + 2 for column in columns)


@functools.lru_cache(maxsize=4096)
def _name_bytes(name: str) -> int:
    return _bytes(name)


def _bytes(value: object) -> int:
    return len(json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode())
