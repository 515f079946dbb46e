"""The verifier checks grants against the list that rendered them, so these tests write the right grants out by hand."""

import pytest

from provisioner.spec.grants import needed_grants

pytestmark = pytest.mark.fast

SHORT = {
    "serviceAccount:orders-cdc@acme-prod.iam.gserviceaccount.com": "ACCOUNT",
    "projects/acme-prod/": "",
    "roles/": "",
}


def granted(migration):
    text = "\n".join(f"{grant.resource} {grant.role} {grant.member}" for grant in needed_grants(migration, "AGENT"))
    for long, short in SHORT.items():
        text = text.replace(long, short)
    return sorted(text.splitlines())


def lines(text):
    return sorted(line.strip() for line in text.strip().splitlines())


def test_the_default_stream_lets_only_its_account_publish_and_pull(load):
    assert granted(load("")) == lines("""
        topics/orders pubsub.publisher ACCOUNT
        topics/orders pubsub.viewer ACCOUNT
        subscriptions/orders-reader pubsub.subscriber ACCOUNT
        subscriptions/orders-reader pubsub.viewer ACCOUNT
    """)


def test_other_publishers_and_subscribers_and_a_shared_dead_letter_topic(load):
    migration = load("""\
publishers: user:pub@example.com
topic: {subscribers: user:sub@example.com}
subscriptions: {reader: {consumers: [], dead_letter: {topic: projects/acme-ops/topics/parking}}}
""")
    assert granted(migration) == lines("""
        topics/orders pubsub.publisher ACCOUNT
        topics/orders pubsub.viewer ACCOUNT
        topics/orders pubsub.publisher user:pub@example.com
        topics/orders pubsub.viewer user:pub@example.com
        topics/orders pubsub.subscriber user:sub@example.com
        topics/orders pubsub.viewer user:sub@example.com
        projects/acme-ops/topics/parking pubsub.publisher AGENT
        subscriptions/orders-reader pubsub.subscriber AGENT
    """)


def test_nothing_is_granted_on_someone_elses_topic(load):
    assert granted(load("topic: {existing: projects/acme-shop/topics/shop}")) == lines("""
        subscriptions/orders-reader pubsub.subscriber ACCOUNT
        subscriptions/orders-reader pubsub.viewer ACCOUNT
    """)


def test_a_stream_with_a_topic_for_each_table(load):
    migration = load("""\
connector: debezium
tables: [a.x, a.y]
impersonators: group:ops@example.com
topic: {kms_key: projects/acme-prod/locations/us-central1/keyRings/r/cryptoKeys/k}
subscriptions:
  app: {tables: a.x, consumers: group:app@example.com, drain: true, dead_letter: {}}
  hook: {tables: a.y, push: {endpoint: "https://example.com"}}
  rows: {bigquery: {table: "acme-data.cdc.{table}"}}
  files: {cloud_storage: {bucket: lake, service_account: writer@acme-data.iam.gserviceaccount.com}}
""")
    assert granted(migration) == lines(f"""
        topics/orders.a.x pubsub.publisher ACCOUNT
        topics/orders.a.x pubsub.viewer ACCOUNT
        topics/orders.a.y pubsub.publisher ACCOUNT
        topics/orders.a.y pubsub.viewer ACCOUNT
        topics/{migration.side_topic.name} pubsub.publisher ACCOUNT
        topics/{migration.side_topic.name} pubsub.viewer ACCOUNT
        orders-cdc@acme-prod.iam.gserviceaccount.com iam.serviceAccountTokenCreator group:ops@example.com
        locations/us-central1/keyRings/r/cryptoKeys/k cloudkms.cryptoKeyEncrypterDecrypter AGENT
        subscriptions/orders-app.a.x pubsub.subscriber group:app@example.com
        subscriptions/orders-app.a.x pubsub.viewer group:app@example.com
        subscriptions/orders-app.a.x pubsub.editor ACCOUNT
        subscriptions/orders-app.a.x pubsub.subscriber AGENT
        topics/orders-app-dead-letter pubsub.publisher AGENT
        subscriptions/orders-app-dead-letter pubsub.subscriber group:app@example.com
        subscriptions/orders-app-dead-letter pubsub.viewer group:app@example.com
        orders-cdc@acme-prod.iam.gserviceaccount.com iam.serviceAccountTokenCreator AGENT
        acme-data.cdc.x bigquery.dataEditor AGENT
        acme-data.cdc.y bigquery.dataEditor AGENT
        writer@acme-data.iam.gserviceaccount.com iam.serviceAccountTokenCreator AGENT
        lake storage.objectCreator serviceAccount:writer@acme-data.iam.gserviceaccount.com
        lake storage.legacyBucketReader serviceAccount:writer@acme-data.iam.gserviceaccount.com
    """)
