"""Manages a sandbox's folder, and the three file locks that decide when its server starts and ends.

The kernel drops a lock when its holder dies, so no kill leaves anything stale.

- `users` is shared by every client. The server waits to take it alone, and ends when it gets it.
- `server` is held by the server for as long as it lives.
- `gate` lets one client at a time join, leave or reset.
"""

import fcntl
import json
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from provisioner.backoff import tries
from provisioner.errors import CannotFinish, Refused

_START_SECONDS = 120
_STOP_SECONDS = 10
_POLL_SECONDS = 0.004


class Home:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.path = folder / ".provisioner" / "sandbox"
        self.database = self.path / "state.sqlite"
        self._address = self.path / "address.json"
        self._log = self.path / "server.log"

    @contextmanager
    def use(self) -> Iterator[dict[str, str]]:
        """Start the server if need be, and keep it alive. Yields its addresses, secret and pid."""
        self.path.mkdir(parents=True, exist_ok=True)
        ignore = self.path.parent / ".gitignore"
        if not ignore.exists():
            ignore.write_text("*\n", encoding="utf-8")
        try:
            with ExitStack() as stack:
                with self._held("gate", fcntl.LOCK_EX):
                    stack.enter_context(self._held("users", fcntl.LOCK_SH))
                    address = self._reach_server()
                yield address
        finally:
            if self.path.exists():
                with self._held("gate", fcntl.LOCK_EX):
                    self._wind_down()

    def reset(self) -> None:
        import shutil

        self.path.mkdir(parents=True, exist_ok=True)
        with self._held("gate", fcntl.LOCK_EX):
            if not self._wind_down():
                raise Refused("The sandbox is in use, so nothing was reset. End the commands that use it first.")
            # State goes first: resources without state can be adopted, if this is cut short.
            state = self.path.parent / "state" / "sandbox"
            if state.exists():
                shutil.rmtree(state)
            for file in sorted(self.path.glob(f"{self.database.name}*"), reverse=True):
                file.unlink()

    def announce(self, address: dict[str, str]) -> None:
        partial = self._address.with_suffix(".partial")
        partial.write_text(json.dumps(address), encoding="utf-8")
        partial.replace(self._address)

    @contextmanager
    def deserted(self) -> Iterator[None]:
        """Wait until the last client has left, and keep new ones waiting."""
        with self._held("users", fcntl.LOCK_EX):
            self._address.unlink(missing_ok=True)
            yield

    def _reach_server(self) -> dict[str, str]:
        started = False
        for _ in tries(_START_SECONDS, _POLL_SECONDS, _POLL_SECONDS):
            with self._open("server") as lock:
                if _take(lock, fcntl.LOCK_EX):
                    if started:
                        reason = self._log.read_text(encoding="utf-8").strip().rpartition("\n")[2]
                        raise CannotFinish(f"The sandbox did not start: {reason or 'it was killed.'}")
                    self._start(lock)
                    started = True
            if self._address.exists():
                address: dict[str, str] = json.loads(self._address.read_bytes())
                return address
        raise CannotFinish(f"The sandbox did not start within {_START_SECONDS} s. See {self._log}.")

    def _start(self, lock: BinaryIO) -> None:
        self._address.unlink(missing_ok=True)
        with self._log.open("wb") as log:
            # The server inherits the lock, so at no moment could a second one start.
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "provisioner.sandbox.server", str(self.folder), str(lock.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[lock.fileno()],
                start_new_session=True,
                env={**os.environ, "GRPC_ENABLE_FORK_SUPPORT": "0"},
            )
        threading.Thread(target=process.wait, daemon=True).start()

    def _wind_down(self) -> bool:
        """If no client is left, wait for the server to end. Says whether it has."""
        # An ending server also holds `users`, alone. If it ends between the first two looks, the third sees that.
        if not (
            self._is_free("users", fcntl.LOCK_EX)
            or not self._is_free("users", fcntl.LOCK_SH)
            or self._is_free("users", fcntl.LOCK_EX)
        ):
            return False
        return any(self._is_free("server", fcntl.LOCK_EX) for _ in tries(_STOP_SECONDS, _POLL_SECONDS, _POLL_SECONDS))

    def _open(self, name: str) -> BinaryIO:
        return (self.path / f"{name}.lock").open("ab")

    @contextmanager
    def _opened(self, name: str) -> Iterator[BinaryIO]:
        with self._open(name) as lock:
            try:
                yield lock
            finally:
                # Closing alone would leave it held by any child that another thread has just forked.
                fcntl.flock(lock, fcntl.LOCK_UN)

    def _is_free(self, name: str, mode: int) -> bool:
        with self._opened(name) as lock:
            return _take(lock, mode)

    @contextmanager
    def _held(self, name: str, mode: int) -> Iterator[None]:
        with self._opened(name) as lock:
            fcntl.flock(lock, mode)
            yield


def _take(lock: BinaryIO, mode: int) -> bool:
    try:
        fcntl.flock(lock, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
