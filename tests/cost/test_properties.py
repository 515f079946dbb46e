import itertools
import random
from collections import Counter
from dataclasses import replace
from decimal import Decimal

import pytest

from provisioner import connectors
from provisioner.cost import sentences
from provisioner.cost.doubts import Doubt, Scenario
from provisioner.cost.forecast import crossings
from provisioner.cost.model import PricedStream, PricedSubscription, TableLoad
from provisioner.cost.streams import override
from pubsub_policies.units import DAY
from tests.cost.helpers import forecast, judged, stream


def random_stream(rng):
    def spread(low, high):
        return Decimal(f"{10 ** rng.uniform(low, high):.4g}")

    listed = tuple(TableLoad(f"s.t{number}", spread(-2, 4), spread(1, 4)) for number in range(rng.randint(1, 6)))
    if rng.random() < 0.2:
        listed = (replace(listed[0], rough_size=True, largest_bytes=20_000), *listed[1:])
    by_row = rng.random() < 0.3
    return PricedStream(
        connector=connectors.get("debezium" if by_row else "wirekite"),
        topic_tables=tuple(table.name for table in listed),
        region=rng.choice(["us-central1", "europe-west1", "asia-south1"]),
        tables=rng.choice([listed, (replace(listed[0], name=""),)]),
        batch_size=1 if by_row else rng.choice([1, 1, 2, 100]),
        messages_per_request=rng.choice([None, None, 1, 3]),
        messages_per_pull=rng.choice([None, None, 1, 3]),
        attribute_bytes=rng.choice([Decimal(0), Decimal(80)]),
        peak_factor=spread(0, 1.3),
        topic_retention=rng.choice([0, 2 * DAY]),
        outage=rng.choice([0, 3 * DAY]),
        kafka_compression=rng.choice([None, spread(0, 0.6)]),
        subscriptions=tuple(
            PricedSubscription(
                f"s{number}",
                rng.choice(["pull", "pull", "push", "bigquery"]),
                retention=rng.choice([DAY, 7 * DAY]),
                matches=rng.choice([Decimal(1), Decimal("0.3"), None]),
                tables=rng.choice([None, None, frozenset(["s.t0"])]),
                retains_acked=rng.random() < 0.1,
                location=rng.choice([None, None, "internet", "us-east1"]),
            )
            for number in range(rng.randint(1, 3))
        ),
    )


def samples(count):
    rng = random.Random(count)
    return [(rng, random_stream(rng)) for _ in range(count)]


def test_lines_add_up_and_the_estimate_is_inside_its_range():
    for _, priced in samples(100):
        for option in judged(priced).options:
            exact = sum(line.quantity * line.price.value for line in option.lines)
            assert abs(exact - option.monthly) <= Decimal("0.005") * len(option.lines)
            amounts = [Decimal(row[3][1:].replace(",", "")) for row in sentences.line_rows(option)]
            assert sum(amounts) == option.monthly and all(amounts)
            assert 0 <= option.low <= option.monthly <= option.high


SENDERS = [
    {},
    {"connector": "wirekite", "batch_size": 100},
    {"connector": "debezium"},
    {"connector": "debezium", "events": "flat"},
]
KEYS = [{}, {"has_key": False}, {"rows": 50}, {"rows": 10**5, "paired_share": Decimal("0.5"), "rough_size": True}]


@pytest.mark.parametrize("sender", SENDERS, ids=str)
def test_every_workload_gets_a_recommendation_and_no_price_falls_as_load_grows(sender):
    sides = Counter()
    grid = itertools.product([60, 450, 1500, 20_000], ["pull", "push", "bigquery"], ["us-central1", "asia-south1"])
    for (size, delivery, region), keys in zip(grid, itertools.cycle([*KEYS, {}])):
        previous = [0] * 4
        for rate in ("0.1", 10, 300, 1000, 1500, 2200, 3300, 5000, 10_000, 50_000, 10**6):
            tables = tuple(TableLoad(f"s.t{n}", Decimal(rate) / 2, Decimal(size), **keys) for n in range(2))
            readers = (PricedSubscription("reader", delivery, exactly_once=delivery == "pull"),)
            result = judged(override(PricedStream(region=region, subscriptions=readers), tables=tables, **sender))
            prices = [option.monthly for option in result.options]
            assert all(now >= before for now, before in zip(prices, previous, strict=True))
            assert result.cheapest.monthly == min(prices)
            pubsub, kafka = prices[0], min(prices[1:])
            if result.hard_limits:
                assert result.side == "kafka" and "hard limit" in sentences.reason(result)
            elif result.side == "either":
                assert abs(pubsub - kafka) < max(50, max(pubsub, kafka) / 10)
            else:
                assert result.side == ("pubsub" if pubsub < kafka else "kafka")
            sides[result.side] += 1
            previous = prices
    assert sides["pubsub"] > 40 and sides["kafka"] > 40 and sides["either"] < sides.total() / 10


def test_more_traffic_never_costs_less():
    for rng, priced in samples(61):
        factor = Decimal(rng.choice(["1.001", "1.2", "7"]))
        faster = override(priced, changes_per_second=priced.changes_per_second * factor)
        larger = override(priced, change_bytes=priced.largest_change * factor)
        for more in (faster, larger, override(priced, subscriptions=4)):
            for before, after in zip(forecast(priced).options, forecast(more).options, strict=True):
                assert after.monthly >= before.monthly


def test_a_larger_batch_never_costs_more():
    for rng, priced in samples(82):
        before = forecast(priced).pubsub
        after = forecast(replace(priced, batch_size=priced.batch_size + rng.choice([1, 9, 500]))).pubsub
        assert after.monthly <= before.monthly
        assert after.high <= before.high


def test_high_confidence_holds_wherever_the_unknowns_fall():
    seen = Counter()
    for rng, priced in samples(80):
        result = forecast(priced)
        seen[result.confidence, result.side] += 1
        for _ in range(4):
            chosen = {doubt: rng.choice(["cheap", "estimate", "dear"]) for doubt in Doubt}
            ends = [frozenset(doubt for doubt in Doubt if chosen[doubt] == end) for end in ("cheap", "dear")]
            costs = result.pricing.totals(Scenario(*ends))
            assert all(option.low <= costs[option.name] <= option.high for option in result.options)
            if result.confidence == "high":
                assert (min(costs, key=costs.get) == "pubsub") == (result.side == "pubsub")
    assert seen["high", "pubsub"] >= 3 and seen["high", "kafka"] >= 3


def kafka_is_lower(result):
    return result.kafka.monthly < result.pubsub.monthly


def test_a_fresh_forecast_at_any_rate_agrees_with_the_break_even():
    seen = 0
    for _, priced in samples(30):
        result = forecast(priced)
        for crossing in result.crossings:
            for side, kafka in (("0.998", not crossing.kafka_above), ("1.0000001", crossing.kafka_above)):
                fresh = forecast(override(priced, changes_per_second=result.rate * crossing.scale * Decimal(side)))
                # Each line is rounded to the cent, which can tip a tie.
                assert kafka_is_lower(fresh) == kafka or abs(fresh.kafka.monthly - fresh.pubsub.monthly) < 0.05
        passed = [each.kafka_above for each in result.crossings if each.scale <= 1]
        assert kafka_is_lower(result) == (passed[-1] if passed else False)
        seen += len(result.crossings)
    assert seen >= 15


def test_every_crossing_of_a_stepped_cost_is_found():
    found = crossings(lambda x: x, lambda x: Decimal(10 if x <= 20 else 30), Decimal(1), Decimal(1000))
    assert [(round(each.scale), each.kafka_above) for each in found] == [(10, True), (20, False), (30, True)]


def plain(**fields):
    return stream(1000, kafka_compression=Decimal(1), **fields)


@pytest.mark.parametrize(
    ("priced", "sentence"),
    [
        (plain(batch_size=100), "Kafka is the cheaper above about 8.9 times today's load (8,940 changes/s)."),
        (plain(table_count=18), "The lead changes 3 times in all"),
        (plain(batch_size=100, peak_factor=Decimal(40)), "The same side is the cheaper at every load"),
    ],
)
def test_the_sentence_owns_up_to_several_crossings_or_none(priced, sentence):
    assert sentence in " ".join(sentences.answer(forecast(priced)))
