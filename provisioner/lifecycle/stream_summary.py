"""The words around the findings, once a stream stands."""

from collections import defaultdict
from collections.abc import Iterator

from provisioner import connectors
from provisioner.lifecycle.plan_text import brief
from provisioner.spec.grants import needed_grants
from provisioner.spec.migration import Migration, WantedSubscription
from pubsub_policies.units import format_count, format_duration


def lines(migration: Migration, counts: dict[str, int]) -> Iterator[str]:
    verbs = {"add": "added", "change": "changed", "destroy": "destroyed"}
    done = ", ".join(f"{count} {verbs[key]}" for key, count in counts.items() if count) or "nothing to change"
    yield f"Stream {migration.name} in project {migration.project}, {migration.region}: {done}"
    if migration.tables:
        yield f"  topic         {migration.topic_name}.TABLE, for {format_count(len(migration.tables), 'table')}"
    else:
        yield f"  topic         {migration.topic_name}"
    if migration.side_topic:
        yield f"  topic         {migration.side_topic.name}, for the connector's heartbeats and other non-changes"
    for name, one in _by_key(migration).items():
        yield f"  subscription  {name}: {', '.join(_settings(one))}"
    roles = [grant.role for grant in needed_grants(migration, "") if grant.member == migration.account.member]
    names = dict.fromkeys(role.rpartition(".")[2] for role in roles)
    yield f"  account       {brief(migration.account.email)}: {', '.join(names)}"
    if alerts := migration.spec.alerts:
        yield f"  alerts        to {format_count(len(alerts.channels), 'channel')}, and a backlog dashboard"


def _by_key(migration: Migration) -> dict[str, WantedSubscription]:
    """One subscription for each key, under a name that stands for all of its tables."""
    groups = defaultdict(list)
    for one in migration.all_subscriptions:
        groups[one.key].append(one)
    return {
        f"{one.stem}.TABLE ({len(rest) + 1:,})" if one.table and rest else one.name: one
        for one, *rest in groups.values()
    }


def _settings(one: WantedSubscription) -> Iterator[str]:
    yield f"ack {format_duration(one.ack_deadline)}" if one.delivery == "pull" else one.delivery.replace("_", " ")
    yield f"retention {format_duration(one.retention)}"
    yield "ordered" if one.ordering else "UNORDERED"
    yield "exactly-once" if one.exactly_once else "at least once"
    if one.filter:
        yield "filtered"


def filters(migration: Migration) -> Iterator[str]:
    for name, one in _by_key(migration).items():
        if one.filter:
            yield f"{name} gets only what matches {one.filter}; the rest is acked unseen"


def outage(migration: Migration) -> str:
    shortest = min(one.retention for one in migration.subscriptions)
    kept = max(shortest, migration.spec.topic.retention or 0)
    return f"A consumer may be down for {format_duration(kept)} before changes are lost."


def next_step(migration: Migration) -> str:
    if migration.target == "gcp":
        connector = migration.spec.connector or "|".join(connectors.NAMES)
        return f"Next: `provisioner config {migration.reference} --for {connector}` prints the connector's settings."
    if migration.spec.target == "gcp":
        return "Next: run it again without the sandbox target."
    return f"Next: in {migration.path}, set your `project`, your `impersonators` and `target: gcp`."
