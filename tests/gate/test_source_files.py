"""Stock checkov on `.tf` files, held to the plans that Terraform made of the same files. One run judges them all."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from provisioner.gate import checkov
from pubsub_policies.from_checkov import RULES_ON_SOURCE
from pubsub_policies.judge import judge
from pubsub_policies.plan import read_plan
from pubsub_policies.rules import RULES
from tests.gate.support import CASES
from tests.policies.make_plans import CONFIGURATIONS, PLANS, names
from tests.support import CHECKOV, PROVISIONER, ROOT

pytestmark = pytest.mark.xdist_group("checkov on source")

NAMES = {rule.checkov_id: rule.name for rule in RULES}
LEFT_OPEN = """
variable "ordered" { type = bool }
variable "dead_letters" { type = list(string) }
module "grants" { source = "acme/grants/google" }
resource "google_pubsub_subscription" "open" {
  name                    = "open-${var.ordered}"
  topic                   = "projects/acme/topics/orders"
  enable_message_ordering = var.ordered
  dynamic "expiration_policy" {
    for_each = var.dead_letters
    content { ttl = "86400s" }
  }
  dead_letter_policy { dead_letter_topic = google_pubsub_topic.dead.id }
}
resource "google_pubsub_topic" "dead" { name = "dead" }
resource "google_pubsub_subscription" "off" {
  count = 0
  name  = "off"
  topic = "projects/acme/topics/orders"
}
"""


def copy_configurations(folder):
    """Give each configuration a root module of its own, and return its plan by that folder's name."""
    plans = {}
    for name in names():
        plan = json.loads((PLANS / f"{name}.json").read_text())
        root = folder / name
        root.mkdir()
        text = (CONFIGURATIONS / f"{name}.tf").read_text()
        if "./modules/" in text:
            shutil.copytree(CONFIGURATIONS / "modules", root / "modules")
        shutil.copy(CONFIGURATIONS / "common.tf", root)
        (root / "main.tf").write_text(text)
        plans[name] = plan
    for case in CASES.iterdir():
        if (case / "main.tf").exists() and (case / "plan.json").exists():
            plan = json.loads((case / "plan.json").read_text())
            # The other cases hold the configuration from before the plan.
            if all(entry["change"]["actions"] in (["create"], ["read"]) for entry in plan["resource_changes"]):
                (folder / f"case-{case.name}").mkdir()
                shutil.copy(case / "main.tf", folder / f"case-{case.name}")
                plans[f"case-{case.name}"] = plan
    for name, plan in plans.items():
        values = {variable: given["value"] for variable, given in plan.get("variables", {}).items()}
        (folder / name / "terraform.tfvars.json").write_text(json.dumps(values))
    return plans


def terraform_report(done):
    reports = json.loads(done.stdout)
    if isinstance(reports, dict):
        return reports
    assert [report["summary"]["failed"] for report in reports if report["check_type"] != "terraform"] == [0]
    return next(report for report in reports if report["check_type"] == "terraform")


@pytest.fixture(scope="module")
def scanned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    plans = copy_configurations(folder)
    (folder / "left-open").mkdir()
    (folder / "left-open" / "main.tf").write_text(LEFT_OPEN)
    (folder / "left-open" / "more.tf.json").write_text('{"resource": {"google_pubsub_topic": {"a": {"name": "abc"}}}}')
    options = ["--framework=terraform,terraform_json", "--skip-download", "--output=json", "--check=CKV_CDC_*"]
    command = [CHECKOV, "-d", ".", "--external-checks-dir", checkov.CHECKS, *options]
    done = subprocess.run(command, cwd=folder, env=os.environ | checkov.ENVIRONMENT, capture_output=True, text=True)
    answers = {}
    for outcome in ("passed_checks", "failed_checks"):
        for record in terraform_report(done)["results"][outcome]:
            # A module that nothing calls is a root of its own, and no plan covers it.
            if (
                "/modules/" not in (record["caller_file_path"] or record["file_path"])
                or "nested" in record["file_path"]
            ):
                root = Path(record["file_path"]).parts[1]
                answers[root, NAMES[record["check_id"]], record["resource"]] = record
    return plans, answers, done


def verdict(record):
    if record["check_result"]["result"] == "FAILED":
        return "fail"
    return "warn" if record["details"] else "pass"


def plan_verdicts(plan):
    """Checkov knows no state, so the plan is compared where it creates a resource."""
    created = {
        entry["address"] for entry in plan.get("resource_changes", ()) if entry["change"]["actions"] == ["create"]
    }
    verdicts = {}
    for finding in judge(read_plan(plan)):
        if finding.address in created:
            verdicts.setdefault((finding.rule, finding.address), []).append(finding.status)
    return created, {key: max(found, key=["pass", "warn", "unknown", "fail"].index) for key, found in verdicts.items()}


def test_source_files_and_their_plans_agree_wherever_both_can_tell(scanned):
    plans, answers, _ = scanned
    by_root = {name: plan_verdicts(plan) for name, plan in plans.items()}
    differing, objecting = [], set()
    for (root, rule, address), record in answers.items():
        created, verdicts = by_root.get(root, ((), {}))
        in_plan = verdicts.get((rule, address), "pass")
        if address not in created or in_plan == "unknown":
            continue
        if verdict(record) != in_plan:
            differing.append((root, rule, address, in_plan, record["details"]))
        elif in_plan != "pass":
            objecting.add(rule)
    assert not differing, "\n".join(map(str, differing))
    assert objecting == RULES_ON_SOURCE


def test_what_checkov_cannot_evaluate_is_neither_passed_nor_failed(scanned):
    _, answers, done = scanned
    judged = {(rule, address) for root, rule, address in answers if root == "left-open"}
    subscription = "google_pubsub_subscription.open"
    assert ("exactly-once", subscription) in judged
    assert judged.isdisjoint((rule, subscription) for rule in ("ordering", "expiry", "dead-letter-grants"))
    assert not any(address.startswith("google_pubsub_subscription.off") for _, address in judged)
    notices = " ".join(done.stderr.split())
    assert "has not read the module grants" in notices and "more.tf.json was not judged" in notices


def test_the_run_fails_and_says_which_rules_need_a_plan(scanned):
    _, _, done = scanned
    notice = " ".join(done.stderr.split()).partition("These rules need a plan")[2].partition(". ")[0]
    assert done.returncode == 1
    assert done.stderr.count("Source files cannot show a loss") == 1
    assert "backlog-loss" in notice and "ordering" not in notice


HOOKS = {hook["id"]: hook for hook in yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())}


def run_hook(name, folder, changed):
    """Run a hook's command as pre-commit does, with the programs of the tests' own environments."""
    hook = HOOKS[name]
    assert re.search(hook["files"], changed) and not hook["pass_filenames"]
    path = os.pathsep.join([str(Path(PROVISIONER).parent), str(CHECKOV.parent), os.environ["PATH"]])
    command = [*shlex.split(hook["entry"]), *hook.get("args", ())]
    return subprocess.run(command, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True)


def test_the_checkov_hook_fails_a_fault_unless_its_block_is_exempt(tmp_path):
    source = (CASES / "seen-in-source" / "main.tf").read_text()
    (tmp_path / "main.tf").write_text(source.replace('  name  = "', '  #checkov:skip=CKV_CDC_1:not CDC\n  name = "'))
    done = run_hook("pubsub-checkov", tmp_path, "main.tf")
    assert (done.returncode, "CKV_CDC_6:" in done.stdout, "CKV_CDC_1:" in done.stdout) == (1, True, False)


@pytest.mark.parametrize(("ordering", "code"), [("true", 0), ("false", 1)])
def test_the_validate_hook_judges_every_spec(cli, ordering, code):
    cli.spec("orders", f"project: acme-prod\nregion: us-central1\nsubscriptions: {{reader: {{ordering: {ordering}}}}}")
    assert run_hook("provisioner-validate", cli.folder, "migrations/orders.yaml").returncode == code
