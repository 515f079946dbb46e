"""Real plans, each with exactly what must be found. make_plans.py remakes those that have a configuration."""

import re

import pytest

from pubsub_policies.rules import RULES
from tests.gate.support import plan_of
from tests.policies import make_plans
from tests.policies.support import PLANS, change_of, judged, outcome, plan
from tests.policies.test_dependencies import without_schema

pytestmark = pytest.mark.fast


def defaults(name):
    return [f"fail {rule} {name}" for rule in ("ordering", "exactly-once", "ack-deadline", "expiry")]


def fragile(*names):
    return [f"warn fragile-reference {name}" for name in names]


EXPECTED = {
    "abandoned": [],
    "account-readdressed": ["fail grant-loss k8-reader@demo-account-readdressed.iam.gserviceaccount.com"],
    "added-to-a-live-topic": [
        *fragile("users"),
        *(f"warn topic-without-subscription {name}" for name in ("orders", "users")),
    ],
    "bad-filter": ["fail backlog-loss bf-r", "fail invalid-setting bf-r"],
    "account-replaced": ["fail grant-loss orders-cdc@demo-account-replaced.iam.gserviceaccount.com"],
    "binding-drops-member": ["warn authoritative-iam orders", "warn access-removed orders"],
    "binding-fights-member": ["fail authoritative-iam orders-reader"],
    "bindings": ["warn authoritative-iam orders"],
    "counted": ["fail subscriber-needs-viewer shard-2-reader", *fragile("shard-0-reader", "shard-1-reader")],
    "created-before-destroyed": ["fail backlog-loss first"],
    "custom-role-and-agents": [],
    "dead-letter-in-dynamic-block": ["fail dead-letter-grants guarded", "warn dead-letter-order guarded"],
    "dead-letter-unwired": [
        "fail dead-letter-grants orders-reader",
        "fail dead-letter-reader orders-reader",
        "warn dead-letter-order orders-reader",
        "warn topic-without-subscription orders-dead",
    ],
    "dead-letters-by-key": [
        "warn dead-letter-order billing",
        "warn dead-letter-order search",
        *fragile("billing-dead", "search-dead"),
    ],
    "dead-letters-in-dynamic-blocks": [
        *(f"unknown dead-letter-grants {name}" for name in ("orders", "users")),
        *(f"fail ordering {name}{end}" for name in ("orders", "users") for end in ("", "-dead")),
    ],
    "dependencies": [*fragile("archive", "orders", "warehouse"), "warn message-transform archive"],
    "destroy": [
        "fail backlog-loss orders-reader",
        "fail topic-loss orders",
    ],
    "exactly-once-switched-on": [],
    "excess-roles": ["fail excess-role orders", "fail project-wide-role folders/42"],
    "exports": ["fail exactly-once-needs-pull bucket", "warn export-grant bucket", "warn export-grant table"],
    "filter-changed-grants-by-name": ["fail backlog-loss orders-reader", "fail grant-loss orders-reader"],
    "flattened-locals": [],
    "forgotten": [],
    "generated-names": fragile("google_pubsub_topic.orders", "google_pubsub_subscription.reader"),
    "imported": ["fail backlog-loss reader"],
    "late-identities": ["warn project-wide-role demo-late-identities"],
    "late-policy": ["fail publisher-needs-viewer orders", "warn authoritative-iam orders"],
    "list-entry-removed": ["fail backlog-loss audit", "fail backlog-loss billing", "fail backlog-loss search"],
    "moved": [],
    "name-from-another-project": [
        "fail wrong-project orders",
        "fail wrong-project reader",
        "warn topic-without-subscription orders",
    ],
    "names-and-paths": fragile("orders", "reader"),
    "namesake-in-another-project": [
        "fail publisher-needs-viewer orders",
        "warn topic-without-subscription orders",
        *fragile("orders"),
    ],
    "nested-modules": [],
    "no-pubsub": [],
    "null-flag-in-module": ["fail ordering search"],
    "one-viewer-missing": ["fail publisher-needs-viewer users"],
    "ordering-switched-on": ["fail backlog-loss orders-reader"],
    "project-roles-and-key": [
        "fail key-in-state google_service_account_key.cdc",
        "fail project-wide-role demo-project-11",
        "warn project-wide-role demo-project-11",
    ],
    "provider-defaults": defaults("orders-reader"),
    "public-binding-and-policy": [
        "fail public-access orders",
        "fail public-access other",
        "warn authoritative-iam orders",
        "warn authoritative-iam other",
        "warn topic-without-subscription other",
    ],
    "public-subscription": ["fail public-access orders-reader"],
    "publisher-alone": ["fail publisher-needs-viewer orders"],
    "push-with-exactly-once": ["fail exactly-once-needs-pull orders-reader"],
    "refused-values": [
        "fail expiry reader",
        "fail invalid-setting goog-orders",
        "fail invalid-setting reader",
        "fail schema-revision broken",
        "warn key-grant goog-orders",
    ],
    "regranted": ["fail grant-loss orders", "warn access-removed orders"],
    "renamed": ["fail backlog-loss reader"],
    "retention-shortened": ["fail backlog-loss shorter", "fail topic-loss orders"],
    "safe-create": [],
    "sensitive-values": [
        *defaults("google_pubsub_subscription.reader"),
        "fail subscriber-needs-viewer google_pubsub_subscription_iam_member.reader",
    ],
    "settings-known-late": ["unknown ack-deadline reader", "unknown ordering reader", "unknown public-access orders"],
    "short-dead-letter-topic": ["fail invalid-setting ds-r", "warn dead-letter-order ds-r"],
    "targeted": [],
    "viewers-as-advised": [*defaults("sub-0"), *defaults("sub-1"), "warn topic-without-subscription users"],
    "viewer-removed": [*defaults("legacy"), "fail subscriber-needs-viewer reader", "warn access-removed reader"],
    "weak-settings": [f"fail {rule} brief" for rule in ("exactly-once", "ack-deadline", "retention", "expiry")],
}


@pytest.mark.parametrize("name", EXPECTED)
def test_finds_exactly_the_faults(name):
    assert outcome(judged(name)) == set(EXPECTED[name])


def test_every_plan_and_configuration_has_an_expectation():
    assert {path.stem for path in PLANS.glob("*.json")} == set(EXPECTED) >= set(make_plans.names())


def copied_email(prefix="serviceAccount"):
    document = plan("safe-create")
    for entry in document["resource_changes"]:
        if entry["type"].endswith("iam_member"):
            entry["change"]["after"]["member"] = f"{prefix}:orders-cdc@acme-staging.iam.gserviceaccount.com"
    return document


def test_grants_to_the_wrong_identity():
    assert outcome(judged(copied_email())) == {"warn wrong-identity orders", "warn wrong-identity orders-reader"}
    assert "fail invalid-setting orders" in outcome(judged(copied_email("user")))


@pytest.mark.parametrize(
    ("address", "after", "refused"),
    [
        ("google_pubsub_subscription.warehouse", {"name": "archive"}, "archive"),
        (
            "google_pubsub_subscription.warehouse",
            {"bigquery_config": [{"table": "a.b.c", "use_topic_schema": True}]},
            "warehouse",
        ),
        (
            "google_pubsub_subscription.archive",
            {"cloud_storage_config": [{"bucket": "lake", "max_messages": 5}]},
            "archive",
        ),
        ("google_pubsub_subscription.archive", {"dead_letter_policy": [{"max_delivery_attempts": 3}]}, "archive"),
    ],
)
def test_more_that_google_refuses(address, after, refused):
    document = plan("dependencies")
    change_of(document, "google_pubsub_topic.orders")["after"]["schema_settings"] = []
    change_of(document, address)["after"].update(after)
    assert outcome(judged(document), ["fail"]) == {f"fail invalid-setting {refused}"}


@pytest.mark.parametrize(
    ("address", "setting", "value"),
    [
        ("subscription.warehouse", "bigquery_config", {"table": "projects/p/datasets/d/tables/t"}),
        ("subscription.warehouse", "bigquery_config", {"table": "d.t"}),
        (
            "subscription.warehouse",
            "bigquery_config",
            {"table": "p:d.t", "service_account_email": "user:a@b"},
        ),
        ("subscription.archive", "cloud_storage_config", {"bucket": "gs://lake"}),
        ("topic.orders", "message_storage_policy", {"allowed_persistence_regions": ["us-east1", "us-east1-b"]}),
    ],
)
def test_a_name_in_the_wrong_form_is_refused(address, setting, value):
    document = plan("dependencies")
    change_of(document, f"google_pubsub_{address}")["after"][setting] = [value]
    change_of(document, f"google_pubsub_{address}")["after_unknown"].pop(setting, None)
    assert [each.setting for each in judged(document) if each.rule == "invalid-setting"] == [setting]


@pytest.mark.parametrize("member", ["serviceAccount:orders-cdc", "serviceAccount:serviceAccount:a@example.com"])
def test_a_member_without_an_email_is_refused(member):
    document = plan("regranted")
    change_of(document, "google_pubsub_topic_iam_member.deleted_first")["after"]["member"] = member
    assert "fail invalid-setting orders" in outcome(judged(document))


def test_a_grant_that_is_deleted_after_it_is_made_again_is_lost():
    lost = {each.member.partition("@")[0]: each for each in judged("regranted") if each.status == "fail"}
    assert lost.keys() == {"group:bea", "group:data", "group:ops"}
    assert "for_each" in lost["group:bea"].fix
    assert 'to   = google_pubsub_topic_iam_member.rekeyed["new"]' in lost["group:data"].hcl
    assert "create_before_destroy" in lost["group:ops"].fix


def test_the_viewer_grant_to_add_is_only_for_the_instance_that_lacks_it():
    (finding,) = (each for each in judged("counted") if each.status == "fail")
    whole = finding.address.partition("[")[0]
    assert f"for key, item in {whole} : key => item if contains([2], key)" in finding.hcl


def test_a_grant_that_gains_a_condition_is_removed():
    document, address = plan("regranted"), "google_pubsub_topic_iam_member.deleted_first"
    change_of(document, address)["after"]["condition"] = [{"expression": "request.time < x"}]
    assert "warn access-removed orders" in outcome(each for each in judged(document) if each.address == address)


def test_every_rule_objects_to_some_plan_and_says_how_to_fix_it():
    """That each also lets the right plans through is in the exact results above."""
    every_fix = plan_of("every-fix")
    documents = *EXPECTED, *without_schema(), copied_email(), every_fix
    findings = [finding for document in documents for finding in judged(document)]
    assert {each.rule for each in findings if each.status in ("fail", "warn")} == {rule.name for rule in RULES}
    assert all(finding.fix for finding in findings if finding.status != "pass")


def test_advice_for_hand_written_terraform_names_no_command_that_needs_a_spec():
    assert not [rule.name for rule in RULES if re.search("provisioner (?!check)", rule.fix + rule.live_fix)]
    assert not [each for name in EXPECTED for each in judged(name) if "provisioner" in each.fix]


def test_each_value_that_google_refuses_is_named():
    refused = [each for each in judged("refused-values") if each.rule == "invalid-setting"]
    assert [each.setting for each in refused] == [
        *("name", "labels", "message_retention_duration", "kms_key_name", "schema_settings"),
        *(
            "ack_deadline_seconds",
            "push_config",
            "expiration_policy",
            "retry_policy",
            "role",
            "member",
            "role",
        ),
    ]
    assert "hush" not in repr(refused)


def test_an_ack_deadline_that_google_may_raise_only_warns():
    document = plan("dependencies")
    change_of(document, "google_pubsub_subscription.archive")["after"]["ack_deadline_seconds"] = 60
    assert "warn invalid-setting archive" in outcome(judged(document))


def test_a_sensitive_key_does_not_hide_the_names_in_its_project():
    document = plan("dependencies")
    change_of(document, "google_pubsub_topic.orders")["after_sensitive"]["kms_key_name"] = True
    assert "warn message-transform archive" in outcome(judged(document))


def test_a_replacement_that_comes_first_needs_a_new_name():
    document = plan("ordering-switched-on")
    change_of(document, "google_pubsub_subscription.reader")["actions"] = ["create", "delete"]
    assert "fail invalid-setting orders-reader" in outcome(judged(document))


def test_a_binding_fails_for_a_member_that_someone_else_added():
    document = plan("binding-drops-member")
    entry = next(each for each in document["resource_changes"] if each["type"].endswith("binding"))
    stored, refreshed = entry["change"]["after"], entry["change"]["before"]
    document["resource_drift"] = [entry | {"change": {"actions": ["update"], "before": stored, "after": refreshed}}]
    assert "fail authoritative-iam orders" in outcome(judged(document))


def loss(name, **options):
    return next(finding for finding in judged(name, **options) if finding.rule == "backlog-loss")


def test_a_replacement_names_its_field_and_both_ways_on():
    finding = loss("ordering-switched-on", for_spec=True)
    assert (finding.setting, finding.confirm) == ("enable_message_ordering", "orders-reader")
    assert "enable_message_ordering" in finding.message
    assert "provisioner replace" in finding.fix
    assert "--confirm orders-reader" in finding.fix


def test_a_rename_is_given_its_moved_block():
    expected = "moved {\n  from = google_pubsub_subscription.old\n  to   = google_pubsub_subscription.new\n}"
    assert loss("renamed").hcl == expected


def test_a_retention_that_is_not_known_may_be_a_loss():
    document = plan("retention-shortened")
    change_of(document, "google_pubsub_subscription.longer")["after_unknown"]["message_retention_duration"] = True
    assert "unknown backlog-loss longer" in outcome(judged(document))


def test_sensitive_values_are_in_no_finding():
    shown = repr(judged("sensitive-values"))
    assert "hush" not in shown
    assert "37" not in shown


def test_a_sensitive_name_is_confirmed_by_its_address():
    document = plan("ordering-switched-on")
    change_of(document, "google_pubsub_subscription.reader")["before_sensitive"]["name"] = True
    findings = judged(document)
    assert "orders-reader" not in repr(findings)
    assert "--confirm google_pubsub_subscription.reader" in next(f.fix for f in findings if f.status == "fail")
    assert not outcome(judged(document, confirmed=frozenset({"google_pubsub_subscription.reader"})), ["fail"])


def test_without_its_configuration_a_reference_is_unknown_and_never_a_pass():
    document = plan("dead-letter-unwired")
    del document["configuration"]
    assert {"unknown dead-letter-reader orders-reader"} <= outcome(judged(document))
    passed = {each.rule for each in judged(document) if each.status == "pass"}
    assert not passed & {"dead-letter-grants", "dead-letter-reader", "publisher-needs-viewer"}


def test_a_subscription_is_not_taken_for_the_reader_of_its_own_dead_letters():
    document = plan("dead-letters-by-key")
    blocks = {block["address"]: block for block in document["configuration"]["root_module"]["resources"]}
    written = blocks["google_pubsub_subscription.reader"]["expressions"]
    written["topic"] = written["dead_letter_policy"][0]["dead_letter_topic"] = {"references": ["local.all", "each.key"]}
    blocks["google_pubsub_subscription.dead"]["expressions"]["topic"] = {"references": ["local.other"]}
    assert {each.status for each in judged(document) if each.rule == "dead-letter-reader"} == {"unknown"}


def test_a_key_that_the_plan_does_not_spell_out_is_unknown():
    document = plan("flattened-locals")
    for number, entry in enumerate(document["resource_changes"]):
        if entry["type"].endswith("iam_member"):
            entry["index"] = f"grant{number}"
    assert {each.status for each in judged(document) if each.rule == "subscriber-needs-viewer"} == {"unknown"}


def test_deleting_a_binding_takes_the_role_from_member_resources_too():
    document = plan("binding-fights-member")
    change = change_of(document, "google_pubsub_subscription_iam_binding.viewers")
    before = change["after"] | {"subscription": "projects/demo-binding-fights-member/subscriptions/orders-reader"}
    change.update(actions=["delete"], before=before, after=None, after_unknown={})
    finding = next(each for each in judged(document) if each.rule == "authoritative-iam")
    assert (finding.status, "loader@" in finding.message) == ("fail", True)
