"""Times whole processes."""

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PROVISIONER = str(Path(sys.executable).with_name("provisioner"))
CHECKOV = str(ROOT / ".venv-checkov" / "bin" / "checkov")


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_mb: float


@dataclass(frozen=True)
class Row:
    work: str
    measured: str
    goal: str
    met: bool


def timed(
    command: Sequence[object],
    folder: Path,
    runs: int = 1,
    codes: Collection[int] = (0,),
    env: Mapping[str, str] | None = None,
) -> Timing:
    """Median wall time, and the peak memory of the largest process. A run that fails is never timed."""
    seconds, peaks = [], []
    for _ in range(runs):
        with tempfile.TemporaryFile() as log:
            launch = [sys.executable, "-I", "-S", str(Path(__file__).with_name("launch.py")), *map(str, command)]
            answer = subprocess.check_output(launch, cwd=folder, env={**os.environ, **(env or {})}, stderr=log)
            code, took, peak = map(float, answer.split())
            if code not in codes:
                log.seek(0)
                sys.exit(f"{command} exited {code:g}:\n{log.read()[-3000:].decode(errors='replace')}")
        seconds.append(took)
        peaks.append(peak)
    return Timing(statistics.median(seconds), max(peaks))


def faster(work: str, ours: Timing, baseline: Timing, goal: float = 0) -> Row:
    ratio = baseline.seconds / ours.seconds
    measured = f"{ours.seconds:.2f} s against {baseline.seconds:.2f} s: {ratio:.2f}x"
    return Row(work, measured, f"{goal:g}x" if goal else "", ratio >= goal)


def under(work: str, value: float, limit: float, unit: str) -> Row:
    return Row(work, f"{value:.{2 if value < 100 else 0}f} {unit}", f"under {limit:g} {unit}", value < limit)
