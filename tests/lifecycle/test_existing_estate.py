"""`init --from` and `adopt`, on streams that other people made."""

import base64
import json
import re
from pathlib import Path

import pytest

from provisioner import spec
from provisioner.engine import toolchain
from provisioner.errors import BadInput
from provisioner.lifecycle import previous_owner
from tests.engine.test_handover import run
from tests.lifecycle.stage import NO_CHANGES, OTHER_TEAM, PROJECT

DATA, ANALYTICS = "corp-data-prod", "corp-analytics-prod"
TOPIC = f"projects/{PROJECT}/topics/orders"


def terraform(stage, folder, *arguments):
    return run(stage.sandbox, toolchain.terraform, folder, *arguments)


def settings_in(stage, projects):
    """Return every topic and subscription by path, without our own labels."""
    found = {}
    for project in projects:
        for kind in ("topics", "subscriptions"):
            for live in stage.sandbox.request("GET", f"pubsub/v1/projects/{project}/{kind}").get(kind, []):
                labels = live.pop("labels", {})
                ours = re.compile("migration$|read-by$|provisioner-")
                live["labels"] = {key: value for key, value in labels.items() if not ours.match(key)}
                found[live["name"]] = live
    return found


def without_blocks(root, removed_blocks):
    """Edit the old root as `adopt` says: delete the removed resources, and write the id of one that is referred to."""
    for kind, name in re.findall(r"from = (\w+)\.(\w+)\n", removed_blocks):
        root, count = re.subn(rf'(?ms)^resource "{kind}" "{name}" {{\n.*?^}}\n', "", root)
        assert count == 1
    return root + removed_blocks


@pytest.mark.soak
def test_three_hand_made_streams_are_taken_over_unchanged(stage):
    old = stage.folder / "old"
    old.mkdir()
    root = Path(__file__).with_name("estate.tf").read_text()
    (old / "main.tf").write_text(root)
    terraform(stage, old, "init")
    terraform(stage, old, "apply", "-auto-approve", "-parallelism=100")
    before = settings_in(stage, [DATA, ANALYTICS])
    message = {"data": base64.b64encode(b"row").decode(), "orderingKey": "k"}
    for path, live in before.items():
        if live["labels"].get("carries") == "changes":
            stage.sandbox.request("POST", f"pubsub/v1/{path}:publish", {"messages": [message] * 3})

    streams = {"shop": ["shopdb.*"], "ledger": ["PRD_Ledger_CDC"], "inventory": ["inventory-cdc"]}
    streams["analytics"] = ["inventory-cdc", "--project", ANALYTICS]
    blocks = ""
    for name, (topic, *options) in streams.items():
        stage("init", name, "--from", f"projects/{DATA}/topics/{topic}", *options, "--target", "sandbox", code=0)
        blocks += stage.judged("adopt", name, code=0).json["removed_blocks"]
    assert stage.judged("plan", "--all", code=0).json["changes"] == NO_CHANGES

    after = settings_in(stage, [DATA, ANALYTICS])
    migrations = {name: spec.load(str(stage.folder / "migrations" / f"{name}.yaml")) for name in streams}
    adopted = [wanted.path for migration in migrations.values() for wanted in migration.subscriptions]
    assert len(adopted) == 7
    for path in adopted:
        assert stage.sandbox.backlog(path)["unacked"] == 3
        assert not after[path].pop("expirationPolicy")
        before[path].pop("expirationPolicy")
    assert after == before
    assert migrations["shop"].subscriptions[0].stem == "{table}-to-dwh"
    assert migrations["ledger"].spec.publishers == (f"serviceAccount:ledger-pub@{DATA}.iam.gserviceaccount.com",)
    assert migrations["inventory"].subscriptions[0].read_by == "dataflow"

    (old / "main.tf").write_text(without_blocks(root, blocks))
    terraform(stage, old, "plan", "-out=plan")
    changes = json.loads(terraform(stage, old, "show", "-json", "plan"))["resource_changes"]
    actions = [action for change in changes for action in change["change"]["actions"]]
    assert (set(actions), actions.count("forget")) == ({"no-op", "forget"}, 15)


def test_a_stream_that_breaks_rules_is_adopted_as_it_is(stage):
    stage.api("PUT", "topics/orders", {"labels": {"team": "shop"}})
    stage.api("PUT", "subscriptions/billing", {"topic": TOPIC})
    stage.api("PUT", "subscriptions/hook", {"topic": TOPIC, "pushConfig": {"pushEndpoint": "https://example.com/"}})
    stage.grant("subscriptions/billing", "roles/pubsub.subscriber", OTHER_TEAM)
    stage.publish("kept")
    before, written = settings_in(stage, [PROJECT]), stage.writes()

    said = stage("init", "orders", "--from", TOPIC, "--target", "sandbox", code=0).stdout
    assert "Left out hook: push_config.oidc_token" in said and stage.writes() == written
    text = (stage.folder / "migrations" / "orders.yaml").read_text()
    assert OTHER_TEAM in text and text.count("To put it right") == 3

    adopted = stage("adopt", "orders", code=0)
    assert "left alone: hook" in adopted.stderr and "removed {" in adopted.stdout
    assert "label migration=orders is added" in adopted.stderr and "team=shop" not in adopted.stderr
    after = settings_in(stage, [PROJECT])
    before[f"projects/{PROJECT}/subscriptions/billing"]["expirationPolicy"] = {}
    assert (after, stage.unacked("billing")) == (before, 1)


def test_adopt_does_not_add_an_unread_subscription_beside_the_real_one(stage):
    stage.api("PUT", "topics/orders", {})
    stage.api("PUT", "subscriptions/orders-to-dwh", {"topic": TOPIC})
    stage.write()
    written = stage.writes()
    refused = stage.judged("adopt", "orders", "--yes", code=1)
    assert (refused.rules("fail"), stage.writes()) == ({"adopt-neighbour"}, written)
    assert "orders-to-dwh" in refused.stdout and "--confirm orders-reader" in refused.stdout


def state_of(*resources):
    listed = []
    for module, kind, name, ids in resources:
        instances = [{"attributes": {"id": id}, **({"index_key": key} if key else {})} for key, id in ids.items()]
        listed.append({**({"module": module} if module else {}), "mode": "managed", "type": kind, "name": name})
        listed[-1]["instances"] = instances
    return json.dumps({"resources": listed})


def test_one_instance_of_a_block_is_moved_out_before_it_is_removed(stage):
    migration, file = spec.load(str(stage.write())), stage.folder / "old.tfstate"
    file.write_text(
        state_of(
            ("", "google_pubsub_topic", "all", {"${a}": TOPIC, "b": f"{TOPIC}-other"}),
            ('module.m["x"]', "google_pubsub_topic_iam_member", "pub", {"": f"{TOPIC}/roles/pubsub.publisher/user:a"}),
        )
    )
    text = previous_owner.blocks_for(migration, file)[file]
    assert re.findall(r"(?:from|to) +=.*", text) == [
        'from = google_pubsub_topic.all["$${a}"]',
        "to   = google_pubsub_topic.adopted_orders",
        "from = google_pubsub_topic.adopted_orders",
        "from = module.m.google_pubsub_topic_iam_member.pub",
    ]
    file.write_text("[]")
    with pytest.raises(BadInput, match="terraform state pull"):
        previous_owner.read_state(file)


def test_someone_elses_topic_is_never_written_to(stage):
    theirs = "projects/acme-source/topics/orders"
    stage.sandbox.request("PUT", f"pubsub/v1/{theirs}", {"messageRetentionDuration": "86400s"})
    stage.write(f"topic: {{existing: {theirs}}}")
    stage("provision", "orders", code=0)
    assert "Terraform was not started" in stage("provision", "orders", code=0).stdout
    stage("destroy", "orders", "--confirm", "orders", code=0)
    methods = [call["method"] for call in stage.sandbox.calls("acme-source")]
    assert [method for method in methods if method.startswith(("Create", "Update", "Delete", "Set"))] == ["CreateTopic"]
    assert stage.names("subscriptions") == []


@pytest.mark.soak
def test_a_topic_that_becomes_someone_elses_only_leaves_the_state(provisioned):
    text = (provisioned.folder / "migrations" / "orders.yaml").read_text()
    provisioned.spec("orders", f"{text}topic: {{existing: {TOPIC}}}")
    assert "topic orders stays" in provisioned("provision", "orders", code=0).stderr
    assert provisioned.unacked("orders-a") == 2
    provisioned("destroy", "orders", "--confirm", "orders", code=0)
    assert provisioned.names("topics") == ["orders"]
