from dataclasses import replace
from decimal import Decimal

import pytest
from pytest import approx

from provisioner.cost import inputs, sentences
from provisioner.cost.doubts import Doubt
from provisioner.cost.formats import as_data
from provisioner.cost.model import PricedStream, PricedSubscription, TableLoad
from provisioner.cost.streams import from_migration, override
from provisioner.errors import BadInput
from pubsub_policies.units import DAY
from tests.cost.helpers import forecast, judged, line, migration, option, stream

pytestmark = pytest.mark.fast


def test_a_clear_lead_names_its_winner():
    assert as_data(judged(stream(1000, batch_size=100)))["cheapest"] == "pubsub"
    result = as_data(judged(stream(3000, 3749, connector="debezium", events="with-schema")))
    assert (result["cheapest"], result["deciding_inputs"]) == ("managed-kafka", [])


def test_at_the_break_even_it_is_too_close_to_call():
    one = stream(1000, batch_size=100)
    (crossing,) = forecast(one).crossings
    result = as_data(judged(override(one, changes_per_second=1000 * crossing.scale)))
    assert (result["cheapest"], result["cheaper_side"]) == (None, None)
    assert result["answer"].startswith("It is too close to call")
    assert "may not settle it" in result["answer"]
    assert 1 <= len(result["deciding_inputs"]) <= 2


def test_the_input_that_is_asked_for_settles_it():
    one = stream(3000, table_count=100)
    verdict = judged(one).verdict
    assert (verdict.side, verdict.deciding, verdict.enough) == (None, (Doubt.REQUESTS,), True)
    assert judged(replace(one, messages_per_request=1, messages_per_pull=1)).verdict.side == "kafka"
    assert judged(replace(one, messages_per_request=10)).verdict.deciding == (Doubt.PULLS,)
    assert judged(replace(one, messages_per_request=10, messages_per_pull=10)).verdict.side == "pubsub"


def test_knowing_the_publishers_requests_does_not_fix_the_consumers():
    one = stream(2600, 450, connector="debezium", messages_per_request=1)
    grouped = judged(replace(one, messages_per_pull=100)).pubsub
    assert judged(one).pubsub.low == grouped.low < judged(one).pubsub.monthly * Decimal("0.75")
    assert (judged(one).verdict.side, judged(replace(one, messages_per_pull=1)).verdict.side) == (None, "kafka")


def test_where_nothing_would_settle_it_the_widest_doubts_are_named():
    verdict = judged(stream(1600, 450, connector="debezium")).verdict
    assert (verdict.deciding, verdict.enough) == ((Doubt.REQUESTS, Doubt.COMPRESSION), False)


def test_a_win_that_needs_compression_says_so_first():
    one = stream(5000, 3749, connector="debezium", events="with-schema", retention=7 * DAY)
    result = as_data(judged(one))
    assert result["answer"].startswith("With compression turned on, Kafka is cheaper")
    plain = judged(replace(one, kafka_compression=Decimal(1)))
    assert f"up to ${plain.kafka.high:,.0f}" in result["cautions"][0]
    assert plain.verdict.side is None
    assert as_data(judged(stream(100_000, batch_size=100)))["answer"].startswith("Kafka is cheaper")


def test_kafka_is_not_promised_to_take_a_large_change():
    assert "limit on a record must be raised" in as_data(judged(stream(1, 5 * 10**6)))["answer"]
    result = as_data(judged(stream(1, 50 * 10**6)))
    assert (result["cheapest"], result["cheaper_side"]) == (None, None)
    assert result["answer"].startswith("No option is known to fit")


def test_a_rough_size_widens_the_range_and_a_short_window_is_owned_up_to():
    table = TableLoad("s.t", Decimal(700), Decimal(600), 9000, connector="debezium", measured_seconds=DAY)

    def result(**fields):
        return as_data(judged(override(PricedStream(), tables=(replace(table, **fields),))))

    assert (result()["cheapest"], result()["cautions"]) == ("pubsub", [])
    assert (result(rough_size=True)["cheapest"], result(rough_size=True)["deciding_inputs"]) == (None, ["rough"])
    assert (
        "no figures for s.u," in as_data(judged(PricedStream(tables=(table,), topic_tables=("s.t", "s.u"))))["answer"]
    )
    assert "measured for only 20s" in result(measured_seconds=20)["answer"]


@pytest.mark.parametrize("rate", [1000, 3250])
def test_a_guessed_size_that_debezium_cannot_send_names_no_winner(rate):
    result = as_data(judged(stream(rate, 256, connector="debezium")))
    assert result["cheaper_side"] is None
    assert "less than Debezium can send" in result["answer"]


def test_kafka_can_win_while_no_one_kafka_does():
    result = as_data(judged(stream(100_000, batch_size=100)))
    assert (result["cheapest"], result["cheaper_side"]) == (None, "kafka")
    assert "Which Kafka is cheapest is too close to call" in result["answer"]


def test_kafka_does_not_win_where_kafka_connect_costs_more_than_its_lead(cli):
    spec = migration(
        cli,
        "subscriptions: {warehouse: {bigquery: {table: acme-prod.cdc.orders, columns: table_schema}}}\n"
        "workload: {changes_per_second: 2000, change_bytes: 1000}\n",
    )
    result = judged(from_migration(spec))
    assert result.verdict.side != "kafka"
    assert result.kafka.monthly - result.pubsub.monthly > 0
    assert line(result.kafka, "Kafka Connect").monthly == Decimal("183.96")
    assert "batching" not in [saving.name for saving in result.savings]


def test_an_option_that_does_not_fit_never_wins():
    hot = stream(4000, table_count=1, batch_size=100)
    assert forecast(hot).verdict.winner.name == "pubsub"
    assert judged(hot).verdict.winner.name == "managed-kafka"
    assert sentences.answer(judged(hot))[0].startswith("Pub/Sub does not fit")
    # Kafka, with the same retention, would lose the same changes.
    assert judged(stream(10, outage=3 * DAY)).verdict.winner.name == "pubsub"


def test_a_size_under_the_envelope_is_questioned_and_widens_the_range():
    result = judged(stream(1000, 256, connector="debezium", events="envelope", topic_retention=7 * DAY))
    believed = judged(stream(1000, 256 + 400, connector="debezium", topic_retention=7 * DAY))
    assert [one.high for one in result.options] == [one.high for one in believed.options]
    assert result.pubsub.monthly < believed.pubsub.monthly


def test_labour_and_lines_can_be_added_to_any_option():
    one = stream(1000, batch_size=100)
    own = (inputs.labour("pubsub=$1k..3k"), inputs.labour("0"), inputs.own_line("kafka:Support plan=50"))
    before, after = forecast(one), forecast(one, own_lines=own)
    assert (after.pubsub.low, after.pubsub.monthly) == (before.pubsub.low + 1000, before.pubsub.monthly + 2000)
    assert option(after, "confluent-cloud").high == option(before, "confluent-cloud").high + 50
    assert option(after, "self-managed-kafka").monthly == option(before, "self-managed-kafka").monthly - 2400 + 50
    assert (before.verdict.side, after.verdict.side) == ("pubsub", "kafka")


@pytest.mark.parametrize(
    ("text", "message"),
    [("rabbit:Fee=1", "not an option"), ("pubsub=1", "write it like"), ("pubsub:Fee=-1", "out of range")],
)
def test_a_faulty_line(text, message):
    with pytest.raises(ValueError, match=message):
        inputs.own_line(text)


def test_savings_come_largest_first_and_each_is_what_the_change_would_save():
    one = replace(
        stream(2000, table_count=100, topic_retention=7 * DAY),
        subscriptions=(PricedSubscription("far", location="internet"),),
    )
    result = forecast(one)
    saved = {saving.name: saving.monthly for saving in result.savings}
    assert list(saved) == ["batching", "location", "topic-retention", "commitment"]
    assert saved["batching"] == result.pubsub.monthly - forecast(replace(one, batch_size=100)).pubsub.monthly


def test_a_saving_turns_the_verdict_only_if_kafka_does_not_gain_as_much():
    one = stream(5000, messages_per_request=1)
    assert "Batch 100 changes to a message, and Pub/Sub's estimate falls" in as_data(forecast(one))["answer"]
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


def test_measured_sizes_choose_their_connector_and_suit_no_other():
    tables = (TableLoad("s.t", Decimal(1), Decimal(136), connector="debezium", events="flat"),)
    chosen = override(PricedStream(), tables=tables)
    assert (chosen.keyed_by_row, chosen.attributes, chosen.undersized) == (True, 24, ())
    for other in ({"connector": "wirekite"}, {"connector": "debezium", "events": "envelope"}):
        with pytest.raises(BadInput, match="measured for debezium with flat events"):
            override(PricedStream(), tables=tables, **other)
    with pytest.raises(BadInput, match="Only debezium sends flat events"):
        stream(1, connector="wirekite", events="flat")
