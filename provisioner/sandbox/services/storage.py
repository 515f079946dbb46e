"""Serves Cloud Storage's bucket policies, and as much of objects as Terraform's state backend needs."""

import base64
import hashlib
import json

from provisioner.sandbox.server.call import Call
from provisioner.sandbox.server.directory import number_of
from provisioner.sandbox.server.routes import Raw, rest
from provisioner.sandbox.server.status import ApiError, invalid, unimplemented
from provisioner.sandbox.server.store import Json
from provisioner.sandbox.services.common import timestamp
from provisioner.sandbox.services.exports import BUCKET

_OBJECT = "storage/v1/b/{*/o/**}"


@rest("storage", "GET", "storage/v1/b/{*}/iam")
def get_iam_policy(call: Call) -> Json:
    return _with_kind(call, call.cloud.access.policy(_bucket(call, "buckets.getIamPolicy")))


@rest("storage", "PUT", "storage/v1/b/{*}/iam")
def set_iam_policy(call: Call) -> Json:
    return _with_kind(call, call.cloud.access.set_policy(_bucket(call, "buckets.setIamPolicy"), call.body, "storage"))


@rest("storage", "GET", "storage/v1/b/{*}/iam/testPermissions")
def test_iam_permissions(call: Call) -> Json:
    held = call.cloud.access.test(call.member, call.repeated("permissions"), _bucket(call))
    answer: Json = {"kind": "storage#testIamPermissionsResponse"}
    if held:
        answer["permissions"] = held
    return answer


@rest("storage", "GET", "storage/v1/b/{*}")
def get_bucket(call: Call) -> Json:
    _bucket(call, "buckets.get")
    return {"kind": "storage#bucket", "id": call.resource, "name": call.resource}


@rest("storage", "GET", "storage/v1/{projects/*}/serviceAccount")
def get_service_account(call: Call) -> Json:
    call.require("resourcemanager.projects.get")
    email = f"service-{number_of(call.project)}@gs-project-accounts.iam.gserviceaccount.com"
    return {"kind": "storage#serviceAccount", "email_address": email}


@rest("storage", "GET", "storage/v1/b/{*}/o")
def list_objects(call: Call) -> Json:
    prefix, delimiter = call.query.get("prefix", ""), call.query.get("delimiter")
    rows = call.cloud.db.execute(
        "SELECT name, details FROM objects WHERE bucket = ? AND substr(name, 1, ?) = ? ORDER BY name",
        [_bucket(call, "objects.list"), len(prefix), prefix],
    )
    items, folders = [], set()
    for name, details in rows:
        if delimiter and delimiter in (tail := name.removeprefix(prefix)):
            folders.add(prefix + tail.partition(delimiter)[0] + delimiter)
        else:
            items.append(json.loads(details))
    answer: Json = {"kind": "storage#objects"}
    if folders and "pageToken" not in call.query:
        answer["prefixes"] = sorted(folders)
    return answer | call.listing("items", items)


@rest("storage", "GET", _OBJECT)
def get_object(call: Call) -> Json | Raw:
    if call.query.get("alt") == "media":
        return _download(call, "/o/")
    details, _ = _existing(call, "get", "/o/")
    return details


@rest("storage", "GET", "{*/**.tf(state|lock)}", "GetObject")
def download_object(call: Call) -> Raw:
    """Serve the XML API's form, which Terraform reads with. Any other name here is a path of an API that we lack."""
    return _download(call, "/")


@rest("storage", "DELETE", _OBJECT)
def delete_object(call: Call) -> Raw:
    details, _ = _existing(call, "delete", "/o/")
    _check_generation(call, details["generation"])
    call.cloud.db.execute("DELETE FROM objects WHERE bucket = ? AND name = ?", [_bucket(call), details["name"]])
    return Raw(code=204)


@rest("storage", "POST", "upload/storage/v1/b/{*}/o")
def insert_object(call: Call) -> Json:
    bucket = _bucket(call, "objects.create")
    given, body = _upload(call)
    name = given.get("name") or call.query["name"]
    old = call.cloud.db.execute(
        "SELECT generation FROM objects WHERE bucket = ? AND name = ?", [bucket, name]
    ).fetchone()
    if old:
        _check_generation(call, str(old[0]))
        _bucket(call, "objects.delete")
    else:
        _check_generation(call, "0")
    generation = call.broker.new_ids()
    details = given | {
        "kind": "storage#object",
        "bucket": call.resource,
        "name": name,
        "generation": str(generation),
        "metageneration": "1",
        "size": str(len(body)),
        "md5Hash": base64.b64encode(hashlib.md5(body, usedforsecurity=False).digest()).decode(),
        "updated": timestamp(call.now),
    }
    row = [bucket, name, generation, json.dumps(details), body]
    call.cloud.db.execute("INSERT OR REPLACE INTO objects VALUES (?, ?, ?, ?, ?)", row)
    return details


def _bucket(call: Call, permission: str = "") -> str:
    name = call.resource.partition("/")[0]
    if not BUCKET.fullmatch(name):
        raise invalid(f"Invalid bucket name: '{name}'")
    if permission:
        call.require(f"storage.{permission}", f"buckets/{name}")
    return f"buckets/{name}"


def _with_kind(call: Call, policy: Json) -> Json:
    return {"kind": "storage#policy", "resourceId": f"projects/_/buckets/{call.resource}", "version": 1} | policy


def _existing(call: Call, verb: str, separator: str) -> tuple[Json, bytes]:
    key = [_bucket(call, f"objects.{verb}"), call.resource.partition(separator)[2]]
    row = call.cloud.db.execute("SELECT details, body FROM objects WHERE bucket = ? AND name = ?", key).fetchone()
    if row is None:
        raise ApiError("NOT_FOUND", f"No such object: {call.resource.replace(separator, '/', 1)}")
    return json.loads(row[0]), row[1]


def _download(call: Call, separator: str) -> Raw:
    details, body = _existing(call, "get", separator)
    headers = ("Content-Type", "application/octet-stream"), ("X-Goog-Generation", details["generation"])
    return Raw(body, headers=headers)


def _check_generation(call: Call, generation: str) -> None:
    if call.query.get("ifGenerationMatch", generation) != generation:
        raise ApiError(
            "FAILED_PRECONDITION", "At least one of the pre-conditions you specified did not hold.", code=412
        )


def _upload(call: Call) -> tuple[Json, bytes]:
    """Return an upload's metadata and content."""
    import email

    kind = call.query.get("uploadType")
    if kind == "media":
        return {}, call.content
    if kind != "multipart":
        raise unimplemented(f"{kind} uploads")
    whole = email.message_from_bytes(f"Content-Type: {call.content_type}\r\n\r\n".encode() + call.content)
    metadata, body = (part.get_payload(decode=True) for part in whole.walk() if not part.is_multipart())
    assert isinstance(metadata, bytes) and isinstance(body, bytes)
    return json.loads(metadata), body
