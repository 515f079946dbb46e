"""For any live stream, `init --from` writes a spec that changes nothing, or names what it cannot express."""

import json
import random

import pytest
from google import pubsub_v1 as pubsub

from provisioner import spec
from provisioner.cloud import Cloud
from provisioner.errors import BadInput, Refused
from provisioner.lifecycle.from_live import writing
from provisioner.spec import offline
from provisioner.target import sandbox_target
from tests import streams
from tests.lifecycle.test_existing_estate import settings_in

SCHEMA = json.dumps({"type": "record", "name": "Row", "fields": [{"name": "id", "type": "long"}]})
NAMES = ["{table}-to-dwh", "Lake.public.{table}", "sub_public_{table}_v2", "{table}"]


class RandomStream:
    """Makes a stream through the API, and remembers which of its settings no spec can express."""

    def __init__(self, stage, seed):
        self.stage, self.random = stage, random.Random(seed)
        self.project = f"random-stream-{seed}"
        self.cloud = Cloud(sandbox_target(stage.sandbox), self.project, None)
        self.account = f"pusher@{self.project}.iam.gserviceaccount.com"
        streams.create_account(self.cloud, self.account)
        streams.grant(
            self.cloud, "account", self.account, "roles/iam.serviceAccountTokenCreator", streams.agent(self.cloud)
        )
        self.inexpressible = {}
        self.parking = self.put("topics/parking", {})
        self.put("subscriptions/parked", {"topic": self.parking})

        tables = self.random.choice([[None], [None], ["orders", "order_items", "refunds"]])
        self.source = f"projects/{self.project}/topics/{'Shop_DB.*' if tables[0] else 'Shop_DB'}"
        topic_settings = self.topic_settings(with_schema=not tables[0])
        topics = {
            table: self.put(f"topics/Shop_DB.public.{table}" if table else "topics/Shop_DB", topic_settings)
            for table in tables
        }
        if tables[0] and self.chance(0.2):
            body = {"topic": {"messageRetentionDuration": "777s"}, "updateMask": "messageRetentionDuration"}
            stage.sandbox.request("PATCH", f"pubsub/v1/{topics['refunds']}", body)
            self.inexpressible["Shop_DB"] = "message_retention_duration"
        self.subscriptions = []
        for template in self.random.sample(NAMES, self.random.randint(1, 3)):
            settings, problem = self.subscription_settings()
            for table, topic in topics.items():
                if self.chance(0.2):
                    settings, problem = self.subscription_settings()
                name = template.format(table=table or "all")
                self.subscriptions.append(self.put(f"subscriptions/{name}", {"topic": topic, **settings}))
                if problem:
                    self.inexpressible[name] = problem

    def chance(self, probability):
        return self.random.random() < probability

    def put(self, path, body):
        return self.stage.sandbox.request("PUT", f"pubsub/v1/projects/{self.project}/{path}", body)["name"]

    def some_of(self, choices):
        return {field: self.random.choice(values) for field, values in choices.items() if self.chance(0.4)}

    def topic_settings(self, with_schema):
        settings = self.some_of(
            {
                "labels": [{"team": "shop"}, {"on": "", "cost-center": "007"}],
                "messageRetentionDuration": ["600s", "90061s", "2678400s"],
                "messageStoragePolicy": [{"allowedPersistenceRegions": ["europe-west4", "europe-west1"]}],
            }
        )
        if with_schema and self.chance(0.4):
            path = f"pubsub/v1/projects/{self.project}/schemas?schemaId=rows"
            schema = self.stage.sandbox.request("POST", path, {"type": "AVRO", "definition": SCHEMA})["name"]
            settings["schemaSettings"] = {"schema": schema, "encoding": self.random.choice(["JSON", "BINARY"])}
        return settings

    def subscription_settings(self):
        settings = self.some_of(
            {
                "labels": [{"runner": "dataflow"}, {"yes": "null"}],
                "ackDeadlineSeconds": [10, 61, 600],
                "messageRetentionDuration": ["600s", "86401s", "2678400s"],
                "enableMessageOrdering": [True],
                "retainAckedMessages": [True],
                "expirationPolicy": [{}, {"ttl": "31536000s"}],
                "filter": ['attributes.kind = "a: #b ${c}"', "attributes:eu"],
                "retryPolicy": [{"minimumBackoff": "0s"}, {"minimumBackoff": "5s", "maximumBackoff": "61s"}],
                "deadLetterPolicy": [{"deadLetterTopic": self.parking, "maxDeliveryAttempts": n} for n in (0, 100)],
            }
        )
        if settings.get("labels") == {"runner": "dataflow"}:
            return settings, None
        delivery, problem = self.random.choice([({}, None), self.push(), self.bigquery(), self.bucket(), self.oddity()])
        return {**settings, **delivery}, problem

    def push(self):
        push = {"pushEndpoint": "https://example.com/a?b=c", "oidcToken": {"serviceAccountEmail": self.account}}
        return {"pushConfig": push | self.some_of({"noWrapper": [{}, {"writeMetadata": True}]})}, None

    def bigquery(self):
        table = f"{self.project}.raw.orders"
        streams.grant(self.cloud, "table", table, "roles/bigquery.dataEditor", streams.agent(self.cloud))
        return {
            "bigqueryConfig": {"table": table} | self.some_of({"useTableSchema": [True], "writeMetadata": [True]})
        }, None

    def bucket(self):
        for role in ("roles/storage.objectCreator", "roles/storage.legacyBucketReader"):
            streams.grant(self.cloud, "bucket", self.project, role, streams.agent(self.cloud))
        more = {"avroConfig": [{}, {"writeMetadata": True}], "filenamePrefix": ["cdc/"], "maxBytes": [12345]}
        return {"cloudStorageConfig": {"bucket": self.project} | self.some_of(more), "ackDeadlineSeconds": 600}, None

    def oddity(self):
        return self.random.choice(
            [
                ({"enableExactlyOnceDelivery": True}, None),
                ({"enableExactlyOnceDelivery": True}, None),
                ({"pushConfig": {"pushEndpoint": "https://example.com/"}}, "oidc_token"),
                ({"retryPolicy": {"minimumBackoff": "0.5s"}}, "minimum_backoff"),
            ]
        )


def init(stage, name, source, project):
    return writing.write(name, source, sandbox_target(stage.sandbox), project, "us-central1", None)


def spec_of(stream, name):
    """Run `init`, and hold it to naming exactly what cannot be expressed. Return the migration, if it wrote one."""
    try:
        said = init(stream.stage, name, stream.source, stream.project)
        migration = spec.load(name)
    except Refused as refusal:
        said, migration = str(refusal), None
    if "Shop_DB" in stream.inexpressible:
        every_subscription_fails = len(stream.inexpressible) > len(stream.subscriptions)
        assert migration is None and (every_subscription_fails or "message_retention_duration" in said)
        return None
    for subscription, setting in stream.inexpressible.items():
        assert [line for line in said.splitlines() if subscription in line and setting in line], said
    expected = {path for path in stream.subscriptions if path.rpartition("/")[2] not in stream.inexpressible}
    assert expected == {wanted.path for wanted in (migration.subscriptions if migration else ())}, said
    return migration


def test_random_streams_get_specs_that_build_them_again(stage, monkeypatch):
    monkeypatch.chdir(stage.folder)
    outcomes = set()
    for seed in range(30):
        stream = RandomStream(stage, seed)
        migration = spec_of(stream, f"stream{seed}")
        outcomes.add((migration is not None, bool(stream.inexpressible)))
        if migration is None:
            continue
        assert offline.validate([migration.name], every=False).exit_code == 0
        for wanted in migration.subscriptions:
            live = pubsub.Subscription.pb(stream.cloud.subscriber.get_subscription(subscription=wanted.path))
            assert (wanted.ack_deadline, wanted.retention, wanted.ordering, wanted.exactly_once, wanted.filter) == (
                live.ack_deadline_seconds,
                live.message_retention_duration.seconds,
                live.enable_message_ordering,
                live.enable_exactly_once_delivery,
                live.filter,
            )
    assert outcomes == {(True, False), (True, True), (False, True)}


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(12))
def test_adopt_accepts_a_random_streams_spec_and_changes_no_setting(stage, monkeypatch, seed):
    monkeypatch.chdir(stage.folder)
    stream = RandomStream(stage, seed)
    migration = spec_of(stream, "shop")
    if migration is None:
        return
    before = settings_in(stage, [stream.project])
    stage("adopt", "shop", code=0)
    for wanted in migration.subscriptions:
        before[wanted.path]["expirationPolicy"] = {}
    assert settings_in(stage, [stream.project]) == before


def test_a_dead_letter_topic_that_nobody_reads_is_named(stage, monkeypatch):
    monkeypatch.chdir(stage.folder)
    orders, parking = (stage.api("PUT", f"topics/{name}", {})["name"] for name in ("orders", "parking"))
    stage.api("PUT", "subscriptions/billing", {"topic": orders, "deadLetterPolicy": {"deadLetterTopic": parking}})
    assert f"{parking}, has no subscription" in init(stage, "shop", orders, "acme-prod")


@pytest.mark.parametrize(
    ("topic", "message"),
    [
        ("orders/x", "is not a topic's path"),
        ("ordes", 'Did you mean "orders"?'),
        ("db", "give the pattern 'projects/acme-prod/topics/db.*'"),
        ("zz*", "No topic of project acme-prod matches"),
        ("*", "one PREFIX"),
        ("orders", "has no subscription in project acme-prod"),
    ],
)
def test_a_wrong_source_is_explained_and_writes_nothing(stage, monkeypatch, topic, message):
    monkeypatch.chdir(stage.folder)
    for name in ("orders", "db.public.a", "other.public.a"):
        stage.api("PUT", f"topics/{name}", {})
    with pytest.raises((BadInput, Refused)) as raised:
        init(stage, "shop", f"projects/acme-prod/topics/{topic}", "acme-prod")
    assert message in str(raised.value) and not (stage.folder / "migrations").exists()
