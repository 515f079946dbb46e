"""SARIF 2.1.0, for code scanning. Passes are left out, since viewers show every result as an alert."""

import hashlib
import json
from typing import Any
from urllib.parse import quote

from provisioner.report import Report
from provisioner.report.common import notable, own_location, said
from pubsub_policies.catalogue import CATALOGUE
from pubsub_policies.findings import Finding, Location

_LEVELS = {"fail": "error", "unknown": "error", "warn": "warning", "waived": "note"}


def render(report: Report) -> str:
    findings = notable(report.findings)
    rules = [_rule(name) for name in dict.fromkeys(finding.rule for finding in findings)]
    run = {
        "tool": {"driver": {"name": "pubsub-provisioner", "rules": rules}},
        "invocations": [{"executionSuccessful": report.exit_code < 2, "exitCode": report.exit_code}],
        "results": [_result(finding) for finding in findings],
        "properties": {"target": report.target},
    }
    log = {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}
    return json.dumps(log, indent=2) + "\n"


def _rule(name: str) -> dict[str, Any]:
    entry = CATALOGUE.get(name)
    if entry is None:
        return {"id": name}
    texts = {"shortDescription": entry.summary, "fullDescription": entry.reason, "help": entry.fix}
    return {"id": name} | {key: {"text": text} for key, text in texts.items()}


def _result(finding: Finding) -> dict[str, Any]:
    name = finding.address or finding.resource
    location: dict[str, Any] = {"logicalLocations": [{"fullyQualifiedName": name, "kind": "resource"}]}
    place = own_location(finding)
    if place:
        location |= _physical(place)
    elif finding.source:
        location |= _physical(Location(finding.source, 1))
    text = f"{finding.resource}: {said(finding)}. {finding.fix}\n{finding.hcl}".strip()
    identity = ascii((finding.rule, finding.source, name, finding.message))
    result: dict[str, Any] = {
        "ruleId": finding.rule,
        "level": _LEVELS[finding.status],
        # Viewers read [text](target) in a message as a link.
        "message": {"text": text.replace("](", "\\](")},
        "locations": [location],
        # The instances of a block share its line, so this is what tells one alert from the next.
        "partialFingerprints": {"primaryLocationLineHash": hashlib.sha256(identity.encode()).hexdigest()},
        "properties": {"status": finding.status},
    }
    if finding.location and finding.location.called_from:
        result["relatedLocations"] = [_physical(finding.location)]
    if finding.status == "waived":
        result["suppressions"] = [{"kind": "external"}]
    return result


def _physical(location: Location) -> dict[str, Any]:
    uri = quote(location.file, errors="surrogateescape")
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": location.line}}}
