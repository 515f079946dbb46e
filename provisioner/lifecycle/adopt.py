"""`adopt`: takes over what exists, creates what does not, and discards nothing."""

import json
import shlex
from collections.abc import Iterator
from dataclasses import replace

from provisioner import concurrency
from provisioner.engine import changes as planned
from provisioner.engine.changes import Change, Edit
from provisioner.engine.render import Extras
from provisioner.formats import suggest
from provisioner.formats.urls import masked
from provisioner.lifecycle import (
    edits,
    existing,
    fixed_settings,
    gap_steps,
    left_behind,
    ownership,
    pipeline,
    plan_text,
    previous_owner,
    restart,
    steps,
)
from provisioner.lifecycle.context import Job, RunOptions
from provisioner.lifecycle.from_live import keys as live_keys
from provisioner.lifecycle.pipeline import Command, Review
from provisioner.lifecycle.proposal import PlanRequest, Proposal, propose
from provisioner.report import Report
from provisioner.report.common import printable
from provisioner.spec import LoadedSpecs, settings
from provisioner.stream.throwaway import is_throwaway
from pubsub_policies import paths
from pubsub_policies.findings import Finding
from pubsub_policies.units import format_list

# Grants that were made by hand are the user's to remove, once the connector runs on the new ones.
_RULES_ON_SPARE_GRANTS = ("excess-permission", "excess-role", "project-wide-role")
_MOST_NEIGHBOURS = 20


def run(specs: LoadedSpecs, options: RunOptions) -> Report:
    if options.old_state:
        # A wrong file should stop the run before anything is changed.
        previous_owner.read_state(options.old_state)
    result = pipeline.run(Command(_preflight, _plan, _review, _finish), specs, options)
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
    differing = list(fixed_settings.shorter_retentions(job))
    for change in imported:
        differing += _differing_settings(job, change)

    # These findings name the key to set, so they take the place of the plan's own about the same resources.
    explained = {finding.resource for finding in differing}
    findings = proposal.without_losses_of(explained).findings
    findings += differing
    findings += _foreign(job, imported)
    findings += ownership.taken_over(job, proposal.changes)
    findings += left_behind.forgotten_subscriptions(job, _past_and_present_labels(job, imported))
    findings += fixed_settings.pending(job)

    neighbours = _neighbours(job)
    findings += _likely_duplicates(job, neighbours)

    description = [*steps.describe(job, proposal), *_describe_neighbours(job, neighbours)]
    return Review(
        proposal,
        description,
        findings,
        steps.has_work(job, proposal),
        notices=restart.findings(job, proposal),
        gaps=gap_steps.findings_to_show(job),
    )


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


def _differing_settings(job: Job, change: Change) -> Iterator[Finding]:
    """Find each live setting that the spec would change, unless that only makes the stream safer."""
    if change.type in edits.HARMLESS_TYPES:
        return
    for edit in plan_text.innermost(change.edits):
        # A shorter retention has a finding of its own.
        if edit.is_under("message_retention_duration") or edits.is_safer(edit) or _was_asked_for(job, change, edit):
            continue
        if edit.old is None and settings.is_safe(change.noun, edit.setting):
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
    section = ""
    value = edit.old
    live_topic = job.topics().get(change.path)
    if live_topic:
        section = "topic."
        value = live_keys.value_at(live_keys.of_topic(live_topic), key)
    for wanted in job.migration.subscriptions:
        if wanted.path == change.path:
            section = f"subscriptions.{wanted.key}."
            value = live_keys.value_at(live_keys.of_subscription(job.subscriptions()[wanted.path]), key)
    if value is None:
        return f"To keep it, remove `{section}{key}` from {job.migration.path}"
    shown = masked(json.dumps(value, ensure_ascii=False))
    return f"To keep it, set `{section}{key}` to {shown} in {job.migration.path}"


def _was_asked_for(job: Job, change: Change, edit: Edit) -> bool:
    if change.type == planned.SCHEMA:
        return edit.setting == "definition"
    if edit.setting != "ack_deadline_seconds":
        return False
    return any(wanted.path == change.path and wanted.written.ack_deadline for wanted in job.migration.subscriptions)


def _neighbours(job: Job) -> dict[str, list[str]]:
    """Return, by topic, the subscriptions in any project that are on it and not in the spec."""
    ours = {wanted.path for wanted in job.migration.all_subscriptions}
    ours |= {path for path, live in job.subscriptions().items() if is_throwaway(live)}
    own_topics = [topic.path for topic in job.migration.topics if topic.managed and topic.path in job.topics()]
    attached = concurrency.each(job.project.subscriptions_of, own_topics)
    neighbours = {}
    for topic_path, found in zip(own_topics, attached, strict=True):
        neighbours[topic_path] = sorted(set(found) - ours)
    # We may not be allowed to ask someone else's topic, but this project's own list shows those that matter most.
    borrowed = {topic.path for topic in job.migration.topics if not topic.managed}
    for path, live in job.subscriptions().items():
        if live.topic in borrowed and path not in ours:
            neighbours.setdefault(live.topic, []).append(path)
    return neighbours


def _describe_neighbours(job: Job, neighbours: dict[str, list[str]]) -> list[str]:
    names = []
    for found in neighbours.values():
        names += [path.removeprefix(f"{job.project.path}/subscriptions/") for path in found]
    if not names:
        return []
    listed = printable(format_list(names, _MOST_NEIGHBOURS))
    return [f"Already subscribed, but not in the spec, and so left alone: {listed}"]


def _likely_duplicates(job: Job, neighbours: dict[str, list[str]]) -> Iterator[Finding]:
    """If the spec matches none of a topic's hand-made subscriptions, it probably has their names wrong."""
    listed = job.subscriptions()
    matched_topics = {wanted.topic.path for wanted in job.migration.subscriptions if wanted.path in listed}
    for wanted in job.migration.subscriptions:
        if wanted.topic.path in matched_topics:
            continue
        beside = [path for path in neighbours.get(wanted.topic.path, ()) if path in listed]
        hand_made = [paths.short_id(path) for path in beside if "migration" not in listed[path].labels]
        if not hand_made:
            continue
        message = f"it would be a new, empty subscription beside {format_list(hand_made)}, which the spec does not name"
        init = suggest.shell("provisioner", "init", "NAME", "--from", _all_topics_pattern(job))
        fix = (
            f"To take those over instead, set `name` under subscriptions.{wanted.key}, or write the spec with {init}. "
            f"To add it all the same, pass --confirm {shlex.quote(wanted.stem)}."
        )
        yield Finding("adopt-neighbour", "fail", wanted.path, message, fix, "called", confirm=wanted.stem)


def _all_topics_pattern(job: Job) -> str:
    migration = job.migration
    start = migration.spec.topic.existing or paths.topic(migration.project, migration.topic_name)
    if migration.tables:
        return f"{start}.*"
    return start


def _finish(job: Job, review: Review) -> Report:
    report = steps.apply_and_verify(job, review, only_warn=_RULES_ON_SPARE_GRANTS)
    imported = [change for change in review.proposal.changes if change.imported]
    titles = format_list([change.title for change in imported], 6)
    report.lead.insert(0, f"Took over: {titles or 'nothing'}")
    if any(finding.rule in _RULES_ON_SPARE_GRANTS and finding.status == "warn" for finding in report.findings):
        report.closing.append("The wider grants listed above can now go. `verify` fails until they have.")

    blocks = previous_owner.blocks_for(job.migration, job.options.old_state)
    hand_made = [change.type for change in imported if change.holds_messages and not ownership.labelled_owner(change)]
    if blocks:
        report.data["removed_blocks"] = "\n".join(blocks.values())
        report.closing += previous_owner.lines(blocks)
    elif job.options.old_state:
        report.closing.append(f"{job.options.old_state} holds none of this stream's resources.")
    elif hand_made:
        report.closing += previous_owner.lines_without_state(job.migration, hand_made)
    return report
