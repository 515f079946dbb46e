"""Finds which of a module's resources exist, and the id that Terraform imports each by."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from provisioner.cloud import desired, iam
from provisioner.cloud.project import Project, read_ahead
from provisioner.engine import alerts
from provisioner.engine.render_hcl import Block, escaped
from provisioner.engine.render_modules import AGENT
from provisioner.engine.render_resources import ACCOUNT, head
from provisioner.errors import Refused
from provisioner.formats import suggest
from provisioner.handover.module import Module
from provisioner.spec import Migration, grants
from provisioner.verify.checks import settings
from pubsub_policies import paths
from pubsub_policies.units import format_list

# An address in the module, and the id of the live resource.
Import = tuple[str, str]


def find(project: Project, module: Module) -> dict[str, str]:
    """Return the id of each live resource, by its address in the module."""
    migration = module.migration
    live = _live_resources(project, migration)
    if not live:
        raise Refused(f"Nothing of {migration.name} exists in project {migration.project}. Leave out --import.")
    if differing := list(_differing(migration, live)):
        raise Refused(
            f"The live stream differs from the spec in {format_list(differing)}, and the first apply would change "
            f"that unchecked. Run {suggest.command('verify', migration)}, fix what it finds, and render again."
        )
    imports: dict[str, str] = {Block(head(path)).address: path for path in live}
    if migration.account.managed and (account := project.account(migration.account.email)):
        imports[ACCOUNT.address] = account["name"]
    imports.update(_grants(project, module))
    imports.update(_apis(project, migration))
    imports.update(_alerts(project, migration))
    return imports


def _live_resources(project: Project, migration: Migration) -> dict[str, Any]:
    """Each is asked for by name, because a list can lag behind a `provision` that has just ended."""
    reads: dict[str, Any] = {topic.path: partial(project.topic, topic.path) for topic in migration.all_topics}
    for subscription in migration.all_subscriptions:
        reads[subscription.path] = partial(project.subscription, subscription.path)
    if migration.schema:
        reads[migration.schema.path] = partial(project.schema, migration.schema.path)
    read_ahead(*reads.values())
    return {path: read() for path, read in reads.items() if read() is not None}


def _differing(migration: Migration, live: dict[str, Any]) -> Iterator[str]:
    """An imported resource has no deletion guard until its first apply, and plain Terraform has no gate."""
    resources: list[Any] = [desired.topic(migration, topic) for topic in migration.all_topics]
    resources += [desired.subscription(migration, subscription) for subscription in migration.all_subscriptions]
    for wanted in resources:
        if wanted.name not in live:
            continue
        name = paths.short_id(wanted.name)
        for difference in settings.differences(live[wanted.name], wanted):
            if not difference.setting.startswith("labels."):
                yield f"{difference.setting} of {name}"
        if paths.kind_of(wanted.name) == "subscription" and live[wanted.name].topic != wanted.topic:
            yield f"topic of {name}"


def _grants(project: Project, module: Module) -> Iterator[Import]:
    resources = {(granting.grants[0].kind, granting.grants[0].resource) for granting in module.grant_blocks}
    read_ahead(*(partial(project.policy, kind, resource) for kind, resource in resources))
    for granting in module.grant_blocks:
        for grant in granting.grants:
            member = grant.member
            if member == AGENT:
                member = grants.service_agent(project.number())
            if not _is_granted(project, grant, member):
                continue
            address: str = granting.block.address
            if granting.block.arguments["for_each"]:
                address += f'["{escaped(member)}"]'
            yield address, f"{_granted_on(grant)} {grant.role} {member}"


def _is_granted(project: Project, grant: grants.Needed, member: str) -> bool:
    policy = project.policy(grant.kind, grant.resource)
    if policy is None:
        return False
    return any(role == grant.role and holder.lower() == member.lower() for role, holder in iam.grants_in(policy))


def _granted_on(grant: grants.Needed) -> str:
    match grant.kind:
        case "account":
            return paths.account(grant.resource)
        case "table":
            return paths.table(grant.resource)
        case "bucket":
            return f"b/{grant.resource}"
        case _:
            return grant.resource


def _apis(project: Project, migration: Migration) -> Iterator[Import]:
    if not migration.spec.enable_apis:
        return
    for api in migration.apis:
        if api not in project.disabled_apis(project.id):
            yield f'google_project_service.api["{api}"]', f"{project.id}/{api}"


def _alerts(project: Project, migration: Migration) -> Iterator[Import]:
    if migration.spec.alerts is None:
        return
    for alert in alerts.policies(migration):
        if policies := project.alerts_labelled(alert.labels):
            key = f"{alert.kind}/{alert.subject}"
            yield f'module.alerts.google_monitoring_alert_policy.default["{escaped(key)}"]', policies[0]["name"]
    if dashboards := project.dashboards_labelled(alerts.dashboard(migration)["labels"]):
        yield "module.alerts.google_monitoring_dashboard.backlog", dashboards[0]["name"]
