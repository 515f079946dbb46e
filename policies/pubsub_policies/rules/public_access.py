import re
from collections.abc import Iterator

from ..context import Context
from ..iam import PUBLIC, identity
from ..model import Grant, Subscription, Topic, Unknown
from ..roles import reaches_pubsub
from ..rule import Verdict, not_known, rule, undecided
from ._needs import export_needs


def _subjects(context: Context) -> Iterator[Grant | Topic | Subscription]:
    estate = context.estate
    if context.has_pubsub:
        yield from (grant for grant in estate.grants if _opens_streams(grant))
        yield from _public_destinations(context)
    if estate.live:
        yield from (resource for path, resource in estate.by_path.items() if path not in estate.policies_read)


def _opens_streams(grant: Grant) -> bool:
    if grant.level == "account":
        # Who may act as an account is too far from the stream to stop a plan that is only in doubt.
        return isinstance(grant.member, str)
    if grant.level == "project":
        return reaches_pubsub(grant.role)
    return grant.level in ("topic", "subscription")


def _public_destinations(context: Context) -> list[Grant]:
    """The public grants on the tables and buckets that exports write to."""
    if not any(identity(public) in context.grants_to for public in PUBLIC):
        return []
    public: dict[Grant, None] = {}
    for subscription in context.estate.subscriptions:
        for need in export_needs(subscription, context):
            for level, path in need.places:
                if level != "project":
                    public.update({grant: None for grant in context.granted.on(level, path) if grant.member in PUBLIC})
    return list(public)


@rule("public-access", "CKV_CDC_13", over=_subjects, fix="Remove that grant, and name the members that need the role.")
def public_access(subject: Grant | Topic | Subscription, context: Context) -> Verdict:
    """A role is granted to `allUsers` or `allAuthenticatedUsers`, on a stream, its project or an export's destination.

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
    written = context.written(grant)
    if not written.block:
        return Verdict("pass", f"{grant.role} goes to new identities. The rest of its list is only in the .tf files")
    behind = written.locals_behind(written.block)
    indirect = behind + written.calls
    if grant.through_local and "var" in re.findall(r"\w+", written.block + " " + behind):
        indirect += written.inputs
    for public in PUBLIC:
        if f'"{public}"' in written.block:
            return Verdict("fail", f"{public} has {grant.role}, which opens it to anyone", member=public)
        if f'"{public}"' in indirect:
            return not_known(f"whether {public}, which its module names, gets {grant.role}")
    return Verdict("pass", f"the members of {grant.role} are computed from identities, which are never public")
