"""Every grant that a migration must have.

The Terraform modules work these out for themselves, so the verifier, which reads this list, checks the modules too.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from provisioner.spec.migration import Migration, WantedSubscription

Kind = Literal["topic", "subscription", "account", "table", "bucket", "key"]

TOKEN_CREATOR = "roles/iam.serviceAccountTokenCreator"


@dataclass(frozen=True)
class Needed:
    kind: Kind
    # A Pub/Sub or KMS path, an account's email, PROJECT.DATASET.TABLE or a bucket's name.
    resource: str
    role: str
    member: str
    # Completes "The member needs it to …".
    purpose: str


def service_agent(project_number: str) -> str:
    return f"serviceAccount:service-{project_number}@gcp-sa-pubsub.iam.gserviceaccount.com"


def needs_service_agent(migration: Migration) -> bool:
    acts = any(one.dead_letter or one.delivery != "pull" for one in migration.subscriptions)
    return acts or bool(migration.spec.topic.kms_key)


def needed_grants(migration: Migration, agent: str) -> list[Needed]:
    """`agent` is the member from `service_agent`."""
    account = migration.account
    grants = []
    for topic in migration.published_topics:
        grants += [
            Needed("topic", topic.path, "roles/pubsub.publisher", account.member, "publish changes"),
            Needed("topic", topic.path, "roles/pubsub.viewer", account.member, "check at start that the topic exists"),
        ]
    for member in migration.spec.impersonators or ():
        grants.append(Needed("account", account.email, TOKEN_CREATOR, member, "act as the account"))
    if key := migration.spec.topic.kms_key:
        grants.append(key_grant(key, agent))
    for subscription in migration.all_subscriptions:
        grants.extend(_for_subscription(subscription, account.member, agent))
    return list({(one.resource, one.role, one.member): one for one in grants}.values())


def key_grant(key: str, agent: str) -> Needed:
    return Needed("key", key, "roles/cloudkms.cryptoKeyEncrypterDecrypter", agent, "encrypt and decrypt messages")


def _for_subscription(one: WantedSubscription, account: str, agent: str) -> Iterator[Needed]:
    for member in one.consumers:
        yield Needed("subscription", one.path, "roles/pubsub.subscriber", member, "pull and ack changes")
        yield Needed("subscription", one.path, "roles/pubsub.viewer", member, "read the subscription's flags at start")
    if one.drain:
        yield Needed("subscription", one.path, "roles/pubsub.editor", account, "drain the subscription")
    if one.dead_letter:
        yield Needed(
            "topic", one.dead_letter.reader.topic.path, "roles/pubsub.publisher", agent, "forward dead letters"
        )
        yield Needed("subscription", one.path, "roles/pubsub.subscriber", agent, "ack what it has dead-lettered")
    yield from delivery_grants(one, agent)


def delivery_grants(one: WantedSubscription, agent: str) -> Iterator[Needed]:
    """What Pub/Sub needs in order to push or export. It refuses to create an export that it cannot write."""
    if one.push and one.push.service_account:
        yield Needed("account", one.push.service_account, TOKEN_CREATOR, agent, "sign push requests")
    writer = agent
    export = one.bigquery or one.cloud_storage
    if export and export.service_account:
        writer = f"serviceAccount:{export.service_account}"
        yield Needed("account", export.service_account, TOKEN_CREATOR, agent, "export as the account")
    if one.bigquery:
        yield Needed("table", one.bigquery.table, "roles/bigquery.dataEditor", writer, "write rows")
    if one.cloud_storage:
        yield Needed("bucket", one.cloud_storage.bucket, "roles/storage.objectCreator", writer, "write files")
        yield Needed("bucket", one.cloud_storage.bucket, "roles/storage.legacyBucketReader", writer, "find the bucket")
