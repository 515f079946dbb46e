"""Refuses a call as Google's front end does, for a perimeter, a quota project, a disabled API or a quota."""

import os
from collections import deque
from typing import TYPE_CHECKING

from provisioner.sandbox.server.directory import number_of
from provisioner.sandbox.server.status import ApiError, error_info, precondition_failure

if TYPE_CHECKING:
    from provisioner.sandbox.server.call import Call

# Google's APIs that the sandbox has, by the first label of their hosts.
SERVICES = {
    "bigquery": "BigQuery API",
    "cloudbilling": "Cloud Billing API",
    "cloudkms": "Cloud Key Management Service (KMS) API",
    "cloudresourcemanager": "Cloud Resource Manager API",
    "iam": "Identity and Access Management (IAM) API",
    "iamcredentials": "IAM Service Account Credentials API",
    "logging": "Cloud Logging API",
    "monitoring": "Cloud Monitoring API",
    "pubsub": "Cloud Pub/Sub API",
    "serviceusage": "Service Usage API",
    "storage": "Cloud Storage API",
}
# Every other method of Pub/Sub counts against its administrator quota.
_DATA_METHODS = {"Publish", "Pull", "StreamingPull", "Acknowledge", "ModifyAckDeadline"}


class Usage:
    """Counts the calls that were charged to one project since the server started."""

    def __init__(self) -> None:
        self.calls = self.admin_calls = self.peak_admin_calls_per_minute = 0
        self._last_minute: deque[float] = deque()

    def count_admin_call(self, now: float) -> int:
        """Returns how many the last minute has had, with this one."""
        self._last_minute.append(now)
        while self._last_minute[0] <= now - 60:
            self._last_minute.popleft()
        self.admin_calls += 1
        self.peak_admin_calls_per_minute = max(self.peak_admin_calls_per_minute, len(self._last_minute))
        return len(self._last_minute)


def admit(call: "Call") -> None:
    payer = call.cloud.directory.resolve(call.quota_project) or call.project
    _charge(call, payer)
    _check_perimeter(call)
    if call.quota_project and not call.may("serviceusage.services.use", f"projects/{payer}"):
        raise ApiError(
            "PERMISSION_DENIED",
            f"Caller does not have required permission to use project {payer}. Grant the caller the "
            "roles/serviceusage.serviceUsageConsumer role, or a custom role with the serviceusage.services.use "
            "permission.",
            _reason("USER_PROJECT_DENIED", call, payer),
        )
    # A project's own Service Usage stays on, or nothing could turn it on again.
    if call.service != "serviceusage" or payer != call.project:
        _check_enabled(call, payer)
    if call.service == "pubsub":
        _check_enabled(call, call.project)


def _charge(call: "Call", payer: str) -> None:
    usage, board = call.cloud.usage[payer], call.cloud.switchboard
    usage.calls += 1
    if call.service != "pubsub" or call.method in _DATA_METHODS:
        return
    quota = board.of(payer).admin_quota
    if usage.count_admin_call(board.now(payer)) > quota > 0:
        raise ApiError(
            "RESOURCE_EXHAUSTED",
            "Quota exceeded for quota metric 'Administrator operations' and limit 'Administrator operations per "
            f"minute' of service 'pubsub.googleapis.com' for consumer 'project_number:{number_of(payer)}'.",
            _reason("RATE_LIMIT_EXCEEDED", call, payer),
        )


def _check_perimeter(call: "Call") -> None:
    if call.switches.service_perimeter:
        uid = os.urandom(12).hex()
        raise ApiError(
            "PERMISSION_DENIED",
            f"Request is prohibited by organization's policy. vpcServiceControlsUniqueIdentifier: {uid}",
            precondition_failure("VPC_SERVICE_CONTROLS", uid),
            error_info("SECURITY_POLICY_VIOLATED", "googleapis.com", {"service": _host(call), "uid": uid}),
        )


def _check_enabled(call: "Call", project: str) -> None:
    if not call.cloud.directory.serves(project, _host(call)):
        raise ApiError(
            "PERMISSION_DENIED",
            f"{SERVICES[call.service]} has not been used in project {number_of(project)} before or it is disabled. "
            f"Enable it by visiting https://console.developers.google.com/apis/api/{_host(call)}/overview"
            f"?project={number_of(project)} then retry. If you enabled this API recently, wait a few minutes "
            "for the action to propagate to our systems and retry.",
            _reason("SERVICE_DISABLED", call, project),
        )


def _host(call: "Call") -> str:
    return f"{call.service}.googleapis.com"


def _reason(reason: str, call: "Call", project: str) -> dict[str, object]:
    return error_info(reason, "googleapis.com", {"service": _host(call), "consumer": f"projects/{number_of(project)}"})
