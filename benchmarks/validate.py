"""`validate` of one spec, of many that share a file, and of one with many tables."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import PROVISIONER, ROOT, Row, timed, under

SHARED = "region: us-central1\nsubscriptions: {reader: {}, search: {retention: 7d}}\n"


def run(folder: Path, specs: int = 1000, tables: int = 5000) -> Iterator[Row]:
    example = timed([PROVISIONER, "validate", ROOT / "migrations" / "example.yaml"], folder, 9)
    yield under("`validate` of the example", example.seconds, 0.4, "s")

    fleet = folder / "migrations" / "prod"
    fleet.mkdir(parents=True)
    (fleet.parent / "_shared.yaml").write_text(SHARED)
    for number in range(specs):
        (fleet / f"stream{number}.yaml").write_text("extends: ../_shared.yaml\nproject: acme-prod\n")
    every = timed([PROVISIONER, "validate", "--all"], folder, 3)
    yield under(f"`validate` of {specs:,} specs that extend one file", every.seconds, 5, "s")

    listed = ", ".join(f"public.t{number}" for number in range(tables))
    (folder / "wide.yaml").write_text(f"{SHARED}project: acme-prod\ntables: [{listed}]\n")
    wide = timed([PROVISIONER, "validate", "wide.yaml"], folder, 3)
    yield under(f"`validate` of {tables:,} tables with two consumers", wide.seconds, 5, "s")
