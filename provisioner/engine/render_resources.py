"""Writes a migration's parts as plain resources, from the table of settings and the list of grants.

An address is made from the resource's own name, so adding a table changes no other address.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from provisioner.engine.render_hcl import Block, Code, expression
from provisioner.engine.render_modules import AGENT, DELETION_POLICY, PROJECT, labels_of
from provisioner.spec import api_fields
from provisioner.spec.grants import Needed, delivery_grants, key_grant
from provisioner.spec.migration import Migration, WantedSchema, WantedSubscription, WantedTopic, digest
from pubsub_policies import paths

ACCOUNT = Block(("resource", "google_service_account", "stream"))

_GRANT_TYPES = {
    "topic": "google_pubsub_topic_iam_member",
    "subscription": "google_pubsub_subscription_iam_member",
    "account": "google_service_account_iam_member",
    "table": "google_bigquery_table_iam_member",
    "bucket": "google_storage_bucket_iam_member",
    "key": "google_kms_crypto_key_iam_member",
}
_SCHEMA_TYPES = {"avro": "AVRO", "protobuf": "PROTOCOL_BUFFER"}


@dataclass(frozen=True)
class GrantBlock:
    """One block gives one role on one resource. With `for_each`, it gives it to several members."""

    block: Block
    grants: list[Needed]


def head(path: str) -> tuple[str, str, str]:
    return "resource", f"google_pubsub_{paths.kind_of(path)}", _label(paths.short_id(path))


def hidden(endpoint: str) -> Code:
    """An endpoint often holds a token, which a plan would otherwise print."""
    return Code(f"sensitive({expression(endpoint)})")


def _label(name: str) -> str:
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if plain == name:
        return name
    return f"{plain}_{digest(name)}"


class Resources:
    def __init__(self, migration: Migration, modules: Mapping[str, str], account_trigger: str | None) -> None:
        """`modules` names, by path, what a module makes. `account_trigger` changes when the account is re-created."""
        self._migration = migration
        self._modules = modules
        self._account_trigger = account_trigger
        self._others_topics = {topic.path for topic in migration.topics if not topic.managed}
        for subscription in migration.one_for_each_key:
            if subscription.dead_letter and not subscription.dead_letter.reader:
                self._others_topics.add(subscription.dead_letter.topic_path)
        self._readers = defaultdict(list)
        for subscription in migration.all_subscriptions:
            self._readers[subscription.topic.path].append(subscription.path)

    def id_of(self, path: str) -> str:
        """Children name a parent by its id, so that they are re-created with it."""
        if path in self._others_topics:
            return path
        if path in self._modules:
            return Code(f"{self._address(path)}.created_id")
        return Code(f"{self._address(path)}.id")

    def _address(self, path: str) -> Code:
        if path in self._modules:
            return Code(f"module.{self._modules[path]}")
        return Block(head(path)).address

    def account(self) -> Block:
        migration = self._migration
        arguments = {
            "project": PROJECT,
            "account_id": migration.account.email.partition("@")[0],
            "display_name": f"CDC {migration.name[:60]}",
            "description": migration.spec.description or None,
        }
        return Block(ACCOUNT.head, arguments, [Block(("lifecycle",), {"ignore_changes": [Code("display_name")]})])

    def schema(self, schema: WantedSchema) -> Block:
        arguments = {
            "project": PROJECT,
            "name": schema.name,
            "type": _SCHEMA_TYPES[schema.type],
            "definition": schema.definition,
        }
        comment = "A topic whose schema is deleted refuses every publish, so the topic must move to a new one first."
        return Block(head(schema.path), arguments, [Block(("lifecycle",), {"create_before_destroy": True})], comment)

    def topic(self, topic: WantedTopic) -> Block:
        fields = api_fields.topic(self._migration, topic)
        fields["labels"] = labels_of(self._migration, topic)
        if topic.schema:
            fields["schema_settings"]["schema"] = self.id_of(topic.schema.path)
        waits_for = []
        if topic.kms_key:
            waits_for.append(self._grant_address(key_grant(topic.kms_key, AGENT)))
        return _resource(fields, waits_for)

    def subscription(self, subscription: WantedSubscription) -> Block:
        fields = api_fields.subscription(self._migration, subscription)
        fields["topic"] = self.id_of(subscription.topic.path)
        fields["labels"] = labels_of(self._migration, subscription)
        fields["expiration_policy"] = {"ttl": ""}
        if subscription.cloud_storage:
            # Text is the provider's default, and it reads no block back for it.
            fields["cloud_storage_config"].pop("text_config", None)
        if push := subscription.push:
            fields["push_config"]["push_endpoint"] = hidden(push.endpoint)
            if push.unwrap:
                # The provider requires this attribute even when it is off.
                fields["push_config"]["no_wrapper"]["write_metadata"] = push.write_metadata
        waits_for = [self._grant_address(grant) for grant in delivery_grants(subscription, AGENT)]
        if dead_letter := subscription.dead_letter:
            fields["dead_letter_policy"]["dead_letter_topic"] = self.id_of(dead_letter.topic_path)
            if dead_letter.reader:
                waits_for.append(self._address(dead_letter.reader.path))
        # terraform/subscription/main.tf gives the reason for each of these.
        ignored = [Code("retain_acked_messages"), Code("push_config[0].attributes")]
        return _resource(fields, waits_for, Block(("lifecycle",), {"ignore_changes": ignored}))

    def grants(self, grants: Iterable[Needed]) -> list[GrantBlock]:
        groups = defaultdict(list)
        for grant in grants:
            groups[self._grant_head(grant)].append(grant)
        return [GrantBlock(self._grant(group), group) for group in groups.values()]

    def _grant_address(self, grant: Needed) -> Code:
        return Block(self._grant_head(grant)).address

    def _grant_head(self, grant: Needed) -> tuple[str, str, str]:
        """The account and the agent each get a block. All other members of a role share one."""
        who = {self._migration.account.member: "account", AGENT: "agent"}.get(grant.member, "members")
        role = grant.role.rpartition(".")[2]
        resource = _label(grant.resource.rpartition("/")[2])
        if grant.resource in self._others_topics:
            # A topic in another project may have the same id as one of ours.
            resource = _label(grant.resource)
        return "resource", _GRANT_TYPES[grant.kind], f"{role}_{resource}_{who}"

    def _grant(self, group: list[Needed]) -> Block:
        grant = group[0]
        account = self._migration.account
        arguments: dict[str, Any] = {"for_each": None, **self._granted_on(grant), "role": grant.role}
        if grant.member in (account.member, AGENT):
            arguments["member"] = grant.member
        else:
            arguments["for_each"] = {granted.member: True for granted in group}
            arguments["member"] = Code("each.key")
        if grant.role == "roles/pubsub.publisher":
            # A change that is published before its subscriptions exist is dropped.
            arguments["depends_on"] = [self._address(path) for path in self._readers[grant.resource]] or None

        lifecycle = {}
        # A re-created account keeps its email and loses its grants.
        if self._account_trigger and (grant.member == account.member or grant.resource == account.email):
            lifecycle["replace_triggered_by"] = [Code(self._account_trigger)]
        # The provider imports this grant without its project, and would then replace it.
        if grant.kind == "subscription":
            lifecycle["ignore_changes"] = [Code("project")]
        if lifecycle:
            return Block(self._grant_head(grant), arguments, [Block(("lifecycle",), lifecycle)])
        return Block(self._grant_head(grant), arguments)

    def _granted_on(self, grant: Needed) -> dict[str, Any]:
        match grant.kind:
            case "topic" if grant.resource in self._others_topics:
                # The provider takes the project from the path.
                return {"topic": grant.resource}
            case "topic" | "subscription":
                return {"project": PROJECT, grant.kind: self.id_of(grant.resource)}
            case "account":
                return {"service_account_id": paths.account(grant.resource)}
            case "table":
                project, dataset, table = grant.resource.split(".")
                return {"project": project, "dataset_id": dataset, "table_id": table}
            case "bucket":
                return {"bucket": grant.resource}
            case "key":
                return {"crypto_key_id": grant.resource}


def _resource(fields: api_fields.Fields, waits_for: list[Code], *blocks: Block) -> Block:
    path = fields["name"]
    arguments = {
        "project": PROJECT,
        **fields,
        "name": paths.short_id(path),
        "deletion_policy": DELETION_POLICY,
        "depends_on": waits_for or None,
    }
    return _nested(head(path), arguments, *blocks)


def _nested(block_head: tuple[str, ...], fields: api_fields.Fields, *more: Block) -> Block:
    """The provider takes each of the API's nested messages as a block."""
    arguments = {}
    blocks = []
    for name, value in fields.items():
        if isinstance(value, dict):
            blocks.append(_nested((name,), value))
        else:
            arguments[name] = value
    return Block(block_head, arguments, [*blocks, *more])
