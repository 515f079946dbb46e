from ..context import Context
from ..model import Grant, Unknown, possible_values
from ..rule import Verdict, not_known, rule

_TOO_MUCH = {
    "topic": ("roles/pubsub.admin", "roles/owner", "roles/pubsub.editor", "roles/editor"),
    # A drain helper may hold editor on its own subscription.
    "subscription": ("roles/pubsub.admin", "roles/owner"),
}


@rule(
    "excess-role",
    "CKV_CDC_15",
    on="google_pubsub_*_iam_*",
    over=lambda context: (grant for grant in context.grants if grant.level in _TOO_MUCH),
    fix="Grant roles/pubsub.publisher or roles/pubsub.subscriber, with roles/pubsub.viewer, in its place.",
    fix_replaces_grant=True,
)
def excess_role(grant: Grant, context: Context) -> Verdict | None:
    """A service account has admin on a topic or subscription, or editor on a topic.

    A connector needs neither, and its leaked key could then delete the stream or give it away.
    """
    members = possible_values(grant.member)
    if members and not any(member.startswith("serviceAccount:") for member in members):
        return None
    if isinstance(grant.role, Unknown):
        return not_known(f"the role of {grant.member}")
    if grant.role not in _TOO_MUCH[grant.level]:
        return Verdict("pass", f"{grant.role} is not too much for {grant.member}")
    if not members:
        return not_known(f"who gets {grant.role}")
    return Verdict("fail", f"{grant.member} has {grant.role}, so it can delete the {grant.level}")
