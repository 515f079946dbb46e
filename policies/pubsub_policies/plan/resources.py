"""Reads one side of a topic, subscription, schema or account into the model."""

import re
from collections.abc import Mapping

from ..model import DEFAULT_EXPIRY, DEFAULT_RETENTION, UNKNOWN, Account, Delivery, Schema, Subscription, Topic, Unknown
from .attributes import Attributes
from .changes import Step, Values
from .resolve import DEAD_LETTER_TOPIC

# Each kind of delivery but pull has a block, an attribute for where it delivers, and one for the account it acts as.
_DELIVERIES: dict[Delivery, tuple[str, str, tuple[Step, ...]]] = {
    "push": ("push_config", "push_endpoint", ("oidc_token", 0, "service_account_email")),
    "bigquery": ("bigquery_config", "table", ("service_account_email",)),
    "cloud_storage": ("cloud_storage_config", "bucket", ("service_account_email",)),
}


def read_account(attributes: Attributes) -> Account:
    return Account(path=attributes.own_path("account"), **attributes.origin)


def read_schema(attributes: Attributes) -> Schema:
    return Schema(
        path=attributes.own_path("schema"),
        type=attributes.text("type"),
        definition=attributes.text("definition"),
        **attributes.origin,
    )


def read_topic(attributes: Attributes) -> Topic:
    schema = attributes.text("schema_settings", 0, "schema")
    if isinstance(schema, Unknown):
        schema = attributes.resolve("schema", "schema_settings", 0, "schema")
    return Topic(
        path=attributes.own_path("topic"),
        retention=retention_of(attributes, default=0),
        labels=_labels(attributes.values),
        schema=_none_if_empty(schema),
        kms_key=_none_if_empty(attributes.text("kms_key_name")),
        transforms=_has_transforms(attributes.values),
        arguments=attributes.arguments,
        **attributes.origin,
    )


def read_subscription(attributes: Attributes) -> Subscription:
    topic = attributes.reference("topic", "topic")
    exactly_once = attributes.flag("enable_exactly_once_delivery")
    delivery = _delivery(attributes.values)
    return Subscription(
        path=attributes.own_path("subscription"),
        topic=topic,
        delivery=delivery,
        ordering=attributes.flag("enable_message_ordering"),
        exactly_once=exactly_once,
        ack_deadline=_ack_deadline(attributes, exactly_once),
        retention=retention_of(attributes, default=DEFAULT_RETENTION),
        expiry=_expiry(attributes),
        dead_letter_topic=_dead_letter_topic(attributes),
        labels=_labels(attributes.values),
        retain_acked=attributes.flag("retain_acked_messages"),
        transforms=_has_transforms(attributes.values),
        destination=_destination(attributes, delivery),
        account=_account(attributes, delivery),
        arguments=attributes.arguments,
        **attributes.origin,
    )


def _none_if_empty(text: str | Unknown) -> str | Unknown | None:
    if text == "":
        return None
    return text


def retention_of(attributes: Attributes, default: int) -> int | Unknown:
    retention = attributes.number("message_retention_duration")
    if retention is None:
        return default
    return retention


def _expiry(attributes: Attributes) -> int | Unknown | None:
    if attributes.values.get("expiration_policy") in (None, []) or attributes.is_unset("expiration_policy"):
        return DEFAULT_EXPIRY
    return attributes.number("expiration_policy", 0, "ttl")


def _labels(values: Values) -> Mapping[str, str | Unknown] | Unknown:
    if isinstance(values.get("labels"), Unknown):
        return UNKNOWN
    # The provider's default labels are only in `effective_labels`.
    labels: dict[str, str | Unknown] = dict(values.known.get("effective_labels") or {})
    labels.update(values.known.get("labels") or {})
    for key, unknown in (values.unknown.get("labels") or {}).items():
        if unknown:
            labels[key] = UNKNOWN
    return labels


def _has_transforms(values: Values) -> bool:
    transforms = values.get("message_transforms")
    if transforms is UNKNOWN:
        return True
    if not transforms:
        return False
    return any(not transform.get("disabled") for transform in transforms)


def _ack_deadline(attributes: Attributes, exactly_once: bool | Unknown) -> int | Unknown:
    deadline = attributes.number("ack_deadline_seconds")
    if deadline is not None and not attributes.is_unset("ack_deadline_seconds"):
        return deadline
    # Google's default depends on whether delivery is exactly-once.
    if isinstance(exactly_once, Unknown):
        return exactly_once
    if exactly_once:
        return 60
    return 10


def _delivery(values: Values) -> Delivery | Unknown:
    found: Delivery | Unknown = "pull"
    for delivery, (block, target, _) in _DELIVERIES.items():
        if values.get(block) is UNKNOWN:
            found = UNKNOWN
        elif values.get(block, 0, target) not in (None, ""):
            return delivery
    return found


def _destination(attributes: Attributes, delivery: Delivery | Unknown) -> str | Unknown | None:
    if isinstance(delivery, Unknown) or delivery in ("pull", "push"):
        return None
    block, target, _ = _DELIVERIES[delivery]
    name = attributes.text(block, 0, target)
    if isinstance(name, Unknown):
        return name
    # A table may also be written PROJECT:DATASET.TABLE, and an old project's id may hold a colon of its own.
    return re.sub(r":(?=\w+\.[^.]+$)", ".", name)


def _account(attributes: Attributes, delivery: Delivery | Unknown) -> str | Unknown | None:
    if isinstance(delivery, Unknown) or delivery == "pull":
        return None
    block, _, steps = _DELIVERIES[delivery]
    return _none_if_empty(attributes.reference("account", block, 0, *steps))


def _dead_letter_topic(attributes: Attributes) -> str | Unknown | None:
    name = attributes.text(*DEAD_LETTER_TOPIC)
    if isinstance(name, Unknown):
        return attributes.index.resolver.dead_letter_topic(attributes.instance, attributes.values)
    if not name:
        return None
    return attributes.reference("topic", *DEAD_LETTER_TOPIC)
