"""Reads Google's messages into the model that the rules judge."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from google import pubsub_v1 as pubsub

from provisioner.cloud import iam
from provisioner.cloud.delivery import delivery_of
from pubsub_policies import model, paths

# A place is what a policy is on, as `Project.policy` takes it.
Place = tuple[iam.Kind, str]


def place_of(path: str) -> Place:
    if paths.kind_of(path) == "topic":
        return "topic", path
    return "subscription", path


def path_of(place: Place) -> str:
    kind, resource = place
    if kind == "project":
        return paths.project(resource)
    return resource


def grants(policies: Mapping[Place, iam.Policy]) -> Iterator[model.Grant]:
    """Yield the grants that bear on Pub/Sub. Those on tables, buckets and keys do not."""
    for place, policy in policies.items():
        level = place[0]
        if level in ("topic", "subscription", "account", "project"):
            yield from grants_in(policy, level, path_of(place))


def grants_in(policy: iam.Policy, level: model.Level, path: str) -> Iterator[model.Grant]:
    for binding in policy.get("bindings", ()):
        condition = binding.get("condition", {}).get("expression", "")
        for member in binding.get("members", ()):
            yield model.Grant(level=level, path=path, role=binding["role"], member=member, condition=condition)


def subscription(live: pubsub.Subscription) -> model.Subscription:
    raw = pubsub.Subscription.pb(live)
    expiry: int | None = model.DEFAULT_EXPIRY
    if raw.HasField("expiration_policy"):
        expiry = raw.expiration_policy.ttl.seconds or None
    account = (
        raw.push_config.oidc_token.service_account_email
        or raw.bigquery_config.service_account_email
        or raw.cloud_storage_config.service_account_email
    )
    return model.Subscription(
        path=raw.name,
        topic=raw.topic,
        delivery=delivery_of(live),
        ordering=raw.enable_message_ordering,
        exactly_once=raw.enable_exactly_once_delivery,
        ack_deadline=raw.ack_deadline_seconds,
        retention=raw.message_retention_duration.seconds or model.DEFAULT_RETENTION,
        expiry=expiry,
        dead_letter_topic=raw.dead_letter_policy.dead_letter_topic or None,
        labels=dict(raw.labels),
        retain_acked=raw.retain_acked_messages,
        transforms=_has_transforms(raw),
        destination=raw.bigquery_config.table.replace(":", ".") or raw.cloud_storage_config.bucket or None,
        account=account or None,
    )


def topic(live: pubsub.Topic, attached: tuple[str, ...] | model.Unknown) -> model.Topic:
    raw = pubsub.Topic.pb(live)
    return model.Topic(
        path=raw.name,
        retention=raw.message_retention_duration.seconds,
        labels=dict(raw.labels),
        schema=raw.schema_settings.schema or None,
        kms_key=raw.kms_key_name or None,
        transforms=_has_transforms(raw),
        attached=attached,
    )


def _has_transforms(raw: Any) -> bool:
    return any(not transform.disabled for transform in raw.message_transforms)


def build(
    topics: Iterable[pubsub.Topic],
    subscriptions: Iterable[pubsub.Subscription],
    policies: Mapping[Place, iam.Policy],
    attached: Mapping[str, tuple[str, ...] | model.Unknown],
    roles: Mapping[str, frozenset[str]],
    numbers: Mapping[str, str],
) -> model.Estate:
    """The mappings hold only what could be read. The rules report the rest as unknown."""
    return model.Estate(
        live=True,
        topics=tuple(topic(live, attached.get(live.name, ())) for live in topics),
        subscriptions=tuple(map(subscription, subscriptions)),
        grants=tuple(grants(policies)),
        policies_read=frozenset(map(path_of, policies)),
        roles=roles,
        project_numbers=numbers,
    )
