from ..context import Context
from ..model import Subscription, Unknown
from ..rule import Verdict, not_known, rule
from ..units import format_duration

LEAST = 60


@rule(
    "ack-deadline",
    "CKV_CDC_4",
    group="cdc",
    setting="ack_deadline_seconds",
    on="google_pubsub_subscription",
    over=lambda context: context.estate.subscriptions,
    fix="Set `ack_deadline_seconds = 60` or more.",
    spec_fix="Set ack_deadline to 60s or more, or add a waiver with the reason.",
    live_fix="Run `gcloud pubsub subscriptions update {path} --ack-deadline=60`.",
)
def ack_deadline(subscription: Subscription, context: Context) -> Verdict | None:
    """A pull subscription's ack deadline is under 60 seconds.

    A slow write to the database then outlasts the lease, and the key's changes come again.
    """
    if isinstance(subscription.delivery, str) and subscription.delivery != "pull":
        return None
    if isinstance(subscription.ack_deadline, Unknown):
        return not_known("ack_deadline_seconds")
    said = f"the ack deadline is {format_duration(subscription.ack_deadline)}"
    if subscription.ack_deadline >= LEAST:
        return Verdict("pass", said)
    if isinstance(subscription.delivery, Unknown):
        return not_known("whether it is a pull subscription")
    return Verdict("fail", f"{said}, under {format_duration(LEAST)}", extent=-subscription.ack_deadline)
