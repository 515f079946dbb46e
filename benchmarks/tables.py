"""A topic for each table, with two consumers and 50 ms of latency."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import PROVISIONER, Row, faster, timed, under
from benchmarks.provision import HEAD, LATENCY, by_hand, with_memory, write_pair
from provisioner.sandbox import session


def spec_of(tables: int) -> str:
    listed = ", ".join(f"public.t{number}" for number in range(tables))
    return f"{HEAD}connector: debezium\ntables: [{listed}]\nsubscriptions: {{reader: {{}}, audit: {{}}}}\n"


def run(folder: Path, tables: int = 100) -> Iterator[Row]:
    with session.join(folder) as sandbox:
        sandbox.switch(latency=LATENCY)
        ours, root = write_pair(folder, spec_of(tables))
        command = [PROVISIONER, "provision", ours]
        first, memory = with_memory(command, folder)
        peak = sandbox.usage("acme-ours")["peak_admin_calls_per_minute"]
        yield faster(f"First `provision`, {tables} tables and two consumers", first, by_hand(sandbox, root), 2)
        yield under("Its memory", memory, 2, "GB")
        yield under("Its admin calls in the busiest minute", peak, 6000, "calls")
        yield faster("Unchanged `provision` of that stream", timed(command, folder, 3), by_hand(sandbox, root), 10)

        seconds = []
        for count in (tables, 10 * tables):
            (folder / f"new{count}.yaml").write_text(spec_of(count))
            seconds.append(timed([PROVISIONER, "plan", f"new{count}"], folder).seconds)
        work = f"`plan` of {10 * tables:,} new tables ({seconds[1]:.1f} s), against {tables} ({seconds[0]:.1f} s)"
        yield under(work, seconds[1] / seconds[0], 12, "times as long")
