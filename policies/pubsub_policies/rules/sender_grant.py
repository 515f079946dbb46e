from ..additions import LOOKUP, SUBJECT, Addition, DataLookup
from ..context import Context
from ..model import Neighbour, Unknown
from ..paths import project_of, short_id
from ..roles import PUBLISH, PUBLISHER, ROLES
from ..rule import Verdict, rule
from ._needs import Need, judge_need
from ._terraform import agent_expression, id_of, pubsub_grant

# The publisher role is the table's first, so it is the one that is advised.
_PUBLISHING_ROLES = tuple(role for role, permissions in ROLES.items() if PUBLISH in permissions)


@rule(
    "sender-grant",
    "CKV_CDC_32",
    over=lambda context: (neighbour for neighbour in context.estate.neighbours if neighbour.member),
    fix="Grant the sender's service agent roles/pubsub.publisher on the topic.",
    plan_only=True,
)
def sender_grant(sender: Neighbour, context: Context) -> Verdict:
    """Warns: no grant in the plan lets a Google service publish to its topic. Fails where the plan takes that away.

    Bucket notifications, log sinks, secrets and notification channels each publish as an agent of their own. Without
    the grant, Google refuses to create them, or drops what they send.
    """
    need = Need(
        member=sender.member,
        roles=_PUBLISHING_ROLES,
        places=[("topic", sender.path), ("project", project_of(sender.path) or Unknown())],
        what=f"topic {short_id(sender.path)}",
        effect="it has no right to publish",
    )
    verdict = judge_need(need, context, who=sender.noun)._replace(setting=sender.setting)
    if verdict.status != "warn":
        return verdict
    addition = _publisher_grant(sender, context)
    if addition and sender.created and sender.setting in ("topic", "topics"):
        advice = "Google checks the grant when the sender is created, so list the grant in its depends_on."
        verdict = verdict._replace(fix=f"{verdict.fix} {advice}")
    return verdict._replace(addition=addition)


def _publisher_grant(sender: Neighbour, context: Context) -> Addition | None:
    is_sink = sender.setting == "destination"
    topic = id_of(context, sender.path, sender)
    if topic is None:
        return None
    lookup = None
    if is_sink:
        member = f"{SUBJECT}.writer_identity"
    elif "@gs-project-accounts." in sender.member:
        # Cloud Storage's agent does not exist until something asks for it, which this data source does.
        member = f'"serviceAccount:${{{LOOKUP}.email_address}}"'
        lookup = DataLookup("google_storage_project_service_account", {})
    else:
        domain = sender.member.partition("@")[2].partition(".")[0]
        member, lookup = agent_expression(context, sender, sender.project, domain)
    who = sender.member
    if is_sink and "PROJECT_NUMBER" in who:
        # Two new sinks may get different identities.
        who = sender.address
    return pubsub_grant("topic", sender.path, topic, PUBLISHER, who, member, sender)._replace(lookup=lookup)
