"""Gives checkov one check for each rule, on plans and on `.tf` files.

Checkov shows a check one resource at a time, and a rule needs the whole stream. So the first check judges the whole
plan or root module, and each check then reports what was found for its address. A warning passes, with its text as a
detail. An unknown fails in a plan. In source files it is left out of the report, because a plan may well settle it.
"""

import inspect
import sys
import textwrap
from collections import defaultdict
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from checkov.common.models.enums import CheckCategories, CheckResult
from checkov.terraform.checks.resource.base_resource_check import BaseResourceCheck

# Checkov often has an environment of its own, where our package is not installed. Its folder leaves the path again, so
# that checkov imports nothing else from there.
_HOME = str(next(folder for folder in Path(__file__).resolve().parents if (folder / "pubsub_policies").is_dir()))
sys.path.insert(0, _HOME)
try:
    from pubsub_policies import from_checkov, judge, plan, rules
finally:
    sys.path.remove(_HOME)

# The key is a rule's name and a resource's address.
FindingIndex = dict[tuple[str, str], list[Any]]


def _scan_variables() -> dict[str, Any]:
    """Return the variables of checkov's scanning loop. It tells a check neither the file nor the address."""
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name != "run_block":
        frame = frame.f_back
    if frame is None:
        raise LookupError("this version of checkov does not say which file it is scanning")
    return frame.f_locals


def _indexed(findings: list[Any]) -> FindingIndex:
    index = defaultdict(list)
    for finding in findings:
        index[finding.rule, finding.address].append(finding)
    return dict(index)


@lru_cache(maxsize=1)
def _plan_findings(file: str) -> FindingIndex:
    document = plan.parse_plan(Path(file).read_bytes())
    return _indexed(judge.judge(plan.read_plan(document)))


def _root_of(file: Any) -> Path:
    """Return the folder of the root module through which checkov reached a file."""
    path, caller = file.file_path, file.tf_source_modules
    while caller:
        path, caller = caller.path, caller.nested_tf_module
    return Path(path).parent


class _RootModule:
    def __init__(self) -> None:
        self._blocks: list[Any] = []
        self._projects: list[Any] = []
        self.unread_modules: list[str] = []

    def add(self, definition: dict[str, Any]) -> None:
        for block in definition.get("resource", ()):
            self._add_block(block, "")
        for block in definition.get("data", ()):
            self._add_block(block, "data.")
        for block in definition.get("provider", ()):
            for name in block.keys() & {"google", "google-beta"}:
                self._projects += block[name].get("project", [None])
        for block in definition.get("module", ()):
            self.unread_modules += [name for name, arguments in block.items() if not arguments.get("__resolved__")]

    def _add_block(self, block: dict[str, Any], prefix: str) -> None:
        for resource_type, named in block.items():
            for name, arguments in named.items():
                module = arguments.get("__address__", "").removesuffix(f"{resource_type}.{name}")
                local_address = f"{prefix}{resource_type}.{name}"
                self._blocks.append(from_checkov.EvaluatedBlock(module + local_address, local_address, arguments))

    def findings(self, has_json_files: bool) -> list[Any]:
        project = None
        if len(set(map(str, self._projects))) == 1:
            project = self._projects[0]
        is_whole = not self.unread_modules and not has_json_files
        return from_checkov.judge_source(self._blocks, project, is_whole)


@cache
def _source_findings(runner: Any, root: Path) -> FindingIndex:
    module = _RootModule()
    for file, definition in runner.definitions.items():
        if _root_of(file) == root:
            module.add(definition)
    findings = module.findings(has_json_files=any(root.glob("*.tf.json")))
    answered = [finding for finding in findings if finding.status != "unknown"]
    _say_which_rules_need_a_plan()
    if open_questions := len(findings) - len(answered):
        _say(f"{root}: {open_questions} of {len(findings)} checks depend on values that only a plan has.")
    if findings and module.unread_modules:
        _say(
            f"{root}: checkov has not read the module {module.unread_modules[0]}, so the rules about missing grants "
            "and subscriptions did not run. Add --download-external-modules true."
        )
    return _indexed(answered)


def _say_which_rules_need_a_plan() -> None:
    names = ", ".join(rule.name for rule in rules.RULES if rule.name not in from_checkov.RULES_ON_SOURCE)
    _say(f"Source files cannot show a loss. These rules need a plan and `provisioner check plan.json`: {names}.")


@cache
def _say(text: str) -> None:
    """Print a notice, once."""
    print(textwrap.fill(f"Pub/Sub rules: {text}", 120, break_long_words=False, break_on_hyphens=False), file=sys.stderr)


class RuleCheck(BaseResourceCheck):  # type: ignore[misc]
    def __init__(self, rule: Any) -> None:
        self.rule = rule.name
        super().__init__(f"{rule.name}: {rule.summary}", rule.checkov_id, [CheckCategories.CONVENTION], [rule.on])

    def scan_resource_conf(self, conf: dict[str, Any]) -> Any:
        try:
            findings = self._findings(_scan_variables())
        except Exception as error:  # Checkov would swallow it and exit 0.
            # The text of any other error may quote a sensitive value.
            cause = type(error).__name__
            if isinstance(error, plan.NotAPlan):
                cause = str(error)
            self.details.append(f"The resource could not be judged: {cause}")
            return CheckResult.FAILED
        for finding in findings:
            if finding.status != "pass":
                self.details.append(f"{finding.status}: {finding.message}. {finding.fix}")
        if any(finding.status in ("fail", "unknown") for finding in findings):
            return CheckResult.FAILED
        if findings:
            return CheckResult.PASSED
        # Checkov leaves UNKNOWN out of its report, which suits a rule that does not apply.
        return CheckResult.UNKNOWN

    def _findings(self, scan: dict[str, Any]) -> list[Any]:
        runner, file = scan["self"], scan["full_file_path"]
        if runner.check_type == "terraform_plan":
            index, address = _plan_findings(file), scan["entity_address"]
        elif runner.check_type == "terraform":
            index, address = _source_findings(runner, _root_of(file)), scan["entity_id"]
        else:
            _say(f"{file} was not judged, because checkov does not evaluate it. Judge its plan.")
            return []
        # A finding without an address is a rule that broke for every resource.
        return index.get((self.rule, address), []) + index.get((self.rule, ""), [])


CHECKS = [RuleCheck(rule) for rule in rules.RULES]
