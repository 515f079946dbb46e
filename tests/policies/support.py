import json
from pathlib import Path

from provisioner.gate.revisions import revision_problem
from pubsub_policies.judge import RuleOptions, judge
from pubsub_policies.paths import short_id
from pubsub_policies.plan import parse_plan, read_plan
from pubsub_policies.waivers import apply_waivers

PLANS = Path(__file__).with_name("plans")


def plan(name):
    return parse_plan((PLANS / f"{name}.json").read_bytes())


def judged(document, changed_only=False, waivers=(), **options):
    """Findings for a plan, or for the name of one."""
    document = plan(document) if isinstance(document, str) else document
    before = read_plan(document, prior=True) if changed_only else None
    options = RuleOptions(**{"revision_problem": revision_problem} | options)
    return apply_waivers(judge(read_plan(document), options, before), waivers)


def outcome(findings, statuses=("fail", "unknown", "warn", "waived")):
    return {f"{each.status} {each.rule} {short_id(each.resource)}" for each in findings if each.status in statuses}


def change_of(document, address):
    return next(entry["change"] for entry in document["resource_changes"] if entry["address"] == address)


def written(folder, document, name="plan.json"):
    (folder / name).write_text(json.dumps(document), encoding="utf-8")
    return name
