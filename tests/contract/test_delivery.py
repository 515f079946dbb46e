"""What the probe, the reader and the backlog commands take for granted."""

from datetime import timedelta

import pytest
from google.api_core import exceptions

from tests.contract.stage import BOTH_FLAGS, bodies, error_of

NUMBERS = [b"1", b"2", b"3", b"4"]


def redelivered(stage, **flags):
    """A subscription, and the first and second deliveries of its one message."""
    topic, subscription = stage.stream(**flags)
    stage.publish(topic, b"x", key="a")
    first = stage.receive(subscription)
    stage.nack(subscription, first)
    return subscription, first, stage.receive(subscription)


def test_interleaved_keys_arrive_in_order_also_after_a_nack(stage):
    topic, subscription = stage.stream(**BOTH_FLAGS)
    for number in NUMBERS:
        for key in "abc":
            stage.publish(topic, number, key=key)
    stage.nack(subscription, stage.receive(subscription))
    received = stage.drain(subscription, 12)
    for key in "abc":
        assert bodies(delivery for delivery in received if delivery.message.ordering_key == key) == NUMBERS


def test_a_superseded_ack_id_is_refused_and_the_new_one_works(stage):
    subscription, first, second = redelivered(stage, **BOTH_FLAGS)
    assert first[0].message.message_id == second[0].message.message_id
    with pytest.raises(exceptions.InvalidArgument) as caught:
        stage.ack(subscription, first)
    assert caught.value.reason == "EXACTLY_ONCE_ACKID_FAILURE"
    assert dict(caught.value.metadata) == {first[0].ack_id: "PERMANENT_FAILURE_INVALID_ACK_ID"}
    stage.ack(subscription, second)


def test_without_exactly_once_a_superseded_ack_id_is_accepted(stage):
    subscription, first, _ = redelivered(stage)
    assert error_of(stage.ack, subscription, first) is None


def test_an_acked_message_stays_gone_even_if_it_is_then_nacked(stage):
    topic, subscription = stage.stream(**BOTH_FLAGS)
    stage.publish(topic, b"x", key="a")
    error_of(stage.nack, subscription, stage.drain(subscription, 1))
    assert stage.pull(subscription) == []


def test_an_ack_out_of_order_fails_for_now_and_works_in_its_turn(stage):
    topic, subscription = stage.stream(**BOTH_FLAGS)
    stage.publish(topic, *NUMBERS, key="a")

    def batch():
        received = stage.receive(subscription)
        return received if len(received) > 1 else stage.nack(subscription, received)

    first, second, *_ = stage.eventually(batch)
    assert error_of(stage.ack, subscription, [second]).metadata[second.ack_id].startswith("TRANSIENT_")
    stage.ack(subscription, [first])
    stage.eventually(lambda: error_of(stage.ack, subscription, [second]) is None)


def test_a_key_has_one_batch_out_at_a_time(stage):
    topic, subscription = stage.stream(**BOTH_FLAGS)
    stage.publish(topic, *NUMBERS, key="a")
    assert bodies(stage.receive(subscription, 1)) == NUMBERS[:1]
    assert stage.pull(subscription) == []


def test_a_seek_to_the_future_purges_and_spares_later_messages(stage):
    subscription, _, second = redelivered(stage, **BOTH_FLAGS)
    stage.nack(subscription, second)
    stage.seek(subscription, time=second[0].message.publish_time + timedelta(seconds=60))
    assert stage.pull(subscription) == []
    stage.publish(stage.subscriber.get_subscription(subscription=subscription).topic, b"later", key="a")
    assert bodies(stage.receive(subscription)) == [b"later"]


def test_a_snapshot_carries_a_backlog_to_a_new_subscription(stage):
    topic, old = stage.stream(enable_exactly_once_delivery=True)
    stage.publish(topic, b"before")
    snapshot = stage.snapshot(old)
    stage.subscriber.delete_subscription(subscription=old)
    stage.publish(topic, b"between")
    new = stage.subscription(topic, **BOTH_FLAGS)
    stage.seek(new, snapshot=snapshot.name)
    assert sorted(bodies(stage.drain(new, 2))) == [b"before", b"between"]


def test_a_snapshot_expires_a_week_after_its_oldest_message_was_published(stage):
    topic, subscription = stage.stream()
    stage.publish(topic, b"x")
    published = stage.receive(subscription)[0].message.publish_time
    assert abs(stage.snapshot(subscription).expire_time - published - timedelta(days=7)) < timedelta(seconds=1)
