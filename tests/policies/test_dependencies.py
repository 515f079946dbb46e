"""Each thing that a stream depends on, taken away under it. The sandbox has no keys, tables or buckets to apply."""

import json

import pytest

from tests.policies.support import change_of, judged, outcome, plan

pytestmark = pytest.mark.fast

TOPIC, SCHEMA = "google_pubsub_topic.orders", "google_pubsub_schema.orders"
WAREHOUSE, ROLE = "google_pubsub_subscription.warehouse", "google_project_iam_custom_role.writer"
EVERYTHING = ["orders", "warehouse", "archive"]


def applied():
    """The plan that would follow the apply of dependencies.tf."""
    document = plan("dependencies")
    for entry in document["resource_changes"]:
        values = entry["change"]["after"]
        entry["change"] = {"actions": ["no-op"], "before": values, "after": values}
    return document


def changed(address, *actions, document=None, **after):
    document = document or applied()
    change = change_of(document, address)
    change.update(actions=list(actions), after=None if actions == ("delete",) else change["before"] | after)
    return document


def failures(document, **options):
    return outcome(judged(document, changed_only=True, **options), ["fail", "unknown"])


def without_schema():
    """While the plan deletes it, and afterwards."""
    settings = [{"schema": "_deleted-schema_"}]
    return changed(SCHEMA, "delete"), changed(TOPIC, "no-op", schema_settings=settings)


@pytest.mark.parametrize(
    ("address", "actions", "after", "broken"),
    [
        (SCHEMA, ["delete"], {}, ["orders"]),
        (SCHEMA, ["delete", "create"], {}, ["orders"]),
        ("google_kms_crypto_key.orders", ["delete"], {}, ["orders"]),
        ("google_kms_crypto_key_version.orders", ["update"], {"state": "DISABLED"}, ["orders"]),
        ("google_bigquery_table.orders", ["delete", "create"], {}, ["warehouse"]),
        ("google_bigquery_dataset.cdc", ["delete"], {}, ["warehouse"]),
        ("google_storage_bucket.archive", ["delete"], {}, ["archive"]),
        ("google_service_account.archiver", ["update"], {"disabled": True}, ["archive"]),
        ("google_project_service.pubsub", ["delete"], {}, EVERYTHING),
        ("google_project.this", ["delete"], {}, EVERYTHING),
        (ROLE, ["update"], {"stage": "DISABLED"}, ["orders"]),
        (ROLE, ["update"], {"permissions": ["pubsub.topics.get"]}, ["orders"]),
        (ROLE, ["update"], {"title": "Another"}, []),
        ("google_bigquery_table.orders", ["update"], {"description": "Orders"}, []),
        ("google_storage_bucket.archive", ["forget"], {}, []),
    ],
)
def test_what_still_needs_it_fails_until_each_is_confirmed(address, actions, after, broken):
    document = changed(address, *actions, **after)
    assert failures(document) == {f"fail dependency-loss {name}" for name in broken}
    assert not failures(document, confirmed=frozenset(broken))


def test_an_api_that_stays_enabled_is_no_loss():
    document = changed("google_project_service.pubsub", "delete")
    change_of(document, "google_project_service.pubsub")["before"]["disable_on_destroy"] = False
    assert not failures(document)


def test_a_schema_may_go_when_the_topic_leaves_it():
    assert not failures(changed(TOPIC, "update", document=changed(SCHEMA, "delete"), schema_settings=[]))


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        ("google_kms_crypto_key.orders", "fail dependency-loss orders"),
        ("google_kms_crypto_key_iam_member.agent", "fail key-grant orders"),
    ],
)
def test_the_backlog_needs_the_old_key_after_a_change_of_key(address, expected):
    new_key = "projects/demo-dependencies/locations/us/keyRings/streams/cryptoKeys/next"
    assert failures(changed(TOPIC, "update", document=changed(address, "delete"), kms_key_name=new_key)) == {expected}


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        ("google_kms_crypto_key_iam_member.agent", "fail key-grant orders"),
        ("google_bigquery_dataset_iam_member.agent", "fail export-grant warehouse"),
        ('google_storage_bucket_iam_member.archiver["legacyBucketReader"]', "fail export-grant archive"),
    ],
)
def test_taking_away_a_grant_on_another_service_fails(address, expected):
    assert failures(changed(address, "delete")) == {expected}


def test_renaming_the_block_of_a_keys_grant_fails_and_gives_the_moved_block():
    address = "google_kms_crypto_key_iam_member.agent"
    document = changed(address, "delete")
    (again,) = (entry for entry in plan("dependencies")["resource_changes"] if entry["address"] == address)
    document["resource_changes"].append(again | {"address": f"{address}2", "name": "agent2"})
    (finding,) = [each for each in judged(document, changed_only=True) if each.status != "pass" and not each.old]
    assert (finding.rule, finding.status, f"to   = {address}2" in finding.hcl) == ("grant-loss", "fail", True)


def test_a_grant_to_another_projects_agent_is_not_in_sight():
    other = "serviceAccount:service-1@gcp-sa-pubsub.iam.gserviceaccount.com"
    document = changed("google_bigquery_dataset_iam_member.agent", "no-op", member=other)
    assert "warn export-grant warehouse" in outcome(judged(document))


def test_deleting_one_of_two_resources_for_the_same_grant():
    document = applied()
    (entry,) = [each for each in document["resource_changes"] if each["type"] == "google_pubsub_topic_iam_member"]
    twin = {"actions": ["delete"], "before": entry["change"]["before"], "after": None}
    document["resource_changes"].append(entry | {"address": f"{entry['type']}.twin", "name": "twin", "change": twin})
    assert failures(document) == {"fail grant-loss orders"}


@pytest.mark.parametrize(("topic_keeps", "expected"), [(None, {"fail backlog-loss warehouse"}), ("604800s", set())])
def test_acked_messages_are_lost_unless_the_topic_keeps_them(topic_keeps, expected):
    document = changed(TOPIC, "no-op", message_retention_duration=topic_keeps)
    assert failures(changed(WAREHOUSE, "update", document=document, retain_acked_messages=False)) == expected


def test_turning_pull_into_an_export_takes_the_backlog_from_its_consumer():
    document = changed(WAREHOUSE, "update")
    change_of(document, WAREHOUSE)["before"]["bigquery_config"] = []
    assert failures(document) == {"fail backlog-loss warehouse"}


def revised(*fields):
    return changed(SCHEMA, "update", definition=json.dumps({"type": "record", "name": "Order", "fields": fields}))


def test_a_revision_is_judged_and_is_unknown_without_the_libraries():
    compatible = revised({"name": "id", "type": "string"}, {"name": "note", "type": "string", "default": ""})
    assert not failures(compatible)
    assert failures(compatible, revision_problem=None) == {"unknown schema-revision orders"}
    (refused,) = [each for each in judged(revised({"name": "id", "type": "long"})) if each.status == "fail"]
    assert (refused.rule, "id" in refused.message) == ("schema-revision", True)
    assert failures(changed(SCHEMA, "update", type="PROTOCOL_BUFFER")) == {"fail schema-revision orders"}
