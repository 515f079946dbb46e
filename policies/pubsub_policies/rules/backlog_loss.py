from ..context import Context
from ..model import StreamChange, Subscription, Unknown
from ..rule import Verdict, rule
from ._loss import KEPT, lost, shortened

_DRAIN = "Keep it until its consumer has read everything."


@rule(
    "backlog-loss",
    "CKV_CDC_18",
    group="loss",
    on="google_pubsub_subscription",
    over=lambda context: (change for change in context.estate.changes if isinstance(change.before, Subscription)),
    fix="Add a second subscription with the new setting, seek it to a snapshot of this one, and then remove this one.",
    spec_fix="`provisioner replace` changes ordering or a filter and keeps the backlog.",
    plan_only=True,
)
def backlog_loss(change: StreamChange, context: Context) -> Verdict:
    """The plan deletes or replaces a subscription, keeps fewer of its messages, or turns it into an export.

    Its consumer never gets those messages. Forgetting, moving or abandoning a subscription is no loss.
    """
    if change.action == "update":
        return shortened(change) or _discarded(change, context) or KEPT
    if change.action == "delete" or {"name", "project", "topic"}.intersection(change.forced_by):
        return lost(change, context, "its backlog is lost", _DRAIN)
    return lost(change, context, "its backlog is lost")


def _discarded(change: StreamChange, context: Context) -> Verdict | None:
    before, after = change.before, change.after
    assert isinstance(before, Subscription) and isinstance(after, Subscription)
    if before.delivery in ("pull", "push") and after.delivery in ("bigquery", "cloud_storage"):
        message = f"its backlog goes to {after.destination}, and its consumer gets nothing more"
        fix = "Give the export a subscription of its own."
        return Verdict("fail", message, fix, setting=f"{after.delivery}_config")
    if before.retain_acked is not True or after.retain_acked is True or _topic_retains(before, context):
        return None
    message = "the acked messages that it retains are discarded, so they can no longer be replayed"
    verdict = Verdict("fail", message, "Keep retain_acked_messages = true.", setting="retain_acked_messages")
    if isinstance(after.retain_acked, Unknown):
        return verdict._replace(status="unknown")
    return verdict


def _topic_retains(subscription: Subscription, context: Context) -> bool:
    """Whether, before the plan, its topic already keeps messages for as long as it does."""
    topic = context.topic_before(str(subscription.topic))
    if topic is None or isinstance(topic.retention, Unknown) or isinstance(subscription.retention, Unknown):
        return False
    return topic.retention >= subscription.retention
