from ..context import Context
from ..model import Subscription, Unknown
from ..rule import Verdict, not_known, rule


@rule(
    "exactly-once",
    "CKV_CDC_2",
    group="cdc",
    setting="enable_exactly_once_delivery",
    on="google_pubsub_subscription",
    over=lambda context: context.stream_subscriptions,
    fix="Set `enable_exactly_once_delivery = true`. It updates in place, and the backlog stays.",
    spec_fix="Remove `exactly_once: false`, or add a waiver with the reason.",
    live_fix="Update it in place: `gcloud pubsub subscriptions update {path} --enable-exactly-once-delivery`.",
)
def exactly_once(subscription: Subscription, context: Context) -> Verdict | None:
    """A pull subscription lacks exactly-once delivery.

    A change that was acked can then come again and be applied twice. A reader of dead letters is spared, and so is
    a subscription that Dataflow reads.
    """
    if isinstance(subscription.delivery, str) and subscription.delivery != "pull":
        return None
    if subscription.exactly_once is not True and context.is_read_by_dataflow(subscription):
        return Verdict("pass", "Dataflow reads it, and removes duplicates by itself")
    if isinstance(subscription.exactly_once, Unknown):
        return not_known("enable_exactly_once_delivery")
    if subscription.exactly_once:
        return Verdict("pass", "exactly-once is on")
    if isinstance(subscription.delivery, Unknown):
        return not_known("whether it is a pull subscription")
    return Verdict("fail", "exactly-once is off, so rows can arrive twice")
