"""Runs the rules on every topic and subscription of a project. It only reads."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from google import pubsub_v1 as pubsub

from provisioner import progress
from provisioner.cloud import Cloud, errors
from provisioner.cloud.project import Project, read_ahead
from provisioner.stream.throwaway import is_throwaway
from provisioner.verify.checks import health, rules
from provisioner.verify.read import gather, survey, to_model
from provisioner.watch import backlogs
from provisioner.watch.evidence import DELETED_TOPIC
from pubsub_policies.findings import Finding
from pubsub_policies.options import RuleOptions
from pubsub_policies.units import format_count


@dataclass(frozen=True)
class Audit:
    findings: list[Finding]
    # This says what was read.
    line: str


def audit(cloud: Cloud, cdc: tuple[str, ...]) -> Audit:
    project = Project(cloud)
    read_ahead(project.number, project.topics_and_subscriptions, project.now)
    try:
        project.topics_and_subscriptions()
    except errors.UNREADABLE as error:
        what = "list the topics and subscriptions"
        if errors.is_denied(error):
            what += " (or the project does not exist)"
        finding = errors.unknown(error, "missing", project.path, what, "roles/pubsub.viewer")
        return Audit([finding], "Nothing was audited.")
    topics = [topic for topic in project.topics().values() if not is_throwaway(topic)]
    subscriptions = [listed for listed in project.subscriptions().values() if not is_throwaway(listed)]
    counted = f"{format_count(len(topics), 'topic')} and {format_count(len(subscriptions), 'subscription')}"

    # A dead-letter topic may be in another project.
    dead_letter_topics = {subscription.dead_letter_policy.dead_letter_topic for subscription in subscriptions}
    topics += gather.readable(project.topic, dead_letter_topics - {"", *project.topics()}).values()
    places = [to_model.place_of(topic.name) for topic in topics]
    places += [to_model.place_of(subscription.name) for subscription in subscriptions]
    if len(places) > survey.MOST_POLICIES:
        progress.say(f"Reading {len(places):,} policies, slowly enough to leave the project its quota.")
    policies = gather.policies(project, [("project", project.id), *places])
    topics = [topic for topic in topics if not _was_deleted(project, topic.name)]
    subscriptions = [listed for listed in subscriptions if not _was_deleted(project, listed.name)]
    # The rules ask what a role allows only where it is custom.
    custom = {str(grant.role) for grant in to_model.grants(policies) if not str(grant.role).startswith("roles/")}
    unsubscribed = {topic.name for topic in topics} - {subscription.topic for subscription in subscriptions}
    numbers = gather.already_read(lambda _: project.number(), [project.id])
    attached = gather.attached(project, unsubscribed)
    estate = to_model.build(topics, subscriptions, policies, attached, gather.readable(project.role, custom), numbers)

    findings = rules.run(estate, RuleOptions(cdc=cdc))
    for subscription in subscriptions:
        findings += _health(project, subscription)
    for topic in topics:
        findings += health.topic_state(topic)
    findings += backlogs.ages(project, subscriptions)
    try:
        project.policy("project", project.id)
    except errors.UNREADABLE as error:
        what = "read the project's policy"
        findings.append(errors.unknown(error, "project-wide-role", project.path, what, errors.REVIEWER))
    return Audit(findings, f"Read {counted} of {project.id}. Changed nothing.")


def _was_deleted(project: Project, path: str) -> bool:
    """Say whether a resource has gone since it was listed, and so is no longer anyone's fault."""
    try:
        return project.policy(*to_model.place_of(path)) is None
    except errors.UNREADABLE:
        return False


def _health(project: Project, subscription: pubsub.Subscription) -> Iterator[Finding]:
    if subscription.detached:
        yield health.detached(subscription, "Create it again if it is still needed.")
    elif subscription.topic == DELETED_TOPIC:
        fix = "Let its consumer finish the backlog, then delete it, or create it again."
        yield health.orphaned(subscription, fix)
    dead_letters = subscription.dead_letter_policy.dead_letter_topic
    with suppress(*errors.UNREADABLE):
        if dead_letters and dead_letters not in project.topics() and project.topic(dead_letters) is None:
            message = f"its dead-letter topic {dead_letters} does not exist, so nothing is dead-lettered"
            fix = "Create that topic, or remove the policy."
            yield Finding("missing", "fail", subscription.name, message, fix, "called")
    yield from health.export_state(subscription)
