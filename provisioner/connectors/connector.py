"""What the rest of the product may ask of a connector. No field has a default, so a new one must answer them all."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from provisioner.spec import Migration

# A problem is the keys that lead to a place in a spec, and what is wrong there.
Problem = tuple[tuple[str | int, ...], str]


@dataclass(frozen=True)
class ConfigRequest:
    """The arguments of `config`."""

    migration: "Migration"
    key_file: Path | None
    subscription: str | None


@dataclass(frozen=True)
class ConnectorSettings:
    # The text is ready to paste.
    text: str
    # The notes are for the person who pastes it.
    notes: list[str]


@dataclass(frozen=True)
class Shape:
    """One value of a spec's `events`."""

    # A change weighs this much before any column is counted.
    least_change_bytes: int
    attribute_bytes: int


@dataclass(frozen=True, kw_only=True)
class Connector:
    name: str
    title: str
    ordering_key: Literal["table", "row"]
    # This is true if it can put several changes in one message.
    batches: bool
    topic_per_table: bool
    # The first shape is the default. A connector whose format cannot be chosen has none.
    shapes: Mapping[str, Shape]
    # This chooses the model by which `measure` sizes a change.
    event_format: Literal["debezium-json", "tab-separated"]
    needs_kafka_proxy: bool
    # This tells users how to give a table with no primary key an ordering key. `{table}` stands for the table.
    keyless_fix: str
    # Messages that are not rows go to the topic whose name ends in this. It is None if the connector sends only rows.
    side_topic_suffix: str | None
    conflicts: Callable[["Migration"], Iterable[Problem]]
    # Each key is a value of `config --for`.
    settings: Mapping[str, Callable[[ConfigRequest], ConnectorSettings]]
    # This finds SCHEMA.TABLE from a message's data, attributes and ordering key, or None if the message does not say.
    table_of: Callable[[bytes, Mapping[str, str], str], str | None]

    def least_change_bytes(self, events: str | None) -> int:
        return self._shape(events).least_change_bytes

    def attribute_bytes(self, events: str | None) -> int:
        return self._shape(events).attribute_bytes

    def _shape(self, events: str | None) -> Shape:
        if not self.shapes:
            return Shape(0, 0)
        default = next(iter(self.shapes))
        return self.shapes[events or default]


def key_values(lines: Mapping[str, str]) -> str:
    return "".join(f"{name}={value}\n" for name, value in lines.items())


def stay_in_one_region(title: str, migration: "Migration") -> str:
    return (
        f"Run every {title} publisher and reader in one region, {migration.region}. It has no endpoint setting, "
        "and ordering and exactly-once delivery hold only within a region."
    )
