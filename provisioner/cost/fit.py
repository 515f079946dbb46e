"""Checks streams against Pub/Sub's limits at their peak. Each finding's resource is its stream's name."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import ROUND_DOWN, Context, Decimal

from provisioner.cost.doubts import ESTIMATE
from provisioner.cost.model import PricedStream, TableLoad, added
from provisioner.cost.quotas import check_quotas, largest_batch
from provisioner.cost.traffic import messages_per_request
from provisioner.formats.quantities import KIB, MB, format_number, format_size
from provisioner.formats.records import MAX_RECORD_BYTES as MESSAGE_LIMIT
from pubsub_policies.findings import Finding
from pubsub_policies.units import format_duration, format_list

KEY_LIMIT = MB
KEY_BYTES_LIMIT = KIB
# Debezium Server's Pub/Sub sink waits 100 ms after each batch of 2,048 changes.
_DEBEZIUM_RATE = 20_000
_MEASURE = "Measure the tables with `provisioner measure`"


def check_fit(streams: Sequence[PricedStream]) -> list[list[Finding]]:
    """Return the findings of each stream, in order. Names do not tell streams apart: two projects may share one."""
    findings = {id(stream): list(_check_alone(stream)) for stream in streams}
    for stream, finding in check_quotas([stream for stream in streams if stream.tables]):
        findings[id(stream)].append(finding)
    return [findings[id(stream)] for stream in streams]


def _check_alone(stream: PricedStream) -> Iterator[Finding]:
    if stream.file_problem:
        yield Finding("workload", "fail", stream.name, " ".join(stream.file_problem.splitlines()))
    if not stream.tables:
        return
    # The limits on publishing are for the topic's owner to meet.
    if stream.publishes:
        yield _row_keys(stream) if stream.keyed_by_row else _table_keys(stream)
        yield from (*_key_size(stream), _message_size(stream), *_connector_throughput(stream))
    if stream.outage and stream.subscriptions:
        yield _outage(stream)
    for message, fix in _workload_problems(stream):
        yield Finding("workload", "warn", stream.name, message, fix)


def _load(stream: PricedStream, table: TableLoad) -> Decimal:
    """Return the bytes a second that a table publishes at its own peak."""
    peak = max(table.peak_per_second or 0, table.changes_per_second * stream.peak_factor)
    return peak * (table.change_bytes + stream.attributes / stream.batch_size)


def _table_keys(stream: PricedStream) -> Finding:
    loads = [_load(stream, table) for table in stream.active]
    load = max(loads)
    table = stream.active[loads.index(load)]
    if load <= KEY_LIMIT:
        subject = table.name or "the whole stream"
        message = f"{subject} peaks at {format_size(load)}/s, within the 1 MB/s that one table may carry"
        return Finding("key-throughput", "pass", stream.name, message, extent=float(load / KEY_LIMIT))

    fitting = Context(prec=2, rounding=ROUND_DOWN).divide(KEY_LIMIT, table.change_bytes + stream.attributes)
    fits = f"about {format_number(fitting)} changes/s of {format_size(table.change_bytes)}"
    keys = 1 if stream.lists_tables else stream.table_count
    if keys is None or load / keys <= KEY_LIMIT:
        message = f"the stream peaks at {format_size(load)}/s, so it fits only if no one table passes 1 MB/s ({fits})"
        return Finding("key-throughput", "warn", stream.name, message, f"{_MEASURE} to have each one checked.")

    peak = format_size(load / keys)
    if keys > 1:
        peak = f"at least {peak}"
    message = f"{table.name or 'one table'} peaks at {peak}/s, and its ordering key is limited to 1 MB/s"
    if others := sum(other > KEY_LIMIT for other in loads) - 1:
        message += f"; {others:,} more are over it too"
    fix = (
        f"One table fits {fits}, whatever the batch size. Spread these changes over {math.ceil(load / KEY_LIMIT):,} "
        "or more keys, send fewer columns, or carry them on Kafka."
    )
    return Finding("key-throughput", "fail", stream.name, message, fix, extent=float(load / KEY_LIMIT))


def _row_keys(stream: PricedStream) -> Finding:
    """Each row has its own ordering key, but all the rows of a topic that have no primary key share one."""
    keyless, load = _shared_key(stream, [table for table in stream.active if table.has_key is False])
    shared = f"with no primary key, {format_list(keyless)} would put {format_size(load)}/s on one ordering key"
    if load > KEY_LIMIT:
        message = f"{shared}, which is limited to 1 MB/s"
        fix = _keyless_fix(stream, keyless[0])
        return Finding("key-throughput", "fail", stream.name, message, fix, extent=float(load / KEY_LIMIT))

    suspects, most = _shared_key(stream, [table for table in stream.active if not table.has_key])
    if most > KEY_LIMIT:
        message = (
            "a table with no primary key would pass 1 MB/s on one ordering key, which all such rows share: "
            f"up to {format_size(most)}/s comes from tables that are not known to have a key"
        )
        fix = f"{_MEASURE} to find out. If one has none: {_keyless_fix(stream, suspects[0])}"
        return Finding("key-throughput", "warn", stream.name, message, fix)

    message = "changes are keyed by row, and no ordering key would pass its limit of 1 MB/s"
    if keyless:
        message = f"{shared}, within its limit of 1 MB/s"
    return Finding("key-throughput", "pass", stream.name, message, extent=float(load / KEY_LIMIT))


def _shared_key(stream: PricedStream, tables: list[TableLoad]) -> tuple[list[str], Decimal]:
    """Return the tables that would share the busiest key if none had a primary key, and that key's load."""
    tables.sort(key=lambda table: _load(stream, table), reverse=True)
    if stream.topic_tables:
        tables = tables[:1]
    return [table.name for table in tables], added(_load(stream, table) for table in tables)


def _keyless_fix(stream: PricedStream, table: str) -> str:
    if stream.connector and stream.connector.keyless_fix:
        return stream.connector.keyless_fix.format(table=table or "SCHEMA.TABLE")
    return "Give it a primary key."


def _key_size(stream: PricedStream) -> Iterator[Finding]:
    longest = max(table.largest_key_bytes for table in stream.tables) if stream.keyed_by_row else 0
    if longest > KEY_BYTES_LIMIT:
        names = format_list([table.name for table in stream.tables if table.largest_key_bytes > KEY_BYTES_LIMIT])
        message = f"{names} has keys of up to {longest:,} B, and Pub/Sub refuses an ordering key over 1 KB"
        yield Finding("key-size", "fail", stream.name, message, "Key the table by shorter columns.")
    elif longest:
        message = f"the longest key seen is {longest:,} B, within the 1 KB limit"
        yield Finding("key-size", "pass", stream.name, message, extent=longest / KEY_BYTES_LIMIT)


def _message_size(stream: PricedStream) -> Finding:
    batch, largest = stream.batch_size, stream.largest_single
    safe_batch = int((MESSAGE_LIMIT - stream.attributes) / largest)
    if not safe_batch:
        message = f"one change of {format_size(largest)} is over the 10 MB limit on a message"
        fix = "Leave the large columns out, or send a reference to them."
        return Finding("message-size", "fail", stream.name, message, fix)

    size = format_size(batch * stream.largest_change + stream.attributes)
    fix = f"Use a batch size of {safe_batch:,} or less."
    if batch > largest_batch(stream):
        message = f"{batch:,} changes of {format_size(stream.largest_change)} make {size}, over the 10 MB limit"
        return Finding("message-size", "fail", stream.name, message, fix)
    if batch > safe_batch:
        message = f"{batch:,} changes like the largest seen, {format_size(largest)}, would pass 10 MB"
        return Finding("message-size", "warn", stream.name, message, fix)
    message = f"the largest messages average {size}, within the 10 MB limit"
    return Finding("message-size", "pass", stream.name, message, extent=batch / safe_batch)


def _connector_throughput(stream: PricedStream) -> Iterator[Finding]:
    peak = stream.at_peak.changes_per_second
    if stream.connector and stream.connector.name == "debezium" and peak > _DEBEZIUM_RATE:
        message = (
            f"one Debezium Server cannot carry the peak of {format_number(peak)} changes/s. "
            f"On its default settings it publishes at most about {_DEBEZIUM_RATE:,} a second to Pub/Sub"
        )
        fix = f"Split the tables among {math.ceil(peak / _DEBEZIUM_RATE):,} or more servers, and load-test one first."
        yield Finding("connector-throughput", "warn", stream.name, message, fix)


def _outage(stream: PricedStream) -> Finding:
    shortest = min(stream.subscriptions, key=stream.keeps)
    kept, outage = stream.keeps(shortest), format_duration(stream.outage)
    keeps = f"subscription {shortest.name} keeps changes for {format_duration(kept)}"
    if stream.outage < kept:
        return Finding("outage", "pass", stream.name, f"{keeps}, which outlasts an outage of {outage}", extent=1)

    effect = "leaves no time to catch up"
    if stream.outage > kept:
        rate = added(table.changes_per_second for table in stream.carried(ESTIMATE, shortest.tables))
        effect = f"loses about {format_number((stream.outage - kept) * rate, 1)} changes"
    fix = f"Set its retention to more than {outage}."
    return Finding("outage", "fail", stream.name, f"{keeps}, so an outage of {outage} {effect}", fix)


def _workload_problems(stream: PricedStream) -> Iterator[tuple[str, str]]:
    """Yield each doubt about the inputs, with its fix."""
    if stream.batch_problem:
        yield f"{stream.batch_problem}. It is priced at 1", "Remove workload.batch_size."
    if stream.connector and stream.undersized:
        message = (
            f"a change of {format_size(stream.undersized[0].change_bytes)} is less than {stream.connector.title}'s "
            f"envelope alone, about {stream.envelope:,} B. The high end takes it for the size of the row"
        )
        if stream.lists_tables:
            message = f"{format_list([table.name for table in stream.undersized])}: {message}"
        yield message, f"{_MEASURE}, which counts the envelope."
    if stream.keyed_by_row and (given := stream.messages_per_request):
        likely = messages_per_request(replace(stream, messages_per_request=None))
        if given > likely * Decimal("1.5"):
            message = (
                f"{given:,} messages in a request is probably out of reach, which makes the forecast too low. "
                f"A request holds one row's changes, and these tables give about {format_number(likely, 2)}"
            )
            yield message, "Leave the figure out, unless Cloud Monitoring shows it."
    measured_whole = {table.name for table in stream.active if table.connector and not table.column_bytes}
    if unsized := sorted(measured_whole & stream.excluded_columns.keys()):
        message = f"the workload's file has no column sizes for {format_list(unsized)}, so excluded columns are priced"
        yield message, f"{_MEASURE} again."
    if stream.missing:
        message = f"the workload's file has no row for {format_list(stream.missing)}, so the forecast leaves that out"
        yield message, f"{_MEASURE} again, or add the rows."
