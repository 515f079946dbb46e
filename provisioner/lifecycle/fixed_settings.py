"""A subscription's ordering, filter and topic, which Pub/Sub cannot change in place. `adopt` and `replace` use this."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from google import pubsub_v1 as pubsub

from provisioner.formats import suggest
from provisioner.lifecycle.context import Job
from provisioner.spec.migration import Migration, WantedSubscription
from provisioner.spec.sections import WaiverSection
from pubsub_policies.findings import Finding
from pubsub_policies.units import format_duration


def differences(wanted: WantedSubscription, live: pubsub.Subscription) -> list[str]:
    differing = []
    if wanted.ordering != live.enable_message_ordering:
        differing.append("ordering")
    if wanted.filter != live.filter:
        differing.append("filter")
    return differing


def _wanted_and_live(job: Job, but: Collection[str] = ()) -> Iterator[tuple[WantedSubscription, pubsub.Subscription]]:
    listed = job.subscriptions()
    for wanted in job.migration.subscriptions:
        if wanted.path in listed and wanted.path not in but:
            yield wanted, listed[wanted.path]


def as_it_stands(job: Job, but: Collection[str] = ()) -> Migration:
    """Return the migration with each live subscription's own ordering and filter, except at the paths in `but`."""
    migration = job.migration
    subscriptions = {wanted.path: wanted for wanted in migration.subscriptions}
    waivers = list(migration.spec.waivers)
    for wanted, live in _wanted_and_live(job, but):
        subscriptions[wanted.path] = replace(wanted, ordering=live.enable_message_ordering, filter=live.filter)
        if wanted.ordering and not live.enable_message_ordering:
            reason = "until it is replaced"
            waivers.append(WaiverSection(rule="ordering", resource=wanted.name, reason=reason, until=None))
    spec = migration.spec.model_copy(update={"waivers": tuple(waivers)})
    return replace(migration, spec=spec, subscriptions=tuple(subscriptions.values()))


def pending(job: Job, but: Collection[str] = ()) -> Iterator[Finding]:
    """Warn of each subscription that only `replace` can bring in line with the spec."""
    for wanted, live in _wanted_and_live(job, but):
        if differing := differences(wanted, live):
            message = f"its {' and '.join(differing)} cannot be changed in place, so it is not yet as the spec says"
            command = suggest.command("replace", job.migration, "--subscription", wanted.key)
            yield Finding("needs-replace", "warn", wanted.path, message, f"Run {command}, which keeps the backlog.")


def on_other_topics(job: Job) -> Iterator[Finding]:
    for wanted, live in _wanted_and_live(job):
        if live.topic != wanted.topic.path:
            message = f"it is on {live.topic}, not {wanted.topic.path}, and Pub/Sub cannot move a subscription"
            fix = "Set topic.name to its topic, or give the spec's subscription another name."
            yield Finding("orphaned", "fail", wanted.path, message, fix)


def shorter_retentions(job: Job) -> Iterator[Finding]:
    """Find where taking over or re-creating what is live would discard its older changes."""
    for topic in job.migration.topics:
        live_topic = job.topics().get(topic.path)
        if topic.managed and live_topic is not None:
            yield from _shortened(job, "topic-loss", "topic", live_topic, topic.retention or 0)
    for wanted, live in _wanted_and_live(job):
        yield from _shortened(job, "backlog-loss", f"subscriptions.{wanted.key}", live, wanted.retention)


def _shortened(
    job: Job, rule: str, section: str, live: pubsub.Topic | pubsub.Subscription, wanted_seconds: int
) -> Iterator[Finding]:
    seconds = type(live).pb(live).message_retention_duration.seconds
    if seconds > wanted_seconds:
        kept = format_duration(seconds)
        message = f"it keeps changes for {kept}, and the spec's shorter retention would discard the older ones"
        fix = f"In {job.migration.path}, under {section}, set `retention: {kept}`."
        yield Finding(rule, "fail", live.name, message, fix, setting="message_retention_duration")
