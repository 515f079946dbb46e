"""Each topic and subscription as the fields of Pub/Sub's API, whose names the Terraform provider shares.

Rendered resources and the verifier's wanted messages are both made from these, so a setting is mapped only here.
"""

from typing import Any

from provisioner.spec import sections
from provisioner.spec.migration import Migration, WantedSubscription, WantedTopic

Fields = dict[str, Any]


def topic(migration: Migration, one: WantedTopic) -> Fields:
    storage = _given(
        allowed_persistence_regions=list(one.storage_regions or ()), enforce_in_transit=one.enforce_in_transit
    )
    return _given(
        name=one.path,
        labels=migration.labels_of(one),
        kms_key_name=one.kms_key,
        message_retention_duration=_duration(one.retention),
        message_storage_policy=storage if one.storage_regions else None,
        schema_settings=one.schema and _given(schema=one.schema.path, encoding=one.schema.encoding.upper()),
    )


def subscription(migration: Migration, one: WantedSubscription) -> Fields:
    retry, dead = one.retry, one.dead_letter
    return _given(
        name=one.path,
        topic=one.topic.path,
        labels=migration.labels,
        ack_deadline_seconds=one.ack_deadline,
        message_retention_duration=_duration(one.retention),
        enable_message_ordering=one.ordering,
        enable_exactly_once_delivery=one.exactly_once,
        filter=one.filter,
        # A policy with no ttl means never. No policy means 31 days.
        expiration_policy={},
        retry_policy=retry
        and _given(minimum_backoff=_duration(retry.min_backoff), maximum_backoff=_duration(retry.max_backoff)),
        dead_letter_policy=dead
        and _given(dead_letter_topic=dead.reader.topic.path, max_delivery_attempts=dead.max_attempts),
        push_config=one.push and _push(one.push),
        bigquery_config=one.bigquery and _bigquery(one.bigquery),
        cloud_storage_config=one.cloud_storage and _cloud_storage(one.cloud_storage),
    )


def _push(push: sections.PushSection) -> Fields:
    return _given(
        push_endpoint=push.endpoint,
        oidc_token=_given(service_account_email=push.service_account, audience=push.audience),
        no_wrapper={"write_metadata": push.write_metadata} if push.unwrap else None,
    )


def _bigquery(export: sections.BigQuerySection) -> Fields:
    return _given(
        table=export.table,
        use_topic_schema=export.columns == "topic_schema",
        use_table_schema=export.columns == "table_schema",
        write_metadata=export.write_metadata,
        drop_unknown_fields=export.drop_unknown_fields,
        service_account_email=export.service_account,
    )


def _cloud_storage(export: sections.CloudStorageSection) -> Fields:
    avro = _given(write_metadata=export.write_metadata, use_topic_schema=export.use_topic_schema)
    return _given(
        bucket=export.bucket,
        filename_prefix=export.prefix,
        filename_suffix=export.suffix,
        filename_datetime_format=export.datetime_format,
        max_duration=_duration(export.max_duration),
        max_bytes=export.max_bytes,
        max_messages=export.max_messages,
        service_account_email=export.service_account,
        avro_config=avro if export.format == "avro" else None,
        text_config={} if export.format == "text" else None,
    )


def _duration(seconds: int | None) -> str | None:
    return None if seconds is None else f"{seconds}s"


def _given(**fields: Any) -> Fields:
    """Without what is unset or off, as Google answers. An empty block is a setting, and stays."""
    return {name: value for name, value in fields.items() if value or value == {}}
