"""Topics, subscriptions and grants as plain resources.

Terraform plans these in time that grows in step with their number. A module call for each table takes several times as
long, and `for_each` over the tables makes every subscription wait for every topic. An address is made from the
resource's own name, so adding a table changes no other.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from provisioner.engine.render_hcl import Block, Code, expression
from provisioner.engine.render_modules import AGENT, DELETION_POLICY, LABELS, PROJECT, labels_of
from provisioner.spec import api_fields
from provisioner.spec.grants import Needed, delivery_grants, key_grant
from provisioner.spec.migration import Migration, WantedSubscription, WantedTopic, digest

TYPES = {
    "topics": "google_pubsub_topic",
    "subscriptions": "google_pubsub_subscription",
    "schemas": "google_pubsub_schema",
}
_GRANT_TYPES = {
    "topic": "google_pubsub_topic_iam_member",
    "subscription": "google_pubsub_subscription_iam_member",
    "account": "google_service_account_iam_member",
    "table": "google_bigquery_table_iam_member",
    "bucket": "google_storage_bucket_iam_member",
    "key": "google_kms_crypto_key_iam_member",
}


def head(path: str) -> tuple[str, str, str]:
    *_, collection, name = path.split("/")
    return "resource", TYPES[collection], _label(name)


def hidden(endpoint: str) -> Code:
    """An endpoint often holds a token, which a plan would print."""
    return Code(f"sensitive({expression(endpoint)})")


def _label(name: str) -> str:
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return name if plain == name else f"{plain}_{digest(name)}"


class Resources:
    def __init__(self, migration: Migration, modules: Mapping[str, str], account_trigger: str | None) -> None:
        """`modules` names, by path, what a module makes. `account_trigger` changes when the account is made again."""
        self._migration = migration
        self._modules = modules
        self._account_trigger = account_trigger
        self._readers = defaultdict(list)
        for one in migration.all_subscriptions:
            self._readers[one.topic.path].append(one.path)

    def id_of(self, path: str) -> Code:
        """Children name a parent by its id, so that they are made again when it is."""
        return Code(f"{self._address(path)}.{'created_id' if path in self._modules else 'id'}")

    def _address(self, path: str) -> Code:
        return Code(f"module.{self._modules[path]}") if path in self._modules else Block(head(path)).address

    def topic(self, topic: WantedTopic) -> Block:
        fields = api_fields.topic(self._migration, topic)
        fields["labels"] = labels_of(self._migration, topic)
        if topic.schema:
            fields["schema_settings"]["schema"] = self.id_of(topic.schema.path)
        return self._resource(fields, [self.grant_address(key_grant(topic.kms_key, AGENT))] if topic.kms_key else [])

    def subscription(self, one: WantedSubscription) -> Block:
        fields = api_fields.subscription(self._migration, one)
        fields |= {"topic": self.id_of(one.topic.path), "labels": LABELS, "expiration_policy": {"ttl": ""}}
        # Text is the provider's default, and it reads no block back for it.
        fields.get("cloud_storage_config", {}).pop("text_config", None)
        if one.push:
            fields["push_config"]["push_endpoint"] = hidden(one.push.endpoint)
        after = [self.grant_address(grant) for grant in delivery_grants(one, AGENT)]
        if one.dead_letter:
            fields["dead_letter_policy"]["dead_letter_topic"] = self.id_of(one.dead_letter.reader.topic.path)
            after.append(self._address(one.dead_letter.reader.path))
        # As in terraform/subscription, which says why.
        ignored = [Code("retain_acked_messages"), Code("push_config[0].attributes")]
        kept = Block(("lifecycle",), {"ignore_changes": ignored})
        return self._resource(fields, after, kept)

    def _resource(self, fields: api_fields.Fields, after: Iterable[Code], *blocks: Block) -> Block:
        path = fields["name"]
        fields = {"project": PROJECT, **fields, "name": path.rpartition("/")[2], "deletion_policy": DELETION_POLICY}
        return _nested(head(path), fields | {"depends_on": list(after) or None}, *blocks)

    def grants(self, grants: Iterable[Needed]) -> Iterator[tuple[Block, list[Needed]]]:
        """Each block, with the grants that it makes."""
        groups = defaultdict(list)
        for one in grants:
            groups[self._grant_head(one)].append(one)
        for group in groups.values():
            yield self._grant(group), group

    def grant_address(self, one: Needed) -> Code:
        return Block(self._grant_head(one)).address

    def _grant_head(self, one: Needed) -> tuple[str, str, str]:
        """The account and the agent each get a block. All other members of a role share one."""
        who = {self._migration.account.member: "account", AGENT: "agent"}.get(one.member, "members")
        name = f"{one.role.rpartition('.')[2]}_{_label(one.resource.rpartition('/')[2])}_{who}"
        return "resource", _GRANT_TYPES[one.kind], name

    def _grant(self, group: list[Needed]) -> Block:
        one, account = group[0], self._migration.account
        shared = one.member not in (account.member, AGENT)
        arguments = {
            "for_each": {each.member: True for each in group} if shared else None,
            **self._granted_on(one),
            "role": one.role,
            "member": Code("each.key") if shared else one.member,
        }
        if one.role == "roles/pubsub.publisher":
            # A change that is published before its subscriptions exist is dropped.
            arguments["depends_on"] = [self._address(path) for path in self._readers[one.resource]] or None
        lifecycle = {}
        # An account that is made again keeps its email and loses its grants.
        if self._account_trigger and (one.member == account.member or one.resource == account.email):
            lifecycle["replace_triggered_by"] = [Code(self._account_trigger)]
        # The provider imports this grant without its project, and would then replace it.
        if one.kind == "subscription":
            lifecycle["ignore_changes"] = [Code("project")]
        return Block(self._grant_head(one), arguments, [Block(("lifecycle",), lifecycle)] if lifecycle else [])

    def _granted_on(self, one: Needed) -> dict[str, Any]:
        match one.kind:
            case "topic" | "subscription":
                return {"project": PROJECT, one.kind: self.id_of(one.resource)}
            case "account":
                return {"service_account_id": f"projects/-/serviceAccounts/{one.resource}"}
            case "table":
                return dict(zip(("project", "dataset_id", "table_id"), one.resource.split("."), strict=True))
            case "bucket":
                return {"bucket": one.resource}
            case "key":
                return {"crypto_key_id": one.resource}


def _nested(block_head: tuple[str, ...], fields: api_fields.Fields, *more: Block) -> Block:
    inner = {name: value for name, value in fields.items() if isinstance(value, dict)}
    arguments = {name: value for name, value in fields.items() if name not in inner}
    return Block(block_head, arguments, [*(_nested((name,), value) for name, value in inner.items()), *more])
