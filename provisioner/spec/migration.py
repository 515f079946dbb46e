"""A spec with every default and name filled in. The rest of the product works from this."""

import hashlib
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

from provisioner.errors import BadInput
from provisioner.spec import sections
from provisioner.spec.lookup import FOLDER
from pubsub_policies import paths
from pubsub_policies.model import Delivery
from pubsub_policies.retention import effective_retention
from pubsub_policies.units import MINUTE, format_list
from pubsub_policies.waivers import Waiver, parse_waiver

# This label tells the gate that a topic needs no subscription.
SIDE_LABEL = {"carries": "no-changes"}
_LONGEST_NAME = 255
# A test holds this equal to the default of the connector-silent alert.
_SILENCE_LIMIT = 15 * MINUTE


@dataclass(frozen=True)
class WantedAccount:
    email: str
    # This is False where the spec names an existing account, which is then never created or deleted.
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

    @property
    def api_encoding(self) -> str:
        return self.encoding.upper()


@dataclass(frozen=True)
class WantedTopic:
    name: str
    path: str
    retention: int | None = None
    storage_regions: tuple[str, ...] | None = None
    enforce_in_transit: bool = False
    kms_key: str | None = None
    schema: WantedSchema | None = None
    # Where each table has its own topic, this is the table as the spec lists it.
    table: str | None = None
    # This is False for someone else's topic. Only its name, path and table are then known.
    managed: bool = True
    # These are set on top of the migration's labels.
    labels: Mapping[str, str] = field(default_factory=dict, compare=False)


@dataclass(frozen=True)
class WantedSubscription:
    # This is its key in the spec. Where each table has its own topic, a key has a subscription for each table.
    key: str
    name: str
    # All of one key's subscriptions share this. It is the start of their ids, or a template that holds {table}.
    stem: str
    path: str
    topic: WantedTopic
    ack_deadline: int
    retention: int
    ordering: bool
    exactly_once: bool
    consumers: tuple[str, ...]
    # This is its section of the spec, which shows whether a value was written or is a default.
    written: sections.SubscriptionSection = field(compare=False)
    # These are set on top of the migration's labels.
    labels: Mapping[str, str] = field(default_factory=dict, compare=False)
    read_by: Literal["dataflow"] | None = None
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
    def effective_retention(self) -> int:
        return effective_retention(self.retention, self.topic.retention)

    @property
    def alert_thresholds(self) -> dict[str, float | None]:
        """The spec sets these thresholds, by their alerts' names. None turns an alert off."""
        return self.written.alerts.thresholds

    @property
    def selector(self) -> str:
        """These options name this subscription in a command that we suggest."""
        if self.table:
            return f"--subscription {self.key} --table {shlex.quote(self.table)}"
        return f"--subscription {self.key}"

    @property
    def delivery(self) -> Delivery:
        if self.push:
            return "push"
        if self.bigquery:
            return "bigquery"
        if self.cloud_storage:
            return "cloud_storage"
        return "pull"

    @property
    def is_export(self) -> bool:
        return self.delivery in ("bigquery", "cloud_storage")

    @property
    def needs_service_agent(self) -> bool:
        """Pub/Sub forwards dead letters, pushes and exports as its own service agent."""
        return self.dead_letter is not None or self.delivery != "pull"

    @property
    def journal(self) -> str:
        """This snapshot holds the backlog while `replace` is unfinished."""
        name = f"{self.name}-replace"
        if len(name) > _LONGEST_NAME:
            name = f"{self.name[:240]}-{digest(self.name)}-replace"
        return paths.snapshot(paths.project_id_of(self.path), name)


@dataclass(frozen=True)
class DeadLetter:
    max_attempts: int
    topic_path: str
    # All tables of one key share the topic and this subscription. An existing topic has no reader of ours.
    reader: WantedSubscription | None = None


@dataclass(frozen=True)
class Migration:
    # Live names are made from the name, so dev/shop and prod/shop are both named shop.
    name: str
    # Reports use the title, which has the subfolder too.
    title: str
    path: Path
    # These are the spec and every file that it extends.
    files: tuple[Path, ...]
    spec: sections.Spec
    target: str
    labels: dict[str, str]
    account: WantedAccount
    # The connector publishes changes to these. Dead-letter topics are not among them.
    topics: tuple[WantedTopic, ...]
    # This topic takes what the connector sends that is not a change, such as heartbeats. Nobody reads it.
    side_topic: WantedTopic | None
    # The spec lists these. Dead-letter readers are not among them.
    subscriptions: tuple[WantedSubscription, ...]

    @property
    def topic_name(self) -> str:
        """This is the one topic's id, or the start of each table's."""
        if self.spec.topic.existing:
            return paths.short_id(self.spec.topic.existing)
        return self.spec.topic.name or self.name

    @property
    def subscribes_only(self) -> bool:
        """The topics are someone else's, so they are in `topics` but not in `published_topics` or `all_topics`."""
        return self.spec.topic.existing is not None

    @property
    def publishers(self) -> tuple[str, ...]:
        if self.subscribes_only:
            return ()
        return tuple(dict.fromkeys([self.account.member, *self.spec.publishers]))

    @property
    def topic_subscribers(self) -> tuple[str, ...]:
        """These members may attach subscriptions of their own to each of `topics`."""
        return self.spec.topic.subscribers

    @property
    def silence_limit(self) -> int | None:
        """After this many seconds without a heartbeat, the connector is silent. None turns that check off."""
        if self.side_topic is None:
            return None
        written = self.spec.alerts.connector_silent if self.spec.alerts else None
        if written == "off":
            return None
        return int(written or _SILENCE_LIMIT)

    @property
    def tables(self) -> tuple[str, ...]:
        """This is empty where one topic carries every table."""
        return self.spec.tables or ()

    @property
    def schema(self) -> WantedSchema | None:
        """Only a migration with one topic can have a schema."""
        return self.topics[0].schema

    @property
    def project(self) -> str:
        return self.spec.project

    @property
    def region(self) -> str:
        return self.spec.region

    @property
    def reference(self) -> str:
        """These arguments name this migration, and its target, in a command that we suggest."""
        name = shlex.quote(str(self.path))
        if self.path.with_suffix("") == FOLDER / self.title:
            name = shlex.quote(self.title)
        if self.target != self.spec.target:
            return f"{name} --target {self.target}"
        return name

    @cached_property
    def all_subscriptions(self) -> tuple[WantedSubscription, ...]:
        return (*self.subscriptions, *self.dead_letter_readers)

    @cached_property
    def dead_letter_readers(self) -> tuple[WantedSubscription, ...]:
        readers = []
        for subscription in self.one_for_each_key:
            if subscription.dead_letter and subscription.dead_letter.reader:
                readers.append(subscription.dead_letter.reader)
        return tuple(readers)

    @cached_property
    def published_topics(self) -> tuple[WantedTopic, ...]:
        """The migration makes these, and `publishers` may publish to them."""
        if self.subscribes_only:
            return ()
        if self.side_topic:
            return (*self.topics, self.side_topic)
        return self.topics

    @cached_property
    def all_topics(self) -> tuple[WantedTopic, ...]:
        """These are all the topics that the migration makes."""
        return (*self.published_topics, *(reader.topic for reader in self.dead_letter_readers))

    @property
    def waivers(self) -> tuple[Waiver, ...]:
        return tuple(parse_waiver(dict(waiver)) for waiver in self.spec.waivers)

    @cached_property
    def one_for_each_key(self) -> tuple[WantedSubscription, ...]:
        """This has one subscription for each key of the spec, which stands for those of all its tables."""
        return tuple({subscription.key: subscription for subscription in self.subscriptions}.values())

    @property
    def apis(self) -> list[str]:
        """Provisioning and verifying call these APIs in the project."""
        apis = ["cloudresourcemanager", "iam", "logging", "monitoring", "pubsub"]
        if any(subscription.bigquery for subscription in self.subscriptions):
            apis.append("bigquery")
        if self.spec.topic.kms_key:
            apis.append("cloudkms")
        if self.spec.impersonators != ():
            apis.append("iamcredentials")
        return [f"{api}.googleapis.com" for api in sorted(apis)]

    def labels_of(self, resource: WantedTopic | WantedSubscription) -> dict[str, str]:
        if resource == self.side_topic:
            return self.labels | SIDE_LABEL
        return {**self.labels, **resource.labels}

    def topic_for(self, table: str | None) -> WantedTopic:
        """Return the topic of the table that `--table` names, or else the only topic."""
        if table is None and len(self.topics) == 1:
            return self.topics[0]
        if not self.tables:
            raise BadInput(f"{self.path} has one topic for all tables. Leave out --table.")
        if table is None:
            raise BadInput(f"{self.path} has a topic for each table. Give --table one of: {_some(self.tables)}.")
        meant = [topic for topic in self.topics if topic.table and table in (topic.table, topic.table.split(".")[-1])]
        if not meant:
            raise BadInput(f'{self.path} has no table named "{table}". Give --table one of: {_some(self.tables)}.')
        if len(meant) > 1:
            choices = _some(topic.table for topic in meant)
            raise BadInput(f'{self.path} has several tables named "{table}". Give --table one of: {choices}.')
        return meant[0]

    def subscriptions_for(
        self, key: str | None, pull_only: bool = False, table: str | None = None
    ) -> tuple[WantedSubscription, ...]:
        """Return one consumer's subscriptions, of one table or of all.

        `key` is a key or an id. It may be left out where only one consumer could be meant.
        """
        meant = self._named(key)
        if table is not None:
            topic = self.topic_for(table)
            meant = [subscription for subscription in meant if subscription.table == topic.table]
            if not meant:
                raise BadInput(f'{self.path}: subscription "{key}" does not read {topic.table}. Leave out --table.')
        if pull_only:
            meant = [subscription for subscription in meant if subscription.delivery == "pull"]
        if not meant:
            raise BadInput(f"{self.path}: this needs a pull subscription. Pub/Sub itself delivers push and exports.")
        if len({subscription.key for subscription in meant}) > 1:
            message = f"{self.path} has several subscriptions. Give --subscription one of: {self._keys()}."
            if len(self.tables) > 1 and not table:
                message += f" --table chooses among: {_some(self.tables)}."
            raise BadInput(message)
        return tuple(meant)

    def subscription(self, key: str | None, pull_only: bool = False, table: str | None = None) -> WantedSubscription:
        """Return the subscription that `--subscription` and `--table` name, or else the only candidate."""
        meant = self.subscriptions_for(key, pull_only, table)
        if len(meant) > 1:
            tables = _some(subscription.table for subscription in meant)
            raise BadInput(f"{self.path} has a subscription for each table. Give --table one of: {tables}.")
        return meant[0]

    def _named(self, key: str | None) -> list[WantedSubscription]:
        if not key:
            return list(self.subscriptions)
        by_key = [subscription for subscription in self.all_subscriptions if subscription.key == key]
        by_id = [subscription for subscription in self.all_subscriptions if subscription.name == key]
        if not by_key and not by_id:
            raise BadInput(f'{self.path} has no subscription "{key}". Give --subscription one of: {self._keys()}.')
        return by_key or by_id

    def _keys(self) -> str:
        return _some(subscription.key for subscription in self.all_subscriptions)


def _some(names: Iterable[str | None]) -> str:
    return format_list([name for name in dict.fromkeys(names) if name], most=10)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:6]
