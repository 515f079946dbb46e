"""Pub/Sub can answer 404 for a moment after a resource is created. This asks again, if the resource should exist."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import grpc

from provisioner import backoff

# A 404 is doubted for this long if the resource was just created.
NEW_SECONDS = 60
# It is doubted for this long if the resource is only thought to exist.
KNOWN_SECONDS = 2
_NAMING_FIELDS = ("name", "topic", "subscription", "snapshot", "resource")


class Expected(grpc.UnaryUnaryClientInterceptor):
    """Every Pub/Sub call passes through here, so it learns by itself of what the run creates and deletes."""

    def __init__(self) -> None:
        self._patience: dict[str, float] = {}

    def add(self, paths: Iterable[str], new: bool) -> None:
        for path in paths:
            if new:
                self._patience[path] = NEW_SECONDS
            else:
                self._patience.setdefault(path, KNOWN_SECONDS)

    def intercept_unary_unary(self, continuation: Any, client_call_details: Any, request: Any) -> Any:
        method = client_call_details.method.rpartition("/")[2]
        named = _paths_in(request)
        seconds = max((self._patience.get(path, 0) for path in named), default=0)
        if method.startswith("Delete"):
            # From here on a 404 is right, also for a retry of this call.
            self._forget(named)

        for _ in _tries(seconds):
            answer = continuation(client_call_details, request)
            code = answer.code()
            if code != grpc.StatusCode.NOT_FOUND:
                break

        if code == grpc.StatusCode.NOT_FOUND:
            self._forget(named)
        elif code == grpc.StatusCode.OK and method in ("GetTopic", "GetSubscription", "GetIamPolicy"):
            for path in named:
                if path in self._patience:
                    self._patience[path] = KNOWN_SECONDS
        elif method.startswith("Create") and code in (grpc.StatusCode.OK, grpc.StatusCode.ALREADY_EXISTS):
            self.add(named & {getattr(request, "name", "")}, new=True)
        return answer

    def _forget(self, paths: Iterable[str]) -> None:
        for path in paths:
            self._patience.pop(path, None)


def _tries(seconds: float) -> Iterator[float]:
    tries = backoff.tries(seconds, longest=2)
    if not seconds:
        return tries
    # On a slow link the first two calls could use up the time, so two more always follow.
    return itertools.chain(tries, range(2))


def _paths_in(request: Any) -> set[str]:
    paths = set()
    for field in _NAMING_FIELDS:
        value = getattr(request, field, "")
        # An update holds the resource itself, where other requests hold its path.
        paths.add(getattr(value, "name", value))
    return paths - {""}
