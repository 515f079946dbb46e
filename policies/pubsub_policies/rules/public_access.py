from collections.abc import Iterator

from ..context import Context
from ..iam import PUBLIC
from ..model import Grant, Subscription, Topic, Unknown
from ..roles import reaches_pubsub
from ..rule import Verdict, not_known, rule, undecided


def _subjects(context: Context) -> Iterator[Grant | Topic | Subscription]:
    estate = context.estate
    for grant in estate.grants if context.has_pubsub else ():
        # Who may act as an account is judged where it is known. It is too far from the stream to stop a plan in doubt.
        beside = grant.level == "account" and isinstance(grant.member, str)
        if beside or grant.level in ("topic", "subscription") or reaches_pubsub(grant.role):
            yield grant
    if estate.live:
        yield from (resource for path, resource in estate.by_path.items() if path not in estate.policies_read)


@rule("public-access", "CKV_CDC_13", over=_subjects, fix="Remove that grant, and name the members that need the role.")
def public_access(subject: Grant | Topic | Subscription, context: Context) -> Verdict:
    """A role is granted to `allUsers` or `allAuthenticatedUsers`, by member, binding or policy.

    Anyone with a Google account could then read your database's changes, purge them or forge them.
    """
    if not isinstance(subject, Grant):
        return undecided("who has access", [subject.path])
    member = subject.member
    if member in PUBLIC:
        return Verdict("fail", f"{member} has {subject.role}, which opens it to anyone")
    if isinstance(member, Unknown) and (not member.among or member.among.intersection(PUBLIC)):
        return not_known(f"who gets {subject.role}")
    if subject.partial:
        return _in_hidden_list(subject, context)
    return Verdict("pass", f"{subject.role} goes to {member}, not to the public")


def _in_hidden_list(grant: Grant, context: Context) -> Verdict:
    """A plan leaves out a list with a member that is not known yet, so only the source shows the rest."""
    block, calls, values = context.written(grant)
    if grant.through_local and not block:
        return not_known(f"who gets {grant.role}")
    for public in PUBLIC:
        if f'"{public}"' in block:
            return Verdict("fail", f"{public} has {grant.role}, which opens it to anyone", member=public)
        if f'"{public}"' in calls or (grant.through_local and f'"{public}"' in values):
            return not_known(f"whether {public}, which its module names, gets {grant.role}")
    return Verdict("pass", f"the members of {grant.role} are computed from identities, which are never public")
