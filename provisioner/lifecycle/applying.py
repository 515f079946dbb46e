"""Carries out a proposal that has passed its review and has consent."""

import re
from contextlib import suppress

from provisioner import backoff, concurrency, progress
from provisioner.cloud import errors, services
from provisioner.engine import changes as planned
from provisioner.engine.changes import Change
from provisioner.engine.driver import Event, TerraformFailed
from provisioner.errors import CannotFinish, ProvisionerError
from provisioner.lifecycle import quota, sharing, stored
from provisioner.lifecycle.context import Job
from provisioner.lifecycle.proposal import Proposal, denials_explained, propose
from provisioner.spec.grants import needs_service_agent
from pubsub_policies import paths
from pubsub_policies.units import format_list

# Google answers like this until a new grant, account or API has propagated, and while a quota is used up.
_NOT_YET = re.compile(
    r"Error 4(03|29)|does not exist|not have permission|[Pp]ermission.*denied|service account.*permission"
)


def is_needed(job: Job, proposal: Proposal) -> bool:
    return bool(proposal.changes or proposal.released or job.workspace.must_move)


def apply(job: Job, proposal: Proposal) -> None:
    if not is_needed(job, proposal):
        return
    _enable_apis(job, proposal)
    agent_problem = _create_service_agent(job, proposal)
    # The probe needs nothing that the apply makes, so the two can wait side by side.
    probe = concurrency.start(lambda: _probe_ahead(job, proposal))
    try:
        _change_state(job, proposal, agent_problem)
    except ProvisionerError:
        # The probe removes its test copy as it ends, so it must be allowed to end.
        probe.exception()
        raise
    finally:
        job.cloud.expect(_new_paths(proposal), new=True)


def _enable_apis(job: Job, proposal: Proposal) -> None:
    """Terraform would turn the APIs on too, but it does not wait for them to work."""
    cloud = job.cloud
    apis = [change.name for change in proposal.changes if change.creates and change.type == planned.API]
    if not apis:
        return
    disabled = sorted(services.disabled_apis(cloud, cloud.project, apis))
    if disabled:
        progress.say(f"Turning on {', '.join(disabled)}")
        path = f"v1/{paths.project(cloud.project)}/services:batchEnable"
        cloud.rest("POST", "serviceusage", path, {"serviceIds": disabled})
        services.wait_for_apis(cloud, disabled, job.options.wait)


def _create_service_agent(job: Job, proposal: Proposal) -> str | None:
    """Terraform cannot grant a role to Pub/Sub's service agent until it exists. Return why it could not be made."""
    adds_grants = any(change.creates and change.is_grant for change in proposal.changes)
    if adds_grants and needs_service_agent(proposal.migration):
        return services.create_service_agent(job.cloud)
    return None


def _probe_ahead(job: Job, proposal: Proposal) -> None:
    if proposal.changes and not proposal.request.extras.empty:
        job.run.verifier.probe_ahead(job.cloud, proposal.migration)


def _new_paths(proposal: Proposal) -> list[str]:
    created = [change for change in proposal.changes if change.holds_messages and change.creates]
    return [paths.resource(proposal.migration.project, change.noun, change.name) for change in created]


def _change_state(job: Job, approved: Proposal, agent_problem: str | None) -> None:
    workspace = job.workspace
    current = approved
    if workspace.must_move:
        workspace.move_state()
        current = _plan_again(job, approved, may_release=True)
    stored.begin(job, approved.migration)
    sharing.label_old_keys(job, approved.changes)

    doomed = [change for change in approved.changes if change.holds_messages and change.deletes]
    try:
        if approved.released:
            workspace.release(approved.released)
        if doomed:
            workspace.set_guard([change.address_in_state for change in doomed], "DELETE")
        if doomed or approved.released:
            current = _plan_again(job, approved)
        _apply_patiently(job, approved, current, agent_problem)
    except ProvisionerError:
        if doomed:
            # The apply may have moved them to their new addresses. If this fails too, the next run restores the guard.
            addresses = [change.address for change in doomed] + [change.address_in_state for change in doomed]
            with suppress(ProvisionerError):
                workspace.set_guard(addresses, "PREVENT")
        raise


def restore_guards(job: Job, proposal: Proposal) -> None:
    """Restore any deletion guard that a killed run left lifted. This is for a proposal that will not be applied."""
    lifted = []
    for change in proposal.changes:
        if change.holds_messages and not change.imported and change.before.get("deletion_policy") == "DELETE":
            lifted.append(change.address_in_state)
    if lifted:
        job.workspace.set_guard(lifted, "PREVENT")


def _apply_patiently(job: Job, approved: Proposal, current: Proposal, agent_problem: str | None) -> None:
    """Apply, and try again for as long as Google's refusals may only mean that it has yet to catch up."""
    new = [change for change in approved.changes if change.action == "create"]
    may_be_propagating = any(change.is_grant or change.type == planned.API for change in new)
    for attempt, seconds_left in enumerate(backoff.tries(job.options.wait, first=2, longest=20)):
        if attempt > 0:
            current = _plan_again(job, approved)
        try:
            with denials_explained(), progress.Meter() as meter:
                parallelism = quota.for_apply(job, len(current.changes))
                watcher = _ApplyWatcher(job, meter, current.changes)
                job.workspace.apply(watcher, parallelism, approved.request.extras.empty)
            return
        except errors.ApiDisabled:
            # Google's servers learn of a newly enabled API one by one.
            if not (seconds_left and approved.migration.spec.enable_apis):
                raise
        except TerraformFailed as error:
            if agent_problem and "@gcp-sa-pubsub" in str(error) and "does not exist" in str(error):
                raise CannotFinish(f"{error}\n{agent_problem}") from error
            if not (seconds_left and may_be_propagating and _NOT_YET.search(str(error))):
                raise CannotFinish(f"{error}\nWhat was done is in the state. Run this again to go on.") from error
        progress.say("Google refused a step, as it can until a new grant has spread or a quota has refilled.")
        progress.say(f"Trying for {seconds_left:.0f} s more")


def _plan_again(job: Job, approved: Proposal, may_release: bool = False) -> Proposal:
    """Make a fresh plan, and refuse it if it goes beyond what was approved.

    `may_release` says that the approved plan's released resources are still in the state.
    """
    fresh = propose(job, approved.request)
    approved_changes = {change.address: change for change in approved.changes}
    beyond = []
    for change in fresh.changes:
        if not _is_within(change, approved_changes.get(change.address)):
            beyond.append(change.title)
    releases = set(fresh.released)
    if may_release:
        releases -= set(approved.released)
    if beyond or releases or not fresh.passes_like(approved):
        what = format_list(beyond) or "the plan no longer passes"
        raise CannotFinish(f"The project changed since the plan was made ({what}). Run this again to see a new plan.")
    return fresh


def _is_within(change: Change, approved: Change | None) -> bool:
    if approved is None:
        return False
    # An earlier attempt may have done the first half of a replacement.
    if approved.action == "replace" and change.action == "create":
        return True
    if change.action != approved.action:
        return False
    if change.action == "update":
        return {edit.setting for edit in change.edits} <= {edit.setting for edit in approved.edits}
    return True


class _ApplyWatcher:
    """Shows progress through an apply, most of which is the provider waiting for IAM, and counts its calls."""

    def __init__(self, job: Job, meter: progress.Meter, changes: list[Change]) -> None:
        self._job = job
        self._meter = meter
        self._changes = {change.address: change for change in changes if change.action != "no-op"}
        self._steps = sum(planned.counted(changes).values())
        self._done = 0
        self._busy: dict[str, str] = {}

    def __call__(self, events: list[Event]) -> None:
        for event in events:
            address = event.get("hook", {}).get("resource", {}).get("addr")
            change = self._changes.get(address)
            if change is None:
                continue
            if event["type"] == "apply_start":
                self._busy[address] = "grants" if change.is_grant else change.title
            elif event["type"] == "apply_complete":
                self._busy.pop(address, None)
                self._done += 1
                quota.count_change(self._job, change)

        line = f"Applying: {self._done} of {self._steps} done"
        if self._busy:
            line += f", waiting for {format_list(list(dict.fromkeys(self._busy.values())))}"
        self._meter.show(line)
