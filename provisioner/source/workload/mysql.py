"""MySQL's and MariaDB's row counters and catalogue."""

from provisioner.errors import BadInput, CannotFinish
from provisioner.source.connection import Connection, Denied, QueryFailed
from provisioner.source.workload import mysql_sample
from provisioner.source.workload.kinds import Encoding
from provisioner.source.workload.model import STATEMENT_SECONDS, Counts, Layout, Name, NotCounting, Reading, Sample
from provisioner.source.workload.mysql_sample import MySQLTable
from provisioner.source.workload.mysql_upserts import Upserts

_VARIABLES = """
SHOW GLOBAL VARIABLES WHERE variable_name IN
('performance_schema', 'userstat', 'read_only', 'gtid_mode', 'server_id', 'server_uuid', 'hostname', 'log_bin_basename')
"""
_CLOCK = """
SELECT unix_timestamp(now(6)), unix_timestamp() - variable_value
FROM {schema}.global_status WHERE variable_name = 'Uptime'
"""
_INSTRUMENTED = """
SELECT count(*) = 2 FROM (
  SELECT enabled FROM performance_schema.setup_instruments WHERE name = 'wait/io/table/sql/handler'
  UNION ALL SELECT enabled FROM performance_schema.setup_consumers WHERE name = 'global_instrumentation'
) AS switches WHERE enabled = 'YES'
"""
_WATCHED = (
    "SELECT object_schema, object_name, enabled FROM performance_schema.setup_objects WHERE object_type = 'TABLE'"
)
_ATTEMPTS = """
SELECT object_schema, object_name, count_insert + count_update + count_delete, count_update, count_delete
FROM performance_schema.table_io_waits_summary_by_table WHERE object_type = 'TABLE'
"""
_CHANGED = "SELECT table_schema, table_name, rows_changed FROM information_schema.table_statistics"
_TABLES = """
SELECT table_name, coalesce(table_rows, 0), coalesce(avg_row_length, 0) FROM information_schema.tables
WHERE table_schema = database() AND table_type IN ('BASE TABLE', 'SYSTEM VERSIONED')
"""
_COLUMNS = """
SELECT table_name, privileges, extra, column_name, data_type, column_type, is_nullable = 'NO', column_key = 'PRI',
       coalesce(column_default, 'NULL') <> 'NULL', coalesce(numeric_scale, datetime_precision, 0),
       character_maximum_length
FROM information_schema.columns WHERE table_schema = database() ORDER BY ordinal_position
"""
_FIRST_KEY_COLUMNS = """
SELECT table_name, column_name FROM information_schema.statistics
WHERE table_schema = database() AND index_name = 'PRIMARY' AND seq_in_index = 1
"""


class MySQLCounters:
    def __init__(self, connection: Connection) -> None:
        self._query = connection.query
        ((self.name, self._started),) = self._query("SELECT database(), unix_timestamp()")
        if not self.name:
            raise BadInput("The URL names no database. End it with one, as in mysql://USER@HOST/DATABASE.")
        self.product = connection.product
        self._variables = dict(self._query(_VARIABLES))
        self._tables: dict[Name, MySQLTable] = {}
        self._upserts = Upserts(connection)
        # The userstat counter of MariaDB and Percona is exact for upserts, but does not tell the operations apart.
        self._counts_changes = self._variables.get("userstat") == "ON"
        self._counts_attempts = self._variables.get("performance_schema") == "ON" and self._instrumented()
        if not self._counts_changes and not self._counts_attempts:
            raise CannotFinish(f"This server does not count changes: {self._why_not_counting()}")

    def _instrumented(self) -> bool:
        try:
            return bool(self._query(_INSTRUMENTED)[0][0])
        except QueryFailed:
            if self._counts_changes:
                return False
            raise

    def _why_not_counting(self) -> str:
        if self.product == "mariadb":
            return "userstat is off. Run SET GLOBAL userstat = ON; that needs no restart."
        if self._variables.get("performance_schema") != "ON":
            return "performance_schema is off. Turn it on and restart the server."
        return (
            "in performance_schema, the instrument wait/io/table/sql/handler or the consumer global_instrumentation "
            "is disabled. Enable both; that needs no restart."
        )

    def read_counters(self) -> Reading:
        schema = "information_schema" if self.product == "mariadb" else "performance_schema"
        ((seconds, started),) = self._query(_CLOCK.format(schema=schema))
        now = dict(self._query(_VARIABLES))
        if now.get("userstat") != self._variables.get("userstat") and self._counts_changes:
            raise NotCounting("userstat was turned off")
        counts: dict[Name, Counts] = {}
        if self._counts_attempts:
            if not self._instrumented():
                raise NotCounting("performance_schema has stopped counting changes")
            counts = {Name(*row[:2]): Counts(*map(int, row[2:])) for row in self._query(_ATTEMPTS)}
        if self._counts_changes:
            for database, table, changed in self._query(_CHANGED):
                # An operation that is not known is sized as an update, which is the largest.
                name = Name(database, table)
                counts[name] = counts.get(name, Counts(updates=changed))._replace(changes=changed)
        elif self.product == "mysql":
            counts = self._upserts.without_duplicates(counts)
        epoch = started, now.get("server_uuid"), now.get("hostname")
        counters: dict[object, tuple[Name, Counts]] = {}
        for name, table_counts in counts.items():
            if name.schema == self.name:
                counters[name] = name, table_counts
        return Reading(float(seconds), epoch, counters)

    def describe(self) -> dict[Name, Layout]:
        first_keys = dict(self._query(_FIRST_KEY_COLUMNS))
        watched = {}
        if not self._counts_changes:
            watched = {Name(schema, table): enabled for schema, table, enabled in self._query(_WATCHED)}
        tables = {}
        for table, rows, row_bytes in self._query(_TABLES):
            # Debezium needs binlog_row_image = FULL, which is also the default.
            layout = Layout(Name(self.name, table), int(rows), logs_old_row=True, readable=True)
            if not self._counts_changes and not _is_watched(layout.name, watched):
                layout.not_counted = "performance_schema.setup_objects leaves it out"
            tables[table] = MySQLTable(layout, int(row_bytes), first_keys.get(table))
        for table, privileges, extra, *definition in self._query(_COLUMNS):
            if table in tables:
                tables[table].add(mysql_sample.column(*definition), extra.lower())
                tables[table].layout.readable &= "select" in privileges
        self._tables = {table.layout.name: table for table in tables.values()}
        return {name: table.layout for name, table in self._tables.items()}

    def sample(self, table: Name, rows: int, newest: int, encoding: Encoding) -> Sample:
        query = mysql_sample.query(self._tables[table], rows, newest, self._started, encoding)
        return Sample.from_groups(self._query(query, STATEMENT_SECONDS))

    def highest_key(self, table: Layout) -> str | None:
        highest: str | None = self._query(mysql_sample.highest_key(table), STATEMENT_SECONDS)[0][0]
        return highest

    def log_position(self) -> dict[str, object]:
        server_id = int(self._variables["server_id"])
        gtid = None
        if self.product == "mariadb":
            gtid = f"0-{server_id}-1000000"
        elif self._variables.get("gtid_mode") == "ON":
            gtid = f"{self._variables['server_uuid']}:1000000"
        log = (self._variables.get("log_bin_basename") or "binlog").rpartition("/")[2]
        position = {"sequence": None, "server_id": server_id, "gtid": gtid, "file": f"{log}.000001", "pos": 10**7}
        return position | {"row": 0, "thread": 100, "query": None}

    def caveats(self) -> list[str]:
        notes = self._upserts.caveats()
        if self._variables.get("read_only", "OFF") != "OFF":
            notes.append(
                "This server is read-only, so it may be a replica. Its rates are of the changes that it applied: "
                "if it lagged, caught up or filters tables, measure the source."
            )
        if self.product == "mariadb" and not self._counts_changes:
            notes.append(
                "An upsert that found its row was counted twice. With SET GLOBAL userstat = ON it counts once."
            )
        if not self._counts_attempts and not self._sees_every_table():
            notes.append(f"This user lacks SELECT on {self.name}.*, so any table that it cannot see is missing.")
        if not self._counts_attempts:
            notes.append(
                "performance_schema is off or cannot be read, so inserts, updates and deletes were counted together. "
                "All are sized as updates, which are the largest."
            )
        return notes

    def _sees_every_table(self) -> bool:
        """Only a user with a grant on the whole database is told that a table does not exist."""
        try:
            self._query("SELECT 1 FROM `no table has this name`")
        except QueryFailed as error:
            return not isinstance(error, Denied)
        return True


def _is_watched(name: Name, watched: dict[Name, str]) -> bool:
    """The most specific row of performance_schema.setup_objects decides."""
    for pattern in (name, Name(name.schema, "%"), Name("%", "%")):
        if pattern in watched:
            return watched[pattern] != "NO"
    return False
