"""Builds an estate from a plan's changes."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

from ..model import Estate, Grant, Key, Link, Neighbour, Refusal, Schema, StreamChange
from ..names import without_keys
from ..written import SourceReader
from . import resources
from .attributes import Attributes, PlanIndex
from .changes import ResourceChange
from .document import NotAPlan
from .endings import dependency_name, read_endings, read_new_dependencies
from .grants import iam_type, read_iam
from .identities import CUSTOM_ROLES, KINDS, custom_role_name
from .instances import TerraformPlan
from .links import read_link
from .neighbour_refusals import alert_refusals, export_refusals
from .neighbours import mentions_stream, read_neighbours
from .refusals import grant_refusals, refusals
from .revocations import IamChange, dropped_grants, read_authorities

_READERS: dict[str, Callable[[Attributes], Any]] = {
    "topic": resources.read_topic,
    "subscription": resources.read_subscription,
    "account": resources.read_account,
}


def read_plan(
    plan: dict[str, Any],
    source: str = "",
    *,
    one_of_several: bool = False,
    prior: bool = False,
    read_source: SourceReader | None = None,
) -> Estate:
    """What the plan will leave or, with `prior`, what there is before it. `source` names the plan in findings."""
    prefix = ""
    if one_of_several:
        # Addresses stand in for names that are not known yet, and other plans have the same addresses.
        prefix = f"{source}:"
    try:
        index = PlanIndex(TerraformPlan(plan, prefix, prior), source, read_source)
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
        elif iam_type(instance.type):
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
        index = self._index
        neighbours, unjudged = self._neighbours()
        new_dependencies = read_new_dependencies(index)
        replaced = [instance for instance in index.plan.instances if instance.action == "replace"]
        return Estate(
            topics=self._all("topic"),
            subscriptions=self._all("subscription"),
            accounts=self._all("account"),
            schemas=tuple(self._schemas()),
            keys=tuple(self._keys()),
            grants=tuple(granted),
            revoked=tuple(revoked),
            authorities=tuple(read_authorities(self._iam, granted)),
            roles=self._custom_roles(),
            project_numbers=self._project_numbers(),
            changes=tuple(self._changes),
            endings=tuple(read_endings(index, new_dependencies)),
            links=tuple(filter(None, self._links())),
            refusals=tuple(self._refusals()),
            neighbours=tuple(neighbours),
            unjudged=tuple(unjudged),
            blocks=frozenset((index.source, address) for address in index.plan.block_addresses()),
            replaced=frozenset((index.source, instance.address) for instance in replaced),
            project_lookups=self._project_lookups(),
            new_dependencies=new_dependencies,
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

    def _project_lookups(self) -> dict[tuple[str, str, str], str]:
        lookups = {}
        for lookup in self._others["data.google_project"]:
            instance = lookup.instance
            project = lookup.known_text("project_id").removeprefix("projects/")
            if project and instance.key is None:
                module = instance.address.removesuffix(instance.block)
                lookups[self._index.source, module, project] = instance.block
        return lookups

    def _neighbours(self) -> tuple[list[Neighbour], list[str]]:
        """The senders and readers, and the addresses of the other blocks that refer to a stream."""
        neighbours: list[Neighbour] = []
        unjudged = set()
        for resource in chain.from_iterable(self._others.values()):
            found = read_neighbours(resource)
            neighbours += found
            block = without_keys(resource.instance.address)
            if not found and block not in unjudged and mentions_stream(resource):
                unjudged.add(block)
        return neighbours, sorted(unjudged)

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
        topics = {topic.path: topic for topic in self._all("topic")}
        tables = {dependency_name(table): table for table in self._others["google_bigquery_table"]}
        for attributes, subscription in self._modelled["subscription"]:
            if subscription.delivery == "bigquery":
                yield from export_refusals(attributes, subscription, topics.get(subscription.topic), tables)
        yield from alert_refusals(self._others["google_monitoring_alert_policy"])
        for schema in self._others["google_pubsub_schema"]:
            if schema.instance.touched:
                yield from refusals(schema, "schema", schema.own_path("schema"))
        for attributes, _, new in self._iam:
            if new and attributes.instance.touched:
                for grant in new.grants:
                    yield from grant_refusals(attributes, grant)
