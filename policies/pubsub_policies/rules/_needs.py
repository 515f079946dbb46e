"""The grants that delivery needs on any resource: an export's table or bucket, a key, an account, a sender's topic."""

from collections.abc import Iterator
from typing import NamedTuple

from .. import hcl, paths
from ..additions import Addition
from ..context import Context
from ..iam import Name, PolicyIndex, agent_number, agent_of, identity
from ..model import Grant, Level, Resource, Subscription, Topic, Unknown, possible_values
from ..names import without_keys
from ..rule import Verdict
from ._terraform import agent_expression, keep, known_project_id, name_for

_WRITES_TABLE = (
    "roles/bigquery.dataEditor",
    "roles/bigquery.dataOwner",
    "roles/bigquery.admin",
    "roles/editor",
    "roles/owner",
)
_OWNS_BUCKET = ("roles/storage.legacyBucketWriter", "roles/storage.legacyBucketOwner", "roles/storage.admin")
_WRITES_OBJECTS = (
    "roles/storage.objectCreator",
    "roles/storage.objectUser",
    "roles/storage.objectAdmin",
    *_OWNS_BUCKET,
)
_READS_BUCKET = ("roles/storage.legacyBucketReader", "roles/storage.bucketViewer", *_OWNS_BUCKET)


class Need(NamedTuple):
    member: Name
    # Any of these roles will do, and the first is the one to advise.
    roles: tuple[str, ...]
    # The grant may be on any of these resources. An unknown path stands for any resource of that level.
    places: list[tuple[Level, Name]]
    what: str
    # This says what happens without the grant.
    effect: str


def export_needs(subscription: Subscription, context: Context) -> list[Need]:
    destination = subscription.destination
    if destination is None:
        return []
    member: Name = agent_of(subscription.path, context.estate.project_numbers)
    if isinstance(subscription.account, Unknown):
        member = subscription.account
    elif subscription.account:
        member = f"serviceAccount:{subscription.account}"
    effect = "the export stops"

    places: list[tuple[Level, Name]]
    if subscription.delivery == "cloud_storage":
        # A plan does not show which project a bucket is in.
        places = [("bucket", destination), ("project", Unknown())]
        what = f"bucket {destination}"
        return [Need(member, roles, places, what, effect) for roles in (_WRITES_OBJECTS, _READS_BUCKET)]
    places = [("table", Unknown()), ("dataset", Unknown()), ("project", Unknown())]
    if isinstance(destination, str) and destination.count(".") >= 2:
        project, dataset, table = destination.rsplit(".", 2)
        places = [
            ("table", f"{project}/{dataset}/{table}"),
            ("dataset", f"{project}/{dataset}"),
            ("project", paths.project(project)),
        ]
    return [Need(member, _WRITES_TABLE, places, f"table {destination}", effect)]


def matching_grants(need: Need, index: PolicyIndex, context: Context) -> Iterator[Grant]:
    """The grants that may meet the need. A custom role may, since its permissions are often in another state."""
    for level, path in need.places:
        for grant in index.maybe_on(level, path):
            role_fits = grant.role in need.roles or not str(grant.role).startswith("roles/")
            if role_fits and _may_be_granted_to(need.member, grant, context):
                yield grant


def _may_be_granted_to(member: Name, grant: Grant, context: Context) -> bool:
    holders = possible_values(grant.member)
    if isinstance(member, Unknown) or not holders or grant.partial:
        return True
    if "PROJECT_NUMBER" in member and not agent_number(member):
        # Only the domain of another service's agent is known. A plan hides the text around an unknown project number.
        domain = member.partition("@")[2]
        return isinstance(grant.member, Unknown) or _is_agent_in(grant.member, domain)
    wanted = set(context.access.holders(member))
    return any(wanted.intersection(context.access.names(holder)) for holder in holders)


def _is_agent_in(member: str, domain: str) -> bool:
    if member == "serviceAccount:cloud-logs@system.gserviceaccount.com":
        # A sink without an identity of its own writes as this account.
        return domain.startswith("gcp-sa-logging.")
    return member.endswith(f"@{domain}")


def judge_need(need: Need, context: Context, who: str = "") -> Verdict:
    """Such a grant is often in another state, so its absence only warns. Taking it away fails."""
    role = need.roles[0]
    if not who and agent_number(need.member):
        who = "the service agent"
    who = who or str(need.member)
    verdict = Verdict("pass", f"{who} has a grant on {need.what}", member=str(need.member), role=role)
    if any(matching_grants(need, context.granted, context)):
        return verdict
    for taken in matching_grants(need, context.revoked, context):
        message = f"{who} loses {taken.role} on {need.what} with {taken.address}, so {need.effect}"
        return verdict._replace(status="fail", message=message, fix=keep(taken))
    message = f"no grant in this plan gives {who} {role} on {need.what}. Without one, {need.effect}"
    fix = f"Grant {need.member} {role} on {need.what}, unless that is done elsewhere."
    return verdict._replace(status="warn", message=message, fix=fix)


def with_grant(
    verdict: Verdict,
    context: Context,
    subject: Topic | Subscription,
    need: Need,
    type_: str,
    target: dict[str, str],
    dependency: tuple[str, str],
) -> Verdict:
    """Offer the grant. It never refers to the subject, so that the subject can depend on it without a cycle.

    `target` has the arguments that name the grant's resource, and `dependency` has that resource's kind and name.
    """
    if verdict.status == "pass" or any(matching_grants(need, context.revoked, context)):
        return verdict
    if isinstance(need.member, Unknown) or "@" not in need.member:
        return verdict
    lookup = None
    waits_for = [dependency]
    if agent_number(need.member):
        member, lookup = agent_expression(context, subject, known_project_id(subject), in_root=True)
    else:
        member = hcl.quoted(need.member)
        waits_for.append(("account", need.member.removeprefix("serviceAccount:")))

    arguments = {name: hcl.quoted(value) for name, value in target.items()}
    arguments |= {"role": hcl.quoted(verdict.role), "member": member}
    new_blocks = _blocks_that_create(waits_for, subject, context)
    if new_blocks:
        arguments["depends_on"] = f"[{', '.join(new_blocks)}]"
    addition = Addition(
        type=f"google_{type_}_iam_member",
        name=name_for(subject, verdict.role),
        arguments=arguments,
        effect=(dependency, verdict.role, identity(need.member)),
        lookup=lookup,
        in_root=True,
    )
    fix = verdict.fix
    if subject.created and not hcl.module(subject.address) and type_ != "service_account":
        fix += " Google checks the grant when this resource is created, so list the grant in its depends_on."
    return verdict._replace(addition=addition, fix=fix)


def _blocks_that_create(dependencies: list[tuple[str, str]], subject: Resource, context: Context) -> list[str]:
    """The root module's resources and module calls that create any of the dependencies."""
    blocks = []
    for kind, name in dependencies:
        address = context.estate.new_dependencies.get((subject.source, kind, name))
        if address:
            blocks.append(".".join(without_keys(address).split(".")[:2]))
    return list(dict.fromkeys(blocks))
