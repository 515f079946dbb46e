"""Checks the account's grants on the project's other topics, subscriptions and accounts.

Migrations may share an account. The labels of the live resource say whether a grant is another migration's.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import cast

from provisioner.cloud import errors, iam
from provisioner.formats import suggest
from provisioner.spec import account_names
from provisioner.verify.checks import excess
from provisioner.verify.read import survey, to_model
from provisioner.verify.read.live import LiveStream
from pubsub_policies import roles
from pubsub_policies.findings import Finding
from pubsub_policies.model import Grant

_WHAT = "read the grants on the project's other topics, subscriptions and accounts"
# A spec can give an account these roles. In each list, the first is the one that does the work.
_FROM_A_SPEC = {
    "topic": (roles.PUBLISHER, roles.VIEWER),
    "subscription": (roles.SUBSCRIBER, roles.VIEWER, "roles/pubsub.editor"),
    "account": (roles.TOKEN_CREATOR,),
}


def check(stream: LiveStream) -> Iterator[Finding]:
    if finding := _not_covered(stream):
        yield finding
    member = stream.migration.account.member.lower()
    for grant in to_model.grants(stream.policies_elsewhere):
        if str(grant.member).lower() != member:
            continue
        try:
            given = excess.given_by(stream, grant)
        except errors.UNREADABLE as error:
            yield excess.role_unreadable(error, grant)
            continue
        if given:
            yield _judge(stream, grant, excess.not_in_spec(stream, grant, given, "read from a policy"))


def _not_covered(stream: LiveStream) -> Finding | None:
    project = stream.project
    try:
        if stream.survey.failure:
            raise stream.survey.failure
        for place in stream.places_elsewhere:
            project.policy(*place)
    except errors.UNREADABLE as error:
        return errors.unknown(error, excess.RULE, project.path, _WHAT, errors.REVIEWER)
    if not stream.survey.too_large:
        return None
    options = [f"--scope={project.path}", f"--query=policy:{stream.migration.account.email}"]
    search = suggest.shell("gcloud", "asset", "search-all-iam-policies", *options)
    message = f"did not {_WHAT}: it has over {survey.MOST_POLICIES:,}"
    return Finding(excess.RULE, "warn", project.path, message, f"{search} lists the account's.")


def _judge(stream: LiveStream, grant: Grant, failure: Finding) -> Finding:
    """Removing another migration's grant would break its stream, so that is advised only where it is known not to."""
    owner = None
    if not grant.condition and grant.role in _FROM_A_SPEC[grant.level]:
        owner = _owner(stream, grant)
    if owner is None:
        if stream.migration.account.managed:
            return failure
        return replace(failure, status="warn", fix=f"Unless the account needs this for other work: {failure.fix}")

    policy = stream.policies_elsewhere[cast(iam.Kind, grant.level), str(grant.path)]
    working_role = _FROM_A_SPEC[grant.level][0]
    holders = {member for role, member in iam.grants_in(policy) if role == working_role}
    is_the_owners = False
    if grant.level == "topic":
        if any(_was_created_for(stream, holder, owner) for holder in holders - {grant.member}):
            return failure
        is_the_owners = holders == {grant.member}
    elif grant.level == "subscription":
        # A subscription may have any number of consumers.
        is_the_owners = grant.member in holders
    if is_the_owners:
        return replace(failure, status="pass", message=f"{grant.member} has {grant.role} for migration {owner}", fix="")
    return replace(failure, status="warn", fix=f"Unless the spec of migration {owner} grants this: {failure.fix}")


def _owner(stream: LiveStream, grant: Grant) -> str | None:
    """Return the other migration that a resource is part of. An account is part of those where it holds a role."""
    paths = [str(grant.path)]
    if grant.level == "account":
        paths = [path for _, path in stream.survey.places.get(f"serviceaccount:{grant.path}", ())]
    for path in paths:
        label = stream.survey.owners.get(path)
        if label and label != stream.migration.labels["migration"]:
            return label
    return None


def _was_created_for(stream: LiveStream, member: str, label: str) -> bool:
    try:
        accounts = stream.project.accounts()
    except errors.UNREADABLE:
        return False
    account = accounts.get(member.removeprefix("serviceAccount:"), {})
    return account_names.was_created_for(account, label)
