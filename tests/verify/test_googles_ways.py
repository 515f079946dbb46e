"""What Google may do and the sandbox does not. Each test changes the sandbox's answers on their way back."""

from datetime import timedelta

import pytest
from google import pubsub_v1 as pubsub

from provisioner.cloud import Cloud
from provisioner.cloud.expected import Expected
from provisioner.cloud.project import Project
from provisioner.verify import Verifier, differences
from provisioner.verify.probe import delivery
from provisioner.watch import Watcher, inspection, recording
from tests.verify.conftest import found, rules

FIELD_99_IS_1 = b"\x98\x06\x01"


@pytest.fixture
def edit_answers(monkeypatch):
    """Takes a function, which is given each answer of Pub/Sub as a protobuf message."""
    intercept = Expected.intercept_unary_unary

    def edit_answers(edit):
        def edited(*args, **kwargs):
            call = intercept(*args, **kwargs)
            if call.exception() is None and hasattr(kind := type(call.result()), "pb"):
                edit(kind.pb(call.result()))
            return call

        monkeypatch.setattr(Expected, "intercept_unary_unary", edited)

    return edit_answers


def new_field_on(part_of_name):
    def edit(answer):
        for subscription in (
            answer.subscriptions if isinstance(answer, pubsub.ListSubscriptionsResponse.pb()) else [answer]
        ):
            if isinstance(subscription, pubsub.Subscription.pb()) and part_of_name in subscription.name:
                subscription.MergeFromString(FIELD_99_IS_1)

    return edit


def test_a_new_field_that_google_fills_in_everywhere_stops_no_run(make, edit_answers):
    live = make()
    edit_answers(new_field_on("/subscriptions/"))
    first = Verifier().verify(live.cloud, live.migration)
    second = Verifier().verify(live.cloud, live.migration, receipt=first.receipt)
    assert {finding.status for finding in first.findings + second.findings} == {"pass"}
    assert differences(Verifier().read(live.cloud, live.migration), second.receipt) == []


def test_a_new_field_that_someone_set_is_unknown_until_it_is_waived(make, edit_answers):
    edit_answers(new_field_on("orders-reader"))
    (unknown,) = found(make().verify(probe=True), "unknown")
    assert (unknown.rule, "Subscription.99" in unknown.message) == ("newer-setting", True)
    waived = make("waivers: [{rule: newer-setting, resource: orders-reader, reason: harmless}]").verify()
    assert (waived.exit_code, rules(waived, "waived")) == (0, {"newer-setting"})


@pytest.mark.parametrize("lag", [lambda listed: listed.pop(), lambda listed: listed[0].labels.pop("provisioner-watch")])
def test_a_list_that_lags_behind_a_first_provision_shows_no_gap(make, edit_answers, lag):
    live = make()
    inspected = inspection.inspect(Watcher().read(Project(live.cloud), live.migration), live.migration)
    recording.after_apply(inspected, created=(), accepted=())
    edit_answers(lambda answer: isinstance(answer, pubsub.ListSubscriptionsResponse.pb()) and lag(answer.subscriptions))
    assert live.verify().exit_code == 0


def test_a_seek_that_is_a_little_imprecise_passes(make, monkeypatch):
    call = Cloud.call

    def imprecise(self, method, /, **request):
        if "time" in request:
            request["time"] -= timedelta(milliseconds=150)
        return call(self, method, **request)

    monkeypatch.setattr(Cloud, "call", imprecise)
    monkeypatch.setattr(delivery, "PATIENCE_SECONDS", 3)
    assert found(make().verify(probe=True), "pass", "seek")


def test_a_probe_that_came_before_the_keys_grant_had_spread_is_made_again(make, pauses):
    live = make()
    live.switch(fail=[{"method": "CreateTopic", "status": "FAILED_PRECONDITION", "count": 2}])
    assert live.verify(probe=True, wait=600).exit_code == 0
    assert live.methods().count("Seek") == 1


def test_in_transit_enforcement_that_a_policy_turns_on_gets_a_fix_that_lasts(make):
    live = make("topic: {storage_regions: [us-central1]}")
    live.patch(
        live.topic, messageStoragePolicy={"allowedPersistenceRegions": ["us-central1"], "enforceInTransit": True}
    )
    (failure,) = found(live.verify(), "fail")
    assert "`enforce_in_transit: true`" in failure.fix
