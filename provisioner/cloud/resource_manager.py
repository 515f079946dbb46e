"""Calls Resource Manager through Google's client, about projects and the folders and organisations above them.

The client is imported by the first call. That call runs beside other reads, so their waits hide the import, and a
command that asks Resource Manager nothing never pays for it.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from google.protobuf import json_format

from provisioner.cloud import Cloud, transport
from pubsub_policies import paths

if TYPE_CHECKING:
    from google.cloud.resourcemanager_v3 import Project as ProjectDetails

T = TypeVar("T")


def get_project(cloud: Cloud, project_id: str) -> "ProjectDetails":
    details: ProjectDetails = _call(cloud, _client(cloud).get_project, name=paths.project(project_id))
    return details


def get_policy(cloud: Cloud, path: str) -> dict[str, Any]:
    policy = _call(cloud, _client(cloud).get_iam_policy, resource=path, options={"requested_policy_version": 3})
    return json_format.MessageToDict(policy)


def held(cloud: Cloud, path: str, permissions: Sequence[str]) -> set[str]:
    answer = _call(cloud, _client(cloud).test_iam_permissions, resource=path, permissions=list(permissions))
    return set(answer.permissions)


def _call(cloud: Cloud, method: Callable[..., T], **request: Any) -> T:
    transport.freshen(cloud.credentials)
    return cloud.call(method, **request)


def _client(cloud: Cloud) -> Any:
    """Return the client of this identity. All projects of a run share it, and so share its connections."""
    return cloud.target.shared.get(("resource manager", cloud.credentials), partial(_new_client, cloud))


def _new_client(cloud: Cloud) -> Any:
    from google.cloud.resourcemanager_v3 import ProjectsClient

    # The address holds the scheme, so the target decides on TLS too.
    address = cloud.target.rest_url("cloudresourcemanager")
    rest_transport: Any = ProjectsClient.get_transport_class("rest")
    return ProjectsClient(transport=rest_transport(host=address, credentials=cloud.credentials))
