"""Re-creates a subscription, with its backlog and grants.

A snapshot holds the backlog and all that is published meanwhile. It is also the journal: its IAM policy holds the
subscription's grants, and its `step` label says how far we got. Each step can safely be done twice.
"""

import dataclasses
import hashlib
from contextlib import suppress
from datetime import timedelta

from google import pubsub_v1 as pubsub
from google.api_core import exceptions

from provisioner import progress
from provisioner.cloud import Cloud, clock, desired, iam, labels
from provisioner.errors import CannotFinish
from provisioner.formats import suggest
from provisioner.lifecycle import fixed_settings
from provisioner.spec.migration import Migration, WantedSubscription
from provisioner.stream import snapshots
from pubsub_policies.retention import effective_retention

_TAKEN, _DELETED, _RESTORED = "taken", "deleted", "restored"


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def agreed(wanted: WantedSubscription) -> dict[str, str]:
    """Return labels for what the user consented to, so that a second run asks again only if the spec has changed."""
    delivery = wanted.push or wanted.bigquery or wanted.cloud_storage
    settings = ""
    if delivery:
        settings = delivery.model_dump_json()
    return {"filter": digest(wanted.filter), "delivery": digest(settings)}


def recreate(
    cloud: Cloud, migration: Migration, wanted: WantedSubscription, journal: pubsub.Snapshot | None
) -> float | None:
    """Return the time of the seek that restored the backlog, or None if an interrupted run had made it already."""
    # It is read again, as the question of consent may have waited for its answer.
    cloud.expect([wanted.path])
    old = cloud.find(cloud.subscriber.get_subscription, subscription=wanted.path)
    journal = journal or _take_snapshot(cloud, migration, wanted, old)
    step = journal.labels["step"]
    # A spec that was edited in mid-replace makes the new subscription an old one again.
    is_outdated = old is not None and (step == _TAKEN or bool(fixed_settings.differences(wanted, old)))

    seek_time = None
    if is_outdated or old is None or step != _RESTORED:
        retention = _retention(cloud, wanted)
        snapshots.refuse_if_late(cloud, journal, retention, migration)
        deadline = clock.format_time(snapshots.deadline(journal, retention))
        progress.say(f"Re-creating {wanted.name}. If this is interrupted, run it again before {deadline}")
        if is_outdated:
            _copy_grants(cloud, wanted.path, wanted.journal)
            _record_step(cloud, wanted, journal, _TAKEN)
            with suppress(exceptions.NotFound):
                cloud.call(cloud.subscriber.delete_subscription, subscription=wanted.path)
        _record_step(cloud, wanted, journal, _DELETED)
        _create(cloud, migration, wanted)
        seek_time = cloud.now()
        snapshots.restore(cloud, wanted.path, wanted.journal)
        _record_step(cloud, wanted, journal, _RESTORED)
    # This entry in the audit log is what tells the deletion above from one that lost the backlog.
    labels.write_history(cloud, wanted.path, labels.history_labels(journal.labels), "restored")
    _copy_grants(cloud, wanted.journal, wanted.path)
    return seek_time


def _record_step(cloud: Cloud, wanted: WantedSubscription, journal: pubsub.Snapshot, step: str) -> None:
    snapshot = {"name": wanted.journal, "labels": {**journal.labels, **agreed(wanted), "step": step}}
    cloud.call(cloud.subscriber.update_snapshot, snapshot=snapshot, update_mask={"paths": ["labels"]})


def _take_snapshot(
    cloud: Cloud, migration: Migration, wanted: WantedSubscription, old: pubsub.Subscription | None
) -> pubsub.Snapshot:
    if old is None:
        raise CannotFinish(f"{wanted.name} has just been deleted. Run {suggest.command('provision', migration)}.")
    journal_labels = {
        "migration": migration.labels["migration"],
        "step": _TAKEN,
        "ordered": str(old.enable_message_ordering).lower(),
        **agreed(wanted),
        **labels.history_labels(old.labels),
    }
    try:
        return snapshots.ensure(cloud, wanted.journal, wanted.path, journal_labels)
    except exceptions.BadRequest as error:
        raise CannotFinish(f"The snapshot of {wanted.name} failed, so nothing was deleted: {error.message}") from error


def _retention(cloud: Cloud, wanted: WantedSubscription) -> int:
    """Return the retention at the seek. If the spec raises the topic's, Terraform applies that only later."""
    topic = cloud.call(cloud.publisher.get_topic, topic=wanted.topic.path)
    return effective_retention(wanted.retention, pubsub.Topic.pb(topic).message_retention_duration.seconds)


def _create(cloud: Cloud, migration: Migration, wanted: WantedSubscription) -> None:
    """Create it as pull, and with no grants, so that nothing is delivered ahead of the backlog."""
    plain = dataclasses.replace(wanted, push=None, bigquery=None, cloud_storage=None, dead_letter=None)
    try:
        fields = pubsub.Subscription.to_dict(desired.subscription(migration, plain))
        cloud.call(cloud.subscriber.create_subscription, **fields)
    except exceptions.Conflict:
        # An interrupted run made it, perhaps before the spec's retention was raised.
        change = {"name": wanted.path, "message_retention_duration": timedelta(seconds=wanted.retention)}
        mask = {"paths": ["message_retention_duration"]}
        cloud.call(cloud.subscriber.update_subscription, subscription=change, update_mask=mask)


def _copy_grants(cloud: Cloud, source: str, destination: str) -> None:
    grants = iam.grants_in(iam.get_policy(cloud, "subscription", source))
    # IAM refuses a new grant to an account that is gone.
    usable = [(role, member) for role, member in grants if not member.startswith("deleted:")]
    iam.add_grants(cloud, destination, usable)
