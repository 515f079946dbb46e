"""Serves the IAM API: service accounts, their policies, and roles."""

import random
import re

from provisioner.sandbox.server.call import Call
from provisioner.sandbox.server.directory import ACCOUNT_DOMAIN, account_name
from provisioner.sandbox.server.roles import ROLES
from provisioner.sandbox.server.routes import rest
from provisioner.sandbox.server.status import ApiError, invalid
from provisioner.sandbox.server.store import Json
from provisioner.sandbox.services import policies

ACCOUNT = "projects/*/serviceAccounts/*"
_ID = re.compile(r"[a-z][a-z0-9-]{4,28}[a-z0-9]")
_TEXT_BYTES = {"displayName": 100, "description": 256}


@rest("iam", "POST", "v1/{projects/*}/serviceAccounts")
def create_service_account(call: Call) -> Json:
    call.require("iam.serviceAccounts.create")
    account_id = call.body.get("accountId", "")
    if not _ID.fullmatch(account_id):
        raise invalid(f'The account ID "{account_id}" does not match the regular expression "{_ID.pattern}".')
    email = f"{account_id}@{call.project}{ACCOUNT_DOMAIN}"
    if email in call.cloud.directory.accounts:
        raise ApiError("ALREADY_EXISTS", f"Service account {account_id} already exists within project {call.resource}.")
    unique_id = str(random.randrange(10**20, 2 * 10**20))
    account = {
        "name": account_name(email),
        "projectId": call.project,
        "uniqueId": unique_id,
        "email": email,
        "etag": "MDEwMjE5MjA=",
        "oauth2ClientId": unique_id,
        "known_from": call.now + call.switches.account_delay,
    }
    return _save(call, account | _texts(call.body.get("serviceAccount") or {}))


@rest("iam", "GET", "v1/{projects/*}/serviceAccounts")
def list_service_accounts(call: Call) -> Json:
    call.require("iam.serviceAccounts.list")
    accounts = call.cloud.directory.accounts.under("")
    return call.listing("accounts", [_shown(account) for account in accounts if account["projectId"] == call.project])


@rest("iam", "GET", f"v1/{{{ACCOUNT}}}")
def get_service_account(call: Call) -> Json:
    return _shown(lookup(call, "iam.serviceAccounts.get"))


@rest("iam", "PATCH", f"v1/{{{ACCOUNT}}}")
def patch_service_account(call: Call) -> Json:
    account = lookup(call, "iam.serviceAccounts.update")
    mask = (call.body.get("updateMask") or call.query.get("updateMask", "")).replace("display_name", "displayName")
    if not set(mask.split(",")) <= set(_TEXT_BYTES):
        raise invalid("The update mask may name only display_name and description.")
    changed = {name: text for name, text in _texts(call.body["serviceAccount"]).items() if name in mask}
    _save(call, account | changed)
    return _shown({"name": account["name"], **changed})


@rest("iam", "POST", f"v1/{{{ACCOUNT}}}:disable")
def disable_service_account(call: Call) -> Json:
    _save(call, lookup(call, "iam.serviceAccounts.disable") | {"disabled": True})
    return {}


@rest("iam", "POST", f"v1/{{{ACCOUNT}}}:enable")
def enable_service_account(call: Call) -> Json:
    _save(call, lookup(call, "iam.serviceAccounts.enable") | {"disabled": False})
    return {}


@rest("iam", "DELETE", f"v1/{{{ACCOUNT}}}")
def delete_service_account(call: Call) -> Json:
    account, directory = lookup(call, "iam.serviceAccounts.delete"), call.cloud.directory
    del directory.accounts[account["email"]]
    directory.deleted_accounts[account["email"]] = True
    for key in directory.keys.under(f"{account['name']}/"):
        del directory.keys[key["name"]]
    call.cloud.access.forget(account["name"])
    call.cloud.access.mark_deleted(f"serviceAccount:{account['email']}", account["uniqueId"])
    return {}


@rest("iam", "POST", f"v1/{{{ACCOUNT}}}:getIamPolicy")
def get_iam_policy(call: Call) -> Json:
    lookup(call, "iam.serviceAccounts.getIamPolicy")
    return policies.read("iam.serviceAccounts", call)


@rest("iam", "POST", f"v1/{{{ACCOUNT}}}:setIamPolicy")
def set_iam_policy(call: Call) -> Json:
    lookup(call, "iam.serviceAccounts.setIamPolicy")
    return policies.write("iam.serviceAccounts", call)


@rest("iam", "POST", f"v1/{{{ACCOUNT}}}:testIamPermissions")
def test_iam_permissions(call: Call) -> Json:
    if call.cloud.directory.account(call.resource.split("/")[3]):
        return policies.test(call)
    if call.switches.missing_tests_empty:
        return {}
    raise _unknown()


@rest("iam", "GET", "v1/{(projects/*/)?roles/*}")
def get_role(call: Call) -> Json:
    if call.resource in ROLES:
        return {"name": call.resource, "includedPermissions": sorted(ROLES[call.resource]), "stage": "GA"}
    return _custom_role(call, "get")


@rest("iam", "POST", "v1/{projects/*}/roles")
def create_role(call: Call) -> Json:
    call.require("iam.roles.create")
    name, roles = f"{call.resource}/roles/{call.body['roleId']}", call.cloud.access.custom_roles
    if name in roles:
        raise ApiError("ALREADY_EXISTS", f"A role named {call.body['roleId']} in {call.resource} already exists.")
    roles[name] = call.body["role"] | {"name": name}
    return roles[name]


@rest("iam", "DELETE", "v1/{projects/*/roles/*}")
def delete_role(call: Call) -> Json:
    role = call.cloud.access.custom_roles[call.resource] = _custom_role(call, "delete") | {"deleted": True}
    return role


def lookup(call: Call, permission: str) -> Json:
    """Return the account that the call is about, or whose key it is about."""
    name = call.resource.partition("/keys/")[0]
    call.require(permission, name)
    account = call.cloud.directory.account(name.rpartition("/")[2])
    if account is None or account["name"] != name:
        raise _unknown()
    return account


def _unknown() -> ApiError:
    return ApiError("NOT_FOUND", "Unknown service account")


def _custom_role(call: Call, verb: str) -> Json:
    if call.project:
        call.require_on_project(f"iam.roles.{verb}")
    if call.resource not in call.cloud.access.custom_roles:
        raise ApiError("NOT_FOUND", f"The role named {call.resource} was not found.")
    return call.cloud.access.custom_roles[call.resource]


def _texts(given: Json) -> Json:
    texts = {name: given.get(name) or "" for name in _TEXT_BYTES}
    for name, most in _TEXT_BYTES.items():
        if len(texts[name].encode()) > most:
            raise invalid(f"The {name} of a service account can be {most} bytes at most.")
    return texts


def _save(call: Call, account: Json) -> Json:
    call.cloud.directory.accounts[account["email"]] = account
    return _shown(account)


def _shown(account: Json) -> Json:
    return {name: value for name, value in account.items() if value and name != "known_from"}
