"""Pricing a spec, and what `plan` and `provision` say of it."""

import json

import pytest
from pytest import approx

from provisioner.cost.brief import cost_change, record, summarise
from provisioner.cost.doubts import CHEAPEST, DEAREST, Doubt
from provisioner.cost.streams import from_migration
from provisioner.errors import BadInput
from provisioner.spec import load
from tests.cost.helpers import BARE, forecast, line, migration, option, tib

pytestmark = pytest.mark.fast

HEADER = "table,changes_per_second,change_bytes\n"
BY_TABLE = (
    "connector: debezium\ntables: [s.a, s.b, s.c]\n"
    "subscriptions: {reader: {}, audit: {tables: [s.b]}, out: {tables: [s.a], cloud_storage: {bucket: acme}}}\n"
)
WORKLOAD = "workload: {changes_per_second: 1k, change_bytes: 256, batch_size: 100}\n"


def test_the_summary_prices_every_part_of_a_spec(cli):
    (cli.folder / "t.csv").write_text(HEADER + "s.t,5000,256\n")
    text = (
        "topic: {retention: 2d}\n"
        "subscriptions: {eu: {filter: 'attributes:eu', retention: 7d}, bq: {bigquery: {table: acme-prod.a.b}}}\n"
        "workload: {tables: ../t.csv, outage: 3d, readers: {eu: {matches: 0.5, location: us-east1}}}\n"
    )
    hot, bare = migration(cli, text, "hot"), migration(cli, "", "bare")
    summary = summarise([hot, bare])
    names = " ".join(line["name"] for line in summary.data["options"][0]["lines"])
    assert all(part in names for part in ("BigQuery", "Topic retention", "Backlog", "to us-east1"))
    assert {finding.rule for finding in summary.findings_of(hot) if finding.status == "fail"} == {
        "key-throughput",
        "outage",
    }
    assert summary.findings_of(bare) == []
    assert "leaves out bare" in summary.lines[1]
    assert summarise([bare]).lines[0].startswith("Nothing was priced")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("workload: {changes_per_second: -1, change_bytes: 1}", r":3: workload\.changes_per_second: -1 is out of"),
        ("workload: {changes_per_second: 1}", "go together"),
        ("workload: {tables: t.csv, change_bytes: 1}", "tables gives the rates"),
        ("workload: {readers: {ghost: {}}}", r':3: workload\.readers\.ghost: there is no subscription "ghost"'),
        ("workload: {readers: {reader: {matches: 0.5}}}", "it has no filter"),
        ("workload: {readers: {reader: {locatoin: internet}}}", 'Did you mean "location"'),
    ],
)
def test_a_faulty_workload_is_refused_when_the_spec_loads(cli, text, message):
    with pytest.raises(BadInput, match=message):
        migration(cli, text)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("connector: debezium", "Debezium sends one change in each message"),
        ("subscriptions: {w: {bigquery: {table: acme-prod.a.b, columns: table_schema}}}", "BigQuery as one row"),
    ],
)
def test_a_batch_that_cannot_be_sent_is_not_priced_and_does_not_stop_a_plan(cli, text, reason):
    single = summarise([migration(cli, WORKLOAD.replace("100}", "1}") + text)])
    batched = summarise([spec := migration(cli, WORKLOAD + text)])
    assert batched.data == single.data
    assert [finding.status for finding in batched.findings_of(spec) if reason in finding.message] == ["warn"]


def test_a_lost_tables_file_fails_its_own_migration_alone(cli):
    lost, good = migration(cli, "workload: {tables: lost.csv}", "lost"), migration(cli, WORKLOAD)
    summary = summarise([lost, good])
    assert [(finding.status, "lost.csv" in finding.message) for finding in summary.findings_of(lost)] == [
        ("fail", True)
    ]
    assert {finding.status for finding in summary.findings_of(good)} == {"pass"}
    with pytest.raises(BadInput, match=r"lost\.csv"):
        summarise([lost])


def test_namesakes_in_two_projects_keep_their_own_findings(cli):
    hot = migration(cli, "workload: {changes_per_second: 9000, change_bytes: 256, table_count: 1}")
    (cli.folder / "orders.yaml").write_text("project: acme-test\nregion: us-east1\n" + WORKLOAD)
    quiet = load(str(cli.folder / "orders.yaml"))
    summary = summarise([hot, quiet])
    assert [{finding.status for finding in summary.findings_of(each)} for each in (hot, quiet)] == [
        {"pass", "fail"},
        {"pass"},
    ]


def test_each_subscription_is_priced_on_its_own_tables(cli):
    (cli.folder / "t.csv").write_text(HEADER + "s.a,1000,1956\ns.b,10,1956\ns.not_captured,9000,1956\n")
    spec = migration(cli, BY_TABLE + "workload: {tables: ../t.csv, kafka_compression: 1}")
    result = forecast(from_migration(spec))
    assert float(line(result.pubsub, "Publish").quantity) == approx(tib(1010 * 2000) - 10 / 1024)
    assert float(result.pubsub.lines[1].quantity) == approx(tib((1010 + 10) * 2000))
    assert float(line(result.pubsub, "Delivery to").quantity) == approx(tib(1000 * 2000))
    assert float(line(option(result, "confluent-cloud"), "Data out").quantity) == approx(tib(2020 * 1993) * 1024)
    said = " ".join(finding.message for finding in summarise([spec]).findings_of(spec))
    assert "exactly-once delivery peaks at 1,020 messages/s" in said
    assert "no row for s.c" in said


def test_with_only_a_total_a_subscriptions_share_is_a_range(cli):
    spec = migration(cli, BY_TABLE + "workload: {changes_per_second: 3000, change_bytes: 1956}")
    result = forecast(from_migration(spec))
    assert float(line(result.pubsub, "Delivery to").quantity) == approx(tib(1000 * 2000))
    cheap, dear = (result.pricing.pubsub_bill(end.only(Doubt.SHARES))[-1] for end in (CHEAPEST, DEAREST))
    assert (cheap.name, float(dear.quantity)) == ("Delivery", approx(tib(3000 * 2000)))


def test_excluded_columns_are_left_out_of_the_forecast(cli):
    (cli.folder / "t.csv").write_text(
        HEADER.replace("\n", ",connector,column_bytes\n") + "s.a,9,3000,debezium,photo=2400"
    )
    spec = migration(cli, "connector: debezium\nexclude_columns: [s.a.photo]\nworkload: {tables: ../t.csv}")
    assert from_migration(spec).average_change == 600


def test_each_side_of_a_shared_topic_pays_for_its_own_part(cli):
    load = "workload: {changes_per_second: 1000, change_bytes: 1963, table_count: 1}\n"
    cli.spec("owner", BARE + load + "topic: {name: shared, subscribers: ['group:data@acme.example']}")
    guest = "project: acme-data\nregion: us-central1\ntopic: {existing: projects/acme-prod/topics/shared}\n"
    cli.spec("guest", guest + load)
    one_way = tib(1000 * 2000) * 40

    def priced(*names):
        ran = cli("cost", *names, "--format", "json")
        left_out = {item["name"].split()[0]: item["usd"] for item in ran.json["not_included"]}
        return ran.json["options"][0]["monthly_usd"], left_out, ran.rules("fail")

    usd, left_out, failed = priced("guest")
    assert (usd, left_out["publishing"]) == approx((one_way, one_way), abs=0.5)
    # The table is over the limit on its ordering key, which only the publisher can cure.
    assert failed == set()
    usd, left_out, failed = priced("owner")
    assert (usd, left_out["other"], failed) == (
        approx(2 * one_way, abs=0.5),
        approx(one_way, abs=0.5),
        {"key-throughput"},
    )
    usd, left_out, _ = priced("owner", "guest")
    assert (usd, "publishing" in left_out) == (approx(3 * one_way, abs=0.5), False)


def test_idle_tables_have_no_forecast_and_stop_no_plan(cli):
    (cli.folder / "t.csv").write_text(HEADER + "s.quiet,0,\ns.other,1000,600\n")
    quiet = migration(cli, "connector: debezium\ntables: [s.quiet]\nworkload: {tables: ../t.csv}")
    assert summarise([quiet]).lines[0].startswith("Nothing was priced. The tables of orders were idle.")
    assert "none of its tables changed" in cli("cost", "orders", code=3).stdout


def test_a_file_of_other_tables_is_not_a_free_stream(cli):
    (cli.folder / "t.csv").write_text(HEADER + "a,1000,600\n")
    with pytest.raises(BadInput, match=r"none of its tables .* which lists a\."):
        from_migration(migration(cli, BY_TABLE + "workload: {tables: ../t.csv}"))


def test_a_debezium_table_with_no_primary_key_could_pass_the_limit_of_its_one_key(cli):
    spec = migration(
        cli, "connector: debezium\nworkload: {changes_per_second: 5000, change_bytes: 300, table_count: 1}"
    )
    warned = {finding.rule: finding for finding in summarise([spec]).findings_of(spec) if finding.status == "warn"}
    assert "no primary key would pass 1 MB/s on one ordering key" in warned["key-throughput"].message
    assert "message.key.columns" in warned["key-throughput"].fix
    assert "less than Debezium's envelope" in warned["workload"].message


@pytest.mark.parametrize(
    ("text", "sentence"),
    [
        (WORKLOAD + "labels: {team: data}", "Pub/Sub for orders stays at about $48.63 a month."),
        (
            WORKLOAD + "subscriptions: {reader: {}, search: {}}",
            "Pub/Sub for orders rises by $24.51 a month, from $48.63 to $73.14: subscription search is added.",
        ),
        (WORKLOAD.replace("1k", "500"), "falls by $24.51 a month, from $48.63 to $24.12: the rate goes from 1,000"),
        (WORKLOAD + "topic: {retention: 7d}", ": the topic's retention goes from none to 7d."),
        ("", "is not known, because its spec has no workload"),
    ],
)
def test_the_change_since_the_last_apply_and_why(cli, text, sentence):
    stored = json.loads(json.dumps(record(migration(cli, WORKLOAD))))
    assert sentence in cost_change(stored, migration(cli, text))


@pytest.mark.parametrize(
    "stored", [None, [], {"monthly_usd": None, "inputs": {}}, {"monthly_usd": "NaN", "inputs": {}}]
)
def test_without_a_readable_record_the_cost_stands_alone(cli, stored):
    assert "will cost about $48.63 a month" in cost_change(stored, migration(cli, WORKLOAD))
