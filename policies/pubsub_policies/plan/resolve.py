"""Turns what an unknown attribute is computed from into the topic, subscription, account or member that it will be."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from ..iam import AGENT
from ..model import UNKNOWN, Unknown
from .changes import ResourceChange, Step, Values, dig
from .instances import TerraformPlan
from .references import Site, Source, Tracer, references

# What is asked for, and the resource types that give it.
KINDS = {
    "google_pubsub_topic": "topic",
    "google_pubsub_subscription": "subscription",
    "google_pubsub_schema": "schema",
    "google_service_account": "account",
}
CUSTOM_ROLES = {
    "google_project_iam_custom_role": ("projects", "project"),
    "google_organization_iam_custom_role": ("organizations", "org_id"),
}
# As a part of a member, these make the name of an account, and never `allUsers`.
_RANDOM = ("random_id", "random_integer", "random_pet", "random_string", "random_uuid")
# Whatever else is unknown, such as a random id or a deferred data source, could be any value at all.
_PREDICTABLE = (
    "google_",
    "data.google_project",
    "data.google_iam_policy",
    "data.google_storage_project_",
    "time_sleep",
)


class Causes(NamedTuple):
    values: frozenset[str] = frozenset()
    wild: bool = False


def path_of(kind: str, values: Values, stand_in: str) -> str:
    """The full path, or an account's email."""
    project = values.get("project")
    if kind == "account":
        email, name = values.get("email"), values.get("account_id")
        if isinstance(email, str):
            return email
        path = f"{name}@{project}.iam.gserviceaccount.com"
    else:
        name = values.get("name")
        if isinstance(name, str) and name.startswith("projects/"):
            return name
        path = f"projects/{project}/{kind}s/{name}"
    return path if isinstance(name, str) and isinstance(project, str) else stand_in


def role_name(instance: ResourceChange, after: Values) -> str:
    """Of a custom role."""
    parent, attribute = CUSTOM_ROLES[instance.type]
    owner, name = after.get(attribute), after.get("role_id")
    return f"{parent}/{owner}/roles/{name}" if isinstance(owner, str) and isinstance(name, str) else instance.stand_in


def _members(instance: ResourceChange, after: Values, attribute: Step | None) -> list[str]:
    if instance.type == "google_service_account" and after.get("email") is UNKNOWN:
        return [f"serviceAccount:{path_of('account', after, instance.stand_in)}"]
    if instance.type == "google_project_service_identity":
        return [AGENT.replace("pubsub", str(after.get("service")).partition(".")[0])]
    if instance.type.startswith("google_logging_") and after.get("writer_identity") is UNKNOWN:
        return [AGENT.replace("pubsub", "logging")]
    if instance.type == "data.google_storage_project_service_account":
        return [AGENT.replace("gcp-sa-pubsub", "gs-project-accounts")]
    if instance.type in ("google_project", "data.google_project"):
        # The text around the number is not in the plan.
        return [AGENT, "serviceAccount:PROJECT_NUMBER-compute@developer.gserviceaccount.com"]
    if instance.type.startswith("google_iam_workload_identity_pool"):
        return [f"principalSet:{instance.stand_in}"]
    if instance.type in _RANDOM:
        return [f"serviceAccount:{instance.stand_in}"]
    # Such as a Cloud SQL instance's own account, or one that a deferred data source looks up.
    if instance.type.startswith(("google_", "data.google_")) and (
        "service_account" in str(attribute)
        or (instance.type.endswith("service_account") and after.get("email") is UNKNOWN)
    ):
        return [f"serviceAccount:{instance.stand_in}"]
    return []


class Resolver:
    def __init__(self, plan: TerraformPlan) -> None:
        self._plan = plan
        self.tracer = Tracer(plan)
        self._causes: dict[tuple[Source, str], Causes] = {}
        self._same_everywhere: dict[object, Causes] = {}

    def resolve(self, instance: ResourceChange, steps: tuple[Step, ...], kind: str) -> str | Unknown:
        """`kind` is one of KINDS' values, "member", "role", or "policy" for the address of a policy's data source."""
        site = self.tracer.site(instance)
        if site is None:
            return Unknown(repr((instance.stand_in, steps)))
        expression = dig(site.block, ("expressions", *steps))
        values, wild = self._of_expression(expression, site, kind)
        if len(values) == 1 and not wild:
            return next(iter(values))
        found = references(expression)
        own = not found or any(reference[0] in ("each", "count") for reference in found)
        # `topic[each.key]` and `topic["${each.key}-dead"]` have the same references, so the attribute counts too.
        origin = repr(
            (self._plan.prefix, instance.module_path, found or instance.block, (instance.key, steps) if own else None)
        )
        return Unknown(origin, frozenset() if wild else values)

    def is_unset(self, instance: ResourceChange, attribute: str) -> bool:
        """An optional attribute that is left out, or set to null, plans as unknown: the provider will fill it in."""
        site = self.tracer.site(instance)
        if site is None:
            return False
        expression = dig(site.block, ("expressions", attribute))
        return expression is None or not self._of_expression(expression, site, "setting").wild

    def _of_expression(self, expression: Any, site: Site, kind: str) -> Causes:
        if site.key is not None or not isinstance(expression, dict):
            return self._traced(expression, site, kind)
        # Without count or for_each, the same references mean the same in all of a module's blocks.
        key = site.scope, kind, *expression.get("references", ())
        if key not in self._same_everywhere:
            self._same_everywhere[key] = self._traced(expression, site, kind)
        return self._same_everywhere[key]

    def _traced(self, expression: object, site: Site, kind: str) -> Causes:
        sources = [Source(site.scope)] if expression is None else list(self.tracer.sources(expression, site))
        named = self._merged((source for source in sources if source.block), kind)
        return named if named.values else self._merged(sources, kind)

    def _merged(self, sources: Iterable[Source], kind: str) -> Causes:
        parts = [self._of_source(source, kind) for source in sources]
        if len(parts) == 1:
            return parts[0]
        sets = list({part.values for part in parts if part.values})
        # One set is passed on as it is: copying it for each of many instances would take quadratic time.
        return Causes(sets[0] if len(sets) == 1 else frozenset().union(*sets), any(part.wild for part in parts))

    def _of_source(self, source: Source, kind: str) -> Causes:
        if (source, kind) not in self._causes:
            # A module sees its children, and they see it.
            self._causes[source, kind] = Causes()
            self._causes[source, kind] = self._expand(source, kind)
        return self._causes[source, kind]

    def _expand(self, source: Source, kind: str) -> Causes:
        if not source.block:
            return self._merged(self.tracer.visible(source.scope), kind)
        if source.outputs is not None:
            scopes = self._plan.calls[source.scope][source.block].values()
            return self._merged((each for scope in scopes for each in self.tracer.outputs(scope, source.outputs)), kind)
        group = self._plan.blocks[source.scope].get(source.block, {})
        instances = group.values() if source.keys is None else [group[key] for key in source.keys]
        attribute = source.attribute
        # After a computed key the plan does not show the attribute, and a grant has only one that names its parent.
        if attribute is None and source.keys and source.block.startswith(f"google_pubsub_{kind}_iam_"):
            attribute = kind
        parts = [self._of_instance(instance, attribute, kind) for instance in instances if instance.touched]
        return Causes(frozenset().union(*(part.values for part in parts)), any(part.wild for part in parts))

    def _of_instance(self, instance: ResourceChange, attribute: Step | None, kind: str) -> Causes:
        after = instance.after
        assert after is not None
        if attribute is not None and dig(after.unknown, (attribute,)) in (None, False):
            return Causes()
        if KINDS.get(instance.type.removeprefix("data.")) == kind and after.get("id") is UNKNOWN:
            return Causes(frozenset([path_of(kind, after, instance.stand_in)]))
        if attribute == kind and instance.type.startswith("google_pubsub_"):
            # As in `topic = google_pubsub_subscription.reader.topic`.
            value = self.resolve(instance, (kind,), kind)
            return Causes(frozenset([value])) if isinstance(value, str) else Causes(value.among, not value.among)
        if kind == "role" and instance.type in CUSTOM_ROLES:
            return Causes(frozenset([role_name(instance, after)]))
        if kind == "policy" and instance.type == "data.google_iam_policy":
            return Causes(frozenset([instance.stand_in]))
        if kind == "member" and (
            members := _members(instance, after, attribute) if "update" not in instance.actions else []
        ):
            return Causes(frozenset(members))
        if kind == "setting" and attribute not in (None, "id", "name", "email", "member", "number"):
            return Causes(wild=True)
        return Causes(wild=not instance.type.startswith(_PREDICTABLE))
