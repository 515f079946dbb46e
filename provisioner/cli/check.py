"""`check`: the gate, on anyone's plan."""

import gc

import click

from provisioner.cli import options

_FORMATS = ("text", "json", "markdown", "junit", "sarif", "github")


def _patterns(ctx: click.Context, param: click.Parameter, patterns: tuple[str, ...]) -> tuple[str, ...]:
    if not patterns:
        return patterns
    from pubsub_policies.scope import check_patterns

    try:
        check_patterns(patterns)
    except ValueError as error:
        raise click.BadParameter(f"{error}.") from error
    return patterns


def _copies(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> list[tuple[str, str]]:
    pairs = [value.partition("=")[::2] for value in values]
    for output_format, file in pairs:
        if output_format not in _FORMATS or not file:
            raise click.BadParameter(f"write it as FORMAT=FILE, where FORMAT is one of {', '.join(_FORMATS)}.")
    return pairs


def _write(file: str, text: str, inputs: list[str]) -> None:
    from pathlib import Path

    from provisioner.errors import BadInput

    copy, paths = Path(file), (Path(name.partition("#")[0]) for name in inputs)
    if copy.is_file() and any(each.is_file() and each.samefile(copy) for each in paths):
        raise BadInput(f"--also would overwrite {file}, which is an input. Name another file.")
    copy.write_text(text, encoding="utf-8")


def _collect_again() -> None:
    gc.freeze()
    gc.enable()


cdc_option = click.option(
    "--cdc",
    multiple=True,
    metavar="PATTERN",
    callback=_patterns,
    help="The subscriptions that carry database changes, and so must meet the CDC rules: a glob for their name, "
    "address or topic; topic:GLOB; label:KEY=VALUE; or none. Repeatable. Default: all.",
)


@click.command()
@click.argument("plans", nargs=-1, metavar="PLAN-OR-FOLDER...")
@cdc_option
@click.option("--changed-only", is_flag=True, help="Fail only on faults that the plans introduce.")
@click.option("--waivers", type=click.Path(), metavar="FILE", help="A YAML list of accepted faults.")
@click.option(
    "--source",
    type=click.Path(exists=True, file_okay=False),
    metavar="DIR",
    help="Where the .tf files are. Default: beside each plan.",
)
@options.checkov
@options.confirm
@options.output_format(*_FORMATS)
@click.option(
    "--also", multiple=True, metavar="FORMAT=FILE", callback=_copies, help="Write the report to a file too. Repeatable."
)
def check(
    plans: tuple[str, ...],
    cdc: tuple[str, ...],
    changed_only: bool,
    waivers: str | None,
    source: str | None,
    with_checkov: bool,
    confirmed: tuple[str, ...],
    output_format: str,
    also: list[tuple[str, str]],
) -> int:
    """Judge Terraform or OpenTofu plans before they are applied.

    A plan is the output of `terraform show -json tfplan`, or of Terragrunt's. Name files, folders or globs, or `-` for
    standard input. They are judged together, as one project.
    """
    # A plan is millions of objects that all stay in use, and searching them for cycles would take half of the time.
    gc.disable()
    click.get_current_context().call_on_close(_collect_again)
    from provisioner import gate, report
    from provisioner.errors import BadInput
    from pubsub_policies.plan import MAKE_ONE
    from pubsub_policies.waivers import Waiver

    if not plans:
        raise BadInput(f"Name a plan: provisioner check plan.json. Make one with: {MAKE_ONE}")
    accepted: tuple[Waiver, ...] = ()
    if waivers is not None:
        from provisioner.gate.waivers import read_waivers

        accepted = read_waivers(waivers)
    result = gate.check(
        gate.CheckRequest(plans, cdc, frozenset(confirmed), accepted, changed_only, with_checkov, source)
    )
    for copy_format, file in also:
        _write(file, report.render(result, copy_format), [*result.data["plans"], *plans, waivers or ""])
    return report.emit(result, output_format)
