from .. import hcl
from ..additions import SUBJECT, Addition
from ..context import Context
from ..iam import Name
from ..model import Subscription, Unknown
from ..paths import short_id
from ..rule import Verdict, not_known, rule
from ._terraform import HAS_DEAD_LETTERS, dead_letter_topic_of


@rule(
    "dead-letter-reader",
    "CKV_CDC_9",
    setting="dead_letter_policy",
    on="google_pubsub_subscription",
    over=lambda context: context.dead_lettering,
    fix="Give the dead-letter topic a subscription that never expires.",
)
def dead_letter_reader(subscription: Subscription, context: Context) -> Verdict:
    """The dead-letter topic has no subscription.

    Each dead letter is then acked on the stream and kept nowhere. It only warns of a topic that is outside the plan.
    """
    topics = context.dead_letter_topics(subscription)
    answer = context.about_dead_letters(context.has_reader, subscription, source=subscription.source)
    if answer == "yes":
        return Verdict("pass", "its dead-letter topic has a reader")
    topic = min(topics, key=str)
    name = short_id(topic)
    is_held = topic in context.estate.by_path
    if context.estate.live and (answer == "maybe" or not is_held):
        fix = f"Check that {topic} exists, and get roles/pubsub.viewer on it."
        return Verdict("unknown", f"could not list the subscriptions of dead-letter topic {name}", fix)
    if answer == "maybe" and (len(topics) > 1 or isinstance(topic, Unknown)):
        return not_known("its dead-letter topic")
    if answer == "maybe":
        return not_known(f"could not tell whether {name} has a subscription: the topic of another subscription")
    if not is_held and topic not in context.deserted:
        return Verdict("warn", f"dead-letter topic {name} is outside this plan, so its subscriptions were not seen")
    message = f"dead-letter topic {name} has no subscription, so dead letters are lost"
    return Verdict("fail", message, addition=_reader_to_add(subscription, topics, context))


def _reader_to_add(subscription: Subscription, topics: frozenset[Name], context: Context) -> Addition:
    topic = dead_letter_topic_of(subscription, context)
    # The new subscription is named after the topic if it can refer to that, and otherwise after this subscription.
    namesake = SUBJECT
    block_name = hcl.local_block(subscription.address).rpartition(".")[2]
    if SUBJECT not in topic:
        namesake = topic.removesuffix(".id")
        block_name = namesake.partition(".")[2]
    effect: object = topics
    if len(topics) > 1:
        effect = subscription.path
    return Addition(
        type="google_pubsub_subscription",
        name=f"{block_name}_dead_letters",
        arguments={
            "project": f"{namesake}.project",
            "name": f'"${{{namesake}.name}}-dead-letter-reader"',
            "topic": topic,
            "ack_deadline_seconds": "60",
        },
        effect=("reader", effect),
        inner_blocks=('expiration_policy { ttl = "" }',),
        condition=HAS_DEAD_LETTERS,
    )
