from ..context import Context
from ..model import Subscription, Topic
from ..rule import Verdict, rule


@rule(
    "message-transform",
    "CKV_CDC_30",
    setting="message_transforms",
    on="google_pubsub_*",
    over=lambda context: (resource for resource in context.estate.by_path.values() if resource.transforms),
    fix="Check that it keeps every message that a consumer needs, and waive this once it does.",
)
def message_transform(resource: Topic | Subscription, context: Context) -> Verdict:
    """Warns: a topic or subscription has a message transform.

    Its code can rewrite or drop any message, and the gate cannot tell what it does.
    """
    return Verdict("warn", "a message transform can rewrite or drop its messages")
