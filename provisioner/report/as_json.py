"""JSON, for programs. It lists the passes too."""

import json
from typing import Any

from provisioner.report import Report
from pubsub_policies.findings import Finding, Location

_ALWAYS = ("rule", "status", "resource", "message", "fix")
_WHERE_SET = (
    "evidence",
    "address",
    "source",
    "member",
    "role",
    "setting",
    "confirm",
    "confirmed",
    "hcl",
    "hcl_module",
    "old",
)


def render(report: Report) -> str:
    result = {"ok": report.exit_code == 0, "target": report.target, "findings": list(map(_fields, report.findings))}
    return json.dumps(result | report.data, indent=2) + "\n"


def _fields(finding: Finding) -> dict[str, Any]:
    fields = {name: getattr(finding, name) for name in _ALWAYS}
    for name in _WHERE_SET:
        value = getattr(finding, name)
        if value:
            fields[name] = value
    if finding.location:
        fields["location"] = _location(finding.location)
    return fields


def _location(location: Location) -> dict[str, Any]:
    fields: dict[str, Any] = {"file": location.file, "line": location.line}
    if location.called_from:
        fields["called_from"] = _location(location.called_from)
    return fields
