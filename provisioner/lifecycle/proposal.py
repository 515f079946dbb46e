"""Plans a migration with Terraform, and runs the rules on the plan."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from provisioner import backoff
from provisioner.cloud import errors
from provisioner.engine import changes as planned
from provisioner.engine import render
from provisioner.engine.changes import Change
from provisioner.engine.driver import TerraformFailed
from provisioner.engine.render import Extras
from provisioner.errors import CannotFinish
from provisioner.formats import suggest
from provisioner.gate.revisions import revision_problem
from provisioner.lifecycle import edits, gap_steps, quota, sharing, stored
from provisioner.lifecycle.context import Job, stops
from provisioner.spec import Migration
from provisioner.verify import LiveStream
from pubsub_policies.findings import Finding
from pubsub_policies.judge import run_rules
from pubsub_policies.options import RuleOptions
from pubsub_policies.plan import parse_plan, read_plan
from pubsub_policies.units import format_count
from pubsub_policies.waivers import apply_waivers

_PASSING_404_SECONDS = 60


@dataclass(frozen=True)
class PlanRequest:
    """Holds all that decides a plan, so that it can be made again."""

    # This is the spec's migration, or a variation of it.
    migration: Migration
    extras: Extras = field(default_factory=Extras)
    # The subscriptions at these paths are re-created, although the spec has not changed them.
    recreate: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Proposal:
    request: PlanRequest
    # Terraform's JSON plan is empty where Terraform was not started.
    plan: dict[str, Any] = field(default_factory=dict)
    changes: list[Change] = field(default_factory=list)
    # Something else needs the resources at these addresses, for the reason given, so they only leave the state.
    released: dict[str, str] = field(default_factory=dict)
    # --confirm has not yet been applied to these findings.
    findings: list[Finding] = field(default_factory=list)
    # The live stream is kept here if reading it showed that Terraform has nothing to do.
    unchanged: LiveStream | None = None

    @property
    def migration(self) -> Migration:
        return self.request.migration

    @property
    def counts(self) -> dict[str, int]:
        return planned.counted(self.changes)

    @property
    def reasons_to_keep(self) -> list[str]:
        return list(dict.fromkeys(self.released.values()))

    def without_losses_of(self, resources: Collection[str]) -> "Proposal":
        """Return a copy without the losses on these paths, for a command that judges those resources itself."""
        kept = []
        for finding in self.findings:
            if not finding.confirm or finding.resource not in resources:
                kept.append(finding)
        return replace(self, findings=kept)

    def passes_like(self, approved: "Proposal") -> bool:
        """Return whether this plan passes the rules, with no loss but those that the approved plan had."""
        accepted = {_loss(finding) for finding in approved.findings if finding.confirm}
        new = [finding for finding in self.findings if _loss(finding) not in accepted]
        return not stops(waived(self.migration, new))


def _loss(finding: Finding) -> tuple[str, str, str]:
    return finding.rule, finding.resource, finding.setting


def waived(migration: Migration, findings: list[Finding], report_unused: bool = False) -> list[Finding]:
    return apply_waivers(findings, migration.waivers, report_unused)


def propose(job: Job, request: PlanRequest) -> Proposal:
    plan = _run_terraform(job, request)
    changes = planned.changes_in(plan)
    moves = _renamed_keys(changes)
    if moves and not request.extras.moves:
        return propose(job, replace(request, extras=replace(request.extras, moves=moves)))

    survivor = None if request.extras.empty else request.migration
    released = sharing.released(job, survivor, changes)
    effective = plan
    if released:
        effective = _without_deletions(plan, released)
        changes = planned.changes_in(effective)
    return Proposal(request, plan, changes, released, _judge(job, request, effective, changes))


def _run_terraform(job: Job, request: PlanRequest) -> dict[str, Any]:
    """A new topic or subscription can answer 404 for a moment, which Terraform takes to mean that it was deleted."""
    to_replace = []
    if request.recreate:
        addresses = render.addresses(request.migration)
        to_replace = [addresses[path] for path in request.recreate]

    for _ in backoff.tries(_PASSING_404_SECONDS, first=1):
        with denials_explained():
            plan = parse_plan(job.workspace.plan(request.migration, request.extras, to_replace, quota.for_plan(job)))
        quota.count_plan(job, plan)
        missed = _wrongly_missed(job, plan)
        if not missed:
            return plan
    raise CannotFinish(f"Pub/Sub lists {missed[0]}, but tells Terraform that it is not found. Run this again later.")


def _wrongly_missed(job: Job, plan: dict[str, Any]) -> list[str]:
    """Return what Terraform found to be gone, although Pub/Sub lists it."""
    drift = planned.changes_in({"resource_changes": plan.get("resource_drift", ())})
    gone = {change.path for change in drift if change.holds_messages and change.action == "delete"}
    if not gone:
        return []
    return [live.name for live in job.fresh_topics_and_subscriptions() if live.name in gone]


def _judge(job: Job, request: PlanRequest, plan: dict[str, Any], changes: list[Change]) -> list[Finding]:
    findings = run_rules(read_plan(plan), RuleOptions(for_spec=True, revision_problem=revision_problem))
    if not request.extras.empty:
        reported = {(finding.resource, finding.setting) for finding in findings if finding.confirm}
        is_repair = stored.is_same_rendering(job, request.migration)
        for finding in edits.unsafe(request.migration, changes, repair=is_repair):
            if (finding.resource, finding.setting) not in reported:
                findings.append(finding)

    judged = []
    for finding in findings:
        if not finding.confirm:
            judged.append(finding)
        # A detached subscription has already lost its backlog, so re-creating it loses nothing more.
        elif finding.resource not in request.recreate:
            judged.append(_with_size_of_backlog(job, _with_whole_command(job, finding)))
    return judged


def _with_whole_command(job: Job, loss: Finding) -> Finding:
    """A rule knows no migration, so the `replace` that it suggests could not be run as printed."""
    for wanted in job.migration.subscriptions:
        if wanted.path == loss.resource:
            command = suggest.command("replace", job.migration, "--subscription", wanted.key)
            return replace(loss, fix=loss.fix.replace("`provisioner replace`", command))
    return loss


def _with_size_of_backlog(job: Job, loss: Finding) -> Finding:
    count = gap_steps.unacked_count(job, loss.resource)
    if count is None:
        return loss
    waiting = format_count(count, "unacked message")
    return replace(loss, message=f"{loss.message}. It held {waiting} at Monitoring's last reading")


def _without_deletions(plan: dict[str, Any], released: Mapping[str, str]) -> dict[str, Any]:
    """Return the plan as it will be carried out, once the released addresses have left the state."""
    entries = []
    for entry in plan["resource_changes"]:
        change = entry["change"]
        if entry.get("previous_address", entry["address"]) in released:
            if "create" in change["actions"]:
                change = {**change, "actions": ["create"], "before": None}
            else:
                change = {**change, "actions": ["forget"]}
        entries.append({**entry, "change": change})
    return {**plan, "resource_changes": entries}


def _renamed_keys(changes: list[Change]) -> dict[str, str]:
    """Return the modules to move, where a subscription keeps its name under another key. That saves its backlog."""
    in_modules = [change for change in changes if change.holds_messages and change.module]
    new_modules = {change.title: change.module for change in in_modules if change.action == "create"}
    moves = {}
    for change in in_modules:
        if change.action == "delete" and change.title in new_modules:
            moves[change.module] = new_modules[change.title]
    return moves


@contextmanager
def denials_explained() -> Iterator[None]:
    """Replace Terraform's error with our own where it shows a disabled API or a denial that we can explain."""
    try:
        yield
    except TerraformFailed as error:
        raise errors.blocked(str(error)) or error from None
