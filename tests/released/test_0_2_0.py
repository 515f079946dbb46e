"""Opens what release 0.2.0 stored. That release made the files itself, with these commands:

    provision --all
    publish example FILE; read example --outdir out; publish example FILE
    provision gapped; provision mended    # after each one's subscription was deleted by hand
    provision mended --confirm mended-reader
    drain mended --confirm mended-reader
    publish halfway FILE
    replace halfway    # to turn ordering on. The sandbox refused the new subscription, after the old one was deleted

Four changes wait on shop.public.orders. Logs, plans, `.terraform` folders and the sandbox's token secret were left out.
"""

import pytest

from tests.released import stored
from tests.support import Cli

pytestmark = pytest.mark.xdist_group("released-0.2.0")


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    with stored.opened("0.2.0", 1799096950, tmp_path_factory.mktemp("released")) as opened:
        yield opened


@pytest.fixture
def cli(sandbox):
    return Cli(sandbox.folder)


def gaps(ran):
    return [found for found in ran.json["findings"] if found["rule"] == "stream-gap" and found["status"] != "pass"]


def alert_names(sandbox):
    policies = sandbox.request("GET", f"monitoring/v3/{stored.ROOT}/alertPolicies")["alertPolicies"]
    return {policy["name"]: policy["displayName"] for policy in policies}


def test_an_open_gap_keeps_its_span_until_it_is_accepted(cli, sandbox):
    for command in ("status", "provision", "status"):
        (gap,) = gaps(cli(command, "gapped", "--format", "json", code=1))
        assert (gap["status"], gap["resource"]) == ("fail", f"{stored.ROOT}/subscriptions/gapped-reader")
        assert "2027-01-04T20:18:38Z" in gap["message"] and "2027-01-04T20:38:39Z" in gap["message"]
    cli("provision", "gapped", "--confirm", "gapped-reader", code=0)
    assert gaps(cli("status", "gapped", "--format", "json", code=0)) == []
    assert sandbox.backlog(f"{stored.ROOT}/subscriptions/gapped-reader")["unacked"] == 1


def test_an_accepted_gap_and_our_own_drain_raise_no_alarm(cli):
    assert gaps(cli("status", "mended", "shop", "--format", "json", code=0)) == []


def test_a_topic_for_each_table_keeps_its_backlogs_and_alerts(cli, sandbox):
    before = alert_names(sandbox)
    stored.assert_provision_harms_nothing(cli, sandbox, "shop")
    assert sandbox.backlog(f"{stored.ROOT}/subscriptions/shop-search.public.orders")["unacked"] == 4
    after = alert_names(sandbox)
    assert after.keys() >= before.keys()
    assert len(set(after.values())) == len(after), "an alert was made twice"


@pytest.mark.soak
@pytest.mark.parametrize("name", ["example", "mended", "wide"])
def test_the_next_provision_needs_no_confirm_and_replaces_nothing(cli, sandbox, name):
    assert gaps(stored.assert_provision_harms_nothing(cli, sandbox, name)) == []


def test_read_goes_on_in_its_folder(cli):
    stored.assert_read_goes_on(cli)


def test_an_unfinished_replace_is_noticed_and_finished_with_its_backlog(cli, sandbox):
    stored.assert_replace_is_finished(cli, sandbox)
