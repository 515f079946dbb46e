"""Lists every grant that a migration must have.

The verifier checks a live project against this list, and the renderer writes plain resources from it. So that the list
cannot vouch for itself, tests/spec/test_grants.py holds it to grants that are written out by hand.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from provisioner.spec.migration import Migration, WantedSubscription
from pubsub_policies.roles import PUBLISHER, SUBSCRIBER, TOKEN_CREATOR, VIEWER

Kind = Literal["topic", "subscription", "account", "table", "bucket", "key"]


@dataclass(frozen=True)
class Needed:
    kind: Kind
    # This is a Pub/Sub or KMS path, an account's email, PROJECT.DATASET.TABLE or a bucket's name.
    resource: str
    role: str
    member: str
    # This completes the sentence "The member needs it to …".
    purpose: str


def service_agent(project_number: str) -> str:
    return f"serviceAccount:service-{project_number}@gcp-sa-pubsub.iam.gserviceaccount.com"


def needs_service_agent(migration: Migration) -> bool:
    if migration.spec.topic.kms_key:
        return True
    return any(subscription.needs_service_agent for subscription in migration.subscriptions)


def needed_grants(migration: Migration, agent: str) -> list[Needed]:
    """`agent` is the member that `service_agent` returns."""
    account = migration.account
    grants = []
    for topic in migration.published_topics:
        for member in migration.publishers:
            grants.append(Needed("topic", topic.path, PUBLISHER, member, "publish changes"))
            grants.append(Needed("topic", topic.path, VIEWER, member, "check at start that the topic exists"))
    for topic in migration.topics:
        for member in migration.topic_subscribers:
            grants.append(Needed("topic", topic.path, SUBSCRIBER, member, "attach subscriptions"))
            grants.append(Needed("topic", topic.path, VIEWER, member, "check that the topic exists"))
    for member in migration.spec.impersonators or ():
        grants.append(Needed("account", account.email, TOKEN_CREATOR, member, "act as the account"))
    if key := migration.spec.topic.kms_key:
        grants.append(key_grant(key, agent))
    for subscription in migration.all_subscriptions:
        grants.extend(_subscription_grants(subscription, account.member, agent))
    distinct = {(grant.resource, grant.role, grant.member): grant for grant in grants}
    return list(distinct.values())


def key_grant(key: str, agent: str) -> Needed:
    return Needed("key", key, "roles/cloudkms.cryptoKeyEncrypterDecrypter", agent, "encrypt and decrypt messages")


def _subscription_grants(subscription: WantedSubscription, account: str, agent: str) -> Iterator[Needed]:
    path = subscription.path
    for member in subscription.consumers:
        yield Needed("subscription", path, SUBSCRIBER, member, "pull and ack changes")
        yield Needed("subscription", path, VIEWER, member, "read the subscription's flags at start")
    if subscription.drain:
        yield Needed("subscription", path, "roles/pubsub.editor", account, "drain the subscription")
    if subscription.dead_letter:
        yield Needed("topic", subscription.dead_letter.topic_path, PUBLISHER, agent, "forward dead letters")
        yield Needed("subscription", path, SUBSCRIBER, agent, "ack what it has dead-lettered")
    yield from delivery_grants(subscription, agent)


def delivery_grants(subscription: WantedSubscription, agent: str) -> Iterator[Needed]:
    """Yield what Pub/Sub needs in order to push or export. It refuses to create an export that it cannot write."""
    if subscription.push and subscription.push.service_account:
        yield Needed("account", subscription.push.service_account, TOKEN_CREATOR, agent, "sign push requests")
    writer = agent
    export = subscription.bigquery or subscription.cloud_storage
    if export and export.service_account:
        writer = f"serviceAccount:{export.service_account}"
        yield Needed("account", export.service_account, TOKEN_CREATOR, agent, "export as the account")
    if subscription.bigquery:
        yield Needed("table", subscription.bigquery.table, "roles/bigquery.dataEditor", writer, "write rows")
    if subscription.cloud_storage:
        bucket = subscription.cloud_storage.bucket
        yield Needed("bucket", bucket, "roles/storage.objectCreator", writer, "write files")
        yield Needed("bucket", bucket, "roles/storage.legacyBucketReader", writer, "find the bucket")
