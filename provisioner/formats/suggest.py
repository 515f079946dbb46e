"""Builds the commands that messages suggest. Each comes in backticks, quoted so that it can be pasted into a shell."""

import shlex
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from provisioner.spec.migration import Migration


def shell(*words: str) -> str:
    """Return a command of any program, such as gcloud."""
    return f"`{shlex.join(words)}`"


def command(name: str, migration: "Migration", *options: str, selector: str = "") -> str:
    """Return one of our own commands, aimed at this migration and at the target of this run.

    `selector` is a subscription's `selector`, for a command that works on that subscription alone.
    """
    parts = ["provisioner", name, migration.reference, selector, shlex.join(options)]
    return f"`{' '.join(part for part in parts if part)}`"
