"""Reads IAM policies and tests permissions, on every kind of resource that a migration touches."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

from google.api_core import exceptions
from google.protobuf import json_format

from provisioner.cloud import CALL_SECONDS, RETRY, Cloud, resource_manager
from provisioner.spec import grants
from pubsub_policies import paths

Kind = grants.Kind | Literal["project"]
# A policy is held in its REST form: an `etag`, and `bindings` that have `role`, `members` and perhaps `condition`.
Policy = dict[str, Any]

_WITH_CONDITIONS = {"requested_policy_version": 3}


def account_path(email: str) -> str:
    """Name the account's project where possible. Under `-`, Google answers 403 for an account that does not exist."""
    return f"v1/{paths.account(email, paths.account_project(email) or '-')}"


def table_path(table: str) -> str:
    return f"bigquery/v2/{paths.table(table)}"


def get_policy(cloud: Cloud, kind: Kind, resource: str) -> Policy:
    """Return a resource's policy. A project is named by its id, and any other resource as in `grants.Needed`."""
    version = {"options.requestedPolicyVersion": 3}
    match kind:
        case "topic" | "subscription":
            policy = cloud.call(cloud.publisher.get_iam_policy, resource=resource, options=_WITH_CONDITIONS)
            return json_format.MessageToDict(policy)
        case "project":
            return resource_manager.get_policy(cloud, paths.project(resource))
        case "account":
            return cloud.rest("POST", "iam", f"{account_path(resource)}:getIamPolicy", query=version)
        case "table":
            return cloud.rest("POST", "bigquery", f"{table_path(resource)}:getIamPolicy", {})
        case "bucket":
            query = {"optionsRequestedPolicyVersion": 3}
            return cloud.rest("GET", "storage", f"storage/v1/b/{resource}/iam", query=query)
        case "key":
            return cloud.rest("GET", "cloudkms", f"v1/{resource}:getIamPolicy", query=version)


def held(cloud: Cloud, kind: Kind, resource: str, permissions: Sequence[str]) -> set[str]:
    """Return those of the permissions that the caller has. Nobody has any on a resource that does not exist."""
    body = {"permissions": list(permissions)}
    try:
        match kind:
            case "topic" | "subscription":
                return set(cloud.call(cloud.publisher.test_iam_permissions, resource=resource, **body).permissions)
            case "project":
                return resource_manager.held(cloud, resource, permissions)
            case "account":
                answer = cloud.rest("POST", "iam", f"{account_path(resource)}:testIamPermissions", body)
            case "table":
                answer = cloud.rest("POST", "bigquery", f"{table_path(resource)}:testIamPermissions", body)
            case "bucket":
                answer = cloud.rest("GET", "storage", f"storage/v1/b/{resource}/iam/testPermissions", query=body)
            case "key":
                answer = cloud.rest("POST", "cloudkms", f"v1/{resource}:testIamPermissions", body)
    except exceptions.NotFound:
        return set()
    return set(answer.get("permissions", ()))


def grants_in(policy: Policy) -> set[tuple[str, str]]:
    """Return the (role, member) pairs that hold without a condition."""
    pairs = set()
    for binding in policy.get("bindings", ()):
        if "condition" in binding:
            continue
        for member in binding.get("members", ()):
            pairs.add((binding["role"], member))
    return pairs


def add_grants(cloud: Cloud, resource: str, wanted: Iterable[tuple[str, str]]) -> None:
    """Add (role, member) pairs to a topic's or subscription's policy, and keep everyone else's."""
    pairs = set(wanted)

    def read_and_write() -> None:
        policy = cloud.call(cloud.publisher.get_iam_policy, resource=resource, options=_WITH_CONDITIONS)
        lacking = pairs - grants_in(json_format.MessageToDict(policy))
        if not lacking:
            return
        for role, member in sorted(lacking):
            policy.bindings.add(role=role, members=[member])
        # A stale etag needs a new read, so this call itself is not retried.
        request = {"resource": resource, "policy": policy}
        cloud.publisher.set_iam_policy(request=request, retry=None, timeout=CALL_SECONDS)

    RETRY(read_and_write)()
