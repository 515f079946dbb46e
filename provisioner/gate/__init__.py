"""Judges plan files that anyone made, as one project."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from provisioner.errors import BadInput
from provisioner.gate import plans
from provisioner.gate.fixes import without_repeated_blocks
from provisioner.gate.revisions import revision_problem
from provisioner.report import Report
from provisioner.report.common import printable
from pubsub_policies.catalogue import CATALOGUE, is_checkovs_own
from pubsub_policies.context import Context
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
from pubsub_policies.written import Written

if TYPE_CHECKING:
    from provisioner.gate.locations import Sources


class CheckRequest(NamedTuple):
    # Each of these is a file, a folder or a glob.
    plans: Sequence[str]
    cdc: tuple[str, ...] = ()
    confirmed: frozenset[str] = frozenset()
    waivers: tuple[Waiver, ...] = ()
    changed_only: bool = False
    with_checkov: bool = False
    # The Terraform files are in this folder, if they are not beside each plan.
    source: str | None = None


class _PlanSet:
    """What was read from each plan, by its name. `before` is for --changed-only, and `documents` for checkov."""

    def __init__(self, source: str | None) -> None:
        self._source = source
        self.folders: dict[str, str] = {}
        self.estates: dict[str, Estate] = {}
        self.before: list[Estate] = []
        self.documents: dict[str, dict[str, Any]] = {}
        self.unchanged: set[str] = set()
        # These findings are about a plan as a whole, and come from no rule.
        self.notices: list[Finding] = []
        self.unreadable: dict[str, NotAPlan] = {}

    @cached_property
    def sources(self) -> "Sources":
        from provisioner.gate.locations import Sources

        return Sources(self.folders, self._source)

    def written(self, source: str, address: str) -> Written:
        return self.sources.written(source, address)


def check(request: CheckRequest) -> Report:
    inputs = _read(request)
    if not inputs.estates:
        raise BadInput("\n".join(printable(f"{source}: {error}") for source, error in inputs.unreadable.items()))
    return _report(request, inputs, _findings(request, inputs))


def _read(request: CheckRequest) -> _PlanSet:
    inputs = _PlanSet(request.source)
    for number, (source, folder, plan) in enumerate(plans.load(request.plans)):
        inputs.folders[source] = folder
        try:
            if isinstance(plan, NotAPlan):
                raise plan
            estate = read_plan(plan, source, one_of_several=number > 0, read_source=inputs.written)
            if request.changed_only:
                inputs.before.append(read_plan(plan, source, one_of_several=number > 0, prior=True))
        except NotAPlan as error:
            inputs.unreadable[source] = error
            continue
        inputs.estates[source] = estate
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
    for subscription in estate.subscriptions:
        address = subscription.address
        if not subscription.created or address not in vanished:
            continue
        message = "it expired or was deleted outside Terraform, so its backlog and what was published since are lost"
        fix = "After the apply, seek it back if its topic retains messages. Otherwise have them published again."
        yield Finding("stream-gap", "warn", address, message, fix, address=address, source=source)


def _changes_anything(plan: dict[str, Any]) -> bool:
    return any(entry["change"]["actions"] not in (["no-op"], ["read"]) for entry in plan.get("resource_changes") or ())


def _findings(request: CheckRequest, inputs: _PlanSet) -> list[Finding]:
    options = RuleOptions(
        cdc=request.cdc,
        confirmed=request.confirmed,
        revision_problem=revision_problem,
        read_source=inputs.written,
    )
    before = None
    if request.changed_only:
        before = merged(inputs.before)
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


def _report(request: CheckRequest, inputs: _PlanSet, findings: list[Finding]) -> Report:
    quiet_sources = set(inputs.unchanged)
    if inputs.unchanged == inputs.estates.keys():
        # A finding about the options has no source, and is not worth showing if nothing changes.
        quiet_sources.add("")
    shown = []
    for finding in findings:
        if finding.source in quiet_sources and not _is_news(finding):
            continue
        if finding.status != "pass":
            finding = inputs.sources.located(finding)
        shown.append(finding)
    summaries = {source: _summary(estate) for source, estate in inputs.estates.items()}
    closing = []
    for source, estate in inputs.estates.items():
        if source not in inputs.unchanged:
            closing += [f"{source}: {summaries[source]}", *_not_judged(estate)]
    closing += scope_hint(shown, request.cdc)
    unjudged = {source: list(estate.unjudged) for source, estate in inputs.estates.items() if estate.unjudged}
    data = {"plans": summaries, "not_judged": unjudged}
    return Report(without_repeated_blocks(shown), closing=closing, data=data, bad_input=bool(inputs.unreadable))


def _not_judged(estate: Estate) -> list[str]:
    if not estate.unjudged:
        return []
    heading = "These also refer to a topic or subscription, and what they do with it was not judged:"
    return [heading, *(f"  {address}" for address in estate.unjudged)]


def _is_news(finding: Finding) -> bool:
    """Another plan can still break what an unchanged one holds."""
    return finding.status in ("fail", "unknown") or finding.confirmed


def _summary(estate: Estate) -> str:
    deletions = sum(change.action == "delete" and not isinstance(change.before, Account) for change in estate.changes)
    has_pubsub_grants = any(grant.level in ("topic", "subscription") for grant in (*estate.grants, *estate.revoked))
    if not (estate.by_path or estate.schemas or estate.neighbours or deletions or has_pubsub_grants):
        return "no Pub/Sub resources in this plan."
    parts = []
    if estate.topics:
        parts.append(format_count(len(estate.topics), "topic"))
    if estate.subscriptions:
        parts.append(format_count(len(estate.subscriptions), "subscription"))
    grants = sum(map(Context(estate, RuleOptions()).matters, estate.grants))
    parts.append(format_count(grants, "grant"))
    senders = {neighbour.address for neighbour in estate.neighbours if not neighbour.reads}
    if senders:
        parts.append(format_count(len(senders), "sender"))
    readers = {neighbour.address for neighbour in estate.neighbours if neighbour.reads}
    if readers:
        parts.append(format_count(len(readers), "other reader"))
    if deletions:
        parts.append(format_count(deletions, "deletion"))
    return f"judged {', '.join(parts)}."
