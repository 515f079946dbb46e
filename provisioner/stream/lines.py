"""Says which table a message is from, and turns it into the lines of that table's file."""

import base64
import json
from collections.abc import Iterator
from typing import NamedTuple, NoReturn

from provisioner import connectors
from provisioner.formats.records import NO_TABLE, record_key
from provisioner.spec import Migration
from provisioner.stream.reader import Delivery

# The attributes that Pub/Sub adds to a dead letter start with this.
DEAD_LETTER = "CloudPubSubDeadLetterSource"


class TableFile(NamedTuple):
    # This is the schema, a tab and the table, or is empty. With a dot between them, `a.b.c` could be two tables.
    table: bytes
    suffix: str


class Splitter:
    def __init__(self, migration: Migration) -> None:
        self._tables = {subscription.name: subscription.table for subscription in migration.subscriptions}
        named = migration.spec.connector
        self._senders = []
        for name in connectors.NAMES:
            connector = connectors.get(name)
            if named in (None, name) and connector.event_format == "debezium-json":
                self._senders.append(connector)
        self._expects_events = bool(named and self._senders)

    def table_of(self, message: Delivery) -> str | None:
        """Return SCHEMA.TABLE, if the topic or the message says which it is."""
        if message.table:
            return message.table
        forwarded_from = message.attributes.get(f"{DEAD_LETTER}Subscription", "")
        if table := self._tables.get(forwarded_from):
            return table
        key = record_key(message.data)
        if key != NO_TABLE and not message.data.startswith(b"{"):
            return key
        for connector in self._senders:
            if table := connector.table_of(message.data, message.attributes, message.key):
                return table
        return None

    def lines(self, message: Delivery) -> Iterator[tuple[TableFile, bytes]]:
        if records := _change_records(message.data):
            for table_name, record in records:
                yield TableFile(table_name, ".ckt"), record
            return
        table = self.table_of(message) or ""
        if table or self._expects_events:
            table_name = table.replace(".", "\t", 1).encode(errors="backslashreplace")
            yield TableFile(table_name, ".jsonl"), _event(message)
        else:
            # The message is kept whole, since even its empty lines may matter.
            yield TableFile(b"", ".ckt"), message.data or _attributes(message)


def _change_records(data: bytes) -> list[tuple[bytes, bytes]]:
    """Return each record with its table, or nothing if the data holds no change record."""
    # JSON can be laid out with tabs, and would then look like change records.
    if _is_json_object(data):
        return []
    records = [(_table_of_record(line), line) for line in data.split(b"\n") if line]
    if any(table for table, _ in records):
        return records
    return []


def _table_of_record(record: bytes) -> bytes:
    if record_key(record) == NO_TABLE:
        return b""
    _, schema, table, _ = record.split(b"\t", 3)
    return schema + b"\t" + table


def _attributes(message: Delivery) -> bytes:
    return json.dumps(dict(message.attributes), sort_keys=True).encode()


def _event(message: Delivery) -> bytes:
    """Return the message as one line of JSON. Its own JSON goes in as it came, so that no number loses a digit."""
    key = message.key.encode()
    if not _is_json_object(key):
        key = json.dumps(message.key).encode()
    start = b'"key": %s, "attributes": %s' % (_on_one_line(key), _attributes(message))
    if _is_json(message.data):
        return b'{%s, "value": %s}' % (start, _on_one_line(message.data))
    if message.data:
        return b'{%s, "value": null, "base64": "%s"}' % (start, base64.b64encode(message.data))
    return b'{%s, "value": null}' % start


def _is_json_object(data: bytes) -> bool:
    return data.startswith(b"{") and _is_json(data)


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")


_STRICT = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=_refuse)


def _is_json(data: bytes) -> bool:
    try:
        _STRICT.decode(data.decode())
    except (ValueError, RecursionError):
        return False
    return True


def _on_one_line(valid_json: bytes) -> bytes:
    # A line end can only stand between its tokens.
    return valid_json.replace(b"\n", b" ").replace(b"\r", b" ")
