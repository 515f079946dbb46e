from collections.abc import Iterator

from .. import hcl
from ..context import Context
from ..iam import identity
from ..model import Account, Grant, StreamChange
from ..rule import Verdict, rule
from ..units import format_list
from ._loss import with_move

_FORGET = "Drop it from the state with a removed block that has destroy = false."


def _subjects(context: Context) -> Iterator[StreamChange | Grant]:
    if context.has_pubsub:
        for change in context.estate.changes:
            if change.action == "replace" or (change.action == "delete" and _successor(change, context)):
                yield change
        yield from context.estate.revoked


def _successor(change: StreamChange, context: Context) -> str:
    ending = context.endings.get(("account", change.path))
    held = context.estate.by_path.get(change.path)
    return held.address if held else ending.successor if ending else ""


@rule(
    "grant-loss",
    "CKV_CDC_20",
    over=_subjects,
    fix="In each of those grants, name the topic or subscription by its .id, so that the grant is made again too.",
    plan_only=True,
)
def grant_loss(subject: StreamChange | Grant, context: Context) -> Verdict | None:
    """A grant goes while Terraform keeps it: its topic, subscription or account is made again, or its twin is deleted.

    Terraform still believes in the grant, so clients are locked out until the next apply. A twin is a second resource
    for the same grant. Renaming a block without `moved`, or shifting a `count`, makes one.
    """
    if isinstance(subject, Grant):
        return _twin_deleted(subject, context)
    successor = _successor(subject, context)
    grants = context.estate.grants_on.get(subject.path, [])
    if isinstance(subject.before, Account):
        grants = grants + context.grants_to.get(identity(f"serviceAccount:{subject.path}"), [])
    stale = list(dict.fromkeys(grant.address for grant in grants if not grant.touched))
    if not stale or not successor:
        return Verdict("pass", "no grant is left behind")
    verdict = Verdict("fail", f"it is made again, and these grants are not: {format_list(stale)}")
    if isinstance(subject.before, Account):
        trigger = hcl.block("lifecycle", replace_triggered_by=f"[{hcl.local(successor)}.unique_id]")
        verdict = verdict._replace(fix="Add replace_triggered_by to each of those grants.", hcl=trigger)
    return with_move(verdict, subject.address, successor)


def _twin_deleted(gone: Grant, context: Context) -> Verdict | None:
    """Two resources for one grant share one entry in the policy, and Terraform does not order their changes."""
    for twin in context.twins_of(gone):
        # What a binding or policy takes from other resources is for authoritative-iam.
        if gone.form != "member" and twin.address != gone.address:
            continue
        taken = f"{gone.role} from {gone.member}"
        if not twin.touched:
            return Verdict("fail", f"deleting it takes {taken}, although {twin.address} grants that too", _FORGET)
        if context.is_for_pubsub(gone) and not _is_remade(gone.path, context):
            return _made_again(gone, twin, taken)
    return None


def _is_remade(path: object, context: Context) -> bool:
    """Then the old grant is deleted before the old resource, and the new one is made after the new resource."""
    change = context.changes.get(str(path))
    return change is not None and change.action == "replace"


def _made_again(gone: Grant, twin: Grant, taken: str) -> Verdict:
    if twin.address == gone.address:
        fix = "Remove create_before_destroy, here and from whatever depends on it."
        return Verdict("fail", f"its replacement is made first, so deleting the old one then takes {taken}", fix)
    verdict = Verdict("fail", f"deleting it takes {taken}, and that may come after {twin.address} grants it again")
    if twin.form != "member":
        return verdict._replace(fix=_FORGET)
    if hcl.block_of(twin.address) == hcl.block_of(gone.address) and not twin.address.endswith('"]'):
        return verdict._replace(fix="Use for_each in place of count, with a moved block for each instance.")
    if twin.source != gone.source:
        return verdict._replace(fix=_FORGET)
    return with_move(verdict, gone.address, twin.address)
