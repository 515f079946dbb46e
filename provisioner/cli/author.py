"""Commands that write files, and change nothing in a project."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from provisioner import connectors
from provisioner.cli import init_from_topics, options
from provisioner.cli.passwords import CommandWithUrl, may_hold_password
from provisioner.errors import BadInput, ProvisionerError

if TYPE_CHECKING:
    from provisioner.spec import Migration


@click.command(cls=CommandWithUrl)
@click.argument("name")
@click.option(
    "--from",
    "url",
    metavar="SOURCE",
    help="A database to stream with Debezium, as postgresql://USER@HOST/DATABASE or mysql://USER@HOST/DATABASE. "
    "Or a live topic to describe, as projects/P/topics/ID. For a topic for each table, ID is a pattern.",
)
@click.option(
    "--table", "patterns", multiple=True, metavar="PATTERN", help="Only these tables, such as 'sales.*'. Repeatable."
)
@click.option(
    "--exclude-column",
    "excluded",
    multiple=True,
    metavar="SCHEMA.TABLE.COLUMN",
    help="Keep this column out of the stream. Repeatable.",
)
@click.option("--bigquery", "dataset", metavar="PROJECT.DATASET", help="Write each table to this BigQuery dataset.")
@click.option("--project", help="The Google Cloud project's id. Without it, the spec is for the sandbox.")
@click.option("--region", default="us-central1", show_default=True)
@click.option("--connector", type=click.Choice(connectors.NAMES, case_sensitive=False), help="What will publish.")
@click.option("--source", help="Wirekite's source, such as mysql. With --destination, it names the topic.")
@click.option("--destination", help="Wirekite's destination, such as snowflake.")
@click.option(
    "--target", type=click.Choice(["gcp", "sandbox"]), help="Default: gcp where --project or a live topic is given."
)
def init(
    name: str,
    url: str | None,
    patterns: tuple[str, ...],
    excluded: tuple[str, ...],
    dataset: str | None,
    project: str | None,
    region: str,
    connector: str | None,
    source: str | None,
    destination: str | None,
    target: str | None,
) -> None:
    """Write a commented spec, migrations/NAME.yaml."""
    from provisioner.formats import suggest
    from provisioner.spec import fields, starter

    if url is not None and (source or destination):
        raise BadInput("--source and --destination name a new topic, so they cannot go with --from.")
    # Anything that may hold a password is taken for a database's URL, whose errors never quote it.
    is_database = url is not None and not url.startswith("projects/") and may_hold_password(url)
    if not is_database and (patterns or excluded or dataset):
        raise BadInput("--table, --exclude-column and --bigquery need a database's URL in --from.")
    if url is not None and not is_database:
        init_from_topics.run(name, url, project, region, connector, target)
        return
    if is_database and connector not in (None, "debezium"):
        raise BadInput("--from with a database's URL writes a spec for Debezium. Leave out --connector.")
    if bool(source) != bool(destination):
        raise BadInput("Give both --source and --destination, or neither.")
    if source and connector not in (None, starter.ROUTED):
        raise BadInput("--source and --destination are for Wirekite. Leave them out.")
    if target == "gcp" and not project:
        raise BadInput("--target gcp needs --project ID.")
    target = target or ("gcp" if project else "sandbox")
    project = starter.checked("--project", fields.ProjectId, project or "my-project")
    region = starter.checked("--region", starter.KnownRegion, region)
    route = (source, destination) if source and destination else None
    operator = _operator(project) if target == "gcp" else None
    if url is not None:
        from provisioner.cli import init_from_database

        head = {"project": project, "region": region, "target": target, "impersonators": operator and [operator]}
        init_from_database.write(name, url, head, patterns, excluded, dataset)
        return
    path = starter.write(name, project, region, target, starter.ROUTED if route else connector, route, operator)
    provision = suggest.shell("provisioner", "provision", name)
    click.echo(f"Wrote {path}, for {target}. Read it over, then run {provision}.")


def _operator(project: str) -> str | None:
    from provisioner.cloud import Cloud, errors
    from provisioner.target import open_target

    try:
        with open_target("gcp") as target, errors.explained():
            return Cloud(target, project, None).member()
    except ProvisionerError:
        # The line stays a comment, and the preflight gives it later.
        return None


@click.command()
@options.migration
@click.option("--out", required=True, type=click.Path(path_type=Path), metavar="DIR", help="The folder to write.")
@click.option("--module", "as_module", is_flag=True, help="Write a child module, for someone else's root.")
@click.option("--import", "importing", is_flag=True, help="Add import blocks for what is live. Only reads the project.")
@options.target
def render(migration: str, out: Path, as_module: bool, importing: bool, target: str | None) -> None:
    """Write a migration as Terraform, for others to run.

    Without --module or --import, it is the root that `provision` applies.
    """
    from provisioner import handover, spec
    from provisioner.spec.grants import needs_service_agent

    loaded = spec.load(migration, target)
    if as_module or importing:
        _hand_over(loaded, out, as_module, importing)
    else:
        handover.write(out, handover.own_root(loaded))
        click.echo(
            f"Wrote a Terraform root to {out}. To rehearse it, run terraform under `provisioner sandbox exec --`."
        )
    if needs_service_agent(loaded) and not importing:
        click.echo(
            "It grants roles to Pub/Sub's service agent, which a new project may lack and the provider cannot create. "
            "There, first run `gcloud beta services identity create --service pubsub.googleapis.com --project ID`."
        )


def _hand_over(migration: "Migration", out: Path, as_module: bool, importing: bool) -> None:
    from provisioner import handover
    from provisioner.handover.module import Module

    module, imports = Module(migration), {}
    if importing:
        from provisioner.cloud import connect
        from provisioner.cloud.project import Project
        from provisioner.handover.imports import find

        with connect(migration) as cloud:
            imports = find(Project(cloud), module)
    if as_module:
        handover.write(out, handover.child_module(module, imports))
        click.echo(f"Wrote a Terraform module to {out}, and a root that calls it to {out / 'example'}.")
    else:
        handover.write(out, handover.importing_root(module, imports))
        click.echo(f"Wrote a Terraform root to {out}. Give it a backend before its first apply.")
    if importing:
        click.echo(
            f"The root imports {len(imports):,} resources. Once it is applied, set `handed_over: true` in "
            f"{migration.path}, so that `provision` and `destroy` leave the stream alone."
        )
    else:
        click.echo(f"Set `handed_over: true` in {migration.path}, so that `verify` and `status` know who manages it.")


@click.command()
def schema() -> None:
    """Print the spec's JSON Schema, for editors."""
    from provisioner.spec.reference import json_schema

    click.echo(json_schema(), nl=False)
