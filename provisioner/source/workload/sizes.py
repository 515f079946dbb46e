"""Works out the size of a table's average change, from its sampled rows and its mix of operations."""

from dataclasses import dataclass

from provisioner.source.workload.debezium_events import DebeziumEvents
from provisioner.source.workload.kinds import Encoding
from provisioner.source.workload.model import Counts, Layout, Rows, Sample, SampledColumn

# Fewer rows than this say less about the window's changes than the whole sample does.
_ENOUGH_ROWS = 20
# A table is uneven when its largest row is this many times its average.
_UNEVEN = 2
# An unseen text, document or array is assumed to hold at most this much on average.
_LARGE_VALUE = 2000


class TabSeparatedEvents:
    """A line holds the operation, the table, and the row as text. An update adds what the log has of the old row."""

    encoding: Encoding = "text"
    sends_unchanged_values = False

    def has_old_row(self, table: Layout) -> bool:
        return table.logs_old_row

    def column(self, column: SampledColumn, value: float) -> float:
        return 1 + value

    def insert(self, table: Layout, new: float) -> float:
        return len(f"I\t{table.name}\n".encode()) + len(table.columns) + new

    def update(self, table: Layout, new: float) -> float:
        if table.logs_old_row:
            return self.insert(table, new) + len(table.columns) + new
        return self.insert(table, new)

    def delete(self, table: Layout, old: float, key: float) -> float:
        return self.insert(table, old if table.logs_old_row else key)


Events = DebeziumEvents | TabSeparatedEvents


@dataclass
class Sizes:
    change: float
    snapshot_row: float
    largest: float
    # This is true if the size rests on which rows are updated, and the sample could not tell.
    uncertain: bool
    # Each column adds this much to the average change, for each copy of the row that the change holds.
    columns: dict[str, float]
    row_copies: float
    # These are None where the connector orders by table.
    key: float | None = None
    largest_key: float | None = None


def guess(table: Layout) -> Sample:
    """Make up one row, for a table that has none to sample."""
    typical, largest, key = [], 0, 0
    for column in table.columns:
        size = column.kind.typical_bytes
        if column.longest:
            size = min(size, column.longest + 2)
        typical.append(size)
        if column.in_key:
            key += size
        if column.kind.varies and not column.allowed:
            size = max(size, min(column.longest or _LARGE_VALUE, _LARGE_VALUE))
        largest += size
    return Sample(Rows(1, sum(typical), key, largest=largest, largest_key=key, columns=tuple(typical)), Rows(), Rows())


def weigh(table: Layout, counts: Counts, sample: Sample, events: Events) -> Sizes:
    stored, inserted, updated, deleted = _typical_rows(table, counts, sample)
    if not counts.inserts + counts.updates + counts.deletes:
        # An idle table is sized by what the first snapshot sends of it.
        counts, inserted = Counts(changes=1), stored
    operations = counts.inserts + counts.updates + counts.deletes
    in_update = _bytes_in_update(table, counts, inserted, updated, events)
    total = (
        counts.inserts * events.insert(table, inserted.average)
        + counts.updates * events.update(table, in_update)
        + counts.deletes * events.delete(table, deleted.average, deleted.key_bytes / deleted.number)
    )

    # Each sample counts once for every change that holds a row like its own.
    weights = [(inserted, float(counts.inserts)), (updated, counts.updates * in_update / (updated.average or 1))]
    row_copies = 1.0
    if events.has_old_row(table):
        weights.append((deleted, counts.deletes))
        row_copies += counts.updates / operations
    columns = {}
    for index, column in enumerate(table.columns):
        values = sum(weight * rows.columns[index] / rows.number for rows, weight in weights)
        columns[column.name] = events.column(column, values / operations)

    seen = stored.plus(sample.newest)
    largest = events.insert(table, seen.largest)
    if counts.updates:
        largest = events.update(table, seen.largest)
    uncertain = updated is stored and counts.updates > operations / 2 and stored.largest > _UNEVEN * stored.average
    sizes = Sizes(total / operations, events.insert(table, stored.average), largest, uncertain, columns, row_copies)
    if isinstance(events, DebeziumEvents):
        sizes.key = events.key(table, seen.key_bytes / seen.number)
        sizes.largest_key = events.key(table, seen.largest_key)
    return sizes


def _typical_rows(table: Layout, counts: Counts, sample: Sample) -> tuple[Rows, Rows, Rows, Rows]:
    """Choose the sampled rows that are most like those stored, inserted, updated and deleted."""
    stored = sample.stored
    if not stored.number:
        stored = sample.newest
    updated = stored
    most_of_table = stored.number >= table.rows / 2
    if sample.written.number >= _ENOUGH_ROWS or (sample.written.number and most_of_table):
        updated = sample.written
    inserted = sample.newest
    if not inserted.number:
        inserted = updated
    # A table whose rows all come and go in the window, such as a queue, deletes what it inserts.
    if counts.inserts >= table.rows:
        return stored, inserted, updated, inserted
    return stored, inserted, updated, stored


def _bytes_in_update(table: Layout, counts: Counts, inserted: Rows, updated: Rows, events: Events) -> float:
    """PostgreSQL leaves an unchanged out-of-line value out of the log. The chunks written say how often that was."""
    logs_every_value = events.sends_unchanged_values or table.logs_old_row
    if logs_every_value or not updated.chunks or not counts.updates:
        return updated.average
    chunks_by_updates = counts.chunks - counts.inserts * inserted.chunks / inserted.number
    chunks_if_all_rewritten = counts.updates * updated.chunks / updated.number
    rewritten = min(1, max(0, chunks_by_updates / chunks_if_all_rewritten))
    return (updated.bytes - (1 - rewritten) * updated.outside_bytes) / updated.number
