"""The forecast: from flags, from a spec, from 10,000 tables and from a 1 GB sample."""

import random
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import PROVISIONER, ROOT, Row, timed, under


def run(folder: Path) -> Iterator[Row]:
    cost = [PROVISIONER, "cost", "--batch-size", "100"]
    flags = timed([*cost, "--changes-per-second", "50k", "--change-bytes", "256"], folder, runs=7)
    yield under("`cost` from flags", flags.seconds, 0.4, "s")
    spec = timed([*cost, ROOT / "migrations" / "example.yaml"], folder, runs=7)
    yield under("`cost` from a spec", spec.seconds, 0.4, "s")

    rng = random.Random(0)
    rows = (f"shop.t{number},{10 ** rng.uniform(-3, 1):.4f},{rng.randint(80, 900)}\n" for number in range(10_000))
    tables = folder / "tables.csv"
    tables.write_text("table,changes_per_second,change_bytes\n" + "".join(rows))
    # Small changes without batching are the slow case, because the minimum on a request applies to every table.
    listed = timed([PROVISIONER, "cost", "--tables", tables], folder, runs=5)
    yield under("`cost` of 10,000 tables", listed.seconds, 1, "s")

    rows = (
        f"shop.t{number},{10 ** rng.uniform(-3, 1):.4f},{rng.randint(450, 1500)},1000\n" for number in range(10_000)
    )
    tables.write_text("table,changes_per_second,change_bytes,rows\n" + "".join(rows))
    by_row = timed([PROVISIONER, "cost", "--tables", tables, "--connector", "debezium"], folder, runs=5)
    yield under("`cost` of 10,000 tables, keyed by row", by_row.seconds, 1.5, "s")

    block = b"".join((b"I\tshop\tt%d\t" % (number % 50)).ljust(249, b"x") + b"\n" for number in range(4000))
    sample = folder / "sample.ckt"
    with sample.open("wb") as file:
        file.writelines(block for _ in range(10**9 // len(block)))
    measured = timed([*cost, "--sample", sample, "--over", "10m"], folder)
    sample.unlink()
    yield under(f"`cost` of a 1 GB sample ({measured.seconds:.1f} s): memory", measured.peak_mb, 100, "MB")
