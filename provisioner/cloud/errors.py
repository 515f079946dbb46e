"""Says what Google's errors mean to the user.

gRPC and REST raise different classes for one status, so catch the common parents:
Forbidden, NotFound, Conflict, BadRequest and TooManyRequests.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields

import requests
from google.api_core import exceptions
from google.auth.exceptions import GoogleAuthError, TransportError

from provisioner.errors import CannotFinish
from provisioner.formats import suggest
from pubsub_policies.findings import Finding, Status

# This is the least of Google's roles that can read IAM policies.
REVIEWER = "roles/iam.securityReviewer"

_LOG_IN = "Run `gcloud auth application-default login`."
_GET_ROLES = "Check the name, and your roles: `provisioner verify` and `provisioner plan` name those that you lack."


class Blocked(CannotFinish):
    """A 403 that no role on the resource would fix."""

    def __init__(self, problem: str, fix: str) -> None:
        self.problem, self.fix = problem, fix
        super().__init__(f"{problem}. {fix}")


class ApiDisabled(Blocked):
    """`project` is the one that the call is charged to, which may be the caller's own. Google gives its number."""

    def __init__(self, api: str, project: str) -> None:
        self.api, self.project = api, project
        enable = suggest.shell("gcloud", "services", "enable", api, "--project", project)
        super().__init__(f"{api} is not enabled in project {project}", f"Run {enable}.")


class PerimeterDenied(Blocked):
    def __init__(self, message: str) -> None:
        super().__init__(
            f"VPC Service Controls refused the call, whatever roles you hold: {message.rstrip('.')}",
            "Run from inside the perimeter, or give its administrator that identifier and ask for an ingress rule.",
        )


def message_of(error: exceptions.GoogleAPICallError) -> str:
    """Return Google's own words, without the method and address that the REST layer puts in front."""
    return re.sub(r"^[A-Z]+ https?://\S+: ", "", str(error.message))


def blocked(text: str) -> Blocked | None:
    """Return the cause, if an error's text shows that a 403 is not about roles."""
    if "vpcServiceControlsUniqueIdentifier" in text:
        start = max(text.find("Request is prohibited"), 0)
        return PerimeterDenied(text[start:].partition("\n")[0])
    if found := re.search(r"/apis/api/([\w.-]+)/overview\?project=([\w-]+)", text):
        return ApiDisabled(found[1], found[2])
    if found := re.search(r"required permission to use project (?:project:)?([\w-]+)", text):
        return Blocked(
            f"your credentials charge calls to project {found[1]}, which you may not use",
            "Get roles/serviceusage.serviceUsageConsumer there, or choose another with "
            "`gcloud auth application-default set-quota-project`.",
        )
    if "API requires a quota project" in text:
        return Blocked(
            "the API wants a project to charge your calls to, and your credentials name none",
            "Run `gcloud auth application-default set-quota-project PROJECT`.",
        )
    if "requires billing to be enabled" in text:
        project = re.search(r"billing on project #?([\w-]+)", text)
        name = project[1] if project else "PROJECT"
        link = suggest.shell("gcloud", "billing", "projects", "link", name, "--billing-account", "ACCOUNT")
        return Blocked("the API answers only projects that have a billing account", f"Run {link}.")
    if "insufficient authentication scopes" in text:
        return Blocked("your credentials lack the cloud-platform scope", f"Give this machine that scope. Or: {_LOG_IN}")
    return None


def is_transient(error: Exception) -> bool:
    if isinstance(error, exceptions.MethodNotImplemented):
        return False
    if isinstance(error, GoogleAuthError) and error.retryable:
        return True
    return isinstance(
        error,
        exceptions.ServerError
        | exceptions.TooManyRequests
        | exceptions.Aborted
        | requests.ConnectionError
        | requests.Timeout
        | requests.exceptions.ChunkedEncodingError
        | TransportError,
    )


def diagnose(error: Exception) -> tuple[str, str]:
    """Return what went wrong, as a clause, and the fix."""
    if isinstance(error, Blocked):
        return error.problem, error.fix
    if isinstance(error, exceptions.RetryError):
        return f"the API kept failing ({str(error.cause)[:300]})", "Check the network and quotas, then run it again."
    if isinstance(error, exceptions.GoogleAPICallError):
        problem = f"the API answered {int(error.code or 0)}: {message_of(error).rstrip('.')}"
        if isinstance(error, exceptions.Unauthorized):
            return problem, _LOG_IN
        if is_denied(error):
            return problem, _GET_ROLES
        return problem, ""
    if isinstance(error, GoogleAuthError) and not isinstance(error, TransportError):
        return f"the credentials did not work ({error.args[0]})", _LOG_IN
    return f"the API could not be reached ({error})", "Check the network, then run it again."


def explain(error: Exception) -> str:
    problem, fix = diagnose(error)
    return f"{problem[0].upper()}{problem[1:]}. {fix}".rstrip()


FAILURES = (exceptions.GoogleAPIError, GoogleAuthError, requests.RequestException)
# Catch these around a read whose failure should not end the run.
UNREADABLE = (*FAILURES, Blocked)


class Propagating(Finding):
    """A finding that time alone may cure, because grants, accounts and enabled APIs take minutes to propagate."""

    @classmethod
    def of(cls, finding: Finding) -> "Propagating":
        return cls(**{field.name: getattr(finding, field.name) for field in fields(finding)})


def is_denied(error: Exception) -> bool:
    """Say whether a role would cure the error."""
    return isinstance(error, exceptions.Forbidden)


def unknown(error: Exception, rule: str, resource: str, what: str, role: str, status: Status = "unknown") -> Finding:
    """Report a failed read. `what` completes "could not …", and `role` is the one that cures a denial."""
    problem, fix = diagnose(error)
    if is_denied(error):
        place = resource if resource.startswith(("folders/", "organizations/")) else "the project"
        fix = f"Run it as someone with {role} on {place}."
    finding = Finding(rule, status, resource, f"could not {what}: {problem}", fix or "Run it again.")
    if isinstance(error, ApiDisabled):
        # An API that was just enabled goes on answering that it is off for a while.
        return Propagating.of(finding)
    return finding


@contextmanager
def explained() -> Iterator[None]:
    """Turn any error of Google's libraries that nobody handled into a message and exit 3."""
    try:
        yield
    except FAILURES as error:
        raise CannotFinish(explain(error)) from error
