"""What the rules about losses share."""

from ..context import Context
from ..model import StreamChange, Subscription, Topic, Unknown
from ..rule import Verdict
from ..units import format_duration, format_list
from ._terraform import with_move


def _cause(change: StreamChange) -> str:
    if change.action == "delete":
        return "the plan deletes it"
    if not change.forced_by:
        return "the plan replaces it (tainted, -replace or replace_triggered_by)"
    return f"a change of {format_list(change.forced_by)} replaces it"


def lost(change: StreamChange, context: Context, message: str, fix: str = "") -> Verdict:
    verdict = Verdict("fail", f"{message}: {_cause(change)}", fix, setting=next(iter(change.forced_by), ""))
    successor = context.estate.by_path.get(change.path)
    if successor is None:
        return verdict
    if successor.source == change.source:
        return with_move(verdict, context, change, successor.address)
    fix = f"To move it to {successor.source}, use a removed block with destroy = false here, and an import block there."
    return verdict._replace(fix=fix)


def shortened(change: StreamChange) -> Verdict | None:
    assert isinstance(change.before, Topic | Subscription) and isinstance(change.after, Topic | Subscription)
    before = change.before.retention
    after = change.after.retention
    setting = "message_retention_duration"
    fix = f"Keep {setting} as it is."
    if before == 0:
        return None
    if isinstance(before, Unknown) or isinstance(after, Unknown):
        return Verdict("unknown", f"{setting} is not known until the apply, and may be shorter", fix, setting=setting)
    if after >= before:
        return None
    shorter = "none"
    if after:
        shorter = format_duration(after)
    message = f"older messages are lost: {setting} goes from {format_duration(before)} to {shorter}"
    return Verdict("fail", message, fix, setting=setting)


KEPT = Verdict("pass", "it is updated in place, and keeps its messages")
