"""Run every benchmark, or those named, and print a Markdown table."""

import importlib
import os
import platform
import sys
import tempfile
from pathlib import Path

from provisioner.engine import toolchain

ALL = [
    "startup",
    "validate",
    "check",
    "source_files",
    "cost",
    "database",
    "source",
    "provision",
    "fleet",
    "estate",
    "tables",
    "status",
    "audit",
    "stream",
]


def main(names: list[str]) -> None:
    if unknown := set(names) - set(ALL):
        sys.exit(f"There is no benchmark {', '.join(sorted(unknown))}. Choose from: {','.join(ALL)}.")
    toolchain.environment()
    print(
        f"{os.cpu_count()} processors, {platform.system()} {platform.machine()}, Python {platform.python_version()}\n"
    )
    print("| Work | Measured | Goal | Met |\n|---|---|---|---|")
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            for row in importlib.import_module(f"benchmarks.{name}").run(Path(folder)):
                verdict = row.goal and ("yes" if row.met else "**no**")
                print(f"| {row.work} | {row.measured} | {row.goal} | {verdict} |", flush=True)


main(sys.argv[1].split(",") if len(sys.argv) > 1 else ALL)
