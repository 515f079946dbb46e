import os
import random
import signal
import subprocess
import tracemalloc
from collections import defaultdict

import pytest

from provisioner.errors import CannotFinish
from provisioner.stream import publish
from provisioner.stream.publisher import MAX_DATA_BYTES
from provisioner.stream.reader import Reader
from tests import streams
from tests.stream.stage import by_file, changes, counters, files_in
from tests.support import PROVISIONER, Ran, until_or_exit


def test_a_message_is_one_tables_batch_at_the_specs_size_sent_as_the_account(make):
    stage = make("workload: {changes_per_second: 10, change_bytes: 100, batch_size: 4}")
    records = changes(10, tables=2)
    ran = stage.publish(records)
    assert counters(ran) == (10, 10, 0)
    assert "sandbox" in ran.stdout
    assert stage.callers("Publish") == {stage.migration.account.member}
    got = {(delivery.key, delivery.data) for delivery in Reader(stage.cloud, stage.subscription.path).pull(30)}
    assert got == {
        ("shop.t0", b"\n".join(records[0:8:2])),
        ("shop.t0", records[8]),
        ("shop.t1", b"\n".join(records[1:8:2])),
        ("shop.t1", records[9]),
    }


def test_order_survives_retries(make):
    stage = make()
    stage.switch(fail=[{"method": "Publish", "rate": 0.4, "count": 6}], seed=1)
    records = changes(6000)
    ran = stage.publish(records)
    assert counters(ran) == (6000, 6000, 0)
    assert "sent again" in ran.stdout
    stage.read()
    assert files_in(stage.out) == by_file(records)


def test_the_copy_that_a_lost_answer_leaves_is_dropped_and_a_replay_is_not(make):
    stage = make("topic: {retention: 1d}")
    stage.switch(fail=[{"method": "Publish", "applied": True, "count": 1}])
    records = changes(5, tables=1)
    stage.publish(records)
    assert stage.unacked() > 5
    stage.read()
    assert files_in(stage.out) == by_file(records)
    stage.run("replay", "--time", "1h")
    stage.read()
    assert files_in(stage.out) == by_file(records * 2)


@pytest.mark.parametrize("breakage", ["delete_subscription", "detach_subscription"])
def test_nothing_is_published_while_a_subscription_would_miss_it(make, monkeypatch, breakage):
    monkeypatch.setattr(publish, "_LISTING_SECONDS", 0)
    stage = make("subscriptions: {reader: {}, audit: {}}")
    client = stage.cloud.subscriber if breakage == "delete_subscription" else stage.cloud.publisher
    stage.cloud.call(getattr(client, breakage), subscription=stage.migration.subscription("audit").path)
    assert "orders-audit" in stage.publish(changes(2), code=1).stderr
    assert not stage.callers("Publish")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_still_gets_the_counters(make, number):
    stage = make()
    stage.switch(fail=[{"method": "Publish"}])
    (stage.folder / "in.ckt").write_bytes(changes(1)[0])
    with subprocess.Popen([PROVISIONER, "publish", "orders", "in.ckt"], stdout=subprocess.PIPE, text=True) as process:
        until_or_exit(process, lambda: stage.callers("Publish"))
        process.send_signal(number)
        assert counters(Ran(0, process.stdout.read(), "")) == (1, 0, 1)
    assert process.returncode == 3


def test_the_largest_record_goes_through_and_large_batches_are_split(make):
    stage = make()
    head = b"I\t" + b"s" * 900 + b"\tt\t"
    records = [head.ljust(MAX_DATA_BYTES, b"x"), *(head + bytes([65 + n]) * 4_000_000 for n in range(3))]
    assert "in 3 messages" in stage.publish(records, "--batch-size", 100).stdout
    stage.read()
    assert list(files_in(stage.out).values()) == [b"\n".join(records) + b"\n"]


def test_a_refused_publish_stops_with_true_counters(make):
    stage = make()
    stage.switch(fail=[{"method": "Publish", "status": "PERMISSION_DENIED", "skip": 2, "count": 1}])
    records = changes(5000, tables=1)
    ran = stage.publish(records, code=1)
    submitted, delivered, errors = counters(ran)
    assert "FATAL: QUEUE delivery failed" in ran.stderr
    assert delivered == stage.unacked() > 0
    assert errors == submitted - delivered > 0
    assert f"{5000 - submitted:,} were not sent" in ran.stdout
    stage.read()
    assert files_in(stage.out) == by_file(records[:delivered])


def test_a_schema_rejection_gives_googles_reason(make, tmp_path):
    (tmp_path / "migrations").mkdir()
    (tmp_path / "migrations/row.avsc").write_text('{"type": "record", "name": "Row", "fields": []}')
    ran = make("topic: {schema: {type: avro, file: row.avsc}}").publish(changes(1), code=1)
    assert counters(ran) == (1, 0, 1)
    assert "schema" in ran.stderr


@pytest.mark.parametrize("fault", [{"stall_publishes": True}, {"fail": [{"method": "Publish"}]}])
def test_a_stalled_broker_trips_the_watchdog(make, fault):
    stage = make()
    stage.switch(**fault)
    ran = stage.publish(changes(3), "--stall", 1, code=3)
    assert "FATAL: QUEUE stall detected" in ran.stderr
    assert counters(ran) == (3, 0, 3)


@pytest.mark.parametrize(
    ("second", "message"),
    [("absent.ckt", "No such file"), ("in.ckt", "same file"), ("pipe", "not a regular"), ("big.ckt", "record 2 has")],
)
def test_a_bad_file_stops_the_run_before_anything_is_sent(make, tmp_path, second, message):
    stage = make()
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "big.ckt").write_bytes(b"a\n" + b"x" * (MAX_DATA_BYTES + 1))
    assert message in stage.publish(changes(5), second, code=2).stderr
    assert stage.unacked() == 0


@pytest.mark.parametrize("later", [b"a\n", b"a\nb\nc\n"])
def test_a_file_that_changes_after_its_check_is_noticed(tmp_path, later):
    path = tmp_path / "in.ckt"
    path.write_bytes(b"a\nb\n")
    checked = publish.check([path])
    path.write_bytes(later)
    with pytest.raises(CannotFinish, match="changed while"):
        list(publish.records_of(checked))


def test_without_viewer_it_fails_as_wirekite_does(make):
    stage = make()
    streams.revoke(
        stage.cloud, "topic", stage.migration.topics[0].path, "roles/pubsub.viewer", stage.migration.account.member
    )
    assert "exists check: permission denied" in stage.publish(changes(1), code=1).stderr


def test_an_account_that_we_cannot_become_is_not_replaced_by_the_operator(make):
    stage = make()
    stage.switch(fail=[{"method": "GenerateAccessToken", "status": "PERMISSION_DENIED"}])
    assert "impersonators" in stage.publish(changes(1), code=3).stderr
    assert stage.unacked() == 0


def test_opting_out_of_impersonation_uses_the_operator_and_says_so(make):
    stage = make("impersonators: []")
    assert "your own credentials" in stage.publish(changes(1)).stderr
    assert stage.callers("Publish") == {stage.sandbox.operator}


def test_on_gcp_it_asks_first(make, as_on_gcp):
    stage = make()
    assert "--yes" in stage.publish(changes(2), code=1).stderr
    assert stage.unacked() == 0
    stage.publish(changes(2), "--yes")
    assert stage.unacked() == 2


@pytest.mark.parametrize("seed", range(20))
def test_batches_keep_each_keys_order_within_every_limit(monkeypatch, seed):
    monkeypatch.setattr(publish, "MAX_DATA_BYTES", 100)
    monkeypatch.setattr(publish, "_BUFFERED_BYTES", 4000)
    chance = random.Random(seed)
    size = chance.randint(1, 12)
    records = [(str(chance.randrange(seed + 1)), chance.randbytes(chance.choice([1, 9, 49, 100]))) for _ in range(500)]
    wanted, got = defaultdict(list), defaultdict(list)
    for key, record in records:
        wanted[key].append(record)
    for key, batch in publish.batches(records, size):
        assert 1 <= len(batch) <= size and len(b"\n".join(batch)) <= 100
        got[key] += batch
    assert got == wanted


def test_memory_is_bounded_with_very_many_tables(monkeypatch):
    monkeypatch.setattr(publish, "_BUFFERED_BYTES", 500_000)
    tracemalloc.start()
    try:
        count = sum(1 for _ in publish.batches(((f"s.t{n}", b"%200d" % n) for n in range(30_000)), 100))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert count == 30_000
    assert peak < 1_000_000
