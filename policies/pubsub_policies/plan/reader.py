"""Builds an estate from a plan's changes."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from ..model import Account, Estate, Key, Link, Refusal, Schema, StreamChange, Subscription, Topic
from . import resources
from .attributes import Attributes, Lookup
from .changes import ResourceChange
from .document import NotAPlan
from .endings import endings
from .grants import IAM_TYPES, is_outside, read_iam
from .instances import TerraformPlan
from .links import read_link
from .refusals import grant_refusals, lacking_schemas, refusals
from .resolve import CUSTOM_ROLES, KINDS, role_name
from .revocations import IamChange, authorities, dropped

_READERS: dict[str, Callable[[Attributes], Any]] = {
    "topic": resources.read_topic,
    "subscription": resources.read_subscription,
    "account": resources.read_account,
}


def read_plan(plan: dict[str, Any], source: str = "", *, one_of_several: bool = False, prior: bool = False) -> Estate:
    """What the plan will leave or, with `prior`, what there is before it. `source` names the plan in findings."""
    try:
        # Addresses stand in for names that are not known yet, and other plans have the same addresses.
        return _Reader(Lookup(TerraformPlan(plan, f"{source}:" if one_of_several else "", prior), source)).estate()
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        # The error's own text may quote a sensitive value.
        raise NotAPlan("parts of this plan are missing, or are not as Terraform writes them") from error


class _Reader:
    def __init__(self, lookup: Lookup) -> None:
        self._lookup = lookup
        # By resource type, what will exist.
        self._after: dict[str, list[Attributes]] = defaultdict(list)
        self._kept: dict[str, list[tuple[Attributes, Any]]] = defaultdict(list)
        self._changes: list[StreamChange] = []
        self._iam: list[IamChange] = []
        for instance in lookup.plan.instances:
            self._read(instance)

    def _read(self, instance: ResourceChange) -> None:
        after = Attributes(self._lookup, instance, instance.after) if instance.after else None
        changed = instance.destroyed or "update" in instance.actions
        before = Attributes(self._lookup, instance, instance.before) if changed and instance.before else None
        kind = KINDS.get(instance.type, "")
        if kind in _READERS:
            new = after and _READERS[kind](after)
            if after:
                self._kept[kind].append((after, new))
            if before:
                self._changes.append(_change(before, _READERS[kind](before), new))
        elif instance.type in IAM_TYPES and (either := after or before):
            old, new = (read_iam(side) if side else None for side in (before, after))
            self._iam.append(IamChange(either, old, new))
        elif after:
            self._after[instance.type].append(after)

    def estate(self) -> Estate:
        granted = [grant for change in self._iam if change.new for grant in change.new.grants]
        revoked = [grant for change in self._iam if change.old for grant in dropped(change)]
        grants = tuple(grant for grant in granted if not is_outside(grant))
        return Estate(
            topics=tuple(topic for _, topic in self._kept["topic"]),
            subscriptions=tuple(subscription for _, subscription in self._kept["subscription"]),
            accounts=tuple(account for _, account in self._kept["account"]),
            schemas=tuple(map(self._schema, self._after["google_pubsub_schema"])),
            keys=tuple(self._keys()),
            grants=grants,
            revoked=tuple(grant for grant in revoked if not is_outside(grant)),
            outside_grants=tuple(filter(is_outside, granted)),
            outside_revoked=tuple(filter(is_outside, revoked)),
            authorities=tuple(authorities(self._iam, grants)),
            roles=dict(self._roles()),
            project_numbers=dict(self._project_numbers()),
            changes=tuple(self._changes),
            endings=tuple(endings(self._lookup)),
            links=tuple(filter(None, self._links())),
            refusals=tuple(self._refusals()),
            # Last, since reading a value is what notes it.
            sensitive=self._lookup.secrets(),
        )

    def _schema(self, after: Attributes) -> Schema:
        instance = after.instance
        if "update" in instance.actions and instance.before:
            return resources.read_schema(
                after, resources.read_schema(Attributes(self._lookup, instance, instance.before))
            )
        return resources.read_schema(after)

    def _keys(self) -> Iterator[Key]:
        for key in self._after["google_service_account_key"]:
            if key.text("public_key_data") == "":
                account = key.reference("account", "service_account_id")
                yield Key(path=key.instance.stand_in, account=account, **key.origin)

    def _roles(self) -> Iterator[tuple[str, frozenset[str]]]:
        for role in (role for type_ in CUSTOM_ROLES for role in self._after[type_]):
            permissions = role.values.get("permissions")
            if isinstance(permissions, list) and None not in permissions:
                yield role_name(role.instance, role.values), frozenset(permissions)

    def _project_numbers(self) -> Iterator[tuple[str, str]]:
        for project in (*self._after["google_project"], *self._after["data.google_project"]):
            name, number = project.text("project_id"), project.text("number")
            # A data source may be given the number in place of the id.
            if isinstance(name, str) and isinstance(number, str) and name[:1].isalpha() and number.isdigit():
                yield name.removeprefix("projects/"), number

    def _links(self) -> Iterator[Link | None]:
        held = {resource.path: resource for kind in ("topic", "subscription") for _, resource in self._kept[kind]}
        for attributes, subscription in self._kept["subscription"]:
            if subscription.created:
                yield read_link(attributes, "topic", subscription.path, held)
        for attributes, _, new in self._iam:
            if new and new.level in ("topic", "subscription") and attributes.instance.created:
                yield read_link(attributes, new.level, None, held)

    def _refusals(self) -> Iterator[Refusal]:
        for kind in ("topic", "subscription"):
            for attributes, resource in self._kept[kind]:
                if resource.touched:
                    yield from refusals(attributes, kind, resource.path)
        yield from lacking_schemas(self._kept["subscription"], [topic for _, topic in self._kept["topic"]])
        for schema in self._after["google_pubsub_schema"]:
            if schema.instance.touched:
                yield from refusals(schema, "schema", schema.own_path("schema"))
        for attributes, _, new in self._iam:
            if new and attributes.instance.touched:
                yield from (refusal for grant in new.grants for refusal in grant_refusals(attributes, grant))


def _change(before: Attributes, old: Topic | Subscription | Account, new: Any) -> StreamChange:
    instance = before.instance
    action: Any = "update"
    if instance.destroyed:
        action = "replace" if new else "delete"
    return StreamChange(action=action, before=old, after=new, forced_by=instance.forced_by, **before.origin)
