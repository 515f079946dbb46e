"""Writes a migration's parts as calls of the modules in terraform/. A call's name is an address in users' state."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from provisioner.engine.render_hcl import Block, Code, expression
from provisioner.spec.account_names import display_name
from provisioner.spec.migration import Migration, WantedSubscription, WantedTopic

PROJECT = Code("local.project")
AGENT = Code("local.service_agent")
DELETION_POLICY = Code("var.deletion_policy")


@cache
def module_files() -> dict[str, str]:
    """Return the text of every module's files, by their paths in a root."""
    package = Path(__file__).parent.parent
    # The wheel carries a copy of the modules inside the package. In a checkout they are next to it.
    source = package / "terraform"
    if not source.is_dir():
        source = package.with_name("terraform")
    files = sorted([*source.glob("*/*.tf"), *source.glob("*/*.yaml")])
    return {f"modules/{file.parent.name}/{file.name}": file.read_text(encoding="utf-8") for file in files}


def module_names(migration: Migration) -> dict[str, str]:
    """Name the call that makes each topic and subscription, by path. Those of single tables have no call."""
    names = {}
    for topic in migration.topics:
        if topic.managed and not topic.table:
            names[topic.path] = "topic"
    if migration.side_topic:
        names[migration.side_topic.path] = "side_topic"
    for reader in migration.dead_letter_readers:
        names[reader.topic.path] = f"topic_{reader.key}"
    for subscription in migration.all_subscriptions:
        if not subscription.table:
            names[subscription.path] = f"subscription_{subscription.key}"
    return names


def call(name: str, module: str, arguments: dict[str, Any]) -> Block:
    return Block(("module", name), {"source": f"./modules/{module}", "project": PROJECT, **arguments})


def calls(migration: Migration, names: dict[str, str]) -> Iterator[Block]:
    subscriptions = [subscription for subscription in migration.all_subscriptions if subscription.path in names]
    readers = defaultdict(list)
    for subscription in subscriptions:
        readers[subscription.topic.path].append(Code(f"module.{names[subscription.path]}.created_id"))
    for topic in migration.all_topics:
        if topic.path in names:
            yield call(names[topic.path], "topic", _topic(migration, topic, readers[topic.path]))
    for subscription in subscriptions:
        yield call(names[subscription.path], "subscription", _subscription(migration, subscription, names))


def account(migration: Migration) -> Block:
    # The module creates an account that it is given by id, and only uses one that it is given by email.
    chosen = migration.account.email
    if migration.account.managed:
        chosen = chosen.partition("@")[0]
    arguments = {
        "account": chosen,
        "display_name": display_name(migration.name),
        "description": migration.spec.description or None,
        "impersonators": migration.spec.impersonators or None,
    }
    return call("account", "service-account", arguments)


def labels_of(migration: Migration, resource: WantedTopic | WantedSubscription) -> Code:
    own = dict(sorted(migration.labels_of(resource).items() - migration.labels.items()))
    if own:
        return Code(f"merge(local.labels, {expression(own)})")
    return Code("local.labels")


def _topic(migration: Migration, topic: WantedTopic, readers: list[Code]) -> dict[str, Any]:
    arguments: dict[str, Any] = {"name": topic.name, "labels": labels_of(migration, topic)}
    if topic in migration.published_topics:
        arguments["publishers"] = migration.publishers
    if topic in migration.topics:
        arguments["subscribers"] = migration.topic_subscribers or None
    arguments["retention_seconds"] = topic.retention
    arguments["storage_regions"] = topic.storage_regions
    arguments["enforce_in_transit"] = topic.enforce_in_transit or None
    arguments["kms_key"] = topic.kms_key
    if schema := topic.schema:
        arguments["schema"] = {
            "name": schema.name,
            "type": schema.type,
            "encoding": schema.encoding,
            "definition": schema.definition,
        }
    arguments["subscriptions"] = readers or None
    return arguments | _common(needs_agent=bool(topic.kms_key))


def _subscription(migration: Migration, subscription: WantedSubscription, names: dict[str, str]) -> dict[str, Any]:
    arguments: dict[str, Any] = {
        "name": subscription.name,
        "topic_id": _topic_output(subscription.topic.path, "created_id", names),
        "labels": labels_of(migration, subscription),
        "ack_deadline_seconds": subscription.ack_deadline,
        "retention_seconds": subscription.retention,
        "ordering": subscription.ordering,
        "exactly_once": subscription.exactly_once,
        "filter": subscription.filter or None,
        "consumers": subscription.consumers,
    }
    if subscription.drain:
        arguments["editors"] = [migration.account.member]
    # The module's variables of these names have the same fields as the spec's sections.
    for key in ("retry", "push", "bigquery", "cloud_storage"):
        if section := getattr(subscription, key):
            arguments[key] = section.model_dump(exclude_none=True)
    if dead_letter := subscription.dead_letter:
        topic = _topic_output(dead_letter.topic_path, "path", names)
        arguments["dead_letter"] = {"topic": topic, "max_attempts": dead_letter.max_attempts}
        arguments["dead_letter_topic_id"] = _topic_output(dead_letter.topic_path, "created_id", names)
    return arguments | _common(needs_agent=subscription.needs_service_agent)


def _topic_output(path: str, output: str, names: dict[str, str]) -> str:
    """No module makes someone else's topic, so its path stands in for any output."""
    if path in names:
        return Code(f"module.{names[path]}.{output}")
    return path


def _common(needs_agent: bool) -> dict[str, Any]:
    arguments = {"account_ids": Code("local.account_ids"), "deletion_policy": DELETION_POLICY}
    if needs_agent:
        arguments["service_agent"] = AGENT
    return arguments
