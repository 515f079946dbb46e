"""Finds out who a bearer token or a key's signed JWT belongs to."""

import time

from provisioner.sandbox import tokens
from provisioner.sandbox.server.directory import Directory, account_name
from provisioner.sandbox.server.status import ApiError


def member(directory: Directory, secret: str, token: str, tokenless: str) -> str:
    if not token and not tokenless:
        raise ApiError(
            "UNAUTHENTICATED", "Request is missing required authentication credential. Run it under `sandbox exec`."
        )
    if not token:
        claims = {"member": tokenless}
    elif token.startswith(tokens.PREFIX):
        claims = tokens.read(secret, token) or {}
    elif email := signer(directory, token):
        claims = {"member": f"serviceAccount:{email}"}
    else:
        claims = {}
    found = claims.get("member", "")
    account = directory.accounts.get(found.removeprefix("serviceAccount:"), {})
    if (
        not found
        or float(claims.get("expires", "inf")) < time.time()
        or directory.is_absent(found)
        or account.get("disabled")
        or claims.get("uid") not in (None, account.get("uniqueId"))
    ):
        raise ApiError(
            "UNAUTHENTICATED",
            "Request had invalid authentication credentials. Expected OAuth 2 access token, login cookie or other "
            "valid authentication credential.",
        )
    return found


def signer(directory: Directory, assertion: str) -> str | None:
    """Return the email of the account with whose key this JWT was signed, if it is still good."""
    from google.auth import jwt

    try:
        email = str(jwt.decode(assertion, verify=False).get("iss"))
        keys = directory.keys.under(f"{account_name(email)}/keys/")
        jwt.decode(assertion, certs=[key["public"] for key in keys], clock_skew_in_seconds=60)
    except ValueError:
        return None
    return email
