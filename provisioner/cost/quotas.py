"""Checks that the streams of each project and region, together at their peak, fit its Pub/Sub quotas."""

import bisect
import itertools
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

_Findings = Iterator[tuple[PricedStream, Finding]]
_THROUGHPUTS = {
    "publish": "publishing",
    "pull": "pull delivery",
    "push": "push delivery",
    "bigquery": "BigQuery delivery",
    "cloud_storage": "Cloud Storage delivery",
}


def largest_batch(stream: PricedStream, message_bytes: int = MESSAGE_LIMIT) -> int:
    return int((message_bytes - stream.attributes) / stream.largest_change)


def check_quotas(streams: Sequence[PricedStream]) -> _Findings:
    sharing = defaultdict(list)
    for stream in streams:
        sharing[stream.project, stream.region].append(stream)
    for group in sharing.values():
        yield from _exactly_once(group)
        yield from _throughputs(group)


def _counted(stream: PricedStream, kind: str) -> Iterator[tuple[list[TableLoad], Decimal]]:
    """Yield sets of tables, each with how many times its messages count against that quota."""
    if kind == "publish":
        yield stream.carried(ESTIMATE), ONE
    copies: dict[frozenset[str] | None, Decimal] = defaultdict(Decimal)
    for subscription in stream.subscriptions:
        if subscription.delivery == kind or (subscription.exactly_once and kind == "exactly_once"):
            copies[subscription.tables] += subscription.share(ESTIMATE)
    for names, count in copies.items():
        yield stream.carried(ESTIMATE, names), count


def _quota(group: Sequence[PricedStream], kind: str) -> Decimal:
    raised = [stream.quotas[kind] for stream in group if kind in stream.quotas]
    return max(raised, default=default_quota(kind, group[0].region))


def _findings(rule: str, users: Sequence[PricedStream], use: str, quota: str, fix: str) -> _Findings:
    """Give the same finding to each stream that draws on a quota. It fails if there is something to fix."""
    if len(users) > 1:
        use += f" across {len(users)} migrations in {users[0].project}"
    limit = f"the quota of {quota} in {users[0].region}"
    for stream in users:
        if fix:
            yield stream, Finding(rule, "fail", stream.name, f"{use}, over {limit}", fix)
        else:
            yield stream, Finding(rule, "pass", stream.name, f"{use}, within {limit}")


def _peak_changes(stream: PricedStream) -> Decimal:
    return added(copies * added(map(stream.peak, tables)) for tables, copies in _counted(stream, "exactly_once"))


def _exactly_once(group: Sequence[PricedStream]) -> _Findings:
    peaks = [_peak_changes(stream) for stream in group]
    users = list(itertools.compress(group, peaks))

    def messages(least_batch: int) -> Decimal:
        """Count the messages a second, if every stream that can batch has at least that batch size."""
        count = ZERO
        for stream, changes in zip(group, peaks, strict=True):
            batch = min(least_batch, largest_batch(stream)) if stream.can_batch else 1
            count += changes / max(stream.batch_size, batch)
        return count

    use, quota, fix = messages(1), _quota(group, "exactly_once"), ""
    if not use:
        return
    if use > quota:
        fix = f"Have Google raise the quota to {math.ceil(use):,} a second, and set workload.quotas.exactly_once."
        enough = bisect.bisect_left(range(MESSAGE_LIMIT), True, key=lambda batch: messages(batch) <= quota)
        if enough < MESSAGE_LIMIT:
            fix += f" Or use a batch size of {enough:,} or more."
    peak = f"exactly-once delivery peaks at {format_number(use)} messages/s"
    yield from _findings("exactly-once-quota", users, peak, format_number(quota), fix)


def _peak_bytes(stream: PricedStream, kind: str) -> Decimal:
    """Google's quota counts each request in whole kB, and a push request holds one message."""
    use = ZERO
    for tables, copies in _counted(stream, kind):
        for table, flow in zip(tables, flows(stream, tables, ESTIMATE), strict=True):
            messages = stream.peak(table) / stream.batch_size
            requests = messages if kind == "push" else flow.requests(messages)
            use += copies * requests * math.ceil(messages / requests * flow.size / KB) * KB
    return use


def _throughputs(group: Sequence[PricedStream]) -> _Findings:
    for kind, label in _THROUGHPUTS.items():
        uses = [_peak_bytes(stream, kind) for stream in group]
        use, quota, fix = added(uses), _quota(group, kind), ""
        if not use:
            continue
        if use > quota:
            fix = (
                f"Have Google raise the quota to {format_size(use)}/s or more, and set workload.quotas.{kind}. "
                f"Or split the load over {math.ceil(use / quota):,} projects."
            )
        users = list(itertools.compress(group, uses))
        peak = f"{label} peaks at {format_size(use)}/s"
        yield from _findings("throughput-quota", users, peak, f"{format_size(quota)}/s", fix)
