"""What a stream's real traffic costs, and which of the forecast's inputs account for the difference."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, NamedTuple

from provisioner.cost.bill import dollars, option_data, total, with_range
from provisioner.cost.doubts import ESTIMATE
from provisioner.cost.model import ONE, ZERO, PricedStream, TableLoad, Terms, added
from provisioner.cost.prices import Prices
from provisioner.cost.pricing import Pricing
from provisioner.cost.traffic import flows, measured_key
from provisioner.formats.quantities import format_number
from pubsub_policies.units import format_duration

HEADS = ("Input", "Forecast", "Actual", "Effect a month")
# A forecast this near is not said to be off.
_CLOSE = Decimal("0.05")


@dataclass(frozen=True)
class ObservedTraffic:
    """What Cloud Monitoring saw. Rates are a second."""

    seconds: int
    # The rate and size of messages on each topic that had any, named after its table if it has one.
    topics: tuple[TableLoad, ...]
    requests: Decimal
    # By subscription key. One with no samples is absent.
    deliveries: Mapping[str, Decimal]
    # What a reader must know of these figures.
    cautions: tuple[str, ...] = ()


class Input(NamedTuple):
    name: str
    forecast: Decimal
    actual: Decimal
    # On the monthly cost. The effects add up to the whole difference.
    effect: Decimal


class Actual:
    """The inputs are put right one after another, and each is charged with the step in cost that it makes."""

    def __init__(self, stream: PricedStream, usage: ObservedTraffic, prices: Prices, terms: Terms) -> None:
        self.usage, self._why_unpriced = usage, stream.why_unpriced
        steps = [_as_messages(stream, usage)]
        for correct in (_seen_rate, _seen_size, _seen_requests, _seen_deliveries):
            steps.append(correct(steps[-1], usage))
        costs = [total(Pricing([step], prices, terms).pubsub_bill()) for step in steps]
        self.pubsub = Pricing([steps[-1]], prices, terms).options()[0]
        self.forecast = costs[0] if stream.tables else None
        before, after = _inputs(steps[0]), _inputs(steps[-1])
        self.inputs = [Input(name, before[name], after[name], costs[i + 1] - costs[i]) for i, name in enumerate(before)]

    def sentences(self) -> Iterator[str]:
        seen = (
            f"The traffic of the last {format_duration(self.usage.seconds)} costs {with_range(self.pubsub)} on Pub/Sub"
        )
        if self.forecast is None:
            yield f"{seen}. There is no forecast to compare, because {self._why_unpriced}."
        else:
            yield f"{seen}, against a forecast of {dollars(self.forecast)}."
            yield self._what_was_off(self.forecast)
        yield from self.usage.cautions

    def _what_was_off(self, forecast: Decimal) -> str:
        worst = max(self.inputs, key=lambda one: abs(one.effect))
        if abs(worst.effect) <= _CLOSE * max(forecast, self.pubsub.monthly):
            return f"No input moves the cost by more than {_CLOSE:.0%}."
        return (
            f"The input that was most off is {worst.name}: {format_number(worst.actual)}, where the forecast has "
            f"{format_number(worst.forecast)}. That {'adds' if worst.effect > 0 else 'takes off'} "
            f"{dollars(abs(worst.effect))} a month."
        )

    def rows(self) -> list[tuple[str, ...]]:
        if self.forecast is None:
            return [(one.name.capitalize(), "", format_number(one.actual), "") for one in self.inputs]
        return [
            (one.name.capitalize(), format_number(one.forecast), format_number(one.actual), _signed(one.effect))
            for one in self.inputs
        ]

    def data(self) -> dict[str, Any]:
        compared = self.forecast is not None
        return option_data(self.pubsub) | {
            "answer": " ".join(self.sentences()),
            "over_seconds": self.usage.seconds,
            "forecast_usd": None if self.forecast is None else float(self.forecast),
            "inputs": [
                {
                    "name": one.name,
                    "forecast": float(one.forecast) if compared else None,
                    "actual": float(one.actual),
                    "effect_usd": float(one.effect) if compared else None,
                }
                for one in self.inputs
            ],
        }


def _signed(usd: Decimal) -> str:
    return f"{'-' if usd < 0 else '+'}${abs(usd):,}"


def _as_messages(stream: PricedStream, usage: ObservedTraffic) -> PricedStream:
    """The forecast's traffic with a whole message as each change, since Monitoring does not see inside one."""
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
    requests = added(flow.requests(flow.per_second) for flow in flows(stream, stream.active, ESTIMATE))
    deliveries = added(one.share(ESTIMATE) * _published(stream, one.tables) for one in stream.subscriptions)
    return {
        "messages a second": rate,
        "bytes in a message": stream.bytes_per_second / rate,
        "messages in a request": rate / requests,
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
    factor = usage.topics[0].change_bytes * stream.changes_per_second / stream.bytes_per_second
    return replace(stream, tables=tuple(replace(one, change_bytes=one.change_bytes * factor) for one in stream.tables))


def _seen_requests(stream: PricedStream, usage: ObservedTraffic) -> PricedStream:
    if not usage.requests:
        return stream
    return replace(stream, messages_per_request=max(ONE, stream.changes_per_second / usage.requests))


def _seen_deliveries(stream: PricedStream, usage: ObservedTraffic) -> PricedStream:
    subscriptions = []
    for one in stream.subscriptions:
        if one.name in usage.deliveries and (published := _published(stream, one.tables)):
            share = usage.deliveries[one.name] / published
            # Without a filter, what a consumer has not read yet will still be delivered and billed.
            one = replace(one, matches=max(ONE, share) if one.matches == ONE else share)
        subscriptions.append(one)
    return replace(stream, subscriptions=tuple(subscriptions))
