"""Measures each table's rate and size, from files that hold every change of some span of time."""

import codecs
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path

from provisioner.connectors.debezium import NO_KEY
from provisioner.cost.inputs import MAX_TABLES
from provisioner.cost.model import TableLoad
from provisioner.cost.tables import checked
from provisioner.cost.traffic import BATCH_SECONDS, MESSAGE_OVERHEAD, MIN_REQUEST_BYTES
from provisioner.errors import BadInput
from provisioner.formats.records import NO_TABLE, read_records
from provisioner.report.common import printable
from provisioner.source.workload import debezium_lines

SUFFIXES = (".ckt", ".jsonl", ".json", ".ndjson")
_BATCH_MILLISECONDS = round(1000 * BATCH_SECONDS)
# The open requests are forgotten when there are this many, which bounds the memory and splits very few of them.
_REMEMBERED_KEYS = 100_000


@dataclass(slots=True)
class _SampleTally:
    events: str | None
    count: int = 0
    bytes: int = 0
    largest: int = 0
    # These count the changes whose file gives their key.
    keyed: int = 0
    keyless: int = 0
    key_bytes: int = 0
    largest_key: int = 0
    # These count the changes that have a time too, their requests, and what those lack of the minimum.
    timed: int = 0
    requests: int = 0
    padding: int = 0

    def add_key(self, key: str) -> None:
        if key in ("", NO_KEY):
            self.keyless += 1
            return
        size = len(key.encode(errors="replace"))
        self.keyed += 1
        self.key_bytes += size
        self.largest_key = max(self.largest_key, size)

    def table(self, name: str, seconds: int) -> TableLoad:
        table = TableLoad(
            printable(name),
            Decimal(self.count) / seconds,
            Decimal(self.bytes) / self.count,
            self.largest,
            largest_key_bytes=self.largest_key,
            measured_seconds=seconds,
        )
        if self.events:
            table = replace(table, connector=debezium_lines.CONNECTOR.name, events=self.events)
        if self.keyed or self.keyless:
            table = replace(table, has_key=not self.keyless)
        if self.keyed:
            table = replace(table, key_bytes=Decimal(self.key_bytes) / self.keyed)
        if self.timed == self.count:
            table = replace(table, per_request=self.count / self.requests, padding_bytes=self.padding / self.count)
        return table


class _Requests:
    """Groups changes as Debezium's sink does, in one request for each ordering key of each batch."""

    def __init__(self) -> None:
        # Each key has the number of its last batch, and what that request still lacks of the minimum.
        self._open: dict[tuple[str, str], tuple[int, int]] = {}

    def add(self, tally: _SampleTally, table: str, key: str, size: int, milliseconds: int) -> None:
        batch = milliseconds // _BATCH_MILLISECONDS
        last_batch, lacking = self._open.get((table, key), (None, 0))
        if batch != last_batch:
            lacking = MIN_REQUEST_BYTES
            tally.requests += 1
            tally.padding += lacking
        overhead = MESSAGE_OVERHEAD + debezium_lines.CONNECTOR.attribute_bytes(tally.events)
        filled = min(lacking, size + overhead + len(key.encode(errors="replace")))
        tally.timed += 1
        tally.padding -= filled
        if len(self._open) == _REMEMBERED_KEYS:
            self._open.clear()
        self._open[table, key] = batch, lacking - filled


def measure_tables(paths: Sequence[Path], seconds: int) -> tuple[TableLoad, ...]:
    tallies: dict[str, _SampleTally] = {}
    requests = _Requests()
    for path in {path.resolve(): path for path in paths}.values():
        for name, size, key, events, milliseconds in _changes(path):
            tally = tallies.get(name)
            if tally is None:
                if len(tallies) == MAX_TABLES:
                    raise BadInput(f"{path}: there are over {MAX_TABLES:,} tables. Check that it holds changes.")
                tally = tallies[name] = _SampleTally(events)
            tally.count += 1
            tally.bytes += size
            if size > tally.largest:
                tally.largest = size
            if key is not None:
                tally.add_key(key)
                if milliseconds is not None:
                    requests.add(tally, name, key, size, milliseconds)
    if not tallies.keys() - {NO_TABLE}:
        raise BadInput(
            f"{paths[0]}: no line is a change. Give .ckt files, whose lines start OP<tab>schema<tab>table<tab>, "
            "or Debezium's JSON with one event to a line. A snapshot's events are not changes."
        )
    return checked(paths[0], tuple(tally.table(name, seconds) for name, tally in tallies.items()))


def _changes(path: Path) -> Iterator[tuple[str, int, str | None, str | None, int | None]]:
    """The first record tells the format, so that a pipe can be read too."""
    records = read_records(path)
    first = next((record for record in records if record[1].removeprefix(codecs.BOM_UTF8).strip()), None)
    if first is None:
        return iter(())
    start = first[1].removeprefix(codecs.BOM_UTF8).strip()
    if start.startswith((b"{", b"[")) or start == b"null":
        return debezium_lines.changes(path, itertools.chain([start], (line for _, line in records)))
    # A record's size includes its line feed.
    return ((name, len(record) + 1, None, None, None) for name, record in itertools.chain([first], records))
