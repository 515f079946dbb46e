from dataclasses import replace
from decimal import Decimal

import pytest
from pytest import approx

from provisioner.cost import inputs, sentences
from provisioner.cost.doubts import Doubt
from provisioner.cost.formats import as_data
from provisioner.cost.model import PricedStream, PricedSubscription, TableLoad
from provisioner.cost.streams import from_migration, override
from pubsub_policies.units import DAY
from tests.cost.helpers import MONTH, forecast, judged, line, migration, option, stream

pytestmark = pytest.mark.fast


def recommended(*streams, **terms):
    return as_data(judged(*streams, **terms))["recommendation"]


def test_a_clear_lead_gives_its_gap_and_the_load_at_which_it_turns():
    small = stream(1000, batch_size=100)
    result, advice = judged(small), recommended(small)
    assert (advice["side"], advice["confidence"], advice["hours_to_use_up_lead"]) == ("pubsub", "high", None)
    assert advice["gap_usd"] == float(result.kafka.monthly - result.pubsub.monthly)
    rate = 1000 * Decimal(advice["turns_at_multiple"])
    assert recommended(override(small, changes_per_second=rate))["side"] == "either"
    assert recommended(override(small, changes_per_second=rate * 2))["side"] == "kafka"


def test_kafkas_lead_is_given_in_hours_of_work():
    heavy = stream(3000, 3749, connector="debezium", events="with-schema")
    advice = recommended(heavy)
    assert (advice["side"], advice["hours_to_use_up_lead"]) == ("kafka", approx(advice["gap_usd"] / 100))
    assert advice["turns_at_multiple"] < 1
    labour = inputs.labour(f"kafka={round(100 * advice['hours_to_use_up_lead'])}")
    assert recommended(heavy, own_lines=(labour,))["side"] == "either"


def test_a_small_gap_is_either_and_still_has_a_cheapest():
    result = as_data(judged(stream(1500, 600, connector="debezium")))
    assert result["answer"].startswith("Use either: price does not decide this.")
    assert result["cheapest"] == min(result["options"], key=lambda option: option["monthly_usd"])["name"]


def test_the_unknown_that_could_change_the_answer_is_named_and_giving_it_settles_it():
    quiet_tables = stream(3000, table_count=100)
    assert (judged(quiet_tables).confidence, judged(quiet_tables).deciding) == ("low", [Doubt.REQUESTS])
    settled = judged(replace(quiet_tables, messages_per_request=1, messages_per_pull=1))
    assert (settled.side, settled.confidence) == ("kafka", "high")
    assert judged(replace(quiet_tables, messages_per_request=10)).deciding == [Doubt.PULLS]


def test_setting_kafka_up_well_is_a_condition_with_the_price_of_not_doing_so():
    heavy = stream(5000, 3749, connector="debezium", events="with-schema", retention=7 * DAY)
    (condition,) = recommended(heavy)["conditions"]
    plain = judged(replace(heavy, kafka_compression=Decimal(1)), kafka_reads="leader")
    assert all(part in condition for part in ("zstd", "their own zone", f"cost ${plain.kafka.monthly:,.0f} a month"))
    assert sentences.conditions(plain) == []


def test_kafka_is_not_promised_to_take_a_large_change():
    assert "limit on a record is raised" in recommended(stream(1, 5 * 10**6))["conditions"][-1]
    advice = recommended(stream(Decimal("0.001"), 50 * 10**6, ordering_key="row"))
    assert (advice["side"], "over the 10 MB limit" in advice["reason"]) == ("kafka", True)
    assert "A hosted Kafka may not allow" in advice["conditions"][-1]


def test_a_batch_that_is_too_large_is_only_a_condition():
    advice = recommended(stream(1, 110_000, batch_size=100))
    assert (advice["side"], advice["conditions"][0]) == ("pubsub", "Use a batch size of 90 or less.")


def test_a_rough_size_lowers_the_confidence_and_a_short_window_is_owned_up_to():
    table = TableLoad("s.t", Decimal(700), Decimal(600), 9000, connector="debezium", measured_seconds=DAY)

    def result(**fields):
        return as_data(judged(override(PricedStream(), tables=(replace(table, **fields),))))

    assert (result()["deciding_inputs"], result()["cautions"]) == ([], [])
    assert (result(rough_size=True)["cheapest"], result(rough_size=True)["deciding_inputs"]) == ("pubsub", ["size"])
    partial = PricedStream(tables=(table,), topic_tables=("s.t", "s.u"))
    assert "no figures for s.u," in as_data(judged(partial))["answer"]
    assert "measured for only 20s" in result(measured_seconds=20)["answer"]


def test_kafka_does_not_win_where_kafka_connect_costs_more_than_its_lead(cli):
    spec = migration(
        cli,
        "subscriptions: {warehouse: {bigquery: {table: acme-prod.cdc.orders, columns: table_schema}}}\n"
        "workload: {changes_per_second: 2000, change_bytes: 1000}\n",
    )
    result = judged(from_migration(spec))
    assert result.side != "kafka"
    assert result.kafka.monthly - result.pubsub.monthly > 0
    assert line(result.kafka, "Kafka Connect").monthly == Decimal("183.96")
    assert "batching" not in [saving.name for saving in result.savings]


def test_only_a_hard_limit_rules_pub_sub_out_and_it_stays_the_cheapest():
    hot = PricedStream(tables=(TableLoad("s.orders", Decimal(4000), Decimal(256)),), batch_size=100)
    result = as_data(judged(hot))
    assert (result["recommendation"]["side"], result["cheapest"], result["cheaper_side"]) == (
        "kafka",
        "pubsub",
        "pubsub",
    )
    assert result["recommendation"]["reason"].startswith("A hard limit rules Pub/Sub out: s.orders peaks at")
    assert not result["options"][0]["fits"]
    # Kafka, with the same retention, would lose the same changes.
    assert judged(stream(10, outage=3 * DAY)).side == "pubsub"


def test_a_hard_limit_that_comes_before_the_break_even_is_said():
    busy = PricedStream(tables=(TableLoad("s.orders", Decimal(1000), Decimal(500)),), batch_size=100)
    assert "limit on one ordering key is reached at 2 times today's load" in as_data(judged(busy))["answer"]


def test_a_size_under_the_envelope_is_questioned_and_widens_the_range():
    result = judged(stream(1000, 256, connector="debezium", topic_retention=7 * DAY))
    believed = judged(stream(1000, 256 + 400, connector="debezium", topic_retention=7 * DAY))
    assert [option.high for option in result.options] == [option.high for option in believed.options]
    assert result.pubsub.monthly < believed.pubsub.monthly
    assert "less than Debezium can send" in as_data(result)["answer"]


def test_what_is_not_included_has_a_figure_where_one_is_known():
    exporting = replace(stream(1000, 1500, connector="debezium"), subscriptions=(PricedSubscription("w", "bigquery"),))
    result = as_data(judged(exporting))
    gib = 1000 * 1000 * MONTH / 2**30
    assert {item["name"]: item["usd"] for item in result["not_included"]} == {
        "the connector's machine": 57,
        "your consumers": None,
        "licences and support": None,
        "the destination's storage": approx(gib * 0.02, abs=0.01),
    }
    # Twice the rows' 2,448 GiB falls in the first two tiers.
    assert result["references"][0]["low_usd"] == approx(2500 * 2 + (2 * gib - 2500) * 1.5, abs=0.01)
    assert as_data(judged(stream(1000)))["references"] == []


def test_labour_and_lines_can_be_added_to_any_option():
    priced = stream(1000, batch_size=100)
    own = (inputs.labour("pubsub=$1k..3k"), inputs.labour("0"), inputs.own_line("kafka:Support plan=50"))
    before, after = forecast(priced), forecast(priced, own_lines=own)
    assert (after.pubsub.low, after.pubsub.monthly) == (before.pubsub.low + 1000, before.pubsub.monthly + 2000)
    assert option(after, "confluent-cloud").high == option(before, "confluent-cloud").high + 50
    assert option(after, "self-managed-kafka").monthly == option(before, "self-managed-kafka").monthly - 2400 + 50
    assert (before.side, after.side) == ("pubsub", "kafka")


@pytest.mark.parametrize(
    ("text", "message"),
    [("rabbit:Fee=1", "not an option"), ("pubsub=1", "write it like"), ("pubsub:Fee=-1", "out of range")],
)
def test_a_faulty_line(text, message):
    with pytest.raises(ValueError, match=message):
        inputs.own_line(text)


def test_savings_come_largest_first_and_each_is_what_the_change_would_save():
    priced = replace(
        stream(2000, table_count=100, topic_retention=7 * DAY),
        subscriptions=(PricedSubscription("far", location="internet"),),
    )
    result = forecast(priced)
    saved = {saving.name: saving.monthly for saving in result.savings}
    assert list(saved) == ["batching", "location", "topic-retention", "commitment"]
    assert saved["batching"] == result.pubsub.monthly - forecast(replace(priced, batch_size=100)).pubsub.monthly


def test_the_batch_to_try_is_not_that_of_a_stream_that_batches_already():
    result = judged(stream(2000, batch_size=500), stream(2000, messages_per_request=1))
    actions = [saving["action"] for saving in as_data(result)["savings"]]
    assert "Batch 100 changes to a message" in actions


def test_a_saving_turns_the_verdict_only_if_kafka_does_not_gain_as_much():
    priced = stream(5000, messages_per_request=1)
    assert "Batch 100 changes to a message, and Pub/Sub falls" in as_data(forecast(priced))["answer"]
    far = forecast(stream(20_000, batch_size=100, consumer_location="internet"))
    assert far.savings[0].monthly > far.pubsub.monthly - far.kafka.monthly > 0
    assert not any(saving.turns for saving in far.savings)


def test_debezium_is_offered_leaner_events_and_never_a_batch():
    tables = (TableLoad("s.big", Decimal(900), Decimal(3700)), TableLoad("s.small", Decimal(100), Decimal(3700)))
    result = forecast(override(PricedStream(), tables=tables, connector="debezium", events="with-schema"))
    saved = {saving.name: saving for saving in result.savings if saving.option == "pubsub"}
    assert list(saved) == ["table", "flat-events", "envelope-events"]
    assert "s.big" in saved["table"].action
    alike = (tables[0], replace(tables[0], name="s.other"))
    assert "table" not in [saving.name for saving in forecast(PricedStream(tables=alike)).savings]
    assert float(saved["table"].monthly / result.pubsub.monthly) == approx(0.9, abs=0.01)
