"""Tests order, exactly-once and seek on a test copy. It never touches the stream's own topic or subscriptions.

Brokers without either feature also deliver in order and accept acks while all goes well, so the probe makes things
go wrong: it nacks a key's messages, and then acks with the id that the redelivery has superseded.

With ordering, a key's later message arrives only after its earlier ones. So to show that a message is gone, the probe
publishes another on the same key and sees that one come first. Without ordering, it can only wait.
"""

from typing import NamedTuple

from google.api_core import exceptions

from provisioner import backoff, concurrency, progress
from provisioner.cloud import Cloud, errors
from provisioner.cloud.errors import Propagating
from provisioner.stream import snapshots
from provisioner.stream.publisher import Publisher, Stalled
from provisioner.stream.reader import Delivery, Reader
from provisioner.stream.throwaway import Throwaway
from provisioner.verify.probe import copies
from provisioner.verify.probe.copies import ACK_SECONDS, Flags
from pubsub_policies.findings import Finding

ORDER, ONCE, SEEK = "delivery-order", "delivery-once", "seek"
# This is the longest wait for a message to arrive, or for a seek to settle, which Google says can take a minute.
PATIENCE_SECONDS = 90
# Without ordering, nothing must arrive for this long before that counts as nothing being there.
QUIET_SECONDS = 15
_KEYS = ("public.a", "public.b", "public.c")
_EACH = 4
# Two messages follow the first ones of a key: the seek must purge one, and the other must outlive it.
_BEFORE_SEEK, _AFTER_SEEK = b"before", b"after"
_MOST_PULLS = 100
_ON_A_COPY = "on a test copy with the same settings"
_PASSES = {
    ORDER: "interleaved keys arrived in order, also after a nack",
    ONCE: "a superseded ack was refused, and acked messages stayed gone",
    SEEK: "a seek purged the backlog",
}
_FIXES = {
    ORDER: "Run it again. If it repeats, do not stream through this region, and report it to Google Cloud support.",
    SEEK: "Run it again: a seek can take a minute to settle. If it repeats, do not rely on drain, replay or replace.",
}
_FIXES[ONCE] = _FIXES[ORDER]


class _Undecided(Exception):
    """The test copy's answers prove nothing either way."""


class Outcome(NamedTuple):
    # There is one verdict for each rule, with no resource yet.
    verdicts: list[Finding]
    left_over: list[Finding]
    # These fields are newer than the client library, and Google set them by itself.
    filled_in: set[str]

    @property
    def passed(self) -> bool:
        return all(verdict.status == "pass" for verdict in self.verdicts)

    @property
    def was_too_early(self) -> bool:
        return any(isinstance(verdict, Propagating) for verdict in self.verdicts)


def probe(cloud: Cloud, flags: Flags) -> Outcome:
    return _Probe(cloud, flags).run()


class _Probe:
    def __init__(self, cloud: Cloud, flags: Flags) -> None:
        self._cloud, self._flags = cloud, flags
        self._copy = Throwaway(cloud, "probe")
        self._reader = Reader(cloud, self._copy.path("subscription"))
        self._rules = []
        if flags.ordering:
            self._rules.append(ORDER)
        if flags.exactly_once:
            self._rules.append(ONCE)
        self._rules.append(SEEK)
        self._verdicts: dict[str, Finding] = {}
        self._filled_in: set[str] = set()
        self._acked: dict[str, Delivery] = {}
        # This holds the highest number that each key may deliver next.
        self._next = dict.fromkeys(_KEYS, 0)

    def run(self) -> Outcome:
        try:
            self._exercise()
        except errors.UNREADABLE as error:
            problem, fix = errors.diagnose(error)
            if errors.is_denied(error):
                fix = "Get roles/pubsub.editor on the project."
            # Time cures an API that was just enabled, or a grant on the key that has yet to spread.
            too_early = isinstance(error, errors.ApiDisabled | exceptions.FailedPrecondition)
            self._undecided(problem, fix or "Run it again.", too_early)
        except (_Undecided, Stalled) as error:
            self._undecided(str(error).rstrip("."), "Check the network and quotas, then run it again.")
        finally:
            left_over = copies.warnings(self._copy.remove())
        return Outcome(list(self._verdicts.values()), left_over, self._filled_in)

    def _undecided(self, problem: str, fix: str, too_early: bool = False) -> None:
        message = f"the probe could not finish: {problem}"
        for rule in self._rules:
            verdict = Finding(rule, "unknown", "", message, f"{fix} `verify --no-probe` skips this step.", "called")
            if too_early:
                verdict = Propagating.of(verdict)
            self._note(verdict)

    def _fail(self, rule: str, message: str) -> None:
        self._note(Finding(rule, "fail", "", f"{_ON_A_COPY}, {message}", _FIXES[rule], "called"))

    def _pass(self, rule: str) -> None:
        self._note(Finding(rule, "pass", "", f"{_ON_A_COPY}, {_PASSES[rule]}", "", "called"))

    def _note(self, verdict: Finding) -> None:
        """A rule's first verdict stands."""
        if verdict.rule in self._rules:
            self._verdicts.setdefault(verdict.rule, verdict)

    def _exercise(self) -> None:
        copies.create(self._copy, self._flags)
        with Publisher(self._cloud, self._copy.path("topic")) as publisher:
            for number in range(_EACH):
                self._publish(publisher, b"%d" % number)
            self._consume()
            self._pass(ORDER)
            filled_in = concurrency.start(lambda: copies.filled_in(self._cloud, self._copy))
            if self._flags.exactly_once:
                # A broker that only pretended to ack would answer this nack with a redelivery.
                self._reader.nack([delivery.ack_id for delivery in self._acked.values()], patience=0)
                if not self._flags.ordering:
                    self._ack(self._watched(self._reader.pull(QUIET_SECONDS)))
            self._publish(publisher, _BEFORE_SEEK)
            held = self._await_every_key()
            self._pass(ONCE)
            self._purge(publisher, held)
            self._pass(SEEK)
        self._filled_in = filled_in.result()

    def _publish(self, publisher: Publisher, data: bytes) -> None:
        for key in _KEYS:
            publisher.submit(key, data)
        publisher.flush()

    def _pull(self) -> list[Delivery]:
        deliveries = self._reader.pull(PATIENCE_SECONDS)
        if not deliveries and self._reader.broken_pulls:
            # What a broken pull took comes back when its lease ends.
            deliveries = self._reader.pull(ACK_SECONDS)
        if not deliveries:
            raise _Undecided(f"published messages did not arrive within {PATIENCE_SECONDS} s")
        return self._watched(deliveries)

    def _watched(self, deliveries: list[Delivery]) -> list[Delivery]:
        for delivery in deliveries:
            if delivery.id in self._acked:
                self._fail(ONCE, "an acked message came back, so rows can arrive twice")
            if delivery.data.isdigit():
                number, expected = int(delivery.data), self._next[delivery.key]
                if number > expected:
                    self._fail(ORDER, f"change {number} came before change {expected}, so rows can arrive out of order")
                self._next[delivery.key] = max(expected, number + 1)
        # With both flags, acks are taken only in the order of publishing.
        return sorted(deliveries, key=lambda delivery: (delivery.published, delivery.data))

    def _ack(self, deliveries: list[Delivery]) -> None:
        outcomes = self._reader.ack([delivery.ack_id for delivery in deliveries])
        for delivery in deliveries:
            if outcomes[delivery.ack_id] == "ok":
                self._acked[delivery.id] = delivery

    def _consume(self) -> None:
        """Take every message, with one key's first batch nacked on the way."""
        first = self._pull()
        nacked = [delivery for delivery in first if delivery.key == first[0].key]
        self._ack([delivery for delivery in first if delivery not in nacked])
        self._reader.nack([delivery.ack_id for delivery in nacked])
        stale = nacked[0]
        self._next[stale.key] = int(stale.data)
        for _ in range(_MOST_PULLS):
            deliveries = self._pull()
            redelivered = any(delivery.id == stale.id for delivery in deliveries)
            if self._flags.exactly_once and redelivered and stale.id not in self._acked:
                self._ack_stale(stale)
            self._ack(deliveries)
            # Messages are counted by content, since a retried publish stores a message twice.
            taken = {(delivery.key, delivery.data) for delivery in self._acked.values()}
            if stale.id in self._acked and len(taken) == len(_KEYS) * _EACH:
                return
        raise _Undecided("acks kept failing")

    def _ack_stale(self, stale: Delivery) -> None:
        outcome = self._reader.ack([stale.ack_id])[stale.ack_id]
        if outcome == "ok":
            self._fail(ONCE, "an ack with a superseded id was accepted, so rows can arrive twice")
            self._acked[stale.id] = stale
        elif outcome == "unconfirmed":
            raise _Undecided("an ack got no answer")

    def _await_every_key(self) -> list[Delivery]:
        """Take each key's newest message and hold it. Any acked one that is going to come back comes before it."""
        held: dict[str, Delivery] = {}
        for _ in range(_MOST_PULLS):
            deliveries = self._pull()
            self._ack([delivery for delivery in deliveries if delivery.data != _BEFORE_SEEK])
            for delivery in deliveries:
                if delivery.data == _BEFORE_SEEK:
                    held[delivery.id] = delivery
            if {delivery.key for delivery in held.values()} == set(_KEYS):
                return list(held.values())
        raise _Undecided("acked messages kept arriving")

    def _purge(self, publisher: Publisher, held: list[Delivery]) -> None:
        """The held messages were seen to be deliverable, so their absence after a seek means something."""
        self._reader.nack([delivery.ack_id for delivery in held])
        # The time is by Pub/Sub's clock, which ours may not match.
        newest = max(delivery.published for delivery in held) / 1e9
        # Google calls a seek to a time imprecise. If the exact one fails, the next is seconds clear of any message.
        short = PATIENCE_SECONDS / 9
        if self._seek_purges(publisher, newest + 0.001, short):
            return
        progress.say(f"Waiting for the probe's seek to settle, {PATIENCE_SECONDS} s more at most.")
        purged = self._seek_purges(publisher, newest + short / 2, PATIENCE_SECONDS)
        if purged is None:
            raise _Undecided(f"published messages did not arrive within {PATIENCE_SECONDS} s")
        if not purged:
            self._fail(SEEK, f"messages were still delivered {PATIENCE_SECONDS} s after a seek past them")

    def _seek_purges(self, publisher: Publisher, moment: float, patience: float) -> bool | None:
        """Return None if not even the messages that were published after the seek arrived."""
        subscription, ordered = self._copy.path("subscription"), self._flags.ordering
        # The test copy holds only the probe's own messages, and skipping them is what is being tested.
        goal = snapshots.SeekGoal.time(moment)
        snapshots.seek(
            self._cloud, subscription, goal, oldest_unread=None, confirmed=True, temporary=True, settle=False
        )
        if ordered:
            self._publish(publisher, _AFTER_SEEK)
        for _ in backoff.tries(patience):
            deliveries = self._watched(self._reader.pull(patience if ordered else QUIET_SECONDS))
            if ordered and not deliveries:
                return None
            if all(delivery.data == _AFTER_SEEK for delivery in deliveries):
                return True
            self._reader.nack([delivery.ack_id for delivery in deliveries])
        return False
