"""The set-up SQL and each check, on a real MySQL. Each fault is cured by the SQL that its finding prints."""

import itertools
import time
from dataclasses import replace

import pytest

from provisioner.errors import BadInput
from provisioner.source import discover
from provisioner.source.mysql import setup
from tests import databases
from tests.source.support import PASSWORD, PASSWORD_PART, Source, run_script, summary

pytestmark = [pytest.mark.interop, pytest.mark.xdist_group("source-mysql")]

SCHEMA = """
CREATE TABLE orders (id int PRIMARY KEY, total int);
CREATE TABLE log (line text);
CREATE TABLE `pay é` (id int PRIMARY KEY) PARTITION BY HASH (id) PARTITIONS 2;
INSERT INTO orders VALUES (1, 1);
"""
NUMBERS = itertools.count()


@pytest.fixture(scope="module", params=[databases.MYSQL, "8.0.33"])
def server(request):
    with databases.mysql(version=request.param) as database:
        yield database


def prepared(database):
    database.run(SCHEMA)
    tables = [f"{database.name}.{name}" for name in ("orders", "log", "pay é")]
    return Source(database, database.name, tables).set_up()


@pytest.fixture
def source(server):
    return prepared(server.create(f"shop_{next(NUMBERS)}"))


def test_the_set_up_can_run_twice_holds_no_password_and_can_be_undone(source):
    assert summary(source.set_up().findings()) == [("source-slot", "warn", source.capture.url.user)]
    assert PASSWORD_PART not in setup.script(source.capture, PASSWORD)
    run_script(source.database, "".join(setup.cleanup(source.capture)))
    assert source.database.run(f"SHOW TABLES FROM debezium LIKE '{source.database.name}\\_%'") == []


@pytest.mark.parametrize("password", ["x", "p" * 32, "é" * 40])
def test_mysql_accepts_the_password_that_was_hashed(server, password):
    capture = Source(server, f"user{next(NUMBERS)}", []).capture
    run_script(server, setup.script(capture, password))
    assert replace(server, user=capture.url.user, password=password.encode()).run("SELECT 1") == [(1,)]


def test_without_a_password_the_user_is_not_left_open(server):
    capture = Source(server, "unset", []).capture
    run_script(server, setup.script(capture, None))
    assert server.run("SELECT authentication_string <> '' FROM mysql.user WHERE user = 'debezium_unset'") == [(1,)]


@pytest.mark.parametrize(
    ("breakage", "rule", "resource"),
    [
        ("SET GLOBAL binlog_format = MIXED", "source-log", "binlog_format"),
        ("SET GLOBAL binlog_row_image = MINIMAL", "source-log", "binlog_row_image"),
        ("SET GLOBAL binlog_row_value_options = PARTIAL_JSON", "source-log", "binlog_row_value_options"),
        ("SET GLOBAL binlog_expire_logs_seconds = 3600", "source-log", "binlog_expire_logs_seconds"),
        ("REVOKE REPLICATION SLAVE, REPLICATION CLIENT ON *.* FROM debezium_NAME", "source-role", "debezium_NAME"),
        ("REVOKE SELECT ON NAME.* FROM debezium_NAME", "source-role", "NAME.orders"),
        ("DROP TABLE debezium.NAME_signal", "source-signal", "debezium.NAME_signal"),
        ("DROP TABLE debezium.NAME_storage", "source-truncated", "NAME"),
        ("DELETE FROM debezium.NAME_storage", "source-truncated", "NAME.orders"),
        ("TRUNCATE orders", "source-truncated", "NAME.orders"),
        ("ALTER TABLE `pay é` TRUNCATE PARTITION p0", "source-truncated", "NAME.pay é"),
        ("INSERT INTO log VALUES ('a'); UPDATE log SET line = 'b'", "source-key", "NAME.log"),
    ],
)
def test_each_fault_fails_and_its_sql_cures_it(source, breakage, rule, resource):
    name = source.database.name
    source.database.run(breakage.replace("NAME", name))
    problems = source.problems()
    assert (rule, "fail", resource.replace("NAME", name)) in summary(problems)
    for finding in problems:
        source.cure(finding)
    assert source.problems() == []


def test_a_new_column_is_no_truncate_and_a_rebuild_is_never_called_one(source):
    # MySQL keeps a table's time of definition in whole seconds.
    time.sleep(1.1)
    source.database.run("ALTER TABLE orders ADD note text, ALGORITHM = INSTANT; CREATE INDEX total ON orders (total)")
    assert source.problems() == []
    source.database.run("OPTIMIZE TABLE orders")
    (finding,) = source.set_up().problems()
    assert (finding.rule, finding.status) == ("source-truncated", "unknown")
    source.cure(finding)
    assert source.problems() == []


def test_a_missing_table_is_named(source):
    source.database.run("DROP TABLE orders")
    assert summary(source.problems()) == [("source-table", "fail", f"{source.database.name}.orders")]


def test_a_binlog_that_leaves_changes_out_is_reported():
    with databases.mysql(binlog_ignore_db="shop", innodb_native_foreign_keys="ON") as database:
        source = prepared(database)
        database.run("ALTER TABLE log ADD id int, ADD FOREIGN KEY (id) REFERENCES orders (id) ON DELETE CASCADE")
        assert {("source-log", "fail", "shop"), ("source-table", "warn", "shop.log")} <= set(summary(source.problems()))


def test_a_server_with_no_binlog_fails():
    with databases.mysql(log_bin="") as database:
        assert summary(prepared(database).problems()) == [("source-log", "fail", "log_bin")]


def test_mariadb_is_refused_by_name():
    with databases.mariadb() as database, pytest.raises(BadInput, match="MariaDB"):
        discover.discover(database.url, "shop", [], [])
