"""Runs every rule over an estate."""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from .additions import Offer, write_additions
from .catalogue import CATALOGUE
from .context import Context, indexed
from .findings import Finding
from .losses import accept_losses
from .masking import masked
from .model import Estate, Grant
from .options import RuleOptions as RuleOptions
from .rule import Rule, Verdict
from .rules import RULES
from .scope import Scope

_BUG = "Report this as a bug of pubsub-provisioner."
_LIVE_GRANT = (
    " This grant is live, and editing it makes Terraform delete it before it creates the new one."
    " Add the new grant and apply that first."
)
_SEVERITY = {"pass": 0, "waived": 0, "warn": 1, "unknown": 2, "fail": 3}


def judge(estate: Estate, options: RuleOptions | None = None, before: Estate | None = None) -> list[Finding]:
    """Run the rules, and accept the losses that --confirm names."""
    options = options or RuleOptions()
    return accept_losses(run_rules(estate, options, before), options.confirmed)


def run_rules(estate: Estate, options: RuleOptions, before: Estate | None = None) -> list[Finding]:
    """Return every finding, passes included. A fault that was as bad `before` the plan is old, and only warns."""
    findings = _Judgement(estate, options).findings()
    sensitive = estate.sensitive
    if before is not None:
        earlier = _Judgement(before, options).findings()
        findings = mark_old(findings, list(filter(_is_about_the_estate, earlier)))
        sensitive |= before.sensitive
    return masked(findings, sensitive)


def _is_about_the_estate(finding: Finding) -> bool:
    """A mistyped option and a broken rule are no faults of the estate, so they never count as old."""
    return finding.rule != "unused-option" and finding.fix != _BUG


def mark_old(findings: list[Finding], earlier: list[Finding]) -> list[Finding]:
    earlier_by_fault = indexed(earlier, _fault)
    marked = []
    for finding in findings:
        same_faults = earlier_by_fault.get(_fault(finding), ())
        if _SEVERITY[finding.status] > 0 and any(_is_no_worse(finding, old) for old in same_faults):
            finding = replace(finding, status="warn", old=True)
        marked.append(finding)
    return marked


def _fault(finding: Finding) -> tuple[str, ...]:
    plan = ""
    if finding.resource == finding.address:
        # Without a path, the address says which resource it is, but only within its plan.
        plan = finding.source
    return finding.rule, plan, finding.resource, finding.member.lower(), finding.role, finding.setting


def _is_no_worse(now: Finding, old: Finding) -> bool:
    return _SEVERITY[now.status] <= _SEVERITY[old.status] and now.extent <= old.extent


class _Judgement:
    """One run of the rules over one estate."""

    def __init__(self, estate: Estate, options: RuleOptions) -> None:
        self._estate = estate
        self._options = options
        self._context = Context(estate, options)
        self._scope = Scope(options.cdc, estate)
        # These resources would break a CDC rule, and --cdc cannot tell whether they carry changes.
        self._doubts: dict[int, Any] = {}
        self._offers: list[Offer] = []

    def findings(self) -> list[Finding]:
        findings: list[Finding] = []
        for rule in RULES:
            if not (rule.plan_only and self._estate.live):
                findings.extend(self._run(rule))
        for subject in self._doubts.values():
            message = "it breaks a CDC rule, and what --cdc would match it by is not known until the apply"
            findings.append(_finding(subject, "cdc-scope", Verdict("unknown", message, CATALOGUE["cdc-scope"].fix)))
        findings.extend(self._scope.unused())
        if self._offers:
            write_additions(self._offers, self._estate)
        return findings

    def _run(self, rule: Rule) -> Iterator[Finding]:
        try:
            subjects = list(rule.subjects(self._context))
        except Exception as error:
            yield Finding(rule.name, "fail", "every resource", _crashed(error).message, _BUG)
            return
        for subject in subjects:
            try:
                verdicts = self._verdicts(rule, subject)
            except Exception as error:
                yield _finding(subject, rule.name, _crashed(error))
                continue
            for verdict in verdicts:
                if verdict.status == "pass":
                    yield _finding(subject, rule.name, verdict, rule.setting)
                else:
                    yield self._objection(rule, subject, verdict)

    def _verdicts(self, rule: Rule, subject: Any) -> list[Verdict]:
        if rule.group != "cdc":
            return self._check(rule, subject)
        in_scope = self._scope.of(subject)
        if in_scope is True:
            return self._check(rule, subject)
        if in_scope is False and not rule.warns_outside_cdc:
            return []
        objections = [verdict for verdict in self._check(rule, subject) if verdict.status != "pass"]
        if objections and in_scope is not False:
            self._doubts[id(in_scope)] = in_scope
        if not rule.warns_outside_cdc:
            return []
        return [verdict._replace(status="warn") for verdict in objections]

    def _check(self, rule: Rule, subject: Any) -> list[Verdict]:
        result = rule.check(subject, self._context)
        if result is None:
            return []
        if isinstance(result, Verdict):
            return [result]
        return list(result)

    def _objection(self, rule: Rule, subject: Any, verdict: Verdict) -> Finding:
        finding = _finding(subject, rule.name, verdict, rule.setting)
        finding.fix = verdict.fix or self._usual_fix(rule, subject)
        if self._options.for_spec or self._estate.live:
            # Nobody writes the Terraform of a spec, and a live project may have none.
            finding.hcl = ""
        elif verdict.addition:
            self._offers.append(Offer(finding, subject, verdict.addition))
        elif rule.fix_replaces_grant and verdict.status != "unknown" and not subject.created:
            finding.fix += _LIVE_GRANT
        if rule.group == "loss":
            finding.confirm = finding.resource
        return finding

    def _usual_fix(self, rule: Rule, subject: Any) -> str:
        if self._options.for_spec and rule.spec_fix:
            return rule.spec_fix
        if self._estate.live and rule.live_fix:
            return rule.live_fix.replace("{path}", shlex.quote(str(subject.path)))
        return rule.fix


def _crashed(error: Exception) -> Verdict:
    # The error's own text may quote a sensitive value.
    message = f"the rule stopped with {type(error).__name__}, so nothing is known"
    return Verdict("fail", message, _BUG)


def _finding(subject: Any, rule: str, verdict: Verdict, setting: str = "") -> Finding:
    resource = subject.address
    if isinstance(subject.path, str):
        resource = subject.path.removeprefix(f"{subject.source}:")
    finding = Finding(
        rule,
        verdict.status,
        resource,
        verdict.message,
        verdict.fix,
        address=subject.address,
        source=subject.source,
        member=verdict.member,
        role=verdict.role,
        setting=verdict.setting or setting,
        hcl=verdict.hcl,
        extent=verdict.extent,
    )
    if isinstance(subject, Grant):
        finding.member = verdict.member or str(subject.member)
        finding.role = verdict.role or str(subject.role)
        if subject.condition:
            # The same grant reaches less under a condition.
            finding.extent -= 0.5
    return finding
