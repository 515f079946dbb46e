"""What the verifier takes for granted of IAM."""

import pytest
from google.api_core import exceptions

from provisioner.cloud import iam
from provisioner.verify.permissions import ASKED
from tests.contract.stage import error_of

TOPIC = [f"pubsub.topics.{verb}" for verb in ("publish", "get", "update", "delete", "setIamPolicy")]
SUBSCRIPTION = [f"pubsub.subscriptions.{verb}" for verb in ("consume", "get", "update", "delete", "setIamPolicy")]


def test_publisher_alone_cannot_read_the_topic_and_viewer_adds_that(stage):
    topic, email = stage.topic(), stage.account()
    account = stage.impersonate(email)
    assert iam.held(account, "topic", topic, TOPIC) == set()
    stage.grant(topic, "roles/pubsub.publisher", email)
    stage.eventually(lambda: iam.held(account, "topic", topic, TOPIC) == set(TOPIC[:1]))
    with pytest.raises(exceptions.PermissionDenied, match="User not authorized to perform this action"):
        account.publisher.get_topic(topic=topic)
    stage.grant(topic, "roles/pubsub.viewer", email)
    stage.eventually(lambda: account.publisher.get_topic(topic=topic))
    stage.eventually(lambda: iam.held(account, "topic", topic, TOPIC) == set(TOPIC[:2]))


def test_subscriber_can_pull_but_not_read_settings_and_editor_cannot_read_the_policy(stage):
    (topic, subscription), email = stage.stream(), stage.account()
    account = stage.impersonate(email)
    stage.publish(topic, b"x")
    stage.grant(subscription, "roles/pubsub.subscriber", email)
    stage.eventually(lambda: account.subscriber.pull(subscription=subscription, max_messages=1).received_messages)
    with pytest.raises(exceptions.PermissionDenied):
        account.subscriber.get_subscription(subscription=subscription)
    stage.grant(subscription, "roles/pubsub.editor", email)
    stage.eventually(lambda: iam.held(account, "subscription", subscription, SUBSCRIPTION) == set(SUBSCRIPTION[:4]))
    with pytest.raises(exceptions.PermissionDenied):
        iam.get_policy(account, "subscription", subscription)
    assert iam.held(account, "project", stage.cloud.project, ["pubsub.topics.create"]) == set()


def test_an_account_that_holds_nothing_may_ask_about_all_that_the_verifier_asks(stage):
    (topic, subscription), email = stage.stream(), stage.account()
    account = stage.impersonate(email)
    resources = {"topic": topic, "subscription": subscription, "account": email, "project": stage.cloud.project}
    for kind, permissions in ASKED.items():
        assert iam.held(account, kind, resources[kind], sorted(permissions)) == set()


def test_an_account_that_never_existed_is_404(stage):
    email = f"provisioner-contract-absent@{stage.cloud.project}.iam.gserviceaccount.com"
    with pytest.raises(exceptions.NotFound):
        stage.cloud.rest("GET", "iam", stage.account_path(email))


def test_without_permission_a_missing_topic_is_403(stage):
    account = stage.impersonate(stage.account())
    with pytest.raises(exceptions.PermissionDenied):
        account.publisher.get_topic(topic=stage.name("topics"))


def test_project_grants_are_inherited_and_do_not_show_in_the_resources_policy(stage):
    topic = stage.topic()
    assert iam.held(stage.cloud, "topic", topic, TOPIC) == set(TOPIC)
    assert iam.grants_in(iam.get_policy(stage.cloud, "topic", topic)) == set()
    assert iam.held(stage.cloud, "project", stage.cloud.project, ["pubsub.topics.create"]) == {"pubsub.topics.create"}
    assert iam.grants_in(iam.get_policy(stage.cloud, "project", stage.cloud.project))


def test_testing_a_missing_resource_gives_nothing_or_404(stage):
    assert iam.held(stage.cloud, "topic", stage.name("topics"), TOPIC) == set()


def test_an_unknown_permission_is_400(stage):
    with pytest.raises(exceptions.InvalidArgument):
        iam.held(stage.cloud, "topic", stage.topic(), ["pubsub.topics.nonsense"])


def test_a_stale_etag_is_409(stage):
    topic, email = stage.topic(), stage.account()
    stage.grant(topic, "roles/pubsub.viewer", email)
    stale = stage.publisher.get_iam_policy({"resource": topic})
    stage.grant(topic, "roles/pubsub.publisher", email)
    with pytest.raises(exceptions.Aborted):
        stage.publisher.set_iam_policy({"resource": topic, "policy": stale}, retry=None)


def test_a_roles_permissions_can_be_read(stage):
    role = stage.cloud.rest("GET", "iam", "v1/roles/pubsub.publisher")
    assert role["includedPermissions"] == ["pubsub.topics.publish"]


def test_impersonation_needs_its_own_grant(stage):
    account = stage.impersonate(stage.account())
    with pytest.raises(exceptions.Forbidden):
        account.as_account(stage.account())


def test_a_disabled_account_says_so_and_cannot_be_used(stage):
    topic, email = stage.topic(), stage.account()
    stage.impersonate(email)
    stage.grant(topic, "roles/pubsub.viewer", email)

    def read():
        return stage.cloud.as_account(email).publisher.get_topic(topic=topic)

    stage.eventually(read)
    stage.cloud.rest("POST", "iam", f"{stage.account_path(email)}:disable")
    stage.eventually(lambda: stage.cloud.rest("GET", "iam", stage.account_path(email)).get("disabled"))
    stage.eventually(lambda: error_of(read))


def test_a_deleted_accounts_grants_stay_with_it_when_its_name_is_used_again(stage):
    topic, email = stage.topic(), stage.account()
    path = stage.account_path(email)
    unique_id = stage.cloud.rest("GET", "iam", path)["uniqueId"]
    stage.grant(topic, "roles/pubsub.publisher", email)
    stage.cloud.rest("DELETE", "iam", path)
    stage.eventually(lambda: isinstance(error_of(stage.cloud.rest, "GET", "iam", path), exceptions.NotFound))
    stage.account(email.partition("@")[0])
    left = {("roles/pubsub.publisher", f"deleted:serviceAccount:{email}?uid={unique_id}")}
    stage.eventually(lambda: iam.grants_in(iam.get_policy(stage.cloud, "topic", topic)) == left)
