"""What stands next to a stream: grants on other services, senders, Dataflow, and values that are empty or unknown."""

import random

import pytest

from pubsub_policies.judge import judge
from pubsub_policies.model import Estate, Grant, Subscription, Topic
from pubsub_policies.roles import KNOWN_ROLES, role_meant_by
from tests.gate.support import plan_of
from tests.policies.support import change_of, judged, outcome, plan
from tests.policies.test_dependencies import applied, changed, failures

pytestmark = pytest.mark.fast

INVOKER = "google_cloud_run_v2_service_iam_member.push"
KEY_GRANT = "google_kms_crypto_key_iam_member.agent"
BUCKET_GRANT = 'google_storage_bucket_iam_member.archiver["objectCreator"]'


def neighbours():
    return plan_of("neighbours")


def with_deleted_copy(document, address, **before):
    """The plan in which the resource exists, and a second block for the same grant is deleted."""
    (entry,) = [entry for entry in document["resource_changes"] if entry["address"] == address]
    values = entry["change"]["after"]
    entry["change"] = {"actions": ["no-op"], "before": values, "after": values}
    deletion = {"actions": ["delete"], "before": values | before, "after": None}
    names = {"address": f"{entry['type']}.copy", "name": "copy", "index": None}
    document["resource_changes"].append(entry | names | {"change": deletion})
    return document


@pytest.mark.parametrize(
    ("document", "address"),
    [
        (applied, KEY_GRANT),
        (applied, BUCKET_GRANT),
        (applied, "google_bigquery_dataset_iam_member.agent"),
        (neighbours, INVOKER),
        (neighbours, 'google_project_iam_member.dead_letters["roles/pubsub.publisher"]'),
    ],
)
def test_deleting_one_of_two_equal_grants_fails_on_any_resource(document, address):
    (finding,) = [each for each in judged(with_deleted_copy(document(), address)) if each.rule == "grant-loss"]
    assert (finding.status, finding.hcl.startswith("removed {")) == ("fail", True)


def test_a_key_is_the_same_in_its_short_form():
    document = with_deleted_copy(applied(), KEY_GRANT, crypto_key_id="us/streams/orders")
    assert "grant-loss" in {finding.rule for finding in judged(document) if finding.status == "fail"}


@pytest.mark.parametrize("other", ["projects/p/locations/us/keyRings/other/cryptoKeys/orders", "eu/streams/orders"])
def test_a_key_of_the_same_name_elsewhere_is_another_key(other):
    assert not failures(with_deleted_copy(applied(), KEY_GRANT, crypto_key_id=other))


def test_a_grant_that_no_stream_needs_is_not_judged():
    document = neighbours()
    change_of(document, INVOKER)["after"]["member"] = "user:someone@example.com"
    assert not outcome(judged(with_deleted_copy(document, INVOKER), cdc=("none",)), ["fail"])


def test_one_instance_of_a_block_that_stays_cannot_be_forgotten_by_a_removed_block():
    document = with_deleted_copy(applied(), BUCKET_GRANT)
    document["resource_changes"][-1] |= {"address": BUCKET_GRANT.replace("objectCreator", "old"), "name": "archiver"}
    (finding,) = [each for each in judged(document) if each.status == "fail"]
    assert ("terraform state rm 'google_storage" in finding.fix, finding.hcl) == (True, "")


def test_a_public_grant_on_an_exports_bucket_fails():
    assert "fail public-access" in " ".join(failures_of(changed(BUCKET_GRANT, "update", member="allUsers")))


def failures_of(document):
    return outcome(judged(document), ["fail"])


def test_taking_a_senders_grant_away_fails():
    document = neighbours()
    change = change_of(document, "google_pubsub_topic_iam_member.storage")
    before = change["after"] | {"topic": "projects/acme-prod/topics/uploads"}
    change.update(actions=["delete"], before=before, after=None, after_unknown={})
    assert failures_of(document) == {"fail sender-grant uploads"}


def test_a_grant_to_another_services_agent_does_not_let_a_sender_publish():
    document = neighbours()
    other = "serviceAccount:service-1@gcp-sa-monitoring.iam.gserviceaccount.com"
    change_of(document, "google_pubsub_topic_iam_member.storage")["after"]["member"] = other
    assert "warn sender-grant uploads" in outcome(judged(document))


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("topic", ""),
        ("dead_letter_policy", [{"dead_letter_topic": None, "max_delivery_attempts": 5}]),
        ("bigquery_config", [{"table": ""}]),
        ("cloud_storage_config", [{"bucket": ""}]),
        ("push_config", [{"push_endpoint": "https://example.com", "oidc_token": [{"service_account_email": ""}]}]),
    ],
)
def test_an_empty_value_that_google_refuses_fails(setting, value):
    document = plan("safe-create")
    change = change_of(document, "google_pubsub_subscription.reader")
    change["after"][setting] = value
    change["after_unknown"].pop(setting, None)
    assert [finding.setting for finding in judged(document) if finding.rule == "invalid-setting"] == [setting]


@pytest.mark.parametrize(
    ("flags", "columns", "refused"),
    [
        ({}, ["id"], True),
        ({}, ["Data"], False),
        ({"use_table_schema": True}, ["id"], False),
        ({"write_metadata": True}, ["data", "subscription_name", "message_id", "publish_time", "attributes"], False),
    ],
)
def test_an_export_needs_the_columns_that_it_writes(flags, columns, refused):
    document = plan_of("table-columns")
    export = change_of(document, "google_pubsub_subscription.s")["after"]["bigquery_config"][0]
    export.update({"write_metadata": False} | flags)
    schema = str([{"name": name} for name in columns]).replace("'", '"')
    change_of(document, "google_bigquery_table.t")["after"]["schema"] = schema
    assert ("fail invalid-setting orders-reader" in failures_of(document)) == refused


def test_any_slip_of_one_character_in_a_role_is_traced_to_it():
    chance = random.Random(0)
    for role in sorted(role for role in KNOWN_ROLES if "." in role):
        at = chance.randrange(len("roles/"), len(role))
        slips = role.upper(), role[len("roles/") :], role[:at] + role[at + 1 :], f"{role[:at]}#{role[at:]}"
        assert {role_meant_by(slip) for slip in slips} == {role}


@pytest.mark.parametrize("role", ["roles/pubsublite.admin", "roles/storage.objectViewer", "projects/p/roles/viewer"])
def test_another_real_role_is_no_slip(role):
    assert role_meant_by(role) is None


PROJECT, READER = "projects/p", "projects/p/subscriptions/s"
WORKER, APP = (f"serviceAccount:{name}@p.iam.gserviceaccount.com" for name in ("worker", "app"))


@pytest.mark.parametrize(
    ("labels", "consumers", "spared"),
    [
        ({"read-by": "dataflow"}, [], True),
        ({}, [(READER, WORKER)], True),
        ({}, [(PROJECT, WORKER)], True),
        ({}, [(READER, WORKER), (READER, APP)], False),
        ({}, [(PROJECT, WORKER), (READER, APP)], False),
        ({}, [], False),
    ],
)
def test_dataflow_is_not_told_to_use_ordering_or_exactly_once(labels, consumers, spared):
    grants = [Grant(level="project", path=PROJECT, role="roles/dataflow.worker", member=WORKER)]
    for path, member in consumers:
        level = "project" if path == PROJECT else "subscription"
        grants.append(Grant(level=level, path=path, role="roles/pubsub.subscriber", member=member))
    subscription = Subscription(path=READER, topic="projects/p/topics/t", labels=labels)
    failed = outcome(judge(Estate(live=True, subscriptions=(subscription,), grants=tuple(grants))), ["fail"])
    assert failed.isdisjoint({"fail ordering s", "fail exactly-once s"}) == spared


@pytest.mark.parametrize(("folder", "status"), [("folders/1", "pass"), ("folders/2", "fail")])
def test_a_live_project_inherits_only_from_its_own_folders(folder, status):
    topic = "projects/p/topics/t"
    grants = (
        Grant(level="topic", path=topic, role="roles/pubsub.publisher", member=APP),
        Grant(level="project", path=folder, role="roles/viewer", member=APP),
    )
    estate = Estate(
        live=True,
        topics=(Topic(path=topic),),
        grants=grants,
        policies_read=frozenset({PROJECT, topic}),
        ancestors={PROJECT: ("folders/1",)},
    )
    assert [finding.status for finding in judge(estate) if finding.rule == "publisher-needs-viewer"] == [status]


@pytest.mark.parametrize(
    ("after", "unknown", "named"),
    [
        ({"role": "projects/p/roles/mine"}, {}, "the permissions of projects/p/roles/mine were not seen"),
        ({"condition": [{"expression": "x"}]}, {}, "has a condition"),
        ({"role": None}, {"role": True}, "the role of google_pubsub_topic_iam_member."),
    ],
)
def test_an_unknown_names_the_value_that_leaves_it_open(after, unknown, named):
    document = plan("safe-create")
    for entry in document["resource_changes"]:
        change = entry["change"]
        if entry["type"] == "google_pubsub_topic_iam_member" and change["after"]["role"].endswith("viewer"):
            change["after"].update(after)
            change["after_unknown"].update(unknown)
    (finding,) = [each for each in judged(document) if each.rule == "publisher-needs-viewer"]
    assert (finding.status, named in finding.message) == ("unknown", True)


def test_a_fix_that_would_replace_a_live_grant_says_so():
    document = plan("excess-roles")
    assert not any("is live" in finding.fix for finding in judged(document))
    for entry in document["resource_changes"]:
        entry["change"] |= {"actions": ["no-op"], "before": entry["change"]["after"]}
    fixes = [finding.fix for finding in judged(document) if finding.status == "fail"]
    assert fixes and all("is live" in fix for fix in fixes)


def test_a_grant_that_the_plan_deletes_is_to_be_kept_and_not_added_again():
    (finding,) = [each for each in judged("viewer-removed") if each.rule == "subscriber-needs-viewer"]
    assert (finding.fix.startswith("Keep the grant of roles/pubsub.viewer"), finding.hcl) == (True, "")


def test_changing_name_to_id_says_that_it_replaces_the_blocks_live_grants():
    document = plan_of("fixes-that-do-not-paste")
    change = change_of(document, 'google_pubsub_subscription_iam_member.ack["a"]')
    change |= {"actions": ["no-op"], "before": change["after"]}
    fixes = [finding.fix for finding in judged(document) if finding.rule == "fragile-reference"]
    assert len(fixes) == 2 and all("replaces this block's live grants" in fix for fix in fixes)
