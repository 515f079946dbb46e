"""Takes a subscription's changes into a folder: pull, put on disk, and only then ack."""

import math
import time
from collections.abc import Callable, Collection
from pathlib import Path
from threading import Event

from google.pubsub_v1 import Subscription as Live

from provisioner import progress
from provisioner.cloud import Cloud
from provisioner.errors import CannotFinish, Refused
from provisioner.spec.migration import Migration, Subscription
from provisioner.stream import access, counters
from provisioner.stream.outdir import Outdir, open_outdir
from provisioner.stream.reader import Reader

_POLL_SECONDS = 0.1
_FAILED_ACKS_IN_A_ROW = 10


class Leases:
    """How long messages that we pulled and did not ack may stay hidden. Until then, silence proves nothing."""

    def __init__(self, live: Live) -> None:
        backoff = Live.pb(live).retry_policy.maximum_backoff.ToSeconds()
        self._seconds = live.ack_deadline_seconds + backoff + 1
        self.over_at = -math.inf

    def lost(self, cause: str) -> None:
        if time.monotonic() >= self.over_at:
            progress.say(f"{cause}, so some messages may stay leased for {self._seconds} s. This run waits for them.")
        self.over_at = time.monotonic() + self._seconds


def follow(reader: Reader, outdir: Outdir, leases: Leases, idle: float, stop: Event) -> bool:
    """Read until nothing has come for `idle` seconds (True), or until told to stop (False)."""
    last_came = time.monotonic()
    failures = 0
    while not stop.is_set():
        began, broken = time.monotonic(), reader.broken_pulls
        messages = reader.pull(_POLL_SECONDS)
        if reader.broken_pulls > broken:
            leases.lost("A pull broke off")
        if not messages:
            if began >= max(last_came, leases.over_at) + idle:
                return True
            continue
        outdir.store(messages)
        if set(reader.ack([message.ack_id for message in messages]).values()) == {"ok"}:
            outdir.journal.forget(messages)
            failures = 0
        else:
            # All stay remembered: a key's later messages come back with the one that failed, acked or not.
            leases.lost("An ack failed")
            failures += 1
        if failures >= _FAILED_ACKS_IN_A_ROW:
            raise CannotFinish(
                f"Pub/Sub did not accept {failures} acks in a row. No record is lost or doubled. Check that no other "
                "consumer is pulling, and raise `ack_deadline` if this disk is slow; then run it again."
            )
        last_came = time.monotonic()
    return False


def _refuse_without_flags(migration: Migration, subscription: Subscription, live: Live) -> None:
    fixes = {}
    if not live.enable_message_ordering:
        fixes["ordering"] = f"`provisioner replace {migration.reference} --subscription {subscription.key}`"
    if not live.enable_exactly_once_delivery:
        fixes["exactly_once"] = f"`provisioner provision {migration.reference}`"
    if fixes:
        steps = "".join(f"\nFor {flag}, have it true in the spec and run {fix}." for flag, fix in fixes.items())
        raise Refused(
            f"{subscription.name} has {' and '.join(fixes)} off. Without both ordering and exactly-once delivery, "
            f"rows could come out of order or twice, so nothing was read.{steps}"
        )


def read(
    cloud: Cloud,
    migration: Migration,
    subscription: Subscription,
    folder: Path,
    idle: float | None,
    confirmed: Collection[str],
    stop: Event,
    show: Callable[[str], None],
) -> None:
    """Once it has begun to pull, the counters are shown however it ends."""
    target, name = cloud.target, subscription.name
    if not target.rehearsal:
        access.need_confirmation(name, confirmed, f"What `read` takes from {name}, its real consumer never gets.")
    access.refuse_during_replace(cloud, migration, subscription)
    if migration.account.member in subscription.consumers:
        cloud = access.as_migration(cloud, migration)
    else:
        progress.say(f"Using your own credentials, as {migration.account.email} is not a consumer of {name}.")
    live = access.live_subscription(cloud, migration, subscription)
    _refuse_without_flags(migration, subscription, live)
    quiet = math.inf if idle is None else max(idle, target.quiet_seconds)
    source = f"{subscription.path} on {target.name}"
    leases = Leases(live)
    with open_outdir(folder, source) as outdir:
        if outdir.journal.may_hold_leases():
            leases.lost("The last run did not finish")
        until = "Ctrl-C (--idle SECONDS ends it by itself)" if idle is None else f"nothing comes for {quiet:g} s"
        progress.say(f"Reading {name} until {until}.")
        try:
            outdir.recover()
            outdir.journal.note_run(source, may_hold_leases=True)
            with counters.fatal_on_failure(migration):
                fell_quiet = follow(Reader(cloud, subscription.path), outdir, leases, quiet, stop)
            if fell_quiet:
                # A pull that times out looks the same whether the backlog is empty or the network is down.
                access.live_subscription(cloud, migration, subscription)
            outdir.journal.note_run(source, may_hold_leases=time.monotonic() < leases.over_at)
        finally:
            skipped = f" Skipped {outdir.repeats:,} messages that were there already." * bool(outdir.repeats)
            show(f"Wrote {outdir.written:,} records to {folder}.{skipped}")
            show(counters.shutdown(outdir.taken, outdir.written))
    if idle is not None and not fell_quiet:
        raise CannotFinish("Stopped before the subscription fell quiet. Run it again for the rest.")
