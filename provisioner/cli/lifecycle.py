"""The commands that change a stream through Terraform."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from provisioner.cli import options

if TYPE_CHECKING:
    from provisioner.lifecycle.context import RunOptions
    from provisioner.report import Report
    from provisioner.spec import LoadedSpecs

_wait = click.option(
    "--wait", type=options.Duration(), default="10m", show_default=True, help="How long to wait for IAM to spread."
)
_terraform = click.option(
    "--terraform", metavar="PATH", help="Your own Terraform or OpenTofu, in place of the pinned one."
)


def _common(command: options.F) -> options.F:
    return options.target(_terraform(options.output_format()(command)))


def _run_and_report(
    command: Callable[["LoadedSpecs", "RunOptions"], "Report"],
    names: Sequence[str],
    target: str | None,
    output_format: str,
    confirmed: Sequence[str],
    every: bool = False,
    plans: Path | None = None,
    strict: bool = True,
    **flags: Any,
) -> int:
    from provisioner import fleet, report
    from provisioner.lifecycle import saved_plan
    from provisioner.lifecycle.context import RunOptions

    loaded = fleet.load(names, every, target, strict, managed=True)
    if not loaded.migrations:
        return report.emit(fleet.combined([], [], {}, broken=loaded.broken), output_format)
    several = every or len(names) > 1 or len(loaded.migrations) + len(loaded.broken) > 1
    files = saved_plan.files(loaded.migrations, plans, several)
    chosen = RunOptions(confirmed=frozenset(confirmed), plan_files=files, **flags)
    return report.emit(command(loaded, chosen), output_format)


def _only_one(migration: str, target: str | None) -> list[str]:
    """Refuse a folder of specs, for a command that is too drastic to run on several at once."""
    from provisioner import spec

    spec.load(migration, target, strict=False)
    return [migration]


@click.command()
@options.migrations
@click.option(
    "--out",
    "plans",
    type=click.Path(path_type=Path),
    help="Save the JSON plan, for `check` or `provision --plan`. For several migrations, a folder.",
)
@click.option(
    "--digest",
    "save_digests",
    is_flag=True,
    help="With --out, save only a digest of each change. It holds no secret, and `provision --plan` accepts it.",
)
@options.checkov
@options.confirm
@_common
def plan(**arguments: Any) -> int:
    """Plan and gate. Changes nothing."""
    if arguments["save_digests"] and arguments["plans"] is None:
        raise click.UsageError("--digest says what --out saves, so it needs --out.")
    from provisioner.lifecycle.plan import run

    return _run_and_report(run, **arguments)


@click.command()
@options.migrations
@click.option(
    "--plan", "plans", type=click.Path(path_type=Path), help="Apply this result of `plan --out`, unless it is stale."
)
@options.checkov
@options.yes
@options.confirm
@_wait
@_common
def provision(**arguments: Any) -> int:
    """Plan, gate, apply, verify and forecast."""
    from provisioner.lifecycle.provision import run

    return _run_and_report(run, **arguments)


@click.command()
@options.migration
@options.subscription
@options.table
@options.yes
@options.confirm
@_wait
@_common
def replace(migration: str, **arguments: Any) -> int:
    """Change a subscription's ordering or filter, and keep its backlog.

    Stop its consumers first. Without --table it does every table. If this is interrupted, run it again.
    """
    from provisioner.lifecycle.replace import run

    return _run_and_report(run, _only_one(migration, arguments["target"]), **arguments)


@click.command()
@options.migration
@click.option(
    "--old-state",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="The state of the Terraform that made these resources, from which to write its `removed` blocks.",
)
@options.yes
@options.confirm
@_wait
@_common
def adopt(migration: str, **arguments: Any) -> int:
    """Take over what exists, and create what does not.

    For a stream whose spec was moved or renamed, add --confirm MIGRATION.
    """
    from provisioner.lifecycle.adopt import run

    return _run_and_report(run, _only_one(migration, arguments["target"]), **arguments)


@click.command()
@options.migration
@options.yes
@options.confirm
@_common
def destroy(migration: str, **arguments: Any) -> int:
    """Remove all that a migration made. Needs --confirm MIGRATION."""
    from provisioner.lifecycle.destroy import run

    return _run_and_report(run, _only_one(migration, arguments["target"]), strict=False, **arguments)
