"""`status`."""

import click

from provisioner.cli import options


@click.command()
@options.migrations
@options.target
@options.output_format("text", "json")
def status(names: tuple[str, ...], every: bool, target: str | None, output_format: str) -> int:
    """Show whether each consumer is keeping up.

    Lists each subscription's backlog, oldest change and rates, and when it will catch up or start to lose changes.
    It only reads, and needs roles/pubsub.viewer, roles/monitoring.viewer and roles/logging.viewer on the project.

    Exits 1 on a gap, on dead letters or when loss is near, and 3 when it cannot tell.
    """
    from provisioner import fleet, spec
    from provisioner.report import emit

    migrations = spec.load_many(names, every, target, strict=False)
    with fleet.targets_of(migrations) as targets:
        from provisioner.cloud import errors
        from provisioner.watch import status as watching
        from provisioner.watch import status_view

        with errors.explained():
            report = status_view.report(*watching.survey(migrations, targets))
        return emit(fleet.combined(migrations, [report], targets), output_format)
