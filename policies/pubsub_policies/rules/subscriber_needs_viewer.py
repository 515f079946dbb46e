from ..context import Context
from ..model import Grant
from ..roles import CONSUME
from ..rule import Verdict, rule
from ._grants import grants_reaching, needs_viewer


@rule(
    "subscriber-needs-viewer",
    "CKV_CDC_12",
    group="cdc",
    on="google_*_iam_*",
    over=lambda context: grants_reaching(context, "subscription"),
    fix="Grant the member roles/pubsub.viewer on the subscription.",
)
def subscriber_needs_viewer(grant: Grant, context: Context) -> Verdict | None:
    """A member can consume from a subscription but not read its settings. Google's service agents are spared.

    Readers call `GetSubscription` at start to check its flags, and the subscriber role does not allow it.
    """
    symptom = 'a reader stops with "User not authorized to perform this action"'
    return needs_viewer(grant, context, "subscription", CONSUME, symptom)
