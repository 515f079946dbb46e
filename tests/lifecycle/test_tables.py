"""The lifecycle of a stream with a topic for each table."""

import re
import shutil

import pytest

from tests.lifecycle.stage import NO_CHANGES


def write(stage, tables, reader="{}", more=""):
    listed = f"tables: [{', '.join(f'public.{table}' for table in tables)}]\n" if tables else ""
    stage.write(f"connector: debezium\n{listed}subscriptions: {{reader: {reader}}}\n{more}")


def test_adding_a_table_touches_no_other_and_removing_one_needs_confirm(stage):
    write(stage, "abcde")
    assert len(stage("provision", "orders", code=0).stdout.splitlines()) < 30
    earlier = len(stage.writes())
    write(stage, "fabcde")
    added = stage("provision", "orders", code=0)
    assert "Restart the connector" in added.stdout
    assert re.search(r"\+ debezium.source.table.include.list=public\W+f", added.stderr)
    touched = {name for _, name in stage.writes()[earlier:] if name.startswith("orders")}
    assert touched == {"orders.public.f", "orders-reader.public.f"}

    write(stage, "fabcde", more="events: flat")
    reshaped = stage("provision", "orders", code=0).stdout
    assert "Terraform was not started" in reshaped and "+ debezium.transforms" in reshaped
    assert "Restart the connector" in reshaped
    assert "Restart" not in stage("provision", "orders", code=0).stdout

    write(stage, "fbcde")
    stage.publish("one", "two", topic="orders.public.a")
    refused = stage("provision", "orders", "--yes", code=1).stdout
    assert "It held 2 unacked messages" in refused and "before you apply this" in refused
    assert {"orders.public.a", "orders-reader.public.a"} < set(refused.partition("losses, add:")[2].split())


def test_destroy_prints_the_sql_that_drops_the_slot(stage):
    stage.write("connector: debezium\nsource: postgresql://debezium@db.invalid/shop\ntables: [public.a]")
    assert "pg_drop_replication_slot" in stage("destroy", "orders", "--confirm", "orders", code=0).stdout


@pytest.mark.soak
def test_every_command_works_on_tables(stage):
    write(stage, "ab")
    stage("provision", "orders", code=0)
    for table in "ab":
        stage.publish("row", topic=f"orders.public.{table}")
    waiver = "{ordering: false}}\nwaivers: [{rule: ordering, resource: '*', reason: test}]\nlabels: {a: b"
    write(stage, "ab", waiver)
    assert "needs-replace" in stage.judged("replace", "orders", "--table", "a", code=None).rules("warn")
    assert stage.api("GET", "subscriptions/orders-reader.public.b")["enableMessageOrdering"]
    write(stage, "ab")
    stage("replace", "orders", code=0)
    assert [stage.unacked(f"orders-reader.public.{table}") for table in "ab"] == [1, 1]

    shutil.rmtree(stage.workspace)
    stage("adopt", "orders", code=0)
    assert stage.judged("plan", "orders", code=0).json["changes"] == NO_CHANGES
    write(stage, "b")
    stage("provision", "orders", "--confirm", "*.public.a", code=0)

    write(stage, "")
    assert stage.judged("provision", "orders", "--yes", code=1).rules("fail") == {"topic-loss", "backlog-loss"}
    stage("provision", "orders", "--confirm", "*.public.*", code=0)
    write(stage, "a")
    stage("provision", "orders", "--confirm", "orders", "--confirm", "orders-reader", code=0)
    stage("destroy", "orders", "--confirm", "orders", code=0)
    assert (stage.names("topics"), stage.names("subscriptions"), stage.accounts()) == ([], [], [])
