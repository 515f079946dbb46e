"""Whether Terraform could have work to do. test_breakages.py tries every breakage; these are the quieter changes."""

import json

import pytest

from provisioner import spec
from provisioner.cloud import desired, iam
from provisioner.verify import Verifier, differences
from tests import streams
from tests.verify.breakages import edit_alert, remake_account
from tests.verify.conftest import FULL, SCHEMA


def receipt_of(live):
    return Verifier().verify(live.cloud, live.migration, probe=False).receipt


def differing(live, receipt):
    return differences(Verifier().read(live.cloud, live.migration), receipt)


def remake_account_and_its_grants(live):
    needed = Verifier().read(live.cloud, live.migration).needed
    remake_account(live)
    streams.create_account(live.cloud, live.email)
    for needed_grant in needed:
        live.grant(needed_grant.kind, needed_grant.resource, needed_grant.role, needed_grant.member)


def respace_schema(live):
    schema = desired.schema(live.migration.schema)
    schema.definition += "\n"
    live.cloud.call(live.cloud.schemas.commit_schema, name=schema.name, schema=schema)


def describe_account(live):
    body = {"serviceAccount": {"description": "mine"}, "updateMask": "description"}
    live.cloud.rest("PATCH", "iam", iam.account_path(live.email), body)


def retitle_dashboard(live):
    (board,) = live.cloud.pages("monitoring", f"v1/projects/{live.project}/dashboards", "dashboards")
    live.cloud.rest("PATCH", "monitoring", f"v1/{board['name']}", {**board, "displayName": "mine"})


@pytest.mark.parametrize(
    ("text", "change"),
    [
        ("", remake_account_and_its_grants),
        ("", describe_account),
        ("topic: {schema: {type: avro, file: change.avsc}}", respace_schema),
        ("alerts: {}", lambda live: edit_alert(live, "publish-errors", "severity", "WARNING")),
        ("alerts: {}", retitle_dashboard),
        ("enable_apis: true", lambda live: live.api("iamcredentials", "disable")),
        ("waivers: [{rule: drift, resource: orders, reason: ours}]", lambda live: live.patch(live.topic, labels={})),
    ],
)
def test_a_change_that_verify_lets_pass_is_still_a_difference(make, text, change):
    live = make(text)
    receipt = receipt_of(live)
    assert differing(live, receipt) == []
    change(live)
    assert differing(live, receipt)


def test_unknown_is_a_difference(make):
    live = make(FULL + "enable_apis: true")
    receipt = receipt_of(live)
    assert differing(live, receipt) == []
    assert all(differing(live, unusable) for unusable in (None, {}, {"live": None, "probed": 7}))
    for method in ("ListTopics", "GetIamPolicy", "GetSchema", "GetServiceAccount", "GetProject", "ListDashboards"):
        live.switch(fail=[{"method": method, "status": "FAILED_PRECONDITION"}])
        assert differing(live, receipt), method


def test_a_schema_file_with_another_layout_is_no_drift(make):
    live = make("topic: {schema: {type: avro, file: change.avsc}}")
    indented = json.dumps(json.loads(SCHEMA), indent=2).replace("\n", "\r\n")
    live.migration.path.with_name("change.avsc").write_bytes(indented.encode())
    live.migration = spec.load(str(live.migration.path))
    assert live.verify().exit_code == 0
