from collections.abc import Iterator

from .. import hcl
from ..context import Context
from ..iam import identity
from ..model import Account, Grant, StreamChange
from ..rule import Verdict, rule
from ..units import format_list
from ._needs import export_needs, matching_grants
from ._terraform import with_forgetting, with_move


def _subjects(context: Context) -> Iterator[StreamChange | Grant]:
    if not context.has_pubsub:
        return
    for change in context.estate.changes:
        if change.action == "replace" or (change.action == "delete" and _successor(change, context)):
            yield change
    yield from filter(context.matters, context.estate.revoked)


def _successor(change: StreamChange, context: Context) -> str:
    """The address at which the plan creates the same topic, subscription or account again, if it does."""
    if change.path in context.estate.by_path:
        return context.estate.by_path[change.path].address
    if ("account", change.path) in context.endings:
        return context.endings["account", change.path].successor
    return ""


@rule(
    "grant-loss",
    "CKV_CDC_20",
    over=_subjects,
    fix="In each of those grants, name the topic or subscription by its .id, so that the grant is re-created too.",
    plan_only=True,
)
def grant_loss(subject: StreamChange | Grant, context: Context) -> Verdict | None:
    """A grant goes while Terraform keeps it: what it names is re-created, or a duplicate of it is deleted.

    Terraform still believes in the grant, so clients are locked out until the next apply. Renaming a block without
    `moved`, or shifting a `count`, makes a duplicate. This holds for a grant on any resource, if a stream needs it.
    """
    if isinstance(subject, Grant):
        return _duplicate_deleted(subject, context)
    successor = _successor(subject, context)
    grants = list(context.estate.grants_on.get(subject.path, ()))
    if isinstance(subject.before, Account):
        grants += context.grants_to.get(identity(f"serviceAccount:{subject.path}"), ())
    stale = [grant.address for grant in grants if not grant.touched and context.matters(grant)]
    if not stale or not successor:
        return Verdict("pass", "no grant is left behind")
    verdict = Verdict("fail", f"it is re-created, and these grants are not: {format_list(list(dict.fromkeys(stale)))}")
    if isinstance(subject.before, Account):
        trigger = f"replace_triggered_by = [{hcl.local(successor)}.unique_id]"
        fix = f"In each of those grants, set `{trigger}` in the `lifecycle` block, and add that block if there is none."
        verdict = verdict._replace(fix=fix)
    return with_move(verdict, context, subject, successor)


def _duplicate_deleted(gone: Grant, context: Context) -> Verdict | None:
    """Two resources for one grant share one entry in the policy, and Terraform does not order their changes."""
    for duplicate in context.granted.equal_to(gone):
        # What a binding or policy takes from other resources is for authoritative-iam to judge.
        if gone.form != "member" and duplicate.address != gone.address:
            continue
        taken = f"{gone.role} from {gone.member}"
        if not duplicate.touched:
            message = f"deleting it takes {taken}, although {duplicate.address} grants that too"
            return with_forgetting(Verdict("fail", message + _effect(gone, context)), context, gone)
        if not _is_on_replaced_resource(gone, context):
            return _granted_again(gone, duplicate, taken, context)
    return None


def _effect(gone: Grant, context: Context) -> str:
    if gone in context.once(_revoked_from_exports):
        return ". Without it, the export stops"
    return ""


def _revoked_from_exports(context: Context) -> set[Grant]:
    revoked: set[Grant] = set()
    for subscription in context.estate.subscriptions:
        for need in export_needs(subscription, context):
            revoked.update(matching_grants(need, context.revoked, context))
    return revoked


def _is_on_replaced_resource(grant: Grant, context: Context) -> bool:
    """Then the old grant is deleted before the old resource, and the new one is created after the new resource."""
    change = context.changes.get(str(grant.path))
    return change is not None and change.action == "replace"


def _granted_again(gone: Grant, duplicate: Grant, taken: str, context: Context) -> Verdict:
    if duplicate.address == gone.address:
        fix = "Remove create_before_destroy, here and from whatever depends on it."
        return Verdict("fail", f"its replacement is created first, so deleting the old one then takes {taken}", fix)
    message = f"deleting it takes {taken}, and that may come after {duplicate.address} grants it again"
    verdict = Verdict("fail", message + _effect(gone, context))
    if duplicate.form != "member" or duplicate.source != gone.source:
        return with_forgetting(verdict, context, gone)
    return with_move(verdict, context, gone, duplicate.address)
