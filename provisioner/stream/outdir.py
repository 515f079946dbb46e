"""Writes one file for each table. Files only grow: after a crash the last write is finished, never undone."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from provisioner import progress
from provisioner.errors import BadInput, Refused
from provisioner.formats.records import NO_TABLE
from provisioner.stream.journal import Append, Journal, open_journal
from provisioner.stream.lines import Splitter, TableFile
from provisioner.stream.reader import Delivery

# This leaves room for a suffix within the usual 255.
_NAME_BYTES = 200


def _stem(table: bytes) -> str:
    """Return `schema.table`, with %XX for whatever a file system or a shell could read as more than a name."""

    def escape(found: re.Match[str]) -> str:
        return "".join(f"%{byte:02X}" for byte in found[0].encode(errors="surrogateescape"))

    if not table:
        return NO_TABLE
    parts = table.decode(errors="surrogateescape").split("\t")
    stem = ".".join(re.sub(r"^-|[^\w-]", escape, part) or "_" for part in parts)
    return stem.encode()[:_NAME_BYTES].decode(errors="ignore")


def _open(path: Path) -> BinaryIO:
    return os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666), "r+b")


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class Outdir:
    def __init__(self, folder: Path, journal: Journal, splitter: Splitter) -> None:
        self.folder = folder
        self.journal = journal
        self._splitter = splitter
        # The first two count this run's records. `repeats` counts the messages that the folder had already.
        self.taken = 0
        self.written = 0
        self.repeats = 0

    def store(self, messages: Sequence[Delivery]) -> None:
        """Put on disk those of the messages that are not there yet. They are of one subscription."""
        fresh = []
        keys = {""}
        for message in messages:
            if self.journal.is_written(message) or not self.journal.note_serial(message):
                continue
            fresh.append(message)
            if message.key not in keys:
                keys.add(message.key)
                # A key that goes back in time is being replayed, and a replay must have no holes.
                self.journal.forget_later_than(message)
        self.repeats += len(messages) - len(fresh)
        files = defaultdict(list)
        for message in fresh:
            for file, line in self._splitter.lines(message):
                files[file].append(line)
        self.taken += sum(map(len, files.values()))
        appends = [self._append(self._name_of(file), lines) for file, lines in files.items()]
        self.journal.stage(appends, messages)
        self._finish(appends)

    def recover(self) -> None:
        """Finish the write that the last run was stopped in."""
        appends = []
        for append in self.journal.staged():
            path, count = self.folder / append.name, append.data.count(b"\n")
            self.taken += count
            if append.start and not os.path.lexists(path):
                progress.say(
                    f"{path} was moved after the last run was stopped while adding {count:,} records to it. "
                    "They start a new file, and the moved one may end with some of them."
                )
                append = append._replace(start=0)
            appends.append(append)
        if appends:
            self.journal.stage(appends)
            self._finish(appends)

    def _name_of(self, file: TableFile) -> str:
        table = file.table
        if file.suffix != ".ckt":
            # No table's name holds a line end, so this cannot be taken for another table.
            table += b"\n" + file.suffix.encode()
        if known := self.journal.file_of(table):
            return known
        stem = _stem(file.table)
        plain = stem + file.suffix
        name, number = plain, 1
        while not self._claim(table, name):
            number += 1
            name = f"{stem}~{number}{file.suffix}"
        if name != plain:
            progress.say(f"Writing {name}, as another table or a file that `read` did not make has the name {plain}.")
        return name

    def _claim(self, table: bytes, name: str) -> bool:
        # Names that differ only in case or in Unicode form are one file on macOS and Windows.
        folded = unicodedata.normalize("NFKD", name.upper().casefold())
        return not os.path.lexists(self.folder / name) and self.journal.claim(table, name, folded)

    def _append(self, name: str, records: list[bytes]) -> Append:
        path, start, last = self.folder / name, 0, b"\n"
        if os.path.lexists(path):
            with _open(path) as file:
                start = file.seek(0, os.SEEK_END)
                if start:
                    last = os.pread(file.fileno(), 1, start - 1)
        data = b"\n".join(records) + b"\n"
        if last != b"\n":
            # An editor has dropped the last line end.
            data = b"\n" + data
        return Append(name, start, data)

    def _finish(self, appends: list[Append]) -> None:
        for name, start, data in appends:
            with _open(self.folder / name) as file:
                size = file.seek(0, os.SEEK_END)
                file.seek(start)
                # A write that was cut short left a part of the data, with zeros in it if the power failed.
                pairs = zip(file.read(len(data)), data, strict=False)
                if size < start or any(found not in (0, wanted) for found, wanted in pairs):
                    raise Refused(
                        f"{self.folder / name} was changed while a write to it was unfinished. Put it back as it was, "
                        "or move it away, then run this again. Its missing records are safe in the folder's journal."
                    )
                file.seek(start)
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
        if any(append.start == 0 for append in appends):
            _sync_folder(self.folder)
        self.written = self.taken
        self.journal.stage([])


@contextmanager
def open_outdir(folder: Path, source: str, splitter: Splitter) -> Iterator[Outdir]:
    """`source` names the consumer. A folder serves one, as two would mix or double its records."""
    try:
        made = [path for path in (folder, *folder.parents) if not path.exists()]
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"--outdir {folder}: {error.strerror}. Give a folder that you can write to.") from None
    for path in made:
        _sync_folder(path.parent)
    with open_journal(folder) as journal:
        if journal.source() not in (None, source):
            raise Refused(f"{folder} holds the records of {journal.source()}. Give another --outdir.")
        yield Outdir(folder, journal, splitter)
