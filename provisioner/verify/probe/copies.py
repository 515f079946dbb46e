"""Creates the test copy: the temporary topic and subscription on which the probe runs."""

from datetime import timedelta
from typing import NamedTuple

from google import pubsub_v1 as pubsub

from provisioner.cloud import Cloud
from provisioner.stream import throwaway
from provisioner.verify.checks import settings
from pubsub_policies.findings import Finding

ACK_SECONDS = 60


class Flags(NamedTuple):
    """A test copy has only these settings, since any more could reach the user's endpoints, tables or dead letters."""

    ordering: bool
    exactly_once: bool
    # An organisation's policy may refuse a topic without these.
    kms_key: str = ""
    regions: tuple[str, ...] = ()
    enforce_in_transit: bool = False

    @classmethod
    def of(cls, topic: pubsub.Topic, subscription: pubsub.Subscription) -> "Flags":
        storage = pubsub.Topic.pb(topic).message_storage_policy
        return cls(
            subscription.enable_message_ordering,
            subscription.enable_exactly_once_delivery,
            topic.kms_key_name,
            tuple(sorted(storage.allowed_persistence_regions)),
            storage.enforce_in_transit,
        )


def create(copy: throwaway.Throwaway, flags: Flags) -> None:
    storage = None
    if flags.regions:
        storage = {"allowed_persistence_regions": flags.regions, "enforce_in_transit": flags.enforce_in_transit}
    copy.make("topic", kms_key_name=flags.kms_key, message_storage_policy=storage)
    copy.make(
        "subscription",
        topic=copy.path("topic"),
        enable_message_ordering=flags.ordering,
        enable_exactly_once_delivery=flags.exactly_once,
        ack_deadline_seconds=ACK_SECONDS,
        message_retention_duration=timedelta(hours=1),
        expiration_policy={"ttl": timedelta(days=1)},
    )


def filled_in(cloud: Cloud, copy: throwaway.Throwaway) -> set[str]:
    """Return the copy's fields that the client library does not know. We cannot have set them, so Google did."""
    topic = cloud.call(cloud.publisher.get_topic, topic=copy.path("topic"))
    subscription = cloud.call(cloud.subscriber.get_subscription, subscription=copy.path("subscription"))
    return settings.newer_fields(topic) | settings.newer_fields(subscription)


def warnings(leftovers: throwaway.Leftovers) -> list[Finding]:
    return [
        Finding("probe-cleanup", "warn", path, f"could not remove it: {why.problem}", throwaway.how_to_remove(path))
        for path, why in leftovers.items()
    ]
