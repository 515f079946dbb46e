"""Saved plans: what `plan --out` writes, and what `provision --plan` holds a run to.

The saved file is Terraform's JSON plan. The run plans again and goes on only if the new plan does exactly the same.
Unlike Terraform's own check of a saved plan, this also notices a change that was made outside Terraform.
With --digest, the file holds only a digest of each change, so it can be uploaded even if the plan holds a secret.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from provisioner.engine import record
from provisioner.engine.changes import changes_in
from provisioner.errors import BadInput
from provisioner.formats import suggest
from provisioner.formats.files import UnreadableFile, read_capped, write_private
from provisioner.lifecycle.context import Job
from provisioner.lifecycle.proposal import Proposal
from provisioner.spec import Migration
from pubsub_policies.findings import Finding
from pubsub_policies.plan import MAX_BYTES, NotAPlan, parse_plan

# An etag changes with anyone's grant on the resource, and the effective labels change with our own labels.
_UNRELATED = {"etag": None, "effective_labels": None}
_DIGESTS = "provisioner_changes"
_START_OF_DIGESTS = f'{{"{_DIGESTS}":'.encode()


@dataclass(frozen=True)
class SavedPlan:
    # Each address that the plan changes has a digest of its change.
    changes: dict[str, str]
    # This is the digest of the Terraform root that the plan was made from.
    rendering: object


def files(migrations: Sequence[Migration], path: Path | None, several: bool) -> dict[Path, Path]:
    """Return each spec's saved plan: the file itself for one migration, and NAME.json in that folder for several."""
    if path is None:
        return {}
    if not several:
        return {migration.path: path for migration in migrations}
    # The plan of dev/shop is dev--shop.json, so that all the plans are in one folder.
    found = {migration.path: path / f"{migration.title.replace('/', '--')}.json" for migration in migrations}
    if len(set(found.values())) < len(found):
        raise BadInput(f"Two of these migrations have one name, so their plans cannot share {path}. Run them apart.")
    return found


def refuse_to_overwrite(path: Path) -> None:
    """Only an earlier plan may be replaced, never a spec, a schema, a state or any other file."""
    if path.is_dir():
        raise BadInput(f"{path} is a folder. For one migration, give --out a file.")
    if not path.is_file() or path.stat().st_size == 0:
        return
    try:
        _read(path)
    except (NotAPlan, ValueError) as error:
        problem = f"{path} exists and is not a saved plan, so it was left alone."
        raise BadInput(f"{problem} Give --out another name.") from error


def _read(path: Path) -> dict[str, Any]:
    content = read_capped(path, MAX_BYTES)
    if content.startswith(_START_OF_DIGESTS):
        return dict(json.loads(content))
    return parse_plan(content)


def _origin(migration: Migration) -> dict[str, str]:
    return {"migration": migration.name, "project": migration.project, "target": migration.target}


def save(job: Job, proposal: Proposal, path: Path) -> None:
    ours = {"provisioner": _origin(job.migration), "provisioner_rendering": job.workspace.rendering(job.migration)}
    path.parent.mkdir(parents=True, exist_ok=True)
    content = proposal.plan
    if job.options.save_digests:
        content = {_DIGESTS: _digests(proposal.plan)}
    write_private(path, json.dumps(content | ours).encode())


def load(migration: Migration, path: Path) -> SavedPlan:
    fix = f"Make it with {suggest.command('plan', migration, '--out', str(path))}."
    try:
        plan = _read(path)
        changes = dict(plan[_DIGESTS]) if _DIGESTS in plan else _digests(plan)
    except UnreadableFile as error:
        raise BadInput(f"{error} {fix}") from error
    except (NotAPlan, LookupError, TypeError, ValueError) as error:
        raise BadInput(f"{path} is not a complete JSON plan. {fix}") from error
    if plan.get("provisioner") != _origin(migration):
        raise BadInput(f"{path} is not a plan of {migration.name} in {migration.project} on {migration.target}. {fix}")
    return SavedPlan(changes, plan.get("provisioner_rendering"))


def given_to(job: Job) -> SavedPlan | None:
    """Return the plan that --plan names for this migration, if it was given."""
    path = job.options.plan_files.get(job.migration.path)
    if path is None:
        return None
    return job.once("saved plan", lambda: load(job.migration, path))


def staleness(job: Job, saved: SavedPlan, proposal: Proposal) -> Finding:
    then, now = saved.changes, _digests(proposal.plan)
    differing = sorted(address for address in then | now if then.get(address) != now.get(address))
    if saved.rendering != job.workspace.rendering(job.migration):
        cause = "the spec has changed since this plan was made"
    elif differing:
        cause = f"the project or the state has changed since this plan was made, at {differing[0]}"
    else:
        return Finding("stale-plan", "pass", job.migration.name, "the saved plan is what would be applied")
    return Finding("stale-plan", "fail", job.migration.name, cause, "Plan again, and review the new plan.")


def _digests(plan: dict[str, Any]) -> dict[str, str]:
    digests = {}
    for change in changes_in(plan):
        digests[change.address] = record.digest(change.action, change.before | _UNRELATED, change.after | _UNRELATED)
    return digests
