from ..context import Context
from ..model import Topic, Unknown
from ..rule import Verdict, rule


@rule(
    "topic-without-subscription",
    "CKV_CDC_7",
    on="google_pubsub_topic",
    over=lambda context: context.estate.topics,
    fix="Create a subscription before anything publishes.",
)
def topic_without_subscription(topic: Topic, context: Context) -> Verdict | None:
    """Warns: a topic has no subscription.

    A subscription gets only what is published after it was made. The rest is dropped, unless the topic retains it.
    A function, an Eventarc or Cloud Build trigger and a Dataflow job each count as a subscription.
    A topic with the label `carries = "no-changes"` is spared.
    """
    if not isinstance(topic.labels, Unknown) and topic.labels.get("carries") == "no-changes":
        return None
    answer = context.has_reader(topic.path, topic.source)
    if answer == "yes":
        return Verdict("pass", "it has a reader")
    # The worst case is a warning, so doubt is one too.
    if answer == "maybe":
        return Verdict("warn", "could not tell whether it has a subscription; without one, messages are dropped")
    message = "it has no subscription"
    if not context.estate.live:
        message += " in this plan"
    message += ", so what is published is dropped"
    if topic.retention != 0:
        message += " when the topic's retention ends"
    return Verdict("warn", message)
