"""`provisioner measure`."""

import os
import signal
import sys
from pathlib import Path

import click

from provisioner import connectors
from provisioner.cli import options
from provisioner.cli.passwords import CommandWithUrl
from provisioner.cost import inputs
from provisioner.errors import BadInput, CannotFinish
from pubsub_policies.units import DAY

_LONGEST = 31 * DAY


@click.command(cls=CommandWithUrl)
@click.argument("url")
@click.option("--over", "seconds", type=options.Duration(), required=True, help="How long to count, such as 10m or 1d.")
@click.option(
    "--out",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    required=True,
    help="The CSV file to write, for `cost --tables`.",
)
@click.option(
    "--connector",
    "name",
    type=click.Choice(connectors.NAMES),
    default="debezium",
    show_default=True,
    help="Whose messages to size.",
)
@click.option("--events", type=click.Choice(inputs.SHAPES), help="The shape to show. The file serves every shape.")
@click.option(
    "--table", "patterns", multiple=True, metavar="PATTERN", help="Only these, such as 'sales.*'. Repeatable."
)
def measure(url: str, seconds: int, out: Path, name: str, events: str | None, patterns: tuple[str, ...]) -> int:
    """Measure each table's change rate and size in a database.

    URL is postgresql://USER@HOST/DATABASE, or mysql://USER@HOST/DATABASE for MySQL and MariaDB. Keep the password in
    PGPASSWORD or ~/.pgpass, or in MYSQL_PWD or ~/.my.cnf. It only reads, and no row leaves the server.

    On PostgreSQL, for each schema S: GRANT USAGE ON SCHEMA S TO USER, and GRANT SELECT ON ALL TABLES IN SCHEMA S TO
    USER. On MySQL, GRANT SELECT ON DATABASE.* TO USER, and on these tables of performance_schema:
    table_io_waits_summary_by_table, setup_instruments, setup_consumers, setup_objects and
    events_statements_summary_by_digest.

    For SQL Server, Oracle, or a database that you may not connect to, the manual's page "Measuring a workload" has
    a query for its DBA.
    """
    from provisioner.source.workload import database, output

    connector = connectors.get(name)
    if events and events not in connector.shapes:
        raise BadInput(f"{connector.title} has only one format. Leave out --events.")
    if not 1 <= seconds <= _LONGEST:
        raise BadInput("--over is out of range. Give 1s to 31d.")
    if not out.parent.is_dir():
        raise BadInput(f"--out {out}: there is no folder {out.parent}. Create it, or give another path.")
    if not out.exists() and not os.access(out.parent, os.W_OK | os.X_OK):
        raise BadInput(f"--out {out}: you cannot write to {out.parent}. Give another path.")
    # Neither a scheduler's kill nor a closed terminal should lose a day's counts. Under nohup, the window runs on.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, _hang_up)
    if not url.strip().lower().removeprefix("jdbc:").startswith(("postgres", "mysql", "mariadb")):
        raise BadInput(
            "The URL must start postgresql:// or mysql://, as in postgresql://USER@HOST/DATABASE. For SQL Server or "
            'Oracle, give a DBA the query from the page "Measuring a workload" in the manual.'
        )
    with database.connect(url) as source:
        result = database.measure(source, seconds, connector, events or next(iter(connector.shapes), None), patterns)
    out.write_text(output.as_csv(result), encoding="utf-8")
    click.echo("\n".join(output.summary(result, out)))
    return 0 if output.is_complete(result) else CannotFinish.exit_code


def _hang_up(*_: object) -> None:
    """Stop as on Ctrl-C. The signal often comes twice, and writing to the terminal would now fail."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    raise KeyboardInterrupt
