"""The columns of BigQuery's tables. Any validly named table exists, and has no columns until it is given some."""

from provisioner.sandbox.server.call import Call
from provisioner.sandbox.server.routes import rest
from provisioner.sandbox.server.store import Json

_TABLE = "bigquery/v2/{projects/*/datasets/*/tables/*}"


@rest("bigquery", "GET", _TABLE, "GetTable")
def get_table(call: Call) -> Json:
    call.require("bigquery.tables.get")
    return _shown(call)


@rest("bigquery", "PATCH", _TABLE, "PatchTable")
def patch_table(call: Call) -> Json:
    # The sandbox's roles do not tell changing a table's columns from changing its rows.
    call.require("bigquery.tables.updateData")
    if "schema" in call.body:
        call.cloud.table_schemas[call.resource] = call.body["schema"]
    return _shown(call)


def _shown(call: Call) -> Json:
    _, project, _, dataset, _, table = call.resource.split("/")
    shown: Json = {"type": "TABLE", "tableReference": {"projectId": project, "datasetId": dataset, "tableId": table}}
    if call.resource in call.cloud.table_schemas:
        shown["schema"] = call.cloud.table_schemas[call.resource]
    return shown
