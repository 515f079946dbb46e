"""`init --from` on a hand-made stream, with 50 ms added to every API call."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import PROVISIONER, Row, timed, under
from benchmarks.provision import LATENCY
from provisioner.sandbox import session
from pubsub_policies.units import format_count

# Each number of tables has its goal, in seconds.
_GOALS = {1: 2, 500: 10}


def run(folder: Path) -> Iterator[Row]:
    with session.join(folder) as sandbox:
        for tables, goal in _GOALS.items():
            project = f"acme-{tables}-tables"
            for number in range(tables):
                topic = f"projects/{project}/topics/shop.public.t{number}"
                sandbox.request("PUT", f"pubsub/v1/{topic}", {})
                sandbox.request("PUT", f"pubsub/v1/projects/{project}/subscriptions/t{number}-dwh", {"topic": topic})
            sandbox.switch(project, latency=LATENCY)
            source = f"projects/{project}/topics/shop.*"
            timing = timed([PROVISIONER, "init", f"shop{tables}", "--from", source, "--target", "sandbox"], folder)
            yield under(f"`init --from`, {format_count(tables, 'table')}", timing.seconds, goal, "s")
