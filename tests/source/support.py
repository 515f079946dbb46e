"""Runs printed SQL as a user would, and finds the SQL in a fix."""

import os
import subprocess
from pathlib import Path
from unittest import mock

from provisioner.connectors.debezium.capture import Capture
from provisioner.connectors.debezium.source_url import SourceUrl
from provisioner.source import inspection

# It has the characters that a URL, a properties file or SQL might misread.
PASSWORD = "p@ss'w/ord$é #1Zq7horse"
# Quoting for SQL or a URL changes the whole password, but leaves this part of it as it is.
PASSWORD_PART = "Zq7horse"
WITH_PASSWORD = {"DB_PASSWORD": PASSWORD}


def traps(database):
    """Return the statements that make the awkward tables, and those that then change them."""
    text = (Path(__file__).with_name("schemas") / f"traps_{database.scheme}.sql").read_text(encoding="utf-8")
    schema, _, changes = text.partition("-- Changes\n")
    return schema, changes


def run_script(database, script):
    """Run SQL as the administrator. On PostgreSQL, psql gives each statement a transaction of its own."""
    if database.scheme == "mysql":
        database.run(script)
        return
    command = [database.programs / "psql", "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", database.url]
    done = subprocess.run(command, input=script, capture_output=True, text=True, env=os.environ | {"LANG": "C.UTF-8"})
    assert done.returncode == 0, done.stderr


def sql_of(fix):
    _, marker, statements = fix.partition("As an administrator, run: ")
    assert marker, fix
    return statements


def summary(findings):
    return [(finding.rule, finding.status, finding.resource) for finding in findings]


class Source:
    """A database with the printed set-up applied, and the checks that `verify` runs on it."""

    def __init__(self, database, name, tables, flat=True, excluded=()):
        self.database = database
        url = SourceUrl(database.scheme, f"debezium_{name}", database.host, database.port, database.name)
        self.capture = Capture(name, url, tuple(tables), tuple(excluded), flat)

    def set_up(self):
        with mock.patch.dict(os.environ, WITH_PASSWORD):
            run_script(self.database, inspection.setup_script(self.capture))
        return self

    def problems(self):
        """Return `findings` without the warning that Debezium is not running."""
        findings = self.findings()
        return [found for found in findings if (found.rule, found.status) != ("source-slot", "warn")]

    def findings(self):
        with mock.patch.dict(os.environ, WITH_PASSWORD):
            return [found for found in inspection.inspect(self.capture).findings if found.status != "pass"]

    def cure(self, finding):
        run_script(self.database, sql_of(finding.fix))
