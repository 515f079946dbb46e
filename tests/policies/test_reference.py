"""The catalogue, and docs/rules.md, which is generated from it."""

import ast
import re

import pytest

from pubsub_policies import waivers
from pubsub_policies.catalogue import CATALOGUE, ENTRIES, RETIRED, Retired
from pubsub_policies.rules import RULES
from tests.support import ROOT, assert_current

pytestmark = pytest.mark.fast

# Every rule that was ever released, in the order of its checkov id. Only add to the end.
RELEASED = """
ordering exactly-once exactly-once-needs-pull ack-deadline retention expiry topic-without-subscription
dead-letter-grants dead-letter-reader dead-letter-order publisher-needs-viewer subscriber-needs-viewer public-access
project-wide-role excess-role authoritative-iam key-in-state backlog-loss topic-loss grant-loss access-removed
dependency-loss deleted-dependency invalid-setting schema-revision wrong-project fragile-reference export-grant
key-grant message-transform wrong-identity sender-grant token-grant
"""
# The other names that a released spec or waivers file could hold.
ALSO_WAIVED = """
missing orphaned drift permission excess-permission delivery-order delivery-once seek resource-state key-file preflight
probe-cleanup alerts backlog-age unfinished-replace incomplete-plan
"""
INTRODUCTION = """\
<!-- Generated from policies/ by `make docs`. -->
# Rules

`provision`, `check`, `verify`, `audit` and checkov run the same rules. A rule fails unless it says that it warns.
Its name and checkov id never change. [The gate](gate.md) explains `--cdc`, waivers and `--confirm`."""
SECTIONS = {
    "safety": "Safety rules\n\nThese judge any Pub/Sub. A waiver can cover each.",
    "loss": "Losses\n\nNo waiver covers these. `--confirm` accepts one resource's loss for one run.",
    "cdc": "CDC rules\n\nThese judge the subscriptions within `--cdc`, and the grants on them and on their topics.",
}
TABLES = {
    "live": "Live resources",
    "backlog": "Backlogs",
    "fit": "Fit of a workload",
    "lifecycle": "Changing a stream",
    "gate": "The gate's own input",
}


def code(text):
    """Keep a `*` out of Markdown's hands."""
    return re.sub(r"(?<!\S)\*\S+", r"`\g<0>`", text)


def table(entries):
    rows = [
        f"| `{each.name}` | {each.summary} {each.reason} | {each.fix} | {'Yes' if each.waivable else 'No'} |"
        for each in entries
    ]
    return "\n".join(["| Name | When, and why it matters | Fix | Waivable |", "|---|---|---|---|", *rows])


def page():
    parts = [INTRODUCTION]
    for group, heading in SECTIONS.items():
        parts.append(f"## {heading}")
        for rule in (rule for rule in RULES if rule.group == group):
            where = " Plans only." if rule.plan_only else ""
            parts += [f"### {rule.name}", f"{rule.summary} {rule.reason}", f"Fix: {code(rule.fix)}"]
            parts.append(f"Checkov id: `{rule.checkov_id}`.{where}")
    for group, heading in TABLES.items():
        parts += [f"## {heading}", table(each for each in ENTRIES if each.group == group)]
    if RETIRED:
        parts += ["## Retired", "\n".join(f"- `{each.name}`: {each.instead}" for each in RETIRED)]
    return "\n\n".join(parts) + "\n"


def test_rule_reference_is_current():
    assert_current(ROOT / "docs" / "rules.md", page())


def test_names_are_unique_and_everything_is_explained():
    assert len({each.name for each in (*ENTRIES, *RETIRED)}) == len(ENTRIES) + len(RETIRED)
    assert all(entry.summary and entry.reason and entry.fix for entry in ENTRIES)
    assert {entry.group for entry in ENTRIES} <= {*SECTIONS, *TABLES}


def test_names_and_checkov_ids_are_permanent():
    ids = {each.name: each.checkov_id for each in (*RULES, *RETIRED) if each.checkov_id}
    assert ids == {name: f"CKV_CDC_{number}" for number, name in enumerate(RELEASED.split(), 1)}
    assert set(ALSO_WAIVED.split()) <= {each.name for each in (*ENTRIES, *RETIRED)}


def test_the_waiver_of_a_retired_rule_still_loads_and_only_warns(monkeypatch):
    monkeypatch.setattr(waivers, "RETIRED", (Retired("old-rule", "CKV_CDC_999", "new-rule took its place."),))
    entry = {"rule": "ckv_cdc_999", "resource": "orders", "reason": "a trial"}
    assert not list(waivers.waiver_problems(entry))
    (finding,) = waivers.apply_waivers([], [waivers.parse_waiver(entry)])
    assert (finding.status, "new-rule" in finding.fix) == ("warn", True)


def test_every_rule_file_is_in_use():
    files = {path.stem for path in (ROOT / "policies" / "pubsub_policies" / "rules").glob("[a-z]*.py")}
    assert files == {rule.name.replace("-", "_") for rule in RULES}


def test_every_rule_that_the_source_spells_out_is_in_the_catalogue():
    """This covers branches that no test reaches. For the others, rendering such a finding fails the test."""
    texts = (
        path.read_text(encoding="utf-8") for top in ("provisioner", "policies") for path in (ROOT / top).rglob("*.py")
    )
    nodes = (node for text in texts if "Finding(" in text for node in ast.walk(ast.parse(text)))
    calls = (node for node in nodes if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "Finding")
    named = {call.args[0].value for call in calls if call.args and isinstance(call.args[0], ast.Constant)}
    assert "incomplete-plan" in named
    assert not named - CATALOGUE.keys()
