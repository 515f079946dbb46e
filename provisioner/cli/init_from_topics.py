"""`init --from projects/P/topics/ID`, which writes the spec of a live stream."""

import click


def run(name: str, source: str, project: str | None, region: str, connector: str | None, target: str | None) -> None:
    from provisioner.lifecycle.from_live import reading, writing
    from provisioner.spec import fields, starter
    from provisioner.target import open_target

    # What can be checked without Google is checked before anyone is asked to log in.
    starter.path_for(name)
    project = starter.checked("--project", fields.ProjectId, project or reading.project_in(source))
    region = starter.checked("--region", starter.KnownRegion, region)
    with open_target(target or "gcp") as opened:
        click.echo("\n".join([writing.write(name, source, opened, project, region, connector), *opened.notice]))
