"""Times checkov on `.tf` files with our rules, beside checkov alone."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.check import multiplied, terraform_of
from benchmarks.measure import CHECKOV, Row, faster, timed
from provisioner.gate.checkov import CHECKS, ENVIRONMENT


def run(folder: Path) -> Iterator[Row]:
    for streams in (1, 250):
        root = folder / str(streams)
        root.mkdir()
        (root / "main.tf").write_text(terraform_of(multiplied(streams)), encoding="utf-8")
        command = [CHECKOV, "--framework", "terraform", "--skip-download", "--compact", "--quiet", "-d", root]
        # Checkov fails every topic that has no customer key.
        stock = timed(command, folder, runs=3, codes=(1,), env=ENVIRONMENT)
        ours = timed([*command, "--external-checks-dir", CHECKS], folder, runs=3, codes=(1,), env=ENVIRONMENT)
        yield faster(f"checkov with our rules on source files, {7 * streams:,} resources, against without", ours, stock)
