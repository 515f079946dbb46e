"""Runs the rules on every topic and subscription of some projects, as one estate. It only reads."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from google import pubsub_v1 as pubsub

from provisioner.cloud import errors
from provisioner.cloud.hierarchy import Hierarchy
from provisioner.errors import BadInput
from provisioner.target import Target
from provisioner.verify.audit import operators
from provisioner.verify.audit.inventory import Inventory
from provisioner.verify.checks import health, rules
from provisioner.watch import backlogs
from provisioner.watch.evidence import DELETED_TOPIC
from pubsub_policies import paths
from pubsub_policies.findings import Finding
from pubsub_policies.options import RuleOptions
from pubsub_policies.units import format_count, format_list

# An old project's id may start with its domain.
_PROJECT_ID = re.compile(r"([a-z0-9.-]+:)?[a-z][a-z0-9-]{4,28}[a-z0-9]")


@dataclass(frozen=True)
class Audit:
    findings: list[Finding]
    # These say what was read.
    lines: list[str]
    # These are the ids of the projects that were judged.
    projects: list[str]


def path_of_scope(scope: str) -> str:
    """Return the path of the project, folder or organisation that an argument names."""
    collection, _, name = scope.rstrip("/").rpartition("/")
    collection = collection.replace("organisations", "organizations")
    if collection in ("folders", "organizations"):
        if not re.fullmatch("[0-9]+", name):
            lister = (
                "gcloud organizations list" if collection == "organizations" else "gcloud resource-manager folders list"
            )
            raise BadInput(f'"{scope[:64]}" needs a numeric id, such as {collection}/123456789. `{lister}` shows it.')
        return f"{collection}/{name}"
    if collection not in ("", "projects") or not _PROJECT_ID.fullmatch(name):
        raise BadInput(
            f'"{scope[:64]}" is not a project id. Give the id, such as acme-prod, not its name or number. '
            "Write a folder as folders/ID, and an organisation as organizations/ID."
        )
    return paths.project(name)


def audit(target: Target, scopes: Sequence[str], cdc: tuple[str, ...]) -> Audit:
    """Judge the projects that `scopes` name. Each is the path of a project, a folder or an organisation."""
    inventory = Inventory(Hierarchy(target), scopes)
    if not inventory.projects:
        return Audit(inventory.findings or [_nothing_found(scopes)], ["Nothing was audited."], [])

    findings = []
    for finding in rules.run(inventory.estate, RuleOptions(cdc=cdc)):
        if in_scope := _within_scope(inventory, finding):
            findings.append(in_scope)
    findings, operator_members = operators.excuse(findings, inventory.estate, inventory.projects[0].caller)
    for subscription in inventory.subscriptions.values():
        findings += _health(inventory, subscription)
    for project in inventory.projects:
        for topic in inventory.topics_in(project):
            findings += health.topic_state(topic)
        findings += backlogs.ages(project, inventory.subscriptions_in(project))
    findings += inventory.findings

    lines = _coverage(inventory)
    if operator_members:
        names = format_list(operator_members, 10)
        lines.append(f"These members were taken for operators, so their project-wide roles are no fault: {names}.")
    return Audit(findings, lines, [project.id for project in inventory.projects])


def _nothing_found(scopes: Sequence[str]) -> Finding:
    fix = "Check the id, or name the projects."
    return Finding("missing", "unknown", scopes[0], "it holds no project that uses Pub/Sub", fix)


def _within_scope(inventory: Inventory, finding: Finding) -> Finding | None:
    """Other projects were read only to follow topics into them, so most of what is wrong there is not reported."""
    project = paths.project_of(finding.resource)
    if project is None or project in inventory.project_paths:
        return finding
    if finding.resource in inventory.subscriptions:
        if finding.status == "unknown":
            # The caller did not ask about that project, so lacking a role there must not fail every run.
            return replace(finding, status="warn")
        return finding
    if finding.rule == "cdc-scope" or (finding.rule == "public-access" and finding.status == "fail"):
        return finding
    return None


def _health(inventory: Inventory, subscription: pubsub.Subscription) -> Iterator[Finding]:
    if subscription.detached:
        yield health.detached(subscription, "Create it again if it is still needed.")
    elif subscription.topic == DELETED_TOPIC:
        fix = "Let its consumer finish the backlog, then delete it, or create it again."
        yield health.orphaned(subscription, fix)
    dead_letters = subscription.dead_letter_policy.dead_letter_topic
    with suppress(*errors.UNREADABLE):
        if dead_letters and dead_letters not in inventory.topics and inventory.get(dead_letters) is None:
            message = f"its dead-letter topic {dead_letters} does not exist, so nothing is dead-lettered"
            fix = "Create that topic, or remove the policy."
            yield Finding("missing", "fail", subscription.name, message, fix, "called")
    yield from health.export_state(subscription)


def _coverage(inventory: Inventory) -> list[str]:
    topics = sum(len(inventory.topics_in(project)) for project in inventory.projects)
    subscriptions = sum(len(inventory.subscriptions_in(project)) for project in inventory.projects)
    where = inventory.projects[0].id
    if len(inventory.projects) > 1:
        where = format_count(len(inventory.projects), "project")
    counted = f"{format_count(topics, 'topic')} and {format_count(subscriptions, 'subscription')}"
    lines = [f"Read {counted} of {where}. Changed nothing."]
    if followed := len(inventory.subscriptions) - subscriptions:
        lines.append(f"Also judged {format_count(followed, 'subscription')} to these topics in other projects.")
    if inventory.container_policies:
        lines.append(f"Counted the grants inherited from {format_list(sorted(inventory.container_policies))}.")
    if inventory.without_pubsub:
        lines.append(f"Skipped, as the Pub/Sub API is off there: {format_list(inventory.without_pubsub, 10)}.")
    return lines
