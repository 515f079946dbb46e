"""Compares the options, and decides which side to recommend, how sure that is, and at what load it turns."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from functools import cache, cached_property, partial
from typing import Literal, NamedTuple

from provisioner.cost.bill import dollars
from provisioner.cost.doubts import CHEAPEST, DEAREST, ESTIMATE, Doubt, Scenario
from provisioner.cost.extras import datastream
from provisioner.cost.model import ONE, PUBSUB, added
from provisioner.cost.pricing import Pricing
from provisioner.cost.savings import Saving, savings
from provisioner.formats.quantities import KB
from provisioner.formats.records import MAX_RECORD_BYTES
from pubsub_policies.findings import Finding

Cost = Callable[[Decimal], Decimal]
Side = Literal["pubsub", "kafka", "either"]

# The break-even is sought from 1 kB/s, which Pub/Sub carries for next to nothing, up to this many changes a second.
_HIGHEST_RATE = 10_000_000
# Price does not decide where the gap is within the estimates' own error, or is worth under an hour's work.
_SMALL_SHARE, _SMALL_GAP = Decimal("0.1"), Decimal(50)
# A lead that lasts for less than 2% of the rate can be missed.
_RESOLUTION, _PRECISION = Decimal("1.02"), Decimal("1.0001")


class Crossing(NamedTuple):
    scale: Decimal
    kafka_above: bool


class Forecast:
    """A scale is a multiple of every table's rate."""

    def __init__(self, pricing: Pricing, fit: Sequence[Finding], unpriced: Sequence[str] = ()) -> None:
        self.pricing, self.streams, self.fit = pricing, pricing.streams, fit
        # These migrations have no workload, and so are in no figure.
        self.unpriced = unpriced
        self.rate = added(stream.changes_per_second for stream in self.streams)
        self.bytes_per_second = added(stream.bytes_per_second for stream in self.streams)
        self.largest_record = max(stream.largest_single for stream in self.streams)
        self.scales = min(ONE, KB / self.bytes_per_second), max(ONE, _HIGHEST_RATE / self.rate)

        self.options = pricing.options()
        self.pubsub, *kafkas = self.options
        self.kafka = min(kafkas, key=lambda option: option.monthly)
        self.cheapest = min(self.options, key=lambda option: option.monthly)
        self.references = list(datastream(pricing))
        self.shown = [*self.options, *self.references]
        self.gap = abs(self.pubsub.monthly - self.kafka.monthly)

        # A quota can be raised and a batch made smaller. Nothing lifts the limits on an ordering key or on one change.
        hard_rules = ["key-throughput", "key-size"]
        if self.largest_record > MAX_RECORD_BYTES:
            hard_rules.append("message-size")
        self.hard_limits = self.failures(*hard_rules)
        self.side: Side = "kafka" if self.hard_limits else self._side(ESTIMATE)

    def failures(self, *rules: str) -> list[Finding]:
        return [finding for finding in self.fit if finding.status == "fail" and finding.rule in rules]

    def _side(self, scenario: Scenario) -> Side:
        pubsub, kafka = self.pricing.pubsub(scenario), self.pricing.kafka(scenario)
        if abs(pubsub - kafka) < _SMALL_GAP.max(_SMALL_SHARE * max(pubsub, kafka)):
            return "either"
        return "pubsub" if pubsub < kafka else "kafka"

    def _holds(self, scenario: Scenario) -> bool:
        """A side stands for as long as it is the cheaper, and "either" for as long as the gap is small."""
        if self.hard_limits:
            return True
        if self.side == "either":
            return self._side(scenario) == "either"
        return (self.pricing.pubsub(scenario) <= self.pricing.kafka(scenario)) == (self.side == "pubsub")

    @cached_property
    def confidence(self) -> Literal["high", "medium", "low"]:
        """It is high if no mix of the doubts' ends overturns the side, and low if a single doubt can."""
        if self.deciding:
            return "low"
        # One side's doubts are worst when all at one end. A shared doubt takes each end, for both sides at once.
        groups = [[doubt] for doubt in self.pricing.doubts if doubt.side == "both"]
        for side in ("pubsub", "kafka"):
            groups.append([doubt for doubt in Doubt if doubt.side == side])
        for chosen in itertools.product([False, True], repeat=len(groups)):
            dear = frozenset(itertools.chain(*itertools.compress(groups, chosen)))
            if not self._holds(Scenario(frozenset(Doubt) - dear, dear)):
                return "medium"
        return "high"

    @cached_property
    def deciding(self) -> list[Doubt]:
        """List the doubts that can overturn the side alone."""
        return [
            doubt for doubt in Doubt if not (self._holds(CHEAPEST.only(doubt)) and self._holds(DEAREST.only(doubt)))
        ]

    @cached_property
    def crossings(self) -> list[Crossing]:
        return crossings(partial(self.pricing.pubsub, ESTIMATE), partial(self.pricing.kafka, ESTIMATE), *self.scales)

    @property
    def turn(self) -> Crossing | None:
        """Return the break-even that is nearest to today's load."""
        return min(self.crossings, key=lambda crossing: abs(crossing.scale.ln()), default=None)

    @property
    def key_limit_scale(self) -> Decimal | None:
        """Return the scale at which the busiest ordering key is at its limit, if the tables are known."""
        use = max((finding.extent for finding in self.fit if finding.rule == "key-throughput"), default=0)
        if use and all(stream.lists_tables for stream in self.streams):
            return Decimal(1 / use)
        return None

    @property
    def hours(self) -> Decimal | None:
        """Return the hours of work a month that would use up Kafka's lead, if it has one."""
        hourly = self.pricing.prices["labour.hour"].value
        return self.gap / hourly if hourly and self.cheapest is not self.pubsub else None

    @cached_property
    def savings(self) -> list[Saving]:
        return [saving for saving in savings(self.pricing) if saving.option == PUBSUB or self.side != "pubsub"]

    @cached_property
    def first_snapshot(self) -> dict[str, Decimal] | None:
        return self.pricing.first_snapshot()

    def check_budget(self, budget: Decimal) -> Finding:
        cost, limit = f"${self.pubsub.monthly:,} a month", f"the budget of {dollars(budget)}"
        if self.pubsub.monthly > budget:
            message = f"{cost} is {dollars(self.pubsub.monthly - budget)} over {limit}"
            return Finding(
                "budget", "fail", PUBSUB, message, "Take a saving, drop a subscription, or raise the budget."
            )
        within = f"{cost} is within {limit}"
        if self.unpriced:
            message = f"{within}, but leaves out {', '.join(self.unpriced)}"
            return Finding("budget", "unknown", PUBSUB, message, "Give each a workload.")
        if self.pubsub.high > budget:
            return Finding("budget", "warn", PUBSUB, f"{within}, but the high end, {dollars(self.pubsub.high)}, is not")
        return Finding("budget", "pass", PUBSUB, within, extent=1)


def crossings(pubsub: Cost, kafka: Cost, start: Decimal, end: Decimal) -> list[Crossing]:
    """Find each scale at which the cheaper side changes, in rising order. A tie goes to Pub/Sub.

    Kafka's cost rises in steps, so the two can cross several times, and plain bisection would find only one. Neither
    cost ever falls, though. So a stretch is skipped if one cost starts above where the other ends, and else halved.
    """
    pubsub, kafka = cache(pubsub), cache(kafka)

    def kafka_wins(scale: Decimal) -> bool:
        return kafka(scale) < pubsub(scale)

    def search(low: Decimal, high: Decimal) -> Iterator[Crossing]:
        if pubsub(high) <= kafka(low) or kafka(high) < pubsub(low):
            return
        flips = kafka_wins(low) != kafka_wins(high)
        if high / low > (_PRECISION if flips else _RESOLUTION):
            middle = (low * high).sqrt()
            yield from search(low, middle)
            yield from search(middle, high)
        elif flips:
            yield Crossing(high, kafka_wins(high))

    # Splitting at the workload makes the crossings agree with its own verdict, however narrow that lead is.
    return [*search(start, ONE), *search(ONE, end)]
