"""Holds the steps that several commands share."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace

from provisioner import concurrency
from provisioner.engine import changes as planned
from provisioner.engine import render
from provisioner.formats import suggest
from provisioner.lifecycle import (
    applying,
    edits,
    existing,
    gap_steps,
    left_behind,
    ownership,
    plan_text,
    restart,
    stored,
    stream_summary,
)
from provisioner.lifecycle.context import Job, stops
from provisioner.lifecycle.pipeline import Review, RunResult
from provisioner.lifecycle.proposal import PlanRequest, Proposal, propose, waived
from provisioner.report import Report
from provisioner.report.common import printable
from provisioner.spec.advice import advice
from pubsub_policies.findings import Finding
from pubsub_policies.limits import MOST_SCHEMA_REVISIONS


def check_access_and_state(job: Job, will_apply: bool) -> list[Finding]:
    """Check that the operator can do the work, and that no edit of the spec has stranded its state."""
    # Later steps need these reads, so they are made now, while the preflight waits for its own answers.
    concurrency.start(gap_steps.readings(job).read_ahead)
    findings = job.run.verifier.preflight(job.cloud, job.migration, will_apply)
    return [*findings, *left_behind.by_edits(job)]


def cannot_go_on(job: Job, findings: list[Finding]) -> bool:
    """Once the preflight has failed, further reads would only repeat its cause."""
    return stops(waived(job.migration, findings))


def preflight(job: Job, will_apply: bool) -> list[Finding]:
    """Run the whole preflight of `plan` and `provision`."""
    findings = check_access_and_state(job, will_apply)
    if cannot_go_on(job, findings):
        return findings
    return [*findings, *ownership.namesakes(job), *gap_steps.unfinished_replaces(job)]


def plan_the_spec(job: Job) -> Proposal:
    """Plan the spec as it is written. Terraform does not see that a subscription is detached, so it is told."""
    in_state = stored.ids(job, planned.SUBSCRIPTION)
    detached = set()
    for wanted in job.migration.all_subscriptions:
        if wanted.path in in_state:
            live = job.subscriptions().get(wanted.path)
            if live is not None and live.detached:
                detached.add(wanted.path)
    return propose(job, PlanRequest(job.migration, recreate=frozenset(detached)))


def review_the_spec(job: Job, proposal: Proposal) -> Review:
    """Run the whole review of `plan` and `provision`."""
    findings = [
        *proposal.findings,
        *existing.unmanaged(job, proposal.changes),
        *ownership.taken_over(job, proposal.changes),
        *left_behind.without_a_spec(job, proposal.changes),
        *_full_schemas(job, proposal),
        *advice(job.migration),
    ]
    if not stored.holds_resources(job):
        findings += left_behind.forgotten_subscriptions(job, {job.label})
    if job.options.with_checkov:
        findings += _checkov_findings(job, proposal)

    fit = job.run.forecast.findings_of(job.migration)
    notices = restart.findings(job, proposal)
    if not _only_repairs_or_keeps_more(job, proposal):
        findings += fit
    elif proposal.changes:
        notices += [_as_warning(finding) for finding in fit]
    else:
        notices += fit
    description = describe(job, proposal)
    return Review(proposal, description, findings, has_work(job, proposal), notices, gap_steps.findings(job))


def _checkov_findings(job: Job, proposal: Proposal) -> list[Finding]:
    from provisioner.gate import checkov

    paths = {address: path for path, address in render.addresses(job.migration).items()}
    findings = []
    for finding in checkov.scan({job.migration.name: proposal.plan}, changed_only=False):
        # A spec's author knows a resource by its name, and a waiver there gives that name.
        findings.append(replace(finding, resource=paths.get(finding.address) or finding.resource, source=""))
    return findings


def _full_schemas(job: Job, proposal: Proposal) -> Iterator[Finding]:
    for change in proposal.changes:
        if change.type != planned.SCHEMA or not any(edit.setting == "definition" for edit in change.edits):
            continue
        revisions = list(job.cloud.call(job.cloud.schemas.list_schema_revisions, name=change.path))
        if len(revisions) >= MOST_SCHEMA_REVISIONS:
            message = f"it has {len(revisions)} revisions, which is as many as Pub/Sub keeps"
            delete = suggest.shell("gcloud", "pubsub", "schemas", "delete-revision", f"{change.path}@REVISION")
            fix = f"Delete one that no waiting message uses with {delete}, or set a new topic.schema.name."
            yield Finding("schema-full", "fail", change.path, message, fix, "called")


def _only_repairs_or_keeps_more(job: Job, proposal: Proposal) -> bool:
    """A stream that does not fit its workload must still be repaired, and given more retention."""
    if stored.receipt(job) is not None and stored.is_same_rendering(job, proposal.migration):
        return True
    return edits.only_safer(proposal.changes)


def _as_warning(finding: Finding) -> Finding:
    if finding.status in ("fail", "unknown"):
        return replace(finding, status="warn")
    return finding


def has_work(job: Job, proposal: Proposal) -> bool:
    return applying.is_needed(job, proposal) or _has_labels_to_write(job)


def _has_labels_to_write(job: Job) -> bool:
    return bool(ownership.paths_to_label(job)) or gap_steps.has_labels_to_write(job)


def describe_changes(job: Job, proposal: Proposal) -> list[str]:
    """Say what Terraform will do."""
    migration = proposal.migration
    lines = plan_text.lines(migration, proposal.changes)
    lines += [f"= {reason}" for reason in proposal.reasons_to_keep]
    if job.workspace.must_move:
        lines.append(f"~ the state moves into gs://{job.workspace.bucket}")

    summary = "no changes"
    if lines:
        summary = ", ".join(f"{count} to {verb}" for verb, count in proposal.counts.items())
    title = f"Plan for {migration.title} in project {migration.project} on {job.target.name}: {summary}"
    return [title, *(f"  {printable(line)}" for line in lines)]


def describe(job: Job, proposal: Proposal) -> list[str]:
    """Say what will be done to a stream that stays in use, and what its users must know."""
    lines = describe_changes(job, proposal)
    lines += [f"  {printable(line)}" for line in gap_steps.plan_lines(job, proposal.changes)]
    lines += [f"  {printable(line)}" for line in stream_summary.filters(proposal.migration)]
    if not proposal.changes and _has_labels_to_write(job):
        lines.append("  Only the labels that record the stream's owner and its gaps are updated.")
    return lines + restart.description(job)


@contextmanager
def keeping_labels_current(job: Job, review: Review) -> Iterator[None]:
    """Wrap a change to the stream, and bring the labels that record its gaps and its owner up to date."""
    with gap_steps.recorded(job, review.proposal.changes, review.accepted_gaps):
        yield
    ownership.claim(job)


def apply_and_verify(job: Job, review: Review, only_warn: Collection[str] = ()) -> Report:
    if review.has_work:
        with keeping_labels_current(job, review):
            applying.apply(job, review.proposal)
    return verify(job, review, only_warn)


def verify(job: Job, review: Review, only_warn: Collection[str] = ()) -> Report:
    """Verify the live stream, and record what was applied. A failure of a rule in `only_warn` is a warning."""
    proposal = review.proposal
    migration = proposal.migration
    receipt = stored.receipt(job)
    if review.has_work:
        if proposal.changes:
            # What the last probe proved may no longer hold.
            receipt = None
        result = job.run.verifier.verify(
            job.cloud, migration, receipt=receipt, wait=job.options.wait, only_warn=only_warn
        )
        state = stored.current_state(job)
    else:
        result = job.run.verifier.verify(
            job.cloud, migration, stream=proposal.unchanged, receipt=receipt, only_warn=only_warn
        )
        state = stored.before(job).state
    stored.finish(job, migration, result.receipt, state)

    # What was seen live outranks what the plan promised about the same thing.
    seen = {(finding.rule, finding.resource) for finding in result.findings}
    promised = []
    for finding in (*review.findings, *review.notices):
        if finding.confirmed or (finding.rule, finding.resource) not in seen:
            promised.append(finding)

    lead = [*stream_summary.lines(migration, proposal.counts), *result.lines]
    if not review.has_work:
        # No plan was shown, but an edit can change the connector's settings and nothing else.
        lead += restart.description(job)
    if proposal.unchanged:
        lead.append("Terraform was not started: the spec, its state and the live stream are as last applied.")
    return Report([*promised, *review.accepted_gaps, *result.findings], lead=lead)


def with_forecast_and_next_step(result: RunResult) -> Report:
    report, forecast = result.combined, result.run.forecast
    report.data |= forecast.data
    if result.run.is_fleet:
        report.closing += forecast.lines
    elif report.exit_code == 0:
        (migration,) = result.run.migrations
        outage, next_step = stream_summary.outage(migration), stream_summary.next_step(migration)
        report.closing = [*forecast.lines, outage, *report.closing, next_step]
    return report
