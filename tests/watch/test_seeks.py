"""Seeks: ours never skip without consent, and anyone else's is a gap only if it skipped something."""

import pytest

from provisioner.cloud import monitoring
from provisioner.stream import snapshots
from pubsub_policies.units import DAY, HOUR, MINUTE
from tests import streams
from tests.stream.stage import changes
from tests.watch.steps import (
    NAME,
    findings,
    follow_the_fix,
    run_a_consumer,
    seek,
    seeks_made,
    send,
    span,
    verdict,
    waiting,
)

EXPORT = "subscriptions: {reader: {bigquery: {table: PROJECT.lake.orders}}}"


@pytest.mark.parametrize("oldest_unread", [None, -HOUR])
def test_our_seek_refuses_to_ack_an_unread_change_without_consent(provisioned, oldest_unread):
    stage = provisioned()
    now = send(stage)
    with pytest.raises(snapshots.WouldSkip, match=f"--confirm {NAME}"):
        oldest = oldest_unread and now + oldest_unread
        snapshots.seek(stage.cloud, stage.subscription.path, snapshots.SeekGoal.time(now), oldest_unread=oldest)
    assert (seeks_made(stage), stage.unacked()) == (0, 1)


@pytest.mark.parametrize("spec", ["", EXPORT])
def test_a_purge_is_a_gap_until_it_is_accepted(provisioned, spec):
    stage = provisioned(spec)
    sent = waiting(stage)
    seek(stage)
    stage.advance(8 * MINUTE)
    assert "skipped them with a seek" in findings(stage)[0].message
    stage.provision()
    stage.advance(50 * DAY)
    start, end = span(stage)
    assert sent - MINUTE < start <= sent <= end < sent + 3 * HOUR
    follow_the_fix(stage)


def test_a_purge_of_changes_that_no_sample_saw_is_a_gap(provisioned):
    stage = provisioned()
    stage.publish(changes(20))
    seek(stage)
    assert verdict(stage) == {"warn"}
    stage.advance(8 * MINUTE)
    assert verdict(stage) == {"fail"}


@pytest.mark.parametrize(("ago", "acked", "status"), [(0, 10, "fail"), (0, 500, "pass"), (5 * MINUTE, 500, "pass")])
def test_a_seek_under_a_running_consumer_is_judged_by_what_went_missing(provisioned, ago, acked, status):
    stage = provisioned("topic: {retention: 1d}")
    run_a_consumer(stage, 8, published=30, acked=acked)
    seek(stage, ago)
    run_a_consumer(stage, 9, published=30, acked=acked)
    assert verdict(stage) == {status}


def rewind(stage):
    seek(stage, ago=150 * MINUTE)


def restore(stage):
    path = f"projects/{stage.project}/snapshots/by-hand"
    stage.cloud.subscriber.create_snapshot(name=path, subscription=stage.subscription.path)
    stage.cloud.subscriber.seek({"subscription": stage.subscription.path, "snapshot": path})


@pytest.mark.parametrize(
    ("act", "is_read_before", "is_read_after"),
    [
        *((rewind, before, after) for before in (False, True) for after in (False, True)),
        (restore, False, False),
        (restore, False, True),
        (seek, True, False),
    ],
)
def test_a_rewind_a_restore_and_a_purge_of_nothing_are_no_gap(provisioned, act, is_read_before, is_read_after):
    stage = provisioned("topic: {retention: 1d}")
    waiting(stage)
    if is_read_before:
        stage.read()
    act(stage)
    if is_read_after:
        stage.read(outdir="again")
    stage.advance(HOUR)
    assert verdict(stage) == {"pass"}


def test_what_a_filter_drops_is_not_taken_for_skipped(provisioned):
    stage = provisioned("""subscriptions: {reader: {filter: 'attributes.op = "d"'}}""")
    stage.advance(HOUR)
    send(stage)
    seek(stage)
    stage.advance(HOUR)
    assert verdict(stage) == {"pass"}


def test_an_export_is_not_judged_by_its_acks(provisioned):
    """The sandbox's exports ack nothing, and Google's may report nothing."""
    stage = provisioned(EXPORT)
    stage.update("subscription", ack_deadline_seconds=30)
    waiting(stage)
    # A backlog leaves with no ack and no seek that Monitoring counts, as when an export writes it out.
    stage.retain("subscription", HOUR)
    stage.retain("subscription", DAY)
    stage.advance(HOUR)
    assert verdict(stage) == {"pass"}


def test_missing_samples_are_unknown_which_a_user_can_accept(provisioned):
    stage = provisioned()
    waiting(stage)
    stage.switch(missing_samples=[[stage.cloud.now() - HOUR, stage.cloud.now() + HOUR]])
    seek(stage)
    stage.advance(2 * HOUR)
    stage.provision()
    assert verdict(stage) == {"unknown"}
    follow_the_fix(stage)


def test_one_odd_count_beside_a_harmless_seek_is_no_evidence(provisioned, monkeypatch):
    stage = provisioned("topic: {retention: 1d}")
    waiting(stage)
    odd_minute = (stage.cloud.now() // MINUTE + 2) * MINUTE
    rewind(stage)
    stage.advance(HOUR)
    parse = monitoring._point

    def with_one_zero(raw):
        point = parse(raw)
        return point._replace(value=0) if point.time == odd_minute else point

    monkeypatch.setattr(monitoring, "_point", with_one_zero)
    assert verdict(stage) == {"pass"}


def test_a_purge_that_the_spec_allows_is_a_warning_with_its_time(provisioned):
    stage = provisioned("subscriptions: {reader: {drain: true}}")
    waiting(stage)
    seek(stage)
    stage.advance(HOUR)
    (warning,) = findings(stage)
    assert warning.status == "warn" and "in the minute before 20" in warning.message


@pytest.mark.parametrize("pause", [0, 10 * MINUTE])
def test_five_replays_do_not_clear_a_purge(provisioned, pause):
    stage = provisioned("topic: {retention: 1d}")
    waiting(stage)
    seek(stage)
    for _ in range(5):
        stage.advance(pause)
        stage.run("replay", "--time", "1m")
    stage.advance(HOUR)
    assert verdict(stage) == {"fail"}
    follow_the_fix(stage)


def test_raising_retention_just_after_a_purge_does_not_clear_it(provisioned):
    stage = provisioned()
    waiting(stage)
    seek(stage)
    stage.provision(apply=lambda: stage.retain("subscription", 7 * DAY))
    stage.advance(HOUR)
    assert verdict(stage) == {"fail"}
    follow_the_fix(stage)


def test_our_own_drains_are_no_gap_however_many(provisioned):
    stage = provisioned()
    waiting(stage)
    for _ in range(6):
        stage.run("drain", "--confirm", NAME, "--no-snapshot")
        send(stage)
        stage.advance(HOUR)
    assert verdict(stage) == {"pass"}


@pytest.mark.parametrize("spec", ["handed_over: true", ""])
def test_a_stream_that_provision_never_labelled_shows_a_purge_and_verify_keeps_it(make, spec):
    stage = make(spec)
    waiting(stage)
    seek(stage)
    stage.advance(HOUR)
    stage.run("verify", "--no-probe", code=1)
    stage.advance(50 * DAY)
    assert ("handed_over" in stage.run("status", code=1).stdout) == (not spec)
    stage.migration = streams.write(stage.folder, "handed_over: true", project=stage.project)
    follow_the_fix(stage)
