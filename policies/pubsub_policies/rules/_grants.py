"""What the rules about missing Pub/Sub grants share."""

from collections.abc import Iterator

from .. import hcl
from ..additions import SUBJECT, Addition
from ..context import Context
from ..iam import PUBLIC, Name, identity, is_google_agent
from ..model import Grant, Level, Subscription, Topic, Unknown
from ..paths import project_of, short_id
from ..roles import VIEWER
from ..rule import Verdict, not_known, undecided
from ._terraform import id_of, pubsub_grant, with_addition


def undecided_grant(
    context: Context, what: str, member: Name, permission: str, level: Level, path: Name, source: str
) -> Verdict:
    """The verdict where a member may have a permission. It names the value that leaves the question open."""
    unread = context.access.unread(path)
    if unread:
        return undecided(what, unread)
    grant = context.access.possible_grant(member, permission, level, path, source)
    if grant is None or (isinstance(path, Unknown) and grant.path != path):
        return not_known(f"could not tell {what}: its {level}")
    name = grant.address or f"the grant of {grant.role} on {short_id(grant.path)}"
    if isinstance(grant.role, Unknown):
        return not_known(f"could not tell {what}: the role of {name}")
    if context.access.permissions(grant.role) is None:
        fix = "Use a predefined role, judge it with the plan that defines the custom role, or add a waiver."
        return Verdict("unknown", f"could not tell {what}: the permissions of {grant.role} were not seen", fix)
    if grant.condition:
        fix = "Grant the role without a condition, or add a waiver."
        return Verdict("unknown", f"could not tell {what}: {name} has a condition", fix)
    if grant.partial or isinstance(grant.member, Unknown):
        return not_known(f"could not tell {what}: the member of {name}")
    return not_known(f"could not tell {what}: the {grant.level} of {name}")


def grants_reaching(context: Context, level: Level) -> Iterator[Grant]:
    """The grants on topics or on subscriptions, and those on a project that holds one."""
    for grant in context.grants:
        if grant.level == level or (grant.level == "project" and _streams_in(grant, context, level)):
            yield grant


def needs_viewer(grant: Grant, context: Context, level: Level, uses: str, symptom: str) -> Verdict | None:
    """Judge a grant on a topic or subscription, or on the project that holds one. `level` says which of the two."""
    access = context.access
    if access.role_has(grant.role, uses) != "yes" or grant.member in PUBLIC or is_google_agent(grant.member):
        return None
    reads = f"pubsub.{level}s.get"
    question = grant.member, reads, grant.level, grant.path, grant.source
    answer = access.allows(*question)
    if answer == "yes" or (grant.level == "project" and _reads_some(grant, context, level, reads)):
        return Verdict("pass", f"{grant.member} can also read its settings", role=VIEWER)
    if isinstance(grant.member, Unknown):
        # The member may turn out to be one of Google's agents, which need no viewer role.
        return not_known(f"the member that gets {grant.role}")._replace(role=VIEWER)
    if answer == "maybe":
        return undecided_grant(context, f"whether {grant.member} has {reads}", *question)._replace(role=VIEWER)

    message = f"{grant.member} has {grant.role} but not {reads}, so {symptom}"
    verdict = Verdict(
        "fail", message, f"Grant it {VIEWER} on {short_id(grant.path)}.", member=grant.member, role=VIEWER
    )
    if grant.level != "project":
        return with_addition(verdict, context, level, grant.path, _viewer_grant(grant, context, level, grant.path))
    verdict = verdict._replace(fix=f"Grant it {VIEWER} on each {level} that it uses.")
    streams = _streams_in(grant, context, level)
    if len(streams) == 1:
        path = streams[0].path
        return with_addition(verdict, context, level, path, _viewer_grant(grant, context, level, path))
    return verdict


def _streams_in(project_grant: Grant, context: Context, level: Level) -> list[Topic | Subscription]:
    """The topics or subscriptions of the project that a grant is on."""
    return context.estate.by_project.get((level, project_grant.path), [])


def _reads_some(project_grant: Grant, context: Context, level: Level, reads: str) -> bool:
    """A project-wide role does not say which streams its member uses, so a viewer role on any of them will do."""
    for grant in context.grants_to[identity(project_grant.member)]:
        is_in_project = project_of(grant.path) in (None, project_grant.path)
        if grant.level == level and is_in_project and context.access.role_has(grant.role, reads) == "yes":
            return True
    return False


def _viewer_grant(grant: Grant, context: Context, level: Level, path: Name) -> Addition | None:
    target = id_of(context, path, grant)
    if target is None and grant.level == "project":
        return None
    if grant.form == "member":
        member = f"{SUBJECT}.member"
    else:
        member = _listed_member(grant, context)
        if not member:
            return None
    addition = pubsub_grant(level, path, target or f"{SUBJECT}.{level}", VIEWER, grant.member, member, grant)
    if target is None:
        # The other grant may give a short name, which only its project completes.
        return addition._replace(arguments={"project": f"{SUBJECT}.project", **addition.arguments})
    return addition


def _listed_member(grant: Grant, context: Context) -> str:
    """The expression for one member of a binding or policy. It is empty if none would be right for every caller."""
    email = str(grant.member).removeprefix("serviceAccount:")
    if hcl.module(grant.address):
        return ""
    for account in context.accounts_named.get((grant.source, email.partition("@")[0]), ()):
        if account.path == email and hcl.in_one_module(account, grant):
            return f"{account.address}.member"
    if "@" in email and "PROJECT_NUMBER" not in email:
        return hcl.quoted(str(grant.member))
    return ""
