"""Builds an estate from a plan's changes."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from ..model import Estate, Grant, Key, Link, Refusal, Schema, StreamChange
from . import resources
from .attributes import Attributes, PlanIndex
from .changes import ResourceChange
from .document import NotAPlan
from .endings import read_endings
from .grants import IAM_TYPES, is_outside, read_iam
from .identities import CUSTOM_ROLES, KINDS, custom_role_name
from .instances import TerraformPlan
from .links import read_link
from .refusals import grant_refusals, lacking_schemas, refusals
from .revocations import IamChange, dropped_grants, read_authorities

_READERS: dict[str, Callable[[Attributes], Any]] = {
    "topic": resources.read_topic,
    "subscription": resources.read_subscription,
    "account": resources.read_account,
}


def read_plan(plan: dict[str, Any], source: str = "", *, one_of_several: bool = False, prior: bool = False) -> Estate:
    """What the plan will leave or, with `prior`, what there is before it. `source` names the plan in findings."""
    prefix = ""
    if one_of_several:
        # Addresses stand in for names that are not known yet, and other plans have the same addresses.
        prefix = f"{source}:"
    try:
        index = PlanIndex(TerraformPlan(plan, prefix, prior), source)
        return _EstateBuilder(index).build()
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        # The error's own text may quote a sensitive value.
        raise NotAPlan("parts of this plan are missing, or are not as Terraform writes them") from error


class _EstateBuilder:
    def __init__(self, index: PlanIndex) -> None:
        self._index = index
        # This has the topics, subscriptions and accounts that will exist, by kind, each with its attributes.
        self._modelled: dict[str, list[tuple[Attributes, Any]]] = defaultdict(list)
        # This has the other resources that will exist, by type.
        self._others: dict[str, list[Attributes]] = defaultdict(list)
        self._changes: list[StreamChange] = []
        self._iam: list[IamChange] = []
        for instance in index.plan.instances:
            self._add(instance)

    def _add(self, instance: ResourceChange) -> None:
        before = after = None
        if instance.before and (instance.destroyed or "update" in instance.actions):
            before = Attributes(self._index, instance, instance.before)
        if instance.after:
            after = Attributes(self._index, instance, instance.after)

        kind = KINDS.get(instance.type, "")
        if kind in _READERS:
            self._add_modelled(kind, before, after)
        elif instance.type in IAM_TYPES:
            self._add_iam(before, after)
        elif after:
            self._others[instance.type].append(after)

    def _add_modelled(self, kind: str, before: Attributes | None, after: Attributes | None) -> None:
        read = _READERS[kind]
        new = None
        if after:
            new = read(after)
            self._modelled[kind].append((after, new))
        if not before:
            return
        instance = before.instance
        change = StreamChange(
            action="update", before=read(before), after=new, forced_by=instance.forced_by, **before.origin
        )
        if instance.destroyed and new:
            change.action = "replace"
        elif instance.destroyed:
            change.action = "delete"
        self._changes.append(change)

    def _add_iam(self, before: Attributes | None, after: Attributes | None) -> None:
        either = after or before
        old = new = None
        if before:
            old = read_iam(before)
        if after:
            new = read_iam(after)
        if either:
            self._iam.append(IamChange(either, old, new))

    def _all(self, kind: str) -> tuple[Any, ...]:
        return tuple(resource for _, resource in self._modelled[kind])

    def build(self) -> Estate:
        granted: list[Grant] = []
        revoked: list[Grant] = []
        for change in self._iam:
            if change.new:
                granted += change.new.grants
            revoked += dropped_grants(change)
        grants = tuple(grant for grant in granted if not is_outside(grant))
        return Estate(
            topics=self._all("topic"),
            subscriptions=self._all("subscription"),
            accounts=self._all("account"),
            schemas=tuple(self._schemas()),
            keys=tuple(self._keys()),
            grants=grants,
            revoked=tuple(grant for grant in revoked if not is_outside(grant)),
            outside_grants=tuple(filter(is_outside, granted)),
            outside_revoked=tuple(filter(is_outside, revoked)),
            authorities=tuple(read_authorities(self._iam, grants)),
            roles=self._custom_roles(),
            project_numbers=self._project_numbers(),
            changes=tuple(self._changes),
            endings=tuple(read_endings(self._index)),
            links=tuple(filter(None, self._links())),
            refusals=tuple(self._refusals()),
            # This comes last, because a sensitive value is noted when it is read.
            sensitive=self._index.secrets(),
        )

    def _schemas(self) -> Iterator[Schema]:
        for after in self._others["google_pubsub_schema"]:
            schema = resources.read_schema(after)
            instance = after.instance
            if "update" in instance.actions and instance.before:
                schema.before = resources.read_schema(Attributes(self._index, instance, instance.before))
            yield schema

    def _keys(self) -> Iterator[Key]:
        for key in self._others["google_service_account_key"]:
            if key.text("public_key_data") == "":
                account = key.reference("account", "service_account_id")
                yield Key(path=key.instance.stand_in, account=account, **key.origin)

    def _custom_roles(self) -> dict[str, frozenset[str]]:
        roles = {}
        for type_ in CUSTOM_ROLES:
            for role in self._others[type_]:
                permissions = role.values.get("permissions")
                if isinstance(permissions, list) and None not in permissions:
                    roles[custom_role_name(role.instance, role.values)] = frozenset(permissions)
        return roles

    def _project_numbers(self) -> dict[str, str]:
        numbers = {}
        for project in (*self._others["google_project"], *self._others["data.google_project"]):
            name = project.known_text("project_id")
            number = project.known_text("number")
            # A data source may be given the number in place of the id.
            if name[:1].isalpha() and number.isdigit():
                numbers[name.removeprefix("projects/")] = number
        return numbers

    def _links(self) -> Iterator[Link | None]:
        parents = {parent.path: parent for parent in (*self._all("topic"), *self._all("subscription"))}
        for attributes, subscription in self._modelled["subscription"]:
            if subscription.created:
                yield read_link(attributes, "topic", subscription.path, parents)
        for attributes, _, new in self._iam:
            if new and new.level in ("topic", "subscription") and attributes.instance.created:
                yield read_link(attributes, new.level, None, parents)

    def _refusals(self) -> Iterator[Refusal]:
        for kind in ("topic", "subscription"):
            for attributes, resource in self._modelled[kind]:
                if resource.touched:
                    yield from refusals(attributes, kind, resource.path)
        yield from lacking_schemas(self._modelled["subscription"], self._all("topic"))
        for schema in self._others["google_pubsub_schema"]:
            if schema.instance.touched:
                yield from refusals(schema, "schema", schema.own_path("schema"))
        for attributes, _, new in self._iam:
            if new and attributes.instance.touched:
                for grant in new.grants:
                    yield from grant_refusals(attributes, grant)
