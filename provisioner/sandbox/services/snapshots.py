"""Serves snapshots. Each holds a subscription's backlog at one moment, and all that its topic receives afterwards."""

from google.protobuf.empty_pb2 import Empty

from provisioner.sandbox.server.call import Call
from provisioner.sandbox.server.protos import Message, pb
from provisioner.sandbox.server.resources import DELETED_TOPIC, StoredResource
from provisioner.sandbox.server.routes import rpc
from provisioner.sandbox.server.status import ApiError
from provisioner.sandbox.services import common, delivery

_SNAPSHOT = "projects/*/snapshots/*"


@rpc("Subscriber", "PUT", f"{{name={_SNAPSHOT}}}")
def create_snapshot(call: Call, request: Message) -> Message:
    broker = call.broker
    common.check_new(call, broker.snapshots, "snapshots", call.resource)
    common.check_labels(request.labels)
    subscription = delivery.consumable(call, request.subscription)
    if subscription.settings.topic == DELETED_TOPIC:
        raise ApiError("FAILED_PRECONDITION", "The subscription's topic has been deleted.")
    oldest = broker.queue(subscription).oldest or int(call.now * 1e6)
    if subscription.settings.filter and call.switches.loose_snapshots:
        # Google's snapshot may hold older messages that the filter does not match, and they set its expiry.
        oldest -= 60 * 10**6
    expires = oldest + 7 * common.DAY * 10**6
    if expires / 1e6 < call.now + 3600:
        raise ApiError("FAILED_PRECONDITION", "The backlog is too old: the snapshot would expire in less than 1 hour.")
    settings = pb.Snapshot(name=call.resource, topic=subscription.settings.topic, labels=dict(request.labels))
    settings.expire_time.FromMicroseconds(expires)
    snapshot = StoredResource(settings, broker.new_ids(), subscription.topic_uid, keeps_from=broker.next_id)
    broker.snapshots[snapshot.name] = snapshot
    broker.capture(snapshot, subscription)
    return settings


@rpc("Subscriber", "GET", f"{{snapshot={_SNAPSHOT}}}")
def get_snapshot(call: Call, request: Message) -> Message:
    return common.lookup(call, call.broker.snapshots, "snapshots.get").settings


@rpc("Subscriber", "PATCH", f"{{snapshot.name={_SNAPSHOT}}}")
def update_snapshot(call: Call, request: Message) -> Message:
    snapshot = common.lookup(call, call.broker.snapshots, "snapshots.update")
    settings = common.updated(snapshot.settings, request.snapshot, request.update_mask, {"name", "topic"})
    common.check_labels(settings.labels)
    snapshot.settings = settings
    call.broker.snapshots[snapshot.name] = snapshot
    return settings


@rpc("Subscriber", "DELETE", f"{{snapshot={_SNAPSHOT}}}")
def delete_snapshot(call: Call, request: Message) -> Message:
    call.broker.delete_snapshot(common.lookup(call, call.broker.snapshots, "snapshots.delete"))
    return Empty()


@rpc("Subscriber", "GET", "{project=projects/*}/snapshots")
def list_snapshots(call: Call, request: Message) -> Message:
    found = call.broker.snapshots.under(common.project_prefix(call, "snapshots"))
    return common.listed(call, request, pb.ListSnapshotsResponse(), "snapshots", [held.settings for held in found])
