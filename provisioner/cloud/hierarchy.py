"""Reads the folders and organisations above projects. As in a Project, each read is made once."""

from collections.abc import Iterable
from functools import partial

from provisioner import concurrency
from provisioner.cloud import Cloud, errors, iam, resource_manager
from provisioner.cloud.project import Project, read_ahead
from provisioner.target import Target


class Hierarchy:
    def __init__(self, target: Target) -> None:
        self._target = target
        # These calls are about no project.
        self._cloud = Cloud(target, project="", region=None)
        self._answers = concurrency.Once()

    def project(self, project_id: str) -> Project:
        cloud = Cloud(self._target, project_id, None, self._cloud.credentials)
        return self._answers.get(("project", project_id), partial(Project, cloud))

    def policy(self, container: str) -> iam.Policy:
        """Return the policy of a folder or organisation."""
        return self._answers.get(("policy", container), partial(resource_manager.get_policy, self._cloud, container))

    def parent(self, container: str) -> str:
        """Return the folder or organisation above a folder. Above an organisation there is nothing."""
        if container.startswith("organizations/"):
            return ""
        read = partial(resource_manager.parent_of_folder, self._cloud, container)
        return self._answers.get(("parent", container), read)

    def projects_under(self, containers: Iterable[str]) -> tuple[list[Project], dict[str, Exception]]:
        """Return the projects at any depth under some folders or organisations, and why any could not be listed."""
        projects: list[Project] = []
        failures: dict[str, Exception] = {}
        level = list(containers)
        visited = set(level)
        while level:
            reads = [partial(self._projects_in, container) for container in level]
            read_ahead(*reads, *(partial(self._folders_in, container) for container in level))
            next_level = []
            for container in level:
                try:
                    projects += self._projects_in(container)
                    next_level += self._folders_in(container)
                except errors.UNREADABLE as error:
                    failures[container] = error
            level = [folder for folder in next_level if folder not in visited]
            visited.update(level)
        return projects, failures

    def _projects_in(self, container: str) -> list[Project]:
        def read() -> list[Project]:
            projects = []
            for details in resource_manager.projects_in(self._cloud, container):
                project = self.project(details.project_id)
                project.remember_details(details)
                projects.append(project)
            return projects

        return self._answers.get(("projects", container), read)

    def _folders_in(self, container: str) -> list[str]:
        def read() -> list[str]:
            folders = resource_manager.folders_in(self._cloud, container)
            for folder in folders:
                # The list has told the folder's parent, which saves a call and the permission for it.
                self._answers.get(("parent", folder), lambda: container)
            return folders

        return self._answers.get(("folders", container), read)
