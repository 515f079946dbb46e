"""Reads Google's audit log, which says who created, changed and deleted each Pub/Sub resource.

The log also records each caller's user agent. Our own calls say there what they are for, so any machine can tell them
from other people's, and nobody can erase that.
"""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import datetime
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

from provisioner.cloud import Cloud, clock
from pubsub_policies import paths
from pubsub_policies.units import DAY

ROLE = "roles/logging.viewer"

# These are the reasons for which we call Pub/Sub. Terraform makes the calls of the first two.
Action = Literal["apply", "destroy", "labels", "recreate", "restored", "seek", "skip"]

_KEPT_SECONDS = 400 * DAY
# Google takes a filter of up to 20,000 characters.
_LONGEST_LIST_OF_NAMES = 18_000
_SIGNATURE = re.compile(r"pubsub-provisioner/(\w+)(?: \(([^)]*)\))?")
_EVENTS = {
    "google.pubsub.v1.Publisher.UpdateTopic": "update",
    "google.pubsub.v1.Publisher.DeleteTopic": "delete",
    "google.pubsub.v1.Publisher.DetachSubscription": "detach",
    "google.pubsub.v1.Subscriber.CreateSubscription": "create",
    "google.pubsub.v1.Subscriber.UpdateSubscription": "update",
    "google.pubsub.v1.Subscriber.ModifyPushConfig": "update",
    "google.pubsub.v1.Subscriber.DeleteSubscription": "delete",
    "google.pubsub.v1.Subscriber.CreateSnapshot": "create",
    # Pub/Sub logs this when it deletes an idle subscription itself.
    "Subscriber.InternalExpireInactiveSubscription": "delete",
}


class LogEntry(NamedTuple):
    """A call that succeeded."""

    time: float
    # This is create, update, detach or delete.
    event: str
    resource: str
    caller: str = ""
    # This is an Action if the call was ours, and empty if it was anyone else's.
    action: str = ""
    # When we write our labels, the entry holds a copy of them.
    labels: Mapping[str, str] = MappingProxyType({})


class AuditLog:
    def __init__(self, entries: Iterable[LogEntry] = ()) -> None:
        self._by_resource: dict[str, list[LogEntry]] = defaultdict(list)
        for entry in entries:
            self.add(entry)

    def add(self, entry: LogEntry) -> None:
        """Add an entry. A run adds its own writes, so that it need not read the log again to see them."""
        self._by_resource[entry.resource].append(entry)

    def of(self, resource: str) -> list[LogEntry]:
        """Return a resource's entries, oldest first."""
        return sorted(self._by_resource.get(resource, ()), key=lambda entry: entry.time)


def user_agent(action: Action, labels: Mapping[str, str] | None = None) -> str:
    """Return the user agent that signs a call as ours."""
    signature = f"pubsub-provisioner/{action}"
    if not labels:
        return signature
    copy = "; ".join(f"{key}={value}" for key, value in sorted(labels.items()))
    return f"{signature} ({copy})"


def read(cloud: Cloud, prefixes: Collection[str]) -> AuditLog:
    """Read the entries of the project's resources whose paths start with one of the prefixes."""
    logs = [
        f"{paths.project(cloud.project)}/logs/cloudaudit.googleapis.com%2F{name}"
        for name in ("activity", "system_event")
    ]
    terms = [
        f"logName = {_any_of(logs)}",
        'protoPayload.serviceName = "pubsub.googleapis.com"',
        f"protoPayload.methodName = {_any_of(_EVENTS)}",
        f'timestamp >= "{clock.format_time(cloud.now() - _KEPT_SECONDS)}"',
    ]
    # A project may list entries only 60 times a minute, so a list of names that is too long is left out, not split.
    names = _any_of(prefix.split("/", 2)[2] for prefix in prefixes)
    if len(names) <= _LONGEST_LIST_OF_NAMES:
        terms.append(f"protoPayload.resourceName : {names}")

    log = AuditLog()
    for raw in _list_entries(cloud, " AND ".join(terms)):
        was_refused = raw["protoPayload"].get("status", {}).get("code")
        if not was_refused:
            log.add(_parse(raw, cloud.project))
    return log


def _any_of(values: Iterable[str]) -> str:
    quoted = [json.dumps(value) for value in sorted(set(values))]
    return f"({' OR '.join(quoted)})"


def _list_entries(cloud: Cloud, query: str) -> Iterator[dict[str, Any]]:
    request = {
        "resourceNames": [paths.project(cloud.project)],
        "filter": query,
        "orderBy": "timestamp desc",
        "pageSize": 1000,
    }
    while True:
        page = cloud.rest("POST", "logging", "v2/entries:list", request)
        yield from page.get("entries", ())
        # A page can be empty and still have a token, when Google has not finished searching.
        if not page.get("nextPageToken"):
            return
        request["pageToken"] = page["nextPageToken"]


def _parse(raw: dict[str, Any], project: str) -> LogEntry:
    payload = raw["protoPayload"]
    # A caller may have named the project by its number.
    resource = re.sub(r"^projects/\d+/", f"{paths.project(project)}/", payload["resourceName"])
    entry = LogEntry(
        time=datetime.fromisoformat(raw["timestamp"]).timestamp(),
        event=_EVENTS[payload["methodName"]],
        resource=resource,
        caller=payload.get("authenticationInfo", {}).get("principalEmail", ""),
    )
    signature = _SIGNATURE.search(payload.get("requestMetadata", {}).get("callerSuppliedUserAgent", ""))
    if signature is None:
        return entry
    labels = dict(re.findall(r"([\w-]+)=([\w-]*)", signature[2] or ""))
    return entry._replace(action=signature[1], labels=labels)
