"""`status` of a fleet, with 50 ms added to every API call."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import PROVISIONER, Row, timed, under
from benchmarks.provision import LATENCY
from provisioner.sandbox import session
from provisioner.target import sandbox_target
from pubsub_policies.units import DAY
from tests import streams

MIGRATIONS = 100
# The look back for expired changes reads a point for each day that a subscription has lived.
AGE = 42 * DAY


def run(folder: Path) -> Iterator[Row]:
    project = streams.new_project()
    with session.join(folder) as sandbox:

        def calls_of(*names: str) -> int:
            before = len(sandbox.calls(project))
            timed([PROVISIONER, "status", *names], folder)
            return len(sandbox.calls(project)) - before

        for number in range(MIGRATIONS):
            streams.build(sandbox_target(sandbox), streams.write(folder, name=f"stream-{number}", project=project))
        sandbox.advance(project, AGE)
        sandbox.switch(project, latency=LATENCY)
        one, every = calls_of("stream-0"), calls_of("--all")
        timing = timed([PROVISIONER, "status", "--all"], folder, runs=3)
    yield under(f"`status` of {MIGRATIONS} migrations, six weeks old, with 50 ms of latency", timing.seconds, 2, "s")
    yield Row(
        f"`status` API calls, for {MIGRATIONS} migrations and for one", f"{every} and {one}", "equal", every == one
    )
