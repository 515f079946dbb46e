"""Defines a call to an API, and the path that every call takes through the sandbox."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from provisioner.sandbox.server import identity
from provisioner.sandbox.server.admission import SERVICES, admit
from provisioner.sandbox.server.audit_log import LOGGED_METHODS, LoggedCall
from provisioner.sandbox.server.broker import Broker
from provisioner.sandbox.server.cloud import SandboxCloud
from provisioner.sandbox.server.directory import home_of, project_of
from provisioner.sandbox.server.status import ApiError, error_info, invalid
from provisioner.sandbox.server.store import Json
from provisioner.sandbox.server.switches import Switches

T = TypeVar("T")
_PAGE = 1000
_RESPONSE_CLASSES = {
    "OK": "success",
    "DEADLINE_EXCEEDED": "deadline_exceeded",
    "INTERNAL": "internal",
    "UNAVAILABLE": "unreachable",
}
_REQUEST_METRICS = {"Publish": "topic/send_request_count", "Pull": "subscription/pull_request_count"}


@dataclass
class Call:
    cloud: SandboxCloud
    service: str
    method: str
    resource: str
    token: str = ""
    # Who a caller without a token is, on a port that admits such callers.
    member: str = ""
    quota_project: str = ""
    user_agent: str = ""
    project: str = ""
    deadline: float = float("inf")
    is_active: Callable[[], bool] = lambda: True
    parameters: list[tuple[str, str]] = field(default_factory=list)
    body: Json = field(default_factory=dict)
    content: bytes = b""
    content_type: str = ""

    @property
    def broker(self) -> Broker:
        return self.cloud.broker

    @property
    def query(self) -> dict[str, str]:
        return dict(self.parameters)

    def repeated(self, parameter: str) -> list[str]:
        return [value for name, value in self.parameters if name == parameter]

    @property
    def switches(self) -> Switches:
        with self.cloud.lock:
            return self.cloud.switchboard.of(self.project)

    @property
    def now(self) -> float:
        return self.cloud.switchboard.now(self.project)

    def run(self, handler: Callable[[], T]) -> T:
        """Admit the call, apply the fault switches, run it and log it."""
        status = "INTERNAL"
        try:
            with self.cloud.transaction():
                self._locate()
                if self.service != "oauth2":
                    self.member = identity.member(self.cloud.directory, self.cloud.secret, self.token, self.member)
                failure, applied = self._admit() if self.service in SERVICES else (None, True)
            if self.service in SERVICES:
                self._delay()
            if failure and not applied:
                raise failure
            with self.cloud.transaction():
                answer = self._audited(handler)
            if failure:
                raise failure
            status = "OK"
            return answer
        except ApiError as error:
            status = error.status
            raise
        finally:
            if self.service != "sandbox":
                with self.cloud.lock:
                    self._log(status)

    def count(self, metric: str, amount: int, **labels: str) -> None:
        """Add to a metric of the call's own topic or subscription."""
        self.broker.history.count(metric, self.resource, self.now, amount, 1, **labels)

    def may(self, permission: str, resource: str | None = None) -> bool:
        return self.cloud.access.allows(self.member, permission, resource or self.resource)

    def require(self, permission: str, resource: str | None = None) -> None:
        """Refuse the call unless its caller has the permission, on the call's own resource unless another is named."""
        if self.may(permission, resource):
            return
        messages = {
            "pubsub": "User not authorized to perform this action.",
            "cloudresourcemanager": "The caller does not have permission",
        }
        message = messages.get(self.service, f"Permission '{permission}' denied on resource (or it may not exist).")
        detail = error_info("IAM_PERMISSION_DENIED", "iam.googleapis.com", {"permission": permission})
        raise ApiError("PERMISSION_DENIED", message, detail)

    def require_on_project(self, permission: str) -> None:
        self.require(permission, f"projects/{self.project}")

    def page(self, items: Sequence[T], size: int, token: str, most: int = _PAGE) -> tuple[Sequence[T], str]:
        """Return one page of a list, and the token of the next."""
        if size < 0 or (token and not (token.isdecimal() and len(token) < 10)):
            raise invalid("The page size or page token is not valid.")
        start = int(token or 0)
        end = start + min(size or most, self.switches.page_size or most)
        return items[start:end], str(end) if end < len(items) else ""

    def listing(self, key: str, items: Sequence[Any], most: int = _PAGE) -> Json:
        """Return one page of a list, as the JSON APIs give it."""
        size = int(self.query.get("pageSize") or self.query.get("maxResults") or 0)
        found, token = self.page(items, size, self.query.get("pageToken", ""), most)
        return {name: value for name, value in ((key, found), ("nextPageToken", token)) if value}

    def _audited(self, handler: Callable[[], T]) -> T:
        """Run the handler. Google's audit log records a change that was refused as well as one that was made."""
        if self.service != "pubsub" or self.method not in LOGGED_METHODS:
            return handler()
        method = LOGGED_METHODS[self.method]
        entry = LoggedCall(self.project, self.now, method, self.resource, self.member, self.user_agent)
        try:
            answer = handler()
        except ApiError as error:
            self.broker.audit_log.add(entry._replace(status=error.status))
            raise
        self.broker.audit_log.add(entry)
        return answer

    def _locate(self) -> None:
        """Name the resource by project id and email, however the caller named it."""
        given, directory = project_of(self.resource), self.cloud.directory
        if not given:
            return
        parts = self.resource.split("/")
        parts[1] = directory.resolve(given)
        if parts[2:3] == ["serviceAccounts"] and len(parts) > 3:
            parts[3] = directory.email_of(parts[3])
            if given == "-":
                parts[1] = home_of(parts[3]) or given
        self.project, self.resource = parts[1], "/".join(parts)

    def _admit(self) -> tuple[ApiError | None, bool]:
        admit(self)
        return self.cloud.switchboard.failure(self.project, self.method, self.resource, self.member)

    def _log(self, status: str) -> None:
        self.cloud.calls.append((self.project, self.method, self.resource, self.member, status))
        exists = self.resource in self.broker.topics or self.resource in self.broker.subscriptions
        if self.method in _REQUEST_METRICS and exists:
            self.count(
                _REQUEST_METRICS[self.method],
                1,
                response_class=_RESPONSE_CLASSES.get(status, "invalid"),
                response_code="success" if status == "OK" else status.lower(),
            )

    def _delay(self) -> None:
        if latency := self.switches.latency:
            time.sleep(latency)
        while self.method == "Publish" and self.switches.stall_publishes:
            time.sleep(0.05)
            if not self.is_active():
                raise ApiError("DEADLINE_EXCEEDED", "The caller gave up on a stalled publish.")
