"""`measure` on a real PostgreSQL, as a user with only the grants that the manual gives."""

import itertools
import json
import signal
from dataclasses import replace

import pytest

from provisioner.cost.model import PricedStream
from provisioner.cost.streams import override
from provisioner.cost.tables import read_tables
from provisioner.errors import BadInput, CannotFinish
from provisioner.source.connection import QueryFailed
from provisioner.source.workload import output
from provisioner.source.workload.database import connect
from provisioner.source.workload.model import Name
from tests import databases
from tests.source.workload.helpers import as_meter, least_grants, measured, measuring, query_for_a_dba, schema, settle

pytestmark = pytest.mark.xdist_group("postgresql")

_numbers = itertools.count()
CUT = "select pg_terminate_backend(pid, 5000) from pg_stat_activity where usename = 'meter';"
NOISE = "(select string_agg(md5(random()::text || n || g), '') from generate_series(1, 300) g)"


@pytest.fixture(scope="module")
def server():
    with databases.postgresql(autovacuum="off") as database:
        database.run(least_grants("postgresql"))
        yield database


@pytest.fixture
def with_tables(server):
    def create(statements):
        database = server.create(f"shop{next(_numbers)}")
        database.run(f"{statements};{least_grants('postgresql').partition(';')[2]}")
        settle(database)
        return database

    return create


def rows_of(table, count, values="n"):
    return f"insert into {table} select {values} from generate_series(1, {count}) n;"


def test_from_a_database_to_a_forecast(with_tables, cli):
    setup, load = schema("shop.postgresql")
    database = with_tables(setup)
    url = f"postgresql://meter@{database.host}:{database.port}/{database.name}"
    with measuring(url, cli.folder / "my tables.csv", env={"PGPASSWORD": "choose-one"}) as run:
        database.run(load(20))
        settle(database)
        rows = run.interrupt()
    rates = {name.removeprefix("public."): float(row["changes_per_second"]) for name, row in rows.items()}
    assert [round(20 * rates[name] / rates["payments"]) for name in ("order_lines", "carts", "reviews")] == [60, 40, 2]
    # About what Debezium's own events for these rows weigh.
    assert float(rows["public.audit_log"]["change_bytes"]) == pytest.approx(580, rel=0.05)
    assert float(rows["public.orders"]["change_bytes"]) == pytest.approx(620, rel=0.05)
    assert [name for name, row in rows.items() if row["has_key"] == "no"] == ["public.audit_log"]
    assert "may have missed the peak" in run.stdout
    assert "A rough size for public.carts: the sample found no row" in run.stdout
    assert run.stdout.endswith("provisioner cost --tables 'my tables.csv' --connector debezium\n")
    assert [name for name, row in rows.items() if row["rough_size"] == "yes"] == ["public.carts"]
    assert int(rows["public.carts"]["largest_bytes"]) > 2000
    assert "measured for only" in cli("cost", "--tables", "my tables.csv", "--format", "json").json["answer"]


def test_the_window_ends_by_itself_or_when_the_process_is_told_to(with_tables, tmp_path):
    database = with_tables("create table t (id int primary key)")
    url = as_meter(database).url
    with (
        measuring(url, tmp_path / "a.csv", over="1s") as timed,
        measuring(url, tmp_path / "b.csv") as stopped,
        measuring(url, tmp_path / "c.csv") as hung_up,
    ):
        assert timed.finish()["public.t"]["changes_per_second"] == "0"
        assert "No table changed" in timed.stdout
        assert stopped.finish(stop=signal.SIGTERM).keys() == {"public.t"}
        assert hung_up.finish(stop=signal.SIGHUP).keys() == {"public.t"}


def test_partitions_count_towards_their_table_even_when_one_is_dropped(with_tables):
    database = with_tables(
        "create table t (id int primary key) partition by range (id); create unlogged table scratch (id int);"
        "create table low partition of t for values from (0) to (50); create table rest partition of t default;"
    )
    tables = measured(database, rows_of("t", 80) + rows_of("scratch", 5), "drop table low; delete from t").tables
    assert {name: table.counts[:3] for name, table in tables.items()} == {"t": (111, 0, 31)}


def test_a_reset_interval_is_left_out_even_if_the_counter_catches_up(with_tables):
    database = with_tables("create table t (id int)")
    result = measured(database, rows_of("t", 10), "select pg_stat_reset();" + rows_of("t", 500), rows_of("t", 7))
    assert result.tables["t"].counts.changes == 17
    assert "counters were reset" in result.text
    with pytest.raises(CannotFinish, match="counters were reset"):
        measured(database, "select pg_stat_reset()")


def test_the_time_in_which_counting_was_off_is_left_out(with_tables):
    database = with_tables("create table t (id int)")
    switch = f"alter database {database.name} set track_counts = {{}};{CUT}"
    result = measured(database, switch.format("off"), switch.format("on") + rows_of("t", 9), rows_of("t", 4))
    assert result.tables["t"].counts.changes == 4
    assert "was left out" in result.text


def test_a_lost_connection_loses_no_count(with_tables):
    database = with_tables("create table t (id int)")
    assert measured(database, rows_of("t", 10) + CUT, rows_of("t", 5)).tables["t"].counts.changes == 15


def test_the_rates_outlive_a_server_that_goes_away(with_tables):
    database = with_tables("create table t (id int)")
    result = measured(database, rows_of("t", 10), f"alter database {database.name} connection limit 0;{CUT}")
    assert (result.tables["t"].counts.changes, result.tables["t"].sizes) == (10, None)
    assert "The window ended early" in result.text
    assert "No size for public.t: the connection was lost" in result.text


def test_a_table_that_cannot_be_read_has_a_cause_and_no_size(with_tables, tmp_path):
    database = with_tables("".join(f"create table {name} (id int);" for name in ("closed", "hidden", "locked", "gone")))
    database.run("revoke select on closed from meter; alter table hidden enable row level security")
    load = "".join(rows_of(name, 3) for name in ("closed", "hidden", "locked", "gone"))
    with database.connect() as holder:
        holder.execute("begin")
        result = measured(database, load, "drop table gone", lambda: holder.execute("lock locked"))
    assert "No size for public.closed: this user lacks SELECT" in result.text
    assert "No size for public.hidden: query would be affected by row-level security" in result.text
    assert "No size for public.locked: canceling statement due to lock timeout" in result.text
    assert "dropped or renamed during the window: public.gone" in result.text
    assert not output.is_complete(result.result)
    (tmp_path / "t.csv").write_text(output.as_csv(result.result))
    with pytest.raises(BadInput, match=r"change_bytes: public.closed has no figure \(this user lacks SELECT"):
        read_tables(tmp_path / "t.csv")


def test_an_out_of_line_value_counts_wherever_the_connector_sends_it(with_tables):
    names = ("untouched", "rewritten", "whole")
    database = with_tables(
        "".join(f"create table {table_name} (n int primary key, v int, body text);" for table_name in names)
        + "".join(rows_of(table_name, 20, f"n, 0, {NOISE}") for table_name in names)
        + "alter table whole replica identity full"
    )
    load = f"update untouched set v = 1; update whole set v = 1; update rewritten set body = {NOISE}"
    sizes = [measured(database, load, connector=name).tables for name in ("debezium", "wirekite")]
    assert [sizes[0][name].sizes.change for name in names] == pytest.approx([10_100, 10_100, 19_700], rel=0.05)
    assert [sizes[1][name].sizes.change for name in names] == pytest.approx([25, 9_625, 19_230], rel=0.05)


def test_an_update_is_sized_with_the_old_row_where_the_set_up_will_log_it(with_tables):
    # Debezium cannot read an unchanged array back, so `config --for database` gives that table a full identity.
    tag_types = {"plain": "text", "unprepared": "text[]", "prepared": "text[]"}
    database = with_tables(
        "".join(f"create table {name} (n int primary key, body text, tags {kind});" for name, kind in tag_types.items())
        + "".join(rows_of(name, 20, "n, repeat('x', 1000), null") for name in tag_types)
        + "alter table prepared replica identity full"
    )
    load = "".join(f"update {name} set tags = null;" for name in tag_types)
    tables = measured(database, load).tables
    assert [tables[name].sizes.change for name in tag_types] == pytest.approx([1500, 2520, 2520], rel=0.05)
    tables = measured(database, load, connector="wirekite").tables
    assert [tables[name].sizes.change for name in tag_types] == pytest.approx([1020, 1020, 2020], rel=0.05)


def test_a_large_table_is_sampled_and_its_new_rows_are_found(with_tables):
    database = with_tables(
        "create table t (id int, note text) with (fillfactor = 10);" + rows_of("t", 60_000, "n, 'old'")
    )
    read = "select seq_tup_read from pg_stat_user_tables"
    sizes = measured(database, rows_of("t", 30, "n, repeat('new', 300)"), connector="wirekite").tables["t"].sizes
    assert sizes.change == pytest.approx(915, abs=5)
    assert sizes.snapshot_row < 30
    settle(database, "meter")
    assert 0 < database.run(read)[0][0] < 20_000


def test_keys_that_pub_sub_would_refuse_and_rollbacks_are_reported(with_tables):
    database = with_tables(
        "create table long (url text primary key); create table open (url text primary key);"
        "create table short (code varchar(40) primary key); create table none (id int)"
    )
    load = rows_of("long", 1, "repeat('u', 1000)") + "".join(
        rows_of(table_name, 1) for table_name in ("open", "short", "none")
    )
    text = measured(database, load + "delete from none", "begin; insert into none values (1); rollback").text
    assert "Some rows of public.long have a key over" in text
    assert "The key columns of public.open allow" in text
    assert "changes to public.none share one ordering key" in text
    assert "Rows of public.none are updated or deleted, and have no key" in text
    assert "50% of this server's writing transactions were rolled back" in text


def test_odd_names_types_and_widths_are_measured(with_tables, tmp_path):
    table = '"=a.b"."x""; drop %s {0}\n"'
    wide = ", ".join(f"c{n} text" for n in range(1500))
    database = with_tables(
        f"""create schema "=a.b"; create schema "#b"; create table "#b"."wide " ({wide});
        create type pair as (a int, b int);
        create table {table} ("é""%" numeric, b numeric(4, -2), c pair, d bit(3), e float8, ctid_ text, s int[]);
        grant usage on schema "=a.b", "#b" to meter; grant select on {table}, "#b"."wide " to meter"""
    )
    load = f"""insert into {table} values ('NaN', 100, (1, 2), '101', 'Infinity', '', '{{}}'),
        ('Infinity', 0, null, null, 0, null, null),
        (1e400, null, null, null, null, null, null); insert into "#b"."wide " values ('a')"""
    (tmp_path / "t.csv").write_text(output.as_csv(measured(database, load).result))
    assert [table.name for table in read_tables(tmp_path / "t.csv")] == ['"=a.b"."x"; drop %s {0}\\n"', '#b."wide "']


def test_only_totals_come_back_and_nothing_can_be_written(with_tables):
    database = with_tables("create table t (secret text primary key); insert into t values ('4111-1111')")
    with connect(database.url) as source:
        source.describe()
        sample = source.sample(Name("public", "t"), 100, 100, encoding="json")
        assert sample.stored[:2] == (1, len(json.dumps("4111-1111")))
        with pytest.raises(QueryFailed, match="read-only"):
            source._query("delete from public.t returning 1")
        with pytest.raises(QueryFailed, match="statement timeout"):
            source._query("select pg_sleep(5)", 0.05)
        with pytest.raises(QueryFailed, match=r"^the server could not convert one of its values \(SQLSTATE 22P02\)$"):
            source._query("select secret::int from public.t")


def test_a_decimal_is_sized_as_text(with_tables):
    database = with_tables(
        "create table t (a numeric(12, 2), b numeric, c money); insert into t values (1e9, 1.5, 1e3)"
    )
    with connect(database.url) as source:
        source.describe()
        columns = source.sample(Name("public", "t"), 100, 0, "json").stored.columns
    assert columns == (len('"1000000000.00"'), len('"1.5"'), len('"1000.00"'))


def test_a_stored_generated_column_is_sent_and_a_virtual_one_is_not(with_tables):
    database = with_tables(
        "create table t (id int primary key, a int generated always as (id) stored, b int generated always as (id))"
    )
    assert measured(database, "insert into t values (1)").tables["t"].sizes.columns.keys() == {"id", "a"}


def priced(result, folder, **fields):
    (folder / "t.csv").write_text(output.as_csv(result.result))
    stream = override(PricedStream(), tables=read_tables(folder / "t.csv"), **fields)
    return {table.name.removeprefix("public."): table for table in stream.tables}


@pytest.mark.parametrize("events", ["envelope", "flat"])
def test_an_excluded_column_is_priced_as_if_the_table_lacked_it(with_tables, tmp_path, events):
    database = with_tables(
        'create table a (id int primary key, v int, "=x&y" text); create table b (id int primary key, v int);'
        "alter table a replica identity full; alter table b replica identity full"
    )
    load = rows_of("a", 40, "n, 0, repeat('x', 700)") + rows_of("b", 40, "n, 0")
    load += "".join(f"update {name} set v = 1; delete from {name} where id < 9;" for name in "ab")
    tables = priced(measured(database, load), tmp_path, events=events, excluded_columns={"public.a": ["=x&y"]})
    assert tables["a"].change_bytes == pytest.approx(tables["b"].change_bytes, abs=2)


def test_an_insert_and_a_delete_are_paired_only_where_they_meet_on_one_key(with_tables, tmp_path):
    names = ("replaced", "purged", "outbox")
    database = with_tables(
        "".join(f"create table {name} (id int primary key);" for name in names)
        + rows_of("replaced", 50_000)
        + rows_of("purged", 50_000)
    )
    load = "".join(f"delete from {name} where id <= 20;" for name in names) + rows_of("replaced", 20)
    load += rows_of("purged", 20, "n + 50000") + rows_of("outbox", 20) + "delete from outbox"
    tables = priced(measured(database, load), tmp_path)
    assert [tables[name].paired_share for name in names] == [1, 0, 1]


def test_a_server_that_refuses_to_give_its_log_position_is_measured(with_tables):
    """Aurora refuses this function until logical replication is on."""
    database = with_tables("create table t (id int); revoke execute on function pg_current_wal_lsn from public")
    with pytest.raises(Exception, match="permission denied"):
        as_meter(database).run("select pg_current_wal_lsn()")
    assert measured(database, rows_of("t", 5)).tables["t"].sizes.change == pytest.approx(480, rel=0.1)


def test_the_manuals_query_for_a_dba_gives_a_tables_file(with_tables, tmp_path):
    database = with_tables(
        "create table t (id int, note text) partition by range (id); create table rest partition of t default;"
        "create table empty (id int)"
    )
    first, second, _ = query_for_a_dba("postgresql").split(";")
    with as_meter(database).connect() as session:
        session.execute(first)
        database.run(rows_of("t", 3000, "n, repeat('x', 200)"))
        settle(database)
        with session.cursor().copy(f"copy ({second}) to stdout (format csv, header)") as copy:
            (tmp_path / "t.csv").write_bytes(b"".join(copy))
    tables = {table.name: table for table in read_tables(tmp_path / "t.csv")}
    assert tables.keys() == {"public.t", "public.empty"}
    assert tables["public.t"].changes_per_second > 100
    assert 200 < tables["public.t"].row_bytes < 280


def test_another_kind_of_database_is_pointed_to_the_manual(cli):
    assert (
        "Measuring a workload" in cli("measure", "sqlserver://db/shop", "--over", "1m", "--out", "t.csv", code=2).stderr
    )


def test_tables_can_be_chosen(with_tables):
    database = with_tables("create table a1 (id int); create table a2 (id int); create table b (id int)")
    assert measured(database, rows_of("b", 1), patterns=["public.a*"]).tables.keys() == {"a1", "a2"}
    with pytest.raises(BadInput, match="--table c matches no table"):
        measured(database, patterns=["b", "c"])


def test_a_server_that_does_not_count_is_refused(with_tables):
    database = with_tables("create table t (id int)")
    database.run(f"alter database {database.name} set track_counts = off")
    with pytest.raises(CannotFinish, match="track_counts is off"):
        measured(database)
    with databases.postgresql(standby=True) as standby, pytest.raises(CannotFinish, match="is a standby"):
        connect(standby.url).__enter__()


def test_a_wrong_password_is_not_shown(server, cli):
    ran = cli("measure", replace(server, password="hunter2").url, "--over", "1m", "--out", "t.csv", code=3)
    assert "password authentication failed" in ran.stderr
    assert "Put the password in PGPASSWORD" in ran.stderr
    assert "hunter2" not in ran.output
    assert not (cli.folder / "t.csv").exists()
