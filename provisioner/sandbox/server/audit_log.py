"""Keeps the audit log: who created, changed and deleted each topic, subscription and snapshot."""

import sqlite3
from typing import NamedTuple

# Google writes an Admin Activity entry for each call of these methods. Seek is not among them.
_PUBLISHER_METHODS = ("CreateTopic", "UpdateTopic", "DeleteTopic", "DetachSubscription")
_SUBSCRIBER_METHODS = (
    "CreateSubscription",
    "UpdateSubscription",
    "ModifyPushConfig",
    "DeleteSubscription",
    "CreateSnapshot",
    "UpdateSnapshot",
    "DeleteSnapshot",
)
LOGGED_METHODS = {name: f"google.pubsub.v1.Publisher.{name}" for name in _PUBLISHER_METHODS}
LOGGED_METHODS |= {name: f"google.pubsub.v1.Subscriber.{name}" for name in _SUBSCRIBER_METHODS}
# Pub/Sub itself logs this System Event when it deletes an idle subscription.
EXPIRY = "Subscriber.InternalExpireInactiveSubscription"


class LoggedCall(NamedTuple):
    project: str
    time: float
    method: str
    resource: str
    member: str = ""
    user_agent: str = ""
    status: str = "OK"


class CallLog:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def add(self, call: LoggedCall) -> None:
        self._db.execute("INSERT INTO audit_log VALUES (?, ?, ?, ?, ?, ?, ?)", call)

    def between(self, project: str, start: float, end: float) -> list[LoggedCall]:
        """Return a project's entries, oldest first."""
        query = "SELECT * FROM audit_log WHERE project = ? AND time BETWEEN ? AND ? ORDER BY time, rowid"
        return [LoggedCall(*row) for row in self._db.execute(query, [project, start, end])]
