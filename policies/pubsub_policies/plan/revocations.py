"""Finds the grants that a plan takes away, and the IAM resources that own a role outright."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from ..iam import PolicyIndex, identity, is_same_path
from ..model import UNKNOWN, Authority, Grant, Unknown
from .attributes import Attributes
from .changes import ResourceChange
from .grants import IamResource, read_iam


class IamChange(NamedTuple):
    attributes: Attributes
    # `old` is None if the resource is new or stays as it is, and `new` is None if the resource goes.
    old: IamResource | None
    new: IamResource | None


def dropped_grants(change: IamChange) -> list[Grant]:
    """What one IAM resource stops granting. A member or role that is not known yet may be the old one."""
    if change.old is None:
        return []
    kept = {_entry_pattern(grant) for grant in _staying_grants(change, change.old)}
    dropped = []
    for grant in change.old.grants:
        if str(grant.member).startswith("deleted:"):
            continue
        covering = product((grant.role, UNKNOWN), (identity(grant.member), UNKNOWN), (grant.condition, ""))
        if kept.isdisjoint(covering):
            dropped.append(grant)
    return dropped


def _staying_grants(change: IamChange, old: IamResource) -> list[Grant]:
    # With create_before_destroy the deletion comes last, and takes away what was just granted again.
    if change.new is None or change.attributes.instance.actions == ["create", "delete"]:
        return []
    if isinstance(change.new.path, Unknown) or is_same_path(change.new.path, str(old.path)):
        return change.new.grants
    return []


def _entry_pattern(grant: Grant) -> tuple[str | Unknown, str | Unknown, str]:
    """The grant's role, member and condition, with UNKNOWN for a part that could be anything."""
    role = grant.role
    if isinstance(role, Unknown):
        role = UNKNOWN
    member = identity(grant.member)
    if grant.partial or isinstance(member, Unknown):
        member = UNKNOWN
    return role, member, grant.condition


def read_authorities(changes: list[IamChange], grants: list[Grant]) -> Iterator[Authority]:
    remaining = None
    for change in changes:
        resource = change.new or change.old
        if resource is None or resource.form == "member":
            continue
        removes = []
        if change.new is None:
            remaining = remaining or PolicyIndex(grants)
            # Deleting it clears the role for everyone, also for grants that other resources go on claiming.
            for grant in remaining.on(resource.level, resource.path):
                if resource.role is None or (resource.role, resource.condition) == (grant.role, grant.condition):
                    removes.append(grant)
        removes += _added_by_others(change)
        if change.new or removes:
            yield Authority(
                level=resource.level,
                path=resource.path,
                role=resource.role,
                condition=resource.condition,
                removes=tuple(removes),
                deleted=change.new is None,
                **change.attributes.origin,
            )


def _added_by_others(change: IamChange) -> list[Grant]:
    """The dropped grants that the last apply did not make. The author took the others out on purpose."""
    index = change.attributes.index
    drift = index.plan.drift.get(change.attributes.instance.address)
    if not drift:
        return []
    stored = ResourceChange(drift)
    if stored.before is None:
        return []
    last_applied = read_iam(Attributes(index, stored, stored.before))
    ours = {(grant.role, identity(grant.member)) for grant in last_applied.grants}
    return [grant for grant in dropped_grants(change) if (grant.role, identity(grant.member)) not in ours]
