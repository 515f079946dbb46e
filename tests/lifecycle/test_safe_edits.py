"""Which edits need --confirm, and how a plan is worded."""

import pytest

from provisioner.engine import changes as planned
from provisioner.engine.changes import Change
from provisioner.lifecycle import edits, plan_text
from tests import streams

pytestmark = pytest.mark.fast

TOPIC, SUBSCRIPTION = planned.TOPIC, planned.SUBSCRIPTION
PUSH = {"push_config": [{"push_endpoint": "https://a.example/?token=secret", "oidc_token": [{"audience": "a"}]}]}
TABLE = {"bigquery_config": [{"table": "p.d.t", "drop_unknown_fields": False}]}
BINARY = {"schema_settings": [{"schema": "projects/p/schemas/s", "encoding": "BINARY"}]}


def update(kind, before, after, unknown=None, name="x"):
    same = {"id": f"projects/p/things/{name}", "name": name}
    return Change(name, "", kind, "update", same | before, same | after, unknown or {})


@pytest.fixture
def migration(tmp_path):
    return streams.write(tmp_path, "subscriptions: {reader: {consumers: []}}")


@pytest.mark.parametrize(
    ("change", "says"),
    [
        (update(SUBSCRIPTION, {}, TABLE), 'sent to "p.d.t"'),
        (update(SUBSCRIPTION, {}, PUSH), 'sent to "https://a.example/'),
        (update(SUBSCRIPTION, TABLE, {"bigquery_config": []}), "left for a consumer to pull"),
        (update(SUBSCRIPTION, TABLE, {"bigquery_config": [{"table": "p.d.u"}]}), 'sent to "p.d.u"'),
        (update(SUBSCRIPTION, TABLE, {"bigquery_config": [{"table": "p.d.t", "drop_unknown_fields": True}]}), "form"),
        (update(SUBSCRIPTION, {}, {"next_years_setting": 1}), "not known to be safe"),
        (update(TOPIC, BINARY, {"schema_settings": []}), "unable to decode"),
        (
            update(
                TOPIC, BINARY, {"schema_settings": [{"encoding": "BINARY"}]}, {"schema_settings": [{"schema": True}]}
            ),
            "known after the apply",
        ),
        (Change("s", "", planned.SCHEMA, "delete", {"id": "projects/p/schemas/s"}, {}), "impossible to decode"),
        (Change("n", "", "google_new_thing", "delete", {"id": "n"}, {}), "not known to be safe"),
        (
            Change(
                "g",
                "",
                f"{SUBSCRIPTION}_iam_member",
                "delete",
                {"subscription": "orders-reader", "role": "roles/pubsub.subscriber"},
                {},
            ),
            "last consumer",
        ),
    ],
)
def test_an_edit_that_is_not_listed_as_safe_is_a_loss_and_says_why(migration, change, says):
    (finding,) = edits.unsafe(migration, [change], repair=False)
    assert (finding.status, finding.confirm) == ("fail", finding.resource)
    assert says in finding.message and "secret" not in finding.message


@pytest.mark.parametrize(
    "change",
    [
        update(SUBSCRIPTION, {"ack_deadline_seconds": 60, "filter": None}, {"ack_deadline_seconds": 90, "filter": ""}),
        update(SUBSCRIPTION, {}, {"retry_policy": [{"minimum_backoff": "1s"}], "labels": {"team": "data"}}),
        update(SUBSCRIPTION, PUSH, {"push_config": [{**PUSH["push_config"][0], "oidc_token": [{"audience": "b"}]}]}),
        update(TOPIC, {"kms_key_name": "a", "effective_labels": {"a": "1"}}, {"kms_key_name": "b"}),
        update(planned.ALERT, {"enabled": False}, {"enabled": True}),
    ],
)
def test_a_listed_edit_needs_nothing(migration, change):
    assert not list(edits.unsafe(migration, [change], repair=False))


def test_undoing_a_known_change_by_hand_needs_nothing_but_an_unknown_one_does(migration):
    assert not list(edits.unsafe(migration, [update(SUBSCRIPTION, PUSH, {})], repair=True))
    assert list(edits.unsafe(migration, [update(SUBSCRIPTION, {"next_years_setting": 1}, {})], repair=True))


def test_only_a_change_that_keeps_more_counts_as_safer():
    day, week = {"message_retention_duration": "86400s"}, {"message_retention_duration": "604800s"}
    assert edits.only_safer([update(SUBSCRIPTION, day, week), update(planned.ALERT, {}, {"enabled": True})])
    assert not edits.only_safer([update(SUBSCRIPTION, week, day)])
    assert not edits.only_safer([update(SUBSCRIPTION, day, week), Change("t", "", TOPIC, "create", {}, {"name": "t"})])


def test_an_update_that_only_marks_a_value_as_sensitive_is_no_change():
    change = {"actions": ["update"], "before": PUSH, "after": PUSH, "after_unknown": {}}
    entry = {"address": "x", "name": "default", "mode": "managed", "type": SUBSCRIPTION, "change": change}
    assert planned.changes_in({"resource_changes": [entry]}) == []


def test_one_edit_of_a_thousand_subscriptions_is_one_line(migration):
    before, after = {"message_retention_duration": "86400s"}, {"message_retention_duration": "604800s"}
    changes = [update(SUBSCRIPTION, before, after, name=f"s{number}") for number in range(1000)]
    assert plan_text.lines(migration, changes) == [
        "~ 1,000 subscriptions (s0, s1 and 998 more): message_retention_duration 1d -> 7d"
    ]


def test_a_new_label_is_named_alone():
    change = update(SUBSCRIPTION, {"labels": {"migration": "a"}}, {"labels": {"migration": "a", "team": "data"}})
    assert [plan_text.edit_text(edit) for edit in change.edits] == ["label team=data is added"]
