"""`provision` against the same steps by hand, on one sandbox with 50 ms of latency.

`provision` has no wait that is shorter on the sandbox than on Google Cloud.
"""

import contextlib
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import psutil

from benchmarks.measure import CHECKOV, PROVISIONER, ROOT, Row, Timing, faster, timed
from provisioner import concurrency
from provisioner.engine import toolchain
from provisioner.sandbox import session

LATENCY = 0.05
HEAD = "project: acme-prod\nregion: us-central1\ntarget: sandbox\n"

_BY_HAND = """
terraform init && terraform plan -out=plan && terraform show -json plan > plan.json &&
"$0" -f plan.json --framework terraform_plan --skip-download --quiet --soft-fail && terraform apply plan
"""
_LARGE = HEAD + "alerts: {}\nsubscriptions:\n" + "".join(f"  s{n}: {{dead_letter: {{}}}}\n" for n in range(10))
# Each spec, with the goals of its first and of an unchanged run.
_STREAMS = {
    "the example": ((ROOT / "migrations" / "example.yaml").read_text(), 1, 10),
    "10 subscriptions with dead letters and alerts": (_LARGE, 2, 10),
}


def terraform_environment(sandbox: session.Session) -> dict[str, str]:
    return sandbox.environment() | toolchain.environment() | {"CKV_SKIP_PACKAGE_UPDATE_CHECK": "true"}


def by_hand(sandbox: session.Session, root: Path, runs: int = 1) -> Timing:
    return timed(["sh", "-c", _BY_HAND, CHECKOV], root, runs, env=terraform_environment(sandbox))


def write_pair(folder: Path, text: str, suffix: object = "") -> tuple[str, Path]:
    """One stream in two projects: our migration's name, and the rendered root to apply by hand."""
    ours, theirs = f"ours{suffix}", f"theirs{suffix}"
    for name in (ours, theirs):
        (folder / f"{name}.yaml").write_text(text.replace("acme-prod", f"acme-{name}"))
    timed([PROVISIONER, "render", theirs, "--out", theirs], folder)
    return ours, folder / theirs


def with_memory(command: Sequence[object], folder: Path) -> tuple[Timing, float]:
    """Also the peak, in GB, of all that we started. Pages that processes share count once."""
    running, peak = concurrency.start(lambda: timed(command, folder)), 0
    while not running.done():
        time.sleep(3)
        total = 0
        for child in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                usage = child.memory_full_info()
                total += getattr(usage, "pss", usage.rss)
        peak = max(peak, total)
    return running.result(), peak / 2**30


def run(folder: Path) -> Iterator[Row]:
    with session.join(folder) as sandbox:
        sandbox.switch(latency=LATENCY)
        for number, (label, (text, first, unchanged)) in enumerate(_STREAMS.items()):
            ours, root = write_pair(folder, text, number)
            for work, runs, goal in (("First", 1, first), ("Unchanged", 3, unchanged)):
                provisioned = timed([PROVISIONER, "provision", ours], folder, runs)
                yield faster(f"{work} `provision`, {label}", provisioned, by_hand(sandbox, root, runs), goal)
