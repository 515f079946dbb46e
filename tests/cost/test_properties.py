import itertools
import random
from dataclasses import replace
from decimal import Decimal

import pytest

from provisioner import connectors
from provisioner.cost import sentences
from provisioner.cost.bill import total
from provisioner.cost.breakeven import crossings
from provisioner.cost.doubts import Doubt, Scenario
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
    for _, one in samples(100):
        for option in judged(one).options:
            exact = sum(line.quantity * line.price.value for line in option.estimate)
            assert abs(exact - option.monthly) <= Decimal("0.005") * len(option.estimate)
            assert sum(Decimal(row[3][1:].replace(",", "")) for row in sentences.line_rows(option)) == option.monthly
            assert [sum(item[end] for item in option.items()) for end in (1, 2)] == [option.low, option.high]
            assert 0 <= option.low <= option.monthly <= option.high


def test_more_traffic_never_costs_less():
    for rng, one in samples(61):
        factor = Decimal(rng.choice(["1.001", "1.2", "7"]))
        faster = override(one, changes_per_second=one.changes_per_second * factor)
        larger = override(one, change_bytes=one.largest_change * factor)
        for more in (faster, larger, override(one, subscriptions=4)):
            for before, after in zip(forecast(one).options, forecast(more).options, strict=True):
                assert after.monthly >= before.monthly


def test_a_larger_batch_never_costs_more():
    for rng, one in samples(82):
        before = forecast(one).pubsub
        after = forecast(replace(one, batch_size=one.batch_size + rng.choice([1, 9, 500]))).pubsub
        assert after.monthly <= before.monthly
        assert after.high <= before.high


def test_a_named_winner_still_wins_at_either_end_of_every_range():
    sides = []
    # Few random streams fall where one Kafka beats the others too.
    heavy = [(random.Random(rate), stream(rate, 4000, kafka_compression=Decimal(3))) for rate in (600, 800, 1000)]
    for rng, one in samples(150) + heavy:
        result = judged(one)
        winner, side = result.verdict.winner, result.verdict.side
        sides.append(winner.name if winner else side)
        rivals = [option for option in result.options if option is not result.pubsub or not result.broken_limits]
        assert winner is None or (winner in rivals and all(winner.high < o.low for o in rivals if o is not winner))
        dear = [{doubt for doubt in Doubt if rng.random() < 0.5} for _ in range(4)]
        for ends in itertools.chain([set(), set(Doubt)], dear):
            # Priced afresh, with no use of the ranges that the verdict was drawn from.
            bills = result.pricing.bills(Scenario(frozenset(Doubt) - ends, frozenset(ends)))
            costs = {option.name: total(bills[option.name]) for option in rivals}
            assert all(option.low <= costs[option.name] <= option.high for option in rivals)
            lowest = min(costs, key=costs.get)
            assert winner is None or lowest == winner.name
            assert side is None or (lowest == "pubsub") == (side == "pubsub")
    assert all(sides.count(each) >= 3 for each in ("pubsub", "managed-kafka", "kafka", None))


def kafka_is_lower(result):
    return result.kafka.monthly < result.pubsub.monthly


def test_a_fresh_forecast_at_any_rate_agrees_with_the_break_even():
    seen = 0
    for _, one in samples(30):
        result = forecast(one)
        for crossing in result.crossings:
            for side, kafka in (("0.999998", not crossing.kafka_above), ("1.0000001", crossing.kafka_above)):
                fresh = forecast(override(one, changes_per_second=result.rate * crossing.scale * Decimal(side)))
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
    ("one", "sentence"),
    [
        (plain(batch_size=100), "The break-even is about 8,940 changes/s: above it, Kafka's estimate is the lower."),
        (plain(table_count=18), "The lower estimate changes 3 times as the rate grows: Kafka from about"),
        (plain(batch_size=100, peak_factor=Decimal(40)), "There is no break-even: Pub/Sub's estimate is the lower"),
        (plain(batch_size=100, peak_factor=Decimal("7.4")), "There is no single break-even"),
    ],
)
def test_the_sentence_owns_up_to_several_crossings_or_none(one, sentence):
    assert sentence in " ".join(sentences.what_would_change_it(forecast(one)))
