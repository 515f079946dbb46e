"""Tells members apart, and answers whether an estate gives a member a permission."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Literal

from .model import Estate, Grant, Level, Unknown
from .paths import project_id_of, project_of
from .roles import ROLES

Answer = Literal["yes", "no", "maybe"]
Name = str | Unknown

# Pub/Sub's own permissions can be granted at these levels, or gained through them.
STREAM_LEVELS = ("topic", "subscription", "account", "project")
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


def is_person(member: Name) -> bool:
    """Whether the member is a user, a group or a domain."""
    return str(member).startswith(("user:", "group:", "domain:"))


def is_google_agent(member: Name) -> bool:
    if isinstance(member, Unknown):
        return bool(member.among) and all(map(is_google_agent, member.among))
    return bool(_GOOGLE_AGENT.fullmatch(member))


def key_path(key: str) -> str:
    """A key's or key ring's names joined by slashes, which is the short form that the provider also accepts."""
    if key.startswith("projects/"):
        return "/".join(key.split("/")[1::2])
    return key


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
        self._possible_roles: dict[tuple[Name, Name | None], dict[Name, Grant]] = defaultdict(dict)
        # These have the resources by plan, level and possible holder.
        self._unknown_places: dict[tuple[str, Level, Name | None], set[Unknown]] = defaultdict(set)
        self._known_places: dict[tuple[str, Level, Name | None], set[str]] = defaultdict(set)
        for grant in estate.grants:
            if grant.level in STREAM_LEVELS:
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
        if not self._estate.live and str(path).startswith(("folders/", "organizations/")):
            path = _ABOVE
        names = self.names(grant.member)
        if not grant.condition:
            for name in names:
                self._certain_roles[path, name].add(grant.role)
        for holder in self._possible_holders(grant, names):
            self._possible_roles[path, holder][grant.role] = grant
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
        places = self._places_above(path)
        for holder in (*self.holders(member), *_EVERYONE):
            for place in places:
                for role in self._certain_roles.get((place, holder), ()):
                    if self.role_has(role, permission) == "yes":
                        return "yes"
        if self.possible_grant(member, permission, level, path, source) or self.unread(path):
            return "maybe"
        return "no"

    def possible_grant(self, member: Name, permission: str, level: Level, path: Name, source: str) -> Grant | None:
        """A grant that may give the permission, depending on a condition or on a value that is not known."""
        for holder in (*self.holders(member), *_EVERYONE, None):
            for place in chain(self._places_above(path), self._could_be(level, path, source, holder)):
                for role, grant in self._possible_roles.get((place, holder), {}).items():
                    if self.role_has(role, permission) != "no":
                        return grant
        return None

    def _places_above(self, path: Name) -> list[Name]:
        """The resource, and those whose grants it inherits."""
        project = project_of(path)
        if project is None:
            return [path, _ABOVE]
        return [path, project, *self._estate.ancestors.get(project, ()), _ABOVE]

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


class PolicyIndex:
    """Finds the grants in one resource's policy, for a resource of any service.

    Another service's path is its names joined by slashes, such as PROJECT/DATASET/TABLE. A plan may not show the first
    of them, so two paths are taken for the same resource if one ends in the other.
    """

    def __init__(self, grants: Iterable[Grant]) -> None:
        self._by_name: dict[tuple[Level, Name], list[Grant]] = defaultdict(list)
        self._by_entry: dict[tuple[object, ...], list[Grant]] = defaultdict(list)
        self._by_level: dict[Level, list[Grant]] = defaultdict(list)
        # These may be on any resource of their level. A folder or an organisation may hold any project.
        self._unplaced: dict[Level, list[Grant]] = defaultdict(list)
        for grant in grants:
            self._by_name[grant.level, _last_name(grant.level, grant.path)].append(grant)
            self._by_entry[_entry(grant)].append(grant)
            self._by_level[grant.level].append(grant)
            if isinstance(grant.path, Unknown) or grant.path.startswith(("folders/", "organizations/")):
                self._unplaced[grant.level].append(grant)

    def on(self, level: Level, path: Name) -> list[Grant]:
        grants = self._by_name.get((level, _last_name(level, path)), [])
        if level in STREAM_LEVELS or isinstance(path, Unknown):
            return grants
        return [grant for grant in grants if is_same_path(str(grant.path), path)]

    def maybe_on(self, level: Level, path: Name) -> Iterator[Grant]:
        """The grants on the resource, and those whose resource may turn out to be this one."""
        if isinstance(path, Unknown):
            yield from self._by_level.get(level, ())
            return
        yield from self.on(level, path)
        for grant in self._unplaced.get(level, ()):
            if isinstance(grant.path, str) or not grant.path.among or path in grant.path.among:
                yield grant

    def equal_to(self, grant: Grant) -> list[Grant]:
        """The grants that are the same entry in the same policy."""
        same_entry = self._by_entry.get(_entry(grant), ())
        return [other for other in same_entry if is_same_path(str(other.path), str(grant.path))]


def _entry(grant: Grant) -> tuple[object, ...]:
    return grant.level, _last_name(grant.level, grant.path), grant.role, identity(grant.member), grant.condition


def _last_name(level: Level, path: Name) -> Name:
    if level in STREAM_LEVELS or isinstance(path, Unknown):
        return path
    return path.rpartition("/")[2]


def is_same_path(first: str, second: str) -> bool:
    return f"/{first}".endswith(f"/{second}") or f"/{second}".endswith(f"/{first}")
