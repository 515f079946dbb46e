"""Fleets in subfolders, and the edits of `state` and `engine` that could strand a stream's state."""

import shlex

import pytest

from provisioner.lifecycle import left_behind
from tests.lifecycle.stage import NO_CHANGES, PROJECT


def write_environments(stage):
    for name in ("dev", "prod"):
        (stage.folder / "migrations" / name).mkdir(parents=True)
        stage.write(name=f"{name}/shop", project=f"acme-{name}")


def test_one_bad_spec_is_one_failure_and_the_rest_of_the_fleet_runs(stage):
    write_environments(stage)
    stage.write("retension: 7d", name="broken")
    planned = stage.judged("plan", "--all", "--out", "plans", code=2)
    results = {entry["name"]: entry["ok"] for entry in planned.json["migrations"]}
    assert results == {"dev/shop": True, "prod/shop": True, "broken": False}
    (failure,) = planned.findings("fail")
    assert (failure["rule"], failure["location"]) == ("invalid-spec", {"file": "migrations/broken.yaml", "line": 4})
    assert "Pub/Sub for dev/shop" in planned.stdout
    assert sorted(path.name for path in (stage.folder / "plans").iterdir()) == ["dev--shop.json", "prod--shop.json"]


def test_a_fleet_of_one_bad_spec_still_prints_its_json(stage):
    stage.write("retension: 7d")
    assert stage.judged("provision", "--all", code=2).rules("fail") == {"invalid-spec"}
    assert "retension" in stage("provision", "orders", code=2).stderr


def test_destroy_takes_one_migration_and_never_a_folder(stage):
    write_environments(stage)
    assert "is a folder of specs" in stage("destroy", "migrations/", "--confirm", "shop", code=2).stderr


def test_state_under_another_prefix_stops_the_run_until_it_is_moved(stage):
    instance = {"attributes": {"id": f"projects/{PROJECT}/topics/orders"}}
    state = {"resources": [{"mode": "managed", "type": "google_pubsub_topic", "instances": [instance]}]}

    def upload(place):
        name = f"{place.removeprefix('gs://acme-tfstate/')}default.tfstate"
        stage.sandbox.request("POST", f"storage/upload/storage/v1/b/acme-tfstate/o?uploadType=media&name={name}", state)

    def stranded():
        with stage.job() as job:
            job.workspace.bucket = "acme-tfstate"
            return list(left_behind.moved_state(job))

    stage.write("state: {bucket: acme-tfstate, prefix: teams/data}")
    assert stranded() == []
    upload(f"gs://acme-tfstate/pubsub-provisioner/sandbox/orders/{PROJECT}/")
    (finding,) = stranded()
    *command, old, new = shlex.split(finding.fix.split("`")[-2])
    assert (command, old) == (
        ["gcloud", "storage", "mv"],
        f"gs://acme-tfstate/pubsub-provisioner/sandbox/orders/{PROJECT}/*",
    )
    upload(new)
    assert stranded() == []


@pytest.mark.soak
def test_either_engine_takes_over_the_others_state(stage):
    for name in ("orders", "stock"):
        stage.write("engine: opentofu", name=name)
    stage("provision", "--all", code=0)
    assert "registry.opentofu.org" in (stage.workspace / "terraform.tfstate").read_text()
    for name in ("orders", "stock"):
        stage.write(name=name)
    assert stage.judged("plan", "--all", code=0).json["changes"] == NO_CHANGES
    stage("destroy", "orders", "--confirm", "orders", code=0)
    assert stage.names("topics") == ["stock"]
