"""Shows gaps before an apply, and records them around it, for all the lifecycle commands."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from provisioner.cloud import errors
from provisioner.cloud.audit_log import LogEntry
from provisioner.engine import changes as planned
from provisioner.errors import ProvisionerError
from provisioner.lifecycle import stored
from provisioner.lifecycle.context import Job
from provisioner.watch import backlogs, inspection, journals, recording
from provisioner.watch.readings import Readings
from pubsub_policies import paths
from pubsub_policies.findings import Finding


def readings(job: Job) -> Readings:
    return job.run.verifier.watcher.read(job.project, job.migration)


def _inspection(job: Job) -> inspection.Inspection:
    def inspect() -> inspection.Inspection:
        return inspection.inspect(readings(job), job.migration, stored.ids(job, planned.SUBSCRIPTION))

    return job.once("gaps", inspect)


def _created(job: Job, changes: Collection[planned.Change]) -> set[str]:
    """Return the paths of the subscriptions that the plan creates or re-creates."""
    created = set()
    for change in changes:
        if change.type == planned.SUBSCRIPTION and change.creates:
            created.add(paths.subscription(job.migration.project, change.name))
    return created


def findings(job: Job) -> list[Finding]:
    """Return what is known of lost changes before the apply. --confirm can accept each gap."""
    found = _inspection(job).findings()
    if job.migration.spec.enable_apis and not job.subscriptions():
        # An API that is off has nothing to report yet, and the apply turns it on.
        return [finding for finding in found if not isinstance(finding, errors.Propagating)]
    return found


def findings_to_show(job: Job) -> list[Finding]:
    """Return the same findings for `adopt` and `replace`, which leave it to `provision` to accept a gap."""
    return [replace(finding, confirm="") for finding in findings(job)]


def plan_lines(job: Job, changes: Collection[planned.Change]) -> list[str]:
    return recording.plan_lines(_inspection(job), _created(job, changes))


def has_labels_to_write(job: Job) -> bool:
    return recording.has_work(_inspection(job))


@contextmanager
def recorded(job: Job, changes: Collection[planned.Change], accepted: Collection[Finding]) -> Iterator[None]:
    """Wrap an apply, so that it can hide no gap. The accepted gaps are cleared if it succeeds."""
    found, created = _inspection(job), _created(job, changes)
    recording.before_apply(found, created)
    try:
        yield
    except ProvisionerError:
        # The apply may have failed because someone else created a subscription, so nothing counts as created by it.
        with suppress(ProvisionerError, *errors.FAILURES):
            recording.after_apply(found, created=(), accepted=())
        raise
    recording.after_apply(found, created, {gap.resource for gap in accepted})


def remember_seek(job: Job, path: str, time: float) -> None:
    """The audit log was read before our seek, so the verification would take that seek for someone else's."""
    recording.remember(_inspection(job), LogEntry(time, "update", path, action="seek"))


def unfinished_replaces(job: Job) -> list[Finding]:
    return journals.findings(job.migration, job.snapshots())


def unacked_count(job: Job, path: str) -> int | None:
    """Return Monitoring's last count of a subscription's backlog, if it has one."""
    live = job.subscriptions().get(path)
    if live is None:
        return None
    try:
        return backlogs.unacked(job.project, live)
    except errors.UNREADABLE:
        return None
