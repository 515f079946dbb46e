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
no_source = click.option("--no-source", is_flag=True, help="Do not check the spec's `source` database.")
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


def _keep_for_report(context: click.Context, parameter: click.Parameter, value: bool) -> None:
    context.meta["all_places"] = value


_all_places = click.option(
    "--all-places",
    is_flag=True,
    expose_value=False,
    callback=_keep_for_report,
    help="List every place of a finding that repeats.",
)


def output_format(*formats: str, folds_findings: bool = True) -> Callable[[F], F]:
    """Take the options that say how a report is shown."""
    choices = click.Choice(formats or ("text", "json", "markdown", "junit", "sarif"))
    choose_format = click.option("--format", "output_format", type=choices, default="text", show_default=True)
    if not folds_findings:
        return choose_format
    return lambda command: choose_format(_all_places(command))
