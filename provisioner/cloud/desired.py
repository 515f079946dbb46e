"""Gives a migration's resources as Pub/Sub's API messages, which is what Terraform should have created."""

from google import pubsub_v1 as pubsub
from google.protobuf.json_format import ParseDict

from provisioner.spec import api_fields
from provisioner.spec.migration import Migration, WantedSchema, WantedSubscription, WantedTopic


def schema(wanted: WantedSchema) -> pubsub.Schema:
    kind = "AVRO" if wanted.type == "avro" else "PROTOCOL_BUFFER"
    return pubsub.Schema(name=wanted.path, type_=kind, definition=wanted.definition)


def topic(migration: Migration, wanted: WantedTopic) -> pubsub.Topic:
    return pubsub.Topic(ParseDict(api_fields.topic(migration, wanted), pubsub.Topic.pb()()))


def subscription(migration: Migration, wanted: WantedSubscription) -> pubsub.Subscription:
    return pubsub.Subscription(ParseDict(api_fields.subscription(migration, wanted), pubsub.Subscription.pb()()))
