"""Tells the operators of this program from other holders of project-wide roles.

The manual has operators take Pub/Sub roles on the whole project, so an audit must not tell them to give those up.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from provisioner.cloud import monitoring
from provisioner.cloud.errors import REVIEWER
from pubsub_policies import roles
from pubsub_policies.findings import Finding
from pubsub_policies.model import Estate

# The manual grants each of these Pub/Sub roles together with one of its companions, which no connector needs.
_COMPANIONS = {
    "roles/pubsub.admin": {"roles/iam.serviceAccountAdmin"},
    "roles/pubsub.editor": {REVIEWER},
    roles.VIEWER: {REVIEWER, monitoring.ROLE, "roles/browser"},
}


def excuse(
    findings: list[Finding], estate: Estate, get_caller: Callable[[], str | None]
) -> tuple[list[Finding], list[str]]:
    """Pass the operators' project-wide roles. Return the findings, and the members who were taken for operators."""
    held = defaultdict(set)
    for grant in estate.grants:
        if grant.level == "project":
            held[grant.path, str(grant.member)].add(grant.role)

    excused = []
    operators = set()
    for finding in findings:
        if finding.rule != "project-wide-role" or finding.role not in _COMPANIONS or finding.status == "pass":
            excused.append(finding)
        elif held[finding.resource, finding.member] & _COMPANIONS[finding.role] or finding.member == get_caller():
            operators.add(finding.member)
            message = f"{finding.member} has {finding.role}, which an operator of provisioner needs"
            excused.append(replace(finding, status="pass", message=message, fix=""))
        else:
            fix = f"If this member runs provisioner, it needs the role: waive the rule for it. If not: {finding.fix}"
            excused.append(replace(finding, fix=fix))
    return excused, sorted(operators)
