"""From a real database, through Debezium's engine and the sandbox, to the files that `read` writes."""

import json
import random
from collections import defaultdict

import pytest

from provisioner.cloud import Cloud
from provisioner.sandbox import session
from provisioner.target import sandbox_target
from tests import databases, streams
from tests.interop import debezium

pytestmark = [pytest.mark.interop, pytest.mark.timeout(1200), pytest.mark.xdist_group("debezium")]

SCHEMA = """
create table orders (id int primary key, qty int, note varchar(40) default 'none');
create table carts (id int primary key, qty int, note varchar(40) default 'none');
create table parts (id int, line int default 1, qty int, note varchar(40) default 'none', primary key (id, line));
create table log (note varchar(40));
insert into orders values (900, 1, 'before the snapshot');
"""
KEYED = ("orders", "carts", "parts")
NOTES = ["null", "'plain'", "'naïve ☃'", "'a \"quote\"'", "''"]


@pytest.fixture(scope="module", params=[databases.postgresql, databases.mysql], ids=["postgresql", "mysql"])
def server(request):
    with request.param() as database:
        yield database


@pytest.fixture
def database(server):
    database = server.create(streams.new_project().replace("-", "_"))
    database.run(SCHEMA)
    return database


def schema_of(database):
    return "public" if database.scheme == "postgresql" else database.name


def load(database, seed, last):
    """Inserts, updates, deletes and key changes. The tables use the same ids, and a freed id comes back."""
    chance, statements = random.Random(seed), []
    ids = {table: {row[0] for row in database.run(f"select id from {table}")} for table in KEYED}
    for _ in range(400):
        table, one, other = chance.choice(KEYED), chance.randrange(40), chance.randrange(40)
        values = f"{chance.randrange(1000)}", chance.choice(NOTES)
        if one not in ids[table]:
            statements.append(f"insert into {table} (id, qty, note) values ({one}, {', '.join(values)})")
            ids[table].add(one)
        elif chance.random() < 0.6:
            statements.append(f"update {table} set qty = {values[0]}, note = {values[1]} where id = {one}")
        elif other in ids[table]:
            statements.append(f"delete from {table} where id = {one}")
            ids[table].remove(one)
        else:
            statements.append(f"update {table} set id = {other} where id = {one}")
            ids[table] ^= {one, other}
    database.run(";".join([*statements, f"insert into log values ('{last}')"]))


def replayed(file):
    """The rows that a consumer would hold after applying a table's file."""
    rows = {}
    for line in map(json.loads, file.read_text().splitlines()):
        event = line["value"].get("payload", line["value"])
        rows[json.dumps(line["key"])] = None if event.get("__deleted") == "true" else event.get("after", event)
    return sorted((row["id"], row["qty"], row["note"]) for row in rows.values() if row)


@pytest.mark.parametrize(
    ("per_table", "events"), [(False, "envelope"), (True, "envelope"), (False, "flat"), (True, "with-schema")]
)
def test_what_read_wrote_rebuilds_each_table(database, cli, per_table, events):
    schema = schema_of(database)
    tables = [f"{schema}.{name}" for name in (*KEYED, "log")]
    text = f"connector: debezium\nevents: {events}\n" + (f"tables: [{', '.join(tables)}]\n" if per_table else "")
    migration = streams.write(cli.folder, text, name="shop")
    with session.join(cli.folder) as sandbox:
        cli("provision", "shop", code=0)
        printed = cli("config", "shop", code=0).stdout
        operator = Cloud(sandbox_target(sandbox), migration.project, migration.region)
        sink = debezium.publisher(operator.as_account(migration.account.email))
        markers = {"provide.transaction.metadata": "true"}
        with debezium.running(printed, database, cli.folder, sink, markers) as first:
            load(database, 1, "first load")
            first.wait_for("first load")
            # Killed with these changes on their way.
            load(database, 2, "second load")
        database.run("alter table carts add column extra int; create table late (id int primary key)")
        database.run("insert into late values (1)")
        load(database, 3, "while it was down")
        with debezium.running(printed, database, cli.folder, sink, markers) as second:
            load(database, 4, "last load")
            second.wait_for("last load")
        cli("read", "shop", "--outdir", "out", "--idle", "1s", code=0)
        cli("verify", "shop", code=0)

    written = {file.name for file in (cli.folder / "out").glob("[!.]*")}
    assert written == {f"{table}.jsonl" for table in tables} | (set() if per_table else {f"{schema}.late.jsonl"})
    for name in KEYED:
        rows = sorted(database.run(f"select id, qty, note from {name}"))
        assert len(rows) > 10
        assert replayed(cli.folder / "out" / f"{schema}.{name}.jsonl") == rows
    assert any('"END"' in event.value for event in second.events if not event.is_row)


def events_of(database, cli, text, statements):
    streams.write(cli.folder, f"connector: debezium\n{text}", name="shop")
    printed = cli("config", "shop", code=0).stdout
    with debezium.running(printed, database, cli.folder, more={"snapshot.mode": "no_data"}) as engine:
        database.run(f"{statements}; insert into log values ('the end')")
        engine.wait_for("the end")
    return engine.rows


def test_a_filter_on_the_operation_gets_its_attribute_and_no_key_spans_tables(database, cli):
    text = """subscriptions: {reader: {filter: 'attributes.__op != "\\"d\\""'}}"""
    changes = "insert into orders (id) values (1); insert into carts (id) values (1); delete from carts"
    rows = events_of(database, cli, text, changes)
    assert [event.attributes for event in rows] == [{"__op": f'"{op}"'} for op in "ccdc"]
    tables = defaultdict(set)
    for event in rows:
        tables[event.key].add(json.loads(event.value)["source"]["table"])
    assert sorted(map(len, tables.values())) == [1, 1, 1]


def test_rows_for_bigquery_have_types_that_it_reads(database, cli):
    schema = schema_of(database)
    moment = "timestamp(3)" if database.scheme == "postgresql" else "datetime(3)"
    database.run(f"create table pay (id int primary key, total decimal(10,2), at {moment}, due date)")
    warehouse = "{bigquery: {table: 'acme-prod.cdc.{table}', columns: table_schema}}"
    text = f"events: flat\ntables: [{schema}.pay, {schema}.log]\nsubscriptions: {{warehouse: {warehouse}}}"
    pay, _ = events_of(database, cli, text, "insert into pay values (1, 59.97, '1970-01-01 00:00:02', '1970-01-04')")
    row = json.loads(pay.value)
    assert min(row.pop(name) for name in ("__ts_ns", "__source_ts_ms", "__position")) > 0
    assert row.pop("__row", 0) == 0
    assert row == {"id": 1, "total": "59.97", "at": 2_000_000, "due": 3, "__deleted": "false", "__op": "c"}
    assert (pay.topic, pay.attributes) == (f"shop.{schema}.pay", {"__op": '"c"', "__table": '"pay"'})
