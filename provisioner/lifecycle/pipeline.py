"""Runs the steps of every change to a stream: preflight, plan, review, consent, apply and verification.

Each command supplies its own steps as a `Command`. Nothing is written before consent.
"""

import shlex
import sys
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from provisioner import concurrency, consent, fleet, progress
from provisioner.cloud import Cloud, errors
from provisioner.cloud.deployer import cloud_for
from provisioner.engine import driver, workspace
from provisioner.engine.shared_provider import SharedProvider
from provisioner.lifecycle import applying, left_behind, sharing, stand_ins
from provisioner.lifecycle.context import Job, Run, RunOptions, stops
from provisioner.lifecycle.proposal import Proposal, waived
from provisioner.report import Report, render, wants_colour
from provisioner.report.common import printable
from provisioner.spec import LoadedSpecs, Migration
from provisioner.target import Target
from pubsub_policies.findings import Finding
from pubsub_policies.losses import accept_losses, unused_confirmations
from pubsub_policies.paths import short_id
from pubsub_policies.units import format_list

_MOST_WARNINGS = 12
_MOST_FLAGS = 6
_UNCHANGED = "Nothing was changed."


@dataclass(frozen=True)
class Review:
    """Holds what a command would do to one migration, and what speaks against it."""

    proposal: Proposal
    # These lines tell the user what the plan does.
    description: list[str]
    # Any of these that fails or is unknown stops the run, unless --confirm accepts it.
    findings: list[Finding]
    has_work: bool
    # Notices and gaps are shown with the plan. They never stop it, because the plan may be their cure.
    notices: list[Finding] = field(default_factory=list)
    gaps: list[Finding] = field(default_factory=list)

    @property
    def accepted_gaps(self) -> list[Finding]:
        return [gap for gap in self.gaps if gap.confirmed]

    @property
    def all_findings(self) -> list[Finding]:
        return [*self.findings, *self.notices, *self.gaps]


@dataclass(frozen=True)
class Command:
    """Holds a command's steps for one migration. Only `finish` may write anything."""

    # The preflight runs while Terraform plans, and finds what can stop the run without a plan.
    preflight: Callable[[Job], list[Finding]]
    plan: Callable[[Job], Proposal]
    review: Callable[[Job, Proposal], Review]
    finish: Callable[[Job, Review], Report]
    # A command that changes nothing needs no consent, and finishes whatever the review found.
    changes_streams: bool = True


@dataclass(frozen=True)
class RunResult:
    run: Run
    # There is one report for each of the run's migrations, in their order.
    reports: list[Report]
    combined: Report


def run(command: Command, specs: LoadedSpecs, options: RunOptions) -> RunResult:
    migrations = specs.migrations
    left_behind.refuse_local_state_in_ci(migrations)
    context = Run(migrations, options, is_fleet=len(migrations) > 1 or bool(specs.broken))
    with fleet.targets_of(migrations) as targets, ExitStack() as locks, driver.supervised():
        by_spec = _connect_and_carry_out(command, context, targets, locks)
        reports = [by_spec[migration.path] for migration in migrations]
        combined = fleet.combined(migrations, reports, targets, broken=specs.broken)

    if all("changes" in report.data for report in reports):
        combined.findings += unused_confirmations(combined.findings, options.confirmed)
    combined.findings = [_without_made_up_address(finding) for finding in combined.findings]
    return RunResult(context, reports, combined)


def _without_made_up_address(finding: Finding) -> Finding:
    """Drop the made-up address of a table's resource, which would keep like findings from being shown as one."""
    if finding.address.startswith("module."):
        return finding
    return replace(finding, address="")


def _connect_and_carry_out(
    command: Command, context: Run, targets: dict[str, Target], locks: ExitStack
) -> dict[Path, Report]:
    """Return each spec's report. A deployer that cannot be impersonated stops only its own migrations."""

    def connect(migration: Migration) -> Cloud:
        return cloud_for(targets[migration.target], migration)

    clouds, reports = {}, {}
    alone = not context.is_fleet
    connections = fleet.each(context.migrations, connect, alone)
    for migration, connection in zip(context.migrations, connections, strict=True):
        if isinstance(connection, Report):
            reports[migration.path] = connection
        else:
            clouds[migration.path] = connection
    jobs = _lock(context, clouds, locks)
    return reports | _carry_out_in_order(command, jobs)


def _lock(context: Run, clouds: dict[Path, Cloud], locks: ExitStack) -> list[Job]:
    def place(migration: Migration) -> tuple[str, str, str]:
        return migration.target, migration.project, migration.name

    # Migrations that configure the provider alike can share one.
    providers = {}
    counts = Counter(_provider_settings(migration) for migration in context.migrations)
    for settings, count in counts.items():
        if count > 1:
            providers[settings] = locks.enter_context(closing(SharedProvider()))

    migrations = [migration for migration in context.migrations if migration.path in clouds]
    jobs = {}
    # Every run takes its locks in one order, so two runs cannot each hold what the other waits for.
    for migration in sorted(migrations, key=place):
        cloud = clouds[migration.path]
        provider = providers.get(_provider_settings(migration))
        locked = locks.enter_context(workspace.locked(cloud.target, migration, context.options.terraform, provider))
        jobs[migration.path] = Job(context, migration, cloud.target, locked, cloud)
    return [jobs[migration.path] for migration in migrations]


def _provider_settings(migration: Migration) -> tuple[str | None, ...]:
    """Return all that the provider's configuration depends on."""
    return migration.target, migration.project, migration.spec.deployer


def _carry_out_in_order(command: Command, jobs: list[Job]) -> dict[Path, Report]:
    """A migration that borrows an account or a topic goes after the one that has yet to create it."""
    first, later = [], []
    reports: dict[Path, Report] = {}
    for job in jobs:
        creator = _pending_creator(job)
        if creator is None:
            first.append(job)
        elif command.changes_streams:
            later.append(job)
        else:
            message = f"it cannot be planned until {creator.title} has created the account or topic that it uses"
            finding = Finding("run", "unknown", job.migration.title, message, f"Provision {creator.title} first.")
            reports[job.migration.path] = Report([finding])

    for group in (first, later):
        if group:
            reports.update(_carry_out(command, group))
    return reports


def _pending_creator(job: Job) -> Migration | None:
    """Return the migration of this run that has yet to create the account or a topic that this one only uses."""
    migration = job.migration
    borrowed_topics = sharing.borrowed_topics(migration)
    for other in job.run.migrations:
        if other is migration or other.target != migration.target:
            continue
        shares_account = other.account.managed and other.account.email == migration.account.email
        if shares_account and not _exists(lambda: job.project.account(migration.account.email)):
            return other
        shared_topics = [topic.path for topic in other.all_topics if topic.path in borrowed_topics]
        if shared_topics and not _exists(partial(_are_listed, job, other, shared_topics)):
            return other
    return None


def _are_listed(job: Job, owner: Migration, topics: list[str]) -> bool:
    project = job.run.projects.of(Cloud(job.target, owner.project, owner.region))
    return project.topics().keys() >= set(topics)


def _exists(read: Callable[[], object]) -> bool:
    """What cannot be read may not exist yet. Going later does no harm, and the preflight reports the cause."""
    try:
        return bool(read())
    except errors.UNREADABLE:
        return False


def _carry_out(command: Command, jobs: list[Job]) -> dict[Path, Report]:
    options = jobs[0].options
    alone = not jobs[0].run.is_fleet
    jobs_by_spec = {job.migration.path: job for job in jobs}

    def for_each(step: Callable[[Job], Review | Report]) -> dict[Path, Review | Report]:
        migrations = [job.migration for job in jobs]
        results = fleet.each(migrations, lambda migration: step(jobs_by_spec[migration.path]), alone)
        return dict(zip(jobs_by_spec, results, strict=True))

    def go_straight_through(job: Job) -> Report:
        (result,) = _confirm([_review(command, job)], options)
        return _finish(command, job, _decide(command, job, result))

    is_rehearsal = all(job.target.rehearsal for job in jobs)
    must_ask = command.changes_streams and not options.yes and not is_rehearsal
    if must_ask or options.confirmed:
        # One question covers every plan, and a name given to --confirm could mean a loss in any of them.
        reviews = for_each(lambda job: _review(command, job))
        results = _confirm(list(reviews.values()), options)
        confirmed = dict(zip(reviews, results, strict=True))
        decided = for_each(lambda job: _decide(command, job, confirmed[job.migration.path]))
        if must_ask:
            _ask([job for job in jobs if _has_work(decided[job.migration.path])])
        finished = for_each(lambda job: _finish(command, job, decided[job.migration.path]))
    else:
        # One migration's waits can overlap the planning of the next.
        finished = for_each(go_straight_through)
    return {path: report for path, report in finished.items() if isinstance(report, Report)}


# Each step below takes a Review, or else the Report of a migration that has stopped, which it passes on.


def _review(command: Command, job: Job) -> Review | Report:
    stand_ins.make(job)
    planning = concurrency.start(lambda: command.plan(job))
    try:
        preflight = waived(job.migration, command.preflight(job))
    except Exception:
        # Terraform must end before the workspace is unlocked.
        planning.exception()
        raise
    unconfirmable = [finding for finding in preflight if not finding.confirm]
    if stops(unconfirmable):
        planning.exception()
        return Report(accept_losses(preflight, job.options.confirmed), closing=[_UNCHANGED])

    review = command.review(job, planning.result())
    migration = review.proposal.migration
    return replace(
        review,
        findings=preflight + waived(migration, review.findings),
        notices=waived(migration, review.notices),
        gaps=waived(migration, review.gaps),
    )


def _confirm(results: list[Review | Report], options: RunOptions) -> list[Review | Report]:
    """Apply --confirm to the losses of all these migrations at once, so that an ambiguous name accepts nothing."""
    findings = []
    for result in results:
        if isinstance(result, Review):
            findings += [*result.findings, *result.gaps]
    judged = iter(accept_losses(findings, options.confirmed))

    confirmed = []
    for result in results:
        if isinstance(result, Review):
            own_findings = [next(judged) for _ in result.findings]
            own_gaps = [next(judged) for _ in result.gaps]
            has_work = result.has_work or any(gap.confirmed for gap in own_gaps)
            result = replace(result, findings=own_findings, gaps=own_gaps, has_work=has_work)
        confirmed.append(result)
    return confirmed


def _decide(command: Command, job: Job, review: Review | Report) -> Review | Report:
    """Stop the migration, or show the user what is about to be done."""
    if isinstance(review, Report) or not command.changes_streams:
        return review
    if stops(review.findings):
        applying.restore_guards(job, review.proposal)
        last_lines = [*_how_to_confirm(review.findings), _UNCHANGED]
        data = {"changes": review.proposal.counts}
        return Report(review.all_findings, lead=review.description, closing=last_lines, data=data)
    if review.has_work:
        plan = Report([], lead=[*review.description, *_warnings(review.all_findings)])
        progress.say(render(plan, "text", wants_colour(sys.stderr)))
    return review


def _how_to_confirm(findings: list[Finding]) -> list[str]:
    unconfirmed = [finding for finding in findings if finding.confirm and not finding.confirmed]
    names = dict.fromkeys(finding.confirm for finding in unconfirmed)
    if len(names) < 2:
        return []
    if len(names) > _MOST_FLAGS:
        return [f"{len(names):,} names need --confirm. It takes patterns, as in --confirm '*.public.orders'."]
    flags = " ".join(f"--confirm {shlex.quote(name)}" for name in names)
    return [f"To accept all of these losses, add: {flags}"]


def _warnings(findings: list[Finding]) -> list[str]:
    """Return what the user should see before consenting, with the losses first."""
    names = defaultdict(list)
    for finding in sorted(findings, key=lambda finding: not finding.confirm):
        if finding.status in ("warn", "fail"):
            names[finding.rule, finding.message].append(short_id(finding.resource))

    lines = []
    for (rule, message), resources in names.items():
        lines.append(printable(f"Warning, {rule} on {format_list(resources)}: {message}"))
    if len(lines) > _MOST_WARNINGS:
        return [*lines[:_MOST_WARNINGS], f"`provisioner plan` shows {len(lines) - _MOST_WARNINGS:,} more warnings."]
    return lines


def _has_work(review: Review | Report) -> bool:
    return isinstance(review, Review) and review.has_work


def _ask(jobs: list[Job]) -> None:
    jobs = [job for job in jobs if not job.target.rehearsal]
    if not jobs:
        return
    plans = "this plan"
    if len(jobs) > 1:
        plans = f"these {len(jobs)} plans"
    projects = ", ".join(sorted({job.migration.project for job in jobs}))
    consent.ask(jobs[0].target, jobs[0].options.yes, f"Apply {plans} to {projects} on Google Cloud?")


def _finish(command: Command, job: Job, review: Review | Report) -> Report:
    if isinstance(review, Report):
        return review
    report = command.finish(job, review)
    report.findings = waived(job.migration, report.findings, report_unused=True)
    report.data["changes"] = review.proposal.counts
    return report
