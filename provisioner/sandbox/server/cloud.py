"""The whole state of the sandbox, and the path that every call takes through it."""

import os
import sqlite3
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from provisioner.sandbox.server import identity
from provisioner.sandbox.server.access import Access
from provisioner.sandbox.server.broker import Broker
from provisioner.sandbox.server.directory import Directory, home_of, number_of, project_of
from provisioner.sandbox.server.status import ApiError, error_info, invalid, precondition_failure
from provisioner.sandbox.server.store import Json, Table
from provisioner.sandbox.server.switches import Switchboard, Switches

T = TypeVar("T")
# Google's APIs that the sandbox has, by the first label of their hosts.
SERVICES = {
    "bigquery": "BigQuery API",
    "cloudbilling": "Cloud Billing API",
    "cloudkms": "Cloud Key Management Service (KMS) API",
    "cloudresourcemanager": "Cloud Resource Manager API",
    "iam": "Identity and Access Management (IAM) API",
    "iamcredentials": "IAM Service Account Credentials API",
    "monitoring": "Cloud Monitoring API",
    "pubsub": "Cloud Pub/Sub API",
    "serviceusage": "Service Usage API",
    "storage": "Cloud Storage API",
}
_CALLS_KEPT = 200_000
_PAGE = 1000
_SWEEP_SECONDS = 1


class Cloud:
    """One lock guards it all. Nothing sleeps while holding it."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db
        self.lock = threading.RLock()
        self.switchboard = Switchboard(db)
        self.directory = Directory(db, self.switchboard)
        self.access = Access(db, self.switchboard, self.directory)
        self.broker = Broker(db, self.lock, self.switchboard, self.access)
        self.schemas: Table[list[Json]] = Table(db, "schemas")
        self.monitoring: Table[Json] = Table(db, "monitoring")
        self.secret = Table[str](db, "secrets").setdefault("tokens", os.urandom(16).hex())
        self.calls: deque[tuple[str, str, str, str, str]] = deque(maxlen=_CALLS_KEPT)
        db.commit()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Commit even after an error: handlers check before they change, and a partly refused ack keeps the rest."""
        with self.lock:
            try:
                try:
                    yield
                finally:
                    self.db.commit()
            except sqlite3.OperationalError:
                # Memory is now ahead of the disk, which may be full. Better to end than to answer from it.
                traceback.print_exc()
                os._exit(1)

    def keep_time(self) -> None:
        while True:
            with self.transaction():
                self.broker.sweep()
            time.sleep(_SWEEP_SECONDS)


@dataclass
class Call:
    cloud: Cloud
    service: str
    method: str
    resource: str
    token: str = ""
    # Who a caller without a token is, on a port that admits such callers.
    member: str = ""
    quota_project: str = ""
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
                answer = handler()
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
                    self.cloud.calls.append((self.project, self.method, self.resource, self.member, status))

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

    def page(self, items: Sequence[T], size: int, token: str) -> tuple[Sequence[T], str]:
        """One page of a list, and the token of the next."""
        if size < 0 or (token and not (token.isdecimal() and len(token) < 10)):
            raise invalid("The page size or page token is not valid.")
        start = int(token or 0)
        end = start + min(size or _PAGE, self.switches.page_size or _PAGE)
        return items[start:end], str(end) if end < len(items) else ""

    def listing(self, key: str, items: Sequence[Any]) -> Json:
        """One page of a list, as the JSON APIs give it."""
        size = int(self.query.get("pageSize") or self.query.get("maxResults") or 0)
        found, token = self.page(items, size, self.query.get("pageToken", ""))
        return {name: value for name, value in ((key, found), ("nextPageToken", token)) if value}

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
        host = f"{self.service}.googleapis.com"
        if self.switches.service_perimeter:
            uid = os.urandom(12).hex()
            raise ApiError(
                "PERMISSION_DENIED",
                f"Request is prohibited by organization's policy. vpcServiceControlsUniqueIdentifier: {uid}",
                precondition_failure("VPC_SERVICE_CONTROLS", uid),
                error_info("SECURITY_POLICY_VIOLATED", "googleapis.com", {"service": host, "uid": uid}),
            )
        consumer = self.cloud.directory.resolve(self.quota_project) or self.project
        about = {"service": host, "consumer": f"projects/{number_of(consumer)}"}
        if self.quota_project and not self.may("serviceusage.services.use", f"projects/{consumer}"):
            raise ApiError(
                "PERMISSION_DENIED",
                f"Caller does not have required permission to use project {consumer}. Grant the caller the "
                "roles/serviceusage.serviceUsageConsumer role, or a custom role with the serviceusage.services.use "
                "permission.",
                error_info("USER_PROJECT_DENIED", "googleapis.com", about),
            )
        # Service Usage stays on, or nothing could turn it on again.
        if host in self.cloud.directory.disabled_services.get(consumer, []) and self.service != "serviceusage":
            raise ApiError(
                "PERMISSION_DENIED",
                f"{SERVICES[self.service]} has not been used in project {number_of(consumer)} before or it is "
                "disabled. "
                f"Enable it by visiting https://console.developers.google.com/apis/api/{host}/overview"
                f"?project={number_of(consumer)} then retry. If you enabled this API recently, wait a few minutes "
                "for the action to propagate to our systems and retry.",
                error_info("SERVICE_DISABLED", "googleapis.com", about),
            )
        return self.cloud.switchboard.failure(self.project, self.method, self.resource, self.member)

    def _delay(self) -> None:
        if latency := self.switches.latency:
            time.sleep(latency)
        while self.method == "Publish" and self.switches.stall_publishes:
            time.sleep(0.05)
            if not self.is_active():
                raise ApiError("DEADLINE_EXCEEDED", "The caller gave up on a stalled publish.")
