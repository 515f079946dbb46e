"""What every database is read into."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from provisioner.source.connection import QueryFailed
from provisioner.source.workload.kinds import Encoding, Kind

STATEMENT_SECONDS = 5
# The most that is read of one table, whatever its size.
SAMPLE_BYTES = 16_000_000


class NotCounting(QueryFailed):
    """The server's counters have been turned off."""


class Name(NamedTuple):
    schema: str
    table: str

    def __str__(self) -> str:
        return ".".join(f'"{part}"' if "." in part or part != part.strip() else part for part in self)


class Counts(NamedTuple):
    changes: int = 0
    updates: int = 0
    deletes: int = 0
    # Pieces of out-of-line values that were written. Only PostgreSQL has them.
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
    # By the server's clock.
    seconds: float
    # Differs from the last reading's when the server restarted or its counters were reset.
    epoch: object
    # By the server's own id for each table or partition. A partition has its table's name.
    counters: Mapping[object, tuple[Name, Counts]]


class SampledColumn(NamedTuple):
    name: str
    kind: Kind
    required: bool
    in_key: bool
    has_default: bool = False
    # A decimal's places. None where each value has its own.
    scale: int | None = None
    # The most characters that its type allows. None where there is no limit.
    longest: int | None = None
    # An enum's values, joined by commas.
    allowed: str = ""


@dataclass
class Layout:
    """One table, as the server's catalogue describes it."""

    name: Name
    rows: int
    # Whether the log holds the whole old row for an update or delete, or only its key.
    logs_old_row: bool
    readable: bool
    columns: list[SampledColumn] = field(default_factory=list)
    # Why the server keeps no counters for it, if so.
    not_counted: str = ""

    @property
    def key(self) -> list[SampledColumn]:
        return [column for column in self.columns if column.in_key]


class Rows(NamedTuple):
    """Totals over some sampled rows. Sizes are of values alone, with no names or punctuation."""

    number: float = 0
    bytes: float = 0
    key_bytes: float = 0
    # Values stored out of line: their size, how many they are, and the chunks that hold them.
    outside_bytes: float = 0
    outside_values: float = 0
    chunks: float = 0
    largest: float = 0
    largest_key: float = 0

    def plus(self, other: "Rows") -> "Rows":
        return Rows(
            *map(float.__add__, map(float, self[:-2]), map(float, other[:-2])), *map(max, self[-2:], other[-2:])
        )


class Sample(NamedTuple):
    # From all over the table.
    stored: Rows
    # Those of `stored` that were written during the window, where the server can tell.
    written: Rows
    # Rows from the end of the table that were written during the window.
    newest: Rows

    @classmethod
    def from_groups(cls, groups: Iterable[tuple[str, *tuple[float, ...]]]) -> "Sample":
        """From a query's totals for each of `older`, `written` and `newest`."""
        found = {group: Rows(*map(float, totals)) for group, *totals in groups}
        older, written, newest = (found.get(group, Rows()) for group in ("older", "written", "newest"))
        return cls(older.plus(written), written, newest)


class CountedDatabase(Protocol):
    # `postgresql`, `mysql` or `mariadb`.
    product: str
    name: str

    def read_counters(self) -> Reading: ...

    def describe(self) -> dict[Name, Layout]: ...

    def sample(self, table: Name, rows: int, newest: int, encoding: Encoding) -> Sample:
        """Totals over about `rows` rows, and up to `newest` new ones."""

    def log_position(self) -> dict[str, object]:
        """The fields with which Debezium says where in this server's log a change is, with values of today's size."""

    def caveats(self) -> list[str]:
        """What is known to have made this run's counts inexact."""
