"""Gaps through the real commands and the real Terraform, whose calls must sign the audit log."""

import shutil

import pytest

from pubsub_policies.units import HOUR
from tests import streams
from tests.stream.stage import changes
from tests.watch.steps import NAME, commands_in, delete, delete_topic, findings, recreate, seeks_made, verdict


def forget_the_state(stage):
    shutil.rmtree(stage.sandbox.folder / ".provisioner" / "state" / "sandbox" / stage.project)


def run_the_fix(stage):
    (gap,) = findings(stage)
    *earlier, (command, _, *options) = commands_in(gap.fix)
    for first, _, *more in earlier:
        stage.run(first, *more, code=1 if first == "provision" else 0)
    stage.run(command, *options)
    stage.advance(HOUR)
    stage.run("status")


def test_a_deletion_is_recovered_as_the_plan_says_and_a_destroy_is_no_gap_on_any_machine(make):
    stage = make("topic: {retention: 1d}", build=False)
    stage.run("provision")
    stage.publish(changes(5))
    delete(stage)
    repaired = stage.run("provision", code=1)
    assert f"~ seek {NAME} back to " in repaired.output
    assert (stage.unacked(), seeks_made(stage) > 0) == (5, True)

    stage.run("destroy", "--confirm", "orders")
    forget_the_state(stage)
    stage.run("provision")
    stage.advance(HOUR)
    stage.run("status")


@pytest.mark.soak
@pytest.mark.parametrize("repair", ["fails once at CreateTopic", "is an adopt with no state"])
def test_a_stream_that_was_deleted_whole_stays_a_gap_through_its_repair(make, repair):
    stage = make(build=False)
    stage.run("provision")
    stage.publish(changes(5))
    delete(stage)
    delete_topic(stage)
    if repair.startswith("fails"):
        stage.switch(fail=[{"method": "CreateTopic", "status": "INVALID_ARGUMENT", "count": 1, "resource": "orders"}])
        stage.run("provision", code=3)
        stage.run("provision", code=1)
    else:
        forget_the_state(stage)
        stage.run("adopt", code=1)
    assert verdict(stage) == {"fail"}
    run_the_fix(stage)


@pytest.mark.soak
def test_a_recreation_by_hand_is_never_sought_and_its_replay_is_printed(make):
    stage = make("topic: {retention: 1d}", build=False)
    stage.run("provision")
    stage.publish(changes(5))
    recreate(stage)
    stage.run("provision", code=1)
    assert stage.unacked() == 0
    run_the_fix(stage)
    assert stage.unacked() == 5


@pytest.mark.soak
def test_edits_that_we_made_with_consent_are_no_gap_even_once_the_labels_are_gone(make):
    stage = make("subscriptions: {reader: {}, audit: {}}", build=False)
    stage.run("provision")
    stage.publish(changes(5))
    for spec, command in [
        ("""subscriptions: {reader: {filter: 'attributes:x'}, audit: {}}""", "replace"),
        ("subscriptions: {reader: {}, audit: {}}", "provision"),
        ("subscriptions: {reader: {}}", "provision"),
        ("subscriptions: {reader: {}, audit: {}}", "provision"),
    ]:
        stage.migration = streams.write(stage.folder, spec, project=stage.project)
        stage.run(command, "--confirm", "orders-*")
        stage.advance(HOUR)
    stage.update("subscription", labels={})
    assert verdict(stage) == {"pass"}
    stage.run("provision")


@pytest.mark.soak
def test_a_stream_with_as_many_labels_and_subscriptions_as_a_spec_allows_is_provisioned_once(make):
    own = ", ".join(f"label-{number}: x" for number in range(54))
    keys = ", ".join(f"key{number}: {{}}" for number in range(64))
    stage = make(f"labels: {{{own}}}\nsubscriptions: {{{keys}}}", build=False)
    stage.run("provision")
    assert "Terraform was not started" in stage.run("provision").stdout
