import random
from collections import Counter
from dataclasses import replace
from decimal import Decimal

import pytest
from pytest import approx

from provisioner.cost.doubts import CHEAPEST, DEAREST, ESTIMATE
from provisioner.cost.kafka import compression
from provisioner.cost.model import PricedStream, PricedSubscription, TableLoad
from provisioner.cost.streams import override
from pubsub_policies.units import DAY
from tests.cost.helpers import MONTH, forecast, line, option, stream, tib

pytestmark = pytest.mark.fast


def pubsub(*args, **fields):
    return forecast(stream(*args, **fields)).pubsub


def reading(subscription, rate=1000, size=263, **fields):
    """Messages of 300 B, overhead included."""
    return forecast(replace(stream(rate, size, **fields), subscriptions=(subscription,)))


def test_a_total_worked_by_hand():
    # 10 messages/s of 25,637 B for 2,628,000 s is 0.612763 TiB each way: (2 × 0.612763 - 0.009766) × $40.
    assert pubsub(1000, batch_size=100).monthly == Decimal("48.63")


def test_one_change_to_a_request_costs_about_four_times_a_hundred():
    single = pubsub(1000, messages_per_request=1)
    assert float(single.monthly / pubsub(1000, batch_size=100).monthly) == approx(3.9, abs=0.1)
    assert single.high < single.monthly * Decimal("1.0001")


def test_a_busy_key_fills_its_requests_and_quiet_ones_do_not():
    assert float(line(pubsub(1000, 263, table_count=1), "Delivery").quantity) == approx(tib(1000 * 300))
    assert float(line(pubsub(1000, 263, table_count=5), "Delivery").quantity) == approx(tib(500 * 1000))
    assert float(line(pubsub(1000, 263, table_count=50), "Delivery").quantity) == approx(tib(1000 * 1000))
    assert pubsub(50_000, ordering_key="row").monthly == pubsub(50_000, messages_per_request=1).monthly


def test_the_free_tier_covers_a_trickle_and_is_counted_once_in_a_fleet():
    assert pubsub(1).monthly == 0
    priced = stream(1, 1500)
    assert forecast(priced).pubsub.monthly == 0
    assert float(forecast(priced, priced, priced).pubsub.monthly) == approx((6 * tib(1537) - 10 / 1024) * 40, abs=0.01)


def test_push_bills_the_minimum_for_each_message():
    pushed = reading(PricedSubscription("hook", "push", False), table_count=1).pubsub
    assert float(line(pushed, "Delivery").quantity) == approx(tib(1000 * 1000))


@pytest.mark.parametrize("kind", ["bigquery", "cloud_storage"])
def test_an_export_has_its_own_price_and_no_free_part(kind):
    exported = line(reading(PricedSubscription("out", kind, False), rate=1).pubsub, "Delivery to")
    assert (float(exported.quantity), exported.price.value) == (approx(tib(300)), 50)


def test_filtered_messages_are_billed_at_their_true_size_and_not_transferred():
    result = reading(
        PricedSubscription("eu", matches=Decimal("0.25"), location="us-east1"),
        messages_per_request=1,
        kafka_compression=Decimal(1),
    )
    assert float(line(result.pubsub, "Delivery").quantity) == approx(tib(250 * 1000 + 750 * 300))
    assert float(line(result.pubsub, "Transfer").quantity) == approx(tib(250 * 300) * 1024)
    assert float(line(result.kafka, "Transfer").quantity) == approx(tib(1000 * (263 + 30)) * 1024)


@pytest.mark.parametrize(
    ("outage", "retention", "topic", "day_days"),
    [(3, 7, 0, 2), (3, 2, 0, 1.5), (3, 7, 2, 0.5), (1, 7, 0, 0), (3, 7, 7, 0)],
)
def test_an_outage_bills_the_backlog_past_a_day(outage, retention, topic, day_days):
    result = pubsub(1000, 263, outage=outage * DAY, retention=retention * DAY, topic_retention=topic * DAY)
    stored = sum(each.quantity for each in result.lines if each.name.startswith("Backlog"))
    assert float(stored) == approx(300_000 * day_days * DAY * DAY / MONTH / 2**30)


@pytest.mark.parametrize(
    ("source", "consumer", "price", "borrowed"),
    [
        ("us-central1", "northamerica-northeast1", "0.02", False),
        ("europe-west1", "asia-east1", "0.08", False),
        ("asia-east1", "asia-southeast2", "0.10", False),
        ("us-east1", "southamerica-east1", "0.14", False),
        ("us-east1", "europe-west1", "0.08", True),
        ("me-west1", "me-central1", "0.08", True),
    ],
)
def test_transfer_between_regions(source, consumer, price, borrowed):
    found = line(pubsub(1000, region=source, consumer_location=consumer), "Transfer").price
    assert (found.value, bool(found.borrowed_from)) == (Decimal(price), borrowed)


def test_internet_transfer_is_tiered():
    tiers = [each for each in pubsub(20_000, 263, consumer_location="internet").lines if "Internet" in each.name]
    assert [float(each.quantity) for each in tiers] == approx([1024, 9216, tib(6e6) * 1024 - 10_240])


def test_a_fleet_shares_one_cluster_and_pays_to_reach_it():
    kafka = forecast(stream(1000), stream(100, region="us-east1")).kafka
    assert line(kafka, "Compute").label == "Compute, 3 vCPUs"
    routes = {each.name for each in kafka.lines if each.name.startswith("Transfer")}
    assert routes == {"Transfer, us-east1 to us-central1", "Transfer, us-central1 to us-east1"}


def test_the_peak_sizes_the_cluster_and_leaves_volume_alone():
    flat, peaky = (forecast(stream(100_000, 226, peak_factor=Decimal(n), kafka_compression=Decimal(1))) for n in (1, 4))
    assert [line(each.kafka, "Compute").quantity / 730 for each in (flat, peaky)] == [10, 20]
    assert line(flat.kafka, "Replication") == line(peaky.kafka, "Replication")
    assert flat.pubsub == peaky.pubsub
    assert line(option(peaky, "confluent-cloud"), "Standard").quantity == 5 * 730


def test_compression_lowers_kafka_alone():
    packed = forecast(stream(400_000, kafka_compression=Decimal(4)))
    assert packed.kafka == forecast(stream(100_000, kafka_compression=Decimal(1))).kafka
    assert packed.pubsub == pubsub(400_000)


def test_retained_acked_messages_are_billed_for_what_the_topic_does_not_hold():
    kept = pubsub(1000, 263, retain_acked=True, retention=7 * DAY, topic_retention=2 * DAY)
    assert float(line(kept, "Retained acked").quantity) == approx(300_000 * 5 * DAY / 2**30)


def test_no_charge_is_left_out_for_being_unknown():
    subscriptions = (PricedSubscription("reader"), PricedSubscription("out", "bigquery", False))
    result = forecast(replace(stream(5000, connector="wirekite"), subscriptions=subscriptions))
    common = {"Kafka Connect", "Writes to BigQuery"}
    expected = {
        "managed-kafka": {"Private Service Connect endpoints", "Proxy for Wirekite"},
        "self-managed-kafka": {"Labour"},
        "confluent-cloud": {"Network to Confluent", "Proxy for Wirekite"},
    }
    for name, charges in expected.items():
        assert {item.name for item in option(result, name).lines} >= charges | common
    plain = forecast(stream(5000, connector="blunox"))
    assert not {item.name for option in plain.options for item in option.lines} & {*common, "Proxy for Wirekite"}


def test_reading_from_leaders_crosses_zones_for_two_thirds_of_each_consumer():
    result = forecast(stream(1000, 270, subscriptions=3, kafka_compression=Decimal(1)), kafka_reads="leader")
    assert float(line(result.kafka, "Reads from").quantity) == approx(tib(1000 * 300 * 2) * 1024)


# These are zstd's ratios on real events, 10 and 100 to a batch: a job queue, a shop, and sysbench on MySQL.
@pytest.mark.parametrize(("size", "by_10", "by_100"), [(525, 8.6, 19.2), (567, 6.0, 12.5), (786, 4.5, 6.0)])
def test_the_range_of_compression_covers_debeziums_real_events(size, by_10, by_100):
    table = TableLoad("s.t", Decimal(1000), Decimal(size), key_bytes=Decimal(63))
    events = override(PricedStream(), tables=(table,), connector="debezium")
    worst, likely, best = (compression(events, scenario) for scenario in (DEAREST, ESTIMATE, CHEAPEST))
    assert worst < by_10 and 0.9 * by_10 < likely < by_100 and by_100 <= round(best, 1)


def test_a_schema_compresses_almost_to_nothing():
    # The shop's real events with their schema gave 17 at 10 to a batch, and 50 at 100.
    assert 17 < compression(stream(1000, 3293, connector="debezium", events="with-schema"), ESTIMATE) < 50


def test_a_large_row_does_not_compress_as_an_envelope_does():
    assert compression(stream(1000, 20_000, connector="debezium"), ESTIMATE) < 3.2


def delivered(size, rate=5000, **fields):
    """Return the bytes billed for a message, which has 37 B beyond this size."""
    tables = (TableLoad("s.t", Decimal(rate), Decimal(size), **fields),)
    result = forecast(override(PricedStream(), tables=tables, ordering_key="row"))
    return float(line(result.pubsub, "Delivery").quantity) / tib(rate)


def test_changes_share_a_request_only_where_they_share_a_key():
    assert delivered(563) == approx(1000)
    assert delivered(563, rows=10**9) == approx(1000, rel=0.001)
    assert delivered(563, rows=10) == delivered(563, has_key=False) == approx(600)
    assert delivered(563, rows=10, update_share=Decimal(0)) == approx(1000)
    assert delivered(563, update_share=Decimal(0), paired_share=Decimal("0.5")) == approx(800)
    assert delivered(1963, key_bytes=Decimal(100)) == approx(2100)


@pytest.mark.parametrize(("size", "rows"), [(100, 500), (300, 3000), (600, 10_000)])
def test_updates_spread_over_rows_as_a_simulation_has_them(size, rows):
    rng = random.Random(rows)
    per_batch = round(5000 * 0.63)
    requests = [count for _ in range(10) for count in Counter(rng.choices(range(rows), k=per_batch)).values()]
    billed = sum(max(1000, count * size) for count in requests) / (10 * per_batch)
    assert delivered(size - 37, rows=rows) == approx(billed, rel=0.02)


def test_the_first_snapshot_sends_every_row_once_even_of_an_idle_table():
    busy = TableLoad("s.busy", Decimal(1000), Decimal(2000), rows=10**8, row_bytes=Decimal(1056))
    idle = TableLoad("s.idle", Decimal(0), Decimal(0), rows=10**9, row_bytes=Decimal(463))
    once = forecast(override(PricedStream(), tables=(busy, idle), connector="debezium")).first_snapshot
    assert float(once["pubsub"]) == approx((10**8 * 1100 + 10**9 * 1000) * 2 / 2**40 * 40, abs=0.02)
    assert 0 < once["managed-kafka"] < once["confluent-cloud"]
    assert forecast(PricedStream(tables=(busy, replace(idle, rows=None)))).first_snapshot is None
    counted = forecast(stream(1000, 263, snapshot_rows=10**9)).first_snapshot
    assert float(counted["pubsub"]) == approx(10**9 * 300 * 2 / 2**40 * 40, abs=0.02)


@pytest.mark.parametrize(("subscriptions", "units"), [(1, 1), (3, 1), (4, 2), (10, 3)])
def test_confluent_is_sized_for_its_reads_too(subscriptions, units):
    # One unit takes 25 MB/s in and 75 MB/s out. This stream writes 20 MB/s, and each subscription reads it all.
    result = forecast(stream(20, 10**6 - 30, subscriptions=subscriptions, kafka_compression=Decimal(1)))
    assert line(option(result, "confluent-cloud"), "Standard").quantity == units * 730
