"""`status`: every subscription's backlog and where it is heading. Only reads, with a few calls for each project."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from provisioner import concurrency, watch
from provisioner.cloud import Cloud
from provisioner.cloud.attempts import Unread
from provisioner.cloud.monitoring import Point
from provisioner.spec.migration import Migration, WantedSubscription
from provisioner.stream import snapshots
from provisioner.target import Target
from provisioner.watch import backlogs, outlook, readings
from provisioner.watch.outlook import Outlook
from provisioner.watch.readings import RECENT_SECONDS, Readings, Samples
from pubsub_policies.findings import Finding
from pubsub_policies.waivers import apply_waivers

_RATES = ("topic/message_sizes", "subscription/ack_message_count")


@dataclass(frozen=True)
class Row:
    migration: Migration
    subscription: WantedSubscription
    outlook: Outlook
    # The rules that it fails.
    failed: frozenset[str]
    holds_dead_letters: bool


def survey(migrations: Sequence[Migration], targets: Mapping[str, Target]) -> tuple[list[Row], list[Finding]]:
    projects = defaultdict(list)
    for one in migrations:
        projects[one.target, one.project].append(one)
    parts = concurrency.each(lambda own: _project(targets[own[0].target], own), projects.values())
    findings = dict.fromkeys(finding for _, found in parts for finding in found)
    return [row for rows, _ in parts for row in rows], list(findings)


def _project(target: Target, migrations: list[Migration]) -> tuple[list[Row], list[Finding]]:
    cloud = Cloud(target, migrations[0].project, migrations[0].region)
    now = cloud.now()
    rates = [concurrency.start(partial(readings.samples, cloud, one, now - RECENT_SECONDS, now)) for one in _RATES]
    seen = readings.read(cloud)
    published, acked = (one.result() for one in rates)
    rows, findings = [], []
    for migration, shared in zip(migrations, watch.findings_of_each(seen, migrations), strict=True):
        outlooks = [(one, _outlook(seen, one, published, acked)) for one in migration.all_subscriptions]
        own = [*_with_outlooks(migration, shared, outlooks), *_unseen(seen, migration, outlooks, shared, acked)]
        own = apply_waivers(own, migration.waivers, report_unused=False)
        failed = defaultdict(set)
        for finding in own:
            if finding.status == "fail":
                failed[finding.resource].add(finding.rule)
        dead = {one.path for one in migration.dead_letter_readers}
        rows += [Row(migration, one, ahead, frozenset(failed[one.path]), one.path in dead) for one, ahead in outlooks]
        findings += own
    return rows, findings


def _outlook(
    seen: Readings, wanted: WantedSubscription, published: Samples | Unread, acked: Samples | Unread
) -> Outlook:
    if isinstance(seen.subscriptions, Unread):
        return Outlook("unknown")
    if (live := seen.subscriptions.get(wanted.path)) is None:
        return Outlook("missing")
    ages, counts = backlogs.own_points(seen.ages, live), backlogs.own_points(seen.counts, live)
    rates = _points(published, wanted.topic.name), _points(acked, wanted.name)
    return outlook.judge(ages, counts, *rates, snapshots.kept_seconds(live), seen.now)


def _points(samples: Samples | Unread, name: str) -> list[Point] | None:
    return None if isinstance(samples, Unread) else samples.get(name, [])


def _with_outlooks(
    migration: Migration, shared: list[Finding], outlooks: list[tuple[WantedSubscription, Outlook]]
) -> Iterator[Finding]:
    """A missing subscription passes nothing, and one that nobody acks warns long before its retention ends."""
    states = {one.path: ahead.state for one, ahead in outlooks}
    consumed = {one.path for one in migration.subscriptions}
    for finding in shared:
        state = states.get(finding.resource) if finding.status == "pass" else None
        if state == "stopped" and finding.rule == "backlog-age" and finding.resource in consumed:
            message = "changes are waiting, and Monitoring's last 10 minutes show no ack"
            yield replace(finding, status="warn", message=message, fix="Check that its consumer is running.")
        elif state != "missing":
            yield finding


def _unseen(
    seen: Readings,
    migration: Migration,
    outlooks: list[tuple[WantedSubscription, Outlook]],
    shared: list[Finding],
    acked: Samples | Unread,
) -> Iterator[Finding]:
    """A row without figures is never a pass, although `verify` can pass a subscription that is too new for them."""
    explained = {one.resource for one in shared if one.status in ("fail", "unknown")}
    cause = next((one for one in (seen.ages, seen.counts, acked) if isinstance(one, Unread)), None)
    live = {} if isinstance(seen.subscriptions, Unread) else seen.subscriptions
    for one, ahead in outlooks:
        if ahead.state == "missing":
            fix = f"Run `provisioner provision {migration.reference}`."
            if migration.spec.handed_over:
                fix = "Apply the Terraform that manages the stream."
            yield Finding("missing", "fail", one.path, "the subscription does not exist", fix)
        elif ahead.state == "unknown" and not explained & {one.path, f"projects/{migration.project}"}:
            if cause is None and one.path in live and backlogs.is_too_new_for_figures(live[one.path], seen.now):
                message = "it is new, and Monitoring takes up to 7 minutes to show its first figures"
                fix = f"Run it again then. `provisioner verify {migration.reference}` tests delivery now."
                yield Finding("backlog-age", "unknown", one.path, message, fix)
            else:
                yield backlogs.no_figure("backlog-age", one.path, cause, "read the backlog")
