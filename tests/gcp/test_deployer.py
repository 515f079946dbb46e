"""With `deployer`, Terraform and Python both act as that account."""

from provisioner.cloud import Cloud
from provisioner.target import sandbox_target
from tests import streams
from tests.lifecycle.stage import PROJECT

DEPLOYER = f"deployer@{PROJECT}.iam.gserviceaccount.com"
MEMBER = f"serviceAccount:{DEPLOYER}"
SPEC = f"deployer: {DEPLOYER}\nstate: {{bucket: acme-tfstate}}\nimpersonators: ['{MEMBER}']\n"


def test_every_change_is_made_as_the_deployer(google):
    google.write(SPEC)
    refused = google("provision", "orders", "--yes", code=3)
    assert f"add-iam-policy-binding {DEPLOYER} --member {google.sandbox.operator}" in " ".join(refused.stderr.split())

    cloud = Cloud(sandbox_target(google.sandbox), PROJECT, None)
    streams.create_account(cloud, DEPLOYER)
    streams.grant(cloud, "project", PROJECT, "roles/owner", MEMBER)
    streams.grant(cloud, "bucket", "acme-tfstate", "roles/storage.objectUser", MEMBER)
    streams.grant(cloud, "account", DEPLOYER, "roles/iam.serviceAccountTokenCreator", google.sandbox.operator)
    before = len(google.calls())
    google("provision", "orders", "--yes", code=0)
    google("status", "orders", code=0)
    calls = google.calls()[before:]
    assert {call["method"] for call in calls if call["member"] == google.sandbox.operator} == {"GenerateAccessToken"}
    assert {"CreateTopic", "ListSubscriptions"} <= {call["method"] for call in calls if call["member"] == MEMBER}


def test_a_rehearsal_needs_no_deployer(google):
    google.write(SPEC)
    assert "this rehearsal runs as you" in google("plan", "orders", "--target", "sandbox", code=0).stderr
