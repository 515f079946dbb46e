"""Reads the member, binding and policy forms of IAM into grants."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..iam import PUBLIC, ROLES, is_pubsub_role
from ..model import UNKNOWN, Grant, Level, Unknown
from .attributes import Attributes
from .changes import Step, dig
from .references import references

# For each kind of resource that has IAM: the level, and the attribute that names the resource.
_TARGETS: dict[str, tuple[Level, str]] = {
    "pubsub_topic": ("topic", "topic"),
    "pubsub_subscription": ("subscription", "subscription"),
    "service_account": ("account", "service_account_id"),
    "project": ("project", "project"),
    "folder": ("project", "folder"),
    "organization": ("project", "org_id"),
    "kms_crypto_key": ("key", "crypto_key_id"),
    "kms_key_ring": ("key", "key_ring_id"),
    "bigquery_table": ("table", "table_id"),
    "bigquery_dataset": ("table", "dataset_id"),
    "storage_bucket": ("bucket", "bucket"),
}
IAM_TYPES = {
    f"google_{target}_iam_{form}": (target, form) for target in _TARGETS for form in ("member", "binding", "policy")
}
OUTSIDE = ("key", "table", "bucket")
_OUTSIDE_ROLES = ("roles/bigquery.", "roles/storage.", "roles/cloudkms.")


class Member(NamedTuple):
    name: str | Unknown
    # The plan hides the rest of its list.
    partial: bool = False
    through_local: bool = False


# A role, a member and a condition.
Entry = tuple[str | Unknown, Member, str]


class IamResource(NamedTuple):
    level: Level
    path: str | Unknown
    form: Any
    # None for a policy.
    role: str | Unknown | None
    condition: str
    grants: list[Grant]


def is_outside(grant: Grant) -> bool:
    return grant.level in OUTSIDE or (grant.level == "project" and str(grant.role).startswith(_OUTSIDE_ROLES))


def _matters(level: Level, role: str | Unknown) -> bool:
    """On a project, most predefined roles mean nothing to a stream."""
    if level != "project" or not str(role).startswith("roles/"):
        return True
    return is_pubsub_role(role) or role in ROLES or str(role).startswith(_OUTSIDE_ROLES)


def read_iam(attributes: Attributes) -> IamResource:
    form: Any
    target, form = IAM_TYPES[attributes.instance.type]
    level, path = _TARGETS[target][0], _path(attributes, target)
    if form == "policy":
        owned, owned_condition, entries = None, "", _policy(attributes)
    else:
        owned, owned_condition = _role(attributes, ()), _condition(attributes, ())
        members = [_member(attributes)] if form == "member" else _members(attributes, ())
        entries = ((owned, member, owned_condition) for member in members)
    common: Any = attributes.origin | {"level": level, "path": path, "form": form}
    grants = [
        Grant(role=role, member=member, partial=partial, through_local=local, condition=condition, **common)
        for role, (member, partial, local), condition in entries
        if _matters(level, role)
    ]
    return IamResource(level, path, form, owned, owned_condition, grants)


def _path(attributes: Attributes, target: str) -> str | Unknown:
    """For another service's resource only the last name, which all the forms that the provider accepts end in."""
    level, name = _TARGETS[target]
    if level not in OUTSIDE and level != "project":
        return attributes.reference(level, name)
    value = attributes.text(name)
    if isinstance(value, Unknown):
        return value
    return value.rpartition("/")[2] if level in OUTSIDE else f"{target}s/{value.removeprefix(f'{target}s/')}"


def _resolved(attributes: Attributes, at: tuple[Step, ...], name: str, kind: str) -> str | Unknown:
    # A policy's blocks are a set, in another order than the configuration's, so only a lone one can be traced.
    if at and len(attributes.values.get(at[0])) > 1:
        at = at[:1]
    return attributes.lookup.resolver.resolve(attributes.instance, (*at, name), kind)


def _role(attributes: Attributes, at: tuple[Step, ...]) -> str | Unknown:
    role = attributes.text(*at, "role")
    return role if isinstance(role, str) else _resolved(attributes, at, "role", "role")


def _condition(attributes: Attributes, at: tuple[Step, ...]) -> str:
    return str(attributes.text(*at, "condition", 0, "expression"))


def _member(attributes: Attributes) -> Member:
    member = attributes.text("member")
    return Member(_resolved(attributes, (), "member", "member") if isinstance(member, Unknown) else member)


def _members(attributes: Attributes, at: tuple[Step, ...]) -> Iterator[Member]:
    members = attributes.typed(list, *at, "members")
    if members is UNKNOWN:
        yield from _hidden_members(attributes, at)
        return
    for index in range(len(members or ())):
        member = attributes.text(*at, "members", index)
        yield Member(_resolved(attributes, at, "members", "member") if isinstance(member, Unknown) else member)


def _hidden_members(attributes: Attributes, at: tuple[Step, ...]) -> Iterator[Member]:
    """The identities that the list is computed from, and any public member in the variables that it uses."""
    tracer = attributes.lookup.resolver.tracer
    site = tracer.site(attributes.instance)
    expression = site and dig(site.block, ("expressions", *at, "members"))
    if not site or not references(expression):
        yield Member(Unknown(attributes.instance.stand_in))
        return
    through_local = any(not each.block for each in tracer.sources(expression, site))
    yield Member(_resolved(attributes, at, "members", "member"), True, through_local)
    if through_local and any(f'"{public}"' in json.dumps(attributes.lookup.plan.variables) for public in PUBLIC):
        yield Member(Unknown(attributes.instance.stand_in))
    given = json.dumps(list(tracer.given(expression, site)))
    yield from (Member(public) for public in PUBLIC if f'"{public}"' in given)


def _policy(attributes: Attributes) -> Iterator[Entry]:
    text = attributes.typed(str, "policy_data")
    if text is UNKNOWN:
        lookup = attributes.lookup
        source = lookup.policies.get(str(lookup.resolver.resolve(attributes.instance, ("policy_data",), "policy")))
        if source is None or source.after is None or not isinstance(bindings := source.after.get("binding"), list):
            yield UNKNOWN, Member(UNKNOWN), ""
            return
        blocks = Attributes(lookup, source, source.after)
        for at in (("binding", index) for index in range(len(bindings))):
            role, condition = _role(blocks, at), _condition(blocks, at)
            yield from ((role, member, condition) for member in _members(blocks, at))
        return
    for binding in json.loads(text or "{}").get("bindings") or ():
        for member in binding.get("members") or ():
            if attributes.values.is_sensitive("policy_data"):
                attributes.lookup.sensitive.add(member)
            yield binding["role"], Member(member), (binding.get("condition") or {}).get("expression", "")
