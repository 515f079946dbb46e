"""Tells members apart, and answers whether an estate gives a member a permission."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Literal

from .model import Estate, Grant, Level, Unknown
from .paths import project_id_of, project_of
from .roles import ROLES

Answer = Literal["yes", "no", "maybe"]
Name = str | Unknown

PUBLIC = ("allUsers", "allAuthenticatedUsers")
_PUBSUB_AGENT = re.compile(r"serviceAccount:service-(\w+)@gcp-sa-pubsub\.iam\.gserviceaccount\.com")
# Users can name an account service-123 too, so the domain has to be one of Google's.
_GOOGLE_AGENT = re.compile(
    r"serviceAccount:[^@]+@((system|cloudservices)\.gserviceaccount\.com"
    r"|(gcp-sa-[\w-]+|gs-project-accounts|cloud-logs|gcf-admin-robot"
    r"|container-engine-robot|dataflow-service-producer-prod|serverless-robot-prod|compute-system|cloudcomposer-accounts"
    r"|dlp-api|cloud-ml\.google\.com|security-center-api)\.iam\.gserviceaccount\.com)"
)


def service_agent(domain: str, number: str = "PROJECT_NUMBER") -> str:
    """The member that one of Google's services acts as in a project."""
    return f"serviceAccount:service-{number}@{domain}.iam.gserviceaccount.com"


# AGENT stands for Pub/Sub's agent where the project's number is not known, and ANY_AGENT where the project is not.
AGENT = service_agent("gcp-sa-pubsub")
ANY_AGENT = service_agent("gcp-sa-pubsub", "ITS_PROJECT_NUMBER")


def agent_of(path: str, numbers: Mapping[str, str]) -> str:
    """The Pub/Sub service agent that acts for a topic or subscription."""
    if project_of(path) is None:
        return ANY_AGENT
    number = numbers.get(project_id_of(path))
    if number is None:
        return AGENT
    return service_agent("gcp-sa-pubsub", number)


def agent_number(member: Name) -> str | None:
    """The project number in the name of a Pub/Sub service agent."""
    if isinstance(member, Unknown):
        return None
    match = _PUBSUB_AGENT.fullmatch(member)
    if match is None:
        return None
    return match[1]


def is_google_agent(member: Name) -> bool:
    if isinstance(member, Unknown):
        return bool(member.among) and all(map(is_google_agent, member.among))
    return bool(_GOOGLE_AGENT.fullmatch(member))


def identity(member: Name) -> Name:
    """The form in which to compare members, since IAM ignores the case of an email."""
    if isinstance(member, str):
        return member.lower()
    return member


# This stands for every folder and organisation, since a plan does not show which of them a project is in.
_ABOVE = "above"
_UNPLACED_AGENT = "the agent of a project whose number is not known"
_EVERYONE = tuple(map(identity, PUBLIC))


class AccessIndex:
    """Indexes the grants, so that a large estate is not searched once for each of them.

    A resource that is not known yet is one of its own plan's, so it raises doubt only there.
    """

    def __init__(self, estate: Estate) -> None:
        self._estate = estate
        self._known_numbers = set(estate.project_numbers.values())
        # These have the roles by resource and holder. A holder of None is anyone.
        self._certain_roles: dict[tuple[Name, Name], set[Name]] = defaultdict(set)
        self._possible_roles: dict[tuple[Name, Name | None], set[Name]] = defaultdict(set)
        # These have the resources by plan, level and possible holder.
        self._unknown_places: dict[tuple[str, Level, Name | None], set[Unknown]] = defaultdict(set)
        self._known_places: dict[tuple[str, Level, Name | None], set[str]] = defaultdict(set)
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
        if agent_number(member):
            return [identity(member), identity(AGENT)]
        return [identity(member)]

    def _add(self, grant: Grant) -> None:
        path = grant.path
        if str(path).startswith(("folders/", "organizations/")):
            path = _ABOVE
        names = self.names(grant.member)
        if not grant.condition:
            for name in names:
                self._certain_roles[path, name].add(grant.role)
        for holder in self._possible_holders(grant, names):
            self._possible_roles[path, holder].add(grant.role)
            if isinstance(path, Unknown):
                self._unknown_places[grant.source, grant.level, holder].add(path)
            else:
                self._known_places[grant.source, grant.level, holder].add(path)

    def _possible_holders(self, grant: Grant, names: list[Name]) -> list[Name | None]:
        if grant.partial:
            return [None]
        if not isinstance(grant.member, Unknown):
            return [*names]
        if not grant.member.among:
            return [None]
        holders: list[Name | None] = []
        for candidate in grant.member.among:
            holders += self.names(candidate)
        return holders

    def permissions(self, role: Name) -> frozenset[str] | None:
        """What a role allows, or None if that is not known. A predefined role has only what `roles.py` lists."""
        if isinstance(role, Unknown):
            return None
        if role in ROLES:
            return ROLES[role]
        if role.startswith("roles/"):
            return self._estate.roles.get(role, frozenset())
        return self._estate.roles.get(role)

    def role_has(self, role: Name, permission: str) -> Answer:
        permissions = self.permissions(role)
        if permissions is None:
            return "maybe"
        if permission in permissions:
            return "yes"
        return "no"

    def allows(self, member: Name, permission: str, level: Level, path: Name, source: str = "") -> Answer:
        """Whether a grant on the resource, or above it, gives the permission. `source` is the plan that asks."""
        places: list[Name] = [path, project_of(path) or path, _ABOVE]
        holders = [*self.holders(member), *_EVERYONE]
        for holder in holders:
            for place in places:
                for role in self._certain_roles.get((place, holder), ()):
                    if self.role_has(role, permission) == "yes":
                        return "yes"
        for candidate in (*holders, None):
            for place in chain(places, self._could_be(level, path, source, candidate)):
                for role in self._possible_roles.get((place, candidate), ()):
                    if self.role_has(role, permission) != "no":
                        return "maybe"
        if self.unread(path):
            return "maybe"
        return "no"

    def _could_be(self, level: Level, path: Name, source: str, holder: Name | None) -> Iterator[Name]:
        """The other places where the holder has a role, and that may turn out to be this resource or its project."""
        for place in self._unknown_places.get((source, level, holder), ()):
            if isinstance(path, Unknown) or not place.among or path in place.among:
                yield place
        yield from self._unknown_places.get((source, "project", holder), ())
        if project_of(path) is None:
            yield from self._known_places.get((source, "project", holder), ())
        if isinstance(path, Unknown):
            yield from path.among or self._known_places.get((source, level, holder), set())

    def unread(self, path: Name) -> list[str]:
        """Of a live resource and its project, those whose policy could not be read."""
        if not self._estate.live:
            return []
        places = str(path), project_of(path)
        return [place for place in places if place and place not in self._estate.policies_read]
