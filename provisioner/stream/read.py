"""Takes a consumer's changes into a folder: pull, put on disk, and only then ack."""

import math
import time
from collections import Counter, deque
from collections.abc import Callable, Collection, Sequence
from concurrent import futures
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

from google.pubsub_v1 import Subscription as Live

from provisioner import concurrency, progress
from provisioner.cloud import Cloud
from provisioner.errors import CannotFinish, Refused
from provisioner.formats import suggest
from provisioner.spec.migration import Migration, WantedSubscription
from provisioner.stream import access, counters
from provisioner.stream.lines import Splitter
from provisioner.stream.outdir import Outdir, open_outdir
from provisioner.stream.reader import Delivery, Outcome, Reader
from pubsub_policies import paths
from pubsub_policies.units import format_count

_POLL_SECONDS = 0.1
_FAILED_ACKS_IN_A_ROW = 10
# Each pull can hold 10 MB.
_AT_ONCE = 32
# Google holds an empty pull open, so a busy table would crawl if it queued behind the idle ones after every pull.
_PULLS_IN_A_TURN = 100


class Leases:
    """Tracks how long messages that we pulled and did not ack may stay hidden. Until then, silence proves nothing."""

    def __init__(self, subscriptions: Sequence[Live]) -> None:
        self._seconds = 1
        for live in subscriptions:
            backoff = Live.pb(live).retry_policy.maximum_backoff.seconds
            self._seconds = max(self._seconds, 1 + live.ack_deadline_seconds + backoff)
        self.over_at = -math.inf

    def lost(self, cause: str) -> None:
        if time.monotonic() >= self.over_at:
            progress.say(f"{cause}, so some messages may stay leased for {self._seconds} s. This run waits for them.")
        self.over_at = time.monotonic() + self._seconds


class _Follower:
    """Pulls and acks go side by side, one at a time for each subscription. Only this thread touches the folder."""

    def __init__(self, readers: Sequence[Reader], outdir: Outdir, leases: Leases) -> None:
        self._outdir, self._leases = outdir, leases
        self._free = deque(readers)
        # Each call that is under way has a function that takes its answer.
        self._calls: dict[futures.Future[Any], Callable[[Any], None]] = {}
        self._last_came = time.monotonic()
        # This holds the time at which each reader began its last empty pull.
        self._empty_at = dict.fromkeys(readers, -math.inf)
        self._failed_acks: Counter[Reader] = Counter()
        self._batches: Counter[Reader] = Counter()

    def run(self, idle: float, stop: Event) -> bool:
        """Read until nothing has come for `idle` seconds (True), or until told to stop (False)."""
        while True:
            quiet_at = max(self._last_came, self._leases.over_at) + idle
            for _ in range(len(self._free)):
                if stop.is_set() or len(self._calls) >= _AT_ONCE:
                    break
                reader = self._free.popleft()
                if self._empty_at[reader] >= quiet_at:
                    self._free.append(reader)
                else:
                    handle = partial(self._pulled, reader, time.monotonic(), reader.broken_pulls)
                    self._calls[concurrency.start(partial(reader.pull, _POLL_SECONDS))] = handle
            if not self._calls:
                return min(self._empty_at.values()) >= quiet_at
            for call in futures.wait(self._calls, return_when=futures.FIRST_COMPLETED).done:
                self._calls.pop(call)(call.result())

    def _pulled(self, reader: Reader, began: float, broken_before: int, messages: list[Delivery]) -> None:
        if reader.broken_pulls > broken_before:
            self._leases.lost("A pull broke off")
        if not messages:
            self._empty_at[reader] = began
            self._free.append(reader)
            return
        self._outdir.store(messages)
        ack = partial(reader.ack, [message.ack_id for message in messages])
        self._calls[concurrency.start(ack)] = partial(self._acked, reader, messages)

    def _acked(self, reader: Reader, messages: list[Delivery], outcomes: dict[str, Outcome]) -> None:
        if set(outcomes.values()) == {"ok"}:
            self._outdir.journal.forget(messages)
            self._failed_acks[reader] = 0
        else:
            # All stay remembered: a key's later messages come back with the one that failed, acked or not.
            self._leases.lost("An ack failed")
            self._failed_acks[reader] += 1
        if self._failed_acks[reader] >= _FAILED_ACKS_IN_A_ROW:
            raise CannotFinish(
                f"Pub/Sub did not accept {_FAILED_ACKS_IN_A_ROW} acks in a row. No record is lost or doubled. Check "
                "that no other consumer is pulling, and raise `ack_deadline` if this disk is slow. Then run it again."
            )
        self._last_came = time.monotonic()
        self._batches[reader] += 1
        if self._batches[reader] % _PULLS_IN_A_TURN:
            self._free.appendleft(reader)
        else:
            self._free.append(reader)


def _checked(cloud: Cloud, migration: Migration, subscription: WantedSubscription) -> Live:
    live = access.live_subscription(cloud, migration, subscription)
    fixes = {}
    if not live.enable_message_ordering:
        fixes["ordering"] = suggest.command("replace", migration, selector=subscription.selector)
    if not live.enable_exactly_once_delivery:
        fixes["exactly_once"] = suggest.command("provision", migration)
    if fixes:
        steps = "".join(f"\nSet {flag} to true in the spec, and run {fix}." for flag, fix in fixes.items())
        raise Refused(
            f"{subscription.name} has {' and '.join(fixes)} off. Without both ordering and exactly-once delivery, "
            f"rows could come out of order or twice, so nothing was read.{steps}"
        )
    return live


def _as_consumer(cloud: Cloud, migration: Migration, subscription: WantedSubscription) -> Cloud:
    if migration.account.member in subscription.consumers:
        return access.as_migration(cloud, migration)
    progress.say(f"Using your own credentials, as {migration.account.email} is not a consumer of {subscription.name}.")
    return cloud


def _summary(outdir: Outdir) -> str:
    summary = f"Wrote {outdir.written:,} records to {outdir.folder}."
    if outdir.repeats:
        summary += f" Skipped {format_count(outdir.repeats, 'message')} that the folder had already."
    return summary


def read(
    cloud: Cloud,
    migration: Migration,
    subscriptions: Sequence[WantedSubscription],
    folder: Path,
    idle: float | None,
    confirmed: Collection[str],
    stop: Event,
    show: Callable[[str], None],
) -> None:
    """`subscriptions` are one consumer's. Once it has begun to pull, the counters are shown however it ends."""
    target, consumer = cloud.target, subscriptions[0].stem
    name = subscriptions[0].name
    if len(subscriptions) > 1:
        name = consumer
    if not target.rehearsal:
        loss = f"The real consumer of {name} will never get what `read` takes."
        access.need_confirmation(paths.subscription(migration.project, name), confirmed, loss)
    concurrency.each(partial(access.refuse_during_replace, cloud, migration), subscriptions)
    cloud = _as_consumer(cloud, migration, subscriptions[0])
    leases = Leases(concurrency.each(partial(_checked, cloud, migration), subscriptions))
    quiet = math.inf
    until = "Ctrl-C (--idle SECONDS ends it by itself)"
    if idle is not None:
        quiet = max(idle, target.quiet_seconds)
        until = f"nothing comes for {quiet:g} s"
    source = f"{paths.subscription(migration.project, consumer)} on {target.name}"
    readers = [Reader(cloud, subscription.path, subscription.table or "") for subscription in subscriptions]
    with open_outdir(folder, source, Splitter(migration)) as outdir:
        if outdir.journal.may_hold_leases():
            leases.lost("The last run did not finish")
        progress.say(f"Reading {name} until {until}.")
        try:
            outdir.recover()
            outdir.journal.note_run(source, may_hold_leases=True)
            with counters.fatal_on_failure(migration):
                fell_quiet = _Follower(readers, outdir, leases).run(quiet, stop)
            if fell_quiet:
                # A pull that times out looks the same whether the backlog is empty or the network is down.
                access.live_subscription(cloud, migration, subscriptions[0])
            outdir.journal.note_run(source, may_hold_leases=time.monotonic() < leases.over_at)
        finally:
            show(_summary(outdir))
            show(counters.shutdown(outdir.taken, outdir.written))
    if idle is not None and not fell_quiet:
        raise CannotFinish("Stopped before the subscription fell quiet. Run it again for the rest.")
