"""What `render` writes passes the gate and checkov's built-in checks, with nothing unknown."""

import os

from tests.gate.test_checkov import WITH_CHECKOV
from tests.support import ROOT

PLAN = "cd root && terraform init && terraform plan -out=tfplan && terraform show -json tfplan > ../plan.json"
SPEC = """
project: acme-prod
region: us-central1
target: sandbox
enable_apis: true
impersonators: ["group:data@example.com"]
topic: {retention: 7d, schema: {type: avro, file: SCHEMA, encoding: json}}
subscriptions:
  reader: {drain: true, dead_letter: {max_attempts: 5}}
  search: {consumers: ["group:search@example.com"]}
  webhook: {push: {endpoint: "https://example.com/changes"}}
  warehouse: {bigquery: {table: acme-prod.cdc.orders}}
  archive: {cloud_storage: {bucket: acme-archive, format: avro}}
alerts: {channels: [projects/acme-prod/notificationChannels/123]}
"""


def test_a_root_with_every_kind_of_subscription(cli):
    cli.spec("orders", SPEC.replace("SCHEMA", os.fspath(ROOT / "migrations" / "order.avsc")))
    cli("render", "orders", "--out", "root", code=0)
    cli("sandbox", "exec", "--", "sh", "-c", PLAN, code=0)
    ran = cli("check", "plan.json", "--checkov", "--format", "json", env=WITH_CHECKOV, code=0)
    assert (ran.rules("warn"), ran.rules("waived")) == ({"dead-letter-order"}, {"CKV_GCP_83"})
    assert {"checkov", "dead-letter-grants", "dead-letter-reader", "publisher-needs-viewer"} <= ran.rules("pass")
