"""A source's tables and columns, in terms of what Debezium sends for them."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from provisioner.connectors.debezium.capture import OWN_SCHEMA, Capture
from pubsub_policies.findings import Finding


class Form(Enum):
    """How a column's value appears in a flat message."""

    BOOLEAN = auto()
    INTEGER = auto()
    # Debezium sends an unsigned 64-bit integer as a signed one, so the upper half arrives negative.
    UNSIGNED = auto()
    FLOAT = auto()
    TEXT = auto()
    # A decimal is its digits as text, and bytes are base64 text.
    DECIMAL = auto()
    BYTES = auto()
    # A date counts days since 1970, a timestamp microseconds since 1970, and a time microseconds since midnight.
    DATE = auto()
    TIMESTAMP = auto()
    TIME = auto()
    # A timestamp with a zone is ISO 8601 text.
    ZONED_TIMESTAMP = auto()
    POINT = auto()
    GEOMETRY = auto()


@dataclass(frozen=True, slots=True)
class SourceColumn:
    name: str
    # This is the type as the database writes it.
    type: str
    # The form is None if Debezium cannot be relied on to send the column, and `caveat` then says why.
    form: Form | None
    is_array: bool = False
    # These are a decimal's digits in all, and after its point. They are None if each value has its own.
    precision: int | None = None
    scale: int | None = None
    # This clause says which of its values do not arrive in BigQuery as they are.
    caveat: str = ""


@dataclass
class SourceTable:
    schema: str
    name: str
    columns: list[SourceColumn] = field(default_factory=list)
    # Debezium keys a row by the primary key, or else by a unique index.
    key: list[str] = field(default_factory=list)
    # This is false without a key, and also for a unique index that is partial or allows NULL.
    key_identifies_row: bool = False
    # This says whether the server has counted an UPDATE on it. It is None if the count cannot be read.
    was_updated: bool | None = None
    # This names the table that it is a partition of, if it is one.
    root: str | None = None
    # This clause says why a stream of every table leaves it out. It is empty if it can be captured.
    why_not_captured: str = ""

    @property
    def full_name(self) -> str:
        return f"{self.schema}.{self.name}"

    def sent_columns(self, excluded: Container[str]) -> list[SourceColumn]:
        return [column for column in self.columns if f"{self.full_name}.{column.name}" not in excluded]


@dataclass
class SourceInspection:
    """What a check of the source found."""

    findings: list[Finding]
    # This clause says what was looked at.
    coverage: str
    # There are no tables if the database was not read.
    tables: Mapping[str, SourceTable] = field(default_factory=dict)


def captured_names(capture: Capture, tables: Mapping[str, SourceTable]) -> list[str]:
    """Return the tables that the spec lists, or all that can be captured if it lists none."""
    if capture.tables:
        return list(capture.tables)
    return sorted(name for name, table in tables.items() if not table.why_not_captured and table.schema != OWN_SCHEMA)
