"""The rules on a whole project."""

import pytest
from google import pubsub_v1 as pubsub

from provisioner.report import Report
from provisioner.stream.throwaway import Throwaway
from provisioner.verify.audit import audit
from provisioner.verify.probe import copies
from provisioner.verify.read import to_model
from pubsub_policies.judge import judge
from tests import streams
from tests.verify.breakages import PUBLISHER, delete, delete_account, other
from tests.verify.conftest import FULL, found, rules


def audited(live, cloud=None, cdc=()):
    return Report(audit((cloud or live.cloud).target, [f"projects/{live.project}"], cdc).findings)


def test_our_own_stream_passes_and_is_only_read(make):
    live = make(FULL)
    probing = Throwaway(live.cloud, "probe")
    copies.create(probing, copies.Flags(False, False))
    auditor = live.operator("pubsub.viewer", "iam.securityReviewer")
    before = len(live.sandbox.calls(live.project))
    live.switch(page_size=2)
    report = audited(live, auditor)
    calls = live.sandbox.calls(live.project)[before:]
    probing.remove()
    assert (report.exit_code, rules(report, "warn")) == (0, {"dead-letter-order"})
    assert {finding.resource for finding in found(report, "pass", "retention")} == {
        subscription.path for subscription in live.migration.all_subscriptions
    }
    assert all(call["method"].startswith(("Get", "List")) for call in calls)


def test_everyones_resources_and_grants_are_judged(make):
    live = make()
    theirs = other(live, "subscription")
    live.grant("topic", live.topic, PUBLISHER, "user:sam@example.com")
    live.grant("project", live.project, "roles/pubsub.admin", "group:all@example.com")
    live.grant("subscription", theirs, "roles/pubsub.viewer", "allUsers")
    assert {(finding.rule, finding.resource) for finding in found(audited(live), "fail")} == {
        *((rule, theirs) for rule in ("ordering", "exactly-once", "ack-deadline", "expiry", "public-access")),
        ("publisher-needs-viewer", live.topic),
        ("project-wide-role", f"projects/{live.project}"),
    }
    assert "ordering" not in rules(audited(live, cdc=("orders*",)), "fail")
    assert rules(audited(live, cdc=("ordres*",)), "warn") == {"unused-option", "expiry"}


def test_an_orphan_and_a_lost_dead_letter_topic_fail(make):
    live = make("subscriptions: {reader: {dead_letter: {}}}")
    dead_letters = live.migration.subscription("reader-dead-letter")
    delete(live, dead_letters.topic.path)
    failures = {(finding.rule, finding.resource) for finding in found(audited(live), "fail")}
    assert failures >= {("orphaned", dead_letters.path), ("missing", live.reader)}


def test_a_deleted_schema_or_member_is_reported(make):
    live = make("topic: {schema: {type: avro, file: change.avsc}}")
    delete(live, live.migration.schema.path)
    delete_account(live)
    reported = [
        finding
        for finding in audited(live).findings
        if finding.rule == "deleted-dependency" and finding.status != "pass"
    ]
    assert {(finding.resource, finding.member.startswith("deleted:")) for finding in reported} == {
        (live.topic, False),
        (live.topic, True),
        (live.reader, True),
    }
    assert all("--member=deleted:" in finding.fix for finding in reported if finding.member)


@pytest.mark.parametrize("disabled", [False, True])
def test_a_transform_warns_while_it_is_on(disabled):
    transforms = [{"javascript_udf": {"function_name": "keep"}, "disabled": disabled}]
    topic = pubsub.Topic(name="projects/acme/topics/orders", message_transforms=transforms)
    reader = pubsub.Subscription(
        name="projects/acme/subscriptions/reader", topic=topic.name, message_transforms=transforms
    )
    report = Report(judge(to_model.build([topic], [reader], {}, {}, {}, {})))
    assert len(found(report, "warn", "message-transform")) == (0 if disabled else 2)


def test_the_scope_can_be_a_label_or_nothing(make):
    live = make("labels: {carries: changes}")
    theirs = other(live, "subscription")
    live.patch(live.reader, ackDeadlineSeconds=10)

    def too_quick(*cdc):
        return {finding.resource for finding in found(audited(live, cdc=cdc), "fail", "ack-deadline")}

    assert [too_quick(), too_quick("label:carries=changes"), too_quick("none")] == [
        {live.reader, theirs},
        {live.reader},
        set(),
    ]


def test_readers_and_dead_letters_in_another_project_count(make):
    live, abroad = make(), make("subscriptions: {reader: {dead_letter: {}}}")
    lonely = other(live, "topic")
    assert rules(audited(live), "warn") == {"topic-without-subscription"}
    settings = live.sandbox.request("GET", f"pubsub/v1/{live.reader}") | {"topic": lonely}
    live.sandbox.request("PUT", f"pubsub/v1/projects/{abroad.project}/subscriptions/payroll", settings)
    dead_letters = abroad.migration.subscription("reader-dead-letter").topic.path
    live.patch(live.reader, deadLetterPolicy={"deadLetterTopic": dead_letters})
    live.grant("topic", dead_letters, PUBLISHER, streams.agent(live.cloud))
    live.grant("subscription", live.reader, "roles/pubsub.subscriber", streams.agent(live.cloud))
    report = audited(live)
    assert (report.exit_code, rules(report, "warn")) == (0, {"dead-letter-order"})


def test_what_cannot_be_read_is_unknown(make):
    live = make()
    assert rules(audited(live, live.operator()), "unknown") == {"missing"}
    assert rules(audited(live, live.operator("pubsub.viewer")), "unknown") == {
        "public-access",
        "project-wide-role",
        "backlog-age",
    }
