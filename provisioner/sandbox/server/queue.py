"""Holds one subscription's unacked messages, with their leases, their order and their acks.

Memory holds what is needed to choose messages; their bodies stay in SQLite. Every change is written through, so a
queue can be dropped and loaded again at any time. No operation but loading costs as much as the backlog is long.
"""

import heapq
import itertools
import math
import random
import sqlite3
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from provisioner.sandbox.server.entries import Entry, Lane
from provisioner.sandbox.server.history import BacklogSample

INVALID = "PERMANENT_FAILURE_INVALID_ACK_ID"
UNORDERED = "TRANSIENT_FAILURE_UNORDERED_ACK_ID"
# The shuffle reaches this far past the size of a pull, so that even pulls of one message see disorder.
_SHUFFLE_REACH = 16
_ACKS_REMEMBERED = 50_000


@dataclass(frozen=True)
class Behaviour:
    ordered: bool = False
    exactly_once: bool = False
    backoff: tuple[float, float] = (0, 0)
    disorder_after_nack: bool = False
    redeliver_acked: bool = False
    seed: int = 0


class Queue:
    def __init__(
        self,
        db: sqlite3.Connection,
        uid: int,
        behaviour: Behaviour,
        give_up: Callable[[Entry], bool],
        count: Callable[[str, int], None],
    ) -> None:
        """`give_up` hears of each failed delivery, and says whether it has disposed of the message.

        `count` adds to one of the subscription's metrics.
        """
        self._db, self._uid, self._behaviour, self._give_up = db, uid, behaviour, give_up
        self._count = count
        self._size = 0
        self.entries: dict[int, Entry] = {}
        self._loose: deque[Entry] = deque()
        self._lanes: dict[str, Lane] = {}
        self._ready: deque[Lane] = deque()
        self._timers: list[tuple[float, int, list[Entry]]] = []
        self._serial = itertools.count(time.time_ns() // 1000)
        self._random = random.Random(behaviour.seed)
        # A repeated ack succeeds. Two generations of ack ids keep the memory of them bounded.
        self._recent_acks: set[str] = set()
        self._older_acks: set[str] = set()
        # This is no later than the oldest publish time. It saves looking that up on every call.
        self._oldest = 0
        self._load()

    @property
    def oldest(self) -> int:
        """Return when the oldest message was published, in microseconds, or 0 if there is none."""
        for entry in self.entries.values():
            return entry.published
        return 0

    @property
    def backlog(self) -> BacklogSample:
        return BacklogSample(len(self.entries), self._size, self.oldest)

    def expires_before(self, moment: float, retention: float) -> bool:
        return self._oldest < (moment - retention) * 1e6 and bool(self.entries)

    def add(self, messages: Iterable[tuple[int, int, int]], key: str) -> None:
        """Take in new messages of one key, each as its id, publish time and size."""
        entries = [Entry(*message) for message in messages]
        self._db.executemany(
            f"INSERT INTO backlog (subscription, message) VALUES ({self._uid}, ?)", [(entry.id,) for entry in entries]
        )
        self._file(entries, key)
        if entries and entries[0].lane:
            self._offer(entries[0].lane)
        else:
            self._loose.extend(entries)

    def take(self, count: int, room: int, due: float) -> list[Entry]:
        """Lease up to `count` messages until `due`. Only the first may go past `room` bytes."""
        taken: list[Entry] = []
        # Keyless messages get half of a pull at most while keys are waiting, and what the keys leave.
        if self._ready:
            room = self._take_loose(taken, count // 2, room)
        else:
            room = self._take_loose(taken, count, room)
        share = math.ceil(count / max(1, len(self._ready)))
        while self._ready and len(taken) < count and room > 0:
            room = self._take_batch(self._ready.popleft(), taken, min(share, count - len(taken)), room)
        self._take_loose(taken, count, room)
        lease = next(self._serial)
        for entry in taken:
            entry.attempts += 1
            entry.lease = lease
        self._schedule(taken, due)
        return taken

    def ack_id(self, entry: Entry) -> str:
        return f"{self._uid}-{entry.id}-{entry.lease}"

    def acknowledge(self, ack_ids: Iterable[str], now: float) -> dict[str, str]:
        """Ack what can be acked. With exactly-once, return why each of the others was refused."""
        leased, refused = self._find(ack_ids)
        for ack_id in list(refused):
            if ack_id in self._recent_acks or ack_id in self._older_acks:
                del refused[ack_id]
        strict = self._behaviour.exactly_once and not self._behaviour.disorder_after_nack
        done, early, undone = [], [], []
        for entry, ack_id in leased:
            lane = entry.lane
            if self._behaviour.redeliver_acked and entry.attempts == 1:
                undone.append(entry)
            elif lane is None or lane.entries[0] is entry:
                done += self._remove(entry)
                self._recent_acks.add(ack_id)
            elif strict:
                refused[ack_id] = UNORDERED
            else:
                entry.acked, entry.lease, entry.due = True, 0, 0
                early.append(entry)
        self._save(early)
        self._delete(done)
        self._count("ack_message_count", len(done))
        self._release(undone, now)
        if len(self._recent_acks) > _ACKS_REMEMBERED:
            self._older_acks = self._recent_acks
            self._recent_acks = set()
        return refused

    def extend(self, ack_ids: Iterable[str], seconds: float, now: float) -> dict[str, str]:
        """Move the end of leases. No seconds at all is a nack."""
        leased, refused = self._find(ack_ids)
        entries = [entry for entry, _ in leased]
        if seconds:
            self._schedule(entries, now + seconds)
        else:
            self._release(entries, now)
        return refused

    def end_leases(self, now: float) -> None:
        self._time_out([entry for entry in self.entries.values() if entry.lease], now)

    def catch_up(self, now: float, retention: float) -> bool:
        """End the leases, backoffs and retention that have run out. Say whether anything may be deliverable anew."""
        cutoff = (now - retention) * 1e6
        if self._oldest < cutoff:
            self._expire(cutoff)
            self._oldest = self.oldest or int(now * 1e6)
        woken = False
        while self._timers and self._timers[0][0] <= now:
            due, _, entries = heapq.heappop(self._timers)
            current = [entry for entry in entries if entry.due == due and entry.id in self.entries]
            waited = [entry for entry in current if not entry.lease]
            self._time_out([entry for entry in current if entry.lease], due)
            for entry in waited:
                self._make_ready(entry)
            woken = woken or bool(current)
        return woken

    def next_due(self) -> float:
        if not self._timers:
            return math.inf
        due, _, _ = self._timers[0]
        return due

    def _expire(self, cutoff: float) -> None:
        expired = list(itertools.takewhile(lambda entry: entry.published < cutoff, self.entries.values()))
        removed = []
        for entry in expired:
            # Removing one message also removes the acked ones that waited for it.
            if entry.id in self.entries:
                removed += self._remove(entry)
        self._delete(removed)

    def _load(self) -> None:
        rows = self._db.execute(
            "SELECT key, id, published, length(body), attempts, lease, due, acked"
            " FROM backlog JOIN messages ON id = message WHERE subscription = ? ORDER BY message",
            [self._uid],
        )
        for key, group in itertools.groupby(rows, lambda row: row[0]):
            self._file([Entry(*row[1:]) for row in group], key)
        for entry in self.entries.values():
            if entry.due:
                heapq.heappush(self._timers, (entry.due, next(self._serial), [entry]))
            elif entry.lane is None:
                self._loose.append(entry)
            if entry.lane and (entry.lease or entry.acked):
                entry.lane.sent = entry.id
        for lane in self._lanes.values():
            for entry in itertools.takewhile(lambda entry: entry.lease or entry.acked, lane.entries):
                lane.out = entry.id
            self._offer(lane)

    def _file(self, entries: list[Entry], key: str) -> None:
        for entry in entries:
            self.entries[entry.id] = entry
            self._size += entry.size
        if entries and key and self._behaviour.ordered:
            if key not in self._lanes:
                self._lanes[key] = Lane(key=key)
            lane = self._lanes[key]
            lane.entries += entries
            for entry in entries:
                entry.lane = lane

    def _offer(self, lane: Lane) -> None:
        if not lane.listed and lane.is_ready:
            lane.listed = True
            self._ready.append(lane)

    def _take_batch(self, lane: Lane, taken: list[Entry], count: int, room: int) -> int:
        lane.listed = False
        if not lane.is_ready:
            return room
        replayed = list(itertools.takewhile(lambda entry: entry.id <= lane.sent, lane.entries))
        for entry in replayed:
            entry.lease, entry.due, entry.acked = 0, 0, False
        self._save(replayed)
        batch: list[Entry] = []
        for entry in itertools.islice(lane.entries, count):
            if entry.size > room and (taken or batch):
                room = 0
                break
            room -= entry.size
            batch.append(entry)
        if batch:
            lane.sent = lane.out = batch[-1].id
            if self._behaviour.disorder_after_nack and batch[0].attempts:
                batch.reverse()
            taken += batch
        self._offer(lane)
        return room

    def _take_loose(self, taken: list[Entry], count: int, room: int) -> int:
        window: list[Entry] = []
        while self._loose and len(window) < count - len(taken) + _SHUFFLE_REACH:
            entry = self._loose.popleft()
            if entry.id in self.entries:
                window.append(entry)
        shuffled = self._random.sample(window, len(window))
        if shuffled == window:
            shuffled.reverse()
        left = []
        for entry in shuffled:
            if len(taken) < count and (entry.size <= room or not taken):
                room -= entry.size
                taken.append(entry)
            else:
                left.append(entry)
        self._loose.extendleft(left)
        return room

    def _find(self, ack_ids: Iterable[str]) -> tuple[list[tuple[Entry, str]], dict[str, str]]:
        """Return the messages that these ids hold leases on, oldest first, and the stale ids that must be refused."""
        leased, refused = {}, {}
        for ack_id in ack_ids:
            uid, message, lease = map(int, ack_id.split("-"))
            entry = self.entries.get(message)
            if entry and lease and entry.lease == lease and uid == self._uid:
                leased[message] = entry, ack_id
            elif self._behaviour.exactly_once:
                refused[ack_id] = INVALID
        return [leased[message] for message in sorted(leased)], refused

    def _time_out(self, entries: list[Entry], now: float) -> None:
        self._count("expired_ack_deadlines_count", len(entries))
        self._release(entries, now)

    def _release(self, entries: list[Entry], now: float) -> None:
        """End leases without an ack. What follows a message in its key's batch is sent again after it."""
        least, most = self._behaviour.backoff
        waits: dict[float, list[Entry]] = {}
        for entry in entries:
            entry.lease, entry.due = 0, 0
            if self._give_up(entry):
                self._delete(self._remove(entry))
                continue
            if lane := entry.lane:
                lane.out = min(lane.out, entry.id - 1)
            doublings = min(entry.attempts - 1, 30)
            wait = min(most, least * 2**doublings)
            waits.setdefault(wait, []).append(entry)
        ready = waits.pop(0, [])
        for wait, group in waits.items():
            self._schedule(group, now + wait)
        self._schedule(ready, 0)
        for entry in ready:
            self._make_ready(entry)

    def _make_ready(self, entry: Entry) -> None:
        entry.due = 0
        if entry.lane:
            self._offer(entry.lane)
        else:
            self._loose.appendleft(entry)

    def _remove(self, entry: Entry) -> list[Entry]:
        """Forget a message, and the acked ones that only waited for it."""
        removed = [self.entries.pop(entry.id)]
        if lane := entry.lane:
            lane.entries.remove(entry)
            while lane.entries and lane.entries[0].acked:
                removed.append(self.entries.pop(lane.entries.popleft().id))
            if lane.entries:
                self._offer(lane)
            else:
                self._lanes.pop(lane.key)
        return removed

    def _schedule(self, entries: list[Entry], due: float) -> None:
        for entry in entries:
            entry.due = due
        self._save(entries)
        if entries and due:
            heapq.heappush(self._timers, (due, next(self._serial), entries))

    def _save(self, entries: list[Entry]) -> None:
        self._db.executemany(
            "UPDATE backlog SET attempts = ?, lease = ?, due = ?, acked = ?"
            f" WHERE subscription = {self._uid} AND message = ?",
            [(entry.attempts, entry.lease, entry.due, int(entry.acked), entry.id) for entry in entries],
        )

    def _delete(self, entries: list[Entry]) -> None:
        self._size -= sum(entry.size for entry in entries)
        self._db.executemany(
            f"DELETE FROM backlog WHERE subscription = {self._uid} AND message = ?", [(entry.id,) for entry in entries]
        )
