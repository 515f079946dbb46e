"""A topic for each table."""

from collections import Counter

from provisioner.report import render
from tests.verify.breakages import SUBSCRIBER
from tests.verify.conftest import found


def with_tables(count):
    tables = ", ".join(f"public.t{number}" for number in range(count))
    return f"connector: debezium\ntables: [{tables}]\nsubscriptions: {{reader: {{}}, audit: {{dead_letter: {{}}}}}}"


def test_each_resource_costs_two_calls_a_topic_three_and_one_probe_serves_all(make):
    def calls(count):
        live = make(with_tables(count))
        before = len(live.methods())
        assert live.verify(probe=True).exit_code == 0
        return Counter(method for method in live.methods()[before:] if method not in ("Pull", "Acknowledge"))

    added = 3 * (6 - 2)
    assert calls(6) - calls(2) == {"GetIamPolicy": added, "TestIamPermissions": added, "ListTopicSubscriptions": 6 - 2}


def test_a_fault_in_every_table_fits_one_screen_and_one_in_a_single_table_is_named(make):
    live = make(with_tables(12))
    readers = live.migration.subscriptions_for("reader")
    for reader in readers:
        live.patch(reader.path, ackDeadlineSeconds=10)
    live.revoke("subscription", readers[3].path, SUBSCRIBER)
    report = live.verify(probe=True)
    assert len(found(report, "fail", "drift")) == 12
    shown = render(report, "text")
    assert readers[3].name in shown
    assert len(shown.splitlines()) <= 24, shown
