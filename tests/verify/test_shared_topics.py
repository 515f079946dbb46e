"""Streams that use someone else's topic, or let others use theirs."""

from provisioner.verify import Verifier
from provisioner.verify.probe import delivery
from tests.verify.breakages import ADMIN, PUBLISHER, SUBSCRIBER, delete, other
from tests.verify.conftest import found, rules

DANA = "user:dana@example.com"
OPERATOR_ROLES = ("pubsub.admin", "iam.serviceAccountAdmin", "browser", "monitoring.viewer", "logging.viewer")


def preflight_failures(live, cloud=None, applying=True):
    findings = Verifier().preflight(cloud or live.cloud, live.migration, applying)
    return [finding for finding in findings if finding.status != "pass"]


def test_both_sides_of_a_shared_topic_pass_and_say_what_they_covered(make):
    owner = make(f"topic: {{subscribers: [{DANA}]}}")
    guest = make(f"topic: {{existing: {owner.topic}}}\nimpersonators: [{DANA}]", name="analytics")
    # The guest's operator holds no role in the owner's project.
    owner.revoke("topic", owner.topic, "roles/pubsub.viewer", DANA)
    guests_report = guest.verify(cloud=guest.operator("owner"), probe=True)
    owner.grant("topic", owner.topic, "roles/pubsub.viewer", DANA)
    owners_report = owner.verify()
    assert {finding.status for finding in guests_report.findings + owners_report.findings} == {"pass"}
    assert f"someone else's in project {owner.project}" in guests_report.closing[-1]
    assert f"attached subscriptions from {guest.project}" in owners_report.closing[2]

    owner.revoke("topic", owner.topic, SUBSCRIBER, DANA)
    assert [finding.member for finding in found(owner.verify(), "fail")] == [DANA]
    delete(owner, owner.topic)
    assert {("missing", owner.topic), ("orphaned", guest.reader)} <= {
        (finding.rule, finding.resource) for finding in found(guest.verify(), "fail")
    }


def test_the_preflight_stops_a_subscriber_who_is_not_let_in_or_whose_topic_is_missing(make):
    owner = make()
    guest = make(f"topic: {{existing: {owner.topic}}}\nimpersonators: [{DANA}]", name="analytics", built=False)
    operator = guest.operator(*OPERATOR_ROLES)
    (failure,) = preflight_failures(guest, operator)
    assert (failure.resource, f"list {DANA} in topic.subscribers" in failure.fix) == (owner.topic, True)
    owner.grant("topic", owner.topic, SUBSCRIBER, DANA)
    assert preflight_failures(guest, operator) == []

    delete(owner, owner.topic)
    for applying in (False, True):
        (failure,) = preflight_failures(guest, applying=applying)
        assert (failure.status, "does not exist" in failure.message) == ("fail", True)


def test_an_existing_dead_letter_topic_needs_a_subscription_and_the_agents_grant(make):
    host = make(built=False)
    keeper = other(host, "subscription")
    parking = f"projects/{host.project}/topics/payroll"
    text = f"impersonators: [{DANA}]\nsubscriptions: {{reader: {{dead_letter: {{topic: {parking}}}}}}}"
    live = make(text)
    report = live.verify()
    assert (report.exit_code, rules(report, "warn")) == (0, {"dead-letter-order"})

    operator = live.operator(*OPERATOR_ROLES)
    (failure,) = preflight_failures(live, operator)
    assert (failure.resource, failure.fix) == (parking, f"Get {ADMIN} on this topic.")

    delete(live, keeper)
    (failure,) = found(live.verify(), "fail")
    assert (failure.rule, "provision" in failure.fix) == ("dead-letter-reader", False)
    delete(live, parking)
    assert ("missing", parking) in {(finding.rule, finding.resource) for finding in found(live.verify(), "fail")}
    assert [finding.resource for finding in preflight_failures(live)] == [parking]


def test_another_publishers_grant_is_checked_and_is_no_excess_of_its_own_migration(make):
    first = make()
    second = make(f"publishers: [{first.member}]", name="second", project=first.project)
    assert {finding.status for live in (first, second) for finding in live.verify().findings} == {"pass"}
    # Without that spec nearby, the grant can be neither confirmed nor condemned.
    second.migration.path.unlink()
    assert (first.verify().exit_code, rules(first.verify(), "warn")) == (0, {"excess-permission"})
    second.revoke("topic", second.topic, PUBLISHER, first.member)
    assert [finding.member for finding in found(second.verify(), "fail")] == [first.member]


def test_a_subscription_that_dataflow_reads_passes_without_a_waiver(make, monkeypatch):
    monkeypatch.setattr(delivery, "QUIET_SECONDS", 0.2)
    report = make("subscriptions: {beam: {read_by: dataflow}}").verify(probe=True)
    assert {finding.status for finding in report.findings} == {"pass"}
    assert "in order" not in report.closing[3]
    assert "Dataflow" in report.closing[3]
