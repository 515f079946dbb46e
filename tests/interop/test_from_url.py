"""From a database's URL to BigQuery's views, on nothing but what the product printed."""

import json
import time

import pytest
import yaml

from provisioner import spec
from provisioner.cloud import Cloud, iam
from provisioner.connectors.debezium.capture import capture_of
from provisioner.sandbox import session
from provisioner.source import inspection
from provisioner.target import sandbox_target
from tests import databases, streams
from tests.interop import comparison, debezium
from tests.interop.bigquery import Warehouse
from tests.source.support import WITH_PASSWORD, run_script, sql_of, traps

pytestmark = [pytest.mark.interop, pytest.mark.timeout(1500), pytest.mark.xdist_group("debezium")]

SERVERS = pytest.mark.parametrize("server", [databases.postgresql, databases.mysql], ids=["postgresql", "mysql"])


class Stream:
    """One stream of flat events, and the steps that a user takes with it."""

    def __init__(self, cli, database, sandbox, *options):
        self.cli, self.database = cli, database
        self.warehouse = Warehouse()
        self._written = 0
        self._events = []
        project = streams.new_project()
        options = ["--project", project, "--target", "sandbox", "--bigquery", f"{project}.cdc", *options]
        cli("init", "shop", "--from", database.url, *options, code=0)
        self.path = cli.folder / "migrations" / "shop.yaml"
        self.operator = Cloud(sandbox_target(sandbox), project, "us-central1")

    def config(self, *options):
        return self.cli("config", "shop", *options, code=0).stdout

    def set_up(self):
        self.migration = spec.load(str(self.path))
        run_script(self.database, self.config("--for", "database"))
        self.make_tables()
        self.cli("provision", "shop", code=0)

    def make_tables(self):
        self.warehouse.run(self.config("--for", "bigquery"))
        for subscription in self.migration.subscriptions:
            table = subscription.bigquery.table
            schema = self.warehouse.schema(table.rpartition(".")[2])
            self.operator.rest("PATCH", "bigquery", iam.table_path(table), {"schema": schema})

    def running(self):
        publish = debezium.publisher(self.operator.as_account(self.migration.account.email))

        def sink(events):
            publish(events)
            self._events += [event for event in events if event.is_row]

        return debezium.running_as_printed(self.config(), self.cli.folder, sink)

    def deliver(self):
        """Write what was published, each message twice and the last first, as Pub/Sub is free to."""
        tables = {wanted.topic.name: wanted.bigquery.table for wanted in self.migration.subscriptions}
        events = self._events[self._written :]
        self._written += len(events)
        for event in reversed(events * 2):
            self.warehouse.write(tables[event.topic].rpartition(".")[2], event.value)

    def differences(self):
        """Return, for each table whose view is not its source, the rows that only one of the two has."""
        self.deliver()
        capture = capture_of(self.migration)
        with inspection.connect_to_source(capture) as connection:
            tables = inspection.read_tables(connection, capture)
        different = {}
        for subscription in self.migration.subscriptions:
            table = tables[subscription.table]
            in_source = comparison.source_rows(self.database, table, table.sent_columns(capture.excluded_columns))
            view = subscription.bigquery.table.rpartition(".")[2] + "_current"
            in_view = comparison.counted(self.warehouse.rows(view))
            if in_source != in_view:
                different[table.full_name] = in_source - in_view, in_view - in_source
        return different

    def wait_until_only(self, *tables):
        deadline = time.monotonic() + 120
        while (different := self.differences()).keys() != set(tables):
            assert time.monotonic() < deadline, str(different)
            time.sleep(1)

    def failures(self, code):
        findings = self.cli("verify", "shop", "--no-probe", "--format", "json", code=code).json["findings"]
        return [finding for finding in findings if finding["status"] in ("fail", "unknown")]


@pytest.fixture(autouse=True)
def password(monkeypatch):
    for name, value in WITH_PASSWORD.items():
        monkeypatch.setenv(name, value)


@SERVERS
def test_each_view_equals_its_table_or_verify_names_the_table(server, cli):
    with server() as database, session.join(cli.folder) as sandbox:
        schema = "public" if database.scheme == "postgresql" else "shop"
        tables, changes = traps(database)
        database.run(tables)
        stream = Stream(cli, database, sandbox, "--exclude-column", f"{schema}.staff.password")
        stream.set_up()
        database.run("CREATE TABLE late (id int PRIMARY KEY, note text); INSERT INTO late VALUES (1, 'old row')")

        with stream.running() as engine:
            stream.wait_until_only()
            assert stream.failures(code=0) == []
            database.run(changes)
            stream.wait_until_only(f"{schema}.carts")
            (truncated,) = stream.failures(code=1)
            assert (truncated["rule"], truncated["resource"]) == ("source-truncated", f"{schema}.carts")
            stream.warehouse.run("DELETE FROM carts WHERE TRUE")
            run_script(database, sql_of(truncated["fix"]))
            stream.wait_until_only()
            assert not any("not-for-the-stream" in event.value for event in engine.events)
            engine.wait_until((cli.folder / "data" / "offsets.dat").exists)
            # The engine is killed before it has saved its position, so it will send this again.
            database.run("INSERT INTO audit_log (who) VALUES ('sent twice')")
            engine.wait_for("sent twice")

        database.run("ALTER TABLE staff ADD grade int DEFAULT 7; UPDATE reviews SET stars = 1")
        edited = yaml.safe_load(stream.path.read_text())
        edited["tables"].append(f"{schema}.late")
        stream.path.write_text(yaml.safe_dump(edited))
        (lacking,) = [finding for finding in stream.failures(code=1) if finding["rule"] == "bigquery-columns"]
        assert "it lacks grade" in lacking["message"]
        stream.set_up()

        with stream.running():
            stream.wait_until_only(f"{schema}.late", f"{schema}.staff")
            run_script(database, lacking["fix"].partition("in the source: ")[2].partition(" In BigQuery")[0])
            capture = capture_of(stream.migration)
            found = inspection.inspect(capture).tables
            stream.warehouse.run("DELETE FROM Order_Lines WHERE TRUE")
            for name in ("late", "Order Lines"):
                run_script(database, inspection.backfill_statement(capture, found[f"{schema}.{name}"]))
            stream.wait_until_only()

            stream.warehouse.run("DELETE FROM audit_log WHERE TRUE")
            run_script(database, inspection.backfill_statement(capture, found[f"{schema}.audit_log"]))
            stream.wait_until_only()
            assert stream.failures(code=0) == []


def _wait_for_the_slot_to_pass_other_work(database):
    """Another database's writes fill the shared log, and nothing in them is for this slot."""
    database.create("busy").run("CREATE TABLE filler AS SELECT generate_series(1, 100000)")
    ((position,),) = database.run("SELECT pg_current_wal_lsn()::text")
    deadline = time.monotonic() + 120
    while not database.run(f"SELECT confirmed_flush_lsn >= '{position}' FROM pg_replication_slots")[0][0]:
        assert time.monotonic() < deadline
        time.sleep(0.5)


@SERVERS
@pytest.mark.parametrize("has_source", [True, False], ids=["with source", "without source"])
def test_envelopes_on_one_topic_carry_a_truncate_a_large_value_and_a_backfill(server, cli, has_source):
    with server() as database:
        schema = "public" if database.scheme == "postgresql" else "shop"
        database.run(traps(database)[0])
        source = f"source: {database.scheme}://debezium@{database.host}:{database.port}/shop\n"
        if has_source:
            streams.write(cli.folder, f"connector: debezium\n{source}", name="shop")
            run_script(database, cli("config", "shop", "--for", "database", code=0).stdout)
            running = debezium.running_as_printed(cli("config", "shop", code=0).stdout, cli.folder)
        else:
            streams.write(cli.folder, "connector: debezium\n", name="shop")
            columns = "id varchar(64) PRIMARY KEY, type varchar(32) NOT NULL, data text"
            database.run(f"CREATE SCHEMA debezium; CREATE TABLE debezium.shop_signal ({columns})")
            more = {"database.include.list": "shop,debezium"} if database.scheme == "mysql" else {}
            running = debezium.running(cli("config", "shop", code=0).stdout, database, cli.folder, more=more)

        with running as engine:
            snapshot = len(engine.rows)
            database.run("UPDATE reviews SET stars = 5; TRUNCATE carts")
            signal = json.dumps({"data-collections": [f"{schema}.staff"]})
            database.run(f"INSERT INTO debezium.shop_signal VALUES ('1', 'execute-snapshot', '{signal}')")
            engine.wait_until(lambda: len(engine.rows) >= snapshot + 3)
            if database.scheme == "postgresql":
                _wait_for_the_slot_to_pass_other_work(database)

        rows = engine.rows[snapshot:]
        changes = [json.loads(event.value) for event in rows]
        assert [(change["op"], change["source"]["table"]) for change in changes] == [
            ("u", "reviews"),
            ("t", "carts"),
            ("r", "staff"),
        ]
        assert [event.attributes for event in rows] == [{"__op": f'"{operation}"'} for operation in "utr"]
        assert [(changes[0]["after"]["body"],)] == database.run("SELECT body FROM reviews")
        assert {event.topic for event in engine.events} == {"shop", "shop-metadata"}
