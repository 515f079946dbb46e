from ..context import Context
from ..model import Authority, Grant, Unknown
from ..roles import is_pubsub_role
from ..rule import Verdict, rule
from ..units import format_list
from ._terraform import with_forgetting

_USE_MEMBERS = "Use one *_iam_member resource for each grant. It leaves other members alone."


def _owns(authority: Authority, other: Authority | Grant) -> bool:
    if authority.role is None or other.role is None:
        return True
    return isinstance(other.role, str) and (authority.role, authority.condition) == (other.role, other.condition)


@rule(
    "authoritative-iam",
    "CKV_CDC_16",
    on="google_*_iam_*",
    over=lambda context: context.estate.authorities,
    fix=_USE_MEMBERS,
    plan_only=True,
)
def authoritative_iam(authority: Authority, context: Context) -> Verdict | None:
    """A binding or policy removes members that others added, or fights another IAM resource. Otherwise it warns.

    Each apply takes the role from everyone that it does not list. Taking a member out of the list is no fault. On
    another service's resource, it is judged only where it takes a grant that a stream needs.
    """
    owns_pubsub = _owns_pubsub_roles(authority)
    removed = [grant for grant in authority.removes if owns_pubsub or context.matters(grant)]
    if removed:
        return _removes(authority, removed, context)
    if authority.deleted:
        return None
    role = ""
    if isinstance(authority.role, str):
        role = authority.role
    rivals = _rivals(authority, context, owns_pubsub)
    if rivals:
        message = f"it fights {format_list(rivals)}: each apply undoes the other's grant"
        return Verdict("fail", message, _fix(authority), role=role)
    if not owns_pubsub:
        return None
    taken = authority.role
    if taken is None:
        taken = "every role"
    return Verdict("warn", f"it takes {taken} from any member that it does not list", _fix(authority), role=role)


def _owns_pubsub_roles(authority: Authority) -> bool:
    if authority.level == "project":
        return authority.role is None or is_pubsub_role(authority.role)
    return authority.level in ("topic", "subscription")


def _removes(authority: Authority, removed: list[Grant], context: Context) -> Verdict:
    listed = format_list([f"{grant.role} of {grant.member}" for grant in removed])
    verdict = Verdict("fail", f"it removes {listed}, which was granted elsewhere", _fix(authority), setting="members")
    if authority.deleted:
        return with_forgetting(verdict, context, authority)
    return verdict


def _fix(authority: Authority) -> str:
    if authority.created:
        return _USE_MEMBERS
    return (
        f"{_USE_MEMBERS} This resource is live, and deleting it takes the role from everyone,"
        " so replace it with a removed block that has destroy = false."
    )


def _rivals(authority: Authority, context: Context, owns_pubsub: bool) -> list[str]:
    path = authority.path
    if isinstance(path, Unknown) and (path.among or not path.origin):
        return []
    others: list[Authority | Grant] = []
    for grant in context.granted.on(authority.level, path):
        if grant.form == "member" and (owns_pubsub or context.matters(grant)):
            others.append(grant)
    if owns_pubsub:
        others += context.authorities_on[authority.level, path]
    rivals = [other.address for other in others if other.address != authority.address and _owns(authority, other)]
    return list(dict.fromkeys(rivals))
