"""The tables file, the sample and the prices file."""

import contextlib
import random
from decimal import Decimal

import pytest

from provisioner.cost.model import Table
from provisioner.cost.prices import load_prices
from provisioner.cost.tables import measure_tables, read_tables
from provisioner.errors import BadInput

HEAD = "table,changes_per_second,change_bytes\n"
CLEAN = (Table("s.a", Decimal(1500), Decimal(256)), Table("s.b", Decimal("0.5"), Decimal(1536)))


@pytest.fixture
def saved(tmp_path):
    def save(text, name="t.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "text",
    [
        HEAD + "s.a,1500,256\ns.b,0.5,1536\ns.idle,0,\n",
        "\ufeff" + HEAD + '"s.a", "1,500", 256 B\r\n,,\r\n\r\ns.b,.5,1.5 KiB',
        "Rates in May\n\nTable;Changes per second;Change-Bytes\ns.a;1.500;256\ns.b;0,5;1.536\n",
        "change_bytes\tschema\ttable\tnote\tchanges_per_second\r256\ts\ta\tbusy\t1.5k\r1536\ts\tb\t\t0.5\r",
        HEAD + "s.a,1500,256\n# second export\n" + HEAD + "s.b,0.5,1536\n",
    ],
)
def test_tables_however_they_are_saved(saved, text):
    assert read_tables(saved(text)) == CLEAN


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,rate\na,1\n", "no header row"),
        (HEAD, "no table has any changes"),
        (HEAD + "a,-1,256\nb,1,NaN\n", r"(?s):2: changes_per_second: -1 is out of range.*:3: change_bytes"),
        (HEAD + "a,1,0\n", ":2: change_bytes: 0 is out of range"),
        (HEAD + "a,1,500,256\n", ":2: the row has more cells"),
        (HEAD + "a,1,1\na,1,1\n", "on line 2 too"),
        (HEAD + "a,1,1\nTotal,1,1\n", "count the others twice"),
        (HEAD + ",1,1\n", "the name is empty"),
        (HEAD + "a,90M,1\nb,90M,1\n", "total of 180,000,000"),
        (HEAD.replace(",", ";") + "a;1.500;256\n", "could be 1.500 or 1500"),
    ],
)
def test_a_faulty_or_ambiguous_tables_file_is_refused(saved, text, message):
    with pytest.raises(BadInput, match=message):
        read_tables(saved(text))


def test_any_rows_give_tables_or_a_message(saved):
    rng = random.Random(1)
    read = []
    for _ in range(600):
        cells = ["".join(rng.choices('11122a."\0,;k', k=rng.randint(1, 2))) for _ in range(3)]
        with contextlib.suppress(BadInput):
            read += read_tables(saved(HEAD + ",".join(cells)))
    assert len(read) > 10
    assert all(table.changes_per_second > 0 and table.name.isprintable() for table in read)


def test_a_sample_gives_each_table_its_rate_and_size(saved):
    first, second = saved("I\ts\ta\t1\nI\ts\tb\t12345\n", "1.ckt"), saved("U\ts\ta\t123\n", "2.ckt")
    assert measure_tables([first, second, first], 4) == (
        Table("s.a", Decimal("0.5"), Decimal(9), 10),
        Table("s.b", Decimal("0.25"), Decimal(12), 12),
    )


@pytest.mark.parametrize("text", ["", HEAD])
def test_a_sample_without_records_is_refused(saved, text):
    with pytest.raises(BadInput, match="no line starts"):
        measure_tables([saved(text)], 60)


def test_every_price_has_a_source_and_a_date():
    assert all(price.value > 0 and price.source and price.date[:4].isdigit() for price in load_prices().values())


def test_a_price_is_borrowed_outside_its_regions_unless_it_is_your_own(saved):
    assert load_prices()["compute.n2_standard_2"].at("us-east1").borrowed_from is None
    assert load_prices()["managed_kafka.compute"].at("us-east1").borrowed_from == "us-central1"
    own = load_prices(saved("managed_kafka.compute = 0.1"))["managed_kafka.compute"].at("us-east1")
    assert (own.value, own.borrowed_from) == (Decimal("0.1"), None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pubsub.thruput = 1", "nearest is pubsub.throughput"),
        ("pubsub.throughput = -1", "out of range"),
        ("pubsub.throughput = nan", "not a number"),
        ("compute.discount_1y = 120", "0 to 100 percent"),
        ('pubsub.throughput = {value = 1, unit = "GiB"}', 'its unit is "TiB"'),
        ("pubsub: {throughput: 1}", "Write UTF-8 TOML"),
    ],
)
def test_a_faulty_prices_file_is_refused(saved, text, message):
    with pytest.raises(BadInput, match=message):
        load_prices(saved(text))
