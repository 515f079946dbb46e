"""Defines the `peek` command."""

import click

from provisioner.cli import options


@click.command()
@options.migration
@options.subscription
@options.table
@click.option("--limit", type=click.IntRange(1, 1000), default=10, show_default=True, help="How many to show.")
@options.target
@options.output_format("text", "json", folds_findings=False)
def peek(
    migration: str, subscription: str | None, table: str | None, limit: int, target: str | None, output_format: str
) -> None:
    """Show the oldest waiting messages without taking them.

    A consumer's dead letters are shown too, with the rows that they affect. For those alone, give
    --subscription KEY-dead-letter. It reads a temporary copy of the backlog, never the real subscription.
    """
    from provisioner import spec
    from provisioner.cloud import connect
    from provisioner.report import Report, emit
    from provisioner.stream import peek as peeking
    from provisioner.stream import peek_view, signals

    loaded = spec.load(migration, target, strict=False)
    chosen = loaded.subscription(subscription, table=table)
    subscriptions = [chosen]
    if chosen.dead_letter and chosen.dead_letter.reader:
        subscriptions.append(chosen.dead_letter.reader)
    with connect(loaded) as cloud, signals.as_ctrl_c():
        peeking.sweep(cloud)
        found = [peeking.peek(cloud, loaded, wanted, limit) for wanted in subscriptions]
    lines: list[str] = []
    for peeked in found:
        lines += peek_view.as_lines(peeked, dead_letters=peeked.subscription in loaded.dead_letter_readers)
        lines.append("")
    data = {"subscriptions": [peek_view.as_data(peeked) for peeked in found]}
    emit(Report([], loaded.target, lead=lines[:-1], closing=cloud.target.notice, data=data), output_format)
