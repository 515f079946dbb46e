"""Throw-away resources for one contract test, and waits that suit the target."""

import secrets
import time
from contextlib import suppress

from google.api_core import exceptions

from provisioner.cloud import iam

BOTH_FLAGS = {"enable_message_ordering": True, "enable_exactly_once_delivery": True}
# IAM can take over 7 minutes to spread.
LIVE_PATIENCE = 600


class Stage:
    def __init__(self, cloud, cleanup):
        self.cloud, self._cleanup = cloud, cleanup
        self.publisher, self.subscriber = cloud.publisher, cloud.subscriber

    def name(self, kind):
        return f"projects/{self.cloud.project}/{kind}/provisioner-contract-{secrets.token_hex(4)}"

    def _remove_later(self, delete, *arguments, **request):
        """Called before the resource is made, since a call that fails may have taken effect."""

        @self._cleanup.callback
        def remove():
            with suppress(exceptions.NotFound):
                delete(*arguments, **request)

    def topic(self, name=None, **settings):
        name = name or self.name("topics")
        self._remove_later(self.cloud.call, self.publisher.delete_topic, topic=name)
        return self.publisher.create_topic({"name": name, **settings}).name

    def subscription(self, topic, name=None, **settings):
        name = name or self.name("subscriptions")
        self._remove_later(self.cloud.call, self.subscriber.delete_subscription, subscription=name)
        return self.subscriber.create_subscription({"name": name, "topic": topic, **settings}).name

    def stream(self, **settings):
        topic = self.topic()
        return topic, self.subscription(topic, **settings)

    def snapshot(self, subscription):
        name = self.name("snapshots")
        self._remove_later(self.cloud.call, self.subscriber.delete_snapshot, snapshot=name)
        return self.subscriber.create_snapshot(name=name, subscription=subscription)

    def account(self, account_id=None):
        """A new service account's email, once it can be read."""
        account_id = account_id or self.name("serviceAccounts").rpartition("/")[2]
        email = f"{account_id}@{self.cloud.project}.iam.gserviceaccount.com"
        self._remove_later(self.cloud.rest, "DELETE", "iam", self.account_path(email))
        self.cloud.rest("POST", "iam", f"v1/projects/{self.cloud.project}/serviceAccounts", {"accountId": account_id})
        self.eventually(lambda: self.cloud.rest("GET", "iam", self.account_path(email)))
        return email

    def account_path(self, email):
        return f"v1/projects/{self.cloud.project}/serviceAccounts/{email}"

    def impersonate(self, email):
        operator = self.cloud.email()
        member = f"{'serviceAccount' if operator.endswith('.gserviceaccount.com') else 'user'}:{operator}"
        policy = {"bindings": [{"role": "roles/iam.serviceAccountTokenCreator", "members": [member]}]}
        self.eventually(
            lambda: self.cloud.rest("POST", "iam", f"{self.account_path(email)}:setIamPolicy", {"policy": policy})
        )
        return self.eventually(lambda: self.cloud.as_account(email))

    def grant(self, resource, role, email):
        self.eventually(lambda: iam.add_grants(self.cloud, resource, [(role, f"serviceAccount:{email}")]) or True)

    def publish(self, topic, *bodies, key=""):
        self.publisher.publish(topic=topic, messages=[{"data": body, "ordering_key": key} for body in bodies])

    def pull(self, subscription, count=1000):
        with suppress(exceptions.DeadlineExceeded):
            request = {"subscription": subscription, "max_messages": count}
            return list(self.subscriber.pull(request, retry=None, timeout=20).received_messages)
        return []

    def receive(self, subscription, count=1000):
        return self.eventually(lambda: self.pull(subscription, count))

    def drain(self, subscription, count):
        """Receive and ack until that many messages have come."""
        received = []
        while len(received) < count:
            batch = self.receive(subscription)
            self.ack(subscription, batch)
            received += batch
        return received

    def ack(self, subscription, received):
        self.subscriber.acknowledge(subscription=subscription, ack_ids=[delivery.ack_id for delivery in received])

    def nack(self, subscription, received):
        ack_ids = [delivery.ack_id for delivery in received]
        self.subscriber.modify_ack_deadline(subscription=subscription, ack_ids=ack_ids, ack_deadline_seconds=0)

    def seek(self, subscription, **target):
        self.subscriber.seek({"subscription": subscription, **target})
        time.sleep(self.cloud.target.seek_seconds(self.cloud.project))

    def eventually(self, attempt):
        """What `attempt` returns once that is true. The sandbox gets one try, since nothing there takes time."""
        deadline = time.monotonic() + (0 if self.cloud.target.rehearsal else LIVE_PATIENCE)
        while time.monotonic() < deadline:
            with suppress(exceptions.ClientError):
                if result := attempt():
                    return result
            time.sleep(2)
        result = attempt()
        assert result
        return result


def bodies(received):
    return [delivery.message.data for delivery in received]


def error_of(method, *arguments, **request):
    """The API error that a call raises, or None."""
    try:
        method(*arguments, **request)
    except exceptions.GoogleAPICallError as error:
        return error
    return None
