"""The forecast from `measure`, against the price of the traffic that Debezium then sent. Run with -s to see both."""

import time

import pytest

from provisioner.sandbox import session
from provisioner.target import sandbox_target
from tests import databases, streams
from tests.interop import debezium
from tests.source.workload.helpers import measuring, prepare, schema

pytestmark = [pytest.mark.interop, pytest.mark.timeout(1200)]

# Monitoring counts by the minute. The load takes under one, so the last two minutes hold all of it.
SECONDS, ROUNDS = 120, 200


@pytest.mark.parametrize("name", ["shop.postgresql", "fleet.postgresql", "forum.mysql"])
def test_the_forecast_holds_on_the_traffic_that_flowed(name, cli):
    setup, load = schema(name)
    migration = streams.write(cli.folder, "connector: debezium\n", name="shop")
    with getattr(databases, name.partition(".")[2])() as database, session.join(cli.folder) as sandbox:
        prepare(database, setup)
        cloud = streams.build(sandbox_target(sandbox), migration)
        printed, sink = cli("config", "shop", code=0).stdout, debezium.publisher(cloud)
        with (
            debezium.running(printed, database, cli.folder, sink, {"snapshot.mode": "no_data"}),
            measuring(database.url, cli.folder / "tables.csv", over=f"{SECONDS}s") as run,
        ):
            time.sleep(20)
            # Paced, because a burst would share requests that a steady stream does not.
            for each_round in load(ROUNDS).split("commit;")[:-1]:
                database.run(f"{each_round}commit")
                time.sleep(0.1)
            run.finish()
        cost = ["cost", "shop", "--tables", "tables.csv", "--format", "json"]
        result = cli(*cost, "--actual", "--over", "2m").json
    actual, forecast = result["actual"], result["options"][0]
    print(name, actual["answer"], actual["inputs"], {k: v for k, v in forecast.items() if "usd" in k}, sep="\n")
    rate, size, sharing, _ = actual["inputs"]
    assert rate["forecast"] == pytest.approx(rate["actual"], rel=0.02)
    assert size["forecast"] == pytest.approx(size["actual"], rel=0.1)
    assert 1 < forecast["low_usd"] <= actual["monthly_usd"] <= forecast["high_usd"]
    # The engine polls ten times as often here as by default, so fewer changes share a request than the estimate has.
    # test_measure_requests.py holds that part, and the rest is held to a tenth here.
    unexplained = actual["monthly_usd"] - sharing["effect_usd"]
    assert actual["forecast_usd"] == pytest.approx(unexplained, rel=0.1)
