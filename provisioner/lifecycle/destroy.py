"""`destroy`: removes all that a migration made, and nothing else."""

from collections.abc import Iterator
from dataclasses import replace

from google.api_core import exceptions

from provisioner import concurrency, source
from provisioner.engine import changes as planned
from provisioner.engine.render import Extras
from provisioner.formats import suggest
from provisioner.lifecycle import applying, left_behind, ownership, pipeline, steps, stored
from provisioner.lifecycle.context import Job, RunOptions
from provisioner.lifecycle.pipeline import Command, Review
from provisioner.lifecycle.proposal import PlanRequest, Proposal, propose
from provisioner.report import Report
from provisioner.report.common import printable
from provisioner.spec import LoadedSpecs
from provisioner.stream import snapshots
from provisioner.watch import journals
from pubsub_policies.findings import Finding
from pubsub_policies.paths import kind_of, short_id
from pubsub_policies.units import format_list


def run(specs: LoadedSpecs, options: RunOptions) -> Report:
    return pipeline.run(Command(_preflight, _plan, _review, _finish), specs, options).combined


def _preflight(job: Job) -> list[Finding]:
    return [*left_behind.moved_state(job), *ownership.namesakes(job)]


def _plan(job: Job) -> Proposal:
    return propose(job, PlanRequest(job.migration, Extras(empty=True)))


def _review(job: Job, proposal: Proposal) -> Review:
    description = steps.describe_changes(job, proposal)
    if names := [printable(short_id(path)) for path in _snapshots(job)]:
        description.append(f"  - snapshots: {format_list(names)}")
    if not applying.is_needed(job, proposal):
        findings = [*left_behind.on_this_machine(job), *_outside_the_state(job)]
        return Review(proposal, description, findings, has_work=False)
    findings = [*_losses(job, proposal), *ownership.taken_over(job, proposal.changes), *_other_readers(job, proposal)]
    return Review(proposal, description, findings, has_work=True)


def _losses(job: Job, proposal: Proposal) -> Iterator[Finding]:
    """Return the plan's findings, with losses that the migration's name accepts all at once."""
    name = job.migration.name
    findings = [finding for finding in proposal.findings if finding.rule != "access-removed"]
    if not any(finding.confirm for finding in findings):
        findings.append(
            Finding("topic-loss", "fail", name, "what is left of the stream would be deleted", confirm=name)
        )

    is_the_specs_stream = _is_the_specs_stream(job)
    fix = f"To accept the loss, pass --confirm {name} (in make, CONFIRM={name})."
    for finding in findings:
        if finding.confirm and is_the_specs_stream:
            yield replace(finding, confirm=name, fix=fix)
        else:
            yield finding


def _is_the_specs_stream(job: Job) -> bool:
    """If the state has no topic in common with the spec, the user may have another stream in mind."""
    in_state = stored.ids(job, planned.TOPIC)
    return not in_state or any(topic.path in in_state for topic in (*job.migration.topics, *job.migration.all_topics))


def _outside_the_state(job: Job) -> Iterator[Finding]:
    listed = job.topics_and_subscriptions()
    for path in ownership.anchors(job.migration):
        live = listed.get(path)
        if live is not None and live.labels.get("migration", job.label) == job.label:
            message = f"the {kind_of(path)} exists, but not in this migration's state"
            fix = f"To destroy it, first run {suggest.command('adopt', job.migration)}."
            yield Finding("unmanaged", "fail", path, message, fix)


def _other_readers(job: Job, proposal: Proposal) -> Iterator[Finding]:
    """Other people's subscriptions may be in any project, so each topic is asked for its own."""

    def subscriptions_of(topic: str) -> tuple[str, ...]:
        try:
            return job.project.subscriptions_of(topic)
        except exceptions.NotFound:
            return ()

    ours = {change.path for change in proposal.changes}
    topics = [change.path for change in proposal.changes if change.type == planned.TOPIC]
    message = "this subscription is not in the spec, and gets no more changes once the topic is gone"
    for attached in concurrency.each(subscriptions_of, topics):
        for path in attached:
            if path not in ours:
                yield Finding("orphaned", "warn", path, message, "Tell its owner first.")


def _snapshots(job: Job) -> list[str]:
    """Snapshots hold row data for up to a week, and a journal among them would stop the next `provision`."""
    live = job.snapshots()
    ours = {journal.name for journal in journals.of(job.migration, live)}
    ours |= {path for path, snapshot in live.items() if snapshot.labels.get("migration") == job.label}
    return sorted(ours)


def _finish(job: Job, review: Review) -> Report:
    migration, proposal = job.migration, review.proposal
    if not review.has_work:
        stored.forget(job)
        lead = [f"The state of {migration.title} in {migration.project} is empty: nothing to destroy."]
        return Report(review.findings, lead=lead, closing=source.cleanup_lines(migration))

    applying.apply(job, proposal)
    concurrency.each(lambda path: snapshots.delete(job.cloud, path), _snapshots(job))
    stored.forget(job)
    lead = [f"Destroyed {migration.title} in project {migration.project}: {proposal.counts['destroy']} removed"]
    lead += [f"  {reason}" for reason in proposal.reasons_to_keep]
    # A slot that nobody reads keeps the database's log until its disk is full.
    return Report(review.findings, lead=lead, closing=source.cleanup_lines(migration))
