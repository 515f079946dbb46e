"""What we keep beside a migration's Terraform state."""

import hashlib
import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from provisioner.engine.changes import SUBSCRIPTION, TOPIC
from provisioner.errors import CannotFinish

State = dict[str, Any]

FILE = "record.json"
_FORMAT = 2
_REBUILD = "Move it away, then run `provisioner adopt` to rebuild it."
_DELETE = "Delete it and run this again: the state is not in it."


class Record(BaseModel):
    """A record is written before each apply and removed by `destroy`, so its state may stand for live resources."""

    model_config = ConfigDict(frozen=True, strict=True)

    format: int = _FORMAT
    # The spec's path starts at the folder where the command ran.
    spec: str
    bucket: str | None
    # This is the digest of the root that was last applied.
    digest: str
    # The digest of the state is empty until the apply has finished.
    state_digest: str = ""
    # The receipt is the verifier's account of what it saw then.
    receipt: dict[str, Any] | None = None
    # The next plan compares its forecast with this one.
    cost: dict[str, Any] | None = None
    # The next plan compares what `config` prints with these lines, which hold no secret.
    connector_settings: list[str] | None = None


def parse(stored: State, place: object) -> Record | None:
    if not stored:
        return None
    if isinstance(stored.get("format"), int) and stored["format"] > _FORMAT:
        raise CannotFinish(f"{place} was written by a later release of pubsub-provisioner. Upgrade this one.")
    try:
        return Record.model_validate(stored)
    except ValidationError as error:
        raise CannotFinish(f"{place} is damaged. {_DELETE}") from error


def read(folder: Path) -> Record | None:
    return parse(_read_json(folder / FILE, _DELETE), folder / FILE)


def read_state(path: Path) -> State:
    return checked(_read_json(path, _REBUILD), path)


def checked(state: State, place: object) -> State:
    """Read the state as later steps will, so that a damaged one gives a message here and no traceback there."""
    try:
        holds_resources(state)
        ids_in(state, TOPIC)
        ids_in(state, SUBSCRIPTION)
    except (KeyError, TypeError) as error:
        raise CannotFinish(f"{place} is damaged. {_REBUILD}") from error
    return state


def _read_json(path: Path, fix: str) -> State:
    try:
        return dict(json.loads(path.read_bytes() or b"{}"))
    except FileNotFoundError:
        return {}
    except (ValueError, TypeError, RecursionError) as error:
        raise CannotFinish(f"{path} is damaged. {fix}") from error


def holds_resources(state: State) -> bool:
    return any(resource["mode"] == "managed" and resource["instances"] for resource in state.get("resources", ()))


def ids_in(state: State, resource_type: str) -> set[str]:
    ids: set[str] = set()
    for resource in state.get("resources", ()):
        if resource["type"] == resource_type:
            ids.update(instance["attributes"]["id"] for instance in resource["instances"])
    return ids


def address_of(resource: State, instance: State) -> str:
    """Return the Terraform address of one instance of a resource in a state."""
    address = f"{resource['type']}.{resource['name']}"
    if "module" in resource:
        address = f"{resource['module']}.{address}"
    if "index_key" in instance:
        address += f"[{json.dumps(instance['index_key'], ensure_ascii=False)}]"
    return address


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
