"""Whether the streams of each project and region, together at their peak, fit its Pub/Sub quotas."""

import bisect
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal

from provisioner.cost.doubts import ESTIMATE
from provisioner.cost.model import ONE, ZERO, PricedStream, TableLoad, added
from provisioner.cost.regions import default_quota
from provisioner.cost.traffic import flows
from provisioner.formats.quantities import KB, format_number, format_size
from provisioner.formats.records import MAX_RECORD_BYTES as MESSAGE_LIMIT
from pubsub_policies.findings import Finding

_THROUGHPUTS = {
    "publish": "publishing",
    "pull": "pull delivery",
    "push": "push delivery",
    "bigquery": "BigQuery delivery",
    "cloud_storage": "Cloud Storage delivery",
}


def largest_batch(stream: PricedStream, message_bytes: int = MESSAGE_LIMIT) -> int:
    return int((message_bytes - stream.attributes) / stream.largest_change)


def check_quotas(streams: Sequence[PricedStream]) -> Iterator[tuple[PricedStream, Finding]]:
    sharing = defaultdict(list)
    for stream in streams:
        sharing[stream.project, stream.region].append(stream)
    for group in sharing.values():
        yield from _exactly_once(group)
        yield from _throughputs(group)


def _counted(stream: PricedStream, kind: str) -> list[tuple[list[TableLoad], Decimal]]:
    """Sets of tables, and how many times each of their messages counts against that quota."""
    if kind == "publish":
        return [(stream.carried(ESTIMATE), ONE)]
    times: dict[frozenset[str] | None, Decimal] = defaultdict(Decimal)
    for one in stream.subscriptions:
        if one.exactly_once if kind == "exactly_once" else one.delivery == kind:
            times[one.tables] += one.share(ESTIMATE)
    return [(stream.carried(ESTIMATE, names), count) for names, count in times.items() if count]


def _quota(group: Sequence[PricedStream], kind: str) -> Decimal:
    raised = [stream.quotas[kind] for stream in group if kind in stream.quotas]
    return max(raised, default=default_quota(kind, group[0].region))


def _for_each(
    rule: str, users: Sequence[PricedStream], use: str, quota: str, fix: str
) -> Iterator[tuple[PricedStream, Finding]]:
    """The same verdict for each stream that draws on a quota. It fails if there is something to fix."""
    if len(users) > 1:
        use += f" across {len(users)} migrations in {users[0].project}"
    message = f"{use}, {'over' if fix else 'within'} the quota of {quota} in {users[0].region}"
    for stream in users:
        yield stream, Finding(rule, "fail" if fix else "pass", stream.name, message, fix)


def _peak_changes(stream: PricedStream) -> Decimal:
    return added(times * stream.peak(table) for tables, times in _counted(stream, "exactly_once") for table in tables)


def _exactly_once(group: Sequence[PricedStream]) -> Iterator[tuple[PricedStream, Finding]]:
    users = [(stream, rate) for stream in group if (rate := _peak_changes(stream))]
    if not users:
        return
    quota = _quota(group, "exactly_once")

    def messages(least_batch: int) -> Decimal:
        """A second, if every stream that can batch has at least that batch size."""
        return added(
            rate / max(stream.batch_size, min(least_batch, largest_batch(stream)) if stream.can_batch else 1)
            for stream, rate in users
        )

    use, fix = messages(1), ""
    if use > quota:
        fix = f"Have Google raise the quota to {math.ceil(use):,} a second, and set workload.quotas.exactly_once."
        sizes = range(1, MESSAGE_LIMIT)
        enough = bisect.bisect_left(sizes, True, key=lambda size: messages(size) <= quota)
        if enough < len(sizes):
            fix += f" Or use a batch size of {sizes[enough]:,} or more."
    peak = f"exactly-once delivery peaks at {format_number(use)} messages/s"
    yield from _for_each("exactly-once-quota", [stream for stream, _ in users], peak, format_number(quota), fix)


def _peak_bytes(stream: PricedStream, kind: str) -> Decimal:
    """Quota counts each request in whole kB. A push request holds one message."""
    use = ZERO
    for tables, times in _counted(stream, kind):
        for table, flow in zip(tables, flows(stream, tables, ESTIMATE), strict=True):
            messages = stream.peak(table) / stream.batch_size
            requests = messages if kind == "push" else flow.requests(messages)
            use += times * requests * math.ceil(messages / requests * flow.size / KB) * KB
    return use


def _throughputs(group: Sequence[PricedStream]) -> Iterator[tuple[PricedStream, Finding]]:
    for kind, label in _THROUGHPUTS.items():
        users = [(stream, rate) for stream in group if (rate := _peak_bytes(stream, kind))]
        if not users:
            continue
        use, quota, fix = added(rate for _, rate in users), _quota(group, kind), ""
        if use > quota:
            fix = (
                f"Have Google raise the quota to {format_size(use)}/s or more, and set workload.quotas.{kind}. "
                f"Or split the load over {math.ceil(use / quota):,} projects."
            )
        peak = f"{label} peaks at {format_size(use)}/s"
        yield from _for_each("throughput-quota", [stream for stream, _ in users], peak, f"{format_size(quota)}/s", fix)
