"""Checks that the streams of each project and region, together at their peak, fit its Pub/Sub quotas."""

import bisect
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal

from provisioner.cost.doubts import ESTIMATE
from provisioner.cost.model import ONE, ZERO, PricedStream, added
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


def _counted(stream: PricedStream, kind: str) -> dict[frozenset[str] | None, Decimal]:
    """Return sets of tables, each with how many times its messages count against that quota."""
    copies: dict[frozenset[str] | None, Decimal] = defaultdict(Decimal)
    if kind == "publish" and stream.publishes:
        copies[None] = ONE
    for subscription in stream.subscriptions:
        if subscription.delivery == kind or (subscription.exactly_once and kind == "exactly_once"):
            copies[subscription.tables] += subscription.share(ESTIMATE)
    return copies


def _quota(group: Sequence[PricedStream], kind: str) -> Decimal:
    raised = [stream.quotas[kind] for stream in group if kind in stream.quotas]
    return max(raised, default=default_quota(kind, group[0].region))


def _findings(rule: str, users: Sequence[PricedStream], use: str, quota: str, fix: str, share: Decimal) -> _Findings:
    """Give the same finding to each stream that draws on a quota. It fails if there is something to fix."""
    if len(users) > 1:
        use += f" across {len(users)} migrations in {users[0].project}"
    limit = f"the quota of {quota} in {users[0].region}"
    for stream in users:
        if fix:
            yield stream, Finding(rule, "fail", stream.name, f"{use}, over {limit}", fix)
        else:
            yield stream, Finding(rule, "pass", stream.name, f"{use}, within {limit}", extent=float(share))


def _peak_changes(stream: PricedStream) -> Decimal:
    changes = ZERO
    for names, copies in _counted(stream, "exactly_once").items():
        changes += copies * added(table.changes_per_second for table in stream.at_peak.carried(ESTIMATE, names))
    return changes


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
        fix = (
            f"Ask Google to raise the exactly-once quota in {group[0].region} to {math.ceil(use * 60):,} messages a "
            f"minute ({math.ceil(use):,} a second) or more. Then set workload.quotas.exactly_once."
        )
        enough = bisect.bisect_left(range(MESSAGE_LIMIT), True, key=lambda batch: messages(batch) <= quota)
        if enough < MESSAGE_LIMIT:
            fix += f" Or use a batch size of {enough:,} or more."
    peak = f"exactly-once delivery peaks at {format_number(use)} messages/s"
    yield from _findings("exactly-once-quota", users, peak, format_number(quota), fix, use / quota)


def _peak_bytes(stream: PricedStream, kind: str) -> Decimal:
    """Google's quota counts each request in whole kB, and a push request holds one message."""
    use = ZERO
    for names, copies in _counted(stream, kind).items():
        kilobytes = 0.0
        for flow in flows(stream.at_peak, ESTIMATE, names):
            requests = flow.per_second if kind == "push" else flow.requests()
            kilobytes += requests * math.ceil(flow.per_second / requests * flow.size / KB)
        use += copies * Decimal(kilobytes) * KB
    return use


def _throughputs(group: Sequence[PricedStream]) -> _Findings:
    for kind, label in _THROUGHPUTS.items():
        uses = [_peak_bytes(stream, kind) for stream in group]
        use, quota, fix = added(uses), _quota(group, kind), ""
        if not use:
            continue
        if use > quota:
            fix = (
                f"Ask Google to raise the quota for {label} in {group[0].region} to {format_size(use)}/s or more. "
                f"Then set workload.quotas.{kind}. Or split the load over {math.ceil(use / quota):,} projects."
            )
        users = list(itertools.compress(group, uses))
        peak = f"{label} peaks at {format_size(use)}/s"
        yield from _findings("throughput-quota", users, peak, f"{format_size(quota)}/s", fix, use / quota)
