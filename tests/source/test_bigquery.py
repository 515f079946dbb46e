"""The printed tables and views, in cases that `make interop` does not bring about with a real database."""

import json

import duckdb
import pytest

from provisioner.connectors.debezium.capture import Capture
from provisioner.connectors.debezium.source_url import parse_source
from provisioner.errors import BadInput
from provisioner.source import bigquery
from provisioner.source.tables import Form, SourceColumn, SourceTable
from tests.interop.bigquery import Warehouse

pytestmark = pytest.mark.fast

CAPTURE = Capture("shop", parse_source("mysql://debezium@127.0.0.1/shop"), is_flat=True)
DOCUMENT = SourceColumn("doc", "json", Form.TEXT)


def export(*columns, name="log"):
    return bigquery.Export(CAPTURE, SourceTable("shop", name, list(columns)), f"p.cdc.{name}", False, list(columns))


def keyless_rows(*changes):
    """Each change is its operation, its time in the source, its position in the log, and its value."""
    warehouse = Warehouse()
    warehouse.run(bigquery.script([export(DOCUMENT)], "us-central1"))
    for sent, (operation, time, position, value) in enumerate(changes, 1):
        row = {"doc": value, "__op": operation, "__ts_ns": sent, "__source_ts_ms": time, "__position": position}
        warehouse.write("log", json.dumps(row))
    return [json.loads(value) for (value,) in warehouse.rows("log_current")]


def test_a_second_snapshot_replaces_the_first_in_a_table_with_no_key():
    assert keyless_rows(("r", 1, 5, "1"), ("c", 2, 6, "1"), ("r", 3, 7, "1"), ("r", 3, 7, "1")) == [1, 1]


def test_a_delete_matches_its_row_however_mysql_spaces_the_json():
    assert keyless_rows(("r", 1, 5, '{"a": 1}'), ("r", 1, 5, "2"), ("d", 2, 6, '{"a":1}')) == [2]


def test_a_view_fails_rather_than_guess_which_row_was_updated():
    with pytest.raises(duckdb.Error, match="the table has no key"):
        keyless_rows(("c", 1, 5, "1"), ("u", 2, 6, "2"))


def test_a_column_that_cannot_be_carried_is_named_and_left_out():
    odd = export(
        DOCUMENT,
        SourceColumn("_PARTITION_day", "date", Form.DATE),
        SourceColumn("a\nb", "pair", None, caveat="it is unknown"),
    )
    assert [sentence.split(" cannot")[0] for sentence in bigquery.uncarried([odd])] == [
        "shop.log._PARTITION_day",
        "shop.log.a\\nb",
    ]
    warehouse = Warehouse()
    warehouse.run(bigquery.script([odd], "us-central1"))
    assert [field["name"] for field in warehouse.schema("log_current")["fields"]] == ["doc"]


@pytest.mark.parametrize(
    ("exports", "message"),
    [
        ([export(DOCUMENT, SourceColumn("Doc", "text", Form.TEXT))], "would have one name"),
        ([export(SourceColumn("__op", "text", Form.TEXT))], "Debezium's __op"),
        ([export(DOCUMENT), export(DOCUMENT, name="log_current")], "its view would have the name"),
    ],
)
def test_names_that_clash_are_refused(exports, message):
    with pytest.raises(BadInput, match=message):
        bigquery.script(exports, "us-central1")
