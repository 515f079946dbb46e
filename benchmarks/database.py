"""`measure` on 5,000 tables that all change: the time that it takes beyond its window."""

import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import PROVISIONER, Row, under
from tests import databases

TABLES = 5000
# Every update must fall within this many seconds. On a slow machine, those for MySQL take about ten.
WINDOW = 30
_COLUMNS = "id int primary key, customer bigint, status varchar(20), total decimal(12, 2), note text, at timestamp"
_ROWS = ", ".join(f"({n}, {n}, 'new', 19.99, 'Leave it at the door', now())" for n in range(100))


def run(folder: Path, tables: int = TABLES) -> Iterator[Row]:
    for title, server in (("PostgreSQL", databases.postgresql), ("MySQL", databases.mysql)):
        with server() as database:
            _for_each(database, tables, f"create table t{{0}} ({_COLUMNS}); insert into t{{0}} values {_ROWS};")
            command = [PROVISIONER, "measure", database.url, "--over", f"{WINDOW}s", "--out", "tables.csv"]
            started = time.monotonic()
            with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
                process.stderr.readline()
                _for_each(database, tables, "update t{0} set status = 'paid' where id = 7;")
                summary, errors = process.communicate()
            seconds = time.monotonic() - started - WINDOW
        if process.returncode or f"{tables:,} of {tables:,} tables changed".encode() not in summary:
            raise SystemExit((summary + errors).decode())
        yield under(f"`measure` of {tables:,} {title} tables, beyond the window", seconds, 10, "s")


def _for_each(database: databases.Database, tables: int, statements: str) -> None:
    for start in range(0, tables, 250):
        batch = "".join(statements.format(number) for number in range(start, min(start + 250, tables)))
        # On a slow disk, a commit for each update takes longer than the window.
        database.run(f"begin; {batch} commit;")
