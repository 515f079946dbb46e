"""Defines the `status` command."""

import click

from provisioner.cli import options


@click.command()
@options.migrations
@options.target
@options.no_source
@options.output_format("text", "json", "prometheus")
def status(names: tuple[str, ...], every: bool, target: str | None, no_source: bool, output_format: str) -> int:
    """Show whether each consumer is keeping up.

    Lists each subscription's backlog, oldest change and rates, and when it will catch up or start to lose changes.
    Where a backlog is not being cleared, it names the cause.
    If the spec has a `source`, it checks that database too, with the password in DB_PASSWORD.
    It only reads, and needs roles/pubsub.viewer, roles/monitoring.viewer and roles/logging.viewer on the project.

    Exits 1 on a gap, dead letters or a silent connector, or when loss is near, and 3 when it cannot tell.
    """
    from provisioner import fleet, source
    from provisioner.report import emit

    loaded = fleet.load(names, every, target, strict=False)
    migrations = loaded.migrations
    with fleet.targets_of(migrations) as targets:
        from provisioner.cloud import errors
        from provisioner.watch import prometheus, status_view
        from provisioner.watch import status as watching

        with errors.explained():
            report = status_view.report(*watching.survey(migrations, targets))
        source.add_checks(report, migrations, skip=no_source)
        # One table covers the whole fleet, so a bad spec is one more finding under it.
        report.findings += fleet.broken_findings(loaded.broken)
        report.bad_input = bool(loaded.broken)
        report = fleet.combined(migrations, [report], targets)
    if output_format == "prometheus":
        click.echo(prometheus.render(report), nl=False)
        return report.exit_code
    return emit(report, output_format)
