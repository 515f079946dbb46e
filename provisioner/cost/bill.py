"""Describes a month's bill: its lines of quantity × unit price, and the range around its total."""

from collections.abc import Iterable, Iterator, Sequence
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any, NamedTuple

from provisioner.cost.model import TITLES, added
from provisioner.cost.prices import Price
from pubsub_policies.units import HOUR

MONTH_HOURS = 730
MONTH = MONTH_HOURS * HOUR

# This is wide enough for the largest inputs at the largest prices.
_MONEY = Context(prec=60, rounding=ROUND_HALF_UP)
_CENT = Decimal("0.01")


def cents(usd: Decimal) -> Decimal:
    return usd.quantize(_CENT, context=_MONEY)


def dollars(usd: Decimal) -> str:
    """In a sentence, cents matter only in a small sum."""
    return f"${usd:,.0f}" if usd >= 100 or usd == int(usd) else f"${usd:,.2f}"


class Line(NamedTuple):
    name: str
    quantity: Decimal
    price: Price
    # This says how much was bought, such as "3 vCPUs", where the quantity does not show it.
    size: str = ""

    @property
    def label(self) -> str:
        return f"{self.name}, {self.size}" if self.size else self.name

    @property
    def monthly(self) -> Decimal:
        return cents(self.quantity * self.price.value)


def total(lines: Iterable[Line]) -> Decimal:
    return added(line.monthly for line in lines)


def tiered(name: str, gib: Decimal, tiers: Iterable[tuple[Price, int | None]]) -> Iterator[Line]:
    """Split a volume among tiers, each given as its price and the GiB a month at which it ends."""
    start = 0
    for price, end in tiers:
        if gib > start:
            yield Line(name, gib.min(end or gib) - start, price, f"from {start:,} GiB" if start else "")
        start = end or start


class Option(NamedTuple):
    """One way to carry the workload: its bill at the estimate, and its total with every doubt at either end."""

    name: str
    lines: Sequence[Line]
    low: Decimal
    high: Decimal

    @property
    def title(self) -> str:
        return TITLES[self.name]

    @property
    def monthly(self) -> Decimal:
        return total(self.lines)

    @property
    def yearly(self) -> Decimal:
        return 12 * self.monthly


def span(low: Decimal, high: Decimal) -> str:
    """Return nothing where there is no range to speak of."""
    return "" if dollars(low) == dollars(high) else f"{dollars(low)} to {dollars(high)}"


def with_range(option: Option) -> str:
    between = span(option.low, option.high)
    return f"{dollars(option.monthly)} a month" + (f" ({between})" if between else "")


def option_data(option: Option) -> dict[str, Any]:
    return {
        "name": option.name,
        "monthly_usd": float(option.monthly),
        "daily_usd": float(cents(option.monthly * 24 / MONTH_HOURS)),
        "yearly_usd": float(option.yearly),
        "low_usd": float(option.low),
        "high_usd": float(option.high),
        "lines": [
            {
                "name": line.label,
                "quantity": float(line.quantity),
                "unit": line.price.unit,
                "unit_price_usd": float(line.price.value),
                "monthly_usd": float(line.monthly),
                "price": line.price.name,
                "price_source": line.price.source,
                "price_date": line.price.date,
                "price_second_hand": line.price.second_hand,
                "price_borrowed_from": line.price.borrowed_from,
            }
            for line in option.lines
        ],
    }
