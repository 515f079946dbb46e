"""Checks that a stream's parts exist, and are able to carry changes."""

from collections.abc import Iterator

from google import pubsub_v1 as pubsub

from provisioner.cloud.attempts import Spreading, Unread
from provisioner.spec import Migration
from provisioner.spec.migration import WantedSubscription
from provisioner.verify import fixes
from provisioner.verify.read import to_model
from provisioner.verify.read.live import Stream
from provisioner.watch.losses import DELETED_TOPIC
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


def presence(stream: Stream) -> Iterator[Finding]:
    migration = stream.migration
    yield _account(stream)
    for path, live in stream.resources.items():
        if path == migration.account.email:
            continue
        kind = path.split("/")[2].removesuffix("s")
        if isinstance(live, Unread):
            # Google answers 403 for both, so that a stranger learns nothing of what exists.
            what = f"tell whether the {kind} is missing or only hidden from you" if live.denied else f"read the {kind}"
            yield live.finding("missing", path, what, "roles/pubsub.viewer")
        elif live is None:
            message = f"the {kind} does not exist, so {_SYMPTOMS[kind]}"
            yield Finding("missing", "fail", path, message, fixes.provision(migration), "called")
        elif not getattr(live, "detached", False):
            yield Finding("missing", "pass", path, f"the {kind} exists", evidence="called")
    for wanted in migration.all_subscriptions:
        if wanted.path in stream.subscriptions:
            yield _attachment(migration, wanted, stream.subscriptions[wanted.path])


def states(stream: Stream) -> Iterator[Finding]:
    for live in stream.subscriptions.values():
        yield from export_state(live)
    for topic in stream.topics.values():
        yield from topic_state(topic)


def _account(stream: Stream) -> Finding:
    account = stream.migration.account
    live, email = stream.resources[account.email], account.email
    symptom = 'a connector stops with "invalid_grant"'
    if isinstance(live, dict) and live.get("disabled"):
        fix = f"Run {fixes.run('gcloud', 'iam', 'service-accounts', 'enable', email)}."
        return Finding("missing", "fail", email, f"the account is disabled, so {symptom}", fix, "called")
    # Only an account that exists and is enabled gets a token.
    if isinstance(live, dict) or (isinstance(live, Unread) and stream.identity.acted):
        return Finding("missing", "pass", email, "the account exists and is enabled", evidence="called")
    if isinstance(live, Unread):
        finding = live.finding("missing", email, "read the account", "roles/iam.serviceAccountViewer")
        return Spreading.of(finding) if live.denied else finding
    fix = fixes.provision(stream.migration)
    fix = fix if account.managed else f"Create it, or correct service_account. {fix}"
    return Spreading("missing", "fail", email, f"the account does not exist, so {symptom}", fix, "called")


def _attachment(migration: Migration, wanted: WantedSubscription, live: pubsub.Subscription) -> Finding:
    if live.detached:
        return detached(live, fixes.provision(migration))
    if live.topic == wanted.topic.path:
        return Finding("orphaned", "pass", wanted.path, f"it is on {wanted.topic.name}", evidence="called")
    again = fixes.provision(migration, "--confirm", wanted.name)
    return orphaned(live, f"Let its consumer finish the backlog, as it must be made again. {again}")


def detached(live: pubsub.Subscription, then: str) -> Finding:
    message = 'it is detached: its backlog is gone, it gets nothing, and pulls fail with "FAILED_PRECONDITION"'
    fix = f"Run {fixes.run('gcloud', 'pubsub', 'subscriptions', 'delete', live.name)}. {then}"
    return Finding("missing", "fail", live.name, message, fix, "called")


def orphaned(live: pubsub.Subscription, fix: str) -> Finding:
    why = " (a new topic of the same name does not attach it again)" if live.topic == DELETED_TOPIC else ""
    message = f"it is on {live.topic}{why}, so it gets none of the stream's changes"
    return Finding("orphaned", "fail", live.name, message, fix, "called")


def export_state(live: pubsub.Subscription) -> Iterator[Finding]:
    kind = to_model.delivery(live)
    if kind in ("pull", "push"):
        return
    raw = pubsub.Subscription.pb(live)
    config = raw.bigquery_config if kind == "bigquery" else raw.cloud_storage_config
    # A state newer than this client library has only a number.
    state = next((name for name, number in config.State.items() if number == config.state), str(config.state))
    if state in ("ACTIVE", "STATE_UNSPECIFIED") and raw.state != raw.RESOURCE_ERROR:
        yield Finding("resource-state", "pass", live.name, "Pub/Sub reports no fault in the export", evidence="called")
        return
    fix = _EXPORT_FIXES.get(state, "See the subscription's page in the Cloud console for the cause.")
    made = Spreading if state == "PERMISSION_DENIED" else Finding
    yield made("resource-state", "fail", live.name, f"the export has stopped with {state}", fix, "called")


def topic_state(live: pubsub.Topic) -> Iterator[Finding]:
    raw = pubsub.Topic.pb(live)
    if raw.state not in (raw.STATE_UNSPECIFIED, raw.ACTIVE):
        fix = "See the topic's page in the Cloud console for the cause."
        yield Finding("resource-state", "fail", live.name, "Pub/Sub reports that the topic is failing", fix, "called")
