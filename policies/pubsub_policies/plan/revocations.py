"""Which grants a plan takes away, and which IAM resources own a role outright."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from ..iam import identity, is_pubsub_role
from ..model import UNKNOWN, Authority, Estate, Grant, Unknown
from .attributes import Attributes
from .changes import ResourceChange
from .grants import IamResource, read_iam


class IamChange(NamedTuple):
    attributes: Attributes
    # None where there is no such side, and `old` also where the plan leaves the resource as it is.
    old: IamResource | None
    new: IamResource | None


def dropped(change: IamChange) -> list[Grant]:
    """What one IAM resource stops granting. A member or role that is not known yet may be the old one."""
    attributes, old, new = change
    if old is None:
        return []
    # With create_before_destroy the deletion comes last, and takes away what was just granted again.
    if new is None or attributes.instance.actions == ["create", "delete"]:
        staying = []
    else:
        staying = new.grants if new.path == old.path or isinstance(new.path, Unknown) else []
    kept = {
        (_or_any(grant.role), UNKNOWN if grant.partial else _or_any(identity(grant.member)), grant.condition)
        for grant in staying
    }
    return [
        grant
        for grant in old.grants
        if not str(grant.member).startswith("deleted:")
        and kept.isdisjoint(product((grant.role, UNKNOWN), (identity(grant.member), UNKNOWN), (grant.condition, "")))
    ]


def _or_any(value: str | Unknown) -> str | Unknown:
    return UNKNOWN if isinstance(value, Unknown) else value


def authorities(changes: list[IamChange], grants: tuple[Grant, ...]) -> Iterator[Authority]:
    remaining = Estate(grants=grants).grants_on
    for change in changes:
        resource = change.new or change.old
        if resource is None or not _owns_pubsub_roles(resource):
            continue
        if change.new is None:
            # Deleting it clears the role for everyone, also for grants that other resources go on claiming.
            removes = [grant for grant in remaining.get(resource.path, ()) if resource.role in (None, grant.role)]
        else:
            removes = []
        removes += _added_by_others(change)
        if change.new or removes:
            yield Authority(
                level=resource.level,
                path=resource.path,
                role=resource.role,
                condition=resource.condition,
                removes=tuple(removes),
                **change.attributes.origin,
            )


def _owns_pubsub_roles(resource: IamResource) -> bool:
    if resource.form == "member":
        return False
    if resource.level == "project":
        return resource.role is None or is_pubsub_role(resource.role)
    return resource.level in ("topic", "subscription")


def _added_by_others(change: IamChange) -> list[Grant]:
    """The dropped grants that the last apply did not make. The author took the others out on purpose."""
    lookup = change.attributes.lookup
    drift = lookup.plan.drift.get(change.attributes.instance.address)
    stored = drift and ResourceChange(drift)
    if not stored or not stored.before:
        return []
    ours = {
        (grant.role, identity(grant.member)) for grant in read_iam(Attributes(lookup, stored, stored.before)).grants
    }
    return [grant for grant in dropped(change) if (grant.role, identity(grant.member)) not in ours]
