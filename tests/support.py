"""What tests of every part share."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PROVISIONER = str(Path(sys.executable).with_name("provisioner"))
CHECKOV = ROOT / ".venv-checkov" / "bin" / "checkov"


@dataclass
class Ran:
    code: int
    stdout: str
    stderr: str

    @property
    def output(self):
        return self.stdout + self.stderr

    @property
    def json(self):
        return json.loads(self.stdout)

    def findings(self, status):
        """The findings with that status, from a run with `--format json`."""
        return [finding for finding in self.json["findings"] if finding["status"] == status]

    def rules(self, status):
        return {finding["rule"] for finding in self.findings(status)}


@dataclass
class Cli:
    """Runs `provisioner` in a folder, as a whole process. A traceback fails the test."""

    folder: Path

    def __call__(self, *args, code=None, env=None, stdin=""):
        done = subprocess.run(
            [PROVISIONER, *map(str, args)],
            cwd=self.folder,
            env={**os.environ, **(env or {})},
            input=stdin,
            capture_output=True,
            text=True,
        )
        ran = Ran(done.returncode, done.stdout, done.stderr)
        assert "Traceback" not in ran.stderr, ran.stderr
        assert code is None or ran.code == code, f"exit {ran.code}\n{ran.output}"
        return ran

    def spec(self, name, text):
        path = self.folder / "migrations" / f"{name}.yaml"
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return path


def until(condition, seconds=120):
    """Wait until `condition` returns something true, and return that. The test fails if it takes too long."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def until_or_exit(process, condition):
    """Wait for something that a running command does. Return False if the command ends first."""
    while process.poll() is None:
        if condition():
            return True
        time.sleep(0.01)
    return False


def assert_current(path, text):
    """Compare a generated or golden file with `text`. `make docs` sets REFRESH, which rewrites it."""
    if os.environ.get("REFRESH"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    assert path.read_text(encoding="utf-8") == text, f"{path.relative_to(ROOT)} is stale; run `make docs`"
