"""One Google provider process that serves every Terraform of a fleet in one project.

Left to itself, Terraform starts the provider again for each phase of each command, and that is most of a fleet's
processor time and memory. The provider's own `-debug` mode lets Terraform attach to one that is running.
Every Terraform configures it again, so only roots with the same provider settings may share one.
"""

import json
import os
import re
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from provisioner.concurrency import Once
from provisioner.engine import toolchain

# The provider is stopped when `cat` sees the end of its input. We and every Terraform hold that pipe open, so the
# provider outlives a killed run for just as long as one of its Terraforms is still saving state.
_GUARDIAN = '"$0" -debug & exec >/dev/null; cat; kill -INT $!; wait'
_ANNOUNCEMENT = re.compile(rb"TF_REATTACH_PROVIDERS='(.*)'")
_STOP_SECONDS = 5


class SharedProvider:
    """The provider starts when the first Terraform needs it, so a run that needs no Terraform starts nothing."""

    def __init__(self) -> None:
        self._once = Once()
        self._guardian: subprocess.Popen[bytes] | None = None

    def variables(self, program: Path, environment: Mapping[str, str]) -> dict[str, str]:
        """Return the variables that attach a Terraform. Without them, it starts a provider of its own."""
        return self._once.get("start", lambda: self._start(program, environment))

    @property
    def lifeline(self) -> list[int]:
        """The file descriptors that an attached Terraform must inherit."""
        if self._guardian is None or self._guardian.stdin is None:
            return []
        return [self._guardian.stdin.fileno()]

    def _start(self, program: Path, environment: Mapping[str, str]) -> dict[str, str]:
        self._guardian = subprocess.Popen(
            ["/bin/sh", "-c", _GUARDIAN, program],
            env=environment,
            cwd=os.sep,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            # Whoever can open its socket can act with the operator's credentials.
            umask=0o077,
        )
        assert self._guardian.stdout is not None
        for line in self._guardian.stdout:
            if announcement := _ANNOUNCEMENT.search(line):
                (address,) = json.loads(announcement[1]).values()
                by_source = dict.fromkeys(toolchain.PROVIDER_SOURCES, address)
                return {"TF_REATTACH_PROVIDERS": json.dumps(by_source)}
        return {}

    def close(self) -> None:
        if self._guardian is not None:
            with suppress(subprocess.TimeoutExpired):
                self._guardian.communicate(timeout=_STOP_SECONDS)
