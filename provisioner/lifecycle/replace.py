"""`replace`: gives subscriptions another ordering or filter, and keeps their backlogs and grants."""

from collections.abc import Iterator
from dataclasses import replace

from provisioner import concurrency
from provisioner.engine.changes import Change
from provisioner.errors import BadInput, CannotFinish, Refused
from provisioner.formats import suggest
from provisioner.lifecycle import (
    applying,
    edits,
    existing,
    fixed_settings,
    gap_steps,
    ownership,
    pipeline,
    recreate,
    restart,
    steps,
)
from provisioner.lifecycle.context import Job, RunOptions
from provisioner.lifecycle.pipeline import Command, Review
from provisioner.lifecycle.proposal import PlanRequest, Proposal, propose
from provisioner.report import Report
from provisioner.spec import LoadedSpecs
from provisioner.spec.migration import WantedSubscription
from provisioner.stream import snapshots
from pubsub_policies.findings import Finding
from pubsub_policies.units import format_list

# Each re-creation mostly waits for its seek to settle.
_AT_ONCE = 64
_JUDGED_AS_RISKS = ("filter", "enable_message_ordering", "retain_acked_messages")


def run(specs: LoadedSpecs, options: RunOptions) -> Report:
    return pipeline.run(Command(_preflight, _plan, _review, _finish), specs, options).combined


def _chosen(job: Job) -> list[WantedSubscription]:
    migration, options = job.migration, job.options
    if options.subscription:
        return list(migration.subscriptions_for(options.subscription, table=options.table))
    if options.table:
        topic = migration.topic_for(options.table)
        return [wanted for wanted in migration.subscriptions if wanted.topic == topic]
    return list(migration.subscriptions)


def _due(job: Job) -> dict[str, WantedSubscription]:
    """Return, by path, the chosen subscriptions that differ from the spec or are halfway through a replace."""
    due = {}
    absent = []
    for wanted in _chosen(job):
        live = job.subscriptions().get(wanted.path)
        if wanted.journal in job.snapshots():
            due[wanted.path] = wanted
        elif live is None:
            absent.append(wanted.name)
        elif fixed_settings.differences(wanted, live):
            due[wanted.path] = wanted

    keys = dict.fromkeys(wanted.key for wanted in due.values())
    if len(keys) > 1:
        raise BadInput(f"Several subscriptions need replacing. Give --subscription one of: {', '.join(keys)}.")
    if absent and not due:
        raise Refused(f"{absent[0]} does not exist. Run {suggest.command('provision', job.migration)} to create it.")
    return due


def _preflight(job: Job) -> list[Finding]:
    findings = steps.check_access_and_state(job, will_apply=True)
    if steps.cannot_go_on(job, findings):
        return findings
    due = _due(job)
    findings += ownership.namesakes(job)
    if not due:
        return findings + gap_steps.unfinished_replaces(job)

    # Another subscription's unfinished replace must not stop this one's, or neither could ever finish.
    for finding in gap_steps.unfinished_replaces(job):
        if finding.status == "fail" and finding.resource not in due:
            findings.append(replace(finding, status="warn"))
    findings += fixed_settings.on_other_topics(job)
    findings += fixed_settings.shorter_retentions(job)
    for wanted in due.values():
        findings += _risks(job, wanted)
    return findings


def _risks(job: Job, wanted: WantedSubscription) -> Iterator[Finding]:
    journal = job.snapshots().get(wanted.journal)
    if journal is None:
        live = job.subscriptions()[wanted.path]
        old_filter = recreate.digest(live.filter)
        was_ordered = live.enable_message_ordering
        if live.retain_acked_messages:
            message = "it retains acked messages, and those are not carried over"
            yield Finding("backlog-loss", "fail", wanted.path, message, confirm=wanted.path)
    elif "step" in journal.labels and journal.topic == wanted.topic.path:
        old_filter = journal.labels.get("filter", "")
        was_ordered = journal.labels.get("ordered") == "true"
    else:
        message = f"the snapshot {journal.name} is in the way: it is not a journal of this subscription's replace"
        yield Finding("unfinished-replace", "fail", wanted.path, message, "Delete that snapshot by hand.")
        return

    if old_filter != recreate.digest(wanted.filter):
        message = "a new filter can drop part of the backlog: what it does not match is acked unseen"
        yield Finding("backlog-loss", "fail", wanted.path, message, confirm=wanted.path)
    if wanted.ordering and not was_ordered:
        message = "Google does not promise the order of a backlog that comes from an unordered subscription"
        fix = "Changes published from now on are in order. If the older ones must be too, reload those tables."
        yield Finding("carried-order", "warn", wanted.path, message, fix)


def _plan(job: Job) -> Proposal:
    due = _due(job)
    if not due:
        return Proposal(PlanRequest(job.migration))
    return propose(job, PlanRequest(fixed_settings.as_it_stands(job, but=due)))


def _review(job: Job, proposal: Proposal) -> Review:
    due = _due(job)
    if not due:
        return Review(proposal, [], [], has_work=False)

    # Terraform's plan would delete these backlogs, but `replace` carries them over.
    findings = proposal.without_losses_of(due).findings
    for change in proposal.changes:
        if change.path in due:
            findings += _other_edits(job, due[change.path], change)
    findings += existing.unmanaged(job, proposal.changes)
    findings += ownership.taken_over(job, proposal.changes)
    findings += fixed_settings.pending(job, but=due)

    description = [
        *steps.describe(job, proposal),
        f"The backlog and grants of {_names(due)} are kept.",
        "Stop the consumers first: what they ack from now on is delivered again.",
    ]
    return Review(
        proposal,
        description,
        findings,
        has_work=True,
        notices=restart.findings(job, proposal),
        gaps=gap_steps.findings_to_show(job),
    )


def _other_edits(job: Job, wanted: WantedSubscription, change: Change) -> Iterator[Finding]:
    """The backlog is carried over, so the subscription's other edits are judged as if they were made in place."""
    journal = job.snapshots().get(wanted.journal)
    agreed = recreate.agreed(wanted)["delivery"]
    if journal is not None and journal.labels.get("delivery", agreed) == agreed:
        # The user consented to these edits when the replace began.
        return
    yield from edits.edited(change, [edit for edit in change.edits if not edit.is_under(*_JUDGED_AS_RISKS)])


def _finish(job: Job, review: Review) -> Report:
    if not review.has_work:
        return Report(review.findings, lead=["Nothing to replace: no live ordering or filter differs from the spec's."])
    due = _due(job)
    with steps.keeping_labels_current(job, review):
        _recreate_and_apply(job, review.proposal, due)
    report = steps.verify(job, review)
    report.closing.append(f"Replaced {_names(due)}, with the backlog and grants. Start the consumers again.")
    return report


def _recreate_and_apply(job: Job, approved: Proposal, due: dict[str, WantedSubscription]) -> None:
    def recreate_one(wanted: WantedSubscription) -> None:
        seek_time = recreate.recreate(job.cloud, approved.migration, wanted, job.snapshots().get(wanted.journal))
        if seek_time is not None:
            gap_steps.remember_seek(job, wanted.path, seek_time)

    concurrency.each(recreate_one, due.values(), _AT_ONCE)

    # Terraform finds the new subscriptions in place, and adds their push, export or dead-letter settings.
    rest = propose(job, approved.request)
    deletes_again = any(change.deletes and change.path in due for change in rest.changes)
    if deletes_again or not rest.without_losses_of(due).passes_like(approved):
        raise CannotFinish("The project changed during the replace, which is unfinished. Run this again.")
    applying.apply(job, rest)
    concurrency.each(lambda wanted: snapshots.delete(job.cloud, wanted.journal), due.values())


def _names(due: dict[str, WantedSubscription]) -> str:
    return format_list([wanted.name for wanted in due.values()])
