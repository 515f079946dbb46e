"""What these streams could change to pay less. Each saving is priced alone, at the estimate."""

import heapq
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from decimal import Decimal

from provisioner.cost.model import KAFKAS, PUBSUB, PricedStream, PricedSubscription
from provisioner.cost.pricing import Pricing
from provisioner.cost.quotas import largest_batch
from provisioner.formats.quantities import MB

GOOD_BATCH = 100
# A table is worth naming from this share of all bytes, if it has twice those of any other.
_LARGE_SHARE = Decimal("0.25")

Edit = Callable[[PricedStream], PricedStream]


@dataclass(frozen=True)
class Saving:
    name: str
    # What to do, and what it gives up.
    action: str
    option: str
    monthly: Decimal
    # It makes Pub/Sub's the lowest estimate, even though Kafka may gain from the same change.
    turns: bool = False


def savings(pricing: Pricing) -> list[Saving]:
    """Largest first, and none under 1% of its option's bill."""
    before = pricing.estimates()
    found = []
    for name, action, edit in _edits(pricing):
        streams = [edit(stream) for stream in pricing.streams]
        if streams != list(pricing.streams):
            after = Pricing(streams, pricing.prices, pricing.terms).estimates()
            turns = before[PUBSUB] > min(before.values()) and after[PUBSUB] == min(after.values())
            found.append(Saving(name, action, PUBSUB, before[PUBSUB] - after[PUBSUB], turns))
    if pricing.terms.commitment == "none":
        kafka = min(KAFKAS, key=before.__getitem__)
        committed = Pricing(pricing.streams, pricing.prices, replace(pricing.terms, commitment="1y")).estimates()
        found.append(Saving("commitment", "Commit to a year of compute", kafka, before[kafka] - committed[kafka]))
    worthwhile = [saving for saving in found if saving.monthly > before[saving.option] / 100]
    return sorted(worthwhile, key=lambda saving: -saving.monthly)


def _good_batch(stream: PricedStream) -> int:
    """One that keeps messages under 1 MB, and never less than it has."""
    return max(stream.batch_size, min(GOOD_BATCH, largest_batch(stream, MB)) if stream.can_batch else 1)


def _edits(pricing: Pricing) -> Iterator[tuple[str, str, Edit]]:
    streams = pricing.streams
    batch = max((_good_batch(one) for one in streams if _good_batch(one) > one.batch_size), default=1)
    yield "batching", f"Batch {batch} changes to a message", lambda one: replace(one, batch_size=_good_batch(one))
    for shape in dict.fromkeys(shape for one in streams if one.connector for shape in one.connector.shapes):
        yield f"{shape}-events", f"Send {shape} events, if consumers can read them", _with_events(shape)
    yield (
        "topic-retention",
        "Drop the topic's retention, if you never replay",
        lambda one: replace(one, topic_retention=0),
    )
    yield "acked", "Stop retaining acked messages", _each_reader(lambda one: replace(one, retains_acked=False))
    yield "location", "Run consumers in the stream's region", _each_reader(lambda one: replace(one, location=None))
    yield "pull", "Pull in place of push", _each_reader(_pulling)
    volumes = {
        (stream.name, table.name): table.changes_per_second * table.change_bytes
        for stream in streams
        if len(stream.active) > 1
        for table in stream.active
    }
    if volumes:
        largest, second = heapq.nlargest(2, volumes, key=volumes.__getitem__)
        if volumes[largest] >= max(2 * volumes[second], _LARGE_SHARE * sum(one.bytes_per_second for one in streams)):
            yield "table", f"Leave out {largest[1]}, if nobody needs it", _without(*largest)


def _pulling(subscription: PricedSubscription) -> PricedSubscription:
    return replace(subscription, delivery="pull") if subscription.delivery == "push" else subscription


def _each_reader(edit: Callable[[PricedSubscription], PricedSubscription]) -> Edit:
    return lambda stream: replace(stream, subscriptions=tuple(map(edit, stream.subscriptions)))


def _without(stream_name: str, table_name: str) -> Edit:
    def edit(stream: PricedStream) -> PricedStream:
        kept = tuple(table for table in stream.tables if (stream.name, table.name) != (stream_name, table_name))
        return replace(stream, tables=kept)

    return edit


def _with_events(shape: str) -> Edit:
    def edit(stream: PricedStream) -> PricedStream:
        if not stream.connector or shape not in stream.connector.shapes or stream.undersized:
            return stream
        least = stream.connector.least_change_bytes(shape)
        if least >= stream.envelope:
            return stream
        shed = stream.envelope - least
        tables = (replace(one, change_bytes=max(Decimal(least), one.change_bytes - shed)) for one in stream.tables)
        return replace(stream, events=shape, tables=tuple(tables))

    return edit
