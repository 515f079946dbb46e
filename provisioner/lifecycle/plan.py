"""`plan`: shows what `provision` would do, and changes nothing."""

from functools import partial

from provisioner.cost.brief import cost_change
from provisioner.lifecycle import pipeline, saved_plan, steps, stored
from provisioner.lifecycle.context import Job, RunOptions
from provisioner.lifecycle.pipeline import Command, Review
from provisioner.report import Report
from provisioner.spec import LoadedSpecs


def run(specs: LoadedSpecs, options: RunOptions) -> Report:
    for file in options.plan_files.values():
        saved_plan.refuse_to_overwrite(file)
    preflight = partial(steps.preflight, will_apply=False)
    command = Command(preflight, steps.plan_the_spec, steps.review_the_spec, _save_and_report, changes_streams=False)
    result = pipeline.run(command, specs, options)

    report = result.combined
    if result.run.is_fleet:
        # A reviewer wants every change in cost first, and then the plans.
        costs, plans = [], []
        for own_report in result.reports:
            costs += own_report.lead[:1]
            plans += own_report.lead[1:]
        report.lead = costs + plans
    report.closing += result.run.forecast.lines
    return report


def _save_and_report(job: Job, review: Review) -> Report:
    file = job.options.plan_files.get(job.migration.path)
    if file:
        saved_plan.save(job, review.proposal, file)
    cost = cost_change(stored.last_cost(job), job.migration)
    return Report(review.all_findings, lead=[cost, *review.description], data={"cost_change": cost})
