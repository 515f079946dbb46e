from ..context import Context
from ..model import StreamChange, Topic
from ..rule import Verdict, rule
from ._loss import KEPT, lost, shortened


@rule(
    "topic-loss",
    "CKV_CDC_19",
    group="loss",
    on="google_pubsub_topic",
    over=lambda context: (change for change in context.estate.changes if isinstance(change.before, Topic)),
    fix="Keep the topic until its publishers and subscriptions have moved.",
    plan_only=True,
)
def topic_loss(change: StreamChange, context: Context) -> Verdict:
    """The plan deletes or replaces a topic, or shortens its retention.

    Its retained messages go, and its subscriptions get nothing more, even from a new topic of the same name.
    """
    if change.action == "update":
        return shortened(change) or KEPT
    return lost(change, context, "its messages are lost and its subscriptions are cut off")
