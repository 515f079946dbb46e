"""Snapshots and seeks. Everything is named by its full path."""

import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime

import requests
from google.api_core import exceptions
from google.pubsub_v1 import Snapshot

from provisioner import progress
from provisioner.cloud import CALL_SECONDS, RETRY, Cloud

# A snapshot ends when the oldest message that was unacked in it is this old.
LIFETIME = timedelta(days=7)
_PROGRESS_SECONDS = 15


def find(cloud: Cloud, path: str) -> Snapshot | None:
    return cloud.find(cloud.subscriber.get_snapshot, snapshot=path)


def ensure(cloud: Cloud, path: str, subscription: str, labels: Mapping[str, str]) -> Snapshot:
    """Take the snapshot, or return the one of that name untouched, as after a retry whose first try got through."""
    try:
        return cloud.call(cloud.subscriber.create_snapshot, name=path, subscription=subscription, labels=dict(labels))
    except exceptions.Conflict:
        return cloud.call(cloud.subscriber.get_snapshot, snapshot=path)


def delete(cloud: Cloud, path: str) -> None:
    """One that is gone already is no error."""
    with suppress(exceptions.NotFound):
        cloud.call(cloud.subscriber.delete_snapshot, snapshot=path)


def oldest_unacked(snapshot: Snapshot) -> datetime:
    """When the oldest message of its backlog was published; for an empty backlog, when it was taken."""
    expires: datetime = Snapshot.pb(snapshot).expire_time.ToDatetime(UTC)
    return expires - LIFETIME


def seek(cloud: Cloud, subscription: str, to: str | datetime, settle: bool = True) -> None:
    """Seek to a snapshot or a time, then wait as long as that can take to reach every server."""
    goal = {"snapshot": to} if isinstance(to, str) else {"time": to}
    cloud.call(cloud.subscriber.seek, subscription=subscription, **goal)
    left = cloud.target.settle_seconds if settle else 0
    while left > 0:
        progress.say(f"Waiting {left:g} s for the seek to settle.")
        time.sleep(min(left, _PROGRESS_SECONDS))
        left -= _PROGRESS_SECONDS


def now(cloud: Cloud) -> datetime:
    """The time at Pub/Sub, however wrong this machine's clock is.

    Any HTTP answer, even a 404, is dated to the second. The local clock only chooses within that second.
    """

    def read() -> datetime:
        asked = time.monotonic()
        reply = requests.get(f"{cloud.target.rest_url('pubsub')}/", timeout=CALL_SECONDS, allow_redirects=False)
        local = datetime.now(UTC)
        earliest = parsedate_to_datetime(reply.headers["Date"]) if "Date" in reply.headers else local
        return min(max(local, earliest), earliest + timedelta(seconds=1 + time.monotonic() - asked))

    moment: datetime = RETRY(read)()
    return moment
