import signal
import subprocess

import pytest

from provisioner.stream import read, snapshots
from provisioner.stream.outdir import Outdir
from tests.stream.stage import by_file, changes, counters, files_in
from tests.support import PROVISIONER, until_or_exit


@pytest.fixture
def short_leases(monkeypatch):
    """End lost leases at once, in place of waiting them out. Returns the causes."""

    def shorten(stage):
        causes = []

        def lost(self, cause):
            causes.append(cause)
            stage.sandbox.expire_leases(stage.project)

        monkeypatch.setattr(read.Leases, "lost", lost)
        return causes

    return shorten


def test_records_come_out_byte_for_byte_and_a_second_run_adds_the_rest(make):
    stage = make()
    records = [*changes(250), b"U\tshop\tt0\t\xff\x00\\n \x0b\xc2\x85\r", b"D\tshop\tt1\t"]
    stage.publish(records, "--batch-size", 7)
    ran = stage.read()
    assert counters(ran) == (252, 252, 0)
    assert "sandbox" in ran.stdout
    assert stage.callers("Pull") == {stage.migration.account.member}
    assert stage.unacked() == 0
    stage.publish(records[:5])
    assert counters(stage.read()) == (5, 5, 0)
    assert files_in(stage.out) == by_file(records + records[:5])


def test_messages_that_are_not_change_records_are_kept(make):
    stage = make()
    messages = [{"data": b"\x00\n\n\x01"}, {"attributes": {"op": "d"}}, {"data": b"junk\nI\tshop\tt0\t1\n"}]
    stage.cloud.call(
        stage.cloud.publisher.publish,
        topic=stage.migration.topics[0].path,
        messages=[{**message, "ordering_key": "k"} for message in messages],
    )
    stage.read()
    assert files_in(stage.out) == {
        "_unkeyed.ckt": b'\x00\n\n\x01\n{"op": "d"}\njunk\n',
        "shop.t0.ckt": b"I\tshop\tt0\t1\n",
    }


@pytest.mark.parametrize(("flag", "fix"), [("ordering", "replace"), ("exactly_once", "provision")])
def test_a_subscription_without_both_flags_is_refused(make, flag, fix):
    stage = make(f"subscriptions: {{reader: {{{flag}: false}}}}")
    ran = stage.read(code=1)
    assert f"{flag} off" in ran.stderr and f"provisioner {fix} orders" in ran.stderr
    assert not stage.callers("Pull") and not stage.out.exists()


def test_where_the_account_is_no_consumer_the_operator_reads(make):
    stage = make('subscriptions: {reader: {consumers: ["group:loaders@example.com"]}}')
    assert "not a consumer" in stage.read().stderr
    assert stage.callers("Pull") == {stage.sandbox.operator}


def test_on_gcp_it_needs_the_subscriptions_id(make, as_on_gcp):
    stage = make()
    assert "--confirm orders-reader" in stage.read("--confirm", "orders", code=1).stderr
    assert not stage.callers("Pull")
    stage.read("--confirm", "orders-reader")


@pytest.mark.parametrize(
    "command", [("read", "--outdir", "out"), ("drain", "--confirm", "orders-reader"), ("replay", "--time", "1m")]
)
def test_nothing_touches_a_subscription_during_a_replace(make, command):
    stage = make("topic: {retention: 1d}")
    snapshots.ensure(stage.cloud, stage.subscription.journal, stage.subscription.path, {})
    assert "provisioner replace orders" in stage.run(*command, code=1).stderr
    assert not stage.callers("Pull") | stage.callers("Seek")


def test_a_lease_that_expires_before_the_ack_doubles_nothing(make, monkeypatch, short_leases):
    stage = make()
    causes = short_leases(stage)
    stage.publish(changes(30))
    store = Outdir.store

    def slow_once(self, messages):
        store(self, messages)
        if not causes:
            stage.sandbox.expire_leases(stage.project)

    monkeypatch.setattr(Outdir, "store", slow_once)
    ran = stage.read()
    assert causes == ["An ack failed"]
    assert "Skipped 30 messages" in ran.stdout
    assert files_in(stage.out) == by_file(changes(30))
    assert stage.unacked() == 0


def test_a_pull_whose_answer_was_lost_is_waited_out(make, short_leases):
    stage = make()
    causes = short_leases(stage)
    stage.publish(changes(30))
    stage.switch(fail=[{"method": "Pull", "applied": True, "count": 1}])
    stage.read()
    assert causes == ["A pull broke off"]
    assert files_in(stage.out) == by_file(changes(30))


def test_acks_that_never_succeed_end_the_run(make, short_leases):
    stage = make()
    short_leases(stage)
    stage.publish(changes(3))
    stage.switch(fail=[{"method": "Acknowledge", "status": "INVALID_ARGUMENT"}])
    assert "acks in a row" in stage.read(code=3).stderr
    assert files_in(stage.out) == by_file(changes(3))


def test_a_denied_ack_is_fatal_and_the_rerun_doubles_nothing(make, short_leases):
    stage = make()
    short_leases(stage)
    stage.publish(changes(9))
    stage.switch(fail=[{"method": "Acknowledge", "status": "PERMISSION_DENIED", "count": 1}])
    assert "FATAL" in stage.read(code=1).stderr
    assert counters(stage.read()) == (0, 0, 0)
    assert files_in(stage.out) == by_file(changes(9))
    assert stage.unacked() == 0


def test_a_second_read_on_the_folder_is_refused_and_a_signal_ends_the_first_cleanly(make):
    stage = make()
    stage.publish(changes(9))
    with subprocess.Popen([PROVISIONER, "read", "orders", "--outdir", "out"], stdout=subprocess.PIPE) as first:
        try:
            until_or_exit(first, lambda: stage.unacked() == 0)
            assert "Another `read`" in stage.read(code=1).stderr
        finally:
            first.send_signal(signal.SIGTERM)
        assert first.stdout.read().endswith(b"submitted=9, delivered=9, errors=0)\n")
    assert first.returncode == 0
    assert "did not finish" not in stage.read().stderr


def test_a_folder_serves_one_subscription(make):
    stage = make("subscriptions: {first: {}, second: {}}")
    stage.publish(changes(3))
    stage.read("--subscription", "first")
    assert "orders-first" in stage.read("--subscription", "second", code=1).stderr
    assert files_in(stage.out) == by_file(changes(3))


@pytest.mark.parametrize("args", [("--idle", "nan"), ("--idle", "-1"), ("--idle", "soon"), ("--outdir", "in.ckt")])
def test_bad_options_are_named(make, args):
    stage = make()
    stage.publish(changes(1))
    assert args[0] in stage.read(*args, code=2).stderr
    assert stage.unacked() == 1
