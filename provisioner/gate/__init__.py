"""Judges plan files that anyone made, as one project."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from provisioner.errors import BadInput
from provisioner.gate import plans
from provisioner.gate.revisions import revision_problem
from provisioner.report import Report
from provisioner.report.common import printable
from pubsub_policies.catalogue import CATALOGUE, is_checkovs_own
from pubsub_policies.findings import Finding
from pubsub_policies.judge import RuleOptions, judge
from pubsub_policies.losses import unused_confirmations
from pubsub_policies.model import Account, Estate, merged
from pubsub_policies.plan import NotAPlan, read_plan
from pubsub_policies.plan.changes import dig
from pubsub_policies.rules import RULES
from pubsub_policies.scope import scope_hint
from pubsub_policies.units import format_count
from pubsub_policies.waivers import Waiver, apply_waivers

if TYPE_CHECKING:
    from provisioner.gate.locations import Sources


class CheckRequest(NamedTuple):
    # Files, folders or globs.
    plans: Sequence[str]
    cdc: tuple[str, ...] = ()
    confirmed: frozenset[str] = frozenset()
    waivers: tuple[Waiver, ...] = ()
    changed_only: bool = False
    with_checkov: bool = False
    # Where the Terraform files are, if not beside each plan.
    source: str | None = None


class _Inputs:
    """By the plan's name. Only --changed-only needs what was there before, and only checkov the documents."""

    def __init__(self, source: str | None) -> None:
        self._source = source
        self.folders: dict[str, str] = {}
        self.estates: dict[str, Estate] = {}
        self.before: list[Estate] = []
        self.documents: dict[str, dict[str, Any]] = {}
        self.unchanged: set[str] = set()
        # What is said of a plan as a whole, and not by a rule.
        self.notices: list[Finding] = []
        self.unreadable: dict[str, NotAPlan] = {}

    @cached_property
    def sources(self) -> "Sources":
        from provisioner.gate.locations import Sources

        return Sources(self.folders, self._source)


def check(request: CheckRequest) -> Report:
    inputs = _read(request)
    if not inputs.estates:
        raise BadInput("\n".join(printable(f"{source}: {error}") for source, error in inputs.unreadable.items()))
    return _report(request, inputs, _findings(request, inputs))


def _read(request: CheckRequest) -> _Inputs:
    inputs = _Inputs(request.source)
    for number, (source, folder, plan) in enumerate(plans.load(request.plans)):
        try:
            if isinstance(plan, NotAPlan):
                raise plan
            estate = read_plan(plan, source, one_of_several=number > 0)
            if request.changed_only:
                inputs.before.append(read_plan(plan, source, one_of_several=number > 0, prior=True))
        except NotAPlan as error:
            inputs.unreadable[source] = error
            continue
        inputs.estates[source] = estate
        inputs.folders[source] = folder
        if request.changed_only and not _changes_anything(plan):
            inputs.unchanged.add(source)
        inputs.notices += _notices(plan, estate, source)
        if request.with_checkov:
            inputs.documents[source] = plan
    return inputs


def _notices(plan: dict[str, Any], estate: Estate, source: str) -> Iterator[Finding]:
    if plan.get("complete") is False or plan.get("deferred_changes"):
        message = "the plan was made with -target or defers changes, so a part is not judged"
        yield Finding("incomplete-plan", "unknown", source, message, CATALOGUE["incomplete-plan"].fix, source=source)
    drift = plan.get("resource_drift") or ()
    vanished = {entry["address"] for entry in drift if dig(entry, ("change", "actions")) == ["delete"]}
    for address in (each.address for each in estate.subscriptions if each.created and each.address in vanished):
        message = "it expired or was deleted outside Terraform, so its backlog and what was published since are lost"
        fix = "After the apply, seek it back if its topic retains messages. Otherwise have them published again."
        yield Finding("stream-gap", "warn", address, message, fix, address=address, source=source)


def _changes_anything(plan: dict[str, Any]) -> bool:
    return any(entry["change"]["actions"] not in (["no-op"], ["read"]) for entry in plan.get("resource_changes") or ())


def _findings(request: CheckRequest, inputs: _Inputs) -> list[Finding]:
    options = RuleOptions(
        cdc=request.cdc,
        confirmed=request.confirmed,
        revision_problem=revision_problem,
        read_source=lambda source, address: inputs.sources.written(source, address),
    )
    before = merged(inputs.before) if request.changed_only else None
    findings = judge(merged(list(inputs.estates.values())), options, before)
    findings += unused_confirmations(findings, request.confirmed)
    findings += inputs.notices
    for source, error in inputs.unreadable.items():
        findings.append(Finding("unreadable-plan", "unknown", source, error.what, error.fix, source=source))
    ran = {"incomplete-plan", "cdc-scope", *(rule.name for rule in RULES)}
    if request.with_checkov:
        from provisioner.gate import checkov

        findings += checkov.scan(inputs.documents, request.changed_only)
        ran |= {waiver.rule for waiver in request.waivers if is_checkovs_own(waiver.rule)}
    return apply_waivers(findings, request.waivers, ran=ran)


def _report(request: CheckRequest, inputs: _Inputs, findings: list[Finding]) -> Report:
    if inputs.unchanged:
        # Another plan can still break what an unchanged one holds.
        quiet = inputs.unchanged | {""} if inputs.unchanged == inputs.estates.keys() else inputs.unchanged
        findings = [each for each in findings if each.source not in quiet or _is_news(each)]
    summaries = {source: _summary(estate) for source, estate in inputs.estates.items()}
    closing = [f"{source}: {summary}" for source, summary in summaries.items() if source not in inputs.unchanged]
    return Report(
        [each if each.status == "pass" else inputs.sources.located(each) for each in findings],
        closing=closing + scope_hint(findings, request.cdc),
        data={"plans": summaries},
        bad_input=bool(inputs.unreadable),
    )


def _is_news(finding: Finding) -> bool:
    return finding.status in ("fail", "unknown") or finding.confirmed


def _summary(estate: Estate) -> str:
    counts = {
        "topic": len(estate.topics),
        "subscription": len(estate.subscriptions),
        "grant": len(estate.grants),
        "deletion": sum(each.action == "delete" and not isinstance(each.before, Account) for each in estate.changes),
    }
    on_pubsub = any(grant.level in ("topic", "subscription") for grant in (*estate.grants, *estate.revoked))
    if not (estate.by_path or estate.schemas or counts["deletion"] or on_pubsub):
        return "no Pub/Sub resources in this plan."
    parts = [format_count(count, noun) for noun, count in counts.items() if count or noun == "grant"]
    return f"judged {', '.join(parts)}."
