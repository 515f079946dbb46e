"""`status`: every subscription's backlog and where it is heading. It only reads, with a few calls for each project."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

from provisioner import concurrency, watch
from provisioner.cloud import errors, monitoring
from provisioner.cloud.deployer import cloud_for
from provisioner.cloud.project import Project, read_ahead
from provisioner.formats import suggest
from provisioner.spec.migration import Migration, WantedSubscription
from provisioner.stream import snapshots
from provisioner.target import Target
from provisioner.watch import backlogs, causes, heartbeats, inspection, outlook
from provisioner.watch.causes import BacklogCause, Deliveries
from provisioner.watch.evidence import reliable
from provisioner.watch.outlook import Outlook, RecentFigures
from provisioner.watch.readings import ACKED, AGE, EXPIRED, SENT, UNACKED, Readings, published_to, recent
from pubsub_policies.findings import Finding
from pubsub_policies.waivers import apply_waivers


@dataclass(frozen=True)
class StatusRow:
    migration: Migration
    subscription: WantedSubscription
    outlook: Outlook
    holds_dead_letters: bool
    cause: BacklogCause | None = None
    # These are the rules that it fails.
    failed: frozenset[str] = frozenset()
    # This is None if the search for gaps could not tell.
    has_gap: bool | None = None


def survey(migrations: Sequence[Migration], targets: Mapping[str, Target]) -> tuple[list[StatusRow], list[Finding]]:
    by_project = defaultdict(list)
    for migration in migrations:
        by_project[migration.target, migration.project, migration.spec.deployer].append(migration)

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
    readings = watch.Watcher(migrations).read(Project(cloud_for(targets[first.target], first)), first)
    readings.read_ahead(
        partial(readings.recent, ACKED),
        readings.published,
        readings.filtered,
        partial(heartbeats.read_recent, readings, migrations),
    )

    rows_of_each = [_rows(readings, migration) for migration in migrations]
    troubled = frozenset(row.subscription.name for row in chain(*rows_of_each) if _needs_a_cause(row))
    read_ahead(*(partial(recent, readings.project, metric, troubled) for metric in (SENT, EXPIRED)))
    silences = concurrency.each(lambda migration: heartbeats.findings(readings, migration, migrations), migrations)

    rows, findings = [], []
    shared_of_each = watch.findings_of_each(readings, migrations)
    for migration, own_rows, shared, silence in zip(migrations, rows_of_each, shared_of_each, silences, strict=True):
        own_rows = [_with_cause(readings, row, troubled) for row in own_rows]
        own = [*_findings_with_causes(shared, own_rows), *_without_figures(readings, shared, own_rows), *silence]
        own = apply_waivers(own, migration.waivers, report_unused=False)
        rows += _with_verdicts(own_rows, own)
        findings += own
    return rows, findings


def _rows(readings: Readings, migration: Migration) -> list[StatusRow]:
    readers = {reader.path for reader in migration.dead_letter_readers}
    rows = []
    for wanted in migration.all_subscriptions:
        rows.append(StatusRow(migration, wanted, _outlook(readings, wanted), wanted.path in readers))
    return rows


def _figures(readings: Readings, wanted: WantedSubscription) -> RecentFigures:
    live = readings.project.subscriptions()[wanted.path]
    return RecentFigures(
        ages=reliable(backlogs.own_points(readings.recent(AGE), live)),
        unacked=backlogs.own_points(readings.recent(UNACKED), live),
        published=published_to(wanted, readings.published()),
        acked=readings.recent(ACKED).get(wanted.name, ()),
        filtered=readings.filtered().get(wanted.name, ()),
    )


def _outlook(readings: Readings, wanted: WantedSubscription) -> Outlook:
    try:
        live = readings.project.subscriptions().get(wanted.path)
        if live is None:
            return Outlook("missing")
        figures = _figures(readings, wanted)
    except errors.UNREADABLE:
        # `_without_figures` reports that.
        return Outlook("unknown")
    return outlook.judge(figures, snapshots.kept_seconds(live), readings.project.now(), outlook.file_seconds(wanted))


def _needs_a_cause(row: StatusRow) -> bool:
    """Nobody is expected to read dead letters as they come."""
    return causes.needs_a_cause(row.outlook) and not row.holds_dead_letters


def _with_cause(readings: Readings, row: StatusRow, troubled: frozenset[str]) -> StatusRow:
    if not _needs_a_cause(row):
        return row
    wanted = row.subscription
    # Without these counts no cause is named, and the backlog's age is judged all the same.
    with suppress(*errors.UNREADABLE):
        sent = recent(readings.project, SENT, troubled).get(wanted.name, ())
        expired = recent(readings.project, EXPIRED, troubled).get(wanted.name, ())
        deliveries = Deliveries(sum(point.value for point in sent), sum(point.value for point in expired))
        cause = causes.diagnose(row.migration, wanted, row.outlook, _figures(readings, wanted), deliveries)
        return replace(row, cause=cause)
    return row


def _findings_with_causes(shared: list[Finding], rows: list[StatusRow]) -> list[Finding]:
    """A backlog with a cause warns long before its retention ends, and a missing subscription passes nothing."""
    by_path = {row.subscription.path: row for row in rows}
    findings = []
    for finding in shared:
        row = by_path.get(finding.resource)
        if row is None:
            findings.append(finding)
        elif row.cause and finding.rule == "backlog-age":
            findings.append(_explained(finding, row.cause))
        elif row.outlook.state != "missing" or finding.status != "pass":
            findings.append(finding)
    return findings


def _explained(age: Finding, cause: BacklogCause) -> Finding:
    if age.status == "pass":
        return replace(age, status="warn", message=cause.message, fix=cause.fix)
    fix = f"{cause.fix} To buy time, raise the subscription's `retention`."
    return replace(age, message=f"{age.message}: {cause.message}", fix=fix)


def _with_verdicts(rows: list[StatusRow], findings: list[Finding]) -> list[StatusRow]:
    failed = defaultdict(set)
    has_gap = {}
    for finding in findings:
        if finding.status == "fail":
            failed[finding.resource].add(finding.rule)
        if finding.rule == inspection.RULE and finding.status != "unknown":
            has_gap[finding.resource] = finding.status == "fail"
    judged = []
    for row in rows:
        path = row.subscription.path
        judged.append(replace(row, failed=frozenset(failed[path]), has_gap=has_gap.get(path)))
    return judged


def _without_figures(readings: Readings, shared: list[Finding], rows: list[StatusRow]) -> list[Finding]:
    """A row without figures is never a pass, although `verify` can pass a subscription that is too new for them."""
    explained = {finding.resource for finding in shared if finding.status in ("fail", "unknown")}
    findings = []
    for row in rows:
        path = row.subscription.path
        if row.outlook.state == "missing":
            fix = f"Run {suggest.command('provision', row.migration)}."
            if row.migration.spec.handed_over:
                fix = "Apply the Terraform that manages the stream."
            findings.append(Finding("missing", "fail", path, "the subscription does not exist", fix))
        elif row.outlook.state == "unknown" and not explained & {path, readings.project.path}:
            findings.append(_why_no_figures(readings, row))
    return findings


def _why_no_figures(readings: Readings, row: StatusRow) -> Finding:
    project, path, what = readings.project, row.subscription.path, "read the backlog"
    try:
        _figures(readings, row.subscription)
    except errors.UNREADABLE as error:
        return errors.unknown(error, "backlog-age", project.path, what, monitoring.ROLE)
    if not backlogs.is_new(readings, project.subscriptions()[path]):
        return backlogs.no_figure("backlog-age", path, what)
    message = "it is new, and Monitoring takes up to 7 minutes to show its first figures"
    fix = f"Run it again then. {suggest.command('verify', row.migration)} tests delivery now."
    return Finding("backlog-age", "unknown", path, message, fix)
