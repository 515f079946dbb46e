"""Makes and removes a run's temporary resources. Those of a run that was killed are swept up by a later one."""

import atexit
import re
import secrets
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from google import pubsub_v1 as pubsub
from google.api_core import exceptions

from provisioner.cloud import Cloud
from provisioner.cloud.errors import UNREADABLE, diagnose
from provisioner.formats import suggest
from pubsub_policies import paths
from pubsub_policies.units import HOUR

Kind = Literal["topic", "subscription", "snapshot"]
Resource = pubsub.Topic | pubsub.Subscription | pubsub.Snapshot

_NAME = re.compile(r"projects/[^/]+/[a-z]+/(provisioner-(?:probe|peek))-[0-9a-f]{16}")
_EXIT_SECONDS = 5


class FailedRemoval(NamedTuple):
    problem: str


# The key is the path of the resource that is left.
Leftovers = dict[str, FailedRemoval]


class Throwaway:
    def __init__(self, cloud: Cloud, purpose: Literal["probe", "peek"]) -> None:
        self._cloud, self._prefix = cloud, f"provisioner-{purpose}"
        self._name = f"{self._prefix}-{secrets.token_hex(8)}"
        self._made: list[str] = []

    def path(self, kind: Kind) -> str:
        return paths.resource(self._cloud.project, kind, self._name)

    def make(self, kind: Kind, **settings: object) -> None:
        cloud, path = self._cloud, self.path(kind)
        if not self._made:
            # Ctrl-C ends the process without unwinding other threads.
            atexit.register(self._at_exit)
        # It is noted first, since a call that fails or is interrupted may have taken effect. For the same reason a
        # retry may find it there.
        self._made.append(path)
        labels = {f"{self._prefix}-until": str(int(cloud.now()) + HOUR)}
        try:
            with suppress(exceptions.Conflict):
                cloud.call(_method(cloud, "create", kind), name=path, labels=labels, **settings)
        except (exceptions.Forbidden, exceptions.BadRequest):
            self._made.remove(path)
            raise

    def remove(self) -> Leftovers:
        leftovers = _delete(self._cloud, reversed(self._made))
        atexit.unregister(self._at_exit)
        return leftovers

    def _at_exit(self) -> None:
        for path in reversed(self._made):
            kind = paths.kind_of(path)
            with suppress(*UNREADABLE):
                _method(self._cloud, "delete", kind)({kind: path}, retry=None, timeout=_EXIT_SECONDS)


def is_throwaway(resource: Resource) -> bool:
    return _deadline(resource) is not None


def sweep(cloud: Cloud, resources: Iterable[Resource]) -> Leftovers:
    """Remove those of killed runs. One whose deadline has not passed may belong to a run that is going on."""
    abandoned = []
    for resource in resources:
        deadline = _deadline(resource)
        if deadline and deadline < cloud.now():
            abandoned.append(resource.name)
    return _delete(cloud, abandoned)


def how_to_remove(path: str) -> str:
    delete = suggest.shell("gcloud", "pubsub", f"{paths.kind_of(path)}s", "delete", path)
    return f"A `verify` an hour from now removes it, or run {delete}."


def _deadline(resource: Resource) -> int | None:
    named = _NAME.fullmatch(resource.name)
    if named is None:
        return None
    label = resource.labels.get(f"{named[1]}-until", "")
    if not label.isdecimal():
        return None
    return int(label)


def _method(cloud: Cloud, verb: str, kind: str) -> Callable[..., Any]:
    client: object
    if kind == "topic":
        client = cloud.publisher
    else:
        client = cloud.subscriber
    method: Callable[..., Any] = getattr(client, f"{verb}_{kind}")
    return method


def _delete(cloud: Cloud, doomed: Iterable[str]) -> Leftovers:
    leftovers = {}
    for path in doomed:
        kind = paths.kind_of(path)
        try:
            cloud.call(_method(cloud, "delete", kind), **{kind: path})
        except exceptions.NotFound:
            continue
        except UNREADABLE as error:
            problem, _ = diagnose(error)
            leftovers[path] = FailedRemoval(problem)
    return leftovers
