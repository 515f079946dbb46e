"""A project of its own for each test, driven over REST."""

import base64
import secrets
from contextlib import contextmanager

import pytest

from provisioner.sandbox.session import SandboxError

BOTH_FLAGS = {"enableMessageOrdering": True, "enableExactlyOnceDelivery": True}
STRANGER = "user:stranger@example.com"
DAY = 86400


class Project:
    def __init__(self, sandbox, name=None):
        self.sandbox = sandbox
        self.id = name or f"test-{secrets.token_hex(6)}"
        self.path = f"projects/{self.id}"
        self.topic = f"{self.path}/topics/orders"
        self.subscription = f"{self.path}/subscriptions/reader"
        self.manager = f"cloudresourcemanager/v1/{self.path}"

    def call(self, verb, path, body=None, member=None):
        """A path that starts with a resource's name is Pub/Sub's."""
        return self.sandbox.request(verb, f"v1/{path}" if path.startswith("projects/") else path, body, member=member)

    def switch(self, **settings):
        self.sandbox.switch(self.id, **settings)

    def advance(self, seconds):
        self.sandbox.advance(self.id, seconds)

    @property
    def agent(self):
        number = self.call("GET", self.manager)["projectNumber"]
        return f"serviceAccount:service-{number}@gcp-sa-pubsub.iam.gserviceaccount.com"

    def stream(self, topic=None, **settings):
        self.call("PUT", self.topic, topic or {})
        return self.subscribe(**settings)

    def subscribe(self, name=None, **settings):
        return self.call("PUT", name or self.subscription, {"topic": self.topic, **settings})

    def account(self, name="orders-cdc"):
        """A new service account's REST path and member."""
        account = self.call("POST", f"iam/v1/{self.path}/serviceAccounts", {"accountId": name})
        return f"iam/v1/{account['name']}", f"serviceAccount:{account['email']}"

    def policy(self, resource):
        by_get = resource.startswith(("projects/", "cloudkms/"))
        return self.call("GET" if by_get else "POST", f"{resource}:getIamPolicy")

    def grant(self, resource, role, member):
        policy = self.policy(resource)
        policy["bindings"] = [*policy.get("bindings", []), {"role": role, "members": [member]}]
        return self.call("POST", f"{resource}:setIamPolicy", {"policy": policy})

    def revoke_all(self, resource):
        self.call("POST", f"{resource}:setIamPolicy", {"policy": {}})

    def publish(self, *texts, key="", member=None, **attributes):
        messages = [{"data": encoded(text), "orderingKey": key, "attributes": attributes} for text in texts]
        return self.call("POST", f"{self.topic}:publish", {"messages": messages}, member)["messageIds"]

    def pull(self, count=1000, name=None):
        request = {"maxMessages": count, "returnImmediately": True}
        return self.call("POST", f"{name or self.subscription}:pull", request).get("receivedMessages", [])

    def ack(self, received):
        self.call("POST", f"{self.subscription}:acknowledge", {"ackIds": [delivery["ackId"] for delivery in received]})

    def nack(self, received, seconds=0):
        request = {"ackIds": [delivery["ackId"] for delivery in received], "ackDeadlineSeconds": seconds}
        self.call("POST", f"{self.subscription}:modifyAckDeadline", request)

    def seek(self, **target):
        self.call("POST", f"{self.subscription}:seek", target)

    def unacked(self):
        return self.sandbox.backlog(self.subscription)["unacked"]


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def texts(received):
    return [base64.b64decode(delivery["message"]["data"]).decode() for delivery in received]


@contextmanager
def refused(status, match=None):
    with pytest.raises(SandboxError, match=match) as caught:
        yield caught
    assert caught.value.status == status
