"""Prices sending bytes out of a region, whichever system sends them."""

from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal

from provisioner.cost.bill import MONTH, Line, tiered
from provisioner.cost.prices import Prices
from provisioner.cost.regions import INTERNET, continent
from provisioner.formats.quantities import GIB

_INTERNET_TIERS = {"first_tib": 1024, "to_10_tib": 10 * 1024, "past_10_tib": None}


class Transfers:
    def __init__(self) -> None:
        self._bytes_per_second: dict[tuple[str, str], Decimal] = defaultdict(Decimal)

    def add(self, source: str, destination: str, bytes_per_second: Decimal) -> None:
        if source != destination and bytes_per_second:
            self._bytes_per_second[source, destination] += bytes_per_second

    def lines(self, prices: Prices, scale: Decimal) -> Iterator[Line]:
        for (source, destination), rate in self._bytes_per_second.items():
            gib = rate * scale * MONTH / GIB
            if destination != INTERNET:
                yield Line(f"Transfer, {source} to {destination}", gib, prices[_route(source, destination)])
            else:
                tiers = [(prices[f"internet.{name}"].at(source), end) for name, end in _INTERNET_TIERS.items()]
                yield from tiered(f"Internet from {source}", gib, tiers)


def _route(source: str, destination: str) -> str:
    ends = {continent(source), continent(destination)}
    for remote in ("south_america", "oceania"):
        if remote in ends:
            return f"transfer.{remote}"
    if ends == {"europe", "asia"}:
        return "transfer.europe_asia"
    if ends in ({"north_america"}, {"europe"}, {"asia"}):
        return f"transfer.{ends.pop()}"
    return "transfer.other"
