from collections.abc import Iterator

from ..additions import SUBJECT, Addition
from ..context import Context
from ..iam import Name, agent_number, agent_of
from ..model import Level, Subscription, Unknown
from ..paths import project_of, short_id
from ..roles import CONSUME, PUBLISH, PUBLISHER, SUBSCRIBER
from ..rule import Verdict, not_known, rule
from ._grants import undecided_grant
from ._terraform import (
    HAS_DEAD_LETTERS,
    agent_expression,
    dead_letter_topic_of,
    known_project_id,
    pubsub_grant,
    with_addition,
)


@rule(
    "dead-letter-grants",
    "CKV_CDC_8",
    setting="dead_letter_policy",
    on="google_pubsub_subscription",
    over=lambda context: context.dead_lettering,
    fix="Grant the agent roles/pubsub.publisher on the dead-letter topic and roles/pubsub.subscriber on the source.",
)
def dead_letter_grants(subscription: Subscription, context: Context) -> Iterator[Verdict]:
    """The service agent of the subscription's project cannot publish to the dead-letter topic, or ack on the source.

    Pub/Sub forwards failed messages as that agent. Without both grants the apply succeeds and nothing is forwarded.
    It only warns of a dead-letter topic that is outside the plan, since its grants will be too.
    """
    agent = agent_of(subscription.path, context.estate.project_numbers)
    needs: list[tuple[Level, frozenset[Name], str, str]] = [
        ("topic", context.dead_letter_topics(subscription), PUBLISH, PUBLISHER),
        ("subscription", frozenset([subscription.path]), CONSUME, SUBSCRIBER),
    ]
    has_both = True
    for level, paths, permission, role in needs:
        if level == "topic":
            question = {"member": agent, "permission": permission, "level": level, "source": subscription.source}
            answer = context.about_dead_letters(context.access.allows, subscription, **question)
        else:
            answer = context.access.allows(agent, permission, level, subscription.path, subscription.source)
        if answer == "yes":
            continue
        has_both = False
        path = min(paths, key=str)
        what = f"whether the service agent has {role}"
        if answer == "no":
            verdict = _lacking(subscription, context, agent, level, path, role)
        elif len(paths) > 1 or isinstance(path, Unknown):
            verdict = not_known(f"could not tell {what}: its dead-letter topic")
        else:
            verdict = undecided_grant(context, what, agent, permission, level, path, subscription.source)
        yield verdict._replace(member=agent, role=role)
    if has_both:
        yield Verdict("pass", "the service agent can forward dead letters")


def _lacking(subscription: Subscription, context: Context, agent: str, level: Level, path: Name, role: str) -> Verdict:
    name = short_id(path)
    if not _is_in_sight(level, path, context):
        return Verdict("warn", f"{name} is outside this plan, so the agent's grant on it was not seen")
    message = f"the service agent lacks {role} on {name}, so nothing is dead-lettered"
    for grant in context.granted.on(level, path):
        number = agent_number(grant.member)
        if grant.role == role and number:
            message += f": the grant is for the agent of another project, number {number}"
            break
    addition = _grant_to_add(subscription, context, agent, level, path, role)
    verdict = Verdict("fail", message, f"Grant {agent} {role} on {name}.", member=agent, role=role)
    return with_addition(verdict, context, level, path, addition)


def _is_in_sight(level: Level, path: Name, context: Context) -> bool:
    """Whether the estate would hold the grants on this resource, if there were any."""
    if context.estate.live or isinstance(path, Unknown) or path in context.estate.by_path:
        return True
    if context.granted.on(level, path) or context.revoked.on(level, path):
        return True
    return any(map(context.is_for_pubsub, context.revoked.on("project", project_of(path) or "")))


def _grant_to_add(
    subscription: Subscription, context: Context, agent: str, level: Level, path: Name, role: str
) -> Addition:
    target = f"{SUBJECT}.id"
    if level == "topic":
        target = dead_letter_topic_of(subscription, context)
    member, lookup = agent_expression(context, subscription, known_project_id(subscription))
    if level == "topic" and len(context.dead_letter_topics(subscription)) > 1:
        # The topic is one of several, so each subscription is taken to have its own.
        path = subscription.path
    addition = pubsub_grant(level, path, target, role, agent, member, subscription)
    return addition._replace(lookup=lookup, condition=HAS_DEAD_LETTERS)
