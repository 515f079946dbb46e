"""With every printed fix pasted, Terraform plans, those findings are gone, and no new one appears."""

import re
import shutil
from pathlib import Path

import pytest

from tests.gate.pasting import Root, fault, paste_all
from tests.gate.support import CASES
from tests.policies.make_plans import CONFIGURATIONS

# Each has the rules whose fixes must paste.
IN_CASES = {
    "binding-to-member": "authoritative-iam",
    "export-grant-renamed": "grant-loss",
    "export-grant-twin-deleted": "grant-loss",
    "fix-repeats-data-block": "dead-letter-grants",
    "fixes-that-do-not-paste": "dead-letter-grants dead-letter-reader expiry fragile-reference",
    "project-wide-publisher-without-viewer": "publisher-needs-viewer",
    "push-token-creator": "token-grant",
    "role-spelling": "invalid-setting",
    "sender-without-grant": "sender-grant",
    "topic-from-data-source": "wrong-project",
    "topic-key-in-a-map": "fragile-reference",
}
IN_CONFIGURATIONS = {
    "account-readdressed": "grant-loss",
    "account-replaced": "grant-loss",
    "counted": "subscriber-needs-viewer fragile-reference",
    "dead-letter-in-dynamic-block": "dead-letter-grants",
    "dead-letters-by-key": "fragile-reference",
    "exports": "export-grant",
    "late-policy": "publisher-needs-viewer",
    "name-from-another-project": "wrong-project",
    "names-and-paths": "fragile-reference",
    "one-viewer-missing": "publisher-needs-viewer",
    "renamed": "backlog-loss",
    "viewer-removed": "ack-deadline exactly-once expiry",
    "weak-settings": "ack-deadline exactly-once expiry retention",
}


@pytest.fixture(autouse=True)
def in_tmp_path(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def assert_fixes_paste(root, rules, flags=""):
    before = root.findings(flags)
    fixed = paste_all(before)
    assert {rule for rule, _, _ in fixed} == set(rules.split())
    left = {fault(finding) for finding in before} - fixed
    assert {fault(finding) for finding in root.findings(flags)} <= left


def test_the_fixes_of_a_root_with_modules_and_instances(cli):
    shutil.copytree(CASES / "every-fix", ".", dirs_exist_ok=True)
    rules = """
        ack-deadline dead-letter-grants dead-letter-reader exactly-once expiry export-grant fragile-reference
        invalid-setting key-grant ordering project-wide-role publisher-needs-viewer sender-grant
        subscriber-needs-viewer token-grant
    """
    root = Root(cli)
    before = root.findings()
    fixed = paste_all(before)
    assert {rule for rule, _, _ in fixed} == set(rules.split())
    # Ordering was asked for, and this warning says what that means beside a dead-letter policy.
    assert {finding["rule"] for finding in root.findings()} == {"dead-letter-order"}


@pytest.mark.soak
@pytest.mark.parametrize("name", IN_CASES)
def test_the_fixes_of_a_case(cli, name):
    case = CASES / name
    root = Root(cli, "--cdc=none")
    if name == "project-wide-publisher-without-viewer":
        root = Root(cli)
    if name == "topic-from-data-source":
        cli("sandbox", "exec", "--", "sh", "-c", _CREATE_TOPIC, code=0)
    shutil.copy(case / "main.tf", "main.tf")
    if (case / "after.tf.txt").exists():
        root.terraform("terraform apply -auto-approve")
        shutil.copy(case / "after.tf.txt", "main.tf")
    assert_fixes_paste(root, IN_CASES[name])


_CREATE_TOPIC = """
mkdir owner && cd owner
echo 'resource "google_pubsub_topic" "t" {
  project = "demo-shop"
  name    = "orders"
}' > main.tf && terraform init && terraform apply -auto-approve
"""


@pytest.mark.soak
@pytest.mark.parametrize("name", IN_CONFIGURATIONS)
def test_the_fixes_of_a_configuration(cli, name):
    shutil.copytree(CONFIGURATIONS / "modules", "modules")
    shutil.copy(CONFIGURATIONS / "common.tf", ".")
    Path("terraform.tfvars").write_text('project = "demo-pasting"\nchanged = true\n')
    text = (CONFIGURATIONS / f"{name}.tf").read_text()
    earlier = CONFIGURATIONS / f"{name}.before.tf"
    root = Root(cli)
    if earlier.exists() or "var.changed" in text:
        Path("main.tf").write_text(earlier.read_text() if earlier.exists() else text)
        root.terraform("terraform apply -auto-approve -var=changed=false")
    Path("main.tf").write_text(text)
    assert_fixes_paste(root, IN_CONFIGURATIONS[name], " ".join(re.findall("# plan: (.*)", text)))
