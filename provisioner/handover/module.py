"""Turns a rendered stream into a module, with a variable for whatever differs between two copies of it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from provisioner.engine import render
from provisioner.engine.render_hcl import Block, Code, escaped
from provisioner.engine.render_resources import ACCOUNT, GrantBlock, hidden
from provisioner.engine.render_stream import StreamRenderer
from provisioner.spec import Migration
from provisioner.spec.grants import Needed
from provisioner.spec.migration import WantedSubscription, digest
from pubsub_policies.roles import PUBLISHER, SUBSCRIBER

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
        self._variables = {"project": render.PROJECT, "name_prefix": _NAME_PREFIX}
        self._variables["deletion_policy"] = render.DELETION_POLICY
        # This holds the spec's value of each variable that has no default.
        self.required: dict[str, Any] = {"project": migration.project}
        # An argument's name and its value in the spec map to the expression that stands for that value.
        self._expressions: dict[tuple[str, str], Code] = {}

        self._declare_names()
        email = self._declare_account()
        for subscription in migration.subscriptions:
            self._declare_destination(subscription)
            self._declare_others_topics(subscription)

        stream = StreamRenderer(migration, handed_over=True)
        self.grant_blocks = stream.grant_blocks
        self.main = self._main(stream)
        self.outputs = list(stream.outputs(email))
        self.variables = list(self._variables.values())

    def _main(self, stream: StreamRenderer) -> list[Block]:
        migration = self.migration
        labels = self._variable("labels", "Set on every topic and subscription.", "map(string)", migration.spec.labels)
        own_label = _prefixed(migration.labels["migration"])
        members = self._declare_members()
        blocks = []
        for block in stream.blocks(Code(f"merge({labels}, {{ migration = {own_label} }})")):
            arguments = dict(block.arguments)
            if block.address in members:
                arguments["for_each"] = members[block.address]
            elif block.address == "module.alerts":
                arguments |= self._alert_arguments(arguments)
            blocks.append(self._with_variables(replace(block, arguments=arguments)))
        return blocks

    def _variable(self, name: str, description: str, kind: str, default: Any, sensitive: bool = False) -> Code:
        arguments = {"description": description, "type": Code(kind), "default": default, "sensitive": sensitive or None}
        self._variables.setdefault(name, Block(("variable", name), arguments))
        return Code(f"var.{name}")

    def _declare_names(self) -> None:
        migration = self.migration
        names = [topic.name for topic in migration.all_topics]
        names += [subscription.name for subscription in migration.all_subscriptions]
        if migration.schema:
            names.append(migration.schema.name)
        for name in names:
            self._expressions["name", name] = _prefixed(name)
        if key := migration.spec.topic.kms_key:
            variable = self._variable("kms_key", "The Cloud KMS key that encrypts messages.", "string", key)
            self._expressions["kms_key_name", key] = variable
            self._expressions["crypto_key_id", key] = variable

    def _declare_account(self) -> Code:
        account = self.migration.account
        if account.managed:
            account_id = account.email.partition("@")[0]
            self._expressions["account_id", account_id] = _prefixed(account_id)
            email = Code(f"{ACCOUNT.address}.email")
        else:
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
        """A destination has no default, so that a second copy cannot send its changes to the first one's by mistake."""
        if (argument, value) in self._expressions:
            return self._expressions[argument, value]
        if name in self.required:
            # With {schema}, one subscription key has several datasets. A count would shift when a table is added.
            name = f"{name}_{digest(value)}"
        self.required[name] = value
        variable = self._variable(name, description, "string", None, sensitive=argument == "push_endpoint")
        self._expressions[argument, value] = variable
        return variable

    def _declare_destination(self, subscription: WantedSubscription) -> None:
        name = _variable_name(subscription.key)
        whose = f"subscription {subscription.key}"
        if push := subscription.push:
            url = self._destination("push_endpoint", push.endpoint, f"{name}_endpoint", f"Where {whose} pushes to.")
            self._expressions["push_endpoint", hidden(push.endpoint)] = url
        if files := subscription.cloud_storage:
            self._destination("bucket", files.bucket, f"{name}_bucket", f"Where {whose} writes.")
        if rows := subscription.bigquery:
            project, dataset, table = rows.table.split(".")
            self._expressions.setdefault(("project", self.migration.project), Code("var.project"))
            project = self._destination("project", project, f"{name}_project", f"The BigQuery project of {whose}.")
            dataset = self._destination("dataset_id", dataset, f"{name}_dataset", f"The dataset {dataset} of {whose}.")
            self._expressions["table", rows.table] = Code(f'"${{{project}}}.${{{dataset}}}.{table}"')
        delivery = push or rows or files
        if delivery and delivery.service_account:
            email = delivery.service_account
            description = f"The account that {whose} delivers as, by email."
            variable = self._destination("service_account_email", email, f"{name}_identity", description)
            self._stand_for_account(email, variable)

    def _declare_others_topics(self, subscription: WantedSubscription) -> None:
        if start := self.migration.spec.topic.existing:
            description = "The path of the topic to subscribe to or, with a topic for each table, the start of each."
            variable = self._destination("existing_topic", start, "existing_topic", description)
            path = subscription.topic.path
            self._expressions["topic", path] = variable
            if subscription.table:
                self._expressions["topic", path] = Code(f'"${{{variable}}}{path.removeprefix(start)}"')
        dead_letter = subscription.dead_letter
        if dead_letter and not dead_letter.reader:
            name = f"{_variable_name(subscription.key)}_dead_letter_topic"
            description = f"The path of the dead-letter topic of subscription {subscription.key}."
            variable = self._destination("dead_letter_topic", dead_letter.topic_path, name, description)
            self._expressions["topic", dead_letter.topic_path] = variable

    def _declare_members(self) -> dict[str, Code]:
        """Return the variable that lists the members of each grant block, by the block's address."""
        keys = {}
        for subscription in self.migration.subscriptions:
            keys[subscription.path] = subscription.key
            if subscription.dead_letter and subscription.dead_letter.reader:
                keys[subscription.dead_letter.reader.path] = subscription.key
        variables: dict[str, Code] = {}
        for granting in self.grant_blocks:
            if granting.block.arguments["for_each"] and (variable := self._members_variable(granting, keys)):
                variables[granting.block.address] = variable
        return variables

    def _members_variable(self, granting: GrantBlock, keys: Mapping[str, str]) -> Code | None:
        grant = granting.grants[0]
        if grant.kind == "account":
            name = "impersonators"
            description = "Members who may impersonate the connector's account."
        elif grant.kind == "subscription":
            name = f"{_variable_name(keys[grant.resource])}_consumers"
            description = f"Members who may pull from subscription {keys[grant.resource]}."
        elif grant.kind == "topic":
            return self._topic_members_variable(grant)
        else:
            return None
        return self._variable(name, description, "set(string)", [granted.member for granted in granting.grants])

    def _topic_members_variable(self, grant: Needed) -> Code:
        migration = self.migration
        own = migration.account.member
        publishers = [member for member in migration.publishers if member != own]
        subscribers = [member for member in migration.topic_subscribers if member != own]
        is_side_topic = migration.side_topic is not None and grant.resource == migration.side_topic.path
        variables = []
        if publishers and grant.role != SUBSCRIBER:
            variables.append(self._variable("publishers", "Other members who may publish.", "set(string)", publishers))
        if subscribers and grant.role != PUBLISHER and not is_side_topic:
            description = "Members who may attach subscriptions of their own."
            variables.append(self._variable("topic_subscribers", description, "set(string)", subscribers))
        if len(variables) == 1:
            return variables[0]
        return Code(f"setunion({', '.join(variables)})")

    def _alert_arguments(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        description = "Cloud Monitoring notification channels, as projects/P/notificationChannels/ID."
        changed: dict[str, Any] = {
            "channels": self._variable("alert_channels", description, "list(string)", arguments["channels"]),
            "subscriptions": {},
        }
        for argument in ("migration", "topic", "heartbeat_topic"):
            if arguments[argument]:
                changed[argument] = _prefixed(arguments[argument])
        for name, watched in arguments["subscriptions"].items():
            if "id_pattern" in watched:
                watched["id_pattern"] = _prefixed(watched["id_pattern"])
            changed["subscriptions"][_prefixed(name)] = watched
        return changed

    def _with_variables(self, block: Block) -> Block:
        arguments = {name: self._replaced(name, value) for name, value in block.arguments.items()}
        return replace(block, arguments=arguments, blocks=[self._with_variables(inner) for inner in block.blocks])

    def _replaced(self, argument: str, value: Any) -> Any:
        if isinstance(value, Mapping):
            return {self._replaced(argument, key): inner for key, inner in value.items()}
        if isinstance(value, str):
            return self._expressions.get((argument, value), value)
        return value


def _prefixed(name: str) -> Code:
    return Code(f'"${{var.name_prefix}}{escaped(name)}"')


def _variable_name(key: str) -> str:
    """A subscription's key may start with a digit, which a variable's name may not."""
    if key[0].isalpha():
        return key
    return f"_{key}"
