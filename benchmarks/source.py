"""Checking a source database of 10 and of 5,000 tables, as `verify` and `status` do, in a process of its own."""

import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import PROVISIONER, Row, timed, under
from tests import databases
from tests.source.support import WITH_PASSWORD, run_script
from tests.support import Cli

SIZES = (10, 5000)
_COLUMNS = "id int primary key, customer bigint, status varchar(20), total decimal(12, 2), note text, at timestamp"
# This leaves out Pub/Sub, whose reads have benchmarks of their own. It fails unless every table was found healthy.
_CHECK = """
from provisioner import source, spec
migration = spec.load("shop")
found = source.check_source(migration)
assert [finding.rule for finding in found.findings if finding.status != "pass"] == ["source-slot"], found.findings[:3]
"""


def run(folder: Path) -> Iterator[Row]:
    for title, server in (("PostgreSQL", databases.postgresql), ("MySQL", databases.mysql)):
        with server() as first:
            for size in SIZES:
                database = first.create(f"shop{size}")
                for start in range(0, size, 250):
                    numbers = range(start, min(start + 250, size))
                    database.run("".join(f"create table t{number} ({_COLUMNS});" for number in numbers))
                yield from _time(f"{size:,} {title} tables", database, folder / f"{title}{size}")


def _time(tables: str, database: databases.Database, folder: Path) -> Iterator[Row]:
    folder.mkdir()
    init = timed([PROVISIONER, "init", "shop", "--from", database.url, "--bigquery", "acme-prod.cdc"], folder)
    yield Row(f"`init --from`, {tables}", f"{init.seconds:.2f} s", "", True)
    run_script(database, Cli(folder)("config", "shop", "--for", "database", env=WITH_PASSWORD, code=0).stdout)
    views = timed([PROVISIONER, "config", "shop", "--for", "bigquery"], folder, env=WITH_PASSWORD)
    yield Row(f"`config --for bigquery`, {tables}", f"{views.seconds:.2f} s", "", True)
    check = timed([sys.executable, "-c", _CHECK], folder, runs=3, env=WITH_PASSWORD)
    yield under(f"Checking the source, {tables}", check.seconds, 3, "s")
