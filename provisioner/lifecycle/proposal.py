"""Plans a migration with Terraform, and gates the plan."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from provisioner import backoff
from provisioner.cloud import errors
from provisioner.cloud.attempts import Unread
from provisioner.engine import changes as planned
from provisioner.engine import render
from provisioner.engine.changes import Change
from provisioner.engine.driver import TerraformFailed
from provisioner.engine.render import Extras
from provisioner.errors import CannotFinish
from provisioner.gate.revisions import revision_problem
from provisioner.lifecycle import edits, quota, sharing, stored
from provisioner.lifecycle.context import Job, stops
from provisioner.spec import Migration
from provisioner.verify import Stream
from provisioner.watch import backlogs
from pubsub_policies.findings import Finding
from pubsub_policies.judge import judge
from pubsub_policies.losses import accept_losses
from pubsub_policies.names import is_glob, matches
from pubsub_policies.options import Options
from pubsub_policies.plan import parse_plan, read_plan
from pubsub_policies.units import format_count
from pubsub_policies.waivers import apply_waivers

_PASSING_404_SECONDS = 60


@dataclass(frozen=True)
class Request:
    """All that decides a plan, so that it can be made again."""

    # The spec's, or a variation of it.
    migration: Migration
    confirmed: frozenset[str] = frozenset()
    extras: Extras = field(default_factory=Extras)
    # The paths of subscriptions to make again, although the spec has not changed them.
    remake: frozenset[str] = frozenset()
    confirm_all: bool = False


@dataclass(frozen=True)
class Proposal:
    request: Request
    # Terraform's, as JSON. Empty where none was needed.
    plan: dict[str, Any] = field(default_factory=dict)
    changes: list[Change] = field(default_factory=list)
    # Planned deletions of what something else needs, each with the reason. These only leave the state.
    released: dict[str, str] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    # The live stream, where reading it showed that Terraform has nothing to do.
    unchanged: Stream | None = None

    @property
    def migration(self) -> Migration:
        return self.request.migration

    @property
    def blocked(self) -> bool:
        return stops(waived(self.migration, self.findings))

    @property
    def counts(self) -> dict[str, int]:
        return planned.counted(self.changes)


def waived(migration: Migration, findings: list[Finding], report_unused: bool = False) -> list[Finding]:
    return apply_waivers(findings, migration.waivers, report_unused)


def propose(job: Job, request: Request) -> Proposal:
    migration, extras = request.migration, request.extras
    plan = _plan(job, request)
    changes = planned.changes_in(plan)
    if not extras.moves and (moves := _renamed_keys(changes)):
        return propose(job, replace(request, extras=replace(extras, moves=moves)))
    released = sharing.released(job, None if extras.empty else migration, changes)
    effective = _without_deletions(plan, released)
    changes = planned.changes_in(effective)
    return Proposal(request, plan, changes, released, _gate(job, request, effective, changes))


def _plan(job: Job, request: Request) -> dict[str, Any]:
    """A new topic or subscription can answer 404 for a moment, which Terraform takes to mean that it was deleted."""
    addresses = render.addresses(request.migration) if request.remake else {}
    remade = [addresses[path] for path in request.remake]
    for _ in backoff.tries(_PASSING_404_SECONDS, first=1):
        with denials_explained():
            plan = parse_plan(job.workspace.plan(request.migration, request.extras, remade, quota.for_plan(job)))
        if not (missed := _missed(job, plan)):
            return plan
    raise CannotFinish(f"Pub/Sub lists {missed[0]}, but tells Terraform that it is not found. Run this again later.")


def _missed(job: Job, plan: dict[str, Any]) -> list[str]:
    """What Terraform found to be gone, and Pub/Sub lists."""
    drift = planned.changes_in({"resource_changes": plan.get("resource_drift", ())})
    gone = {one.path for one in drift if one.holds_messages and one.action == "delete"}
    return [one.name for one in job.topics_and_subscriptions() if one.name in gone] if gone else []


def _gate(job: Job, request: Request, plan: dict[str, Any], changes: list[Change]) -> list[Finding]:
    confirmed = with_globs(request.confirmed, [one.path for one in changes if one.holds_messages])
    options = Options(
        confirmed=frozenset("*") if request.confirm_all else confirmed, for_spec=True, revision_problem=revision_problem
    )
    findings = judge(read_plan(plan), options)
    if not request.extras.empty:
        named = {(one.resource, one.setting) for one in findings if one.confirm}
        unsafe = edits.unsafe(request.migration, changes, repair=stored.is_same_rendering(job, request.migration))
        findings += accept_losses([one for one in unsafe if (one.resource, one.setting) not in named], confirmed)
    return [_with_backlog(job, one) for one in findings if not (one.confirm and one.resource in request.remake)]


def _with_backlog(job: Job, finding: Finding) -> Finding:
    """For a loss on a subscription, add how much is at stake."""
    seen = job.seen()
    if not finding.confirm or isinstance(seen.subscriptions, Unread) or finding.resource not in seen.subscriptions:
        return finding
    if not (points := backlogs.own_points(seen.counts, seen.subscriptions[finding.resource])):
        return finding
    waiting = format_count(int(points[-1].value), "unacked message")
    return replace(finding, message=f"{finding.message}. It held {waiting} at Monitoring's last reading")


def with_globs(confirmed: frozenset[str], paths: Collection[str]) -> frozenset[str]:
    """The names given to --confirm, and the paths whose ids a pattern among them matches."""
    globs = list(filter(is_glob, confirmed))
    return confirmed | {path for glob in globs for path in paths if path and matches(glob, {path.rpartition("/")[2]})}


def _without_deletions(plan: dict[str, Any], released: Mapping[str, str]) -> dict[str, Any]:
    """The plan as it will be carried out, once those addresses have left the state."""

    def effective(entry: dict[str, Any]) -> dict[str, Any]:
        if entry.get("previous_address", entry["address"]) not in released:
            return entry
        change = entry["change"]
        instead = {"actions": ["create"], "before": None} if "create" in change["actions"] else {"actions": ["forget"]}
        return {**entry, "change": {**change, **instead}}

    return {**plan, "resource_changes": list(map(effective, plan.get("resource_changes", ())))}


def _renamed_keys(changes: list[Change]) -> dict[str, str]:
    """Modules to move, where a subscription keeps its name under another key. Otherwise its backlog would go."""
    in_modules = [one for one in changes if one.holds_messages and one.module]
    created = {one.title: one.module for one in in_modules if one.action == "create"}
    return {one.module: created[one.title] for one in in_modules if one.action == "delete" and one.title in created}


@contextmanager
def denials_explained() -> Iterator[None]:
    try:
        yield
    except TerraformFailed as error:
        raise errors.blocked(str(error)) or error from None
