"""Puts a forecast into the sentences and rows that every format lays out. None of them names a flag."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from decimal import Context, Decimal

from provisioner.cost.bill import MONTH_HOURS, Option, dollars, span
from provisioner.cost.brief import leaves_out
from provisioner.cost.doubts import CHEAPEST, DEAREST, ESTIMATE, Doubt
from provisioner.cost.extras import not_included
from provisioner.cost.forecast import Forecast
from provisioner.cost.kafka import REPLICAS, cluster_region, compression
from provisioner.cost.model import ONE, TITLES, added
from provisioner.cost.prices import BORROWED_PERCENT, OURS, SECOND_HAND_PERCENT, Price
from provisioner.cost.pricing import Pricing
from provisioner.cost.traffic import ASSUMED_TABLES, MESSAGE_OVERHEAD, messages_per_request
from provisioner.formats.quantities import MB, format_number, format_size
from provisioner.formats.records import MAX_RECORD_BYTES
from pubsub_policies.findings import Finding
from pubsub_policies.units import HOUR, format_count, format_duration, format_list

Row = tuple[str, ...]
LINE_HEADS = ("Item", "Quantity", "Unit price", "A month")
_HEADLINES = {"pubsub": "Use Pub/Sub.", "kafka": "Use Kafka.", "either": "Use either: price does not decide this."}
_QUOTAS = ("exactly-once-quota", "throughput-quota")
# A day's window may have lost a reading or two.
_LONG_ENOUGH = 23 * HOUR
# A limit is worth showing from this share of it.
_NEAR = 0.01


def answer(forecast: Forecast) -> list[str]:
    """Give the recommendation, its reason, how sure it is, and what would turn it."""
    headline = _HEADLINES[forecast.side]
    if forecast.side == "pubsub" and forecast.failures(*_QUOTAS):
        headline = "Use Pub/Sub, once Google has raised its quota."
    return [headline, reason(forecast), *_confidence(forecast), *_turning_points(forecast)]


def reason(forecast: Forecast) -> str:
    pubsub, gap = dollars(forecast.pubsub.monthly), dollars(forecast.gap)
    kafka = f"{dollars(forecast.kafka.monthly)} for {forecast.kafka.title}"
    if forecast.hard_limits:
        return (
            f"A hard limit rules Pub/Sub out: {forecast.hard_limits[0].message}. "
            f"A month costs about {kafka}. Made to fit, Pub/Sub would cost {pubsub}."
        )
    if forecast.side == "pubsub":
        return f"It is cheaper by about {gap} a month: {pubsub} against {kafka}."
    if forecast.side == "kafka":
        return f"It is cheaper by about {gap} a month: {kafka} against {pubsub} for Pub/Sub."
    return f"The gap is only about {gap} a month: {pubsub} for Pub/Sub, and {kafka}."


def _confidence(forecast: Forecast) -> Iterator[str]:
    if forecast.deciding:
        unknowns = " or ".join(doubt.title for doubt in forecast.deciding[:2])
        yield f"Confidence is low: the answer could change with {unknowns}."
    elif forecast.confidence == "medium":
        yield "Confidence is medium: no single unknown changes the answer, but several together could."
    elif not forecast.hard_limits:
        yield "Confidence is high: the answer holds with every unknown at its worst."


def _turning_points(forecast: Forecast) -> Iterator[str]:
    def load(scale: Decimal) -> str:
        rate = format_number(Context(prec=3).multiply(scale, forecast.rate))
        return f"{format_number(Context(prec=2).plus(scale))} times today's load ({rate} changes/s)"

    turn, limit = forecast.turn, forecast.key_limit_scale
    if turn:
        cheaper = "Kafka" if turn.kafka_above == (turn.scale > 1) else "Pub/Sub"
        text = f"{cheaper} is the cheaper {'above' if turn.scale > 1 else 'below'} about {load(turn.scale)}."
        if len(forecast.crossings) > 1:
            text += f" The lead changes {len(forecast.crossings)} times in all, because Kafka grows in steps."
        yield text
    else:
        low, high = (format_number(scale * forecast.rate) for scale in forecast.scales)
        yield f"The same side is the cheaper at every load from {low} to {high} changes/s."
    if limit and (limit < 1 or (forecast.side != "kafka" and (not turn or limit < turn.scale))):
        yield f"Pub/Sub's limit on one ordering key is reached at {load(limit)}."
    if forecast.hours and not forecast.hard_limits:
        hourly = dollars(forecast.pricing.prices["labour.hour"].value)
        hours = f"{format_number(forecast.hours, 2)} hours" if forecast.hours > Decimal("1.05") else "one hour"
        yield f"At {hourly} an hour, {hours} of work a month would use up Kafka's lead."
    if turning := next((saving for saving in forecast.savings if saving.turns), None):
        yield f"{turning.action}, and Pub/Sub falls by {dollars(turning.monthly)} a month, to under Kafka."


def conditions(forecast: Forecast) -> list[str]:
    """List what must be done, or be true, for the recommended side to cost what is shown."""
    found = []
    if forecast.side != "kafka":
        for finding in forecast.failures(*_QUOTAS, "message-size"):
            found.append(finding.fix)
    if not any(stream.publishes for stream in forecast.streams):
        found.append("The topic is someone else's, so only your side is priced. Kafka needs its owner to move too.")
    return list(dict.fromkeys([*found, *_kafka_conditions(forecast)]))


def _kafka_conditions(forecast: Forecast) -> Iterator[str]:
    set_up = []
    if not all(stream.kafka_compression for stream in forecast.streams):
        set_up.append("its producer compresses with zstd")
    if forecast.pricing.terms.kafka_reads == "local":
        set_up.append("its consumers read in their own zone")
    if set_up:
        text = f"Kafka is set up well: {' and '.join(set_up)}."
        if forecast.side != "pubsub":
            plain = [replace(stream, kafka_compression=stream.kafka_compression or ONE) for stream in forecast.streams]
            defaults = Pricing(plain, forecast.pricing.prices, replace(forecast.pricing.terms, kafka_reads="leader"))
            text += f" On its default settings it would cost {dollars(defaults.kafka())} a month."
        yield text
    if forecast.side != "pubsub" and forecast.largest_record > MB:
        text = f"Kafka's limit on a record is raised from about 1 MB to {format_size(forecast.largest_record)}."
        if forecast.largest_record > MAX_RECORD_BYTES:
            text += " A hosted Kafka may not allow that much, so ask its vendor first."
        yield text


def cautions(forecast: Forecast) -> Iterator[str]:
    """Yield the faults in the inputs that no range covers."""
    windows = []
    for stream in forecast.streams:
        if stream.connector and stream.undersized:
            yield f"A size that was given is less than {stream.connector.title} can send, so measure the real one."
        if not stream.connector and Doubt.SIZE in stream.doubts:
            yield "No connector is named, so no envelope is priced. Debezium's adds about 500 B to each row."
        if stream.missing:
            yield f"There are no figures for {format_list(stream.missing)}, so the true costs may be higher."
        windows += [table.measured_seconds for table in stream.active if table.measured_seconds]
    if windows and min(windows) < _LONG_ENOUGH:
        yield f"The rates were measured for only {format_duration(min(windows))}, so the month's may differ widely."
    if forecast.unpriced:
        yield leaves_out(forecast.unpriced)


def notes(forecast: Forecast) -> Iterator[str]:
    """Yield the cautions, and what the totals leave out."""
    yield from dict.fromkeys(cautions(forecast))
    for option in forecast.references:
        yield (
            f"{option.title} would replace both the connector and the broker, for BigQuery alone. It bills 2 to 5 "
            f"times the rows' size, at the prices of {option.lines[0].price.source}."
        )
    parts = []
    for name, monthly, unit in not_included(forecast.pricing):
        parts.append(f"{name} (about {dollars(monthly)} {unit})" if monthly else name)
    yield f"Not included: {'; '.join(parts)}."


def near_limits(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.status == "pass" and finding.extent >= _NEAR]


def _one_or_mixed(values: Iterable[str]) -> str:
    first, *others = set(values)
    return "mixed" if others else first


def workload(forecast: Forecast) -> str:
    streams = forecast.streams
    parts = [f"{format_number(forecast.rate)} changes/s of {format_size(forecast.bytes_per_second / forecast.rate)}"]
    parts += sorted({stream.connector.title for stream in streams if stream.connector})
    if len(streams) > 1:
        parts.append(format_count(len(streams), "migration"))
    if all(stream.lists_tables for stream in streams):
        parts.append(format_count(sum(len(stream.tables) for stream in streams), "table"))
    if any(stream.can_batch for stream in streams):
        parts.append(f"batch size {_one_or_mixed(f'{stream.batch_size:,}' for stream in streams)}")
    peak = added(stream.at_peak.changes_per_second for stream in streams) / forecast.rate
    parts += [
        f"peak {format_number(peak, 2)}x",
        format_count(sum(len(stream.subscriptions) for stream in streams), "subscription"),
        f"retention {_one_or_mixed(format_duration(stream.longest_retention) for stream in streams)}",
        *sorted({stream.region for stream in streams}),
    ]
    return ", ".join(parts)


def tags(forecast: Forecast, option: Option) -> Iterator[str]:
    if option is forecast.cheapest:
        yield "cheapest"
    if option in forecast.references:
        yield "for reference"
    if option is forecast.pubsub and forecast.hard_limits:
        yield "does not fit"
    for line in option.lines:
        if line.price.source == OURS and line.monthly > option.monthly / 4:
            yield f"{dollars(line.monthly)} is our guess at {line.name.lower()}"


def snapshot_cost(forecast: Forecast, option: Option) -> str:
    usd = (forecast.first_snapshot or {}).get(option.name)
    if usd is None:
        return ""
    return dollars(usd) if usd >= 1 else "under $1"


def option_rows(forecast: Forecast) -> list[Row]:
    """The first row holds the headings."""
    rows: list[Row] = [("Option", "A month", "Range", "A year", "First snapshot", "")]
    for option in forecast.shown:
        costs = dollars(option.monthly), span(option.low, option.high), dollars(option.yearly)
        rows.append((option.title, *costs, snapshot_cost(forecast, option), ", ".join(tags(forecast, option))))
    return rows if forecast.first_snapshot else [row[:4] + row[5:] for row in rows]


def exactly(usd: Decimal) -> str:
    return f"${usd:,}" if usd else "free"


def saving_rows(forecast: Forecast) -> Iterator[Row]:
    for saving in forecast.savings:
        yield f"{TITLES[saving.option]}: {saving.action}", f"{dollars(saving.monthly)} a month"


def line_rows(option: Option) -> Iterator[Row]:
    for line in option.lines:
        label, price = line.label, line.price
        if price.source == OURS:
            label += f" ({OURS})"
        elif price.borrowed_from:
            label += " (borrowed price)"
        each = f"{price.value:,.2f}" if price.value == round(price.value, 2) else format_number(price.value, 5)
        yield label, f"{format_number(line.quantity, 5)} {price.unit}", f"× ${each}", f"${line.monthly:,}"


def assumptions(forecast: Forecast) -> list[str]:
    found = [*_pubsub_assumptions(forecast), *_kafka_assumptions(forecast), *_price_assumptions(forecast)]
    return list(dict.fromkeys(found))


def prices_used(forecast: Forecast) -> dict[str, Price]:
    used: dict[str, Price] = {}
    for option in forecast.options:
        used |= {line.price.name: line.price for line in option.lines if line.price.name in forecast.pricing.prices}
    return used


def _pubsub_assumptions(forecast: Forecast) -> Iterator[str]:
    yield (
        f"A month is {MONTH_HOURS} hours. A Pub/Sub message bills {MESSAGE_OVERHEAD} B beyond its changes, and a "
        "request at least 1,000 B. The billing account's free tier is taken once."
    )
    sharing = _one_or_mixed(format_number(messages_per_request(stream)) for stream in forecast.streams)
    yield (
        f"A request holds one ordering key. Messages in the average request: {sharing}. Unless you give the figures, "
        "consumers receive the same groups, and the range runs from full groups to single messages."
    )
    for stream in forecast.streams:
        if stream.envelope:
            yield "Debezium runs on the settings that this tool prints. Its own defaults send several times as much."
        if not (stream.keyed_by_row or stream.lists_tables or stream.table_count):
            yield f"The changes are spread over {ASSUMED_TABLES} equally busy tables."
        if rough := [table.name for table in stream.active if table.rough_size]:
            yield f"The size of {format_list(rough)} is rough. Its range runs from an empty row to the largest."
        if Doubt.MATCHES in stream.doubts:
            yield "Every message passes the filters, and none does at the low end."
        if Doubt.SHARES in stream.doubts:
            yield "The tables are equally busy. In the range, a subscription's tables have from no changes to all."
        if stream.outage:
            yield "In the outage, every consumer is down once a month and then catches up at once."


def _kafka_assumptions(forecast: Forecast) -> Iterator[str]:
    streams, used = forecast.streams, prices_used(forecast)
    yield (
        f"Kafka is one cluster in {cluster_region(streams)} with {REPLICAS} replicas, sized by Google's formula for "
        "the peak or twice the average, whichever is more. Confluent's Basic tier, meant for development, is left out."
    )
    ratios = []
    for scenario in (ESTIMATE, DEAREST.only(Doubt.COMPRESSION), CHEAPEST.only(Doubt.COMPRESSION)):
        ratios.append(_one_or_mixed(format_number(compression(stream, scenario), 2) for stream in streams))
    likely, worst, best = ratios
    between = f", in a range of {worst} to {best}" if worst != best else ""
    yield f"Kafka's compression ratio is {likely}{between}. Pub/Sub bills uncompressed bytes."
    yield "Private Service Connect bills no traffic, as in Google's own example. At the high end it bills all of it."
    if "connect.compute" in used:
        yield "Push and export subscriptions need Kafka Connect, priced as Google's service at a speed that we assume."
    if "network.proxy" in used:
        yield "The connector speaks neither TLS nor SASL to Kafka, so it needs a proxy to reach a hosted one."
    if (labour := used.get("labour.self_managed")) and not labour.own:
        extra = f"{dollars(labour.low)} to {dollars(labour.high)}"
        yield f"Running Kafka yourself takes {extra} more labour a month. That is our own assumption, with no source."


def _price_assumptions(forecast: Forecast) -> Iterator[str]:
    used = prices_used(forecast).values()
    for price in used:
        if price.borrowed_from:
            yield f"Borrowed from {price.borrowed_from}, as no local price is known: the lines so marked."
    if own := [f"{price.name} ({price.source}, {price.date})" for price in used if price.own]:
        yield f"Your own prices: {', '.join(own)}."
    # A price dated by its year alone does not narrow the span.
    if dates := sorted(price.date for price in used if not price.own and "-" in price.date):
        yield (
            f"List prices are in US dollars, as of {dates[0]} to {dates[-1]}. One that was not read from its vendor "
            f"may be {SECOND_HAND_PERCENT}% off, and one from another region {BORROWED_PERCENT}% dearer."
        )
