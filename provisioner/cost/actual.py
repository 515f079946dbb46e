"""Prices a stream's real traffic, and finds which of the forecast's inputs account for the difference."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, NamedTuple

from provisioner.cost.bill import dollars, option_data, with_range
from provisioner.cost.doubts import ESTIMATE
from provisioner.cost.model import ONE, ZERO, PricedStream, TableLoad, Terms, added
from provisioner.cost.prices import Prices
from provisioner.cost.pricing import Pricing
from provisioner.cost.traffic import MESSAGE_OVERHEAD, MIN_REQUEST_BYTES, flows, measured_key, messages_per_request
from provisioner.formats.quantities import format_number
from pubsub_policies.units import format_duration

HEADS = ("Input", "Forecast", "Actual", "Effect a month")
# A forecast this near is not said to be off.
_CLOSE = Decimal("0.05")


@dataclass(frozen=True)
class ObservedTraffic:
    """The traffic that Cloud Monitoring saw. Every rate is for one second."""

    seconds: int
    # Each topic that had messages is one entry, named after its table if it has one.
    topics: tuple[TableLoad, ...]
    requests: Decimal
    # The keys are those of the spec's subscriptions. A subscription with no samples is absent.
    deliveries: Mapping[str, Decimal]
    cautions: tuple[str, ...] = ()


class Correction(NamedTuple):
    name: str
    forecast: Decimal
    actual: Decimal
    # The effects add up to the whole difference in the monthly cost.
    effect: Decimal


class Actual:
    """The inputs are put right one after another, and each is charged with the step in cost that it makes."""

    def __init__(self, stream: PricedStream, usage: ObservedTraffic, prices: Prices, terms: Terms) -> None:
        self.usage, self._why_unpriced = usage, stream.why_unpriced
        has_forecast = bool(stream.tables)
        stream = _as_messages(stream, usage)
        cost = Pricing([stream], prices, terms).pubsub()
        self.forecast = cost if has_forecast else None
        before = _inputs(stream)
        effects = []
        for correct in (_seen_rate, _seen_size, _seen_requests, _seen_deliveries):
            stream = correct(stream, usage)
            corrected = Pricing([stream], prices, terms).pubsub()
            effects.append(corrected - cost)
            cost = corrected
        self.pubsub = Pricing([stream], prices, terms).options()[0]
        after = _inputs(stream)
        self.inputs = [
            Correction(name, before[name], after[name], effect) for name, effect in zip(before, effects, strict=True)
        ]

    def sentences(self) -> Iterator[str]:
        window = format_duration(self.usage.seconds)
        seen = f"The traffic of the last {window} costs {with_range(self.pubsub)} on Pub/Sub"
        if self.forecast is None:
            yield f"{seen}. There is no forecast to compare, because {self._why_unpriced}."
        else:
            yield f"{seen}, against a forecast of {dollars(self.forecast)}."
            yield self._what_was_off(self.forecast)
        yield from self.usage.cautions

    def _what_was_off(self, forecast: Decimal) -> str:
        worst = max(self.inputs, key=lambda correction: abs(correction.effect))
        if abs(worst.effect) <= _CLOSE * max(forecast, self.pubsub.monthly):
            return f"No input moves the cost by more than {_CLOSE:.0%}."
        verb = "adds" if worst.effect > 0 else "takes off"
        return (
            f"The input that was most off is {worst.name}: {format_number(worst.actual)}, where the forecast has "
            f"{format_number(worst.forecast)}. That {verb} {dollars(abs(worst.effect))} a month."
        )

    def rows(self) -> Iterator[tuple[str, ...]]:
        for name, forecast, actual, effect in self.inputs:
            if self.forecast is None:
                yield name.capitalize(), "", format_number(actual), ""
            else:
                sign = "-" if effect < 0 else "+"
                yield name.capitalize(), format_number(forecast), format_number(actual), f"{sign}${abs(effect):,}"

    def data(self) -> dict[str, Any]:
        def if_forecast(number: Decimal | None) -> float | None:
            return None if self.forecast is None else float(number or 0)

        inputs = [
            {"name": name, "forecast": if_forecast(forecast), "actual": float(seen), "effect_usd": if_forecast(effect)}
            for name, forecast, seen, effect in self.inputs
        ]
        return option_data(self.pubsub) | {
            "answer": " ".join(self.sentences()),
            "over_seconds": self.usage.seconds,
            "forecast_usd": if_forecast(self.forecast),
            "inputs": inputs,
        }


def _as_messages(stream: PricedStream, usage: ObservedTraffic) -> PricedStream:
    """Count each whole message as one change, since Monitoring does not see inside a message."""
    batch, tables = stream.batch_size, []
    for table in stream.active:
        size = table.change_bytes * batch + stream.attributes + measured_key(stream, table)
        tables.append(replace(table.faster(ONE / batch), change_bytes=size, key_bytes=ZERO, rough_size=False))
    return replace(
        stream,
        tables=tuple(tables) or usage.topics,
        batch_size=1,
        attribute_bytes=ZERO,
        connector=None,
        ordering_key="row" if stream.keyed_by_row else "table",
    )


def _inputs(stream: PricedStream) -> dict[str, Decimal]:
    rate = stream.changes_per_second
    deliveries = added(reader.share(ESTIMATE) * _published(stream, reader.tables) for reader in stream.subscriptions)
    return {
        "messages a second": rate,
        "bytes in a message": stream.average_change,
        "messages in a request": messages_per_request(stream),
        "deliveries of a message": deliveries / rate,
    }


def _published(stream: PricedStream, tables: frozenset[str] | None) -> Decimal:
    return added(table.changes_per_second for table in stream.carried(ESTIMATE, tables))


def _seen_rate(stream: PricedStream, usage: ObservedTraffic) -> PricedStream:
    factor = added(topic.changes_per_second for topic in usage.topics) / stream.changes_per_second
    return replace(stream, tables=tuple(table.faster(factor) for table in stream.tables))


def _seen_size(stream: PricedStream, usage: ObservedTraffic) -> PricedStream:
    if stream.topic_tables:
        return replace(stream, tables=usage.topics)
    # One topic does not show its tables apart, so the forecast's mix of them is kept.
    factor = usage.topics[0].change_bytes / stream.average_change
    tables = [replace(table, change_bytes=table.change_bytes * factor) for table in stream.tables]
    return replace(stream, tables=tuple(tables))


def _seen_requests(stream: PricedStream, usage: ObservedTraffic) -> PricedStream:
    if not usage.requests:
        return stream
    seen = max(ONE, stream.changes_per_second / usage.requests)
    if not stream.keyed_by_row or stream.messages_per_request:
        return replace(stream, messages_per_request=seen)
    # An average hides that some rows travel alone, so the forecast's padding is kept, in proportion to the requests.
    padding = Decimal(sum(flow.billed(1) - flow.per_second * flow.size for flow in flows(stream, ESTIMATE)))
    padding *= messages_per_request(stream) / seen / stream.changes_per_second
    padding = max(padding, MIN_REQUEST_BYTES / seen - stream.average_change - MESSAGE_OVERHEAD)
    tables = [replace(table, per_request=float(seen), padding_bytes=float(padding)) for table in stream.tables]
    return replace(stream, tables=tuple(tables))


def _seen_deliveries(stream: PricedStream, usage: ObservedTraffic) -> PricedStream:
    subscriptions = []
    for subscription in stream.subscriptions:
        published = _published(stream, subscription.tables)
        if published and subscription.name in usage.deliveries:
            share = usage.deliveries[subscription.name] / published
            # Without a filter, what a consumer has not read yet will still be delivered and billed.
            if subscription.matches == ONE:
                share = max(ONE, share)
            subscription = replace(subscription, matches=share)
        subscriptions.append(subscription)
    return replace(stream, subscriptions=tuple(subscriptions))
