"""Finds what a plan deletes, disables or replaces, among the things that a stream can depend on."""

from collections.abc import Iterator

from ..model import Dependency, Ending
from ..roles import CONSUME, PUBLISH
from .attributes import Attributes, PlanIndex
from .changes import ResourceChange, Values
from .identities import CUSTOM_ROLES, KINDS, custom_role_name

# Each resource type has what it is to a stream, and the form of the name by which a stream knows it.
_TYPES: dict[str, tuple[Dependency, str, tuple[str, ...]]] = {
    "google_pubsub_topic": ("topic", "", ()),
    "google_pubsub_schema": ("schema", "", ()),
    "google_service_account": ("account", "", ()),
    "google_project_iam_custom_role": ("role", "", ()),
    "google_organization_iam_custom_role": ("role", "", ()),
    "google_kms_crypto_key": ("key", "{}/cryptoKeys/{}", ("key_ring", "name")),
    "google_kms_crypto_key_version": ("key", "{}", ("crypto_key",)),
    "google_bigquery_table": ("table", "{}.{}.{}", ("project", "dataset_id", "table_id")),
    "google_bigquery_dataset": ("dataset", "{}.{}", ("project", "dataset_id")),
    "google_storage_bucket": ("bucket", "{}", ("name",)),
    "google_project_service": ("API", "{}/{}", ("project", "service")),
    "google_project": ("project", "{}", ("project_id",)),
}


def read_new_dependencies(index: PlanIndex) -> dict[tuple[str, str, str], str]:
    """Return the addresses of what the plan creates, by the plan's name and the resource's kind and name."""
    addresses = {}
    for instance in index.plan.instances:
        if instance.created and instance.type in _TYPES and instance.after and not instance.type.endswith("_version"):
            name = dependency_name(Attributes(index, instance, instance.after))
            kind: str = _TYPES[instance.type][0]
            addresses[index.source, kind, name] = instance.address
    return addresses


def read_endings(index: PlanIndex, new_addresses: dict[tuple[str, str, str], str]) -> Iterator[Ending]:
    for instance in index.plan.instances:
        if not instance.touched or instance.before is None or instance.type not in _TYPES:
            continue
        verb = _verb(instance, instance.before)
        if not verb:
            continue
        before = Attributes(index, instance, instance.before)
        kind = _TYPES[instance.type][0]
        name = dependency_name(before)
        successor = new_addresses.get((index.source, kind, name))
        if verb == "deletes" and successor:
            yield Ending(kind=kind, name=name, verb="replaces", successor=successor, **before.origin)
        else:
            yield Ending(kind=kind, name=name, verb=verb, **before.origin)


def dependency_name(attributes: Attributes) -> str:
    """The name by which a stream knows the resource."""
    type_ = attributes.instance.type
    if type_ in KINDS:
        return attributes.own_path(KINDS[type_])
    if type_ in CUSTOM_ROLES:
        return custom_role_name(attributes.instance, attributes.values)
    _, form, parts = _TYPES[type_]
    return form.format(*map(attributes.text, parts))


def _verb(instance: ResourceChange, before: Values) -> str:
    """What the plan does that ends the resource's use. It is empty if the resource stays usable."""
    if instance.type == "google_project_service":
        if instance.destroyed and before.get("disable_on_destroy") is True:
            return "disables"
        return ""
    if instance.type == "google_kms_crypto_key_version":
        if before.get("state") == "ENABLED" and _stops_key_version(instance):
            return "disables a version of"
        return ""
    if instance.destroyed:
        return "deletes"
    if instance.after is None:
        return ""
    return _verb_of_update(before, instance.after)


def _stops_key_version(instance: ResourceChange) -> bool:
    if instance.destroyed:
        return True
    return instance.after is not None and instance.after.get("state") in ("DISABLED", "DESTROY_SCHEDULED")


def _verb_of_update(before: Values, after: Values) -> str:
    for attribute, switched_off in (("disabled", True), ("stage", "DISABLED")):
        if after.get(attribute) == switched_off and before.get(attribute) != switched_off:
            return "disables"
    kept = after.get("permissions")
    if isinstance(kept, list):
        taken = {PUBLISH, CONSUME}.intersection(before.get("permissions")) - set(kept)
        if taken:
            return f"takes {' and '.join(sorted(taken))} from"
    return ""
