"""A migration's resources as Pub/Sub's API messages: what Terraform should have made."""

from datetime import timedelta

from google import pubsub_v1 as pubsub

from provisioner.spec.migration import Migration, Schema, Subscription, Topic


def schema(wanted: Schema) -> pubsub.Schema:
    kind = "AVRO" if wanted.type == "avro" else "PROTOCOL_BUFFER"
    return pubsub.Schema(name=wanted.path, type_=kind, definition=wanted.definition)


def topic(migration: Migration, wanted: Topic) -> pubsub.Topic:
    message = pubsub.Topic(
        name=wanted.path,
        labels=migration.labels,
        kms_key_name=wanted.kms_key,
        message_retention_duration=timedelta(seconds=wanted.retention) if wanted.retention else None,
    )
    if wanted.storage_regions:
        message.message_storage_policy = pubsub.MessageStoragePolicy(allowed_persistence_regions=wanted.storage_regions)
    if wanted.schema:
        encoding = wanted.schema.encoding.upper()
        message.schema_settings = pubsub.SchemaSettings(schema=wanted.schema.path, encoding=encoding)
    return message


def subscription(migration: Migration, wanted: Subscription) -> pubsub.Subscription:
    message = pubsub.Subscription(
        name=wanted.path,
        topic=wanted.topic.path,
        labels=migration.labels,
        ack_deadline_seconds=wanted.ack_deadline,
        message_retention_duration=timedelta(seconds=wanted.retention),
        enable_message_ordering=wanted.ordering,
        enable_exactly_once_delivery=wanted.exactly_once,
        filter=wanted.filter,
        # A policy with no ttl means never. No policy means 31 days.
        expiration_policy={},
    )
    if wanted.retry:
        message.retry_policy = pubsub.RetryPolicy(
            minimum_backoff=timedelta(seconds=wanted.retry.min_backoff),
            maximum_backoff=timedelta(seconds=wanted.retry.max_backoff),
        )
    if wanted.dead_letter:
        message.dead_letter_policy = pubsub.DeadLetterPolicy(
            dead_letter_topic=wanted.dead_letter.reader.topic.path,
            max_delivery_attempts=wanted.dead_letter.max_attempts,
        )
    if push := wanted.push:
        token = {"service_account_email": push.service_account, "audience": push.audience}
        message.push_config = pubsub.PushConfig(push_endpoint=push.endpoint, oidc_token=token)
    if table := wanted.bigquery:
        message.bigquery_config = pubsub.BigQueryConfig(
            table=table.table,
            use_topic_schema=table.columns == "topic_schema",
            use_table_schema=table.columns == "table_schema",
            write_metadata=table.write_metadata,
        )
    if bucket := wanted.cloud_storage:
        written_as = {"avro_config": {"write_metadata": True}} if bucket.format == "avro" else {"text_config": {}}
        message.cloud_storage_config = pubsub.CloudStorageConfig(
            bucket=bucket.bucket, filename_prefix=bucket.prefix, **written_as
        )
    return message
