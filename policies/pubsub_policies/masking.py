"""Keeps the values that Terraform marks sensitive out of findings."""

import re
from dataclasses import replace

from .findings import Finding

_WORD = r"[\w%+~-]+"
# These fixed parts of paths, roles and members give nothing away.
_FIXED = "projects/topics/subscriptions roles/pubsub serviceAccount:user:group iam.gserviceaccount.com"


def masked(findings: list[Finding], sensitive: frozenset[str]) -> list[Finding]:
    """Mask word by word, because a name also turns up inside paths and emails."""
    if not sensitive:
        return findings
    words = set(re.findall(_WORD, " ".join(sensitive))) - set(re.findall(_WORD, _FIXED))
    return [_mask_finding(finding, words) for finding in findings]


def _mask_finding(finding: Finding, words: set[str]) -> Finding:
    def mask_word(match: re.Match[str]) -> str:
        if match[0] in words:
            return "(sensitive)"
        return match[0]

    def mask(text: str) -> str:
        return re.sub(_WORD, mask_word, text)

    resource = finding.resource
    if resource != finding.address and mask(resource) != resource:
        resource = finding.address or mask(resource)
    return replace(
        finding,
        resource=resource,
        confirm=finding.confirm and resource,
        message=mask(finding.message),
        fix=mask(finding.fix),
        member=mask(finding.member),
        role=mask(finding.role),
        hcl=mask(finding.hcl),
    )
