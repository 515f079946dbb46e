"""Reads the service-account key that `--credentials-file` names. No message quotes its content."""

import json
from pathlib import Path
from typing import Any

from provisioner.errors import BadInput
from provisioner.formats.files import read_capped

# A key is under 3 kB.
_MOST_BYTES = 100_000
_NEW_KEY = "`provisioner key MIGRATION --out FILE` makes a key."


def read(path: Path) -> dict[str, Any]:
    from google.auth.crypt import RSASigner

    data = read_capped(path, _MOST_BYTES, if_too_large=f"It is not a JSON key. {_NEW_KEY}")
    if not data:
        raise BadInput(f"{path} is empty, so it is not a JSON key. {_NEW_KEY}")
    try:
        key = json.loads(data)
        _refuse_other_credentials(path, key.get("type"))
        RSASigner.from_service_account_info(key)
        return {**key, "client_email": key["client_email"].lower()}
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise BadInput(
            f"{path} is not a usable JSON key. Wirekite encrypts its credentials_file in place when the queue target "
            "is created, and only Wirekite can read it afterwards. If so, verify with a copy from before that, or "
            f"leave out --credentials-file to act as the account without a key. {_NEW_KEY}"
        ) from None


def _refuse_other_credentials(path: Path, kind: object) -> None:
    if not isinstance(kind, str) or kind == "service_account":
        return
    if not kind.isidentifier():
        kind = "another kind of"
    raise BadInput(f"{path} holds {kind[:40]} credentials, not a service account's key. {_NEW_KEY}")
