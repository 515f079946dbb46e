"""The table of settings: each one's key in a spec, its API field, its limits, and whether an edit is safe.

The loader takes its limits from here. The renderer and the verifier take their fields from here, through `api_fields`.
`provision` and `adopt` ask here whether an edit needs consent, and which key would keep a live value.
"""

from dataclasses import dataclass
from typing import Literal

from pubsub_policies import limits as google
from pubsub_policies.limits import Bounds

ResourceKind = Literal["topic", "subscription", "schema", "account"]
# A "duration" is seconds in a spec and "60s" in the API. A "block" only has to be present, and holds other fields.
Form = Literal["value", "duration", "block"]


@dataclass(frozen=True)
class Setting:
    # The key is dotted, and starts under `topic` or a subscription. It is empty where no spec can choose the value.
    key: str
    # The Terraform provider uses the API's names, so this is also the attribute in a plan.
    field: str
    form: Form = "value"
    limits: Bounds | None = None
    # An edit is safe if it cannot lose, misdirect or reshape a message. Any other edit needs --confirm.
    safe: bool = False
    # Where a key chooses among several fields, this field is on when the key has this value.
    when: str | None = None
    # `api_fields` reads the value from this attribute of the wanted resource, where that differs from the key.
    attribute: str | None = None


_TOPIC = (
    Setting("", "labels", safe=True),
    # The gate's loss rules judge a shorter retention.
    Setting("retention", "message_retention_duration", "duration", google.RETENTION, safe=True),
    # The old key keeps its grant, so waiting messages can still be read.
    Setting("kms_key", "kms_key_name", safe=True),
    Setting("storage_regions", "message_storage_policy", "block"),
    # Messages that are stored already stay where they are.
    Setting("storage_regions", "message_storage_policy.allowed_persistence_regions", safe=True),
    Setting("enforce_in_transit", "message_storage_policy.enforce_in_transit"),
    Setting("schema", "schema_settings", "block"),
    Setting("schema.name", "schema_settings.schema", attribute="schema.path"),
    Setting("schema.encoding", "schema_settings.encoding", attribute="schema.api_encoding"),
)

_SUBSCRIPTION = (
    Setting("", "labels", safe=True),
    Setting("ack_deadline", "ack_deadline_seconds", limits=google.ACK_DEADLINE, safe=True),
    # The gate's loss rules judge a shorter retention.
    Setting("retention", "message_retention_duration", "duration", google.RETENTION, safe=True),
    Setting("ordering", "enable_message_ordering"),
    Setting("exactly_once", "enable_exactly_once_delivery", safe=True),
    Setting("filter", "filter"),
    # The only expiry that we ever set is "never".
    Setting("", "expiration_policy", "block", safe=True),
    Setting("", "expiration_policy.ttl", "duration", safe=True),
    Setting("retry", "retry_policy", "block", safe=True),
    Setting("retry.min_backoff", "retry_policy.minimum_backoff", "duration", google.BACKOFF, safe=True),
    Setting("retry.max_backoff", "retry_policy.maximum_backoff", "duration", google.BACKOFF, safe=True),
    # Dead letters are kept, and the gate judges the deletion of their reader as a loss of its own.
    Setting("dead_letter", "dead_letter_policy", "block", safe=True),
    Setting("dead_letter", "dead_letter_policy.dead_letter_topic", safe=True, attribute="dead_letter.topic_path"),
    Setting(
        "dead_letter.max_attempts",
        "dead_letter_policy.max_delivery_attempts",
        limits=google.DELIVERY_ATTEMPTS,
        safe=True,
    ),
    Setting("push", "push_config", "block"),
    Setting("push.endpoint", "push_config.push_endpoint"),
    Setting("push.service_account", "push_config.oidc_token", "block", safe=True),
    Setting("push.service_account", "push_config.oidc_token.service_account_email", safe=True),
    Setting("push.audience", "push_config.oidc_token.audience", safe=True),
    Setting("push.unwrap", "push_config.no_wrapper", "block"),
    Setting("push.write_metadata", "push_config.no_wrapper.write_metadata"),
    Setting("bigquery", "bigquery_config", "block"),
    Setting("bigquery.table", "bigquery_config.table"),
    Setting("bigquery.columns", "bigquery_config.use_topic_schema", when="topic_schema"),
    Setting("bigquery.columns", "bigquery_config.use_table_schema", when="table_schema"),
    Setting("bigquery.write_metadata", "bigquery_config.write_metadata"),
    Setting("bigquery.drop_unknown_fields", "bigquery_config.drop_unknown_fields"),
    Setting("bigquery.service_account", "bigquery_config.service_account_email", safe=True),
    Setting("cloud_storage", "cloud_storage_config", "block"),
    Setting("cloud_storage.bucket", "cloud_storage_config.bucket"),
    Setting("cloud_storage.prefix", "cloud_storage_config.filename_prefix"),
    Setting("cloud_storage.suffix", "cloud_storage_config.filename_suffix"),
    Setting("cloud_storage.datetime_format", "cloud_storage_config.filename_datetime_format"),
    Setting(
        "cloud_storage.max_duration", "cloud_storage_config.max_duration", "duration", google.FILE_SECONDS, safe=True
    ),
    Setting("cloud_storage.max_bytes", "cloud_storage_config.max_bytes", limits=google.FILE_BYTES, safe=True),
    Setting(
        "cloud_storage.max_messages",
        "cloud_storage_config.max_messages",
        limits=Bounds(google.LEAST_FILE_MESSAGES, 2**63 - 1),
        safe=True,
    ),
    Setting("cloud_storage.service_account", "cloud_storage_config.service_account_email", safe=True),
    Setting("cloud_storage.format", "cloud_storage_config.avro_config", "block", when="avro"),
    Setting("cloud_storage.write_metadata", "cloud_storage_config.avro_config.write_metadata"),
    Setting("cloud_storage.use_topic_schema", "cloud_storage_config.avro_config.use_topic_schema"),
    Setting("cloud_storage.format", "cloud_storage_config.text_config", "block", when="text"),
)

# The gate's schema rule judges a new definition.
_SCHEMA = (Setting("schema.file", "definition", safe=True),)

_ACCOUNT = (
    Setting("description", "description", safe=True),
    Setting("", "display_name", safe=True),
    Setting("", "disabled", safe=True),
)

# This is the provider's guard against deletion, which Google never sees.
_GUARD = Setting("", "deletion_policy", safe=True)

SETTINGS: dict[ResourceKind, tuple[Setting, ...]] = {
    "topic": (*_TOPIC, _GUARD),
    "subscription": (*_SUBSCRIPTION, _GUARD),
    "schema": (*_SCHEMA, _GUARD),
    "account": (*_ACCOUNT, _GUARD),
}
_BY_FIELD: dict[tuple[str, str], Setting] = {
    (kind, setting.field): setting for kind, settings in SETTINGS.items() for setting in settings
}


def find(kind: str, field: str) -> Setting | None:
    """Return the setting for a dotted API field, such as `retry_policy.minimum_backoff`."""
    return _BY_FIELD.get((kind, field))


def is_safe(kind: str, field: str) -> bool:
    """A field that the table does not list is never safe to edit."""
    setting = find(kind, field)
    return setting is not None and setting.safe


def key_for(kind: str, field: str) -> str | None:
    """Return the spec's key for a dotted API field, or None if a spec cannot set it."""
    setting = find(kind, field)
    if setting is None or not setting.key:
        return None
    return setting.key


def limits_of(kind: ResourceKind, key: str) -> Bounds:
    for setting in SETTINGS[kind]:
        if setting.key == key and setting.limits:
            return setting.limits
    raise KeyError(key)
