import queue

import grpc
import pytest
from google import pubsub_v1

from tests.sandbox.project import BOTH_FLAGS, DAY, STRANGER, refused, texts

EPOCH = "1970-01-01T00:00:00Z"
NUMBERS = [f"{number:02}" for number in range(24)]


@pytest.mark.parametrize("count", [1, 1000])
def test_without_ordering_messages_are_shuffled(project, count):
    project.stream(ackDeadlineSeconds=600)
    project.publish(*NUMBERS, key="a")
    arrived = [text for received in iter(lambda: project.pull(count), []) for text in texts(received)]
    assert arrived != NUMBERS == sorted(arrived)


def test_a_pull_takes_a_batch_of_each_key_and_no_second_one(project):
    project.stream(**BOTH_FLAGS)
    for key in "ab":
        project.publish(*(key + number for number in NUMBERS), key=key)
    assert texts(project.pull(4)) == ["a00", "a01", "b00", "b01"]
    assert project.pull() == []


def test_without_exactly_once_a_stale_ack_is_accepted_and_the_message_comes_back(project):
    project.stream()
    project.publish("x")
    stale = project.pull()
    project.advance(11)
    project.ack(stale)
    assert texts(project.pull()) == ["x"]


def test_a_redelivery_replays_the_keys_later_messages_even_acked_ones(project):
    project.stream(enableMessageOrdering=True, ackDeadlineSeconds=600)
    project.publish("1", "2", "3", key="a")
    first, second, third = project.pull()
    project.ack([first, third])
    project.nack([second])
    assert texts(project.pull()) == ["2", "3"]


def test_an_extended_lease_outlasts_the_deadline(project):
    project.stream(**BOTH_FLAGS)
    project.publish("x", key="a")
    project.nack(project.pull(), 600)
    project.advance(300)
    assert project.pull() == []
    project.advance(300)
    assert texts(project.pull()) == ["x"]


def test_backoff_doubles_up_to_its_limit(project):
    project.stream(retryPolicy={"minimumBackoff": "200s", "maximumBackoff": "600s"}, ackDeadlineSeconds=600)
    project.publish("x")
    received = project.pull()
    for wait in (200, 400, 600):
        project.nack(received)
        project.advance(wait - 100)
        assert project.pull() == []
        project.advance(100)
        received = project.pull()
        assert texts(received) == ["x"]


def test_a_filter_drops_what_does_not_match_also_after_a_seek(project):
    project.stream({"messageRetentionDuration": "3600s"}, filter='attributes.tenant = "eu"')
    project.publish("kept", tenant="eu")
    project.publish("dropped", tenant="us")
    assert texts(project.pull()) == ["kept"]
    project.seek(time=EPOCH)
    assert texts(project.pull()) == ["kept"]


@pytest.mark.parametrize("lacking", ["publisher", "subscriber", None])
def test_dead_letters_are_forwarded_only_with_both_grants(project, lacking):
    dead, reader = f"{project.path}/topics/dead", f"{project.path}/subscriptions/dead"
    project.call("PUT", dead, {})
    project.subscribe(reader, topic=dead)
    project.stream(deadLetterPolicy={"deadLetterTopic": dead}, **BOTH_FLAGS)
    for role, resource in (("publisher", dead), ("subscriber", project.subscription)):
        if role != lacking:
            project.grant(resource, f"roles/pubsub.{role}", project.agent)
    project.publish("poison", "next", key="a")
    for attempt in range(1, 6):
        received = project.pull(1)
        assert received[0]["deliveryAttempt"] == attempt
        project.nack(received)
    assert texts(project.pull(1)) == ["poison" if lacking else "next"]
    counts = [
        delivery["message"]["attributes"]["CloudPubSubDeadLetterSourceDeliveryCount"]
        for delivery in project.pull(name=reader)
    ]
    assert counts == ([] if lacking else ["5"])


@pytest.mark.parametrize(("topic", "left"), [({}, ["new"]), ({"messageRetentionDuration": "7200s"}, ["old", "new"])])
def test_messages_last_as_long_as_the_longer_retention(project, topic, left):
    project.stream(topic, messageRetentionDuration="3600s", **BOTH_FLAGS)
    for text in ("old", "new"):
        project.publish(text, key="a")
        project.advance(2000)
    assert texts(project.pull()) == left


def test_an_idle_subscription_expires_unless_it_is_told_never_to(project):
    lasting = f"{project.path}/subscriptions/lasting"
    project.stream()
    project.subscribe(lasting, expirationPolicy={})
    project.advance(30 * DAY)
    project.pull()
    project.advance(30 * DAY)
    assert len(project.call("GET", f"{project.topic}/subscriptions")["subscriptions"]) == 2
    project.advance(2 * DAY)
    assert project.call("GET", f"{project.topic}/subscriptions") == {"subscriptions": [lasting]}


@pytest.mark.parametrize(
    ("topic", "retain", "replayed"),
    [
        ({}, False, ["unacked"]),
        ({}, True, ["acked", "unacked"]),
        ({"messageRetentionDuration": "3600s"}, False, ["acked", "unacked"]),
    ],
)
def test_a_seek_back_replays_only_what_is_retained(project, topic, retain, replayed):
    project.stream(topic, retainAckedMessages=retain, **BOTH_FLAGS)
    project.publish("acked", "unacked", key="a")
    acked, unacked = project.pull()
    project.ack([acked])
    # This also sweeps away whatever nothing holds.
    project.advance(0)
    project.seek(time=EPOCH)
    with refused("INVALID_ARGUMENT"):
        project.ack([unacked])
    assert texts(project.pull()) == replayed


def test_a_snapshot_expires_with_its_oldest_message(project):
    snapshot, body = f"{project.path}/snapshots/before", {"subscription": project.subscription}
    project.stream(messageRetentionDuration=f"{30 * DAY}s")
    project.publish("x")
    project.advance(6 * DAY)
    project.call("PUT", snapshot, body)
    project.advance(DAY)
    with refused("NOT_FOUND"):
        project.call("GET", snapshot)
    with refused("FAILED_PRECONDITION", "too old"):
        project.call("PUT", snapshot, body)


def test_a_publish_must_fit_a_revision_that_the_topic_allows(project):
    def proto(fields):
        return {
            "type": "PROTOCOL_BUFFER",
            "definition": f'syntax = "proto3"; message Order {{ int64 id = 1; {fields} }}',
        }

    first = project.call("POST", f"{project.path}/schemas?schemaId=order", proto("string old = 2;"))
    settings = {"schema": first["name"], "encoding": "JSON"}
    project.stream({"schemaSettings": settings}, **BOTH_FLAGS)
    with refused("INVALID_ARGUMENT", "schema validation"):
        project.publish('{"old": "a"}', '{"new": "a"}')
    second = project.call("POST", f"{first['name']}:commit", {"schema": proto("string new = 3;")})
    project.publish('{"old": "a"}', '{"new": "a"}', key="a")
    fitted = [delivery["message"]["attributes"]["googclient_schemarevisionid"] for delivery in project.pull()]
    assert fitted == [first["revisionId"], second["revisionId"]]
    narrowed = {"topic": {"schemaSettings": settings | {"firstRevisionId": second["revisionId"]}}}
    project.call("PATCH", f"{project.topic}?updateMask=schemaSettings", narrowed)
    with refused("INVALID_ARGUMENT"):
        project.publish('{"old": "a"}')
    project.call("DELETE", first["name"])
    with refused("FAILED_PRECONDITION"):
        project.publish('{"new": "a"}')


def test_a_stream_obeys_flow_control_confirms_acks_and_ends_with_its_grant(project):
    project.stream(enableExactlyOnceDelivery=True)
    project.grant(project.subscription, "roles/pubsub.subscriber", STRANGER)
    project.publish("1", "2", "3")
    request, outbox = pubsub_v1.StreamingPullRequest, queue.Queue()
    outbox.put(request(subscription=project.subscription, stream_ack_deadline_seconds=600, max_outstanding_messages=2))
    with grpc.insecure_channel(project.sandbox.grpc_address) as channel:
        path = "/google.pubsub.v1.Subscriber/StreamingPull"
        method = channel.stream_stream(path, request.serialize, pubsub_v1.StreamingPullResponse.deserialize)
        token = project.sandbox.token_for(STRANGER)
        responses = method(iter(outbox.get, None), metadata=[("authorization", f"Bearer {token}")], timeout=120)
        first, _ = next(responses).received_messages
        outbox.put(request(ack_ids=[first.ack_id, "1-1-1"]))
        confirmation = next(responses).acknowledge_confirmation
        assert (confirmation.ack_ids, confirmation.invalid_ack_ids) == ([first.ack_id], ["1-1-1"])
        assert len(next(responses).received_messages) == 1
        project.revoke_all(project.subscription)
        with pytest.raises(grpc.RpcError, match="PERMISSION_DENIED"):
            next(responses)
        outbox.put(None)
