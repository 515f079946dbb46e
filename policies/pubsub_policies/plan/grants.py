"""Reads the member, binding and policy forms of IAM into grants."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from ..iam import PUBLIC, key_path
from ..model import UNKNOWN, Grant, Level, Unknown
from .attributes import Attributes
from .changes import Step, dig
from .references import references

_IAM_TYPE = re.compile(r"google_(\w+)_iam_(member|binding|policy)")
# Each of these kinds of resource has a level, and attributes that name the resource.
_TARGETS: dict[str, tuple[Level, tuple[str, ...]]] = {
    "pubsub_topic": ("topic", ("topic",)),
    "pubsub_subscription": ("subscription", ("subscription",)),
    "service_account": ("account", ("service_account_id",)),
    "project": ("project", ("project",)),
    "folder": ("project", ("folder",)),
    "organization": ("project", ("org_id",)),
    "kms_crypto_key": ("key", ("crypto_key_id",)),
    "kms_key_ring": ("key ring", ("key_ring_id",)),
    "bigquery_table": ("table", ("dataset_id", "table_id")),
    "bigquery_dataset": ("dataset", ("dataset_id",)),
    "storage_bucket": ("bucket", ("bucket",)),
}
# Any other kind is named by the attributes that are left after these.
_NOT_NAMES = {"id", "etag", "role", "member", "members", "condition", "policy_data", "project", "location", "region"}

# The steps lead to a `binding` block of a policy's data source. They are empty for a resource's own attributes.
Steps = tuple[Step, ...]


class ListedMember(NamedTuple):
    name: str | Unknown
    # The plan hides the rest of its list.
    partial: bool = False
    through_local: bool = False


# An entry of a policy is a role, a member and a condition.
PolicyEntry = tuple[str | Unknown, ListedMember, str]


class IamResource(NamedTuple):
    level: Level
    path: str | Unknown
    form: Any
    # A policy has no role of its own.
    role: str | Unknown | None
    condition: str
    grants: list[Grant]


@lru_cache(maxsize=1024)
def iam_type(type_: str) -> tuple[str, str] | None:
    """The kind of resource that an IAM resource type is for, and its form. It is None for any other type."""
    match = _IAM_TYPE.fullmatch(type_)
    if match is None:
        return None
    return match[1], match[2]


def read_iam(attributes: Attributes) -> IamResource:
    target, form = iam_type(attributes.instance.type) or ("", "")
    level, names = _TARGETS.get(target, ("other", ()))
    path = _path(attributes, target, level, names)
    if form == "policy":
        resource = IamResource(level, path, form, None, "", [])
        entries = list(_policy_entries(attributes))
    else:
        role = _role(attributes, ())
        condition = _condition(attributes, ())
        resource = IamResource(level, path, form, role, condition, [])
        if form == "member":
            entries = [(role, _member(attributes), condition)]
        else:
            entries = [(role, member, condition) for member in _members(attributes, ())]

    for role, member, condition in entries:
        grant = Grant(
            level=level,
            path=path,
            role=role,
            member=member.name,
            form=resource.form,
            condition=condition,
            partial=member.partial,
            through_local=member.through_local,
            **attributes.origin,
        )
        resource.grants.append(grant)
    return resource


def _path(attributes: Attributes, target: str, level: Level, names: tuple[str, ...]) -> str | Unknown:
    if level in ("topic", "subscription", "account"):
        return attributes.reference(level, names[0])
    if level == "other":
        names = _naming_attributes(attributes)
    values = [attributes.text(name) for name in names]
    if UNKNOWN in values:
        return attributes.unknown(names[values.index(UNKNOWN)])
    texts = list(map(str, values))

    if level == "project":
        collection = f"{target}s/"
        return collection + texts[0].removeprefix(collection)
    if level in ("key", "key ring"):
        return key_path(texts[0])
    # All the forms that the provider accepts for these names end in the same last name.
    parts = [text.rpartition("/")[2] for text in texts]
    if level == "other":
        parts = [attributes.known_text("location") or attributes.known_text("region"), ".".join([target, *parts])]
    if level != "bucket":
        parts.insert(0, attributes.known_text("project"))
    return "/".join(filter(None, parts))


def _naming_attributes(attributes: Attributes) -> tuple[str, ...]:
    names = {*attributes.values.known, *attributes.values.unknown} - _NOT_NAMES
    return tuple(name for name in sorted(names) if isinstance(attributes.values.get(name), str | Unknown))


def _resolve(attributes: Attributes, at: Steps, name: str, kind: str) -> str | Unknown:
    # A policy's blocks are a set, in another order than the configuration's, so only a lone one can be traced.
    if at and len(attributes.values.get(at[0])) > 1:
        at = at[:1]
    return attributes.resolve(kind, *at, name)


def _role(attributes: Attributes, at: Steps) -> str | Unknown:
    role = attributes.text(*at, "role")
    if isinstance(role, Unknown):
        return _resolve(attributes, at, "role", "role")
    return role


def _condition(attributes: Attributes, at: Steps) -> str:
    return str(attributes.text(*at, "condition", 0, "expression"))


def _member(attributes: Attributes) -> ListedMember:
    member = attributes.text("member")
    if isinstance(member, Unknown):
        member = attributes.resolve("member", "member")
    return ListedMember(member)


def _members(attributes: Attributes, at: Steps) -> Iterator[ListedMember]:
    members = attributes.typed(list, *at, "members")
    if members is UNKNOWN:
        yield from _hidden_members(attributes, at)
        return
    for position in range(len(members or ())):
        member = attributes.text(*at, "members", position)
        if isinstance(member, Unknown):
            member = _resolve(attributes, at, "members", "member")
        yield ListedMember(member)


def _hidden_members(attributes: Attributes, at: Steps) -> Iterator[ListedMember]:
    """The identities that an unknown list is computed from, and any public member in the variables that it uses."""
    tracer = attributes.index.tracer
    anyone = ListedMember(Unknown(attributes.instance.stand_in))
    site = tracer.site(attributes.instance)
    expression = site and dig(site.block, ("expressions", *at, "members"))
    if not site or not references(expression):
        yield anyone
        return

    through_local = any(not source.block for source in tracer.sources(expression, site))
    identities = _resolve(attributes, at, "members", "member")
    yield ListedMember(identities, partial=True, through_local=through_local)
    if through_local and _public_members_in(attributes.index.plan.variables):
        yield anyone
    for public in _public_members_in(tracer.known_values(expression, site)):
        yield ListedMember(public)


def _public_members_in(values: object) -> list[str]:
    text = json.dumps(values)
    return [public for public in PUBLIC if f'"{public}"' in text]


def _policy_entries(attributes: Attributes) -> Iterator[PolicyEntry]:
    text = attributes.typed(str, "policy_data")
    if text is UNKNOWN:
        yield from _deferred_policy_entries(attributes)
        return
    for binding in json.loads(text or "{}").get("bindings") or ():
        condition = (binding.get("condition") or {}).get("expression", "")
        for member in binding.get("members") or ():
            if attributes.values.is_sensitive("policy_data"):
                attributes.index.sensitive.add(member)
            yield binding["role"], ListedMember(member), condition


def _deferred_policy_entries(attributes: Attributes) -> Iterator[PolicyEntry]:
    """The policy is not known yet, but its data source shows the bindings that it will be made from."""
    index = attributes.index
    data_source = index.policies.get(str(attributes.resolve("policy", "policy_data")))
    if data_source is None or data_source.after is None or not isinstance(data_source.after.get("binding"), list):
        yield UNKNOWN, ListedMember(UNKNOWN), ""
        return
    policy = Attributes(index, data_source, data_source.after)
    for position in range(len(data_source.after.get("binding"))):
        at = ("binding", position)
        role = _role(policy, at)
        condition = _condition(policy, at)
        for member in _members(policy, at):
            yield role, member, condition
