"""Reads a migration's live stream, in two round trips where all is well.

Nearly all that the checks use is read ahead here. A read that failed raises in the check that uses it.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

from google import pubsub_v1 as pubsub

from provisioner.cloud import Cloud, desired, errors, iam
from provisioner.cloud.project import Project, read_ahead
from provisioner.concurrency import Once
from provisioner.spec import Migration, grants
from provisioner.verify.checks import settings
from provisioner.verify.read import gather, survey, to_model
from provisioner.verify.read.identity import Identity
from provisioner.verify.read.to_model import Place
from provisioner.watch.readings import Readings
from pubsub_policies import model, roles

# This stands for the Pub/Sub service agent where the project's number could not be read.
UNKNOWN_AGENT = "the Pub/Sub service agent"

Resource = pubsub.Topic | pubsub.Subscription


class LiveStream:
    def __init__(
        self, cloud: Cloud, readings: Readings, migration: Migration, key: Mapping[str, Any] | None, whole_run: Once
    ) -> None:
        """Read the stream. `whole_run` keeps the answers that stay good across applies."""
        project = readings.project
        # Streams in several regions share a Project, so its cloud may be for another region.
        self.cloud = cloud
        self.readings = readings
        self.project = project
        self.migration = migration
        self.identity = Identity(cloud, migration, key)
        self.survey = survey.Survey()
        self._whole_run = whole_run
        # What the project's lists leave in doubt is asked for again, in answers that no other stream shares.
        self._by_name = Project(project.cloud)
        self._doubted: set[str] = set()
        self._wanted: dict[str, Resource] = {}
        for topic in migration.all_topics:
            self._wanted[topic.path] = desired.topic(migration, topic)
        for subscription in migration.all_subscriptions:
            self._wanted[subscription.path] = desired.subscription(migration, subscription)

        self._read_resources()
        self._read_access()

    @cached_property
    def places(self) -> list[Place]:
        """Return the project, and then the spec's topics and subscriptions."""
        return [("project", self.project.id), *map(to_model.place_of, self._wanted)]

    def account(self) -> dict[str, Any] | None:
        return self._by_name.account(self.migration.account.email)

    def schema(self) -> pubsub.Schema | None:
        if self.migration.schema is None:
            return None
        return self._by_name.schema(self.migration.schema.path)

    def _resource(self, path: str) -> Any:
        """Return one of the spec's topics or subscriptions, or None if it does not exist."""
        resource = self._look_up(path)
        with suppress(*errors.UNREADABLE):
            # A list may still hold what was just deleted.
            if self.policy(to_model.place_of(path)) is None:
                return None
        return resource

    def policy(self, place: Place) -> iam.Policy | None:
        """Return a policy, or None if its resource does not exist."""
        path = place[1]
        if path in self._wanted and not self._may_exist(path):
            return None
        return self.project.policy(*place)

    @cached_property
    def parts(self) -> dict[str, Callable[[], Any]]:
        """Return the read of each topic, subscription and schema by its path, and of the account by its email."""
        parts: dict[str, Callable[[], Any]] = {path: partial(self._resource, path) for path in self._wanted}
        if self.migration.schema:
            parts[self.migration.schema.path] = self.schema
        parts[self.migration.account.email] = self.account
        return parts

    @cached_property
    def found(self) -> dict[str, Any]:
        """Return the parts that are known to exist."""
        return gather.already_read(lambda name: self.parts[name](), self.parts)

    @cached_property
    def missing(self) -> set[str]:
        """Return the names of the parts that are known not to exist."""
        missing = set()
        for name in self.parts.keys() - self.found.keys():
            with suppress(*errors.UNREADABLE):
                if self.parts[name]() is None:
                    missing.add(name)
        return missing

    @property
    def is_whole(self) -> bool:
        return len(self.found) == len(self.parts)

    @cached_property
    def topics(self) -> dict[str, pubsub.Topic]:
        return {path: live for path, live in self.found.items() if isinstance(live, pubsub.Topic)}

    @cached_property
    def subscriptions(self) -> dict[str, pubsub.Subscription]:
        return {path: live for path, live in self.found.items() if isinstance(live, pubsub.Subscription)}

    @cached_property
    def newer_fields(self) -> dict[str, set[str]]:
        """Return, by path, the fields that are set and that the client library does not know."""
        newer = {}
        resources: dict[str, Resource] = {**self.topics, **self.subscriptions}
        for path, resource in resources.items():
            if fields := settings.newer_fields(resource):
                newer[path] = fields
        return newer

    @cached_property
    def needed(self) -> list[grants.Needed]:
        try:
            agent = grants.service_agent(self.project.number())
        except errors.UNREADABLE:
            agent = UNKNOWN_AGENT
        return grants.needed_grants(self.migration, agent)

    @cached_property
    def needed_on(self) -> dict[str, list[grants.Needed]]:
        by_resource = defaultdict(list)
        for needed in self.needed:
            by_resource[needed.resource].append(needed)
        return dict(by_resource)

    @cached_property
    def members(self) -> frozenset[str]:
        """Return, in lower case, the members whose grants the migration answers for."""
        members = {self.migration.account.member, *self.migration.publishers}
        for subscription in self.migration.subscriptions:
            members.update(subscription.consumers)
        return frozenset(member.lower() for member in members)

    @cached_property
    def places_elsewhere(self) -> list[Place]:
        """Return the other resources on which the survey saw the account hold a role."""
        seen = self.survey.places.get(self.migration.account.member.lower(), ())
        own = {*self.places, ("account", self.migration.account.email)}
        return sorted(set(seen) - own)

    @cached_property
    def topics_with_changes(self) -> list[str]:
        """Return the paths of the migration's own topics, without the one that carries only heartbeats."""
        return [topic.path for topic in self.migration.all_topics if topic != self.migration.side_topic]

    @cached_property
    def shared_dead_letter_topics(self) -> set[str]:
        """Return the paths of the dead-letter topics that the migration uses, and did not create."""
        shared = set()
        for subscription in self.migration.subscriptions:
            if subscription.dead_letter and subscription.dead_letter.reader is None:
                shared.add(subscription.dead_letter.topic_path)
        return shared

    def subscriptions_of(self, topic: str) -> tuple[str, ...]:
        return self._by_name.subscriptions_of(topic)

    def _look_up(self, path: str) -> Any:
        if path in self._doubted:
            return self._by_name.topic_or_subscription(path)
        return self.project.topics_and_subscriptions()[path]

    def _may_exist(self, path: str) -> bool:
        """Raise if Pub/Sub is out of reach, since each further call would take a minute to fail in the same way."""
        try:
            return self._look_up(path) is not None
        except errors.UNREADABLE as error:
            if errors.is_denied(error):
                return True
            raise

    def _read_resources(self) -> None:
        """Read all that needs no earlier answer."""
        project, spec = self.project, self.migration.spec
        reads: list[Callable[[], object]] = [
            self._read_topics_and_subscriptions,
            self.identity.become,
            self.account,
            self.schema,
            partial(project.keys, self.migration.account.email),
            project.accounts,
            self.readings.read_ahead,
            project.number,
        ]
        if spec.alerts is not None:
            reads += [project.alert_policies, project.dashboards]
        if spec.enable_apis:
            reads.append(partial(project.disabled_apis, project.id))
        read_ahead(*reads)

    def _read_topics_and_subscriptions(self) -> None:
        """The project's lists can lag, so what they lack or show to be wrong is asked for by name."""
        try:
            listed = self.project.topics_and_subscriptions()
        except errors.UNREADABLE as error:
            if not errors.is_denied(error):
                raise
            listed = {}
        for path, wanted in self._wanted.items():
            if path not in listed or settings.differences(listed[path], wanted):
                self._doubted.add(path)
        self.project.cloud.expect(self._doubted)
        read_ahead(*(partial(self._look_up, path) for path in self._doubted))

    def _read_access(self) -> None:
        """Read the policies and test the account's permissions, and then read what those lead to."""
        project, email = self.project, self.migration.account.email
        granted = [(needed.kind, needed.resource) for needed in self.needed]
        places = list(dict.fromkeys([*self.places, ("account", email), *granted]))
        reachable = {place for place in self.places if self._is_reachable(place)}
        topics = [topic.path for topic in self.migration.all_topics if ("topic", topic.path) in reachable]
        topics += self.shared_dead_letter_topics

        def take_survey() -> None:
            self.survey = survey.take(project, {*self._wanted, email}, self._whole_run)

        read_ahead(
            partial(self.identity.try_out, reachable),
            partial(gather.readable, self.policy, places),
            partial(gather.readable, self.subscriptions_of, topics),
            take_survey,
        )
        # The survey only says where to look, since an apply may have removed a grant after it.
        self.policies_elsewhere = gather.policies(project, self.places_elsewhere)
        self.estate = self._build_estate(gather.already_read(self.policy, places), topics)

    def _build_estate(self, policies: dict[Place, iam.Policy], topics: list[str]) -> model.Estate:
        role_names = set()
        for grant in to_model.grants(policies | self.policies_elsewhere):
            role = str(grant.role)
            # Anyone's custom role may let them read the changes.
            if not role.startswith("roles/") or (str(grant.member).lower() in self.members and role not in roles.ROLES):
                role_names.add(role)
        attached = gather.already_read(self.subscriptions_of, topics)
        # Only the subscriptions and grants of someone else's topic are judged, so its settings are left empty.
        shared = [pubsub.Topic(name=path) for path in self.shared_dead_letter_topics if path in attached]
        numbers = {}
        with suppress(*errors.UNREADABLE):
            numbers[self.project.id] = self.project.number()
        return to_model.build(
            [*self.topics.values(), *shared],
            self.subscriptions.values(),
            policies,
            attached={topic: attached.get(topic, model.UNKNOWN) for topic in topics},
            roles=gather.readable(self.project.role, role_names),
            numbers=numbers,
        )

    def _is_reachable(self, place: Place) -> bool:
        try:
            return place[0] == "project" or self._may_exist(place[1])
        except errors.UNREADABLE:
            return False
