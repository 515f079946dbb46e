"""PostgreSQL's row counters and catalogue."""

from provisioner.errors import CannotFinish
from provisioner.source.connection import Connection, QueryFailed
from provisioner.source.postgresql.sql import NEEDS_FULL_IDENTITY, WITH_BASE_AND_KEY
from provisioner.source.workload.kinds import Encoding
from provisioner.source.workload.model import (
    STATEMENT_SECONDS,
    Counts,
    Layout,
    Name,
    NotCounting,
    Reading,
    Sample,
)
from provisioner.source.workload.postgresql_sample import SampleQuery, Storage, column, highest_key

_OLDEST_VERSION = 13
_ROLLBACKS_WORTH_SAYING = 0.01
_TYPICAL_LSN = 10**10
_SERVER = """
SELECT current_database(), current_setting('server_version_num')::int / 10000, pg_is_in_recovery(),
       current_setting('track_counts')::bool, txid_snapshot_xmax(txid_current_snapshot())
"""
_CLOCK = """
SELECT extract(epoch FROM clock_timestamp())::float8, pg_postmaster_start_time()::text, stats_reset::text,
       pg_is_in_recovery() OR NOT current_setting('track_counts')::bool
FROM pg_stat_database WHERE datname = current_database()
"""
# Each table or partition `c` that reaches the log, with the table `t` that it belongs to.
_LOGGED = """
FROM pg_class c
JOIN pg_class t ON t.oid = CASE WHEN c.relispartition THEN pg_partition_root(c.oid)::oid ELSE c.oid END
JOIN pg_namespace n ON n.oid = t.relnamespace
JOIN pg_namespace cn ON cn.oid = c.relnamespace
WHERE c.relkind = 'r' AND c.relpersistence = 'p' AND n.nspname NOT IN ('pg_catalog', 'information_schema')
"""
_COUNTERS = f"""
SELECT c.oid, n.nspname, t.relname, pg_stat_get_tuples_inserted(c.oid), pg_stat_get_tuples_updated(c.oid),
       pg_stat_get_tuples_deleted(c.oid), pg_stat_get_tuples_inserted(c.reltoastrelid)
{_LOGGED}
"""
# Asking for a locked table's size would wait for the lock, so the planner's last figure stands in.
_UNLOCKED = "c.oid NOT IN (SELECT relation FROM pg_locks WHERE mode = 'AccessExclusiveLock' AND relation IS NOT NULL)"
_READABLE = "has_schema_privilege({0}.relnamespace, 'USAGE') AND has_table_privilege({0}.oid, 'SELECT')"
_TABLES = f"""
SELECT t.oid, n.nspname, t.relname, {_READABLE.format("t")}, c.relreplident = 'f',
       (SELECT {NEEDS_FULL_IDENTITY} FROM pg_class part, pg_class root WHERE part.oid = c.oid AND root.oid = t.oid),
       c.oid, cn.nspname, c.relname, {_READABLE.format("c")},
       greatest(c.reltuples::int8, pg_stat_get_live_tuples(c.oid)),
       coalesce(CASE WHEN {_UNLOCKED} THEN pg_relation_size(c.oid) END, c.relpages * 8192::int8),
       coalesce(CASE WHEN {_UNLOCKED} THEN pg_relation_size(c.reltoastrelid) END, 0)
{_LOGGED}
"""
# Generated columns are published from version 18.
_COLUMNS = f"""
{WITH_BASE_AND_KEY}
SELECT a.attrelid, a.attname, b.typname, b.typcategory::text, greatest(a.atttypmod, base.modifier),
       a.attnotnull, coalesce(a.attnum = ANY (key.columns), false), a.atthasdef, coalesce(e.labels, '')
FROM pg_attribute a
JOIN base ON base.oid = a.atttypid
JOIN pg_type b ON b.oid = base.base_oid
LEFT JOIN key ON key.indrelid = a.attrelid
LEFT JOIN (SELECT enumtypid, string_agg(enumlabel, ',') AS labels FROM pg_enum GROUP BY 1) e ON e.enumtypid = b.oid
WHERE a.attrelid IN (SELECT t.oid {_LOGGED}) AND a.attnum > 0 AND NOT a.attisdropped
  AND (a.attgenerated = '' OR a.attgenerated = 's' AND current_setting('server_version_num')::int >= 180000)
ORDER BY a.attrelid, a.attnum
"""
# Only a transaction that writes gets an id, so the rollbacks of idle pooled connections do not count here.
_ROLLED_BACK = """
SELECT avg((txid_status(id) = 'aborted')::int)::float8
FROM txid_snapshot_xmax(txid_current_snapshot()) AS last,
     generate_series({first}, last - 1, (last - {first}) / 2000 + 1) AS id
"""


class PostgreSQLCounters:
    product = "postgresql"

    def __init__(self, connection: Connection) -> None:
        self._query = connection.query
        self._tables: dict[Name, tuple[Layout, list[Storage]]] = {}
        # This holds each partition's count of inserts, at the first reading that had it and at the last.
        self._inserts: dict[int, tuple[int, int]] = {}
        ((self.name, self._version, standby, counting, self._first_transaction),) = self._query(_SERVER)
        if self._version < _OLDEST_VERSION:
            raise CannotFinish(f"This is PostgreSQL {self._version}. Measuring needs {_OLDEST_VERSION} or later.")
        if standby:
            raise CannotFinish(
                "This server is a standby, and a standby does not count the changes that it replays. "
                "Give the primary's URL."
            )
        if not counting:
            raise CannotFinish(
                "track_counts is off, so this server does not count changes. Turn it on; that needs no restart."
            )

    def read_counters(self) -> Reading:
        ((seconds, started, reset, stopped),) = self._query(_CLOCK)
        if stopped:
            raise NotCounting("the server has become a standby, or track_counts was turned off")
        counters: dict[object, tuple[Name, Counts]] = {}
        for oid, schema, table, inserts, updates, deletes, chunks in self._query(_COUNTERS):
            counters[oid] = Name(schema, table), Counts(inserts + updates + deletes, updates, deletes, chunks)
            self._inserts[oid] = self._inserts.get(oid, (inserts,))[0], inserts
        return Reading(seconds, (started, reset), counters)

    def describe(self) -> dict[Name, Layout]:
        tables: dict[int, tuple[Layout, list[Storage]]] = {}
        for row in self._query(_TABLES):
            oid, schema, table, readable, has_full_identity, needs_full_identity = row[:6]
            own_oid, own_schema, own_name, *storage = row[6:]
            layout, partitions = tables.setdefault(oid, (Layout(Name(schema, table), 0, False, readable), []))
            partitions.append(Storage(own_oid, Name(own_schema, own_name), *storage))
            layout.rows += partitions[-1].rows
            layout.logs_old_row |= has_full_identity
            layout.debezium_needs_old_row |= needs_full_identity
        for oid, *definition in self._query(_COLUMNS):
            if oid in tables and (sent := column(*definition)):
                tables[oid][0].columns.append(sent)
        self._tables = {layout.name: (layout, partitions) for layout, partitions in tables.values()}
        return {name: layout for name, (layout, _) in self._tables.items()}

    def sample(self, table: Name, rows: int, newest: int, encoding: Encoding) -> Sample:
        def inserted(partition: Storage) -> int:
            first, last = self._inserts.get(partition.oid, (0, 0))
            return last - first

        layout, partitions = self._tables[table]
        query = SampleQuery(
            layout, sorted(partitions, key=inserted, reverse=True), self._version, self._first_transaction, encoding
        )
        return Sample.from_groups(self._query(query.text(rows, newest), STATEMENT_SECONDS))

    def highest_key(self, table: Layout) -> str | None:
        highest: str | None = self._query(highest_key(table), STATEMENT_SECONDS)[0][0]
        return highest

    def log_position(self) -> dict[str, object]:
        try:
            ((lsn,),) = self._query("SELECT (pg_current_wal_lsn() - '0/0')::int8")
        except QueryFailed:
            # Aurora refuses that function until logical replication is on. Only the number's length matters here.
            lsn = _TYPICAL_LSN
        position = {"sequence": f'["{lsn}","{lsn}"]', "txId": self._first_transaction, "lsn": lsn}
        return position | dict.fromkeys(["xmin", "origin", "origin_lsn"])

    def caveats(self) -> list[str]:
        ((share,),) = self._query(_ROLLED_BACK.format(first=self._first_transaction))
        if (share or 0) < _ROLLBACKS_WORTH_SAYING:
            return []
        return [
            f"{share:.0%} of this server's writing transactions were rolled back. PostgreSQL counts their rows and "
            "no connector sends them, so the rates may be that much too high."
        ]
