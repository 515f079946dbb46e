"""From a table's sampled rows and its mix of operations to the size of its average change."""

from dataclasses import dataclass

from provisioner.source.workload.debezium_events import DebeziumEvents
from provisioner.source.workload.kinds import Encoding
from provisioner.source.workload.model import Counts, Layout, Rows, Sample, SampledColumn

# Fewer rows than this say less about the window's changes than the whole sample does.
_ENOUGH_ROWS = 20
# A table is uneven when its largest row is this many times its average.
_UNEVEN = 2
# The most that an unseen text, document or array is assumed to hold on average.
_LARGE_VALUE = 2000


class TabSeparatedEvents:
    """A line of the operation, the table, and the row as text. An update or delete adds what the log has of the old."""

    encoding: Encoding = "text"
    unchanged_value_bytes = 0

    def insert(self, table: Layout, new: float) -> float:
        return len(f"I\t{table.name}\n".encode()) + len(table.columns) + new

    def update(self, table: Layout, new: float) -> float:
        return self.insert(table, new) + (len(table.columns) + new if table.logs_old_row else 0)

    def delete(self, table: Layout, old: float, key: float) -> float:
        return self.insert(table, old if table.logs_old_row else key)


Events = DebeziumEvents | TabSeparatedEvents


@dataclass(frozen=True)
class Sizes:
    change: float
    snapshot_row: float
    largest: float
    # Whether the size rests on which rows are updated, and the sample could not tell.
    uncertain: bool
    # None where the connector orders by table.
    key: float | None = None
    largest_key: float | None = None


def guess(table: Layout) -> Sample:
    """One made-up row, for a table that has none to sample."""

    def largest(column: SampledColumn) -> int:
        if column.kind.varies and not column.allowed:
            return max(typical(column), min(column.longest or _LARGE_VALUE, _LARGE_VALUE))
        return typical(column)

    def typical(column: SampledColumn) -> int:
        return min(column.kind.typical_bytes, column.longest + 2) if column.longest else column.kind.typical_bytes

    size, key = sum(map(typical, table.columns)), sum(map(typical, table.key))
    return Sample(Rows(1, size, key, largest=sum(map(largest, table.columns)), largest_key=key), Rows(), Rows())


def weigh(table: Layout, counts: Counts, sample: Sample, events: Events) -> Sizes:
    stored = sample.stored if sample.stored.number else sample.newest
    most_of_table = stored.number >= table.rows / 2
    updated = sample.written if sample.written.number >= (1 if most_of_table else _ENOUGH_ROWS) else stored
    inserted = sample.newest if sample.newest.number else updated
    # A table whose rows all come and go in the window, such as a queue, deletes what it inserts.
    deleted = inserted if counts.inserts >= table.rows else stored

    snapshot_row = events.insert(table, stored.bytes / stored.number)
    total = (
        counts.inserts * events.insert(table, inserted.bytes / inserted.number)
        + counts.updates * events.update(table, _bytes_in_update(table, counts, inserted, updated, events))
        + counts.deletes * events.delete(table, deleted.bytes / deleted.number, deleted.key_bytes / deleted.number)
    )
    operations = counts.inserts + counts.updates + counts.deletes
    change = total / operations if operations else snapshot_row
    seen = stored.plus(sample.newest)
    largest = (events.update if counts.updates else events.insert)(table, seen.largest)
    uncertain = (
        updated is stored
        and counts.updates > operations / 2
        and stored.largest > _UNEVEN * stored.bytes / stored.number
    )
    if isinstance(events, TabSeparatedEvents):
        return Sizes(change, snapshot_row, largest, uncertain)
    key = events.key(table, seen.key_bytes / seen.number)
    return Sizes(change, snapshot_row, largest, uncertain, key, events.key(table, seen.largest_key))


def _bytes_in_update(table: Layout, counts: Counts, inserted: Rows, updated: Rows, events: Events) -> float:
    """PostgreSQL leaves an unchanged out-of-line value out of the log. The chunks written say how often that was."""
    if table.logs_old_row or not updated.chunks or not counts.updates:
        return updated.bytes / updated.number
    chunks_by_updates = counts.chunks - counts.inserts * inserted.chunks / inserted.number
    rewritten = min(1, max(0, chunks_by_updates / (counts.updates * updated.chunks / updated.number)))
    saved = updated.outside_bytes - updated.outside_values * events.unchanged_value_bytes
    return (updated.bytes - (1 - rewritten) * saved) / updated.number
