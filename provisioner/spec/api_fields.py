"""Turns a wanted topic or subscription into the fields of Pub/Sub's API, by the table of settings."""

from typing import Any

from provisioner.spec.migration import Migration, WantedSubscription, WantedTopic
from provisioner.spec.settings import SETTINGS, Setting

Fields = dict[str, Any]


def topic(migration: Migration, wanted: WantedTopic) -> Fields:
    return {"name": wanted.path, "labels": migration.labels_of(wanted), **_fields(SETTINGS["topic"], wanted)}


def subscription(migration: Migration, wanted: WantedSubscription) -> Fields:
    return {
        "name": wanted.path,
        "topic": wanted.topic.path,
        "labels": migration.labels_of(wanted),
        # A policy with no ttl means that it never expires. Without a policy, it expires after 31 idle days.
        "expiration_policy": {},
        **_fields(SETTINGS["subscription"], wanted),
    }


def _fields(settings: tuple[Setting, ...], wanted: WantedTopic | WantedSubscription) -> Fields:
    """Leave out whatever is unset or off, as Google does when it answers."""
    blocks: dict[str, Fields] = {"": {}}
    for setting in settings:
        parent, _, name = setting.field.rpartition(".")
        if not setting.key or parent not in blocks:
            continue
        value = _value(setting, wanted)
        if setting.form == "duration" and value is not None:
            blocks[parent][name] = f"{value}s"
        elif setting.form == "block" and value:
            blocks[parent][name] = blocks[setting.field] = {}
        elif value:
            blocks[parent][name] = value
    return blocks[""]


def _value(setting: Setting, wanted: WantedTopic | WantedSubscription) -> Any:
    value: Any = wanted
    for attribute in (setting.attribute or setting.key).split("."):
        value = getattr(value, attribute)
    if setting.when:
        return value == setting.when
    if isinstance(value, tuple):
        return list(value)
    return value
