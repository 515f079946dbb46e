"""Says what the totals leave out, and prices Datastream as a reference for a BigQuery destination."""

from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal
from typing import NamedTuple

from provisioner.cost.bill import MONTH, MONTH_HOURS, Option, cents, tiered, total
from provisioner.cost.doubts import ESTIMATE
from provisioner.cost.model import DATASTREAM, ZERO, PricedSubscription
from provisioner.cost.pricing import Pricing
from provisioner.cost.pubsub import EXPORTS
from provisioner.cost.sizes import row_overhead
from provisioner.formats.quantities import GIB

_DATASTREAM_TIERS = {"first_2500_gib": 2500, "to_5000_gib": 5000, "to_10000_gib": 10_000, "past_10000_gib": None}
# Google says that Datastream bills 2 to 5 times the data's own size. The estimate is halfway.
_PROCESSED = (Decimal(2), Decimal("3.5"), Decimal(5))


class Omission(NamedTuple):
    name: str
    # This is None where no figure is known.
    monthly: Decimal | None = None
    unit: str = "a month"


def not_included(pricing: Pricing) -> Iterator[Omission]:
    prices, streams = pricing.prices, pricing.streams
    machine = prices["compute.n2_standard_2"].at(streams[0].region).less(prices["compute.discount_sustained"])
    if publishers := sum(stream.publishes for stream in streams):
        yield Omission("the connector's machine", Decimal(round(publishers * machine.value * MONTH_HOURS)))
    yield from (Omission("your consumers"), Omission("licences and support"))
    stored = _row_gib(pricing, *EXPORTS) * prices["destination.storage"].value
    yield Omission("the destination's storage", cents(stored) or None, "more with each month of changes")

    # Google bills publishing to the topic's project, and delivery to the subscription's.
    published = {stream.topic_path for stream in streams if stream.publishes}
    for stream in streams:
        if not stream.publishes and stream.topic_path not in published:
            owner = pricing.of([replace(stream, publishes=True, subscriptions=())])
            yield Omission(f"publishing for {stream.name}, which the topic's owner pays for", owner.pubsub())
        if stream.has_outside_readers:
            outsider = replace(stream, publishes=False, subscriptions=(PricedSubscription("outside"),))
            name = f"other projects' subscriptions to {stream.name}, which those projects pay for"
            yield Omission(name, pricing.of([outsider]).pubsub(), "a month each")


def datastream(pricing: Pricing) -> Iterator[Option]:
    """Datastream would replace the connector and the broker for the tables that go to BigQuery, and for no others."""
    gib = _row_gib(pricing, "bigquery")
    if not gib:
        return
    tiers = [(pricing.prices[f"datastream.{name}"], end) for name, end in _DATASTREAM_TIERS.items()]
    low, estimate, high = (list(tiered("Changes processed", gib * factor, tiers)) for factor in _PROCESSED)
    yield Option(DATASTREAM, estimate, total(low), total(high))


def _row_gib(pricing: Pricing, *deliveries: str) -> Decimal:
    """Return a month of the rows' own bytes, without any envelope, that reach those kinds of destination."""
    bytes_per_second = ZERO
    for stream in pricing.streams:
        for subscription in stream.subscriptions:
            if subscription.delivery in deliveries:
                for table in stream.carried(ESTIMATE, subscription.tables):
                    row = max(table.change_bytes - row_overhead(stream), table.change_bytes / 20)
                    bytes_per_second += table.changes_per_second * row
    return bytes_per_second * MONTH / GIB
