import re
import subprocess
import sys
from datetime import date

import pytest

from provisioner.cost.model import PricedStream
from provisioner.cost.page import as_svg
from provisioner.cost.tables import read_tables
from tests.cost.helpers import BARE, forecast
from tests.support import ROOT, assert_current

TABLES = ROOT / "migrations" / "tables.csv"
FLAGS = ("--changes-per-second", "1k", "--change-bytes", "256", "--batch-size", "100")
SPEC = BARE + "workload: {changes_per_second: 1k, change_bytes: 256, batch_size: 100}\n"


def monthly(ran):
    return {option["name"]: option["monthly_usd"] for option in ran.json["options"]}


def test_the_text_is_current(cli):
    assert_current(ROOT / "tests" / "cost" / "tables.txt", cli("cost", "--tables", TABLES, "--details", code=0).stdout)


def test_the_default_text_is_one_screen_and_the_details_hold_no_noise(cli):
    lines = cli("cost", "--tables", TABLES, code=0).stdout.splitlines()
    assert lines[0] == "Use Kafka." and len(lines) <= 25
    details = cli("cost", "--changes-per-second", "1", "--change-bytes", "256", "--details", code=0).stdout
    assert "Compute" in details
    assert not re.search(r"\$0\.00|PASS", details)


def test_the_chart_is_current():
    assert_current(
        ROOT / "docs" / "cost-chart.svg", as_svg(forecast(PricedStream(tables=read_tables(TABLES), batch_size=100)))
    )


def test_a_spec_and_flags_agree_and_a_flag_overrides_the_spec(cli):
    cli.spec("orders", SPEC)
    from_flags = cli("cost", *FLAGS, "--format", "json", code=0)
    assert monthly(from_flags)["pubsub"] == 48.63
    assert cli("cost", "orders", "--format", "json").json["answer"] == from_flags.json["answer"]
    assert monthly(cli("cost", "orders", "--subscriptions", "3", "--format", "json"))["pubsub"] == 97.65
    for option in from_flags.json["options"]:
        products = [line["quantity"] * line["unit_price_usd"] for line in option["lines"]]
        assert option["yearly_usd"] == pytest.approx(12 * option["monthly_usd"])
        assert sum(products) == pytest.approx(option["monthly_usd"], abs=0.03)


def test_a_fleet_names_what_it_leaves_out_and_cannot_pass_a_budget(cli):
    for name, text in (("orders", SPEC), ("stock", SPEC), ("bare", BARE)):
        cli.spec(name, text)
    ran = cli("cost", "--all", "--budget", "500", "--format", "json", code=3)
    assert monthly(ran)["pubsub"] == 97.65
    assert "leaves out bare" in ran.json["answer"]
    assert ran.rules("unknown") == {"budget"}
    assert "Nothing was priced" in cli("cost", "bare", code=3).stdout


def test_a_bad_spec_or_tables_file_is_one_failure_of_a_fleet(cli):
    cli.spec("orders", SPEC)
    cli.spec("typo", BARE + "worklod: {}")
    (cli.folder / "migrations" / "dev").mkdir()
    (cli.folder / "migrations" / "dev" / "shop.yaml").write_text(BARE + "workload: {tables: lost.csv}")
    result = cli("cost", "--all", "--budget", "500", "--format", "json", code=2)
    assert monthly(result)["pubsub"] == 48.63
    assert result.json["unpriced_migrations"] == ["dev/shop", "typo"]
    assert (result.rules("fail"), result.rules("unknown")) == ({"workload", "invalid-spec"}, {"budget"})


@pytest.mark.parametrize(("budget", "status", "code"), [("48.62", "fail", 1), ("48.63", "warn", 0), ("$50", "pass", 0)])
def test_budget(cli, budget, status, code):
    assert "budget" in cli("cost", *FLAGS, "--budget", budget, "--format", "json", code=code).rules(status)


def test_several_sample_files_follow_one_flag(cli):
    for name in ("a.ckt", "b.ckt"):
        (cli.folder / name).write_text("I\ts\tt\t123\n" * 60)
    result = cli("cost", "--sample", "a.ckt", "b.ckt", "--over", "1m", "--format", "json", code=0).json
    assert (result["changes_per_second"], result["bytes_per_second"]) == (2, 20)


def test_own_prices_are_used_and_borrowed_ones_named(cli):
    (cli.folder / "p.toml").write_text("pubsub.throughput = 20\n")
    ran = cli("cost", *FLAGS, "--prices", "p.toml", "--region", "asia-east1", "--details", code=0)
    assert "$24.32" in ran.stdout
    assert "Your own prices: pubsub.throughput" in ran.stdout
    assert "Borrowed from us-central1" in ran.stdout


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ((*FLAGS, "--changes-per-second", "0"), "0 is out of range"),
        ((*FLAGS, "--changes-per-second", "nan"), "is not a rate"),
        ((*FLAGS, "--batch-size", "1.5"), "not a whole number"),
        ((*FLAGS, "--region", "us-central1-a"), "not a Google Cloud region"),
        ((*FLAGS, "--over", "10m"), "--sample and --over go together"),
        ((*FLAGS, "--prices", "/dev/zero"), "is over the limit of 100,000 bytes"),
        ((*FLAGS, "--connector", "debezium"), "Debezium sends one change in each message"),
        ((*FLAGS, "--actual"), "needs one migration"),
        (FLAGS[:2], "go together"),
        ((), "nothing to price"),
    ],
)
def test_bad_flags(cli, flags, message):
    assert message in cli("cost", *flags, code=2).stderr


def test_a_table_name_stays_text_and_the_page_stands_alone(cli):
    (cli.folder / "t.csv").write_text("table,changes_per_second,change_bytes\n<script>|*x*,5000,256\n")
    ran = cli("cost", "--tables", "t.csv", "--format", "markdown", "--html", "page.html", code=1)
    assert not re.search(r"<script|\*x\*", ran.stdout)
    page = (cli.folder / "page.html").read_text(encoding="utf-8")
    assert all(part in page for part in ("&lt;script&gt;", "This workload", "Break-even", str(date.today())))
    assert "$2,400 is our guess at labour" in page
    assert not re.search(r'<script|<link|src=|url\(|@import|href="[^#]', page)


def test_flags_alone_import_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "provisioner", "cost", *FLAGS]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "provisioner.cost.kafka" in imports
    assert not re.search(r"\| +(pydantic|jinja2|yaml|grpc)\b", imports)


def test_a_specs_batch_size_is_refused_for_debezium(cli):
    cli.spec("orders", SPEC + "connector: debezium\n")
    assert "orders.yaml: workload.batch_size: Debezium sends one" in cli("cost", "orders", code=2).stderr


def test_the_page_never_overwrites_an_input(cli):
    table = cli.folder / "t.csv"
    table.write_text(content := "table,changes_per_second,change_bytes\ns.t,5,256\n")
    (cli.folder / "link.html").symlink_to(table)
    spec = cli.spec("orders", text := BARE + "workload: {tables: ../t.csv}\n")
    for args in (
        ("--tables", "t.csv", "--html", "link.html"),
        ("orders", "--html", spec),
        ("orders", "--html", "t.csv"),
    ):
        assert "which is an input" in cli("cost", *args, code=2).stderr
    assert (table.read_text(), spec.read_text()) == (content, text)


def test_a_specs_waiver_covers_its_own_fit_finding_and_no_other(cli):
    hot = BARE + "workload: {changes_per_second: 5000, change_bytes: 256, table_count: 1, batch_size: 100}\n"
    cli.spec("orders", hot + "waivers: [{rule: key-throughput, resource: '*', reason: sharded at the source}]\n")
    cli.spec("stock", hot)
    assert cli("cost", "orders", "--format", "json", code=0).rules("waived") == {"key-throughput"}
    both = cli("cost", "--all", "--format", "json", code=1).json
    statuses = {
        finding["resource"]: finding["status"] for finding in both["findings"] if finding["rule"] == "key-throughput"
    }
    assert statuses == {"orders": "waived", "stock": "fail"}
    assert not both["options"][0]["fits"]
