"""The rules under a stock checkov, in an environment without this package. Each run is slow, so they are few."""

import fnmatch
import json
import os
import shutil
import subprocess

import pytest

from provisioner.gate import checkov
from provisioner.gate.checkov_settings import find_settings
from pubsub_policies.rules import RULES
from tests.gate.support import CASES
from tests.policies.support import PLANS, plan, written
from tests.policies.test_dependencies import changed, without_schema
from tests.support import CHECKOV, ROOT

WITH_CHECKOV = {"PATH": f"{CHECKOV.parent}{os.pathsep}{os.environ['PATH']}"}


def test_checkov_agrees_on_every_plan_and_adds_its_own_checks(cli):
    (cli.folder / "from PowerShell").write_text((PLANS / "safe-create.json").read_text(), encoding="utf-16")
    (cli.folder / "w.yaml").write_text("- {rule: CKV_GCP_62, resource: google_storage_bucket.*, reason: logs}")
    broken = [written(cli.folder, document, f"{number}.json") for number, document in enumerate(without_schema())]
    files = ["from PowerShell", *broken, *sorted(PLANS.glob("*.json")), *sorted(CASES.glob("*/*.json"))]
    # The user's own setting must not switch a rule off.
    env = WITH_CHECKOV | {"CKV_SKIP_CHECK": "CKV_CDC_1"}
    ran = cli("check", "--checkov", "--waivers", "w.yaml", "--format", "json", *files, env=env, code=1)
    agreed = {each["source"] for each in ran.json["findings"] if (each["rule"], each["status"]) == ("checkov", "pass")}
    nothing_shown = [PLANS / "destroy.json", PLANS / "no-pubsub.json", CASES / "key-without-pubsub" / "plan.json"]
    assert set(map(str, files)) - agreed == set(map(str, nothing_shown))
    assert "checkov" not in ran.rules("unknown")
    assert "CKV_GCP_99" in ran.rules("fail")
    assert ran.rules("waived") == {"CKV_GCP_83", "CKV_GCP_62"}
    assert "hush" not in ran.output


def test_changed_only_spares_what_checkov_found_before_the_plan(cli):
    document = changed("google_storage_bucket.archive", "update")
    document["prior_state"]["values"] = document["planned_values"]
    ran = cli("check", "--checkov", "--changed-only", "--format=json", written(cli.folder, document), env=WITH_CHECKOV)
    assert (ran.code, "CKV_GCP_62" in ran.rules("warn")) == (0, True)


def test_stock_checkov_fails_a_rule_that_raises_and_an_errored_plan(tmp_path):
    shutil.copytree(ROOT / "policies", tmp_path / "theirs", ignore=shutil.ignore_patterns("__pycache__"))
    rule = tmp_path / "theirs" / "pubsub_policies" / "rules" / "expiry.py"
    rule.write_text(rule.read_text().replace("subscription.expiry is None", "1 / 0"))
    (tmp_path / "policies").mkdir()
    (tmp_path / "policies" / "__init__.py").write_text("raise SystemExit('the wrong policies')")
    written(tmp_path, plan("null-flag-in-module"), "a.json")
    written(tmp_path, plan("safe-create") | {"errored": True}, "b.json")
    done = subprocess.run(
        [
            CHECKOV,
            *checkov.FLAGS,
            "--external-checks-dir=theirs/checkov",
            "--check=CKV_CDC_*",
            "-f=a.json",
            "-f=b.json",
        ],
        cwd=tmp_path,
        env=os.environ | checkov.ENVIRONMENT | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
    )
    failed = json.loads(done.stdout)["results"]["failed_checks"]
    assert done.returncode == 1
    assert {
        (each["check_id"], each["resource"].partition("[")[2]) for each in failed if "a.json" in each["file_path"]
    } == {
        ("CKV_CDC_1", '"search"]'),
        ("CKV_CDC_6", '"search"]'),
        ("CKV_CDC_6", '"billing"]'),
    }
    types = {entry["type"] for entry in plan("safe-create")["resource_changes"]}
    shown = {rule.checkov_id for rule in RULES if fnmatch.filter(types, rule.on)}
    assert {each["check_id"] for each in failed if "b.json" in each["file_path"]} == shown


COMPANY_CHECK = """
from checkov.common.models.enums import CheckCategories, CheckResult
from checkov.terraform.checks.resource.base_resource_check import BaseResourceCheck


class Owned(BaseResourceCheck):
    def __init__(self):
        super().__init__("A topic has an owner", "ACME_1", [CheckCategories.CONVENTION], ["google_pubsub_topic"])

    def scan_resource_conf(self, conf):
        return CheckResult.PASSED if "owner" in str(conf.get("labels")) else CheckResult.FAILED


check = Owned()
"""
COMPANY_POLICY = """
metadata: {id: CKV2_ACME_2, name: A subscription has a retry policy, category: CONVENTION}
definition:
  {cond_type: attribute, resource_types: [google_pubsub_subscription], attribute: retry_policy.x, operator: exists}
"""


def company(folder, settings, check=COMPANY_CHECK):
    (folder / "rules").mkdir()
    (folder / "rules" / "__init__.py").touch()
    (folder / "rules" / "owned.py").write_text(check)
    (folder / "rules" / "retry.yaml").write_text(COMPANY_POLICY)
    (folder / ".checkov.yaml").write_text(f"external-checks-dir: [rules]\n{settings}")


def test_a_companys_checks_run_and_its_settings_cannot_switch_off_a_loss(cli):
    company(cli.folder, "skip-check: CKV_CDC_*,CKV_GCP_83\nsoft-fail-on: [CKV2_ACME_*, CKV_CDC_18]\nbc-api-key: x")
    plans = PLANS / "safe-create.json", PLANS / "ordering-switched-on.json"
    ran = cli("check", "--checkov", "--format=json", *plans, env=WITH_CHECKOV, code=1)
    assert ran.rules("fail") >= {"checkov:acme_1", "backlog-loss"}
    assert "CKV2_ACME_2" in ran.rules("warn")
    assert "skipped by .checkov.yaml" in ran.stdout
    assert "checkov" in ran.rules("pass") - ran.rules("unknown")


@pytest.mark.soak
def test_a_companys_check_that_does_not_load_is_never_a_pass(cli):
    company(cli.folder, "", check="import no_such_module")
    assert "owned" in cli("check", "--checkov", PLANS / "safe-create.json", env=WITH_CHECKOV, code=2).stderr


@pytest.mark.parametrize(
    ("settings", "warning"),
    [
        ("soft-fail: true", {"A_1", "B_1"}),
        ("soft-fail: true\nhard-fail-on: A_1", {"B_1"}),
        ("hard-fail-on: [A_*]", {"B_1"}),
        ("soft-fail-on: A_1, C_1", {"A_1"}),
        ("hard-fail-on: HIGH", set()),
        ("", set()),
    ],
)
def test_the_repositorys_settings_say_which_failures_only_warn(tmp_path, settings, warning):
    (tmp_path / ".git").mkdir()
    (tmp_path / ".checkov.yml").write_text(settings)
    found = find_settings(tmp_path / "stacks" / "prod")
    assert set(filter(found.only_warns, ["A_1", "B_1"])) == warning


@pytest.mark.parametrize("settings", ["- a list", "check: {a: b}", "external-checks-dir: absent"])
def test_bad_settings_are_bad_input(cli, settings):
    (cli.folder / ".checkov.yaml").write_text(settings)
    assert cli("check", "--checkov", PLANS / "safe-create.json", code=2).stderr.startswith(".checkov.yaml")


def test_a_named_pipe_in_a_folder_is_passed_over(cli):
    os.mkfifo(cli.folder / "events.json")
    shutil.copy(PLANS / "safe-create.json", cli.folder)
    assert "events.json" not in cli("check", ".", "*.json", code=0).output


@pytest.mark.parametrize("argument", [".", "main.tf"])
def test_source_files_are_sent_to_checkov(cli, argument):
    (cli.folder / "main.tf").write_text('resource "google_pubsub_topic" "orders" {}')
    assert "`pubsub-checkov --directory FOLDER`" in cli("check", argument, code=2).stderr


@pytest.mark.parametrize(
    ("script", "said"),
    [(None, "not installed"), ("exit 0", "no report"), ("echo '{\"passed\": 0}'", "gave no answer")],
)
def test_a_checkov_that_judges_nothing_is_never_a_pass(cli, script, said):
    if script:
        (cli.folder / "checkov").write_text(f"#!/bin/sh\n{script}\n")
        (cli.folder / "checkov").chmod(0o755)
    assert said in cli("check", "--checkov", PLANS / "safe-create.json", env={"PATH": str(cli.folder)}, code=3).output
