"""Owns the labels in which we keep what Pub/Sub does not remember: their names, their room and the write.

They are written through the API, and Terraform leaves them alone. Other tools do not, and a resource may have no room
for them, so each write also leaves a copy in the audit log. Times are whole seconds since the epoch, and 0 is unknown.
"""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple
from urllib.parse import quote

from google import pubsub_v1 as pubsub
from google.api_core import exceptions
from google.api_core.retry import Retry, if_exception_type

from provisioner.cloud import Cloud, audit_log
from provisioner.cloud.audit_log import Action, LogEntry
from provisioner.errors import CannotFinish
from provisioner.spec.migration import digest
from pubsub_policies import paths
from pubsub_policies.limits import MOST_LABELS
from pubsub_policies.units import MINUTE

# A subscription has the first, and the second while it has a gap.
WATCH = "provisioner-watch"
GAP = "provisioner-gap"
# A topic has the first. One topic of each migration has the second, which names the folder of its spec.
RETAINS = "provisioner-retains"
FOLDER = "provisioner-folder"
# A topic has one of these for each customer key that it has stopped using, while messages under that key may remain.
OLD_KEY = "provisioner-old-key-"
# Release 0.2.0 also wrote these. They are read until `provision` removes them.
_MOVES = "provisioner-moves"
_READERS = "provisioner-readers-"

_NEW_RESOURCE_SECONDS = 10
_NUMBER = "([0-9]{1,10})"
_WATCH_VALUE = re.compile(rf"{_NUMBER}-{_NUMBER}-{_NUMBER}(?:-{_NUMBER}-([a-z_]*)-([0-9a-f]*))?")

Labels = Mapping[str, str]
Labelled = pubsub.Topic | pubsub.Subscription


class Gap(NamedTuple):
    """Says that changes published from `start` to `end` may be lost."""

    cause: str
    start: int
    end: int
    # A seek into the topic's retention gave back the changes from this time on.
    recovered_from: int = 0


@dataclass(frozen=True)
class Checkpoint:
    """Holds what is needed to judge a subscription's history."""

    # Deletions and seeks up to this time are accounted for.
    settled: int = 0
    retention: int = 0
    # The subscription has never held a change that was published before this time.
    holds_from: int = 0
    # `retention` and the next two fields have applied since this time, and earlier backlogs are accounted for.
    settings_since: int = 0
    # This is pull, push, bigquery or cloud_storage. Release 0.2.0 did not record it.
    delivery: str = ""
    # This is a digest of the dead-letter topic's path, or empty if there is none.
    dead_letter: str = ""
    # Release 0.2.0 kept the times of its own seeks in a label, as it did not sign the audit log.
    unsigned_seeks: tuple[int, ...] = ()
    # Nobody has accepted this gap yet.
    gap: Gap | None = None

    def as_labels(self) -> dict[str, str]:
        """The most important label comes first, in case there is no room for all."""
        labels = {}
        if self.gap:
            labels[GAP] = _joined(self.gap)
        times = [self.settled, self.retention, self.holds_from, self.settings_since]
        labels[WATCH] = _joined([*times, self.delivery, self.dead_letter])
        if self.unsigned_seeks:
            labels[_MOVES] = _joined([0, *self.unsigned_seeks])
        return labels


class TopicRetention(NamedTuple):
    """Says which changes a topic's retention holds."""

    created: int
    seconds: int
    # It holds no change published before the first time, and every change since the second that is young enough.
    none_before: int
    all_from: int

    def changed_to(self, seconds: int, earliest: float, latest: float) -> "TopicRetention":
        """Allow for a change of retention between those times. A longer one brings back nothing that had gone."""
        if seconds == self.seconds:
            return self
        none_before = max(self.none_before, math.floor(earliest) - self.seconds)
        all_from = max(self.all_from, math.ceil(latest) - self.seconds)
        return TopicRetention(self.created, seconds, none_before, all_from)

    def as_labels(self) -> dict[str, str]:
        return {RETAINS: _joined(self)}


def checkpoint(labels: Labels) -> Checkpoint | None:
    """Read a subscription's labels, or their copy in the audit log."""
    gap = _gap(labels)
    match = _WATCH_VALUE.fullmatch(labels.get(WATCH, ""))
    if match is None:
        return Checkpoint(gap=gap) if gap else None

    settled, retention, holds_from = int(match[1]), int(match[2]), int(match[3])
    moves = _numbers(labels.get(_MOVES, "")) or [0]
    found = Checkpoint(settled, retention, holds_from, unsigned_seeks=tuple(moves[1:]), gap=gap)
    if match[4] is not None:
        return replace(found, settings_since=int(match[4]), delivery=match[5], dead_letter=match[6])
    # Release 0.2.0 wrote one time for both purposes, just after seeks that Monitoring dates up to a minute later.
    return replace(found, settled=max(settled, moves[0]) + MINUTE, settings_since=settled)


def _gap(labels: Labels) -> Gap | None:
    if GAP not in labels:
        return None
    cause, _, text = labels[GAP].partition("-")
    times = _numbers(text)
    # A label that was edited by hand still counts.
    if len(times) != 3:
        return Gap("unknown", 0, 0)
    return Gap(cause, *times)


def topic_retention(topic: pubsub.Topic, now: float) -> TopicRetention:
    """Of a retention that has no label, or was changed by hand, we know only that it is in force now."""
    seconds = pubsub.Topic.pb(topic).message_retention_duration.seconds
    numbers = _numbers(topic.labels.get(RETAINS, ""))
    if len(numbers) == 4:
        return TopicRetention(*numbers).changed_to(seconds, 0, now)
    if seconds:
        return TopicRetention(0, seconds, 0, math.ceil(now))
    return TopicRetention(0, 0, math.floor(now), math.ceil(now))


def lists_subscription(topic: pubsub.Topic, subscription: str) -> bool:
    """Say whether release 0.2.0 recorded on a topic that it had this subscription."""
    for key, value in topic.labels.items():
        if key.startswith(_READERS) and digest(subscription) in value.split("-"):
            return True
    return False


def history_labels(labels: Labels) -> dict[str, str]:
    """Return those of a resource's labels that record its history."""
    ours = (WATCH, GAP, RETAINS, _MOVES, _READERS)
    return {key: value for key, value in labels.items() if key.startswith(ours)}


def with_history(labels: Labels, history: Labels) -> dict[str, str]:
    """Return a resource's labels with their history replaced, as far as there is room."""
    old = history_labels(labels)
    result = {key: value for key, value in labels.items() if key not in old}
    for key, value in history.items():
        if len(result) < MOST_LABELS:
            result[key] = value
    return result


def has_room_beside_history(topic: pubsub.Topic) -> bool:
    """Say whether a topic can take one more label, once its history is down to the one label that it needs."""
    return len(topic.labels) - len(history_labels(topic.labels)) + 1 < MOST_LABELS


def write_history(cloud: Cloud, path: str, history: Labels, action: Action = "labels") -> LogEntry:
    """Replace the labels that record a resource's history. Return the entry that the audit log will show."""
    _write(cloud, path, with_history(_read(cloud, path), history), audit_log.user_agent(action, history))
    return LogEntry(cloud.now(), "update", path, action=action, labels=history)


def update(cloud: Cloud, path: str, added: Labels) -> None:
    """Set some labels of a topic or subscription, and keep the others."""
    labels = _read(cloud, path) | dict(added)
    if len(labels) > MOST_LABELS:
        raise CannotFinish(
            f"{path} has no room for the label {min(added)}, as Google allows {MOST_LABELS}. "
            "Remove one of its labels, and run this again."
        )
    _write(cloud, path, labels, audit_log.user_agent("labels"))


def announce(cloud: Cloud, subscription: str, action: Action) -> None:
    """Put what we are about to do into the audit log, by an update that changes nothing."""
    _write(cloud, subscription, _read(cloud, subscription), audit_log.user_agent(action))


def _read(cloud: Cloud, path: str) -> dict[str, str]:
    """An update replaces all labels, so they are read at the last moment, in case someone has just set one."""
    cloud.expect([path])
    if paths.kind_of(path) == "topic":
        return dict(cloud.call(cloud.publisher.get_topic, topic=path).labels)
    return dict(cloud.call(cloud.subscriber.get_subscription, subscription=path).labels)


def _write(cloud: Cloud, path: str, labels: Labels, user_agent: str) -> None:
    # This goes over REST because gRPC cannot give one call a user agent of its own.
    body = {paths.kind_of(path): {"labels": labels}, "updateMask": "labels"}
    # A resource that was just created can answer 404 for a moment, even after it has been read.
    patiently = Retry(if_exception_type(exceptions.NotFound), initial=0.2, timeout=_NEW_RESOURCE_SECONDS)
    patiently(cloud.rest)("PATCH", "pubsub", f"v1/{quote(path, safe='/:')}", body, headers={"User-Agent": user_agent})


def _numbers(text: str) -> list[int]:
    parts = text.split("-")
    if not all(re.fullmatch(_NUMBER, part) for part in parts):
        return []
    return [int(part) for part in parts]


def _joined(parts: Iterable[object]) -> str:
    return "-".join(str(part) for part in parts)
