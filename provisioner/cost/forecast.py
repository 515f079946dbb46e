"""The whole comparison: each option's bill, the verdict, where it would change, and what could be saved."""

from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from functools import cached_property

from provisioner.cost.bill import dollars, total
from provisioner.cost.breakeven import Crossing, crossings
from provisioner.cost.doubts import ends
from provisioner.cost.model import ONE, PUBSUB, added
from provisioner.cost.pricing import Pricing
from provisioner.cost.savings import Saving, savings
from provisioner.cost.verdict import CostVerdict
from provisioner.formats.quantities import KB
from provisioner.formats.records import MAX_RECORD_BYTES
from pubsub_policies.findings import Finding, Status

# The break-even is sought from 1 kB/s, which Pub/Sub carries for next to nothing, up to this many changes a second.
HIGHEST_RATE = 10_000_000
# These fail on the inputs, whichever system carries the changes.
_NOT_LIMITS = {"outage", "workload"}


class Forecast:
    """A scale is a multiple of every table's rate."""

    def __init__(self, pricing: Pricing, fit: Sequence[Finding], unpriced: Sequence[str] = ()) -> None:
        self.pricing, self.streams = pricing, pricing.streams
        # Migrations that have no workload, and so are in no figure.
        self.unpriced = unpriced
        self.broken_limits = [one for one in fit if one.status == "fail" and one.rule not in _NOT_LIMITS]
        self.largest_record = max(stream.largest_single for stream in self.streams)
        # No hosted Kafka is known to take a change that is too large for Pub/Sub.
        self.nothing_fits = bool(self.broken_limits) and self.largest_record > MAX_RECORD_BYTES
        self.rate = added(stream.changes_per_second for stream in self.streams)
        self.bytes_per_second = added(stream.bytes_per_second for stream in self.streams)
        self.scales = min(ONE, KB / self.bytes_per_second), max(ONE, HIGHEST_RATE / self.rate)
        self.options = pricing.options()
        self.pubsub, *self.kafkas = self.options
        self.kafka = min(self.kafkas, key=lambda option: option.monthly)

    @cached_property
    def verdict(self) -> CostVerdict:
        return CostVerdict(
            self.pricing, self.options, pubsub_fits=not self.broken_limits, kafka_fits=not self.nothing_fits
        )

    @cached_property
    def uncompressed_kafka(self) -> Decimal:
        """The cheapest Kafka's high, where a stream that gives no ratio leaves compression off, as Kafka does."""
        streams = [replace(stream, kafka_compression=stream.kafka_compression or ONE) for stream in self.streams]
        _, dear = ends(self.pricing.doubts)
        return min(map(total, Pricing(streams, self.pricing.prices, self.pricing.terms).kafka_bills(dear).values()))

    @property
    def needs_compression(self) -> bool:
        """Whether Kafka has won on price, and might not without it."""
        return self.verdict.side == "kafka" and not self.broken_limits and self.uncompressed_kafka >= self.pubsub.low

    @cached_property
    def savings(self) -> list[Saving]:
        """Without those on Kafka where it has lost anyway."""
        return [one for one in savings(self.pricing) if one.option == PUBSUB or self.verdict.side != "pubsub"]

    @cached_property
    def first_snapshot(self) -> dict[str, Decimal] | None:
        return self.pricing.first_snapshot()

    @cached_property
    def crossings(self) -> list[Crossing]:
        """Of Pub/Sub's estimate and the lowest of Kafka's."""
        return crossings(
            lambda scale: total(self.pricing.pubsub_bill(scale=scale)),
            lambda scale: min(map(total, self.pricing.kafka_bills(scale=scale).values())),
            *self.scales,
        )

    def check_budget(self, budget: Decimal) -> Finding:
        def finding(status: Status, verdict: str, fix: str = "") -> Finding:
            message = f"${self.pubsub.monthly:,} a month is {verdict}"
            return Finding("budget", status, "pubsub", message, fix)

        limit = f"the budget of {dollars(budget)}"
        if self.pubsub.monthly > budget:
            over = dollars(self.pubsub.monthly - budget)
            return finding("fail", f"{over} over {limit}", "Take a saving, drop a subscription, or raise the budget.")
        if self.unpriced:
            return finding(
                "unknown", f"within {limit}, but leaves out {', '.join(self.unpriced)}", "Give each a workload."
            )
        if self.pubsub.high > budget:
            return finding("warn", f"within {limit}, but the high end, {dollars(self.pubsub.high)}, is not")
        return finding("pass", f"within {limit}")
