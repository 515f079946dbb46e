"""Holds the whole state of the sandbox."""

import os
import sqlite3
import threading
import time
import traceback
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager

from provisioner.sandbox.server.access import Access
from provisioner.sandbox.server.admission import Usage
from provisioner.sandbox.server.broker import Broker
from provisioner.sandbox.server.directory import Directory
from provisioner.sandbox.server.store import Json, Table
from provisioner.sandbox.server.switches import Switchboard

_CALLS_KEPT = 200_000
_SWEEP_SECONDS = 1


class SandboxCloud:
    """One lock guards it all. Nothing sleeps while holding it."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db
        self.lock = threading.RLock()
        self.switchboard = Switchboard(db)
        self.directory = Directory(db, self.switchboard)
        self.access = Access(db, self.switchboard, self.directory)
        self.broker = Broker(db, self.lock, self.switchboard, self.access)
        self.schemas: Table[list[Json]] = Table(db, "schemas")
        self.table_schemas: Table[Json] = Table(db, "table_schemas")
        self.monitoring: Table[Json] = Table(db, "monitoring")
        self.secret = Table[str](db, "secrets").setdefault("tokens", os.urandom(16).hex())
        self.calls: deque[tuple[str, str, str, str, str]] = deque(maxlen=_CALLS_KEPT)
        self.usage: dict[str, Usage] = defaultdict(Usage)
        # How often `passing_404s` and `empty_pulls` have struck, by resource and kind of call.
        self.missed: Counter[tuple[int, str]] = Counter()
        self.operations: dict[str, Json] = {}
        db.commit()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Commit even after an error: handlers check before they change, and a partly refused ack keeps the rest."""
        with self.lock:
            try:
                try:
                    yield
                finally:
                    self.db.commit()
            except sqlite3.OperationalError:
                # Memory is now ahead of the disk, which may be full. Better to end than to answer from it.
                traceback.print_exc()
                os._exit(1)

    def keep_time(self) -> None:
        while True:
            with self.transaction():
                self.broker.sweep()
            time.sleep(_SWEEP_SECONDS)
