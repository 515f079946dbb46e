"""Publishes in order per key, with bounded work in flight, and stops at the first failure or a stall."""

import itertools
import secrets
import threading
import time
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple, Self

from google.pubsub_v1 import PublishRequest

from provisioner import concurrency
from provisioner.cloud import CALL_SECONDS, RETRY, Cloud
from provisioner.cloud.errors import FAILURES, explain, is_transient
from provisioner.errors import CannotFinish

# A request's 10 MB also holds the topic's path, the ordering key and the serial.
MAX_DATA_BYTES = 9_998_000
STALL_SECONDS = 30
# This attribute holds RUN-NUMBER. Numbers rise within a key, and a retry keeps them, so `read` can spot a copy.
SERIAL = "provisioner-serial"

_WORKERS = 8
_REQUEST_MESSAGES = 1_000
# Google allows one key this much in a second. A larger message goes alone.
_REQUEST_BYTES = 1_000_000
_WAITING_BYTES = 16_000_000
_WAITING_MESSAGES = 20_000


class Stalled(CannotFinish):
    """Publishes were in flight for the whole watchdog period, and none was confirmed."""


class _Outgoing(NamedTuple):
    data: bytes
    records: int
    number: int


class Publisher:
    """Use it in a `with` block, whose end waits until all is delivered.

    A key has one request in flight, and nothing follows a request that failed, so no retry can reorder a key.
    """

    def __init__(self, cloud: Cloud, topic: str | Mapping[str, str], stall_seconds: float = STALL_SECONDS) -> None:
        """`topic` is a path, or the path for each key."""
        self._client = cloud.publisher
        self._topic = topic
        self._stall_seconds = stall_seconds
        self._run, self._numbers = secrets.token_hex(8), itertools.count(1)
        # These count the records that were put in a request, and those of them that Pub/Sub confirmed.
        self.submitted = 0
        self.delivered = 0
        # These records were delivered on a second or later try. An earlier try may have been stored too.
        self.resent = 0
        self._lock = threading.Lock()
        self._work = threading.Condition(self._lock)
        self._progress = threading.Condition(self._lock)
        # A key is here while it has messages waiting or in flight, and in `_ready` while none is in flight.
        self._queues: dict[str, deque[_Outgoing]] = {}
        self._ready: deque[str] = deque()
        self._held_bytes = self._held_messages = self._requests = 0
        self._moved_at = time.monotonic()
        self._failure: Exception | None = None
        self._last_retried: Exception | None = None
        self._stopped = False

    def __enter__(self) -> Self:
        for _ in range(_WORKERS):
            concurrency.start(self._serve)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            if kind is None:
                self.flush()
        finally:
            with self._lock:
                self._stopped = True
                self._work.notify_all()

    def submit(self, key: str, data: bytes, records: int = 1) -> None:
        """Queue one message, waiting while too much is queued. It raises what `flush` raises."""
        with self._lock:
            while self._failure or self._held_bytes > _WAITING_BYTES or self._held_messages >= _WAITING_MESSAGES:
                self._watch()
            if not self._held_messages:
                self._moved_at = time.monotonic()
            if key not in self._queues:
                self._queues[key] = deque()
                self._ready.append(key)
                self._work.notify()
            self._queues[key].append(_Outgoing(data, records, next(self._numbers)))
            self._held_bytes += len(data)
            self._held_messages += 1

    def flush(self) -> None:
        """Wait until all is delivered. Raise the API's own error for a refused publish, or Stalled."""
        with self._lock:
            while self._failure or self._held_messages:
                self._watch()

    def _watch(self) -> None:
        """Wait for one request to end. A failure is raised once the others have answered, so the counts are final."""
        left = self._moved_at + self._stall_seconds - time.monotonic()
        if self._failure and (left <= 0 or not self._requests):
            raise self._failure
        if left <= 0:
            cause = ""
            if self._last_retried:
                cause = f" The last try failed: {explain(self._last_retried)}"
            raise Stalled(
                f"Nothing was delivered for {self._stall_seconds:g} s with publishes in flight "
                f"(submitted={self.submitted}, delivered={self.delivered}).{cause}"
            )
        self._progress.wait(left)

    def _serve(self) -> None:
        while taken := self._take():
            key, messages = taken
            try:
                tries = self._send(key, messages)
            except Exception as error:
                with self._lock:
                    self._failure = self._failure or error
                    self._stopped = True
                    self._requests -= 1
                    self._progress.notify()
            else:
                self._confirm(key, messages, tries)

    def _take(self) -> tuple[str, list[_Outgoing]] | None:
        with self._lock:
            self._work.wait_for(lambda: self._ready or self._stopped)
            if self._stopped:
                return None
            key = self._ready.popleft()
            queue = self._queues[key]
            messages: list[_Outgoing] = []
            size = 0
            while queue and len(messages) < _REQUEST_MESSAGES:
                size += len(queue[0].data)
                if messages and size > _REQUEST_BYTES:
                    break
                messages.append(queue.popleft())
            self.submitted += sum(message.records for message in messages)
            self._requests += 1
            return key, messages

    def _send(self, key: str, messages: list[_Outgoing]) -> int:
        if isinstance(self._topic, str):
            topic = self._topic
        else:
            topic = self._topic[key]
        # This is plain protobuf, because the client's wrapper for each message costs more than sending it.
        request = PublishRequest.pb()(topic=topic)
        for message in messages:
            added = request.messages.add(data=message.data, ordering_key=key)
            added.attributes[SERIAL] = f"{self._run}-{message.number}"
        tries = 1

        def again(error: Exception) -> bool:
            nonlocal tries
            if self._stopped or not (isinstance(error, FAILURES) and is_transient(error)):
                return False
            tries += 1
            self._last_retried = error
            return True

        # The watchdog comes first while nothing moves; the retry's own limit ends one key that keeps failing.
        self._client.publish(PublishRequest.wrap(request), retry=RETRY.with_predicate(again), timeout=2 * CALL_SECONDS)
        return tries

    def _confirm(self, key: str, messages: list[_Outgoing], tries: int) -> None:
        records = sum(message.records for message in messages)
        with self._lock:
            self.delivered += records
            if tries > 1:
                self.resent += records
            self._held_bytes -= sum(len(message.data) for message in messages)
            self._held_messages -= len(messages)
            self._requests -= 1
            self._moved_at = time.monotonic()
            self._last_retried = None
            if self._queues[key]:
                self._ready.append(key)
            else:
                del self._queues[key]
            self._progress.notify()
