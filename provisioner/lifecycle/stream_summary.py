"""The words around the findings, once a stream stands."""

from collections import defaultdict
from collections.abc import Iterator

from provisioner.formats import suggest
from provisioner.lifecycle.plan_text import brief
from provisioner.spec.grants import needed_grants
from provisioner.spec.migration import Migration, WantedSubscription
from pubsub_policies.units import format_count, format_duration, format_list

_DONE = {"add": "added", "change": "changed", "destroy": "destroyed"}
# `init` writes this project until the user names theirs.
_PLACEHOLDER_PROJECT = "my-project"


def lines(migration: Migration, counts: dict[str, int]) -> Iterator[str]:
    done = ", ".join(f"{count} {_DONE[action]}" for action, count in counts.items() if count)
    yield f"Stream {migration.title} in project {migration.project}, {migration.region}: {done or 'nothing to change'}"
    topic = migration.spec.topic.existing or migration.topic_name
    if migration.tables:
        topic += f".TABLE, for {format_count(len(migration.tables), 'table')}"
    if migration.subscribes_only:
        topic += " (someone else's, so it is never changed)"
    yield f"  topic         {topic}"
    if migration.side_topic:
        yield f"  topic         {migration.side_topic.name}, for the connector's heartbeats and other non-changes"
    for name, subscription in _one_for_each_key(migration).items():
        yield f"  subscription  {name}: {', '.join(_settings(subscription))}"
    yield f"  account       {brief(migration.account.email)}: {', '.join(_roles_of_account(migration)) or 'no role'}"
    if migration.spec.alerts:
        channels = format_count(len(migration.spec.alerts.channels), "channel")
        yield f"  alerts        to {channels}, and a backlog dashboard"


def _roles_of_account(migration: Migration) -> list[str]:
    roles = []
    for grant in needed_grants(migration, ""):
        role = grant.role.rpartition(".")[2]
        if grant.member == migration.account.member and role not in roles:
            roles.append(role)
    return roles


def _one_for_each_key(migration: Migration) -> dict[str, WantedSubscription]:
    """Return one subscription for each key of the spec, under a name that stands for all of its tables."""
    groups = defaultdict(list)
    for subscription in migration.all_subscriptions:
        groups[subscription.key].append(subscription)
    named = {}
    for first, *others in groups.values():
        if others:
            named[f"{first.name} and {len(others):,} more"] = first
        else:
            named[first.name] = first
    return named


def _settings(subscription: WantedSubscription) -> Iterator[str]:
    if subscription.delivery == "pull":
        yield f"ack {format_duration(subscription.ack_deadline)}"
    else:
        yield subscription.delivery.replace("_", " ")
    yield f"retention {format_duration(subscription.retention)}"
    yield "ordered" if subscription.ordering else "UNORDERED"
    yield "exactly-once" if subscription.exactly_once else "at least once"
    if subscription.filter:
        yield "filtered"


def filters(migration: Migration) -> Iterator[str]:
    for name, subscription in _one_for_each_key(migration).items():
        if subscription.filter:
            yield f"{name} gets only what matches {subscription.filter}; the rest is acked unseen"


def outage(migration: Migration) -> str:
    shortest = min(subscription.effective_retention for subscription in migration.subscriptions)
    return f"A consumer may be down for {format_duration(shortest)} before changes are lost."


def next_step(migration: Migration) -> str:
    if migration.target == "gcp" and migration.subscribes_only:
        return "Next: start the consumers."
    if migration.target == "gcp":
        connector = migration.spec.connector or "CONNECTOR"
        return f"Next: {suggest.command('config', migration, '--for', connector)} prints the connector's settings."
    if migration.spec.target == "gcp":
        return "Next: run it again without the sandbox target."

    steps = []
    if migration.project == _PLACEHOLDER_PROJECT:
        steps.append("set `project` to your own")
    if migration.spec.impersonators is None:
        steps.append("add yourself to `impersonators`")
    steps.append("set `target: gcp`")
    return f"Next, to run this on Google Cloud, edit {migration.path}: {format_list(steps)}."
