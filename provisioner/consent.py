"""Asks before a change to Google Cloud. Accepting a loss takes --confirm, which `pubsub_policies.losses` defines."""

import sys

import click

from provisioner.errors import Refused
from provisioner.target import Target


def ask(target: Target, yes: bool, question: str) -> None:
    """Return only if the change may go ahead. This is never enough to discard data: that takes `--confirm`."""
    if yes or target.rehearsal:
        return
    if not sys.stdin.isatty():
        raise Refused(f"{question} There is no terminal to ask on, so add --yes (in make, YES=1). Nothing was changed.")
    if not click.confirm(question, err=True):
        raise Refused("Nothing was changed.")
