"""Each finding's file and line, and what only the source files show."""

import json
import shutil

import pytest

from tests.gate.support import CASES, objections
from tests.gate.test_many_plans import in_folder, write  # noqa: F401
from tests.policies.make_plans import CONFIGURATIONS
from tests.policies.support import PLANS

pytestmark = pytest.mark.fast

# Its subscription, module.readers.google_pubsub_subscription.reader["search"], is unordered.
PLAN = (PLANS / "null-flag-in-module.json").read_text()
READER = """\
# resource "google_pubsub_subscription" "reader" {
locals {
  decoy = <<-EOT
    resource "google_pubsub_subscription" "reader" {
  EOT
}
resource google_pubsub_subscription "reader" {
  name                    = "é" /* enable_message_ordering = true */
  enable_message_ordering = var.ordered
}
"""


def call(source):
    return f'\nmodule "readers" {{\n  source = "{source}"\n}}\n'


def location(*arguments):
    return objections(*arguments)[1][0].get("location")


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")], ids=["plain", "Windows"])
def test_through_a_local_module_to_the_attribute(tmp_path, saved):
    write(tmp_path, {"eu/plan.json": PLAN, "eu/main.tf": saved(call("../m")), "m/sub.tf": saved(READER)})
    assert location(tmp_path / "eu") == {"file": "m/sub.tf", "line": 9}


def test_through_a_downloaded_module_and_back_to_its_call(tmp_path):
    write(tmp_path, {"plan.json": PLAN, "main.tf": call("acme/readers/google")})
    assert location(".") == {"file": "main.tf", "line": 2}
    manifest = {"Modules": [{"Key": "readers", "Dir": ".terraform/modules/readers"}]}
    write(tmp_path / ".terraform" / "modules", {"modules.json": json.dumps(manifest), "readers/main.tf": READER})
    caller = {"file": "main.tf", "line": 2}
    assert location(".") == {"file": ".terraform/modules/readers/main.tf", "line": 9, "called_from": caller}


def test_source_names_the_folder_and_json_syntax_is_read(tmp_path):
    root = json.dumps({"module": {"readers": {"source": "./m"}}})
    module = json.dumps(
        {"resource": {"google_pubsub_subscription": {"reader": {"enable_message_ordering": None}}}}, indent=1
    )
    write(tmp_path, {"out/plan.json": PLAN, "infra/main.tf.json": root, "infra/m/main.tf.json": module})
    assert location("out") is None
    assert location("out", "--source=infra") == {"file": "infra/m/main.tf.json", "line": 5}


def test_a_terragrunt_unit_is_found_from_its_mirrored_plan(tmp_path):
    cache = "live/eu/.terragrunt-cache/x/y/root"
    files = {f"{cache}/main.tf": call("./m"), f"{cache}/m/main.tf": READER, f"{cache}/.terraform/x": ""}
    write(tmp_path, files | {"json/eu/tfplan.json": PLAN, "live/eu/terragrunt.hcl": 'terraform {\n source = "x"\n}'})
    caller = {"file": "live/eu/terragrunt.hcl", "line": 1}
    assert location("json", "--source=live") == {"file": f"{cache}/m/main.tf", "line": 9, "called_from": caller}


@pytest.mark.parametrize("text", ["{{{ \x00", 'module "readers" {', 'module "readers" {\n source = "./"\n}'])
def test_a_broken_source_file_costs_only_the_line(tmp_path, text):
    write(tmp_path, {"plan.json": PLAN, "main.tf": text, "x.tf.json": "{", ".terraform/modules/modules.json": "[]"})
    code, findings = objections("plan.json")
    assert (code, [each["rule"] for each in findings]) == (1, ["ordering"])


def edited(tmp_path, case, old, new):
    shutil.copy(CASES / case / "plan.json", tmp_path)
    write(tmp_path, {"main.tf": (CASES / case / "main.tf").read_text().replace(old, new)})
    return {each["rule"] for each in objections(".")[1]}


def test_a_public_member_that_the_plan_hides_is_found_in_the_source(tmp_path):
    assert "public-access" in edited(tmp_path, "log-sink", "writer_identity]", 'writer_identity, "allUsers"]')
    assert "public-access" not in edited(tmp_path, "log-sink", "writer_identity]", 'writer_identity] # not "allUsers"')


def test_replace_triggered_by_makes_a_name_safe(tmp_path):
    trigger = "lifecycle { replace_triggered_by = [google_pubsub_subscription.s.id] }\n  for_each"
    assert edited(tmp_path, "grant-by-name", "for_each", trigger) == set()
    assert edited(tmp_path, "grant-by-name", "for_each", f"# {trigger}") == {"fragile-reference"}


def test_the_source_says_which_topics_a_dynamic_dead_letter_block_means(tmp_path):
    name = "dead-letters-in-dynamic-blocks"
    shutil.copy(PLANS / f"{name}.json", tmp_path)
    assert objections(".", "--cdc=none")[0] == 3
    shutil.copy(CONFIGURATIONS / f"{name}.tf", tmp_path)
    assert objections(".", "--cdc=none") == (0, [])


@pytest.mark.parametrize(
    ("old", "new", "is_public"),
    [
        ("", "", False),
        ("invokers = []", 'invokers = ["allUsers"]', False),
        ("helpers  = []", 'helpers = [] # not "allUsers"', False),
        ("helpers  = []", 'helpers = ["allUsers"]', True),
    ],
)
def test_only_the_locals_behind_a_hidden_list_can_make_it_public(tmp_path, old, new, is_public):
    assert ("public-access" in edited(tmp_path, "neighbours", old, new)) == is_public


def test_members_that_come_from_new_identities_through_a_local_are_not_unknown_without_the_source(tmp_path):
    shutil.copy(CASES / "neighbours" / "plan.json", tmp_path)
    assert objections(".", "--cdc=none")[0] == 0


def test_no_terraform_is_offered_for_a_downloaded_module(tmp_path):
    shutil.copytree(CASES / "every-fix", tmp_path, dirs_exist_ok=True)
    manifest = {"Modules": [{"Key": key, "Dir": "worker"} for key in ("billing", "search", "teams")]}
    downloading = (tmp_path / "main.tf").read_text().replace('"./worker"', '"acme/worker/google"')
    write(tmp_path, {"main.tf": downloading, ".terraform/modules/modules.json": json.dumps(manifest)})
    findings = [each for each in objections("plan.json")[1] if each["address"].startswith("module.")]
    assert "dead-letter-grants" in {each["rule"] for each in findings}
    assert all("hcl" not in each and "Add the Terraform" not in each["fix"] for each in findings)
