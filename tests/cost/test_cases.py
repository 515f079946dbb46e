"""Files on which an earlier release gave a wrong answer. The right answers are model-labelled."""

from pathlib import Path

import pytest
from pytest import approx

CASES = Path(__file__).with_name("cases")


def cost(cli, tables, *flags, code=0):
    return cli("cost", *flags, "--tables", CASES / tables, "--format", "json", code=code)


def test_a_quota_that_can_be_raised_is_a_condition(cli):
    result = cost(cli, "nightly.csv", "--region", "europe-west1", code=1).json
    assert (result["recommendation"]["side"], result["cheapest"]) == ("pubsub", "pubsub")
    assert "quota in europe-west1 to 240,000 messages a minute" in result["recommendation"]["conditions"][0]
    assert result["options"][0]["fits"]


def test_both_sides_carry_the_same_rough_size(cli):
    result = cost(cli, "rough.csv").json
    assert (result["recommendation"]["side"], result["recommendation"]["confidence"]) == ("kafka", "high")
    assert result["options"][0]["low_usd"] < result["options"][1]["high_usd"]


def test_one_debezium_server_cannot_carry_every_rate(cli):
    ran = cost(cli, "one.csv", CASES / "warehouse.yaml", "--changes-per-second", "200k")
    assert ran.json["recommendation"]["side"] == "kafka"
    assert ran.rules("warn") == {"connector-throughput"}
    (datastream,) = ran.json["references"]
    assert datastream["low_usd"] < datastream["monthly_usd"] < datastream["high_usd"]
    assert datastream["lines"][0]["price_source"] == "cloud.google.com/datastream/pricing"


def test_a_flag_beside_a_measured_file_changes_that_input_alone(cli):
    flags = ("--changes-per-second", "500", "--peak-factor", "4")
    assert cost(cli, "one.csv", *flags, "--change-bytes", "600").json == cost(cli, "one.csv", *flags).json


# The prices are those of Debezium's real events at these rates, grouped into requests as its sink groups them.
@pytest.mark.parametrize(
    ("tables", "rate", "usd"),
    [("pg-tpcb1.csv", 204.392, 27.29), ("pg-sysb.csv", 162.792, 24.99), ("my-sysb.csv", 153.248, 25.73)],
)
def test_the_estimate_is_within_a_tenth_of_real_events(cli, tables, rate, usd):
    pubsub = cost(cli, tables, "--changes-per-second", str(rate)).json["options"][0]
    assert pubsub["monthly_usd"] == approx(usd, rel=0.1)


def test_what_sqlcmd_prints_is_read(cli):
    result = cost(cli, "sqlcmd.txt").json
    assert (result["changes_per_second"], result["bytes_per_second"]) == (420.5, 120.5 * 410 + 300 * 380)
