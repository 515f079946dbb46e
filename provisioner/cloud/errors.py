"""What Google's errors mean to the user.

gRPC and REST raise different classes for one status, so catch the common parents:
Forbidden, NotFound, Conflict, BadRequest and TooManyRequests.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import requests
from google.api_core import exceptions
from google.auth.exceptions import GoogleAuthError, TransportError

from provisioner.errors import CannotFinish


class ApiDisabled(CannotFinish):
    """A 403 that no role would fix: the API is off."""

    def __init__(self, api: str, project: str) -> None:
        self.api = api
        self.problem = f"{api} is not enabled in project {project}"
        self.fix = f"Run `gcloud services enable {api} --project {project}`."
        super().__init__(f"{self.problem}. {self.fix}")


class PerimeterDenied(CannotFinish):
    """A 403 that no role would fix: VPC Service Controls."""

    def __init__(self, message: str) -> None:
        self.problem = f"VPC Service Controls refused the call, whatever roles you hold: {message.rstrip('.')}"
        self.fix = (
            "Run from inside the perimeter, or give its administrator that identifier and ask for an ingress rule."
        )
        super().__init__(f"{self.problem}. {self.fix}")


def message_of(error: exceptions.GoogleAPICallError) -> str:
    """Google's own words, without the method and address that the REST layer puts in front."""
    return re.sub(r"^[A-Z]+ https?://\S+: ", "", str(error.message))


def blocked(text: str) -> CannotFinish | None:
    """The cause, where an error's text shows that a 403 is not about roles."""
    if "vpcServiceControlsUniqueIdentifier" in text:
        return PerimeterDenied(text[max(text.find("Request is prohibited"), 0) :].partition("\n")[0])
    if found := re.search(r"/apis/api/([\w.-]+)/overview\?project=([\w-]+)", text):
        return ApiDisabled(found[1], found[2])
    return None


def is_transient(error: Exception) -> bool:
    if isinstance(error, exceptions.MethodNotImplemented):
        return False
    return isinstance(
        error,
        exceptions.ServerError
        | exceptions.TooManyRequests
        | exceptions.Aborted
        | requests.ConnectionError
        | requests.Timeout
        | TransportError,
    )


def explain(error: Exception) -> str:
    if isinstance(error, exceptions.RetryError):
        return f"The API kept failing ({str(error.cause)[:300]}). Check the network and quotas, then run it again."
    if isinstance(error, exceptions.GoogleAPICallError):
        fix = " docs/gcp.md lists the roles needed." if isinstance(error, exceptions.Forbidden) else ""
        return f"The API answered {int(error.code or 0)}: {message_of(error)}{fix}"
    if isinstance(error, GoogleAuthError):
        return f"The credentials did not work ({error.args[0]}). Run `gcloud auth application-default login`."
    return f"The API could not be reached ({error}). Check the network, then run it again."


FAILURES = (exceptions.GoogleAPIError, GoogleAuthError, requests.RequestException)


@contextmanager
def explained() -> Iterator[None]:
    """Turn any error of Google's libraries that nobody handled into a message and exit 3."""
    try:
        yield
    except FAILURES as error:
        raise CannotFinish(explain(error)) from error
