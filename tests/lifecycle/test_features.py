"""The example specs, and what the rest of Pub/Sub needs from an apply."""

import json
import re
import shutil

import pytest

from tests.lifecycle.stage import NO_CHANGES, PROJECT
from tests.support import ROOT

KEY = f"projects/{PROJECT}/locations/us-central1/keyRings/cdc/cryptoKeys/orders"
TRICKY = 'say "hi" ${var.project} %{ if true }\\n'


def test_every_example_provisions_verifies_and_has_an_empty_second_plan(stage):
    shutil.copytree(ROOT / "migrations", stage.folder / "migrations")
    stage.write("subscriptions: {reader: {ordering: false}}", name="broken")
    first = stage.judged("provision", "--all", code=1)
    results = {migration["name"]: migration["ok"] for migration in first.json["migrations"]}
    examples = [path.stem for path in (ROOT / "migrations").glob("*.yaml")]
    assert results == {"broken": False, **dict.fromkeys(examples, True)}, first.output
    assert (first.rules("fail"), first.rules("unknown")) == ({"ordering"}, set())
    assert "dead-letter-order" in first.rules("warn")
    assert "on topic watched-reader-dead-letter for" in first.stderr and not re.search(r"on \w+ +for", first.stderr)
    assert stage.judged("plan", *examples, code=0).json["changes"] == NO_CHANGES


def test_users_text_reaches_the_api_unchanged_and_a_schema_takes_revisions(stage):
    schema = {"type": "record", "name": "Order", "doc": TRICKY, "fields": [{"name": "id", "type": "long"}]}
    file = stage.folder / "order.avsc"
    file.write_text(json.dumps(schema))
    rule = f"attributes.a = {json.dumps(TRICKY)}"
    topic = {"schema": {"type": "avro", "file": "../order.avsc"}}
    keys = {"description": TRICKY, "topic": topic, "subscriptions": {"reader": {"filter": rule}}}
    stage.write("".join(f"{key}: {json.dumps(value)}\n" for key, value in keys.items()))
    stage("provision", "orders", code=0)
    assert stage.api("GET", "subscriptions/orders-reader")["filter"] == rule
    assert stage.api("GET", "schemas/orders-avro?view=FULL")["definition"] == file.read_text()
    (account,) = stage.sandbox.request("GET", f"iam/v1/projects/{PROJECT}/serviceAccounts")["accounts"]
    assert account["description"] == TRICKY

    file.write_text(json.dumps({**schema, "fields": [*schema["fields"], {"name": "n", "type": "long", "default": 0}]}))
    assert stage.judged("provision", "orders", code=0).json["changes"] == {"add": 0, "change": 1, "destroy": 0}
    assert len(stage.api("GET", "schemas/orders-avro:listRevisions")["schemas"]) == 2

    for _ in range(18):
        stage.api("POST", "schemas/orders-avro:commit", {"schema": {"type": "AVRO", "definition": file.read_text()}})
    file.write_text(json.dumps({**schema, "fields": [{"name": "id", "type": "string"}]}))
    refused = stage.judged("provision", "orders", code=1)
    assert refused.rules("fail") == {"schema-revision", "schema-full"}
    revision = next(finding for finding in refused.findings("fail") if finding["rule"] == "schema-revision")
    assert "id" in revision["message"].split()


def test_a_keys_grant_stays_for_a_backlog_and_for_other_users(stage):
    def granted(key):
        return bool(stage.sandbox.request("GET", f"cloudkms/v1/{key}:getIamPolicy").get("bindings"))

    stage.write(f"topic: {{kms_key: {KEY}-old}}")
    stage("provision", "orders", code=0)
    stage.write(f"topic: {{kms_key: {KEY}}}")
    assert "You can revoke it after" in stage("provision", "orders", code=0).stderr
    assert granted(f"{KEY}-old") and granted(KEY)
    stage.api("PUT", "topics/theirs", {"kmsKeyName": KEY})
    stage("destroy", "orders", "--confirm", "orders", code=0)
    assert (granted(KEY), stage.names("topics")) == (True, ["theirs"])


@pytest.mark.soak
def test_provision_waits_for_iam_to_spread_but_not_past_its_deadline(stage):
    stage.sandbox.switch(PROJECT, iam_delay=3600)
    stage.write("subscriptions: {reader: {bigquery: {table: acme-prod.cdc.orders}}}")
    assert "Run this again" in stage("provision", "orders", "--wait", "1s", code=3).stderr

    process = stage.start("provision", "orders")
    while "until a new grant has spread" not in (line := process.stdout.readline()):
        assert line, "it ended without waiting"
    stage.sandbox.switch(PROJECT, iam_delay=None)
    stage.sandbox.advance(PROJECT, 3601)
    output = process.communicate()[0]
    assert process.returncode == 0, output


def test_a_fresh_project_with_googles_delays_is_provisioned_and_replaced(stage):
    stage.sandbox.switch(PROJECT, like_google=True)
    services = f"serviceusage/v1/projects/{PROJECT}/services"
    for api in ("pubsub", "monitoring"):
        stage.sandbox.request("POST", f"{services}/{api}.googleapis.com:disable", {})
    stage.write("enable_apis: true\nsubscriptions: {reader: {dead_letter: {}}}")
    assert "Turning on" in stage("provision", "orders", code=0).stderr

    stage.sandbox.switch(PROJECT, passing_404s=0)
    stage.publish("kept", attributes={"eu": ""})
    stage.sandbox.switch(PROJECT, passing_404s=2)
    stage.write("enable_apis: true\nsubscriptions: {reader: {dead_letter: {}, filter: 'attributes:eu'}}")
    stage("replace", "orders", "--confirm", "orders-reader", code=0)
    assert (stage.unacked("orders-reader"), stage.names("snapshots")) == (1, [])
