"""Gaps, with the API standing in for Terraform. tests/lifecycle has them through a real `provision`."""

import pytest
from google import pubsub_v1 as pubsub

from provisioner import watch
from provisioner.cloud import desired, errors
from provisioner.cloud.attempts import Unread
from provisioner.stream import marks, snapshots
from provisioner.watch import gaps, history, readings
from pubsub_policies.units import DAY, HOUR, MINUTE
from tests import streams
from tests.stream.stage import changes
from tests.watch.steps import create, delete, findings, remake, send, span, verdict

NAME = "orders-reader"
NO_MONITORING = [{"method": "ListTimeSeries", "status": "PERMISSION_DENIED"}]


def has_work(stage, *confirmed):
    return gaps.inspect(readings.read(stage.cloud), stage.migration).has_work(confirmed)


def test_a_new_stream_is_green_before_monitoring_has_seen_it_and_is_marked_once(provisioned):
    stage = provisioned("subscriptions: {reader: {dead_letter: {}}}")
    stage.switch(metric_delay=6 * MINUTE)
    assert {one.status for one in watch.findings(readings.read(stage.cloud), stage.migration)} == {"pass"}
    assert not has_work(stage)


def test_a_deleted_subscription_is_a_gap_over_its_backlog_and_its_absence_until_accepted(provisioned):
    stage = provisioned()
    stage.advance(3 * DAY)
    first = send(stage)
    stage.advance(2 * HOUR)
    delete(stage)
    stage.advance(HOUR)
    last = send(stage)
    assert verdict(stage) == {"fail"}
    assert stage.provision(apply=lambda: create(stage)) == []
    stage.advance(50 * DAY)
    stage.provision("orders")
    start, end = span(stage)
    assert first - 2 * MINUTE < start <= first and last <= end < last + MINUTE
    assert has_work(stage, NAME) and not has_work(stage)
    assert [(one.status, one.confirmed) for one in stage.provision(NAME)] == [("warn", True)]
    assert verdict(stage) == {"pass"}


def test_a_deletion_does_not_hide_what_had_expired_before_it(provisioned):
    stage = provisioned()
    sent = send(stage)
    stage.advance(5 * DAY)
    delete(stage)
    assert span(stage)[0] <= sent


def test_a_stream_in_a_project_whose_api_the_apply_turned_on_is_new(make):
    stage = make()
    stage.switch(metric_delay=6 * MINUTE)
    off = Unread(errors.ApiDisabled("pubsub.googleapis.com", stage.project))
    gaps.record(stage.cloud, gaps.Inspection(readings.read(stage.cloud), stage.migration, off), ())
    assert verdict(stage) | verdict(stage, "backlog-age") == {"pass"}


def test_topic_retention_gives_back_what_was_missed_and_not_what_was_read(provisioned):
    stage = provisioned("topic: {retention: 7d}")
    stage.publish(changes(4))
    stage.read()
    stage.advance(HOUR)
    send(stage)
    delete(stage)
    send(stage)
    stage.provision(apply=lambda: create(stage))
    assert stage.unacked() == 2
    assert "was put back" in findings(stage)[0].message
    stage.provision()
    assert len([call for call in stage.sandbox.calls(stage.project) if call["method"] == "Seek"]) == 1


def test_replaced_labels_never_cost_a_backlog(provisioned):
    stage = provisioned("topic: {retention: 1h}\nsubscriptions: {reader: {retention: 7d}}")
    stage.publish(changes(50))
    stage.advance(5 * HOUR)
    stage.update("subscription", labels={"owner": "another-tool"})
    stage.provision()
    assert stage.unacked() == 50
    assert "Seek" not in [call["method"] for call in stage.sandbox.calls(stage.project)]


def detach(stage):
    stage.cloud.publisher.detach_subscription({"subscription": stage.subscription.path})


def remake_topic(stage):
    topic = stage.migration.topics[0]
    stage.cloud.publisher.delete_topic(topic=topic.path)
    stage.cloud.publisher.create_topic(desired.topic(stage.migration, topic))


@pytest.mark.parametrize(("harm", "cause"), [(remake, "made again"), (detach, "detached"), (remake_topic, "its topic")])
def test_other_harm_by_hand_is_a_gap_that_outlives_its_repair(provisioned, harm, cause):
    stage = provisioned()
    harm(stage)
    assert cause in findings(stage)[0].message
    if harm is not remake:
        # An apply that fails before the repair.
        stage.provision(NAME)
    stage.provision(apply=lambda: remake(stage))
    assert verdict(stage) == {"fail"} and cause in findings(stage)[0].message
    stage.provision(NAME)
    assert verdict(stage) == {"pass"}


def test_a_stream_that_was_never_marked_is_judged_by_terraforms_state(make):
    stage = make()
    stage.provision(in_state=[stage.subscription.path])
    assert verdict(stage) == {"pass"}
    stage.update("topic", labels={})
    delete(stage)
    stage.provision(in_state=[stage.subscription.path], apply=lambda: create(stage))
    assert verdict(stage) == {"fail"}


def test_a_kill_between_the_repair_and_its_record_hides_nothing(make):
    stage = make("subscriptions: {reader: {}, audit: {}}")
    delete(stage)

    def apply_and_die():
        create(stage)
        raise InterruptedError

    with pytest.raises(InterruptedError):
        stage.provision(in_state=[one.path for one in stage.migration.subscriptions], apply=apply_and_die)
    assert [one.status for one in findings(stage)] == ["fail", "pass"]


def test_a_subscription_that_is_new_in_the_spec_is_no_gap_even_before_it_is_marked(provisioned):
    stage = provisioned()
    stage.migration = streams.write(stage.folder, "subscriptions: {reader: {}, audit: {}}", project=stage.project)
    create(stage, stage.migration.subscription("audit"))
    assert verdict(stage) == {"pass"}


def test_a_handed_over_streams_gap_can_be_accepted_once_it_is_repaired(provisioned):
    stage = provisioned("handed_over: true")

    def accept():
        return gaps.accept(gaps.inspect(readings.read(stage.cloud), stage.migration), [NAME])

    delete(stage)
    assert "provisioner verify" in findings(stage)[0].fix and not accept()
    create(stage)
    assert findings(stage)[0].fix.startswith("Reload")
    assert accept() and verdict(stage) == {"pass"}


def test_one_name_accepts_the_gaps_of_all_of_a_consumers_tables(provisioned):
    stage = provisioned("tables: [shop.a, shop.b, shop.c]")
    for one in stage.migration.subscriptions[:2]:
        delete(stage, one)
        create(stage, one)
    assert [one.status for one in findings(stage)] == ["fail", "fail", "pass"]
    assert len(stage.provision(NAME)) == 2
    assert verdict(stage) == {"pass"}
    delete(stage)
    assert "Reload shop.a " in findings(stage)[0].fix and f"--confirm {NAME}.shop.a`" in findings(stage)[0].fix
    assert len(stage.provision(f"{NAME}.shop.a", apply=lambda: create(stage))) == 1


@pytest.mark.parametrize("most_points", [100_000, 50])
def test_changes_that_expired_are_reported_after_the_backlog_has_cleared(provisioned, monkeypatch, most_points):
    monkeypatch.setattr(history, "_MOST_POINTS", most_points)
    stage = provisioned()
    stage.advance(HOUR)
    sent = send(stage)
    stage.advance(20 * HOUR)
    assert (verdict(stage), verdict(stage, "backlog-age")) == ({"pass"}, {"fail"})
    stage.advance(4 * HOUR + 2 * MINUTE)
    assert (verdict(stage), verdict(stage, "backlog-age")) == ({"fail"}, {"pass"})
    start, end = span(stage)
    assert sent - HOUR < start <= sent <= end < sent + HOUR
    stage.provision(NAME)
    stage.advance(HOUR)
    assert verdict(stage) == {"pass"}
    send(stage)
    stage.advance(30 * DAY)
    assert verdict(stage) == {"fail"}


@pytest.mark.parametrize("by_hand", [True, False])
@pytest.mark.parametrize(("hours", "status"), [(20, "pass"), (25, "fail")])
def test_raising_retention_saves_only_what_has_not_expired(provisioned, by_hand, hours, status):
    stage = provisioned()
    send(stage)
    stage.advance(hours * HOUR)
    if by_hand:
        stage.retain("subscription", 7 * DAY)
    else:
        stage.provision(apply=lambda: stage.retain("subscription", 7 * DAY))
    stage.advance(2 * DAY)
    assert verdict(stage) == {status}


def test_what_expires_while_monitoring_is_behind_is_not_hidden_by_a_raise(provisioned):
    stage = provisioned()
    stage.switch(metric_delay=5 * MINUTE)
    send(stage)
    stage.advance(DAY + MINUTE)
    stage.provision(apply=lambda: stage.retain("subscription", 7 * DAY))
    assert verdict(stage) == {"fail"}


def test_lowering_retention_does_not_condemn_the_past(provisioned):
    stage = provisioned("subscriptions: {reader: {retention: 7d}}")
    send(stage)
    stage.advance(3 * DAY)
    stage.read()
    stage.provision(apply=lambda: stage.retain("subscription", DAY))
    stage.advance(HOUR)
    assert verdict(stage) == {"pass"}


def test_a_backlog_that_the_topic_retains_has_not_expired(provisioned):
    stage = provisioned("topic: {retention: 7d}")
    send(stage)
    stage.advance(2 * DAY)
    assert verdict(stage) | verdict(stage, "backlog-age") == {"pass"}


@pytest.mark.parametrize(("hours", "status"), [(23, "pass"), (25, "fail")])
def test_drain_and_replay_neither_make_a_gap_nor_hide_one(provisioned, hours, status):
    stage = provisioned("topic: {retention: 1d}")
    send(stage)
    stage.advance(hours * HOUR)
    stage.run("drain", "--confirm", NAME)
    stage.run("replay", "--time", "1h")
    stage.advance(2 * DAY)
    assert verdict(stage) == {status}


def test_a_destroyed_namesakes_history_is_not_the_new_streams(provisioned):
    stage = provisioned()
    send(stage)
    stage.advance(DAY + MINUTE)
    delete(stage)
    stage.cloud.publisher.delete_topic(topic=stage.migration.topics[0].path)
    stage.provision(apply=lambda: streams.build(stage.target, stage.migration))
    assert verdict(stage) == {"pass"}


def test_without_monitoring_only_a_young_stream_passes_and_nothing_is_settled(provisioned):
    stage = provisioned()
    stage.switch(fail=NO_MONITORING)
    assert verdict(stage) | verdict(stage, "backlog-age") == {"pass"}
    send(stage)
    stage.advance(2 * DAY)
    assert verdict(stage) | verdict(stage, "backlog-age") == {"unknown"}
    stage.provision(apply=lambda: stage.retain("subscription", 7 * DAY))
    stage.switch(fail=None)
    assert verdict(stage) == {"fail"}


def test_a_replace_is_no_gap_and_its_journal_is_found_after_a_rename(provisioned):
    stage = provisioned()
    one = stage.subscription
    held = marks.of(stage.cloud.subscriber.get_subscription(subscription=one.path).labels)
    snapshots.ensure(stage.cloud, one.journal, one.path, {"migration": "orders", "step": "taken"})
    remake(stage)
    assert (verdict(stage), verdict(stage, "unfinished-replace")) == ({"pass"}, {"fail"})
    marks.carry(stage.cloud, held, one.path)
    original, stage.migration = (
        stage.migration,
        streams.write(stage.folder, "subscriptions: {b: {}}", project=stage.project),
    )
    assert [found.resource for found in findings(stage, "unfinished-replace") if found.status == "fail"] == [
        one.journal
    ]
    snapshots.delete(stage.cloud, one.journal)
    stage.migration = original
    assert verdict(stage) == {"pass"}


def test_marks_fit_pubsubs_limits_and_one_that_was_edited_still_counts():
    readers = [f"subscription-{number}" for number in range(200)]
    labels = {f"own-{number}": "x" for number in range(54)}
    written = marks.for_topic(labels, marks.retains(pubsub.Topic(), 1e9), readers)
    assert len(labels | written) == 64 and max(map(len, written.values())) <= 63
    assert sum(marks.lists_reader(written, one) for one in readers) == 81
    assert marks.gap({"provisioner-gap": "who-knows"})
