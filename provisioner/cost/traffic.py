"""Turns changes into messages and requests, which is what Pub/Sub meters. Floats keep 10,000 tables quick."""

import math
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from provisioner.cost.doubts import ESTIMATE, Doubt, Scenario
from provisioner.cost.model import PricedStream, TableLoad

MIN_REQUEST_BYTES = 1000
MOST_PER_REQUEST = 1000
# A message has a 20 B timestamp and an id. Google does not document the id's length, so 17 digits is assumed.
MESSAGE_OVERHEAD = 20 + 17
# Google's Python client holds a request open for 10 ms.
REQUESTS_PER_KEY = 100
# Debezium gathers changes for 500 ms, and its sink then takes over 100 ms to send one request for each ordering key.
BATCH_SECONDS = 0.63
ASSUMED_TABLES = 30
_ASSUMED_TABLE_KEY_BYTES, _ASSUMED_ROW_KEY_BYTES = 30, 80


class Flow(NamedTuple):
    """Messages of one size that share requests in one way. A scale is a multiple of their rate."""

    per_second: float
    size: float
    per_request: float = 1
    # A client gathers what arrives while a request is open, so it sends at most this many requests a second.
    request_limit: float = math.inf
    # If this is set, the messages fall at random on so many keys, and those of one key and batch share a request.
    keys: int = 0
    # A sample shows exactly how much the minimum adds to the average message.
    padding: float | None = None

    def requests(self, scale: float = 1) -> float:
        messages = self.per_second * scale
        if self.keys:
            return -math.expm1(-messages * BATCH_SECONDS / self.keys) * self.keys / BATCH_SECONDS
        return min(messages / self.per_request, self.request_limit)

    def billed(self, scale: float) -> float:
        """Return the bytes billed each second: the messages' own, and what small requests lack of the minimum."""
        messages = self.per_second * scale
        if self.padding is not None:
            return messages * (self.size + self.padding)
        if not self.keys:
            return max(messages * self.size, self.requests(scale) * MIN_REQUEST_BYTES)
        # The number of messages that one key has in one batch follows a Poisson distribution.
        mean = messages * BATCH_SECONDS / self.keys
        chance, lacking = math.exp(-mean), 0.0
        for count in range(1, math.ceil(MIN_REQUEST_BYTES / self.size)):
            chance *= mean / count
            lacking += chance * (MIN_REQUEST_BYTES - count * self.size)
        return messages * self.size + lacking * self.keys / BATCH_SECONDS


def flows(stream: PricedStream, scenario: Scenario, names: frozenset[str] | None = None) -> Iterator[Flow]:
    """Yield the published messages of every table, or of those named."""
    overhead = MESSAGE_OVERHEAD + float(stream.attributes)
    keys = 1 if stream.lists_tables else stream.table_count or ASSUMED_TABLES
    per_request = stream.messages_per_request or scenario.pick(Doubt.REQUESTS, MOST_PER_REQUEST, None, 1)
    key_bytes = scenario.pick(Doubt.REQUESTS, lambda stream, table: 0, measured_key, _assumed_key)
    for table in stream.carried(scenario, names):
        rate, batch = float(table.changes_per_second), float(stream.batch_size)
        if batch > 1 and Doubt.REQUESTS in scenario.dear:
            # At worst, a quiet table's batch leaves part full each second.
            batch = max(1, min(batch, rate / keys))
        size = batch * float(table.change_bytes) + overhead + float(key_bytes(stream, table))
        if per_request:
            yield Flow(rate / batch, size, float(per_request))
        elif stream.keyed_by_row:
            yield from _by_row(table, Flow(rate / batch, size))
        else:
            yield Flow(rate / batch, size, request_limit=REQUESTS_PER_KEY * keys)


def _by_row(table: TableLoad, alone: Flow) -> Iterator[Flow]:
    """A request holds one ordering key, so only the changes to one row share it, or those of a table with no key."""
    if table.per_request:
        yield alone._replace(per_request=table.per_request, padding=table.padding_bytes)
    elif table.has_key is False:
        yield alone._replace(keys=1)
    else:
        paired = float(table.paired_share)
        updated = min(1 - paired, float(table.update_share)) if table.rows else 0
        others = 1 - paired - updated
        if paired > 0:
            yield Flow(alone.per_second * paired, alone.size, per_request=2)
        if updated > 0:
            yield Flow(alone.per_second * updated, alone.size, keys=table.rows or 0)
        if others > 0:
            yield Flow(alone.per_second * others, alone.size)


def messages_per_request(stream: PricedStream) -> Decimal:
    requests = sum(flow.requests() for flow in flows(stream, ESTIMATE))
    return stream.changes_per_second / stream.batch_size / Decimal(requests)


def measured_key(stream: PricedStream, table: TableLoad) -> Decimal | int:
    """Google does not say whether it bills the ordering key. The estimate counts a row's key where it was measured."""
    return table.key_bytes if stream.keyed_by_row and table.key_bytes else 0


def _assumed_key(stream: PricedStream, table: TableLoad) -> Decimal | int:
    if not stream.keyed_by_row:
        return len(table.name) or _ASSUMED_TABLE_KEY_BYTES
    return _ASSUMED_ROW_KEY_BYTES if table.key_bytes is None else table.key_bytes
