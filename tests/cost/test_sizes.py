"""One tables file serves every shape of event, any excluded columns, and those who could not run `measure`."""

from dataclasses import replace
from decimal import Decimal

import pytest

from provisioner.cost.model import PricedStream, TableLoad
from provisioner.cost.streams import override
from provisioner.cost.tables import read_tables
from provisioner.errors import BadInput
from tests.cost.helpers import fit, forecast, stream

pytestmark = pytest.mark.fast

MEASURED = TableLoad(
    "s.staff",
    Decimal(100),
    Decimal(2500),
    largest_bytes=11_000_000,
    connector="debezium",
    events="envelope",
    envelope_bytes=Decimal(2500),
    flat_bytes=Decimal(1150),
    with_schema_bytes=Decimal(5000),
    row_copies=Decimal(2),
    column_bytes="id=10&pass+word=90&photo=900",
)


def sent(table=MEASURED, **fields):
    return override(PricedStream(), tables=(table,), **fields).tables[0]


@pytest.mark.parametrize(("events", "size"), [(None, 2500), ("flat", 1150), ("with-schema", 5000)])
def test_each_shape_has_its_measured_size(events, size):
    assert (sent(events=events).change_bytes, sent(events=events).rough_size) == (size, False)


def test_a_spec_that_names_no_events_sends_envelopes_whatever_the_file_shows():
    flat = replace(MEASURED, events="flat", change_bytes=MEASURED.flat_bytes)
    assert (sent(flat).change_bytes, sent(flat, connector="debezium").change_bytes) == (1150, 2500)


def test_a_shape_that_was_not_measured_is_rough():
    older = sent(replace(MEASURED, flat_bytes=None, change_bytes=Decimal(600)), events="flat")
    assert older.rough_size
    assert 150 < older.change_bytes < 350


def test_measured_sizes_choose_their_connector_and_suit_no_other():
    assert override(PricedStream(), tables=(MEASURED,)).keyed_by_row
    with pytest.raises(BadInput, match="measured for debezium, and would be wrong for wirekite"):
        sent(connector="wirekite")
    with pytest.raises(BadInput, match="Only debezium sends flat events"):
        stream(1, connector="wirekite", events="flat")


def test_an_excluded_column_leaves_every_copy_of_the_row():
    password = {"s.staff": ["pass word"]}
    assert sent(excluded_columns=password).change_bytes == 2500 - 2 * 90
    assert sent(excluded_columns=password, events="flat").change_bytes == 1150 - 90
    assert sent(excluded_columns={"s.other": ["photo"]}) == MEASURED


@pytest.mark.parametrize(("column", "status"), [("photo", "pass"), ("pass word", "fail")])
def test_excluding_the_large_column_makes_a_change_fit(column, status):
    priced = override(PricedStream(), tables=(MEASURED,), excluded_columns={"s.staff": [column]})
    assert [finding.status for finding in fit(priced) if finding.rule == "message-size"] == [status]


def test_a_file_without_column_sizes_says_that_it_prices_excluded_columns():
    tables = (replace(MEASURED, column_bytes=""),)
    findings = fit(override(PricedStream(), tables=tables, excluded_columns={"s.staff": ["photo"]}))
    assert any("excluded columns are priced" in finding.message for finding in findings)


def test_a_rows_size_gets_the_connectors_envelope(tmp_path):
    (tmp_path / "t.csv").write_text("TABLE_NAME,CHANGES_PER_DAY,ROW_BYTES,rows\ndbo.a,8640000,190,70\ndbo.b,0,NULL,0\n")
    busy, _ = tables = read_tables(tmp_path / "t.csv")
    debezium = override(PricedStream(), tables=tables, connector="debezium")
    assert (busy.changes_per_second, debezium.undersized) == (100, [])
    # Debezium's real events for sysbench's rows of 190 B weigh 670 B for an insert, and 902 B for MySQL's update.
    assert debezium.average_change == pytest.approx(670, abs=40)
    assert debezium.largest_single > 902
    assert 190 < sent(busy, connector="wirekite").change_bytes < 230
    assert forecast(debezium).first_snapshot is not None
