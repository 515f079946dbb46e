"""A BigQuery table's columns are held to its source table's."""

import pytest

from provisioner.cloud import Cloud, iam
from provisioner.cloud.project import Project
from provisioner.sandbox import session
from provisioner.source.tables import Form, SourceColumn, SourceTable
from provisioner.target import sandbox_target
from provisioner.verify.checks import bigquery_columns
from tests import streams

pytestmark = pytest.mark.xdist_group("bigquery-columns")

SPEC = """\
connector: debezium
events: flat
source: postgresql://debezium@127.0.0.1:9/shop
tables: [public.orders]
exclude_columns: [public.orders.secret]
subscriptions: {warehouse: {bigquery: {table: "PROJECT.cdc.{table}", columns: table_schema}}}
"""
COLUMNS = [
    SourceColumn("id", "integer", Form.INTEGER),
    SourceColumn("Due Date", "date", Form.DATE),
    SourceColumn("tags", "text[]", Form.TEXT, is_array=True),
    SourceColumn("secret", "text", Form.TEXT),
]
FIELDS = {
    "id": ("INTEGER", "REQUIRED"),
    "due_date": ("INTEGER", "NULLABLE"),
    "tags": ("STRING", "REPEATED"),
    **dict.fromkeys(["__deleted", "__op"], ("STRING", "NULLABLE")),
    **dict.fromkeys(["__ts_ns", "__source_ts_ms", "__position"], ("INTEGER", "NULLABLE")),
}


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    with session.join(tmp_path_factory.mktemp("sandbox")) as sandbox:
        yield sandbox_target(sandbox)


@pytest.mark.parametrize(
    ("changed", "status", "said"),
    [
        ({}, "pass", "has the columns"),
        ({"due_date": ("DATE", "NULLABLE"), "older": ("STRING", "NULLABLE")}, "pass", "has the columns"),
        ({"due_date": None}, "fail", "ADD COLUMN IF NOT EXISTS `Due_Date` INT64"),
        ({"__position": None}, "fail", "it lacks __position"),
        ({"due_date": ("STRING", "NULLABLE")}, "fail", "is STRING, and public.orders sends INT64"),
        ({"tags": ("STRING", "NULLABLE")}, "fail", "sends ARRAY<STRING>"),
        ({"due_date": ("INTEGER", "REQUIRED")}, "fail", "DROP NOT NULL"),
        (dict.fromkeys(FIELDS), "warn", "no columns yet"),
    ],
)
def test_columns(target, tmp_path, changed, status, said):
    migration = streams.write(tmp_path, SPEC)
    cloud = Cloud(target, migration.project, migration.region)
    fields = [{"name": name, "type": field[0], "mode": field[1]} for name, field in (FIELDS | changed).items() if field]
    cloud.rest("PATCH", "bigquery", iam.table_path(f"{migration.project}.cdc.orders"), {"schema": {"fields": fields}})
    tables = {"public.orders": SourceTable("public", "orders", COLUMNS, ["id"], key_identifies_row=True)}
    (finding,) = bigquery_columns.check(Project(cloud), migration, tables)
    assert finding.status == status
    assert said in f"{finding.message} {finding.fix}"
