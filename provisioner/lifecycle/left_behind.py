"""Catches edits that would leave resources or state behind, such as one of `project`, `state` or the file's name."""

import os
from collections.abc import Collection, Iterator, Sequence

from provisioner.cloud.labels import FOLDER
from provisioner.engine import changes as planned
from provisioner.engine import render
from provisioner.engine.changes import Change
from provisioner.engine.record import holds_resources
from provisioner.engine.workspace import record_in
from provisioner.errors import BadInput
from provisioner.formats import suggest
from provisioner.lifecycle import ownership, stored
from provisioner.lifecycle.context import Job
from provisioner.spec import Migration
from provisioner.spec.resolve import label_of
from provisioner.stream.throwaway import is_throwaway
from pubsub_policies.findings import Finding
from pubsub_policies.paths import short_id

RULE = "stranded"


def refuse_local_state_in_ci(migrations: Sequence[Migration]) -> None:
    if os.environ.get("CI", "").lower() in ("", "0", "false"):
        return
    local = []
    for migration in migrations:
        if migration.target == "gcp" and not migration.spec.state.bucket:
            local.append(str(migration.path))
    if local:
        raise BadInput(
            f"{', '.join(local)}: state.bucket is not set, and this is CI, where local state would vanish with the "
            "runner. Add `state: {bucket: BUCKET}`."
        )


def by_edits(job: Job) -> Iterator[Finding]:
    yield from moved_state(job)
    yield from on_this_machine(job)
    yield from _in_the_bucket(job)


def moved_state(job: Job) -> Iterator[Finding]:
    """Find state that an edit of `state.bucket` or `state.prefix` would leave behind.

    It is not moved unasked, since state that was found by its name alone may be another team's.
    """
    if stored.holds_resources(job):
        return
    migration, bucket = job.migration, job.workspace.bucket
    record = record_in(job.workspace.folder)
    if record and record.bucket and not bucket:
        message = f"its state is in gs://{record.bucket}, which the spec no longer names"
        fix = (
            f"Restore `state: {{bucket: {record.bucket}}}`. Or, to start new state on this machine, delete "
            f"{job.workspace.folder} and run {suggest.command('adopt', migration)}."
        )
        yield Finding(RULE, "fail", migration.name, message, fix)
        return
    if not bucket:
        return

    buckets = {bucket}
    if record and record.bucket:
        buckets.add(record.bucket)
    new_place = f"gs://{bucket}/{render.state_prefix(migration)}"
    for old_place in _places_with_state(job, buckets):
        message = f"its state is in {old_place}, which the spec no longer names"
        move = suggest.shell("gcloud", "storage", "mv", f"{old_place}/*", f"{new_place}/")
        fix = f"Restore the old `state` in the spec. Or, while no other run is at work, move the state: {move}."
        yield Finding(RULE, "fail", migration.name, message, fix)


def _places_with_state(job: Job, buckets: set[str]) -> Iterator[str]:
    """Find this migration's state under any prefix. A fresh CI runner has no other way to know the old one."""
    migration = job.migration
    ending = f"/{migration.target}/{migration.name}/{migration.project}/{stored.STATE}"
    for bucket in sorted(buckets):
        for name in stored.states_in(job, bucket):
            if name.endswith(ending) and holds_resources(stored.download(job, bucket, name)):
                yield f"gs://{bucket}/{name.removesuffix(f'/{stored.STATE}')}"


def on_this_machine(job: Job) -> Iterator[Finding]:
    """Find this spec's state for another project or target."""
    name, workspace = job.migration.name, job.workspace
    for folder in workspace.folders_of_this_name():
        record = record_in(folder)
        if record is None:
            continue
        # Another spec of the same name, such as staging's, has state of its own.
        if record.spec != workspace.spec and (job.target.folder / record.spec).exists():
            continue

        target, project = folder.parts[-3:-1]
        message = f"it still has resources in project {project} on {target}, which the spec no longer names"
        destroy = suggest.shell("provisioner", "destroy", job.migration.title, "--target", target)
        fix = f"To remove them, set `project: {project}` and run {destroy}."
        if target == job.target.name:
            yield Finding(RULE, "fail", name, message, f"{fix} To keep both, keep a spec for each.")
        elif job.migration.spec.target != job.target.name:
            # The option --target is no edit of the spec.
            continue
        elif target == "gcp" or not record_in(workspace.folder):
            # A rehearsal is worth a mention only until the real stream exists.
            yield Finding(RULE, "warn", name, message, fix)


def _in_the_bucket(job: Job) -> Iterator[Finding]:
    """A fresh CI runner has no record of the old project, but the bucket has."""
    bucket = job.workspace.bucket
    if not bucket or record_in(job.workspace.folder):
        return
    for (name, project), path in _states_in_bucket(job).items():
        if name != job.migration.name or project == job.migration.project:
            continue
        if holds_resources(stored.download(job, bucket, path)):
            message = f"gs://{job.workspace.bucket} also holds a migration of this name, in project {project}"
            fix = "If `project` was edited, restore the old one and destroy that stream."
            yield Finding(RULE, "warn", name, message, fix)


def _states_in_bucket(job: Job) -> dict[tuple[str, str], str]:
    """Return the name of each state's object, by migration and project."""
    bucket, migration = job.workspace.bucket, job.migration
    if not bucket:
        return {}
    prefix = render.state_prefix(migration).removesuffix(f"{migration.name}/{migration.project}")
    states = {}
    for path in stored.states_in(job, bucket):
        parts = path.removeprefix(prefix).split("/")
        if path.startswith(prefix) and parts[2:] == [stored.STATE]:
            states[parts[0], parts[1]] = path
    return states


def forgotten_subscriptions(job: Job, owners: Collection[str]) -> Iterator[Finding]:
    """Find the subscriptions with one of these `migration` labels that neither the spec nor the state knows.

    With its state, a plan shows that a renamed subscription would be deleted. Without it, only this label does.
    """
    known = {wanted.path for wanted in job.migration.all_subscriptions} | stored.ids(job, planned.SUBSCRIPTION)
    for path, live in job.subscriptions().items():
        owner = live.labels.get("migration")
        if path in known or owner not in owners or is_throwaway(live):
            continue
        message = (
            f"it was made for migration {owner}, but the spec no longer names it. "
            "Nothing would watch it, and its backlog would expire unseen"
        )
        delete = suggest.shell("gcloud", "pubsub", "subscriptions", "delete", path)
        fix = (
            f"If its key was renamed, add `name: {short_id(path)}` under the new key. "
            f"If nobody needs its backlog, run {delete}."
        )
        yield Finding(RULE, "fail", path, message, fix, "called", confirm=path)


def without_a_spec(job: Job, changes: list[Change]) -> Iterator[Finding]:
    """Find live streams whose spec was renamed or deleted. One stops a new stream, which may be it by a new name."""
    creates_stream = any(change.holds_messages and change.action == "create" for change in changes)
    is_new = creates_stream and not stored.holds_resources(job)
    # One migration of a run is enough to give the warning.
    if not is_new and job.neighbours[0] is not job.migration:
        return
    for name, has_state in _streams_without_a_spec(job).items():
        message = f"the stream {name} is live in project {job.migration.project}, and no spec here has that name"
        fix = (
            "If its spec was renamed, rename it back. To remove it, restore the spec and run "
            f"{suggest.shell('provisioner', 'destroy', name)}. "
            "If another Terraform manages it, restore the spec with `handed_over: true`."
        )
        if is_new and has_state:
            message += f", so {job.migration.name} may be a second copy that its connector and consumers do not use"
            yield Finding(RULE, "fail", name, message, fix, "called", confirm=name)
        else:
            yield Finding(RULE, "warn", name, message, fix, "called")


def _streams_without_a_spec(job: Job) -> dict[str, bool]:
    """Return each stream's name, and whether we hold its state. If we do not, it may be another repository's."""
    folders: dict[str, str | None] = {}
    for live in job.topics_and_subscriptions().values():
        if (label := live.labels.get("migration")) and not is_throwaway(live):
            folders[label] = live.labels.get(FOLDER) or folders.get(label)

    our_folder = ownership.folder_label(job)
    labels = {label for label, folder in folders.items() if folder in (None, our_folder)}
    labels -= ownership.specs_beside(job)
    labels -= {neighbour.labels["migration"] for neighbour in job.neighbours}
    if not labels:
        return {}

    names_with_state = [name for name, project in _states_in_bucket(job) if project == job.migration.project]
    for folder in job.workspace.folder.parent.iterdir():
        if label_of(folder.name) in labels and (record := record_in(folder)):
            if (job.target.folder / record.spec).exists():
                labels.discard(label_of(folder.name))
            else:
                names_with_state.append(folder.name)

    streams = {}
    names_by_label = {label_of(name): name for name in names_with_state}
    for label in sorted(labels):
        if label in names_by_label:
            streams[names_by_label[label]] = True
        elif folders[label]:
            streams[label] = False
    return streams
