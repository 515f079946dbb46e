"""Makes many reads of one kind side by side, and gathers those that succeed.

Leaving one out hides nothing: the Project raises its error again for the check that needs it.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from provisioner.cloud import errors, iam
from provisioner.cloud.project import Project, read_ahead
from provisioner.verify.read.to_model import Place

K = TypeVar("K")
T = TypeVar("T")


def readable(read: Callable[[K], T | None], keys: Iterable[K]) -> dict[K, T]:
    """Return the answers, by key, of the reads that succeed and find something. `read` must remember its answers."""
    wanted = list(keys)
    read_ahead(*(partial(read, key) for key in wanted))
    return already_read(read, wanted)


def already_read(read: Callable[[K], T | None], keys: Iterable[K]) -> dict[K, T]:
    """Do as `readable` does, for reads that have been made."""
    answers = {}
    for key in keys:
        with suppress(*errors.UNREADABLE):
            answer = read(key)
            if answer is not None:
                answers[key] = answer
    return answers


def failures(read: Callable[[K], object], keys: Iterable[K]) -> dict[K, Exception]:
    """Return the errors, by key, of the reads that `readable` left out because they failed."""
    failed: dict[K, Exception] = {}
    for key in keys:
        try:
            read(key)
        except errors.UNREADABLE as error:
            failed[key] = error
    return failed


def policies(project: Project, places: Iterable[Place]) -> dict[Place, iam.Policy]:
    return readable(lambda place: project.policy(*place), places)


def first_policy_failure(project: Project, places: Iterable[Place]) -> Exception | None:
    """Return the error of the first policy that `policies` could not read, if there is one."""
    failed = failures(lambda place: project.policy(*place), places)
    return next(iter(failed.values()), None)
