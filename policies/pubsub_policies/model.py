"""Topics, subscriptions, accounts and grants, as a plan will leave them or as a live project has them.

Nothing changes these once they are made. They are not frozen, since generating and running that code would be a tenth
of the time that `check` takes.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from itertools import chain
from typing import Any, Literal

from .paths import project_of
from .units import DAY as DAY

# Google gives these to a subscription that does not set its own.
DEFAULT_RETENTION = 7 * DAY
DEFAULT_EXPIRY = 31 * DAY
# Google puts this in place of a topic's schema once that is deleted.
DELETED_SCHEMA = "_deleted-schema_"
# A subscription that has a label with the value DATAFLOW is read by a Dataflow job. Specs use this key for it.
READ_BY_LABEL = "read-by"
DATAFLOW = "dataflow"

Delivery = Literal["pull", "push", "bigquery", "cloud_storage"]
# A level is what a grant is on. A folder or an organisation counts as a project.
Level = Literal["topic", "subscription", "account", "project", "key", "key ring", "table", "dataset", "bucket", "other"]
# A stream can depend on these kinds of thing.
Dependency = Literal["topic", "schema", "account", "role", "key", "table", "dataset", "bucket", "API", "project"]


@dataclass(frozen=True, slots=True)
class Unknown:
    """A value that is not known before the apply, or that could not be read."""

    # This says what it is computed from. Two unknowns of one origin are taken for one value.
    origin: str = ""
    # It will be one of these values. If there are none, it could be anything.
    among: frozenset[str] = frozenset()

    def __bool__(self) -> bool:
        raise TypeError("an unknown value is neither true nor false")

    def __str__(self) -> str:
        return "(known after apply)"


UNKNOWN = Unknown()


def possible_values(value: str | Unknown) -> Collection[str]:
    """What a value may turn out to be. The result is empty if it could be anything."""
    if isinstance(value, Unknown):
        return value.among
    return (value,)


@dataclass(kw_only=True, eq=False, repr=False)
class Resource:
    """These fields are only set from a plan. `source` names the plan. A replacement is both touched and created."""

    address: str = ""
    source: str = ""
    touched: bool = True
    created: bool = False
    # These arguments and inner blocks are written in its configuration. Dynamic blocks are not among them.
    arguments: Collection[str] | None = None

    def __repr__(self) -> str:
        values = [f"{own_field.name}={getattr(self, own_field.name)!r}" for own_field in fields(self)]
        return f"{type(self).__name__}({', '.join(values)})"


@dataclass(kw_only=True, eq=False, repr=False)
class Topic(Resource):
    """A retention of 0 means that the topic keeps no messages."""

    path: str
    retention: int | Unknown = 0
    # These subscriptions are attached to it, whether or not the estate holds them.
    attached: tuple[str, ...] | Unknown = ()
    labels: Mapping[str, str | Unknown] | Unknown = field(default_factory=dict)
    # The schema and the key are full paths.
    schema: str | Unknown | None = None
    kms_key: str | Unknown | None = None
    # This is true if a message transform is switched on.
    transforms: bool = False


@dataclass(kw_only=True, eq=False, repr=False)
class Subscription(Resource):
    """Times are in seconds, and the defaults are Google's."""

    path: str
    topic: str | Unknown
    delivery: Delivery | Unknown = "pull"
    ordering: bool | Unknown = False
    exactly_once: bool | Unknown = False
    ack_deadline: int | Unknown = 10
    retention: int | Unknown = DEFAULT_RETENTION
    expiry: int | Unknown | None = DEFAULT_EXPIRY
    dead_letter_topic: str | Unknown | None = None
    labels: Mapping[str, str | Unknown] | Unknown = field(default_factory=dict)
    retain_acked: bool | Unknown = False
    transforms: bool = False
    # An export writes to this bucket, or to this table, given as PROJECT.DATASET.TABLE.
    destination: str | Unknown | None = None
    # A push or an export acts as the account with this email. With none, it acts as the service agent.
    account: str | Unknown | None = None


@dataclass(kw_only=True, eq=False, repr=False)
class Account(Resource):
    """A service account. Its path is its email."""

    path: str


@dataclass(kw_only=True, eq=False, repr=False)
class Key(Resource):
    """A service-account key whose private half Terraform holds."""

    path: str
    account: str | Unknown


@dataclass(kw_only=True, eq=False, repr=False)
class Schema(Resource):
    """`before` is what it is now, where the plan revises it."""

    path: str
    type: str | Unknown
    definition: str | Unknown
    before: "Schema | None" = None


@dataclass(kw_only=True, eq=False, repr=False)
class Grant(Resource):
    """One role of one member. `path` is what it is on."""

    level: Level
    path: str | Unknown
    role: str | Unknown
    member: str | Unknown
    form: Literal["member", "binding", "policy"] = "member"
    # This is the expression of its IAM condition, if it has one.
    condition: str = ""
    # One member that is not known yet makes a plan hide the whole list, so the role may have more members.
    partial: bool = False
    # That list passes through a local, of which a plan shows nothing.
    through_local: bool = False


@dataclass(kw_only=True, eq=False, repr=False)
class Authority(Resource):
    """A binding, which owns one role of a resource, or a policy (no role), which owns them all."""

    level: Level
    path: str | Unknown
    role: str | Unknown | None
    condition: str = ""
    # The apply takes these away, although nobody took them out of the configuration.
    removes: tuple[Grant, ...] = ()
    deleted: bool = False


@dataclass(kw_only=True, eq=False, repr=False)
class StreamChange(Resource):
    """What a plan does to a topic, subscription or account that exists. Forgetting or abandoning one is not here."""

    action: Literal["update", "replace", "delete"]
    before: Topic | Subscription | Account
    after: Topic | Subscription | Account | None = None
    forced_by: tuple[str, ...] = ()

    @property
    def path(self) -> str:
        return self.before.path


@dataclass(kw_only=True, eq=False, repr=False)
class Ending(Resource):
    """The plan takes away something that a stream could depend on."""

    kind: Dependency
    name: str
    # The verb says how, such as "deletes" or "disables".
    verb: str
    # The plan re-creates it under the same name at this address.
    successor: str = ""


@dataclass(kw_only=True, eq=False, repr=False)
class Link(Resource):
    """How a new subscription or grant names a topic or subscription of the same plan."""

    # The finding names this resource and this attribute.
    path: str
    setting: str
    # Google will take the name to mean `target`, and the author meant `parent`.
    target: str
    parent: Topic | Subscription
    # These say whether the expression refers to the parent's block, and whether it may do so by `id`.
    traced: bool
    by_id: bool
    # The expression uses the instance's key or value, so other instances may have other parents.
    varies: bool = False


@dataclass(kw_only=True, eq=False, repr=False)
class Neighbour(Resource):
    """A resource of another service that reads from, or publishes to, the topic or subscription at `path`."""

    path: str | Unknown
    # This is what messages call it, such as "the log sink".
    noun: str
    reads: bool = False
    is_dataflow: bool = False
    # A sender that needs a grant publishes as this member, from this project. `setting` names the topic.
    member: str = ""
    project: str = ""
    setting: str = ""


@dataclass(kw_only=True, eq=False, repr=False)
class Refusal(Resource):
    """A value that Google will not accept."""

    path: str | Unknown
    setting: str
    problem: str
    fix: str
    # The old resource is deleted before Google is asked for the new one.
    after_deletion: bool = False
    # This is false where Google may change the value instead.
    certain: bool = True
    # If the value is a grant's, this is that grant.
    grant: Grant | None = None


@dataclass(kw_only=True, eq=False, repr=False)
class Estate:
    """All that the rules judge."""

    topics: tuple[Topic, ...] = ()
    subscriptions: tuple[Subscription, ...] = ()
    accounts: tuple[Account, ...] = ()
    grants: tuple[Grant, ...] = ()
    # These have the permissions of custom roles, and project numbers by project id, where they are known.
    roles: Mapping[str, frozenset[str]] = field(default_factory=dict)
    project_numbers: Mapping[str, str] = field(default_factory=dict)

    # A live estate has every grant on the paths in `policies_read`, and knows nothing of other paths' grants.
    live: bool = False
    policies_read: frozenset[str] = frozenset()
    # This has the folders and the organisation above each live project, by the project's path.
    ancestors: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    # Only a plan has these. `revoked` are grants that exist now and that it takes away.
    changes: tuple[StreamChange, ...] = ()
    revoked: tuple[Grant, ...] = ()
    authorities: tuple[Authority, ...] = ()
    keys: tuple[Key, ...] = ()
    schemas: tuple[Schema, ...] = ()
    endings: tuple[Ending, ...] = ()
    links: tuple[Link, ...] = ()
    refusals: tuple[Refusal, ...] = ()
    neighbours: tuple[Neighbour, ...] = ()
    # These blocks refer to a topic or subscription, and no rule judges what they do with it.
    unjudged: tuple[str, ...] = ()
    sensitive: frozenset[str] = frozenset()

    # A fix needs the rest to fit its configuration. Each key or item starts with the plan's name.
    # These are the addresses of every block, and of the instances that are replaced.
    blocks: frozenset[tuple[str, str]] = frozenset()
    replaced: frozenset[tuple[str, str]] = frozenset()
    # This has the `google_project` data sources, by module instance and project id.
    project_lookups: Mapping[tuple[str, str, str], str] = field(default_factory=dict)
    # This has the addresses of the tables, buckets, keys and accounts that the plan creates, by kind and name.
    new_dependencies: Mapping[tuple[str, str, str], str] = field(default_factory=dict)

    @cached_property
    def by_path(self) -> dict[str, Topic | Subscription]:
        resources: list[Topic | Subscription] = [*self.topics, *self.subscriptions]
        return {resource.path: resource for resource in resources}

    @cached_property
    def by_project(self) -> Mapping[tuple[str, object], list[Topic | Subscription]]:
        """The topics and subscriptions, by their level and their project's path."""
        index: dict[tuple[str, object], list[Topic | Subscription]] = defaultdict(list)
        for topic in self.topics:
            index["topic", project_of(topic.path)].append(topic)
        for subscription in self.subscriptions:
            index["subscription", project_of(subscription.path)].append(subscription)
        return dict(index)

    @cached_property
    def grants_on(self) -> Mapping[str | Unknown, list[Grant]]:
        index = defaultdict(list)
        for grant in self.grants:
            index[grant.path].append(grant)
        return dict(index)

    @cached_property
    def readers(self) -> Mapping[str | Unknown, list[Subscription]]:
        index = defaultdict(list)
        for subscription in self.subscriptions:
            index[subscription.topic].append(subscription)
        return dict(index)


def merged(estates: Sequence[Estate]) -> Estate:
    """Join several plans into one estate."""
    if len(estates) == 1:
        return estates[0]
    whole: dict[str, Any] = {}
    for estate_field in fields(Estate):
        parts = [getattr(estate, estate_field.name) for estate in estates]
        if isinstance(parts[0], Mapping):
            whole[estate_field.name] = dict(chain.from_iterable(part.items() for part in parts))
        elif isinstance(parts[0], tuple | frozenset):
            whole[estate_field.name] = type(parts[0])(chain.from_iterable(parts))
    return Estate(**whole)
