"""What Pub/Sub cannot change in place: a subscription's ordering, filter and topic. For `adopt` and `replace`."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

from google import pubsub_v1 as pubsub

from provisioner.lifecycle.context import Job
from provisioner.spec import sections
from provisioner.spec.migration import Migration, WantedSubscription
from pubsub_policies.findings import Finding
from pubsub_policies.units import format_duration


def differences(wanted: WantedSubscription, live: pubsub.Subscription) -> list[str]:
    differing = []
    if wanted.ordering != live.enable_message_ordering:
        differing.append("ordering")
    if wanted.filter != live.filter:
        differing.append("filter")
    return differing


def _standing(job: Job) -> list[tuple[WantedSubscription, pubsub.Subscription]]:
    live = job.listed(job.seen().subscriptions)
    return [(one, live[one.path]) for one in job.migration.subscriptions if one.path in live]


def as_it_stands(job: Job, but: Collection[str] = ()) -> Migration:
    """The migration with each live subscription's own ordering and filter, but for those of some paths."""
    migration = job.migration
    kept, waivers = {}, list(migration.spec.waivers)
    for one, live in _standing(job):
        if one.path not in but:
            kept[one.path] = replace(one, ordering=live.enable_message_ordering, filter=live.filter)
            if one.ordering and not live.enable_message_ordering:
                reason = "until it is replaced"
                waivers.append(sections.WaiverSection(rule="ordering", resource=one.name, reason=reason, until=None))
    subscriptions = tuple(kept.get(one.path, one) for one in migration.subscriptions)
    return replace(
        migration, spec=migration.spec.model_copy(update={"waivers": tuple(waivers)}), subscriptions=subscriptions
    )


def pending(job: Job, but: Collection[str] = ()) -> Iterator[Finding]:
    for one, live in _standing(job):
        if one.path not in but and (differing := differences(one, live)):
            message = f"its {' and '.join(differing)} cannot be changed in place, so it is not yet as the spec says"
            command = f"provisioner replace {job.migration.reference} --subscription {one.key}"
            fix = f"Run `{command}`, which keeps the backlog."
            yield Finding("needs-replace", "warn", one.path, message, fix)


def objections(job: Job) -> Iterator[Finding]:
    """Reasons why taking over or re-creating what is live would lose changes."""
    migration, topics = job.migration, job.listed(job.seen().topics)
    for topic in migration.topics:
        if topic.path in topics:
            yield from _shortened(migration, "topic-loss", "topic", topics[topic.path], topic.retention or 0)
    for one, live in _standing(job):
        if live.topic != one.topic.path:
            message = f"it is on {live.topic}, not {one.topic.path}, and Pub/Sub cannot move a subscription"
            fix = "Set topic.name to its topic, or give the spec's subscription another name."
            yield Finding("orphaned", "fail", one.path, message, fix)
        yield from _shortened(migration, "backlog-loss", f"subscriptions.{one.key}", live, one.retention)


def _shortened(migration: Migration, rule: str, place: str, live: Any, wanted: int) -> Iterator[Finding]:
    seconds = type(live).pb(live).message_retention_duration.seconds
    if seconds > wanted:
        kept = format_duration(seconds)
        message = f"it keeps changes for {kept}, and the spec's shorter retention would discard the older ones"
        yield Finding(rule, "fail", live.name, message, f"In {migration.path}, under {place}, set `retention: {kept}`.")
