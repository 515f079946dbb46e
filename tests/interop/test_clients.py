"""Google's own command line and Node client, against a provisioned stream on the sandbox."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from provisioner.engine import toolchain
from tests import packages, streams
from tests.support import Cli

pytestmark = [pytest.mark.interop, pytest.mark.timeout(1200)]

GCLOUD, NODE, NODE_CLIENT = "588.0.0", "26.10.0", "6.5.2"


@pytest.fixture(scope="module")
def stream(tmp_path_factory):
    cli = Cli(tmp_path_factory.mktemp("clients"))
    migration = streams.write(cli.folder, "subscriptions: {gcloud: {}, node: {}}")
    cli("provision", "orders", code=0)
    return cli, migration


def test_gcloud_reads_the_settings_and_moves_a_message(stream):
    cli, migration = stream
    program = packages.conda("google-cloud-sdk", GCLOUD) / "bin" / "gcloud"

    def gcloud(*arguments):
        command = ["env", f"CLOUDSDK_PYTHON={sys.executable}", program, "pubsub", *arguments]
        return cli("sandbox", "exec", "--", *command, "--project", migration.project, "--format=json", code=0).json

    settings = gcloud("subscriptions", "describe", "orders-gcloud")
    assert settings["enableMessageOrdering"] and settings["enableExactlyOnceDelivery"]
    bindings = gcloud("topics", "get-iam-policy", "orders")["bindings"]
    assert {"role": "roles/pubsub.publisher", "members": [migration.account.member]} in bindings
    gcloud("topics", "publish", "orders", "--message=hello", "--ordering-key=gcloud")
    pulled = gcloud("subscriptions", "pull", "orders-gcloud", "--auto-ack", "--limit=1000")
    assert "aGVsbG8=" in [delivery["message"]["data"] for delivery in pulled]


def test_the_node_client_gets_each_key_in_order_and_every_ack_confirmed(stream):
    cli, migration = stream
    programs = packages.conda("nodejs", NODE) / "bin"

    def fetch(staging):
        variables = packages.online() | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
        install = [programs / "npm", "install", "--ignore-scripts", "--no-audit", "--prefix", staging / "prefix"]
        subprocess.run([*install, f"@google-cloud/pubsub@{NODE_CLIENT}"], env=variables, check=True)

    modules = toolchain.install("node-pubsub", NODE_CLIENT, packages.folder(), fetch) / "node_modules"
    script = [programs / "node", Path(__file__).with_name("client.js"), migration.project]
    command = ["sandbox", "exec", "--as", migration.account.email, "--", *script]
    seen = json.loads(cli(*command, env={"NODE_PATH": str(modules)}, code=0).stdout)
    assert seen["received"] == {key: list(range(20)) for key in "abc"}
    assert seen["acks"] == ["SUCCESS"]
    assert seen["refusedDelete"] == "PERMISSION_DENIED"
