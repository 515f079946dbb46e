"""Commands that write files and touch nothing else."""

from pathlib import Path

import click

from provisioner.cli import options
from provisioner.errors import BadInput, ProvisionerError


@click.command()
@click.argument("name")
@click.option("--project", help="The Google Cloud project's id. Without it, the spec is for the sandbox.")
@click.option("--region", default="us-central1", show_default=True)
@click.option("--source", help="Wirekite's source, such as mysql. With --destination, it names the topic.")
@click.option("--destination", help="Wirekite's destination, such as snowflake.")
@click.option("--target", type=click.Choice(["gcp", "sandbox"]), help="Default: gcp where --project is given.")
def init(
    name: str, project: str | None, region: str, source: str | None, destination: str | None, target: str | None
) -> None:
    """Write a commented spec, migrations/NAME.yaml."""
    from provisioner.spec import fields, starter

    if bool(source) != bool(destination):
        raise BadInput("Give both --source and --destination, or neither.")
    if target == "gcp" and not project:
        raise BadInput("--target gcp needs --project ID.")
    target = target or ("gcp" if project else "sandbox")
    project = starter.checked("--project", fields.ProjectId, project or "my-project")
    region = starter.checked("--region", fields.Region, region)
    route = (source, destination) if source and destination else None
    path = starter.write(name, project, region, target, route, _operator(project) if target == "gcp" else None)
    click.echo(f"Wrote {path}, for {target}. Read it over, then run `provisioner provision {name}`.")


def _operator(project: str) -> str | None:
    from provisioner.cloud import Cloud, errors
    from provisioner.target import open_target
    from provisioner.verify.preflight import caller

    try:
        with open_target("gcp") as target, errors.explained():
            return caller(Cloud(target, project, None))
    except ProvisionerError:
        # The line stays a comment, and the preflight gives it later.
        return None


@click.command()
@options.migration
@click.option("--out", required=True, type=click.Path(path_type=Path), metavar="DIR", help="The folder to write.")
@options.target
def render(migration: str, out: Path, target: str | None) -> None:
    """Write a Terraform root that plain terraform can apply."""
    from provisioner import spec
    from provisioner.engine.render import export

    export(spec.load(migration, target), out)
    click.echo(f"Wrote a Terraform root to {out}. To rehearse it, run terraform under `provisioner sandbox exec --`.")


@click.command()
def schema() -> None:
    """Print the spec's JSON Schema, for editors."""
    from provisioner.spec.reference import json_schema

    click.echo(json_schema(), nl=False)
