"""How changes become messages and requests, which is what Pub/Sub meters."""

import bisect
import itertools
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import NamedTuple

from provisioner.cost.doubts import Doubt, Scenario
from provisioner.cost.model import ONE, ZERO, PricedStream, TableLoad

MIN_REQUEST_BYTES = 1000
MOST_PER_REQUEST = 1000
# A 20 B timestamp, and a message id. Google does not document the id's length; 17 digits is assumed.
MESSAGE_OVERHEAD = 20 + 17
# Google's Python client holds a request open for 10 ms.
REQUESTS_PER_KEY = 100
# Debezium's sink holds one for 100 ms, which gathers the rows of a table that has no primary key.
_KEYLESS_REQUESTS = 10
# Where tables are not listed or counted.
ASSUMED_TABLES = 30
ASSUMED_TABLE_KEY_BYTES = 30
ASSUMED_ROW_KEY_BYTES = 80


class Flow(NamedTuple):
    """One table's messages."""

    per_second: Decimal
    size: Decimal
    # The most requests a second that they travel in, since a client gathers what arrives while a request is open.
    # None: each request holds `per_request` of them.
    request_limit: int | None
    per_request: Decimal | int

    def requests(self, messages: Decimal) -> Decimal:
        """A second, at that many messages a second."""
        requests = messages / self.per_request
        return requests if self.request_limit is None else min(requests, Decimal(self.request_limit))


def flows(stream: PricedStream, tables: Iterable[TableLoad], scenario: Scenario) -> list[Flow]:
    keys = 1 if stream.lists_tables else stream.table_count or ASSUMED_TABLES
    per_request = stream.messages_per_request or scenario.pick(Doubt.REQUESTS, MOST_PER_REQUEST, 1, 1)
    estimated = not stream.messages_per_request and scenario.pick(Doubt.REQUESTS, False, True, False)
    overhead = MESSAGE_OVERHEAD + stream.attributes
    full, key = Decimal(stream.batch_size), scenario.pick(Doubt.REQUESTS, _no_key, measured_key, _any_key)
    # At worst, a quiet table's batch leaves part full each second.
    part_full = full > 1 and Doubt.REQUESTS in scenario.dear
    result = []
    for table in tables:
        batch = max(ONE, min(full, table.changes_per_second / keys)) if part_full else full
        size = batch * table.change_bytes + overhead + key(stream, table)
        limit = _request_limit(stream, table, keys) if estimated else None
        result.append(Flow(table.changes_per_second / batch, size, limit, per_request))
    return result


def pulled(stream: PricedStream, published: list[Flow], scenario: Scenario) -> list[Flow]:
    """The estimate has a consumer receive messages in the groups that they were published in. Google promises none."""
    per_pull = stream.messages_per_pull or scenario.pick(Doubt.PULLS, MOST_PER_REQUEST, None, 1)
    return [Flow(flow.per_second, flow.size, None, per_pull) for flow in published] if per_pull else published


def _request_limit(stream: PricedStream, table: TableLoad, keys: int) -> int | None:
    """A request holds one ordering key, so changes keyed by row seldom share one."""
    if not stream.keyed_by_row:
        return REQUESTS_PER_KEY * keys
    return _KEYLESS_REQUESTS if table.has_key is False else None


def _no_key(stream: PricedStream, table: TableLoad) -> Decimal | int:
    return 0


def measured_key(stream: PricedStream, table: TableLoad) -> Decimal | int:
    """Google does not say whether it bills the ordering key. The estimate counts one that was measured."""
    return (table.key_bytes or 0) if stream.keyed_by_row else 0


def _any_key(stream: PricedStream, table: TableLoad) -> Decimal | int:
    if not stream.keyed_by_row:
        return len(table.name) or ASSUMED_TABLE_KEY_BYTES
    return ASSUMED_ROW_KEY_BYTES if table.key_bytes is None else table.key_bytes


# A scale of the workload, and the change in bytes a second per unit of scale from there on.
Bend = tuple[Decimal, Decimal]


def billed(messages: Iterable[Flow]) -> Iterator[Bend]:
    """Bytes billed as the workload is scaled: the messages' own, or the minimum for each request if that is more."""
    straight = ZERO
    for per_second, size, limit, per_request in messages:
        if size * per_request >= MIN_REQUEST_BYTES:
            straight += per_second * size
            continue
        minimum = per_second * MIN_REQUEST_BYTES / per_request
        straight += minimum
        if limit is not None:
            # Once requests stop multiplying the bill is flat, until they have filled to the minimum.
            yield limit / per_second, -minimum
            yield limit * MIN_REQUEST_BYTES / (per_second * size), per_second * size
    yield ZERO, straight


class Curve:
    """A sum of bends. Reading it takes log time, so the break-even search does not slow with the number of tables."""

    def __init__(self, bends: Iterable[Bend]) -> None:
        ordered = sorted([(ZERO, ZERO), *bends])
        self._scales = [scale for scale, _ in ordered]
        self._slopes = list(itertools.accumulate(change for _, change in ordered))
        self._offsets = list(itertools.accumulate(scale * change for scale, change in ordered))

    def at(self, scale: Decimal) -> Decimal:
        last = bisect.bisect_right(self._scales, scale) - 1
        return self._slopes[last] * scale - self._offsets[last]
