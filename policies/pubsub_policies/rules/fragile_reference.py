from ..context import Context
from ..model import Link
from ..names import without_keys
from ..rule import Verdict, rule
from ._terraform import reference_by_id

_USE_ID = "Pass it the .id of that resource, in place of its .name or a path that is written out."


@rule(
    "fragile-reference",
    "CKV_CDC_27",
    on="google_pubsub_*",
    over=lambda context: (link for link in context.estate.links if link.target == link.parent.path),
    fix=_USE_ID,
    plan_only=True,
    listed_together="each names its topic or subscription without .id, and is cut off if that is ever replaced",
)
def fragile_reference(link: Link, context: Context) -> Verdict:
    """Warns: a new subscription or grant names its topic or subscription by `.name` or as text, and not by `.id`.

    When the parent is replaced, Terraform then sees no change in the child. The subscription is cut off, or the grant
    is gone. `replace_triggered_by` also does, where the `.tf` files are at hand to show it.
    """
    if link.by_id or "replace_triggered_by" in context.written(link).block:
        return Verdict("pass", f"it follows its {link.setting} through a replacement", setting=link.setting)
    fate = "this subscription is cut off"
    if link.path == link.parent.path:
        fate = "this grant is lost"
    message = f"its {link.setting} is not given by .id, so if that is ever replaced, {fate}"
    fix = reference_by_id(link, context) or _USE_ID
    if link.setting == "subscription" and (link.source, without_keys(link.address)) in context.live_grant_blocks:
        fix += " That replaces this block's live grants, so their members lose access for a moment during the apply."
    return Verdict("warn", message, fix, setting=link.setting)
