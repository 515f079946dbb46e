"""Reads one side of a topic, subscription, schema or account into the model."""

import re
from collections.abc import Mapping

from ..model import UNKNOWN, Account, Delivery, Schema, Subscription, Topic, Unknown
from ..units import DAY
from .attributes import Attributes
from .changes import Step, Values

# For each kind of delivery but pull: its block, where it delivers, and the account that it acts as.
_EXPORTS: dict[Delivery, tuple[str, str, tuple[Step, ...]]] = {
    "push": ("push_config", "push_endpoint", ("oidc_token", 0, "service_account_email")),
    "bigquery": ("bigquery_config", "table", ("service_account_email",)),
    "cloud_storage": ("cloud_storage_config", "bucket", ("service_account_email",)),
}


def read_account(attributes: Attributes) -> Account:
    return Account(path=attributes.own_path("account"), **attributes.origin)


def read_schema(attributes: Attributes, before: Schema | None = None) -> Schema:
    return Schema(
        path=attributes.own_path("schema"),
        type=attributes.text("type"),
        definition=attributes.text("definition"),
        before=before,
        **attributes.origin,
    )


def read_topic(attributes: Attributes) -> Topic:
    retention = attributes.seconds("message_retention_duration")
    schema = attributes.text("schema_settings", 0, "schema")
    if isinstance(schema, Unknown):
        schema = attributes.reference("schema", "schema_settings", 0, "schema")
    return Topic(
        path=attributes.own_path("topic"),
        retention=0 if retention is None else retention,
        labels=_labels(attributes.values),
        schema=_or_none(schema),
        kms_key=_or_none(attributes.text("kms_key_name")),
        transforms=_transforms(attributes.values),
        **attributes.origin,
    )


def read_subscription(attributes: Attributes) -> Subscription:
    topic, exactly_once = attributes.reference("topic", "topic"), attributes.flag("enable_exactly_once_delivery")
    retention = attributes.seconds("message_retention_duration")
    never_set = attributes.values.get("expiration_policy") in (None, []) or attributes.is_unset("expiration_policy")
    delivery = _delivery(attributes.values)
    return Subscription(
        path=attributes.own_path("subscription"),
        topic=topic,
        delivery=delivery,
        ordering=attributes.flag("enable_message_ordering"),
        exactly_once=exactly_once,
        ack_deadline=_ack_deadline(attributes, exactly_once),
        retention=7 * DAY if retention is None else retention,
        expiry=31 * DAY if never_set else attributes.seconds("expiration_policy", 0, "ttl"),
        dead_letter_topic=_dead_letter_topic(attributes, topic),
        labels=_labels(attributes.values),
        retain_acked=attributes.flag("retain_acked_messages"),
        transforms=_transforms(attributes.values),
        destination=_destination(attributes, delivery),
        account=_account(attributes, delivery),
        **attributes.origin,
    )


def _or_none(text: str | Unknown) -> str | Unknown | None:
    return None if text == "" else text


def _labels(values: Values) -> Mapping[str, str | Unknown] | Unknown:
    """`effective_labels` adds the provider's default labels."""
    if isinstance(values.get("labels"), Unknown):
        return UNKNOWN
    labels: dict[str, str | Unknown] = dict(values.known.get("effective_labels") or {})
    labels.update(values.known.get("labels") or {})
    labels.update((key, UNKNOWN) for key, unknown in (values.unknown.get("labels") or {}).items() if unknown)
    return labels


def _transforms(values: Values) -> bool:
    transforms = values.get("message_transforms")
    return transforms is UNKNOWN or any(not transform.get("disabled") for transform in transforms or ())


def _ack_deadline(attributes: Attributes, exactly_once: bool | Unknown) -> int | Unknown:
    deadline = attributes.seconds("ack_deadline_seconds")
    if deadline is not None and not attributes.is_unset("ack_deadline_seconds"):
        return deadline
    # Google's default depends on the flag.
    if isinstance(exactly_once, Unknown):
        return exactly_once
    return 60 if exactly_once else 10


def _delivery(values: Values) -> Delivery | Unknown:
    found: Delivery | Unknown = "pull"
    for delivery, (block, target, _) in _EXPORTS.items():
        if values.get(block) is UNKNOWN:
            found = UNKNOWN
        elif values.get(block, 0, target) not in (None, ""):
            return delivery
    return found


def _destination(attributes: Attributes, delivery: Delivery | Unknown) -> str | Unknown | None:
    if isinstance(delivery, Unknown) or delivery in ("pull", "push"):
        return None
    block, target, _ = _EXPORTS[delivery]
    name = attributes.text(block, 0, target)
    # A table may also be written PROJECT:DATASET.TABLE, and an old project's id may hold a colon of its own.
    return name if isinstance(name, Unknown) else re.sub(r":(?=\w+\.[^.]+$)", ".", name)


def _account(attributes: Attributes, delivery: Delivery | Unknown) -> str | Unknown | None:
    if isinstance(delivery, Unknown) or delivery == "pull":
        return None
    block, _, steps = _EXPORTS[delivery]
    return _or_none(attributes.reference("account", block, 0, *steps))


def _dead_letter_topic(attributes: Attributes, own: str | Unknown) -> str | Unknown | None:
    steps = ("dead_letter_policy", 0, "dead_letter_topic")
    if attributes.text(*steps) == "":
        return None
    topic = attributes.reference("topic", *steps)
    # Of two topics, it is the one that the subscription does not read.
    if isinstance(topic, Unknown) and len(topic.among) == 2 and own in topic.among:
        return next(other for other in topic.among if other != own)
    return topic
