"""`cost --sample`. The files in samples/ are events from Debezium 3.6's engine, each with its key and attributes."""

import contextlib
import json
import random
from decimal import Decimal
from pathlib import Path

import pytest

from provisioner.cost.doubts import ESTIMATE
from provisioner.cost.model import PricedStream, TableLoad
from provisioner.cost.streams import override
from provisioner.cost.traffic import flows
from provisioner.errors import BadInput
from provisioner.source.workload.sample import measure_tables

pytestmark = pytest.mark.fast

SAMPLES = Path(__file__).with_name("samples")
RECORDS = [json.loads(line) for line in (SAMPLES / "envelope.jsonl").read_text().splitlines()]
BARE = "".join(f"{record['value']}\n" for record in RECORDS)


@pytest.fixture
def saved(tmp_path):
    def save(text, name="sample"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return save


def figures(tables):
    return {table.name: (table.changes_per_second, table.change_bytes) for table in tables}


def test_records_give_each_table_its_rate_and_size(saved):
    first, second = saved("I\ts\ta\t1\nI\ts\tb\t12345\n", "1.ckt"), saved("U\ts\ta\t123\n", "2.ckt")
    assert measure_tables([first, second, first], 4) == (
        TableLoad("s.a", Decimal("0.5"), Decimal(9), 10, measured_seconds=4),
        TableLoad("s.b", Decimal("0.25"), Decimal(12), 12, measured_seconds=4),
    )


@pytest.mark.parametrize(
    "text",
    [
        BARE,
        "\ufeff\r\n" + BARE.replace("\n", "\r\n\r\n"),
        # A tombstone, a heartbeat and a snapshot's read.
        'null\n{"ts_ms":1}\n' + RECORDS[0]["value"].replace('"op":"c"', '"op":"r"') + "\n" + BARE,
        "\n".join(json.dumps({"topic": "t", "key": record["key"], "payload": record["value"]}) for record in RECORDS),
        "\n".join(json.dumps({"key": record["key"], "value": json.loads(record["value"])}) for record in RECORDS),
    ],
    ids=["bare", "windows", "with what is no change", "kcat", "read"],
)
def test_debeziums_events_however_they_are_saved(saved, text):
    sizes = [Decimal(len(record["value"])) for record in RECORDS]
    assert figures(measure_tables([saved(text)], 2)) == {
        "public.carts": (1, (sizes[0] + sizes[3]) / 2),
        "public.orders": (1, (sizes[1] + sizes[2]) / 2),
        "public.audit_log": (0.5, sizes[4]),
    }


@pytest.mark.parametrize("events", ["envelope", "flat", "with-schema"])
def test_the_shape_and_the_key_are_read_too(events):
    carts, *others = measure_tables([SAMPLES / f"{events}.jsonl"], 1)
    assert (carts.name, carts.connector, carts.events, carts.has_key) == ("public.carts", "debezium", events, True)
    assert carts.key_bytes == (10 if events == "with-schema" else 63)
    assert [table.has_key for table in others] == ([] if events == "with-schema" else [True, False])


def test_flat_rows_that_name_no_table_are_their_files(saved):
    assert figures(measure_tables([saved('{"id":1,"__deleted":"false"}\n', "s.a.jsonl")], 1)) == {"s.a": (1, 28)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no line is a change"),
        ("table,changes_per_second\n", "no line is a change"),
        ('{"id": 1}\n', "no line is a change"),
        (BARE[:-20], "record 5 is not a whole JSON object"),
        ('{\n  "op": "c"\n}\n', "jq -c"),
        ("[" * 100_000, "jq -c"),
    ],
    ids=range(6),
)
def test_a_sample_without_whole_changes_is_refused(saved, text, message):
    with pytest.raises(BadInput, match=message):
        measure_tables([saved(text)], 60)


def test_any_json_gives_tables_or_a_message(saved):
    chance = random.Random(1)
    names = ["key", "value", "payload", "schema", "source", "op", "table", "db", "headers", "__deleted", "__op"]

    def anything(depth):
        if depth and chance.random() < 0.7:
            return {name: anything(depth - 1) for name in chance.sample(names, chance.randint(2, 5))}
        return chance.choice([None, 1, "c", "", "\ud800", ["__op", "c", 1]])

    read = []
    for _ in range(500):
        with contextlib.suppress(BadInput):
            read += measure_tables([saved(json.dumps(anything(3)))], 1)
    assert len(read) > 10
    assert all(table.name.isprintable() and table.change_bytes > 0 for table in read)


def test_a_sample_shows_exactly_which_changes_share_a_request(saved):
    def change(key, milliseconds, size):
        event = {"source": {"schema": "s", "table": "t", "ts_ms": milliseconds}, "op": "u", "after": ""}
        event["after"] = "x" * (size - len(json.dumps(event)))
        return json.dumps({"key": key, "value": json.dumps(event)}) + "\n"

    # Key a has two small changes in one batch and one in the next. Key b has one that needs no padding.
    changes = [("a", 0, 200), ("b", 10, 2000), ("a", 600, 200), ("a", 700, 200)]
    tables = measure_tables([saved("".join(change(*fields) for fields in changes))], 1)
    stream = override(PricedStream(), tables=tables)
    (flow,) = flows(stream, ESTIMATE)
    assert (flow.requests(), flow.billed(1)) == (3, 1000 + 1000 + 2000 + 1 + 37 + stream.attributes)
