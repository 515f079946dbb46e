"""A service account has no labels, so its display name records the migration that it was created for."""

from collections.abc import Mapping
from typing import Any

from provisioner.spec.resolve import label_of

_PREFIX = "CDC "
_SUFFIX = " (made by pubsub-provisioner)"
# A display name holds at most 100 bytes, so a long migration name is cut to this.
_MOST_CHARACTERS = 60
# However a name is cut or hashed into a label, this much of the label comes from the name's start.
_SURE_CHARACTERS = 50


def display_name(migration_name: str) -> str:
    return f"{_PREFIX}{migration_name[:_MOST_CHARACTERS]}{_SUFFIX}"


def created_for(account: Mapping[str, Any]) -> str | None:
    """Return the name of the migration that a live account was created for, if it was."""
    name = str(account.get("displayName", ""))
    if not (name.startswith(_PREFIX) and name.endswith(_SUFFIX)):
        return None
    return name[len(_PREFIX) : -len(_SUFFIX)] or None


def was_created_for(account: Mapping[str, Any], label: str) -> bool:
    """Say whether a live account was created for the migration whose resources have this `migration` label."""
    name = created_for(account)
    if name is None:
        return False
    if len(name) < _MOST_CHARACTERS:
        return label_of(name) == label
    return label.startswith(label_of(name)[:_SURE_CHARACTERS])
