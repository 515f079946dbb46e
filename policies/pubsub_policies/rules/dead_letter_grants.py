from collections.abc import Iterator

from ..context import Context
from ..iam import agent_number, agent_of
from ..model import Level, Subscription, Unknown, project_of, short_id
from ..roles import CONSUME, PUBLISH
from ..rule import Verdict, rule, undecided
from ._grants import pubsub_grant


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
    needs: list[tuple[Level, frozenset[str | Unknown], str, str]] = [
        ("topic", context.dead_letter_topics(subscription), PUBLISH, "roles/pubsub.publisher"),
        ("subscription", frozenset([subscription.path]), CONSUME, "roles/pubsub.subscriber"),
    ]
    verdicts = []
    for level, paths, permission, role in needs:
        question = {"member": agent, "permission": permission, "level": level, "source": subscription.source}
        answer = context.agreed(context.access.allows, paths, **question)
        if answer == "yes":
            continue
        path = min(paths, key=str)
        if answer == "maybe":
            verdict = undecided(f"whether the service agent has {role}", context.access.unread(path))
        else:
            verdict = _lacking(subscription, context, agent, level, path, role)
        verdicts.append(verdict._replace(member=agent, role=role))
    yield from verdicts or [Verdict("pass", "the service agent can forward dead letters")]


def _lacking(
    subscription: Subscription, context: Context, agent: str, level: Level, path: str | Unknown, role: str
) -> Verdict:
    estate, name = context.estate, short_id(path)
    in_sight = path in estate.by_path or path in estate.grants_on or path in context.revoked_on
    if not (estate.live or in_sight or isinstance(path, Unknown) or project_of(path) in context.revoked_on):
        return Verdict("warn", f"{name} is outside this plan, so the agent's grant on it was not seen")
    message = f"the service agent lacks {role} on {name}, so nothing is dead-lettered"
    for grant in estate.grants_on.get(path, ()):
        if grant.role == role and (number := agent_number(grant.member)):
            message += f": the grant is for the agent of another project, number {number}"
            break
    terraform = pubsub_grant(context, level, path, role, agent, subscription)
    return Verdict("fail", message, f"Grant {agent} {role} on {name}.", terraform)
