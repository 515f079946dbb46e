"""What the verifier takes for granted when it reads settings."""

from datetime import UTC, datetime, timedelta

import pytest
from google.api_core import exceptions

from provisioner.cloud import desired
from provisioner.verify.checks import settings
from tests import streams
from tests.contract.stage import bodies, error_of

SPEC = """
labels: {team: data}
topic: {retention: 2d, storage_regions: [us-central1]}
subscriptions:
  plain: {}
  tuned: {ack_deadline: 90s, retention: 7d, filter: 'attributes.tenant = "eu"', retry: {min_backoff: 20s}}
"""


def update(stage, subscription, **fields):
    request = {"subscription": {"name": subscription, **fields}, "update_mask": {"paths": list(fields)}}
    return stage.subscriber.update_subscription(request)


def test_a_subscriptions_defaults(stage):
    live = stage.subscriber.get_subscription(subscription=stage.stream()[1])
    assert (live.ack_deadline_seconds, live.state.name) == (10, "ACTIVE")
    assert (live.message_retention_duration, live.expiration_policy.ttl) == (timedelta(days=7), timedelta(days=31))
    assert not live.enable_message_ordering and not live.enable_exactly_once_delivery


def test_never_expiring_is_a_policy_without_a_ttl(stage):
    live = stage.subscriber.get_subscription(subscription=stage.stream(expiration_policy={})[1])
    assert "expiration_policy" in live and "ttl" not in live.expiration_policy


def test_a_twins_short_life_is_allowed_and_its_label_is_listed(stage):
    life = {"message_retention_duration": timedelta(hours=1), "expiration_policy": {"ttl": timedelta(days=1)}}
    _, subscription = stage.stream(labels={"until": "1800000000"}, **life)

    def labels():
        listed = stage.subscriber.list_subscriptions(project=f"projects/{stage.cloud.project}")
        return [dict(attached.labels) for attached in listed if attached.name == subscription]

    assert stage.eventually(labels) == [{"until": "1800000000"}]


def test_a_subscription_shows_its_topics_retention(stage):
    subscription = stage.subscription(stage.topic(message_retention_duration=timedelta(days=2)))
    live = stage.subscriber.get_subscription(subscription=subscription)
    assert live.topic_message_retention_duration == timedelta(days=2)


def test_what_a_spec_asks_for_reads_back_without_drift(stage, tmp_path):
    migration = streams.write(tmp_path, SPEC, stage.name("specs").rpartition("/")[2], stage.cloud.project)
    wanted = desired.topic(migration, migration.topics[0])
    topic = stage.topic(**type(wanted).to_dict(wanted))
    assert settings.differences(stage.publisher.get_topic(topic=topic), wanted) == []
    for written in migration.subscriptions:
        wanted = desired.subscription(migration, written)
        live = stage.subscriber.get_subscription(subscription=stage.subscription(**type(wanted).to_dict(wanted)))
        assert settings.differences(live, wanted) == []


def test_missing_is_404_and_a_duplicate_is_409(stage):
    with pytest.raises(exceptions.NotFound, match="Resource not found"):
        stage.publisher.get_topic(topic=stage.name("topics"))
    with pytest.raises(exceptions.NotFound, match="Resource not found"):
        stage.subscriber.get_subscription(subscription=stage.name("subscriptions"))
    with pytest.raises(exceptions.AlreadyExists):
        stage.publisher.create_topic(name=stage.topic())


def test_exactly_once_is_switched_on_in_place_and_the_backlog_stays(stage):
    topic, subscription = stage.stream()
    stage.publish(topic, b"kept")
    assert update(stage, subscription, enable_exactly_once_delivery=True).enable_exactly_once_delivery
    assert bodies(stage.receive(subscription)) == [b"kept"]


@pytest.mark.parametrize("change", [{"enable_message_ordering": True}, {"filter": "attributes:a"}])
def test_ordering_and_filter_cannot_be_changed(stage, change):
    with pytest.raises(exceptions.InvalidArgument):
        update(stage, stage.stream()[1], **change)


def test_a_topic_that_is_made_again_does_not_get_its_subscriptions_back(stage):
    topic, subscription = stage.stream()
    stage.publish(topic, b"before")
    stage.publisher.delete_topic(topic=topic)
    stage.eventually(lambda: stage.subscriber.get_subscription(subscription=subscription).topic == "_deleted-topic_")
    stage.eventually(lambda: stage.topic(topic))
    stage.publish(topic, b"after")
    assert bodies(stage.drain(subscription, 1)) == [b"before"]
    assert stage.pull(subscription) == []


def test_a_detached_subscription_says_so_and_cannot_be_pulled(stage):
    _, subscription = stage.stream()
    stage.publisher.detach_subscription({"subscription": subscription})
    stage.eventually(lambda: stage.subscriber.get_subscription(subscription=subscription).detached)
    stage.eventually(lambda: isinstance(error_of(stage.pull, subscription), exceptions.FailedPrecondition))


def test_service_usage_names_an_enabled_api(stage):
    project = f"projects/{stage.cloud.project}"
    query = {"names": [f"{project}/services/pubsub.googleapis.com"]}
    (service,) = stage.cloud.rest("GET", "serviceusage", f"v1/{project}/services:batchGet", query=query)["services"]
    number = stage.cloud.rest("GET", "cloudresourcemanager", f"v3/{project}")["name"]
    assert (service["name"], service["state"]) == (f"{number}/services/pubsub.googleapis.com", "ENABLED")


def test_monitoring_gives_the_age_of_a_backlog(stage):
    topic, subscription = stage.stream()
    stage.publish(topic, b"waiting")
    metric = "pubsub.googleapis.com/subscription/oldest_unacked_message_age_by_region"

    def series():
        now = datetime.now(UTC)
        query = {
            "filter": f'metric.type = "{metric}" AND resource.labels.subscription_id = "{subscription.split("/")[3]}"',
            "interval.startTime": (now - timedelta(minutes=15)).isoformat(),
            "interval.endTime": now.isoformat(),
        }
        return list(
            stage.cloud.pages("monitoring", f"v3/projects/{stage.cloud.project}/timeSeries", "timeSeries", query)
        )

    assert 0 <= int(stage.eventually(series)[0]["points"][0]["value"]["int64Value"]) < 3600
