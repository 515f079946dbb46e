"""The tables file."""

import contextlib
import random
from decimal import Decimal

import pytest

from provisioner.cost.model import TableLoad
from provisioner.cost.tables import as_cell, read_tables
from provisioner.errors import BadInput

pytestmark = pytest.mark.fast

HEAD = "table,changes_per_second,change_bytes\n"
CLEAN = (TableLoad("s.a", Decimal(1500), Decimal(256)), TableLoad("s.b", Decimal("0.5"), Decimal(1536)))
PSQL = """\
shop=# select * from rates;
 table | changes_per_second | change_bytes
-------+--------------------+--------------
 s.a   |               1500 |          256
 s.b   |                0.5 |         1536
(2 rows)

Time: 1.204 ms
shop=#
"""
MYSQL = """\
+--------------+------------+--------------------+--------------+
| TABLE_SCHEMA | TABLE_NAME | changes_per_second | change_bytes |
+--------------+------------+--------------------+--------------+
| s            | a          |          1500.0000 |          256 |
| s            | b          |             0.5000 |         1536 |
+--------------+------------+--------------------+--------------+
2 rows in set (0.00 sec)
"""
SQLPLUS = """\
SQL> @rates

TABLE_NAME NOTE   CHANGES_PER_SECOND CHANGE_BYTES
---------- ------ ------------------ ------------
s.a        a b                  1500          256

TABLE_NAME NOTE   CHANGES_PER_SECOND CHANGE_BYTES
---------- ------ ------------------ ------------
s.b\t\t\t\t  .5         1536

2 rows selected.
"""


@pytest.fixture
def saved(tmp_path):
    def save(text, name="t.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "text",
    [
        HEAD + "s.a,1500,256\ns.b,0.5,1536\n",
        "\ufeff" + HEAD + '"s.a", "1,500", 256 B\r\n,,\r\n\r\ns.b,.5,1.5 KiB',
        "Rates in May\n\nTable;Changes per second;Change-Bytes\ns.a;1.500;256\ns.b;0,5;1.536\n",
        "change_bytes\tschema\ttable\tnote\tchanges_per_second\r256\ts\ta\tbusy\t1.5k\r1536\ts\tb\t\t0.5\r",
        HEAD + "s.a,1500,256\n# second export\n" + HEAD + "s.b,0.5,1536\n",
        "schemaname,relname,changes_per_second,change_bytes\ns,a,1500,256\ns,b,0.5,1536\n",
        PSQL,
        PSQL.replace("|", "\u2502").replace("-", "\u2500").replace("+", "\u253c"),
        "table|changes_per_second|change_bytes\ns.a|1500.000|256\ns.b|0.5|1536\n(2 rows)\n",
        MYSQL,
        SQLPLUS,
        "table,changes_per_day,change_bytes\n-----,---,---\ns.a,129600000,256\ns.b,43200,1536\n\n(2 rows affected)\n",
    ],
)
def test_tables_however_they_are_saved(saved, text):
    assert read_tables(saved(text)) == CLEAN


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,rate\na,1\n", "no header row"),
        ("-[ RECORD 1 ]\ntable | a\nchanges_per_second | 1\nchange_bytes | 1\n", "export CSV"),
        (HEAD + "a,1,1\nv_sales,NULL,NULL\n", ":3: changes_per_second: v_sales has NULL, as for a view"),
        (HEAD + "a,,1\n", "a has no figure"),
        (HEAD.replace("\n", ",has_key\n") + "a,1,1,maybe\n", ":2: has_key: .* is not one of yes"),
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
    assert all(table.changes_per_second >= 0 and table.name.isprintable() for table in read)


def test_one_name_in_two_schemas_is_two_tables(saved):
    tables = read_tables(saved("schemaname," + HEAD + "eu,orders,238.5,410\nus,orders,100,410\n"))
    assert [table.name for table in tables] == ["eu.orders", "us.orders"]


def test_measured_columns_and_idle_tables_are_kept(saved):
    more = ",peak_per_second,has_key,rows,row_bytes,connector\n"
    assert read_tables(saved(HEAD.replace("\n", more) + "a,2,9,5,no,NULL,,debezium\nb,0,,,yes,70,8,\n")) == (
        TableLoad("a", 2, 9, peak_per_second=5, has_key=False, connector="debezium"),
        TableLoad("b", 0, 8, has_key=True, rows=70, row_bytes=8, row_only=True),
    )


@pytest.mark.parametrize("name", ["=1+1.a", "#s.a", "'s.a", "-s.a", "@s.a"])
def test_a_name_is_neither_a_formula_nor_a_comment(saved, name):
    assert as_cell(name)[0] == "'"
    assert read_tables(saved(f"{HEAD}{as_cell(name)},1,1\n"))[0].name == name
