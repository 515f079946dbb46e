from ..context import Context
from ..model import Grant
from ..roles import PUBLISH
from ..rule import Verdict, rule
from ._grants import grants_reaching, needs_viewer


@rule(
    "publisher-needs-viewer",
    "CKV_CDC_11",
    group="cdc",
    on="google_*_iam_*",
    over=lambda context: grants_reaching(context, "topic"),
    fix="Grant the member roles/pubsub.viewer on the topic.",
)
def publisher_needs_viewer(grant: Grant, context: Context) -> Verdict | None:
    """A member can publish to a topic but not read its settings. Google's service agents are spared.

    Connectors call `GetTopic` at start, and the publisher role does not allow it.
    """
    symptom = 'a connector stops with "exists check: permission denied"'
    return needs_viewer(grant, context, "topic", PUBLISH, symptom)
