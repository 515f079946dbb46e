"""Writes the few lines of a report that say what a verification covered, and how."""

from collections import Counter, defaultdict

from provisioner.verify.probe import delivery
from provisioner.verify.probe.schedule import Probed
from provisioner.verify.read.live import LiveStream
from pubsub_policies.catalogue import CATALOGUE
from pubsub_policies.findings import Finding
from pubsub_policies.units import format_count

_SHOWN_BY_PROBE = {
    delivery.ORDER: "messages with an ordering key stayed in order",
    delivery.ONCE: "no message came twice",
    delivery.SEEK: "a seek worked",
}
_PARTLY = "no fault on the resources that were found"
_ACCESS_RULES = {
    "permission",
    "excess-permission",
    "key-file",
    "no-consumer",
    "public-access",
    "excess-role",
    "project-wide-role",
    "publisher-needs-viewer",
    "subscriber-needs-viewer",
    "dead-letter-grants",
}


def lines(stream: LiveStream, findings: list[Finding], probed: Probed) -> list[str]:
    by_step = defaultdict(list)
    for finding in findings:
        by_step[_step_of(finding.rule)].append(finding)
    return [
        f"Settings: {_settings(stream, by_step['settings'])}.",
        f"Identity: {_identity(stream, by_step['identity'])}.",
        f"Delivery: {_delivery(by_step['delivery'], probed)}.",
        f"Backlog: {_backlog(stream, by_step['backlog'])}.",
        _not_verified(stream),
    ]


def _not_verified(stream: LiveStream) -> str:
    migration = stream.migration
    line = f"Not verified: where the connector runs. Its publishers and readers must stay in {migration.region}."
    if any(subscription.ordering for subscription in migration.subscriptions):
        line += " Order also needs the publisher to set ordering keys, which `peek` shows."
    return line


def _step_of(rule: str) -> str:
    if rule in _SHOWN_BY_PROBE:
        return "delivery"
    if rule in _ACCESS_RULES:
        return "identity"
    if CATALOGUE[rule].group == "backlog":
        return "backlog"
    return "settings"


def _settings(stream: LiveStream, findings: list[Finding]) -> str:
    if shortfall := _shortfall(findings):
        return shortfall
    topics = format_count(len(stream.topics), "topic")
    subscriptions = format_count(len(stream.subscriptions), "subscription")
    return f"read back {topics} and {subscriptions}; all match the spec and pass the rules"


def _identity(stream: LiveStream, findings: list[Finding]) -> str:
    warnings = Counter(finding.rule for finding in findings if finding.status == "warn")
    identity = stream.identity
    if identity.acted:
        how = f"called and tested as {stream.migration.account.email.partition('@')[0]}, by {identity.means}"
    else:
        how = "only read from policies, not tried as the account"

    if shortfall := _shortfall(findings):
        return f"{how}; {shortfall}"
    if not stream.is_whole:
        return f"{how}; {_PARTLY}"
    parts = [how]
    if not identity.acted:
        parts.append("they grant what the spec does")
    elif warnings["excess-permission"]:
        parts.append("it has what it needs, and may have more")
    else:
        parts.append("it has what it needs, and no more")
    if warnings["no-consumer"]:
        parts.append(f"{format_count(warnings['no-consumer'], 'subscription')} with no consumer")
    return "; ".join(parts)


def _backlog(stream: LiveStream, findings: list[Finding]) -> str:
    if shortfall := _shortfall(findings):
        return shortfall
    if not stream.is_whole:
        return _PARTLY
    behind = sum(finding.status == "warn" and finding.rule == "backlog-age" for finding in findings)
    if behind:
        return f"no sign of a lost change in Pub/Sub, but {format_count(behind, 'subscription')} far behind"
    return "no sign of a lost change in Pub/Sub, and none is near loss. That covers only changes that were published"


def _delivery(findings: list[Finding], probed: Probed) -> str:
    if not probed.asked_for:
        return "not probed (--no-probe)"
    tried = [finding for finding in findings if finding.evidence]
    if probed.skipped and not tried:
        return "not probed again, as the probe has passed for this stream and nothing changed. `verify` always probes"
    if not tried:
        return "not probed, as no pull subscription was found"
    rules = {finding.rule for finding in tried}
    shown = [words for rule, words in _SHOWN_BY_PROBE.items() if rule in rules]
    line = _shortfall(tried) or f"on a test copy, {', '.join(shown)}"
    if len(tried) < len(findings):
        line += "; push and exports were not exercised"
    return line


def _shortfall(findings: list[Finding]) -> str:
    """Say how a step fell short of a full pass, if it did."""
    counts: Counter[str] = Counter(finding.status for finding in findings)
    parts = []
    for status, words in (("fail", "failed"), ("unknown", "could not be made"), ("waived", "waived")):
        if counts[status]:
            parts.append(f"{format_count(counts[status], 'check')} {words}")
    if not parts:
        return ""
    return f"{', '.join(parts)}, of {len(findings)}"
