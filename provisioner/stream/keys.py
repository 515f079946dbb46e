"""Manages the JSON keys of a migration's account. A key goes from the API's answer to its file, and nowhere else."""

import base64
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from google.api_core import exceptions

from provisioner import consent, progress
from provisioner.cloud import Cloud
from provisioner.cloud.errors import FAILURES, message_of
from provisioner.cloud.iam import account_path
from provisioner.errors import BadInput, Refused
from provisioner.formats import suggest
from provisioner.spec import Migration

_MOST_KEYS = 10


def _keys_path(migration: Migration) -> str:
    return f"{account_path(migration.account.email)}/keys"


def _id(key: dict[str, Any]) -> str:
    return str(key["name"]).rpartition("/")[2]


@contextmanager
def _denial_explained(migration: Migration) -> Iterator[None]:
    try:
        yield
    except (exceptions.Forbidden, exceptions.NotFound) as error:
        raise Refused(
            f"{migration.account.email}: {message_of(error).rstrip('.')}. If the account is not there yet, run "
            f"{suggest.command('provision', migration)}. Managing its keys takes roles/iam.serviceAccountKeyAdmin."
        ) from error


def _keys(cloud: Cloud, migration: Migration) -> dict[str, dict[str, Any]]:
    with _denial_explained(migration):
        reply = cloud.rest("GET", "iam", _keys_path(migration), query={"keyTypes": "USER_MANAGED"})
    return {_id(key): key for key in reply.get("keys", ())}


def _delete(cloud: Cloud, migration: Migration, key_id: str) -> None:
    # A retry finds it gone where the first try got through.
    with _denial_explained(migration), suppress(exceptions.NotFound):
        cloud.rest("DELETE", "iam", f"{_keys_path(migration)}/{key_id}")


def create(cloud: Cloud, migration: Migration, out: Path) -> list[str]:
    """Make a key and write it to `out`. A failure leaves neither the file nor a key."""
    earlier = _keys(cloud, migration)
    if len(earlier) >= _MOST_KEYS:
        raise Refused(
            f"{migration.account.email} has {_MOST_KEYS} keys, Google's limit. Use --list, then --revoke one."
        )
    try:
        file = os.fdopen(os.open(out, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb")
    except FileExistsError:
        raise BadInput(f"{out} exists, and a key is never written over a file. Give another --out.") from None
    except OSError as error:
        raise BadInput(f"--out {out}: {error.strerror}. No key was made.") from None
    key = None
    try:
        with file:
            key = _request(cloud, migration)
            file.write(base64.b64decode(key["privateKeyData"]))
            file.flush()
            os.fsync(file.fileno())
    except BaseException as error:
        out.unlink()
        if not isinstance(error, Refused):
            _take_back(cloud, migration, key, set(earlier))
        raise
    works = "It can take a minute to start working."
    if cloud.target.rehearsal:
        works = "It works in the sandbox only."
    return [
        f"Wrote key {_id(key)} of {migration.account.email} to {out}, readable by you alone.",
        f"{works} Keep it out of version control.",
    ]


def _request(cloud: Cloud, migration: Migration) -> dict[str, Any]:
    body = {"privateKeyType": "TYPE_GOOGLE_CREDENTIALS_FILE"}
    try:
        # This is never retried, because each try that got through would make another key.
        with _denial_explained(migration):
            return cloud.rest("POST", "iam", _keys_path(migration), body, retry=False)
    except exceptions.BadRequest as error:
        answer = message_of(error).rstrip(".")
        if "not allowed" not in answer and "disableServiceAccountKeyCreation" not in answer:
            raise Refused(f"No key was made: {answer}.") from error
        raise Refused(
            f"An organisation policy forbids keys: {answer}.\n"
            f"Wirekite has no keyless mode. Ask a policy administrator to exempt project {migration.project} from "
            "iam.disableServiceAccountKeyCreation, or from iam.managed.disableServiceAccountKeyCreation in a newer "
            "organisation.\n"
            f"Debezium and Blunox need no key: attach {migration.account.email} to the machine or service that runs "
            "them, or use Workload Identity Federation."
        ) from error


def _take_back(cloud: Cloud, migration: Migration, key: dict[str, Any] | None, earlier: set[str]) -> None:
    """Revoke the key that was not saved. Where its answer was lost, that is the one that has just appeared."""
    try:
        if key:
            new = [_id(key)]
        else:
            new = sorted(_keys(cloud, migration).keys() - earlier)
        # On an account that others share, a new key may be theirs.
        if key or (len(new) == 1 and migration.account.managed):
            _delete(cloud, migration, new[0])
            progress.say(f"Revoked key {new[0]}, which could not be saved.")
        elif new:
            progress.say(f"New keys appeared meanwhile: {', '.join(new)}. Use --revoke on one that nobody else made.")
    except (*FAILURES, Refused):
        progress.say(
            f"A key may have been made and not saved. Check with {suggest.command('key', migration, '--list')}."
        )


def listing(cloud: Cloud, migration: Migration) -> list[str]:
    keys = sorted(_keys(cloud, migration).values(), key=lambda key: key["validAfterTime"])
    lines = []
    for key in keys:
        line = f"{_id(key)}  created {key['validAfterTime']}"
        # Google dates a key that never expires in the year 9999.
        expires = key.get("validBeforeTime", "9999")
        if not expires.startswith("9999"):
            line += f"  expires {expires}"
        if key.get("disabled"):
            line += "  disabled"
        lines.append(line)
    return lines or [f"{migration.account.email} has no keys."]


def revoke(cloud: Cloud, migration: Migration, key_id: str, yes: bool) -> list[str]:
    email = migration.account.email
    if key_id not in _keys(cloud, migration):
        # The value is not repeated, in case it is the key itself.
        raise BadInput(f"{email} has no key with that id. {suggest.command('key', migration, '--list')} shows the ids.")
    consent.ask(cloud.target, yes, f"Revoke key {key_id} of {email}? A connector that still uses it will stop.")
    _delete(cloud, migration, key_id)
    return [f"Revoked key {key_id} of {email}. Tokens that it has already earned last up to an hour."]
