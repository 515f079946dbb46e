"""Arguments and options that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from pubsub_policies.units import parse_duration

F = TypeVar("F", bound=Callable[..., Any])


class Duration(click.ParamType[int]):
    name = "duration"

    def convert(self, value: object, param: click.Parameter | None, ctx: click.Context | None) -> int:
        try:
            return parse_duration(value)
        except ValueError as error:
            self.fail(f"{error}.", param, ctx)


def _complete_migration(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    """Offer the names of the specs in migrations/."""
    from provisioner.spec import lookup

    return lookup.completions(typed)


migration = click.argument("migration", shell_complete=_complete_migration)
target = click.option("--target", type=click.Choice(["gcp", "sandbox"]), help="Overrides the spec's target.")
yes = click.option("--yes", is_flag=True, help="Do not ask first. Never enough to discard data.")
checkov = click.option(
    "--checkov", "with_checkov", is_flag=True, help="Add checkov's Google checks, and those of your .checkov.yaml."
)
confirm = click.option(
    "--confirm",
    "confirmed",
    multiple=True,
    metavar="NAME",
    help="Accept a loss on this id, path or pattern. Repeatable.",
)
subscription = click.option(
    "--subscription", metavar="KEY", help="Its key in the spec. Needed only where more than one could be meant."
)
table = click.option("--table", metavar="TABLE", help="Which table, where each has its own topic.")


def migrations(command: F) -> F:
    """Take several migrations by name, path or folder, or all of them."""
    every = click.option("--all", "every", is_flag=True, help="Every spec in migrations/ and its subfolders.")
    return click.argument("names", nargs=-1, metavar="MIGRATION...", shell_complete=_complete_migration)(every(command))


def output_format(*formats: str) -> Callable[[F], F]:
    choices = formats or ("text", "json", "markdown", "junit", "sarif")
    return click.option("--format", "output_format", type=click.Choice(choices), default="text", show_default=True)
