"""What the settings do to real events is tested by `make interop`."""

import json
import re

import pytest

from provisioner import connectors
from provisioner.connectors.connector import ConfigRequest
from provisioner.errors import BadInput
from tests import streams

pytestmark = pytest.mark.fast

DEBEZIUM = connectors.get("debezium")
TABLES = "tables: [public.orders, sales.orders, public.carts]\n"


@pytest.fixture
def load(tmp_path):
    return lambda text="": streams.write(tmp_path, f"connector: debezium\n{text}")


@pytest.fixture
def settings(load):
    def printed(text=""):
        lines = DEBEZIUM.settings["debezium"](ConfigRequest(load(text), None, None)).text.splitlines()
        return dict(line.removeprefix("debezium.").split("=", 1) for line in lines)

    return printed


def with_filter(text):
    return f"subscriptions: {{reader: {{filter: {json.dumps(text)}}}}}\n"


def test_events_are_lean_and_pinned_to_the_region(settings):
    printed = settings()
    assert printed["format.schemas.enable"] == printed["source.extended.headers.enabled"] == "false"
    assert printed["sink.pubsub.region"] == "us-central1"
    assert printed["source.decimal.handling.mode"] == "string"
    assert "format.value.schemas.enable" not in printed
    assert settings("events: with-schema")["format.value.schemas.enable"] == "true"


@pytest.mark.parametrize("layout", ["", TABLES])
def test_every_record_is_routed_to_a_topic_that_exists(load, settings, layout):
    text = "topic: {name: a.b_c-d}\n" + layout
    printed = settings(text)

    def routed(topic):
        not_rows = printed["transforms.metadata.regex"].replace("${debezium.source.topic.prefix}", "my.db")
        not_rows = not_rows.replace(
            "${debezium.source.signal.data.collection}", printed["source.signal.data.collection"]
        )
        if re.fullmatch(not_rows, topic):
            return printed["transforms.metadata.replacement"]
        if not layout:
            return printed["transforms.route.topic.replacement"]
        table = re.fullmatch(printed["transforms.route.regex"], topic)[1]
        return printed["transforms.route.replacement"].replace("$1", table)

    migration = load(text)
    rows = {routed(f"my.db.{table}") for table in ("public.orders", "sales.orders", "public.carts")}
    assert rows == {topic.name for topic in migration.topics}
    not_rows = ["my.db.transaction", "my.db.message", "my.db.debezium.orders_signal", "__debezium-heartbeat.my.db"]
    others = {routed(name) for name in ["my.db", *not_rows]}
    assert others == {migration.side_topic.name}


def test_only_the_listed_tables_are_captured(settings):
    assert settings(TABLES)["source.table.include.list"] == "public[.]orders,sales[.]orders,public[.]carts"
    assert "source.table.include.list" not in settings()


@pytest.mark.parametrize(
    ("head", "text", "said"),
    [
        ("", 'attributes.table = "orders"', r'`events: flat` and write attributes.__table = "\"orders\""'),
        ("", r'attributes.__table = "\"orders\""', "`events: flat`"),
        ("", 'attributes.op = "c"', "attributes.__op"),
        ("", r'attributes.__op = "\"c\"" OR attributes.__op = "u"', r'Write "\"u\"" for u'),
        ("", r'attributes.__op = "\"insert\""', "one of c, u, d"),
        ("", r'attributes.__op = "\"c\"" AND attributes.__op = "\"u\""', "no change can match"),
        ("events: flat\n", 'hasPrefix(attributes.__table, "ord")', r'Write "\"ord" for ord'),
        ("events: flat\n" + TABLES, r'attributes.__table = "\"order\""', "is never"),
    ],
)
def test_a_filter_that_would_lose_changes_is_refused_with_what_would_work(load, head, text, said):
    with pytest.raises(BadInput, match=re.escape(said)):
        load(head + with_filter(text))


def test_a_filter_that_can_work_gets_its_attributes(settings):
    assert settings(with_filter(r'attributes.__op != "\"d\""'))["transforms.op.headers"] == "__op"
    flat = settings("events: flat\n" + with_filter(r'attributes.__table = "\"orders\"" AND attributes:__op'))
    assert flat["transforms.unwrap.add.headers"].startswith("op,table")


def test_a_topic_schema_is_refused(load, tmp_path):
    (tmp_path / "row.avsc").write_text('{"type": "record", "name": "Row", "fields": [{"name": "id", "type": "long"}]}')
    with pytest.raises(BadInput, match="Debezium sends plain JSON"):
        load("topic: {schema: {type: avro, file: ../row.avsc, encoding: binary}}")


@pytest.mark.parametrize(
    ("head", "table", "said"),
    [
        ("", "products", "set `events: flat` and `tables: "),
        (TABLES, "{schema}_{table}", "set `events: flat`."),
        ("events: flat\n" + TABLES, "everything", "{table}"),
        ("events: flat\n" + TABLES, "{table}", "{schema}"),
    ],
)
def test_columns_that_cannot_be_filled_are_refused_with_the_lines_to_add(load, head, table, said):
    with pytest.raises(BadInput, match=re.escape(said)):
        load(f"{head}subscriptions: {{w: {{bigquery: {{table: 'acme-prod.raw.{table}', columns: table_schema}}}}}}")


ENVELOPE = {"op": "c", "source": {"db": "shop", "schema": "public", "table": "orders"}}


@pytest.mark.parametrize(
    ("data", "attributes", "key", "table"),
    [
        (ENVELOPE, {}, "default", "public.orders"),
        ({"schema": {}, "payload": ENVELOPE}, {}, '{"id":1}', "public.orders"),
        ({"op": "c", "source": {"db": "shop", "table": "orders"}}, {}, "default", "shop.orders"),
        # A flat row's own columns are never taken for an envelope.
        (ENVELOPE, {"__table": '"log"', "__db": '"shop"'}, "default", "shop.log"),
        ({"id": 1}, {}, '{"id":1,"__dbz__physicalTableIdentifier":"my.db.public.carts"}', "public.carts"),
        ({"op": "c", "source": 7}, {}, "[" * 5000, None),
        ([1], {}, "", None),
    ],
)
def test_a_message_says_its_table(data, attributes, key, table):
    assert DEBEZIUM.table_of(json.dumps(data).encode(), attributes, key) == table
