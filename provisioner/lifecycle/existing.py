"""Finds the resources that a plan would create, but that exist already."""

from collections.abc import Iterator
from dataclasses import dataclass

from provisioner import concurrency
from provisioner.engine import changes as planned
from provisioner.engine.changes import Change
from provisioner.formats import suggest
from provisioner.lifecycle import ownership
from provisioner.lifecycle.context import Job
from pubsub_policies import paths
from pubsub_policies.findings import Finding


@dataclass(frozen=True)
class Existing:
    change: Change
    # Terraform imports the resource by this id.
    id: str
    # This is the label of the migration that the resource was made for, if there was one.
    owner: str | None = None


def outside_the_state(job: Job, changes: list[Change]) -> list[Existing]:
    def find(change: Change) -> Existing | None:
        return job.unless_api_is_off(lambda: _find(job, change), None)

    creations = [change for change in changes if change.action == "create" and not change.is_grant]
    # A resource that this plan deletes under another address is in the state after all.
    in_state = {change.path for change in changes}
    return [found for found in concurrency.each(find, creations) if found and found.id not in in_state]


def _find(job: Job, change: Change) -> Existing | None:
    project = job.project
    path = paths.resource(project.id, change.noun, change.name)
    if change.holds_messages:
        # Asking for a name before it is created can leave Google answering 404 for a while, so the lists are used.
        listed = project.topics() if change.type == planned.TOPIC else project.subscriptions()
        if path in listed:
            return Existing(change, path, listed[path].labels.get("migration"))
    elif change.type == planned.SCHEMA:
        if project.schema(path) is not None:
            return Existing(change, path)
    elif change.type == planned.ACCOUNT:
        if account := project.account(job.migration.account.email):
            return Existing(change, account["name"], ownership.owner_of_account(job, account.get("displayName", "")))
    elif change.type == planned.ALERT:
        if alerts := project.alerts_labelled(change.after["user_labels"]):
            return Existing(change, alerts[0]["name"])
    elif change.type == planned.DASHBOARD:
        dashboards = project.dashboards_labelled({"migration": job.label})
        if dashboards:
            return Existing(change, dashboards[0]["name"])
    return None


def unmanaged(job: Job, changes: list[Change]) -> Iterator[Finding]:
    """Report what exists outside the state. `adopt` is offered only if nothing is known that would stop it."""
    resources = outside_the_state(job, changes)
    obstacles = {found.id: _obstacle_to_adopting(job, found) for found in resources}
    usual_fix = f"Run {suggest.command('adopt', job.migration)} to take it over, or give it another name."
    if any(obstacles.values()):
        usual_fix = "Give it another name."

    for found in resources:
        message = f"the {found.change.title} exists, but not in this migration's state"
        obstacle = obstacles[found.id]
        if obstacle is None:
            yield Finding("unmanaged", "fail", found.id, message, usual_fix)
        else:
            problem, fix = obstacle
            yield Finding("unmanaged", "fail", found.id, f"{message}, and {problem}", fix)


def _obstacle_to_adopting(job: Job, found: Existing) -> tuple[str, str] | None:
    """Return the problem and its fix."""
    if found.owner not in (None, job.label):
        return f"it belongs to migration {found.owner}", fix_for_foreign(job, found.change, found.owner)
    live = job.subscriptions().get(found.id)
    for wanted in job.migration.all_subscriptions:
        if live is not None and wanted.path == live.name and wanted.topic.path != live.topic:
            return f"it is on {live.topic}", "Give it another name, or set topic.name to its topic."
    return None


def fix_for_foreign(job: Job, change: Change, owner: str | None) -> str:
    """Say what to do about a resource of the spec that belongs to another migration."""
    migration = job.migration
    fix = "Give it another name in the spec."
    if change.type == planned.ACCOUNT:
        fix = f"Give it another name in the spec, or share it with `service_account: {migration.account.email}`."
    if owner in ownership.specs_beside(job):
        return fix
    return f"{fix} If that spec was renamed, run {suggest.command('adopt', migration, '--confirm', migration.name)}."
