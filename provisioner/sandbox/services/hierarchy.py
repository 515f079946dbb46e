"""Resource Manager's folders and organisations.

Any organisation with a numeric id exists. A project has no parent until it is moved into one.
"""

import functools

from provisioner.sandbox.server.call import Call
from provisioner.sandbox.server.routes import rest
from provisioner.sandbox.server.status import invalid
from provisioner.sandbox.server.store import Json
from provisioner.sandbox.services import policies
from provisioner.sandbox.services.projects import describe_project

_SERVICE = "cloudresourcemanager"
_FIRST_FOLDER_ID = 700_000_000_001


@rest(_SERVICE, "POST", "v3/folders")
def create_folder(call: Call) -> Json:
    parent = _parent(call, call.body.get("parent", ""), "resourcemanager.folders.create")
    directory = call.cloud.directory
    name = f"folders/{_FIRST_FOLDER_ID + len(directory.folder_names)}"
    directory.folder_names[name] = call.body.get("displayName", "")
    directory.parents[name] = parent
    return _finished("Folder", _describe_folder(call, name))


@rest(_SERVICE, "GET", "v3/{folders/*}")
def get_folder(call: Call) -> Json:
    # Nobody holds a role on a folder that does not exist, so that is a 403, as it is on Google Cloud.
    call.require("resourcemanager.folders.get")
    return _describe_folder(call, call.resource)


@rest(_SERVICE, "GET", "v3/folders")
def list_folders(call: Call) -> Json:
    parent = _parent(call, call.query.get("parent", ""), "resourcemanager.folders.list")
    return call.listing("folders", [_describe_folder(call, name) for name in _children(call, parent, "folders/")])


@rest(_SERVICE, "GET", "v3/projects")
def list_projects(call: Call) -> Json:
    parent = _parent(call, call.query.get("parent", ""), "resourcemanager.projects.list")
    ids = [name.removeprefix("projects/") for name in _children(call, parent, "projects/")]
    return call.listing("projects", [describe_project(call, project) for project in ids])


@rest(_SERVICE, "POST", "v3/{projects/*}:move")
def move_project(call: Call) -> Json:
    call.require("resourcemanager.projects.move")
    parent = _parent(call, call.body.get("destinationParent", ""), "resourcemanager.projects.move")
    call.cloud.directory.parents[call.resource] = parent
    return _finished("Project", describe_project(call, call.project))


def _parent(call: Call, name: str, permission: str) -> str:
    kind, _, number = name.partition("/")
    if kind not in ("folders", "organizations") or not number.isdecimal():
        raise invalid(f'The parent "{name}" is neither folders/ID nor organizations/ID.')
    call.require(permission, name)
    return name


def _children(call: Call, parent: str, prefix: str) -> list[str]:
    parents = call.cloud.directory.parents
    return sorted(name for name, above in parents.items() if above == parent and name.startswith(prefix))


def _describe_folder(call: Call, name: str) -> Json:
    directory = call.cloud.directory
    display_name = directory.folder_names[name]
    return {"name": name, "parent": directory.parents[name], "displayName": display_name, "state": "ACTIVE"}


def _finished(kind: str, resource: Json) -> Json:
    """Return an operation that is already over."""
    response = {"@type": f"type.googleapis.com/google.cloud.resourcemanager.v3.{kind}", **resource}
    return {"name": "operations/noop.DONE_OPERATION", "done": True, "response": response}


for _collection in ("folders", "organizations"):
    _template, _prefix = f"v3/{{{_collection}/*}}", f"resourcemanager.{_collection}"
    rest(_SERVICE, "POST", f"{_template}:getIamPolicy", "GetIamPolicy")(functools.partial(policies.read, _prefix))
    rest(_SERVICE, "POST", f"{_template}:setIamPolicy", "SetIamPolicy")(functools.partial(policies.write, _prefix))
