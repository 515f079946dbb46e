"""Pulls from a subscription, and learns the result of every ack."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from google.api_core import exceptions
from google.pubsub_v1 import PullResponse

from provisioner import backoff
from provisioner.cloud import CALL_SECONDS, RETRY, Cloud
from provisioner.cloud.errors import is_transient

# `refused` is for good: the ack id has expired or been superseded. `unconfirmed` still failed when patience ran out.
Outcome = Literal["ok", "refused", "unconfirmed"]

# One pull takes at most this many. As many ack ids fit an ack request's 512 KB.
MOST = 1_000
# What Pub/Sub sends for a pull that we gave up on stays leased, so even a short wait leaves time for the answer.
_LEAST_PULL_SECONDS = 15
_PAUSE_SECONDS = 0.05


class Delivery(NamedTuple):
    data: bytes
    key: str
    id: str
    ack_id: str
    # This is in nanoseconds since the epoch, by Pub/Sub's clock.
    published: int
    attributes: Mapping[str, str]
    # This is set where its topic carries one table. Ids and keys are unique only within a topic.
    table: str = ""


class Reader:
    def __init__(self, cloud: Cloud, subscription: str, table: str = "") -> None:
        self._client = cloud.subscriber
        self._subscription = subscription
        self._table = table
        # This counts the pulls that broke off. Each may have leased messages that we never saw.
        self.broken_pulls = 0

    def pull(self, timeout: float, most: int = MOST) -> list[Delivery]:
        """Return the next messages, in order for each key, or nothing if none came for at least `timeout` seconds."""
        end = time.monotonic() + timeout
        while True:
            deliveries = RETRY(self._pull_once, on_error=self._count_broken)(end, most)
            if deliveries or time.monotonic() >= end:
                return deliveries
            time.sleep(_PAUSE_SECONDS)

    def _count_broken(self, error: Exception) -> None:
        if not isinstance(error, exceptions.TooManyRequests):
            self.broken_pulls += 1

    def _pull_once(self, end: float, most: int) -> list[Delivery]:
        request = {"subscription": self._subscription, "max_messages": most}
        try:
            reply = self._client.pull(request, retry=None, timeout=max(end - time.monotonic(), _LEAST_PULL_SECONDS))
        except exceptions.DeadlineExceeded:
            # Google often ends an empty pull this way.
            return []
        deliveries = []
        for received in PullResponse.pb(reply).received_messages:
            message = received.message
            delivery = Delivery(
                message.data,
                message.ordering_key,
                message.message_id,
                received.ack_id,
                message.publish_time.ToNanoseconds(),
                message.attributes,
                self._table,
            )
            deliveries.append(delivery)
        return deliveries

    def ack(self, ack_ids: Sequence[str], patience: float = 30) -> dict[str, Outcome]:
        """Give the ids in the order of delivery: with ordering and exactly-once, Pub/Sub takes them in no other."""
        return self._settle(self._client.acknowledge, ack_ids, patience)

    def set_deadline(self, ack_ids: Sequence[str], seconds: int, patience: float = 30) -> dict[str, Outcome]:
        return self._settle(self._client.modify_ack_deadline, ack_ids, patience, ack_deadline_seconds=seconds)

    def nack(self, ack_ids: Sequence[str], patience: float = 30) -> dict[str, Outcome]:
        return self.set_deadline(ack_ids, 0, patience)

    def _settle(
        self, method: Callable[..., Any], ack_ids: Sequence[str], patience: float, **fields: int
    ) -> dict[str, Outcome]:
        outcomes: dict[str, Outcome] = dict.fromkeys(ack_ids, "unconfirmed")
        for _ in backoff.tries(patience, _PAUSE_SECONDS):
            waiting = [ack_id for ack_id, outcome in outcomes.items() if outcome == "unconfirmed"]
            for start in range(0, len(waiting), MOST):
                outcomes |= self._try(method, waiting[start : start + MOST], fields)
            if "unconfirmed" not in outcomes.values():
                break
        return outcomes

    def _try(self, method: Callable[..., Any], ack_ids: list[str], fields: dict[str, int]) -> dict[str, Outcome]:
        try:
            method({"subscription": self._subscription, "ack_ids": ack_ids, **fields}, retry=None, timeout=CALL_SECONDS)
        except exceptions.GoogleAPICallError as error:
            failures: Mapping[str, str] = {}
            if error.reason == "EXACTLY_ONCE_ACKID_FAILURE":
                failures = error.metadata or {}
            if is_transient(error):
                others: Outcome = "unconfirmed"
            elif failures:
                others = "ok"
            elif isinstance(error, exceptions.InvalidArgument):
                others = "refused"
            else:
                raise
            outcomes = dict.fromkeys(ack_ids, others)
            for ack_id in outcomes.keys() & failures.keys():
                if failures[ack_id].startswith("TRANSIENT_"):
                    outcomes[ack_id] = "unconfirmed"
                else:
                    outcomes[ack_id] = "refused"
            return outcomes
        return dict.fromkeys(ack_ids, "ok")
