"""Makes the Terraform of a whole report fit to paste: a block that several findings need is printed once."""

import posixpath
from dataclasses import replace

from provisioner.report.common import notable
from pubsub_policies.findings import Finding


def without_repeated_blocks(findings: list[Finding]) -> list[Finding]:
    """Keep each block with the first finding that a report shows. A waived or old finding must not be that one."""
    printed: set[tuple[str, str]] = set()
    kept: dict[int, str] = {}
    for finding in notable([finding for finding in findings if finding.hcl]):
        home = _home(finding)
        new_blocks = [block for block in finding.hcl.split("\n\n") if (home, block) not in printed]
        printed.update((home, block) for block in new_blocks)
        kept[id(finding)] = "\n\n".join(new_blocks)
    result = []
    for finding in findings:
        if finding.hcl:
            finding = replace(finding, hcl=kept.get(id(finding), ""))
        result.append(finding)
    return result


def _home(finding: Finding) -> str:
    """Names the code that takes the Terraform. Several calls, in several plans, may share one module's folder."""
    if finding.hcl_module and finding.location:
        return posixpath.dirname(finding.location.file)
    return f"{finding.source}:{finding.hcl_module}"
