"""Calls Resource Manager through Google's client, about projects and the folders and organisations above them.

The client is imported by the first call, so a command that asks Resource Manager nothing never pays for it.
"""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from google.protobuf import json_format

from provisioner.cloud import Cloud, transport
from pubsub_policies import paths

if TYPE_CHECKING:
    from google.cloud.resourcemanager_v3 import Project as ProjectDetails

# Google allows 600 reads a minute.
_CALLS_A_MINUTE = 500


def get_project(cloud: Cloud, project_id: str) -> "ProjectDetails":
    details: ProjectDetails = _call(cloud, "projects", "get_project", name=paths.project(project_id))
    return details


def parent_of_folder(cloud: Cloud, folder: str) -> str:
    return str(_call(cloud, "folders", "get_folder", name=folder).parent)


def projects_in(cloud: Cloud, parent: str) -> "list[ProjectDetails]":
    """Return the active projects that are directly in a folder or organisation."""
    return list(_call(cloud, "projects", "list_projects", parent=parent))


def folders_in(cloud: Cloud, parent: str) -> list[str]:
    """Return the paths of the folders that are directly in a folder or organisation."""
    return [folder.name for folder in _call(cloud, "folders", "list_folders", parent=parent)]


def get_policy(cloud: Cloud, path: str) -> dict[str, Any]:
    """Return the policy of a project, folder or organisation."""
    collection = path.partition("/")[0]
    policy = _call(cloud, collection, "get_iam_policy", resource=path, options={"requested_policy_version": 3})
    return json_format.MessageToDict(policy)


def held(cloud: Cloud, project_id: str, permissions: Sequence[str]) -> set[str]:
    request = {"resource": paths.project(project_id), "permissions": list(permissions)}
    return set(_call(cloud, "projects", "test_iam_permissions", **request).permissions)


def _call(cloud: Cloud, collection: str, method: str, **request: Any) -> Any:
    # All projects of a run share an identity's clients, and so share their connections.
    client = cloud.target.shared.get((collection, cloud.credentials), partial(_new_client, cloud, collection))
    cloud.target.shared.get("resource manager's pace", partial(transport.Pace, _CALLS_A_MINUTE)).wait()
    transport.freshen(cloud.credentials)
    return cloud.call(getattr(client, method), **request)


def _new_client(cloud: Cloud, collection: str) -> Any:
    from google.cloud import resourcemanager_v3

    client_class = getattr(resourcemanager_v3, f"{collection.title()}Client")
    # The address holds the scheme, so the target decides on TLS too.
    address = cloud.target.rest_url("cloudresourcemanager")
    rest_transport = client_class.get_transport_class("rest")(host=address, credentials=cloud.credentials)
    return client_class(transport=rest_transport)
