"""`config` and `key`."""

from dataclasses import replace
from pathlib import Path

import click

from provisioner import connectors, progress
from provisioner.cli import options
from provisioner.connectors.connector import ConfigRequest
from provisioner.errors import BadInput

_CONNECTORS = list(connectors.BY_OUTPUT)


@click.command()
@options.migration
@click.option(
    "--for", "connector", type=click.Choice(_CONNECTORS, case_sensitive=False), help="Default: the spec's connector."
)
@click.option(
    "--credentials-file",
    metavar="KEY",
    type=click.Path(path_type=Path, readable=False),
    help="The key's path where the connector runs. It is not read.",
)
@options.subscription
def config(migration: str, connector: str | None, credentials_file: Path | None, subscription: str | None) -> None:
    """Print a connector's settings, ready to paste.

    Notes go to stderr.
    """
    from provisioner import spec
    from provisioner.spec.conflicts import conflicts

    loaded = spec.load(migration)
    connector = connector or loaded.spec.connector
    if not connector:
        raise click.UsageError(f"{loaded.path} names no connector. Give --for one of: {', '.join(_CONNECTORS)}.")
    chosen = connectors.BY_OUTPUT[connector]
    if chosen.side_topic_suffix and loaded.spec.connector != chosen.name:
        raise BadInput(
            f"{loaded.path}: {chosen.title} would stop for want of the topic {loaded.topic_name}"
            f"{chosen.side_topic_suffix}. Set `connector: {chosen.name}` and run `provision`, which adds it."
        )
    # Judged as if the spec named this connector.
    meant = replace(loaded, spec=loaded.spec.model_copy(update={"connector": chosen.name}))
    if problems := [f"{loaded.path}: {'.'.join(map(str, place))}: {problem}." for place, problem in conflicts(meant)]:
        raise BadInput("\n".join(problems))
    result = chosen.settings[connector](ConfigRequest(loaded, credentials_file, subscription))
    click.echo(result.text, nl=False)
    progress.say("\n".join(result.notes))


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
