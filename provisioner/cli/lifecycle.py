"""The commands that change a stream through Terraform."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from provisioner.cli import options

if TYPE_CHECKING:
    from provisioner.lifecycle.job import Job, Options
    from provisioner.report import Report

_wait = click.option(
    "--wait", type=options.Duration(), default="10m", show_default=True, help="How long to wait for IAM to spread."
)
_terraform = click.option(
    "--terraform", metavar="PATH", help="Your own Terraform or OpenTofu, in place of the pinned one."
)


def _common(command: options.F) -> options.F:
    return options.target(_terraform(options.output_format()(command)))


def _options(confirmed: tuple[str, ...] = (), **flags: Any) -> "Options":
    from provisioner.lifecycle.job import Options

    return Options(confirmed=frozenset(confirmed), **flags)


@click.command()
@options.migrations
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    help="Save the JSON plan, for `check` or `provision --plan`. For several migrations, a folder.",
)
@options.confirm
@_common
def plan(
    names: tuple[str, ...], every: bool, out: Path | None, target: str | None, output_format: str, **flags: Any
) -> int:
    """Plan and gate. Changes nothing."""
    from provisioner import report, spec
    from provisioner.lifecycle import provision as run

    migrations = spec.load_many(names, every, target)
    files = run.plan_files(migrations, out, every or len(names) > 1)
    return report.emit(run.plan(migrations, _options(**flags), files), output_format)


@click.command()
@options.migrations
@click.option(
    "--plan", "saved", type=click.Path(path_type=Path), help="Apply this result of `plan --out`, unless it is stale."
)
@options.yes
@options.confirm
@_wait
@_common
def provision(
    names: tuple[str, ...], every: bool, saved: Path | None, target: str | None, output_format: str, **flags: Any
) -> int:
    """Plan, gate, apply, verify and forecast."""
    from provisioner import report, spec
    from provisioner.lifecycle import provision as run

    migrations = spec.load_many(names, every, target)
    files = run.plan_files(migrations, saved, every or len(names) > 1)
    return report.emit(run.provision(migrations, _options(**flags), files), output_format)


def _on_one(
    work: Callable[["Job"], "Report"], migration: str, target: str | None, output_format: str, **flags: Any
) -> int:
    from provisioner import fleet, report, spec
    from provisioner.engine import driver
    from provisioner.lifecycle import job, stranded

    migrations = [one := spec.load(migration, target)]
    stranded.refuse_local_state_in_ci(migrations)
    with (
        fleet.targets_of(migrations) as targets,
        job.begin(targets[one.target], one, _options(**flags)) as begun,
        driver.supervised(),
    ):
        result = fleet.combined(migrations, fleet.each(migrations, lambda _: work(begun)), targets)
    return report.emit(result, output_format)


@click.command()
@options.migration
@options.subscription
@options.yes
@options.confirm
@_wait
@_common
def replace(subscription: str | None, **arguments: Any) -> int:
    """Change a subscription's ordering or filter, and keep its backlog.

    Stop its consumers first. If this is interrupted, run it again.
    """
    from provisioner.lifecycle.replace import replace as work

    return _on_one(lambda job: work(job, subscription), **arguments)


@click.command()
@options.migration
@options.yes
@_wait
@_common
def adopt(**arguments: Any) -> int:
    """Take over what exists, and create what does not."""
    from provisioner.lifecycle.adopt import adopt as work

    return _on_one(work, **arguments)


@click.command()
@options.migration
@options.yes
@options.confirm
@_common
def destroy(**arguments: Any) -> int:
    """Remove all that a migration made. Needs --confirm MIGRATION."""
    from provisioner.lifecycle.destroy import destroy as work

    return _on_one(work, **arguments)
