"""A migration's parts as calls of the modules in terraform/. Their names are addresses in users' state."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from provisioner.engine.alerts import variables
from provisioner.engine.render_hcl import Block, Code, expression
from provisioner.spec.migration import SIDE_LABEL, Migration, WantedSubscription, WantedTopic

# Ends the display name of each account that we create. `destroy` deletes no other.
OUR_ACCOUNT = "(made by pubsub-provisioner)"

PROJECT = Code("local.project")
LABELS = Code("local.labels")
AGENT = Code("local.service_agent")
DELETION_POLICY = Code("var.deletion_policy")

# Keys of a spec's subscription that reach the module in another form. Any other is a variable of the same name.
_TRANSLATED = {"name", "tables", "ack_deadline", "retention", "drain", "dead_letter"}


def module_names(migration: Migration) -> dict[str, str]:
    """By path, for each topic and subscription that a module makes: all but those of single tables."""
    names = {topic.path: "topic" for topic in migration.topics if not topic.table}
    if migration.side_topic:
        names[migration.side_topic.path] = "side_topic"
    names |= {one.topic.path: f"topic_{one.key}" for one in migration.dead_letter_readers}
    return names | {one.path: f"subscription_{one.key}" for one in migration.all_subscriptions if not one.table}


def calls(migration: Migration) -> Iterator[Block]:
    names = module_names(migration)
    subscriptions = [one for one in migration.all_subscriptions if one.path in names]
    readers = defaultdict(list)
    for one in subscriptions:
        readers[one.topic.path].append(Code(f"module.{names[one.path]}.created_id"))
    for topic in migration.all_topics:
        if topic.path in names:
            yield _call(names[topic.path], "topic", _topic(migration, topic, readers[topic.path]))
    for one in subscriptions:
        yield _call(names[one.path], "subscription", _subscription(migration, one, names))


def account(migration: Migration) -> Block:
    email = migration.account.email
    arguments = {
        "account": email.partition("@")[0] if migration.account.managed else email,
        "display_name": f"CDC {migration.name[:60]} {OUR_ACCOUNT}",
        "description": migration.spec.description or None,
        "impersonators": migration.spec.impersonators or None,
    }
    return _call("account", "service-account", arguments)


def alerts(migration: Migration) -> Iterator[Block]:
    if migration.spec.alerts is not None:
        yield _call("alerts", "alerts", variables(migration))


def labels_of(migration: Migration, topic: WantedTopic) -> Code:
    return Code(f"merge({LABELS}, {expression(SIDE_LABEL)})") if topic == migration.side_topic else LABELS


def _call(name: str, module: str, arguments: dict[str, Any]) -> Block:
    return Block(("module", name), {"source": f"./modules/{module}", "project": PROJECT, **arguments})


def _common(needs_agent: bool) -> dict[str, Any]:
    return {
        "account_ids": Code("local.account_ids"),
        "deletion_policy": DELETION_POLICY,
        "service_agent": AGENT if needs_agent else None,
    }


def _topic(migration: Migration, topic: WantedTopic, readers: list[Code]) -> dict[str, Any]:
    schema = topic.schema
    return {
        "name": topic.name,
        "labels": labels_of(migration, topic),
        "publishers": [migration.account.member] if topic in migration.published_topics else None,
        "retention_seconds": topic.retention,
        "storage_regions": topic.storage_regions,
        "enforce_in_transit": topic.enforce_in_transit or None,
        "kms_key": topic.kms_key,
        "schema": schema and {key: value for key, value in vars(schema).items() if key != "path"},
        "subscriptions": readers or None,
        **_common(needs_agent=bool(topic.kms_key)),
    }


def _subscription(migration: Migration, one: WantedSubscription, names: dict[str, str]) -> dict[str, Any]:
    arguments = {
        "name": one.name,
        "topic_id": Code(f"module.{names[one.topic.path]}.created_id"),
        "labels": LABELS,
        "ack_deadline_seconds": one.ack_deadline,
        "retention_seconds": one.retention,
        "editors": [migration.account.member] if one.drain else None,
    }
    for key, written in one.written:
        value = getattr(one, key, written)
        if key not in _TRANSLATED and value != "":
            arguments[key] = value.model_dump(exclude_none=True) if isinstance(value, BaseModel) else value
    if one.dead_letter:
        topic = f"module.{names[one.dead_letter.reader.topic.path]}"
        arguments["dead_letter"] = {"topic": Code(f"{topic}.path"), "max_attempts": one.dead_letter.max_attempts}
        arguments["dead_letter_topic_id"] = Code(f"{topic}.created_id")
    return arguments | _common(needs_agent=bool(one.dead_letter) or one.delivery != "pull")
