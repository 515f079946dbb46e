from ..context import Context
from ..model import DEFAULT_EXPIRY, Subscription, Unknown
from ..rule import Verdict, not_known, rule
from ..units import format_duration


@rule(
    "expiry",
    "CKV_CDC_6",
    group="cdc",
    setting="expiration_policy",
    on="google_pubsub_subscription",
    over=lambda context: context.estate.subscriptions,
    fix='Add `expiration_policy { ttl = "" }`, which means never.',
    listed_together="each is deleted, with its backlog, after some time idle",
    warns_outside_cdc=True,
    live_fix="Run `gcloud pubsub subscriptions update {path} --expiration-period=never`.",
)
def expiry(subscription: Subscription, context: Context) -> Verdict:
    """A subscription expires when idle. With no `expiration_policy` block, that is after 31 days.

    Pub/Sub then deletes it with its backlog, and drops what is published afterwards. Outside `--cdc` it warns.
    """
    if isinstance(subscription.expiry, Unknown):
        return not_known("expiration_policy")
    if subscription.expiry is None:
        return Verdict("pass", "it never expires")
    message = f"it is deleted, with its backlog, after {format_duration(subscription.expiry)} idle"
    verdict = Verdict("fail", message, extent=-subscription.expiry)
    if _has_block(subscription, context):
        return verdict._replace(fix='Set `ttl = ""` in the `expiration_policy` block, which means never.')
    return verdict


def _has_block(subscription: Subscription, context: Context) -> bool:
    if subscription.arguments is None or context.options.for_spec:
        return False
    if "expiration_policy" in subscription.arguments or subscription.expiry != DEFAULT_EXPIRY:
        return True
    # A plan does not show a dynamic block.
    return "expiration_policy" in context.written(subscription).block
