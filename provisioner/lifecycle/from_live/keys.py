"""Turns a live topic or subscription into the keys of a spec, by reading the table of settings backwards."""

from collections.abc import Iterable
from typing import Any

from google import pubsub_v1 as pubsub

from provisioner.spec.settings import SETTINGS, Setting
from pubsub_policies import paths
from pubsub_policies.iam import PUBLIC, is_google_agent
from pubsub_policies.model import READ_BY_LABEL
from pubsub_policies.units import format_duration

Keys = dict[str, Any]

# Google or this program writes these labels, so they do not belong in a spec.
_RESERVED_LABELS = ("migration", READ_BY_LABEL)
_RESERVED_LABEL_STARTS = ("provisioner-", "goog-")


def of_topic(live: pubsub.Topic) -> Keys:
    keys = _keys(SETTINGS["topic"], pubsub.Topic.pb(live))
    if "schema" in keys:
        keys["schema"]["name"] = paths.short_id(live.schema_settings.schema)
        keys["schema"]["encoding"] = pubsub.Encoding(live.schema_settings.encoding).name.lower()
    return keys


def of_subscription(live: pubsub.Subscription) -> Keys:
    """Return a subscription's keys. A setting that is off is written too, if a spec's default would turn it on."""
    keys = _keys(SETTINGS["subscription"], pubsub.Subscription.pb(live))
    keys["ack_deadline"] = format_duration(live.ack_deadline_seconds)
    keys["ordering"] = live.enable_message_ordering
    if is_pull(keys):
        keys["exactly_once"] = live.enable_exactly_once_delivery
    if "dead_letter" in keys:
        keys["dead_letter"]["topic"] = _id_if_beside(live.dead_letter_policy.dead_letter_topic, live.name)
    if "bigquery" in keys:
        keys["bigquery"]["table"] = live.bigquery_config.table.replace(":", ".")
    if "cloud_storage" in keys and keys["cloud_storage"].setdefault("format", "text") == "avro":
        keys["cloud_storage"].setdefault("write_metadata", False)
    return keys


def is_pull(keys: Keys) -> bool:
    return not {"push", "bigquery", "cloud_storage"} & keys.keys()


def value_at(keys: Keys, dotted_key: str) -> Any:
    """Return the value of a key such as `retry.min_backoff`, or None if it is not set."""
    value: Any = keys
    for key in dotted_key.split("."):
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def users_labels(live: pubsub.Topic | pubsub.Subscription) -> dict[str, str]:
    labels = {}
    for key, value in sorted(live.labels.items()):
        if key not in _RESERVED_LABELS and not key.startswith(_RESERVED_LABEL_STARTS):
            labels[key] = value
    return labels


def listable(members: Iterable[str]) -> list[str]:
    """Leave out Google's own agents, the public, deleted accounts, and the stand-ins for a project's basic roles."""
    listed = []
    for member in sorted(members):
        if member not in PUBLIC and not member.startswith(("deleted:", "project")) and not is_google_agent(member):
            listed.append(member)
    return listed


def _id_if_beside(path: str, neighbour: str) -> str:
    if paths.project_of(path) == paths.project_of(neighbour):
        return paths.short_id(path)
    return path


def _keys(settings: tuple[Setting, ...], message: Any) -> Keys:
    keys: Keys = {}
    for setting in settings:
        value = _value(setting, message)
        if not setting.key or value is None:
            continue
        *parents, key = setting.key.split(".")
        section = keys
        for parent in parents:
            section = section.setdefault(parent, {})
        section[key] = value
    return keys


def _value(setting: Setting, message: Any) -> Any:
    """Return what a spec would write for one of the API's fields, or None for nothing."""
    *blocks, name = setting.field.split(".")
    for block in blocks:
        message = getattr(message, block)
    set_fields = {field.name: value for field, value in message.ListFields()}
    if name not in set_fields:
        return None
    value = set_fields[name]
    if setting.when:
        return setting.when
    if setting.form == "duration":
        return format_duration(value.seconds)
    if setting.form == "block":
        # Only `no_wrapper` means something just by being present. Other blocks get their values from their fields.
        return True if name == "no_wrapper" else None
    if name == "dead_letter_topic":
        return {}
    if isinstance(value, str | int):
        return value
    return sorted(value)
