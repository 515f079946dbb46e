"""Debezium's events, one to a line: bare, or inside a record that also gives the key, as `kcat -J` prints them."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from provisioner import connectors
from provisioner.errors import BadInput

CONNECTOR = connectors.get("debezium")


class SampledChange(NamedTuple):
    table: str
    size: int
    # The rest is known only of Debezium's events, and only where the file gives it.
    key: str | None = None
    shape: str | None = None
    milliseconds: int | None = None


def changes(path: Path, lines: Iterable[bytes]) -> Iterator[SampledChange]:
    for number, line in enumerate(lines, 1):
        try:
            change = _change(line.strip(), path.stem)
        except (ValueError, RecursionError):
            raise BadInput(
                f"{path}: record {number:,} is not a whole JSON object. Put each event on one line, as `jq -c` does, "
                "and remove a last line that was cut short."
            ) from None
        if change:
            yield change


def _change(line: bytes, file_name: str) -> SampledChange | None:
    """Return None for what is not a change to a row: a tombstone, a heartbeat, a schema change or a snapshot's read."""
    event = _object(line)
    key = None
    attributes = {}
    has_body = "value" in event or "payload" in event
    if has_body and "key" in event and "__deleted" not in event:
        key = _text(event["key"])
        headers = event.get("attrs") or event.get("attributes") or event.get("headers")
        if isinstance(headers, list):
            headers = dict(zip(map(str, headers[::2]), headers[1::2], strict=False))
        if isinstance(headers, dict):
            attributes = {name: _text(value) for name, value in headers.items()}
        line = _text(event.get("value", event.get("payload"))).encode()
        event = _object(line)
    shape = "envelope"
    if event.keys() == {"schema", "payload"}:
        shape = "with-schema"
        payload = event["payload"]
        event = payload if isinstance(payload, dict) else {}
    if "source" in event and "op" in event:
        operation = event["op"]
    elif "__deleted" in event or "__op" in attributes:
        shape = "flat"
        operation_in_row = _text(event.get("__op")) or "u"
        operation = attributes.get("__op", operation_in_row).strip('"')
    else:
        return None
    if operation not in ("c", "u", "d", "t"):
        return None
    # A flat row may not say where it is from. The file is then taken to be one table's.
    table = CONNECTOR.table_of(line, attributes, key or "") or attributes.get("__table", "").strip('"')
    return SampledChange(table or _text(event.get("__table")) or file_name, len(line), key, shape, _committed_at(event))


def _committed_at(event: dict[str, Any]) -> int | None:
    milliseconds = event.get("__source_ts_ms")
    if isinstance(event.get("source"), dict):
        milliseconds = event["source"].get("ts_ms")
    return milliseconds if isinstance(milliseconds, int) else None


def _object(text: bytes) -> dict[str, Any]:
    value = json.loads(text or b"null")
    if value is not None and not isinstance(value, dict):
        raise ValueError
    return value or {}


def _text(value: object) -> str:
    """Return a key or value as it was sent. Some tools print it as a string, and some as JSON in place."""
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)
