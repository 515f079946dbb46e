"""Measures a database: counts its changes over a window, then weighs its rows."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from provisioner import progress
from provisioner.connectors import Connector
from provisioner.connectors.debezium.capture import OWN_SCHEMA
from provisioner.errors import BadInput, CannotFinish
from provisioner.report.common import printable
from provisioner.source import connection
from provisioner.source.connection import Disconnected, QueryFailed
from provisioner.source.workload import pairs, sizes
from provisioner.source.workload.debezium_events import DebeziumEvents
from provisioner.source.workload.model import CountedDatabase, Counts, Layout, Name
from provisioner.source.workload.mysql import MySQLCounters
from provisioner.source.workload.postgresql import PostgreSQLCounters
from provisioner.source.workload.sizes import Events, Sizes, TabSeparatedEvents
from provisioner.source.workload.window import CountingWindow, interval_for, watch
from pubsub_policies.units import format_count

# The tables that decide the bill get a large sample, and the long tail a small one.
_THOROUGH_TABLES = 100
_THOROUGH_ROWS, _QUICK_ROWS = 2000, 40


@dataclass
class Measured:
    """One table. What could not be measured is None, and `problem` says why."""

    name: Name
    layout: Layout | None
    counts: Counts
    rate: float | None
    sizes: Sizes | None = None
    rows: int | None = None
    # This holds the average change in every shape of event that the connector can send.
    shapes: dict[str, float] = field(default_factory=dict)
    reuses_keys: bool = False
    guessed: bool = False
    problem: str = ""


@dataclass
class Measurement:
    window: CountingWindow
    tables: list[Measured]
    connector: Connector
    events: str | None
    # These tables changed, and then were dropped or renamed.
    gone: list[Name] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)


@contextmanager
def connect(url: str) -> Iterator[CountedDatabase]:
    """Connect to a database, and check that it counts its changes."""
    with connection.connect(url) as link:
        if link.product == "postgresql":
            yield PostgreSQLCounters(link)
        else:
            yield MySQLCounters(link)


def measure(
    database: CountedDatabase, seconds: int, connector: Connector, events: str | None, patterns: Sequence[str] = ()
) -> Measurement:
    def wanted(name: Name) -> bool:
        if patterns:
            return any(_matches(name, pattern) for pattern in patterns)
        return not _is_made_by_our_setup(name)

    started = time.monotonic()
    window = CountingWindow(database.read_counters(), interval_for(seconds), wanted)
    layouts = database.describe()
    _check_choice(database.name, layouts, patterns)
    shapes: dict[str | None, Events] = {None: TabSeparatedEvents()}
    if connector.event_format == "debezium-json":
        position = database.log_position()
        shapes = {shape: DebeziumEvents(shape, database.product, database.name, position) for shape in connector.shapes}
    chosen = [layout for name, layout in layouts.items() if wanted(name)]
    first_keys = {}
    if connector.ordering_key == "row":
        changes_so_far = {name: counts.changes for name, counts in window.last.counters.values()}
        chosen.sort(key=lambda layout: changes_so_far.get(layout.name, 0), reverse=True)
        first_keys = pairs.highest_keys(database, chosen)
    try:
        _announce(chosen)
        watch(database, window, started, seconds)
    except KeyboardInterrupt:
        progress.say("Stopping early, and writing what was counted.")
        # A second Ctrl-C gives up on a server that does not answer, and keeps the earlier readings.
        with suppress(KeyboardInterrupt):
            window.read(database)
    if not window.seconds:
        cause = window.failure or "the server restarted, or its counters were reset, in every interval"
        raise CannotFinish(f"Nothing was measured: {printable(cause)}. Run it again.")

    result = Measurement(window, [], connector, events)
    # If the server is gone by now, the rates are still worth writing.
    with suppress(QueryFailed, KeyboardInterrupt):
        layouts = database.describe()
        result.caveats = database.caveats()
    names = {name for name, _ in window.last.counters.values()} | layouts.keys()
    result.gone = sorted(name for name, tally in window.tallies.items() if name not in names and tally.counts.changes)
    result.tables = [_counted(name, layouts.get(name), window) for name in names if wanted(name)]
    result.tables.sort(key=_busiest_first)
    _weigh_all(database, result, shapes)
    with suppress(KeyboardInterrupt):
        _find_reused_keys(database, result.tables, first_keys)
    return result


def _busiest_first(table: Measured) -> tuple[int, int, Name]:
    rows = table.layout.rows if table.layout else 0
    return -table.counts.changes, -rows, table.name


def _is_made_by_our_setup(name: Name) -> bool:
    """The SQL of `config --for database` adds these tables for Debezium, and they hold none of the user's data."""
    return name.schema == OWN_SCHEMA and name.table.endswith(("_signal", "_truncated"))


def _matches(name: Name, pattern: str) -> bool:
    return pattern == str(name) or fnmatchcase(str(name), pattern) or fnmatchcase(name.table, pattern)


def _check_choice(database: str, layouts: dict[Name, Layout], patterns: Sequence[str]) -> None:
    if not layouts:
        raise BadInput(f"The database {printable(database)} has no table that this user can see. Check the URL.")
    for pattern in patterns:
        if not any(_matches(name, pattern) for name in layouts):
            example = printable(str(min(layouts)))
            raise BadInput(f"--table {printable(pattern)} matches no table. Write it like {example}, or with a *.")


def _announce(chosen: Sequence[Layout]) -> None:
    progress.say(f"Measuring {format_count(len(chosen), 'table')}. Ctrl-C stops early and keeps what was counted.")
    if closed := [layout.name for layout in chosen if not layout.readable]:
        progress.say(
            f"This user lacks SELECT on {len(closed):,} of them, such as {printable(str(min(closed)))}. "
            "Grant it before the window ends, or their sizes will be missing."
        )


def _counted(name: Name, layout: Layout | None, window: CountingWindow) -> Measured:
    table = Measured(name, layout, window.tallies[name].counts, window.rate(name))
    if layout and layout.not_counted:
        table.rate, table.problem = None, layout.not_counted
    elif table.rate is None:
        table.problem = "its counters were reset in every interval"
    elif layout is None or not layout.readable:
        table.problem = "this user lacks SELECT; `provisioner measure --help` lists the grants"
    return table


def _find_reused_keys(database: CountedDatabase, tables: Sequence[Measured], first_keys: dict[Name, str]) -> None:
    """A table that took inserts, and still has the same highest key, put them where it had deleted rows."""
    for table in tables:
        if not table.layout or not table.sizes or table.name not in first_keys:
            continue
        if table.counts.inserts and table.counts.deletes:
            highest_key = pairs.highest_keys(database, [table.layout]).get(table.name)
            table.reuses_keys = highest_key == first_keys[table.name]


def _weigh_all(database: CountedDatabase, result: Measurement, shapes: dict[str | None, Events]) -> None:
    tables, events = result.tables, shapes[result.events]
    cause = "it was interrupted before its rows were sampled"
    try:
        with progress.Meter() as meter:
            for rank, table in enumerate(tables):
                meter.show(f"Sampling rows: table {rank + 1:,} of {len(tables):,}")
                if table.layout and not table.problem:
                    _weigh(database, table, table.layout, events, shapes, thorough=rank < _THOROUGH_TABLES)
    except Disconnected as error:
        cause = f"the connection was lost: {error}"
    except KeyboardInterrupt:
        pass
    for table in tables:
        if not table.sizes and not table.problem:
            table.problem = cause


def _weigh(
    database: CountedDatabase,
    table: Measured,
    layout: Layout,
    events: Events,
    shapes: dict[str | None, Events],
    thorough: bool,
) -> None:
    rows, newest = _QUICK_ROWS, 0
    if thorough:
        rows, newest = _THOROUGH_ROWS, table.counts.inserts
    try:
        try:
            sample = database.sample(table.name, rows, newest, events.encoding)
        except QueryFailed:
            # A lock may have passed by now, and very large values may fit the time limit in a smaller sample.
            sample = database.sample(table.name, _QUICK_ROWS // 2, 0, events.encoding)
    except Disconnected:
        raise
    except QueryFailed as error:
        table.problem = str(error)
        return
    table.rows = max(layout.rows, int(sample.stored.number))
    table.guessed = not sample.stored.number and not sample.newest.number
    if table.guessed:
        sample = sizes.guess(layout)
    table.sizes = sizes.weigh(layout, table.counts, sample, events)
    for name, shape in shapes.items():
        if name:
            table.shapes[name] = sizes.weigh(layout, table.counts, sample, shape).change
