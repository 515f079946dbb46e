"""`adopt`: takes over what exists, creates what does not, and discards nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from provisioner.engine import changes as planned
from provisioner.engine.changes import Change, Edit
from provisioner.engine.render import Extras
from provisioner.lifecycle import (
    edits,
    existing,
    fixed_settings,
    gap_steps,
    left_behind,
    ownership,
    pipeline,
    plan_text,
    steps,
)
from provisioner.lifecycle.context import Job, RunOptions
from provisioner.lifecycle.pipeline import Command, Review
from provisioner.lifecycle.proposal import PlanRequest, Proposal, propose
from provisioner.report import Report
from provisioner.spec import Migration, settings
from pubsub_policies.findings import Finding
from pubsub_policies.units import format_list

# Grants that were made by hand are the user's to remove, once the connector runs on the new ones.
_RULES_ON_SPARE_GRANTS = ("excess-permission", "excess-role", "project-wide-role")


def run(migrations: Sequence[Migration], options: RunOptions) -> Report:
    result = pipeline.run(Command(_preflight, _plan, _review, _finish), migrations, options)
    return steps.with_forecast_and_next_step(result)


def _preflight(job: Job) -> list[Finding]:
    findings = steps.check_access_and_state(job, will_apply=True)
    if steps.cannot_go_on(job, findings):
        return findings
    # The migration's own name, given to --confirm, says that the stream is this spec's now.
    findings += [replace(finding, confirm=job.migration.name) for finding in ownership.namesakes(job)]
    return [*findings, *gap_steps.unfinished_replaces(job), *fixed_settings.on_other_topics(job)]


def _plan(job: Job) -> Proposal:
    request = PlanRequest(fixed_settings.as_it_stands(job))
    proposal = propose(job, request)
    imports = {found.change.address: found.id for found in existing.outside_the_state(job, proposal.changes)}
    if not imports:
        return proposal
    return propose(job, replace(request, extras=Extras(imports, proposal.request.extras.moves)))


def _review(job: Job, proposal: Proposal) -> Review:
    imported = [change for change in proposal.changes if change.imported]
    lost_settings = list(fixed_settings.shorter_retentions(job))
    for change in imported:
        lost_settings += _lost_settings(job, change)

    # These findings name the key to set, so they take the place of the plan's own about the same resources.
    explained = {finding.resource for finding in lost_settings}
    findings = [finding for finding in proposal.findings if not (finding.confirm and finding.resource in explained)]
    findings += lost_settings
    findings += _foreign(job, imported)
    findings += ownership.taken_over(job, proposal.changes)
    findings += left_behind.forgotten_subscriptions(job, _past_and_present_labels(job, imported))
    findings += fixed_settings.pending(job)

    description = steps.describe(job, proposal)
    return Review(proposal, description, findings, steps.has_work(job, proposal), gaps=gap_steps.findings_to_show(job))


def _past_and_present_labels(job: Job, imported: list[Change]) -> set[str]:
    """A stream whose spec was renamed still has the old name in its labels."""
    labels = {job.label}
    for change in imported:
        if change.type == planned.TOPIC:
            labels.add(ownership.labelled_owner(change) or job.label)
    return labels


def _foreign(job: Job, imported: list[Change]) -> Iterator[Finding]:
    """Find what another migration made. It can be claimed with --confirm only if that migration's spec is gone."""
    for change in imported:
        if change.type == planned.ACCOUNT:
            owner = ownership.owner_of_account(job, change.before.get("display_name") or "")
        else:
            owner = ownership.labelled_owner(change)
        if owner in (None, job.label):
            continue
        fix = existing.fix_for_foreign(job, change, owner)
        finding = Finding("unmanaged", "fail", change.path, f"it belongs to migration {owner}", fix)
        if owner not in ownership.specs_beside(job):
            finding = replace(finding, confirm=job.migration.name)
        yield finding


def _lost_settings(job: Job, change: Change) -> Iterator[Finding]:
    """Find each live setting that the spec would remove or change, unless that only makes the stream safer."""
    if change.type in edits.HARMLESS_TYPES:
        return
    for edit in plan_text.innermost([edit for edit in change.edits if edit.old is not None]):
        # A shorter retention has a finding of its own.
        if edit.is_under("message_retention_duration") or edits.is_safer(edit) or _was_asked_for(job, change, edit):
            continue
        verb = "remove"
        if edit.new is not None:
            verb = f"change to {plan_text.value_text(edit.new)}"
        message = f"its {edit.setting} is {plan_text.value_text(edit.old)}, which the spec would {verb}"
        fix = f"{_how_to_keep(job, change, edit)}. To give it up, change it by hand first."
        yield Finding("adopt-setting", "fail", change.path, message, fix, setting=edit.setting)


def _how_to_keep(job: Job, change: Change, edit: Edit) -> str:
    key = settings.key_for(change.noun, edit.setting)
    if key is None:
        return "A spec has no key for it"
    return f"To keep it, set its `{key}` in {job.migration.path}"


def _was_asked_for(job: Job, change: Change, edit: Edit) -> bool:
    if change.type == planned.SCHEMA:
        return edit.setting == "definition"
    if edit.setting != "ack_deadline_seconds":
        return False
    return any(wanted.path == change.path and wanted.written.ack_deadline for wanted in job.migration.subscriptions)


def _finish(job: Job, review: Review) -> Report:
    report = steps.apply_and_verify(job, review)
    titles = [change.title for change in review.proposal.changes if change.imported]
    report.lead.insert(0, f"Took over: {format_list(titles, 6) or 'nothing'}")

    has_spare_grants = False
    for index, finding in enumerate(report.findings):
        if finding.rule in _RULES_ON_SPARE_GRANTS and finding.status == "fail":
            report.findings[index] = replace(finding, status="warn")
            has_spare_grants = True
    if has_spare_grants:
        report.closing.append("The wider grants listed above can now go. `verify` fails until they have.")
    return report
