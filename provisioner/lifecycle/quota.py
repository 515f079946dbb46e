"""Keeps a run within Pub/Sub's 6,000 admin calls a minute for a project.

Terraform can only be told how many operations to run at once. Its calls are then counted, and our own wait for room.
"""

from typing import Any

from provisioner.engine.changes import Change
from provisioner.engine.driver import MOST_APPLIES
from provisioner.lifecycle.context import Job
from provisioner.spec.grants import needed_grants

_MOST_OPERATIONS = 200
# The rest of the quota is left for whoever else works in the project.
_CALLS_A_MINUTE = 5500
# A read takes one call of about 50 ms.
_READS_A_MINUTE = 1200
# Most changes are grants. Each takes about six calls and, with the provider's waits, 3.5 s.
_CALLS_A_CHANGE = 6
_CHANGES_A_MINUTE = 17
_CALLS_FOR_A_TOPIC_OR_SUBSCRIPTION = 3
_PUBSUB_TYPES = "google_pubsub_"


def for_plan(job: Job) -> int:
    return _parallelism(job, _resources_in_project(job), _READS_A_MINUTE)


def for_apply(job: Job, changes: int) -> int:
    if len(job.neighbours) > 1:
        # The others of a fleet may not have planned yet, so assume that they change everything.
        changes = _resources_in_project(job)
    return _parallelism(job, changes * _CALLS_A_CHANGE, _CHANGES_A_MINUTE * _CALLS_A_CHANGE)


def count_plan(job: Job, plan: dict[str, Any]) -> None:
    """A plan reads each resource that exists already."""
    reads = 0
    for entry in plan.get("resource_changes", ()):
        if entry["type"].startswith(_PUBSUB_TYPES) and entry["change"].get("before"):
            reads += 1
    job.cloud.admin_pace.count(reads)


def count_change(job: Job, change: Change) -> None:
    if change.holds_messages:
        job.cloud.admin_pace.count(_CALLS_FOR_A_TOPIC_OR_SUBSCRIPTION)
    elif change.type.startswith(_PUBSUB_TYPES):
        job.cloud.admin_pace.count(_CALLS_A_CHANGE)


def _resources_in_project(job: Job) -> int:
    """Count the resources and grants that this run manages in the job's project."""

    def count() -> int:
        total = 0
        for migration in job.neighbours:
            total += len(migration.all_topics) + len(migration.all_subscriptions) + len(needed_grants(migration, ""))
        return total

    return job.project.once("managed resources", count)


def _parallelism(job: Job, calls: int, calls_a_minute_each: int) -> int:
    # Work that fits into one minute's quota may go at any speed.
    if calls <= _CALLS_A_MINUTE:
        return _MOST_OPERATIONS
    terraforms = min(len(job.neighbours), MOST_APPLIES)
    return max(_CALLS_A_MINUTE // calls_a_minute_each // terraforms, 2)
