"""The one reader of what is live in a project.

Each read is made once, however many threads ask for it. A read that failed raises wherever its answer is used, so a
caller either lets the command stop, or catches `errors.UNREADABLE` and reports `errors.unknown(...)`.
"""

from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeVar, cast

from google import pubsub_v1 as pubsub
from google.api_core import exceptions

from provisioner import concurrency
from provisioner.cloud import Cloud, clock, errors, iam, resource_manager, services
from pubsub_policies import paths

if TYPE_CHECKING:
    from google.cloud.resourcemanager_v3 import Project as ProjectDetails

T = TypeVar("T")
Method = TypeVar("Method", bound=Callable[..., Any])
Json = dict[str, Any]


def read_ahead(*reads: Callable[[], object]) -> None:
    """Make reads of a Project side by side, so that the code which uses them afterwards does not wait for each."""

    def read_quietly(read: Callable[[], object]) -> None:
        # The Project keeps the error, and raises it again where the answer is used.
        with suppress(*errors.UNREADABLE):
            read()

    concurrency.each(read_quietly, reads)


def _read_once(method: Method) -> Method:
    @wraps(method)
    def remembering(project: "Project", *arguments: Hashable) -> Any:
        return project.once((method.__name__, *arguments), lambda: method(project, *arguments))

    return cast(Method, remembering)


class Project:
    """A project as it was when each part was first read. Make a new Project to see later changes.

    Callers share the answers, so they must not change them.
    """

    def __init__(self, cloud: Cloud) -> None:
        self.cloud = cloud
        self.id = cloud.project
        self.path = paths.project(cloud.project)
        self._answers = concurrency.Once()

    def once(self, key: Hashable, read: Callable[[], T]) -> T:
        """Share a read that is defined elsewhere, such as a metric's or the audit log's."""
        return self._answers.get(key, read)

    @_read_once
    def details(self) -> "ProjectDetails":
        """Return Resource Manager's record of the project."""
        return resource_manager.get_project(self.cloud, self.id)

    def remember_details(self, details: "ProjectDetails") -> None:
        """Take the project's record from a list of projects, which saves a call."""
        self.once(("details",), lambda: details)

    def number(self) -> str:
        return paths.short_id(self.details().name)

    def state(self) -> str:
        """Return the project's state, such as ACTIVE. A state that is newer than the client has only a number."""
        state = self.details().state
        return str(getattr(state, "name", state))

    def is_named(self, id_or_number: str) -> bool:
        """Say whether this is known to be the project that one of Google's errors names."""
        try:
            return id_or_number == self.id or id_or_number == self.number()
        except errors.UNREADABLE:
            return False

    @_read_once
    def now(self) -> float:
        """Return Google's time, in seconds since the epoch."""
        try:
            return clock.exact_now(self.cloud)
        except errors.UNREADABLE:
            # Pub/Sub is out of reach, and the reads of its lists will say so.
            return self.cloud.now()

    @_read_once
    def caller(self) -> str | None:
        return self.cloud.member()

    @_read_once
    def disabled_apis(self, project_id: str) -> set[str]:
        """Return those of our APIs that are off in this project, or in the one that its calls are charged to."""
        return services.disabled_apis(self.cloud, project_id, services.APIS)

    # A list can lag behind a change by some seconds. Each list is keyed by path.

    @_read_once
    def topics(self) -> Mapping[str, pubsub.Topic]:
        return self._list(self.cloud.publisher.list_topics)

    @_read_once
    def subscriptions(self) -> Mapping[str, pubsub.Subscription]:
        return self._list(self.cloud.subscriber.list_subscriptions)

    @_read_once
    def snapshots(self) -> Mapping[str, pubsub.Snapshot]:
        return self._list(self.cloud.subscriber.list_snapshots)

    @_read_once
    def topics_and_subscriptions(self) -> Mapping[str, Any]:
        read_ahead(self.subscriptions, self.topics)
        resources = {**self.subscriptions(), **self.topics()}
        self.cloud.expect(resources)
        return resources

    def _list(self, method: Callable[..., Any]) -> dict[str, Any]:
        resources = self.cloud.call(method, project=self.path, page_size=1000)
        return {resource.name: resource for resource in resources}

    @_read_once
    def accounts(self) -> Mapping[str, Json]:
        """Return the project's service accounts, by email."""
        accounts = self.cloud.pages("iam", f"v1/{self.path}/serviceAccounts", "accounts", {"pageSize": 100})
        return {account["email"]: account for account in accounts}

    # A resource that is asked for by name may be in any project. The answer is None if it does not exist.

    @_read_once
    def topic(self, path: str) -> pubsub.Topic | None:
        return self.cloud.find(self.cloud.publisher.get_topic, topic=path)

    @_read_once
    def subscription(self, path: str) -> pubsub.Subscription | None:
        return self.cloud.find(self.cloud.subscriber.get_subscription, subscription=path)

    def topic_or_subscription(self, path: str) -> pubsub.Topic | pubsub.Subscription | None:
        if paths.kind_of(path) == "topic":
            return self.topic(path)
        return self.subscription(path)

    @_read_once
    def schema(self, path: str) -> pubsub.Schema | None:
        return self.cloud.find(self.cloud.schemas.get_schema, name=path, view="FULL")

    @_read_once
    def account(self, email: str) -> Json | None:
        return self._find("iam", iam.account_path(email))

    @_read_once
    def keys(self, email: str) -> list[Json]:
        """Return the keys that people made for a service account. Google rotates its own."""
        answer = self.cloud.rest("GET", "iam", f"{iam.account_path(email)}/keys", query={"keyTypes": "USER_MANAGED"})
        return list(answer.get("keys", ()))

    @_read_once
    def policy(self, kind: iam.Kind, resource: str) -> iam.Policy | None:
        try:
            return iam.get_policy(self.cloud, kind, resource)
        except exceptions.NotFound:
            return None

    def _find(self, service: str, path: str) -> Json | None:
        try:
            return self.cloud.rest("GET", service, path)
        except exceptions.NotFound:
            return None

    @_read_once
    def subscriptions_of(self, topic: str) -> tuple[str, ...]:
        """Return the paths of a topic's subscriptions, whichever projects they are in."""
        return tuple(self.cloud.call(self.cloud.publisher.list_topic_subscriptions, topic=topic, page_size=1000))

    @_read_once
    def held(self, kind: iam.Kind, resource: str, *permissions: str) -> set[str]:
        """Return those of the permissions that the caller has on a resource."""
        return iam.held(self.cloud, kind, resource, permissions)

    @_read_once
    def role(self, name: str) -> frozenset[str]:
        """Return a role's permissions. A role that is missing or deleted has none."""
        role = self._find("iam", f"v1/{name}")
        if role is None or role.get("deleted"):
            return frozenset()
        return frozenset(role.get("includedPermissions", ()))

    @_read_once
    def alert_policies(self) -> list[Json]:
        return list(self.cloud.pages("monitoring", f"v3/{self.path}/alertPolicies", "alertPolicies"))

    @_read_once
    def dashboards(self) -> list[Json]:
        dashboards = list(self.cloud.pages("monitoring", f"v1/{self.path}/dashboards", "dashboards"))
        for dashboard in dashboards:
            # Google names a dashboard by the project's number, which Terraform would take for another project.
            dashboard["name"] = paths.resource(self.id, "dashboard", paths.short_id(dashboard["name"]))
        return dashboards

    def alerts_labelled(self, labels: Mapping[str, str]) -> list[Json]:
        """Return the alert policies that were rendered with these labels. There should be one."""
        return _labelled(self.alert_policies(), "userLabels", labels)

    def dashboards_labelled(self, labels: Mapping[str, str]) -> list[Json]:
        """Return the dashboards that were rendered with these labels. There should be one."""
        return _labelled(self.dashboards(), "labels", labels)


def _labelled(resources: list[Json], field: str, labels: Mapping[str, str]) -> list[Json]:
    """People and tools add labels of their own, so a resource matches if it has at least ours."""
    return [resource for resource in resources if labels.items() <= resource.get(field, {}).items()]


class Projects:
    """Gives all the migrations of a run the same Project for the same project."""

    def __init__(self) -> None:
        self._projects = concurrency.Once()

    def of(self, cloud: Cloud) -> Project:
        # A deployer has a Target of its own, and so does not see what another identity has read.
        return self._projects.get((cloud.target, cloud.project), lambda: Project(cloud))
