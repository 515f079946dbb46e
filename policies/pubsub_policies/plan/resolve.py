"""Turns the sources of an unknown attribute into the topic, subscription, account or member that it will be."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from ..model import UNKNOWN, Unknown
from ..paths import short_id
from .changes import ResourceChange, Step, Values, dig
from .identities import CUSTOM_ROLES, KINDS, custom_role_name, members_from, path_of
from .instances import TerraformPlan
from .references import Site, Source, Tracer, references, uses_instance

DEAD_LETTER_TOPIC = ("dead_letter_policy", 0, "dead_letter_topic")
# What any other type leaves unknown, such as a random id or a deferred data source, could be any value at all.
_PREDICTABLE = (
    "google_",
    "data.google_project",
    "data.google_iam_policy",
    "data.google_storage_project_",
    "time_sleep",
)
# A module often has these for other reasons, and nobody computes the name of the public from them.
_NEVER_PUBLIC = (
    "random_password",
    "random_bytes",
    "null_resource",
    "time_",
    "tls_",
    "local_",
    "archive_",
    "data.archive_",
)
_NAMING_ATTRIBUTES = (None, "id", "name", "email", "member", "number")


class Candidates(NamedTuple):
    """The values that an unknown attribute may take."""

    values: frozenset[str] = frozenset()
    # It may also be any other value.
    wild: bool = False
    # It is a copy of this other unknown attribute, so the two will have the same value.
    copy_of: Unknown | None = None


def _only(value: str) -> Candidates:
    return Candidates(frozenset([value]))


def _copy_of(value: str | Unknown) -> Candidates:
    """The candidates of an expression such as `topic = google_pubsub_subscription.reader.topic`."""
    if isinstance(value, str):
        return _only(value)
    return Candidates(value.among, wild=not value.among, copy_of=value)


def _union(parts: list[Candidates]) -> Candidates:
    if len(parts) == 1:
        return parts[0]
    wild = any(part.wild for part in parts)
    value_sets = {part.values for part in parts if part.values}
    if len(value_sets) == 1:
        # Copying the set for each of many instances would take quadratic time.
        return Candidates(value_sets.pop(), wild)
    return Candidates(frozenset().union(*value_sets), wild)


def _is_attribute_of_grant(block: str, kind: str) -> bool:
    if kind == "member":
        return "_iam_member." in block
    return block.startswith(f"google_pubsub_{kind}_iam_")


class Resolver:
    def __init__(self, plan: TerraformPlan, tracer: Tracer) -> None:
        self._plan = plan
        self.tracer = tracer
        self._by_source: dict[tuple[Source, str], Candidates] = {}
        self._by_references: dict[object, Candidates] = {}

    def resolve(self, instance: ResourceChange, steps: tuple[Step, ...], kind: str) -> str | Unknown:
        """`kind` is one of KINDS' values, "member", "role", or "policy" for the address of a policy's data source."""
        site = self.tracer.site(instance)
        if site is None:
            return Unknown(repr((instance.stand_in, steps)))
        expression = dig(site.block, ("expressions", *steps))
        values, wild, copy_of = self._of_expression(expression, site, kind)
        if copy_of is not None and len(references(expression)) == 1:
            return copy_of
        if len(values) == 1 and not wild:
            return next(iter(values))
        origin = self.origin(instance, steps, expression)
        if wild:
            return Unknown(origin)
        return Unknown(origin, values)

    def dead_letter_topic(self, subscription: ResourceChange, after: Values) -> str | Unknown:
        """What a subscription's unknown dead-letter topic will be."""
        topic = self.resolve(subscription, DEAD_LETTER_TOPIC, "topic")
        if isinstance(topic, str) or len(topic.among) != 2:
            return topic
        own = after.get("topic")
        if own is UNKNOWN:
            own = self.resolve(subscription, ("topic",), "topic")
        # Of two topics, the dead letters go to the one that the subscription does not read.
        others = [path for path in topic.among if own not in (path, short_id(path))]
        if len(others) == 1:
            return others[0]
        return topic

    def origin(self, instance: ResourceChange, steps: tuple[Step, ...], expression: Any) -> str:
        """Text that is the same for two unknown attributes only if they will have the same value."""
        module = self._plan.prefix, instance.module_path
        found = references(expression)
        if found and not uses_instance(expression):
            return repr((module, found))
        # `topic[each.key]` and `topic["${each.key}-dead"]` have the same references, so the attribute counts too.
        return repr((module, found or instance.block, instance.key, steps))

    def is_unset(self, instance: ResourceChange, attribute: str) -> bool:
        """An optional attribute that is left out, or set to null, plans as unknown: the provider will fill it in."""
        site = self.tracer.site(instance)
        if site is None:
            return False
        expression = dig(site.block, ("expressions", attribute))
        return expression is None or not self._of_expression(expression, site, "setting").wild

    def _of_expression(self, expression: Any, site: Site, kind: str) -> Candidates:
        if site.key is not None or not isinstance(expression, dict):
            return self._trace(expression, site, kind)
        # Without count or for_each, the same references mean the same in all of a module's blocks.
        key = site.module, kind, *expression.get("references", ())
        if key not in self._by_references:
            self._by_references[key] = self._trace(expression, site, kind)
        return self._by_references[key]

    def _trace(self, expression: object, site: Site, kind: str) -> Candidates:
        if expression is None:
            # The attribute is in a dynamic block, which the plan leaves out.
            return self._of_source(Source(site.module), kind)
        sources = list(self.tracer.sources(expression, site))
        named = self._of_sources([source for source in sources if source.block], kind)
        if named.values or named.copy_of is not None:
            return named
        return self._of_sources(sources, kind)

    def _of_sources(self, sources: Iterable[Source], kind: str) -> Candidates:
        return _union([self._of_source(source, kind) for source in sources])

    def _of_source(self, source: Source, kind: str) -> Candidates:
        if (source, kind) not in self._by_source:
            # A module sees its children and they see it, so this empty answer ends the cycle.
            self._by_source[source, kind] = Candidates()
            self._by_source[source, kind] = self._expand(source, kind)
        return self._by_source[source, kind]

    def _expand(self, source: Source, kind: str) -> Candidates:
        if not source.block:
            return self._of_sources(self.tracer.visible(source.module), kind)
        if source.outputs is not None:
            outputs: list[Source] = []
            for module in self._plan.calls[source.module][source.block].values():
                outputs.extend(self.tracer.outputs(module, source.outputs))
            return self._of_sources(outputs, kind)

        attribute = source.attribute
        # After a computed key the plan does not show the attribute, and a grant has only one that names its parent.
        if attribute is None and source.keys and _is_attribute_of_grant(source.block, kind):
            attribute = kind
        parts = []
        for instance in self.instances_of(source):
            if instance.touched and instance.after is not None:
                parts.append(self._of_instance(instance, instance.after, attribute, kind))
        return _union(parts)

    def instances_of(self, source: Source) -> Iterable[ResourceChange]:
        instances = self._plan.blocks[source.module].get(source.block, {})
        if source.keys is None:
            return instances.values()
        return [instances[key] for key in source.keys]

    def _of_instance(self, instance: ResourceChange, after: Values, attribute: Step | None, kind: str) -> Candidates:
        if attribute is not None and after.unknown.get(attribute) in (None, False):
            # The attribute is known, so it is not what makes the expression unknown.
            return Candidates()
        if KINDS.get(instance.type.removeprefix("data.")) == kind and after.get("id") is UNKNOWN:
            return _only(path_of(kind, after, instance.stand_in))
        if attribute == kind and (instance.type.startswith("google_pubsub_") or instance.type.endswith("_iam_member")):
            return _copy_of(self.resolve(instance, (kind,), kind))
        if attribute == "dead_letter_policy" and kind == "topic":
            return _copy_of(self.dead_letter_topic(instance, after))
        if kind == "member" and instance.type.startswith(_NEVER_PUBLIC):
            return Candidates()
        if kind == "role" and instance.type in CUSTOM_ROLES:
            return _only(custom_role_name(instance, after))
        if kind == "policy" and instance.type == "data.google_iam_policy":
            return _only(instance.stand_in)
        if kind == "member" and "update" not in instance.actions:
            members = members_from(instance, after, attribute)
            if members:
                return Candidates(frozenset(members))
        if kind == "setting" and attribute not in _NAMING_ATTRIBUTES:
            return Candidates(wild=True)
        return Candidates(wild=not instance.type.startswith(_PREDICTABLE))
