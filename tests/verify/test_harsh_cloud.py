"""Google Cloud is slower and stricter than the sandbox is by default."""

import pytest
from google.api_core.retry import Retry

import provisioner.cloud
from provisioner.cloud import errors
from provisioner.verify import Verifier
from pubsub_policies.roles import TOKEN_CREATOR
from tests.verify.breakages import PUBLISHER, delete, other
from tests.verify.conftest import FULL, found, rules


def regrant_slowly(live, seconds):
    live.revoke("topic", live.topic, PUBLISHER)
    live.switch(iam_delay=seconds)
    live.grant("topic", live.topic, PUBLISHER)


def test_a_plain_verify_answers_at_once(make, pauses):
    live = make()
    regrant_slowly(live, 420)
    (failure,) = found(live.verify(), "fail")
    assert "minutes to spread" in failure.fix
    assert pauses.count == 0


def test_waiting_outlasts_the_spread_and_probes_once(make, pauses, capsys):
    live = make()
    regrant_slowly(live, 120)
    pauses.then = lambda seconds: live.sandbox.advance(live.project, seconds)
    assert live.verify(probe=True, wait=600).exit_code == 0
    assert 0 < pauses.now < 140
    assert capsys.readouterr().err.count("Waiting for Google") == pauses.count
    assert [call["method"] for call in live.sandbox.calls(live.project)].count("Seek") == 1


def test_a_lasting_denial_fails_at_the_deadline(make, pauses):
    live = make()
    regrant_slowly(live, 9999)
    assert rules(live.verify(wait=20), "fail") == {"permission"}
    assert pauses.now == 20


def test_a_failure_that_time_cannot_cure_is_not_waited_for(make, pauses):
    live = make()
    regrant_slowly(live, 420)
    live.patch(live.reader, ackDeadlineSeconds=10)
    assert live.verify(wait=600).exit_code == 1
    assert pauses.count == 0


@pytest.mark.parametrize("status", ["NOT_FOUND", "PERMISSION_DENIED"])
@pytest.mark.parametrize("method", ["GenerateAccessToken", "GetIamPolicy", ""])
def test_a_new_account_that_is_briefly_unknown_is_waited_for(make, pauses, status, method):
    live = make("impersonators: [group:platform@example.com]")
    live.switch(fail=[{"method": method, "resource": live.email, "status": status}])
    pauses.then = lambda _: pauses.count == 2 and live.switch(fail=[])
    assert live.verify(wait=600).exit_code == 0
    assert pauses.count == 2


def test_an_api_that_was_just_enabled_is_waited_for(make, pauses):
    live = make("enable_apis: true")
    live.api("iamcredentials", "disable")
    live.switch(api_delay=300)
    live.api("iamcredentials", "enable")
    pauses.then = lambda seconds: live.sandbox.advance(live.project, seconds)
    assert (live.verify().exit_code, live.verify(wait=600).exit_code) == (3, 0)


def test_a_list_that_lags_is_no_false_alarm(make):
    live, verifier = make(), Verifier()
    live.patch(live.reader, ackDeadlineSeconds=10)
    verifier.read(live.cloud, live.migration)
    live.patch(live.reader, ackDeadlineSeconds=60)
    # This read shares the earlier one's list.
    stream = verifier.read(live.cloud, live.migration)
    assert not found(verifier.verify(live.cloud, live.migration, stream=stream, probe=False), "fail")


def test_a_token_that_does_not_work_yet_is_waited_for(make, pauses):
    live = make()
    live.switch(fail=[{"member": live.email, "status": "UNAUTHENTICATED"}])
    assert all("minutes to work" in finding.fix for finding in found(live.verify(), "unknown"))
    pauses.then = lambda _: live.switch(fail=[])
    assert (live.verify(wait=600).exit_code, pauses.count) == (0, 1)


def test_throttling_outages_and_small_pages_change_no_answer(make):
    live = make(FULL)
    live.grant("subscription", other(live, "subscription"), "roles/pubsub.subscriber")
    calm = live.verify(probe=True)
    faults = [{"status": status, "rate": 0.1, "count": 8} for status in ("UNAVAILABLE", "RESOURCE_EXHAUSTED")]
    live.switch(fail=faults, page_size=1, latency=0.01)
    assert rules(calm, "fail") == {"excess-permission"}
    assert set(live.verify(probe=True).findings) == set(calm.findings)


def test_an_outage_that_lasts_is_one_unknown(make, monkeypatch):
    monkeypatch.setattr(provisioner.cloud, "RETRY", Retry(errors.is_transient, initial=0.01, timeout=0.05))
    live = make()
    live.switch(fail=[{"status": "UNAVAILABLE"}])
    report = live.verify(probe=True)
    (finding,) = report.findings
    assert (report.exit_code, "kept failing" in finding.message) == (3, True)
    assert report.closing == [
        "Source: the database was not checked (the spec has no `source`).",
        "Nothing was verified: Pub/Sub could not be read.",
    ]


def test_a_perimeter_is_not_read_as_a_missing_role(make):
    live = make()
    live.switch(service_perimeter=True)
    (finding,) = live.verify().findings
    assert finding.status == "unknown"
    assert "vpcServiceControlsUniqueIdentifier" in finding.message
    assert "ingress rule" in finding.fix


@pytest.mark.parametrize(
    ("method", "resource"),
    [
        ("GetSubscription", ""),
        ("ListSubscriptions", ""),
        ("GetSchema", ""),
        ("GetProject", ""),
        ("ListTopics", ""),
        ("ListSnapshots", ""),
        ("ListServiceAccounts", ""),
        ("ListAlertPolicies", ""),
        ("ListDashboards", ""),
        ("GenerateAccessToken", ""),
        *(
            ("GetIamPolicy", part)
            for part in ("/topics/", "/subscriptions/", "cryptoKeys", "tables", "serviceAccounts")
        ),
        *(("TestIamPermissions", part) for part in ("/topics/", "/subscriptions/")),
    ],
)
def test_no_failed_read_is_a_pass_or_a_failure(make, method, resource):
    live = make(FULL)
    live.switch(fail=[{"method": method, "resource": resource, "status": "FAILED_PRECONDITION"}])
    report = live.verify()
    assert report.exit_code == 3
    assert all(finding.fix for finding in found(report, "unknown"))


def test_an_owner_cannot_impersonate_and_is_given_the_line(make):
    live = make("impersonators: [group:platform@example.com]")
    report = live.verify(cloud=live.operator("owner"))
    (unknown,) = found(report, "unknown")
    assert '`impersonators: ["group:platform@example.com", "user:dana@example.com"]`' in unknown.fix
    assert report.exit_code == 3
    assert "only read from policies" in report.closing[1]


def test_an_editor_cannot_read_policies_yet_sees_what_the_account_lacks(make):
    live = make("impersonators: [user:dana@example.com]")
    editor = live.operator("editor")
    report = live.verify(cloud=editor, probe=True)
    assert report.exit_code == 3
    assert all("roles/iam.securityReviewer" in finding.fix for finding in found(report, "unknown"))
    live.revoke("topic", live.topic, PUBLISHER)
    assert rules(live.verify(cloud=editor), "fail") == {"permission"}


@pytest.mark.parametrize(("role", "code"), [("pubsub.viewer", 3), ("pubsub.editor", 0)])
def test_the_least_roles_for_verifying(make, role, code):
    live = make("impersonators: [user:dana@example.com]\nalerts: {}")
    operator = live.operator(role, "iam.securityReviewer")
    assert {finding.status for finding in live.verify(cloud=operator).findings} == {"pass"}
    assert live.verify(cloud=operator, probe=True).exit_code == code


@pytest.mark.parametrize("empty", [False, True])
def test_a_missing_resource_is_missing_whatever_its_permission_test_answers(make, empty):
    live = make()
    live.switch(missing_tests_empty=empty)
    delete(live, live.reader)
    report = live.verify(probe=True)
    assert (rules(report, "fail"), rules(report, "unknown")) == ({"missing", "stream-gap"}, set())
    assert "has what it needs" not in report.closing[1]


def test_a_403_is_not_taken_for_presence_or_absence(make):
    live = make()
    live.grant("account", live.email, TOKEN_CREATOR, "user:dana@example.com")
    report = live.verify(cloud=live.operator())
    assert report.exit_code == 3
    assert "missing or only hidden" in found(report, "unknown", "missing")[0].message


def test_a_rule_that_only_warns_neither_counts_as_failed_nor_ends_the_wait(make, pauses):
    live = make()
    live.grant("subscription", live.reader, "roles/pubsub.editor")
    regrant_slowly(live, 120)
    pauses.then = lambda seconds: live.sandbox.advance(live.project, seconds)
    report = live.verify(wait=600, only_warn=["excess-permission"])
    assert (report.exit_code, rules(report, "warn")) == (0, {"excess-permission"})
    assert "failed" not in report.closing[1]
