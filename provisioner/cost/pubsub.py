"""Pub/Sub's bill."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

from provisioner.cost.bill import MONTH, Line
from provisioner.cost.doubts import Doubt, Scenario
from provisioner.cost.model import ONE, ZERO, PricedStream, PricedSubscription, added
from provisioner.cost.prices import Prices
from provisioner.cost.traffic import MIN_REQUEST_BYTES, Bend, Curve, Flow, billed, flows, pulled
from provisioner.cost.transfer import Transfers
from provisioner.formats.quantities import GIB, TIB
from pubsub_policies.units import DAY

EXPORTS = {"bigquery": "BigQuery", "cloud_storage": "Cloud Storage"}


class PubSubUsage:
    """The streams' usage under one billing account, priced at any multiple of their rates."""

    DOUBTS = (Doubt.REQUESTS, Doubt.PULLS, Doubt.MATCHES, Doubt.SHARES, Doubt.SIZE, Doubt.ROUGH)

    def __init__(self, streams: Sequence[PricedStream], scenario: Scenario) -> None:
        self._exported: dict[str, Decimal] = defaultdict(Decimal)
        self._stored: dict[str, Decimal] = defaultdict(Decimal)
        self._transfers = Transfers()
        published: list[Bend] = []
        delivered: list[Bend] = []
        for stream in streams:
            messages = flows(stream, stream.carried(scenario), scenario)
            published += billed(messages)
            self._stored["Topic retention"] += _volume(messages) * stream.topic_retention
            readers = defaultdict(list)
            for subscription in stream.subscriptions:
                readers[subscription.tables].append(subscription)
            for names, subscriptions in readers.items():
                read = messages if names is None else flows(stream, stream.carried(scenario, names), scenario)
                delivered += self._deliver(stream, subscriptions, read, scenario)
        self._published, self._delivered = Curve(published), Curve(delivered)

    def _deliver(
        self,
        stream: PricedStream,
        subscriptions: Sequence[PricedSubscription],
        messages: list[Flow],
        scenario: Scenario,
    ) -> list[Bend]:
        """Meters subscriptions that have the same tables, and returns what they add to the basic delivery charge."""
        volume = _volume(messages)
        copies: dict[str, Decimal] = defaultdict(Decimal)
        for subscription in subscriptions:
            share = subscription.share(scenario)
            if subscription.delivery in EXPORTS:
                self._exported[subscription.delivery] += volume * max(ONE, share)
            else:
                copies[subscription.delivery] += share
                copies["dropped"] += max(ZERO, 1 - share)
            kept = "Retained acked messages" if subscription.retains_acked else "Backlog in the outage"
            self._stored[kept] += volume * min(ONE, share) * _stored_seconds(stream, subscription)
            self._transfers.add(stream.region, subscription.location or stream.region, volume * share)
        bends = [(scale, change * copies["pull"]) for scale, change in billed(pulled(stream, messages, scenario))]
        # What a filter drops is billed as delivered, but at its true size.
        bends.append((ZERO, volume * copies["dropped"]))
        if pushed := copies["push"]:
            bends += [(ZERO, pushed * flow.per_second * flow.size.max(MIN_REQUEST_BYTES)) for flow in messages]
        return bends

    def lines(self, prices: Prices, scale: Decimal) -> list[Line]:
        published, delivered = (curve.at(scale) * MONTH / TIB for curve in (self._published, self._delivered))
        allowance = prices["pubsub.free_tier"]
        free = min(allowance.value * GIB / TIB, published + delivered)
        nothing = replace(allowance, value=ZERO, low=ZERO, high=ZERO, unit="GiB")
        lines = [
            Line("Publish", max(ZERO, published - free), prices["pubsub.throughput"]),
            Line("Delivery", delivered - max(ZERO, free - published), prices["pubsub.throughput"]),
            Line("Further traffic, in the free tier", free * TIB / GIB, nothing),
        ]
        for kind, volume in self._exported.items():
            lines.append(Line(f"Delivery to {EXPORTS[kind]}", volume * scale * MONTH / TIB, prices[f"pubsub.{kind}"]))
        for name, stored in self._stored.items():
            if stored:
                lines.append(Line(name, stored * scale / GIB, prices["pubsub.storage"]))
        return [*lines, *self._transfers.lines(prices, scale)]


def _volume(messages: Sequence[Flow]) -> Decimal:
    return added(flow.per_second * flow.size for flow in messages)


def _stored_seconds(stream: PricedStream, subscription: PricedSubscription) -> Decimal:
    """The seconds of traffic that a subscription keeps in billed storage, averaged over the month.

    What the topic holds is billed to the topic. An unacked message is billed from when it is a day old.
    """
    if subscription.retains_acked:
        return Decimal(max(0, subscription.retention - stream.topic_retention))
    free = max(DAY, stream.topic_retention)
    oldest = min(stream.outage, subscription.retention)
    billed_span = Decimal(max(0, oldest - free))
    return (billed_span**2 / 2 + billed_span * (stream.outage - oldest)) / MONTH
