"""`cost --actual`, on traffic that really flows through the sandbox."""

from dataclasses import replace
from decimal import Decimal

import pytest
from pytest import approx

from provisioner.cost.actual import Actual, ObservedTraffic
from provisioner.cost.model import PricedStream, PricedSubscription, TableLoad, Terms
from provisioner.stream.reader import Reader
from pubsub_policies.units import HOUR
from tests import streams
from tests.cost.helpers import PRICES, stream, tib
from tests.stream.stage import changes, make, sandbox  # noqa: F401


def actual(stage, *flags):
    result = stage.run("cost", "--actual", *flags, "--format", "json").json["actual"]
    return result, {figure["name"]: figure for figure in result["inputs"]}


def test_a_right_forecast_is_confirmed_and_a_wrong_size_is_named(make):  # noqa: F811
    stage = make("workload: {changes_per_second: 2, change_bytes: 20kB}")
    assert "shows no message" in stage.run("cost", "--actual", code=3).stderr
    stage.publish(changes(240, pad=20_000))
    stage.read()
    stage.advance(70)
    result, _ = actual(stage, "--over", "2m")
    assert result["monthly_usd"] == approx(2 * tib(2 * 20_037) * 40 - 0.39, rel=0.01)
    assert result["forecast_usd"] == approx(result["monthly_usd"], rel=0.01)
    assert "No input moves the cost" in result["answer"]
    assert "sandbox" in result["answer"]

    result, inputs = actual(stage, "--over", "2m", "--change-bytes", "2kB")
    assert "most off is bytes in a message" in result["answer"]
    assert sum(figure["effect_usd"] for figure in inputs.values()) == approx(
        result["monthly_usd"] - result["forecast_usd"]
    )
    assert "Bytes in a message" in stage.run("cost", "--actual", "--html", "page.html").stdout
    assert "What really flowed" in (stage.folder / "page.html").read_text(encoding="utf-8")


def test_a_young_stream_is_not_averaged_over_the_whole_week(make):  # noqa: F811
    stage = make()
    stage.publish(changes(60))
    stage.advance(HOUR + 600)
    result, inputs = actual(stage)
    assert result["over_seconds"] == approx(HOUR + 600, abs=120)
    assert (result["forecast_usd"], inputs["messages a second"]["actual"]) == (None, approx(60 / 4200, rel=0.03))
    assert "Nothing was published before" in actual(stage, "--over", "1d")[0]["answer"]


def test_each_table_and_redelivery_is_counted_where_it_happened(make):  # noqa: F811
    stage = make("connector: debezium\ntables: [s.a, s.b]\nsubscriptions: {reader: {}, audit: {tables: [s.b]}}")
    stage.send(*[(b"x" * 5000, f"k{n}", {}) for n in range(30)], topic=0)
    stage.send(*[(b"x" * 5000, f"k{n}", {}) for n in range(10)], topic=1)
    reader = Reader(stage.cloud, stage.migration.subscription("audit").path)
    for _ in range(3):
        reader.nack([delivery.ack_id for delivery in reader.pull(0)])
    _, inputs = actual(stage, "--over", "2m")
    # The reader has 40 still to come, and audit was sent its 10 three times.
    assert inputs["deliveries of a message"]["actual"] == approx((40 + 30) / 40)
    assert inputs["messages in a request"]["actual"] == approx(1)


def test_a_subscriber_to_another_projects_topic_is_priced_on_that_topics_traffic(make):  # noqa: F811
    stage = make()
    stage.publish(changes(240, pad=20_000))
    # The spec now describes a subscriber in a project of its own.
    guest = streams.write(stage.folder, f"topic: {{existing: {stage.migration.topics[0].path}}}")
    streams.build(stage.target, guest)
    # Each project of the sandbox has its own clock.
    stage.sandbox.advance(guest.project, 70)
    stage.advance(70)
    result, _ = actual(stage, "--over", "2m")
    assert [line["name"] for line in result["lines"]] == ["Delivery"]
    assert result["monthly_usd"] == approx(tib(2 * 20_037) * 40 - 0.39, rel=0.01)


def test_batches_that_leave_part_full_show_as_more_and_smaller_messages():
    usage = ObservedTraffic(
        HOUR, (TableLoad("", Decimal(1000), Decimal(256)),), Decimal(1000), {"reader": Decimal(1000)}
    )
    seen = Actual(stream(1000, batch_size=100), usage, PRICES, Terms())
    assert [(figure.forecast, figure.actual) for figure in seen.inputs[:2]] == [(10, 1000), (25_600, 256)]
    assert (seen.forecast, float(seen.pubsub.monthly)) == (
        Decimal("48.63"),
        approx(2 * tib(10**6) * 40 - 0.39, abs=0.01),
    )


def test_a_filters_share_is_taken_from_its_deliveries():
    filtered = PricedStream(subscriptions=(PricedSubscription("eu", matches=None),))
    usage = ObservedTraffic(HOUR, (TableLoad("", Decimal(100), Decimal(256)),), Decimal(100), {"eu": Decimal(25)})
    assert Actual(filtered, usage, PRICES, Terms()).inputs[-1].actual == Decimal("0.25")


@pytest.mark.parametrize(("requests", "billed"), [(500, 800), (1000, 1000)])
def test_requests_that_are_as_forecast_have_no_effect_however_unevenly_they_are_filled(requests, billed):
    # Half of the messages of 600 B travel alone, and the rest share one hot row's requests.
    alone = TableLoad("s.alone", Decimal(500), Decimal(563))
    tables = (alone, replace(alone, name="s.hot", rows=1))
    usage = ObservedTraffic(HOUR, (TableLoad("", Decimal(1000), Decimal(563)),), Decimal(requests), {})
    seen = Actual(PricedStream(tables=tables, ordering_key="row"), usage, PRICES, Terms())
    assert float(seen.forecast) == approx(2 * tib(800_000) * 40, rel=0.01)
    assert float(seen.pubsub.monthly) == approx(2 * tib(1000 * billed) * 40, rel=0.01)
