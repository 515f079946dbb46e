"""Serves the IAM methods of Pub/Sub's resources, and of the tables, buckets and keys that a stream uses.

Like a project, any validly named table, bucket or key exists.
"""

import functools
from collections.abc import Mapping

from google.iam.v1 import iam_policy_pb2, policy_pb2
from google.protobuf import json_format

from provisioner.sandbox.server.call import Call
from provisioner.sandbox.server.protos import Message
from provisioner.sandbox.server.roles import PERMISSIONS
from provisioner.sandbox.server.routes import rest, rpc
from provisioner.sandbox.server.status import invalid, not_found
from provisioner.sandbox.server.store import Json
from provisioner.sandbox.services import common

_PUBSUB = "{resource=projects/*/(topics|subscriptions|snapshots|schemas)/*}"


@rpc("IAMPolicy", "GET", f"{_PUBSUB}:getIamPolicy", iam_policy_pb2.GetIamPolicyRequest)
def get_iam_policy(call: Call, request: Message) -> Message:
    kind, table = _kind(call)
    common.lookup(call, table, f"{kind}.getIamPolicy")
    return json_format.ParseDict(call.cloud.access.policy(call.resource), policy_pb2.Policy())


@rpc("IAMPolicy", "POST", f"{_PUBSUB}:setIamPolicy", iam_policy_pb2.SetIamPolicyRequest)
def set_iam_policy(call: Call, request: Message) -> Message:
    kind, table = _kind(call)
    common.lookup(call, table, f"{kind}.setIamPolicy")
    policy = call.cloud.access.set_policy(call.resource, json_format.MessageToDict(request.policy), "pubsub")
    return json_format.ParseDict(policy, policy_pb2.Policy())


@rpc("IAMPolicy", "POST", f"{_PUBSUB}:testIamPermissions", iam_policy_pb2.TestIamPermissionsRequest)
def test_iam_permissions(call: Call, request: Message) -> Message:
    _, table = _kind(call)
    for permission in request.permissions:
        if permission not in PERMISSIONS or not permission.startswith("pubsub."):
            raise invalid(f"Permission {permission} is not valid for this resource.")
    if call.resource not in table and not call.switches.missing_tests_empty:
        raise not_found(call.resource)
    held = call.cloud.access.test(call.member, request.permissions, call.resource) if call.resource in table else []
    return iam_policy_pb2.TestIamPermissionsResponse(permissions=held)


def _kind(call: Call) -> tuple[str, Mapping[str, object]]:
    tables: dict[str, Mapping[str, object]] = {
        "topics": call.broker.topics,
        "subscriptions": call.broker.subscriptions,
        "snapshots": call.broker.snapshots,
        "schemas": call.cloud.schemas,
    }
    kind = next((kind for kind in tables if f"/{kind}/" in call.resource), "topics")
    common.check_name(call.resource, kind)
    return kind, tables[kind]


def read(kind: str, call: Call) -> Json:
    call.require(f"{kind}.getIamPolicy")
    return call.cloud.access.policy(call.resource)


def write(kind: str, call: Call) -> Json:
    call.require(f"{kind}.setIamPolicy")
    service = "" if kind.startswith("resourcemanager.") else kind.partition(".")[0]
    return call.cloud.access.set_policy(call.resource, call.body["policy"], service)


def test(call: Call) -> Json:
    held = call.cloud.access.test(call.member, call.body.get("permissions") or [], call.resource)
    return {"permissions": held} if held else {}


for _service, _verb, _template, _prefix in [
    ("cloudresourcemanager", "POST", "v[13]/{projects/*}", "resourcemanager.projects"),
    ("bigquery", "POST", "bigquery/v2/{projects/*/datasets/*/tables/*}", "bigquery.tables"),
    ("cloudkms", "GET", "v1/{projects/*/locations/*/keyRings/*/cryptoKeys/*}", "cloudkms.cryptoKeys"),
]:
    rest(_service, _verb, f"{_template}:getIamPolicy", "GetIamPolicy")(functools.partial(read, _prefix))
    rest(_service, "POST", f"{_template}:setIamPolicy", "SetIamPolicy")(functools.partial(write, _prefix))
    rest(_service, "POST", f"{_template}:testIamPermissions", "TestIamPermissions")(test)
