"""`status`: every subscription's backlog and where it is heading. It only reads, with a few calls for each project."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from provisioner import concurrency, watch
from provisioner.cloud import Cloud, errors, monitoring
from provisioner.cloud.project import Project
from provisioner.formats import suggest
from provisioner.spec.migration import Migration, WantedSubscription
from provisioner.stream import snapshots
from provisioner.target import Target
from provisioner.watch import backlogs, outlook
from provisioner.watch.outlook import Outlook
from provisioner.watch.readings import ACKED, AGE, UNACKED, Readings, published_to
from pubsub_policies.findings import Finding
from pubsub_policies.waivers import apply_waivers


@dataclass(frozen=True)
class StatusRow:
    migration: Migration
    subscription: WantedSubscription
    outlook: Outlook
    # These are the rules that it fails.
    failed: frozenset[str]
    holds_dead_letters: bool


def survey(migrations: Sequence[Migration], targets: Mapping[str, Target]) -> tuple[list[StatusRow], list[Finding]]:
    by_project = defaultdict(list)
    for migration in migrations:
        by_project[migration.target, migration.project].append(migration)

    rows: list[StatusRow] = []
    findings: list[Finding] = []
    for own_rows, own_findings in concurrency.each(partial(_survey_project, targets), by_project.values()):
        rows += own_rows
        findings += own_findings
    # A failure to read a project is the same finding for each of its migrations.
    return rows, list(dict.fromkeys(findings))


def _survey_project(
    targets: Mapping[str, Target], migrations: list[Migration]
) -> tuple[list[StatusRow], list[Finding]]:
    first = migrations[0]
    project = Project(Cloud(targets[first.target], first.project, first.region))
    readings = watch.Watcher(migrations).read(project, first)
    readings.read_ahead(partial(readings.recent, ACKED), readings.published)

    rows, findings = [], []
    for migration, shared in zip(migrations, watch.findings_of_each(readings, migrations), strict=True):
        outlooks = {wanted.path: _outlook(readings, wanted) for wanted in migration.all_subscriptions}
        own = _with_outlooks(migration, shared, outlooks) + _without_figures(readings, migration, shared, outlooks)
        own = apply_waivers(own, migration.waivers, report_unused=False)
        rows += _rows(migration, outlooks, own)
        findings += own
    return rows, findings


def _rows(migration: Migration, outlooks: Mapping[str, Outlook], findings: list[Finding]) -> list[StatusRow]:
    failed = defaultdict(set)
    for finding in findings:
        if finding.status == "fail":
            failed[finding.resource].add(finding.rule)
    readers = {reader.path for reader in migration.dead_letter_readers}
    rows = []
    for wanted in migration.all_subscriptions:
        path = wanted.path
        rows.append(StatusRow(migration, wanted, outlooks[path], frozenset(failed[path]), path in readers))
    return rows


def _outlook(readings: Readings, wanted: WantedSubscription) -> Outlook:
    project = readings.project
    try:
        live = project.subscriptions().get(wanted.path)
        if live is None:
            return Outlook("missing")
        ages = backlogs.own_points(readings.recent(AGE), live)
        counts = backlogs.own_points(readings.recent(UNACKED), live)
        published = published_to(wanted, readings.published())
        acked = readings.recent(ACKED).get(wanted.name, [])
    except errors.UNREADABLE:
        # `_without_figures` reports that.
        return Outlook("unknown")
    return outlook.judge(ages, counts, published, acked, snapshots.kept_seconds(live), project.now())


def _with_outlooks(migration: Migration, shared: list[Finding], outlooks: Mapping[str, Outlook]) -> list[Finding]:
    """A missing subscription passes nothing, and one that nobody acks warns long before its retention ends."""
    consumed = {wanted.path for wanted in migration.subscriptions}
    findings = []
    for finding in shared:
        if finding.status != "pass" or finding.resource not in outlooks:
            findings.append(finding)
            continue
        state = outlooks[finding.resource].state
        if state == "stopped" and finding.rule == "backlog-age" and finding.resource in consumed:
            message = "changes are waiting, and Monitoring's last 10 minutes show no ack"
            findings.append(replace(finding, status="warn", message=message, fix="Check that its consumer is running."))
        elif state != "missing":
            findings.append(finding)
    return findings


def _without_figures(
    readings: Readings, migration: Migration, shared: list[Finding], outlooks: Mapping[str, Outlook]
) -> list[Finding]:
    """A row without figures is never a pass, although `verify` can pass a subscription that is too new for them."""
    explained = {finding.resource for finding in shared if finding.status in ("fail", "unknown")}
    findings = []
    for path, ahead in outlooks.items():
        if ahead.state == "missing":
            fix = f"Run {suggest.command('provision', migration)}."
            if migration.spec.handed_over:
                fix = "Apply the Terraform that manages the stream."
            findings.append(Finding("missing", "fail", path, "the subscription does not exist", fix))
        elif ahead.state == "unknown" and not explained & {path, readings.project.path}:
            findings.append(_why_no_figures(readings, migration, path))
    return findings


def _why_no_figures(readings: Readings, migration: Migration, path: str) -> Finding:
    project, what = readings.project, "read the backlog"
    try:
        readings.recent(UNACKED)
        readings.recent(ACKED)
        readings.published()
    except errors.UNREADABLE as error:
        return errors.unknown(error, "backlog-age", project.path, what, monitoring.ROLE)
    if not backlogs.is_new(readings, project.subscriptions()[path]):
        return backlogs.no_figure("backlog-age", path, what)
    message = "it is new, and Monitoring takes up to 7 minutes to show its first figures"
    fix = f"Run it again then. {suggest.command('verify', migration)} tests delivery now."
    return Finding("backlog-age", "unknown", path, message, fix)
