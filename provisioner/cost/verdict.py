"""Which option wins wherever in their ranges the costs fall, or else what would decide it."""

import functools
import itertools
from collections.abc import Sequence
from decimal import Decimal
from typing import Literal

from provisioner.cost.bill import Option
from provisioner.cost.doubts import Doubt
from provisioner.cost.kafka import KafkaUsage
from provisioner.cost.model import added
from provisioner.cost.pricing import Pricing
from provisioner.cost.pubsub import PubSubUsage

_PUBSUB_ONLY = set(PubSubUsage.DOUBTS) - set(KafkaUsage.DOUBTS)


def _lead(ours: Sequence[Option], theirs: Sequence[Option]) -> Decimal:
    """By how much one of ours, at its dearest, is under all of theirs at their cheapest."""
    return min(option.low for option in theirs) - min(option.high for option in ours)


def _best_lead(options: Sequence[Option]) -> Decimal:
    return max(_lead([one], [other for other in options if other is not one]) for one in options)


class CostVerdict:
    def __init__(self, pricing: Pricing, options: Sequence[Option], pubsub_fits: bool, kafka_fits: bool) -> None:
        self.winner: Option | None = None
        # Kafka can beat Pub/Sub while it is too close to call between the ways to run it.
        self.side: Literal["pubsub", "kafka"] | None = None
        pubsub, *kafkas = options
        if pubsub_fits and _lead([pubsub], kafkas) > 0:
            self.winner, self.side = pubsub, "pubsub"
        elif kafka_fits and (not pubsub_fits or _lead(kafkas, [pubsub]) > 0):
            self.side = "kafka"
            if _best_lead(kafkas) > 0:
                self.winner = min(kafkas, key=lambda option: option.high)
        moot = _PUBSUB_ONLY if self.side == "kafka" else ()
        self._doubts = [one for one in pricing.doubts if one not in moot] if kafka_fits and not self.winner else []
        self._knowing = functools.cache(lambda known: pricing.options(known=known))

    @functools.cached_property
    def deciding(self) -> tuple[Doubt, ...]:
        """The one or two doubts that would settle it, if they proved to be at their estimates. Or else the widest."""
        if not self._doubts:
            return ()
        for count in (1, 2):
            best = max(itertools.combinations(self._doubts, count), key=self._lead_knowing)
            if self._lead_knowing(best) > 0:
                return best
        narrowing = [doubt for doubt in self._doubts if self._width_knowing(doubt) < self._width_knowing()]
        return tuple(sorted(narrowing, key=self._width_knowing)[:2])

    @property
    def enough(self) -> bool:
        """Whether knowing `deciding` would settle it."""
        return self._lead_knowing(self.deciding) > 0

    def _lead_knowing(self, known: tuple[Doubt, ...]) -> Decimal:
        """In the contest that is still open."""
        pubsub, *kafkas = self._knowing(known)
        return _best_lead(kafkas) if self.side == "kafka" else max(_lead([pubsub], kafkas), _lead(kafkas, [pubsub]))

    def _width_knowing(self, *known: Doubt) -> Decimal:
        """Of the ranges of the two closest rivals."""
        pubsub, *kafkas = self._knowing(())
        first, second, _ = sorted(kafkas, key=lambda option: option.low)
        rivals = (first.name, second.name if self.side == "kafka" else pubsub.name)
        return added(option.high - option.low for option in self._knowing(known) if option.name in rivals)
