"""A spec with every default and name filled in: what the rest of the product works from."""

import hashlib
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

from provisioner.errors import BadInput
from provisioner.spec import sections
from pubsub_policies.units import format_list
from pubsub_policies.waivers import Waiver, parse_waiver

Delivery = Literal["pull", "push", "bigquery", "cloud_storage"]

# Tells the gate that a topic needs no subscription.
SIDE_LABEL = {"carries": "no-changes"}


@dataclass(frozen=True)
class WantedAccount:
    email: str
    # False where the spec names an existing account, which is then never created or deleted.
    managed: bool

    @property
    def member(self) -> str:
        return f"serviceAccount:{self.email}"


@dataclass(frozen=True)
class WantedSchema:
    name: str
    path: str
    type: str
    encoding: str
    definition: str


@dataclass(frozen=True)
class WantedTopic:
    name: str
    path: str
    retention: int | None = None
    storage_regions: tuple[str, ...] | None = None
    enforce_in_transit: bool = False
    kms_key: str | None = None
    schema: WantedSchema | None = None
    # Where each table has its own topic: the table, as the spec lists it.
    table: str | None = None


@dataclass(frozen=True)
class WantedSubscription:
    # Its key in the spec. Where each table has its own topic, a key has a subscription for each table.
    key: str
    name: str
    path: str
    topic: WantedTopic
    ack_deadline: int
    retention: int
    ordering: bool
    exactly_once: bool
    consumers: tuple[str, ...]
    # Its section of the spec. A setting that needs no default worked out is read from here.
    written: sections.SubscriptionSection = field(compare=False)
    filter: str = ""
    drain: bool = False
    retry: sections.RetrySection | None = None
    dead_letter: "DeadLetter | None" = None
    # Its `service_account` is always set.
    push: sections.PushSection | None = None
    bigquery: sections.BigQuerySection | None = None
    # Its `max_duration` is always set.
    cloud_storage: sections.CloudStorageSection | None = None

    @property
    def table(self) -> str | None:
        return self.topic.table

    @property
    def stem(self) -> str:
        """Its id without the table's part: what all of one key's subscriptions start with."""
        return self.name.rsplit(".", 2)[0] if self.table else self.name

    @property
    def selector(self) -> str:
        """How to name this subscription in a command that we suggest."""
        return f"--subscription {self.key}" + (f" --table {shlex.quote(self.table)}" if self.table else "")

    @property
    def delivery(self) -> Delivery:
        if self.push:
            return "push"
        if self.bigquery:
            return "bigquery"
        return "cloud_storage" if self.cloud_storage else "pull"

    @property
    def journal(self) -> str:
        """The snapshot that holds the backlog while `replace` is unfinished."""
        name = f"{self.name}-replace"
        if len(name) > 255:
            name = f"{self.name[:240]}-{digest(self.name)}-replace"
        return f"{self.path.partition('/subscriptions/')[0]}/snapshots/{name}"


@dataclass(frozen=True)
class DeadLetter:
    max_attempts: int
    # All tables of one key share it, and its topic.
    reader: WantedSubscription


@dataclass(frozen=True)
class Migration:
    name: str
    path: Path
    spec: sections.Spec
    target: str
    labels: dict[str, str]
    account: WantedAccount
    # Those that the connector publishes changes to, without dead-letter topics.
    topics: tuple[WantedTopic, ...]
    # Takes what the connector sends that is not a change, such as heartbeats. Nobody reads it.
    side_topic: WantedTopic | None
    # Those of the spec, without dead-letter readers.
    subscriptions: tuple[WantedSubscription, ...]

    @property
    def topic_name(self) -> str:
        """The one topic's id, or the start of each table's."""
        return self.spec.topic.name or self.name

    @property
    def tables(self) -> tuple[str, ...]:
        """Empty where one topic carries them all."""
        return self.spec.tables or ()

    @property
    def schema(self) -> WantedSchema | None:
        """Only a migration with one topic can have one."""
        return self.topics[0].schema

    @property
    def project(self) -> str:
        return self.spec.project

    @property
    def reference(self) -> str:
        """How to name this migration, and its target, in a command that we suggest."""
        name = self.name if self.path.parent == Path("migrations") else shlex.quote(str(self.path))
        return name if self.target == self.spec.target else f"{name} --target {self.target}"

    @property
    def region(self) -> str:
        return self.spec.region

    @cached_property
    def all_subscriptions(self) -> tuple[WantedSubscription, ...]:
        return (*self.subscriptions, *self.dead_letter_readers)

    @cached_property
    def dead_letter_readers(self) -> tuple[WantedSubscription, ...]:
        return tuple({one.key: one.dead_letter.reader for one in self.subscriptions if one.dead_letter}.values())

    @cached_property
    def published_topics(self) -> tuple[WantedTopic, ...]:
        """Those that the migration's account may publish to."""
        return (*self.topics, self.side_topic) if self.side_topic else self.topics

    @cached_property
    def all_topics(self) -> tuple[WantedTopic, ...]:
        return (*self.published_topics, *(one.topic for one in self.dead_letter_readers))

    @property
    def waivers(self) -> tuple[Waiver, ...]:
        return tuple(parse_waiver(dict(one)) for one in self.spec.waivers)

    @property
    def apis(self) -> list[str]:
        """The APIs that provisioning and verifying call in the project."""
        needed = {
            "bigquery": any(one.bigquery for one in self.subscriptions),
            "cloudkms": bool(self.spec.topic.kms_key),
            "cloudresourcemanager": True,
            "iam": True,
            "iamcredentials": self.spec.impersonators != (),
            "monitoring": True,
            "pubsub": True,
        }
        return [f"{api}.googleapis.com" for api, wanted in needed.items() if wanted]

    def labels_of(self, topic: WantedTopic) -> dict[str, str]:
        return self.labels | SIDE_LABEL if topic == self.side_topic else self.labels

    def topic_for(self, table: str | None) -> WantedTopic:
        """The topic of the table that `--table` names, or else the only topic."""
        if table is None and len(self.topics) == 1:
            return self.topics[0]
        if not self.tables:
            raise BadInput(f"{self.path} has one topic for all tables. Leave out --table.")
        if table is None:
            raise BadInput(f"{self.path} has a topic for each table. Give --table one of: {_some(self.tables)}.")
        meant = [one for one in self.topics if one.table and table in (one.table, one.table.partition(".")[2])]
        if len(meant) == 1:
            return meant[0]
        choices = _some([one.table for one in meant if one.table] or self.tables)
        problem = "several tables" if meant else "no table"
        raise BadInput(f'{self.path} has {problem} named "{table}". Give --table one of: {choices}.')

    def subscriptions_for(
        self, key: str | None, pull_only: bool = False, table: str | None = None
    ) -> tuple[WantedSubscription, ...]:
        """One consumer's subscriptions, of one table or of all.

        `key` is a key or an id. Without it, only one consumer may be a candidate.
        """
        keys = _some([one.key for one in self.all_subscriptions])
        if key:
            meant = [one for one in self.all_subscriptions if key == one.key]
            meant = meant or [one for one in self.all_subscriptions if key == one.name]
            if not meant:
                raise BadInput(f'{self.path} has no subscription "{key}". Give --subscription one of: {keys}.')
        else:
            meant = list(self.subscriptions)
        if table is not None:
            topic = self.topic_for(table)
            meant = [one for one in meant if one.table == topic.table]
            if not meant:
                raise BadInput(f'{self.path}: subscription "{key}" does not read {topic.table}. Leave out --table.')
        meant = [one for one in meant if one.delivery == "pull" or not pull_only]
        if not meant:
            raise BadInput(f"{self.path}: this needs a pull subscription. Pub/Sub itself delivers push and exports.")
        if any(one.key != meant[0].key for one in meant):
            tables = f" --table chooses among: {_some(self.tables)}." if len(self.tables) > 1 and not table else ""
            raise BadInput(f"{self.path} has several subscriptions. Give --subscription one of: {keys}.{tables}")
        return tuple(meant)

    def subscription(self, key: str | None, pull_only: bool = False, table: str | None = None) -> WantedSubscription:
        """The one that `--subscription` and `--table` name, or else the only one that could be meant."""
        meant = self.subscriptions_for(key, pull_only, table)
        if len(meant) > 1:
            tables = _some([one.table for one in meant if one.table])
            raise BadInput(f"{self.path} has a subscription for each table. Give --table one of: {tables}.")
        return meant[0]


def _some(names: Sequence[str]) -> str:
    return format_list(list(dict.fromkeys(names)), most=10)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:6]
