"""The one result object of every command that judges, and its formats."""

from dataclasses import dataclass, field
from typing import Any

from provisioner.policies.findings import Finding


@dataclass
class Report:
    findings: list[Finding]
    target: str | None = None
    # Plain lines that the formats for people show before and after the findings.
    lead: list[str] = field(default_factory=list)
    closing: list[str] = field(default_factory=list)
    # More top-level fields for JSON, such as `changes`.
    data: dict[str, Any] = field(default_factory=dict)

    @property
    def exit_code(self) -> int:
        statuses = {finding.status for finding in self.findings}
        return 1 if "fail" in statuses else 3 if "unknown" in statuses else 0
