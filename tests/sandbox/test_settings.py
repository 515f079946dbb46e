import pytest
import requests

from tests.sandbox.project import STRANGER, encoded, refused

X = encoded("x")
HTTPS = {"pushEndpoint": "https://example.com/changes"}


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"ackDeadlineSeconds": 9}, "ack_deadline_seconds"),
        ({"ackDeadlineSeconds": 601}, "ack_deadline_seconds"),
        ({"messageRetentionDuration": "599s"}, "message_retention_duration"),
        ({"messageRetentionDuration": "2678401s", "expirationPolicy": {}}, "message_retention_duration"),
        ({"expirationPolicy": {"ttl": "3600s"}, "messageRetentionDuration": "600s"}, "too small"),
        ({"expirationPolicy": {"ttl": "86400s"}}, "cannot be greater"),
        ({"labels": {"Team": "x"}}, "invalid label"),
        ({"labels": {"team": "x" * 64}}, "invalid label"),
        ({"filter": "data = 1"}, "Invalid filter"),
        ({"filter": f'attributes.a = "{"é" * 125}"'}, "filter_size"),
        ({"retryPolicy": {"minimumBackoff": "20s", "maximumBackoff": "10s"}}, "minimum_backoff"),
        ({"deadLetterPolicy": {"maxDeliveryAttempts": 4}}, "max_delivery_attempts"),
        ({"pushConfig": {"pushEndpoint": "http://example.com"}}, "HTTPS"),
        ({"pushConfig": HTTPS, "enableExactlyOnceDelivery": True}, "pull subscriptions only"),
        ({"pushConfig": HTTPS, "bigqueryConfig": {"table": "a.b.c"}}, "only one"),
        ({"ackDeadline": 10}, "Invalid JSON"),
    ],
)
def test_a_subscription_past_googles_limits_is_refused(project, settings, said):
    with refused("INVALID_ARGUMENT", said):
        project.stream(**settings)
    assert project.call("GET", f"{project.path}/subscriptions") == {}


@pytest.mark.parametrize("name", ["ab", "1st", "google-topic", "a" * 256, "a%20b"])
def test_bad_names(project, name):
    with refused("INVALID_ARGUMENT", "Invalid resource name"):
        project.call("PUT", f"{project.path}/topics/{name}", {})


@pytest.mark.parametrize(
    ("messages", "status"),
    [
        (list, "INVALID_ARGUMENT"),
        (lambda: [{"data": X}, {}], "INVALID_ARGUMENT"),
        (lambda: [{"data": X}] * 1001, "INVALID_ARGUMENT"),
        (lambda: [{"data": encoded("x" * 10**7)}], "INVALID_ARGUMENT"),
        (lambda: [{"attributes": {"goog-x": "y"}}], "INVALID_ARGUMENT"),
        (lambda: [{"attributes": {"a": "y" * 1025}}], "INVALID_ARGUMENT"),
        (lambda: [{"data": X, "orderingKey": "k" * 1025}], "INVALID_ARGUMENT"),
        (lambda: [{"data": X, "orderingKey": key} for key in "ab"], "FAILED_PRECONDITION"),
    ],
)
def test_a_bad_publish_stores_nothing(project, messages, status):
    project.stream()
    with refused(status):
        project.call("POST", f"{project.topic}:publish", {"messages": messages()})
    assert project.unacked() == 0


def test_an_update_changes_only_the_masked_fields_and_clears_those_left_out(project):
    project.stream(labels={"a": "b"}, retainAckedMessages=True)
    change = {"subscription": {"ackDeadlineSeconds": 30, "expirationPolicy": {}, "retainAckedMessages": False}}
    project.call("PATCH", f"{project.subscription}?updateMask=ack_deadline_seconds,labels,expirationPolicy", change)
    live = project.call("GET", project.subscription)
    assert (live["ackDeadlineSeconds"], live["expirationPolicy"], live["retainAckedMessages"]) == (30, {}, True)
    assert "labels" not in live


@pytest.mark.parametrize(
    "body", [b"{", b"[]", b"\xff", b'{"policy": 1}', b'{"policy": {"bindings": [1]}}', b"[" * 10**5]
)
def test_a_malformed_body_is_a_400(project, body):
    headers = {"Authorization": f"Bearer {project.sandbox.token}"}
    for resource in (project.manager, f"v1/{project.topic}"):
        url = f"{project.sandbox.http_url}/{resource}:setIamPolicy"
        assert requests.post(url, body, headers=headers).status_code == 400


def test_what_is_not_modelled_says_so(project):
    with refused("UNIMPLEMENTED"):
        project.call("PUT", project.topic, {"messageTransforms": [{"disabled": True}]})
    with refused("UNIMPLEMENTED"):
        project.call("POST", f"{project.manager}:undelete")
    with refused("UNIMPLEMENTED"):
        project.call("GET", f"compute/v1/{project.path}/zones")


def test_a_topics_key_needs_the_agents_grant_to_create_publish_and_pull(project):
    key = f"{project.path}/locations/us-central1/keyRings/cdc/cryptoKeys/orders"
    with refused("FAILED_PRECONDITION", "cryptoKeyEncrypterDecrypter"):
        project.stream({"kmsKeyName": key})
    project.grant(f"cloudkms/v1/{key}", "roles/cloudkms.cryptoKeyEncrypterDecrypter", project.agent)
    project.stream({"kmsKeyName": key})
    project.publish("x")
    project.revoke_all(f"cloudkms/v1/{key}")
    for attempt in (lambda: project.publish("x"), project.pull):
        with refused("FAILED_PRECONDITION"):
            attempt()


def test_a_bigquery_export_needs_the_agents_grant_and_shows_its_loss(project):
    table, config = f"bigquery/bigquery/v2/{project.path}/datasets/cdc/tables/t", {"table": f"{project.id}.cdc.t"}
    with refused("PERMISSION_DENIED", "bigquery.tables"):
        project.stream(bigqueryConfig=config)
    project.grant(table, "roles/bigquery.dataEditor", project.agent)
    assert project.subscribe(bigqueryConfig=config)["bigqueryConfig"]["state"] == "ACTIVE"
    with refused("FAILED_PRECONDITION"):
        project.pull()
    project.revoke_all(table)
    live = project.call("GET", project.subscription)
    assert (live["state"], live["bigqueryConfig"]["state"]) == ("RESOURCE_ERROR", "PERMISSION_DENIED")


def test_a_storage_export_needs_both_roles(project):
    project.call("PUT", project.topic, {})
    bindings = []
    for role in ("objectCreator", "legacyBucketReader"):
        with refused("PERMISSION_DENIED"):
            project.subscribe(cloudStorageConfig={"bucket": project.id})
        bindings.append({"role": f"roles/storage.{role}", "members": [project.agent]})
        project.call("PUT", f"storage/storage/v1/b/{project.id}/iam", {"bindings": bindings})
    assert project.subscribe(cloudStorageConfig={"bucket": project.id})["cloudStorageConfig"]["state"] == "ACTIVE"


def test_push_as_an_account_needs_the_right_to_act_as_it(project):
    project.call("PUT", project.topic, {})
    path, member = project.account()
    project.grant(project.manager, "roles/pubsub.admin", STRANGER)
    body = {"topic": project.topic, "pushConfig": HTTPS | {"oidcToken": {"serviceAccountEmail": member.split(":")[1]}}}
    with refused("PERMISSION_DENIED"):
        project.call("PUT", project.subscription, body, STRANGER)
    project.grant(path, "roles/iam.serviceAccountUser", STRANGER)
    project.call("PUT", project.subscription, body, STRANGER)


def test_alert_policies_are_kept_updated_by_mask_and_deleted(project):
    policies = f"monitoring/v3/{project.path}/alertPolicies"
    made = project.call(
        "POST", policies, {"displayName": "old", "combiner": "OR", "conditions": [{"displayName": "c"}]}
    )
    project.call("PATCH", f"monitoring/v3/{made['name']}?updateMask=enabled", {"enabled": False, "displayName": "new"})
    assert project.call("GET", policies) == {"alertPolicies": [made | {"enabled": False}]}
    project.call("DELETE", f"monitoring/v3/{made['name']}")
    assert project.call("GET", policies) == {}
