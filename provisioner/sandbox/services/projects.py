"""Resource Manager, Service Usage, billing, and the other calls that are about a project as a whole."""

import uuid

from provisioner.sandbox.server.admission import SERVICES
from provisioner.sandbox.server.call import Call
from provisioner.sandbox.server.directory import agent_of, number_of
from provisioner.sandbox.server.routes import rest
from provisioner.sandbox.server.status import invalid, not_found, unimplemented
from provisioner.sandbox.server.store import Json

_CREATED = "2020-01-01T00:00:00Z"
_HOSTS = [f"{service}.googleapis.com" for service in SERVICES]


@rest("cloudresourcemanager", "GET", "v1/{projects/*}")
def get_project(call: Call) -> Json:
    call.require("resourcemanager.projects.get")
    names = {"projectNumber": number_of(call.project), "projectId": call.project, "name": call.project}
    return names | {"lifecycleState": "ACTIVE", "createTime": _CREATED}


@rest("cloudresourcemanager", "GET", "v3/{projects/*}", "GetProject")
def get_project_v3(call: Call) -> Json:
    call.require("resourcemanager.projects.get")
    return describe_project(call, call.project)


def describe_project(call: Call, project: str) -> Json:
    record = {"name": f"projects/{number_of(project)}", "projectId": project, "displayName": project}
    if parent := call.cloud.directory.parents.get(f"projects/{project}"):
        record["parent"] = parent
    return record | {"state": "ACTIVE", "createTime": _CREATED}


@rest("cloudbilling", "GET", "v1/{projects/*}/billingInfo")
def get_project_billing_info(call: Call) -> Json:
    call.require("resourcemanager.projects.get")
    billing = {"billingAccountName": "billingAccounts/000000-000000-000000", "billingEnabled": True}
    return {"name": f"{call.resource}/billingInfo", "projectId": call.project, **billing}


@rest("bigquery", "GET", "bigquery/v2/{projects/*}/datasets", "ListDatasets")
@rest("cloudkms", "GET", "v1/{projects/*}/locations", "ListLocations")
def list_nothing(call: Call) -> Json:
    """The sandbox keeps neither. A client calls these to see whether the API answers."""
    call.require("resourcemanager.projects.get")
    return {}


@rest("serviceusage", "GET", "v1/{projects/*}/services")
def list_services(call: Call) -> Json:
    call.require("serviceusage.services.list")
    wanted = call.query.get("filter", "").removeprefix("state:")
    services = [_service(call, host) for host in _HOSTS]
    return call.listing("services", [service for service in services if wanted in ("", service["state"])])


@rest("serviceusage", "GET", "v1/{projects/*/services/*}")
def get_service(call: Call) -> Json:
    call.require("serviceusage.services.get")
    return _service(call, call.resource)


@rest("serviceusage", "GET", "v1/{projects/*}/services:batchGet")
def batch_get_services(call: Call) -> Json:
    call.require("serviceusage.services.get")
    return {"services": [_service(call, name) for name in call.repeated("names")]}


@rest("serviceusage", "POST", "v1/{projects/*/services/*}:enable")
def enable_service(call: Call) -> Json:
    return _operation(call, {"service": _turn(call, "enable", [call.resource])[0]})


@rest("serviceusage", "POST", "v1/{projects/*/services/*}:disable")
def disable_service(call: Call) -> Json:
    return _operation(call, {"service": _turn(call, "disable", [call.resource])[0]})


@rest("serviceusage", "POST", "v1/{projects/*}/services:batchEnable")
def batch_enable_services(call: Call) -> Json:
    return _operation(call, {"services": _turn(call, "enable", call.body.get("serviceIds", []))})


@rest("serviceusage", "POST", "v1(beta1)?/{projects/*/services/*}:generateServiceIdentity")
def generate_service_identity(call: Call) -> Json:
    call.require("serviceusage.services.get")
    if _host(call.resource) != "pubsub.googleapis.com":
        raise unimplemented("service agents other than Pub/Sub's")
    agents = call.cloud.directory.agents
    if call.switches.no_service_agent and call.project not in agents:
        agents[call.project] = call.now + call.switches.account_delay
        call.cloud.access.grant_agent_role(call.project)
    return _operation(call, {"email": agent_of(call.project).partition(":")[2], "uniqueId": number_of(call.project)})


@rest("serviceusage", "GET", "v1(beta1)?/{operations/*}")
def get_operation(call: Call) -> Json:
    if call.resource not in call.cloud.operations:
        raise not_found(call.resource)
    operation = call.cloud.operations[call.resource]
    call.require("serviceusage.operations.get", f"projects/{operation['project']}")
    return {"name": call.resource, "done": True, "response": operation["response"]}


def _host(name: str) -> str:
    host = name.rpartition("/")[2]
    if "." not in host:
        raise invalid(f"{host} is not the name of a service.")
    if host not in _HOSTS:
        raise unimplemented(host)
    return host


def _service(call: Call, name: str) -> Json:
    host, parent = _host(name), f"projects/{number_of(call.project)}"
    state = "DISABLED" if host in call.cloud.directory.disabled_services.get(call.project, []) else "ENABLED"
    config = {"name": host, "title": SERVICES[host.partition(".")[0]]}
    return {"name": f"{parent}/services/{host}", "parent": parent, "config": config, "state": state}


def _turn(call: Call, verb: str, names: list[str]) -> list[Json]:
    call.require(f"serviceusage.services.{verb}")
    directory, hosts = call.cloud.directory, set(map(_host, names))
    disabled = set(directory.disabled_services.get(call.project, []))
    if verb == "enable":
        for host in hosts & disabled:
            directory.served_from[f"{call.project}/{host}"] = call.now + call.switches.api_delay
    directory.disabled_services[call.project] = sorted(disabled - hosts if verb == "enable" else disabled | hosts)
    return [_service(call, name) for name in names]


def _operation(call: Call, response: Json) -> Json:
    if not call.switches.api_delay:
        # Google gives this name to an operation that was over at once.
        return {"name": "operations/noop.DONE_OPERATION", "done": True, "response": response}
    name = f"operations/acf.p2-{number_of(call.project)}-{uuid.uuid4()}"
    call.cloud.operations[name] = {"project": call.project, "response": response}
    return {"name": name}
