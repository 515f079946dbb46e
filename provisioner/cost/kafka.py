"""Works out the bill for one Kafka cluster that carries every stream, run three ways."""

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

# Google's sizing guide has one replica in each of three zones, at most half busy on average.
REPLICAS = 3
_HEADROOM = 2
_VCPU_WRITES = 20 * MB
_READS_PER_WRITE = 4
_MIN_VCPUS = 3
_DISK_GIB_PER_VCPU = 100
# A vCPU is 0.6 DCU, and each GiB 0.1. A broker has 4 GiB to a vCPU, and the smallest Connect cluster 1.
_BROKER_DCU, _CONNECT_DCU = ONE, Decimal("0.7")
_OTHER_ZONES = Decimal(REPLICAS - 1) / REPLICAS

# Self-managed brokers have the same vCPUs, as n2-standard-2 machines, and keep each replica whole on disk.
_MACHINE_VCPUS = 2
_DISK_SPARE = Decimal("1.2")
_MIN_BROKER_DISK_GIB = 100

# One unit of a Confluent Standard cluster carries this much.
_ECKU_IN, _ECKU_OUT = 25 * MB, 75 * MB

# A record in a batch has this much framing.
_RECORD_OVERHEAD = 30
# Nobody publishes what one vCPU of Kafka Connect moves, so this runs from a broker's rate down to a quarter of it.
_CONNECT_BYTES = (20 * MB, 10 * MB, 5 * MB)
# These are the best, a middling and the worst ratio of zstd. Debezium's envelope and key repeat in every
# record, so they shrink far more than a row's values. Both were fitted to its real events, 10 to 100 to a batch.
_ENVELOPE_RATIOS = (Decimal(30), Decimal(15), Decimal(8))
_ROW_RATIOS = (Decimal(8), Decimal(3), Decimal("1.5"))
# A schema makes the repeated part about this long, and makes it shrink this many times better.
_SCHEMA_BYTES, _SCHEMA_GAIN = 3000, 3
# Other connectors' formats are not published, so these are from synthetic rows.
_UNKNOWN_RATIOS = (Decimal("5.7"), Decimal("2.5"), Decimal("1.4"))


def _volume(stream: PricedStream, scenario: Scenario, names: frozenset[str] | None = None) -> tuple[Decimal, Decimal]:
    """Return the bytes a second of every table, or of those named, before and after compression."""
    tables = stream.carried(scenario, names)
    framing = (stream.attributes + _RECORD_OVERHEAD) / stream.batch_size
    raw = added(table.changes_per_second * (table.change_bytes + framing + (table.key_bytes or 0)) for table in tables)
    if stream.kafka_compression or not stream.envelope:
        return raw, raw / (stream.kafka_compression or scenario.pick(Doubt.COMPRESSION, *_UNKNOWN_RATIOS))
    repeated, gain = (_SCHEMA_BYTES, _SCHEMA_GAIN) if stream.events == "with-schema" else (stream.envelope, 1)
    rows = added(table.changes_per_second * (table.change_bytes - repeated).max(0) for table in tables)
    envelopes = (raw - rows) / gain / scenario.pick(Doubt.COMPRESSION, *_ENVELOPE_RATIOS)
    return raw, envelopes + rows / scenario.pick(Doubt.COMPRESSION, *_ROW_RATIOS)


def compression(stream: PricedStream, scenario: Scenario) -> Decimal:
    raw, packed = _volume(stream, scenario)
    return raw / packed


def cluster_region(streams: Sequence[PricedStream]) -> str:
    """The cluster is put in the region with the most traffic."""
    traffic: dict[str, Decimal] = defaultdict(Decimal)
    for stream in streams:
        traffic[stream.region] += stream.bytes_per_second
    return max(traffic, key=traffic.__getitem__)


class KafkaUsage:
    """Figures are compressed bytes a second, except for what Kafka Connect unpacks."""

    DOUBTS = (Doubt.SHARES, Doubt.SIZE, Doubt.COMPRESSION)

    def __init__(self, streams: Sequence[PricedStream], scenario: Scenario) -> None:
        self.region = cluster_region(streams)
        self.written = self.read = self.peak_written = self.peak_read = self.stored = self.work = ZERO
        self.transfers = Transfers()
        # The keys are the kinds of delivery that need Kafka Connect.
        self.connected: dict[str, Decimal] = defaultdict(Decimal)
        self.proxied = ""
        for stream in streams:
            self._add(stream, scenario)

    def _add(self, stream: PricedStream, scenario: Scenario) -> None:
        volumes = {}
        for names in {None, *(subscription.tables for subscription in stream.subscriptions)}:
            volumes[names] = (*_volume(stream, scenario, names), _volume(stream.at_peak, scenario, names)[1])
        written = peak_written = read = peak_read = ZERO
        if stream.publishes:
            _, written, peak_written = volumes[None]
            self.transfers.add(stream.region, self.region, written)
            if stream.connector and stream.connector.needs_kafka_proxy:
                self.proxied = stream.connector.title
        for subscription in stream.subscriptions:
            # Kafka has no filters, so a consumer reads all of its tables.
            raw, average, peak = volumes[subscription.tables]
            read += average
            peak_read += peak
            self.transfers.add(self.region, subscription.location or stream.region, average)
            if subscription.delivery != "pull":
                self.connected[subscription.delivery] += raw
        self.written += written
        self.read += read
        self.peak_written += peak_written
        self.peak_read += peak_read
        self.stored += written * stream.longest_retention
        self.work += max(_work(peak_written, peak_read), _HEADROOM * _work(written, read))


def _work(written: Decimal, read: Decimal) -> Decimal:
    return written * REPLICAS + (read + written * (REPLICAS - 1)) / _READS_PER_WRITE


class KafkaBills:
    """The three bills for that usage, at a multiple of its rates."""

    def __init__(self, usage: KafkaUsage, prices: Prices, terms: Terms, scenario: Scenario, scale: Decimal) -> None:
        self._usage, self._prices, self._terms, self._scenario, self._scale = usage, prices, terms, scenario, scale
        self._vcpus = max(_MIN_VCPUS, math.ceil(usage.work * scale / _VCPU_WRITES))
        self._written, self._read = self._gib(usage.written), self._gib(usage.read)
        self._stored = usage.stored * scale / GIB

    def all(self) -> dict[str, list[Line]]:
        common = [*self._usage.transfers.lines(self._prices, self._scale), *self._connect()]
        proxy = []
        if self._usage.proxied:
            proxy.append(Line(f"Proxy for {self._usage.proxied}", ONE, self._price("network.proxy")))
        return {
            MANAGED: [*self._managed(), *self._zones(), *proxy, *common],
            SELF_MANAGED: [*self._self_managed(), *self._zones(), *common],
            CONFLUENT: [*self._confluent(), *proxy, *common],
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
        units = max(1, math.ceil(max(usage.peak_written / _ECKU_IN, usage.peak_read / _ECKU_OUT) * self._scale))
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
        if self._terms.kafka_reads == "leader":
            yield Line("Reads from other zones", self._read * _OTHER_ZONES, price)

    def _connect(self) -> Iterator[Line]:
        """Kafka delivers nothing by itself. Google's Connect service prices this for all three options."""
        connected = self._usage.connected
        if not connected:
            return
        speed = self._scenario.pick(Doubt.PRICES, *_CONNECT_BYTES)
        needed = added(connected.values()) * self._scale * _HEADROOM / speed
        vcpus = max(_MIN_VCPUS, math.ceil(needed))
        hours = vcpus * _CONNECT_DCU * MONTH_HOURS
        yield Line("Kafka Connect", hours, self._price("connect.compute"), f"{vcpus:,} vCPUs")
        if "bigquery" in connected:
            yield Line("Writes to BigQuery", self._gib(connected["bigquery"]), self._price("connect.bigquery"))
