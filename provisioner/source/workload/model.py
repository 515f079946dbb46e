"""The counts, layouts and samples that every kind of database is read into."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import NamedTuple, Protocol

from provisioner.source.connection import QueryFailed
from provisioner.source.workload.kinds import Encoding, Kind

STATEMENT_SECONDS = 5
# At most this much is read of one table, whatever its size.
SAMPLE_BYTES = 16_000_000


class NotCounting(QueryFailed):
    """The server's counters have been turned off."""


class Name(NamedTuple):
    schema: str
    table: str

    def __str__(self) -> str:
        parts = []
        for part in self:
            if "." in part or part != part.strip():
                part = f'"{part}"'
            parts.append(part)
        return ".".join(parts)


class Counts(NamedTuple):
    changes: int = 0
    updates: int = 0
    deletes: int = 0
    # PostgreSQL writes an out-of-line value as chunks, and counts them.
    chunks: int = 0

    @property
    def inserts(self) -> int:
        return max(0, self.changes - self.updates - self.deletes)

    def plus(self, other: "Counts") -> "Counts":
        return Counts(*map(int.__add__, self, other))

    def minus(self, other: "Counts") -> "Counts":
        return Counts(*map(int.__sub__, self, other))


@dataclass(frozen=True)
class Reading:
    # The time is by the server's clock.
    seconds: float
    # This differs from the last reading's when the server restarted or its counters were reset.
    epoch: object
    # The keys are the server's own ids for tables and partitions. A partition has its table's name.
    counters: Mapping[object, tuple[Name, Counts]]


class SampledColumn(NamedTuple):
    name: str
    kind: Kind
    required: bool
    in_key: bool
    has_default: bool = False
    # Its type allows this many characters, or any number if this is None.
    longest: int | None = None
    # This holds an enum's values, joined by commas.
    allowed: str = ""


@dataclass
class Layout:
    """One table, as the server's catalogue describes it."""

    name: Name
    rows: int
    # This is true if the log holds the whole old row of an update or delete, and not only its key.
    logs_old_row: bool
    readable: bool
    columns: list[SampledColumn] = field(default_factory=list)
    # This says why the server keeps no counters for it, if so.
    not_counted: str = ""
    # This is true if the SQL that prepares the database for Debezium will make the log hold the whole old row.
    debezium_needs_old_row: bool = False

    @property
    def key(self) -> list[SampledColumn]:
        return [column for column in self.columns if column.in_key]


class Rows(NamedTuple):
    """Totals over some sampled rows. Sizes are of values alone, with no names or punctuation."""

    number: float = 0
    bytes: float = 0
    key_bytes: float = 0
    # These are the size of the values that are stored out of line, and the chunks that hold them.
    outside_bytes: float = 0
    chunks: float = 0
    largest: float = 0
    largest_key: float = 0
    columns: tuple[float, ...] = ()

    @property
    def average(self) -> float:
        return self.bytes / self.number

    def plus(self, other: "Rows") -> "Rows":
        return Rows(
            self.number + other.number,
            self.bytes + other.bytes,
            self.key_bytes + other.key_bytes,
            self.outside_bytes + other.outside_bytes,
            self.chunks + other.chunks,
            max(self.largest, other.largest),
            max(self.largest_key, other.largest_key),
            tuple(map(sum, zip_longest(self.columns, other.columns, fillvalue=0.0))),
        )


class Sample(NamedTuple):
    # These rows are from all over the table.
    stored: Rows
    # These are the rows of `stored` that were written during the window, where the server can tell.
    written: Rows
    # These rows are from the end of the table, and were written during the window.
    newest: Rows

    @classmethod
    def from_groups(cls, groups: Iterable[tuple[str, *tuple[float, ...]]]) -> "Sample":
        """Read a query's row for each of `older`, `written` and `newest`. Each column's total comes last."""
        found = {"older": Rows(), "written": Rows(), "newest": Rows()}
        for group, *totals in groups:
            number, key, outside, chunks, largest, largest_key, *columns = map(float, totals)
            found[group] = Rows(number, sum(columns), key, outside, chunks, largest, largest_key, tuple(columns))
        older, written, newest = found.values()
        return cls(older.plus(written), written, newest)


class CountedDatabase(Protocol):
    # This is `postgresql`, `mysql` or `mariadb`.
    product: str
    name: str

    def read_counters(self) -> Reading: ...

    def describe(self) -> dict[Name, Layout]: ...

    def sample(self, table: Name, rows: int, newest: int, encoding: Encoding) -> Sample:
        """Return totals over about `rows` rows, and up to `newest` new ones."""

    def highest_key(self, table: Layout) -> str | None:
        """Return a hash of the highest value in the first key column, or None if the table is empty."""

    def log_position(self) -> dict[str, object]:
        """Return the fields with which Debezium says where in this server's log a change is, at today's size."""

    def caveats(self) -> list[str]:
        """Say what is known to have made this run's counts inexact."""
