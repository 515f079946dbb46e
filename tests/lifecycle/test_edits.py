"""One provisioned stream, edited as users edit it. Each test works on a copy of its sandbox and state."""

import json
import os
import pty
import shutil
import subprocess

import pytest

from tests.lifecycle.stage import ACCOUNT, OTHER_TEAM, PROJECT, SPEC
from tests.support import PROVISIONER

pytestmark = pytest.mark.xdist_group("edits")

FILTERED = SPEC.replace("name: orders-b", "name: orders-b, filter: 'attributes:eu'")


@pytest.fixture
def stage(provisioned):
    return provisioned


def test_a_new_filter_stops_even_with_yes_and_goes_through_with_confirm(stage):
    stage.write(FILTERED)
    refused = stage.judged("provision", "orders", "--yes", code=1)
    (loss,) = refused.findings("fail")
    assert loss["rule"] == "backlog-loss"
    assert "filter" in loss["message"] and "replace" in loss["fix"]
    assert (stage.writes(), stage.unacked("orders-b")) == ([], 2)

    shown = stage("provision", "orders", "--confirm", "orders-b", code=0)
    assert "acked unseen" in shown.stderr
    assert stage.api("GET", "subscriptions/orders-b")["filter"] == "attributes:eu"
    assert len(stage.grants("subscriptions/orders-b")) == 2
    assert [stage.unacked(name) for name in ("orders-a", "orders-b")] == [2, 0]
    assert stage.guards() == {"PREVENT"}


def test_removing_one_subscription_needs_its_own_name_and_leaves_the_others(stage):
    stage.write(SPEC.replace("  a: {name: orders-a}\n", ""))
    assert stage.judged("provision", "orders", "--confirm", "orders-b", code=1).rules("fail") == {"backlog-loss"}
    stage("provision", "orders", "--confirm", "orders-a", code=0)
    assert stage.names("subscriptions") == ["orders-b", "orders-c"]
    assert not [write for write in stage.writes() if write[1] in ("orders-b", "orders-c")]


def test_edits_in_place_keep_the_backlog_and_touch_no_grant(stage):
    stage.write(
        "subscriptions:\n  renamed: {name: orders-a}\n  b: {name: orders-b, ack_deadline: 2m}\n  c: {name: orders-c}\n"
    )
    assert stage.judged("provision", "orders", code=0).json["changes"] == {"add": 0, "change": 2, "destroy": 0}
    ours = sorted(write for write in stage.writes() if write[1] in ("orders", "orders-a", "orders-b", "orders-c"))
    assert ours == [("UpdateSubscription", "orders-b"), ("UpdateSubscription", "orders-c")]
    assert stage.api("GET", "subscriptions/orders-c")["enableExactlyOnceDelivery"]
    assert [stage.unacked(f"orders-{key}") for key in "abc"] == [2, 2, 2]
    assert ("roles/pubsub.viewer", OTHER_TEAM) in stage.grants("topics/orders")


def test_a_failed_deletion_and_a_killed_one_both_get_their_guard_back(stage):
    stage.write(FILTERED)
    stage.sandbox.switch(PROJECT, fail=[{"method": "DeleteSubscription", "status": "INVALID_ARGUMENT"}])
    assert "Run this again" in stage("provision", "orders", "--confirm", "orders-b", code=3).stderr
    assert stage.guards() == {"PREVENT"}

    state = stage.folder / f".provisioner/state/sandbox/{PROJECT}/orders/terraform.tfstate"
    state.write_text(state.read_text().replace('"PREVENT"', '"DELETE"'))
    stage("provision", "orders", code=1)
    assert (stage.guards(), stage.unacked("orders-b")) == ({"PREVENT"}, 2)


def test_a_saved_plan_is_applied_only_while_it_is_true(stage):
    slower = SPEC.replace("name: orders-b", "name: orders-b, ack_deadline: 2m")
    stage.write(slower)
    assert "ack_deadline_seconds 60 -> 120" in stage("plan", "orders", "--out", "plan.json", code=0).stdout
    assert stage.writes() == []
    assert not stage.judged("check", "plan.json", "--cdc", "orders-[ab]", code=0).rules("unknown")

    def drift(seconds):
        body = {"subscription": {"ackDeadlineSeconds": seconds}, "updateMask": "ackDeadlineSeconds"}
        stage.api("PATCH", "subscriptions/orders-a", body)

    drift(90)
    assert stage.judged("provision", "orders", "--plan", "plan.json", code=1).rules("fail") == {"stale-plan"}
    drift(60)
    stage.write(slower.replace("2m", "3m"))
    assert "spec has changed" in stage("provision", "orders", "--plan", "plan.json", code=1).stdout
    stage.write(slower)
    stage("provision", "orders", "--plan", "plan.json", code=0)
    assert stage.api("GET", "subscriptions/orders-b")["ackDeadlineSeconds"] == 120


def test_editing_the_project_is_refused_while_the_old_one_has_resources(stage):
    stage.write(SPEC, project="acme-other")
    (finding,) = stage.judged("provision", "orders", code=1).findings("fail")
    assert (finding["rule"], PROJECT in finding["message"]) == ("stranded", True)


def test_lost_state_is_noticed_before_the_apply_and_adopt_rebuilds_it(stage):
    shutil.rmtree(stage.folder / ".provisioner/state")
    refused = stage.judged("provision", "orders", code=1)
    assert refused.rules("fail") == {"unmanaged"}
    assert "provisioner adopt orders" in refused.stdout
    assert stage.writes() == []
    stage("adopt", "orders", code=0)
    assert (stage.unacked("orders-a"), stage.guards()) == (2, {"PREVENT"})


def test_with_no_state_adopt_stops_at_a_subscription_whose_key_was_renamed(stage):
    shutil.rmtree(stage.folder / ".provisioner/state")
    stage.write(SPEC.replace("a: {name: orders-a}", "billing: {}"))
    refused = stage.judged("adopt", "orders", "--yes", code=1)
    (finding,) = refused.findings("fail")
    assert finding["resource"].endswith("/orders-a") and "`name: orders-a`" in finding["fix"]
    assert stage.writes() == []

    stage.write(SPEC.replace("a: {name: orders-a}", "billing: {name: orders-a}"))
    stage("adopt", "orders", code=0)
    assert stage.unacked("orders-a") == 2


def test_naming_our_account_by_email_does_not_delete_it(stage):
    stage.write(f"{SPEC}service_account: {ACCOUNT}\n")
    assert "the spec still uses it" in stage("provision", "orders", code=0).stderr
    assert stage.accounts() == [ACCOUNT]


def test_destroy_says_what_is_lost_and_needs_the_migrations_name(stage):
    stage.api("PUT", "subscriptions/theirs", {"topic": f"projects/{PROJECT}/topics/orders"})
    refused = stage.judged("destroy", "orders", "--yes", "--confirm", "orders-a", code=1)
    assert refused.rules("fail") == {"backlog-loss", "topic-loss"}
    assert refused.rules("warn") == {"orphaned", "backlog-loss"}
    assert stage.unacked("orders-a") == 2
    stage("snapshot", "orders", "--subscription", "a", code=0)
    stage.api("PUT", "snapshots/theirs", {"subscription": f"projects/{PROJECT}/subscriptions/theirs"})
    assert len(stage.names("snapshots")) == 2
    stage("destroy", "orders", "--confirm", "orders", code=0)
    assert stage.names("snapshots") == ["theirs"]
    assert (stage.names("topics"), stage.names("subscriptions"), stage.accounts()) == ([], ["theirs"], [])
    assert not json.loads(
        (stage.folder / f".provisioner/state/sandbox/{PROJECT}/orders/terraform.tfstate").read_text()
    )["resources"]


@pytest.mark.soak
def test_confirming_a_new_filter_in_replace_does_not_accept_an_earlier_gap(stage):
    stage.sandbox.advance(PROJECT, 26 * 3600)
    stage.write(FILTERED)
    replaced = stage.judged("replace", "orders", "--confirm", "orders-b", code=1)
    gaps = [finding["resource"] for finding in replaced.findings("fail") if finding["rule"] == "stream-gap"]
    assert f"projects/{PROJECT}/subscriptions/orders-b" in gaps
    assert stage.api("GET", "subscriptions/orders-b")["filter"] == "attributes:eu"


@pytest.mark.soak
def test_the_plan_before_an_apply_is_coloured_on_a_terminal(stage):
    stage.write(SPEC.replace("name: orders-b", "name: orders-b, ack_deadline: 2m"))
    screen, terminal = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": ""}
    command = [PROVISIONER, "provision", "orders"]
    subprocess.run(command, cwd=stage.folder, env=environment, stdout=subprocess.DEVNULL, stderr=terminal, check=True)
    assert b"\x1b[33m  ~ subscription orders-b" in os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
