"""Defines the `publish` and `read` commands."""

from pathlib import Path

import click

from provisioner.cli import options
from pubsub_policies.units import parse_duration


def _seconds(value: str) -> float:
    try:
        seconds = float(value)
    except ValueError:
        seconds = parse_duration(value)
    if not 0 <= seconds <= 1e9:
        raise ValueError(f"{value} is not a number of seconds. Write it like 5, 0.5 or 2m")
    return seconds


@click.command()
@options.migration
@click.argument("files", nargs=-1, required=True, metavar="FILE...", type=click.Path(path_type=Path))
@click.option(
    "--batch-size",
    type=click.IntRange(min=1),
    help="Records of one table in a message. Default: the spec's workload.batch_size, or 1.",
)
@click.option(
    "--stall",
    type=_seconds,
    metavar="SECONDS",
    default="30",
    show_default=True,
    help="Give up after this long with nothing delivered.",
)
@options.table
@options.target
@options.yes
def publish(
    migration: str,
    files: tuple[Path, ...],
    batch_size: int | None,
    stall: float,
    table: str | None,
    target: str | None,
    yes: bool,
) -> None:
    """Publish .ckt change records, in order for each table.

    It acts as the migration's account. Where each table has its own topic, a record goes to its table's, unless
    --table names one for them all.
    """
    from provisioner import spec
    from provisioner.cloud import connect
    from provisioner.stream import publish as publishing
    from provisioner.stream import signals

    loaded = spec.load(migration, target)
    checked = publishing.check(files)
    routed = publishing.route(loaded, checked, table)
    if batch_size is None and loaded.spec.workload:
        batch_size = loaded.spec.workload.batch_size
    with connect(loaded) as cloud, signals.as_ctrl_c():
        for line in cloud.target.notice:
            click.echo(line)
        publishing.publish(cloud, loaded, checked, routed, batch_size or 1, stall, yes, click.echo)


@click.command()
@options.migration
@click.option("--outdir", required=True, metavar="DIR", type=click.Path(path_type=Path), help="Gets a file per table.")
@click.option(
    "--idle",
    type=_seconds,
    metavar="SECONDS",
    help="End when nothing has come for this long. Default: run until Ctrl-C.",
)
@options.subscription
@options.table
@options.confirm
@options.target
def read(
    migration: str,
    outdir: Path,
    idle: float | None,
    subscription: str | None,
    table: str | None,
    confirmed: tuple[str, ...],
    target: str | None,
) -> None:
    """Read changes into a file for each table, each exactly once.

    Change records go to .ckt files, and Debezium's events to .jsonl files. On gcp this takes them away from the real
    consumer, so it needs --confirm SUBSCRIPTION_ID.
    """
    from provisioner import spec
    from provisioner.cloud import connect
    from provisioner.stream import read as reading
    from provisioner.stream import signals

    loaded = spec.load(migration, target, strict=False)
    chosen = loaded.subscriptions_for(subscription, pull_only=True, table=table)
    with connect(loaded) as cloud, signals.as_request_to_stop() as stop:
        for line in cloud.target.notice:
            click.echo(line)
        reading.read(cloud, loaded, chosen, outdir, idle, confirmed, stop, click.echo)
