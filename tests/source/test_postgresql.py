"""The set-up SQL and each check, on a real PostgreSQL. Each fault is cured by the SQL that its finding prints."""

import itertools
import subprocess
from contextlib import contextmanager
from dataclasses import replace
from unittest import mock

import pytest

from provisioner import connectors
from provisioner.errors import BadInput
from provisioner.source import discover, inspection
from provisioner.source.postgresql import health, setup
from provisioner.source.postgresql.connection import PostgreSQLConnection
from provisioner.source.workload import database as workload
from tests import databases
from tests.source.support import PASSWORD, PASSWORD_PART, Source, run_script, summary, traps
from tests.support import until, until_or_exit

pytestmark = pytest.mark.xdist_group("source-postgresql")

SCHEMA = """
CREATE TABLE orders (id int PRIMARY KEY, note text, total int);
CREATE TABLE log (line text);
CREATE TABLE pay (id int PRIMARY KEY) PARTITION BY RANGE (id);
CREATE TABLE pay_1 PARTITION OF pay FOR VALUES FROM (0) TO (10);
"""
TABLES = ["public.orders", "public.log", "public.pay"]
WRITES = "UPDATE orders SET total = 1; DELETE FROM orders; DELETE FROM log; DELETE FROM pay"
NUMBERS = itertools.count()


@pytest.fixture(scope="module", params=[databases.POSTGRESQL, pytest.param("13.23", marks=pytest.mark.interop)])
def server(request):
    with databases.postgresql(version=request.param, max_replication_slots=100) as database:
        yield database


@pytest.fixture
def empty(server):
    return server.create(f"shop{next(NUMBERS)}")


@pytest.fixture
def source(empty):
    empty.run(SCHEMA)
    return Source(empty, empty.name, TABLES).set_up()


def needs_version(database, major):
    if int(database.run("SHOW server_version_num")[0][0]) < major * 10000:
        pytest.skip(f"PostgreSQL {major} brought this feature")


def create_slot(source):
    source.database.run(f"SELECT pg_create_logical_replication_slot('{source.capture.slot}', 'pgoutput')")


@contextmanager
def reading(source):
    """Hold the slot as Debezium would, and never confirm a change."""
    database, capture = source.database, source.capture
    slot = f"FROM pg_replication_slots WHERE slot_name = '{capture.slot}'"
    url = replace(database, user=capture.url.user, password=PASSWORD).url
    command = [database.programs / "pg_recvlogical", "--dbname", url, "--slot", capture.slot, "--start"]
    command += ["-f", "/dev/null", "-F", "0", "-o", "proto_version=1", "-o", f"publication_names={capture.publication}"]
    ((start,),) = database.run(f"SELECT confirmed_flush_lsn::text {slot}")
    command += ["--startpos", start]
    with subprocess.Popen(command) as process:
        try:
            assert until_or_exit(process, lambda: database.run(f"SELECT active {slot}")[0][0])
            yield
        finally:
            process.kill()


def test_the_set_up_can_run_twice_and_the_application_can_still_write(empty):
    schema, changes = traps(empty)
    empty.run(schema)
    found = discover.discover(empty.url, empty.name, [], ["public.staff.password"]).capture
    assert "public.payments" in found.tables and "public.payments_all" not in found.tables
    source = Source(empty, empty.name, found.tables, excluded=found.excluded_columns).set_up().set_up()
    assert summary(source.findings()) == [("source-slot", "warn", empty.name)]
    empty.run(changes)
    full = empty.run("SELECT relname FROM pg_class WHERE relreplident = 'f' ORDER BY 1")
    assert full == [("Order Lines",), ("audit_log",), ("kinds",), ("visits",)]


def test_the_set_up_holds_no_password_and_gives_each_statement_a_reason(source):
    script = setup.script(source.capture, PASSWORD)
    assert PASSWORD_PART not in script and "SCRAM-SHA-256$" in script
    for paragraph in script.split("\n\n"):
        assert paragraph.startswith(("-- ", " ")), paragraph


def test_a_table_is_left_alone_if_preparing_it_would_stop_its_writes(empty):
    needs_version(empty, 15)
    empty.run("CREATE TABLE t (day date PRIMARY KEY, body text); CREATE PUBLICATION theirs FOR TABLE t (day)")
    with pytest.raises(AssertionError, match="Column list"):
        Source(empty, empty.name, ["public.t"]).set_up()
    empty.run("UPDATE t SET body = ''; DELETE FROM t")


def test_a_stream_of_every_table_does_not_publish_one_that_comes_later(empty):
    empty.run("""CREATE TABLE "it's 100%" (id int PRIMARY KEY); CREATE UNLOGGED TABLE cache (id int)""")
    source = Source(empty, empty.name, []).set_up()
    assert source.problems() == []
    empty.run("CREATE TABLE late (line text); DELETE FROM late")
    assert {finding.resource for finding in source.problems()} == {"public.late"}
    assert source.set_up().problems() == []


@pytest.mark.parametrize(
    ("breakage", "rule", "resource", "version"),
    [
        ("ALTER ROLE debezium_NAME NOREPLICATION", "source-role", "debezium_NAME", 13),
        ("REVOKE SELECT ON orders FROM debezium_NAME", "source-role", "public.orders", 13),
        ("ALTER TABLE orders ENABLE ROW LEVEL SECURITY", "source-role", "public.orders", 13),
        ("DROP PUBLICATION NAME; ALTER TABLE log REPLICA IDENTITY DEFAULT", "source-publication", "NAME", 13),
        ("ALTER PUBLICATION NAME DROP TABLE orders", "source-publication", "public.orders", 13),
        ("ALTER PUBLICATION NAME DROP TABLE log; ALTER TABLE log SET UNLOGGED", "source-publication", "public.log", 13),
        (
            "ALTER PUBLICATION NAME SET (publish = 'insert'); ALTER TABLE log REPLICA IDENTITY DEFAULT",
            *("source-publication", "NAME", 13),
        ),
        ("ALTER PUBLICATION NAME SET (publish_via_partition_root = false)", "source-publication", "public.pay", 13),
        (
            "ALTER PUBLICATION NAME DROP TABLE orders; ALTER PUBLICATION NAME ADD TABLE orders WHERE (id > 7)",
            *("source-publication", "public.orders", 15),
        ),
        (
            "ALTER PUBLICATION NAME DROP TABLE orders; ALTER PUBLICATION NAME ADD TABLE orders (id, note)",
            *("source-publication", "public.orders", 15),
        ),
        (
            "ALTER PUBLICATION NAME SET (publish_generated_columns = none); "
            "ALTER TABLE log ADD size int GENERATED ALWAYS AS (length(line)) STORED",
            *("source-publication", "public.log", 18),
        ),
        ("ALTER TABLE log REPLICA IDENTITY DEFAULT", "replica-identity", "public.log", 13),
        ("ALTER TABLE orders REPLICA IDENTITY NOTHING", "replica-identity", "public.orders", 13),
        ("ALTER TABLE pay_1 REPLICA IDENTITY NOTHING", "replica-identity", "public.pay", 13),
        ("ALTER TABLE orders ADD weights float8[]", "replica-identity", "public.orders", 13),
        (
            "ALTER TABLE orders DROP CONSTRAINT orders_pkey, ADD PRIMARY KEY (id) DEFERRABLE",
            *("replica-identity", "public.orders", 13),
        ),
        ("DROP TABLE debezium.NAME_signal", "source-signal", "debezium.NAME_signal", 13),
        ("ALTER PUBLICATION NAME DROP TABLE debezium.NAME_signal", "source-signal", "debezium.NAME_signal", 13),
        ("REVOKE INSERT ON debezium.NAME_signal FROM debezium_NAME", "source-signal", "debezium.NAME_signal", 13),
        ("ALTER TABLE orders DISABLE TRIGGER ALL", "source-truncated", "public.orders", 13),
        ("DROP FUNCTION debezium.NAME_record_truncate CASCADE", "source-truncated", "public.orders", 13),
    ],
)
def test_each_fault_fails_and_its_sql_cures_it(source, breakage, rule, resource, version):
    database = source.database
    needs_version(database, version)
    database.run(breakage.replace("NAME", database.name))
    problems = source.problems()
    assert (rule, "fail", resource.replace("NAME", database.name)) in summary(problems)
    for finding in problems:
        source.cure(finding)
        # No fix may leave the application worse off than the fault did.
        if finding.rule == rule == "source-publication":
            database.run(WRITES)
    assert source.problems() == []
    database.run(WRITES)


def test_a_missing_table_a_partition_and_a_bad_exclusion_are_named(source):
    tables = ("public.order", "public.pay_1", "public.orders")
    source.capture = replace(source.capture, tables=tables, excluded_columns=("public.orders.id", "public.orders.nite"))
    problems = {finding.resource: f"{finding.message} {finding.fix}" for finding in source.problems()}
    assert "Did you mean public.orders?" in problems.pop("public.order")
    assert "list public.pay in its place" in problems.pop("public.pay_1")
    assert "key" in problems.pop("public.orders.id")
    assert "The nearest is note" in problems.pop("public.orders.nite")
    assert problems == {}


def test_columns_that_would_share_a_name_fail(source):
    source.database.run('ALTER TABLE log ADD "a b" int, ADD a_b int')
    assert summary(source.problems()) == [("source-column", "fail", "public.log")]


@pytest.mark.parametrize(
    ("flat", "statement", "named"),
    [
        (True, "TRUNCATE orders", "public.orders"),
        (True, "SET session_replication_role = replica; TRUNCATE pay", "public.pay"),
        (True, "CLUSTER orders USING orders_pkey; ALTER TABLE orders ALTER total TYPE bigint", None),
        (True, "BEGIN; TRUNCATE orders; ROLLBACK", None),
        (False, "TRUNCATE orders, pay", None),
        (False, "TRUNCATE pay_1", "public.pay"),
    ],
)
def test_a_truncate_that_the_stream_cannot_carry_names_its_table(empty, flat, statement, named):
    empty.run(SCHEMA)
    source = Source(empty, empty.name, TABLES, flat).set_up()
    empty.run("TRUNCATE orders, pay_1")
    create_slot(source)
    empty.run(statement)
    with reading(source):
        problems = source.set_up().findings()
        assert summary(problems) == ([("source-truncated", "fail", named)] if named else [])
        for finding in problems:
            source.cure(finding)
        assert source.findings() == []


def test_an_update_to_a_table_with_no_key_fails_only_where_events_are_flat(source):
    source.database.run("INSERT INTO log VALUES ('a'); UPDATE log SET line = 'b'")
    problems = until(source.problems, seconds=30)
    assert summary(problems) == [("source-key", "fail", "public.log")]
    assert Source(source.database, source.database.name, TABLES, flat=False).problems() == []
    source.cure(problems[0])
    assert source.problems() == []


def test_a_slot_that_nothing_reads_fails_and_destroy_prints_what_drops_it(source):
    create_slot(source)
    (finding,) = source.findings()
    assert (finding.rule, finding.status) == ("source-slot", "fail")
    source.cure(finding)
    assert summary(source.findings()) == [("source-slot", "warn", source.capture.slot)]

    create_slot(source)
    run_script(source.database, "\n".join(setup.cleanup(source.capture)))
    left = f"SELECT slot_name FROM pg_replication_slots WHERE database = '{source.database.name}'"
    assert (
        source.database.run(f"{left} UNION SELECT pubname FROM pg_publication UNION SELECT tgname FROM pg_trigger")
        == []
    )


def test_a_reader_that_never_confirms_a_position_is_a_warning(source, monkeypatch):
    create_slot(source)
    with reading(source):
        assert source.findings() == []
        monkeypatch.setattr(health, "_SECONDS_TO_CONFIRM", 0)
        (finding,) = source.findings()
    assert finding.status == "warn" and "data/" in finding.fix


def test_a_database_that_cannot_be_read_is_unknown(source):
    source.database.run(f"ALTER ROLE {source.capture.url.user} PASSWORD 'another'")
    (finding,) = source.findings()
    assert (finding.rule, finding.status) == ("source-connection", "unknown")
    assert "DB_PASSWORD" in finding.message and PASSWORD_PART not in finding.message


def test_the_number_of_queries_does_not_grow_with_the_tables(source):
    def count_queries():
        with mock.patch.object(PostgreSQLConnection, "query", autospec=True, side_effect=query) as spy:
            source.findings()
        return spy.call_count

    query = PostgreSQLConnection.query
    few = count_queries()
    source.database.run("".join(f"CREATE TABLE t{number} (id int);" for number in range(30)))
    source.capture = replace(source.capture, tables=())
    assert count_queries() == few


def test_init_narrows_the_tables_and_refuses_what_cannot_work(source):
    url = source.database.url
    assert discover.discover(url, "x", ["pay_1", "public.ord*"], []).capture.tables == ("public.orders", "public.pay")
    for patterns, excluded, message in [
        (["nothing"], [], "matches no table"),
        ([], ["public.orders.id"], "part of the table's key"),
        ([], ["public.orders.notes"], "no such column"),
    ]:
        with pytest.raises(BadInput, match=message):
            discover.discover(url, "x", patterns, excluded)


def test_init_keeps_a_user_that_is_no_administrator(source):
    as_debezium = replace(source.database, user=source.capture.url.user, password=PASSWORD)
    found = discover.discover(as_debezium.url + "?slot=old", "x", [], [])
    assert str(found.capture.url) == f"{source.capture.url}?slot=old"
    assert not found.has_new_user


@pytest.mark.interop
@pytest.mark.parametrize(
    "settings", [{"wal_level": "replica"}, {"max_replication_slots": 0}, {"max_wal_senders": 0}], ids=str
)
def test_a_setting_of_the_log_is_cured_by_its_sql_and_a_restart(settings):
    with databases.postgresql(**settings) as database:
        database.run(SCHEMA)
        source = Source(database, "shop", TABLES).set_up()
        (finding,) = source.problems()
        assert summary([finding]) == [("source-log", "fail", *settings)]
        source.cure(finding)
        database.restart()
        assert source.problems() == []


def write_log(database, segments):
    for _ in range(segments):
        database.run("INSERT INTO log VALUES ('x'); SELECT pg_switch_wal()")


@pytest.mark.interop
@pytest.mark.parametrize("settings", [{"max_slot_wal_keep_size": "200MB"}, {"max_wal_size": "32MB"}], ids=str)
def test_a_slot_that_holds_too_much_fails(settings):
    with databases.postgresql(**settings) as database:
        database.run(SCHEMA)
        source = Source(database, "shop", TABLES).set_up()
        create_slot(source)
        with reading(source), database.connect() as long_transaction:
            assert source.findings() == []
            long_transaction.execute("BEGIN; INSERT INTO log VALUES ('x')")
            write_log(database, 11)
            (finding,) = source.findings()
            assert (finding.rule, finding.status) == ("source-slot", "fail") and "MiB of log" in finding.message
            source.cure(finding)
            assert source.findings() == []


@pytest.mark.interop
def test_a_lost_slot_fails():
    with databases.postgresql(max_slot_wal_keep_size="16MB") as database:
        database.run(SCHEMA)
        source = Source(database, "shop", TABLES).set_up()
        create_slot(source)
        write_log(database, 4)
        database.run("CHECKPOINT")
        (finding,) = source.findings()
        assert finding.status == "fail" and "the slot is lost" in finding.message
        source.cure(finding)
        assert source.problems() == []


@pytest.mark.interop
def test_a_standby_fails(monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", databases.PASSWORD)
    with databases.postgresql(standby=True) as standby:
        capture = Source(standby, "shop", []).capture
        findings = inspection.inspect(replace(capture, url=replace(capture.url, user="postgres"))).findings
    assert ("source-log", "fail", standby.host) in summary(findings)


def test_measure_leaves_out_the_tables_that_the_set_up_adds(source):
    # PostgreSQL 13 publishes a new database's counters half a second late, which looks like a reset.
    counting = "SELECT xact_commit > 0 FROM pg_stat_database WHERE datname = current_database()"
    until(lambda: source.database.run(counting)[0][0])
    with workload.connect(source.database.url) as counters:
        measurement = workload.measure(counters, 1, connectors.get("debezium"), "envelope")
    assert sorted(str(table.name) for table in measurement.tables) == sorted(TABLES)


def test_measure_sizes_the_key_and_the_columns_that_debezium_sends(empty):
    empty.run("CREATE DOMAIN amount AS int; CREATE DOMAIN price AS amount")
    empty.run("CREATE TABLE goods (name text NOT NULL UNIQUE, code int NOT NULL UNIQUE, cost price)")
    with workload.connect(empty.url) as counters:
        (layout,) = counters.describe().values()
    assert [column.name for column in layout.columns] == ["name", "code", "cost"]
    assert [column.name for column in layout.key] == ["code"]
