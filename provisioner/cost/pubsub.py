"""Works out Pub/Sub's bill."""

from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal

from provisioner.cost.bill import MONTH, Line
from provisioner.cost.doubts import Doubt, Scenario
from provisioner.cost.model import ONE, ZERO, PricedStream, PricedSubscription
from provisioner.cost.prices import Prices
from provisioner.cost.traffic import MOST_PER_REQUEST, Flow, flows
from provisioner.cost.transfer import Transfers
from provisioner.formats.quantities import GIB, TIB
from pubsub_policies.units import DAY

EXPORTS = {"bigquery": "BigQuery", "cloud_storage": "Cloud Storage"}


class PubSubUsage:
    """The streams' usage under one billing account, priced at any multiple of their rates."""

    DOUBTS = (Doubt.REQUESTS, Doubt.PULLS, Doubt.MATCHES, Doubt.SHARES, Doubt.SIZE)

    def __init__(self, streams: Sequence[PricedStream], scenario: Scenario) -> None:
        # Each entry holds some flows, how many times they are published, and how many times they are delivered.
        self._metered: list[tuple[list[Flow], Decimal, Decimal]] = []
        # What a filter drops is billed as delivered, but at its true size.
        self._dropped = ZERO
        self._exported: dict[str, Decimal] = defaultdict(Decimal)
        self._stored: dict[str, Decimal] = defaultdict(Decimal)
        self._transfers = Transfers()
        for stream in streams:
            readers: dict[frozenset[str] | None, list[PricedSubscription]] = {None: []}
            for subscription in stream.subscriptions:
                readers.setdefault(subscription.tables, []).append(subscription)
            for names, subscriptions in readers.items():
                self._add(stream, names, subscriptions, scenario)

    def _add(
        self, stream: PricedStream, names: frozenset[str] | None, readers: list[PricedSubscription], scenario: Scenario
    ) -> None:
        """Meter the subscriptions that read the same tables, and the topic along with those that read them all."""
        messages = list(flows(stream, scenario, names))
        volume = Decimal(sum(flow.per_second * flow.size for flow in messages))
        published = ONE if names is None and stream.publishes else ZERO
        self._stored["Topic retention"] += published * volume * stream.topic_retention
        copies: dict[str, Decimal] = defaultdict(Decimal)
        for subscription in readers:
            share = subscription.share(scenario)
            if subscription.delivery in EXPORTS:
                self._exported[subscription.delivery] += volume * max(ONE, share)
            else:
                copies[subscription.delivery] += share
                self._dropped += volume * max(ZERO, 1 - share)
            kept = "Retained acked messages" if subscription.retains_acked else "Backlog in the outage"
            self._stored[kept] += volume * min(ONE, share) * _stored_seconds(stream, subscription)
            self._transfers.add(stream.region, subscription.location or stream.region, volume * share)

        # The estimate has a consumer receive messages in the groups that they were published in. Google promises none.
        per_pull = stream.messages_per_pull or scenario.pick(Doubt.PULLS, MOST_PER_REQUEST, None, 1)
        self._metered.append((messages, published, ZERO if per_pull else copies["pull"]))
        for group, count in ((per_pull, copies["pull"]), (1, copies["push"])):
            if group and count:
                self._metered.append(([Flow(flow.per_second, flow.size, group) for flow in messages], ZERO, count))

    def lines(self, prices: Prices, scale: Decimal) -> list[Line]:
        tib_a_month, factor = Decimal(MONTH) / TIB, float(scale)
        published, delivered = ZERO, self._dropped * scale * tib_a_month
        for messages, publishes, deliveries in self._metered:
            billed = Decimal(sum(flow.billed(factor) for flow in messages)) * tib_a_month
            published += billed * publishes
            delivered += billed * deliveries
        free = min(prices["pubsub.free_tier"].value * GIB / TIB, published + delivered)
        lines = [
            Line("Publish", max(ZERO, published - free), prices["pubsub.throughput"]),
            Line("Delivery", delivered - max(ZERO, free - published), prices["pubsub.throughput"]),
        ]
        for kind, volume in self._exported.items():
            lines.append(Line(f"Delivery to {EXPORTS[kind]}", volume * scale * tib_a_month, prices[f"pubsub.{kind}"]))
        for name, stored in self._stored.items():
            lines.append(Line(name, stored * scale / GIB, prices["pubsub.storage"]))
        return [*lines, *self._transfers.lines(prices, scale)]


def _stored_seconds(stream: PricedStream, subscription: PricedSubscription) -> Decimal:
    """Return the seconds of traffic that a subscription keeps in billed storage, averaged over the month.

    What the topic holds is billed to the topic. An unacked message is billed from when it is a day old.
    """
    if subscription.retains_acked:
        return Decimal(max(0, subscription.retention - stream.topic_retention))
    free = max(DAY, stream.topic_retention)
    oldest = min(stream.outage, subscription.retention)
    billed_span = Decimal(max(0, oldest - free))
    return (billed_span**2 / 2 + billed_span * (stream.outage - oldest)) / MONTH
