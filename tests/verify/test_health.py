"""Backlog age, exports and unfinished replaces."""

import pytest

from provisioner.report import render
from pubsub_policies.units import HOUR
from tests import streams
from tests.verify.breakages import table
from tests.verify.conftest import FULL, found, rules


@pytest.mark.parametrize(("hours", "status"), [(3, "pass"), (13, "warn"), (20, "fail")])
def test_backlog_age_is_judged_against_retention(make, hours, status):
    live = make()
    live.cloud.call(live.cloud.publisher.publish, topic=live.topic, messages=[{"data": b"change"}])
    live.sandbox.advance(live.project, hours * HOUR + 30)
    report = live.verify()
    (finding,) = found(report, status, "backlog-age")
    assert ("none is near loss" in report.closing[4]) == (status == "pass")
    assert f"is {hours}h old" in finding.message


def test_an_unreadable_age_is_unknown(make):
    live = make()
    live.api("monitoring", "disable")
    report = live.verify()
    assert (report.exit_code, "backlog-age" in rules(report, "unknown")) == (3, True)


def test_a_lost_change_is_reported_after_the_backlog_has_expired(make):
    live = make()
    live.cloud.call(live.cloud.publisher.publish, topic=live.topic, messages=[{"data": b"change"}])
    live.sandbox.advance(live.project, 26 * HOUR)
    report = live.verify()
    assert rules(report, "fail") == {"stream-gap"}
    assert "Backlog: 1 check failed" in report.closing[4]


def test_a_subscription_without_consumers_warns_until_someone_can_read_it(make):
    live = make("subscriptions: {reader: {consumers: [], dead_letter: {}}}")
    report = live.verify()
    assert [finding.resource for finding in found(report, "warn", "no-consumer")] == [live.reader]
    assert "1 subscription with no consumer" in report.closing[1]
    live.grant("subscription", live.reader, "roles/pubsub.subscriber", "group:readers@example.com")
    assert "no-consumer" not in rules(live.verify(), "warn")


@pytest.mark.parametrize("live_url", ["https://example.com/in/SECRET2", "https://else.example/?SECRET3", None])
def test_a_push_endpoints_token_is_never_printed(make, live_url):
    live = make("subscriptions: {hook: {push: {endpoint: 'https://example.com/SECRET0?token=SECRET1'}}}")
    token = {"serviceAccountEmail": live.email, "audience": live_url}
    live.patch(live.reader, pushConfig=live_url and {"pushEndpoint": live_url, "oidcToken": token})
    report = live.verify()
    assert {finding.setting for finding in found(report, "fail", "drift")} == {"push_config"}
    assert all("SECRET" not in render(report, form) for form in ("text", "json", "markdown", "junit", "sarif"))


def test_a_stopped_export_fails(make):
    live = make(FULL)
    live.revoke("table", table(live), "roles/bigquery.dataEditor", streams.agent(live.cloud))
    (failure,) = found(live.verify(), "fail", "resource-state")
    assert (failure.resource, "PERMISSION_DENIED" in failure.message) == (live.path("warehouse"), True)


def test_an_unfinished_replace_fails(make):
    live = make()
    journal = live.migration.subscriptions[0].journal
    live.cloud.call(live.cloud.subscriber.create_snapshot, name=journal, subscription=live.reader)
    (failure,) = found(live.verify(), "fail")
    assert failure.rule == "unfinished-replace"
    assert f"`provisioner replace {live.migration.reference} --subscription reader`" in failure.fix


def test_a_waiver_that_matches_nothing_warns_only_if_its_rule_ran(make):
    live = make("waivers: [{rule: seek, resource: orders-reader, reason: slow}]")
    assert not found(live.verify(), "warn")
    assert rules(live.verify(probe=True), "warn") == {"unused-waiver"}
