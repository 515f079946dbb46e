"""What a platform team gets from `render --module` and `render --import`, under plain Terraform and OpenTofu."""

import json
import subprocess

import pytest

from provisioner import handover, spec
from provisioner.cloud import Cloud
from provisioner.cloud.project import Project
from provisioner.engine import toolchain
from provisioner.errors import BadInput, Refused
from provisioner.handover.imports import find
from provisioner.handover.module import Module
from provisioner.sandbox import session
from provisioner.target import sandbox_target
from tests import streams
from tests.engine.test_settings import EVERYTHING
from tests.support import ROOT, Cli

pytestmark = pytest.mark.xdist_group("handover")

TERRAFORM, OPENTOFU = toolchain.terraform, toolchain.opentofu
TABLES = """\
connector: debezium
tables: [public.orders, sales.orders]
subscriptions:
  reader: {dead_letter: {}, consumers: ["group:readers@example.com"]}
  rows: {name: "{schema}-{table}-rows", bigquery: {table: "acme-data.{schema}.{table}"}}
publishers: ["group:loaders@example.com"]
topic: {subscribers: ["group:lake@example.com"]}
"""
# An import leaves these unset in the state, so the first apply records them.
RECORDED = {"deletion_policy", "labels", "terraform_labels", "disable_on_destroy"}


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    with session.join(tmp_path_factory.mktemp("handover")) as joined:
        yield joined


def run(sandbox, program, folder, *args):
    environment = sandbox.environment() | toolchain.environment()
    done = subprocess.run([program(), *args], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def planned(sandbox, program, folder):
    run(sandbox, program, folder, "init")
    run(sandbox, program, folder, "plan", "-out=plan")
    return {
        change["address"]: change["change"]
        for change in json.loads(run(sandbox, program, folder, "show", "-json", "plan"))["resource_changes"]
    }


def assert_only_imports(changes):
    for address, change in changes.items():
        assert "importing" in change and change["actions"] in (["no-op"], ["update"]), address
        # `streams.build` makes alerts without their advice and titles.
        if "google_monitoring" not in address:
            assert {name for name, new in change["after"].items() if new != change["before"][name]} <= RECORDED, address


def everything(folder):
    text = EVERYTHING.read_text().replace("../..", str(ROOT)).replace("acme-prod", "PROJECT")
    return streams.write(folder, text.partition("target: sandbox\n")[2], "everything")


def test_an_importing_root_takes_over_every_setting_as_it_is(sandbox, tmp_path):
    migration = everything(tmp_path)
    target = sandbox_target(sandbox)
    Cloud(target, migration.project, None).publisher.create_topic(name=f"projects/{migration.project}/topics/parking")
    streams.build(target, migration)
    Cli(sandbox.folder)("render", migration.path, "--import", "--out", tmp_path / "theirs", code=0)
    assert_only_imports(planned(sandbox, TERRAFORM, tmp_path / "theirs"))
    run(sandbox, TERRAFORM, tmp_path / "theirs", "fmt", "-check", "-diff")


def test_a_module_takes_over_a_topic_for_each_table(sandbox, tmp_path):
    module = Module(streams.write(tmp_path, TABLES))
    imports = find(Project(streams.build(sandbox_target(sandbox), module.migration)), module)
    handover.write(tmp_path / "orders", handover.child_module(module, imports))
    assert_only_imports(planned(sandbox, OPENTOFU, tmp_path / "orders" / "example"))


@pytest.mark.soak
@pytest.mark.parametrize("tables", ["", "tables: [a.x]\n"])
def test_a_stream_on_someone_elses_topics_is_handed_over_without_them(sandbox, tmp_path, tables):
    target = sandbox_target(sandbox)
    owner = streams.write(tmp_path, tables, "shop")
    theirs = f"projects/{owner.project}/topics"
    streams.build(target, owner).publisher.create_topic(name=f"{theirs}/parking")
    subscriptions = f"subscriptions: {{lake: {{dead_letter: {{topic: {theirs}/parking}}}}}}\n"
    module = Module(streams.write(tmp_path, f"{tables}topic: {{existing: {theirs}/shop}}\n{subscriptions}alerts: {{}}"))
    assert module.required["existing_topic"] == f"{theirs}/shop"
    root = tmp_path / "root"
    handover.write(
        root, handover.importing_root(module, find(Project(streams.build(target, module.migration)), module))
    )
    changes = planned(sandbox, TERRAFORM, root)
    assert_only_imports(changes)
    assert not [address for address in changes if address.startswith("google_pubsub_topic.")]
    run(sandbox, TERRAFORM, root, "apply", "plan")
    run(sandbox, TERRAFORM, root, "plan", "-detailed-exitcode")


@pytest.mark.parametrize("program", [TERRAFORM, pytest.param(OPENTOFU, marks=pytest.mark.soak)])
def test_two_copies_of_a_module_share_no_name_and_no_destination(sandbox, tmp_path, program):
    module = Module(everything(tmp_path))
    handover.write(tmp_path / "stream", handover.child_module(module, {}))
    own = {name: value.replace("acme-", "${each.key}-") for name, value in module.required.items()}
    call = {"source": "./stream", "for_each": {"eu": 1, "us": 2}, "name_prefix": "${each.key}-", **own}
    pin = {"required_providers": {"google": {"source": "hashicorp/google", "version": "~> 7.33"}}}
    (tmp_path / "main.tf.json").write_text(json.dumps({"terraform": pin, "module": {"stream": call}}))
    changes = planned(sandbox, program, tmp_path)
    assert all(change["actions"] == ["create"] for change in changes.values())
    for copy in ("eu", "us"):
        values = json.dumps([change["after"] for address, change in changes.items() if f'["{copy}"]' in address])
        for name in ("all-of-it", "its-reader", "everything-hook", "everything-cdc", "files", "lines"):
            assert f"{copy}-{name}" in values
        for name in ("all-of-it", "its-reader", "everything", "acme-"):
            assert f'"{name}' not in values and f":{name}" not in values and f"/{name}" not in values, name


def test_only_what_is_live_is_imported_and_never_at_a_loss(sandbox, tmp_path):
    before = streams.write(tmp_path, "subscriptions: {reader: {retention: 7d}}")
    cloud = streams.build(sandbox_target(sandbox), before)

    def imports(text, name="orders"):
        return find(Project(cloud), Module(streams.write(tmp_path, text, name, before.project)))

    found = imports("subscriptions: {reader: {retention: 7d, drain: true}, later: {}}")
    assert len(found) == 7 and not [address for address in found if "later" in address or "editor" in address]
    with pytest.raises(Refused, match="message_retention_duration of orders-reader, filter of orders-reader"):
        imports("subscriptions: {reader: {filter: 'attributes:a'}}")
    with pytest.raises(Refused, match="Leave out --import"):
        imports("", "absent")


def test_an_alert_with_a_label_of_someone_elses_is_still_imported(sandbox, tmp_path):
    module = Module(streams.write(tmp_path, "alerts: {}"))
    cloud = streams.build(sandbox_target(sandbox), module.migration)
    policy = Project(cloud).alert_policies()[0]
    cloud.rest(
        "PATCH", "monitoring", f"v3/{policy['name']}", policy | {"userLabels": policy["userLabels"] | {"a": "b"}}
    )
    assert Project(cloud).alerts_labelled({"a": "b"})
    assert policy["name"] in find(Project(cloud), module).values()


@pytest.mark.fast
def test_a_rendering_never_replaces_edits_or_one_of_another_kind(tmp_path):
    migration = spec.load(str(ROOT / "migrations" / "example.yaml"))
    root, module = handover.own_root(migration), handover.child_module(Module(migration), {})
    for name, first, second in (("a", root, module), ("b", module, root)):
        handover.write(tmp_path / name, first)
        handover.write(tmp_path / name, first)
        with pytest.raises(BadInput, match="a new folder"):
            handover.write(tmp_path / name, second)
    edited = module["main.tf"].replace("86400s", "604800s")
    (tmp_path / "b" / "main.tf").write_text(edited)
    with pytest.raises(BadInput, match="may hold your edits"):
        handover.write(tmp_path / "b", module)
    assert (tmp_path / "b" / "main.tf").read_text() == edited


@pytest.mark.soak
@pytest.mark.parametrize("program", [TERRAFORM, OPENTOFU])
@pytest.mark.parametrize(("flags", "root"), [([], "."), (["--module"], "example")])
def test_a_provisioned_stream_is_handed_over_and_still_verifies(sandbox, tmp_path, program, flags, root):
    migration = streams.write(tmp_path, TABLES + "enable_apis: true\nalerts: {}\n")
    cli, root = Cli(sandbox.folder), tmp_path / "theirs" / root
    cli("provision", migration.path, "--yes", code=0)
    cli("render", migration.path, "--import", *flags, "--out", tmp_path / "theirs", code=0)
    changes = planned(sandbox, program, root)
    assert_only_imports(changes)
    assert all(change["actions"] == ["no-op"] for address, change in changes.items() if "google_monitoring" in address)
    run(sandbox, program, root, "apply", "plan")
    run(sandbox, program, root, "plan", "-detailed-exitcode")
    migration.path.write_text(migration.path.read_text() + "handed_over: true\n")
    cli("verify", migration.path, code=0)
    assert "handed_over" in cli("destroy", migration.path, "--confirm", "orders", code=1).stderr


@pytest.mark.soak
@pytest.mark.parametrize("kind", ["modules", "tables", "handed over"])
def test_whatever_is_made_again_gets_its_grants_again(sandbox, tmp_path, kind):
    text = """\
impersonators: ["group:platform@example.com"]
subscriptions:
  reader: {dead_letter: {}, drain: true}
  rows: {bigquery: {table: acme-data.cdc.rows, service_account: orders-cdc@PROJECT.iam.gserviceaccount.com}}
"""
    migration = streams.write(tmp_path, text + ("tables: [public.orders]" if kind == "tables" else ""))
    files = handover.importing_root(Module(migration), {}) if kind == "handed over" else handover.own_root(migration)
    root, unguarded = tmp_path / "root", "-var=deletion_policy=DELETE"
    handover.write(root, files)
    addresses = planned(sandbox, TERRAFORM, root)
    run(sandbox, TERRAFORM, root, "apply", "-auto-approve", unguarded)
    for resource in ("google_service_account.", "google_pubsub_topic.", "google_pubsub_subscription."):
        again = [f"-replace={address}" for address in addresses if resource in address]
        run(sandbox, TERRAFORM, root, "apply", "-auto-approve", unguarded, *again)
        run(sandbox, TERRAFORM, root, "plan", "-detailed-exitcode", unguarded)
