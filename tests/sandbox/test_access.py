import base64
import json
import re

import pytest
import requests
from google.auth import jwt
from google.auth.exceptions import RefreshError
from google.auth.transport.requests import Request
from google.oauth2 import service_account

import provisioner.sandbox.services  # noqa: F401
from provisioner.sandbox import tokens
from provisioner.sandbox.server import routes
from provisioner.sandbox.server.roles import PERMISSIONS
from tests.sandbox.project import STRANGER, refused

METHODS = [method for methods in routes.REST.values() for method in methods if method.service != "oauth2"]
AVRO = {"type": "AVRO", "definition": '{"type": "record", "name": "A", "fields": []}'}
PUBLISHER = "roles/pubsub.publisher"


def example_path(method, project):
    """A path that the method's template matches."""
    path = re.sub(r"\{([\w.]+=)?|\}", "", method.template)
    path = re.sub(r"\(([^|)]*)[^)]*\)\??", r"\1", path).replace("[13]", "1")
    path = re.sub(r"\*+", "some-name", path.replace("projects/*", project.path))
    assert routes.find(method.service, method.verb, path)[0] is method
    return f"{method.service}/{path}"


@pytest.mark.parametrize("method", METHODS, ids=lambda method: f"{method.service}-{method.name}")
def test_every_method_refuses_strangers(project, method):
    url = f"{project.sandbox.http_url}/{example_path(method, project)}"
    body = {"maxMessages": 1} if method.name == "Pull" else {}
    if method.name == "CreateSchema":
        url += "?schemaId=some-name"
    elif method.name in ("ListFolders", "ListProjects"):
        url += "?parent=organizations/1"
    elif method.name == "CreateFolder":
        body = {"parent": "organizations/1"}
    elif method.name == "ListLogEntries":
        body = {"resourceNames": [project.path]}

    def status(token):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return requests.request(method.verb, url, json=body, headers=headers).status_code

    assert [status(token) for token in ("", "nonsense", tokens.mint("another sandbox", tokens.OPERATOR))] == [401] * 3
    if method.service != "sandbox" and method.name not in ("TestIamPermissions", "GetOperation"):
        assert status(project.sandbox.token_for(STRANGER)) == 403


# {p} is the project, {t} its topic and {s} its subscription.
NEEDS = [
    ("PUT", "{p}/topics/new", {}, "topics.create"),
    (
        "PUT",
        "{p}/topics/new",
        {"schemaSettings": {"schema": "{p}/schemas/old", "encoding": "JSON"}},
        "topics.create schemas.attach",
    ),
    ("GET", "{t}", None, "topics.get"),
    ("PATCH", "{t}?updateMask=labels", {}, "topics.update"),
    ("DELETE", "{t}", None, "topics.delete"),
    ("GET", "{p}/topics", None, "topics.list"),
    ("GET", "{t}/subscriptions", None, "topics.get"),
    ("POST", "{t}:publish", {"messages": [{"data": "eA=="}]}, "topics.publish"),
    ("GET", "{t}:getIamPolicy", None, "topics.getIamPolicy"),
    ("POST", "{t}:setIamPolicy", {"policy": {}}, "topics.setIamPolicy"),
    ("PUT", "{p}/subscriptions/new", {"topic": "{t}"}, "subscriptions.create topics.attachSubscription"),
    ("GET", "{s}", None, "subscriptions.get"),
    ("PATCH", "{s}?updateMask=labels", {}, "subscriptions.update"),
    ("POST", "{s}:modifyPushConfig", {}, "subscriptions.update"),
    ("DELETE", "{s}", None, "subscriptions.delete"),
    ("GET", "{p}/subscriptions", None, "subscriptions.list"),
    ("POST", "{s}:detach", None, "topics.detachSubscription"),
    ("POST", "{s}:pull", {"maxMessages": 1, "returnImmediately": True}, "subscriptions.consume"),
    ("POST", "{s}:acknowledge", {"ackIds": ["1-1-1"]}, "subscriptions.consume"),
    ("POST", "{s}:modifyAckDeadline", {"ackIds": ["1-1-1"]}, "subscriptions.consume"),
    ("POST", "{s}:seek", {"time": "2020-01-01T00:00:00Z"}, "subscriptions.consume"),
    ("POST", "{s}:seek", {"snapshot": "{p}/snapshots/old"}, "subscriptions.consume snapshots.seek"),
    ("GET", "{s}:getIamPolicy", None, "subscriptions.getIamPolicy"),
    ("POST", "{s}:setIamPolicy", {"policy": {}}, "subscriptions.setIamPolicy"),
    ("PUT", "{p}/snapshots/new", {"subscription": "{s}"}, "snapshots.create subscriptions.consume"),
    ("PATCH", "{p}/snapshots/old", {"updateMask": "labels"}, "snapshots.update"),
    ("DELETE", "{p}/snapshots/old", None, "snapshots.delete"),
    ("POST", "{p}/schemas?schemaId=new", AVRO, "schemas.create"),
    ("POST", "{p}/schemas/old:commit", {"schema": AVRO}, "schemas.commit"),
    ("POST", "{p}/schemas:validate", {"schema": AVRO}, "schemas.validate"),
    ("DELETE", "{p}/schemas/old", None, "schemas.delete"),
]


@pytest.mark.parametrize(("verb", "path", "body", "needs"), NEEDS)
def test_a_method_needs_exactly_its_documented_permissions(project, verb, path, body, needs):
    project.stream()
    project.call("PUT", f"{project.path}/snapshots/old", {"subscription": project.subscription})
    project.call("POST", f"{project.path}/schemas?schemaId=old", AVRO)
    names = {"p": project.path, "t": project.topic, "s": project.subscription}
    path, body = json.loads(re.sub(r"\{(\w)\}", lambda match: names[match[1]], json.dumps([path, body])))

    def holder_of(name, permissions):
        role = {"roleId": name, "role": {"includedPermissions": sorted(permissions)}}
        member = f"user:{name}@example.com"
        project.grant(project.manager, project.call("POST", f"iam/v1/{project.path}/roles", role)["name"], member)
        return member

    needed = {f"pubsub.{name}" for name in needs.split()}
    for permission in needed:
        member = holder_of(f"without_{permission}", PERMISSIONS - {permission})
        with refused("PERMISSION_DENIED", "User not authorized"):
            project.call(verb, path, body, member)
    project.call(verb, path, body, holder_of("only", needed))


@pytest.mark.parametrize(
    ("granted", "caller"),
    [
        ("allUsers", STRANGER),
        ("domain:example.com", STRANGER),
        ("user:Stranger@example.com", STRANGER),
        ("group:data@example.com", None),
        ("serviceAccount:loader@elsewhere.iam.gserviceaccount.com", None),
        ("principalSet://iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/ci/*", None),
    ],
)
def test_members_of_each_form(project, granted, caller):
    project.stream()
    project.grant(project.topic, PUBLISHER, granted)
    assert project.publish("x", member=caller or granted)
    with refused("PERMISSION_DENIED"):
        project.call("GET", project.topic, member=caller or granted)


@pytest.mark.parametrize(
    "binding",
    [
        {"role": "roles/pubsub.publishr", "members": [STRANGER]},
        {"role": "roles/storage.admin", "members": [STRANGER]},
        {"role": PUBLISHER, "members": ["stranger@example.com"]},
        {"role": PUBLISHER, "members": [STRANGER], "condition": {"expression": "true"}},
    ],
)
def test_bad_bindings(project, binding):
    project.stream()
    with refused("INVALID_ARGUMENT"):
        project.call("POST", f"{project.topic}:setIamPolicy", {"policy": {"bindings": [binding]}})


def test_a_policy_goes_with_its_resource(project):
    project.call("PUT", project.topic, {})
    project.grant(project.topic, PUBLISHER, STRANGER)
    project.call("DELETE", project.topic)
    project.call("PUT", project.topic, {})
    assert project.policy(project.topic) == {"etag": "ACAB"}


def test_an_account_that_is_made_again_has_neither_the_grants_nor_the_tokens(project):
    project.stream()
    path, member = project.account()
    project.grant(project.topic, PUBLISHER, member)
    impersonate = f"iamcredentials/v1/projects/-/serviceAccounts/{member.partition(':')[2]}:generateAccessToken"
    token = project.call("POST", impersonate, {"scope": ["any"]})["accessToken"]
    project.call("DELETE", path)
    with refused("INVALID_ARGUMENT", "does not exist"):
        project.grant(project.topic, PUBLISHER, member)
    project.account()
    with refused("PERMISSION_DENIED"):
        project.publish("x", member=member)
    assert requests.get(f"{project.sandbox.http_url}/oauth2/tokeninfo", {"access_token": token}).status_code == 400


def test_a_key_works_until_it_is_revoked_and_never_points_at_google(project):
    path, member = project.account()
    key = project.call("POST", f"{path}/keys")
    text = base64.b64decode(key["privateKeyData"]).decode()
    assert "googleapis" not in text
    transport = requests.Session()
    transport.proxies = {"http": project.sandbox.http_url}
    transport.trust_env = False
    exchanged = service_account.Credentials.from_service_account_info(json.loads(text), scopes=["any"])
    signed = jwt.Credentials.from_service_account_info(json.loads(text), audience="any")

    def email(credentials):
        credentials.refresh(Request(transport))
        url = f"{project.sandbox.http_url}/oauth2/tokeninfo"
        return requests.post(url, {"access_token": credentials.token}).json().get("email")

    assert email(exchanged) == email(signed) == member.partition(":")[2]
    assert [listed["name"] for listed in project.call("GET", f"{path}/keys")["keys"]] == [key["name"]]
    project.call("DELETE", f"iam/v1/{key['name']}")
    assert email(signed) is None
    with pytest.raises(RefreshError, match="invalid_grant"):
        email(exchanged)


def test_a_disabled_api_is_refused_until_it_is_enabled(project):
    project.stream()
    service = f"serviceusage/v1/{project.path}/services/pubsub.googleapis.com"
    project.call("POST", f"{service}:disable")
    with refused("PERMISSION_DENIED", "it is disabled") as caught:
        project.publish("x")
    assert caught.value.details[0]["reason"] == "SERVICE_DISABLED"
    listed = project.call("GET", f"serviceusage/v1/{project.path}/services?filter=state:DISABLED")["services"]
    assert [service["config"]["name"] for service in listed] == ["pubsub.googleapis.com"]
    project.call("POST", f"{service}:enable")
    assert project.publish("x")


def test_a_quota_project_needs_its_own_permission(project):
    project.grant(project.manager, "roles/pubsub.viewer", STRANGER)
    headers = {"Authorization": f"Bearer {project.sandbox.token_for(STRANGER)}", "X-Goog-User-Project": project.id}
    url = f"{project.sandbox.http_url}/v1/{project.path}/topics"
    assert "USER_PROJECT_DENIED" in requests.get(url, headers=headers).text
    project.grant(project.manager, "roles/serviceusage.serviceUsageConsumer", STRANGER)
    assert requests.get(url, headers=headers).ok
