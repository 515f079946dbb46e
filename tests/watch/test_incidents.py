"""Incidents whose cause `status` must name, and healthy streams of each kind, on which it must stay quiet."""

import pytest
from prometheus_client.parser import text_string_to_metric_families

from provisioner.cloud.monitoring import Point
from provisioner.report import Report
from provisioner.stream.reader import Reader
from provisioner.watch import outlook, prometheus
from pubsub_policies.findings import Finding
from pubsub_policies.units import DAY, HOUR, MINUTE
from tests.watch.steps import as_terraform, commands_in, delete, repair, send

FILTERED = """subscriptions: {reader: {filter: 'attributes.op = "d"'}}"""
FILES = "subscriptions: {reader: {cloud_storage: {bucket: lake, max_duration: 10m}}}"
TABLE = "subscriptions: {reader: {bigquery: {table: PROJECT.lake.orders}}}"
DEBEZIUM = "connector: debezium\ntables: [public.orders]"


def ack_all(reader, deliveries):
    reader.ack([delivery.ack_id for delivery in deliveries])


def run_for(stage, minutes, consume=None):
    """Publish six changes a minute, of which two are deletes. `consume` gets what a pull brings."""
    reader = Reader(stage.cloud, stage.subscription.path)
    for minute in range(minutes):
        stage.send(*[(b"change", f"key-{minute}", {"op": operation}) for operation in "ccuudd"])
        if consume:
            consume(reader, reader.pull(0))
        stage.advance(MINUTE)


def status(stage, code=0):
    """Return the first row, and the findings that are not passes."""
    report = stage.run("status", "--format", "json", code=code).json
    return report["subscriptions"][0], [finding for finding in report["findings"] if finding["status"] != "pass"]


@pytest.mark.parametrize(("spec", "consume"), [("", ack_all), (FILTERED, ack_all), (FILES, None), (TABLE, None)])
def test_a_healthy_stream_of_each_kind_stays_quiet(make, spec, consume):
    stage = make(spec)
    stage.switch(run_exports=True, metric_delay=2 * MINUTE)
    run_for(stage, 4, consume)
    # The export's file is young, then about to be closed, then just closed.
    for minutes in (3, 4, 2):
        run_for(stage, minutes, consume)
        row, findings = status(stage)
        assert (row["state"], row["cause"], findings) == ("keeping up", None, [])


def test_an_export_that_reports_no_acks_is_judged_by_its_backlog():
    ages = [Point(minute * MINUTE, minute * MINUTE) for minute in range(1, 10)]
    judged = outlook.judge(
        outlook.RecentFigures(ages, ages, published=ages), DAY, 10 * MINUTE, export_holds=10 * MINUTE
    )
    assert (judged.state, judged.out_per_second) == ("keeping up", None)


def test_an_export_that_has_stopped_writing(make):
    stage = make(FILES)
    send(stage)
    stage.advance(HOUR)
    row, (finding,) = status(stage)
    assert (row["state"], row["cause"]) == ("stopped", "export failing")
    assert "consumer" not in finding["message"] + finding["fix"]
    stage.switch(run_exports=True)
    stage.advance(HOUR)
    assert status(stage)[1] == []


@pytest.mark.parametrize("exactly_once", ["true", "false"])
def test_a_consumer_that_acks_after_the_deadline(make, exactly_once):
    stage = make(f"subscriptions: {{reader: {{exactly_once: {exactly_once}, ack_deadline: 30s}}}}")
    late = []

    def ack_the_last_pull(reader, deliveries):
        ack_all(reader, late[:2])
        late[:] = deliveries

    run_for(stage, 12, ack_the_last_pull)
    row, (finding,) = status(stage)
    assert row["cause"] == "late acks"
    assert "deadline of 30s" in finding["message"] and "`ack_deadline`" in finding["fix"]


@pytest.mark.parametrize(("retention", "code"), [("7d", 0), ("36h", 1)])
def test_one_change_that_is_stuck_while_the_rest_flow_is_shown_by_the_printed_peek(make, retention, code):
    stage = make(f"subscriptions: {{reader: {{retention: {retention}}}}}")
    stage.send((b"poison", "bad-row", {}))
    stage.advance(30 * HOUR)

    def ack_all_but_one(reader, deliveries):
        ack_all(reader, [delivery for delivery in deliveries if delivery.data != b"poison"])

    run_for(stage, 12, ack_all_but_one)
    row, (finding,) = status(stage, code)
    assert row["cause"] == "stuck change" and "stuck for 30h" in finding["message"]
    ((command, _, *options),) = commands_in(finding["fix"])
    assert command == "peek" and "poison" in stage.run(command, *options).stdout
    run_for(stage, 3, ack_all)
    assert status(stage)[1] == []


def test_a_bulk_load_that_is_being_worked_off_is_not_stuck(make):
    stage = make()
    stage.cloud.publisher.publish(topic=stage.migration.topics[0].path, messages=[{"data": b"x"}] * 1000)
    stage.advance(HOUR)
    reader = Reader(stage.cloud, stage.subscription.path)
    for _ in range(12):
        ack_all(reader, reader.pull(0, most=30))
        stage.advance(MINUTE)
    row, findings = status(stage)
    assert (row["state"], findings) == ("catching up", [])


def test_a_filters_own_acks_do_not_hide_a_dead_consumer(make):
    stage = make(FILTERED)
    run_for(stage, 12)
    row, (finding,) = status(stage)
    assert (row["state"], row["cause"], row["out_per_second"]) == ("stopped", "no consumer", 0)
    assert row["in_per_second"] == pytest.approx(2 / MINUTE, rel=0.2)
    assert finding["fix"].startswith("Start its consumer")


def test_a_consumer_that_rejects_everything_is_not_told_to_start(make):
    stage = make()
    run_for(stage, 12, lambda reader, deliveries: reader.nack([delivery.ack_id for delivery in deliveries]))
    assert status(stage)[0]["cause"] == "rejected"


@pytest.mark.parametrize(("key", "keyless"), [("", 3), ("row-1", 0)])
def test_peek_warns_of_a_publisher_that_sets_no_ordering_key_and_nothing_claims_its_order(make, key, keyless):
    stage = make()
    stage.send(*[(b"change", key, {})] * 3)
    assert ("3 of these 3 messages were published with no ordering key" in stage.run("peek").stdout) == bool(keyless)
    assert stage.run("peek", "--format", "json").json["subscriptions"][0]["without_ordering_key"] == keyless
    assert "whether publishers set ordering keys" in stage.run("status").stdout
    assert "whether publishers set ordering keys" in " ".join(stage.run("verify", "--no-probe").stdout.split())


def heartbeat(stage):
    stage.cloud.publisher.publish(topic=stage.migration.side_topic.path, messages=[{"data": b"{}"}])


def test_a_connector_is_silent_only_once_heartbeats_have_come_and_stopped(make):
    stage = make(DEBEZIUM)
    stage.switch(metric_delay=4 * MINUTE)
    stage.advance(HOUR)
    assert status(stage)[1] == []
    heartbeat(stage)
    stage.advance(14 * MINUTE)
    assert status(stage)[1] == []
    stage.advance(3 * DAY)
    (finding,) = status(stage, code=1)[1]
    assert finding["rule"] == "connector-silent" and "last heartbeat came" in finding["message"]
    heartbeat(stage)
    stage.advance(6 * MINUTE)
    assert status(stage)[1] == []


def test_a_connector_that_is_taking_a_snapshot_is_not_silent(make):
    stage = make(DEBEZIUM)
    heartbeat(stage)
    stage.advance(HOUR)
    run_for(stage, 2, ack_all)
    assert status(stage)[1] == []


def test_the_heartbeats_of_a_destroyed_stream_do_not_count(make):
    stage = make(DEBEZIUM)
    heartbeat(stage)
    for path in (stage.subscription.path, stage.migration.topics[0].path):
        as_terraform(stage, "DELETE", path, action="destroy")
    repair(stage)
    stage.advance(HOUR)
    assert status(stage)[1] == []


def scraped(text):
    families = list(text_string_to_metric_families(text))
    assert all(family.type == "gauge" and family.documentation for family in families)
    return {family.name.removeprefix("provisioner_"): family.samples for family in families}


def test_prometheus_reads_the_figures_and_gets_none_for_what_is_not_known(make):
    stage = make("subscriptions: {reader: {}, audit: {}}")
    run_for(stage, 12)
    delete(stage, stage.migration.subscription("audit"))
    metrics = scraped(stage.run("status", "--format", "prometheus", code=1).stdout)
    (unacked,) = metrics["subscription_unacked_messages"]
    assert unacked.labels == {"project": stage.project, "migration": "orders", "subscription": "orders-reader"}
    assert unacked.value == 72
    gaps = {sample.labels["subscription"]: sample.value for sample in metrics["subscription_gap"]}
    assert gaps == {"orders-reader": 0, "orders-audit": 1}
    assert {sample.labels["state"] for sample in metrics["subscription_state"] if sample.value} == {
        "stopped",
        "missing",
    }
    assert [sample.labels["cause"] for sample in metrics["subscription_cause"]] == ["no consumer"]
    assert [sample.value for sample in metrics["status_exit_code"]] == [1]


def test_any_text_stays_a_label_value():
    resource = 'a "quoted" \\ name\nprovisioner_status_exit_code 0'
    metrics = scraped(prometheus.render(Report([Finding("missing", "fail", resource, "")])))
    assert [sample.labels["resource"] for sample in metrics["findings"]] == [resource]
    assert [sample.value for sample in metrics["status_exit_code"]] == [1]
