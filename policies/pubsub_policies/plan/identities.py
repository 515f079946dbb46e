"""Names what a planned resource will be: its path, its custom role, or the IAM member that it gives."""

from .. import paths
from ..iam import AGENT, service_agent
from ..model import UNKNOWN
from .changes import ResourceChange, Step, Values

# These are the resource types that other resources refer to by name.
KINDS = {
    "google_pubsub_topic": "topic",
    "google_pubsub_subscription": "subscription",
    "google_pubsub_schema": "schema",
    "google_service_account": "account",
}
# Each type of custom role has the collection of its parent, and the attribute that names the parent.
CUSTOM_ROLES = {
    "google_project_iam_custom_role": ("projects", "project"),
    "google_organization_iam_custom_role": ("organizations", "org_id"),
}
# As a part of a member, these make the name of an account, and never `allUsers`.
_RANDOM = ("random_id", "random_integer", "random_pet", "random_string", "random_uuid")
# The agents of these services are not named after them.
_AGENT_DOMAINS = {"monitoring": "gcp-sa-monitoring-notification", "storage": "gs-project-accounts"}
_COMPUTE_ACCOUNT = "serviceAccount:PROJECT_NUMBER-compute@developer.gserviceaccount.com"


def path_of(kind: str, values: Values, stand_in: str) -> str:
    """Return a resource's full path, or an account's email. If that is not known yet, return the stand-in."""
    if kind == "account":
        return _email_of(values, stand_in)
    name: object = values.get("name")
    if not isinstance(name, str):
        return stand_in
    if name.startswith("projects/"):
        return name
    project = values.get("project")
    if not isinstance(project, str):
        return stand_in
    return paths.resource(project, kind, name)


def _email_of(values: Values, stand_in: str) -> str:
    email: object = values.get("email")
    if isinstance(email, str):
        return email
    name = values.get("account_id")
    project = values.get("project")
    if isinstance(name, str) and isinstance(project, str):
        return f"{name}@{project}.iam.gserviceaccount.com"
    return stand_in


def custom_role_name(instance: ResourceChange, values: Values) -> str:
    collection, attribute = CUSTOM_ROLES[instance.type]
    parent = values.get(attribute)
    name = values.get("role_id")
    if isinstance(parent, str) and isinstance(name, str):
        return f"{collection}/{parent}/roles/{name}"
    return instance.stand_in


def members_from(instance: ResourceChange, after: Values, attribute: Step | None) -> list[str]:
    """Return the members that an unknown attribute of a new resource can give."""
    type_ = instance.type
    if type_ == "google_service_account" and after.get("email") is UNKNOWN:
        return [f"serviceAccount:{_email_of(after, instance.stand_in)}"]
    if type_ == "google_project_service_identity":
        service = str(after.get("service")).partition(".")[0]
        return [service_agent(_AGENT_DOMAINS.get(service, f"gcp-sa-{service}"))]
    if type_.startswith("google_logging_") and after.get("writer_identity") is UNKNOWN:
        return [service_agent("gcp-sa-logging")]
    if type_ == "data.google_storage_project_service_account":
        return [service_agent("gs-project-accounts")]
    if type_ in ("google_project", "data.google_project"):
        # The plan does not show the text around the project's number.
        return [AGENT, _COMPUTE_ACCOUNT]
    if type_.startswith("google_iam_workload_identity_pool"):
        return [f"principalSet:{instance.stand_in}"]
    if type_ in _RANDOM or _gives_account(instance, after, attribute):
        return [f"serviceAccount:{instance.stand_in}"]
    return []


def _gives_account(instance: ResourceChange, after: Values, attribute: Step | None) -> bool:
    """A Cloud SQL instance has an account of its own, and a deferred data source may look one up."""
    if not instance.type.startswith(("google_", "data.google_")):
        return False
    if "service_account" in str(attribute):
        return True
    return instance.type.endswith("service_account") and after.get("email") is UNKNOWN
