import pytest

from provisioner.cloud.monitoring import Point
from provisioner.watch import outlook
from pubsub_policies.units import DAY, HOUR, MINUTE
from tests import streams
from tests.stream.stage import changes
from tests.watch.steps import run_a_consumer


def status(stage, code=0):
    ran = stage.run("status", "--format", "json", code=code)
    return ran.json["subscriptions"][0], ran


def test_a_healthy_consumer(make):
    stage = make()
    run_a_consumer(stage, 12, published=60, acked=60)
    row, _ = status(stage)
    assert (row["name"], row["state"], row["unacked"], row["seconds_until_loss"]) == (
        "orders-reader",
        "keeping up",
        0,
        None,
    )
    assert [row["in_per_second"], row["out_per_second"]] == pytest.approx([1, 1], rel=0.2)


def test_a_slow_consumer_and_then_a_faster_one(make):
    stage = make()
    run_a_consumer(stage, 20, published=60, acked=30)
    row, _ = status(stage)
    assert (row["state"], row["unacked"]) == ("falling behind", 600)
    assert row["oldest_seconds"] == pytest.approx(10 * MINUTE, abs=MINUTE)
    # Its lag grows by half a second each second.
    assert row["seconds_until_loss"] == pytest.approx(2 * DAY, rel=0.35)
    run_a_consumer(stage, 5, published=60, acked=120)
    row, _ = status(stage)
    assert row["state"] == "catching up"
    assert row["seconds_to_catch_up"] == pytest.approx(5 * MINUTE, rel=0.35)


def test_a_dead_consumer_fails_when_loss_is_near_and_after_it(make):
    stage = make()
    stage.switch(metric_delay=4 * MINUTE)
    stage.publish(changes(7))
    stage.advance(6 * MINUTE)
    assert status(stage)[0]["state"] == "waiting"
    stage.advance(2 * HOUR - 6 * MINUTE)
    row, ran = status(stage)
    assert (row["state"], row["unacked"], ran.rules("warn")) == ("stopped", 7, {"backlog-age"})
    assert row["seconds_until_loss"] == pytest.approx(22 * HOUR, abs=MINUTE)
    assert 4 * MINUTE <= row["figures_age_seconds"] <= 6 * MINUTE
    stage.advance(19 * HOUR)
    assert status(stage, code=1)[1].rules("fail") == {"backlog-age"}
    stage.advance(5 * HOUR)
    assert "HAS A GAP" in stage.run("status", code=1).stdout


def test_dead_letters_fail_status_and_verify_unless_waived(make):
    spec = "subscriptions: {reader: {dead_letter: {}}}\n"
    stage = make(spec)
    stage.publish(changes(14, tables=14))
    stage.dead_letter()
    _, ran = status(stage, code=1)
    assert [row["dead_letters"] for row in ran.json["subscriptions"]] == [14, 14]
    assert "14 dead letters waiting" in stage.run("status", code=1).stdout.splitlines()[1]
    assert stage.run("verify", "--no-probe", "--format", "json", code=1).rules("fail") == {"dead-letters"}
    waiver = "waivers: [{rule: dead-letters, resource: orders-reader-dead-letter, reason: reloaded already}]"
    streams.write(stage.folder, spec + waiver, project=stage.project)
    status(stage)


@pytest.mark.parametrize(
    "fault",
    [
        {"metric_delay": 6 * MINUTE},
        *(
            {"fail": [{"method": method, "status": "PERMISSION_DENIED"}]}
            for method in ("ListTimeSeries", "ListSubscriptions")
        ),
    ],
)
def test_without_figures_it_cannot_tell(make, fault):
    stage = make()
    stage.switch(**fault)
    row, _ = status(stage, code=3)
    assert (row["state"], row["unacked"]) == ("unknown", None)


def test_a_new_stream_says_when_its_figures_come_and_is_then_idle(make):
    stage = make(build=False)
    stage.switch(metric_delay=6 * MINUTE)
    stage.provision(apply=lambda: streams.build(stage.target, stage.migration))
    assert "it is new" in stage.run("status", code=3).stdout
    stage.advance(7 * MINUTE + 1)
    assert status(stage)[0]["state"] == "idle"


def test_counts_that_show_later_than_the_backlog_lower_no_rate_and_stop_no_consumer():
    gauge = [Point(minute * MINUTE, 1) for minute in range(1, 9)]
    counted = [Point(minute * MINUTE, 60) for minute in range(1, 7)]
    assert outlook.judge(outlook.RecentFigures(gauge, gauge, counted, counted), DAY, 10 * MINUTE).in_per_second == 1
    assert outlook.judge(outlook.RecentFigures(gauge, gauge), DAY, 10 * MINUTE).state == "keeping up"


def test_before_provisioning_it_fails(make):
    _, ran = status(make(build=False), code=1)
    assert (ran.rules("fail"), ran.rules("pass")) == ({"missing"}, set())


def test_a_viewer_gets_one_screen_with_the_worst_first_in_as_few_calls_as_for_one_subscription(make, monkeypatch):
    def calls(stage):
        viewer = "user:viewer@example.com"
        for role in ("roles/pubsub.viewer", "roles/monitoring.viewer", "roles/logging.viewer"):
            streams.grant(stage.cloud, "project", stage.project, role, viewer)
        with monkeypatch.context() as patch:
            patch.setenv("PROVISIONER_SANDBOX_OPERATOR", viewer)
            lines = stage.run("status").stdout.splitlines()
        return sorted(call["method"] for call in stage.sandbox.calls(stage.project) if call["member"] == viewer), lines

    few, _ = calls(make())
    stage = make(f"tables: [{', '.join(f'shop.t{n}' for n in range(30))}]")
    stage.send((b"x", "k", {}), topic=25)
    many, lines = calls(stage)
    assert many == few and all(method.startswith("List") for method in many) and few
    assert lines[1].startswith("orders-reader.shop.t25 ") and len(lines) < 30
    assert "and 10 more: 10 idle" in lines[21]


def test_one_bad_spec_is_one_failure_and_the_rest_are_still_shown(make):
    stage = make()
    (stage.folder / "migrations" / "broken.yaml").write_text("project: [")
    ran = stage.run("status", "broken", "--format", "json", code=2)
    assert [row["name"] for row in ran.json["subscriptions"]] == ["orders-reader"]
    assert ran.rules("fail") == {"invalid-spec"}
    assert "Nothing was changed" not in ran.stdout
    assert "provisioner_subscription_gap{" in stage.run("status", "broken", "--format", "prometheus", code=2).stdout
