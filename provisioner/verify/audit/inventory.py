"""Reads the projects of an audit, and follows their topics and subscriptions into other projects."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from google import pubsub_v1 as pubsub

from provisioner import progress
from provisioner.cloud import errors, iam
from provisioner.cloud.errors import REVIEWER
from provisioner.cloud.hierarchy import Hierarchy
from provisioner.cloud.project import Project, read_ahead
from provisioner.stream.throwaway import is_throwaway
from provisioner.verify.read import gather, survey, to_model
from provisioner.verify.read.to_model import Place
from provisioner.watch import backlogs
from pubsub_policies import model, paths, roles
from pubsub_policies.findings import Finding, Status


class Inventory:
    """Holds all that an audit judges. `findings` say what could not be read."""

    def __init__(self, hierarchy: Hierarchy, scopes: Sequence[str]) -> None:
        self._hierarchy = hierarchy
        self._scopes = scopes
        self.findings: list[Finding] = []
        self.projects: list[Project] = []
        self.without_pubsub: list[str] = []
        # These are keyed by path, and include what was followed into other projects.
        self.topics: dict[str, pubsub.Topic] = {}
        self.subscriptions: dict[str, pubsub.Subscription] = {}
        self.container_policies: dict[str, iam.Policy] = {}

        self._list_projects(self._find_projects())
        self.project_paths = {project.path for project in self.projects}
        self.estate = self._read_estate()

    def topics_in(self, project: Project) -> list[pubsub.Topic]:
        return [topic for path, topic in project.topics().items() if path in self.topics]

    def subscriptions_in(self, project: Project) -> list[pubsub.Subscription]:
        return [listed for path, listed in project.subscriptions().items() if path in self.subscriptions]

    def get(self, path: str) -> Any:
        """Read a topic or subscription by name, in any project."""
        return self._project_of(path).topic_or_subscription(path)

    def _project_of(self, path: str) -> Project:
        return self._hierarchy.project(paths.project_id_of(path))

    def _policy(self, place: Place) -> iam.Policy | None:
        return self._project_of(to_model.path_of(place)).policy(*place)

    def _subscriptions_of(self, topic: str) -> tuple[str, ...]:
        return self._project_of(topic).subscriptions_of(topic)

    def _find_projects(self) -> list[Project]:
        named = [self._project_of(scope) for scope in self._scopes if paths.project_of(scope)]
        containers = [scope for scope in self._scopes if not paths.project_of(scope)]
        found, failures = self._hierarchy.projects_under(containers)
        for container, error in failures.items():
            self.findings.append(errors.unknown(error, "missing", container, "list what is in it", "roles/browser"))
        return sorted({*named, *found}, key=lambda project: project.id)

    def _list_projects(self, projects: list[Project]) -> None:
        reads = [project.topics_and_subscriptions for project in projects]
        read_ahead(*reads, *(project.details for project in projects))
        for project in projects:
            try:
                project.topics_and_subscriptions()
            except errors.UNREADABLE as error:
                self._note_unlisted(project, error)
                continue
            self.projects.append(project)
            self._add(project.topics_and_subscriptions().values())

    def _note_unlisted(self, project: Project, error: Exception) -> None:
        # An organisation has many projects that have never used Pub/Sub.
        is_off = isinstance(error, errors.ApiDisabled) and project.is_named(error.project)
        if is_off and project.path not in self._scopes:
            self.without_pubsub.append(project.id)
            return
        what = "list the topics and subscriptions"
        if errors.is_denied(error):
            what += " (or the project does not exist)"
        self.findings.append(errors.unknown(error, "missing", project.path, what, roles.VIEWER))

    def _add(self, resources: Iterable[Any]) -> None:
        for resource in resources:
            if is_throwaway(resource):
                continue
            if isinstance(resource, pubsub.Topic):
                self.topics[resource.name] = resource
            else:
                self.subscriptions[resource.name] = resource

    def _read_estate(self) -> model.Estate:
        count = len(self.topics) + len(self.subscriptions)
        if count > survey.MOST_POLICIES:
            progress.say(f"Reading the policies of {count:,} topics and subscriptions.")
        read_ahead(
            *(partial(self._read_project, project) for project in self.projects),
            *(partial(backlogs.ages, project, self.subscriptions_in(project)) for project in self.projects),
        )
        self._follow_to_subscriptions()
        unreadable_topics = self._follow_to_topics()

        resource_paths = [*self.topics, *self.subscriptions]
        project_ids = {paths.project_id_of(path) for path in (*resource_paths, *self.project_paths)}
        places: list[Place] = [("project", project_id) for project_id in sorted(project_ids)]
        places += map(to_model.place_of, resource_paths)
        policies = gather.readable(self._policy, places)
        self._forget_deleted(set(resource_paths) - {path for _, path in policies})
        for project in self.projects:
            try:
                project.policy("project", project.id)
            except errors.UNREADABLE as error:
                what = "read the project's policy"
                self.findings.append(errors.unknown(error, "project-wide-role", project.path, what, REVIEWER))

        attached = gather.readable(self._subscriptions_of, self.topics)
        estate = to_model.build(
            self.topics.values(),
            self.subscriptions.values(),
            policies,
            attached={topic: attached.get(topic, model.UNKNOWN) for topic in self.topics},
            roles={},
            numbers=gather.readable(lambda project_id: self._hierarchy.project(project_id).number(), project_ids),
        )
        ancestors = {project.path: self._ancestors(project) for project in self.projects}
        grants = [*estate.grants, *self._inherited_grants(ancestors)]
        # Without its labels, --cdc cannot tell whether a topic carries changes, and the rules then say so.
        hidden = [model.Topic(path=path, labels=model.UNKNOWN, attached=model.UNKNOWN) for path in unreadable_topics]
        return replace(
            estate,
            topics=(*estate.topics, *hidden),
            grants=tuple(grants),
            roles=self._custom_roles(grants),
            ancestors=ancestors,
        )

    def _read_project(self, project: Project) -> None:
        topics = [topic.name for topic in self.topics_in(project)]
        subscriptions = [subscription.name for subscription in self.subscriptions_in(project)]
        read_ahead(
            partial(project.policy, "project", project.id),
            partial(self._read_containers_above, project),
            *(partial(project.subscriptions_of, topic) for topic in topics),
            *(partial(project.policy, *to_model.place_of(path)) for path in (*topics, *subscriptions)),
        )

    def _follow_to_subscriptions(self) -> None:
        """Add the subscriptions that other projects have on these projects' topics."""
        attached: list[str] = []
        for topic in self.topics:
            try:
                attached += self._subscriptions_of(topic)
            except errors.UNREADABLE as error:
                what = "list its subscriptions in other projects"
                self.findings.append(errors.unknown(error, "unlisted-subscription", topic, what, roles.VIEWER))
        abroad = [path for path in attached if paths.project_of(path) not in self.project_paths]
        self._add(gather.readable(self.get, abroad).values())
        for path, failure in gather.failures(self.get, abroad).items():
            what = f"judge this subscription, which project {paths.project_id_of(path)} has on an audited topic"
            self.findings.append(errors.unknown(failure, "unlisted-subscription", path, what, roles.VIEWER, "warn"))

    def _follow_to_topics(self) -> list[str]:
        """Add the other projects' topics that the subscriptions use, and return those that could not be read."""
        used = set()
        for subscription in self.subscriptions.values():
            used |= {subscription.topic, subscription.dead_letter_policy.dead_letter_topic}
        unlisted = sorted(path for path in used if paths.project_of(path) and path not in self.topics)
        self._add(gather.readable(self.get, unlisted).values())
        return list(gather.failures(self.get, unlisted))

    def _forget_deleted(self, without_policy: Iterable[str]) -> None:
        """Leave out the resources that were deleted after they were listed."""
        for path in without_policy:
            with suppress(*errors.UNREADABLE):
                if self._policy(to_model.place_of(path)) is None:
                    self.topics.pop(path, None)
                    self.subscriptions.pop(path, None)

    def _read_containers_above(self, project: Project) -> None:
        read_ahead(*(partial(self._hierarchy.policy, container) for container in self._ancestors(project)))

    def _ancestors(self, project: Project) -> tuple[str, ...]:
        """Return the folders and the organisation above a project, nearest first, as far as they can be read."""
        ancestors = []
        with suppress(*errors.UNREADABLE):
            container = project.details().parent
            while container:
                ancestors.append(container)
                container = self._hierarchy.parent(container)
        return tuple(ancestors)

    def _inherited_grants(self, ancestors: dict[str, tuple[str, ...]]) -> list[model.Grant]:
        grants: list[model.Grant] = []
        containers: set[str] = set()
        for above_project in ancestors.values():
            containers.update(above_project)
        for container in sorted(containers):
            # Whoever audits a project often holds no role above it, and that must not fail every run.
            status: Status = "unknown" if self._was_asked_about(container) else "warn"
            try:
                policy = self._hierarchy.policy(container)
            except errors.UNREADABLE as error:
                what = "read its policy, so the grants that it hands down were not counted"
                self.findings.append(errors.unknown(error, "project-wide-role", container, what, REVIEWER, status))
                continue
            self.container_policies[container] = policy
            grants += to_model.grants_in(policy, "project", container)
            try:
                self._hierarchy.parent(container)
            except errors.UNREADABLE as error:
                what = "see what is above it, so grants from there were not counted"
                finding = errors.unknown(error, "project-wide-role", container, what, "roles/browser", status)
                self.findings.append(finding)
        return grants

    def _was_asked_about(self, container: str) -> bool:
        with suppress(*errors.UNREADABLE):
            while container and container not in self._scopes:
                container = self._hierarchy.parent(container)
        return container in self._scopes

    def _custom_roles(self, grants: Iterable[model.Grant]) -> dict[str, frozenset[str]]:
        """The rules know the predefined roles, and ask only what a custom one allows."""
        custom = {str(grant.role) for grant in grants if not str(grant.role).startswith("roles/")}
        if not custom:
            return {}
        return gather.readable(self.projects[0].role, custom)
