"""When `provision` may do without Terraform, and what it may never overlook."""

import json

import pytest

from provisioner.lifecycle import provision, steps
from tests.lifecycle.stage import ACCOUNT, NO_CHANGES, PROJECT, SPEC

pytestmark = pytest.mark.xdist_group("edits")

TOPIC, READER = "topics/orders", "subscriptions/orders-a"
ACCOUNT_PATH = f"iam/v1/projects/{PROJECT}/serviceAccounts/{ACCOUNT}"
BY_HAND = [
    (TOPIC, "labels", {"migration": "other"}),
    (TOPIC, "messageRetentionDuration", "86400s"),
    (TOPIC, "kmsKeyName", f"projects/{PROJECT}/locations/us-central1/keyRings/cdc/cryptoKeys/orders"),
    (READER, "labels", {}),
    (READER, "ackDeadlineSeconds", 90),
    (READER, "messageRetentionDuration", "172800s"),
    (READER, "enableExactlyOnceDelivery", False),
    (READER, "expirationPolicy", {"ttl": "2678400s"}),
    (READER, "retryPolicy", {"minimumBackoff": "1s"}),
    (READER, "deadLetterPolicy", {"deadLetterTopic": f"projects/{PROJECT}/{TOPIC}"}),
    ("subscriptions/orders-c", "pushConfig", {"pushEndpoint": "https://example.com/"}),
]


@pytest.fixture
def reaches_terraform(provisioned, monkeypatch):
    monkeypatch.setattr(steps, "propose", lambda *_: None)

    def reaches():
        with provisioned.job() as job:
            return provision.plan(job) is None

    return reaches


def test_an_unchanged_run_starts_no_terraform_repeats_no_probe_and_writes_nothing(provisioned):
    ran = provisioned("provision", "orders", "--terraform", "false", code=0)
    assert "Terraform was not started" in ran.stdout and "not probed again" in ran.stdout
    assert provisioned.writes() == []


def test_each_setting_that_is_changed_by_hand_reaches_terraform(provisioned, reaches_terraform):
    key = BY_HAND[2][2]
    number = provisioned.sandbox.request("GET", f"cloudresourcemanager/v1/projects/{PROJECT}")["projectNumber"]
    agent = f"serviceAccount:service-{number}@gcp-sa-pubsub.iam.gserviceaccount.com"
    policy = {"bindings": [{"role": "roles/cloudkms.cryptoKeyEncrypterDecrypter", "members": [agent]}]}
    provisioned.sandbox.request("POST", f"cloudkms/v1/{key}:setIamPolicy", {"policy": policy})
    for path, field, value in BY_HAND:
        assert not reaches_terraform(), f"before {field}"
        old = provisioned.api("GET", path).get(field)
        provisioned.patch(path, **{field: value})
        assert reaches_terraform(), field
        provisioned.patch(path, **{field: old})


def remake_account(stage):
    stage.sandbox.request("DELETE", ACCOUNT_PATH)
    stage.create_account()


def edit_state(stage):
    file = stage.workspace / "terraform.tfstate"
    file.write_text(file.read_text().replace('"PREVENT"', '"DELETE"', 1))


def unfinished_apply(stage):
    file = stage.workspace / "record.json"
    file.write_text(json.dumps({**json.loads(file.read_text()), "state_digest": ""}))


@pytest.mark.parametrize(
    "breakage",
    [
        lambda stage: stage.api("POST", f"{READER}:setIamPolicy", {"policy": {}}),
        remake_account,
        edit_state,
        unfinished_apply,
        lambda stage: stage.write(f"{SPEC}impersonators: [group:ops@example.com]"),
    ],
    ids=["grant", "account", "state", "unfinished", "spec"],
)
def test_a_breakage_or_an_edit_reaches_terraform(provisioned, reaches_terraform, breakage):
    breakage(provisioned)
    assert reaches_terraform()


def test_a_deleted_subscription_is_made_again_and_its_gap_fails_until_accepted(provisioned):
    provisioned.api("DELETE", READER)
    provisioned.api("POST", "subscriptions/orders-b:detach")
    provisioned.publish("lost")
    first = provisioned.judged("provision", "orders", code=1)
    gaps = first.findings("fail")
    assert [(gap["rule"], "may be lost" in gap["message"]) for gap in gaps] == [("stream-gap", True)] * 2
    assert provisioned.names("subscriptions") == ["orders-a", "orders-b", "orders-c"]
    assert not provisioned.api("GET", "subscriptions/orders-b").get("detached")

    assert provisioned.judged("provision", "orders", "--yes", code=1).rules("fail") == {"stream-gap"}
    provisioned("provision", "orders", "--confirm", "orders-a", "--confirm", "orders-b", code=0)
    assert provisioned.judged("provision", "orders", code=0).json["changes"] == NO_CHANGES


def test_a_stream_that_does_not_fit_can_still_be_made_safer(provisioned):
    hot = "workload: {changes_per_second: 50000, change_bytes: 1000}\n"
    provisioned.write(SPEC.replace("orders-a}", "orders-a, retention: 7d}") + hot)
    assert "key-throughput" in provisioned.judged("provision", "orders", code=0).rules("warn")
    assert provisioned.api("GET", READER)["messageRetentionDuration"] == "604800s"


def test_plan_honours_waivers_of_fit_alerts_and_preflight(stage):
    waived = {"key-throughput": "orders", "alerts": "orders", "preflight": ACCOUNT}
    waivers = [{"rule": rule, "resource": resource, "reason": "known"} for rule, resource in waived.items()]
    stage.write(
        f"workload: {{changes_per_second: 2000, change_bytes: 1000}}\nwaivers: {json.dumps(waivers)}", target="gcp"
    )
    assert stage.judged("plan", "orders", "--target", "sandbox", code=0).rules("waived") == set(waived)


def test_plan_never_overwrites_a_file_that_is_no_plan(stage):
    file = stage.write()
    text = file.read_text()
    assert "is not a saved plan" in stage("plan", "orders", "--out", file, code=2).stderr
    assert file.read_text() == text


@pytest.mark.parametrize(
    ("file", "text"), [("record.json", '{"format":1}'), ("terraform.tfstate", '{"resources":[3]}')]
)
def test_a_damaged_record_or_state_gives_a_message(stage, file, text):
    stage.write()
    stage.workspace.mkdir(parents=True)
    (stage.workspace / file).write_text(text)
    assert f"{file} is damaged" in stage("provision", "orders", code=3).stderr
