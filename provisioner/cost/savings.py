"""Finds what these streams could change to pay less. Each saving is priced alone, at the estimate."""

import heapq
from collections.abc import Callable, Iterator
from dataclasses import replace
from decimal import Decimal
from functools import partial
from typing import NamedTuple

from provisioner.cost.model import KAFKAS, PUBSUB, PricedStream
from provisioner.cost.pricing import Pricing
from provisioner.cost.quotas import largest_batch
from provisioner.cost.sizes import as_events
from provisioner.formats.quantities import MB

_GOOD_BATCH = 100
# A table is worth naming from this share of all bytes, if it has twice those of any other.
_LARGE_SHARE = Decimal("0.25")


class Saving(NamedTuple):
    name: str
    action: str
    option: str
    monthly: Decimal
    # This is true if it makes Pub/Sub the cheapest, even though Kafka may gain from the same change.
    turns: bool = False


def savings(pricing: Pricing) -> list[Saving]:
    """Return the largest first, and none under 1% of its option's bill."""
    before = pricing.totals()
    found = []
    for name, action, edit in _edits(pricing):
        streams = list(map(edit, pricing.streams))
        if streams != list(pricing.streams):
            after = pricing.of(streams)
            turns = before[PUBSUB] > min(before.values()) and after.pubsub() <= after.kafka()
            found.append(Saving(name, action, PUBSUB, before[PUBSUB] - after.pubsub(), turns))
    if pricing.terms.commitment == "none":
        kafka = min(KAFKAS, key=before.__getitem__)
        committed = Pricing(pricing.streams, pricing.prices, replace(pricing.terms, commitment="1y")).totals()
        found.append(Saving("commitment", "Commit to a year of compute", kafka, before[kafka] - committed[kafka]))
    worthwhile = [saving for saving in found if saving.monthly > before[saving.option] / 100]
    return sorted(worthwhile, key=lambda saving: -saving.monthly)


def _edits(pricing: Pricing) -> Iterator[tuple[str, str, Callable[[PricedStream], PricedStream]]]:
    larger_batches = []
    for stream in pricing.streams:
        batched = _batched(stream)
        if batched != stream:
            larger_batches.append(batched.batch_size)
    if larger_batches:
        yield "batching", f"Batch {max(larger_batches)} changes to a message", _batched
    for shape in ("envelope", "flat"):
        yield f"{shape}-events", f"Send {shape} events, if consumers can read them", partial(_with_events, shape)
    yield "topic-retention", "Drop the topic's retention, if you never replay", partial(replace, topic_retention=0)
    yield "acked", "Stop retaining acked messages", partial(PricedStream.with_readers, retains_acked=False)
    yield "location", "Run consumers in the stream's region", partial(PricedStream.with_readers, location=None)
    yield "pull", "Pull in place of push", _pulling

    volumes: dict[tuple[str, str], Decimal] = {}
    for stream in pricing.streams:
        if len(stream.active) > 1:
            volumes |= {(stream.name, table.name): table.bytes_per_second for table in stream.active}
    if volumes:
        largest, second = heapq.nlargest(2, volumes, key=volumes.__getitem__)
        everything = sum(stream.bytes_per_second for stream in pricing.streams)
        if volumes[largest] >= max(2 * volumes[second], _LARGE_SHARE * everything):
            yield "table", f"Leave out {largest[1]}, if nobody needs it", partial(_without, largest)


def _batched(stream: PricedStream) -> PricedStream:
    """The batch keeps messages under 1 MB, and is never less than the stream already has."""
    if not stream.can_batch:
        return stream
    return replace(stream, batch_size=max(stream.batch_size, min(_GOOD_BATCH, largest_batch(stream, MB))))


def _pulling(stream: PricedStream) -> PricedStream:
    readers = list(stream.subscriptions)
    for index, reader in enumerate(readers):
        if reader.delivery == "push":
            readers[index] = replace(reader, delivery="pull")
    return replace(stream, subscriptions=tuple(readers))


def _without(unwanted: tuple[str, str], stream: PricedStream) -> PricedStream:
    return replace(stream, tables=tuple(table for table in stream.tables if (stream.name, table.name) != unwanted))


def _with_events(shape: str, stream: PricedStream) -> PricedStream:
    if not stream.connector or shape not in stream.connector.shapes or stream.undersized:
        return stream
    if stream.connector.least_change_bytes(shape) >= stream.envelope:
        return stream
    tables = [as_events(table, stream, shape) for table in stream.tables]
    return replace(stream, events=shape, tables=tuple(tables))
