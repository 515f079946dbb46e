"""What a plan deletes, disables or replaces, of the things that a stream can depend on."""

from collections.abc import Callable, Iterator

from ..iam import CONSUME, PUBLISH
from ..model import Dependency, Ending
from .attributes import Attributes, Lookup
from .changes import ResourceChange
from .resolve import role_name


def _joined(separator: str, *names: str) -> Callable[[Attributes], str]:
    return lambda attributes: separator.join(str(attributes.text(name)) for name in names)


def _role(attributes: Attributes) -> str:
    return role_name(attributes.instance, attributes.values)


# For each resource type: what it is to a stream, and the name by which a stream knows it.
_TYPES: dict[str, tuple[Dependency, Callable[[Attributes], str]]] = {
    "google_pubsub_topic": ("topic", lambda attributes: attributes.own_path("topic")),
    "google_pubsub_schema": ("schema", lambda attributes: attributes.own_path("schema")),
    "google_service_account": ("account", lambda attributes: attributes.own_path("account")),
    "google_project_iam_custom_role": ("role", _role),
    "google_organization_iam_custom_role": ("role", _role),
    "google_kms_crypto_key": ("key", _joined("/cryptoKeys/", "key_ring", "name")),
    "google_kms_crypto_key_version": ("key", _joined("", "crypto_key")),
    "google_bigquery_table": ("table", _joined(".", "project", "dataset_id", "table_id")),
    "google_bigquery_dataset": ("dataset", _joined(".", "project", "dataset_id")),
    "google_storage_bucket": ("bucket", _joined("", "name")),
    "google_project_service": ("API", _joined("/", "project", "service")),
    "google_project": ("project", _joined("", "project_id")),
}


def endings(lookup: Lookup) -> Iterator[Ending]:
    touched = [instance for instance in lookup.plan.instances if instance.touched and instance.type in _TYPES]
    ended = [(instance, verb) for instance in touched if (verb := _verb(instance))]
    if not ended:
        return
    made = {
        (one.type, _TYPES[one.type][1](Attributes(lookup, one, one.after))): one.address
        for one in touched
        if one.created and one.after
    }
    for instance, verb in ended:
        assert instance.before is not None
        before = Attributes(lookup, instance, instance.before)
        kind, name_of = _TYPES[instance.type]
        name = name_of(before)
        successor = made.get((instance.type, name), "") if verb == "deletes" else ""
        yield Ending(kind=kind, name=name, verb="replaces" if successor else verb, successor=successor, **before.origin)


def _verb(instance: ResourceChange) -> str:
    before, after = instance.before, instance.after
    if before is None:
        return ""
    if instance.type == "google_project_service":
        return "disables" if instance.destroyed and before.get("disable_on_destroy") is True else ""
    if instance.type == "google_kms_crypto_key_version":
        stops = instance.destroyed or (after is not None and after.get("state") in ("DISABLED", "DESTROY_SCHEDULED"))
        return "disables a version of" if stops and before.get("state") == "ENABLED" else ""
    if instance.destroyed:
        return "deletes"
    if after is None:
        return ""
    for name, off in (("disabled", True), ("stage", "DISABLED")):
        if after.get(name) == off != before.get(name):
            return "disables"
    kept = after.get("permissions")
    if isinstance(kept, list) and (taken := {PUBLISH, CONSUME}.intersection(before.get("permissions")) - set(kept)):
        return f"takes {' and '.join(sorted(taken))} from"
    return ""
