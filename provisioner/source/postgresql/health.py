"""Checks that PostgreSQL's log, role and slot can feed Debezium."""

from collections.abc import Iterator
from typing import NamedTuple

from provisioner.connectors.debezium.capture import Capture
from provisioner.source.connection import Connection
from provisioner.source.findings import sql_fix
from provisioner.source.postgresql import sql
from pubsub_policies.findings import Finding

# Without a limit of its own, a slot holds too much once it has this many times the log that the server plans for.
_TIMES_MAX_WAL_SIZE = 5
# With a limit, it holds too much once it has used this share.
_SHARE_OF_LIMIT = 0.75
# With heartbeats, Debezium confirms a new position several times a minute.
_SECONDS_TO_CONFIRM = 120
_MIB = 2**20
_RESTART = "This takes effect when PostgreSQL restarts."

_SERVER = """
SELECT current_setting('wal_level'), current_setting('max_wal_senders')::int,
       current_setting('max_replication_slots')::int, (SELECT count(*) FROM pg_replication_slots),
       pg_size_bytes(current_setting('max_wal_size')), pg_size_bytes(current_setting('max_slot_wal_keep_size')),
       pg_is_in_recovery(),
       rolsuper OR rolreplication
         OR EXISTS (SELECT FROM pg_roles WHERE rolname = 'rds_replication' AND pg_has_role(oid, 'MEMBER')),
       EXISTS (SELECT FROM pg_stat_activity
               WHERE usename = current_user AND datname = current_database() AND application_name LIKE 'Debezium%')
FROM pg_roles WHERE rolname = current_user
"""
_SLOT = """
SELECT database, plugin, active, wal_status = 'lost' OR to_jsonb(slot) ->> 'invalidation_reason' IS NOT NULL,
       coalesce(pg_current_wal_lsn() - restart_lsn, 0)::int8,
       backend_start < now() - interval '{seconds} seconds'
         AND confirmed_flush_lsn <= substring(query FROM 'LOGICAL ([0-9A-F]+/[0-9A-F]+)')::pg_lsn
FROM pg_replication_slots slot LEFT JOIN pg_stat_activity ON pid = active_pid
WHERE slot_name = '{slot}'
"""


class ServerState(NamedTuple):
    wal_level: str
    max_senders: int
    max_slots: int
    slots_in_use: int
    max_wal_bytes: int
    # This is negative if a slot may hold any amount.
    slot_limit_bytes: int
    is_standby: bool
    may_replicate: bool
    debezium_is_connected: bool


class SlotState(NamedTuple):
    database: str | None
    plugin: str | None
    is_active: bool
    is_lost: bool | None
    held_bytes: int
    # This is true if the reader has been connected for a while, and the slot is still where it started.
    has_never_moved: bool | None


def check_server(connection: Connection, capture: Capture) -> Iterator[Finding]:
    server = ServerState(*connection.query(_SERVER)[0])
    if not server.may_replicate:
        fix = sql_fix([f"ALTER ROLE {sql.quoted(capture.url.user)} REPLICATION;"])
        yield Finding("source-role", "fail", capture.url.user, "it lacks REPLICATION, so it cannot read the log", fix)
    if server.is_standby:
        message = "it is a standby, where Debezium can write neither heartbeats nor the markers of a backfill"
        yield Finding("source-log", "fail", capture.url.host, message, "Give the primary's URL in `source`.")
        return

    rows = connection.query(_SLOT.format(slot=capture.slot, seconds=_SECONDS_TO_CONFIRM))
    yield from _check_log(server, has_slot=bool(rows))
    if rows:
        yield from _check_slot(capture, server, SlotState(*rows[0]))
    else:
        message = "the slot does not exist, so Debezium has never started, and no change is being kept for it"
        fix = "Start Debezium on the output of `provisioner config`. It creates the slot."
        yield Finding("source-slot", "warn", capture.slot, message, fix)


def _check_log(server: ServerState, has_slot: bool) -> Iterator[Finding]:
    def needs(setting: str, value: object, message: str) -> Finding:
        fix = sql_fix([f"ALTER SYSTEM SET {setting} = {value};"], _RESTART)
        return Finding("source-log", "fail", setting, message, fix)

    if server.wal_level != "logical":
        yield needs("wal_level", "logical", f"it is {server.wal_level}, and Debezium needs logical")
    if not server.max_senders:
        yield needs("max_wal_senders", 10, "it is 0, so nothing can read the log")
    if not has_slot and server.slots_in_use >= server.max_slots:
        message = f"it is {server.max_slots}, which leaves no slot for Debezium"
        yield needs("max_replication_slots", server.max_slots + 5, message)


def _check_slot(capture: Capture, server: ServerState, slot: SlotState) -> Iterator[Finding]:
    def failure(message: str, fix: str) -> Finding:
        return Finding("source-slot", "fail", capture.slot, message, fix)

    if slot.database != capture.url.database or slot.plugin != "pgoutput":
        message = "a slot of this name serves another database or another kind of reader"
        yield failure(message, "Give this stream a slot of its own: end `source` with ?slot=NAME.")
        return
    if slot.is_lost:
        advice = (
            "Stop Debezium, delete its data/offsets.dat, empty the destination and drop the slot. "
            "When Debezium starts again, it sends every row."
        )
        message = "the slot is lost: PostgreSQL discarded changes before Debezium read them"
        yield failure(message, sql_fix([sql.drop_slot(capture)], advice))
        return

    held = f"{slot.held_bytes / _MIB:,.0f} MiB"
    give_up = "If the stream is no longer wanted, drop the slot, which discards its unread changes."
    if not slot.is_active and server.debezium_is_connected:
        message = f"Debezium is connected but not reading the log, as during its first snapshot. The slot holds {held}"
        yield Finding("source-slot", "warn", capture.slot, message, "Wait for the snapshot to end.")
    elif not slot.is_active:
        message = f"nothing is reading the slot, so Debezium has stopped. The slot holds {held} of log, and growing"
        yield failure(message, sql_fix([sql.drop_slot(capture)], f"Start Debezium. {give_up}"))
    elif slot.has_never_moved:
        message = "Debezium has confirmed no position since it connected, so a restart may lose changes"
        fix = "Check that its folder data/ exists and can be written to, and that its log shows no error."
        yield Finding("source-slot", "warn", capture.slot, message, fix)

    if server.slot_limit_bytes >= 0:
        if slot.held_bytes > _SHARE_OF_LIMIT * server.slot_limit_bytes:
            limit = f"{server.slot_limit_bytes / _MIB:,.0f} MiB"
            message = f"the slot holds {held} of log, and PostgreSQL discards it at {limit}"
            yield failure(message, _raise_limit(slot))
    elif slot.held_bytes > _TIMES_MAX_WAL_SIZE * server.max_wal_bytes:
        message = f"the slot holds {held} of log, over {_TIMES_MAX_WAL_SIZE} times max_wal_size, and may fill the disk"
        yield failure(message, _raise_limit(slot))


def _raise_limit(slot: SlotState) -> str:
    limit = 2 * slot.held_bytes // _MIB + 1
    advice = "Find out why Debezium is behind. If the disk has room, allow the slot twice what it holds."
    return sql_fix([f"ALTER SYSTEM SET max_slot_wal_keep_size = '{limit}MB';", "SELECT pg_reload_conf();"], advice)
