"""`provision`: makes the live stream match its spec, and verifies it."""

from dataclasses import replace
from functools import partial

from provisioner import verify
from provisioner.lifecycle import pipeline, saved_plan, steps, stored
from provisioner.lifecycle.context import Job, RunOptions
from provisioner.lifecycle.pipeline import Command, Review
from provisioner.lifecycle.proposal import PlanRequest, Proposal
from provisioner.report import Report
from provisioner.spec import LoadedSpecs


def run(specs: LoadedSpecs, options: RunOptions) -> Report:
    # A file that is missing or wrong should stop the run before any migration is changed.
    for migration in specs.migrations:
        if migration.path in options.plan_files:
            saved_plan.load(migration, options.plan_files[migration.path])
    command = Command(partial(steps.preflight, will_apply=True), plan, _review, steps.apply_and_verify)
    return steps.with_forecast_and_next_step(pipeline.run(command, specs, options))


def plan(job: Job) -> Proposal:
    """Start Terraform, unless the spec, the state and the live stream are all as the last apply left them."""
    if _may_skip_terraform(job):
        stream = job.run.verifier.read(job.cloud, job.migration)
        if not verify.differences(stream, stored.receipt(job)):
            return Proposal(PlanRequest(job.migration), unchanged=stream)
    return steps.plan_the_spec(job)


def _may_skip_terraform(job: Job) -> bool:
    # Checkov needs a plan to judge.
    if job.workspace.must_move or job.options.with_checkov:
        return False
    saved = saved_plan.given_to(job)
    if saved is not None and saved.changes:
        return False
    return stored.is_as_applied(job)


def _review(job: Job, proposal: Proposal) -> Review:
    review = steps.review_the_spec(job, proposal)
    saved = saved_plan.given_to(job)
    if saved is None:
        return review
    return replace(review, findings=[*review.findings, saved_plan.staleness(job, saved, proposal)])
