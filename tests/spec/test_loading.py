import json
import random
import re

import jsonschema
import pytest
import yaml

from provisioner import spec
from provisioner.errors import BadInput, Refused
from provisioner.spec.advice import advice
from provisioner.spec.reference import json_schema
from tests.spec.conftest import HEAD
from tests.support import ROOT

pytestmark = pytest.mark.fast


def test_two_lines_give_the_safe_defaults(load):
    migration = load()
    (reader,) = migration.subscriptions
    assert (migration.target, migration.topics[0].name, reader.name) == ("gcp", "orders", "orders-reader")
    assert (reader.ack_deadline, reader.retention, reader.ordering, reader.exactly_once) == (60, 86400, True, True)
    assert reader.consumers == ("serviceAccount:orders-cdc@acme-prod.iam.gserviceaccount.com",)
    assert migration.labels == {"migration": "orders"}


def test_exactly_once_is_the_default_only_for_pull(load):
    migration = load("subscriptions: {a: , b: {push: {endpoint: 'https://example.com/'}}}")
    assert [(subscription.delivery, subscription.exactly_once) for subscription in migration.subscriptions] == [
        ("pull", True),
        ("push", False),
    ]


def test_every_problem_is_reported_at_once_with_its_line(load):
    text = """\
labels: {Team: data}
topic: {storage_regions: [us-east1]}
subscriptions:
  a:
    ack_deadline: 600
    retention_day: 3d
    exactly_once: true
    push: {endpoint: "https://example.com/"}
  a: {}
"""
    with pytest.raises(BadInput) as raised:
        load(text)
    *problems, count = str(raised.value).splitlines()
    assert [int(line.split(":")[1]) for line in problems] == [3, 4, 7, 8, 9, 11]
    assert count == "6 problems. Nothing was changed."
    assert "us-east1 does not include region us-central1" in problems[1]
    assert 'Did you mean "retention"?' in problems[3]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("subscriptions: {a: {ack_deadline: 601s}}", "outside 10s to 600s. Use 600s"),
        ("subscriptions: {a: {retention: 32d}}", "outside 600s to 31d"),
        ("subscriptions: {a: {filter: 'a = 1'}}", "attributes only"),
        ("subscriptions: {a: {consumers: [allUsers]}}", "everyone on the internet"),
        ("subscriptions: {a: {consumers: [a@example.com]}}", "user:a@example.com"),
        ("subscriptions: {a: {dead_letter: {max_attempts: 101}}}", "100 or less"),
        ("subscriptions: {a: {dead_letter: }}", "write {} for the defaults"),
        ("subscriptions: {a: {dead_letter: {}}, a-dead-letter: {name: other}}", "dead-letter reader"),
        ("subscriptions: {a: {retry: {min_backoff: 9m, max_backoff: 1m}}}", "over max_backoff"),
        ("subscriptions: {a: {push: {endpoint: 'http://example.com'}}}", "https://"),
        ("subscriptions: {a: {bigquery: {table: orders}}}", "PROJECT.DATASET.TABLE"),
        ("subscriptions: {a: {bigquery: {table: acme-prod.a.b}, cloud_storage: {bucket: abc}}}", "one way"),
        ("subscriptions: {a: {name: same}, b: {name: same}}", "used twice"),
        ("subscriptions: {}", "it is empty"),
        ("subscriptions: [a, b]", "keys and values are needed"),
        ("topic: {name: google-orders}", "not a Pub/Sub name"),
        ("topic: {name: projects/p/topics/orders}", "Give only the id"),
        ("topic: {schema: {type: json, file: x}}", "an encoding, not a type"),
        ("topic: {schema: {type: avro, file: absent.avsc}}", "No such file"),
        ("topic: {schema: {type: avro, file: orders.yaml}}", "not an Avro schema"),
        ("topic: {enforce_in_transit: true}", "storage_regions: us-central1"),
        ("topic: {storage_regions: [us-central1, eu-west1]}", "not a Google Cloud region"),
        ("workload: {readers: {raeder: {location: internet}}}", 'no subscription "raeder"'),
        ("labels: {provisioner-gap: x}", "set by this program"),
        ("events: flat", "connector: debezium"),
        ("connector: blunox\nevents: flat", "no such setting"),
        ("subscriptions: {a: {push: {endpoint: 'https://example.com', write_metadata: true}}}", "unwrap: true"),
        ("subscriptions: {a: {bigquery: {table: acme-prod.a.b, drop_unknown_fields: true}}}", "columns: table_schema"),
        ("subscriptions: {a: {ack_deadline: 2m, cloud_storage: {bucket: abc, max_duration: 3m}}}", "stays open"),
        ("subscriptions: {a: {cloud_storage: {bucket: abc, max_bytes: 11 GiB}}}", "1 kB to 10 GiB"),
        ("subscriptions: {a: {cloud_storage: {bucket: abc, suffix: a/}}}", "Remove the /"),
        ('subscriptions: {a: {cloud_storage: {bucket: abc, prefix: "a\\n"}}}', "line break"),
        ('service_account: "a\\e[2J\\nb"', r'"a\x1b[2J\nb" is not'),
        ("subscriptions: {a: {cloud_storage: {bucket: abc, format: text, write_metadata: true}}}", "format: avro"),
        ("subscriptions: {a: {cloud_storage: {bucket: abc, use_topic_schema: true}}}", "needs topic.schema"),
        ("subscriptions: {a: {filter: 'attributes.city = \"Lie\u0300ge\"'}}", "Type them as one"),
        ("service_account: abc", "6 to 30"),
        ("connector: wirekite\nsubscriptions: {a: {filter: 'attributes:a'}}", "would drop every change"),
        ("connector: wirekite\nsubscriptions: {a: {ordering: false}}", "ordering and exactly_once"),
        (
            f"connector: wirekite\ntopic: {{schema: {{type: avro, file: '{ROOT}/migrations/order.avsc'}}}}",
            "would reject",
        ),
        ("waivers: [{rule: backlog-loss, resource: a, reason: b}]", "no waiver covers"),
        ("waivers: [{rule: odering, resource: a, reason: b}]", "The nearest is ordering"),
        ("waivers: [{rule: ordering, resource: a, reason: ' '}]", "needs a reason"),
        ("labels:\n\ta: b", "Indent with spaces"),
        ("# a\xa0note\nlabels:\n\ta: b", "Indent with spaces"),
        ("target:\xa0gcp\nlabels: {}", "no-break spaces"),
        ("subscriptions: {a: {bigquery: {table: acme-prod.a.{table}}}}", "Put quotes around"),
        ("---\nproject: other", "second YAML document"),
        ("labels: " + "[" * 100_000, "nested more than 20"),
        (
            "a: &a [x,x]\n"
            + "".join(f"{'a' * (n + 1)}: &{'a' * (n + 1)} [*{'a' * n}, *{'a' * n}]\n" for n in range(1, 40)),
            "aliases",
        ),
        ("#" * 1_000_000, "over the limit"),
    ],
    ids=lambda value: value[:40],
)
def test_a_bad_spec_is_told_what_to_fix(load, text, said):
    with pytest.raises(BadInput, match=re.escape(said)):
        load(text)


@pytest.mark.parametrize(
    "push",
    [
        "{endpoint: 'http://example.com/?token=SECRET'}",
        "https://example.com/?token=SECRET",
        "{endpoint: 'example.com/?token=SECRET'}",
    ],
)
def test_a_faulty_push_endpoint_is_not_repeated(load, push):
    with pytest.raises(BadInput) as raised:
        load(f"subscriptions:\n  a:\n    push: {push}")
    assert "SECRET" not in str(raised.value)


@pytest.mark.parametrize(
    ("own", "export", "deadline", "duration"),
    [
        ("", "", 300, 300),
        ("", "max_duration: 8m", 480, 480),
        ("ack_deadline: 60s,", "", 60, 60),
        ("ack_deadline: 10m,", "", 600, 300),
    ],
)
def test_a_file_is_closed_within_the_ack_deadline(load, own, export, deadline, duration):
    (subscription,) = load(f"subscriptions: {{a: {{{own} cloud_storage: {{bucket: abc, {export} }} }} }}").subscriptions
    assert (subscription.ack_deadline, subscription.cloud_storage.max_duration) == (deadline, duration)


def test_a_datetime_format_is_held_to_googles_rule(load):
    text = "subscriptions: {a: {cloud_storage: {bucket: abc, datetime_format: '%s'}}}"
    for good in ("YYYY-MM-DD/hh_mm_ssZ", "YYYY-MM-DDThh_mm_ss-", "YYMMDDThh:mm:ss+00:00"):
        load(text % good)
    for bad in ("YYYY-MM-DD", "YY-YYYYMMDDhhmmss", "YYMMMDDhhmmss", "YYMMDDhhmmssZ+00:00", "dt=YYMMDDhhmmss"):
        with pytest.raises(BadInput, match="hh, mm and ss once"):
            load(text % bad)


def test_a_waiver_may_name_its_rule_as_checkov_does(load):
    (waiver,) = load("waivers: [{rule: CKV_CDC_2, resource: orders-*, reason: idempotent, until: 2030-01-31}]").waivers
    assert (waiver.rule, waiver.until.year) == ("exactly-once", 2030)


def test_a_spec_as_editors_save_it_gives_the_same_result(load):
    text = "labels: {version: 010, live: no}\nimpersonators: ['user:a@example.com']\n"
    clean = load(text)
    assert clean.spec.labels == {"version": "010", "live": "no"}
    assert load(text, head="\ufeff---\n" + HEAD) == clean
    assert load(text.replace("\n", "\r\n"), encoding="utf-16") == clean
    assert load("labels: {version: 010, live: no}\nimpersonators: User:A@example.com\ntopic:\ntarget: GCP\n") == clean


def test_an_accent_that_is_typed_apart_is_joined_as_terraform_joins_it(load, tmp_path):
    def loaded(letter):
        (tmp_path / "a.avsc").write_text(f'{{"type": "string", "doc": "{letter}"}}', encoding="utf-8")
        text = """\
description: é
topic: {schema: {type: avro, file: ../a.avsc}}
subscriptions:
  a: {push: {endpoint: "https://example.com/é", audience: é}}
  b: {cloud_storage: {bucket: abc, prefix: é, suffix: é}}
"""
        return load(text.replace("é", letter)), load(f"tables: a.{letter}")

    assert loaded("e\u0301") == loaded("é")


def test_anchors_share_settings(load):
    migration = load("subscriptions:\n  a: &slow {ack_deadline: 5m}\n  b: {<<: *slow, retention: 2d}\n")
    assert [(subscription.ack_deadline, subscription.retention) for subscription in migration.subscriptions] == [
        (300, 86400),
        (300, 172800),
    ]


def test_account_ids_are_valid_and_distinct(load):
    names = ["a" * 30 + "-one", "a" * 30 + "-two", "orders_eu", "orders-eu", "Orders.EU", "a" * 22 + "-" * 9 + "b"]
    ids = [load(name=name).account.email.partition("@")[0] for name in names]
    assert len(set(ids)) == len(names)
    assert all(re.fullmatch(r"[a-z][a-z0-9-]{4,28}[a-z0-9]", account_id) for account_id in ids)
    # A released id must never change: that would replace the account.
    assert ids[0] == "aaaaaaaaaaaaaaaaaaaaaaa-4fa913"


def test_a_damaged_spec_never_crashes(load):
    rng = random.Random(1)
    examples = [path.read_text() for path in sorted((ROOT / "migrations").glob("*.yaml"))]
    examples = [text for text in examples if "schema:" not in text and "csv" not in text]
    junk = ["[]", "{}", "~", "[[a]]", "{a: [b]}", "*x", "-1", '""', '"\\0"', "é", "1e999", "- a", ":"]
    refused = 0
    for _ in range(400):
        parts = re.split(r"([\w./@-]+)", rng.choice(examples).partition("\n")[2])
        for _ in range(rng.randint(1, 3)):
            parts[rng.randrange(len(parts))] = rng.choice(junk)
        try:
            load("".join(parts), head="")
        except BadInput as error:
            assert "orders.yaml:" in str(error)
            refused += 1
    assert refused > 200


@pytest.mark.parametrize(
    "shared", ["topic: {name: shared}", "subscriptions: {a: {name: shared}}", "service_account: shared-account"]
)
def test_two_specs_cannot_claim_one_thing(load, shared):
    load(shared, "one"), load(shared, "two")
    with pytest.raises(BadInput, match=r"one\.yaml and .*two\.yaml both claim .*shared"):
        spec.load_each([], every=True).all_or_none()


def test_specs_may_share_an_account_that_neither_creates(load):
    text = "service_account: shared@acme-prod.iam.gserviceaccount.com"
    load(text, "one"), load(text, "two")
    assert [migration.name for migration in spec.load_each(["one", "two", "migrations/one.yaml"]).migrations] == [
        "one",
        "two",
    ]


def test_only_a_gcp_spec_that_tells_nobody_is_warned(load):
    texts = ["", "alerts: {}", "alerts: {channels: projects/acme-prod/notificationChannels/1}", "target: sandbox"]
    assert [len(advice(load(text))) for text in texts] == [1, 1, 0, 0]


def test_the_json_schema_accepts_the_examples_and_refuses_a_typo():
    validator = jsonschema.Draft202012Validator(json.loads(json_schema()))
    for path in (ROOT / "migrations").glob("*.yaml"):
        validator.validate(yaml.safe_load(path.read_text()))
    assert not validator.is_valid(yaml.safe_load(HEAD + "subscriptions: {a: {retension: 1d}}"))


def test_terraform_is_never_run_on_what_was_handed_over(load):
    load("handed_over: true", "theirs"), load("", "ours")
    assert [migration.name for migration in spec.load_each([], every=True, managed=True).migrations] == ["ours"]
    with pytest.raises(Refused, match="another Terraform manages"):
        spec.load_each(["theirs"], managed=True)


def test_a_subscription_that_nobody_may_read_is_warned_of(load):
    (warning,) = advice(load("target: sandbox\nsubscriptions: {a: , b: {consumers: []}}"))
    assert (warning.rule, warning.resource) == ("no-consumer", "projects/acme-prod/subscriptions/orders-b")


@pytest.mark.parametrize(
    "text",
    [
        "connector: debezium\nsubscriptions: {a: {filter: 'attributes:tenant'}}",
        "subscriptions: {a: {ack_deadline: 30s, cloud_storage: {bucket: abc, prefix: '{table}'}}}",
        "workload: {readers: {gone: {location: internet}}}",
        f"labels: {{provisioner-note: a, {', '.join(f'key{n}: a' for n in range(62))}}}",
        "topic: {storage_regions: [us-central1, antarctica-south1]}",
    ],
    ids=range(5),
)
def test_a_stream_that_cannot_be_built_can_still_be_looked_at(load, text):
    with pytest.raises(BadInput):
        load(text)
    assert spec.load("orders", strict=False).subscriptions


def test_a_region_that_we_cannot_place_stops_only_building(load):
    with pytest.raises(BadInput, match=r":2: region: .* is not a Google Cloud region.*\n1 problem"):
        load(head="project: acme-prod\nregion: antarctica-south1\n")
    assert spec.load("orders", strict=False).region == "antarctica-south1"
