"""Runs checkov on plans, for its built-in Google checks and a company's own, and confirms that it ran our rules too."""

import json
import os
import re
import shutil
import site
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pubsub_policies
from provisioner import progress
from provisioner.errors import BadInput, CannotFinish, ProvisionerError
from provisioner.gate.checkov_settings import CheckovSettings, find_settings
from pubsub_policies.catalogue import CATALOGUE, is_checkovs_own
from pubsub_policies.findings import Finding, Status
from pubsub_policies.judge import judge, mark_old
from pubsub_policies.plan import read_plan
from pubsub_policies.rules import RULES

_PACKAGE = Path(pubsub_policies.__file__).parent
# The wheel carries the adapter inside the package. In a checkout it is next to it.
CHECKS = _PACKAGE / "checkov" if (_PACKAGE / "checkov").is_dir() else _PACKAGE.with_name("checkov")
# These two keep checkov off the network.
FLAGS = ("--framework", "terraform_plan", "--skip-download", "--compact", "--output", "json")
ENVIRONMENT = {"CKV_SKIP_PACKAGE_UPDATE_CHECK": "true"}
CUSTOMER_KEY = "CKV_GCP_83"
_NO_KEY = "no customer key is set (skipped: Google encrypts every message at rest, and a key of your own is a choice)"
_SECONDS = 1800
_IDS = {rule.name: rule.checkov_id for rule in RULES}
# Checkov logs a check that it cannot load or run, goes on without it, and exits 0.
_BROKEN_CHECK = re.compile(
    r"Cannot load external check '[^']*'|Failed to parse check id '[^']*'|Failed to run check \S+|"
    r"Custom policy \S+ is missing required fields"
)

# This is one check's answer for one resource, as checkov's JSON report gives it.
CheckResult = dict[str, Any]


def scan(plans: dict[str, dict[str, Any]], changed_only: bool) -> list[Finding]:
    """Return checkov's findings on the plans, which are given by their names in the report."""
    settings = find_settings(Path.cwd())
    documents = {}
    for source, plan in plans.items():
        documents[source, "planned"] = plan
        if changed_only and "prior_state" in plan:
            documents[source, "prior"] = _prior(plan)
    results = dict(zip(documents, _run(list(documents.values()), settings), strict=True))

    findings = []
    for source, plan in plans.items():
        now = _not_ours(results[source, "planned"], source, settings)
        before = _not_ours(results.get((source, "prior"), []), source, settings)
        findings += mark_old(now, before)
        findings += _agreement(results[source, "planned"], plan, source)
    if settings.names_git_checks:
        message = "the checks of external-checks-git did not run, because checkov is kept offline"
        fix = "Clone that repository, and name its folder under external-checks-dir."
        findings.append(Finding("checkov", "unknown", str(settings.file), message, fix))
    return findings


def _prior(plan: dict[str, Any]) -> dict[str, Any]:
    """Return a plan that leaves everything as it is now."""
    values = plan["prior_state"].get("values") or {"root_module": {}}
    return plan | {"planned_values": values, "resource_changes": []}


def _program() -> str:
    places = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
    program = shutil.which("checkov", path=places)
    if program is None:
        raise CannotFinish("checkov is not installed. Install it with `pipx install checkov`.")
    return str(Path(program).absolute())


def _run(documents: list[dict[str, Any]], settings: CheckovSettings) -> list[list[CheckResult]]:
    """Return the results for each document."""
    command = [_program(), *FLAGS]
    for checks_folder in (CHECKS, *settings.folders):
        command += ["--external-checks-dir", str(checks_folder)]
    if settings.checks or not settings.folders:
        # A company's checks can have any id, so with those checkov runs everything that it has.
        chosen = settings.checks or ("CKV_GCP_*", "CKV2_GCP_*")
        command += ["--check", ",".join(["CKV_CDC_*", *chosen])]
    progress.say("Running checkov")
    with tempfile.TemporaryDirectory() as folder:
        # Checkov reads only UTF-8 files that are named *.json.
        copies = [Path(folder, f"{number}.json") for number in range(len(documents))]
        for copy, document in zip(copies, documents, strict=True):
            copy.write_text(json.dumps(document, indent=1), encoding="utf-8")
            command.append(f"--file={copy}")
        report = _report(command, folder, settings)

    by_file = defaultdict(list)
    for outcome in ("passed_checks", "failed_checks"):
        for result in report.get("results", {}).get(outcome, ()):
            by_file[Path(result["file_path"]).name].append(result)
    return [by_file[copy.name] for copy in copies]


def _report(command: list[str], folder: str, settings: CheckovSettings) -> dict[str, Any]:
    # Other settings could skip our rules or upload the plan. Checkov looks for them in the home folder too.
    prefixes = ("CKV_", "CHECKOV_", "BC_", "PRISMA_", "LOG_LEVEL")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(prefixes)}
    environment |= ENVIRONMENT | {"HOME": folder, "PYTHONUSERBASE": site.getuserbase()}
    try:
        done = subprocess.run(
            command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS
        )
        report: dict[str, Any] = json.loads(done.stdout)
    except (subprocess.TimeoutExpired, ValueError) as error:
        # What it printed may quote the plan's sensitive values.
        advice = "Check that `checkov --version` works."
        if settings.folders:
            advice = f"Run checkov by itself, to see whether a check that {settings.file} names is broken."
        raise CannotFinish(f"--checkov: {command[0]} gave no report. {advice}") from error
    if report.get("summary", report).get("parsing_errors"):
        raise CannotFinish("--checkov: checkov could not read a plan. Leave --checkov out to run our rules alone.")
    broken = _BROKEN_CHECK.search(done.stderr.decode(errors="replace"))
    if broken and settings.folders:
        raise BadInput(f"{settings.file}: checkov says: {broken[0]}. Run checkov by itself to see why.")
    return report


def _failed(result: CheckResult) -> bool:
    return bool(result["check_result"]["result"] == "FAILED")


def _not_ours(results: list[CheckResult], source: str, settings: CheckovSettings) -> list[Finding]:
    return [_finding(result, source, settings) for result in results if result["check_id"] not in _IDS.values()]


def _finding(result: CheckResult, source: str, settings: CheckovSettings) -> Finding:
    check_id, address, message = result["check_id"], result["resource"], result["check_name"]
    # A waiver may be written in either case, and is read into the case that is used here.
    rule = check_id.upper()
    if not is_checkovs_own(rule):
        # The prefix keeps a company's id apart from our rules' names, and a mistyped waiver from passing for one.
        rule = f"checkov:{check_id.lower()}"
    status: Status = "fail"
    fix = f"Do as checkov says, or waive {rule} for this resource."
    if not _failed(result):
        status, fix = "pass", ""
    elif settings.skips(check_id):
        status, fix = "waived", ""
        message = f"{message} (skipped by {settings.file})"
    elif check_id == CUSTOMER_KEY and not settings.demands(check_id):
        status, message, fix = "waived", _NO_KEY, ""
    elif settings.only_warns(check_id):
        status = "warn"
    return Finding(rule, status, address, message, fix, address=address, source=source)


def _agreement(results: list[CheckResult], plan: dict[str, Any], source: str) -> Iterator[Finding]:
    """Compare checkov's answers with ours for this plan alone, because checkov exits 0 when it loads no check."""
    # Checkov never shows a check a deletion.
    shown = {entry["address"] for entry in plan.get("resource_changes") or () if entry["change"]["after"] is not None}
    ours: dict[tuple[str, str], bool] = defaultdict(bool)
    for finding in judge(read_plan(plan)):
        if finding.address in shown:
            ours[_IDS[finding.rule], finding.address] |= finding.status in ("fail", "unknown")
    theirs = {(result["check_id"], result["resource"]): _failed(result) for result in results}
    differing = [key for key, failed in ours.items() if theirs.get(key) != failed]
    if differing:
        check_id, address = differing[0]
        message = f"checkov gave no answer, or a different one, for {check_id} on {address} ({len(differing)} in all)"
        yield Finding("checkov", "unknown", source, message, CATALOGUE["checkov"].fix, source=source)
    elif ours:
        message = f"checkov ran our rules, and agrees with all {len(ours)} of their answers"
        yield Finding("checkov", "pass", source, message, source=source)


def main() -> None:
    """Be the `pubsub-checkov` command, which is checkov with our rules loaded, wherever the package is installed."""
    try:
        program = _program()
        # On the command line, this option replaces the folders that the repository's settings name.
        folders = [CHECKS, *find_settings(Path.cwd()).folders]
    except ProvisionerError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_code)
    options = [f"--external-checks-dir={folder}" for folder in folders]
    os.execve(program, [program, *options, *sys.argv[1:]], ENVIRONMENT | dict(os.environ))
