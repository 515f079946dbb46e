"""Acting as the account: by impersonation, by key, or not at all."""

import base64
import json
import random

import pytest

from provisioner.cloud import iam
from provisioner.errors import BadInput
from provisioner.spec.account_names import display_name
from provisioner.verify import Verifier
from provisioner.verify.read import keyfile, survey
from tests import streams
from tests.verify.breakages import PUBLISHER, SUBSCRIBER, VIEWER, other
from tests.verify.conftest import found, rules


def new_key(live, email=None):
    made = live.cloud.rest("POST", "iam", f"{iam.account_path(email or live.email)}/keys", {})
    return json.loads(base64.b64decode(made["privateKeyData"]))


def test_the_connectors_calls_are_made_as_the_account_with_one_token(make):
    live = make()
    report = live.verify()
    calls = live.sandbox.calls(live.project)
    as_account = {(call["method"], call["resource"]) for call in calls if call["member"] == live.member}
    assert {("GetTopic", live.topic), ("GetSubscription", live.reader)} <= as_account
    assert [call["method"] for call in calls].count("GenerateAccessToken") == 1
    evidence = {(finding.resource, finding.evidence) for finding in found(report, "pass", "permission")}
    assert evidence >= {(path, how) for path in (live.topic, live.reader) for how in ("called", "tested")}


def test_opting_out_reads_policies_and_warns(make):
    live = make("impersonators: []")
    report = live.verify()
    assert (report.exit_code, rules(report, "warn")) == (0, {"permission"})
    assert {finding.evidence for finding in report.findings if finding.rule.endswith("permission")} == {
        "read from a policy",
        None,
    }
    assert "only read from policies" in report.closing[1]
    assert not any(call["method"] == "GenerateAccessToken" for call in live.sandbox.calls(live.project))
    live.revoke("topic", live.topic, PUBLISHER)
    live.grant("project", live.project, "roles/viewer")
    assert rules(live.verify(), "fail") == {"permission", "excess-permission"}


def test_a_key_is_used_in_place_of_impersonation(make, run, tmp_path):
    live = make("impersonators: []")
    # As PowerShell would save it.
    (tmp_path / "key.json").write_text(json.dumps(new_key(live)), encoding="utf-16")
    ran = run("verify", "orders", "--credentials-file", "key.json", "--format", "json", code=0)
    assert "key-file" in ran.rules("pass")
    assert not ran.rules("warn")
    assert "PRIVATE KEY" not in ran.output
    assert any(call["member"] == live.member for call in live.sandbox.calls(live.project))


def test_another_accounts_key_fails_even_when_relabelled(make):
    live = make()
    stranger = f"stranger@{live.project}.iam.gserviceaccount.com"
    streams.create_account(live.cloud, stranger)
    key = new_key(live, stranger)
    (failure,) = found(live.verify(key=key), "fail")
    assert (failure.rule, stranger in failure.message) == ("key-file", True)
    (failure,) = found(live.verify(key={**key, "client_email": live.email}), "fail")
    assert (failure.rule, "invalid_grant" in failure.message) == ("key-file", True)


def test_a_revoked_key_fails(make):
    live = make()
    key = new_key(live)
    live.cloud.rest("DELETE", "iam", f"{iam.account_path(live.email)}/keys/{key['private_key_id']}")
    assert rules(live.verify(key=key), "fail") == {"key-file"}


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (random.Random(1).randbytes(2400), "Wirekite encrypts"),
        (base64.b64encode(random.Random(1).randbytes(2400)), "Wirekite encrypts"),
        (b'{"type": "service_account", "client_email": "a@b", "private_key": "SECRET"}', "Wirekite encrypts"),
        (b'{"cipher": "SECRET"}', "Wirekite encrypts"),
        (b"[" * 50_000, "Wirekite encrypts"),
        (b'{"type": "authorized_user", "refresh_token": "SECRET"}', "authorized_user credentials"),
        (b"", "empty"),
        (b" " * 200_000, "100,000 bytes"),
    ],
    ids=range(8),
)
def test_a_file_that_is_no_key_is_explained_and_never_quoted(tmp_path, content, says):
    (tmp_path / "key.json").write_bytes(content)
    with pytest.raises(BadInput, match=says) as raised:
        keyfile.read(tmp_path / "key.json")
    assert "SECRET" not in str(raised.value)


def test_excess_that_no_policy_shows_still_fails(make):
    """A grant that was removed but still works looks just like one through a group or a folder."""
    live = make()
    live.grant("project", live.project, "roles/pubsub.editor")
    live.switch(iam_delay=600)
    live.revoke("project", live.project, "roles/pubsub.editor")
    (failure,) = found(live.verify(), "fail")
    assert (failure.rule, failure.evidence) == ("excess-permission", "tested")
    assert "troubleshoot-policy" in failure.fix


def test_other_peoples_grants_and_labels_are_not_judged(make):
    live = make()
    live.grant("topic", live.topic, PUBLISHER, "user:sam@example.com")
    live.grant("project", live.project, "roles/pubsub.admin", "user:sam@example.com")
    live.grant("project", live.project, "roles/logging.logWriter")
    live.patch(live.reader, labels={"migration": "orders", "cost-centre": "7"})
    assert {finding.status for finding in live.verify().findings} == {"pass"}


def test_the_grants_of_a_migration_that_shares_the_account_are_no_excess_without_its_spec(make):
    first = make()
    first.migration.path.unlink()
    second = make(f"service_account: {first.email}", name="second", project=first.project)
    second.migration.path.unlink()
    assert {finding.status for live in (first, second) for finding in live.verify().findings} == {"pass"}
    first.grant("subscription", other(first, "subscription"), VIEWER)
    assert rules(first.verify(), "fail") == {"excess-permission"}
    # The second only borrows the account.
    assert (second.verify().exit_code, rules(second.verify(), "warn")) == (0, {"excess-permission"})
    first.grant("topic", second.topic, SUBSCRIBER)
    assert second.topic in {finding.resource for finding in found(first.verify(), "fail")}


def test_a_grant_on_another_stream_fails_only_where_it_is_known_not_to_be_that_streams(make):
    first = make()
    second = make(f"impersonators: [{first.member}]", name="second", project=first.project)
    second.migration.path.unlink()
    first.grant("topic", second.topic, PUBLISHER)
    warnings = found(first.verify(), "warn", "excess-permission")
    assert {finding.resource for finding in warnings} == {second.topic, second.email}
    assert all(finding.fix.startswith("Unless the spec of migration second grants this") for finding in warnings)
    name = display_name("second")
    body = {"serviceAccount": {"displayName": name}, "updateMask": "display_name"}
    first.cloud.rest("PATCH", "iam", iam.account_path(second.email), body)
    assert [finding.resource for finding in found(first.verify(), "fail")] == [second.topic]


def test_a_run_surveys_a_project_once_and_reports_no_grant_that_has_since_gone(make):
    live = make()
    verify = Verifier().verify
    live.grant("topic", theirs := other(live, "topic"), PUBLISHER)
    streams.create_account(live.cloud, email := f"payroll@{live.project}.iam.gserviceaccount.com")
    untouched, before = iam.account_path(email).removeprefix("v1/"), len(live.sandbox.calls(live.project))
    assert rules(verify(live.cloud, live.migration, probe=False), "fail") == {"excess-permission"}
    live.revoke("topic", theirs, PUBLISHER)
    assert not found(verify(live.cloud, live.migration, probe=False), "fail")
    reads = [call for call in live.sandbox.calls(live.project)[before:] if call["method"] == "GetIamPolicy"]
    assert [call["resource"] for call in reads].count(untouched) == 1


def test_a_project_too_large_to_survey_says_so(make, monkeypatch):
    monkeypatch.setattr(survey, "MOST_POLICIES", 0)
    live = make()
    other(live, "topic")
    (warning,) = found(live.verify(), "warn")
    assert "search-all-iam-policies" in warning.fix


@pytest.mark.parametrize("name", ["stock", "Billing", "Stock_And_Orders" * 5])
def test_a_grant_on_another_stream_fails_whatever_that_spec_is_called(make, name):
    first = make()
    second = make(name=name, project=first.project)
    body = {"serviceAccount": {"displayName": display_name(name)}, "updateMask": "display_name"}
    first.cloud.rest("PATCH", "iam", iam.account_path(second.email), body)
    first.grant("topic", second.topic, PUBLISHER)
    assert [finding.resource for finding in found(first.verify(), "fail")] == [second.topic]
