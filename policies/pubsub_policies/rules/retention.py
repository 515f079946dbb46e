from ..context import Context
from ..model import Subscription, Unknown
from ..rule import Verdict, not_known, rule
from ..units import DAY, format_duration


@rule(
    "retention",
    "CKV_CDC_5",
    group="cdc",
    setting="message_retention_duration",
    on="google_pubsub_subscription",
    over=lambda context: context.estate.subscriptions,
    fix='Set `message_retention_duration = "86400s"` or more.',
    spec_fix="Set retention to 1d or more, or add a waiver with the reason.",
    live_fix="Run `gcloud pubsub subscriptions update {path} --message-retention-duration=1d`.",
)
def retention(subscription: Subscription, context: Context) -> Verdict:
    """A subscription keeps unacked messages for under a day.

    A consumer that is down for longer loses changes for good.
    """
    if isinstance(subscription.retention, Unknown):
        return not_known("message_retention_duration")
    said = f"retention is {format_duration(subscription.retention)}"
    if subscription.retention >= DAY:
        return Verdict("pass", said)
    return Verdict("fail", f"{said}, under 1d", extent=-subscription.retention)
