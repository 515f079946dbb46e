"""Whether streams fit Pub/Sub's limits at their peak. Each finding's resource is its stream's name."""

import math
from collections.abc import Iterator, Sequence
from decimal import ROUND_DOWN, Context, Decimal

from provisioner.cost.doubts import ESTIMATE
from provisioner.cost.model import PricedStream, TableLoad, added
from provisioner.cost.quotas import check_quotas, largest_batch
from provisioner.formats.quantities import KIB, MB, format_number, format_size
from provisioner.formats.records import MAX_RECORD_BYTES as MESSAGE_LIMIT
from pubsub_policies.findings import Finding, Status
from pubsub_policies.units import format_duration, format_list

KEY_LIMIT = MB
KEY_BYTES_LIMIT = KIB
_MEASURE = "Measure the tables with `provisioner measure`"


def check_fit(streams: Sequence[PricedStream]) -> list[list[Finding]]:
    """The findings of each stream, in their order. Names do not tell streams apart, as two projects may share one."""
    findings = {id(stream): list(_alone(stream)) for stream in streams}
    for stream, finding in check_quotas([stream for stream in streams if stream.tables]):
        findings[id(stream)].append(finding)
    return [findings[id(stream)] for stream in streams]


def _alone(stream: PricedStream) -> Iterator[Finding]:
    if not stream.tables:
        return
    yield _row_keys(stream) if stream.keyed_by_row else _table_keys(stream)
    yield from (*_key_size(stream), _message_size(stream), *_outage(stream), *_workload(stream))


def _change_bytes(stream: PricedStream, table: TableLoad) -> Decimal:
    return table.change_bytes + stream.attributes / stream.batch_size


def _load(stream: PricedStream, table: TableLoad) -> Decimal:
    return stream.own_peak(table) * _change_bytes(stream, table)


def _table_keys(stream: PricedStream) -> Finding:
    def finding(status: Status, message: str, fix: str = "") -> Finding:
        return Finding("key-throughput", status, stream.name, message, fix)

    loads = [_load(stream, table) for table in stream.active]
    load = max(loads)
    table = stream.active[loads.index(load)]
    if load <= KEY_LIMIT:
        subject = table.name or "the whole stream"
        return finding("pass", f"{subject} peaks at {format_size(load)}/s, within the 1 MB/s that one table may carry")
    fitting = Context(prec=2, rounding=ROUND_DOWN).divide(KEY_LIMIT, _change_bytes(stream, table))
    fits = f"about {format_number(fitting)} changes/s of {format_size(table.change_bytes)}"
    keys = 1 if table.name else stream.table_count
    if keys is None or load / keys <= KEY_LIMIT:
        return finding(
            "warn",
            f"the stream peaks at {format_size(load)}/s, so it fits only if no one table passes 1 MB/s ({fits})",
            f"{_MEASURE}, or list them, to have each one checked.",
        )
    peak = format_size(load) if keys == 1 else f"at least {format_size(load / keys)}"
    message = f"{table.name or 'one table'} peaks at {peak}/s, and its ordering key is limited to 1 MB/s"
    if others := sum(each > KEY_LIMIT for each in loads) - 1:
        message += f"; {others:,} more are over it too"
    return finding(
        "fail",
        message,
        f"One table fits {fits}, whatever the batch size. Spread these changes over {math.ceil(load / KEY_LIMIT):,} "
        "or more keys, send fewer columns, or carry them on Kafka.",
    )


def _row_keys(stream: PricedStream) -> Finding:
    """Each row has its own ordering key, but on one topic all rows without a primary key share one."""

    def finding(status: Status, message: str, fix: str = "") -> Finding:
        return Finding("key-throughput", status, stream.name, message, fix)

    def busiest_key(*has_key: bool | None) -> tuple[list[str], Decimal]:
        """The tables that are on it, busiest first, and its load."""
        loads = [(_load(stream, table), table.name) for table in stream.active if table.has_key in has_key]
        loads = sorted(loads, reverse=True)[: 1 if stream.topic_tables else None]
        return [name for _, name in loads], added(load for load, _ in loads)

    def cure(table: str) -> str:
        fix = stream.connector and stream.connector.keyless_fix
        return fix.format(table=table or "SCHEMA.TABLE") if fix else "Give it a primary key."

    names, load = busiest_key(False)
    if load > KEY_LIMIT:
        message = f"with no primary key, {format_list(names)} would put {format_size(load)}/s on one ordering key"
        return finding("fail", f"{message}, which is limited to 1 MB/s", cure(names[0]))
    suspects, most = busiest_key(False, None)
    if most > KEY_LIMIT:
        return finding(
            "warn",
            "a table with no primary key would pass 1 MB/s on one ordering key, which all such rows share: "
            f"up to {format_size(most)}/s comes from tables that are not known to have a key",
            f"{_MEASURE} to find out. If one has none: {cure(suspects[0])}",
        )
    if names:
        shared = f"{format_list(names)}, with no primary key, would put {format_size(load)}/s on one ordering key"
        return finding("pass", f"{shared}, within its limit of 1 MB/s")
    return finding("pass", "changes are keyed by row, and no ordering key would pass its limit of 1 MB/s")


def _key_size(stream: PricedStream) -> Iterator[Finding]:
    longest = max(table.largest_key_bytes for table in stream.tables)
    if not stream.keyed_by_row or not longest:
        return
    if over := [table.name for table in stream.tables if table.largest_key_bytes > KEY_BYTES_LIMIT]:
        message = f"{format_list(over)} has keys of up to {longest:,} B, and Pub/Sub refuses an ordering key over 1 KB"
        yield Finding("key-size", "fail", stream.name, message, "Key the table by shorter columns.")
    else:
        yield Finding("key-size", "pass", stream.name, f"the longest key seen is {longest:,} B, within the 1 KB limit")


def _message_size(stream: PricedStream) -> Finding:
    def finding(status: Status, message: str, fix: str = "") -> Finding:
        return Finding("message-size", status, stream.name, message, fix)

    batch, single = stream.batch_size, stream.largest_single
    safe = int((MESSAGE_LIMIT - stream.attributes) / single)
    if not safe:
        message = f"one change of {format_size(single)} is over the 10 MB limit on a message"
        return finding("fail", message, "Leave the large columns out, or send a reference to them.")
    size = format_size(batch * stream.largest_change + stream.attributes)
    fix = f"Use a batch size of {safe:,} or less."
    if batch > largest_batch(stream):
        changes = f"{batch:,} changes of {format_size(stream.largest_change)}"
        return finding("fail", f"{changes} make a message of {size}, over the 10 MB limit", fix)
    if batch > safe:
        return finding("warn", f"{batch:,} changes like the largest seen, {format_size(single)}, would pass 10 MB", fix)
    return finding("pass", f"the largest messages average {size}, within the 10 MB limit")


def _outage(stream: PricedStream) -> Iterator[Finding]:
    if not stream.outage:
        return
    shortest = min(stream.subscriptions, key=stream.keeps)
    kept, outage = stream.keeps(shortest), format_duration(stream.outage)
    keeps = f"subscription {shortest.name} keeps changes for {format_duration(kept)}"
    if stream.outage < kept:
        yield Finding("outage", "pass", stream.name, f"{keeps}, which outlasts an outage of {outage}")
        return
    rate = added(table.changes_per_second for table in stream.carried(ESTIMATE, shortest.tables))
    lost = (stream.outage - kept) * rate
    loss = f"loses about {format_number(lost, 1)} changes" if lost else "leaves no time to catch up"
    fix = f"Set its retention to more than {outage}."
    yield Finding("outage", "fail", stream.name, f"{keeps}, so an outage of {outage} {loss}", fix)


def _workload(stream: PricedStream) -> Iterator[Finding]:
    if stream.batch_problem:
        message = f"{stream.batch_problem}. It is priced at 1"
        yield Finding("workload", "warn", stream.name, message, "Remove workload.batch_size.")
    if stream.connector and (small := stream.undersized):
        size = format_size(small[0].change_bytes)
        subject = f"{format_list([table.name for table in small])}: a change" if stream.lists_tables else "a change"
        message = (
            f"{subject} of {size} is less than {stream.connector.title}'s envelope alone, about {stream.envelope:,} B. "
            f"The high end takes it for the size of the row, and adds {stream.largest_envelope:,} B"
        )
        yield Finding("workload", "warn", stream.name, message, f"{_MEASURE}, which counts the envelope.")
    if stream.missing:
        message = f"the workload's file has no row for {format_list(stream.missing)}, so the forecast leaves that out"
        yield Finding("workload", "warn", stream.name, message, f"{_MEASURE} again, or add the rows.")
