"""Cloud Logging's list of entries, for the audit logs of Pub/Sub."""

import json
import operator
import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, NamedTuple

import grpc

from provisioner.sandbox.server.audit_log import EXPIRY, LoggedCall
from provisioner.sandbox.server.call import Call
from provisioner.sandbox.server.routes import rest
from provisioner.sandbox.server.status import invalid, unimplemented
from provisioner.sandbox.server.store import Json
from provisioner.sandbox.services.common import DAY

_KEPT_SECONDS = 400 * DAY
_LONGEST_FILTER = 20_000
_DEFAULT_PAGE = 50

_TEXT = r'"(?:[^"\\]|\\.)*"'
_COMPARISON = re.compile(rf"\s*([\w.]+)\s*(>=|<=|[=:<>])\s*({_TEXT}|\({_TEXT}(?: OR {_TEXT})*\))\s*(?:AND\b)?")
_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "=": operator.eq,
    ":": lambda value, part: part.lower() in value.lower(),
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
}


class _Comparison(NamedTuple):
    field: str
    sign: str
    choices: list[str]

    def holds(self, entry: Json) -> bool:
        value: Any = entry
        for step in self.field.split("."):
            if not isinstance(value, dict) or step not in value:
                return False
            value = value[step]
        compare = _OPERATORS[self.sign]
        if self.field == "timestamp":
            return any(compare(datetime.fromisoformat(value), datetime.fromisoformat(time)) for time in self.choices)
        return any(compare(value, choice) for choice in self.choices)


@rest("logging", "POST", "v2/entries:list")
def list_log_entries(call: Call) -> Json:
    if len(call.body.get("resourceNames", ())) != 1 or not call.project:
        raise unimplemented("reading the logs of anything but one project")
    call.require("logging.logEntries.list")
    comparisons = _parse_filter(call.body.get("filter", ""))

    entries = []
    visible_until = call.now - call.switches.log_delay
    for logged in call.broker.audit_log.between(call.project, call.now - _KEPT_SECONDS, visible_until):
        entry = _entry(logged)
        if all(comparison.holds(entry) for comparison in comparisons):
            entries.append(entry)
    if call.body.get("orderBy") == "timestamp desc":
        entries.reverse()

    page, token = call.page(entries, call.body.get("pageSize") or _DEFAULT_PAGE, call.body.get("pageToken") or "")
    answer: Json = {}
    if page:
        answer["entries"] = page
    if token:
        answer["nextPageToken"] = token
    return answer


def _parse_filter(text: str) -> list[_Comparison]:
    """Read comparisons that must all hold. Each may offer several values, as in `field = ("a" OR "b")`."""
    if len(text) > _LONGEST_FILTER:
        raise invalid(f"The filter is longer than {_LONGEST_FILTER} characters.")
    if _COMPARISON.sub("", text).strip():
        raise unimplemented(f"the log filter {text[:300]}")
    comparisons = []
    for field, sign, values in _COMPARISON.findall(text):
        choices = [json.loads(choice) for choice in re.findall(_TEXT, values)]
        comparisons.append(_Comparison(field, sign, choices))
    return comparisons


def _entry(logged: LoggedCall) -> Json:
    payload: Json = {
        "@type": "type.googleapis.com/google.cloud.audit.AuditLog",
        "serviceName": "pubsub.googleapis.com",
        "methodName": logged.method,
        "resourceName": logged.resource,
    }
    if logged.member:
        payload["authenticationInfo"] = {"principalEmail": logged.member.partition(":")[2]}
        payload["requestMetadata"] = {"callerSuppliedUserAgent": f"{logged.user_agent},gzip(gfe)"}
    if logged.status != "OK":
        payload["status"] = {"code": grpc.StatusCode[logged.status].value[0]}
    log = "system_event" if logged.method == EXPIRY else "activity"
    return {
        "logName": f"projects/{logged.project}/logs/cloudaudit.googleapis.com%2F{log}",
        "timestamp": f"{datetime.fromtimestamp(logged.time, UTC):%Y-%m-%dT%H:%M:%S.%fZ}",
        "protoPayload": payload,
    }
