"""The part of the forecast that `plan` and `provision` show."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any

from provisioner.cost.bill import dollars, option_data, with_range
from provisioner.cost.fit import check_fit
from provisioner.cost.inputs import USD
from provisioner.cost.model import IDLE, PricedStream, PricedSubscription, Terms, added
from provisioner.cost.prices import load_prices
from provisioner.cost.pricing import Pricing
from provisioner.cost.pubsub import EXPORTS
from provisioner.cost.streams import from_migration, from_migrations
from provisioner.formats.quantities import format_number, format_size
from pubsub_policies.findings import Finding
from pubsub_policies.units import DAY, format_count, format_duration, format_list

if TYPE_CHECKING:
    from provisioner.spec import Migration

_SUBSCRIPTION = "subscription "


@dataclass(frozen=True)
class Summary:
    # Each key is the path of a spec.
    findings: Mapping[Path, list[Finding]]
    lines: list[str]
    data: dict[str, Any]

    def findings_of(self, migration: "Migration") -> list[Finding]:
        return self.findings.get(migration.path, [])


def summarise(migrations: Sequence["Migration"]) -> Summary:
    streams = list(from_migrations(migrations))
    priced = [stream for stream in streams if stream.tables]
    unpriced = [stream.name for stream in streams if not stream.tables]
    findings = {migration.path: own for migration, own in zip(migrations, check_fit(streams), strict=True)}
    if not priced:
        line = f"Nothing was priced. {how_to_price(streams[0])}"
        return Summary(findings, [line], {"options": [], "unpriced_migrations": unpriced})
    options = Pricing(priced, load_prices(), Terms()).options()
    rate = format_number(added(stream.changes_per_second for stream in priced))
    lines = [f"Pub/Sub costs about {with_range(options[0])} at {rate} changes/s. `provisioner cost` compares Kafka."]
    if unpriced:
        lines.append(leaves_out(unpriced))
    return Summary(findings, lines, {"options": [*map(option_data, options)], "unpriced_migrations": unpriced})


def how_to_price(stream: PricedStream) -> str:
    if stream.why_unpriced == IDLE:
        return f"The tables of {stream.name} were idle. Run `provisioner measure` again while they are in use."
    return "Run `provisioner measure` on the database, and add `workload: {tables: FILE.csv}` to the spec."


def leaves_out(unpriced: Sequence[str]) -> str:
    return f"The forecast leaves out {format_list(unpriced)}, for want of a workload that can be priced."


def record(migration: "Migration") -> dict[str, Any]:
    """Return what an apply stores for `cost_change`: the cost, and in words each input that it rests on."""
    stream = from_migration(migration)
    if not stream.tables:
        return {"monthly_usd": None, "inputs": {}}
    monthly = Pricing([stream], load_prices(), Terms()).pubsub()
    return {"monthly_usd": str(monthly), "inputs": _inputs(stream)}


def _inputs(stream: PricedStream) -> dict[str, str]:
    tables = len(stream.active) if stream.lists_tables else stream.table_count
    inputs = {
        "the rate": f"{format_number(stream.changes_per_second)} changes/s",
        "the average change": format_size(stream.average_change),
        "the number of busy tables": f"{tables:,}" if tables else "unknown",
        "the batch size": f"{stream.batch_size:,}",
        "the number of messages in a request": str(stream.messages_per_request or "estimated"),
        "the size of the attributes": format_size(stream.attributes),
        "the ordering key": "the row" if stream.keyed_by_row else "the table",
        "the topic's retention": format_duration(stream.topic_retention) if stream.topic_retention else "none",
        "the planned outage": format_duration(stream.outage) if stream.outage else "none",
        "the region": stream.region,
    }
    for subscription in stream.subscriptions:
        inputs[_SUBSCRIPTION + subscription.name] = _delivery(stream, subscription)
    return inputs


def _delivery(stream: PricedStream, subscription: PricedSubscription) -> str:
    text = EXPORTS.get(subscription.delivery, subscription.delivery)
    if subscription.tables:
        text += f" of {format_count(len(subscription.tables), 'table')}"
    if subscription.matches not in (None, 1):
        text += f" filtered to {subscription.matches:.0%}"
    if subscription.location:
        text += f" to {subscription.location}"
    if stream.outage > DAY:
        text += f" kept {format_duration(subscription.retention)}"
    return text


def cost_change(stored: object, migration: "Migration") -> str:
    """Say how the monthly cost has changed since `record` gave `stored`, and why."""
    now, subject = record(migration), f"Pub/Sub for {migration.title}"
    if now["monthly_usd"] is None:
        return f"The cost of {subject} is not known, because {from_migration(migration).why_unpriced}."
    after = Decimal(now["monthly_usd"])
    before, inputs = _read(stored)
    if before is None:
        return f"{subject} will cost about {dollars(after)} a month. No earlier apply recorded a cost to compare."
    if before == after:
        return f"{subject} stays at about {dollars(after)} a month."
    reasons = format_list(list(_reasons(inputs, now["inputs"]))) or "list prices or the mix of tables changed"
    verb = "rises" if after > before else "falls"
    step = dollars(abs(after - before))
    return f"{subject} {verb} by {step} a month, from {dollars(before)} to {dollars(after)}: {reasons}."


def _read(stored: object) -> tuple[Decimal | None, Mapping[str, object]]:
    """A record that cannot be read counts as none, since it must not stop a plan."""
    if not isinstance(stored, dict) or not isinstance(stored.get("inputs"), dict):
        return None, {}
    try:
        return USD.read(stored.get("monthly_usd")), stored["inputs"]
    except ValueError:
        return None, {}


def _reasons(before: Mapping[str, object], after: Mapping[str, str]) -> Iterator[str]:
    """Subscriptions that come or go are first, as each costs about as much as publishing."""
    for name in after:
        if name.startswith(_SUBSCRIPTION) and name not in before:
            yield f"{name} is added"
    for name in before:
        if name.startswith(_SUBSCRIPTION) and name not in after:
            yield f"{name} is removed"
    for name, value in after.items():
        if before.get(name, value) != value:
            yield f"{name} goes from {before[name]} to {value}"
