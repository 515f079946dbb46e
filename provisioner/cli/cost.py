"""`provisioner cost`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import date
from decimal import Decimal
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import click

from provisioner import connectors
from provisioner.cli import options
from provisioner.cost import inputs
from provisioner.cost.model import OwnLine, PricedStream, Terms
from provisioner.errors import BadInput

if TYPE_CHECKING:
    from provisioner.cost.actual import ObservedTraffic
    from provisioner.report import Report
    from provisioner.spec import Migration
    from pubsub_policies.findings import Finding

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def _input(
    flag: str, read: Callable[[object], object], metavar: str, text: str, *name: str, multiple: bool = False
) -> Callable[[Any], Any]:
    def convert(_: click.Context, __: click.Parameter, value: Any) -> object:
        try:
            if multiple:
                return tuple(map(read, value))
            return None if value is None else read(value)
        except ValueError as error:
            raise click.BadParameter(f"{error}.") from None

    return click.option(flag, *name, callback=convert, metavar=metavar, help=text, multiple=multiple)


@click.command()
@options.migrations
@click.option("--tables", type=_FILE, help="A CSV file of each table's rate and size, as `measure` writes it.")
@click.option("--sample", "samples", type=_FILE, multiple=True, help=".ckt or Debezium JSON lines files, with --over.")
@_input("--changes-per-second", inputs.RATE.read, "RATE", "The average, such as 50k. Scales listed tables to it.")
@_input("--change-bytes", inputs.SIZE.read, "SIZE", "The average size of a change, such as 256 or 1.5KiB.")
@click.option("--actual", is_flag=True, help="Also price what Cloud Monitoring saw of one migration.")
@_input("--over", inputs.sample_time, "DURATION", "The time that the sample covers, or that --actual looks back (7d).")
@options.target
@click.option("--connector", type=click.Choice(connectors.NAMES, case_sensitive=False), help="As in a spec.")
@click.option("--events", type=click.Choice(inputs.SHAPES, case_sensitive=False), help="As in a spec.")
@_input("--table-count", inputs.TABLE_COUNT.read_whole, "N", "How many tables share the rate, if not listed.")
@_input("--snapshot-rows", inputs.ROWS.read_whole, "N", "Rows in the first snapshot, if the tables' file has none.")
@_input("--batch-size", inputs.BATCH.read_whole, "N", "Changes in a message. Default: 1.")
@_input("--messages-per-request", inputs.PER_REQUEST.read_whole, "N", "In a publish request. Default: estimated.")
@_input("--messages-per-pull", inputs.PER_REQUEST.read_whole, "N", "In a response to a consumer. Default: estimated.")
@_input("--attribute-bytes", inputs.ATTRIBUTES.read, "SIZE", "A message's attributes. Default: the connector's.")
@click.option("--ordering-key", type=click.Choice(["table", "row"]), help="Default: the connector's, or table.")
@_input("--peak-factor", inputs.PEAK.read, "N", "The peak rate over the average. Default: as measured, or 1.")
@_input("--subscriptions", inputs.SUBSCRIPTIONS.read_whole, "N", "Consumers of the whole stream. Default: 1.")
@_input("--retention", inputs.retention, "DURATION", "How long a subscription, or Kafka, keeps changes. Default: 1d.")
@click.option("--retain-acked", is_flag=True, help="Subscriptions keep acked changes for that long too.")
@_input("--topic-retention", inputs.retention, "DURATION", "How long the topic keeps them for replay. Default: none.")
@_input("--outage", inputs.outage, "DURATION", "Price consumers being down this long once a month.")
@_input("--region", inputs.region, "REGION", "Default: us-central1.")
@_input("--consumer-location", inputs.location, "PLACE", "Another region, or internet.")
@_input("--compression", inputs.COMPRESSION.read, "RATIO", "Kafka's; 1 is none. Default: zstd's.", "kafka_compression")
@click.option("--kafka-reads", type=click.Choice(["local", "leader"]), default="local", help="Default: own zone.")
@click.option("--commitment", type=click.Choice(["none", "1y", "3y"]), default="none", help="On Kafka's compute.")
@_input(
    "--labour",
    inputs.labour,
    "[OPTION=]USD",
    "A month's labour, by default for self-managed-kafka. Other options: pubsub, managed-kafka, confluent-cloud, or "
    "kafka for all three. USD may be a range, such as 500..900. Repeatable.",
    multiple=True,
)
@_input("--line", inputs.own_line, "OPTION:NAME=USD", "Add a monthly line of your own, likewise.", multiple=True)
@_input("--budget", inputs.USD.read, "USD", "Fail if Pub/Sub costs more than this a month.")
@click.option("--prices", type=_FILE, help="A TOML file of prices to use in place of ours.")
@click.option("--html", type=click.Path(dir_okay=False, path_type=Path), help="Also write a page with a chart.")
@click.option("--details", is_flag=True, help="Also show the savings, line items and assumptions.")
@options.output_format()
def cost(
    names: tuple[str, ...],
    every: bool,
    tables: Path | None,
    samples: tuple[Path, ...],
    actual: bool,
    over: int | None,
    target: str | None,
    kafka_reads: Literal["local", "leader"],
    commitment: Literal["none", "1y", "3y"],
    labour: tuple[OwnLine, ...],
    line: tuple[OwnLine, ...],
    budget: Decimal | None,
    prices: Path | None,
    html: Path | None,
    details: bool,
    output_format: str,
    **flags: Any,
) -> int:
    """Recommend Pub/Sub or Kafka, by monthly cost and Pub/Sub's limits.

    Works from specs, or from flags alone. A flag beside a spec overrides it. Only --actual needs an account or network.
    """
    from provisioner.cost import formats
    from provisioner.cost.actual import Actual
    from provisioner.cost.forecast import Forecast
    from provisioner.cost.prices import load_prices
    from provisioner.cost.pricing import Pricing
    from provisioner.report import emit

    _check_sources(tables, samples, over, actual)
    names, samples = _sort_samples(names, samples)
    migrations, broken = _load(names, every, target)
    if actual and len(migrations) != 1:
        raise BadInput("--actual needs one migration, as in: provisioner cost orders --actual")
    if html:
        _refuse_overwrite(html, [tables, prices, *samples], migrations)
    price_list, terms = load_prices(prices), Terms(commitment, kafka_reads, (*labour, *line))
    streams = _streams(migrations, tables, samples, over, flags)
    _refuse_batches(streams, migrations, flagged=flags["batch_size"] is not None)
    report = _fit_report(streams, migrations, needs_forecast=not actual or bool(html) or budget is not None)
    report.findings += broken
    report.data["unpriced_migrations"] += [finding.resource for finding in broken]
    report.bad_input = bool(broken) or any(stream.file_problem for stream in streams)
    seen = None
    if actual:
        seen = Actual(streams[0], _read_usage(migrations[0], over), price_list, terms)
        report.target, report.data["actual"] = migrations[0].target, seen.data()
    priced = [stream for stream in streams if stream.tables]
    if not priced:
        report.lead = formats.actual_lines(seen) if seen else ["Nothing was priced."]
        return emit(report, output_format)

    forecast = Forecast(Pricing(priced, price_list, terms), report.findings, report.data["unpriced_migrations"])
    if budget is not None:
        report.findings.append(forecast.check_budget(budget))
    if html:
        from provisioner.cost.page import as_html

        html.write_text(as_html(forecast, seen, report.findings, date.today()), encoding="utf-8")
    if output_format == "markdown":
        click.echo(formats.as_markdown(forecast, seen, report).encode(), nl=False)
        return report.exit_code
    if output_format == "json":
        report.data |= formats.as_data(forecast)
    else:
        report.lead = [*(formats.actual_lines(seen) if seen else []), *formats.text_lines(forecast, details)]
    return emit(report, output_format)


def _check_sources(tables: Path | None, samples: Sequence[Path], over: int | None, actual: bool) -> None:
    if tables and samples:
        raise BadInput("--tables and --sample both give the tables. Use one of them.")
    if actual and samples:
        raise BadInput("--over cannot time both --sample and --actual. Use one of them.")
    if not actual and bool(samples) != bool(over):
        raise BadInput("--sample and --over go together, as in: --sample changes.ckt --over 10m")


def _sort_samples(names: tuple[str, ...], samples: tuple[Path, ...]) -> tuple[tuple[str, ...], tuple[Path, ...]]:
    """An option takes one value, so the rest of `--sample *.ckt` arrives among the names."""
    if not samples:
        return names, samples
    from provisioner.source.workload.sample import SUFFIXES

    files = [name for name in names if name.lower().endswith(SUFFIXES)]
    return tuple(name for name in names if name not in files), (*samples, *map(Path, files))


def _load(names: Sequence[str], every: bool, target: str | None) -> tuple[Sequence["Migration"], list["Finding"]]:
    """Return the specs that could be read, and a finding for each of the others."""
    if not names and not every:
        return [], []
    from provisioner import fleet

    loaded = fleet.load(names, every, target)
    if not loaded.migrations:
        loaded.all_or_none()
    return loaded.migrations, fleet.broken_findings(loaded.broken)


def _refuse_overwrite(page: Path, files: Iterable[Path | None], migrations: Iterable["Migration"]) -> None:
    read = [file for file in files if file]
    for migration in migrations:
        workload, schema = migration.spec.workload, migration.spec.topic.message_schema
        named = (workload and workload.tables, schema and schema.file)
        read += [*migration.files, *(migration.path.parent / name for name in named if name)]
    for file in read:
        if page.exists() and file.exists() and page.samefile(file):
            raise BadInput(f"--html {page} would overwrite {file}, which is an input. Give the page another name.")


def _streams(
    migrations: Sequence["Migration"],
    tables: Path | None,
    samples: Sequence[Path],
    over: int | None,
    flags: dict[str, Any],
) -> list[PricedStream]:
    from provisioner.cost.streams import from_migrations, override
    from provisioner.cost.tables import read_tables

    listed = read_tables(tables) if tables else None
    if samples and over:
        from provisioner.source.workload.sample import measure_tables

        listed = measure_tables(samples, over)
    if migrations:
        return list(from_migrations(migrations, tables=listed, **flags))
    if not (listed or flags["changes_per_second"] or flags["change_bytes"]):
        raise BadInput(
            "There is nothing to price. Name a migration (in make, MIGRATION=NAME), or give --tables with the file "
            "that `provisioner measure` writes, or --sample, or --changes-per-second and --change-bytes."
        )
    return [override(PricedStream(), tables=listed, **flags)]


def _refuse_batches(streams: Sequence[PricedStream], migrations: Sequence["Migration"], flagged: bool) -> None:
    for migration, stream in zip_longest(migrations, streams):
        if stream.batch_problem:
            place = "--batch-size" if flagged else f"{migration.path}: workload.batch_size"
            raise BadInput(f"{place}: {stream.batch_problem}. Remove it.")


def _fit_report(streams: Sequence[PricedStream], migrations: Sequence["Migration"], needs_forecast: bool) -> "Report":
    from provisioner.cost.brief import how_to_price
    from provisioner.cost.fit import check_fit
    from provisioner.report import Report
    from pubsub_policies.findings import Finding, Status
    from pubsub_policies.waivers import apply_waivers

    nothing_priced = not any(stream.tables for stream in streams)
    status: Status = "unknown" if needs_forecast and nothing_priced else "warn"
    findings, unpriced = [], []
    for migration, stream, own in zip_longest(migrations, streams, check_fit(streams)):
        title = stream.name
        if migration:
            title, own = migration.title, apply_waivers(own, migration.waivers)
        if not stream.tables:
            unpriced.append(title)
            if not stream.file_problem:
                message = f"{stream.why_unpriced}, so it has no forecast"
                own.append(Finding("workload", status, title, message, how_to_price(stream)))
        # A waiver goes by the migration's name, and a report by its title, which tells dev/shop from prod/shop.
        findings += [replace(finding, resource=title) for finding in own]
    return Report(findings, data={"options": [], "unpriced_migrations": unpriced})


def _read_usage(migration: "Migration", seconds: int | None) -> "ObservedTraffic":
    from provisioner.cloud import connect
    from provisioner.watch.usage import read_usage

    with connect(migration) as cloud:
        return read_usage(cloud, migration, seconds)
