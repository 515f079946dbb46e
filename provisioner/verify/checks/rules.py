"""Runs the plan's rules on what is live, and makes their fixes exact."""

from dataclasses import replace

from provisioner.verify import fixes
from pubsub_policies.findings import Finding
from pubsub_policies.judge import judge
from pubsub_policies.model import Estate
from pubsub_policies.options import RuleOptions

# Each of these rules is about a setting, which this key of the spec sets.
_SPEC_KEYS = {
    "ordering": "ordering",
    "exactly-once": "exactly_once",
    "ack-deadline": "ack_deadline",
    "retention": "retention",
}
_TO_REVOKE = ("public-access", "excess-role", "project-wide-role", "deleted-dependency")
_TOO_LITTLE = ("publisher-needs-viewer", "subscriber-needs-viewer", "dead-letter-grants")


def run(estate: Estate, options: RuleOptions) -> list[Finding]:
    return [_about_grants(finding, estate) for finding in judge(estate, options)]


def _about_grants(finding: Finding, estate: Estate) -> Finding:
    """Give a finding about a grant its evidence, and the command that removes the grant if that is the fix."""
    if finding.rule not in (*_TO_REVOKE, *_TOO_LITTLE) or finding.setting == "schema_settings":
        return finding
    if finding.status == "unknown":
        return finding
    finding = replace(finding, evidence="read from a policy")
    if finding.rule not in _TO_REVOKE or finding.status not in ("fail", "warn"):
        return finding
    for grant in estate.grants_on.get(finding.resource, ()):
        if (grant.member, grant.role) != (finding.member, finding.role):
            continue
        if finding.rule == "public-access":
            return replace(finding, fix=fixes.revoke(grant))
        # Others may rely on a broad role, so the rule's advice to grant a narrower one comes first.
        return replace(finding, fix=f"{finding.fix} {fixes.revoke(grant)}")
    return finding


def with_spec_fixes(judged: list[Finding], compared: list[Finding], provision: str) -> list[Finding]:
    """A rule's own fix is for any resource. Where a spec describes it, the fix is to return to the spec, or edit it."""
    fix_of_cause = {}
    drifted = set()
    for cause in compared:
        if cause.status != "fail":
            continue
        fix_of_cause[cause.rule, cause.resource, cause.setting or cause.member] = cause.fix
        if cause.rule == "drift":
            drifted.add(cause.resource)
    is_damaged = any(rule in ("missing", "orphaned", "drift") for rule, _, _ in fix_of_cause)

    def fix_for(finding: Finding) -> str:
        if finding.rule == "dead-letter-grants":
            return provision
        if finding.rule == "dead-letter-reader" and is_damaged:
            # Otherwise the topic is someone else's, and no apply gives it a subscription.
            return provision
        if finding.rule in _TOO_LITTLE:
            lacking = fix_of_cause.get(("permission", finding.resource, finding.member))
            excess = fix_of_cause.get(("excess-permission", finding.resource, finding.member))
            return lacking or excess or finding.fix
        if fix := fix_of_cause.get(("drift", finding.resource, finding.setting)):
            return fix
        if finding.rule not in _SPEC_KEYS:
            return finding.fix
        if finding.resource in drifted:
            # Another setting's drift may be the cause, as when an export has become a pull subscription.
            return provision
        return f"Change {_SPEC_KEYS[finding.rule]} in the spec, or add a waiver there."

    findings = []
    for finding in judged:
        if finding.status == "fail":
            finding = replace(finding, fix=fix_for(finding))
        elif finding.rule == "topic-without-subscription" and finding.status == "warn" and is_damaged:
            finding = replace(finding, fix=provision)
        findings.append(finding)
    return findings
