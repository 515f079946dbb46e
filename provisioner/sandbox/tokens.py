"""Bearer tokens. Each is signed with its sandbox's secret, so it works in that sandbox and nowhere else."""

import base64
import hmac
import json
from typing import Any

OPERATOR = "user:operator@sandbox.example"
PREFIX = "sandbox."
# A reserved name that never resolves. Under `sandbox exec` the sandbox answers for it, as the HTTP proxy.
TOKEN_HOST = "sandbox.invalid"


def mint(secret: str, member: str, **claims: object) -> str:
    body = base64.urlsafe_b64encode(json.dumps({"member": member, **claims}).encode()).decode().rstrip("=")
    return f"{PREFIX}{body}.{_signature(secret, body)}"


def read(secret: str, token: str) -> dict[str, Any] | None:
    """Return the token's claims, or None if this sandbox did not sign it."""
    body, _, signature = token.removeprefix(PREFIX).partition(".")
    if not hmac.compare_digest(signature.encode(), _signature(secret, body).encode()):
        return None
    claims: dict[str, Any] = json.loads(base64.urlsafe_b64decode(body + "=="))
    return claims


def _signature(secret: str, body: str) -> str:
    return hmac.new(secret.encode(), body.encode(), "sha256").hexdigest()[:32]
