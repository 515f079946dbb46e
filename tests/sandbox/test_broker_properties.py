"""Seeded runs of random publishes, pulls, acks, nacks, expiries, seeks and restarts, beside a model of the promises."""

import random
from types import SimpleNamespace

import pytest

import provisioner.sandbox.services  # noqa: F401
from provisioner.sandbox.server import routes, store, switches
from provisioner.sandbox.server.call import Call
from provisioner.sandbox.server.cloud import SandboxCloud
from provisioner.sandbox.server.status import ApiError
from provisioner.sandbox.tokens import OPERATOR

PROJECT = "acme-prod"
TOPIC, SUBSCRIPTION, SNAPSHOT = (
    f"projects/{PROJECT}/{kind}/orders" for kind in ("topics", "subscriptions", "snapshots")
)
METHODS = {method.name: method for method in routes.GRPC.values()}
DEADLINE = 60


class Run:
    def __init__(self, seed, ordered, once):
        self.random, self.ordered, self.once = random.Random(seed), ordered, once
        self.db = store.connect(":memory:")
        self.restart()
        self.retained = self.random.random() < 0.5
        self.call("CreateTopic", name=TOPIC, message_retention_duration={"seconds": 86400} if self.retained else None)
        backoff = {"minimum_backoff": {"seconds": 5}, "maximum_backoff": {"seconds": 20}}
        self.call(
            "CreateSubscription",
            name=SUBSCRIPTION,
            topic=TOPIC,
            ack_deadline_seconds=DEADLINE,
            enable_message_ordering=ordered,
            enable_exactly_once_delivery=once,
            retry_policy=self.random.choice([None, backoff]),
        )
        # By message id: its key and publish time. Then those that are owed, and those acked ahead of their turn.
        self.messages, self.owed, self.early = {}, set(), set()
        # By message id: the ack id and end of its newest lease.
        self.leases, self.every_ack_id, self.snapshot = {}, {}, None

    @property
    def now(self):
        return self.cloud.switchboard.now(PROJECT)

    def call(self, name, /, **fields):
        method = METHODS[name]
        request = method.request(**fields)
        call = Call(self.cloud, "pubsub", name, getattr(*method.holder(request)), member=OPERATOR)
        return call.run(lambda: method.handler(call, request))

    def restart(self):
        """As after a kill: memory is gone, and so is whatever was not committed."""
        self.db.rollback()
        self.cloud = SandboxCloud(self.db)

    def advance(self, seconds=None):
        with self.cloud.transaction():
            self.cloud.switchboard.advance(PROJECT, seconds or self.random.choice([1, 7, 31, 61]))
            self.cloud.broker.sweep()

    def publish(self):
        key = self.random.choice(["a", "b", "c", ""])
        messages = [{"data": b"x", "ordering_key": key}] * self.random.randint(1, 5)
        for number in map(int, self.call("Publish", topic=TOPIC, messages=messages).message_ids):
            self.messages[number] = key, self.now
            self.owed.add(number)
            if self.snapshot is not None:
                self.snapshot.add(number)

    def lane(self, number):
        """The owed messages that are ordered with this one."""
        key = self.messages[number][0]
        return (
            sorted(other for other in self.owed if self.messages[other][0] == key) if self.ordered and key else [number]
        )

    def is_leased(self, number):
        return number in self.leases and self.leases[number][1] > self.now

    def pull(self):
        count = self.random.choice([1, 3, 50])
        received = self.call("Pull", subscription=SUBSCRIPTION, max_messages=count, return_immediately=True)
        numbers = [int(delivery.message.message_id) for delivery in received.received_messages]
        assert len(set(numbers)) == len(numbers) <= count
        assert self.owed.issuperset(numbers), "an acked message came back"
        for lane in {tuple(self.lane(number)) for number in numbers}:
            batch = tuple(number for number in numbers if number in lane)
            assert batch == lane[: len(batch)], "a key's messages are out of order"
            # Later messages of a key are replayed with an earlier one, whatever their own leases and acks.
            assert not self.is_leased(lane[0]), "a message was delivered while it was leased"
            for number in lane:
                self.leases.pop(number, None)
                self.early.discard(number)
        for number, delivery in zip(numbers, received.received_messages, strict=True):
            self.leases[number] = delivery.ack_id, self.now + DEADLINE
            self.every_ack_id[delivery.ack_id] = number
        return [delivery.ack_id for delivery in received.received_messages]

    def some_ack_ids(self):
        """Mostly current ones, some stale, and none that was acked already."""
        current = [self.leases[number][0] for number in self.leases if self.random.random() < 0.6]
        stale = self.random.sample(
            sorted(self.every_ack_id), min(len(self.every_ack_id), self.random.choice([0, 0, 2]))
        )
        return sorted({*current, *stale}, key=self.every_ack_id.get)

    def is_current(self, ack_id):
        number = self.every_ack_id[ack_id]
        return self.is_leased(number) and self.leases[number][0] == ack_id

    def refusals(self, name, ack_ids, **fields):
        try:
            self.call(name, subscription=SUBSCRIPTION, ack_ids=self.random.sample(ack_ids, len(ack_ids)), **fields)
        except ApiError as error:
            return {ack_id: why.partition("_")[0] for ack_id, why in error.details[0]["metadata"].items()}
        return {}

    def ack(self, ack_ids=None):
        ack_ids, expected = sorted(ack_ids or self.some_ack_ids(), key=self.every_ack_id.get), {}
        for ack_id in ack_ids:
            number = self.every_ack_id[ack_id]
            if not self.is_current(ack_id):
                expected[ack_id] = "PERMANENT"
            elif self.once and self.lane(number)[0] != number:
                expected[ack_id] = "TRANSIENT"
            else:
                del self.leases[number], self.every_ack_id[ack_id]
                self.early.add(number)
                for other in self.lane(number):
                    if other not in self.early:
                        break
                    self.early.remove(other)
                    self.owed.remove(other)
        if ack_ids:
            assert self.refusals("Acknowledge", ack_ids) == (expected if self.once else {})

    def modify(self):
        ack_ids, seconds = self.some_ack_ids(), self.random.choice([0, 0, 10, 120])
        stale = {ack_id: "PERMANENT" for ack_id in ack_ids if not self.is_current(ack_id)}
        for ack_id in set(ack_ids) - set(stale):
            self.leases[self.every_ack_id[ack_id]] = ack_id, self.now + seconds
        if ack_ids:
            assert self.refusals("ModifyAckDeadline", ack_ids, ack_deadline_seconds=seconds) == (
                stale if self.once else {}
            )

    def seek(self):
        if self.snapshot is None:
            self.call("CreateSnapshot", name=SNAPSHOT, subscription=SUBSCRIPTION)
            self.snapshot = set(self.owed)
            return
        if self.random.random() < 0.5:
            self.call("Seek", subscription=SUBSCRIPTION, snapshot=SNAPSHOT)
            self.owed = set(self.snapshot)
        else:
            moment = int(self.now) - self.random.randint(-5, 200)
            self.call("Seek", subscription=SUBSCRIPTION, time={"seconds": moment})
            self.owed = {
                message_id
                for message_id in (self.messages if self.retained else self.owed)
                if self.messages[message_id][1] >= moment
            }
        self.leases, self.early = {}, set()


@pytest.mark.parametrize("once", [True, False], ids=["once", "at-least-once"])
@pytest.mark.parametrize("ordered", [True, False], ids=["ordered", "unordered"])
@pytest.mark.parametrize("seed", range(15))
def test_order_holds_nothing_is_lost_and_nothing_acked_returns(seed, ordered, once, monkeypatch):
    monkeypatch.setattr(switches, "time", SimpleNamespace(time=lambda: 1_800_000_000.0))
    run = Run(seed, ordered, once)
    steps = {run.publish: 5, run.pull: 7, run.ack: 6, run.modify: 3, run.advance: 2, run.restart: 1, run.seek: 0.4}
    for step in run.random.choices(list(steps), list(steps.values()), k=200):
        step()
    run.advance(200)
    while ack_ids := run.pull():
        run.ack(ack_ids)
    assert run.owed == set(), "messages were lost"


def test_messages_that_nothing_can_reach_are_deleted():
    run = Run(0, ordered=True, once=True)
    run.publish()
    run.ack(run.pull())
    run.advance(2 * 86400)
    assert run.db.execute("SELECT count(*) FROM messages").fetchone() == (0,)
