"""Turns the sizes in a tables file into those that a stream will send."""

from dataclasses import replace
from decimal import Decimal
from urllib.parse import parse_qsl

from provisioner.cost.model import ONE, PricedStream, TableLoad

# JSON adds about this much to a row of a few columns, in names, quotes and a longer envelope than the least.
_COLUMN_NAMES_BYTES = 100
# A tab-separated line adds the operation and the table's name.
_LINE_BYTES = 25


def as_sent(table: TableLoad, stream: PricedStream) -> TableLoad:
    if table.row_only:
        size = table.change_bytes + row_overhead(stream)
        # An update may carry the old row too, and a value may be longer as text than as it is stored.
        largest = max(table.largest_bytes, round(size + 2 * table.change_bytes))
        return replace(table, change_bytes=size, row_bytes=size, largest_bytes=largest, rough_size=True, row_only=False)
    if table.connector and stream.connector and stream.connector.shapes:
        table = as_events(table, stream, stream.events or "envelope")
    return _without_columns(table, stream)


def row_overhead(stream: PricedStream) -> int:
    """Return what the connector typically adds to a row's values."""
    return stream.envelope + _COLUMN_NAMES_BYTES if stream.envelope else _LINE_BYTES


def as_events(table: TableLoad, stream: PricedStream, shape: str) -> TableLoad:
    """Size a table for another shape of Debezium's events. `measure` writes every shape's size."""
    now = table.events or ("envelope" if table.connector else stream.events or "envelope")
    if now == shape or not stream.connector:
        return table
    least = Decimal(stream.connector.least_change_bytes(shape))
    measured = getattr(table, f"{shape.replace('-', '_')}_bytes")
    step = least - stream.connector.least_change_bytes(now)
    if measured and table.change_bytes:
        step = measured - table.change_bytes
    table = replace(_resized(table, step, least), events=shape)
    if measured:
        return table
    return replace(table, rough_size=True, largest_bytes=max(table.largest_bytes, round(2 * table.change_bytes)))


def _without_columns(table: TableLoad, stream: PricedStream) -> TableLoad:
    excluded = stream.excluded_columns.get(table.name)
    if not excluded or not table.column_bytes:
        return table
    columns = {name: int(size) for name, size in parse_qsl(table.column_bytes)}
    saved = Decimal(sum(columns.get(name, 0) for name in excluded))
    if max(columns, key=columns.__getitem__) in excluded:
        # The largest change probably owed its size to this column, and the next largest is not known.
        table = replace(table, largest_bytes=0)
    copies = table.row_copies
    return replace(
        _resized(table, -saved * (ONE if stream.events == "flat" else copies), Decimal(stream.envelope or 1)),
        envelope_bytes=table.envelope_bytes and table.envelope_bytes - saved * copies,
        flat_bytes=table.flat_bytes and table.flat_bytes - saved,
    )


def _resized(table: TableLoad, step: Decimal, least: Decimal) -> TableLoad:
    size = max(least, table.change_bytes + step)
    row = table.row_bytes
    if row and table.change_bytes:
        row *= size / table.change_bytes
    elif row:
        row = max(least, row + step)
    largest = table.largest_bytes and round(max(size, table.largest_bytes + step))
    return replace(table, change_bytes=size, row_bytes=row, largest_bytes=largest, padding_bytes=None)
