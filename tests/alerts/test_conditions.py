"""Terraform applies the alerts of a stream with two tables. Each stored condition is evaluated over its traffic."""

import operator
from copy import deepcopy
from datetime import UTC, datetime
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest

from provisioner import target
from provisioner.cloud.project import Project as LiveProject
from provisioner.sandbox import session
from provisioner.verify.checks import alerts
from tests import streams
from tests.sandbox.project import Project, refused
from tests.support import Cli

pytestmark = pytest.mark.xdist_group("alerts")

STREAM = """
connector: debezium
tables: [shop.orders, shop.quiet]
subscriptions:
  healthy: {retention: 8h}
  slow: {retention: 8h}
  dead: {retention: 8h}
  late: {retention: 8h}
  failing: {retention: 8h, dead_letter: {max_attempts: 5}}
  lake:
    name: "{table}.lake"
    tables: shop.orders
    retention: 7d
    alerts: {backlog_growth: off, oldest_unacked: 3h, expired_acks: 2.5%}
"""
APPLY = "cd root && terraform init && terraform apply -auto-approve -target=module.alerts"
STEP, STEPS, BATCH = 300, 60, 4
LAST_HEARTBEAT = 50


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("alerts")
    with session.join(folder) as sandbox:
        project = Project(sandbox)
        streams.build(target.sandbox_target(sandbox), streams.write(folder, STREAM, project=project.id))
        migration = streams.write(folder, STREAM + "alerts: {}\n", project=project.id)
        Cli(folder)("render", "orders", "--out", "root", code=0)
        Cli(folder)("sandbox", "exec", "--", "sh", "-c", APPLY, code=0)
        next_period(project)
        for step in range(STEPS):
            five_minutes_of_traffic(project, step)
        yield SimpleNamespace(
            project=project,
            end=sandbox.now(project.id) // STEP * STEP,
            migration=migration,
            alert_policies=project.call("GET", f"monitoring/v3/{project.path}/alertPolicies")["alertPolicies"],
            dashboards=project.call("GET", f"monitoring/v1/{project.path}/dashboards")["dashboards"],
        )


def five_minutes_of_traffic(project, step):
    def pull(key, count=1000):
        project.subscription = f"{project.path}/subscriptions/orders-{key}.shop.orders"
        return project.pull(count)

    if step < LAST_HEARTBEAT:
        project.topic = f"{project.path}/topics/orders-metadata"
        project.publish("heartbeat")
    project.topic = f"{project.path}/topics/orders.shop.orders"
    project.publish(*"x" * BATCH, key="row")
    project.ack(pull("healthy"))
    project.ack(pull("slow", BATCH // 2))
    pull("late")
    project.sandbox.expire_leases(project.id)
    project.ack(pull("late"))
    if step == STEPS - 1:
        for _ in range(5):
            project.nack(pull("failing"))
    else:
        project.ack(pull("failing"))
    next_period(project)


def next_period(project):
    """To just after the period's end, so that the time which the calls take does not add up."""
    project.advance(STEP - project.sandbox.now(project.id) % STEP + 1)


def aligned(project, text, aggregation, end):
    """By id, each aligned point's value by its age in seconds."""
    parameters = {
        "filter": text,
        "interval.startTime": datetime.fromtimestamp(end - STEP * STEPS, UTC).isoformat(),
        "interval.endTime": datetime.fromtimestamp(end, UTC).isoformat(),
        **{f"aggregation.{name}": value for name, value in aggregation.items()},
    }
    answer = project.call("GET", f"monitoring/v3/{project.path}/timeSeries?{urlencode(parameters, doseq=True)}")
    found = {}
    for series in answer.get("timeSeries", []):
        labels = series["resource"]["labels"]
        found[labels.get("subscription_id") or labels["topic_id"]] = {
            end - datetime.fromisoformat(point["interval"]["endTime"]).timestamp(): float(*point["value"].values())
            for point in series["points"]
        }
    return found


def firing(watched, ago=0):
    """Each alert and id whose every point has been over the threshold for the condition's duration."""
    project, found = watched.project, set()
    end = watched.end
    for policy in watched.alert_policies:
        (condition,) = (condition["conditionThreshold"] for condition in policy["conditions"])
        is_beyond = {"COMPARISON_GT": operator.gt, "COMPARISON_LT": operator.lt}[condition["comparison"]]
        # A missing point is read as zero below, which is right for silence only if the policy says so.
        assert (is_beyond is operator.lt) == (
            condition.get("evaluationMissingData") == "EVALUATION_MISSING_DATA_ACTIVE"
        )
        ages = range(ago, ago + int(condition["duration"].removesuffix("s")) + 1, STEP)
        totals = None
        if condition.get("denominatorFilter"):
            totals = aligned(project, condition["denominatorFilter"], *condition["denominatorAggregations"], end)
        for name, points in aligned(project, condition["filter"], *condition["aggregations"], end).items():
            values = [points.get(age, 0) / (totals[name].get(age, 1) if totals else 1) for age in ages]
            if all(is_beyond(value, condition.get("thresholdValue", 0)) for value in values):
                found.add((policy["userLabels"]["alert"], name.removeprefix("orders-")))
    return found


def test_each_consumer_sets_off_its_own_alerts_and_a_healthy_one_none(watched):
    assert firing(watched) == {
        ("backlog-growth", "dead.shop.orders"),
        ("oldest-unacked", "dead.shop.orders"),
        ("backlog-growth", "slow.shop.orders"),
        ("oldest-unacked", "slow.shop.orders"),
        ("expired-acks", "late.shop.orders"),
        ("dead-letters", "failing.shop.orders"),
        ("oldest-unacked", "orders.lake"),
        ("connector-silent", "metadata"),
    }


def test_connector_silent_waits_for_heartbeats_to_stop(watched):
    stopped = (STEPS - LAST_HEARTBEAT) * STEP
    for ago in (stopped + 3600, stopped, stopped - 600):
        assert ("connector-silent", "metadata") not in firing(watched, ago)


@pytest.mark.parametrize("minutes", [45, 110, 180, 240])
def test_backlog_growth_stays_open_while_the_consumer_is_down(watched, minutes):
    assert ("backlog-growth", "dead.shop.orders") in firing(watched, ago=STEP * STEPS - minutes * 60)


def test_nothing_but_late_acks_fires_in_the_first_twenty_minutes(watched):
    assert {kind for kind, _ in firing(watched, ago=STEP * STEPS - 1200)} <= {"expired-acks"}


def checked(live):
    project = LiveProject(SimpleNamespace(project=live.migration.project))
    project.alert_policies = lambda: live.alert_policies
    project.dashboards = lambda: live.dashboards
    return list(alerts.check(project, live.migration))


def test_verify_expects_what_terraform_made(watched):
    assert [finding.message for finding in checked(watched) if finding.status != "pass"] == []
    assert len(checked(watched)) == len(watched.alert_policies) + 1


def test_the_policies_do_not_depend_on_the_number_of_tables(watched, tmp_path):
    tables = ", ".join(f"shop.t{number}" for number in range(300))
    many = streams.write(tmp_path, STREAM.replace("shop.quiet", tables) + "alerts: {}", project=watched.project.id)
    assert {finding.status for finding in checked(SimpleNamespace(**vars(watched) | {"migration": many}))} == {"pass"}


def threshold(live):
    return live.alert_policies[0]["conditions"][0]["conditionThreshold"]


@pytest.mark.parametrize(
    "damage, message",
    [
        (lambda live: live.alert_policies.append(live.alert_policies[0]), "alert exists 2 times"),
        (lambda live: live.dashboards.append(live.dashboards[0]), "dashboard exists 2 times"),
        (lambda live: threshold(live).update(thresholdValue=10**9), "differs in thresholdValue"),
        (lambda live: threshold(live).update(filter='metric.type="other"'), "differs in filter"),
        (lambda live: threshold(live).update(duration="86400s"), "differs in duration"),
        (lambda live: live.alert_policies[0]["conditions"].append({}), "has 2 conditions"),
        (lambda live: live.dashboards[0]["gridLayout"]["widgets"].pop(), "has other charts"),
    ],
)
def test_verify_notices_copies_and_edits(watched, damage, message):
    live = SimpleNamespace(
        migration=watched.migration,
        alert_policies=deepcopy(watched.alert_policies),
        dashboards=deepcopy(watched.dashboards),
    )
    damage(live)
    (failure,) = (finding for finding in checked(live) if finding.status == "fail")
    assert message in failure.message


def test_verify_accepts_a_filter_whose_terms_are_in_another_order(watched):
    """Release 0.2.0 wrote the metric's label last."""
    live = SimpleNamespace(**vars(watched) | {"alert_policies": deepcopy(watched.alert_policies)})
    threshold(live)["filter"] = " AND ".join(reversed(threshold(live)["filter"].split(" AND ")))
    assert {finding.status for finding in checked(live)} == {"pass"}


def test_failing_publishes_set_off_publish_errors(watched):
    project = watched.project
    next_period(project)
    for _ in range(2):
        project.publish("x")
        with refused("INVALID_ARGUMENT"):
            project.publish("")
        next_period(project)
    later = SimpleNamespace(**vars(watched) | {"end": project.sandbox.now(project.id) // STEP * STEP})
    assert ("publish-errors", "orders.shop.orders") in firing(later)
