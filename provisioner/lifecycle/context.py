"""Holds what one run of a command knows, and each migration's part in it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from google import pubsub_v1 as pubsub

from provisioner.cloud import Cloud, errors
from provisioner.cloud.project import Project, Projects
from provisioner.concurrency import Once
from provisioner.cost import brief
from provisioner.engine.workspace import Workspace
from provisioner.report import Report
from provisioner.spec import Migration
from provisioner.target import Target
from provisioner.verify import Verifier
from pubsub_policies.findings import Finding

T = TypeVar("T")


@dataclass(frozen=True)
class RunOptions:
    yes: bool = False
    confirmed: frozenset[str] = frozenset()
    # This is how many seconds to wait for new grants to take effect.
    wait: float = 0
    terraform: str | None = None
    with_checkov: bool = False
    # Each spec has a file where `plan` saves its plan, and from which `provision` reads it.
    plan_files: Mapping[Path, Path] = field(default_factory=dict)
    save_digests: bool = False
    # This is the state of the Terraform from which `adopt` takes the stream.
    old_state: Path | None = None
    # These two tell `replace` what to work on.
    subscription: str | None = None
    table: str | None = None


class Run:
    """Holds all that is read once and shared, so that no answer outlives the run."""

    def __init__(self, migrations: Sequence[Migration], options: RunOptions, is_fleet: bool = False) -> None:
        self.migrations = migrations
        self.options = options
        self.is_fleet = is_fleet
        self.forecast = brief.summarise(migrations)
        self.projects = Projects()
        self.verifier = Verifier(self.projects, migrations)
        self.once = Once()


@dataclass(frozen=True)
class Job:
    """Holds one migration's part in a run."""

    run: Run
    migration: Migration
    target: Target
    workspace: Workspace
    cloud: Cloud

    @property
    def options(self) -> RunOptions:
        return self.run.options

    @property
    def label(self) -> str:
        """The value of the label `migration` on this migration's resources."""
        return self.migration.labels["migration"]

    @property
    def project(self) -> Project:
        """The live project, as it was before this run applied anything."""
        return self.run.projects.of(self.cloud)

    @property
    def neighbours(self) -> list[Migration]:
        """The run's migrations in this project, this one included."""
        place = (self.migration.target, self.migration.project)
        return [migration for migration in self.run.migrations if (migration.target, migration.project) == place]

    def once(self, name: str, work: Callable[[], T]) -> T:
        """Work something out once for this migration, however many steps ask for it."""
        return self.run.once.get((self.migration.path, name), work)

    def topics(self) -> Mapping[str, pubsub.Topic]:
        return self.unless_api_is_off(self.project.topics, {})

    def subscriptions(self) -> Mapping[str, pubsub.Subscription]:
        return self.unless_api_is_off(self.project.subscriptions, {})

    def topics_and_subscriptions(self) -> Mapping[str, pubsub.Topic | pubsub.Subscription]:
        return self.unless_api_is_off(self.project.topics_and_subscriptions, {})

    def snapshots(self) -> Mapping[str, pubsub.Snapshot]:
        return self.unless_api_is_off(self.project.snapshots, {})

    def unless_api_is_off(self, read: Callable[[], T], nothing: T) -> T:
        """Make a read. Return `nothing` if its API is off and the apply will turn it on."""
        try:
            return read()
        except errors.ApiDisabled:
            if self.migration.spec.enable_apis:
                return nothing
            raise

    def fresh_topics_and_subscriptions(self) -> list[pubsub.Topic | pubsub.Subscription]:
        """List the project again, for a decision that must not rest on what was read before the plan."""
        return list(Project(self.cloud).topics_and_subscriptions().values())


def stops(findings: list[Finding]) -> bool:
    """Return whether any of the findings stops a run."""
    return Report(findings).exit_code != 0
