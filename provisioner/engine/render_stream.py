"""The one renderer. It decides which blocks make up a stream, for our own root and for a hand-over alike.

Each part is a call of a module in terraform/, with two exceptions. These are written as plain resources, and a test
holds their plan equal to the modules' in values, grants and order.

- A single table's topic, subscriptions and grants. Terraform needs twice the processor time to plan 100 tables through
  module calls with `for_each`, and four times for 500, so a large stream would be slow to provision.
- What is handed over. The modules hold `terraform_data`, which cannot be imported, and they key their grants by member,
  so they cannot be planned in a root that also creates the project.
"""

import json
from collections.abc import Iterator
from functools import cached_property

from provisioner.engine import alerts, render_modules
from provisioner.engine.render_hcl import Block, Code
from provisioner.engine.render_modules import AGENT
from provisioner.engine.render_resources import ACCOUNT, GrantBlock, Resources, head
from provisioner.spec.grants import Needed, needed_grants, needs_service_agent, service_agent
from provisioner.spec.migration import Migration

_ACCOUNT_TRIGGER = Block(
    ("resource", "terraform_data", "account"),
    {"triggers_replace": Code("module.account.unique_id")},
    comment="A re-created account keeps its email and loses its grants. Only its unique id shows the change.",
)


class StreamRenderer:
    def __init__(self, migration: Migration, handed_over: bool = False) -> None:
        self._migration = migration
        self._handed_over = handed_over
        self._modules: dict[str, str] = {}
        account_trigger = None
        if not handed_over:
            self._modules = render_modules.module_names(migration)
            account_trigger = _ACCOUNT_TRIGGER.address
        elif migration.account.managed:
            account_trigger = Code(f"{ACCOUNT.address}.unique_id")
        self._resources = Resources(migration, self._modules, account_trigger)

    def blocks(self, labels: object) -> Iterator[Block]:
        """Yield everything but the outputs. `labels` is the value of `local.labels`."""
        migration = self._migration
        yield from self._project(labels)
        yield from self._account()
        yield from render_modules.calls(migration, self._modules)
        if migration.schema and migration.topics[0].path not in self._modules:
            yield self._resources.schema(migration.schema)
        for topic in migration.all_topics:
            if topic.path not in self._modules:
                yield self._resources.topic(topic)
        for subscription in migration.all_subscriptions:
            if subscription.path not in self._modules:
                yield self._resources.subscription(subscription)
        for grant_block in self.grant_blocks:
            yield grant_block.block
        if migration.spec.alerts is not None:
            yield render_modules.call("alerts", "alerts", alerts.variables(migration))

    @cached_property
    def grant_blocks(self) -> list[GrantBlock]:
        """These make the grants that no module makes."""
        grants = needed_grants(self._migration, AGENT)
        return self._resources.grants(grant for grant in grants if not self._is_made_by_a_module(grant))

    def _is_made_by_a_module(self, grant: Needed) -> bool:
        if self._handed_over:
            return False
        if not self._migration.tables:
            return True
        # The agent's grants serve the tables' subscriptions, which no module makes.
        if grant.member == AGENT:
            return False
        return grant.kind == "account" or grant.resource in self._modules

    def addresses(self) -> dict[str, str]:
        """Return the address of each topic and subscription, by path."""
        resources = [topic.path for topic in self._migration.all_topics]
        resources += [subscription.path for subscription in self._migration.all_subscriptions]
        addresses = {}
        for path in resources:
            _, resource_type, name = head(path)
            if path in self._modules:
                addresses[path] = f"module.{self._modules[path]}.{resource_type}.default"
            else:
                addresses[path] = f"{resource_type}.{name}"
        return addresses

    def outputs(self, email: Code) -> Iterator[Block]:
        migration = self._migration
        yield _output("service_account", "The account that the connector runs as.", email)
        if not migration.subscribes_only:
            yield self._topic_output()

        subscriptions = {}
        for subscription in migration.all_subscriptions:
            key = subscription.key
            if subscription.table:
                key += f"/{subscription.table}"
            subscriptions[key] = self._ready_id(subscription.path)
        description = "Where to read them, by KEY/TABLE." if migration.tables else "Where to read them, by key."
        yield _output("subscriptions", description, subscriptions, self._waits_for("subscription"))

    def _topic_output(self) -> Block:
        topics = self._migration.topics
        if self._migration.tables:
            ids = {topic.table: self._ready_id(topic.path) for topic in topics}
            return _output("topics", "Where to publish changes, by table.", ids, self._waits_for("topic"))
        return _output("topic", "Where to publish changes.", self._ready_id(topics[0].path), self._waits_for("topic"))

    def _ready_id(self, path: str) -> str:
        if path in self._modules:
            return Code(f"module.{self._modules[path]}.id")
        return self._resources.id_of(path)

    def _waits_for(self, kind: str) -> list[Code]:
        """Other Terraform reads a hand-over's outputs, and what it starts with them needs the grants."""
        if not self._handed_over:
            return []
        return [granting.block.address for granting in self.grant_blocks if granting.grants[0].kind == kind]

    def _project(self, labels: object) -> Iterator[Block]:
        """Yield the APIs, and the locals that every resource reads."""
        migration = self._migration
        values = {"project": Code("var.project"), "service_agent": None, "labels": labels}
        if migration.spec.enable_apis:
            arguments = {
                "for_each": Code(f"toset({json.dumps(migration.apis)})"),
                "project": Code("var.project"),
                "service": Code("each.key"),
                "disable_on_destroy": False,
            }
            yield Block(("resource", "google_project_service", "api"), arguments)
            # The project is read from the APIs, so that everything waits for them.
            values["project"] = Code("one(distinct(values(google_project_service.api)[*].project))")
        if needs_service_agent(migration):
            yield Block(("data", "google_project", "default"), {"project_id": Code("var.project")})
            values["service_agent"] = Code(f'"{service_agent("${data.google_project.default.number}")}"')
        if not self._handed_over:
            values["account_ids"] = {migration.account.member: Code("module.account.unique_id")}
        yield Block(("locals",), values)

    def _account(self) -> Iterator[Block]:
        if not self._handed_over:
            yield render_modules.account(self._migration)
            if self.grant_blocks:
                yield _ACCOUNT_TRIGGER
        elif self._migration.account.managed:
            yield self._resources.account()


def _output(name: str, description: str, value: object, waits_for: list[Code] | None = None) -> Block:
    return Block(("output", name), {"description": description, "value": value, "depends_on": waits_for or None})
