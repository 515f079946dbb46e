"""Writes the few lines of a report that say what a verification covered, and how."""

from collections import Counter, defaultdict

from provisioner.verify.checks import readers, upkeep
from provisioner.verify.probe import delivery
from provisioner.verify.probe.schedule import Probed
from provisioner.verify.read.live import LiveStream
from pubsub_policies import paths
from pubsub_policies.catalogue import CATALOGUE
from pubsub_policies.findings import Finding
from pubsub_policies.units import format_count, format_list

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
    upkeep.KEY_AGE,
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
        f"Readers: {_readers(stream, by_step['readers'])}.",
        f"Delivery: {_delivery(stream, by_step['delivery'], probed)}.",
        f"Backlog: {_backlog(stream, by_step['backlog'])}.",
        f"Not verified: {'; '.join(_not_verified(stream, findings))}.",
    ]


def _step_of(rule: str) -> str:
    if rule in _SHOWN_BY_PROBE:
        return "delivery"
    if rule in _ACCESS_RULES:
        return "identity"
    if rule in (readers.READER, readers.SUBSCRIPTION):
        return "readers"
    if CATALOGUE[rule].group == "backlog":
        return "backlog"
    return "settings"


def _settings(stream: LiveStream, findings: list[Finding]) -> str:
    if shortfall := _shortfall(findings):
        return shortfall
    topics = format_count(len(stream.topics), "topic")
    subscriptions = format_count(len(stream.subscriptions), "subscription")
    if stream.topics:
        return f"read back {topics} and {subscriptions}; all match the spec and pass the rules"
    return f"read back {subscriptions}; all match the spec and pass the rules"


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


def _readers(stream: LiveStream, findings: list[Finding]) -> str:
    if shortfall := _shortfall(findings):
        return shortfall
    members = set()
    unnamed = set()
    subscribers = set()
    for finding in findings:
        if finding.status == "warn" and finding.rule == readers.READER:
            members.add(finding.member or finding.message)
        elif finding.status == "warn":
            unnamed.add(finding.resource)
        elif finding.rule == readers.SUBSCRIPTION and paths.kind_of(finding.resource) == "subscription":
            subscribers.add(paths.project_id_of(finding.resource))

    parts = []
    if members:
        parts.append(f"{format_count(len(members), 'other reader')} that the spec does not name")
    if unnamed:
        parts.append(f"{format_count(len(unnamed), 'other subscription')} that the spec does not name")
    if not parts:
        parts.append(_no_other_reader(stream, findings))
    if subscribers:
        parts.append(f"subscribers have attached subscriptions from {format_list(sorted(subscribers))}")
    return "; ".join(parts)


def _no_other_reader(stream: LiveStream, findings: list[Finding]) -> str:
    passed = {finding.resource for finding in findings if finding.rule == readers.READER and finding.status == "pass"}
    subscriptions = [subscription.path for subscription in stream.migration.all_subscriptions]
    unjudged = sorted({*stream.topics_with_changes, *subscriptions} - passed)
    if stream.project.path not in stream.estate.policies_read:
        unjudged.append(stream.project.path)
    if unjudged:
        return f"could not tell who else may read {format_list([paths.short_id(path) for path in unjudged])}"
    return "besides administrators, the stream's and the project's policies name only the spec's readers"


def _not_verified(stream: LiveStream, findings: list[Finding]) -> list[str]:
    migration = stream.migration
    unverified = ["the data itself"]
    if migration.subscribes_only:
        owner = paths.project_id_of(migration.topics[0].path)
        unverified.append(f"the settings and readers of the topic, which is someone else's in project {owner}")
    if any(subscription.delivery != "pull" for subscription in migration.subscriptions):
        unverified.append("push and export delivery, since a test message would reach the destination")
    if any(subscription.ordering for subscription in migration.subscriptions):
        unverified.append("whether publishers set ordering keys, which `peek` shows")
    unverified.append(f"whether publishers and readers stay in {migration.region}, as they must")
    if not any(finding.rule == upkeep.KEY_AGE for finding in findings):
        unverified.append("the age of the account's keys, which could not be listed")
    return unverified


def _backlog(stream: LiveStream, findings: list[Finding]) -> str:
    if shortfall := _shortfall(findings):
        return shortfall
    if not stream.is_whole:
        return _PARTLY
    behind = sum(finding.status == "warn" and finding.rule == "backlog-age" for finding in findings)
    if behind:
        return f"no sign of a lost change in Pub/Sub, but {format_count(behind, 'subscription')} far behind"
    return "no sign of a lost change in Pub/Sub, and none is near loss. That covers only changes that were published"


def _delivery(stream: LiveStream, findings: list[Finding], probed: Probed) -> str:
    if not probed.asked_for:
        return "not probed (--no-probe)"
    if probed.skipped and not findings:
        return "not probed again, as the probe has passed for this stream and nothing changed. `verify` always probes"
    if not findings:
        return "not probed, as no pull subscription was found"
    rules = {finding.rule for finding in findings}
    shown = [words for rule, words in _SHOWN_BY_PROBE.items() if rule in rules]
    line = _shortfall(findings) or f"on a test copy, {', '.join(shown)}"
    if any(subscription.read_by == "dataflow" for subscription in stream.migration.subscriptions):
        line += "; where Dataflow reads, order and duplicates are the pipeline's job"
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
