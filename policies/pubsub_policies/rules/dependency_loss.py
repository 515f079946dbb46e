from collections.abc import Iterator

from ..context import Context
from ..model import Ending, Grant, Subscription, Topic, Unknown
from ..paths import project_of, short_id
from ..rule import Verdict, rule
from ._terraform import with_move

Dependent = Topic | Subscription | Grant
# A requirement has the kind and name of an ending, the attribute that names it, and what happens without it.
Requirement = tuple[str, object, str, str]


def _dependents(context: Context) -> Iterator[Dependent]:
    if context.endings:
        yield from context.estate.by_path.values()
        yield from filter(context.is_for_pubsub, context.estate.grants)


@rule(
    "dependency-loss",
    "CKV_CDC_22",
    group="loss",
    over=_dependents,
    fix="Keep it, or first change what still depends on it.",
    plan_only=True,
)
def dependency_loss(dependent: Dependent, context: Context) -> Iterator[Verdict]:
    """The plan deletes, disables or replaces something that a topic, subscription or grant still needs.

    That is a topic, schema, account, custom role, key, table, dataset, bucket, API or project. The apply succeeds, and
    the stream stops. Confirming the loss of a topic does not cover the subscriptions that it cuts off.
    """
    for kind, name, setting, effect in _needs(dependent, context):
        ending = context.endings.get((kind, str(name)))
        if ending and not _survives(dependent, ending, setting):
            message = f"the plan {ending.verb} {kind} {short_id(ending.name)}, so {effect}"
            yield with_move(Verdict("fail", message, setting=setting), context, ending, ending.successor)


def _survives(dependent: Dependent, ending: Ending, setting: str) -> bool:
    """Whether something new of the same name will do. The grants that go with the old one are for grant-loss."""
    if not ending.successor:
        return False
    if isinstance(dependent, Grant) or setting == "dead_letter_policy":
        return True
    return dependent.created


def _needs(dependent: Dependent, context: Context) -> Iterator[Requirement]:
    if isinstance(dependent, Grant):
        email = str(dependent.member).removeprefix("serviceAccount:").lower()
        yield "account", email, "member", "whatever runs as it loses access, although this grant stays"
        yield "role", dependent.role, "role", f"{dependent.member} loses access"
        return
    project = short_id(project_of(dependent.path) or "")
    yield "project", project, "project", "the stream goes with it"
    yield "API", f"{project}/pubsub.googleapis.com", "", "every call to the stream is refused"
    if isinstance(dependent, Topic):
        yield from _topic_needs(dependent, context)
    else:
        yield from _subscription_needs(dependent)


def _topic_needs(topic: Topic, context: Context) -> Iterator[Requirement]:
    yield "schema", topic.schema, "schema_settings", "the topic refuses every publish"
    for key in context.keys_of(topic):
        if isinstance(key, str):
            effect = "the messages under its key cannot be published or read"
            yield "key", key, "kms_key_name", effect
            yield "API", f"{short_id(project_of(key) or '')}/cloudkms.googleapis.com", "kms_key_name", effect


def _subscription_needs(subscription: Subscription) -> Iterator[Requirement]:
    yield "topic", subscription.topic, "topic", "this subscription is cut off, even from a new topic of that name"
    yield "topic", subscription.dead_letter_topic, "dead_letter_policy", "nothing can be dead-lettered"
    block = f"{subscription.delivery}_config"
    yield "account", subscription.account, block, "nothing more is delivered"
    destination = subscription.destination
    if destination is None or isinstance(destination, Unknown):
        return
    effect = "what was exported is lost and the export stops"
    if subscription.delivery == "cloud_storage":
        yield "bucket", destination, block, effect
    else:
        yield "table", destination, block, effect
        yield "dataset", destination.rpartition(".")[0], block, effect
        project = destination.rsplit(".", 2)[0]
        yield "project", project, block, effect
        yield "API", f"{project}/bigquery.googleapis.com", block, "the export stops"
