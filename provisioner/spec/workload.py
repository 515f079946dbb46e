"""The spec's `workload` key. Its ranges are those of the `cost` command's flags."""

from collections.abc import Iterator
from decimal import Decimal
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import BeforeValidator, Field, WithJsonSchema, model_validator

from provisioner.cost import inputs
from provisioner.spec.fields import AnyCase, Key, Section

if TYPE_CHECKING:
    from provisioner.formats.yamlfile import Place
    from provisioner.spec.migration import Migration

# An editor sees 50000 as a number and 50k as text.
_NUMBER = WithJsonSchema({"type": ["number", "string"], "title": "number"})
_SIZE = WithJsonSchema({"type": ["number", "string"], "title": "size"})
_DURATION = WithJsonSchema({"type": "string", "title": "duration"})

ByteQuota = Annotated[Decimal, BeforeValidator(inputs.BYTE_QUOTA.read), _SIZE]


class ReaderSection(Section):
    location: Annotated[str, BeforeValidator(inputs.location)] | None = Field(
        None, description="Where its consumer runs: a region, or `internet`. Default: the spec's region."
    )
    matches: Annotated[Decimal, BeforeValidator(inputs.SHARE.read), _NUMBER] | None = Field(
        None, description="The share of messages that pass its filter, 0 to 1. Default: all are priced."
    )


class Quotas(Section):
    exactly_once: Annotated[Decimal, BeforeValidator(inputs.MESSAGE_QUOTA.read), _NUMBER] | None = Field(
        None, description="Messages delivered exactly once, a second. Google states it per minute."
    )
    publish: ByteQuota | None = Field(None, description="Bytes published a second, such as `8 GB`.")
    pull: ByteQuota | None = Field(None, description="Bytes pulled a second.")
    push: ByteQuota | None = Field(None, description="Bytes pushed a second.")
    bigquery: ByteQuota | None = Field(None, description="Bytes written to BigQuery a second.")
    cloud_storage: ByteQuota | None = Field(None, description="Bytes written to Cloud Storage a second.")


class Workload(Section):
    changes_per_second: Annotated[Decimal, BeforeValidator(inputs.RATE.read), _NUMBER] | None = Field(
        None, description="The average rate over all tables, such as `5000` or `50k`."
    )
    change_bytes: Annotated[Decimal, BeforeValidator(inputs.SIZE.read), _SIZE] | None = Field(
        None, description="The average size of one change, such as `256` or `1.5 KiB`."
    )
    tables: str | None = Field(
        None, description="In place of those two, a CSV file of each table's, as `provisioner measure` writes it."
    )
    table_count: Annotated[int, BeforeValidator(inputs.TABLE_COUNT.read_whole), _NUMBER] | None = Field(
        None, description="How many tables share the rate, where they are not listed."
    )
    snapshot_rows: Annotated[int, BeforeValidator(inputs.ROWS.read_whole), _NUMBER] | None = Field(
        None, description="The rows of the first snapshot. Default: those in the `tables` file, or not priced."
    )
    batch_size: Annotated[int, BeforeValidator(inputs.BATCH.read_whole), _NUMBER] = Field(
        1, description="Changes in one message. Debezium and a BigQuery column mapping allow only 1."
    )
    messages_per_request: Annotated[int, BeforeValidator(inputs.PER_REQUEST.read_whole), _NUMBER] | None = Field(
        None, description="The client's own batching, if you have measured it. Default: estimated, with a range."
    )
    attribute_bytes: Annotated[Decimal, BeforeValidator(inputs.ATTRIBUTES.read), _SIZE] | None = Field(
        None, description="The size of one message's attribute keys and values. Default: the connector's."
    )
    ordering_key: Annotated[Literal["table", "row"], AnyCase] | None = Field(
        None, description="What changes are ordered by. Default: the connector's, or `table`."
    )
    peak_factor: Annotated[Decimal, BeforeValidator(inputs.PEAK.read), _NUMBER] | None = Field(
        None, description="The peak rate over the average. It sizes Kafka and is held to the limits. Default: 1."
    )
    outage: Annotated[int, BeforeValidator(inputs.outage), _DURATION] | None = Field(
        None, description="Prices every consumer being down this long once a month. Retention must outlast it."
    )
    kafka_compression: Annotated[Decimal, BeforeValidator(inputs.COMPRESSION.read), _NUMBER] | None = Field(
        None, description="How many times smaller Kafka's producer would make the changes. Default: as zstd would."
    )
    readers: dict[Key, ReaderSection] = Field({}, description="What else is known of a subscription, under its key.")
    quotas: Quotas = Field({}, validate_default=True, description="Quotas that Google has raised for this project.")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.tables and (self.changes_per_second or self.change_bytes or self.table_count):
            raise ValueError(
                "tables gives the rates and sizes. Remove changes_per_second, change_bytes and table_count"
            )
        if bool(self.changes_per_second) != bool(self.change_bytes):
            raise ValueError("changes_per_second and change_bytes go together. Add the other one")
        return self


def workload_conflicts(migration: "Migration") -> Iterator[tuple["Place", str]]:
    """Where `workload` disagrees with the rest of the spec."""
    workload, subscriptions = migration.spec.workload, migration.spec.subscriptions
    if workload is None:
        return
    for key, reader in workload.readers.items():
        place = ("workload", "readers", key)
        if key not in subscriptions:
            yield place, f'there is no subscription "{key}". Use one of: {", ".join(subscriptions)}'
        elif reader.matches is not None and not subscriptions[key].filter:
            yield (*place, "matches"), "it has no filter, so every message matches. Remove this key"
