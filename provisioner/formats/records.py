"""Reads `.ckt` change records: lines that start `OP<tab>schema<tab>table<tab>`. The rest of a line is opaque bytes."""

import codecs
import functools
import io
import re
from collections.abc import Iterator
from pathlib import Path

from provisioner.errors import BadInput

# These are Pub/Sub's limits on a message and on an ordering key.
MAX_RECORD_BYTES = 10_000_000
MAX_KEY_BYTES = 1_000
# A record that lacks the prefix gets this key. No table has it, since a table's key holds a dot.
NO_TABLE = "_unkeyed"

_BUFFER_BYTES = 1 << 20
_WIDE = "UTF-16 or UTF-32 text. Convert it to UTF-8, as `iconv -f UTF-16 -t UTF-8` does"
# A file that starts in one of these ways would otherwise pass for records.
_NOT_RECORDS = {
    rb"\x1f\x8b": "compressed with gzip. Unpack it first, with gunzip",
    rb"PK\x03\x04": "a zip archive. Unpack it first",
    rb"\x28\xb5\x2f\xfd|\xfd7zXZ\0|BZh[1-9]1AY|\x04\x22\x4d\x18": "compressed. Unpack it first",
    rb"\xff\xfe|\xfe\xff|\0\0\xfe\xff|([^\0]\0){4}|(\0[^\0]){4}|([^\0]\0\0\0){2}|(\0\0\0[^\0]){2}": _WIDE,
    # A record can hold a carriage return, but then a line feed comes sooner or later.
    rb"[^\n\r]*\r++([^\n\r\t]*\t){3}[^\n]*\n?\Z|[^\n\r]+\r[^\n]+\r\Z": (
        "made of lines that end in a carriage return alone. Convert them, as `tr '\\r' '\\n'` does"
    ),
}


def record_key(record: bytes) -> str:
    """Return `schema.table` if the record has one that is valid as an ordering key, and otherwise `NO_TABLE`."""
    fields = record.split(b"\t", 3)
    if len(fields) < 4 or len(fields[1]) + len(fields[2]) >= MAX_KEY_BYTES:
        return NO_TABLE
    return _key(fields[1], fields[2])


@functools.lru_cache(maxsize=16_384)
def _key(schema: bytes, table: bytes) -> str:
    key = (schema + b"." + table).decode(errors="backslashreplace")
    if not table or len(key.encode()) > MAX_KEY_BYTES:
        return NO_TABLE
    return key


def read_records(path: Path) -> Iterator[tuple[str, bytes]]:
    """Yield each record's key and bytes, in constant memory.

    Only a line feed ends a record, and only it is removed. An empty line is no record, and a byte order mark is
    no part of the first.
    """
    try:
        file = io.BufferedReader(io.FileIO(path), _BUFFER_BYTES)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}.") from None
    with file:
        start = file.peek(_BUFFER_BYTES)
        for pattern, what in _NOT_RECORDS.items():
            if re.match(pattern, start):
                raise BadInput(f"{path} is {what}.")
        if start.startswith(codecs.BOM_UTF8):
            file.read(len(codecs.BOM_UTF8))
        read_line = functools.partial(file.readline, MAX_RECORD_BYTES + 1)
        for number, line in enumerate(iter(read_line, b""), 1):
            record = line.removesuffix(b"\n")
            if len(record) > MAX_RECORD_BYTES:
                raise BadInput(
                    f"{path}:{number}: the record is longer than {MAX_RECORD_BYTES:,} bytes, the most that a Pub/Sub "
                    "message holds. Check that this is a .ckt file with one change to a line."
                )
            if record:
                yield record_key(record), record
