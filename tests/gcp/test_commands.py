"""The real `gcp` target, over TLS: consent, remote state, credentials and waits. The sandbox plays Google's side."""

import json
import os
import re
import shutil
import time

import pytest

from provisioner import spec, target
from tests import streams
from tests.lifecycle.stage import PROJECT

BUCKET = "state: {bucket: acme-tfstate}\n"
WORKLOAD = "workload: {changes_per_second: 1000, change_bytes: 256}\n"


def test_one_confirmation_covers_a_fleet_and_none_changes_nothing(google):
    for name in ("orders", "stock"):
        google.write(name=name)
    assert "add --yes" in google("provision", "orders", code=1).stderr
    assert google.writes() == []
    agreed = google.answer("y", "provision", "--all", code=0)
    assert agreed.stderr.count("[y/N]") == 1
    assert agreed.stderr.index("Plan for stock") < agreed.stderr.index("Apply these 2 plans")
    assert google.names("topics") == ["orders", "stock"]
    assert "sandbox" not in agreed.stdout.replace("operator@sandbox.example", "")
    # Python calls the regional address, and Terraform the global one.
    assert {("us-central1-pubsub.googleapis.com", "grpc"), ("pubsub.googleapis.com", "rest")} <= google.front.reached


def test_state_moves_into_a_new_bucket_and_is_never_left_behind(google):
    google.write(WORKLOAD)
    google("provision", "orders", "--yes", code=0)
    google.write(WORKLOAD + "labels: {team: data}")
    written = google.writes()
    assert "Nothing was changed" in google.answer("n", "provision", "orders", code=1).stderr
    assert google.writes() == written
    local = google.folder / ".provisioner" / "state"
    shutil.copytree(local, google.folder / "before", symlinks=True)

    google.write(BUCKET + WORKLOAD)
    assert "the state moves into gs://acme-tfstate" in google("plan", "orders", code=0).stdout

    def edit_by_hand():
        google.patch("subscriptions/orders-reader", ackDeadlineSeconds=120)

    # The move needs a second plan, which must not take in what nobody has approved.
    overtaken = google.answer("y", "provision", "orders", code=3, meanwhile=edit_by_hand)
    assert "Moved the state" in overtaken.stderr and "changed since the plan" in overtaken.stderr
    assert google.api("GET", "subscriptions/orders-reader")["ackDeadlineSeconds"] == 120
    google("provision", "orders", "--yes", code=0)
    google.write()
    assert "no longer names" in google("provision", "orders", "--yes", code=1).stdout

    shutil.rmtree(local)
    google.write(BUCKET + WORKLOAD)
    fresh_runner = google("provision", "orders", code=0)
    assert "Terraform was not started" in fresh_runner.stdout and not list(local.rglob("main.tf"))
    shutil.rmtree(local)
    google.write(BUCKET + WORKLOAD.replace("1000", "2000"))
    comment = google("plan", "orders", "--format", "markdown", code=0).stdout
    assert re.search(r"from \$[\d.,]+ to \$", comment) and comment.index("$") < comment.index("no changes")
    google.write(BUCKET, project="acme-other")
    assert "stranded" in google("plan", "orders", "--format", "json", code=0).rules("warn")

    shutil.rmtree(local)
    shutil.copytree(google.folder / "before", local, symlinks=True)
    state = local / "gcp" / PROJECT / "orders" / "terraform.tfstate"
    state.write_text(json.dumps({**json.loads(state.read_text()), "lineage": "someone-else"}))
    google.write(BUCKET)
    assert "holds other state" in google("provision", "orders", "--yes", code=1).stderr


def build(google, text=""):
    migration = spec.load(str(google.write(text)))
    streams.build(target.sandbox_target(google.sandbox), migration)


def test_a_drain_ends_only_when_its_seek_has_settled(google):
    build(google, "subscriptions: {reader: {drain: true}}")
    google.publish("one", "two")
    google.sandbox.switch(PROJECT, seek_delay=50)
    google("drain", "orders", "--confirm", "orders-reader", "--yes", code=0, fast_clock=True)
    assert google.unacked("orders-reader") == 0


def test_a_short_silence_does_not_end_a_read(google):
    build(google)
    reading = google.start("read", "orders", "--outdir", "out", "--idle", "0.1", "--confirm", "orders-reader")
    said = google.read_until(reading, "Reading")
    time.sleep(3)
    google.publish("late")
    google.finish(reading, 0, said)
    assert google.unacked("orders-reader") == 0


def test_short_messages_for_what_a_newcomer_lacks(cli):
    cli.spec("orders", "project: acme-prod\nregion: us-central1\n")
    assert "MIGRATION=NAME" in cli("provision", code=2).stderr
    assert 'Did you mean "orders"?' in cli("provision", "order", code=2).stderr
    assert "gcloud auth application-default login" in cli("provision", "orders", code=3).stderr
    assert "state.bucket" in cli("provision", "orders", code=2, env={"CI": "true"}).stderr
    offline = {"PROVISIONER_CACHE": str(cli.folder / "cache"), "PROVISIONER_CONDA_CHANNEL": cli.folder.as_uri()}
    assert "--terraform PATH" in cli("provision", "orders", "--target", "sandbox", code=3, env=offline).stderr


@pytest.fixture
def shell(tmp_path, monkeypatch):
    login = {"type": "authorized_user", "client_id": "a", "client_secret": "b", "refresh_token": "c"}
    (tmp_path / "login.json").write_text(json.dumps({**login, "quota_project_id": "acme-quota"}))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", "login.json")
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "ambient")
    return monkeypatch


def test_leftover_variables_never_divert_a_gcp_run(shell, tmp_path):
    leftovers = ["PUBSUB_EMULATOR_HOST", "STORAGE_EMULATOR_HOST", "GOOGLE_PUBSUB_CUSTOM_ENDPOINT", "GOOGLE_CREDENTIALS"]
    for name in [*leftovers, "GOOGLE_OAUTH_ACCESS_TOKEN"]:
        shell.setenv(name, "127.0.0.1:9")
    with target.open_target("gcp") as gcp:
        environment = gcp.terraform_environment
    assert not {*leftovers, "GOOGLE_OAUTH_ACCESS_TOKEN"} & {*environment, *os.environ}
    assert gcp.pubsub_address("europe-west1") == "europe-west1-pubsub.googleapis.com:443"
    assert environment["GOOGLE_APPLICATION_CREDENTIALS"] == str(tmp_path / "login.json")
    assert (environment["USER_PROJECT_OVERRIDE"], environment["GOOGLE_BILLING_PROJECT"]) == ("true", "acme-quota")
