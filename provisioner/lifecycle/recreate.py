"""Makes a subscription again, with its backlog and grants.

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
from provisioner.cloud import Cloud, clock, desired, iam
from provisioner.errors import CannotFinish
from provisioner.lifecycle import fixed_settings
from provisioner.spec.migration import Migration, WantedSubscription
from provisioner.stream import marks, snapshots

_TAKEN, _DELETED, _RESTORED = "taken", "deleted", "restored"


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def agreed(wanted: WantedSubscription) -> dict[str, str]:
    """Labels for what the user consented to, so that a second run asks again only if the spec has changed."""
    delivery = wanted.push or wanted.bigquery or wanted.cloud_storage
    return {"filter": digest(wanted.filter), "delivery": digest(delivery.model_dump_json() if delivery else "")}


def recreate(cloud: Cloud, migration: Migration, wanted: WantedSubscription, journal: pubsub.Snapshot | None) -> None:
    def reach(step: str) -> None:
        labels.update(step=step, **agreed(wanted))
        snapshot = {"name": wanted.journal, "labels": labels}
        cloud.call(cloud.subscriber.update_snapshot, snapshot=snapshot, update_mask={"paths": ["labels"]})

    # Read again, as the question may have waited for its answer.
    cloud.expect([wanted.path])
    old = cloud.find(cloud.subscriber.get_subscription, subscription=wanted.path)
    journal = journal or _take_snapshot(cloud, migration, wanted, old)
    labels = dict(journal.labels)
    # A spec that was edited in mid-replace makes the new subscription an old one again.
    outdated = old is not None and (labels["step"] == _TAKEN or bool(fixed_settings.differences(wanted, old)))

    if outdated or old is None or labels["step"] != _RESTORED:
        retention = _retention(cloud, wanted)
        snapshots.refuse_if_late(cloud, journal, retention, migration)
        deadline = clock.format_time(snapshots.deadline(journal, retention))
        progress.say(f"Re-creating {wanted.name}. If this is interrupted, run it again before {deadline}")
        if outdated:
            _copy_grants(cloud, wanted.path, wanted.journal)
            reach(_TAKEN)
            with suppress(exceptions.NotFound):
                cloud.call(cloud.subscriber.delete_subscription, subscription=wanted.path)
        reach(_DELETED)
        _create(cloud, migration, wanted)
        snapshots.seek(cloud, wanted.path, wanted.journal)
        reach(_RESTORED)
    marks.carry(cloud, labels, wanted.path)
    _copy_grants(cloud, wanted.journal, wanted.path)


def _take_snapshot(
    cloud: Cloud, migration: Migration, wanted: WantedSubscription, old: pubsub.Subscription | None
) -> pubsub.Snapshot:
    if old is None:
        raise CannotFinish(f"{wanted.name} has just been deleted. Run `provisioner provision {migration.reference}`.")
    labels = {
        "migration": migration.labels["migration"],
        "step": _TAKEN,
        "ordered": str(old.enable_message_ordering).lower(),
        **agreed(wanted),
        **marks.of(old.labels),
    }
    try:
        return snapshots.ensure(cloud, wanted.journal, wanted.path, labels)
    except exceptions.BadRequest as error:
        raise CannotFinish(f"The snapshot of {wanted.name} failed, so nothing was deleted: {error.message}") from error


def _retention(cloud: Cloud, wanted: WantedSubscription) -> int:
    """At the seek. A topic retention that the spec raises is not in force until Terraform runs, which is later."""
    topic = cloud.call(cloud.publisher.get_topic, topic=wanted.topic.path)
    return int(max(wanted.retention, pubsub.Topic.pb(topic).message_retention_duration.seconds))


def _create(cloud: Cloud, migration: Migration, wanted: WantedSubscription) -> None:
    """As pull, and with no grants, so that nothing is delivered ahead of the backlog."""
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
    iam.add_grants(cloud, destination, (grant for grant in grants if not grant[1].startswith("deleted:")))
