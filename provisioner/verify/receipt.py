"""A verification leaves a receipt, by which the next `provision` can tell that there is nothing to do."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import Any

from provisioner.cloud import errors
from provisioner.verify.checks import access, alerts, drift, health
from provisioner.verify.read.live import LiveStream
from pubsub_policies import paths

# A receipt is stored as JSON, so its values may come back as anything.
Receipt = Mapping[str, Any]


def issue(stream: LiveStream, probed: Iterable[str]) -> Receipt:
    return {"live": _digest(stream), "probed": sorted(probed)}


def probed(receipt: Receipt | None) -> set[str]:
    """Return the names of the probes that had passed."""
    if not receipt or not isinstance(receipt.get("probed"), list):
        return set()
    return set(map(str, receipt["probed"]))


def differences(stream: LiveStream, receipt: Receipt | None) -> list[str]:
    """List the reasons why Terraform might have work to do.

    What could not be read is a difference, and so is what a waiver covers.
    """
    reasons = []
    for finding in (*health.presence(stream), *drift.check(stream), *alerts.check(stream.project, stream.migration)):
        if finding.status != "pass":
            reasons.append(f"{paths.short_id(finding.resource)}: {finding.message}")
    for needed in stream.needed:
        if not access.is_in_policy(stream, needed):
            reasons.append(f"{paths.short_id(needed.resource)}: {needed.member} was not seen to have {needed.role}")
    if stream.migration.spec.enable_apis:
        reasons += _apis_off(stream)
    if reasons:
        return reasons

    digest = _digest(stream)
    if digest and receipt and receipt.get("live") == digest:
        return []
    return ["the account, schema or alerts are not known to be as Terraform left them"]


def _apis_off(stream: LiveStream) -> list[str]:
    try:
        disabled = stream.project.disabled_apis(stream.project.id)
    except errors.UNREADABLE as error:
        return [f"could not see which APIs are on: {errors.diagnose(error)[0]}"]
    return [f"{api} is off" for api in stream.migration.apis if api in disabled]


def _digest(stream: LiveStream) -> str | None:
    """Hash what Terraform manages and the spec alone does not spell out. Return None if any of it is unknown."""
    parts: list[object] = []
    try:
        account = stream.account()
        schema = stream.schema()
        if stream.migration.spec.alerts is not None:
            ours = {"migration": stream.migration.labels["migration"]}
            parts += stream.project.alerts_labelled(ours)
            parts += stream.project.dashboards_labelled(ours)
    except errors.UNREADABLE:
        return None
    if account is None:
        return None
    # An account that is re-created keeps its email, and gets a new id.
    parts.append([account.get("uniqueId"), account.get("description")])
    if schema is not None:
        parts.append([schema.name, schema.revision_id])
    texts = sorted(json.dumps(part, sort_keys=True) for part in parts)
    return hashlib.sha256("\n".join(texts).encode()).hexdigest()
