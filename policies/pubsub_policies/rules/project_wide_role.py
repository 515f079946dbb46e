import json

from ..context import Context
from ..iam import is_google_agent, is_person
from ..model import Grant, Unknown
from ..roles import is_pubsub_role
from ..rule import Verdict, not_known, rule
from ..units import format_list

_BASIC = ("roles/owner", "roles/editor")
_HARMFUL = {
    f"pubsub.{kind}.{verb}" for kind in ("topics", "subscriptions") for verb in ("delete", "update", "setIamPolicy")
} | {"pubsub.topics.detachSubscription", "pubsub.schemas.delete"}
_NARROW_IT = "Grant only the role that it needs, on the topic or subscription, and remove this one from the project."
_EVERYWHERE = "on every topic and subscription"


@rule(
    "project-wide-role",
    "CKV_CDC_14",
    on="google_*_iam_*",
    over=lambda context: (grant for grant in context.grants if grant.level != "account"),
    fix=_NARROW_IT,
    fix_replaces_grant=True,
)
def project_wide_role(grant: Grant, context: Context) -> Verdict | None:
    """A role that can change or delete streams is granted on a project, folder or organisation.

    Those are Pub/Sub editor and admin, a custom role with such permissions, and owner or editor for a service account.
    The grant reaches every stream there. It warns of other Pub/Sub roles, and of a plan that makes people owners or
    editors.
    """
    member, role = grant.member, grant.role
    if grant.level != "project":
        return Verdict("pass", f"{role} of {member} is on this resource alone")
    if isinstance(role, Unknown):
        return not_known(f"the project-wide role of {member}")
    if role in _BASIC:
        return _basic(grant, context)
    harmful = sorted(_HARMFUL.intersection(context.access.permissions(role) or ()))
    if harmful:
        message = f"{member} has {role} {_EVERYWHERE}"
        if not is_pubsub_role(role):
            message = f"{member} has {role}, which allows {format_list(harmful)} {_EVERYWHERE}"
        return Verdict("fail", message, _fix_or_waiver(grant, context), extent=len(harmful))
    if not context.is_for_pubsub(grant) or (role == "roles/pubsub.serviceAgent" and is_google_agent(member)):
        return None
    return Verdict("warn", f"{member} has {role} {_EVERYWHERE}")


def _basic(grant: Grant, context: Context) -> Verdict | None:
    """Every project has people who own it, and Google gives its own agents editor."""
    elsewhere = str(grant.path).startswith("projects/") and grant.path not in context.pubsub_projects
    if is_google_agent(grant.member) or (elsewhere and None not in context.pubsub_projects):
        return None
    message = f"{grant.member} has {grant.role}, so it can delete every topic and subscription"
    if not is_person(grant.member):
        return Verdict("fail", message, _fix_or_waiver(grant, context))
    if context.estate.live:
        return None
    return Verdict("warn", message)


def _fix_or_waiver(grant: Grant, context: Context) -> str:
    """An account that creates the topics cannot get its role on them, so it is offered a waiver."""
    if not grant.address or context.options.for_spec:
        return _NARROW_IT
    waiver = f"- {{rule: project-wide-role, resource: {json.dumps(grant.address)}, reason: it deploys the topics}}"
    return f"{_NARROW_IT} If it deploys the topics, it needs this role: add `{waiver}` to the --waivers file."
