import os
import pty
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from provisioner.sandbox import session
from tests.gcp.front import Front, serving
from tests.lifecycle.stage import Stage
from tests.support import PROVISIONER, Ran

FAST_CLOCK = [sys.executable, "-P", Path(__file__).with_name("fast_clock.py")]


@dataclass
class Google(Stage):
    """A work folder whose `gcp` commands reach the sandbox through Google's host names."""

    front: Front

    def write(self, text="", **more):
        return super().write(text, **{"target": "gcp", **more})

    def start(self, *args, stdin=subprocess.DEVNULL, fast_clock=False):
        program = FAST_CLOCK if fast_clock else [PROVISIONER]
        environment = os.environ | self.front.environment
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([*program, *args], cwd=self.folder, env=environment, stdin=stdin, bufsize=0, **pipes)

    def __call__(self, *args, code, fast_clock=False):
        return self.finish(self.start(*args, fast_clock=fast_clock), code)

    def answer(self, answer, *args, code, meanwhile=None):
        """Runs a command at a terminal. `meanwhile` is called while its question waits for the answer."""
        keyboard, terminal = pty.openpty()
        process = self.start(*args, stdin=terminal)
        said = self.read_until(process, "[y/N]")
        if meanwhile:
            meanwhile()
        os.write(keyboard, f"{answer}\n".encode())
        ran = self.finish(process, code, said)
        os.close(keyboard)
        os.close(terminal)
        return ran

    def read_until(self, process, text):
        said = b""
        while text.encode() not in said:
            more = process.stderr.read(4096)
            assert more, f"it ended without saying {text}: {said.decode()}{process.stdout.read().decode()}"
            said += more
        return said

    def finish(self, process, code, said=b""):
        stdout, stderr = process.communicate()
        ran = Ran(process.returncode, stdout.decode(), (said + stderr).decode())
        assert (ran.code, "Traceback" in ran.stderr) == (code, False), ran.output
        return ran


@pytest.fixture
def google(tmp_path, tmp_path_factory):
    if sys.platform == "darwin":
        pytest.skip("On macOS, Terraform trusts only the system's certificates.")
    with session.join(tmp_path) as sandbox, serving(sandbox, tmp_path_factory.mktemp("front")) as front:
        yield Google(tmp_path, sandbox, front)
