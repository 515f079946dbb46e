"""A topic for each table: its names, its limits, and the root that it renders."""

import re

import pytest

from provisioner.engine import render
from provisioner.errors import BadInput

pytestmark = pytest.mark.fast

TABLES = "tables: [public.orders, public.customers, sales.orders]\n"
CONSUMERS = """\
subscriptions:
  reader: {dead_letter: {}}
  audit: {name: audit, tables: public.orders}
  warehouse: {bigquery: {table: "acme-prod.cdc_{schema}.{table}"}}
  archive: {cloud_storage: {bucket: acme-archive, prefix: "{schema}/{table}/"}}
"""


def test_each_table_has_a_topic_and_each_consumer_a_subscription_on_it(load):
    migration = load("connector: debezium\n" + TABLES + CONSUMERS)
    assert [topic.name for topic in migration.all_topics] == [
        "orders.public.orders",
        "orders.public.customers",
        "orders.sales.orders",
        "orders-metadata",
        "orders-reader-dead-letter",
    ]
    assert len(migration.subscriptions) == 10
    assert migration.subscription("audit").name == "audit.public.orders"
    reader = migration.subscription("reader", table="customers")
    assert (reader.name, reader.topic.name) == ("orders-reader.public.customers", "orders.public.customers")
    assert migration.subscription("warehouse", table="sales.orders").bigquery.table == "acme-prod.cdc_sales.orders"
    assert migration.subscription("archive", table="sales.orders").cloud_storage.prefix == "sales/orders/"


@pytest.mark.parametrize(
    ("table", "topic", "destination"),
    [
        ("dbo.Order Détails$", "dbo.Order_D_tails_", "dbo.Order_D_tails_"),
        ("my-shop.line-items", "my-shop.line-items", "my_shop.line-items"),
        ("C##HR.JOBS (2024)", "C__HR.JOBS__2024_", "C__HR.JOBS__2024_"),
    ],
)
def test_a_topic_is_named_as_debezium_names_it(load, table, topic, destination):
    export = "subscriptions: {a: {bigquery: {table: 'acme-prod.{schema}.{table}'}}}"
    (subscription,) = load(f"tables: '{table}'\ntopic: {{name: a+b}}\n{export}").subscriptions
    assert (subscription.table, subscription.topic.name, subscription.bigquery.table) == (
        table,
        f"a+b.{topic}",
        f"acme-prod.{destination}",
    )
    assert subscription.stem == "orders-a"


@pytest.mark.parametrize(
    ("key", "table", "said"),
    [
        ("reader", None, "Give --table one of: public.orders, public.customers, sales.orders"),
        ("reader", "orders", "several tables named"),
        ("reader", "public.absent", "no table named"),
        ("audit", "customers", "does not read public.customers"),
        (None, None, "--subscription one of: reader, .* --table chooses among: public.orders"),
        (None, "public.orders", "Give --subscription one of: reader, audit,"),
    ],
)
def test_an_unclear_choice_lists_the_options(load, key, table, said):
    with pytest.raises(BadInput, match=said):
        load(TABLES + CONSUMERS).subscription(key, table=table)


@pytest.mark.parametrize(
    ("text", "line", "said"),
    [
        ("tables:\n- a.b\n- orders", 5, "SCHEMA.TABLE"),
        ("tables:\n- a.b\n- public.*", 5, "without quotes or patterns"),
        ("tables: '[dbo].[Orders]'", 3, "without quotes or patterns"),
        (r"tables: public\.orders", 3, "without quotes or patterns"),
        ("tables: “public”.“orders”", 3, "without quotes or patterns"),
        ("tables: shop.dbo.Orders\nsubscriptions: {a: {bigquery: {table: 'acme-prod.a.{table}'}}}", 3, '"dbo.Orders"'),
        ("tables: a.b, a.c", 3, "as a list"),
        ("tables: a.b\u200bc", 3, "U+200B"),
        ("tables:\n- a.b\n- a.b", 5, "listed twice"),
        ("tables:\n- a.b_c\n- a.b$c", 5, "would share the topic orders.a.b_c"),
        (f"tables:\n- a.{'b' * 241}", 4, "limit of 249"),
        (f"tables: [a.bcd]\nsubscriptions:\n  a: {{name: {'n' * 250}}}", 5, "3 to 255"),
        ("tables: [a.b, b.b]\nsubscriptions:\n  a: {tables: [a.b]}", 3, "no subscription reads b.b"),
        ("tables: [a.orders]\nsubscriptions:\n  a: {}\n  b: {tables: [a.order]}", 6, 'Did you mean "a.orders"'),
        ("tables: [a.b]\nsubscriptions:\n  a: {name: same}\n  b: {name: same}", 6, "used twice"),
        ("subscriptions:\n  a: {tables: [a.b]}", 4, "List them at the top too"),
        ("subscriptions:\n  a: {bigquery: {table: 'acme-prod.a.{table}'}}", 4, "needs a topic for each table"),
        (TABLES + "subscriptions:\n  a: {bigquery: {table: 'acme-prod.a.{table}'}}", 5, "Add {schema}"),
        (TABLES + "subscriptions:\n  a: {cloud_storage: {bucket: abc, prefix: '{tabel}/'}}", 5, "stands for nothing"),
        ("tables: [a_b.c]\nsubscriptions:\n  a: {bigquery: {table: 'acme-{schema}.a.t'}}", 5, "for a_b.c"),
        ("tables: [a-b.c, a_b.c]\nsubscriptions: {a: {bigquery: {table: 'acme-prod.{schema}.{table}'}}}", 4, "its own"),
        ("tables: [[a]]\nsubscriptions: {a: {tables: a.b}}", 3, "text is needed"),
        ("connector: wirekite\ntables: [a.b]", 4, "to one topic"),
        (f"tables: [{', '.join(f'a.t{n}' for n in range(5001))}]\nsubscriptions: {{a: , b: }}", 4, "10,002"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_faulty_table_or_name_is_refused_once_with_its_line(load, text, line, said):
    with pytest.raises(BadInput, match=rf"^migrations/orders.yaml:{line}: .*{re.escape(said)}.*\n1 problem"):
        load(text)


def blocks(migration):
    parts = re.split(r"(?m)^\}\n", render.files(migration, None)["main.tf"])
    return {part for part in parts if not part.lstrip().startswith("output")}


def test_adding_a_table_changes_no_other_block(load):
    before = blocks(load(TABLES + CONSUMERS))
    after = blocks(load(TABLES.replace("[", "[first.one, ") + CONSUMERS))
    assert before < after
    assert all("first_one" in block or "cdc_first" in block for block in after - before)


def test_a_grant_that_tables_share_is_made_once(load):
    main = render.files(load(TABLES + CONSUMERS), None)["main.tf"]
    assert main.count('resource "google_storage_bucket_iam_member"') == 2
    assert main.count('"publisher_orders-reader-dead-letter_agent"') == 1
