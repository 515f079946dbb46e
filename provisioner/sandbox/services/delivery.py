"""Pulls, acks and seeks."""

import re
import time
from collections.abc import Sequence

from google.protobuf.empty_pb2 import Empty

from provisioner.sandbox.server.call import Call
from provisioner.sandbox.server.entries import Entry
from provisioner.sandbox.server.protos import Message, pb
from provisioner.sandbox.server.queue import INVALID, Queue
from provisioner.sandbox.server.resources import StoredResource
from provisioner.sandbox.server.routes import rpc
from provisioner.sandbox.server.status import ApiError, error_info, invalid
from provisioner.sandbox.services import common, exports, topics
from provisioner.sandbox.services.subscriptions import SUBSCRIPTION

MOST_MESSAGES = 1000
MOST_BYTES = 10**7
_WAIT_SECONDS = 0.1
_HELD_SECONDS = 90
_ACK_ID = re.compile(r"[0-9]{1,20}-[0-9]{1,20}-[0-9]{1,20}")


@rpc("Subscriber", "POST", f"{{subscription={SUBSCRIPTION}}}:pull")
def pull(call: Call, request: Message) -> Message:
    common.check_range("max_messages", request.max_messages, 1, 2**31)
    start = time.monotonic()
    # Ending well before the caller's deadline, so that nothing is leased to a caller who has just given up.
    end = start + (_HELD_SECONDS if call.switches.hold_pulls else min(_WAIT_SECONDS, (call.deadline - start) * 0.7))
    response = pb.PullResponse()
    while call.is_active():
        subscription, queue = pullable(call)
        if _answers_empty(call, subscription, queue):
            break
        due = call.now + subscription.settings.ack_deadline_seconds
        entries = queue.take(min(request.max_messages, MOST_MESSAGES), MOST_BYTES, due)
        deliver(call, response, subscription, entries, "pull")
        left = end - time.monotonic()
        if entries or request.return_immediately or left <= 0:
            break
        wait(call, subscription, queue, left)
    return response


@rpc("Subscriber", "POST", f"{{subscription={SUBSCRIPTION}}}:acknowledge")
def acknowledge(call: Call, request: Message) -> Message:
    subscription = consumable(call)
    check_ack_ids(request.ack_ids, request)
    charge(call, "acknowledge", request.ByteSize())
    return _confirm(call, subscription, call.broker.queue(subscription).acknowledge(request.ack_ids, call.now))


@rpc("Subscriber", "POST", f"{{subscription={SUBSCRIPTION}}}:modifyAckDeadline")
def modify_ack_deadline(call: Call, request: Message) -> Message:
    subscription = consumable(call)
    check_ack_ids(request.ack_ids, request)
    common.check_range("ack_deadline_seconds", request.ack_deadline_seconds, 0, 600)
    charge(call, "modify_ack_deadline", request.ByteSize())
    refused = call.broker.queue(subscription).extend(request.ack_ids, request.ack_deadline_seconds, call.now)
    return _confirm(call, subscription, refused)


@rpc("Subscriber", "POST", f"{{subscription={SUBSCRIPTION}}}:seek")
def seek(call: Call, request: Message) -> Message:
    subscription = consumable(call)
    if request.HasField("time"):
        # Publish times are whole microseconds, so the target is rounded up to one.
        call.broker.seek(subscription, request.time.seconds * 10**6 - request.time.nanos // -1000)
    elif request.snapshot:
        snapshot = common.lookup(call, call.broker.snapshots, "snapshots.seek", request.snapshot)
        if snapshot.topic_uid != subscription.topic_uid:
            raise ApiError("FAILED_PRECONDITION", "The subscription's topic is not that of the snapshot.")
        call.broker.seek(subscription, snapshot)
    else:
        raise invalid("No target was specified in the SeekRequest. Give a time or a snapshot.")
    call.count("subscription/seek_request_count", 1, response_code="success")
    return pb.SeekResponse()


def consumable(call: Call, name: str | None = None) -> StoredResource:
    subscription = common.lookup(call, call.broker.subscriptions, "subscriptions.consume", name)
    if subscription.settings.detached:
        raise ApiError("FAILED_PRECONDITION", "This subscription has been detached from its topic.")
    # Expiry is counted in days, so use is written down only now and then.
    if call.now - subscription.used > 60:
        subscription.used = call.now
        call.broker.subscriptions[subscription.name] = subscription
    return subscription


def deliver(call: Call, response: Message, subscription: StoredResource, entries: list[Entry], operation: str) -> None:
    if entries:
        call.broker.fill(response, subscription, entries)
        call.count("subscription/sent_message_count", len(entries), delivery_type=operation)
        charge(call, operation, common.billed_bytes([entry.size for entry in entries]))


def charge(call: Call, operation: str, size: int) -> None:
    call.count("subscription/byte_cost", size, operation_type=operation, response_code="success")


def pullable(call: Call) -> tuple[StoredResource, Queue]:
    subscription = consumable(call)
    if exports.destinations(subscription.settings):
        raise ApiError("FAILED_PRECONDITION", "This method is not supported for this subscription type.")
    if topic := call.broker.topics.get(subscription.settings.topic):
        topics.require_key(call, topic.settings)
    return subscription, call.broker.queue(subscription)


def wait(call: Call, subscription: StoredResource, queue: Queue, longest: float) -> None:
    """Let go of the server's lock until there may be something to deliver."""
    due = min(queue.next_due(), subscription.seek["due"] if subscription.seek else float("inf"))
    call.broker.signal(subscription).wait(max(0.001, min(longest, due - call.now)))


def check_ack_ids(ack_ids: Sequence[str], request: Message) -> None:
    common.check_range("request_size", request.ByteSize(), 0, 512 * 1024)
    if not ack_ids:
        raise invalid("You have not specified an ack ID in the request.")
    for ack_id in ack_ids:
        if not _ACK_ID.fullmatch(ack_id):
            raise invalid(f"You have passed an invalid ack ID to the service (ack_id={ack_id[:99]}).")


def _answers_empty(call: Call, subscription: StoredResource, queue: Queue) -> bool:
    """Say whether `empty_pulls` keeps waiting messages from this pull."""
    if not (queue.entries and call.switches.empty_pulls):
        return False
    key = subscription.uid, "pull"
    call.cloud.missed[key] = (call.cloud.missed[key] + 1) % (call.switches.empty_pulls + 1)
    return call.cloud.missed[key] > 0


def _confirm(call: Call, subscription: StoredResource, refused: dict[str, str]) -> Message:
    call.broker.signal(subscription).notify_all()
    if not refused:
        return Empty()
    detail = error_info("EXACTLY_ONCE_ACKID_FAILURE", "pubsub.googleapis.com", refused)
    if INVALID in refused.values():
        raise ApiError(
            "INVALID_ARGUMENT",
            "Some acknowledgement ids in the request were invalid. This could be because the acknowledgement ids "
            "have expired or the acknowledgement ids were malformed.",
            detail,
        )
    raise ApiError("FAILED_PRECONDITION", "Some acknowledgement ids in the request were sent out of order.", detail)
