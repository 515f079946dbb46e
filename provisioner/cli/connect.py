"""`config` and `key`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from provisioner import connectors, progress
from provisioner.cli import options
from provisioner.connectors.connector import ConfigRequest
from provisioner.errors import BadInput

if TYPE_CHECKING:
    from provisioner.spec import Migration

_CONNECTORS = list(connectors.BY_OUTPUT)


@click.command()
@options.migration
@click.option(
    "--for",
    "output",
    type=click.Choice([*_CONNECTORS, "database", "bigquery"], case_sensitive=False),
    help="Default: the spec's connector.",
)
@click.option(
    "--credentials-file",
    metavar="KEY",
    type=click.Path(path_type=Path, readable=False),
    help="The key's path where the connector runs. It is not read.",
)
@options.subscription
def config(migration: str, output: str | None, credentials_file: Path | None, subscription: str | None) -> None:
    """Print a connector's settings, or SQL for its two ends.

    --for database prints the SQL that prepares the spec's `source`. --for bigquery reads the source's columns, and
    prints each BigQuery table with a view of its current rows. The source's password is taken from DB_PASSWORD.

    It changes nothing. Notes go to stderr.
    """
    from provisioner import spec
    from provisioner.source import outputs

    loaded = spec.load(migration)
    output = output or loaded.spec.connector
    if not output:
        raise click.UsageError(f"{loaded.path} names no connector. Give --for one of: {', '.join(_CONNECTORS)}.")
    if output == "database":
        result = outputs.for_database(loaded)
    elif output == "bigquery":
        result = outputs.for_bigquery(loaded)
    else:
        connector = connectors.BY_OUTPUT[output]
        _refuse_conflicts(loaded, connector)
        result = connector.settings[output](ConfigRequest(loaded, credentials_file, subscription))
        result.notes.extend(outputs.check_exclusions(loaded))
    click.echo(result.text, nl=False)
    if result.notes:
        progress.say("\n".join(result.notes))


def _refuse_conflicts(migration: "Migration", connector: connectors.Connector) -> None:
    """Judge the spec as if it named this connector."""
    from provisioner.spec.conflicts import conflicts

    if connector.side_topic_suffix and migration.spec.connector != connector.name:
        raise BadInput(
            f"{migration.path}: {connector.title} needs the topic {migration.topic_name}{connector.side_topic_suffix}. "
            f"Set `connector: {connector.name}` and run `provision`, which adds it."
        )
    as_if = replace(migration, spec=migration.spec.model_copy(update={"connector": connector.name}))
    problems = []
    for place, problem in conflicts(as_if):
        problems.append(f"{migration.path}: {'.'.join(map(str, place))}: {problem}.")
    if problems:
        raise BadInput("\n".join(problems))


@click.command()
@options.migration
@click.option("--out", metavar="FILE", type=click.Path(path_type=Path), help="Make a key, in this new file.")
@click.option("--list", "listing", is_flag=True, help="List the account's keys.")
@click.option("--revoke", metavar="ID", help="Delete the key with this id.")
@options.target
@options.yes
def key(migration: str, out: Path | None, listing: bool, revoke: str | None, target: str | None, yes: bool) -> None:
    """Make, list or revoke JSON keys of the migration's account."""
    from provisioner import spec
    from provisioner.cloud import connect
    from provisioner.stream import keys

    if sum(map(bool, (out, listing, revoke))) != 1:
        raise click.UsageError("Give one of --out FILE, --list and --revoke ID.")
    loaded = spec.load(migration, target, strict=False)
    with connect(loaded) as cloud:
        if out:
            lines = keys.create(cloud, loaded, out)
        elif revoke:
            lines = keys.revoke(cloud, loaded, revoke, yes)
        else:
            lines = keys.listing(cloud, loaded)
        click.echo("\n".join([*cloud.target.notice, *lines]))
