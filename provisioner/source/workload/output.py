"""Writes the tables file, and a summary with everything that limits its figures."""

import csv
import io
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from urllib.parse import urlencode

from provisioner.cost.fit import KEY_BYTES_LIMIT
from provisioner.cost.tables import as_cell
from provisioner.formats.columns import columns
from provisioner.formats.quantities import format_number, format_size
from provisioner.report.common import printable
from provisioner.source.workload.database import Measured, Measurement
from provisioner.source.workload.model import Layout, Name
from provisioner.source.workload.pairs import paired_share
from pubsub_policies.units import DAY, format_duration, format_list

_COLUMNS = [
    *("table", "changes_per_second", "change_bytes", "peak_per_second", "at_peak_per_second", "has_key"),
    *("largest_bytes", "key_bytes", "largest_key_bytes", "rows", "row_bytes", "rough_size", "measured_seconds"),
    *("connector", "events", "update_share", "paired_share", "envelope_bytes", "flat_bytes", "with_schema_bytes"),
    *("row_copies", "column_bytes", "note"),
]
_SHOWN = 10
_NAMED = 5


def as_csv(result: Measurement) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, _COLUMNS, lineterminator="\n")
    writer.writeheader()
    writer.writerows(_row(result, table) for table in result.tables)
    return text.getvalue()


def _row(result: Measurement, table: Measured) -> dict[str, object]:
    """A figure that is not known is left empty."""
    row: dict[str, object] = {"table": as_cell(str(table.name)), "rows": table.rows}
    row |= {"connector": result.connector.name, "events": result.events}
    row["measured_seconds"] = max(1, round(result.window.seconds))
    row["note"] = as_cell(table.problem or _doubt(table))
    if table.rate is not None:
        at_peak = table.rate
        if result.window.busiest:
            at_peak = result.window.busiest.get(table.name, 0)
        row["changes_per_second"] = _figure(table.rate)
        row["peak_per_second"] = _figure(_peak(result, table))
        row["at_peak_per_second"] = _figure(at_peak)
    if table.rate and table.rows is not None:
        row["update_share"] = _figure(min(1, table.counts.updates / table.counts.changes))
        row["paired_share"] = _figure(paired_share(table.counts, table.rate, table.rows, table.reuses_keys))
    if table.layout:
        row["has_key"] = "yes" if table.layout.key else "no"
    if sizes := table.sizes:
        row |= {"change_bytes": round(sizes.change), "row_bytes": round(sizes.snapshot_row)}
        row["largest_bytes"] = round(max(sizes.largest, sizes.change))
        row["rough_size"] = "yes" if _doubt(table) else "no"
        for shape, size in table.shapes.items():
            row[f"{shape.replace('-', '_')}_bytes"] = round(size)
        row["row_copies"] = _figure(sizes.row_copies)
        row["column_bytes"] = as_cell(urlencode({name: round(size) for name, size in sizes.columns.items()}))
        if sizes.key and sizes.largest_key:
            row |= {"key_bytes": round(sizes.key), "largest_key_bytes": round(sizes.largest_key)}
    return row


def _doubt(table: Measured) -> str:
    if table.rate and table.guessed:
        return "the sample found no row, so it is a guess from the column types"
    if table.rate and table.sizes and table.sizes.uncertain:
        return "the rows differ widely in size, and the sample could not tell which of them are updated"
    return ""


def _peak(result: Measurement, table: Measured) -> float:
    return max(table.rate or 0, result.window.tallies[table.name].peak)


def _figure(rate: float) -> str:
    return format_number(Decimal(rate), 5).replace(",", "")


def is_complete(result: Measurement) -> bool:
    """Tell whether `cost` has all that it needs for the monthly bill."""
    for table in result.tables:
        if table.rate is None:
            return False
        if table.rate and not table.sizes:
            return False
    return True


def summary(result: Measurement, path: Path) -> list[str]:
    active = [table for table in result.tables if table.rate]
    rate = sum(table.rate or 0 for table in active)
    peak = max(rate, sum(result.window.busiest.values()))
    lines = [
        f"In {_duration(result.window.seconds)}, {len(active):,} of {len(result.tables):,} tables changed: "
        f"{_number(rate)} changes a second, and {_number(peak)} at the peak."
    ]
    if active:
        lines += ["", *_busiest(result, active)]
    lines += ["", *(f"Note: {note}" for note in _notes(result)), ""]
    command = f"provisioner cost --tables {shlex.quote(str(path))} --connector {result.connector.name}"
    if result.events and result.events != next(iter(result.connector.shapes)):
        command += f" --events {result.events}"
    if not is_complete(result):
        lines += [f"Wrote {path}, with empty cells for what is missing. Fill them in or measure again, then run:"]
    elif active:
        lines += [f"Wrote {path}. To price it, run:"]
    else:
        return [
            *map(printable, lines),
            f"Wrote {path}. No table changed, so measure again while the database is in use.",
        ]
    return [printable(line) for line in [*lines, f"  {command}"]]


def _busiest(result: Measurement, active: Sequence[Measured]) -> list[str]:
    def bytes_per_second(table: Measured) -> float:
        if not table.sizes:
            return float("inf")
        return (table.rate or 0) * table.sizes.change

    rows = [["Table", "Changes/s", "Peak", "Change", "Bytes/s", "Key"]]
    for table in sorted(active, key=bytes_per_second, reverse=True)[:_SHOWN]:
        size = volume = "unknown"
        if table.sizes:
            size, volume = format_size(round(table.sizes.change)), format_size(Decimal(bytes_per_second(table)))
        key = "unknown"
        if table.layout:
            key = "yes" if table.layout.key else "none"
        rates = [_number(table.rate or 0), _number(_peak(result, table))]
        rows.append([printable(str(table.name)), *rates, size, volume, key])
    lines = columns(rows, right=range(1, 5))
    if len(active) > _SHOWN:
        lines.append(f"and {len(active) - _SHOWN:,} more")
    return lines


def _notes(result: Measurement) -> Iterator[str]:
    title = result.connector.title
    if result.connector.event_format == "debezium-json":
        yield f"Sizes are of {title}'s {result.events} events, under the settings that `provisioner config` prints."
    else:
        yield (
            f"{title}'s format is not published. Sizes assume a tab-separated line for each change: the table's name, "
            "the row as text and, for an update or delete, what the database logs of the old row."
        )
    yield from _window_notes(result)
    by_cause = defaultdict(list)
    for table in result.tables:
        if table.rate is None:
            by_cause["No rate", table.problem].append(table.name)
        elif table.problem:
            by_cause["No size", table.problem].append(table.name)
        elif doubt := _doubt(table):
            by_cause["A rough size", doubt].append(table.name)
    for (what, cause), names in by_cause.items():
        yield f"{what} for {_some(names)}: {cause.rstrip('.')}."
    if result.gone:
        yield f"Left out, having been dropped or renamed during the window: {_some(result.gone)}."
    if names := [table.name for table in result.tables if _cannot_be_published(table)]:
        yield (
            f"Rows of {_some(names)} are updated or deleted, and have no key. PostgreSQL refuses those statements "
            "once the table is published. Add a primary key, or set REPLICA IDENTITY FULL, before you start."
        )
    if result.connector.ordering_key == "row":
        yield from _key_notes(result)
    yield from result.caveats


def _cannot_be_published(table: Measured) -> bool:
    if not table.layout or table.layout.key or table.layout.logs_old_row:
        return False
    return table.counts.updates + table.counts.deletes > 0


def _window_notes(result: Measurement) -> Iterator[str]:
    window = result.window
    if window.seconds < DAY - window.interval:
        yield (
            f"A window of {_duration(window.seconds)} may have missed the peak, and its average may not be the "
            "month's. Measure over a day, or over a week to catch batch jobs."
        )
    if window.failure:
        yield f"The window ended early, because the counters could no longer be read: {window.failure.rstrip('.')}."
    if window.lost_seconds:
        lost = _duration(window.lost_seconds)
        yield f"The server restarted, or its counters were reset or off, so {lost} was left out."
    if names := [table.name for table in result.tables if window.tallies[table.name].lost_seconds and table.rate]:
        yield f"The counters of {_some(names)} were reset, so that interval was left out of the rate."


def _key_notes(result: Measurement) -> Iterator[str]:
    keyless, too_long, unbounded = [], [], []
    for table in result.tables:
        if table.layout and not table.layout.key and table.rate:
            keyless.append(table.name)
        if table.layout and table.sizes and table.sizes.largest_key:
            if table.sizes.largest_key > KEY_BYTES_LIMIT:
                too_long.append(table.name)
            elif _longest_key_values(table.layout) + table.sizes.largest_key > KEY_BYTES_LIMIT:
                unbounded.append(table.name)
    if keyless:
        fix = result.connector.keyless_fix.format(table=keyless[0])
        yield f"With no primary key, changes to {_some(keyless)} share one ordering key, limited to 1 MB/s. {fix}"
    if too_long:
        yield (
            f"Some rows of {_some(too_long)} have a key over Pub/Sub's limit of 1 KB for an ordering key, and "
            f"{result.connector.title} would stop at the first. Key the table by shorter columns."
        )
    if unbounded:
        yield (
            f"The key columns of {_some(unbounded)} allow a key over Pub/Sub's limit of 1 KB for an ordering key. "
            "No sampled row has one."
        )


def _longest_key_values(table: Layout) -> int:
    total = 0
    for column in table.key:
        if column.kind.varies and not column.allowed:
            total += column.longest or KEY_BYTES_LIMIT
    return total


def _some(names: Sequence[Name]) -> str:
    return format_list([str(name) for name in names], _NAMED)


def _number(value: float) -> str:
    return format_number(Decimal(value))


def _duration(seconds: float) -> str:
    return format_duration(max(1, round(seconds)))
