"""Where the cheaper of two costs changes, as the workload is scaled.

Kafka's cost rises in steps and Pub/Sub's has flat stretches, so they can cross several times, or never. Plain bisection
would find one crossing and hide the rest. Neither cost ever falls, though: where one at the start of a stretch is above
the other at its end, they cannot cross inside. Every other stretch is halved.
"""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal

Cost = Callable[[Decimal], Decimal]

# A lead that lasts for less than half a percent of the rate can be missed.
_RESOLUTION = Decimal("1.005")
_PRECISION = Decimal("1.000001")


@dataclass(frozen=True)
class Crossing:
    scale: Decimal
    kafka_above: bool


def crossings(pubsub: Cost, kafka: Cost, start: Decimal, end: Decimal) -> list[Crossing]:
    """In rising order. A tie goes to Pub/Sub. `start` is at most 1, the workload itself, and `end` at least 1."""
    pubsub, kafka = functools.cache(pubsub), functools.cache(kafka)

    def kafka_wins(scale: Decimal) -> bool:
        return kafka(scale) < pubsub(scale)

    def search(low: Decimal, high: Decimal) -> Iterator[Crossing]:
        if pubsub(high) <= kafka(low) or kafka(high) < pubsub(low):
            return
        flips = kafka_wins(low) != kafka_wins(high)
        if high / low > (_PRECISION if flips else _RESOLUTION):
            middle = (low * high).sqrt()
            yield from search(low, middle)
            yield from search(middle, high)
        elif flips:
            yield Crossing(high, kafka_wins(high))

    # Splitting at the workload makes the crossings agree with its own verdict, however narrow that lead is.
    return [*search(start, Decimal(1)), *search(Decimal(1), end)]
