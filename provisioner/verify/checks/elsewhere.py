"""Checks the account's grants on the project's other topics, subscriptions and accounts.

Migrations may share an account. The labels of the live resource say whether a grant is another migration's.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import cast

from provisioner import spec
from provisioner.cloud import errors, iam
from provisioner.errors import BadInput
from provisioner.formats import suggest
from provisioner.spec import account_names, grants
from provisioner.spec.resolve import label_of
from provisioner.verify.checks import excess
from provisioner.verify.read import gather, survey, to_model
from provisioner.verify.read.live import LiveStream
from pubsub_policies import roles
from pubsub_policies.findings import Finding
from pubsub_policies.model import Grant

_WHAT = "read the grants on the project's other topics, subscriptions and accounts"
# A spec can give an account these roles.
_FROM_A_SPEC = {
    "topic": (roles.PUBLISHER, roles.SUBSCRIBER, roles.VIEWER),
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
    error = stream.survey.failure or gather.first_policy_failure(project, stream.places_elsewhere)
    if error:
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

    pairs = iam.grants_in(stream.policies_elsewhere[cast(iam.Kind, grant.level), str(grant.path)])
    member = str(grant.member)
    if _is_needed_there(grant, pairs) or _is_in_spec_nearby(stream, grant, owner):
        return replace(failure, status="pass", message=f"{member} has {grant.role} for migration {owner}", fix="")
    if grant.level == "topic" and not _may_be_in_the_spec(stream, member, pairs, owner):
        return failure
    return replace(failure, status="warn", fix=f"Unless the spec of migration {owner} grants this: {failure.fix}")


def _may_be_in_the_spec(stream: LiveStream, member: str, pairs: set[tuple[str, str]], owner: str) -> bool:
    """Say whether the spec of a topic's migration could have given a member the roles that it has there."""
    held = {role for role, holder in pairs if holder == member}
    if roles.SUBSCRIBER in held and _is_only_publisher(member, pairs):
        # It is that migration's own account, which has no use for attaching subscriptions.
        return False
    # `publishers` and `topic.subscribers` each grant their role together with the viewer's.
    if roles.VIEWER in held and held & {roles.PUBLISHER, roles.SUBSCRIBER}:
        return True
    if roles.SUBSCRIBER in held:
        return False
    # The member may still be that migration's own account, unless another publisher was created for it.
    publishers = {holder for role, holder in pairs if role == roles.PUBLISHER}
    return not any(_was_created_for(stream, publisher, owner) for publisher in publishers - {member})


def _is_needed_there(grant: Grant, pairs: set[tuple[str, str]]) -> bool:
    """Say whether the live policy alone shows that the grant belongs to the other migration."""
    if grant.level == "topic":
        return grant.role != roles.SUBSCRIBER and _is_only_publisher(str(grant.member), pairs)
    # A subscription may have any number of consumers.
    return grant.level == "subscription" and (roles.SUBSCRIBER, grant.member) in pairs


def _is_only_publisher(member: str, pairs: set[tuple[str, str]]) -> bool:
    return {holder for role, holder in pairs if role == roles.PUBLISHER} == {member}


def _is_in_spec_nearby(stream: LiveStream, grant: Grant, owner: str) -> bool:
    """Say whether the other migration's spec is in the same folder as this one, and makes the grant."""

    def read_grants() -> set[tuple[str, str, str]]:
        made = set()
        for path in stream.migration.path.parent.glob("*.y*ml"):
            if label_of(path.stem) != owner:
                continue
            # A spec that is being edited proves nothing, and its own commands report its problems.
            with suppress(BadInput):
                for needed in grants.needed_grants(spec.load(str(path), strict=False), agent=""):
                    made.add((needed.resource, needed.role, needed.member.lower()))
        return made

    made = stream.project.once(("grants of the spec", stream.migration.path.parent, owner), read_grants)
    return (grant.path, grant.role, str(grant.member).lower()) in made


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
