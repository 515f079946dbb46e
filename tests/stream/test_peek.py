import signal
import subprocess

import pytest

from provisioner.stream import peek
from pubsub_policies.units import DAY, HOUR
from tests.stream.stage import changes
from tests.support import PROVISIONER, until_or_exit


def throwaways(stage):
    project = f"projects/{stage.project}"
    every = [
        *stage.cloud.subscriber.list_subscriptions(project=project),
        *stage.cloud.subscriber.list_snapshots(project=project),
    ]
    return [resource.name for resource in every if "provisioner-peek" in resource.name]


def touched(stage):
    calls = stage.sandbox.calls(stage.project)
    return {call["method"] for call in calls if call["resource"] == stage.subscription.path} & {
        "Pull",
        "Seek",
        "Acknowledge",
    }


def test_the_oldest_are_shown_and_nothing_is_taken_or_left(make):
    stage = make()
    assert "no messages are waiting" in stage.run("peek").stdout
    for number in range(6):
        stage.send((b"I\tshop\tt%d\t%d" % (number % 2, number), f"key-{number % 2}", {"n": str(number)}))
        stage.advance(HOUR)
    (found,) = stage.run("peek", "--limit", 3, "--format", "json").json["subscriptions"]
    assert (found["waiting"], found["complete"]) == (6, True)
    assert [
        (shown["table"], shown["key"], shown["attributes"], round(shown["age_seconds"] / HOUR))
        for shown in found["messages"]
    ] == [
        ("shop.t0", "key-0", {"n": "0"}, 6),
        ("shop.t1", "key-1", {"n": "1"}, 5),
        ("shop.t0", "key-0", {"n": "2"}, 4),
    ]
    assert stage.sandbox.backlog(stage.subscription.path) == {"unacked": 6, "leased": 0, "delivered": 0}
    assert not touched(stage) and not throwaways(stage)


def test_a_message_cannot_drive_the_terminal(make):
    stage = make()
    stage.send((b"\x1b[2J\r\nFAIL\xff" + b"x" * 5000, "\x1b]0;title\x07\n", {"a\x1b": "\u202e\n"}))
    lines = stage.run("peek").stdout.split("\n")
    assert all(line.isprintable() and len(line) < 500 and not line.startswith("FAIL") for line in lines)
    assert any("\\x1b[2J" in line for line in lines)


def test_a_filtered_consumer_is_shown_only_what_it_would_get(make):
    stage = make("""subscriptions: {reader: {filter: 'attributes.op = "d"'}}""")
    stage.send((b"gone", "k", {"op": "d"}), (b"new", "k", {"op": "c"}))
    assert [shown["data"] for shown in stage.run("peek", "--format", "json").json["subscriptions"][0]["messages"]] == [
        "gone"
    ]


def test_a_filtered_snapshot_that_holds_no_match_is_an_empty_backlog(make):
    stage = make("""subscriptions: {reader: {filter: 'attributes.op = "d"'}}""")
    stage.switch(loose_snapshots=True)
    stage.send((b"new", "k", {"op": "c"}))
    assert "no messages are waiting" in stage.run("peek").stdout
    assert stage.callers("Pull"), "the snapshot should have looked like a backlog"


def test_dead_letters_are_shown_with_every_row_that_they_affect(make):
    stage = make("tables: [shop.a, shop.b]\nsubscriptions: {reader: {dead_letter: {}}}")
    stage.send((b'{"op": "d"}', '{"id":1}', {}), (b"{}", '{"id":2}', {}), (b"{}", '{"id":2}', {}), topic=1)
    stage.dead_letter(stage.migration.subscriptions[1])
    assert "--table" in stage.run("peek", code=2).stderr
    assert "3 dead letters waiting" in stage.run("peek", "--table", "shop.b").stdout
    shown = stage.run("peek", "--subscription", "reader-dead-letter", "--limit", 1).stdout.splitlines()
    assert any("old  delete  table shop.b" in line for line in shown)
    assert [line.split() for line in shown if line.startswith("shop.")] == [
        ["shop.b", '{"id":1}', "1"],
        ["shop.b", '{"id":2}', "2"],
    ]


def test_a_backlog_too_large_to_look_through_says_so(make, monkeypatch):
    monkeypatch.setattr(peek, "MOST_MESSAGES", 10)
    stage = make()
    stage.publish(changes(20))
    assert "at least" in stage.run("peek").stdout


def test_a_backlog_too_old_to_copy_names_the_cause(make):
    stage = make("subscriptions: {reader: {retention: 14d}}")
    stage.publish(changes(1))
    stage.advance(8 * DAY)
    assert "`read` takes" in stage.run("peek", code=1).stderr


@pytest.mark.parametrize(("number", "left"), [(signal.SIGTERM, 0), (signal.SIGKILL, 2)])
def test_a_killed_peek_leaves_the_backlog_untouched_and_is_swept_up_later(make, number, left):
    stage = make()
    stage.publish(changes(5))
    stage.switch(fail=[{"method": "Pull"}])
    with subprocess.Popen([PROVISIONER, "peek", "orders"], stderr=subprocess.DEVNULL) as process:
        until_or_exit(process, lambda: stage.callers("Pull"))
        process.send_signal(number)
    stage.switch(fail=None)
    stage.run("peek")
    assert len(throwaways(stage)) == left
    stage.advance(HOUR + 1)
    stage.run("peek")
    assert not throwaways(stage) and not touched(stage) and stage.unacked() == 5
