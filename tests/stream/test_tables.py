"""Debezium's events, and streams with a topic for each table."""

import base64
import json
from functools import partialmethod

import pytest

from provisioner.stream import read
from provisioner.stream.reader import Reader
from tests.stream.stage import by_file, changes, files_in
from tests.stream.test_backlog import undo

TABLES = "tables: [shop.t0, shop.t1, shop.t2]\n"


def event(shape, table, shared_topic):
    """Its data, key and attributes, in the shape that Debezium 3.6 gives them."""
    row, key = {"id": 201}, {"id": 201}
    if shared_topic:
        key["__dbz__physicalTableIdentifier"] = f"db.shop.{table}"
    envelope = {"before": None, "after": row, "source": {"db": "db", "schema": "shop", "table": table}, "op": "c"}
    value = {"envelope": envelope, "with-schema": {"schema": {}, "payload": envelope}, "flat": row}[shape]
    attributes = {"__op": '"c"', "__table": f'"{table}"'} if shape == "flat" else {}
    return json.dumps(value).encode(), json.dumps(key), attributes


def unacked_by_table(stage):
    return [stage.sandbox.backlog(subscription.path)["unacked"] for subscription in stage.migration.subscriptions]


def lines_in(folder):
    return {name: list(map(json.loads, data.splitlines())) for name, data in files_in(folder).items()}


@pytest.mark.parametrize("shape", ["envelope", "flat", "with-schema"])
@pytest.mark.parametrize("layout", ["", TABLES])
def test_events_go_to_a_file_for_each_table_with_their_keys_and_attributes(make, layout, shape):
    stage = make(f"{layout}connector: debezium\nevents: {shape}")
    expected = {}
    for number, table in enumerate(["t0", "t1"]):
        data, key, attributes = message = event(shape, table, shared_topic=not layout)
        stage.send(message, message, topic=number if layout else 0)
        expected[f"shop.{table}.jsonl"] = [
            {"key": json.loads(key), "attributes": attributes, "value": json.loads(data)}
        ] * 2
    stage.read()
    assert lines_in(stage.out) == expected


def test_a_spec_that_names_no_connector_gets_the_same_files(make):
    stage = make()
    stage.send(event("envelope", "t0", shared_topic=True))
    stage.read()
    assert list(files_in(stage.out)) == ["shop.t0.jsonl"]


def test_no_digit_or_byte_of_an_event_is_lost(make):
    stage = make("connector: debezium")
    stage.send((b'{\n\t"a":\t0.10000000000000000001,\t"b":\t1e999}', "default", {}), (b"\xff\nNaN", "default", {}))
    stage.read()
    first, second = files_in(stage.out)["_unkeyed.jsonl"].splitlines()
    assert b"0.10000000000000000001" in first and json.loads(first)["key"] == "default"
    assert base64.b64decode(json.loads(second)["base64"]) == b"\xff\nNaN"


def test_records_go_to_their_tables_topics_and_are_read_one_table_or_all(make):
    stage = make(TABLES)
    assert "to 3 topics" in stage.publish(changes(9)).stdout
    assert unacked_by_table(stage) == [3, 3, 3]
    stage.read("--table", "t1")
    assert list(files_in(stage.out)) == ["shop.t1.ckt"]
    stage.read()
    assert files_in(stage.out) == by_file(changes(9))


def test_a_busy_table_keeps_its_turn_for_a_while_and_starves_no_other(make, monkeypatch):
    stage = make(TABLES)
    stage.publish(changes(12))
    monkeypatch.setattr(read, "_AT_ONCE", 1)
    monkeypatch.setattr(read, "_PULLS_IN_A_TURN", 3)
    monkeypatch.setattr(Reader, "pull", partialmethod(Reader.pull, most=1))
    stage.read()
    acked = [call["resource"][-1] for call in stage.sandbox.calls(stage.project) if call["method"] == "Acknowledge"]
    assert "".join(acked) == "000111222012"


def test_a_record_of_an_unlisted_table_stops_the_run_unless_a_table_is_chosen(make):
    stage = make(TABLES)
    assert "shop.t3" in stage.publish(changes(4, tables=4), code=2).stderr
    assert not stage.callers("Publish")
    stage.publish(changes(4, tables=4), "--table", "shop.t0")
    assert stage.unacked() == 4


@pytest.mark.soak
def test_everything_works_with_googles_delays_and_quirks(make):
    stage = make(TABLES)
    stage.switch(like_google=True)
    stage.publish(changes(30))
    assert "10 messages waiting" in stage.run("peek", "--table", "t0").stdout
    undo(stage, stage.run("drain", "--table", "t0", "--confirm", stage.subscription.name))
    stage.read()
    assert files_in(stage.out) == by_file(changes(30))


def test_a_drain_takes_one_table_and_its_undo_names_it(make):
    stage = make(TABLES)
    stage.publish(changes(9))
    assert "--table" in stage.run("drain", code=2).stderr
    drained = stage.run("drain", "--table", "shop.t0", "--confirm", stage.subscription.name)
    assert unacked_by_table(stage) == [0, 3, 3]
    undo(stage, drained)
    assert stage.unacked() == 3
