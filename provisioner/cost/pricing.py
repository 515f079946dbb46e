"""Every option's bill for some streams, in any case and at any multiple of their rates."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from decimal import Decimal

from provisioner.cost.bill import MONTH, Line, Option, total
from provisioner.cost.doubts import ESTIMATE, Doubt, Scenario, ends
from provisioner.cost.kafka import KafkaBills, KafkaUsage
from provisioner.cost.model import LABOUR, ONE, PUBSUB, SELF_MANAGED, PricedStream, TableLoad, Terms
from provisioner.cost.prices import Price, Prices
from provisioner.cost.pubsub import PubSubUsage
from provisioner.cost.traffic import MOST_PER_REQUEST


class Pricing:
    """For streams that all have changes."""

    def __init__(self, streams: Sequence[PricedStream], prices: Prices, terms: Terms) -> None:
        self.streams, self.prices, self.terms = streams, prices, terms
        # Metering reads every table, so it is done once for each case that can alter it.
        self._pubsub = functools.cache(functools.partial(PubSubUsage, streams))
        self._kafka = functools.cache(functools.partial(KafkaUsage, streams))

    @functools.cached_property
    def doubts(self) -> tuple[Doubt, ...]:
        """Without those that plainly do not arise, which would only cost another metering."""
        readers = [(stream, one) for stream in self.streams for one in stream.subscriptions]
        arises = {
            Doubt.MATCHES: any(one.matches is None for _, one in readers),
            Doubt.SHARES: any(one.tables and not stream.lists_tables for stream, one in readers),
            Doubt.SIZE: any(stream.undersized for stream in self.streams),
            Doubt.ROUGH: any(stream.rough for stream in self.streams),
        }
        return tuple(doubt for doubt in Doubt if arises.get(doubt, True))

    def pubsub_bill(self, scenario: Scenario = ESTIMATE, scale: Decimal = ONE) -> list[Line]:
        usage = self._pubsub(scenario.only(*PubSubUsage.DOUBTS))
        return self._finished(PUBSUB, usage.lines(self.prices, scale), scenario)

    def kafka_bills(self, scenario: Scenario = ESTIMATE, scale: Decimal = ONE) -> dict[str, list[Line]]:
        usage = self._kafka(scenario.only(*KafkaUsage.DOUBTS))
        bills = KafkaBills(usage, self.prices, self.terms, scenario, scale).all()
        return {name: self._finished(name, lines, scenario) for name, lines in bills.items()}

    def bills(self, scenario: Scenario = ESTIMATE, scale: Decimal = ONE) -> dict[str, list[Line]]:
        return {PUBSUB: self.pubsub_bill(scenario, scale)} | self.kafka_bills(scenario, scale)

    def estimates(self) -> dict[str, Decimal]:
        return {name: total(lines) for name, lines in self.bills().items()}

    def options(self, scale: Decimal = ONE, known: Iterable[Doubt] = ()) -> list[Option]:
        """Pub/Sub first. The doubts in `known` are taken to be at their estimate."""
        cheap, dear = (self.bills(scenario, scale) for scenario in ends(set(self.doubts).difference(known)))
        return [Option(name, lines, cheap[name], dear[name]) for name, lines in self.bills(ESTIMATE, scale).items()]

    def first_snapshot(self) -> dict[str, Decimal] | None:
        """What sending every row once adds to each option's bill for that month. None unless all rows are counted."""
        snapshots = [_snapshot(stream) for stream in self.streams]
        if None in snapshots:
            return None
        streams = [*self.streams, *(one for one in snapshots if one and one.active)]
        before, after = self.estimates(), Pricing(streams, self.prices, self.terms).estimates()
        return {name: after[name] - before[name] for name in before}

    def _finished(self, option: str, lines: list[Line], scenario: Scenario) -> list[Line]:
        return [
            Line(line.name, line.quantity, line.price.under(scenario), line.size)
            for line in (*lines, *self._own(option))
        ]

    def _own(self, option: str) -> Iterator[Line]:
        # Of two lines with one name, the later is the user's last word.
        given = {one.name: one for one in self.terms.own_lines if option in one.options}
        if option == SELF_MANAGED and LABOUR not in given:
            yield Line(LABOUR, ONE, self.prices["labour.self_managed"])
        for name, one in given.items():
            doubt = Doubt.LABOUR if name == LABOUR else Doubt.OWN
            price = Price("own", (one.low + one.high) / 2, one.low, one.high, "month", "you", "undated", doubt)
            yield Line(f"{name} (your figure)", ONE, price)


def _snapshot(stream: PricedStream) -> PricedStream | None:
    """The first snapshot as one more stream, whose month of traffic is every row once, in full batches."""
    if stream.snapshot_rows:
        size = stream.bytes_per_second / stream.changes_per_second
        counted = [TableLoad("", Decimal(stream.snapshot_rows), size)]
    elif all(table.rows is not None for table in stream.tables):
        counted = [
            TableLoad(one.name, Decimal(one.rows or 0), one.row_bytes or one.change_bytes) for one in stream.tables
        ]
    else:
        return None
    tables = tuple(table.faster(ONE / MONTH) for table in counted)
    # A snapshot sends one table at a time as fast as it can, so a key's requests are full.
    full = None if stream.keyed_by_row else MOST_PER_REQUEST
    return replace(
        stream, tables=tables, messages_per_request=stream.messages_per_request or full, peak_factor=ONE, outage=0
    )
