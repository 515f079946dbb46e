"""Describes what Debezium makes of a column's value, under our settings. Each database maps its types onto these."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

# This says how the server works out the size of a value as JSON. A `fixed` one always weighs `typical_bytes`.
Measure = Literal["fixed", "number", "string", "document", "bytes", "decimal", "array"]
# A connector writes values in one of these ways.
Encoding = Literal["text", "json"]


@dataclass(frozen=True, slots=True)
class Kind:
    measure: Measure
    # This is also the guess for a table that has no row to sample.
    typical_bytes: int
    # An event with a schema spells out Kafka Connect's type and logical name.
    connect_type: str
    logical_name: str = ""
    # A value that is sent inside a struct has this much JSON around it.
    wrapper_bytes: int = 0

    @property
    def varies(self) -> bool:
        """Say whether a value can be of any length."""
        return self.measure in ("string", "document", "bytes", "array")


# A character past U+FFFF, such as an emoji, is sent as two \u escapes: 12 bytes in place of 4.
WIDE_CHARACTER_EXTRA = 8

BOOLEAN = Kind("fixed", 5, "boolean")
INTEGER = Kind("number", 6, "int64")
FLOAT = Kind("number", 12, "double")
DECIMAL = Kind("decimal", 6, "bytes", "org.apache.kafka.connect.data.Decimal")
ANY_SCALE_DECIMAL = Kind("decimal", 26, "struct", "io.debezium.data.VariableScaleDecimal")
STRING = Kind("string", 24, "string")
ENUM = Kind("string", 10, "string", "io.debezium.data.Enum")
JSON = Kind("document", 80, "string", "io.debezium.data.Json")
UUID = Kind("fixed", 38, "string", "io.debezium.data.Uuid")
BYTES = Kind("bytes", 46, "bytes")
GEOMETRY = Kind("bytes", 60, "struct", "io.debezium.data.geometry.Geometry", len('{"wkb":,"srid":4326}'))
POINT = Kind("fixed", 80, "struct", "io.debezium.data.geometry.Point")
ARRAY = Kind("array", 24, "array")
DATE = Kind("fixed", 5, "int32", "io.debezium.time.Date")
TIME = Kind("fixed", 11, "int64", "io.debezium.time.MicroTime")
ZONED_TIME = Kind("fixed", 18, "string", "io.debezium.time.ZonedTime")
INTERVAL = Kind("fixed", 11, "int64", "io.debezium.time.MicroDuration")
MILLISECONDS = Kind("fixed", 13, "int64", "io.debezium.time.Timestamp")
MICROSECONDS = Kind("fixed", 16, "int64", "io.debezium.time.MicroTimestamp")


def timestamp(decimals: int) -> Kind:
    return MILLISECONDS if decimals <= 3 else MICROSECONDS


def zoned_timestamp(decimals: int) -> Kind:
    fraction = decimals + 1 if decimals else 0
    return Kind("fixed", len('"2027-01-04T14:15:22Z"') + fraction, "string", "io.debezium.time.ZonedTimestamp")


def column_aliases(count: int) -> list[str]:
    return [f"c{index}" for index in range(count)]


def sum_sql(terms: Sequence[str]) -> str:
    """Write SQL for a sum, nested evenly. A chain of a thousand terms would overflow the server's stack."""
    if len(terms) <= 16:
        return " + ".join(terms) or "0"
    half = len(terms) // 2
    return f"({sum_sql(terms[:half])}) + ({sum_sql(terms[half:])})"


def base64_sql(length: str) -> str:
    """Write SQL for the size of `length` bytes as a base64 string."""
    return f"4 * ceil(({length}) / 3.0) + 2"
