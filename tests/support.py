"""What tests of every part share."""

import json
import os
import subprocess
import sys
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

    def rules(self, status):
        """The rules with that status, from a run with `--format json`."""
        return {finding["rule"] for finding in self.json["findings"] if finding["status"] == status}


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


def assert_current(path, text):
    """Compare a generated or golden file with `text`. `make docs` sets REFRESH, which rewrites it."""
    if os.environ.get("REFRESH"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    assert path.read_text(encoding="utf-8") == text, f"{path.relative_to(ROOT)} is stale; run `make docs`"
