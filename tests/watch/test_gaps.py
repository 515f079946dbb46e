"""Outages, with the API standing in for Terraform. test_through_provision.py has them through the real commands."""

import pytest
from google import pubsub_v1 as pubsub

from provisioner import watch
from provisioner.cloud import labels
from provisioner.stream import snapshots
from provisioner.watch import gaps, recording
from provisioner.watch.evidence import GapEvidence
from pubsub_policies.units import DAY, HOUR, MINUTE
from tests import streams
from tests.stream.stage import changes
from tests.watch.steps import (
    NAME,
    as_terraform,
    commands_in,
    create,
    delete,
    delete_topic,
    findings,
    follow_the_fix,
    labels_of,
    recreate,
    repair,
    seeks_made,
    send,
    span,
    verdict,
    waiting,
)


def test_a_new_stream_is_green_before_monitoring_has_seen_it_and_is_labelled_once(provisioned):
    stage = provisioned("subscriptions: {reader: {dead_letter: {}}}")
    stage.switch(metric_delay=6 * MINUTE)
    assert {finding.status for finding in watch.findings(stage.readings(), stage.migration)} == {"pass"}
    assert not recording.has_work(stage.inspect())


def test_a_deleted_subscription_is_a_gap_over_its_backlog_and_its_absence_until_accepted(provisioned):
    stage = provisioned()
    stage.advance(3 * DAY)
    first = send(stage)
    stage.advance(2 * HOUR)
    stage.sandbox.request("DELETE", f"v1/{stage.subscription.path}", member=grant_admin(stage, "user:eve@example.com"))
    stage.advance(HOUR)
    last = send(stage)
    assert "the subscription was deleted at 20" in findings(stage)[0].message
    assert findings(stage)[0].message.endswith(" by eve@example.com")
    assert stage.provision(apply=lambda: create(stage)) == []
    stage.advance(50 * DAY)
    stage.provision("orders")
    start, end = span(stage)
    assert first - 2 * MINUTE < start <= first and last <= end < last + MINUTE
    assert not recording.has_work(stage.inspect())
    follow_the_fix(stage)


def grant_admin(stage, member):
    streams.grant(stage.cloud, "project", stage.project, "roles/pubsub.admin", member)
    return member


def test_a_deletion_does_not_hide_what_had_expired_before_it(provisioned):
    stage = provisioned()
    sent = send(stage)
    stage.advance(5 * DAY)
    delete(stage)
    assert span(stage)[0] <= sent


def test_topic_retention_gives_back_what_was_missed_and_not_what_was_read(provisioned):
    stage = provisioned("topic: {retention: 7d}")
    stage.publish(changes(4))
    stage.read()
    stage.advance(HOUR)
    send(stage)
    delete(stage)
    send(stage)
    (line,) = recording.plan_lines(stage.inspect(), [stage.subscription.path])
    assert line.startswith(f"~ seek {NAME} back to ")
    stage.provision(apply=lambda: create(stage))
    assert stage.unacked() == 2
    assert "was recovered" in findings(stage)[0].message
    follow_the_fix(stage)
    assert seeks_made(stage) == 1


def test_a_subscription_that_someone_else_recreated_is_not_sought_and_the_fix_is_a_replay(provisioned):
    stage = provisioned("topic: {retention: 7d}")
    waiting(stage)
    recreate(stage)
    stage.provision()
    assert (seeks_made(stage), stage.unacked()) == (0, 0)
    assert [command[0] for command in commands_in(findings(stage)[0].fix)] == ["replay", "provision"]
    follow_the_fix(stage)
    assert stage.unacked() == 1


def detach(stage):
    stage.cloud.publisher.detach_subscription({"subscription": stage.subscription.path})


def recreate_with_its_labels(stage):
    kept = labels_of(stage)
    recreate(stage)
    stage.update("subscription", labels=kept)


def delete_both(stage):
    delete_topic(stage)
    delete(stage)


def turn_to_push(stage):
    push = {"push_endpoint": "https://example.com/elsewhere"}
    stage.update("subscription", push_config=push, enable_exactly_once_delivery=False)


def discard_as_dead_letters(stage):
    agent, topic = streams.agent(stage.cloud), f"projects/{stage.project}/topics/nowhere"
    stage.cloud.publisher.create_topic(name=topic)
    streams.grant(stage.cloud, "topic", topic, "roles/pubsub.publisher", agent)
    streams.grant(stage.cloud, "subscription", stage.subscription.path, "roles/pubsub.subscriber", agent)
    stage.update("subscription", dead_letter_policy={"dead_letter_topic": topic})
    stage.dead_letter()


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (recreate, "subscription was deleted"),
        (recreate_with_its_labels, "subscription was deleted"),
        (delete_both, "topic was deleted"),
        (detach, "detached"),
        (delete_topic, "topic was deleted"),
        (turn_to_push, "deliver them elsewhere"),
        (discard_as_dead_letters, "1 change went to a dead-letter topic that is not in the spec"),
    ],
)
@pytest.mark.parametrize("repair_is_killed", [False, True])
def test_harm_by_hand_is_a_gap_that_outlives_its_repair(provisioned, harm, cause, repair_is_killed):
    stage = provisioned()
    sent = waiting(stage)
    harm(stage)
    if repair_is_killed:
        found = stage.inspect()
        recording.before_apply(found, [stage.subscription.path])
        repair(stage)
    else:
        stage.provision(apply=lambda: repair(stage))
    stage.advance(8 * MINUTE)
    assert verdict(stage) == {"fail"} and cause in findings(stage)[0].message
    start, end = span(stage)
    assert sent - 2 * MINUTE < start <= sent <= end
    follow_the_fix(stage)


def test_a_gap_cannot_be_accepted_while_its_subscription_is_still_broken(provisioned):
    stage = provisioned()
    detach(stage)
    stage.provision(NAME)
    stage.provision(apply=lambda: repair(stage))
    assert verdict(stage) == {"fail"}


def test_a_dead_letter_policy_by_hand_that_took_nothing_is_no_gap(provisioned):
    stage = provisioned()
    waiting(stage)
    stage.update("subscription", dead_letter_policy={"dead_letter_topic": stage.migration.topics[0].path})
    stage.provision(apply=lambda: repair(stage))
    stage.advance(HOUR)
    assert verdict(stage) == {"pass"}


def test_dead_letters_that_an_earlier_spec_asked_for_are_no_gap(provisioned):
    stage = provisioned("subscriptions: {reader: {dead_letter: {}}}")
    stage.update("subscription", labels={"owner": "another-tool"})
    waiting(stage)
    stage.dead_letter()
    stage.advance(HOUR)
    stage.migration = streams.write(stage.folder, project=stage.project)
    assert verdict(stage) == {"pass"}
    stage.provision(apply=lambda: repair(stage))
    assert verdict(stage) == {"pass"}


def test_a_subscription_that_pubsub_let_expire_is_a_gap(provisioned):
    stage = provisioned()
    stage.update("subscription", expiration_policy={"ttl": {"seconds": DAY}})
    stage.advance(2 * DAY)
    assert findings(stage)[0].message.endswith(" by Google")


def test_while_the_log_lags_terraforms_state_shows_a_deletion(provisioned):
    stage = provisioned()
    stage.switch(log_delay=MINUTE)
    delete(stage)
    stage.provision(NAME, in_state=[stage.subscription.path], apply=lambda: create(stage))
    stage.advance(HOUR)
    assert verdict(stage) == {"pass"}
    delete(stage)
    stage.provision(in_state=[stage.subscription.path], apply=lambda: create(stage))
    assert verdict(stage) == {"fail"}


def test_a_subscription_that_is_new_in_the_spec_is_no_gap(provisioned):
    stage = provisioned()
    stage.migration = streams.write(stage.folder, "subscriptions: {reader: {}, audit: {}}", project=stage.project)
    assert verdict(stage) == {"pass"}
    create(stage, stage.migration.subscription("audit"))
    assert verdict(stage) == {"pass"}


@pytest.mark.parametrize(("was_to_be_recreated", "status"), [(False, "pass"), (True, "fail")])
def test_our_own_deletion_is_a_gap_only_if_its_recreation_never_came(provisioned, was_to_be_recreated, status):
    stage = provisioned()
    waiting(stage)
    created = [stage.subscription.path] if was_to_be_recreated else []
    recording.before_apply(stage.inspect(), created)
    as_terraform(stage, "DELETE", stage.subscription.path)
    stage.advance(HOUR)
    stage.provision(apply=lambda: create(stage))
    assert verdict(stage) == {status}


def test_a_removal_with_consent_is_no_gap_after_a_recreation_that_finished(provisioned):
    stage = provisioned()
    recording.before_apply(stage.inspect(), [stage.subscription.path])
    as_terraform(stage, "DELETE", stage.subscription.path)
    create(stage)
    as_terraform(stage, "DELETE", stage.subscription.path)
    stage.advance(HOUR)
    stage.provision(apply=lambda: create(stage))
    assert verdict(stage) == {"pass"}


@pytest.mark.parametrize("deleted_by_hand_first", [False, True])
def test_what_happened_before_a_destroy_is_not_the_new_streams(provisioned, deleted_by_hand_first):
    stage = provisioned()
    send(stage)
    stage.advance(DAY + HOUR)
    stage.provision()
    if deleted_by_hand_first:
        delete(stage)
    else:
        as_terraform(stage, "DELETE", stage.subscription.path, action="destroy")
    as_terraform(stage, "DELETE", stage.migration.topics[0].path, action="destroy")
    stage.provision(apply=lambda: repair(stage))
    stage.advance(HOUR)
    assert verdict(stage) == {"pass"}


def test_what_people_did_to_a_stream_before_it_was_adopted_is_no_gap(make):
    stage = make(build=False)
    topic = stage.migration.topics[0].path
    stage.cloud.publisher.create_topic(name=topic)
    stage.cloud.subscriber.create_subscription(name=stage.subscription.path, topic=topic)
    delete(stage)
    stage.cloud.subscriber.create_subscription(name=stage.subscription.path, topic=topic)
    stage.advance(HOUR)
    stage.provision()
    assert verdict(stage) == {"pass"}


def test_a_handed_over_streams_gap_is_accepted_by_verify_once_it_is_repaired(make):
    stage = make("handed_over: true")
    delete(stage)
    assert findings(stage)[0].fix.startswith("Apply the Terraform")
    stage.run("verify", "--no-probe", "--confirm", NAME, code=1)
    create(stage)
    regrant(stage)
    stage.advance(100 * DAY)
    assert verdict(stage) == {"fail"}
    follow_the_fix(stage)


def regrant(stage):
    for role in ("roles/pubsub.subscriber", "roles/pubsub.viewer"):
        streams.grant(stage.cloud, "subscription", stage.subscription.path, role, stage.migration.account.member)


def test_one_name_accepts_the_gaps_of_all_of_a_consumers_tables(provisioned):
    stage = provisioned("tables: [shop.a, shop.b, shop.c]")
    for wanted in stage.migration.subscriptions[:2]:
        delete(stage, wanted)
        create(stage, wanted)
    assert [finding.status for finding in findings(stage)] == ["fail", "fail", "pass"]
    follow_the_fix(stage)
    delete(stage)
    assert "Reload shop.a " in findings(stage)[0].fix and f"--confirm {NAME}.shop.a`" in findings(stage)[0].fix
    follow_the_fix(stage)


@pytest.mark.parametrize(("method", "role"), [("ListTimeSeries", "monitoring"), ("ListLogEntries", "logging")])
def test_evidence_that_cannot_be_read_is_unknown_even_for_a_young_stream(provisioned, method, role):
    stage = provisioned()
    stage.switch(fail=[{"method": method, "status": "PERMISSION_DENIED"}])
    (unknown,) = findings(stage)
    assert (unknown.status, unknown.confirm) == ("unknown", "") and f"roles/{role}.viewer" in unknown.fix
    stage.run("verify", "--no-probe", code=3)
    stage.switch(fail=None)
    stage.run("verify", "--no-probe")


def test_a_provision_that_could_not_read_the_log_settles_nothing(provisioned):
    stage = provisioned()
    delete_both(stage)
    stage.advance(HOUR)
    stage.switch(fail=[{"method": "ListLogEntries", "status": "PERMISSION_DENIED"}])
    stage.provision(apply=lambda: repair(stage))
    stage.switch(fail=None)
    assert verdict(stage) == {"fail"}


def test_the_log_is_read_whole_however_small_its_pages(provisioned):
    stage = provisioned()
    recreate(stage)
    stage.update("subscription", labels={})
    stage.switch(page_size=1)
    assert verdict(stage) == {"fail"}


@pytest.mark.parametrize(("is_finished", "status"), [(True, "pass"), (False, "fail")])
def test_a_replace_is_no_gap_unless_its_snapshot_goes_before_it_ends(provisioned, is_finished, status):
    stage = provisioned()
    wanted = stage.subscription
    waiting(stage)
    held = labels.history_labels(labels_of(stage))
    snapshots.ensure(stage.cloud, wanted.journal, wanted.path, {"migration": "orders", "step": "taken"})
    recreate(stage)
    assert (verdict(stage), verdict(stage, "unfinished-replace")) == ({"pass"}, {"fail"})
    stage.advance(HOUR)
    if is_finished:
        snapshots.restore(stage.cloud, wanted.path, wanted.journal)
        labels.write_history(stage.cloud, wanted.path, held, "restored")
    snapshots.delete(stage.cloud, wanted.journal)
    stage.advance(HOUR)
    assert verdict(stage) == {status}


def test_the_snapshot_of_a_replace_is_found_after_a_rename(provisioned):
    stage = provisioned()
    wanted = stage.subscription
    snapshots.ensure(stage.cloud, wanted.journal, wanted.path, {"migration": "orders", "step": "taken"})
    stage.migration = streams.write(stage.folder, "subscriptions: {b: {}}", project=stage.project)
    failed = [finding.resource for finding in findings(stage, "unfinished-replace") if finding.status == "fail"]
    assert failed == [wanted.journal]


@pytest.mark.parametrize(("days", "commands"), [(1, ["peek", "drain"]), (8, ["read"])])
def test_the_fix_for_dead_letters_works_at_any_age(provisioned, days, commands):
    stage = provisioned("subscriptions: {reader: {dead_letter: {}}}")
    stage.publish(changes(3))
    stage.dead_letter()
    stage.advance(days * DAY)
    (finding,) = findings(stage, "dead-letters")
    assert [command for command, *_ in commands_in(finding.fix)] == commands
    for command, _, *options in commands_in(finding.fix):
        stage.run(command, *options, *(["--idle", "0"] if command == "read" else []))
    stage.advance(15 * MINUTE)
    stage.run("status")


@pytest.mark.parametrize("export", ["bigquery_config", "bigtable_config"])
def test_a_pull_subscription_that_now_exports_has_a_gap(provisioned, export):
    # The sandbox has no Bigtable, so the evidence is made here.
    wanted = provisioned().subscription
    checkpoint = labels.Checkpoint(1, DAY, 1, 1, "pull")
    live = pubsub.Subscription(name=wanted.path, topic=wanted.topic.path, labels=checkpoint.as_labels())
    setattr(live, export, {"table": "elsewhere"})
    assert gaps.judge(GapEvidence(wanted, 1000, live)).gap.cause == "diverted"
