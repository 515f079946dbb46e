"""The keys of a spec, as written. The JSON Schema and the spec reference are generated from these classes."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator

from provisioner import connectors
from provisioner.spec import fields
from provisioner.spec.alert_keys import AlertsSection, SubscriptionAlertsSection
from provisioner.spec.fields import AnyCase, Distinct, OneOrMore, Section
from provisioner.spec.settings import limits_of
from provisioner.spec.workload import Workload
from pubsub_policies import limits

if TYPE_CHECKING:
    ConnectorName = str
else:
    ConnectorName = Literal[connectors.NAMES]

_ATTEMPTS = limits_of("subscription", "dead_letter.max_attempts")
_FILE_MESSAGES = limits_of("subscription", "cloud_storage.max_messages")


def _not_json(kind: object) -> object:
    if kind == "json":
        raise ValueError(
            "json is an encoding, not a type. The type is the language of the schema file, avro or protobuf; "
            "the encoding is how messages are written. For JSON messages use type: avro with encoding: json"
        )
    return "protobuf" if kind == "protocol_buffer" else kind


class SchemaSection(Section):
    type: Annotated[Literal["avro", "protobuf"], BeforeValidator(_not_json), AnyCase] = Field(
        description="The language of the schema file."
    )
    name: fields.ResourceName | None = Field(
        None, description="Its id. Change it to start anew, where Pub/Sub refuses a revision. Default: TOPIC-TYPE."
    )
    file: str = Field(description="The definition. Editing it commits a new revision; Pub/Sub keeps up to 20.")
    encoding: Annotated[Literal["json", "binary"], AnyCase] = Field("json", description="How messages are written.")


class TopicSection(Section):
    switches = frozenset({"schema"})

    name: fields.ResourceName | None = Field(
        None, description="The topic's id or, with `tables`, the start of each. Default: the migration's name."
    )
    existing: fields.TopicPath | None = Field(
        None,
        description="Someone else's topic, as projects/P/topics/ID or, with `tables`, the start of each. "
        "The migration only subscribes, and never changes or deletes it.",
    )
    subscribers: fields.Members = Field(
        (), description="Who may attach subscriptions of their own, from any project: each gets subscriber and viewer."
    )
    labels: fields.Labels = Field({}, description="Set on the topics of changes, on top of the spec's `labels`.")
    retention: fields.TopicRetention | None = Field(
        None, description="Keeps acked changes too, for `replay`, 10m to 31d. Billed as storage. Default: none."
    )
    storage_regions: Annotated[tuple[fields.Region, ...], OneOrMore, Distinct] | None = Field(
        None, min_length=1, description="Where changes may be stored. Must include `region`."
    )
    enforce_in_transit: bool = Field(
        False, description="Pub/Sub refuses publishers and consumers that connect outside `storage_regions`."
    )
    kms_key: fields.KmsKey | None = Field(None, description="A Cloud KMS key. Pub/Sub's agent is granted its use.")
    message_schema: SchemaSection | None = Field(
        None, alias="schema", description="Pub/Sub rejects messages that do not fit."
    )


class RetrySection(Section):
    min_backoff: fields.Backoff = Field("10s", validate_default=True, description="First delay, 0s to 600s.")
    max_backoff: fields.Backoff = Field("600s", validate_default=True, description="Longest delay, 0s to 600s.")


class DeadLetterSection(Section):
    max_attempts: int = Field(
        5,
        ge=_ATTEMPTS.least,
        le=_ATTEMPTS.most,
        description="Deliveries before a change is set aside, 5 to 100.",
    )
    topic: fields.TopicIdOrPath | None = Field(
        None,
        description="An existing topic to use, by id or path. It must have a subscription. "
        "Default: a new topic with its own reader.",
    )


class PushSection(Section):
    endpoint: fields.Endpoint = Field(description="The HTTPS address that receives each change.")
    service_account: fields.AccountEmail | None = Field(
        None, description="Whose OIDC token signs each request. Default: the migration's account."
    )
    audience: fields.Text | None = Field(None, description="The token's audience. Default: the endpoint.")
    unwrap: bool = Field(False, description="Send the change alone as the request's body, with no JSON around it.")
    write_metadata: bool = Field(
        False, description="With `unwrap`, send the message id, ordering key and attributes as headers."
    )


class BigQuerySection(Section):
    table: fields.BigQueryTable = Field(
        description="An existing table, as PROJECT.DATASET.TABLE. With `tables`, it may hold `{table}` and `{schema}`."
    )
    columns: Annotated[Literal["data", "topic_schema", "table_schema"], AnyCase] = Field(
        "data", description="Write each message to a `data` column, or spread it by the topic's or the table's schema."
    )
    write_metadata: bool = Field(False, description="Also write the message id, publish time and attributes.")
    drop_unknown_fields: bool = Field(
        False, description="Discard fields that the table has no column for. Otherwise such a change waits."
    )
    service_account: fields.AccountEmail | None = Field(
        None, description="An existing account that writes the rows. Default: Pub/Sub's service agent."
    )


class CloudStorageSection(Section):
    bucket: fields.Bucket = Field(description="An existing bucket.")
    format: Annotated[Literal["avro", "text"], AnyCase] = Field(
        "avro", description="`avro` keeps each message's bounds, key and attributes; `text` writes bodies as lines."
    )
    prefix: fields.Text | None = Field(
        None, description="The start of each file's name. With `tables`, it may hold `{table}` and `{schema}`."
    )
    suffix: fields.FileSuffix | None = Field(None, description="The end of each file's name, such as `.avro`.")
    datetime_format: fields.DatetimeFormat | None = Field(
        None,
        description="The time in a file's name, with every part from year to second, as in `YYYY/MM/DD/hh_mm_ssZ`.",
    )
    max_duration: fields.FileDuration | None = Field(
        None, description="Start a new file after this long, 1m to 10m. Default: 5m, or `ack_deadline` if that is less."
    )
    max_bytes: fields.FileBytes | None = Field(None, description="Start a new file at this size, 1 kB to 10 GiB.")
    max_messages: int | None = Field(
        None, ge=_FILE_MESSAGES.least, le=_FILE_MESSAGES.most, description="Start a new file at this count, from 1000."
    )
    write_metadata: bool = Field(True, description="With `avro`, also write the message id, key and attributes.")
    use_topic_schema: bool = Field(False, description="With `avro`, write records in the topic's schema.")
    service_account: fields.AccountEmail | None = Field(
        None, description="An existing account that writes the files. Default: Pub/Sub's service agent."
    )


class SubscriptionSection(Section):
    switches = frozenset({"retry", "dead_letter", "push", "bigquery", "cloud_storage"})

    name: fields.SubscriptionName | None = Field(
        None,
        description="The subscription's id. With `tables` it is the start of each, unless it holds `{table}` and "
        "perhaps `{schema}`. Default: NAME-KEY.",
    )
    read_by: Annotated[Literal["dataflow"], AnyCase] | None = Field(
        None, description="Follows Google's advice for Dataflow: `ordering` and `exactly_once` are off, with no waiver."
    )
    labels: fields.Labels = Field({}, description="Set on this subscription, on top of the spec's `labels`.")
    tables: fields.Tables | None = Field(
        None, min_length=1, description="Which of the spec's `tables` it reads. Default: all."
    )
    ack_deadline: fields.AckDeadline | None = Field(
        None,
        description="Up to 600s. Under 60s on a pull subscription needs a waiver. "
        "Default: 60s, or `max_duration` for Cloud Storage.",
    )
    retention: fields.Retention = Field(
        "1d",
        validate_default=True,
        description="How long unacked changes are kept, up to 31d. Under 1d needs a waiver.",
    )
    ordering: bool | None = Field(
        None, description="In order per key. Default: true. `false` needs a waiver. Change it with `replace`."
    )
    exactly_once: bool | None = Field(
        None, description="Default: true for pull, the only kind that has it. `false` needs a waiver there."
    )
    filter: fields.Filter = Field(
        "", description="On attributes, up to 256 bytes. What does not match is acked unseen. Change it with `replace`."
    )
    drain: bool = Field(False, description="Gives the migration's account editor on this subscription alone.")
    consumers: fields.Members | None = Field(
        None, description="Who may pull: each gets subscriber and viewer. Default: the migration's account."
    )
    retry: RetrySection | None = Field(None, description="Backoff before a redelivery. Default: none, so at once.")
    dead_letter: DeadLetterSection | None = Field(
        None,
        description="Makes a dead-letter topic, its reader (key KEY-dead-letter) and their grants. "
        "A dead-lettered change is a skipped change.",
    )
    push: PushSection | None = Field(None, description="Deliver to an HTTPS endpoint.")
    bigquery: BigQuerySection | None = Field(None, description="Write to a BigQuery table.")
    cloud_storage: CloudStorageSection | None = Field(None, description="Write to a Cloud Storage bucket.")
    alerts: SubscriptionAlertsSection = Field(
        {}, validate_default=True, description="Changes this subscription's alerts, where the spec has `alerts`."
    )


class StateSection(Section):
    bucket: fields.Bucket | None = Field(
        None, description="A Cloud Storage bucket for Terraform state. Default: local, under `.provisioner/`."
    )
    prefix: fields.StatePrefix = Field(
        "pubsub-provisioner", description="The folder in that bucket. Each migration has its own folder below it."
    )


class WaiverSection(Section):
    rule: str = Field(description="The rule's name, or its checkov id.")
    resource: str = Field(
        description="The topic's or subscription's id, or the migration's name for a cost rule. `*` matches any text."
    )
    reason: str = Field(description="Why it is safe. Shown in every report.")
    until: str | None = Field(None, description="The last day on which it holds, as YYYY-MM-DD.")


class Spec(Section):
    """A pubsub-provisioner migration. The file's stem is its name."""

    switches = frozenset({"alerts", "subscriptions"})

    extends: str | None = Field(
        None, description="A file to inherit from. Maps merge, any other value replaces, and `null` removes."
    )
    project: fields.ProjectId = Field(description="The Google Cloud project's id.")
    region: fields.Region = Field(description="Ordering and exactly-once hold within one region: this one.")
    target: Annotated[Literal["gcp", "sandbox"], AnyCase] = Field("gcp", description="`--target` overrides it.")
    connector: Annotated[ConnectorName, AnyCase] | None = Field(
        None, description="Refuses settings that this connector cannot work with."
    )
    events: Annotated[Literal["envelope", "flat", "with-schema"], AnyCase] | None = Field(
        None, description="What Debezium sends: its envelope (the default), the row alone, or the envelope and schema."
    )
    source: str | None = Field(
        None, description="The database that Debezium reads, as postgresql://USER@HOST/NAME or mysql://. No password."
    )
    exclude_columns: Annotated[tuple[fields.Text, ...], OneOrMore, Distinct] = Field(
        (), description="Keeps each SCHEMA.TABLE.COLUMN out of the stream, its forecast and its BigQuery tables."
    )
    tables: fields.Tables | None = Field(
        None,
        min_length=1,
        max_length=limits.MOST_PER_PROJECT,
        description="Gives each SCHEMA.TABLE its own topic and subscriptions. Default: one topic for all tables.",
    )
    description: fields.Description = Field("", description="Stored on the account that the migration creates.")
    labels: fields.Labels = Field(
        {}, description="Up to 54, set on every topic and subscription. Ten more are kept for this program's own."
    )
    service_account: fields.Account | None = Field(
        None, description="An id to create, or the email of an account to use. Default: NAME-cdc, cut to 30."
    )
    impersonators: fields.Members | None = Field(
        None, description="Who may impersonate that account. `verify` needs this, even for an owner. `[]` opts out."
    )
    publishers: fields.Members = Field(
        (), description="Who else may publish, besides that account: each gets publisher and viewer."
    )
    deployer: fields.AccountEmail | None = Field(
        None, description="A service account that Terraform and this program impersonate. Default: you."
    )
    engine: Annotated[Literal["terraform", "opentofu"], AnyCase] = Field(
        "terraform", description="Which pinned program applies the stream."
    )
    handed_over: bool = Field(
        False, description="Someone else's Terraform manages it now. The commands that run Terraform refuse it."
    )
    enable_apis: bool = Field(False, description="Turns on the APIs needed. Never turns one off.")
    topic: TopicSection = Field({}, validate_default=True, description="The topic that changes are published to.")
    subscriptions: dict[fields.Key, SubscriptionSection] = Field(
        {"reader": {}},
        validate_default=True,
        min_length=1,
        max_length=1000,
        description="One for each consumer, under a key of your choice. Default: one, keyed `reader`.",
    )
    workload: Workload | None = Field(None, description="What the forecast prices. Without it nothing is priced.")
    alerts: AlertsSection | None = Field(
        None, description="Makes the Cloud Monitoring alerts and the backlog dashboard."
    )
    state: StateSection = Field({}, validate_default=True, description="Where Terraform state is kept on `gcp`.")
    waivers: tuple[WaiverSection, ...] = Field((), description="Accepted failures. None covers the loss of data.")

    @field_validator("subscriptions")
    @classmethod
    def _fit_a_project(
        cls, subscriptions: dict[str, SubscriptionSection], info: ValidationInfo
    ) -> dict[str, SubscriptionSection]:
        tables = info.data.get("tables") or [None]
        count = sum(len(subscription.tables or tables) for subscription in subscriptions.values())
        if count > limits.MOST_PER_PROJECT:
            raise ValueError(
                f"one for each table makes {count:,} subscriptions, and a project holds {limits.MOST_PER_PROJECT:,}. "
                "List fewer tables, or remove `tables` to use one topic"
            )
        return subscriptions
