"""What is priced. Rates are monthly averages, sizes are bytes and times are seconds."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from typing import Literal

from provisioner.connectors import Connector
from provisioner.cost.doubts import Doubt, Scenario
from pubsub_policies.retention import effective_retention
from pubsub_policies.units import DAY

ZERO, ONE = Decimal(0), Decimal(1)

Delivery = Literal["pull", "push", "bigquery", "cloud_storage"]

PUBSUB, MANAGED, SELF_MANAGED, CONFLUENT = "pubsub", "managed-kafka", "self-managed-kafka", "confluent-cloud"
TITLES = {
    PUBSUB: "Pub/Sub",
    MANAGED: "Google's managed Kafka",
    SELF_MANAGED: "Self-managed Kafka or Redpanda",
    CONFLUENT: "Confluent Cloud",
}
KAFKAS = (MANAGED, SELF_MANAGED, CONFLUENT)


def added(numbers: Iterable[Decimal]) -> Decimal:
    return sum(numbers, ZERO)


@dataclass(frozen=True, slots=True)
class TableLoad:
    """One table's changes. Without a name, it is the whole stream's, over tables that were not listed."""

    name: str
    changes_per_second: Decimal
    change_bytes: Decimal
    # Known only from a sample.
    largest_bytes: int = 0
    # None where it was not measured.
    peak_per_second: Decimal | None = None
    has_key: bool | None = None
    # The average and the longest ordering key, where each row has its own.
    key_bytes: Decimal | None = None
    largest_key_bytes: int = 0
    # The first snapshot sends each row once, in an event of this size.
    rows: int | None = None
    row_bytes: Decimal | None = None
    # What the sizes were measured for.
    connector: str | None = None
    events: str | None = None
    # Its rate while the whole stream was busiest. Tables do not all peak at once.
    at_peak_per_second: Decimal | None = None
    # The time that the rate was measured over.
    measured_seconds: int | None = None
    # Whether the average size could be anything up to `largest_bytes`.
    rough_size: bool = False

    def faster(self, factor: Decimal) -> "TableLoad":
        return replace(
            self,
            changes_per_second=self.changes_per_second * factor,
            peak_per_second=self.peak_per_second and self.peak_per_second * factor,
            at_peak_per_second=self.at_peak_per_second and self.at_peak_per_second * factor,
        )


@dataclass(frozen=True)
class PricedSubscription:
    """One key of a spec's subscriptions, with all the tables that it is made for."""

    name: str
    delivery: Delivery = "pull"
    exactly_once: bool = True
    retention: int = DAY
    # Deliveries for each message: under 1 with a filter, over 1 with redeliveries. None: a filter passes some share.
    matches: Decimal | None = ONE
    # A region, or "internet". None is the stream's own region.
    location: str | None = None
    # None: every table.
    tables: frozenset[str] | None = None
    retains_acked: bool = False
    # BigQuery spreads each message over a row's columns.
    maps_columns: bool = False

    def share(self, scenario: Scenario) -> Decimal:
        return scenario.pick(Doubt.MATCHES, ZERO, ONE, ONE) if self.matches is None else self.matches


@dataclass(frozen=True)
class PricedStream:
    """One migration's topics, subscriptions and traffic. Without tables it cannot be priced."""

    name: str = "workload"
    project: str = ""
    region: str = "us-central1"
    connector: Connector | None = None
    events: str | None = None
    tables: tuple[TableLoad, ...] = ()
    # Whether it has none because those that were measured had no changes.
    idle: bool = False
    table_count: int | None = None
    # The tables that have a topic each. Empty where all share one.
    topic_tables: tuple[str, ...] = ()
    snapshot_rows: int | None = None
    batch_size: int = 1
    # Why the batch size that was given is not the one used.
    batch_problem: str = ""
    messages_per_request: Decimal | int | None = None
    messages_per_pull: int | None = None
    # Where these two are None, the connector decides.
    attribute_bytes: Decimal | None = None
    ordering_key: Literal["table", "row"] | None = None
    peak_factor: Decimal = ONE
    subscriptions: tuple[PricedSubscription, ...] = (PricedSubscription("reader"),)
    topic_retention: int = 0
    outage: int = 0
    kafka_compression: Decimal | None = None
    # Quotas that Google has raised for the project, per second.
    quotas: Mapping[str, Decimal] = field(default_factory=dict)

    @cached_property
    def active(self) -> tuple[TableLoad, ...]:
        """The tables that have changes. An idle one counts only in the first snapshot."""
        return tuple(table for table in self.tables if table.changes_per_second)

    @cached_property
    def changes_per_second(self) -> Decimal:
        return added(table.changes_per_second for table in self.active)

    @cached_property
    def bytes_per_second(self) -> Decimal:
        return added(table.changes_per_second * table.change_bytes for table in self.active)

    @cached_property
    def largest_change(self) -> Decimal:
        """The average size in the table whose changes are largest."""
        return max(table.change_bytes for table in self.active)

    @property
    def largest_single(self) -> Decimal:
        """The largest change that was seen, or else the largest average."""
        return max(self.largest_change, Decimal(max(table.largest_bytes for table in self.tables)))

    @property
    def why_unpriced(self) -> str:
        return "none of its tables changed while they were measured" if self.idle else "its spec has no workload"

    @property
    def lists_tables(self) -> bool:
        return bool(self.tables[0].name)

    @cached_property
    def keyed_by_row(self) -> bool:
        return (self.ordering_key or (self.connector and self.connector.ordering_key)) == "row"

    @cached_property
    def attributes(self) -> Decimal:
        if self.attribute_bytes is not None:
            return self.attribute_bytes
        return Decimal(self.connector.attribute_bytes(self.events) if self.connector else 0)

    @cached_property
    def envelope(self) -> int:
        """What the connector sends for a change before any of its columns."""
        return self.connector.least_change_bytes(self.events) if self.connector else 0

    @cached_property
    def largest_envelope(self) -> int:
        """Unless the events are named, the connector may be running on its own defaults, which are the heaviest."""
        if self.events or not self.connector:
            return self.envelope
        return max(map(self.connector.least_change_bytes, self.connector.shapes), default=self.envelope)

    @cached_property
    def undersized(self) -> tuple[TableLoad, ...]:
        return tuple(filter(self._is_undersized, self.active))

    def _is_undersized(self, table: TableLoad) -> bool:
        """Whether its size was typed, and is less than the connector can send."""
        return table.change_bytes < self.envelope and not table.connector

    @cached_property
    def missing(self) -> list[str]:
        """The tables that have a topic, and no row in the workload's file."""
        listed = {table.name for table in self.tables}
        return [name for name in self.topic_tables if name not in listed] if self.lists_tables else []

    @cached_property
    def rough(self) -> tuple[TableLoad, ...]:
        return tuple(table for table in self.active if table.rough_size)

    @property
    def why_unbatched(self) -> str | None:
        """Why a message must hold a single change, if it must."""
        if self.connector and not self.connector.batches:
            return f"{self.connector.title} sends one change in each message"
        mapped = [reader.name for reader in self.subscriptions if reader.maps_columns]
        return f"subscription {mapped[0]} writes each message to BigQuery as one row" if mapped else None

    @property
    def can_batch(self) -> bool:
        return not self.why_unbatched and not self.keyed_by_row

    def own_peak(self, table: TableLoad) -> Decimal:
        return max(table.peak_per_second or ZERO, table.changes_per_second * self.peak_factor)

    def peak(self, table: TableLoad) -> Decimal:
        """The table's part of the whole stream's peak."""
        if table.at_peak_per_second is None:
            return self.own_peak(table)
        return max(table.at_peak_per_second, table.changes_per_second * self.peak_factor)

    def keeps(self, subscription: PricedSubscription) -> int:
        """Return how long a change waits for that subscription before it is dropped."""
        return effective_retention(subscription.retention, self.topic_retention)

    def carried(self, scenario: Scenario, names: frozenset[str] | None = None) -> list[TableLoad]:
        """The active tables, or those named, at the rates and sizes of that scenario."""
        tables = list(self.active) if names is None else self._named(scenario, names)
        return [self._sized(table, scenario) for table in tables] if self.rough or self.undersized else tables

    def _sized(self, table: TableLoad, scenario: Scenario) -> TableLoad:
        size = table.change_bytes
        if table.rough_size:
            size = scenario.pick(Doubt.ROUGH, size.min(self.envelope or 1), size, size.max(table.largest_bytes))
        if Doubt.SIZE in scenario.dear and self._is_undersized(table):
            # At worst, what was given is the row alone.
            size += self.largest_envelope
        return table if size == table.change_bytes else replace(table, change_bytes=size)

    def _named(self, scenario: Scenario, names: frozenset[str]) -> list[TableLoad]:
        if self.lists_tables:
            return [self._by_name[name] for name in sorted(names) if name in self._by_name]
        share = scenario.pick(Doubt.SHARES, ZERO, Decimal(len(names)) / len(self.topic_tables), ONE)
        return [table.faster(share) for table in self.active if share]

    @cached_property
    def _by_name(self) -> dict[str, TableLoad]:
        return {table.name: table for table in self.active}


@dataclass(frozen=True)
class OwnLine:
    """A monthly amount that a user adds to some options."""

    options: tuple[str, ...]
    name: str
    low: Decimal
    high: Decimal


LABOUR = "Labour"


@dataclass(frozen=True)
class Terms:
    """What holds for the whole comparison, however many streams are in it."""

    commitment: Literal["none", "1y", "3y"] = "none"
    # Where Kafka's consumers read: the replica in their own zone, or the leader. None: not known.
    kafka_reads: Literal["local", "leader"] | None = None
    own_lines: tuple[OwnLine, ...] = ()
