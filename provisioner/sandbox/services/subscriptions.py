"""Subscriptions' settings."""

from google.protobuf.empty_pb2 import Empty

from provisioner.sandbox.server.call import Call
from provisioner.sandbox.server.protos import Message, copy_of, pb, seconds
from provisioner.sandbox.server.resources import StoredResource, matcher
from provisioner.sandbox.server.routes import rpc
from provisioner.sandbox.server.status import invalid, not_found
from provisioner.sandbox.services import common, exports
from provisioner.sandbox.services.common import DAY

SUBSCRIPTION = "projects/*/subscriptions/*"
_FIXED = {
    "name",
    "topic",
    "enable_message_ordering",
    "filter",
    "detached",
    "state",
    "tags",
    "topic_message_retention_duration",
}


@rpc("Subscriber", "PUT", f"{{name={SUBSCRIPTION}}}", pb.Subscription)
def create_subscription(call: Call, settings: Message) -> Message:
    broker = call.broker
    settings.name = call.resource
    common.check_new(call, broker.subscriptions, "subscriptions", settings.name)
    topic = common.lookup(call, broker.topics, "topics.attachSubscription", settings.topic)
    _complete(call, settings, pb.Subscription())
    subscription = StoredResource(
        settings, broker.new_ids(), topic.uid, keeps_from=broker.next_id, used=call.now, created=call.now
    )
    broker.subscriptions[settings.name] = subscription
    broker.observe(subscription)
    _count_change(call, "create")
    return _shown(call, subscription)


@rpc("Subscriber", "GET", f"{{subscription={SUBSCRIPTION}}}")
def get_subscription(call: Call, request: Message) -> Message:
    return _shown(call, common.lookup(call, call.broker.subscriptions, "subscriptions.get"))


@rpc("Subscriber", "PATCH", f"{{subscription.name={SUBSCRIPTION}}}")
def update_subscription(call: Call, request: Message) -> Message:
    subscription = common.lookup(call, call.broker.subscriptions, "subscriptions.update")
    settings = common.updated(subscription.settings, request.subscription, request.update_mask, _FIXED)
    _complete(call, settings, subscription.settings)
    with call.broker.changing_retention([subscription]):
        if not subscription.settings.retain_acked_messages:
            subscription.keeps_from = call.broker.first_unacked(subscription)
        subscription.settings, subscription.used = settings, call.now
        call.broker.subscriptions[subscription.name] = subscription
        call.broker.reload(subscription)
    _count_change(call, "update")
    shown = _shown(call, subscription)
    shown.push_config.attributes.setdefault("x-goog-version", "v1")
    return shown


@rpc("Subscriber", "POST", f"{{subscription={SUBSCRIPTION}}}:modifyPushConfig")
def modify_push_config(call: Call, request: Message) -> Message:
    change = {"subscription": {"push_config": request.push_config}, "update_mask": {"paths": ["push_config"]}}
    update_subscription(call, pb.UpdateSubscriptionRequest(**change))
    return Empty()


@rpc("Subscriber", "DELETE", f"{{subscription={SUBSCRIPTION}}}")
def delete_subscription(call: Call, request: Message) -> Message:
    call.broker.delete_subscription(common.lookup(call, call.broker.subscriptions, "subscriptions.delete"))
    _count_change(call, "delete")
    return Empty()


@rpc("Publisher", "POST", f"{{subscription={SUBSCRIPTION}}}:detach")
def detach_subscription(call: Call, request: Message) -> Message:
    common.check_name(call.resource, "subscriptions")
    subscription = call.broker.subscriptions.get(call.resource)
    topic = subscription and call.broker.topics.get(subscription.settings.topic)
    call.require("pubsub.topics.detachSubscription", topic.name if topic else None)
    if subscription is None:
        raise not_found(call.resource)
    subscription.settings.detached, subscription.topic_uid = True, 0
    call.broker.drop_backlog(subscription)
    call.broker.subscriptions[subscription.name] = subscription
    return pb.DetachSubscriptionResponse()


@rpc("Subscriber", "GET", "{project=projects/*}/subscriptions")
def list_subscriptions(call: Call, request: Message) -> Message:
    found = call.broker.subscriptions.under(common.project_prefix(call, "subscriptions"))
    return common.listed(
        call, request, pb.ListSubscriptionsResponse(), "subscriptions", [_shown(call, held) for held in found]
    )


def _count_change(call: Call, operation: str) -> None:
    call.count("subscription/config_updates_count", 1, operation_type=operation, response_code="success")


def _shown(call: Call, subscription: StoredResource) -> Message:
    shown = copy_of(subscription.settings)
    shown.state = shown.ACTIVE
    if retention := call.broker.topic_retention(subscription):
        shown.topic_message_retention_duration.FromSeconds(int(retention))
    exports.show_state(call, shown)
    return shown


def _complete(call: Call, settings: Message, old: Message) -> None:
    """Fill in Google's defaults, and check its limits."""
    common.refuse_unmodelled(settings, "bigtable_config", "message_transforms", "tags")
    common.check_labels(settings.labels)
    settings.ClearField("topic_message_retention_duration")
    settings.push_config.SetInParent()
    settings.ack_deadline_seconds = settings.ack_deadline_seconds or (
        60 if settings.enable_exactly_once_delivery else 10
    )
    common.check_range("ack_deadline_seconds", settings.ack_deadline_seconds, 10, 600)
    _default(settings, "message_retention_duration", 7 * DAY)
    common.check_retention(settings)
    if not settings.HasField("expiration_policy"):
        settings.expiration_policy.ttl.FromSeconds(31 * DAY)
    if settings.expiration_policy.HasField("ttl"):
        ttl = seconds(settings.expiration_policy.ttl)
        if ttl < DAY:
            raise invalid(
                f"The value for expiration duration is too small. You passed {ttl:.12g}s; the minimum is 24h."
            )
        if ttl < seconds(settings.message_retention_duration):
            raise invalid(
                "The subscription's message retention duration cannot be greater than its expiration duration."
            )
    if settings.filter:
        common.check_range("filter_size", len(settings.filter.encode()), 0, 256)
        try:
            matcher(settings.filter)
        except ValueError as error:
            raise invalid(f"Invalid filter expression: {error}") from error
    if settings.HasField("retry_policy"):
        retry = settings.retry_policy
        _default(retry, "minimum_backoff", 10)
        _default(retry, "maximum_backoff", 600)
        common.check_range("maximum_backoff", seconds(retry.maximum_backoff), 0, 600)
        common.check_range("minimum_backoff", seconds(retry.minimum_backoff), 0, seconds(retry.maximum_backoff))
    _complete_dead_letters(call, settings, old)
    exports.check(call, settings, old)


def _complete_dead_letters(call: Call, settings: Message, old: Message) -> None:
    policy = settings.dead_letter_policy
    if not policy.ListFields():
        settings.ClearField("dead_letter_policy")
        return
    policy.max_delivery_attempts = policy.max_delivery_attempts or 5
    common.check_range("max_delivery_attempts", policy.max_delivery_attempts, 5, 100)
    common.check_name(policy.dead_letter_topic, "topics")
    if policy != old.dead_letter_policy and policy.dead_letter_topic not in call.broker.topics:
        raise not_found(policy.dead_letter_topic)


def _default(settings: Message, duration: str, value: int) -> None:
    if not settings.HasField(duration):
        getattr(settings, duration).FromSeconds(value)
