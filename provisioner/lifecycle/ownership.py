"""Works out which migration owns each live resource.

Each resource has its migration's name in the label `migration`, or for an account in its display name. Two specs in
different folders can have one name, so one topic or subscription also has the spec's folder in a label.
"""

import os
from collections.abc import Iterator

from provisioner.cloud import labels
from provisioner.cloud.labels import FOLDER
from provisioner.engine.changes import Change
from provisioner.folders import git_root
from provisioner.formats import suggest
from provisioner.lifecycle import stored
from provisioner.lifecycle.context import Job
from provisioner.spec import Migration, account_names
from provisioner.spec.resolve import label_of
from pubsub_policies.findings import Finding

RULE = "owner"


def folder_label(job: Job) -> str:
    """Name the spec's folder from the root of its git repository, so that every checkout gives the same name."""
    folder = job.migration.path.resolve().parent
    root = git_root(folder) or job.target.folder.resolve()
    return label_of(os.path.relpath(folder, root))


def specs_beside(job: Job) -> set[str]:
    """Return the `migration` label of each spec in this one's folder."""
    files = job.migration.path.parent.iterdir()
    return {label_of(file.stem) for file in files if file.suffix.lower() in (".yaml", ".yml")}


def owner_of_account(job: Job, display_name: str) -> str | None:
    """Return the label of the migration that an account was created for, if we created it."""
    account = {"displayName": display_name}
    name = account_names.created_for(account)
    if name is None:
        return None
    if account_names.was_created_for(account, job.label):
        return job.label
    return label_of(name)


def labelled_owner(change: Change) -> str | None:
    """Return the `migration` label that Terraform found on a live topic or subscription."""
    found: dict[str, str] = change.before.get("effective_labels") or {}
    return found.get("migration")


def anchors(migration: Migration) -> list[str]:
    """Return the paths that stand for the stream: its topics, or its subscriptions if the topics are someone else's."""
    if migration.subscribes_only:
        return [subscription.path for subscription in migration.subscriptions]
    return [topic.path for topic in migration.topics]


def _recorded_folders(job: Job) -> dict[str, str]:
    """Return the folder that each of this migration's topics and subscriptions is labelled with."""
    folders = {}
    for path, live in job.topics_and_subscriptions().items():
        if live.labels.get("migration") == job.label and FOLDER in live.labels:
            folders[path] = live.labels[FOLDER]
    return folders


def namesakes(job: Job) -> Iterator[Finding]:
    """Find another spec of this name, whose state and resources a command would take for this one's."""
    migration = job.migration
    namesake = _namesake(job)
    if namesake:
        message = f"the stream {migration.name} in project {migration.project} belongs to {namesake}"
        adopt = suggest.command("adopt", migration, "--confirm", migration.name)
        fix = (
            f"For a second stream, give {migration.path} another file name. "
            f"If it is the same spec and has moved, run {adopt}."
        )
        yield Finding(RULE, "fail", migration.name, message, fix)


def _namesake(job: Job) -> str | None:
    last = stored.before(job).record
    if last is not None:
        last_spec = job.target.folder / last.spec
        if last_spec.exists() and not last_spec.samefile(job.migration.path):
            return last.spec
    other_folders = set(_recorded_folders(job).values()) - {folder_label(job)}
    if other_folders:
        return f"a spec in another folder (its label {FOLDER} is {min(other_folders)})"
    return None


def taken_over(job: Job, changes: list[Change]) -> Iterator[Finding]:
    """Find what our state still holds, but another migration has since adopted."""
    for change in changes:
        if not change.holds_messages or change.imported:
            continue
        owner = labelled_owner(change)
        if owner not in (None, job.label):
            message = f"this migration's state holds it, but its label says that it belongs to migration {owner}"
            fix = f"If that one adopted it, delete this spec. Otherwise set its label back to migration={job.label}."
            yield Finding(RULE, "fail", change.path, message, fix)


def paths_to_label(job: Job) -> list[str]:
    """Return the resources on which the spec's folder has yet to be recorded."""
    migration, folders = job.migration, _recorded_folders(job)
    ours = [*anchors(migration), *(subscription.path for subscription in migration.subscriptions)]
    labelled = [path for path in dict.fromkeys(ours) if path in folders]
    if labelled:
        return [path for path in labelled if folders[path] != folder_label(job)]
    live = job.topics_and_subscriptions().get(ours[0])
    # The label only tells two specs of one name apart, so a resource that is full goes without it.
    if live is not None and not labels.has_room_beside_history(live):
        return []
    return [ours[0]]


def claim(job: Job) -> None:
    for path in paths_to_label(job):
        labels.update(job.cloud, path, {FOLDER: folder_label(job)})
