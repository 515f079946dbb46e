"""The bill for one Kafka cluster that carries every stream, run three ways."""

import functools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal

from provisioner.cost.bill import MONTH, MONTH_HOURS, Line
from provisioner.cost.doubts import Doubt, Scenario
from provisioner.cost.model import CONFLUENT, MANAGED, ONE, SELF_MANAGED, ZERO, PricedStream, Terms, added
from provisioner.cost.prices import Price, Prices
from provisioner.cost.transfer import Transfers
from provisioner.formats.quantities import GIB, MB

# Google's sizing guide: one replica in each of three zones, at most half busy on average.
REPLICAS = 3
_HEADROOM = 2
_VCPU_WRITES = 20 * MB
_READS_PER_WRITE = 4
_MIN_VCPUS = 3
_DISK_GIB_PER_VCPU = 100
# A vCPU is 0.6 DCU, and each GiB 0.1. A broker has 4 GiB to a vCPU, and the smallest Connect cluster 1.
_BROKER_DCU, _CONNECT_DCU = ONE, Decimal("0.7")
_OTHER_ZONES = Decimal(REPLICAS - 1) / REPLICAS

# One's own brokers: the same vCPUs in equal n2-standard-2 units per zone, each replica whole on disk.
_MACHINE_VCPUS = 2
_DISK_SPARE = Decimal("1.2")
_MIN_BROKER_DISK_GIB = 100

# What one unit of a Confluent Standard cluster carries.
_ECKU_IN, _ECKU_OUT = 25 * MB, 75 * MB

# Kafka's default limit on a record, about.
RECORD_LIMIT = MB
# Framing and a short key, for a record in a batch.
RECORD_OVERHEAD = 30
# What one vCPU of Kafka Connect moves. Nobody publishes this, so it is from a broker's rate down to a quarter of it.
_CONNECT_BYTES = (20 * MB, 10 * MB, 5 * MB)
# The best, a middling and the worst ratio that snappy, lz4 and zstd gave on synthetic change events, 10 or 100 to a
# batch. The more an event repeats, as an envelope and a schema do, the better it compresses.
_RATIOS = (Decimal("5.7"), Decimal("2.5"), Decimal("1.4"))
_RATIOS_BY_SHAPE = {
    "with-schema": (Decimal("19.2"), Decimal("9.7"), Decimal("6.4")),
    "flat": (Decimal("2.6"), Decimal("1.8"), Decimal("1.4")),
}


def compression(stream: PricedStream, scenario: Scenario) -> Decimal:
    return stream.kafka_compression or scenario.pick(
        Doubt.COMPRESSION, *_RATIOS_BY_SHAPE.get(stream.events or "", _RATIOS)
    )


def cluster_region(streams: Sequence[PricedStream]) -> str:
    """The one with the most traffic."""
    traffic: dict[str, Decimal] = defaultdict(Decimal)
    for stream in streams:
        traffic[stream.region] += stream.bytes_per_second
    return max(traffic, key=traffic.__getitem__)


class KafkaUsage:
    """Bytes a second as they are on the wire, so compressed, except for what Kafka Connect unpacks."""

    DOUBTS = (Doubt.SHARES, Doubt.SIZE, Doubt.ROUGH, Doubt.COMPRESSION)

    def __init__(self, streams: Sequence[PricedStream], scenario: Scenario) -> None:
        self.region = cluster_region(streams)
        self.written = self.read = self.peak_written = self.peak_read = self.stored = self.work = ZERO
        self.transfers = Transfers()
        # By the kind of delivery that needs Kafka Connect.
        self.connected: dict[str, Decimal] = defaultdict(Decimal)
        self.proxied = [one.connector.title for one in streams if one.connector and one.connector.needs_kafka_proxy]
        for stream in streams:
            self._add(stream, scenario)

    def _add(self, stream: PricedStream, scenario: Scenario) -> None:
        ratio = compression(stream, scenario)
        framing = (stream.attributes + RECORD_OVERHEAD) / stream.batch_size

        @functools.cache
        def rates(names: frozenset[str] | None) -> tuple[Decimal, Decimal]:
            """On average and at the peak."""
            sized = [
                (one, one.change_bytes + framing + (one.key_bytes or 0)) for one in stream.carried(scenario, names)
            ]
            average = added(table.changes_per_second * size for table, size in sized)
            return average / ratio, added(stream.peak(table) * size for table, size in sized) / ratio

        written, peak_written = rates(None)
        read = peak_read = ZERO
        self.transfers.add(stream.region, self.region, written)
        for subscription in stream.subscriptions:
            # Kafka has no filters, so a consumer reads all of its tables.
            average, peak = rates(subscription.tables)
            read += average
            peak_read += peak
            self.transfers.add(self.region, subscription.location or stream.region, average)
            if subscription.delivery != "pull":
                self.connected[subscription.delivery] += average * ratio
        self.written += written
        self.read += read
        self.peak_written += peak_written
        self.peak_read += peak_read
        self.stored += written * max(map(stream.keeps, stream.subscriptions))
        self.work += max(_work(peak_written, peak_read), _HEADROOM * _work(written, read))


def _work(written: Decimal, read: Decimal) -> Decimal:
    return written * REPLICAS + (read + written * (REPLICAS - 1)) / _READS_PER_WRITE


class KafkaBills:
    """That usage at a multiple of its rates."""

    def __init__(self, usage: KafkaUsage, prices: Prices, terms: Terms, scenario: Scenario, scale: Decimal) -> None:
        self._usage, self._prices, self._terms, self._scenario, self._scale = usage, prices, terms, scenario, scale
        self._vcpus = max(_MIN_VCPUS, math.ceil(usage.work * scale / _VCPU_WRITES))
        self._written, self._read = self._gib(usage.written), self._gib(usage.read)
        self._stored = usage.stored * scale / GIB

    def all(self) -> dict[str, list[Line]]:
        common = [*self._usage.transfers.lines(self._prices, self._scale), *self._connect()]
        return {
            MANAGED: [*self._managed(), *self._zones(), *self._proxy(), *common],
            SELF_MANAGED: [*self._self_managed(), *self._zones(), *common],
            CONFLUENT: [*self._confluent(), *self._proxy(), *common],
        }

    def _price(self, name: str) -> Price:
        return self._prices[name].at(self._usage.region)

    def _gib(self, bytes_per_second: Decimal) -> Decimal:
        return bytes_per_second * self._scale * MONTH / GIB

    def _managed(self) -> Iterator[Line]:
        compute, vcpus = self._price("managed_kafka.compute"), self._vcpus
        if self._terms.commitment != "none":
            compute = compute.less(self._prices[f"managed_kafka.discount_{self._terms.commitment}"])
        yield Line("Compute", vcpus * _BROKER_DCU * MONTH_HOURS, compute, f"{vcpus:,} vCPUs")
        yield Line("Local storage", Decimal(vcpus * _DISK_GIB_PER_VCPU), self._price("managed_kafka.local_storage"))
        yield Line("Long-term storage", self._stored, self._price("managed_kafka.long_term_storage"))
        link = "Private Service Connect"
        yield Line(f"{link} endpoints", Decimal(REPLICAS * MONTH_HOURS), self._price("network.endpoint"))
        yield Line(f"{link} traffic", self._written + self._read, self._price("network.private_traffic"))

    def _self_managed(self) -> Iterator[Line]:
        machines = REPLICAS * math.ceil(self._vcpus / Decimal(REPLICAS * _MACHINE_VCPUS))
        term = "sustained" if self._terms.commitment == "none" else self._terms.commitment
        machine = self._price("compute.n2_standard_2").less(self._prices[f"compute.discount_{term}"])
        yield Line("Brokers", Decimal(machines * MONTH_HOURS), machine, f"{machines:,} n2-standard-2")
        disk = REPLICAS * max(Decimal(_MIN_BROKER_DISK_GIB), self._stored * _DISK_SPARE)
        yield Line("Standard disks", disk, self._price("compute.disk"))

    def _confluent(self) -> Iterator[Line]:
        usage = self._usage
        units = math.ceil(max(usage.peak_written / _ECKU_IN, usage.peak_read / _ECKU_OUT) * self._scale)
        capacity = self._price("confluent.capacity")
        yield Line("Standard cluster", Decimal(units * MONTH_HOURS), capacity, f"{units:,} eCKU")
        yield Line("Data in", self._written, self._price("confluent.traffic"))
        yield Line("Data out", self._read, self._price("confluent.traffic"))
        yield Line("Storage", self._stored, self._price("confluent.storage"))
        yield Line("Network to Confluent", self._written + self._read, self._price("network.confluent"))

    def _zones(self) -> Iterator[Line]:
        """A client shares a zone with one leader in three."""
        price = self._price("transfer.inter_zone")
        yield Line("Replication between zones", self._written * (REPLICAS - 1), price)
        yield Line("Producers to other zones", self._written * _OTHER_ZONES, price)
        reads = self._terms.kafka_reads or self._scenario.pick(Doubt.ZONES, "local", "local", "leader")
        yield Line("Reads from other zones", self._read * _OTHER_ZONES if reads == "leader" else ZERO, price)

    def _proxy(self) -> Iterator[Line]:
        if self._usage.proxied:
            yield Line(f"Proxy for {self._usage.proxied[0]}", ONE, self._price("network.proxy"))

    def _connect(self) -> Iterator[Line]:
        """Kafka delivers nothing by itself. Google's Connect service prices this for all three options."""
        connected = self._usage.connected
        if not connected:
            return
        needed = (
            added(connected.values()) * self._scale * _HEADROOM / self._scenario.pick(Doubt.CONNECT, *_CONNECT_BYTES)
        )
        vcpus = max(_MIN_VCPUS, math.ceil(needed))
        hours = vcpus * _CONNECT_DCU * MONTH_HOURS
        yield Line("Kafka Connect", hours, self._price("connect.compute"), f"{vcpus:,} vCPUs")
        if "bigquery" in connected:
            yield Line("Writes to BigQuery", self._gib(connected["bigquery"]), self._price("connect.bigquery"))
