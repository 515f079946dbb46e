"""Looks after a project's APIs and its Pub/Sub service agent."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from google.api_core import exceptions

from provisioner import backoff, concurrency, progress
from provisioner.cloud import Cloud, errors
from provisioner.errors import CannotFinish
from pubsub_policies import paths

_SERVICES = ("bigquery", "cloudkms", "cloudresourcemanager", "iam", "iamcredentials", "logging", "monitoring", "pubsub")
# These are all the APIs that a migration can need.
APIS = tuple(f"{service}.googleapis.com" for service in _SERVICES)

_OPERATION_SECONDS = 120
# Each API has a cheap read, whose answer matters only if it says that the API is off.
_READS = {
    "bigquery": "bigquery/v2/projects/{project}/datasets",
    "cloudkms": "v1/projects/{project}/locations",
    "cloudresourcemanager": "v3/projects/{project}",
    "iam": "v1/projects/{project}/serviceAccounts",
    "monitoring": "v3/projects/{project}/alertPolicies",
    "pubsub": "v1/projects/{project}/topics",
}


def disabled_apis(cloud: Cloud, project: str, apis: Iterable[str]) -> set[str]:
    """Return those of `apis`, such as pubsub.googleapis.com, that are off in a project."""
    path = f"{paths.project(project)}/services"
    query = {"names": [f"{path}/{api}" for api in apis]}
    services = cloud.rest("GET", "serviceusage", f"v1/{path}:batchGet", query=query).get("services", ())
    return {paths.short_id(service["name"]) for service in services if service.get("state") != "ENABLED"}


def wait_for_apis(cloud: Cloud, apis: Iterable[str], seconds: float) -> None:
    """Wait until APIs that were just enabled stop answering that they are off.

    IAM Credentials and Logging are left out. After an apply only the verification needs them, and it waits by itself.
    """

    def wait(service: str) -> None:
        for left in backoff.tries(seconds, first=0.5, longest=10):
            try:
                with suppress(exceptions.ClientError):
                    cloud.rest("GET", service, _READS[service].format(project=cloud.project))
                return
            except errors.ApiDisabled:
                progress.say(f"Waiting for {service}.googleapis.com to start, {left:.0f} s more at most.")
        raise CannotFinish(
            f"{service}.googleapis.com is enabled, but after {seconds:g} s it still answers that it is off. "
            "Run this again in a few minutes."
        )

    enabled = {api.partition(".")[0] for api in apis}
    concurrency.each(wait, sorted(enabled & _READS.keys()))


def create_service_agent(cloud: Cloud) -> str | None:
    """Create Pub/Sub's service agent, which a new project may lack. This is harmless if it exists.

    Most projects have one, so failing here stops nothing. It returns what to tell the user should a grant then fail.
    """
    path = f"v1beta1/projects/{cloud.project}/services/pubsub.googleapis.com:generateServiceIdentity"
    try:
        cause = _failure_of(cloud, cloud.rest("POST", "serviceusage", path))
    except (exceptions.ClientError, errors.Blocked) as error:
        cause = errors.diagnose(error)[0]
    if cause is None:
        return None
    return (
        f"The project may have no Pub/Sub service agent, and creating it failed: {cause.rstrip('.')}. Have an "
        f"administrator run `gcloud beta services identity create --service pubsub.googleapis.com --project "
        f"{cloud.project}`."
    )


def _failure_of(cloud: Cloud, operation: dict[str, Any]) -> str | None:
    for _ in backoff.tries(_OPERATION_SECONDS, first=0.5):
        if not operation.get("done"):
            try:
                operation = cloud.rest("GET", "serviceusage", f"v1beta1/{operation['name']}")
            except exceptions.Forbidden:
                # Pub/Sub's roles may start the operation but not watch it. It goes on all the same.
                return None
        if "error" in operation:
            return str(operation["error"].get("message"))
        if operation.get("done"):
            return None
    return f"it had not finished after {_OPERATION_SECONDS} s"
