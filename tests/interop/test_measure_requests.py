"""The estimate from `measure`, against Debezium's real batches as its sink would bill them. Run with -s to see both."""

import json
import time
from collections import Counter
from pathlib import Path

import pytest

from tests import databases, streams
from tests.interop import debezium
from tests.source.workload.helpers import SCHEMAS, measuring, prepare, schema

pytestmark = [pytest.mark.interop, pytest.mark.timeout(600)]

LOADS = [
    *sorted(Path(__file__).with_name("loads").glob("*.sql")),
    *(SCHEMAS / f"{name}.sql" for name in ("shop.postgresql", "fleet.postgresql", "forum.mysql")),
]
# These are Debezium's own default, and its sink's timer with a round trip to Google.
POLL_MILLISECONDS, SINK_SECONDS = 500, 0.13


def billed_bytes(batches):
    billed = 0
    for batch in batches:
        requests = Counter()
        for event in batch:
            key = event.key or "default"
            attributes = "".join(name + value for name, value in event.attributes.items())
            requests[key] += len((event.value + key + attributes).encode()) + 37
        billed += sum(max(1000, size) for size in requests.values())
    return billed


def published_bytes(cli, *arguments):
    """Return the bytes a second that `cost` bills on publish."""
    (cli.folder / "prices.toml").write_text("pubsub.free_tier = 0")
    result = cli("cost", *arguments, "--prices", "prices.toml", "--format", "json").json
    return result["options"][0]["lines"][0]["quantity"] * 2**40 / (730 * 3600), result["changes_per_second"]


def errors(cli, database, work, events="envelope"):
    """Return how far over the true bill the estimates from `measure` and from a sample are."""
    batches = []

    def sink(batch):
        if rows := [event for event in batch if event.is_row and "that was all" not in event.value]:
            batches.append(rows)
            time.sleep(SINK_SECONDS)

    database.run("create table the_end (note varchar(20))")
    streams.write(cli.folder, f"connector: debezium\nevents: {events}\n", name="shop")
    settings = {"snapshot.mode": "no_data", "poll.interval.ms": POLL_MILLISECONDS, "heartbeat.interval.ms": 5000}
    with debezium.running(cli("config", "shop", code=0).stdout, database, cli.folder, sink, settings) as engine:
        # The file is measured for the default shape, whichever is then priced.
        with measuring(database.url, cli.folder / "tables.csv") as run:
            started = time.monotonic()
            work()
            time.sleep(0.2)
            seconds = time.monotonic() - started
            run.interrupt()
        database.run("insert into the_end values ('that was all')")
        engine.wait_for("that was all")

    lines = []
    for batch in batches:
        lines += [{"key": event.key or "", "value": event.value, "attributes": event.attributes} for event in batch]
    (cli.folder / "events.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    truth = billed_bytes(batches)
    measured, rate = published_bytes(cli, "shop", "--tables", "tables.csv")
    sampled, _ = published_bytes(cli, "shop", "--sample", "events.jsonl", "--over", "10s")
    assert rate == pytest.approx(len(lines) / seconds, rel=0.1)
    return measured / rate * len(lines) / truth - 1, sampled * 10 / truth - 1


def ten_rounds_a_second(database, statements):
    started = time.monotonic()
    with database.connect() as connection, connection.cursor() as cursor:
        for number, each_round in enumerate(statements.split("commit;")[:-1]):
            time.sleep(max(0, started + number / 10 - time.monotonic()))
            cursor.execute(f"{each_round}commit")
            while cursor.nextset():
                pass


@pytest.mark.parametrize("file", LOADS, ids=lambda file: file.stem)
def test_the_estimate_is_within_a_tenth_of_the_real_batches(file, cli):
    setup, load = schema(file.stem, file.parent)
    with getattr(databases, file.stem.partition(".")[2])() as database:
        prepare(database, setup)
        measured, sampled = errors(cli, database, lambda: ten_rounds_a_second(database, load(200)))
    print(f"{file.stem}: measure {measured:+.1%}, sample {sampled:+.1%}")
    assert abs(measured) < 0.1
    assert abs(sampled) < 0.03
