"""Runs every rule over an estate."""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from .catalogue import CATALOGUE
from .context import Context, indexed
from .findings import Finding
from .losses import accept_losses
from .masking import masked
from .model import Estate, Grant, Unknown
from .options import Options as Options
from .options import RuleOptions as RuleOptions
from .rule import Rule, Verdict
from .rules import RULES
from .scope import Scope

_BUG = "Report this as a bug of pubsub-provisioner."
_SEVERITY = {"pass": 0, "waived": 0, "warn": 1, "unknown": 2, "fail": 3}


def judge(estate: Estate, options: RuleOptions | None = None, before: Estate | None = None) -> list[Finding]:
    """Run the rules, and accept the losses that --confirm names."""
    options = options or RuleOptions()
    return accept_losses(run_rules(estate, options, before), options.confirmed)


def run_rules(estate: Estate, options: RuleOptions, before: Estate | None = None) -> list[Finding]:
    """Return every finding, passes included. A fault that was as bad `before` the plan is old, and only warns."""
    findings = _Run(estate, options).findings()
    sensitive = estate.sensitive
    if before is not None:
        # A mistyped option and a broken rule are no faults of the estate, so they are never old.
        earlier = [
            each for each in _Run(before, options).findings() if each.rule != "unused-option" and each.fix != _BUG
        ]
        findings = mark_old(findings, earlier)
        sensitive |= before.sensitive
    return masked(findings, sensitive)


def mark_old(findings: list[Finding], earlier: list[Finding]) -> list[Finding]:
    def fault(finding: Finding) -> tuple[str, ...]:
        # Without a path, the address says which resource it is, but only within its plan.
        plan = finding.source if finding.resource == finding.address else ""
        return finding.rule, plan, finding.resource, finding.member.lower(), finding.role, finding.setting

    known = indexed(earlier, fault)

    def is_old(now: Finding) -> bool:
        return _SEVERITY[now.status] > 0 and any(
            _SEVERITY[now.status] <= _SEVERITY[then.status] and now.extent <= then.extent
            for then in known.get(fault(now), ())
        )

    return [replace(each, status="warn", old=True) if is_old(each) else each for each in findings]


class _Run:
    def __init__(self, estate: Estate, options: RuleOptions) -> None:
        self._estate, self._options = estate, options
        self._context = Context(estate, options)
        self._scope = Scope(options.cdc, estate)
        # Resources that would break a CDC rule, and of which --cdc cannot tell whether they carry changes.
        self._doubts: dict[int, Any] = {}

    def findings(self) -> list[Finding]:
        rules = [rule for rule in RULES if not (rule.plan_only and self._estate.live)]
        findings = [finding for rule in rules for finding in self._run(rule)]
        for subject in self._doubts.values():
            message = "it breaks a CDC rule, and what --cdc would match it by is not known until the apply"
            findings.append(_about(subject, "cdc-scope", Verdict("unknown", message, CATALOGUE["cdc-scope"].fix)))
        return [*findings, *self._scope.unused()]

    def _run(self, rule: Rule) -> Iterator[Finding]:
        try:
            subjects = list(rule.subjects(self._context))
        except Exception as error:
            _, message, fix, *_ = _crashed(error)
            yield Finding(rule.name, "fail", "every resource", message, fix)
            return
        for subject in subjects:
            try:
                verdicts = self._verdicts(rule, subject)
            except Exception as error:
                yield _about(subject, rule.name, _crashed(error))
                continue
            for verdict in verdicts:
                if verdict.status == "pass":
                    yield _about(subject, rule.name, verdict, rule.setting)
                else:
                    yield self._objection(rule, subject, verdict)

    def _verdicts(self, rule: Rule, subject: Any) -> list[Verdict]:
        within = self._scope.of(subject) if rule.group == "cdc" else True
        if within is False and not rule.warns_outside_cdc:
            return []
        said = rule.check(subject, self._context)
        verdicts = [] if said is None else [said] if isinstance(said, Verdict) else list(said)
        if within is True:
            return verdicts
        objections = [verdict._replace(status="warn") for verdict in verdicts if verdict.status != "pass"]
        if objections and within is not False:
            self._doubts[id(within)] = within
        return objections if rule.warns_outside_cdc else []

    def _objection(self, rule: Rule, subject: Any, verdict: Verdict) -> Finding:
        fix = verdict.fix or self._usual_fix(rule, subject)
        # Nobody writes the Terraform of a spec, and a live project may have none.
        hcl = "" if self._options.for_spec or self._estate.live else verdict.hcl
        return _about(subject, rule.name, verdict._replace(fix=fix, hcl=hcl), rule.setting, rule.group == "loss")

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


def _about(subject: Any, rule: str, verdict: Verdict, setting: str = "", lost: bool = False) -> Finding:
    path, source = subject.path, subject.source
    resource = subject.address if isinstance(path, Unknown) else path.removeprefix(f"{source}:")
    status, message, fix, hcl, member, role, own_setting, extent = verdict
    if isinstance(subject, Grant):
        member, role = member or str(subject.member), role or str(subject.role)
        # The same grant reaches less under a condition.
        extent -= 0.5 if subject.condition else 0
    return Finding(
        rule,
        status,
        resource,
        message,
        fix,
        address=subject.address,
        source=source,
        member=member,
        role=role,
        setting=own_setting or setting,
        confirm=resource if lost else "",
        hcl=hcl,
        extent=extent,
    )
