"""Judges `.tf` files as checkov has evaluated them, with no plan and no credentials.

Nothing is evaluated here. Checkov's values are laid out as a plan that creates everything, and the plan reader does
the rest. What checkov left as an expression is unknown in that plan, unless it is a plain reference to one resource.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from .findings import Finding
from .iam import AGENT
from .judge import judge
from .model import Estate, Unknown
from .plan import read_plan

# These rules judge what a block says.
_ABOUT_ONE_BLOCK = (
    "ordering",
    "exactly-once",
    "exactly-once-needs-pull",
    "ack-deadline",
    "expiry",
    "dead-letter-order",
    "public-access",
    "project-wide-role",
    "excess-role",
    "authoritative-iam",
    "key-in-state",
    "invalid-setting",
    "message-transform",
)
# These rules object to something that is absent, so they need every module's source.
_ABOUT_THE_WHOLE = (
    "retention",
    "topic-without-subscription",
    "dead-letter-grants",
    "dead-letter-reader",
    "publisher-needs-viewer",
    "subscriber-needs-viewer",
    "export-grant",
    "key-grant",
    "sender-grant",
    "token-grant",
)
# Any other rule needs the state, or needs to know which attribute a reference uses, which checkov does not keep.
RULES_ON_SOURCE = frozenset(_ABOUT_ONE_BLOCK + _ABOUT_THE_WHOLE)

# Checkov leaves what it cannot evaluate as text. Mistaking a literal for this only costs an answer.
_EXPRESSION = re.compile(
    r"[$%]\{|\b(var|local|each|count|module|data|path|terraform|self)\.|\b[a-z0-9]+_\w+\.[\w-]|\w\(| \? |^\s*[\[{(]"
    r"|^(None|null)$"
)
_REFERENCE = r'(?P<block>(?:data\.)?google_\w+\.[\w-]+(?:\[(?:\d+|"[^"]*")\])?)\.(?P<attribute>\w+)'
_LINK = re.compile(rf"(?P<member>serviceAccount:)?(\$\{{)?{_REFERENCE}\}}?")
_AGENT = re.compile(r"serviceAccount:service-\S*google_project\.\S*number\}?@gcp-sa-pubsub\.iam\.gserviceaccount\.com")
_NUMBERED_AGENT = re.compile(r"serviceAccount:service-\d+@gcp-sa-pubsub\.")
_FLAG = re.compile(r"enable_|retain_|use_|write_|drop_|disabled$")
_MAPS = ("labels", "attributes", "tags", "parameters")
# These hold JSON as text, which checkov parses.
_JSON_TEXT = ("policy_data", "definition", "schema")
_META_ARGUMENTS = ("count", "for_each", "provider", "depends_on", "lifecycle", "timeouts", "dynamic")
# The provider fills these in. Other blocks refer to them.
_COMPUTED = ("id", "email", "member", "name", "number", "policy_data", "writer_identity")
_UNKNOWN_SOURCE = "terraform_data.unknown"


class EvaluatedBlock(NamedTuple):
    """A `resource` or `data` block of one root module, or of a module that it calls."""

    address: str
    # This is the address without its module, such as `data.google_project.this`.
    local_address: str
    arguments: dict[str, Any]

    @property
    def is_data(self) -> bool:
        return self.local_address.startswith("data.")

    @property
    def type(self) -> str:
        return self.local_address.removeprefix("data.").partition(".")[0]


class _Value(NamedTuple):
    """A value in the three forms that a plan gives it."""

    known: Any
    unknown: Any = False
    expression: Any = None


def judge_source(blocks: Sequence[EvaluatedBlock], default_project: Any, is_whole: bool) -> list[Finding]:
    """Return the findings of the rules that source files can answer. `is_whole` says that no block is missing."""
    rules = set(_ABOUT_ONE_BLOCK)
    if is_whole:
        rules.update(_ABOUT_THE_WHOLE)
    plan = _PlanWriter([block for block in blocks if _is_wanted(block)], default_project).plan()
    estate = read_plan(plan)
    guesses = set(_guesses(estate))
    names_agent_by_number = any(_NUMBERED_AGENT.match(str(grant.member)) for grant in estate.grants)
    findings = []
    for finding in judge(estate):
        is_guess = (finding.rule, finding.address) in guesses and finding.status != "pass"
        # Only a plan shows the project's number, and so whether an agent that is named by number is the right one.
        trusts_number = names_agent_by_number and (finding.rule, finding.status) == ("dead-letter-grants", "pass")
        if is_guess or trusts_number:
            finding = replace(finding, status="unknown")
        if finding.rule in rules:
            findings.append(finding)
    return findings


def _guesses(estate: Estate) -> Iterator[tuple[str, str]]:
    """Yield each rule and address at which an objection would rest on a value that checkov left open."""
    for subscription in estate.subscriptions:
        if isinstance(subscription.dead_letter_topic, Unknown):
            for rule in ("dead-letter-order", "dead-letter-grants", "dead-letter-reader"):
                yield rule, subscription.address
        if isinstance(subscription.delivery, Unknown) or isinstance(subscription.account, Unknown):
            for rule in ("export-grant", "token-grant"):
                yield rule, subscription.address
    for topic in estate.topics:
        if isinstance(topic.kms_key, Unknown):
            yield "key-grant", topic.address
    if any(isinstance(subscription.topic, Unknown) for subscription in estate.subscriptions):
        for topic in estate.topics:
            yield "topic-without-subscription", topic.address


def _is_wanted(block: EvaluatedBlock) -> bool:
    has_no_instance = block.arguments.get("count") == [0] or block.arguments.get("for_each") in ([], [[]], [{}])
    return block.type.startswith("google_") and not has_no_instance


class _PlanWriter:
    """Puts every block into the root module under a name of its own, since checkov's references have no module."""

    def __init__(self, blocks: Sequence[EvaluatedBlock], default_project: Any) -> None:
        self._blocks = blocks
        self._default_project = default_project
        self._names: dict[str, list[str]] = defaultdict(list)
        for number, block in enumerate(blocks):
            self._names[block.local_address].append(_flat_address(block, number))
        self._has_one_project = sum(block.type == "google_project" for block in blocks) == 1

    def plan(self) -> dict[str, Any]:
        unknown_source = EvaluatedBlock(_UNKNOWN_SOURCE, _UNKNOWN_SOURCE, {})
        changes = [_creation(unknown_source, "unknown", _Value({}, {"output": True}))]
        configurations = []
        for number, block in enumerate(self._blocks):
            arguments = block.arguments
            if block.type.startswith(("google_pubsub_", "google_service_account")) and "project" not in arguments:
                arguments = arguments | {"project": [self._default_project or "var.default_project"]}
            body = self._body(arguments, block)
            for name in _COMPUTED:
                if name not in arguments:
                    body.unknown[name] = True
            changes.append(_creation(block, f"block{number}", body))
            configurations.append({"address": _flat_address(block, number), "expressions": body.expression})
        return {
            "planned_values": {},
            "resource_changes": changes,
            "configuration": {"root_module": {"resources": configurations}},
        }

    def _body(self, arguments: dict[str, Any], block: EvaluatedBlock) -> _Value:
        values = {}
        for name, written in arguments.items():
            # Checkov wraps each value in a list, and adds keys of its own.
            if name in _META_ARGUMENTS or name.startswith("__") or not isinstance(written, list) or not written:
                continue
            if _are_blocks(name, written):
                bodies = [self._body(nested, block) for nested in written]
                values[name] = _Value(*map(list, zip(*bodies, strict=True)))
            else:
                values[name] = self._value(name, written[0], block)
        # Checkov renders a dynamic block even where its condition is false or unknown, so it proves nothing.
        for name in _dynamic_blocks(arguments):
            values[name] = self._unknown(f"{block.address}.{name}", block)
        return _joined(values)

    def _value(self, name: str, value: Any, block: EvaluatedBlock) -> _Value:
        if isinstance(value, dict) and name in _MAPS:
            joined = _joined({key: self._value("", item, block) for key, item in value.items() if key[:2] != "__"})
            return joined._replace(expression=_all_references(joined.expression.values()))
        if isinstance(value, list) and name.endswith("s"):
            return self._list(value, block)
        if isinstance(value, dict | list):
            return self._structure(value, block)
        if isinstance(value, str):
            return self._text(name, value, block)
        if value is None or (isinstance(value, bool) and _FLAG.match(name)):
            return _Value(value)
        # Terraform turns a number or a flag into text where text is wanted, and our reader takes numbers as text.
        return _Value(json.dumps(value))

    def _structure(self, value: Any, block: EvaluatedBlock) -> _Value:
        text = json.dumps(value, default=str)
        if any(_EXPRESSION.search(string) for string in re.findall(r'"((?:[^"\\]|\\.)*)"', text)):
            return self._unknown(text, block)
        return _Value(text)

    def _list(self, items: list[Any], block: EvaluatedBlock) -> _Value:
        values = [self._value("", item, block) for item in items]
        known = [value.known for value in values]
        unknown = [value.unknown for value in values]
        return _Value(known, unknown, _all_references(value.expression for value in values))

    def _text(self, name: str, text: str, block: EvaluatedBlock) -> _Value:
        if _FLAG.match(name):
            if text in ("true", "false"):
                return _Value(text == "true")
            return self._unknown(text, block)
        if _AGENT.fullmatch(text) and self._has_one_project:
            return _Value(AGENT)
        link = _LINK.fullmatch(text)
        if link and (link["attribute"] == "email" or not link["member"]):
            candidates = self._names.get(link["block"], [])
            if len(candidates) == 1 and link["attribute"] in _COMPUTED:
                return _Value(None, True, {"references": [f"{candidates[0]}.{link['attribute']}"]})
        if _EXPRESSION.search(text) or name in (*_MAPS, "members"):
            return self._unknown(text, block)
        return _Value(text)

    def _unknown(self, text: str, block: EvaluatedBlock) -> _Value:
        """Within one module the same text is the same value, which lets a rule match two grants to one member."""
        module = block.address.removesuffix(block.local_address)
        identity = json.dumps(f"{module} {block.arguments.get('for_each')} {text}")
        return _Value(None, True, {"references": [f"{_UNKNOWN_SOURCE}.output[{identity}]"]})


def _all_references(expressions: Iterable[Any]) -> dict[str, list[str]]:
    """A plan gives a list or a map one expression, with the references of all its items."""
    references = []
    for expression in expressions:
        if expression:
            references += expression["references"]
    return {"references": references}


def _flat_address(block: EvaluatedBlock, number: int) -> str:
    if block.is_data:
        return f"data.{block.type}.block{number}"
    return f"{block.type}.block{number}"


def _creation(block: EvaluatedBlock, name: str, body: _Value) -> dict[str, Any]:
    mode, action = "managed", "create"
    if block.is_data:
        mode, action = "data", "read"
    change = {"actions": [action], "after": body.known, "after_unknown": body.unknown}
    return {"address": block.address, "mode": mode, "type": block.type, "name": name, "change": change}


def _are_blocks(name: str, written: list[Any]) -> bool:
    if name in (*_MAPS, *_JSON_TEXT) or not all(isinstance(item, dict) for item in written):
        return False
    return all(isinstance(value, list) for key, value in written[0].items() if not key.startswith("__"))


def _dynamic_blocks(arguments: dict[str, Any]) -> Iterator[str]:
    for dynamic in arguments.get("dynamic") or ():
        for name in dynamic:
            if not name.startswith("__"):
                yield name


def _joined(values: dict[str, _Value]) -> _Value:
    joined = _Value({}, {}, {})
    for name, value in values.items():
        if value.unknown is not True:
            joined.known[name] = value.known
        joined.unknown[name] = value.unknown
        joined.expression[name] = value.expression or {}
    return joined
