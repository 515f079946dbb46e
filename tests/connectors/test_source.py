"""A spec's `source` and `exclude_columns`, and what `config` prints for them without a database."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from provisioner import connectors, source
from provisioner.connectors.debezium.capture import field_name, identifier
from provisioner.connectors.debezium.source_url import parse_source
from provisioner.errors import BadInput
from tests import streams

pytestmark = pytest.mark.fast

# Nothing listens on the discard port.
URL = "postgresql://debezium@127.0.0.1:9/shop"


@pytest.fixture
def load(tmp_path):
    return lambda text: streams.write(tmp_path, f"connector: debezium\n{text}\n", project="acme-prod")


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("postgresql://u:hunter2@127.0.0.1/d", "must not hold a password"),
        ("postgresql://u@127.0.0.1/d?password=hunter2", "must not hold a password"),
        ("postgresql://u:hunter2/x@127.0.0.1/d", "host or port cannot be read"),
        ("mongodb+srv://u:hunter2@127.0.0.1/d", r"mongodb\+srv is not supported"),
        ("sqlserver://u@127.0.0.1/d", "sqlserver is not supported"),
        ("host=127.0.0.1 password=hunter2", "not a database's URL"),
        ("mysql://127.0.0.1/d", "needs a user"),
        ("postgresql://u%24%24@127.0.0.1/d", "cannot hold"),
        ("postgresql://u@127.0.0.1/d%0Aa=b", "cannot hold"),
        ("postgresql://u@127.0.0.1/d?slot=A-b", "slot must be"),
        ("mysql://u@127.0.0.1/d?slot=a", "only these options"),
    ],
)
def test_a_faulty_source_is_refused_without_showing_a_password(load, url, message):
    with pytest.raises(BadInput, match=message) as refusal:
        load(f"source: '{url}'")
    assert "hunter2" not in str(refusal.value)


@settings(derandomize=True, max_examples=200, database=None)
@given(st.lists(st.sampled_from([*"u@:/?#%=&[]. é", "%20", "%40", "5432", "::1", "slot=a", "u@h/d"]), max_size=8))
def test_any_url_is_refused_or_reads_back_the_same(pieces):
    try:
        url = parse_source("postgresql://" + "".join(pieces))
    except ValueError:
        return
    assert parse_source(str(url)) == url


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("exclude_columns: [staff.password]", "SCHEMA.TABLE.COLUMN"),
        ("tables: [public.orders]\nexclude_columns: [public.staff.password]", "public.staff is not in"),
    ],
)
def test_a_faulty_exclusion_is_refused(load, text, message):
    with pytest.raises(BadInput, match=message):
        load(text)


def test_with_a_source_the_settings_are_whole_and_name_the_password_by_its_variable(load):
    lines = connectors.printed_settings(load(f"source: {URL}?sslmode=require&slot=old\nexclude_columns: [a.b.c d]"))
    for setting in [
        "database.password=${DB_PASSWORD}",
        "database.port=9",
        "database.sslmode=require",
        "slot.name=old",
        "publication.name=orders",
        "publication.autocreate.mode=disabled",
        r"column.exclude.list=a[.]b[.]c\\x{20}d",
    ]:
        assert f"debezium.source.{setting}" in lines


@pytest.mark.parametrize(
    ("events", "added"),
    [
        ("envelope", r"""erasure: {filter: 'attributes.__op = "\"d\""'}"""),
        ("flat", """warehouse: {bigquery: {table: "acme-prod.cdc.{table}", columns: table_schema}}"""),
    ],
)
def test_a_new_consumer_changes_no_setting(load, events, added):
    before = f"events: {events}\ntables: [public.orders]\nsubscriptions:\n  reader: {{}}"
    assert connectors.printed_settings(load(before)) == connectors.printed_settings(load(f"{before}\n  {added}"))


def test_names_fit_every_database_and_stay_apart():
    assert identifier("Shop-EU.2") == "shop_eu_2"
    assert len(f"debezium_{identifier('a' * 100)}") == 32
    assert identifier("a" * 100) != identifier("a" * 99)
    assert [field_name(name) for name in ("Start Date", "2nd", "é", "a😀")] == ["Start_Date", "_2nd", "_", "a__"]


def test_a_report_says_when_the_database_was_not_checked(load):
    assert "no `source`" in source.check_source(load("")).coverage
    skipped = source.check_source(load(f"source: {URL}"), skip=True)
    assert skipped.findings == [] and "--no-source" in skipped.coverage
    (finding,) = source.check_source(load(f"source: {URL}")).findings
    assert (finding.rule, finding.status) == ("source-connection", "unknown")


def test_destroy_has_the_sql_that_drops_the_slot(load):
    assert source.cleanup_lines(load("")) == []
    assert "pg_drop_replication_slot" in source.cleanup_lines(load(f"source: {URL}"))[1]
