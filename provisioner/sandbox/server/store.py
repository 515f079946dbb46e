"""Keeps the SQLite file. A call's changes are committed before it is answered, so they outlive a kill."""

import json
import sqlite3
from collections.abc import Callable, Iterator, MutableMapping
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
Json = dict[str, Any]

# Step N takes a file from format N to N + 1. Add steps; never change one that was released.
_STEPS = [
    """
    CREATE TABLE documents (kind TEXT, name TEXT, body TEXT NOT NULL, PRIMARY KEY (kind, name));
    CREATE TABLE messages (
        id INTEGER PRIMARY KEY, topic INTEGER NOT NULL, published INTEGER NOT NULL, key TEXT NOT NULL,
        body BLOB NOT NULL
    );
    CREATE INDEX messages_by_topic ON messages (topic);
    CREATE TABLE backlog (
        subscription INTEGER, message INTEGER, attempts INTEGER DEFAULT 0, lease INTEGER DEFAULT 0,
        due REAL DEFAULT 0, acked INTEGER DEFAULT 0, PRIMARY KEY (subscription, message)
    ) WITHOUT ROWID;
    CREATE TABLE snapshot_backlog (snapshot INTEGER, message INTEGER, PRIMARY KEY (snapshot, message)) WITHOUT ROWID;
    CREATE TABLE objects (
        bucket TEXT, name TEXT, generation INTEGER NOT NULL, details TEXT NOT NULL, body BLOB NOT NULL,
        PRIMARY KEY (bucket, name)
    );
    """,
    """
    CREATE TABLE backlog_history (
        subscription TEXT, minute INTEGER, backlog TEXT NOT NULL, PRIMARY KEY (subscription, minute)
    ) WITHOUT ROWID;
    CREATE TABLE traffic (
        metric TEXT, resource TEXT, labels TEXT, minute INTEGER, events INTEGER NOT NULL, total INTEGER NOT NULL,
        PRIMARY KEY (metric, resource, labels, minute)
    ) WITHOUT ROWID;
    """,
    """
    CREATE TABLE audit_log (
        project TEXT NOT NULL, time REAL NOT NULL, method TEXT NOT NULL, resource TEXT NOT NULL, member TEXT NOT NULL,
        user_agent TEXT NOT NULL, status TEXT NOT NULL
    );
    CREATE INDEX audit_log_by_time ON audit_log (project, time);
    """,
]


def connect(path: Path | str) -> sqlite3.Connection:
    db = sqlite3.connect(path, check_same_thread=False)
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version > len(_STEPS):
        raise sqlite3.DatabaseError(f"a later release wrote it (format {version}; this one reads up to {len(_STEPS)})")
    db.executescript(
        "PRAGMA page_size = 8192; PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL;"
        "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = OFF;"
    )
    for number, step in enumerate(_STEPS[version:], version + 1):
        db.executescript(f"BEGIN; {step} PRAGMA user_version = {number}; COMMIT;")
    return db


class Table(MutableMapping[str, T]):
    """Documents of one kind, read from memory. Assigning one writes it through, so assign after changing it."""

    def __init__(
        self,
        db: sqlite3.Connection,
        kind: str,
        decode: Callable[[Any], T] = lambda body: body,
        encode: Callable[[T], Any] = lambda value: value,
    ) -> None:
        self._db, self._kind, self._encode = db, kind, encode
        rows = db.execute("SELECT name, body FROM documents WHERE kind = ?", [kind])
        self._values = {name: decode(json.loads(body)) for name, body in rows}

    def __getitem__(self, name: str) -> T:
        return self._values[name]

    def __contains__(self, name: object) -> bool:
        return name in self._values

    def __setitem__(self, name: str, value: T) -> None:
        body = json.dumps(self._encode(value))
        self._db.execute("INSERT OR REPLACE INTO documents VALUES (?, ?, ?)", [self._kind, name, body])
        self._values[name] = value

    def __delitem__(self, name: str) -> None:
        del self._values[name]
        self._db.execute("DELETE FROM documents WHERE kind = ? AND name = ?", [self._kind, name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def under(self, prefix: str) -> list[T]:
        """Return the documents whose names start with the prefix, in order of name."""
        names = sorted(name for name in self._values if name.startswith(prefix))
        return [self._values[name] for name in names]
