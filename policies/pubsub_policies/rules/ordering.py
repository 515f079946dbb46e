from ..context import Context
from ..model import Subscription, Unknown
from ..rule import Verdict, not_known, rule


@rule(
    "ordering",
    "CKV_CDC_1",
    group="cdc",
    setting="enable_message_ordering",
    on="google_pubsub_subscription",
    over=lambda context: context.stream_subscriptions,
    fix="Set `enable_message_ordering = true`. That re-creates a live subscription, so let its backlog drain first.",
    spec_fix="Remove `ordering: false`. `provisioner replace` does that to a live subscription and keeps its backlog.",
    live_fix="Ordering is fixed at creation. Create an ordered subscription beside it, and move the consumer over.",
)
def ordering(subscription: Subscription, context: Context) -> Verdict:
    """A subscription is unordered.

    An older change can then arrive after a newer one and overwrite it. A reader of dead letters is spared, and so is
    a subscription that Dataflow reads.
    """
    if subscription.ordering is not True and context.is_read_by_dataflow(subscription):
        return Verdict("pass", "Dataflow reads it, and Google advises against ordering there")
    if isinstance(subscription.ordering, Unknown):
        return not_known("enable_message_ordering")
    if subscription.ordering:
        return Verdict("pass", "ordering is on")
    message = "ordering is off, so rows can arrive out of order"
    if not subscription.created or context.options.for_spec:
        return Verdict("fail", message)
    fix = "Set `enable_message_ordering = true`."
    if subscription.dead_letter_topic is not None:
        fix += " Its dead-letter policy can still skip a change, so dead-letter-order will then warn of that."
    return Verdict("fail", message, fix)
