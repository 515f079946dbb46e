"""Checks that every member has the grants that the spec gives it, and that someone can read each subscription."""

from collections.abc import Iterator
from functools import partial

from provisioner.cloud import errors, iam
from provisioner.cloud.errors import REVIEWER, Propagating
from provisioner.spec.grants import Needed
from provisioner.spec.migration import WantedSubscription
from provisioner.verify import fixes
from provisioner.verify.checks.acting import untested
from provisioner.verify.permissions import ATTACH
from provisioner.verify.read.live import UNKNOWN_AGENT, LiveStream
from pubsub_policies import roles
from pubsub_policies.findings import Evidence, Finding
from pubsub_policies.iam import agent_number

RULE = "permission"
_DENIED = '"User not authorized to perform this action"'
# Each role is granted for one permission, and a connector that lacks it stops with this error.
_USES = {
    ("topic", roles.PUBLISHER): (roles.PUBLISH, '"FATAL: QUEUE delivery failed"'),
    ("topic", roles.VIEWER): ("pubsub.topics.get", '"exists check: permission denied"'),
    ("topic", roles.SUBSCRIBER): (ATTACH, _DENIED),
    ("subscription", roles.SUBSCRIBER): (roles.CONSUME, _DENIED),
    ("subscription", roles.VIEWER): ("pubsub.subscriptions.get", _DENIED),
    ("subscription", "roles/pubsub.editor"): ("pubsub.subscriptions.update", _DENIED),
}


def check(stream: LiveStream) -> Iterator[Finding]:
    findings = []
    for needed in stream.needed:
        # The `missing` rule reports the stream's own resources.
        if needed.resource not in stream.missing:
            findings.append(_check_grant(stream, needed))
    # Grants on one resource share the finding that it is missing or unreadable.
    yield from dict.fromkeys(findings)
    for subscription in stream.migration.subscriptions:
        if subscription.delivery == "pull" and not subscription.consumers and subscription.path not in stream.missing:
            yield _without_consumers(stream, subscription)


def is_in_policy(stream: LiveStream, needed: Needed) -> bool:
    """Say whether the grant was seen in its resource's policy."""
    try:
        return needed.member.lower() in _holders(stream, needed)
    except errors.UNREADABLE:
        return False


def _holders(stream: LiveStream, needed: Needed) -> list[str]:
    policy = stream.policy((needed.kind, needed.resource)) or {}
    return [member.lower() for role, member in iam.grants_in(policy) if role == needed.role]


def _check_grant(stream: LiveStream, needed: Needed) -> Finding:
    """Judge a grant by whether its policy lists it and by whether it works. Either is enough for a verdict."""
    policy_error = None
    try:
        if stream.policy((needed.kind, needed.resource)) is None:
            return _resource_missing(stream, needed)
    except errors.UNREADABLE as error:
        policy_error = error
    if needed.member == UNKNOWN_AGENT:
        try:
            stream.project.number()
        except errors.UNREADABLE as error:
            what = "read the project's number, which names the service agent"
            return errors.unknown(error, RULE, stream.project.path, what, "roles/browser")
    try:
        works, evidence = _try_as_account(stream, needed)
    except errors.UNREADABLE as error:
        return untested(error, RULE, needed.resource)

    if policy_error is None:
        return _verdict(stream, needed, is_in_policy(stream, needed), works, evidence)
    if works is None:
        return _policy_unreadable(stream, needed, policy_error)
    return _verdict(stream, needed, None, works, evidence)


def _resource_missing(stream: LiveStream, needed: Needed) -> Finding:
    fix = f"Create it, or correct its name in the spec. {fixes.provision(stream.migration)}"
    finding = Finding("missing", "fail", needed.resource, f"the {needed.kind} does not exist", fix, "called")
    if needed.kind == "account":
        return Propagating.of(finding)
    return finding


def _policy_unreadable(stream: LiveStream, needed: Needed, error: Exception) -> Finding:
    finding = errors.unknown(error, RULE, needed.resource, f"read the {needed.kind}'s policy", REVIEWER)
    if needed.kind == "account" and errors.is_denied(error) and needed.resource not in stream.found:
        # Google may answer 403 for an account that is too new for it to know.
        return Propagating.of(finding)
    return finding


def _try_as_account(stream: LiveStream, needed: Needed) -> tuple[bool | None, Evidence]:
    """Return whether the grant has its effect, or None if that was not tried, and how that is known."""
    identity = stream.identity
    if needed.member != stream.migration.account.member or needed.resource not in identity.tested:
        return None, "read from a policy"
    if needed.role == roles.VIEWER and needed.resource in identity.called:
        try:
            return identity.can_get(needed.resource), "called"
        except errors.UNREADABLE as error:
            if errors.is_denied(error):
                return False, "called"
            raise
    permission, _ = _USES[needed.kind, needed.role]
    return permission in identity.permissions_on((needed.kind, needed.resource)), "tested"


def _verdict(
    stream: LiveStream, needed: Needed, listed: bool | None, works: bool | None, evidence: Evidence
) -> Finding:
    member, role, provision = needed.member, needed.role, fixes.provision(stream.migration)
    finding = partial(Finding, RULE, resource=needed.resource, evidence=evidence, member=member, role=role)
    if listed is not False and works is not False:
        return finding("pass", message=f"{member} has {role}, to {needed.purpose}")
    if works:
        message = f"{member} lacks {role}, and can {needed.purpose} only through another grant"
        return finding("fail", message=message, fix=provision, evidence="read from a policy")
    if listed:
        fix = f"{fixes.WAIT_FOR_IAM} If it lasts, look for an IAM deny policy above the project."
        return Propagating.of(finding("fail", message=f"{member} has {role}, yet {_harm(needed)}", fix=fix))
    if listed is None:
        # The policy could not be read, so the grant may be there and not have spread yet.
        return Propagating.of(finding("fail", message=f"{member} lacks {role}, so {_harm(needed)}", fix=provision))

    lack = f"{member} lacks {role}"
    if any(holder.startswith(f"deleted:{member.lower()}?") for holder in _holders(stream, needed)):
        lack += " (a deleted account of the same name had it)"
    return finding("fail", message=f"{lack}, so {_harm(needed)}", fix=provision)


def _harm(needed: Needed) -> str:
    if (needed.kind, needed.role) not in _USES or agent_number(needed.member):
        return f"it cannot {needed.purpose}"
    permission, symptom = _USES[needed.kind, needed.role]
    return f"it cannot {needed.purpose}: without {permission} a connector stops with {symptom}"


def _without_consumers(stream: LiveStream, subscription: WantedSubscription) -> Finding:
    """Judge a subscription with `consumers: []`, which leaves it to someone else to let a reader in."""
    finding = partial(Finding, "no-consumer", resource=subscription.path, evidence="read from a policy")
    for grant in stream.estate.grants_on.get(subscription.path, ()):
        member = str(grant.member)
        if grant.role != roles.SUBSCRIBER or grant.condition:
            continue
        if agent_number(member) or member.startswith("deleted:"):
            continue
        return finding("pass", message=f"the spec lists no consumer, but {member} can read it", member=member)
    message = (
        f"the spec lists no consumer and nobody was seen to hold {roles.SUBSCRIBER} on it, "
        "so its changes may expire unread"
    )
    fix = (
        f"List its reader under subscriptions.{subscription.key}.consumers, "
        "or remove that line to use the stream's account."
    )
    return finding("warn", message=message, fix=fix)
