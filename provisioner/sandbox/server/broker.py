"""Holds topics, subscriptions and snapshots, and moves messages between them."""

import functools
import json
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from provisioner.sandbox.server.access import Access
from provisioner.sandbox.server.audit_log import EXPIRY, CallLog, LoggedCall
from provisioner.sandbox.server.directory import agent_of
from provisioner.sandbox.server.entries import Entry
from provisioner.sandbox.server.history import MetricHistory, sample_after
from provisioner.sandbox.server.protos import Message, pb, seconds
from provisioner.sandbox.server.queue import Behaviour, Queue
from provisioner.sandbox.server.resources import StoredResource, matcher, table_of
from provisioner.sandbox.server.store import Json, Table
from provisioner.sandbox.server.switches import Switchboard

_DELETES_PER_SWEEP = 2000
_DEFAULT_FILE_SECONDS = 300


class Broker:
    def __init__(
        self, db: sqlite3.Connection, lock: "threading.RLock", switchboard: Switchboard, access: Access
    ) -> None:
        self._db, self._lock, self._switchboard, self._access = db, lock, switchboard, access
        self.topics = table_of(db, "Topic")
        self.subscriptions = table_of(db, "Subscription")
        self.snapshots = table_of(db, "Snapshot")
        self.history = MetricHistory(db)
        self.audit_log = CallLog(db)
        self._counters: Table[int] = Table(db, "counters")
        self._queues: dict[int, Queue] = {}
        self._signals: dict[int, threading.Condition] = {}

    @property
    def next_id(self) -> int:
        return self._counters.get("id", 10**15)

    def new_ids(self, count: int = 1) -> int:
        first = self.next_id
        self._counters["id"] = first + count
        return first

    def now(self, resource: StoredResource) -> float:
        return self._switchboard.now(resource.project)

    def attached(self, topic: StoredResource) -> list[StoredResource]:
        return [held for held in self.subscriptions.values() if held.topic_uid == topic.uid]

    def signal(self, subscription: StoredResource) -> threading.Condition:
        """Return what a pull waits on. Waiting lets go of the server's lock."""
        if subscription.uid not in self._signals:
            self._signals[subscription.uid] = threading.Condition(self._lock)
        return self._signals[subscription.uid]

    def publish(self, topic: StoredResource, messages: Sequence[Message]) -> range:
        """Store messages that share an ordering key, and hand them to every subscription."""
        queues = [(held, self.queue(held)) for held in self.attached(topic)]
        first, published, key = self.new_ids(len(messages)), int(self.now(topic) * 1e6), messages[0].ordering_key
        ids = range(first, first + len(messages))
        bodies = [message.SerializeToString() for message in messages]
        self._db.executemany(
            f"INSERT INTO messages VALUES (?, {topic.uid}, {published}, ?, ?)",
            [(number, key, body) for number, body in zip(ids, bodies, strict=True)],
        )
        self.history.count("topic/message_sizes", topic.name, self.now(topic), sum(map(len, bodies)), len(bodies))
        for subscription, queue in queues:
            wanted = [(number, published, len(body)) for number, body in zip(ids, bodies, strict=True)]
            if text := subscription.settings.filter:
                wanted = [
                    row for row, sent in zip(wanted, messages, strict=True) if matcher(text)(dict(sent.attributes))
                ]
            # Google counts what a filter drops as acked.
            self._count(subscription, "ack_message_count", len(messages) - len(wanted), delivery_type="filter")
            queue.add(wanted, key)
            self.signal(subscription).notify_all()
        return ids

    def fill(self, response: Message, subscription: StoredResource, entries: list[Entry]) -> None:
        """Put leased messages into a pull's response."""
        queue, counted = self._queues[subscription.uid], subscription.settings.HasField("dead_letter_policy")
        bodies = self._bodies(entries)
        for entry in entries:
            received = response.received_messages.add(ack_id=queue.ack_id(entry))
            message = received.message
            message.MergeFromString(bodies[entry.id])
            message.message_id = str(entry.id)
            stamp = message.publish_time
            stamp.seconds, stamp.nanos = entry.published // 10**6, entry.published % 10**6 * 1000
            if counted:
                received.delivery_attempt = entry.attempts

    def queue(self, subscription: StoredResource) -> Queue:
        """Return the subscription's messages as they stand now."""
        now, queue, retention = self.now(subscription), self._loaded(subscription), self._retention(subscription)
        woken = False
        if self._switchboard.of(subscription.project).run_exports:
            self._export(subscription, queue, now)
        # The clock may have jumped, or the server been down. The metrics show each expiry at its own time.
        while queue.expires_before(now, retention):
            moment = min(now, sample_after(queue.oldest / 1e6 + retention + 1))
            woken |= queue.catch_up(moment, retention)
            self.history.observe(subscription.name, moment, queue.backlog)
        if queue.catch_up(now, retention) or woken:
            self.signal(subscription).notify_all()
        if subscription.seek and subscription.seek["due"] <= now:
            self._settle(subscription, subscription.seek)
        return self._loaded(subscription)

    def _export(self, subscription: StoredResource, queue: Queue, now: float) -> None:
        """Ack what an export has written by now. Cloud Storage acks all of a file's messages when it closes it."""
        settings = subscription.settings
        if settings.cloud_storage_config.bucket:
            delay = seconds(settings.cloud_storage_config.max_duration) or _DEFAULT_FILE_SECONDS
        elif settings.bigquery_config.table:
            delay = 1
        else:
            return
        while queue.entries and queue.oldest / 1e6 + delay <= now:
            moment, waiting = queue.oldest / 1e6 + delay, len(queue.entries)
            queue.catch_up(moment, retention=0)
            self.history.count(
                "subscription/ack_message_count", subscription.name, moment, waiting - len(queue.entries)
            )
            self.history.observe(subscription.name, moment, queue.backlog)

    def observe(self, subscription: StoredResource) -> None:
        """Bring the history of its backlog up to now."""
        backlog = self.queue(subscription).backlog
        self.history.observe(subscription.name, self.now(subscription), backlog)

    @contextmanager
    def changing_retention(self, subscriptions: Sequence[StoredResource]) -> Iterator[None]:
        """What has outlived the old retention is gone whatever the new one is, and the new one applies from now."""
        for subscription in subscriptions:
            self.queue(subscription)
        yield
        for subscription in subscriptions:
            self._expire(subscription)

    def reload(self, subscription: StoredResource) -> None:
        """Take up a change of its settings, its switches or its stored backlog."""
        if self._queues.pop(subscription.uid, None):
            # At once, because the sweep keeps the history of loaded queues only.
            self._loaded(subscription)
        self.signal(subscription).notify_all()

    def topic_retention(self, subscription: StoredResource) -> float:
        topic = self._topic_of(subscription)
        if topic is None:
            return 0
        return seconds(topic.settings.message_retention_duration)

    def drop_backlog(self, subscription: StoredResource) -> None:
        subscription.seek = None
        self._db.execute("DELETE FROM backlog WHERE subscription = ?", [subscription.uid])
        self.reload(subscription)

    def delete_subscription(self, subscription: StoredResource) -> None:
        self.queue(subscription)
        self.history.observe(subscription.name, self.now(subscription), None)
        self.drop_backlog(subscription)
        del self.subscriptions[subscription.name], self._signals[subscription.uid], self._queues[subscription.uid]
        self._access.forget(subscription.name)

    def capture(self, snapshot: StoredResource, subscription: StoredResource) -> None:
        self._db.execute(
            "INSERT INTO snapshot_backlog SELECT ?, message FROM backlog WHERE subscription = ?",
            [snapshot.uid, subscription.uid],
        )

    def delete_snapshot(self, snapshot: StoredResource) -> None:
        self._db.execute("DELETE FROM snapshot_backlog WHERE snapshot = ?", [snapshot.uid])
        del self.snapshots[snapshot.name]
        self._access.forget(snapshot.name)

    def seek(self, subscription: StoredResource, target: StoredResource | int) -> None:
        """Go to a snapshot, or to a time in microseconds. Messages that are published later are not affected."""
        switches = self._switchboard.of(subscription.project)
        if switches.ignore_seek:
            return
        self.queue(subscription)
        now = self.now(subscription)
        if isinstance(target, StoredResource):
            kept = "id >= ? OR id IN (SELECT message FROM snapshot_backlog WHERE snapshot = ?)"
            values = [target.keeps_from, target.uid]
        else:
            kept = "published >= ? AND (id >= ? OR id IN (SELECT message FROM backlog WHERE subscription = ?))"
            values = [target, self._replayable_from(subscription), subscription.uid]
        text = subscription.settings.filter
        rows = self._db.execute(
            f"SELECT id, {'body' if text else 'NULL'} FROM messages WHERE topic = ? AND ({kept}) ORDER BY id",
            [subscription.topic_uid, *values],
        )
        ids = [
            row[0] for row in rows if not text or matcher(text)(dict(pb.PubsubMessage.FromString(row[1]).attributes))
        ]
        subscription.seek = {"due": now + switches.seek_delay, "before": self.next_id, "unacked": ids}
        if switches.seek_delay:
            self.subscriptions[subscription.name] = subscription
        self.queue(subscription)

    def sweep(self) -> None:
        """Do what time alone brings about, and delete some of the messages that nothing can reach any more."""
        for subscription in list(self.subscriptions.values()):
            ttl = seconds(subscription.settings.expiration_policy.ttl)
            if ttl and subscription.used + ttl < self.now(subscription):
                self.delete_subscription(subscription)
                self.audit_log.add(LoggedCall(subscription.project, self.now(subscription), EXPIRY, subscription.name))
            elif subscription.uid in self._queues or subscription.seek:
                self.observe(subscription)
        self.history.flush()
        for snapshot in list(self.snapshots.values()):
            if seconds(snapshot.settings.expire_time) < self.now(snapshot):
                self.delete_snapshot(snapshot)
        self._delete_unreachable()

    def first_unacked(self, subscription: StoredResource) -> int:
        query = "SELECT min(message) FROM backlog WHERE subscription = ?"
        return self._first(query, subscription.uid, otherwise=self.next_id)

    def _loaded(self, subscription: StoredResource) -> Queue:
        if subscription.uid not in self._queues:
            give_up = functools.partial(self._dead_letter, subscription)
            count = functools.partial(self._count, subscription)
            behaviour = self._behaviour(subscription)
            self._queues[subscription.uid] = Queue(self._db, subscription.uid, behaviour, give_up, count)
        return self._queues[subscription.uid]

    def _count(self, subscription: StoredResource, metric: str, amount: int, **labels: str) -> None:
        self.history.count(f"subscription/{metric}", subscription.name, self.now(subscription), amount, 1, **labels)

    def _retention(self, subscription: StoredResource) -> float:
        # The product's own reckoning is tested against this one, so they share no code.
        return max(seconds(subscription.settings.message_retention_duration), self.topic_retention(subscription))

    def _expire(self, subscription: StoredResource) -> None:
        self._loaded(subscription).catch_up(self.now(subscription), self._retention(subscription))

    def _settle(self, subscription: StoredResource, seek: Json) -> None:
        self._db.execute(
            "DELETE FROM backlog WHERE subscription = ? AND message < ?", [subscription.uid, seek["before"]]
        )
        self._db.executemany(
            f"INSERT INTO backlog (subscription, message) VALUES ({subscription.uid}, ?)",
            [(number,) for number in seek["unacked"]],
        )
        subscription.seek = None
        self.subscriptions[subscription.name] = subscription
        self.reload(subscription)
        # Google does not say that a seek restores what is older than the retention, so here it does not.
        self._expire(subscription)

    def _delete_unreachable(self) -> None:
        holding, uid = {}, 0
        while uid := self._first("SELECT min(topic) FROM messages WHERE topic > ?", uid, otherwise=0):
            holding[uid] = [self.next_id]
        for topic in self.topics.values():
            if topic.uid in holding:
                holding[topic.uid].append(self._kept_from(topic, topic.uid))
        for subscription in self.subscriptions.values():
            if floors := holding.get(subscription.topic_uid):
                floors += [self.first_unacked(subscription), self._replayable_from(subscription)]
                if subscription.seek:
                    floors += subscription.seek["unacked"][:1]
        for snapshot in self.snapshots.values():
            if floors := holding.get(snapshot.topic_uid):
                query = "SELECT min(message) FROM snapshot_backlog WHERE snapshot = ?"
                floors.append(self._first(query, snapshot.uid, otherwise=snapshot.keeps_from))
        self._db.executemany(
            "DELETE FROM messages WHERE id IN (SELECT id FROM messages WHERE topic = ? AND id < ? LIMIT ?)",
            [(uid, min(floors), _DELETES_PER_SWEEP) for uid, floors in holding.items()],
        )

    def _replayable_from(self, subscription: StoredResource) -> int:
        """Return the first message id that a seek can bring back after its ack."""
        first = self.next_id
        if topic := self._topic_of(subscription):
            first = self._kept_from(topic, subscription.topic_uid)
        if subscription.settings.retain_acked_messages:
            first = min(first, self._kept_from(subscription, subscription.topic_uid))
        return first

    def _kept_from(self, keeper: StoredResource, topic_uid: int) -> int:
        retention = seconds(keeper.settings.message_retention_duration)
        if not retention:
            return self.next_id
        query = "SELECT id FROM messages WHERE topic = ? AND id >= ? AND published >= ? ORDER BY id LIMIT 1"
        cutoff = int((self.now(keeper) - retention) * 1e6)
        return self._first(query, topic_uid, keeper.keeps_from, cutoff, otherwise=self.next_id)

    def _first(self, query: str, *values: int, otherwise: int) -> int:
        row = self._db.execute(query, values).fetchone()
        if row and row[0]:
            return int(row[0])
        return otherwise

    def _topic_of(self, subscription: StoredResource) -> StoredResource | None:
        return self.topics.get(subscription.settings.topic)

    def _bodies(self, entries: list[Entry]) -> dict[int, bytes]:
        ids = json.dumps([entry.id for entry in entries])
        return dict(
            self._db.execute("SELECT messages.id, body FROM json_each(?) JOIN messages ON messages.id = value", [ids])
        )

    def _behaviour(self, subscription: StoredResource) -> Behaviour:
        settings, switches = subscription.settings, self._switchboard.of(subscription.project)
        return Behaviour(
            ordered=settings.enable_message_ordering and not switches.ignore_ordering,
            exactly_once=settings.enable_exactly_once_delivery and not switches.accept_stale_acks,
            backoff=(seconds(settings.retry_policy.minimum_backoff), seconds(settings.retry_policy.maximum_backoff)),
            disorder_after_nack=switches.disorder_after_nack,
            redeliver_acked=switches.redeliver_acked,
            seed=switches.seed,
        )

    def _dead_letter(self, subscription: StoredResource, entry: Entry) -> bool:
        """Forward a message that has had all its attempts. Without the agent's two grants it just comes again."""
        policy = subscription.settings.dead_letter_policy
        topic = self.topics.get(policy.dead_letter_topic)
        if topic is None or entry.attempts < policy.max_delivery_attempts:
            return False
        agent = agent_of(subscription.project)
        needs = [("pubsub.topics.publish", topic.name), ("pubsub.subscriptions.consume", subscription.name)]
        if not all(self._access.allows(agent, permission, resource) for permission, resource in needs):
            return False
        message = pb.PubsubMessage.FromString(self._bodies([entry])[entry.id])
        message.publish_time.FromMicroseconds(entry.published)
        source = {
            "DeliveryCount": str(entry.attempts),
            "Subscription": subscription.name.rpartition("/")[2],
            "SubscriptionProject": subscription.project,
            "TopicPublishTime": message.publish_time.ToJsonString(),
        }
        message.attributes.update({f"CloudPubSubDeadLetterSource{name}": value for name, value in source.items()})
        self.publish(topic, [message])
        self._count(subscription, "dead_letter_message_count", 1)
        return True
