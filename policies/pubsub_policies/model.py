"""Topics, subscriptions, accounts and grants, as a plan will leave them or as a live project has them.

Nothing changes these once they are made. They are not frozen, since generating and running that code would be a tenth
of the time that `check` takes.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Literal

from .units import DAY as DAY

# What Google puts in place of a topic's schema once that is deleted.
DELETED_SCHEMA = "_deleted-schema_"
# A subscription with this label set to DATAFLOW is read by a Dataflow job.
READ_BY_LABEL = "read-by"
DATAFLOW = "dataflow"

Delivery = Literal["pull", "push", "bigquery", "cloud_storage"]
# What a grant is on. A folder or an organisation counts as a project, a key ring as a key, and a dataset as a table.
Level = Literal["topic", "subscription", "account", "project", "key", "table", "bucket"]
# What a stream can depend on.
Dependency = Literal["topic", "schema", "account", "role", "key", "table", "dataset", "bucket", "API", "project"]


@dataclass(frozen=True, slots=True)
class Unknown:
    """A value that is not known before the apply, or that could not be read."""

    # What it is computed from. Two unknowns of one origin are taken for one value.
    origin: str = ""
    # The values that it may take. Empty means any.
    among: frozenset[str] = frozenset()

    def __bool__(self) -> bool:
        raise TypeError("an unknown value is neither true nor false")

    def __str__(self) -> str:
        return "(known after apply)"


UNKNOWN = Unknown()


@dataclass(slots=True, kw_only=True, eq=False, repr=False)
class Resource:
    """Its fields are for plans. `source` names the plan. A resource that is replaced is both touched and created."""

    address: str = ""
    source: str = ""
    touched: bool = True
    created: bool = False

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}({', '.join(f'{each.name}={getattr(self, each.name)!r}' for each in fields(self))})"
        )


@dataclass(slots=True, kw_only=True, eq=False, repr=False)
class Topic(Resource):
    """A retention of 0 is none."""

    path: str
    retention: int | Unknown = 0
    # Subscriptions that are attached to it, whether or not the estate holds them.
    attached: tuple[str, ...] | Unknown = ()
    labels: Mapping[str, str | Unknown] | Unknown = field(default_factory=dict)
    # Full paths.
    schema: str | Unknown | None = None
    kms_key: str | Unknown | None = None
    # Whether a message transform is switched on.
    transforms: bool = False


@dataclass(slots=True, kw_only=True, eq=False, repr=False)
class Subscription(Resource):
    """Times are in seconds, and the defaults are Google's."""

    path: str
    topic: str | Unknown
    delivery: Delivery | Unknown = "pull"
    ordering: bool | Unknown = False
    exactly_once: bool | Unknown = False
    ack_deadline: int | Unknown = 10
    retention: int | Unknown = 7 * DAY
    expiry: int | Unknown | None = 31 * DAY
    dead_letter_topic: str | Unknown | None = None
    labels: Mapping[str, str | Unknown] | Unknown = field(default_factory=dict)
    retain_acked: bool | Unknown = False
    transforms: bool = False
    # An export's table, as PROJECT.DATASET.TABLE, or its bucket.
    destination: str | Unknown | None = None
    # The email of the account that a push or an export acts as, where that is not the service agent.
    account: str | Unknown | None = None


@dataclass(slots=True, kw_only=True, eq=False, repr=False)
class Account(Resource):
    """A service account. Its path is its email."""

    path: str


@dataclass(slots=True, kw_only=True, eq=False, repr=False)
class Key(Resource):
    """A service-account key whose private half Terraform holds."""

    path: str
    account: str | Unknown


@dataclass(slots=True, kw_only=True, eq=False, repr=False)
class Schema(Resource):
    """`before` is what it is now, where the plan revises it."""

    path: str
    type: str | Unknown
    definition: str | Unknown
    before: "Schema | None" = None


@dataclass(slots=True, kw_only=True, eq=False, repr=False)
class Grant(Resource):
    """One role of one member. `path` is what it is on."""

    level: Level
    path: str | Unknown
    role: str | Unknown
    member: str | Unknown
    form: Literal["member", "binding", "policy"] = "member"
    # The expression of an IAM condition.
    condition: str = ""
    # One member that is not known yet makes a plan hide the whole list, so the role may have more members.
    partial: bool = False
    # That list passes through a local, of which a plan shows nothing.
    through_local: bool = False


@dataclass(slots=True, kw_only=True, eq=False, repr=False)
class Authority(Resource):
    """A binding, which owns one role of a resource, or a policy (no role), which owns them all."""

    level: Level
    path: str | Unknown
    role: str | Unknown | None
    condition: str = ""
    # What the apply takes away although nobody took it out of the configuration.
    removes: tuple[Grant, ...] = ()


@dataclass(slots=True, kw_only=True, eq=False, repr=False)
class StreamChange(Resource):
    """What a plan does to a topic, subscription or account that exists. Forgetting or abandoning one is not here."""

    action: Literal["update", "replace", "delete"]
    before: Topic | Subscription | Account
    after: Topic | Subscription | Account | None = None
    forced_by: tuple[str, ...] = ()

    @property
    def path(self) -> str:
        return self.before.path


@dataclass(slots=True, kw_only=True, eq=False, repr=False)
class Ending(Resource):
    """The plan takes away something that a stream could depend on."""

    kind: Dependency
    name: str
    # Such as "deletes" or "disables".
    verb: str
    # The address at which the plan makes it again under the same name.
    successor: str = ""


@dataclass(slots=True, kw_only=True, eq=False, repr=False)
class Link(Resource):
    """How a new subscription or grant names a topic or subscription of the same plan."""

    # The resource to report, and its attribute.
    path: str
    setting: str
    # What Google will take the name for, and what the author meant.
    target: str
    parent: Topic | Subscription
    # Whether the expression refers to the parent's block, and whether it may do so by `id`.
    traced: bool
    by_id: bool


@dataclass(slots=True, kw_only=True, eq=False, repr=False)
class Refusal(Resource):
    """A value that Google will not accept."""

    path: str | Unknown
    setting: str
    problem: str
    fix: str
    # The old resource is deleted before Google is asked for the new one.
    after_deletion: bool = False
    # False where Google may change the value instead.
    certain: bool = True


@dataclass(kw_only=True, eq=False, repr=False)
class Estate:
    """All that the rules judge."""

    topics: tuple[Topic, ...] = ()
    subscriptions: tuple[Subscription, ...] = ()
    accounts: tuple[Account, ...] = ()
    grants: tuple[Grant, ...] = ()
    # Permissions of custom roles, and project numbers by project id, where they are known.
    roles: Mapping[str, frozenset[str]] = field(default_factory=dict)
    project_numbers: Mapping[str, str] = field(default_factory=dict)

    # A live estate has every grant on the paths in `policies_read`, and knows nothing of other paths' grants.
    live: bool = False
    policies_read: frozenset[str] = frozenset()

    # Only a plan has these. `revoked` are grants that exist now and that it takes away.
    changes: tuple[StreamChange, ...] = ()
    revoked: tuple[Grant, ...] = ()
    authorities: tuple[Authority, ...] = ()
    keys: tuple[Key, ...] = ()
    schemas: tuple[Schema, ...] = ()
    endings: tuple[Ending, ...] = ()
    links: tuple[Link, ...] = ()
    refusals: tuple[Refusal, ...] = ()
    # Grants of other services' roles, which exports and customer keys need.
    outside_grants: tuple[Grant, ...] = ()
    outside_revoked: tuple[Grant, ...] = ()
    sensitive: frozenset[str] = frozenset()

    @cached_property
    def by_path(self) -> dict[str, Topic | Subscription]:
        resources: list[Topic | Subscription] = [*self.topics, *self.subscriptions]
        return {resource.path: resource for resource in resources}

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
    """Several plans as one project."""
    if len(estates) == 1:
        return estates[0]
    whole: dict[str, Any] = {}
    for name in (each.name for each in fields(Estate)):
        parts = [getattr(estate, name) for estate in estates]
        if isinstance(parts[0], Mapping):
            whole[name] = {key: value for part in parts for key, value in part.items()}
        elif isinstance(parts[0], tuple | frozenset):
            whole[name] = type(parts[0])(item for part in parts for item in part)
    return Estate(**whole)


def short_id(path: str | Unknown) -> str:
    """`orders` of `projects/acme/topics/orders`. Where a name is not known yet, its address stands for the path."""
    return path.rpartition("/")[2] if isinstance(path, str) and path.startswith("projects/") else str(path)


def project_of(path: str | Unknown) -> str | None:
    """`projects/acme` of `projects/acme/topics/orders`."""
    return "/".join(path.split("/")[:2]) if isinstance(path, str) and path.startswith("projects/") else None
