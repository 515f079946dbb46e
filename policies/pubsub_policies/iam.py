"""What roles allow, and whether an estate grants it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Literal

from .model import Estate, Grant, Level, Unknown, project_of, short_id

PUBLISH = "pubsub.topics.publish"
CONSUME = "pubsub.subscriptions.consume"
_READ = frozenset({"pubsub.topics.get", "pubsub.subscriptions.get"})
_ALL = _READ | {PUBLISH, CONSUME}
# Only the permissions that rules ask about.
ROLES = {
    "roles/pubsub.publisher": frozenset({PUBLISH}),
    "roles/pubsub.subscriber": frozenset({CONSUME}),
    "roles/pubsub.viewer": _READ,
    "roles/viewer": _READ,
    "roles/pubsub.editor": _ALL,
    "roles/pubsub.admin": _ALL,
    "roles/editor": _ALL,
    "roles/owner": _ALL,
}
PUBLIC = ("allUsers", "allAuthenticatedUsers")
# Stands for the Pub/Sub service agent where the project's number is not known, and where the project is not either.
AGENT = "serviceAccount:service-PROJECT_NUMBER@gcp-sa-pubsub.iam.gserviceaccount.com"
ANY_AGENT = AGENT.replace("PROJECT_NUMBER", "ITS_PROJECT_NUMBER")
_PUBSUB_AGENT = re.compile(r"serviceAccount:service-(\w+)@gcp-sa-pubsub\.iam\.gserviceaccount\.com")
# Users can name an account service-123 too, so the domain has to be one of Google's.
_GOOGLE_AGENT = re.compile(
    r"serviceAccount:[^@]+@((system|cloudservices)\.gserviceaccount\.com"
    r"|(gcp-sa-[\w-]+|gs-project-accounts|cloud-logs|gcf-admin-robot"
    r"|container-engine-robot|dataflow-service-producer-prod|serverless-robot-prod|compute-system|cloudcomposer-accounts"
    r"|dlp-api|cloud-ml\.google\.com|security-center-api)\.iam\.gserviceaccount\.com)"
)

Answer = Literal["yes", "no", "maybe"]


def is_google_agent(member: str | Unknown) -> bool:
    if isinstance(member, Unknown):
        return bool(member.among) and all(map(is_google_agent, member.among))
    return bool(_GOOGLE_AGENT.fullmatch(member))


def agent_of(path: str, numbers: Mapping[str, str]) -> str:
    """The Pub/Sub service agent that acts for a topic or subscription."""
    project = project_of(path)
    return AGENT.replace("PROJECT_NUMBER", numbers.get(short_id(project), "PROJECT_NUMBER")) if project else ANY_AGENT


def agent_number(member: str | Unknown) -> str | None:
    """The project number in the name of a Pub/Sub service agent."""
    match = _PUBSUB_AGENT.fullmatch(member) if isinstance(member, str) else None
    return match[1] if match else None


def is_pubsub_role(role: str | Unknown) -> bool:
    return isinstance(role, str) and role.startswith("roles/pubsub.")


def identity(member: str | Unknown) -> str | Unknown:
    """IAM ignores the case of an email."""
    return member.lower() if isinstance(member, str) else member


Name = str | Unknown
# Stands for every folder and organisation, since a plan does not show which of them a project is in.
_ABOVE = "above"
_UNPLACED_AGENT = "the agent of a project whose number is not known"
_EVERYONE = tuple(map(identity, PUBLIC))


class AccessIndex:
    """Answers from indexes, so that a large estate is not searched once for each of its grants.

    A resource that is not known yet is one of its own plan's, so it raises doubt only there.
    """

    def __init__(self, estate: Estate) -> None:
        self._estate = estate
        self._known_numbers = set(estate.project_numbers.values())
        # Roles by resource and holder: those held for sure, and those that may be. A holder of None is anyone.
        self._certain: dict[tuple[Name, Name], set[Name]] = defaultdict(set)
        self._possible: dict[tuple[Name, Name | None], set[Name]] = defaultdict(set)
        # Resources by plan, level and possible holder: those that are not known yet, and those that are.
        self._vague: dict[tuple[str, Level, Name | None], set[Unknown]] = defaultdict(set)
        self._named: dict[tuple[str, Level, Name | None], set[str]] = defaultdict(set)
        for grant in estate.grants:
            self._add(grant)

    def names(self, member: Name) -> list[Name]:
        """The names that a grant to this member answers to."""
        number = agent_number(member)
        if number is None:
            return [identity(member)]
        # The agent of a project whose number is known is not the agent of one whose number is not.
        if number in self._known_numbers:
            return [identity(member), identity(ANY_AGENT)]
        return [identity(member), identity(ANY_AGENT), _UNPLACED_AGENT]

    @staticmethod
    def holders(member: Name) -> list[Name]:
        """The names whose grants count for this member."""
        if member == AGENT:
            return [_UNPLACED_AGENT]
        return [identity(member), identity(AGENT)] if agent_number(member) else [identity(member)]

    def _add(self, grant: Grant) -> None:
        path = _ABOVE if str(grant.path).startswith(("folders/", "organizations/")) else grant.path
        names = self.names(grant.member)
        if not grant.condition:
            for name in names:
                self._certain[path, name].add(grant.role)
        holders: list[Name | None] = [*names]
        if isinstance(grant.member, Unknown):
            holders = [name for member in grant.member.among for name in self.names(member)]
        if grant.partial or not holders:
            holders = [None]
        for holder in holders:
            self._possible[path, holder].add(grant.role)
            if isinstance(path, Unknown):
                self._vague[grant.source, grant.level, holder].add(path)
            else:
                self._named[grant.source, grant.level, holder].add(path)

    def permissions(self, role: Name) -> frozenset[str] | None:
        """None where they are not known. Of a predefined role, only those that rules ask about."""
        if isinstance(role, Unknown):
            return None
        if role.startswith("roles/"):
            return ROLES.get(role, self._estate.roles.get(role, frozenset()))
        return self._estate.roles.get(role)

    def role_has(self, role: Name, permission: str) -> Answer:
        permissions = self.permissions(role)
        return "maybe" if permissions is None else "yes" if permission in permissions else "no"

    def allows(self, member: Name, permission: str, level: Level, path: Name, source: str = "") -> Answer:
        """Through a grant on the resource or above it. `source` is the plan that asks."""
        places: list[Name] = [path, project_of(path) or path, _ABOVE]
        holders = [*self.holders(member), *_EVERYONE]
        for holder in holders:
            for place in places:
                for role in self._certain.get((place, holder), ()):
                    if self.role_has(role, permission) == "yes":
                        return "yes"
        for candidate in (*holders, None):
            for place in chain(places, self._could_be(level, path, source, candidate)):
                if any(self.role_has(role, permission) != "no" for role in self._possible.get((place, candidate), ())):
                    return "maybe"
        return "maybe" if self.unread(path) else "no"

    def _could_be(self, level: Level, path: Name, source: str, holder: Name | None) -> Iterator[Name]:
        """Other places where the holder has a role, and that may turn out to be this resource or its project."""
        for place in self._vague.get((source, level, holder), ()):
            if isinstance(path, Unknown) or not place.among or path in place.among:
                yield place
        yield from self._vague.get((source, "project", holder), ())
        if project_of(path) is None:
            yield from self._named.get((source, "project", holder), ())
        if isinstance(path, Unknown):
            yield from path.among if path.among else self._named.get((source, level, holder), ())

    def unread(self, path: Name) -> list[str]:
        """The policies of a live resource and of its project, where they could not be read."""
        places = (str(path), project_of(path)) if self._estate.live else ()
        return [place for place in places if place and place not in self._estate.policies_read]
