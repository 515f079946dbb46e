"""Finds the snapshots in which an unfinished `replace` holds a backlog."""

from collections.abc import Mapping

from google import pubsub_v1 as pubsub

from provisioner.cloud import clock, errors
from provisioner.cloud.project import Project
from provisioner.formats import suggest
from provisioner.spec.migration import Migration, WantedSubscription
from provisioner.stream import snapshots
from pubsub_policies import paths
from pubsub_policies.findings import Finding

_RULE = "unfinished-replace"


def of(migration: Migration, every: Mapping[str, pubsub.Snapshot]) -> list[pubsub.Snapshot]:
    """Find them by their labels too, since the spec may have renamed or dropped the subscription meanwhile."""
    expected = {subscription.journal for subscription in migration.all_subscriptions}
    found = []
    for path, snapshot in every.items():
        looks_like_one = path.endswith("-replace") and "step" in snapshot.labels
        if path in expected or (looks_like_one and snapshots.belongs(migration, snapshot)):
            found.append(snapshot)
    return found


def findings_in(project: Project, migration: Migration) -> list[Finding]:
    try:
        return findings(migration, project.snapshots())
    except errors.UNREADABLE as error:
        return [errors.unknown(error, _RULE, project.path, "list snapshots", "roles/pubsub.viewer")]


def findings(migration: Migration, every: Mapping[str, pubsub.Snapshot]) -> list[Finding]:
    unfinished = {journal.name: journal for journal in of(migration, every)}
    found = []
    for subscription in migration.all_subscriptions:
        journal = unfinished.pop(subscription.journal, None)
        if journal is None:
            found.append(Finding(_RULE, "pass", subscription.path, "no replace is under way", evidence="called"))
        else:
            found.append(_unfinished(migration, subscription, journal))
    return found + [_not_in_the_spec(migration, journal) for journal in unfinished.values()]


def _unfinished(migration: Migration, subscription: WantedSubscription, journal: pubsub.Snapshot) -> Finding:
    retention = subscription.effective_retention
    deadline = clock.format_time(snapshots.deadline(journal, retention))
    message = f"a replace stopped halfway, and snapshot {paths.short_id(journal.name)} holds the backlog"
    fix = f"Before {deadline}, run {suggest.command('replace', migration, selector=subscription.selector)}."
    return Finding(_RULE, "fail", subscription.path, message, fix, "called")


def _not_in_the_spec(migration: Migration, journal: pubsub.Snapshot) -> Finding:
    name = paths.short_id(journal.name)
    subscription = name.removesuffix("-replace")
    message = (
        f"it holds the backlog of {subscription}, whose replace stopped halfway and which the spec no longer names"
    )
    delete = suggest.command("snapshot", migration, "--delete", name, "--confirm", name)
    fix = (
        f"Before {clock.format_time(snapshots.expiry(journal))}, put that subscription back in the spec and run "
        f"{suggest.command('replace', migration)}. To give its backlog up, run {delete}."
    )
    return Finding(_RULE, "fail", journal.name, message, fix, "called")
