"""Holds `measure` to what Debezium's engine really sends. Run with -s to see each table's error."""

from collections import defaultdict
from contextlib import ExitStack
from statistics import mean

import pytest

from provisioner import connectors
from provisioner.formats.columns import columns
from tests import databases, streams
from tests.interop import debezium
from tests.source.workload.helpers import SCHEMAS, measuring, prepare, schema

pytestmark = [pytest.mark.interop, pytest.mark.timeout(1200)]

DEBEZIUM = connectors.get("debezium")
SECONDS, ROUNDS = 20, 200
# One has no row left to sample. In the other, MySQL cannot say that every update goes to the one large row.
ROUGH = {"public.carts", "shop.totals"}


def engine_for(events, database, cli, number):
    folder = cli.folder / events
    folder.mkdir()
    streams.write(cli.folder, f"connector: debezium\nevents: {events}\n", name=events)
    own = {"snapshot.mode": "no_data", "slot.name": f"slot{number}", "database.server.id": 100 + number}
    return debezium.running(cli("config", events, code=0).stdout, database, folder, more=own)


def by_table(engine):
    found = defaultdict(list)
    for event in engine.rows:
        found[DEBEZIUM.table_of(event.value.encode(), event.attributes, event.key or "")].append(event)
    return found


def errors(row, shape, events):
    """How far over the truth the measured rate, size and key size are."""
    return (
        float(row["changes_per_second"]) / (len(events) / SECONDS) - 1,
        float(row[f"{shape.replace('-', '_')}_bytes"]) / mean(len(event.value.encode()) for event in events) - 1,
        float(row["key_bytes"]) / mean(len((event.key or "default").encode()) for event in events) - 1,
    )


@pytest.mark.parametrize("name", sorted(file.stem for file in SCHEMAS.glob("*.sql")))
def test_each_rate_and_size_is_what_debezium_sends(name, cli):
    setup, load = schema(name)
    with ExitStack() as stack:
        database = stack.enter_context(getattr(databases, name.partition(".")[2])())
        prepare(database, setup + "create table the_end (note varchar(20))")
        engines = {
            events: stack.enter_context(engine_for(events, database, cli, number))
            for number, events in enumerate(DEBEZIUM.shapes)
        }
        # One measurement serves every shape.
        run = stack.enter_context(measuring(database.url, cli.folder / "tables.csv", over=f"{SECONDS}s"))
        database.run(load(ROUNDS))
        rows = run.finish()
        database.run("insert into the_end values ('that was all')")
        for engine in engines.values():
            engine.wait_for("that was all")

    report, misses = [["events", "table", "changes", "rate", "size", "key", ""]], []
    for events in engines:
        sent = {table: some for table, some in by_table(engines[events]).items() if not table.endswith(".the_end")}
        assert sent.keys() == {table for table, row in rows.items() if float(row["changes_per_second"])}
        for table, some in sent.items():
            rate, size, key = errors(rows[table], events, some)
            report.append([events, table, str(len(some)), *(f"{error:+.1%}" for error in (rate, size, key)), ""])
            # Only the listed sizes may be called rough. They may miss, but `cost`'s range for them must not.
            rough = rows[table]["rough_size"] == "yes"
            assert not rough or table in ROUGH, rows[table]
            step = int(rows[table][f"{events.replace('-', '_')}_bytes"]) - int(rows[table]["change_bytes"])
            largest = int(rows[table]["largest_bytes"]) + step
            covered = rough and mean(len(event.value.encode()) for event in some) <= 1.1 * largest
            if abs(rate) > 0.02 or abs(key) > 0.1 or (abs(size) > 0.1 and not covered):
                misses.append((events, table, some[-1].value[-1500:]))
                report[-1][-1] = "MISS"
    print(name, *columns(report, right=range(2, 6)), sep="\n")
    assert not misses
