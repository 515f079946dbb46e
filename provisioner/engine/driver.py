"""Runs Terraform. python-terraform builds the command lines; it has no timeout or environment, so we start them.

Terraform runs in a session of its own and writes to a file. So Ctrl-C reaches it once (twice would abort it before it
saves its state), and if we are killed it finishes and saves all the same.
"""

import fcntl
import json
import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import python_terraform

from provisioner import progress
from provisioner.engine import toolchain
from provisioner.engine.shared_provider import SharedProvider
from provisioner.errors import CannotFinish
from provisioner.formats.files import OWNER_ONLY
from provisioner.formats.urls import masked

Event = dict[str, Any]
Watcher = Callable[[list[Event]], None]

FLAG = python_terraform.IsFlagged
_LOG = "terraform.log"
_LIMIT_SECONDS = 3600
_GRACE_SECONDS = 120
# These would change what our commands do or to which state, or make concurrent runs write one folder.
_IGNORED = ("TF_CLI_ARGS", "TF_VAR_", "TF_WORKSPACE", "TF_DATA_DIR", "TF_REATTACH_PROVIDERS", "TF_PLUGIN_CACHE_DIR")

# Planning is bound by the processors. An apply mostly waits, so it is bound by memory.
MOST_APPLIES = 20
planning_slots = threading.Semaphore(min((os.cpu_count() or 1) + 1, 8))
applying_slots = threading.Semaphore(MOST_APPLIES)
# Reading the provider's schema makes much garbage. Collecting it less often is faster, but many applies wait at once.
_TUNING = {"apply": {"GOGC": "30"}, "provider": {"GOGC": "150"}, "other": {"GOGC": "300"}}
_running: set[subprocess.Popen[bytes]] = set()
_starting = threading.Lock()
_interrupted = threading.Event()


class TerraformFailed(CannotFinish):
    pass


@contextmanager
def supervised() -> Iterator[None]:
    """However this block ends, every Terraform has saved its state and gone."""
    for name in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(name) == signal.SIG_DFL:
            signal.signal(name, signal.default_int_handler)
    _interrupted.clear()
    try:
        yield
    finally:
        with _starting:
            _interrupted.set()
            left = list(_running)
        if left:
            progress.say("Stopping. Waiting for Terraform to save its state; run the command again to go on.")
            previous = signal.signal(signal.SIGINT, signal.SIG_IGN)
            _stop(left)
            signal.signal(signal.SIGINT, previous)


def _stop(processes: list[subprocess.Popen[bytes]]) -> None:
    for process in processes:
        process.send_signal(signal.SIGINT)
    deadline = time.monotonic() + _GRACE_SECONDS
    for process in processes:
        with suppress(subprocess.TimeoutExpired):
            process.wait(max(deadline - time.monotonic(), 0))
        _reap(process)


def _reap(process: subprocess.Popen[bytes]) -> None:
    # A Terraform that was killed leaves its provider behind.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    _running.discard(process)


@contextmanager
def held(path: Path, holder: str) -> Iterator[IO[bytes]]:
    """Lock a file. The lock lasts as long as any process has it open, and no longer."""
    with open(path, "ab", opener=lambda name, flags: os.open(name, flags, OWNER_ONLY)) as file:
        deadline = None
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if deadline is None:
                    progress.say(f"Waiting for {holder} to finish")
                    deadline = time.monotonic() + _LIMIT_SECONDS / 4
                if time.monotonic() > deadline:
                    raise CannotFinish(f"Gave up waiting for {holder}, which holds {path}. Stop it first.") from None
                time.sleep(0.1)
        yield file


def wait_for_orphan(folder: Path) -> None:
    """Wait for a Terraform that outlived a killed run. It still holds the lock on its log."""
    with held(folder / _LOG, "the Terraform of an interrupted run"):
        pass


class Terraform:
    """Runs Terraform in one folder. Nothing is fetched until then, so a run that needs none needs no download."""

    def __init__(
        self,
        folder: Path,
        environment: Mapping[str, str],
        own: str | None,
        engine: str,
        provider: SharedProvider | None = None,
    ) -> None:
        """`own` is the program that --terraform names. It overrides the spec's `engine`."""
        self.folder = folder
        self._own = own
        self._engine = engine
        self._provider = provider
        self._inherited = {name: value for name, value in environment.items() if not name.startswith(_IGNORED)}
        self._log = folder / _LOG
        if own:
            # A wrong --terraform is reported even if this run turns out not to need it.
            toolchain.terraform(own)

    @property
    def program(self) -> Path:
        if self._own is None and self._engine == "opentofu":
            return toolchain.opentofu()
        return toolchain.terraform(self._own)

    def environment(self, purpose: str = "apply") -> dict[str, str]:
        # The audit log keeps the user agent, which is how any machine can tell our own deletions from anyone else's.
        agent = f"{self._inherited.get('TF_APPEND_USER_AGENT', '')} pubsub-provisioner/{purpose}".strip()
        ours = {"TF_IN_AUTOMATION": "1", "TF_INPUT": "0", "TF_APPEND_USER_AGENT": agent}
        # Without this, the toolchain would fetch the pinned Terraform for a run that uses OpenTofu.
        own = str(self.program) if self._engine == "opentofu" else self._own
        return self._inherited | toolchain.environment(own) | ours

    def installation(self) -> list[str]:
        """Return where the program and its provider are. If either moves, `init` must run again.

        `init` does not install a shared provider, which spares every later command from hashing it.
        """
        environment = self._with_shared_provider(self.environment())
        provider = "shared" if "TF_REATTACH_PROVIDERS" in environment else environment["TF_CLI_CONFIG_FILE"]
        return [str(self.program), provider]

    def _with_shared_provider(self, environment: dict[str, str]) -> dict[str, str]:
        if self._provider is None:
            return environment
        return environment | self._provider.variables(toolchain.provider(), _TUNING["provider"] | environment)

    def run(
        self, command: str, *arguments: str, watch: Watcher | None = None, purpose: str = "apply", **flags: Any
    ) -> bytes:
        """Return what the command printed. `watch` gets the new events of a `-json` run a few times a second."""
        builder = python_terraform.Terraform(working_dir=os.devnull, terraform_bin_path=str(self.program))
        line = builder.generate_cmd_string(command, *arguments, **flags)
        kind = "apply" if command == "apply" else "other"
        environment = self._with_shared_provider(self.environment(purpose))
        lifeline = self._provider.lifeline if self._provider else []

        with held(self._log, "another Terraform") as log, tempfile.TemporaryFile() as errors:
            log.truncate(0)
            with _starting:
                if _interrupted.is_set():
                    raise CannotFinish("Interrupted.")
                process = subprocess.Popen(
                    line,
                    cwd=self.folder,
                    env=_TUNING[kind] | environment,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=errors,
                    pass_fds=lifeline,
                    start_new_session=True,
                    # State and plans can hold the token in a push endpoint's address.
                    umask=0o077,
                )
                _running.add(process)
            self._follow(process, watch)
            _reap(process)
            output = self._log.read_bytes()
            if process.returncode:
                errors.seek(0)
                raise TerraformFailed(self._failure(command, process.returncode, output, errors.read()))
        return output

    def _follow(self, process: subprocess.Popen[bytes], watch: Watcher | None) -> None:
        limit = threading.Timer(_LIMIT_SECONDS, _stop, [[process]])
        limit.daemon = True
        limit.start()
        with self._log.open("rb") as log:
            partial = b""
            while watch and process.poll() is None:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0.25)
                complete, _, partial = (partial + log.read()).rpartition(b"\n")
                watch(_events(complete))
        process.wait()
        limit.cancel()

    def _failure(self, command: str, code: int, output: bytes, errors: bytes) -> str:
        causes = []
        for event in _events(output):
            diagnostic = event.get("diagnostic", {})
            if diagnostic.get("severity") == "error":
                causes.append(f"{diagnostic['summary']} {diagnostic['detail']}".strip())
        text = "\n".join(dict.fromkeys(causes)) or errors.decode(errors="replace").strip() or f"exit status {code}"
        if "state lock" in text:
            text += f"\nIf no other run is at work, free it: {self.program} -chdir={self.folder} force-unlock ID"
        return f"{self.program.name} {command} failed: {masked(text)[:4000]}"


def _events(output: bytes) -> list[Event]:
    events = []
    for line in output.splitlines():
        with suppress(ValueError):
            events.append(json.loads(line))
    return [event for event in events if isinstance(event, dict)]
