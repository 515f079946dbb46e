"""Works out every option's bill for some streams, in any scenario and at any multiple of their rates."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

from provisioner.cost.bill import MONTH, Line, Option, total
from provisioner.cost.doubts import CHEAPEST, DEAREST, ESTIMATE, Doubt, Scenario
from provisioner.cost.kafka import KafkaBills, KafkaUsage
from provisioner.cost.model import LABOUR, ONE, PUBSUB, SELF_MANAGED, PricedStream, TableLoad, Terms
from provisioner.cost.prices import Price, Prices
from provisioner.cost.pubsub import PubSubUsage
from provisioner.cost.traffic import MOST_PER_REQUEST


class Pricing:
    """Every stream must have changes."""

    def __init__(self, streams: Sequence[PricedStream], prices: Prices, terms: Terms) -> None:
        self.streams, self.prices, self.terms = streams, prices, terms
        # Metering reads every table, so it is done once for each scenario that can alter it.
        self._pubsub = functools.cache(functools.partial(PubSubUsage, streams))
        self._kafka = functools.cache(functools.partial(KafkaUsage, streams))
        self.doubts = set(Doubt) - {Doubt.MATCHES, Doubt.SHARES, Doubt.SIZE}
        for stream in streams:
            self.doubts |= stream.doubts

    def pubsub_bill(self, scenario: Scenario = ESTIMATE, scale: Decimal = ONE) -> list[Line]:
        usage = self._pubsub(scenario.only(*self.doubts.intersection(PubSubUsage.DOUBTS)))
        return self._finish(PUBSUB, usage.lines(self.prices, scale), scenario)

    def kafka_bills(self, scenario: Scenario = ESTIMATE, scale: Decimal = ONE) -> dict[str, list[Line]]:
        usage = self._kafka(scenario.only(*self.doubts.intersection(KafkaUsage.DOUBTS)))
        bills = KafkaBills(usage, self.prices, self.terms, scenario, scale).all()
        return {name: self._finish(name, lines, scenario) for name, lines in bills.items()}

    def pubsub(self, scenario: Scenario = ESTIMATE, scale: Decimal = ONE) -> Decimal:
        return total(self.pubsub_bill(scenario, scale))

    def kafka(self, scenario: Scenario = ESTIMATE, scale: Decimal = ONE) -> Decimal:
        """Return the cost of the cheapest way to run Kafka."""
        return min(map(total, self.kafka_bills(scenario, scale).values()))

    def totals(self, scenario: Scenario = ESTIMATE) -> dict[str, Decimal]:
        kafkas = {name: total(lines) for name, lines in self.kafka_bills(scenario).items()}
        return {PUBSUB: self.pubsub(scenario), **kafkas}

    def options(self) -> list[Option]:
        """Pub/Sub comes first."""
        low, high = self.totals(CHEAPEST), self.totals(DEAREST)
        bills = {PUBSUB: self.pubsub_bill(), **self.kafka_bills()}
        return [Option(name, lines, low[name], high[name]) for name, lines in bills.items()]

    def of(self, streams: Sequence[PricedStream]) -> "Pricing":
        """Price other streams on the same terms."""
        return Pricing(streams, self.prices, self.terms)

    def first_snapshot(self) -> dict[str, Decimal] | None:
        """Return what sending every row once adds to each bill that month, or None unless all rows are counted."""
        streams = list(self.streams)
        for stream in self.streams:
            if not stream.snapshot_rows and any(table.rows is None for table in stream.tables):
                return None
            if (snapshot := _snapshot(stream)).active:
                streams.append(snapshot)
        before, after = self.totals(), self.of(streams).totals()
        return {name: after[name] - before[name] for name in before}

    def _finish(self, option: str, lines: list[Line], scenario: Scenario) -> list[Line]:
        """Add the user's own lines, leave out what costs nothing, and take each price as the scenario has it."""
        # Of two lines with one name, the later is the user's last word.
        given = {own.name: own for own in self.terms.own_lines if option in own.options}
        if option == SELF_MANAGED and LABOUR not in given:
            lines.append(Line(LABOUR, ONE, self.prices["labour.self_managed"]))
        doubt = Doubt.OWN if option == PUBSUB else Doubt.LABOUR
        for name, own in given.items():
            price = Price("own", (own.low + own.high) / 2, own.low, own.high, "month", "you", "undated", doubt)
            lines.append(Line(f"{name} (your figure)", ONE, price))
        priced = [line._replace(price=line.price.under(scenario)) for line in lines]
        return [line for line in priced if line.monthly]


def _snapshot(stream: PricedStream) -> PricedStream:
    """Describe the first snapshot as one more stream, whose month of traffic is every row once."""
    if stream.snapshot_rows:
        tables = [TableLoad("", Decimal(stream.snapshot_rows) / MONTH, stream.average_change)]
    else:
        tables = [
            TableLoad(table.name, Decimal(table.rows or 0) / MONTH, table.row_bytes or table.change_bytes)
            for table in stream.tables
        ]
    # A snapshot sends one table at a time as fast as it can, so a table's requests are full.
    per_request = stream.messages_per_request or (1 if stream.keyed_by_row else MOST_PER_REQUEST)
    return replace(stream, tables=tuple(tables), messages_per_request=per_request, peak_factor=ONE, outage=0)
