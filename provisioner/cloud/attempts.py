"""Reads that may fail without ending the run."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from google.api_core import exceptions

from provisioner.cloud import errors
from pubsub_policies.findings import Finding, Status

T = TypeVar("T")

REVIEWER = errors.REVIEWER
Spreading = errors.Propagating


@dataclass(frozen=True)
class Unread:
    """Stands for what a failed call would have returned."""

    error: Exception

    @property
    def denied(self) -> bool:
        return isinstance(self.error, exceptions.Forbidden)

    @property
    def problem(self) -> str:
        return errors.diagnose(self.error)[0]

    @property
    def fix(self) -> str:
        return errors.diagnose(self.error)[1] or "Run it again."

    def finding(self, rule: str, resource: str, what: str, role: str, status: Status = "unknown") -> Finding:
        """`what` completes "could not …". `role` is the one that cures a denial."""
        return errors.unknown(self.error, rule, resource, what, role, status)


def attempt(read: Callable[..., T], /, *args: Any, **kwargs: Any) -> T | Unread:
    try:
        return read(*args, **kwargs)
    except (*errors.FAILURES, errors.Blocked) as error:
        return Unread(error)


def find(read: Callable[..., T], /, *args: Any, **kwargs: Any) -> T | Unread | None:
    """An attempt where absence is None."""
    result = attempt(read, *args, **kwargs)
    return None if isinstance(result, Unread) and isinstance(result.error, exceptions.NotFound) else result
