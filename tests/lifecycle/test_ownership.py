"""One migration never harms another."""

import shutil

import pytest

from provisioner.engine import changes as planned
from provisioner.engine.changes import Change
from provisioner.lifecycle import ownership, sharing
from pubsub_policies.roles import TOKEN_CREATOR
from tests import streams
from tests.lifecycle.stage import ACCOUNT, OTHER_TEAM, PROJECT, SPEC

pytestmark = pytest.mark.xdist_group("edits")

AGENT = "serviceAccount:service-1@gcp-sa-pubsub.iam.gserviceaccount.com"
KEY = f"projects/{PROJECT}/locations/us-central1/keyRings/cdc/cryptoKeys/old"


def deletion(kind, **before):
    return Change("doomed", "", kind, "delete", before, {})


def kept(stage, change, *run):
    with stage.job(*run) as job:
        return sharing.released(job, None, [change]).get("doomed")


def test_a_spec_of_the_same_name_in_another_folder_cannot_destroy_the_stream(provisioned):
    shutil.copytree(provisioned.folder / "migrations", provisioned.folder / "us")
    refused = provisioned.judged("destroy", "us/orders.yaml", "--confirm", "orders", code=1)
    assert (refused.rules("fail"), provisioned.writes()) == ({"owner"}, [])


def test_the_live_label_knows_the_owner_in_a_checkout_that_lacks_its_spec(provisioned):
    (provisioned.folder / "migrations").rename(provisioned.folder / "us")
    refused = provisioned.judged("provision", "us/orders.yaml", code=1)
    assert (refused.rules("fail"), provisioned.writes()) == ({"owner"}, [])
    provisioned("adopt", "us/orders.yaml", "--confirm", "orders", code=0)
    assert provisioned.api("GET", "topics/orders")["labels"]["provisioner-folder"] == "us"


def test_the_folder_is_named_from_the_root_of_its_repository(stage):
    stage.write()
    (stage.folder / "migrations" / ".git").mkdir()
    with stage.job() as job:
        at_the_root = ownership.folder_label(job)
        (stage.folder / "migrations" / ".git").rename(stage.folder / ".git")
        assert (ownership.folder_label(job), at_the_root != "migrations") == ("migrations", True)


def test_a_renamed_spec_does_not_build_a_second_stream_unnoticed(provisioned):
    (provisioned.folder / "migrations" / "orders.yaml").unlink()
    provisioned.write(name="sales")
    refused = provisioned.judged("provision", "--all", code=1)
    (finding,) = refused.findings("fail")
    assert (finding["rule"], finding["resource"], provisioned.writes()) == ("stranded", "orders", [])


@pytest.mark.soak
def test_a_renamed_spec_takes_its_stream_along_and_the_old_state_cannot_harm_it(provisioned):
    old = provisioned.folder / "migrations" / "orders.yaml"
    provisioned.write(f"{SPEC}topic: {{name: orders}}\nservice_account: orders-cdc", name="sales")
    assert "adopt" not in provisioned("provision", "sales", code=1).stdout
    old.rename(provisioned.folder / "old")
    provisioned("adopt", "sales", "--confirm", "sales", code=0)
    (provisioned.folder / "old").rename(old)
    assert "owner" in provisioned.judged("destroy", "orders", "--confirm", "orders", code=1).rules("fail")
    assert provisioned.unacked("orders-a") == 2


def test_a_borrowed_account_and_its_impersonator_stay_while_another_migration_uses_them(stage):
    account = deletion(planned.ACCOUNT, email=ACCOUNT, display_name="CDC orders (made by pubsub-provisioner)")
    path = f"projects/{PROJECT}/serviceAccounts/{ACCOUNT}"
    grant = deletion(f"{planned.ACCOUNT}_iam_member", service_account_id=path, role=TOKEN_CREATOR, member=OTHER_TEAM)
    stage.write()
    assert (kept(stage, account), kept(stage, grant)) == (None, None)
    stage.write(f"service_account: {ACCOUNT}", name="bbb")
    with stage.job("bbb") as job:
        streams.build(job.target, job.migration)
    assert "migration bbb" in kept(stage, account) and "migration bbb" in kept(stage, grant)


@pytest.mark.soak
def test_destroying_either_user_of_a_shared_account_leaves_the_other_working(stage):
    shared = f"impersonators: [{OTHER_TEAM}]\n"
    stage.write(shared)
    for name in ("bbb", "ccc"):
        stage.write(f"{shared}service_account: {ACCOUNT}", name=name)
    assert "Provision orders first" in stage("plan", "--all", code=3).stdout
    stage("provision", "--all", code=0)
    stage("destroy", "ccc", "--confirm", "ccc", code=0)
    assert "used by migration bbb" in stage("destroy", "orders", "--confirm", "orders", code=0).stdout
    stage("verify", "bbb", code=0)


def test_a_buckets_grant_stays_for_a_migration_of_the_same_run_that_is_not_live_yet(stage):
    grant = deletion(
        "google_storage_bucket_iam_member", bucket="b/archive", role="roles/storage.objectCreator", member=AGENT
    )
    stage.write()
    stage.write("subscriptions: {files: {cloud_storage: {bucket: archive}}}", name="stock")
    assert kept(stage, grant) is None
    assert "migration stock" in kept(stage, grant, "orders", "stock")


def test_a_key_that_was_swapped_by_hand_first_keeps_its_grant_too(stage):
    stage.write()
    grant = deletion("google_kms_crypto_key_iam_member", crypto_key_id=KEY, role="roles/any", member=AGENT)
    with stage.job() as job:
        assert "You can revoke it after" in sharing.released(job, job.migration, [grant])["doomed"]


def test_another_migrations_old_key_keeps_its_grant_until_no_message_can_need_it(stage):
    stage.api("PUT", "topics/stock", {"labels": {"migration": "stock"}})
    stage.write()
    rekeyed = Change(
        "t",
        "",
        planned.TOPIC,
        "update",
        {"id": f"projects/{PROJECT}/topics/stock", "kms_key_name": KEY},
        {"name": "stock"},
    )
    with stage.job() as job:
        sharing.label_old_keys(job, [rekeyed])
    grant = deletion("google_kms_crypto_key_iam_member", crypto_key_id=KEY, role="roles/any", member=AGENT)
    assert "migration stock" in kept(stage, grant)
    stage.sandbox.advance(PROJECT, 32 * 86400)
    assert kept(stage, grant) is None


def test_a_run_that_waits_for_one_lock_holds_no_later_one(stage):
    for name in ("orders", "stock"):
        stage.write(name=name)
    with stage.job():
        process = stage.start("provision", "stock", "orders")
        assert "Waiting for another run on orders" in process.stdout.readline()
        assert not (stage.workspace.with_name("stock") / "run.lock").exists()
        process.terminate()
        process.communicate()


@pytest.mark.soak
def test_one_id_cannot_accept_losses_in_two_projects(stage):
    def write(retention):
        for project in ("acme-one", "acme-two"):
            stage.write(f"subscriptions: {{reader: {{name: reader, retention: {retention}}}}}", project, project)

    write("2d")
    stage("provision", "--all", code=0)
    write("1d")
    assert "names 2 resources" in stage("provision", "--all", "--confirm", "reader", code=1).stdout


def test_the_agents_grant_on_a_shared_dead_letter_topic_stays_while_anyone_forwards_there(stage):
    parking = f"projects/{PROJECT}/topics/parking"
    grant = deletion(f"{planned.TOPIC}_iam_member", topic=parking, role="roles/pubsub.publisher", member=AGENT)
    stage.write("subscriptions: {reader: {dead_letter: {topic: parking}}}")
    for topic in ("parking", "stock"):
        stage.api("PUT", f"topics/{topic}", {})
    assert kept(stage, grant) is None
    forwarding = {"topic": f"projects/{PROJECT}/topics/stock", "deadLetterPolicy": {"deadLetterTopic": parking}}
    stage.api("PUT", "subscriptions/theirs", forwarding)
    assert "Pub/Sub still needs it for theirs" in kept(stage, grant)
