"""`validate` judges specs with no Terraform and no network."""

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.fast

HEAD = "project: acme-prod\nregion: us-central1\ntarget: sandbox\n"


def places(ran, status):
    findings = ran.findings(status)
    return {(finding["rule"], finding["location"]["file"], finding["location"]["line"]) for finding in findings}


def test_every_example_is_valid(cli):
    ran = cli("validate", ROOT / "migrations", ROOT / "tests" / "engine" / "neighbours.yaml", "--format", "json")
    assert ran.code == 0 and {"ordering", "dead-letter-grants", "export-grant"} <= ran.rules("pass"), ran.output
    assert not (cli.folder / ".provisioner").exists()


def test_dataflow_needs_no_waiver(cli):
    cli.spec("orders", HEAD + "subscriptions: {beam: {read_by: dataflow}}\n")
    cli("validate", "orders", code=0)


def test_a_broken_rule_is_placed_where_its_value_was_written_and_can_be_waived(cli):
    cli.spec("_shared", "subscriptions:\n  reader:\n    retention: 1h\n")
    orders = cli.spec("orders", f"extends: _shared.yaml\n{HEAD}")
    ran = cli("validate", "migrations/_shared.yaml", "--format", "json", code=1)
    assert places(ran, "fail") == {("retention", "migrations/_shared.yaml", 3)}
    orders.write_text(orders.read_text() + "waivers: [{rule: retention, resource: '*', reason: test data}]")
    assert cli("validate", "orders", "--format", "json", code=0).rules("waived") == {"retention"}


def test_an_invalid_spec_is_one_failure_and_the_rest_are_judged(cli):
    cli.spec("bad", f"{HEAD}tabels: [a.b]\n")
    cli.spec("loose", HEAD + "subscriptions: {reader: {ordering: false}}\n")
    ran = cli("validate", "--all", "--format", "json", code=2)
    assert places(ran, "fail") == {("invalid-spec", "migrations/bad.yaml", 4), ("ordering", "migrations/loose.yaml", 4)}


def test_a_shared_file_may_be_deep_in_a_shared_folder(cli):
    shared = cli.folder / "migrations" / "_shared" / "team" / "base.yaml"
    shared.parent.mkdir(parents=True)
    shared.write_text("region: us-central1\n")
    cli.spec("orders", "extends: _shared/team/base.yaml\nproject: acme-prod\n")
    assert "Judged 1 spec" in cli("validate", shared, code=0).output
