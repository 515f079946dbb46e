"""Checks that every member has the grants that the spec gives it, and that someone can read each subscription."""

from collections.abc import Iterator
from functools import partial

from provisioner.cloud import iam
from provisioner.cloud.attempts import REVIEWER, Spreading, Unread
from provisioner.spec.grants import Needed
from provisioner.spec.migration import WantedSubscription
from provisioner.verify import fixes
from provisioner.verify.checks.acting import untested
from provisioner.verify.read.live import UNKNOWN_AGENT, Stream
from pubsub_policies.findings import Evidence, Finding

RULE = "permission"
_AGENT = "@gcp-sa-pubsub."
_DENIED = '"User not authorized to perform this action"'
# The permission that a role is granted for, and what its member sees without it.
_USES = {
    ("topic", "roles/pubsub.publisher"): ("pubsub.topics.publish", '"FATAL: QUEUE delivery failed"'),
    ("topic", "roles/pubsub.viewer"): ("pubsub.topics.get", '"exists check: permission denied"'),
    ("subscription", "roles/pubsub.subscriber"): ("pubsub.subscriptions.consume", _DENIED),
    ("subscription", "roles/pubsub.viewer"): ("pubsub.subscriptions.get", _DENIED),
    ("subscription", "roles/pubsub.editor"): ("pubsub.subscriptions.update", _DENIED),
}


def check(stream: Stream) -> Iterator[Finding]:
    # The `missing` rule reports the stream's own resources.
    absent = {path for path, live in stream.resources.items() if live is None}
    # Grants on one resource share the finding that it is missing or unreadable.
    yield from dict.fromkeys(_grant(stream, needed) for needed in stream.needed if needed.resource not in absent)
    for one in stream.migration.subscriptions:
        if one.delivery == "pull" and not one.consumers and one.path not in absent:
            yield _without_consumers(stream, one)


def in_policy(stream: Stream, needed: Needed) -> bool:
    return needed.member.lower() in _holders(stream, needed)


def _holders(stream: Stream, needed: Needed) -> list[str]:
    policy = stream.policies[needed.kind, needed.resource]
    grants = iam.grants_in(policy) if isinstance(policy, dict) else ()
    return [member.lower() for role, member in grants if role == needed.role]


def _grant(stream: Stream, needed: Needed) -> Finding:
    policy = stream.policies[needed.kind, needed.resource]
    if policy is None:
        made = Spreading if needed.kind == "account" else Finding
        fix = f"Create it, or correct its name in the spec. {fixes.provision(stream.migration)}"
        return made("missing", "fail", needed.resource, f"the {needed.kind} does not exist", fix, "called")
    if needed.member == UNKNOWN_AGENT and isinstance(stream.number, Unread):
        what = "read the project's number, which names the service agent"
        return stream.number.finding(RULE, f"projects/{stream.migration.project}", what, "roles/browser")
    works, evidence = _works(stream, needed)
    if isinstance(works, Unread):
        return untested(RULE, needed.resource, works)
    if isinstance(policy, Unread) and works is None:
        return _unreadable(stream, needed, policy)
    return _verdict(stream, needed, None if isinstance(policy, Unread) else in_policy(stream, needed), works, evidence)


def _unreadable(stream: Stream, needed: Needed, policy: Unread) -> Finding:
    unknown = policy.finding(RULE, needed.resource, f"read the {needed.kind}'s policy", REVIEWER)
    # Google may answer 403 for an account that is too new for it to know.
    unseen = needed.kind == "account" and not isinstance(stream.resources.get(needed.resource), dict)
    return Spreading.of(unknown) if policy.denied and unseen else unknown


def _works(stream: Stream, needed: Needed) -> tuple[bool | Unread | None, Evidence]:
    """Whether the grant has its effect. None where that was not tried as the account."""
    identity = stream.identity
    if needed.member != stream.migration.account.member or needed.resource not in identity.tested:
        return None, "read from a policy"
    if needed.role == "roles/pubsub.viewer" and needed.resource in identity.called:
        answer = identity.called[needed.resource]
        if isinstance(answer, Unread):
            return False if answer.denied else answer, "called"
        return answer is not None, "called"
    held = identity.tested[needed.resource]
    return held if isinstance(held, Unread) else _USES[needed.kind, needed.role][0] in held, "tested"


def _verdict(stream: Stream, needed: Needed, listed: bool | None, works: bool | None, evidence: Evidence) -> Finding:
    """From whether the policy lists the grant, and whether it works. At least one of them is known."""
    member, role, provision = needed.member, needed.role, fixes.provision(stream.migration)
    finding = partial(Finding, RULE, resource=needed.resource, evidence=evidence, member=member, role=role)
    if listed is not False and works is not False:
        return finding("pass", message=f"{member} has {role}, to {needed.purpose}")
    if works:
        message = f"{member} lacks {role}, and can {needed.purpose} only through another grant"
        return finding("fail", message=message, fix=provision, evidence="read from a policy")
    if listed:
        fix = f"{fixes.WAIT_FOR_IAM} If it lasts, look for an IAM deny policy above the project."
        return Spreading.of(finding("fail", message=f"{member} has {role}, yet {_harm(needed)}", fix=fix))
    remade = any(holder.startswith(f"deleted:{member.lower()}?") for holder in _holders(stream, needed))
    note = " (a deleted account of the same name had it)" if remade else ""
    lacking = finding("fail", message=f"{member} lacks {role}{note}, so {_harm(needed)}", fix=provision)
    # Unless the policy was read, the grant may be there and not have spread yet.
    return Spreading.of(lacking) if listed is None else lacking


def _harm(needed: Needed) -> str:
    if (needed.kind, needed.role) not in _USES or _AGENT in needed.member:
        return f"it cannot {needed.purpose}"
    permission, symptom = _USES[needed.kind, needed.role]
    return f"it cannot {needed.purpose}: without {permission} a connector stops with {symptom}"


def _without_consumers(stream: Stream, one: WantedSubscription) -> Finding:
    """For `consumers: []`, which leaves granting a reader to someone else."""
    grants = stream.estate.grants_on.get(one.path, ())
    for grant in grants:
        member = str(grant.member)
        reads = grant.role == "roles/pubsub.subscriber" and not grant.condition
        if reads and _AGENT not in member and not member.startswith("deleted:"):
            message = f"the spec lists no consumer, but {member} can read it"
            return Finding("no-consumer", "pass", one.path, message, evidence="read from a policy", member=member)
    message = "the spec lists no consumer and nobody was seen to hold roles/pubsub.subscriber on it, so its changes may"
    fix = f"List its reader under subscriptions.{one.key}.consumers, or remove that line to use the stream's account."
    return Finding("no-consumer", "warn", one.path, f"{message} expire unread", fix, "read from a policy")
