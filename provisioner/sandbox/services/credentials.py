"""Ways to act as a service account: impersonation, and keys with the OAuth endpoint that takes them."""

import base64
import json
import os
import time
from urllib.parse import parse_qsl

from provisioner.sandbox import tokens
from provisioner.sandbox.server import identity
from provisioner.sandbox.server.call import Call
from provisioner.sandbox.server.routes import Raw, rest
from provisioner.sandbox.server.status import ApiError, invalid, precondition_failure, unimplemented
from provisioner.sandbox.server.store import Json
from provisioner.sandbox.services.accounts import ACCOUNT, lookup
from provisioner.sandbox.services.common import timestamp

_HOUR = 3600
_MOST_KEYS = 10


@rest("iamcredentials", "POST", "v1/{projects/-/serviceAccounts/*}:generateAccessToken")
def generate_access_token(call: Call) -> Json:
    account = lookup(call, "iam.serviceAccounts.getAccessToken")
    lifetime = float((call.body.get("lifetime") or f"{_HOUR}s").removesuffix("s"))
    if call.body.get("delegates"):
        raise unimplemented("delegates")
    if not call.body.get("scope") or not 0 < lifetime <= _HOUR:
        raise invalid(f"A token needs at least one scope, and a lifetime of {_HOUR}s at most.")
    if account.get("disabled"):
        raise ApiError("FAILED_PRECONDITION", f"Service account {account['email']} is disabled.")
    return {"accessToken": _token(call, account, lifetime), "expireTime": timestamp(time.time() + lifetime)}


@rest("iam", "POST", f"v1/{{{ACCOUNT}}}/keys")
def create_service_account_key(call: Call) -> Json:
    account, keys = lookup(call, "iam.serviceAccountKeys.create"), call.cloud.directory.keys
    if call.switches.forbid_keys:
        message = "Key creation is not allowed on this service account."
        violation = precondition_failure("constraints/iam.disableServiceAccountKeyCreation", message)
        raise ApiError("FAILED_PRECONDITION", message, violation)
    if call.body.get("privateKeyType") == "TYPE_PKCS12_FILE":
        raise unimplemented("PKCS12 keys")
    if len(keys.under(f"{account['name']}/")) >= _MOST_KEYS:
        raise ApiError("FAILED_PRECONDITION", "Precondition check failed. Maximum number of keys on account reached.")
    private, public = _key_pair()
    key_id = os.urandom(20).hex()
    key = {
        "name": f"{account['name']}/keys/{key_id}",
        "validAfterTime": timestamp(call.now),
        "validBeforeTime": "9999-12-31T23:59:59Z",
        "keyAlgorithm": "KEY_ALG_RSA_2048",
        "keyOrigin": "GOOGLE_PROVIDED",
        "keyType": "USER_MANAGED",
    }
    keys[key["name"]] = key | {"public": public}
    file = {
        "type": "service_account",
        "project_id": call.project,
        "private_key_id": key_id,
        "private_key": private,
        "client_email": account["email"],
        "client_id": account["uniqueId"],
        "token_uri": f"http://{tokens.TOKEN_HOST}/oauth2/token",
    }
    data = base64.b64encode(json.dumps(file, indent=2).encode()).decode()
    return key | {"privateKeyType": "TYPE_GOOGLE_CREDENTIALS_FILE", "privateKeyData": data}


@rest("iam", "GET", f"v1/{{{ACCOUNT}}}/keys")
def list_service_account_keys(call: Call) -> Json:
    account = lookup(call, "iam.serviceAccountKeys.list")
    keys = call.cloud.directory.keys.under(f"{account['name']}/")
    if not keys or call.query.get("keyTypes") == "SYSTEM_MANAGED":
        return {}
    return {"keys": [_shown(key) for key in keys]}


@rest("iam", "GET", f"v1/{{{ACCOUNT}/keys/*}}")
def get_service_account_key(call: Call) -> Json:
    return _shown(_key(call, "get"))


@rest("iam", "DELETE", f"v1/{{{ACCOUNT}/keys/*}}")
def delete_service_account_key(call: Call) -> Json:
    del call.cloud.directory.keys[_key(call, "delete")["name"]]
    return {}


@rest("oauth2", "POST", "token")
def exchange_token(call: Call) -> Json | Raw:
    email = identity.signer(call.cloud.directory, dict(parse_qsl(call.content.decode())).get("assertion", ""))
    if email is None:
        return _refusal("invalid_grant", "Invalid JWT Signature.")
    account = call.cloud.directory.account(email)
    if account is None or account.get("disabled"):
        return _refusal("invalid_grant", "Invalid grant: account not found")
    return {"access_token": _token(call, account, _HOUR), "expires_in": _HOUR - 1, "token_type": "Bearer"}


@rest("oauth2", "GET", "tokeninfo")
@rest("oauth2", "POST", "tokeninfo")
def token_info(call: Call) -> Json | Raw:
    token = (call.query | dict(parse_qsl(call.content.decode()))).get("access_token", call.token)
    try:
        member = identity.member(call.cloud.directory, call.cloud.secret, token, "")
    except ApiError:
        return _refusal("invalid_token", "Invalid Value")
    kind, _, email = member.partition(":")
    # As on Google, a federated identity has no email.
    who = {"email": email, "email_verified": "true"} if kind in ("user", "serviceAccount") else {}
    return {"scope": "https://www.googleapis.com/auth/cloud-platform", **who}


def _token(call: Call, account: Json, lifetime: float) -> str:
    member = f"serviceAccount:{account['email']}"
    return tokens.mint(call.cloud.secret, member, uid=account["uniqueId"], expires=int(time.time() + lifetime) + 1)


def _refusal(error: str, description: str) -> Raw:
    return Raw(json.dumps({"error": error, "error_description": description}).encode(), 400)


def _key(call: Call, verb: str) -> Json:
    lookup(call, f"iam.serviceAccountKeys.{verb}")
    if call.resource not in call.cloud.directory.keys:
        raise ApiError("NOT_FOUND", f"Service account key {call.resource.rpartition('/')[2]} does not exist.")
    return call.cloud.directory.keys[call.resource]


def _shown(key: Json) -> Json:
    return {name: value for name, value in key.items() if name != "public"}


def _key_pair() -> tuple[str, str]:
    from cryptography.hazmat.primitives import serialization as forms
    from cryptography.hazmat.primitives.asymmetric import rsa

    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    private = key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption())
    return private.decode(), key.public_key().public_bytes(forms.Encoding.PEM, forms.PublicFormat.PKCS1).decode()
