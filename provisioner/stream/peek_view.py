"""Words what `peek` prints. A message's text never reaches a terminal as control characters."""

import base64
import json
from collections.abc import Iterator
from typing import Any

from provisioner.cloud import clock
from provisioner.formats.columns import columns
from provisioner.report.common import printable
from provisioner.stream.lines import DEAD_LETTER
from provisioner.stream.peek import Peeked
from provisioner.stream.publisher import SERIAL
from provisioner.stream.reader import Delivery
from pubsub_policies.units import format_count, format_duration

_DATA_CHARACTERS = 400
_MOST_ROWS = 20
# Debezium names each operation by a letter.
_OPERATIONS = {"c": "insert", "u": "update", "d": "delete", "r": "snapshot read", "t": "truncate"}


def as_lines(peeked: Peeked, dead_letters: bool) -> Iterator[str]:
    name, noun = peeked.subscription.name, "message"
    if dead_letters:
        noun = "dead letter"
    if not peeked.count:
        yield f"{name}: no {noun}s are waiting."
        return
    count = format_count(peeked.count, noun)
    if peeked.whole:
        yield f"{name}: {count} waiting. The oldest {len(peeked.oldest):,}:"
    else:
        yield f"{name}: at least {count} waiting. The oldest {len(peeked.oldest):,} of those:"
    for message in peeked.oldest:
        yield from _message_lines(message, peeked.now)
    if dead_letters:
        yield from _rows_affected(peeked)
    elif peeked.subscription.ordering and (keyless := _without_a_key(peeked)):
        yield ""
        yield (
            f"Warning: {keyless:,} of these {peeked.count:,} messages were published with no ordering key. "
            "Pub/Sub delivers those in any order, although the subscription is ordered. "
            "Have the publisher set a key for each row or table."
        )


def _without_a_key(peeked: Peeked) -> int:
    return sum(count for (_, key), count in peeked.keys.items() if not key)


def _message_lines(message: Delivery, now: float) -> Iterator[str]:
    age = format_duration(clock.rounded(now - message.published / 1e9))
    yield ""
    heading = [
        f"{age} old",
        _operation(message),
        f"table {message.table or '(not known)'}",
        f"key {message.key or '(none)'}",
    ]
    yield printable("  ".join(filter(None, heading)))
    attributes = []
    for name, value in sorted(message.attributes.items()):
        if not name.startswith((SERIAL, DEAD_LETTER)):
            attributes.append(f"{name}={value}")
    if attributes:
        yield printable(f"  attributes: {'  '.join(attributes)}")
    text = message.data.decode(errors="backslashreplace")
    if len(text) > _DATA_CHARACTERS:
        text = f"{text[:_DATA_CHARACTERS]}... ({len(message.data):,} bytes in all)"
    yield printable(f"  {text}")


def _operation(message: Delivery) -> str:
    """Return an event's operation. It stands near the end of the data, which is often cut off."""
    try:
        event = json.loads(message.data)
        letter = message.attributes.get("__op") or event.get("payload", event)["op"]
        return _OPERATIONS[letter.strip('"')]
    except (ValueError, RecursionError, AttributeError, TypeError, KeyError):
        return ""


def _rows_affected(peeked: Peeked) -> Iterator[str]:
    rows = _rows(peeked)
    cells = [["Table", "Key", "Messages"]]
    for row in rows[:_MOST_ROWS]:
        table = printable(row["table"] or "(not known)")
        key = printable(row["key"] or "(none)")
        cells.append([table, key, f"{row['messages']:,}"])
    yield ""
    yield "Rows affected. Copy each again from the source: publishing a dead letter again could undo newer changes."
    yield from columns(cells, right={2})
    if len(rows) > _MOST_ROWS:
        yield f"--format json lists these and {len(rows) - _MOST_ROWS:,} more."


def _rows(peeked: Peeked) -> list[dict[str, Any]]:
    return [
        {"table": table or None, "key": key, "messages": count} for (table, key), count in sorted(peeked.keys.items())
    ]


def as_data(peeked: Peeked) -> dict[str, Any]:
    return {
        "name": peeked.subscription.name,
        "waiting": peeked.count,
        "complete": peeked.whole,
        "without_ordering_key": _without_a_key(peeked),
        "messages": [_message_data(message, peeked.now) for message in peeked.oldest],
        "rows": _rows(peeked),
    }


def _message_data(message: Delivery, now: float) -> dict[str, Any]:
    try:
        content = {"data": message.data.decode()}
    except UnicodeDecodeError:
        content = {"base64": base64.b64encode(message.data).decode()}
    return {
        "id": message.id,
        "published": clock.format_time(message.published / 1e9),
        "age_seconds": int(now - message.published / 1e9),
        "table": message.table or None,
        "key": message.key,
        "attributes": dict(message.attributes),
        **content,
    }
