"""Runs `measure` while something else changes the database."""

import csv
import os
import re
import signal
import subprocess
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from provisioner import connectors
from provisioner.source.postgresql.sql import NEEDS_FULL_IDENTITY
from provisioner.source.workload import database as measuring_database
from provisioner.source.workload import output
from tests.support import PROVISIONER, ROOT, until

SCHEMAS = Path(__file__).with_name("schemas")


def schema(name, folder=SCHEMAS):
    """A schema's statements, and those of a round of its load. In a round, `$n` is the round's number."""
    setup, _, each_round = (folder / f"{name}.sql").read_text(encoding="utf-8").partition("-- Each round\n")
    return setup, lambda rounds: "".join(each_round.replace("$n", str(n)) for n in range(1, rounds + 1))


def prepare(database, setup):
    """Create a schema, with the replica identities that `config --for database` would give its tables."""
    database.run(setup)
    if database.scheme != "postgresql":
        return
    lacking = f"""
        select part.oid::regclass::text from pg_class part
        join pg_class root on root.oid = coalesce(pg_partition_root(part.oid), part.oid)
        where part.relnamespace::regnamespace::text not in ('pg_catalog', 'information_schema')
          and {NEEDS_FULL_IDENTITY}"""
    for (table,) in database.run(lacking):
        database.run(f"alter table {table} replica identity full")


class Run:
    """One `provisioner measure` process."""

    def __init__(self, process, file):
        self.process, self.file = process, file
        self.stdout, self.stderr = "", process.stderr.readline()

    def finish(self, code=0, stop=None):
        """The file's rows by table, once the process has ended, on the signal `stop` if one is given."""
        if stop:
            self.process.send_signal(stop)
        self.stderr += self.process.stderr.read()
        self.stdout = self.process.stdout.read()
        assert self.process.wait() == code and "Traceback" not in self.stderr, self.stdout + self.stderr
        if not self.file.exists():
            return None
        with self.file.open(encoding="utf-8", newline="") as file:
            return {row["table"]: row for row in csv.DictReader(file)}

    def interrupt(self, code=0):
        return self.finish(code, signal.SIGINT)


def _heed_signals():
    """A test run started in the background, or under nohup, ignores these, and its children would inherit that."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


@contextmanager
def measuring(url, file, *options, over="1h", env=None):
    """Yields once the first reading has been taken."""
    command = [PROVISIONER, "measure", url, "--over", over, "--out", file.name, *options]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    variables = os.environ | (env or {})
    with subprocess.Popen(command, cwd=file.parent, env=variables, preexec_fn=_heed_signals, **pipes) as process:
        try:
            run = Run(process, file)
            assert run.stderr.startswith("Measuring"), run.stderr + process.stderr.read()
            yield run
        finally:
            process.kill()


def _sql_in_the_manual():
    return re.findall(r"```sql\n(.*?)```", (ROOT / "docs" / "measuring.md").read_text(encoding="utf-8"), re.DOTALL)


def least_grants(product):
    """The statements that the manual gives, which make the user `meter`."""
    return _sql_in_the_manual()[["postgresql", "mysql", "mariadb"].index(product)]


def query_for_a_dba(product):
    return _sql_in_the_manual()[{"postgresql": -2, "mysql": -1}[product]]


def as_meter(database):
    return replace(database, user="meter", password="choose-one")


def measured(database, *steps, connector="debezium", patterns=()):
    """Measures in this process, with a reading after each step in place of a wait. A step is SQL or a function."""

    def take_steps(source, window, *_):
        for step in steps:
            step() if callable(step) else database.run(step)
            settle(database)
            window.read(source)

    chosen = connectors.get(connector)
    with (
        mock.patch.object(measuring_database, "watch", take_steps),
        measuring_database.connect(as_meter(database).url) as source,
    ):
        settle(database)
        result = measuring_database.measure(source, 1, chosen, next(iter(chosen.shapes), None), patterns)
    text = "\n".join(output.summary(result, Path("t.csv")))
    return Measured({table.name.table: table for table in result.tables}, text, result)


class Measured(NamedTuple):
    tables: dict
    text: str
    result: object


def settle(database, user="postgres"):
    """PostgreSQL adds a session's counts as the session ends, just after its client has gone."""
    ending = f"select pid from pg_stat_activity where usename = '{user}' and state = 'idle'"
    if database.scheme == "postgresql":
        until(lambda: not database.run(ending), seconds=30)
