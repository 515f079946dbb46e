"""A whole stream as plain resources, with a variable for whatever differs between two copies of it.

The modules in terraform/ are not used, because their `terraform_data` cannot be imported: a first plan would create it.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from provisioner.engine import render, render_modules
from provisioner.engine.render_hcl import Block, Code, escaped
from provisioner.engine.render_modules import AGENT, PROJECT
from provisioner.engine.render_resources import Resources, head, hidden
from provisioner.spec import Migration
from provisioner.spec.grants import Needed, needed_grants
from provisioner.spec.migration import WantedSchema, WantedSubscription, digest

ACCOUNT = Block(("resource", "google_service_account", "stream"))

_NAME_PREFIX = Block(
    ("variable", "name_prefix"),
    {
        "description": "Goes before every name, so that two copies fit in one project.",
        "type": Code("string"),
        "default": "",
    },
    [
        Block(
            ("validation",),
            {
                "condition": Code('can(regex("^([a-z][a-z0-9-]*)?$", var.name_prefix))'),
                "error_message": "Use a-z, 0-9 and -, with a letter first.",
            },
        )
    ],
)


class Module:
    def __init__(self, migration: Migration) -> None:
        self.migration = migration
        self.variables = [render.PROJECT, _NAME_PREFIX, render.DELETION_POLICY]
        # The spec's value of each variable that has no default.
        self.required: dict[str, Any] = {"project": migration.project}
        # An argument's name and its value in the spec, to the expression that stands for it.
        self._expressions: dict[tuple[str, str], Code] = {}
        trigger = f"{ACCOUNT.address}.unique_id" if migration.account.managed else None
        self._resources = Resources(migration, {}, trigger)
        # Each block, with the grants that it makes.
        self.grants = list(self._resources.grants(needed_grants(migration, AGENT)))
        self._declare_names()
        email = self._declare_account()
        for one in migration.subscriptions:
            self._declare_destination(one)
        self.main = [self._with_variables(block) for block in self._blocks()]
        self.outputs = list(self._outputs(email))

    def _blocks(self) -> Iterator[Block]:
        migration = self.migration
        labels = self._variable("labels", "Set on every topic and subscription.", "map(string)", migration.spec.labels)
        own = _prefixed(migration.labels["migration"])
        yield from render.project_blocks(migration, labels=Code(f"merge({labels}, {{ migration = {own} }})"))
        if migration.account.managed:
            yield _account(migration)
        if migration.schema:
            yield _schema(migration.schema)
        yield from map(self._resources.topic, migration.all_topics)
        yield from map(self._resources.subscription, migration.all_subscriptions)
        keys = {one.path: one.key for one in migration.subscriptions}
        keys |= {one.dead_letter.reader.path: one.key for one in migration.subscriptions if one.dead_letter}
        yield from (self._grant(block, group, keys) for block, group in self.grants)
        for call in render_modules.alerts(migration):
            yield self._alerts(call)

    def _variable(self, name: str, description: str, kind: str, value: Any, required: bool = False) -> Code:
        if not any(one.head[1] == name for one in self.variables):
            default = None if required else value
            arguments: dict[str, Any] = {"description": description, "type": Code(kind), "default": default}
            if name.endswith("_endpoint"):
                arguments["sensitive"] = True
            self.variables.append(Block(("variable", name), arguments))
        if required:
            self.required[name] = value
        return Code(f"var.{name}")

    def _declare_names(self) -> None:
        migration = self.migration
        names = [one.name for one in migration.all_topics] + [one.name for one in migration.all_subscriptions]
        if migration.schema:
            names.append(migration.schema.name)
        self._expressions |= {("name", name): _prefixed(name) for name in names}
        if key := migration.spec.topic.kms_key:
            variable = self._variable("kms_key", "The Cloud KMS key that encrypts messages.", "string", key)
            self._expressions |= {("kms_key_name", key): variable, ("crypto_key_id", key): variable}

    def _declare_account(self) -> Code:
        account = self.migration.account
        email = Code(f"{ACCOUNT.address}.email")
        if not account.managed:
            email = self._variable("service_account", "The connector's account, by email.", "string", account.email)
        self._stand_for_account(account.email, email)
        return email

    def _stand_for_account(self, email: str, expression: Code) -> None:
        self._expressions["service_account_email", email] = expression
        for argument, start in (
            ("member", "serviceAccount:"),
            ("for_each", "serviceAccount:"),
            ("service_account_id", "projects/-/serviceAccounts/"),
        ):
            self._expressions[argument, start + email] = Code(f'"{start}${{{expression}}}"')

    def _destination(self, argument: str, value: str, name: str, description: str) -> Code:
        """It has no default, so that a second copy cannot send its changes to the first one's by mistake."""
        if (argument, value) not in self._expressions:
            # With {schema}, one subscription key has several datasets. A count would shift when a table is added.
            name = f"{name}_{digest(value)}" if name in self.required else name
            self._expressions[argument, value] = self._variable(name, description, "string", value, required=True)
        return self._expressions[argument, value]

    def _declare_destination(self, one: WantedSubscription) -> None:
        name, whose = _variable_name(one.key), f"subscription {one.key}"
        if one.push:
            url = self._destination("push_endpoint", one.push.endpoint, f"{name}_endpoint", f"Where {whose} pushes to.")
            self._expressions["push_endpoint", hidden(one.push.endpoint)] = url
        if one.cloud_storage:
            self._destination("bucket", one.cloud_storage.bucket, f"{name}_bucket", f"Where {whose} writes.")
        if one.bigquery:
            project, dataset, table = one.bigquery.table.split(".")
            self._expressions.setdefault(("project", self.migration.project), Code("var.project"))
            project = self._destination("project", project, f"{name}_project", f"The BigQuery project of {whose}.")
            dataset = self._destination("dataset_id", dataset, f"{name}_dataset", f"The dataset {dataset} of {whose}.")
            self._expressions["table", one.bigquery.table] = Code(f'"${{{project}}}.${{{dataset}}}.{table}"')
        delivery = one.push or one.bigquery or one.cloud_storage
        if delivery and (email := delivery.service_account):
            description = f"The account that {whose} delivers as, by email."
            self._stand_for_account(
                email, self._destination("service_account_email", email, f"{name}_identity", description)
            )

    def _grant(self, block: Block, group: list[Needed], keys: Mapping[str, str]) -> Block:
        """Consumers and impersonators come from a variable."""
        one, members = group[0], [each.member for each in group]
        if block.arguments["for_each"] is None:
            return block
        if one.kind == "account":
            name, description = "impersonators", "Members who may act as the connector's account."
        elif one.kind == "subscription":
            key = keys[one.resource]
            name, description = f"{_variable_name(key)}_consumers", f"Members who may pull from subscription {key}."
        else:
            return block
        variable = self._variable(name, description, "set(string)", members)
        return Block(block.head, {**block.arguments, "for_each": variable}, block.blocks)

    def _alerts(self, call: Block) -> Block:
        arguments = dict(call.arguments)
        description = "Cloud Monitoring notification channels, as projects/P/notificationChannels/ID."
        arguments["channels"] = self._variable("alert_channels", description, "list(string)", arguments["channels"])
        arguments |= {name: _prefixed(arguments[name]) for name in ("migration", "topic")}
        arguments["subscriptions"] = {_prefixed(name): one for name, one in arguments["subscriptions"].items()}
        return Block(call.head, arguments)

    def _with_variables(self, block: Block) -> Block:
        arguments = {name: self._replaced(name, value) for name, value in block.arguments.items()}
        return Block(block.head, arguments, [self._with_variables(inner) for inner in block.blocks], block.comment)

    def _replaced(self, argument: str, value: Any) -> Any:
        if isinstance(value, Mapping):
            return {self._replaced(argument, key): inner for key, inner in value.items()}
        return self._expressions.get((argument, value), value) if isinstance(value, str) else value

    def _outputs(self, email: Code) -> Iterator[Block]:
        """Each waits for the grants, so that what reads it can start at once."""
        ids = {path: self._resources.id_of(path) for path in render.addresses(self.migration)}
        granted = {
            kind: [block.address for block, group in self.grants if group[0].kind == kind]
            for kind in ("topic", "subscription")
        }
        for output in render.outputs(self.migration, email, ids):
            waits_for = granted.get(output.head[1].removesuffix("s"))
            yield Block(output.head, {**output.arguments, "depends_on": waits_for or None})


def _prefixed(name: str) -> Code:
    return Code(f'"${{var.name_prefix}}{escaped(name)}"')


def _variable_name(key: str) -> str:
    return key if key[0].isalpha() else f"_{key}"


def _account(migration: Migration) -> Block:
    arguments = {
        "project": PROJECT,
        "account_id": _prefixed(migration.account.email.partition("@")[0]),
        "display_name": f"CDC {migration.name[:60]}",
        "description": migration.spec.description or None,
    }
    return Block(ACCOUNT.head, arguments, [Block(("lifecycle",), {"ignore_changes": [Code("display_name")]})])


def _schema(schema: WantedSchema) -> Block:
    kind = "AVRO" if schema.type == "avro" else "PROTOCOL_BUFFER"
    arguments = {"project": PROJECT, "name": schema.name, "type": kind, "definition": schema.definition}
    comment = "A topic whose schema is deleted refuses every publish, so the topic must move to a new one first."
    return Block(head(schema.path), arguments, [Block(("lifecycle",), {"create_before_destroy": True})], comment)
