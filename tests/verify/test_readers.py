"""Who else can read the changes, and what is left to grow old."""

import pytest

from provisioner.cloud import iam
from provisioner.stream.throwaway import Throwaway
from pubsub_policies.units import DAY
from tests import streams
from tests.verify.breakages import SUBSCRIBER, VIEWER
from tests.verify.conftest import found, rules
from tests.verify.test_breakages import commands_in, gcloud
from tests.verify.test_identity import new_key

OUTSIDER = "user:mallory@example.org"


@pytest.mark.parametrize("kind", ["subscription", "topic", "project"])
def test_an_outsider_who_can_read_is_a_warning_whose_fix_works(make, kind):
    live = make()
    resource = {"subscription": live.reader, "topic": live.topic, "project": live.project}[kind]
    live.grant(kind, resource, SUBSCRIBER, OUTSIDER)
    live.grant(kind, resource, VIEWER, "user:onlooker@example.org")
    report = live.verify()
    (warning,) = found(report, "warn")
    assert (report.exit_code, warning.rule, warning.member) == (0, "unlisted-reader", OUTSIDER)
    assert "1 other reader" in "\n".join(report.closing)
    for words in commands_in([warning], "gcloud"):
        gcloud(live, words)
    assert not found(live.verify(), "warn")


def test_a_custom_role_that_reads_is_seen_through(make):
    live = make()
    body = {"roleId": "peeker", "role": {"includedPermissions": ["pubsub.subscriptions.consume"]}}
    role = live.cloud.rest("POST", "iam", f"v1/projects/{live.project}/roles", body)["name"]
    live.grant("subscription", live.reader, role, OUTSIDER)
    assert rules(live.verify(), "warn") == {"unlisted-reader"}


@pytest.mark.parametrize("abroad", [False, True])
def test_a_subscription_that_the_spec_does_not_name_is_a_warning(make, abroad):
    live = make()
    path = f"projects/{streams.new_project() if abroad else live.project}/subscriptions/tap"
    live.sandbox.request("PUT", f"pubsub/v1/{path}", {"topic": live.topic})
    (warning,) = found(live.verify(), "warn")
    assert (warning.rule, warning.resource) == ("unlisted-subscription", path)


def test_our_own_temporary_subscription_is_no_outsider(make):
    live = make()
    peeking = Throwaway(live.cloud, "peek")
    peeking.make("subscription", topic=live.topic)
    report = live.verify()
    peeking.remove()
    assert not found(report, "warn")


def test_a_topic_whose_subscriptions_cannot_be_listed_is_unknown(make):
    live = make()
    live.switch(fail=[{"method": "ListTopicSubscriptions", "status": "FAILED_PRECONDITION"}])
    assert rules(live.verify(), "unknown") == {"unlisted-subscription"}


def test_acked_messages_that_are_retained_by_hand_are_a_warning(make):
    live = make()
    live.patch(live.reader, retainAckedMessages=True)
    report = live.verify()
    assert (report.exit_code, rules(report, "warn")) == (0, {"retained-acks"})


def test_a_key_is_a_warning_once_it_is_over_90_days_old(make):
    live = make()
    key_id = new_key(live)["private_key_id"]
    live.sandbox.advance(live.project, 89 * DAY)
    assert "key-age" in rules(live.verify(), "pass")
    live.sandbox.advance(live.project, 2 * DAY)
    (warning,) = found(live.verify(), "warn", "key-age")
    assert ("91 days old" in warning.message, f"--revoke {key_id}" in warning.fix) == (True, True)
    live.cloud.rest("DELETE", "iam", f"{iam.account_path(live.email)}/keys/{key_id}")
    assert not found(live.verify(), "warn", "key-age")


def test_keys_that_cannot_be_listed_are_named_as_not_verified(make):
    live = make()
    assert "account's keys" not in live.verify().closing[-1]
    live.switch(fail=[{"resource": f"{live.email}", "method": "ListServiceAccountKeys", "status": "PERMISSION_DENIED"}])
    report = live.verify()
    assert (report.exit_code, "key-age" in rules(report, "pass")) == (0, False)
    assert "the age of the account's keys" in report.closing[-1]


def test_a_public_or_delegated_subscription_is_not_said_to_have_only_the_specs_readers(make):
    live = make("subscriptions: {reader: {}, delegated: {consumers: []}}")
    live.grant("subscription", live.reader, SUBSCRIBER, "allUsers")
    assert live.verify().closing[2].endswith("could not tell who else may read orders-delegated, orders-reader.")
