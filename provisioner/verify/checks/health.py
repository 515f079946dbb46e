"""Checks that a stream's parts exist, and are able to carry changes."""

from collections.abc import Iterator
from functools import partial

from google import pubsub_v1 as pubsub

from provisioner.cloud import errors
from provisioner.cloud.delivery import delivery_of
from provisioner.cloud.errors import Propagating
from provisioner.cloud.project import read_ahead
from provisioner.formats import suggest
from provisioner.spec import Migration
from provisioner.spec.migration import WantedSubscription
from provisioner.verify import fixes
from provisioner.verify.read.live import LiveStream
from provisioner.watch.evidence import DELETED_TOPIC
from pubsub_policies import paths, roles
from pubsub_policies.findings import Finding

_SYMPTOMS = {
    "topic": 'a connector stops with "the topic does not exist"',
    "subscription": 'changes are not kept for its reader, which stops with "Resource not found"',
    "schema": "every publish is refused",
}
_EXPORT_FIXES = {
    "PERMISSION_DENIED": "Restore the grants on the table or bucket, by applying the stream's Terraform again.",
    "NOT_FOUND": "Create the table or bucket again, then apply the stream's Terraform for its grants.",
    "SCHEMA_MISMATCH": "Change the table's columns to fit the messages.",
}


def presence(stream: LiveStream) -> Iterator[Finding]:
    migration = stream.migration
    yield _account(stream)
    for path, read in stream.parts.items():
        if path == migration.account.email:
            continue
        kind = paths.kind_of(path)
        try:
            live = read()
        except errors.UNREADABLE as error:
            yield unreadable(error, path)
            continue
        if live is None:
            message = f"the {kind} does not exist, so {_SYMPTOMS[kind]}"
            yield Finding("missing", "fail", path, message, fixes.provision(migration), "called")
        elif not getattr(live, "detached", False):
            yield Finding("missing", "pass", path, f"the {kind} exists", evidence="called")
    for wanted in migration.all_subscriptions:
        if wanted.path in stream.subscriptions:
            yield _attachment(migration, wanted, stream.subscriptions[wanted.path])


def existing_topics(stream: LiveStream) -> Iterator[Finding]:
    """Check that the topics of `topic.existing` are there. Their settings are their owner's."""
    if not stream.migration.subscribes_only:
        return
    # A subscription that is attached shows that its topic exists, and that takes no role on the topic.
    attached = {live.topic for live in stream.subscriptions.values()}
    used = dict.fromkeys(subscription.topic.path for subscription in stream.migration.subscriptions)
    read_ahead(*(partial(stream.project.topic, path) for path in used if path not in attached))
    for path in used:
        try:
            exists = path in attached or stream.project.topic(path) is not None
        except errors.UNREADABLE as error:
            yield unreadable(error, path)
            continue
        if exists:
            yield Finding("missing", "pass", path, "the topic exists", evidence="called")
        else:
            message = f"the topic does not exist in project {paths.project_id_of(path)}, so no changes arrive"
            yield Finding("missing", "fail", path, message, fixes.FOR_SOMEONE_ELSES_TOPIC, "called")


def states(stream: LiveStream) -> Iterator[Finding]:
    for subscription in stream.subscriptions.values():
        yield from export_state(subscription)
    for topic in stream.topics.values():
        yield from topic_state(topic)


def unreadable(error: Exception, path: str) -> Finding:
    what = f"read the {paths.kind_of(path)}"
    if errors.is_denied(error):
        # Google answers 403 for both, so that a stranger learns nothing of what exists.
        what = f"tell whether the {paths.kind_of(path)} is missing or only hidden from you"
    return errors.unknown(error, "missing", path, what, roles.VIEWER)


def _account(stream: LiveStream) -> Finding:
    email = stream.migration.account.email
    passed = Finding("missing", "pass", email, "the account exists and is enabled", evidence="called")
    try:
        account = stream.account()
    except errors.UNREADABLE as error:
        if stream.identity.acted:
            # Only an account that exists and is enabled gets a token.
            return passed
        finding = errors.unknown(error, "missing", email, "read the account", "roles/iam.serviceAccountViewer")
        if errors.is_denied(error):
            return Propagating.of(finding)
        return finding

    symptom = 'a connector stops with "invalid_grant"'
    if account is None:
        fix = fixes.provision(stream.migration)
        if not stream.migration.account.managed:
            fix = f"Create it, or correct service_account. {fix}"
        return Propagating("missing", "fail", email, f"the account does not exist, so {symptom}", fix, "called")
    if account.get("disabled"):
        fix = f"Run {suggest.shell('gcloud', 'iam', 'service-accounts', 'enable', email)}."
        return Finding("missing", "fail", email, f"the account is disabled, so {symptom}", fix, "called")
    return passed


def _attachment(migration: Migration, wanted: WantedSubscription, live: pubsub.Subscription) -> Finding:
    if live.detached:
        return detached(live, fixes.provision(migration))
    if live.topic == wanted.topic.path:
        return Finding("orphaned", "pass", wanted.path, f"it is on {wanted.topic.name}", evidence="called")
    recreate = fixes.provision(migration, "--confirm", wanted.name)
    return orphaned(live, f"Let its consumer finish the backlog, as it must be re-created. {recreate}")


def detached(live: pubsub.Subscription, next_step: str) -> Finding:
    message = 'it is detached: its backlog is gone, it gets nothing, and pulls fail with "FAILED_PRECONDITION"'
    fix = f"Run {suggest.shell('gcloud', 'pubsub', 'subscriptions', 'delete', live.name)}. {next_step}"
    return Finding("missing", "fail", live.name, message, fix, "called")


def orphaned(live: pubsub.Subscription, fix: str) -> Finding:
    where = live.topic
    if live.topic == DELETED_TOPIC:
        where += " (a new topic of the same name does not attach it again)"
    message = f"it is on {where}, so it gets none of the stream's changes"
    return Finding("orphaned", "fail", live.name, message, fix, "called")


def export_state(live: pubsub.Subscription) -> Iterator[Finding]:
    raw = pubsub.Subscription.pb(live)
    match delivery_of(live):
        case "bigquery":
            config = raw.bigquery_config
        case "cloud_storage":
            config = raw.cloud_storage_config
        case _:
            return
    # A state that is newer than this client library has only a number.
    names = {number: name for name, number in config.State.items()}
    state = names.get(config.state, str(config.state))
    if state in ("ACTIVE", "STATE_UNSPECIFIED") and raw.state != raw.RESOURCE_ERROR:
        yield Finding("resource-state", "pass", live.name, "Pub/Sub reports no fault in the export", evidence="called")
        return
    fix = _EXPORT_FIXES.get(state, "See the subscription's page in the Cloud console for the cause.")
    finding = Finding("resource-state", "fail", live.name, f"the export has stopped with {state}", fix, "called")
    if state == "PERMISSION_DENIED":
        finding = Propagating.of(finding)
    yield finding


def topic_state(live: pubsub.Topic) -> Iterator[Finding]:
    raw = pubsub.Topic.pb(live)
    if raw.state not in (raw.STATE_UNSPECIFIED, raw.ACTIVE):
        fix = "See the topic's page in the Cloud console for the cause."
        yield Finding("resource-state", "fail", live.name, "Pub/Sub reports that the topic is failing", fix, "called")
