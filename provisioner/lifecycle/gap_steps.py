"""All that the lifecycle commands do about gaps: show them before an apply, and record them around it."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from provisioner.cloud import errors
from provisioner.cloud.attempts import Unread
from provisioner.engine import changes as planned
from provisioner.errors import ProvisionerError
from provisioner.lifecycle import stored
from provisioner.lifecycle.context import Job
from provisioner.watch import backlogs, gaps, journals
from provisioner.watch.readings import Readings
from pubsub_policies.findings import Finding


def _readings(job: Job) -> Readings:
    return job.run.verifier.seen(job.cloud)


def _inspection(job: Job) -> gaps.Inspection:
    def inspect() -> gaps.Inspection:
        return gaps.inspect(_readings(job), job.migration, stored.ids(job, planned.SUBSCRIPTION))

    return job.once("gaps", inspect)


def findings(job: Job) -> list[Finding]:
    """Return what is known of lost changes before the apply. --confirm can accept each gap."""
    topics = _readings(job).topics
    if isinstance(topics, Unread) and isinstance(topics.error, errors.ApiDisabled) and job.migration.spec.enable_apis:
        return []
    return _inspection(job).findings()


def findings_to_show(job: Job) -> list[Finding]:
    """Return the same findings for `adopt` and `replace`, which leave it to `provision` to accept a gap."""
    return [replace(finding, confirm="") for finding in findings(job)]


def has_labels_to_write(job: Job) -> bool:
    return _inspection(job).has_work()


@contextmanager
def recorded(job: Job, accepted: Collection[Finding]) -> Iterator[None]:
    """Wrap an apply, so that it can hide no gap. The accepted gaps are cleared if it succeeds."""
    gaps.note(job.cloud, _inspection(job))
    try:
        yield
    except ProvisionerError:
        # A subscription that was re-created must not pass for one that lost nothing.
        with suppress(ProvisionerError, *errors.FAILURES):
            gaps.record(job.cloud, _inspection(job), ())
        raise
    gaps.record(job.cloud, _inspection(job), {gap.resource for gap in accepted})


def unfinished_replaces(job: Job) -> list[Finding]:
    return list(journals.findings(job.migration, job.snapshots()))


def unacked_count(job: Job, path: str) -> int | None:
    """Return Monitoring's last count of a subscription's backlog, if it has one."""
    live = job.subscriptions().get(path)
    if live is None:
        return None
    points = backlogs.own_points(_readings(job).counts, live)
    if not points:
        return None
    return int(points[-1].value)
