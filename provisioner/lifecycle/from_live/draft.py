"""Drafts the spec of a live stream, and proves it against what is live before anything is written.

The proof is a round trip: the draft is loaded as any spec is, and the verifier compares every field of Google's
messages with it. So a setting that no spec can express is named, even if this code has never heard of it.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from google import pubsub_v1 as pubsub
from pydantic import ValidationError

from provisioner.cloud import desired
from provisioner.errors import Refused
from provisioner.formats.yamlfile import Place
from provisioner.lifecycle.from_live import keys as live_keys
from provisioner.lifecycle.from_live import subscriptions
from provisioner.lifecycle.from_live.keys import Keys
from provisioner.lifecycle.from_live.reading import FoundStream
from provisioner.lifecycle.from_live.subscriptions import SubscriptionGroup
from provisioner.spec.conflicts import conflicts
from provisioner.spec.fields import composed
from provisioner.spec.migration import Migration
from provisioner.spec.resolve import resolve
from provisioner.spec.sections import Spec
from provisioner.verify.checks.settings import differences, newer_fields
from pubsub_policies import paths
from pubsub_policies.roles import PUBLISHER, SUBSCRIBER

# `adopt` adds our labels, and stops a subscription from expiring. It changes nothing else.
_ADOPT_CHANGES = re.compile(r"labels\.(migration|read-by)$|expiration_policy")


@dataclass
class SpecDraft:
    data: Keys
    migration: Migration
    groups: dict[str, SubscriptionGroup]
    # The spec names these files, such as its schema's. Each is held as text, under its name.
    files: dict[str, str]
    # Each subscription or topic that the spec does not hold has the reason here, under its path.
    left_out: dict[str, str] = field(default_factory=dict)


def draft(found: FoundStream, path: Path, head: Keys) -> SpecDraft:
    """`head` holds the keys that the user chose, such as `project`. A subscription that does not fit is left out."""
    left_out: dict[str, str] = {}
    while True:
        groups = subscriptions.group(found, left_out)
        if not groups:
            raise Refused(_nothing_to_write(found, left_out))
        data, files = _compose(found, path, head, groups)
        migration, problems = _load(path, data, files)
        if migration is not None and not problems:
            problems = list(_differences(found, groups, migration))
            if not problems:
                left_out |= _unread_topics(found, migration)
                return SpecDraft(data, migration, groups, files, left_out)

        for place, problem in problems:
            if place[0] != "subscriptions" or len(place) == 1:
                raise Refused(f"No spec can describe {paths.short_id(found.start)}: {problem}. Nothing was written.")
            for live in groups[str(place[1])].by_table.values():
                left_out.setdefault(live.name, problem)


def _nothing_to_write(found: FoundStream, left_out: dict[str, str]) -> str:
    name = paths.short_id(found.start)
    if not left_out:
        message = f"{name} has no subscription in project {found.project.id}, and a spec needs one."
        if found.elsewhere:
            message += f" For {found.elsewhere[0]}, add --project {paths.project_id_of(found.elsewhere[0])}."
        return f"{message} Nothing was written."
    reasons = "".join(f"\n  {paths.short_id(path)}: {reason}" for path, reason in left_out.items())
    return f"No spec can describe any subscription of {name}, so nothing was written:{reasons}"


def _unread_topics(found: FoundStream, migration: Migration) -> dict[str, str]:
    in_spec = {topic.path for topic in migration.topics}
    reason = "the spec has no subscription for it"
    return {topic.name: reason for topic in found.topics.values() if topic.name not in in_spec}


def _compose(
    found: FoundStream, path: Path, head: Keys, groups: dict[str, SubscriptionGroup]
) -> tuple[Keys, dict[str, str]]:
    read = set()
    for group in groups.values():
        read |= set(group.by_table)
    topics = [topic for table, topic in found.topics.items() if table in read]
    tables = [table for table in found.topics if table and table in read]

    data = dict(head)
    files: dict[str, str] = {}
    if tables:
        data["tables"] = tables
    if found.subscribes_only:
        data["topic"] = {"existing": found.start}
    else:
        if publishers := _on_every_topic(found, topics, PUBLISHER):
            data["publishers"] = publishers
        data["topic"] = _topic_section(found, topics)
        if "schema" in data["topic"]:
            files = _add_schema(found, topics[0], path, data["topic"]["schema"])
        # A stream's region must be one in which its changes may be stored.
        regions = data["topic"].get("storage_regions")
        if regions and data["region"] not in regions:
            data["region"] = regions[0]
    data["subscriptions"] = {key: subscriptions.section(alike, tables) for key, alike in groups.items()}
    return data, files


def _topic_section(found: FoundStream, topics: list[pubsub.Topic]) -> Keys:
    """One section describes every table's topic. The round trip names any topic whose settings differ."""
    section = {"name": paths.short_id(found.start), **live_keys.of_topic(topics[0])}
    labels = live_keys.users_labels(topics[0])
    for topic in topics[1:]:
        labels = {key: value for key, value in labels.items() if topic.labels.get(key) == value}
    if labels:
        section["labels"] = labels
    if subscribers := _on_every_topic(found, topics, SUBSCRIBER):
        section["subscribers"] = subscribers
    return section


def _on_every_topic(found: FoundStream, topics: list[pubsub.Topic], role: str) -> list[str]:
    """A spec grants a role on all its topics, so listing a member who has it on only some would widen their access."""
    members = set.intersection(*(set(found.holders("topic", topic.name, role)) for topic in topics))
    return live_keys.listable(members)


def _add_schema(found: FoundStream, topic: pubsub.Topic, path: Path, section: Keys) -> dict[str, str]:
    name = paths.short_id(topic.name)
    schema = None
    if topic.schema_settings.schema.startswith("projects/"):
        schema = found.project.schema(topic.schema_settings.schema)
    if schema is None:
        raise Refused(f"No spec can describe {name}: its schema was deleted. Nothing was written.")
    # A spec's schema file is read as text, so `adopt` would commit such a definition again as a new revision.
    if "\r" in schema.definition or schema.definition != composed(schema.definition):
        raise Refused(
            f"No spec can describe {name} unchanged: its schema's definition has Windows line ends, or accents as "
            "separate characters. Commit a revision without them. Nothing was written."
        )
    if schema.type_ == pubsub.Schema.Type.AVRO:
        section.update(type="avro", file=f"{path.stem}.avsc")
    else:
        section.update(type="protobuf", file=f"{path.stem}.proto")
    return {section["file"]: schema.definition}


def _load(path: Path, data: Keys, files: dict[str, str]) -> tuple[Migration | None, list[tuple[Place, str]]]:
    migration = None
    try:
        spec = Spec.model_validate(data)
    except ValidationError as error:
        problems = [(problem["loc"], problem["msg"].removeprefix("Value error, ")) for problem in error.errors()]
    else:
        migration = resolve(path, spec, "".join(files.values()), None)
        problems = list(conflicts(migration))
    return migration, [(place, f"for `{_dotted(place)}`, {text}") for place, text in problems]


def _dotted(place: Place) -> str:
    if place[0] == "subscriptions" and len(place) > 2:
        place = place[2:]
    return ".".join(str(part) for part in place)


def _differences(
    found: FoundStream, groups: dict[str, SubscriptionGroup], migration: Migration
) -> Iterator[tuple[Place, str]]:
    for topic in migration.topics:
        if topic.managed:
            for problem in _cannot_express(found.topics[topic.table], desired.topic(migration, topic)):
                yield ("topic",), f"on topic {topic.name}, {problem}"
    for wanted in migration.subscriptions:
        live = groups[wanted.key].by_table[wanted.table]
        if live.detached:
            yield ("subscriptions", wanted.key), "it is detached from its topic, so it gets no changes"
        for problem in _cannot_express(live, desired.subscription(migration, wanted)):
            yield ("subscriptions", wanted.key), problem


def _cannot_express(live: Any, wanted: Any) -> Iterator[str]:
    for difference in differences(live, wanted):
        if not _ADOPT_CHANGES.match(difference.setting):
            yield f"{difference.setting} is {difference.live}, which the spec would change to {difference.wanted}"
    for name in sorted(newer_fields(live)):
        yield f"it has a setting that this release does not know (field {name})"
