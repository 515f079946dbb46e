"""The one meaning of --confirm: which losses the names given to it accept.

A loss is a finding with `confirm` set. A name accepts it by the resource's id, full path or Terraform address, or as
a pattern that matches its id. `confirm` can also hold a name that several losses share on purpose, such as their
migration's. A name that could mean two different things accepts neither.
"""

import shlex
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace

from .catalogue import CATALOGUE
from .findings import Finding
from .names import is_glob, matches, names_of
from .paths import project_id_of, short_id

# A gap is a loss that has happened already. Every other loss is one that the command would cause.
_GAP_RULE = "stream-gap"


def accept_losses(findings: Iterable[Finding], names: Collection[str]) -> list[Finding]:
    """Confirm each loss that a name accepts, and add to the fix of each other loss how to accept it.

    Call it once, with all the losses of a command. A name that covers an edit then never accepts a gap as well, since
    whoever typed it may not have seen the gap.
    """
    findings = list(findings)
    losses = [finding for finding in findings if finding.confirm]
    edits = _Losses([loss for loss in losses if loss.rule != _GAP_RULE], names)
    gaps = _Losses([loss for loss in losses if loss.rule == _GAP_RULE], set(names) - edits.used_names())
    judged = []
    for finding in findings:
        if not finding.confirm:
            judged.append(finding)
        elif finding.rule == _GAP_RULE:
            judged.append(gaps.judge(finding))
        else:
            judged.append(edits.judge(finding))
    return judged


def is_confirmed(path: str, names: Collection[str]) -> bool:
    """Return whether the names accept a loss on this resource, for a command that can cause no other loss."""
    (loss,) = accept_losses([Finding("backlog-loss", "fail", path, "", confirm=path)], names)
    return loss.confirmed


def unused_confirmations(findings: Iterable[Finding], names: Iterable[str]) -> list[Finding]:
    """Warn of each name or pattern that means none of the losses, because it is probably mistyped."""
    given = set(names)
    used = _Losses([finding for finding in findings if finding.confirm], given).used_names()
    message = "--confirm names nothing that would be lost"
    fix = CATALOGUE["unused-option"].fix
    return [Finding("unused-option", "warn", name, message, fix) for name in sorted(given - used)]


class _Losses:
    """Knows what each name means among some losses."""

    def __init__(self, losses: list[Finding], given: Collection[str]) -> None:
        self._losses = losses
        self._given = set(given)
        self._patterns = [name for name in given if is_glob(name)]
        self._resources_by_name: dict[str, set[str]] = defaultdict(set)
        self._projects_by_shared_name: dict[str, set[str]] = defaultdict(set)
        for loss in losses:
            for name in _own_names(loss):
                self._resources_by_name[name].add(_identity(loss))
            if _has_shared_name(loss):
                self._projects_by_shared_name[loss.confirm].update(_project(loss))

    def used_names(self) -> set[str]:
        used = self._given & {*self._resources_by_name, *self._projects_by_shared_name}
        for pattern in self._patterns:
            if any(_matches(pattern, loss) for loss in self._losses):
                used.add(pattern)
        return used

    def judge(self, loss: Finding) -> Finding:
        names = _own_names(loss) | {loss.confirm}
        clear = {name for name in names if self._is_clear(name, loss)}
        shortest = _identity(loss)
        if _has_shared_name(loss) and loss.confirm in clear:
            shortest = loss.confirm
        elif short_id(loss.resource) in clear:
            shortest = short_id(loss.resource)

        if clear & self._given or any(_matches(pattern, loss) for pattern in self._patterns):
            message = f"{loss.message} (confirmed)"
            return replace(loss, status="warn", message=message, fix="", hcl="", confirm=shortest, confirmed=True)

        how = f"To accept the loss, pass --confirm {shlex.quote(shortest)}."
        if ambiguous := sorted(names & self._given):
            count = len(self._resources_by_name[ambiguous[0]])
            reason = f"it names {count} resources" if count > 1 else "it also names something else"
            how = f"--confirm {shlex.quote(ambiguous[0])} is ambiguous: {reason}. {how}"
        elif "--confirm" in loss.fix:
            how = ""
        return replace(loss, fix=f"{loss.fix} {how}".strip(), confirm=shortest)

    def _is_clear(self, name: str, loss: Finding) -> bool:
        # A shared name means only the losses that share it, even if some other resource has it as its id.
        if name in self._projects_by_shared_name:
            shares_it = _has_shared_name(loss) and name == loss.confirm
            return shares_it and len(self._projects_by_shared_name[name]) <= 1
        return len(self._resources_by_name[name]) == 1


def _has_shared_name(loss: Finding) -> bool:
    is_about_a_migration = not loss.address and "/" not in loss.resource
    return loss.confirm != loss.resource or is_about_a_migration


def _project(loss: Finding) -> list[str]:
    if loss.resource.startswith("projects/"):
        return [project_id_of(loss.resource)]
    return []


def _identity(loss: Finding) -> str:
    # Two plans may use one address for different resources.
    if loss.source and loss.resource == loss.address:
        return f"{loss.source}:{loss.address}"
    return loss.resource


def _own_names(loss: Finding) -> set[str]:
    return names_of(loss.resource, loss.address) | {_identity(loss)}


def _matches(pattern: str, loss: Finding) -> bool:
    # Only a pattern with a slash is held to the full path. Otherwise '*orders*' could match a project's name.
    if "/" in pattern:
        return matches(pattern, {loss.resource})
    return matches(pattern, {short_id(loss.resource)})
