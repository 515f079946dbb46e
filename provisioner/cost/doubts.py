"""The inputs that are known only as a range, and a choice of value for each."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from typing import TypeVar

T = TypeVar("T")


class Doubt(Enum):
    """What is not known, in words for anyone, and how a user of the command gives it."""

    REQUESTS = "how many messages Pub/Sub is sent at a time", "--messages-per-request"
    PULLS = "how many messages a consumer receives at a time", "--messages-per-pull"
    MATCHES = "how many messages pass the filters", "workload.readers.KEY.matches"
    SHARES = "each table's share of the changes", "--tables from `provisioner measure`"
    SIZE = "the true size of a change", "--tables from `provisioner measure`"
    ROUGH = "the exact size of each table's changes", "--sample"
    COMPRESSION = "how well Kafka compresses these changes", "--compression"
    ZONES = "whether Kafka's consumers read from their own zone", "--kafka-reads"
    NETWORK = "the price of the link to a hosted Kafka", "the network prices in --prices"
    CONNECT = "the price of running Kafka Connect", "the connect prices in --prices"
    LABOUR = "the cost of labour", "--labour"
    PRICES = "the exact prices that the vendors would quote", "--prices"
    OWN = "the exact amounts of your own lines", "--line"

    def __init__(self, title: str, given_by: str) -> None:
        self.title, self.given_by = title, given_by


@dataclass(frozen=True)
class Scenario:
    """Which doubts are at their cheap end and which at their dear end. The rest are at their estimate.

    No bill falls as a doubt moves from cheap to dear, so all cheap and all dear bound every other case.
    """

    cheap: frozenset[Doubt] = frozenset()
    dear: frozenset[Doubt] = frozenset()

    def pick(self, doubt: Doubt, cheap: T, estimate: T, dear: T) -> T:
        if doubt in self.cheap:
            return cheap
        return dear if doubt in self.dear else estimate

    def only(self, *doubts: Doubt) -> "Scenario":
        return Scenario(self.cheap.intersection(doubts), self.dear.intersection(doubts))


ESTIMATE = Scenario()


def ends(doubts: Iterable[Doubt]) -> tuple[Scenario, Scenario]:
    chosen = frozenset(doubts)
    return Scenario(cheap=chosen), Scenario(dear=chosen)
