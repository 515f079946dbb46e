from dataclasses import replace
from decimal import Decimal

import pytest

from provisioner.cost.model import PricedStream, PricedSubscription, TableLoad
from provisioner.cost.streams import override
from pubsub_policies.units import DAY
from tests.cost.helpers import fit, stream

pytestmark = pytest.mark.fast


def found(rule, *streams):
    return [finding for finding in fit(*streams) if finding.rule == rule]


def statuses(rule, *streams):
    return [finding.status for finding in found(rule, *streams)]


def test_one_table_over_its_key_limit_is_told_what_fits():
    tables = (TableLoad("s.quiet", Decimal(1), Decimal(9000)), TableLoad("s.orders", Decimal(5000), Decimal(256)))
    (finding,) = found("key-throughput", PricedStream(tables=tables, batch_size=100))
    assert finding.status == "fail"
    assert "s.orders peaks at 1.28 MB/s" in finding.message
    assert "about 3,900 changes/s" in finding.fix


@pytest.mark.parametrize(
    ("priced", "status"),
    [
        (stream(3906, table_count=1), "pass"),
        (stream(3907, table_count=1), "fail"),
        (stream(2000, table_count=1, peak_factor=Decimal(2)), "fail"),
        (stream(5000), "warn"),
        (stream(5000, table_count=2), "warn"),
        (stream(9000, table_count=2), "fail"),
        (stream(3000, table_count=1, ordering_key="row"), "pass"),
        (stream(9000, table_count=1, ordering_key="row"), "warn"),
    ],
)
def test_a_total_rate_fails_the_key_limit_only_where_some_table_must(priced, status):
    assert statuses("key-throughput", priced) == [status]


def test_a_batch_over_the_message_limit_is_given_the_largest_that_fits():
    (finding,) = found("message-size", stream(1, 110_000, batch_size=100))
    assert (finding.status, finding.fix) == ("fail", "Use a batch size of 90 or less.")
    assert statuses("message-size", stream(1, 110_000, batch_size=90)) == ["pass"]
    assert "one change of 11 MB" in found("message-size", stream(1, 11_000_000))[0].message


def test_a_sampled_outlier_warns_of_a_batch_that_could_overflow():
    priced = PricedStream(tables=(TableLoad("s.t", Decimal(1), Decimal(300), 500_000),), batch_size=100)
    assert statuses("message-size", priced) == ["warn"]


@pytest.mark.parametrize(("region", "batch"), [("us-central1", 3), ("us-west1", 10), ("europe-west1", 17)])
def test_the_smallest_batch_that_fits_the_exactly_once_quota(region, batch):
    (finding,) = found("exactly-once-quota", stream(50_000, region=region, batch_size=batch - 1))
    assert finding.status == "fail"
    assert f"batch size of {batch} or more" in finding.fix
    assert statuses("exactly-once-quota", stream(50_000, region=region, batch_size=batch)) == ["pass"]


def test_batching_is_not_offered_for_changes_keyed_by_row():
    assert "batch" not in found("exactly-once-quota", stream(50_000, connector="debezium"))[0].fix


def test_quotas_are_summed_per_project_and_region():
    fleet = [
        stream(10_000, name="a", project="one"),
        stream(10_000, name="b", project="one"),
        stream(10_000, name="c", project="two"),
        stream(10_000, name="d", project="one", region="us-east1"),
    ]
    verdicts = {finding.resource: finding.status for finding in found("exactly-once-quota", *fleet)}
    assert verdicts == {"a": "fail", "b": "fail", "c": "pass", "d": "pass"}


def test_a_raised_quota_is_used():
    assert statuses("exactly-once-quota", stream(50_000, quotas={"exactly_once": Decimal(50_000)})) == ["pass"]


def test_quota_rounds_each_request_up_to_a_kilobyte():
    publishing = found("throughput-quota", stream(105, 50 - 37, messages_per_request=105))[0]
    assert "publishing peaks at 6 kB/s" in publishing.message


def test_push_has_a_quota_of_its_own():
    priced = replace(stream(41_000, region="asia-south1"), subscriptions=(PricedSubscription("hook", "push", False),))
    assert statuses("throughput-quota", priced) == ["pass", "fail"]
    assert statuses("exactly-once-quota", priced) == []


def test_an_outage_must_end_before_retention_does():
    assert "loses about 172,800 changes" in found("outage", stream(1, outage=3 * DAY))[0].message
    assert statuses("outage", stream(1, outage=3 * DAY, retention=7 * DAY)) == ["pass"]
    assert statuses("outage", stream(1, outage=3 * DAY, topic_retention=7 * DAY)) == ["pass"]


def debezium(*tables, **fields):
    return override(PricedStream(), connector="debezium", tables=tables, **fields)


def table(name, rate, **fields):
    return TableLoad(name, Decimal(rate), Decimal(600), **fields)


def test_tables_without_a_primary_key_share_one_key_on_a_topic():
    tables = table("s.a", 900, has_key=False), table("s.b", 1000, has_key=False), table("s.c", 9000, has_key=True)
    (finding,) = found("key-throughput", debezium(*tables))
    assert finding.status == "fail"
    assert "s.b, s.a would put 1.15 MB/s" in finding.message
    assert "message.key.columns=s.b:" in finding.fix
    assert statuses("key-throughput", debezium(*tables, topic_tables=("s.a", "s.b", "s.c"))) == ["pass"]
    assert statuses("key-throughput", debezium(*tables[1:], table("s.a", 900))) == ["warn"]


def test_a_key_is_held_to_its_own_peak_and_a_quota_to_the_streams():
    peaks = {"peak_per_second": Decimal(10_000), "at_peak_per_second": Decimal(200)}
    priced = PricedStream(tables=(table("s.a", 100, **peaks), table("s.b", 100, **peaks)))
    assert statuses("key-throughput", priced) == ["fail"]
    assert "peaks at 400 messages/s" in found("exactly-once-quota", priced)[0].message


@pytest.mark.parametrize(("longest", "expected"), [(0, []), (1024, ["pass"]), (1025, ["fail"])])
def test_a_row_key_over_a_kilobyte_fails(longest, expected):
    assert statuses("key-size", debezium(table("s.a", 1, largest_key_bytes=longest))) == expected


@pytest.mark.parametrize(("rows", "warnings"), [(10**7, ["warn"]), (10, [])])
def test_requests_that_row_keys_cannot_fill_are_questioned(rows, warnings):
    assert statuses("workload", debezium(table("s.a", 1000, rows=rows), messages_per_request=50)) == warnings
    assert statuses("workload", stream(1000, messages_per_request=50)) == []


def test_one_debezium_server_is_held_to_the_peak():
    assert statuses("connector-throughput", debezium(table("s.a", 20_000))) == []
    (finding,) = found("connector-throughput", debezium(table("s.a", 20_000), peak_factor=Decimal(3)))
    assert (finding.status, "among 3 or more" in finding.fix) == ("warn", True)
    assert statuses("connector-throughput", stream(10**5, connector="wirekite")) == []
