"""Describes what is priced. Rates are monthly averages, sizes are bytes and times are seconds."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal

from provisioner.connectors import Connector
from provisioner.cost.doubts import Doubt, Scenario
from pubsub_policies.retention import effective_retention
from pubsub_policies.units import DAY

ZERO, ONE = Decimal(0), Decimal(1)

NO_WORKLOAD, IDLE = "its spec has no workload", "none of its tables changed while they were measured"
Delivery = Literal["pull", "push", "bigquery", "cloud_storage"]

PUBSUB, MANAGED, SELF_MANAGED, CONFLUENT = "pubsub", "managed-kafka", "self-managed-kafka", "confluent-cloud"
DATASTREAM = "datastream"
LABOUR = "Labour"
TITLES = {
    PUBSUB: "Pub/Sub",
    MANAGED: "Google's managed Kafka",
    SELF_MANAGED: "Self-managed Kafka",
    CONFLUENT: "Confluent Cloud",
    DATASTREAM: "Datastream",
}
KAFKAS = (MANAGED, SELF_MANAGED, CONFLUENT)


def added(numbers: Iterable[Decimal]) -> Decimal:
    return sum(numbers, ZERO)


@dataclass(frozen=True, slots=True)
class TableLoad:
    """One table's changes, with the fields of a tables file. With no name, it is a whole stream."""

    name: str
    changes_per_second: Decimal
    change_bytes: Decimal
    largest_bytes: int = 0
    peak_per_second: Decimal | None = None
    at_peak_per_second: Decimal | None = None
    has_key: bool | None = None
    key_bytes: Decimal | None = None
    largest_key_bytes: int = 0
    rows: int | None = None
    row_bytes: Decimal | None = None
    connector: str | None = None
    events: str | None = None
    measured_seconds: int | None = None
    rough_size: bool = False
    update_share: Decimal = ONE
    paired_share: Decimal = ZERO
    envelope_bytes: Decimal | None = None
    flat_bytes: Decimal | None = None
    with_schema_bytes: Decimal | None = None
    column_bytes: str = ""
    row_copies: Decimal = ONE
    # This is true while `change_bytes` is a row's size alone, before the connector's envelope is added.
    row_only: bool = False
    # A sample shows how many messages share a request, and how much the minimum on a request adds to each.
    per_request: float | None = None
    padding_bytes: float | None = None

    @property
    def bytes_per_second(self) -> Decimal:
        return self.changes_per_second * self.change_bytes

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
    # A message is delivered this many times. It is None where a filter passes an unknown share of them.
    matches: Decimal | None = ONE
    # This is a region or "internet". None stands for the stream's own region.
    location: str | None = None
    # None stands for every table.
    tables: frozenset[str] | None = None
    retains_acked: bool = False
    # This is true where BigQuery spreads each message over a row's columns.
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
    why_unpriced: str = NO_WORKLOAD
    # This says why its tables file cannot be used, if it cannot.
    file_problem: str = ""
    table_count: int | None = None
    # These tables have a topic each. There are none where all tables share one topic.
    topic_tables: tuple[str, ...] = ()
    excluded_columns: Mapping[str, list[str]] = field(default_factory=dict)
    topic_path: str = ""
    # A stream that subscribes to someone else's topic does not publish.
    publishes: bool = True
    has_outside_readers: bool = False
    snapshot_rows: int | None = None
    batch_size: int = 1
    # This says why the batch size that was given is not the one used.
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
    # Google has raised these quotas for the project. Each is for one second.
    quotas: Mapping[str, Decimal] = field(default_factory=dict)

    @cached_property
    def active(self) -> tuple[TableLoad, ...]:
        """An idle table is not active, and counts only in the first snapshot."""
        return tuple(table for table in self.tables if table.changes_per_second)

    @cached_property
    def changes_per_second(self) -> Decimal:
        return added(table.changes_per_second for table in self.active)

    @cached_property
    def bytes_per_second(self) -> Decimal:
        return added(table.bytes_per_second for table in self.active)

    @property
    def average_change(self) -> Decimal:
        return self.bytes_per_second / self.changes_per_second

    @cached_property
    def largest_change(self) -> Decimal:
        """This is the average size in the table whose changes are largest."""
        return max(table.change_bytes for table in self.active)

    @property
    def largest_single(self) -> Decimal:
        """This is the largest change that was seen, or else the largest average."""
        return max(self.largest_change, Decimal(max(table.largest_bytes for table in self.tables)))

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
        """The connector sends this many bytes for a change before any of its columns."""
        return self.connector.least_change_bytes(self.events) if self.connector else 0

    @cached_property
    def undersized(self) -> list[TableLoad]:
        """A size that is less than the connector can send is probably that of a row."""
        return [table for table in self.active if table.change_bytes < self.envelope]

    @cached_property
    def missing(self) -> list[str]:
        """These tables have a topic, and no row in the workload's file."""
        listed = {table.name for table in self.tables}
        return [name for name in self.topic_tables if name not in listed] if self.lists_tables else []

    @cached_property
    def doubts(self) -> set[Doubt]:
        """These doubts arise for some streams only."""
        doubts = set()
        if self.undersized or any(table.rough_size for table in self.active):
            doubts.add(Doubt.SIZE)
        for subscription in self.subscriptions:
            if subscription.matches is None:
                doubts.add(Doubt.MATCHES)
            if subscription.tables and not self.lists_tables:
                doubts.add(Doubt.SHARES)
        return doubts

    @property
    def why_unbatched(self) -> str | None:
        """Say why a message must hold a single change, if it must."""
        if self.connector and not self.connector.batches:
            return f"{self.connector.title} sends one change in each message"
        for subscription in self.subscriptions:
            if subscription.maps_columns:
                return f"subscription {subscription.name} writes each message to BigQuery as one row"
        return None

    @property
    def can_batch(self) -> bool:
        return not self.why_unbatched and not self.keyed_by_row

    @cached_property
    def at_peak(self) -> "PricedStream":
        """This is the stream while it is busiest. Its tables do not all reach their own peaks then."""
        tables = []
        for table in self.active:
            measured = table.peak_per_second if table.at_peak_per_second is None else table.at_peak_per_second
            factor = max(self.peak_factor, (measured or ZERO) / table.changes_per_second)
            tables.append(table if factor == 1 else table.faster(factor))
        return replace(self, tables=tuple(tables))

    @property
    def longest_retention(self) -> int:
        return max(map(self.keeps, self.subscriptions), default=max(DAY, self.topic_retention))

    def with_readers(self, **changes: Any) -> "PricedStream":
        return replace(self, subscriptions=tuple(replace(reader, **changes) for reader in self.subscriptions))

    def keeps(self, subscription: PricedSubscription) -> int:
        """Return how long a change waits for that subscription before it is dropped."""
        return effective_retention(subscription.retention, self.topic_retention)

    def carried(self, scenario: Scenario, names: frozenset[str] | None = None) -> list[TableLoad]:
        """Return the active tables, or those named, at the rates and sizes of that scenario."""
        tables = list(self.active) if names is None else self._named(scenario, names)
        if Doubt.SIZE in scenario.cheap | scenario.dear:
            return [self._sized(table, scenario) for table in tables]
        return tables

    def _sized(self, table: TableLoad, scenario: Scenario) -> TableLoad:
        size = least = most = table.change_bytes
        if table.rough_size:
            least, most = size.min(self.envelope or 1), size.max(table.largest_bytes)
        if size < self.envelope:
            most += self.envelope
        return replace(table, change_bytes=scenario.pick(Doubt.SIZE, least, size, most))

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


@dataclass(frozen=True)
class Terms:
    """The terms of the whole comparison, however many streams are in it."""

    commitment: Literal["none", "1y", "3y"] = "none"
    # Kafka's consumers read from the replica in their own zone, or from the leader.
    kafka_reads: Literal["local", "leader"] = "local"
    own_lines: tuple[OwnLine, ...] = ()
