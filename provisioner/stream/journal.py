"""Keeps what `read` must remember about a folder. Every change is one SQLite transaction, on disk before it returns."""

import re
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from provisioner.errors import CannotFinish, Refused
from provisioner.stream.lines import DEAD_LETTER
from provisioner.stream.publisher import SERIAL
from provisioner.stream.reader import Delivery
from pubsub_policies.units import DAY

NAME = ".read-journal"

_SCHEMA = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA synchronous = FULL;
BEGIN EXCLUSIVE;
CREATE TABLE IF NOT EXISTS run (source TEXT, may_hold_leases INTEGER);
CREATE TABLE IF NOT EXISTS files (of_table BLOB PRIMARY KEY, name TEXT, folded TEXT UNIQUE);
CREATE TABLE IF NOT EXISTS appends (name TEXT, start INTEGER, data BLOB);
CREATE TABLE IF NOT EXISTS unacked (id TEXT, published INTEGER, key TEXT, PRIMARY KEY (id, published));
CREATE TABLE IF NOT EXISTS serials (run TEXT, key TEXT, number INTEGER, published INTEGER, PRIMARY KEY (run, key));
CREATE INDEX IF NOT EXISTS serials_by_time ON serials (published);
CREATE INDEX IF NOT EXISTS unacked_by_key ON unacked (key);
COMMIT;
"""
# Pub/Sub keeps no message longer than 31 days.
_FORGET_AFTER_NANOSECONDS = 32 * DAY * 10**9
_SERIAL = re.compile("([0-9a-f]{16})-([0-9]{1,18})")


class Append(NamedTuple):
    """These bytes belong at `start` in a file. Writing them twice is the same as writing them once."""

    name: str
    start: int
    data: bytes


class Journal:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def source(self) -> str | None:
        """Return the subscription whose records the folder holds, if it holds any."""
        return self._text("SELECT source FROM run WHERE EXISTS (SELECT 1 FROM files)")

    def may_hold_leases(self) -> bool:
        return bool(self._db.execute("SELECT 1 FROM run WHERE may_hold_leases").fetchone())

    def note_run(self, source: str, may_hold_leases: bool) -> None:
        with self._db:
            self._db.execute("DELETE FROM run")
            self._db.execute("INSERT INTO run VALUES (?, ?)", (source, may_hold_leases))

    def file_of(self, table: bytes) -> str | None:
        return self._text("SELECT name FROM files WHERE of_table = ?", table)

    def claim(self, table: bytes, name: str, folded: str) -> bool:
        """Give the table this file, unless another's name folds to the same. The next `stage` saves it."""
        return bool(self._db.execute("INSERT OR IGNORE INTO files VALUES (?, ?, ?)", (table, name, folded)).rowcount)

    def is_written(self, message: Delivery) -> bool:
        # The time counts too, since a topic that was made again may use an id again.
        query = "SELECT 1 FROM unacked WHERE id = ? AND published = ?"
        return bool(self._db.execute(query, (_id(message), message.published)).fetchone())

    def note_serial(self, message: Delivery) -> bool:
        """Remember the serial, or return False for the copy that a retry of `publish` left. The next `stage` saves it.

        A copy was published after its own number or a higher one. A replayed message keeps its earlier time.
        """
        serial = _SERIAL.fullmatch(message.attributes.get(SERIAL, ""))
        # A dead letter has a new time, and may be out of order.
        if not serial or f"{DEAD_LETTER}Subscription" in message.attributes:
            return True
        run, number, key = serial[1], int(serial[2]), _key(message)
        query = "SELECT 1 FROM serials WHERE run = ? AND key = ? AND number >= ? AND published < ?"
        if self._db.execute(query, (run, key, number, message.published)).fetchone():
            return False
        self._db.execute("INSERT OR REPLACE INTO serials VALUES (?, ?, ?, ?)", (run, key, number, message.published))
        return True

    def forget_later_than(self, message: Delivery) -> None:
        """Drop what is remembered of the key from this message's time on. The next `stage` saves it."""
        self._db.execute("DELETE FROM unacked WHERE key = ? AND published >= ?", (_key(message), message.published))

    def stage(self, appends: Iterable[Append], messages: Sequence[Delivery] = ()) -> None:
        """From here on the messages count as written, as any later run will finish the appends."""
        with self._db:
            self._db.execute("DELETE FROM appends")
            self._db.executemany("INSERT INTO appends VALUES (?, ?, ?)", appends)
            rows = ((_id(message), message.published, _key(message)) for message in messages)
            self._db.executemany("INSERT OR IGNORE INTO unacked VALUES (?, ?, ?)", rows)

    def staged(self) -> list[Append]:
        return [Append(*row) for row in self._db.execute("SELECT * FROM appends")]

    def forget(self, acked: Sequence[Delivery]) -> None:
        with self._db:
            rows = ((_id(message), message.published) for message in acked)
            self._db.executemany("DELETE FROM unacked WHERE id = ? AND published = ?", rows)
            # Those whose ack got through just before a kill never come back to be forgotten.
            expired = acked[-1].published - _FORGET_AFTER_NANOSECONDS
            self._db.execute("DELETE FROM unacked WHERE published < ?", (expired,))
            self._db.execute("DELETE FROM serials WHERE published < ?", (expired,))

    def _text(self, query: str, *values: bytes) -> str | None:
        row = self._db.execute(query, values).fetchone()
        if row is None:
            return None
        return str(row[0])


def _id(message: Delivery) -> str:
    return _across_tables(message, message.id)


def _key(message: Delivery) -> str:
    return _across_tables(message, message.key)


def _across_tables(message: Delivery, name: str) -> str:
    """Make an id or a key unique in the folder. Pub/Sub makes it unique only within one table's topic."""
    if message.table:
        return f"{message.table} {name}"
    return name


@contextmanager
def open_journal(folder: Path) -> Iterator[Journal]:
    """Open the journal, which also locks the folder until the block or the process ends."""
    path = folder / NAME
    try:
        with closing(sqlite3.connect(path, timeout=0.5)) as db:
            db.executescript(_SCHEMA)
            yield Journal(db)
            # Its free pages still hold the last records.
            db.execute("VACUUM")
    except sqlite3.Error as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise Refused(f"Another `read` is writing to {folder}. Wait for it, or give another --outdir.") from None
        raise CannotFinish(
            f"{path}: {error}. Check the disk and the folder's permissions, then run it again."
        ) from None
