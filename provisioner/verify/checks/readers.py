"""Warns of whoever can read the stream's changes, or keeps a copy of them, without being named in the spec."""

from collections.abc import Iterator

from google import pubsub_v1 as pubsub

from provisioner.cloud import errors
from provisioner.formats import suggest
from provisioner.spec.migration import WantedSubscription
from provisioner.stream.throwaway import is_throwaway
from provisioner.verify import fixes
from provisioner.verify.permissions import ATTACH
from provisioner.verify.read.live import LiveStream
from pubsub_policies import paths, roles
from pubsub_policies.findings import Finding
from pubsub_policies.iam import PUBLIC, agent_number
from pubsub_policies.model import Grant

READER = "unlisted-reader"
SUBSCRIPTION = "unlisted-subscription"
# Every project has administrators, and operators need these roles. `audit` judges who holds them.
_ADMINISTRATORS = ("roles/owner", "roles/editor", "roles/pubsub.admin", "roles/pubsub.editor")


def check(stream: LiveStream) -> Iterator[Finding]:
    for subscription in stream.migration.all_subscriptions:
        yield from _on_subscription(stream, subscription)
    for topic in stream.topics_with_changes:
        if topic in stream.topics:
            yield from _on_resource(stream, topic, ATTACH, "attach a subscription to it", "topic.subscribers")
            yield from _other_subscriptions(stream, topic)
    yield from _on_project(stream)


def _on_subscription(stream: LiveStream, subscription: WantedSubscription) -> Iterator[Finding]:
    if subscription.delivery == "pull" and not subscription.consumers:
        # With `consumers: []`, the spec leaves it to someone else to let readers in.
        return
    yield from _on_resource(stream, subscription.path, roles.CONSUME, "pull and ack its changes", "its `consumers`")


def _on_resource(stream: LiveStream, path: str, permission: str, ability: str, key: str) -> Iterator[Finding]:
    """The rules report a policy that could not be read."""
    if path not in stream.estate.policies_read:
        return
    named = set()
    for needed in stream.needed_on.get(path, ()):
        if permission in roles.ROLES[needed.role]:
            named.add(needed.member.lower())
    warnings = []
    for grant in stream.estate.grants_on.get(path, ()):
        if str(grant.member).lower() in named or not _is_outsider(stream, grant):
            continue
        try:
            if permission in _permissions(stream, grant):
                warnings.append(_warning(grant, ability, f"If it should, list it in {key}."))
        except errors.UNREADABLE as error:
            what = f"tell whether {grant.role} lets {grant.member} {ability}"
            warnings.append(errors.unknown(error, READER, path, what, errors.REVIEWER, "warn"))
    yield from warnings
    is_public = any(grant.member in PUBLIC for grant in stream.estate.grants_on.get(path, ()))
    if not warnings and not is_public:
        yield Finding(READER, "pass", path, "its policy names no reader beyond the spec's", "", "read from a policy")


def _on_project(stream: LiveStream) -> Iterator[Finding]:
    for grant in stream.estate.grants_on.get(stream.project.path, ()):
        if grant.role in _ADMINISTRATORS or not _is_outsider(stream, grant):
            continue
        # `project-wide-role` reports the spec's own consumers.
        if str(grant.member).lower() in stream.members:
            continue
        try:
            can_read = roles.CONSUME in _permissions(stream, grant)
        except errors.UNREADABLE as error:
            what = f"tell whether {grant.role} lets {grant.member} read the changes"
            yield errors.unknown(error, READER, stream.project.path, what, errors.REVIEWER, "warn")
            continue
        if can_read:
            advice = "If it needs that, waive this rule for it."
            yield _warning(grant, "pull and ack the changes of every subscription", advice)


def _is_outsider(stream: LiveStream, grant: Grant) -> bool:
    """Other rules report the public, deleted members and the stream's own account. Pub/Sub's agent is no reader."""
    member = str(grant.member)
    if member in PUBLIC or member.startswith("deleted:") or agent_number(member):
        return False
    return member.lower() != stream.migration.account.member.lower()


def _permissions(stream: LiveStream, grant: Grant) -> frozenset[str]:
    role = str(grant.role)
    if role.startswith("roles/"):
        return roles.ROLES.get(role, frozenset())
    return stream.project.role(role)


def _warning(grant: Grant, ability: str, advice: str) -> Finding:
    member, role = str(grant.member), str(grant.role)
    message = f"{member} has {role}, so it can {ability}, and the spec does not say so"
    fix = f"{advice} Otherwise run {fixes.revoke_command(grant)}."
    return Finding(READER, "warn", str(grant.path), message, fix, "read from a policy", member=member, role=role)


def _others_on(stream: LiveStream, topic: str) -> list[str]:
    """Return the paths of the topic's subscriptions that are not the spec's, without the temporary ones of `peek`."""
    others = []
    for path in stream.subscriptions_of(topic):
        if path in stream.parts:
            continue
        listed = _listed(stream, path)
        if listed is None or not is_throwaway(listed):
            others.append(path)
    return others


def _other_subscriptions(stream: LiveStream, topic: str) -> Iterator[Finding]:
    try:
        others = _others_on(stream, topic)
    except errors.UNREADABLE as error:
        yield errors.unknown(error, SUBSCRIPTION, topic, "list its subscriptions", roles.VIEWER)
        return
    if not others:
        yield Finding(SUBSCRIPTION, "pass", topic, "it has only the spec's subscriptions", evidence="called")
    is_shared = any(needed.role == roles.SUBSCRIBER for needed in stream.needed_on.get(topic, ()))
    for path in others:
        where = f"project {paths.project_id_of(path)}"
        if is_shared and _may_be_a_subscribers(stream, path):
            message = f"it is attached from {where}, as topic.subscribers allows"
            yield Finding(SUBSCRIPTION, "pass", path, message, evidence="called")
            continue
        message = f"it is in {where} and gets every change on {paths.short_id(topic)}, but the spec does not name it"
        detach = suggest.shell("gcloud", "pubsub", "topics", "detach-subscription", path)
        accept = "list its owner in topic.subscribers"
        if paths.project_of(path) == stream.project.path:
            accept = "add it to `subscriptions` and adopt it, or waive this rule for it"
        fix = f"If it should, {accept}. To cut it off and discard its backlog, run {detach}."
        yield Finding(SUBSCRIPTION, "warn", path, message, fix, "called")


def _may_be_a_subscribers(stream: LiveStream, path: str) -> bool:
    """Google does not say who attached a subscription. A subscriber's is in another project, or in another spec."""
    if paths.project_of(path) != stream.project.path:
        return True
    listed = _listed(stream, path)
    return listed is not None and listed.labels.get("migration") not in (None, stream.migration.labels["migration"])


def _listed(stream: LiveStream, path: str) -> pubsub.Subscription | None:
    try:
        return stream.project.subscriptions().get(path)
    except errors.UNREADABLE:
        return None
