"""Changes that outlive a retention, whoever set it."""

import pytest

from provisioner.cloud.monitoring import Point
from provisioner.watch import evidence, readings
from pubsub_policies.units import DAY, HOUR, MINUTE
from tests.watch.steps import NAME, findings, follow_the_fix, send, span, verdict, waiting


@pytest.mark.parametrize("most_points", [100_000, 50])
def test_changes_that_expired_are_reported_after_the_backlog_has_cleared(provisioned, monkeypatch, most_points):
    monkeypatch.setattr(readings, "_MOST_POINTS", most_points)
    stage = provisioned()
    stage.advance(HOUR)
    sent = send(stage)
    stage.advance(20 * HOUR)
    assert (verdict(stage), verdict(stage, "backlog-age")) == ({"pass"}, {"fail"})
    stage.advance(4 * HOUR + 2 * MINUTE)
    assert (verdict(stage), verdict(stage, "backlog-age")) == ({"fail"}, {"pass"})
    start, end = span(stage)
    assert sent - HOUR < start <= sent <= end < sent + HOUR
    follow_the_fix(stage)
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


@pytest.mark.parametrize("by_hand", [True, False])
def test_lowering_retention_does_not_condemn_the_past(provisioned, by_hand):
    stage = provisioned("subscriptions: {reader: {retention: 7d}}")
    send(stage)
    stage.advance(3 * DAY)
    stage.read()
    stage.advance(HOUR)
    if by_hand:
        stage.retain("subscription", DAY)
    else:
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


def test_without_monitoring_nothing_is_settled(provisioned):
    stage = provisioned()
    stage.switch(fail=[{"method": "ListTimeSeries", "status": "PERMISSION_DENIED"}])
    send(stage)
    stage.advance(2 * DAY)
    assert verdict(stage) | verdict(stage, "backlog-age") == {"unknown"}
    stage.provision(apply=lambda: stage.retain("subscription", 7 * DAY))
    stage.switch(fail=None)
    assert verdict(stage) == {"fail"}


@pytest.mark.parametrize(("hours_unsampled", "status"), [(2, "pass"), (6, "unknown")])
def test_missing_samples_matter_only_if_a_change_could_have_expired_unseen(provisioned, hours_unsampled, status):
    stage = provisioned()
    sent = send(stage)
    stage.switch(missing_samples=[[sent + 20 * HOUR, sent + (20 + hours_unsampled) * HOUR]])
    stage.advance(21 * HOUR)
    stage.read()
    stage.advance(DAY)
    assert verdict(stage) == {status}
    if status == "unknown":
        follow_the_fix(stage)


def lower_for_a_while(stage):
    stage.retain("subscription", 3 * HOUR)
    stage.advance(2 * HOUR)
    stage.retain("subscription", DAY)


def lower_for_a_moment(stage):
    stage.retain("subscription", HOUR)
    stage.retain("subscription", DAY)


@pytest.mark.parametrize(
    ("harm", "most_points"), [(lower_for_a_while, 100_000), (lower_for_a_while, 20), (lower_for_a_moment, 100_000)]
)
def test_a_retention_that_was_lowered_by_hand_and_put_back_is_a_gap(provisioned, monkeypatch, harm, most_points):
    monkeypatch.setattr(readings, "_MOST_POINTS", most_points)
    stage = provisioned()
    sent = waiting(stage)
    harm(stage)
    stage.advance(8 * MINUTE)
    assert "retention is lowered" in findings(stage)[0].message
    stage.provision()
    stage.advance(2 * DAY)
    start, end = span(stage)
    assert sent - 3 * HOUR < start <= sent <= end < sent + 6 * HOUR
    follow_the_fix(stage)


@pytest.mark.parametrize(("is_cut", "status"), [(True, "fail"), (False, "pass")])
def test_a_backlog_that_only_the_topic_kept_must_leave_by_acks(provisioned, is_cut, status):
    stage = provisioned("topic: {retention: 7d}")
    waiting(stage)
    stage.advance(DAY)
    if is_cut:
        stage.retain("topic", HOUR)
    stage.retain("topic", 7 * DAY)
    stage.read()
    stage.advance(HOUR)
    assert verdict(stage) == {status}


@pytest.mark.parametrize("consume", ["read", "dead_letter"])
def test_an_old_backlog_that_is_consumed_between_two_updates_is_no_gap(provisioned, consume):
    stage = provisioned("subscriptions: {reader: {dead_letter: {}}}")
    stage.update("subscription", ack_deadline_seconds=30)
    waiting(stage)
    getattr(stage, consume)()
    stage.advance(HOUR)
    stage.update("subscription", ack_deadline_seconds=60)
    stage.advance(HOUR)
    assert verdict(stage) == {"pass"}


@pytest.mark.parametrize(
    ("ages", "kept"),
    [
        ([0, 0, DAY, 0, 0], [0, 0, 0, 0]),
        ([0, 0, 0, 0, DAY], [0, 0, 0, 0]),
        ([900, 960, 0, 1080, 1140], [900, 960, 1080, 1140]),
        ([900, 960, 0, 0, 0], [900, 960, 0, 0, 0]),
        ([0, 0, 7200, 7260, 0], [0, 0, 7200, 7260, 0]),
    ],
)
def test_one_odd_sample_is_no_evidence(ages, kept):
    samples = [Point(10 * DAY + minute * MINUTE, age) for minute, age in enumerate(ages)]
    assert [sample.value for sample in evidence.reliable(samples)] == kept
