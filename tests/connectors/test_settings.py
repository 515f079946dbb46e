import json
import subprocess
import sys

import pytest

from provisioner import connectors
from tests.support import ROOT


def pairs(ran):
    return dict(line.split("=", 1) for line in ran.stdout.splitlines())


@pytest.fixture
def config(make):
    return lambda text, *args, code=0: make(text, build=False).run("config", *args, code=code)


def test_wirekites_queue_target_has_exactly_its_four_fields(make, tmp_path):
    stage = make("connector: wirekite\ntopic: {name: changes}", build=False)
    assert json.loads(stage.run("config").stdout) == {
        "type": "pubsub",
        "project": stage.project,
        "topic": "changes",
        "credentials_file": str(tmp_path / "orders-key.json"),
    }


def test_wirekites_extractor_takes_the_workloads_batch_size(make):
    stage = make("workload: {changes_per_second: 10, change_bytes: 100, batch_size: 50}", build=False)
    assert pairs(stage.run("config", "--for", "wirekite-extractor", "--credentials-file", "/etc/my key.json")) == {
        "queueType": "pubsub",
        "queueTopic": "orders",
        "queueProject": stage.project,
        "queueCredentialsFile": "/etc/my key.json",
        "queueBatchSize": "50",
    }


def test_blunox_gets_ordering_at_both_ends(config):
    ends = json.loads(config("subscriptions: {a: {}, b: {}}", "--for", "blunox", "--subscription", "b").stdout)
    assert (ends["sink"]["topic"], ends["source"]["subscription"]) == ("orders", "orders-b")
    assert all(end["enable_message_ordering"] is True and "credentials_file" not in end for end in ends.values())


def test_blunox_is_only_a_sink_where_nothing_is_pulled(config):
    ran = config("subscriptions: {hook: {push: {endpoint: 'https://example.com/x'}}}", "--for", "blunox")
    assert list(json.loads(ran.stdout)) == ["sink"]


def test_every_connector_file_is_in_use():
    files = {file.stem for file in (ROOT / "provisioner" / "connectors").iterdir()}
    assert files - {"__init__", "__pycache__", "connector"} == set(connectors.NAMES)


@pytest.mark.parametrize("connector", connectors.BY_OUTPUT)
def test_each_states_the_one_region_requirement(config, connector):
    notes = config(f"connector: {connectors.BY_OUTPUT[connector].name}", "--for", connector).stderr
    assert "one region" in notes and "us-central1" in notes


def test_a_path_stays_text(config):
    path = '/keys/"a"\\${b}\nqueueTopic=other'
    assert json.loads(config("", "--for", "wirekite", "--credentials-file", path).stdout)["credentials_file"] == path
    assert config("", "--for", "wirekite-extractor", "--credentials-file", path, code=2).stdout == ""


def test_a_spec_that_the_connector_cannot_use_is_refused(config):
    spec = "subscriptions: {reader: {filter: 'attributes:tenant'}}"
    assert "would drop every change" in config(spec, "--for", "wirekite-extractor", code=2).stderr


@pytest.mark.parametrize("spec", ["", "connector: wirekite"])
def test_debezium_is_never_routed_to_a_topic_that_the_spec_does_not_make(config, spec):
    ran = config(spec, "--for", "debezium", code=2)
    assert ran.stdout == ""
    assert "orders-metadata" in ran.stderr and "`connector: debezium`" in ran.stderr


def test_without_a_connector_it_asks_for_one(config):
    assert "--for" in config("", code=2).stderr


def test_it_loads_nothing_that_could_go_online(make):
    make("connector: debezium", build=False)
    command = [sys.executable, "-X", "importtime", "-m", "provisioner", "config", "orders", "--for", "debezium"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "provisioner.connectors.debezium" in imports
    assert not any(name in imports for name in ("google.auth", "grpc", "requests", "provisioner.sandbox"))
