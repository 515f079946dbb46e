"""Reads the price list, and a user's overrides of it."""

import difflib
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from pathlib import Path
from typing import Any

from provisioner.cost.doubts import Doubt, Scenario
from provisioner.cost.inputs import InputRange
from provisioner.errors import BadInput
from provisioner.formats.files import read_capped
from provisioner.formats.quantities import parse_number
from provisioner.report.common import printable

_LIST = Path(__file__).with_name("prices.toml")
_MAX_FILE_BYTES = 100_000
_PERCENT = InputRange(parse_number, 0, 100, "percent")
_VALUE = InputRange(parse_number, 0, 1_000_000)
# A price that was not read from its vendor may be this far off, and another region may be this much dearer.
SECOND_HAND_PERCENT = 10
BORROWED_PERCENT = 30
# This stands as the source of a price that has none.
OURS = "our assumption"


@dataclass(frozen=True)
class Price:
    name: str
    value: Decimal
    low: Decimal
    high: Decimal
    unit: str
    source: str
    date: str
    doubt: Doubt = Doubt.PRICES
    second_hand: bool = False
    own: bool = False
    borrowed_from: str | None = None
    region: str | None = None
    elsewhere: Mapping[str, Decimal] = field(default_factory=dict, hash=False)

    def at(self, region: str) -> "Price":
        if self.region in (None, region):
            return self
        if region in self.elsewhere:
            return self._times(self.elsewhere[region] / self.value)
        return replace(self, high=self.high * (100 + BORROWED_PERCENT) / 100, borrowed_from=self.region)

    def less(self, discount: "Price") -> "Price":
        return self._times(1 - discount.value / 100)

    def under(self, scenario: Scenario) -> "Price":
        value = scenario.pick(self.doubt, self.low, self.value, self.high)
        return self if value == self.value else replace(self, value=value)

    def _times(self, factor: Decimal) -> "Price":
        return replace(self, value=self.value * factor, low=self.low * factor, high=self.high * factor)


Prices = Mapping[str, Price]


def load_prices(overrides: Path | None = None) -> Prices:
    prices = {}
    for group, members in _read(_LIST).items():
        common = {key: value for key, value in members.items() if not isinstance(value, dict)}
        for name in members.keys() - common:
            prices[f"{group}.{name}"] = _listed(f"{group}.{name}", common | members[name])
    if overrides is None:
        return prices
    problems = []
    for name, entry in _entries(_read(overrides)):
        try:
            prices[name] = _override(prices, name, entry, overrides)
        except ValueError as error:
            problems.append(f"{overrides}: {name}: {error}.")
    if problems:
        raise BadInput("\n".join(problems))
    return prices


def _listed(name: str, entry: dict[str, Any]) -> Price:
    value = Decimal(entry["value"])
    error = value * SECOND_HAND_PERCENT / 100 if entry.get("second_hand") else 0
    low, high = Decimal(entry.get("low", value - error)), Decimal(entry.get("high", value + error))
    doubt = Doubt[entry.get("doubt", "prices").upper()]
    fields: dict[str, Any] = entry | {"value": value, "low": low, "high": high, "doubt": doubt}
    return Price(name, **fields)


def _read(path: Path) -> dict[str, Any]:
    content = read_capped(path, _MAX_FILE_BYTES, "List only the prices that you change.")
    try:
        return tomllib.loads(content.decode("utf-8-sig"), parse_float=Decimal)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path}: {error}. Write UTF-8 TOML, with lines like: pubsub.throughput = 32") from None


def _entries(document: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for group, members in document.items():
        if isinstance(members, dict) and "." not in group:
            yield from ((f"{group}.{name}", entry) for name, entry in members.items())
        else:
            yield group, members


def _override(prices: Prices, name: str, entry: Any, path: Path) -> Price:
    """The user's own price is exact, and holds in every region."""
    if name not in prices:
        near = difflib.get_close_matches(name, prices, n=1)
        hint = f"The nearest is {near[0]}" if near else f"{_LIST} lists them"
        raise ValueError(f"no such price. {hint}")
    given = entry if isinstance(entry, dict) else {"value": entry}
    unit = prices[name].unit
    if "value" not in given or given.keys() - {"value", "unit", "source", "date"}:
        raise ValueError("give a number, or a table of value and, if you like, source and date")
    if given.get("unit", unit) != unit:
        raise ValueError(f'its unit is "{unit}", not "{given["unit"]}". Convert the value')
    value = (_PERCENT if unit == "percent" else _VALUE).read(given["value"])
    source, date = printable(str(given.get("source", path.name))), printable(str(given.get("date", "undated")))
    return Price(name, value, value, value, unit, source, date, own=True)
