"""The keys with which a spec describes what exists, what is someone else's, and when to alert."""

import re

import pytest

from provisioner import handover
from provisioner.engine import alerts, render
from provisioner.errors import BadInput

pytestmark = pytest.mark.fast

THEIRS = "projects/acme-shop/topics/shop"


def conditions(migration):
    return {f"{alert.kind}/{alert.subject}": alert.threshold for alert in alerts.policies(migration)}


def test_someone_elses_topics_are_read_and_never_rendered(load):
    migration = load(f"connector: debezium\ntables: [a.x]\ntopic: {{existing: {THEIRS}}}\nalerts: {{}}")
    assert [subscription.topic.path for subscription in migration.subscriptions] == [f"{THEIRS}.a.x"]
    assert migration.all_topics == migration.publishers == ()
    main = render.files(migration, None)["main.tf"]
    assert "google_pubsub_topic" not in main and "./modules/topic" not in main
    assert not [name for name in conditions(migration) if "orders-reader" not in name]


def test_a_name_with_placeholders_is_filled_for_each_table(load):
    migration = load('tables: [a.x, b.y]\nsubscriptions: {lake: {name: "{schema}-{table}-to-lake", dead_letter: {}}}')
    names = [subscription.name for subscription in migration.all_subscriptions]
    assert names == ["a-x-to-lake", "b-y-to-lake", "orders-lake-dead-letter"]


@pytest.mark.parametrize(("count", "matches_a_stranger"), [(3, False), (300, True)])
def test_alerts_watch_every_name_that_a_template_makes(load, count, matches_a_stranger):
    tables = ", ".join(f"a.t{number}" for number in range(count))
    migration = load(f'tables: [{tables}]\nsubscriptions: {{lake: {{name: "{{table}}.lake"}}}}\nalerts: {{}}')
    text = conditions(migration)["oldest-unacked/{table}.lake"]["filter"]
    pattern = re.search(r'full_match\("(.*)"\)', text)[1]
    assert len(text) <= 2048 and all(re.fullmatch(pattern, wanted.name) for wanted in migration.subscriptions)
    assert not re.fullmatch(pattern, "t1-lake")
    assert bool(re.fullmatch(pattern, "stranger.lake")) == matches_a_stranger


def test_dataflow_gets_googles_advice_unless_the_spec_says_otherwise(load):
    migration = load("subscriptions: {beam: {read_by: dataflow}, sorted: {read_by: dataflow, ordering: true}}")
    beam, ordered = migration.subscriptions
    assert (beam.ordering, beam.exactly_once, ordered.ordering) == (False, False, True)
    assert migration.labels_of(beam) == {"migration": "orders", "read-by": "dataflow"}


def test_thresholds_can_be_changed_or_turned_off(load):
    migration = load("""\
connector: debezium
alerts: {publish_errors: off, connector_silent: 1h}
subscriptions:
  nightly: {retention: 7d, alerts: {backlog_growth: off, oldest_unacked: 30h, expired_acks: 2.5%}}
""")
    found = {name: (each["thresholdValue"], each["duration"]) for name, each in conditions(migration).items()}
    assert found == {
        "oldest-unacked/orders-nightly": (108000, "0s"),
        "expired-acks/orders-nightly": (0.025, "900s"),
        "connector-silent/orders-metadata": (1, "3600s"),
    }
    assert migration.silence_limit == 3600


def test_status_and_the_alert_agree_on_when_a_connector_is_silent(load):
    migration = load("connector: debezium\nalerts: {}")
    assert conditions(migration)["connector-silent/orders-metadata"]["duration"] == f"{migration.silence_limit}s"
    assert load("connector: debezium\nalerts: {connector_silent: off}").silence_limit is None


def test_a_rendered_root_keeps_its_state_under_the_prefix_and_acts_as_the_deployer(load):
    deployer = "deployer@acme-ops.iam.gserviceaccount.com"
    migration = load(f"state: {{bucket: acme-tfstate, prefix: /teams/data/}}\ndeployer: {deployer}")
    main = handover.own_root(migration)["main.tf"]
    assert '"teams/data/gcp/orders/acme-prod"' in main and main.count(deployer) == 2


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("topic: {existing: shop}", "projects/PROJECT/topics/ID"),
        (f"topic: {{existing: {THEIRS}, retention: 1d}}", "topic.retention: with topic.existing"),
        (f"topic: {{existing: {THEIRS}}}\npublishers: user:a@example.com", "publishers: with topic.existing"),
        ("subscriptions: {a: {dead_letter: {topic: orders}}}", "delivered again"),
        ("subscriptions: {a: {dead_letter: {}}, b: {dead_letter: {topic: orders-a-dead-letter}}}", "another purpose"),
        ("subscriptions: {a: {name: '{table}-x'}}", "needs a topic for each table"),
        ("tables: [a.x]\nsubscriptions: {a: {name: '{tabel}-x'}}", "stands for nothing"),
        ("tables: [a.x, b.x]\nsubscriptions: {a: {name: '{table}-lake'}}", "a.x and b.x would both get"),
        ("tables: [a.1st]\nsubscriptions: {a: {name: '{table}-lake'}}", '"1st-lake" is not a Pub/Sub name'),
        ("subscriptions: {a: {read_by: dataflow, cloud_storage: {bucket: lake}}}", "Dataflow pulls"),
        ("subscriptions: {a: {labels: {provisioner-x: y}}}", "set by this program"),
        ("subscriptions: {a: {alerts: {oldest_unacked: 1d}}}", "too late"),
        ("subscriptions: {a: {alerts: {expired_acks: 5}}}", "such as 5%, or off"),
        ("subscriptions: {a: {alerts: {dead_letters: 5}}}", "no `dead_letter`"),
        ("alerts: {connector_silent: 630s}", "whole number of minutes"),
        ("state: {prefix: ../up}", "not a folder in a bucket"),
        ("source: postgresql://me:SECRET@db/shop", "connector: debezium"),
    ],
)
def test_a_key_that_cannot_work_is_refused_once(load, text, said):
    with pytest.raises(BadInput, match=rf"{re.escape(said)}.*\n1 problem") as refused:
        load(text)
    assert "SECRET" not in str(refused.value)
