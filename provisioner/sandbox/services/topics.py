"""Topics, and publishing to them."""

import re

from google.protobuf.empty_pb2 import Empty

from provisioner.sandbox.server.call import Call
from provisioner.sandbox.server.directory import agent_of, project_of
from provisioner.sandbox.server.protos import Message, copy_of, pb
from provisioner.sandbox.server.resources import DELETED_TOPIC, StoredResource
from provisioner.sandbox.server.routes import rpc
from provisioner.sandbox.server.status import ApiError, invalid, precondition_failure
from provisioner.sandbox.services import common, schemas

_TOPIC = "projects/*/topics/*"
_KEY = re.compile(r"projects/[^/]+/locations/[^/]+/keyRings/[\w-]{1,63}/cryptoKeys/[\w-]{1,63}")
_REGION = re.compile(r"[a-z]+-[a-z]+[0-9]+")


@rpc("Publisher", "PUT", f"{{name={_TOPIC}}}", pb.Topic)
def create_topic(call: Call, settings: Message) -> Message:
    settings.name = call.resource
    common.check_new(call, call.broker.topics, "topics", settings.name)
    _check(call, settings, pb.Topic())
    call.broker.topics[settings.name] = StoredResource(settings, call.broker.new_ids(), created=call.now)
    return settings


@rpc("Publisher", "GET", f"{{topic={_TOPIC}}}")
def get_topic(call: Call, request: Message) -> Message:
    return common.lookup(call, call.broker.topics, "topics.get").settings


@rpc("Publisher", "PATCH", f"{{topic.name={_TOPIC}}}")
def update_topic(call: Call, request: Message) -> Message:
    topic = common.lookup(call, call.broker.topics, "topics.update")
    settings = common.updated(topic.settings, request.topic, request.update_mask, {"name", "state", "tags"})
    _check(call, settings, topic.settings)
    if not topic.settings.HasField("message_retention_duration"):
        topic.keeps_from = call.broker.next_id
    with call.broker.changing_retention(call.broker.attached(topic)):
        topic.settings = settings
        call.broker.topics[topic.name] = topic
    return settings


@rpc("Publisher", "DELETE", f"{{topic={_TOPIC}}}")
def delete_topic(call: Call, request: Message) -> Message:
    topic = common.lookup(call, call.broker.topics, "topics.delete")
    with call.broker.changing_retention(call.broker.attached(topic)):
        for table in (call.broker.subscriptions, call.broker.snapshots):
            for child in [held for held in table.values() if held.settings.topic == topic.name]:
                child.settings = copy_of(child.settings)
                child.settings.topic = DELETED_TOPIC
                table[child.name] = child
        del call.broker.topics[topic.name]
    call.cloud.access.forget(topic.name)
    return Empty()


@rpc("Publisher", "GET", "{project=projects/*}/topics")
def list_topics(call: Call, request: Message) -> Message:
    topics = call.broker.topics.under(common.project_prefix(call, "topics"))
    return common.listed(call, request, pb.ListTopicsResponse(), "topics", [topic.settings for topic in topics])


@rpc("Publisher", "GET", f"{{topic={_TOPIC}}}/subscriptions")
def list_topic_subscriptions(call: Call, request: Message) -> Message:
    topic = common.lookup(call, call.broker.topics, "topics.get")
    names = sorted(subscription.name for subscription in call.broker.attached(topic))
    return common.listed(call, request, pb.ListTopicSubscriptionsResponse(), "subscriptions", names)


@rpc("Publisher", "GET", f"{{topic={_TOPIC}}}/snapshots")
def list_topic_snapshots(call: Call, request: Message) -> Message:
    topic = common.lookup(call, call.broker.topics, "topics.get")
    names = sorted(name for name, snapshot in call.broker.snapshots.items() if snapshot.topic_uid == topic.uid)
    return common.listed(call, request, pb.ListTopicSnapshotsResponse(), "snapshots", names)


@rpc("Publisher", "POST", f"{{topic={_TOPIC}}}:publish")
def publish(call: Call, request: Message) -> Message:
    topic = common.lookup(call, call.broker.topics, "topics.publish")
    messages = list(request.messages)
    common.check_range("message_count", len(messages), 1, 1000)
    common.check_range("request_size", request.ByteSize(), 0, 10**7)
    key = messages[0].ordering_key
    common.check_range("ordering_key_size", len(key.encode()), 0, 1024)
    for message in messages:
        if message.ordering_key != key:
            raise ApiError(
                "FAILED_PRECONDITION", "In a single publish request, all messages must have the same ordering key."
            )
        if message.attributes:
            _check_attributes(message.attributes)
        elif not message.data:
            raise invalid(
                "One or more messages in the publish request is empty. "
                "Each message must contain either non-empty data, or at least one attribute."
            )
    require_key(call, topic.settings)
    if topic.settings.HasField("schema_settings"):
        schemas.admit(call, topic.settings.schema_settings, messages)
    billed = common.billed_bytes([message.ByteSize() for message in messages])
    call.count("topic/byte_cost", billed, operation_type="publish", response_code="success")
    return pb.PublishResponse(message_ids=map(str, call.broker.publish(topic, messages)))


def require_key(call: Call, topic: Message) -> None:
    """Pub/Sub uses a customer's key as its own service agent."""
    key, agent = topic.kms_key_name, agent_of(project_of(topic.name))
    if key and not call.cloud.access.allows(agent, "cloudkms.cryptoKeyVersions.useToEncrypt", key):
        raise ApiError(
            "FAILED_PRECONDITION",
            f"Cloud Pub/Sub cannot use the key {key}. Grant {agent} roles/cloudkms.cryptoKeyEncrypterDecrypter on it.",
        )


def _check_attributes(attributes: Message) -> None:
    common.check_range("attribute_count", len(attributes), 0, 100)
    for name, value in attributes.items():
        common.check_range("attribute_key_size", len(name.encode()), 1, 256)
        common.check_range("attribute_value_size", len(value.encode()), 0, 1024)
        # Google's own clients send their tracing context under this prefix.
        if name.lower().startswith("goog") and not name.startswith("googclient_"):
            raise invalid(f"The attribute key {name} is not valid: it begins with goog.")


def _check(call: Call, settings: Message, old: Message) -> None:
    common.refuse_unmodelled(settings, "ingestion_data_source_settings", "message_transforms", "tags")
    common.check_labels(settings.labels)
    common.check_retention(settings)
    regions = settings.message_storage_policy.allowed_persistence_regions
    if settings.HasField("message_storage_policy") and not (regions and all(map(_REGION.fullmatch, regions))):
        raise invalid("The message storage policy must name at least one region, and only valid ones.")
    _apply_organisation_policies(call, settings)
    if settings.kms_key_name != old.kms_key_name:
        if settings.kms_key_name and not _KEY.fullmatch(settings.kms_key_name):
            raise invalid(f"Invalid resource name given (name={settings.kms_key_name}).")
        require_key(call, settings)
    if settings.HasField("schema_settings") and settings.schema_settings != old.schema_settings:
        schemas.check_settings(call, settings.schema_settings)


def _apply_organisation_policies(call: Call, settings: Message) -> None:
    switches, storage = call.switches, settings.message_storage_policy
    if switches.require_kms_key and not settings.kms_key_name:
        raise _violation("gcp.restrictNonCmekServices", call, "a topic without a customer-managed key")
    if switches.allowed_regions:
        if not storage.allowed_persistence_regions:
            storage.allowed_persistence_regions.extend(switches.allowed_regions)
        if outside := sorted(set(storage.allowed_persistence_regions) - set(switches.allowed_regions)):
            raise _violation("gcp.resourceLocations", call, f"a topic that stores messages in {outside[0]}")
    if switches.enforce_in_transit:
        if not storage.allowed_persistence_regions:
            raise _violation("pubsub.enforceInTransitRegions", call, "a topic without storage regions")
        storage.enforce_in_transit = True


def _violation(constraint: str, call: Call, what: str) -> ApiError:
    message = f"Constraint constraints/{constraint} violated for projects/{call.project} attempting to set up {what}."
    return ApiError("FAILED_PRECONDITION", message, precondition_failure(f"constraints/{constraint}", message))
