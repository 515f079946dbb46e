"""Lists the inputs that are known only as a range. A scenario chooses one value for each, the same for every option."""

from dataclasses import dataclass
from enum import Enum
from typing import TypeVar

T = TypeVar("T")


class Doubt(Enum):
    """Each member says whose bill it moves, what is not known, and how a user of the command gives it."""

    REQUESTS = "pubsub", "how many messages share a publish request", "--messages-per-request"
    PULLS = "pubsub", "how many messages a consumer receives at a time", "--messages-per-pull"
    MATCHES = "pubsub", "how many messages pass the filters", "workload.readers.KEY.matches"
    OWN = "pubsub", "the amounts that you added to Pub/Sub", "--line"
    SHARES = "both", "each table's share of the changes", "--tables"
    SIZE = "both", "the true size of a change", "--sample"
    PRICES = "both", "the prices that the vendors would quote", "--prices"
    COMPRESSION = "kafka", "how well Kafka compresses these changes", "--compression"
    LABOUR = "kafka", "the labour and other amounts added to Kafka", "--labour"

    def __init__(self, side: str, title: str, given_by: str) -> None:
        self.side, self.title, self.given_by = side, title, given_by


@dataclass(frozen=True)
class Scenario:
    """The doubts that are at their cheap end and at their dear end. The rest are at their estimate.

    No bill falls as a doubt moves from cheap to dear, so all cheap and all dear bound every other scenario.
    """

    cheap: frozenset[Doubt] = frozenset()
    dear: frozenset[Doubt] = frozenset()

    def pick(self, doubt: Doubt, cheap: T, estimate: T, dear: T) -> T:
        if doubt in self.cheap:
            return cheap
        return dear if doubt in self.dear else estimate

    def only(self, *doubts: Doubt) -> "Scenario":
        return Scenario(self.cheap.intersection(doubts), self.dear.intersection(doubts))


ESTIMATE, CHEAPEST, DEAREST = Scenario(), Scenario(cheap=frozenset(Doubt)), Scenario(dear=frozenset(Doubt))
