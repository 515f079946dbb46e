"""Acts as the migration's service account, to see what it can really do."""

from collections.abc import Collection, Mapping
from functools import partial
from typing import Any, Literal

from provisioner.cloud import Cloud, errors
from provisioner.cloud.project import Project, read_ahead
from provisioner.spec import Migration
from provisioner.verify import permissions
from provisioner.verify.read import to_model
from provisioner.verify.read.to_model import Place

Means = Literal["impersonation", "key", "opted out", "another's key"]


class Identity:
    def __init__(self, cloud: Cloud, migration: Migration, key: Mapping[str, Any] | None) -> None:
        self._cloud = cloud
        self._migration = migration
        self.key = key
        self.means = _means(migration, key)
        # After `become`, one of these is set, unless there was nothing to try.
        self._as_account: Project | None = None
        self.refusal: Exception | None = None
        # These are the paths that were called, and those whose permissions were tested, as the account.
        self.called: set[str] = set()
        self.tested: set[str] = set()

    @property
    def acted(self) -> bool:
        return self._as_account is not None

    def become(self) -> None:
        try:
            if self.means == "impersonation":
                self._as_account = Project(self._cloud.as_account(self._migration.account.email))
            elif self.means == "key" and self.key:
                self._as_account = Project(self._cloud.with_key(self.key))
        except errors.UNREADABLE as error:
            self.refusal = error

    def try_out(self, places: Collection[Place]) -> None:
        """Test the account's permissions in these places, and make the calls that a connector makes at start."""
        if not self.acted:
            return
        self.tested = set(map(to_model.path_of, places))
        self.called = self._one_of_each_kind()
        calls = [partial(self.can_get, path) for path in self.called]
        tests = [partial(self.permissions_on, place) for place in places]
        read_ahead(*calls, *tests)

    def can_get(self, path: str) -> bool:
        assert self._as_account
        return self._as_account.topic_or_subscription(path) is not None

    def permissions_on(self, place: Place) -> set[str]:
        assert self._as_account
        kind, resource = place
        return self._as_account.held(kind, resource, *sorted(permissions.ASKED[kind]))

    def _one_of_each_kind(self) -> set[str]:
        """Tables' topics are alike, and so are their subscriptions, so one real call confirms the tests of a kind."""
        migration = self._migration
        topics = [topic.path for topic in migration.topics if topic.path in self.tested]
        subscription_of_key = {}
        for subscription in migration.all_subscriptions:
            if migration.account.member in subscription.consumers and subscription.path in self.tested:
                subscription_of_key[subscription.key] = subscription.path
        return {*topics[:1], *subscription_of_key.values()}


def _means(migration: Migration, key: Mapping[str, Any] | None) -> Means:
    if key and key["client_email"] != migration.account.email:
        return "another's key"
    if key:
        return "key"
    if migration.spec.impersonators == ():
        return "opted out"
    return "impersonation"
