"""`measure` on real MySQL and MariaDB servers, as a user with only the grants that the manual gives."""

import shutil
from contextlib import contextmanager

import pytest

from provisioner.errors import BadInput, CannotFinish
from provisioner.source.connection import QueryFailed
from provisioner.source.workload.database import connect
from provisioner.source.workload.model import Name
from tests import databases
from tests.source.workload.helpers import as_meter, least_grants, measured, measuring, query_for_a_dba, schema

pytestmark = pytest.mark.interop

needs_apt = pytest.mark.skipif(not shutil.which("apt-get"), reason="MariaDB's server comes from apt")
NUMBERS = "create table numbers (n int primary key); insert into numbers values " + ",".join(
    f"({n})" for n in range(1, 101)
)
WRITES = """
insert into plain select n, 0 from numbers; update plain set v = 1 where id <= 30; delete from plain where id > 90;
insert into upserted select n % 10, 0 from numbers on duplicate key update v = v + 1;
insert ignore into ignored select n % 25, 0 from numbers
"""


@contextmanager
def started(product, **settings):
    with getattr(databases, product)(**settings) as database:
        database.run(least_grants(product))
        if product == "mariadb" and settings.get("performance_schema") == "ON":
            database.run(least_grants("mysql").partition(";")[2])
        yield database


@pytest.fixture(scope="module", params=["mysql", pytest.param("mariadb", marks=needs_apt)])
def server(request):
    with started(request.param, performance_schema="ON") as database:
        yield database


@pytest.fixture
def database(server):
    server.run("drop database shop; create database shop")
    server.run(NUMBERS)
    return server


def keyed(*names):
    return "".join(f"create table {name} (id int primary key, v int);" for name in names)


def test_upserts_and_ignored_duplicates_count_as_the_log_has_them(database):
    database.run(keyed("plain", "upserted", "ignored"))
    tables = measured(database, WRITES).tables
    counts = {name: table.counts[:3] for name, table in tables.items() if table.rate}
    assert counts == {"plain": (140, 30, 10), "upserted": (100, 90, 0), "ignored": (25, 0, 0)}


def test_a_key_named_like_one_of_the_samples_totals_still_finds_the_newest_rows(database):
    database.run("create table t (size int primary key, v text); insert into t select n, repeat('x', 900) from numbers")
    table = measured(database, "insert into t values (101, '')", connector="wirekite").tables["t"]
    assert table.sizes.change < 30


def test_from_a_database_to_a_forecast_with_the_password_in_a_file(database, cli):
    setup, load = schema("shop.mysql")
    database.run(setup)
    (cli.folder / ".my.cnf").write_text('[client]\nuser=meter\npassword="choose-one"\n')
    url = f"mysql://{database.host}:{database.port}/shop"
    with measuring(url, cli.folder / "t.csv", env={"HOME": str(cli.folder)}) as run:
        database.run(load(60))
        rows = run.interrupt()
    assert float(rows["shop.orders"]["changes_per_second"]) == pytest.approx(
        2 * float(rows["shop.stock"]["changes_per_second"]), rel=0.001
    )
    assert float(rows["shop.products"]["change_bytes"]) == pytest.approx(1450, rel=0.05)
    assert rows["shop.audit_log"]["has_key"] == "no"
    assert cli("cost", "--tables", "t.csv", "--format", "json").json["options"]


def test_a_large_table_is_sampled_all_over_and_only_in_part(database):
    database.run(
        "create table t (id int primary key, note text);"
        "insert into t select a.n * 10000 + b.n * 100 + c.n, repeat('x', a.n * 10) "
        "from numbers a, numbers b, numbers c where a.n <= 20; analyze table t"
    )
    fetched = "select count_fetch from performance_schema.table_io_waits_summary_by_table where object_name = 't'"
    before = database.run(fetched)[0][0]
    load = "insert into t values (999999, repeat('y', 900))"
    sizes = measured(database, load, connector="wirekite").tables["t"].sizes
    assert sizes.change == pytest.approx(917, abs=2)
    assert database.run(fetched)[0][0] - before < 2500


def test_odd_names_and_a_wide_table_are_measured(database):
    wide = ", ".join(f"c{n} tinyint" for n in range(1000))
    database.run(
        f"create table `a``%s SELECT é` (`b``{{0}}` text); create table wide ({wide}); create view v as select 1"
    )
    tables = measured(database, "insert into `a``%s SELECT é` values ('x'); insert into wide (c0) values (1)").tables
    assert {name for name, table in tables.items() if table.rate and table.sizes} == {"a`%s SELECT é", "wide"}


def test_a_locked_table_has_a_cause_and_a_lost_connection_loses_no_count(database):
    database.run(keyed("locked"))

    def cut():
        for (session,) in database.run("select id from information_schema.processlist where user = 'meter'"):
            database.run(f"kill {session}")

    with database.connect() as holder:
        lock = lambda: holder.query("lock table locked write")  # noqa: E731
        result = measured(database, "insert into locked values (1, 1)", cut, "insert into locked values (2, 2)", lock)
    assert result.tables["locked"].counts.changes == 2
    assert "No size for shop.locked: Lock wait timeout" in result.text


def test_nothing_can_be_written_and_a_statement_is_cut_short(database):
    with connect(database.url) as source:
        source.describe()
        assert source.sample(Name("shop", "numbers"), 2000, 0, encoding="json").stored[:2] == (100, 192)
        with pytest.raises(QueryFailed, match="READ ONLY"):
            source._query("delete from numbers")
        with pytest.raises(QueryFailed, match="exceeded"):
            source._query(
                "SELECT sum(a.n ^ b.n ^ c.n ^ d.n ^ e.n) from numbers a, numbers b, numbers c, numbers d, numbers e", 1
            )
    with pytest.raises(BadInput, match="names no database"):
        connect(database.url.removesuffix("shop")).__enter__()


def test_mysql_names_each_counter_that_is_off_and_each_table_that_is_closed(monkeypatch):
    with started("mysql") as database:
        database.run(keyed("open", "closed", "unwatched", "rebuilt"))
        database.run(
            "revoke select on shop.* from meter; grant select on open to meter; grant select on unwatched to meter;"
            "grant select on rebuilt to meter; insert into rebuilt values (1, 1); set global read_only = on;"
            "insert into performance_schema.setup_objects values ('TABLE', 'shop', 'unwatched', 'NO', 'NO')"
        )
        load = "insert into closed values (1, 1); insert into unwatched values (1, 1);"
        text = measured(database, load + "alter table rebuilt modify v bigint, algorithm = copy").text
        assert "No size for shop.closed: this user lacks SELECT" in text
        assert "No rate for shop.unwatched: performance_schema.setup_objects leaves it out" in text
        assert "No rate for shop.rebuilt: its counters were reset" in text
        assert "may be a replica" in text

        monkeypatch.setenv("MYSQL_PWD", "choose-one")
        with connect(f"mysql://meter@{database.host}:{database.port}/shop?ssl-mode=required") as source:
            assert source._query("SHOW STATUS LIKE 'Ssl_version'")[0][1].startswith("TLS")
        database.run("update performance_schema.setup_instruments set enabled = 'NO' where name like 'wait/io/table/%'")
        with pytest.raises(CannotFinish, match="wait/io/table/sql/handler"):
            measured(database)
        database.run("revoke select on performance_schema.setup_consumers from meter")
        with pytest.raises(CannotFinish, match=r"(?s)setup_consumers.*measure --help"):
            measured(database)
    with started("mysql", performance_schema="OFF") as database, pytest.raises(CannotFinish, match="is off"):
        connect(as_meter(database).url).__enter__()


@needs_apt
def test_mariadb_as_it_ships_needs_only_userstat():
    with started("mariadb") as database:
        database.run(keyed("plain", "upserted", "ignored") + NUMBERS)
        result = measured(database, WRITES)
        assert [result.tables[name].counts.changes for name in ("plain", "upserted", "ignored")] == [140, 100, 25]
        assert "sized as updates" in result.text
        assert "is missing" not in result.text
        database.run("revoke select on shop.* from meter; grant select on plain to meter")
        assert "any table that it cannot see is missing" in measured(database, "select 1").text
        database.run("set global userstat = off")
        with pytest.raises(CannotFinish, match="SET GLOBAL userstat = ON"):
            measured(database)


def test_rows_that_are_replaced_are_paired_and_those_that_are_purged_are_not(database):
    copies = "".join(f"create table {name} like numbers; insert into {name} select * from numbers;" for name in "ab")
    database.run(copies)
    load = "delete from a where n < 3; insert into a values (1); delete from b where n < 3; insert into b values (101)"
    tables = measured(database, load).tables
    assert (tables["a"].reuses_keys, tables["b"].reuses_keys) == (True, False)


def test_the_manuals_query_for_a_dba_gives_rates_and_sizes(database):
    if "MariaDB" in database.run("select version()")[0][0]:
        pytest.skip("the query is MySQL's")
    database.run("analyze table numbers")
    ((name, per_day, size),) = database.run(query_for_a_dba("mysql"))
    uptime = int(database.run("show global status like 'Uptime'")[0][1])
    assert (name, size > 0) == ("shop.numbers", True)
    assert float(per_day) == pytest.approx(100 * 86_400 / uptime, rel=0.5)
