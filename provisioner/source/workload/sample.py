"""Each table's rate and size, from files that hold every change of some span of time."""

import codecs
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from provisioner.cost.inputs import MAX_TABLES
from provisioner.cost.model import TableLoad
from provisioner.cost.tables import checked
from provisioner.errors import BadInput
from provisioner.formats.records import NO_TABLE, read_records
from provisioner.report.common import printable
from provisioner.source.workload import debezium_lines
from provisioner.source.workload.debezium_lines import Change

SUFFIXES = (".ckt", ".jsonl", ".json", ".ndjson")


@dataclass(slots=True)
class _SampleTally:
    events: str | None
    count: int = 0
    bytes: int = 0
    largest: int = 0
    # Of the changes whose file gives their key.
    keyed: int = 0
    keyless: int = 0
    key_bytes: int = 0
    largest_key: int = 0

    def add_key(self, key: str) -> None:
        if key in ("", "default"):
            self.keyless += 1
            return
        self.keyed += 1
        self.key_bytes += len(key.encode(errors="replace"))
        self.largest_key = max(self.largest_key, len(key.encode(errors="replace")))

    def table(self, name: str, seconds: int) -> TableLoad:
        return TableLoad(
            printable(name),
            Decimal(self.count) / seconds,
            Decimal(self.bytes) / self.count,
            self.largest,
            has_key=not self.keyless if self.keyed or self.keyless else None,
            key_bytes=Decimal(self.key_bytes) / self.keyed if self.keyed else None,
            largest_key_bytes=self.largest_key,
            measured_seconds=seconds,
            connector=debezium_lines.CONNECTOR.name if self.events else None,
            events=self.events,
        )


def measure_tables(paths: Sequence[Path], seconds: int) -> tuple[TableLoad, ...]:
    tallies: dict[str, _SampleTally] = {}
    for path in {path.resolve(): path for path in paths}.values():
        for name, size, key, events in _changes(path):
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
    if not tallies.keys() - {NO_TABLE}:
        raise BadInput(
            f"{paths[0]}: no line is a change. Give .ckt files, whose lines start OP<tab>schema<tab>table<tab>, "
            "or Debezium's JSON with one event to a line. A snapshot's events are not changes."
        )
    return checked(paths[0], tuple(tally.table(name, seconds) for name, tally in tallies.items()))


def _changes(path: Path) -> Iterator[Change]:
    """The first record tells the format, so that a pipe can be read too."""
    records = read_records(path)
    first = next((record for record in records if record[1].removeprefix(codecs.BOM_UTF8).strip()), None)
    if first is None:
        return iter(())
    start = first[1].removeprefix(codecs.BOM_UTF8).strip()
    if start.startswith((b"{", b"[")) or start == b"null":
        return debezium_lines.changes(path, itertools.chain([start], (line for _, line in records)))
    # A record's size includes its line feed.
    return ((name, len(record) + 1, None, None) for name, record in itertools.chain([first], records))
