"""Compares a live topic or subscription with the wanted one, over every field of Google's own message.

A field is compared unless it is listed here, and one that the client library does not know is reported as such.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from google import pubsub_v1 as pubsub
from google.protobuf.duration_pb2 import Duration
from google.protobuf.message import Message
from google.protobuf.unknown_fields import UnknownFieldSet

from provisioner.formats.urls import masked
from pubsub_policies.units import format_duration

IGNORED = {
    "name": "it is how the resource was found",
    "topic": "the `orphaned` rule judges it",
    "detached": "the `missing` rule judges it",
    "state": "the `resource-state` rule judges it",
    "topic_message_retention_duration": "it repeats the topic's retention",
    "analytics_hub_subscription_info": "only Google writes it",
    "satisfies_pzs": "only Google writes it",
    "tags": "Google takes it at creation and never returns it",
    "attributes": "Google fills in a push endpoint's API version, and Terraform leaves it",
    "retain_acked_messages": "Terraform leaves it, as turning it off would discard what someone chose to keep",
}
_DEFAULT_FILE_SECONDS = 300
_WHEN_UNSET = {"expiration_policy": "Google's default of 31d", "ttl": "never"}


@dataclass(frozen=True)
class Difference:
    # The setting is named as in `retry_policy.minimum_backoff`. The two values are ready to print.
    setting: str
    live: str
    wanted: str


def differences(live: pubsub.Topic | pubsub.Subscription, wanted: Any) -> list[Difference]:
    has, wants = _in_one_form(live), _in_one_form(wanted)
    # Terraform leaves other people's labels alone, and the regions that an organisation's policy fills in.
    for key in has.labels.keys() - wants.labels.keys():
        del has.labels[key]
    if isinstance(live, pubsub.Topic) and not wants.HasField("message_storage_policy"):
        has.ClearField("message_storage_policy")
    return list(_compare(has, wants, ""))


def newer_fields(live: pubsub.Topic | pubsub.Subscription) -> set[str]:
    """Return the fields that are set and that the client library does not know, such as `Subscription.26`."""

    def within(message: Any) -> Iterator[str]:
        unknown: Any = UnknownFieldSet(message)
        for field in unknown:
            yield f"{message.DESCRIPTOR.name}.{field.field_number}"
        for field, value in message.ListFields():
            if isinstance(value, Message) and field.name not in IGNORED:
                yield from within(value)

    return set(within(type(live).pb(live)))


def _in_one_form(message: pubsub.Topic | pubsub.Subscription) -> Any:
    """Return a copy in which two ways of saying one thing are the same."""
    raw = type(message).pb(type(message)(message))
    if isinstance(message, pubsub.Topic):
        return raw
    raw.push_config.ClearField("pubsub_wrapper")
    if not raw.push_config.push_endpoint:
        raw.ClearField("push_config")
    if raw.HasField("bigquery_config"):
        raw.bigquery_config.table = raw.bigquery_config.table.replace(":", ".")
    if raw.HasField("cloud_storage_config"):
        bucket = raw.cloud_storage_config
        bucket.ClearField("text_config")
        bucket.max_duration.seconds = bucket.max_duration.seconds or _DEFAULT_FILE_SECONDS
    return raw


def _compare(live: Any, wanted: Any, prefix: str) -> Iterator[Difference]:
    for field in live.DESCRIPTOR.fields:
        if field.name in IGNORED:
            continue
        setting = prefix + field.name
        has = getattr(live, field.name)
        wants = getattr(wanted, field.name)
        if field.message_type and field.message_type.GetOptions().map_entry:
            for key in sorted({*has, *wants}):
                if has.get(key) != wants.get(key):
                    yield Difference(f"{setting}.{key}", _text(has.get(key)), _text(wants.get(key)))
        elif _is_block(live, field) and _is_block(wanted, field):
            yield from _compare(has, wants, f"{setting}.")
        elif _value(live, field) != _value(wanted, field):
            yield Difference(setting, _shown(live, field), _shown(wanted, field))


def _is_block(message: Any, field: Any) -> bool:
    value = getattr(message, field.name)
    return isinstance(value, Message) and not isinstance(value, Duration) and message.HasField(field.name)


def _value(message: Any, field: Any) -> object:
    value = getattr(message, field.name)
    if isinstance(value, Duration):
        return value.ToNanoseconds()
    if isinstance(value, Message):
        return message.HasField(field.name)
    if isinstance(value, str | bytes | int | float):
        return value
    if field.name == "allowed_persistence_regions":
        return sorted(value)
    return list(value)


def _shown(message: Any, field: Any) -> str:
    value = getattr(message, field.name)
    if isinstance(value, Message):
        return _shown_block(message, field)
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, int):
        return _shown_number(value, field)
    if not value:
        return "none"
    if isinstance(value, str | bytes | float):
        return _text(str(value))
    if field.message_type:
        # A transform's code is not shown, since it may hold a secret.
        return f"a list of {len(value)}"
    return ", ".join(map(str, value))


def _shown_block(message: Any, field: Any) -> str:
    if not message.HasField(field.name):
        return _WHEN_UNSET.get(field.name, "none")
    block = getattr(message, field.name)
    if isinstance(block, Duration):
        if block.nanos:
            return f"{block.ToNanoseconds() / 1e9}s"
        return format_duration(block.seconds)
    parts = []
    for inner, _ in block.ListFields():
        if inner.name not in IGNORED:
            parts.append(f"{inner.name}: {_shown(block, inner)}")
    if field.name == "expiration_policy" and not parts:
        return "never"
    return "{" + ", ".join(parts) + "}"


def _shown_number(number: int, field: Any) -> str:
    if field.enum_type and number in field.enum_type.values_by_number:
        return str(field.enum_type.values_by_number[number].name)
    if field.name.endswith("_seconds"):
        return format_duration(number)
    return str(number)


def _text(value: str | None) -> str:
    if value is None:
        return "none"
    return f'"{masked(value)}"'
