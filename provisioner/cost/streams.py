"""Builds the streams to price, from specs and from flags."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from provisioner import connectors
from provisioner.cost.model import IDLE, ONE, PricedStream, PricedSubscription, TableLoad
from provisioner.cost.sizes import as_sent
from provisioner.cost.tables import read_tables
from provisioner.errors import BadInput
from pubsub_policies.units import format_list

if TYPE_CHECKING:
    from provisioner.spec import Migration


def from_migrations(migrations: Sequence["Migration"], **flags: Any) -> Iterator[PricedStream]:
    """Among several specs, a bad tables file is one spec's failure, and does not stop the others."""
    for migration in migrations:
        try:
            yield from_migration(migration, **flags)
        except BadInput as error:
            if len(migrations) == 1:
                raise
            yield PricedStream(migration.name, why_unpriced="its workload cannot be used", file_problem=str(error))


def from_migration(migration: "Migration", **flags: Any) -> PricedStream:
    """Build a spec's stream. A flag that is not None takes the place of what the spec says."""
    given = {name: value for name, value in flags.items() if value is not None}
    stream, workload = _without_traffic(migration), migration.spec.workload
    if workload is None:
        return override(stream, **given)
    written = dict(workload)
    del written["readers"], written["tables"]
    written["quotas"] = {kind: quota for kind, quota in workload.quotas if quota}
    if "tables" in given:
        del written["changes_per_second"], written["change_bytes"]
    elif workload.tables:
        given["tables"] = read_tables(migration.path.parent / workload.tables)
    return override(stream, **written | given)


def _without_traffic(migration: "Migration") -> PricedStream:
    """Dead-letter subscriptions are left out, because a healthy stream sends them nothing."""
    spec = migration.spec
    subscriptions = {}
    for wanted in migration.subscriptions:
        location, matches = None, None
        if spec.workload and (reader := spec.workload.readers.get(wanted.key)):
            location, matches = reader.location, reader.matches
        subscriptions[wanted.key] = PricedSubscription(
            wanted.key,
            wanted.delivery,
            wanted.exactly_once,
            wanted.retention,
            matches=matches if wanted.filter else ONE,
            location=location,
            tables=frozenset(wanted.written.tables or ()) or None,
            maps_columns=wanted.bigquery is not None and wanted.bigquery.columns != "data",
        )
    excluded: dict[str, list[str]] = {}
    for name in spec.exclude_columns:
        table, _, column = name.rpartition(".")
        excluded.setdefault(table, []).append(column)
    return PricedStream(
        name=migration.name,
        project=migration.project,
        region=migration.region,
        connector=connectors.get(spec.connector) if spec.connector else None,
        events=spec.events,
        topic_tables=migration.tables,
        topic_path=migration.topics[0].path,
        publishes=not migration.subscribes_only,
        has_outside_readers=bool(migration.topic_subscribers),
        excluded_columns=excluded,
        table_count=len(migration.tables) or None,
        subscriptions=tuple(subscriptions.values()),
        topic_retention=spec.topic.retention or 0,
    )


def override(
    stream: PricedStream,
    *,
    connector: str | None = None,
    changes_per_second: Decimal | None = None,
    change_bytes: Decimal | None = None,
    subscriptions: int | None = None,
    retention: int | None = None,
    retain_acked: bool = False,
    consumer_location: str | None = None,
    **fields: Any,
) -> PricedStream:
    """Apply whatever is not None. A rate scales the tables to that total, and a size is given to each of them."""
    stream = replace(stream, **{name: value for name, value in fields.items() if value is not None})
    stream = _with_connector(_own_tables(stream), connector)
    stream = replace(stream, tables=tuple(as_sent(table, stream) for table in stream.tables))
    stream = _with_traffic(stream, changes_per_second, change_bytes)
    readers = list(stream.subscriptions[:subscriptions])
    while len(readers) < (subscriptions or 0):
        readers.append(PricedSubscription(f"reader-{len(readers) + 1}"))
    given = {"retention": retention, "retains_acked": retain_acked, "location": consumer_location}
    stream = replace(stream, subscriptions=tuple(readers))
    stream = stream.with_readers(**{name: value for name, value in given.items() if value})
    if stream.batch_size > 1 and stream.why_unbatched:
        problem = f"{stream.why_unbatched}, so the batch size cannot be {stream.batch_size:,}"
        return replace(stream, batch_size=1, batch_problem=problem)
    return stream


def _own_tables(stream: PricedStream) -> PricedStream:
    """Where a spec lists its tables, the connector sends no others."""
    if not stream.topic_tables or not stream.tables or not stream.lists_tables:
        return stream
    wanted = set(stream.topic_tables)
    own = replace(stream, tables=tuple(table for table in stream.tables if table.name in wanted))
    if not own.tables:
        raise BadInput(
            f"{stream.name}: none of its tables ({format_list(stream.topic_tables)}) is in the workload, "
            f"which lists {format_list([table.name for table in stream.tables])}. Name each as SCHEMA.TABLE in both."
        )
    return own if own.active else replace(stream, tables=(), why_unpriced=IDLE)


def _with_traffic(stream: PricedStream, rate: Decimal | None, size: Decimal | None) -> PricedStream:
    if not stream.tables and (rate or size):
        if not (rate and size):
            raise BadInput("--changes-per-second and --change-bytes go together. Add the other one.")
        return replace(stream, tables=(TableLoad("", rate, size),))
    tables = stream.tables
    if rate:
        tables = tuple(table.faster(rate / stream.changes_per_second) for table in tables)
    if size:
        # The sizes that were measured for other shapes of event no longer apply.
        stale: dict[str, Any] = dict.fromkeys(["envelope_bytes", "flat_bytes", "padding_bytes"])
        tables = tuple(replace(table, change_bytes=size, rough_size=False, **stale) for table in tables)
    return replace(stream, tables=tables)


def _with_connector(stream: PricedStream, name: str | None) -> PricedStream:
    """Sizes that were measured for a connector choose it, and would be wrong for one with another format."""
    measured = {(table.connector, table.events) for table in stream.active if table.connector}
    connector = connectors.get(name) if name else stream.connector
    events = stream.events
    if connector is None and measured:
        name, shape = max(measured, key=str)
        connector, events = connectors.get(name), events or shape
    if events and (connector is None or events not in connector.shapes):
        able = [name for name in connectors.NAMES if events in connectors.get(name).shapes]
        raise BadInput(f"Only {format_list(able)} sends {events} events. Give that connector, or leave the events out.")
    if connector is None:
        return stream
    for name, _ in measured:
        if connectors.get(name).event_format != connector.event_format:
            raise BadInput(
                f"The sizes were measured for {name}, and would be wrong for {connector.name}. "
                f"Run `provisioner measure` with --connector {connector.name}, or price what was measured."
            )
    return replace(stream, connector=connector, events=events)
