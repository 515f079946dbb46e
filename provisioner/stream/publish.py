"""Sends files of change records as Wirekite does: keyed by table, a batch of one table's lines to a message."""

import itertools
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from google.api_core import exceptions

from provisioner import backoff, concurrency, consent, progress
from provisioner.cloud import Cloud
from provisioner.errors import BadInput, CannotFinish, Refused
from provisioner.formats import suggest
from provisioner.formats.records import NO_TABLE, read_records
from provisioner.spec.migration import Migration, WantedTopic
from provisioner.stream import access, counters
from provisioner.stream.publisher import MAX_DATA_BYTES, Publisher
from pubsub_policies.units import format_count, format_list

# Past this much in unfinished batches, all are sent as they are.
_BUFFERED_BYTES = 32_000_000
# Python spends this much on a buffered record, and on a table's buffer, beside the bytes.
_RECORD_COST = 50
_TABLE_COST = 400
# A subscription that was just made may be left out of its topic's list for a moment.
_LISTING_SECONDS = 2
# No project can have this many topics, so a file with this many is known to name a table that has none.
_MOST_KEYS = 10_001


@dataclass(frozen=True)
class CheckedFile:
    """Says what a file held when it was checked."""

    path: Path
    records: int
    keys: frozenset[str]


def check(paths: Sequence[Path]) -> list[CheckedFile]:
    """Read every file through, so that a bad one stops the run before anything is sent."""
    seen: dict[tuple[int, int], Path] = {}
    for path in paths:
        try:
            status = path.stat()
        except OSError as error:
            raise BadInput(f"{path}: {error.strerror}.") from None
        if not stat.S_ISREG(status.st_mode):
            raise BadInput(f"{path} is not a regular file. Give .ckt files: each is checked first, then read again.")
        identity = (status.st_dev, status.st_ino)
        if identity in seen:
            raise BadInput(f"{path} is the same file as {seen[identity]}, so its changes would go twice. Give it once.")
        seen[identity] = path
    return [_check(path) for path in paths]


def _check(path: Path) -> CheckedFile:
    count = unkeyed = 0
    keys: set[str] = set()
    for count, (key, record) in enumerate(read_records(path), 1):
        if key == NO_TABLE:
            unkeyed += 1
        if len(keys) < _MOST_KEYS:
            keys.add(key)
        if len(record) > MAX_DATA_BYTES:
            raise BadInput(
                f"{path}: record {count:,} has {len(record):,} bytes. With its key and topic, a 10 MB request holds "
                f"{MAX_DATA_BYTES:,}. Shorten or remove it."
            )
    if unkeyed:
        progress.say(
            f"{path}: {unkeyed:,} of {count:,} records do not start OP<tab>schema<tab>table<tab>. "
            f"They share the key {NO_TABLE}."
        )
    return CheckedFile(path, count, frozenset(keys))


def batches(records: Iterable[tuple[str, bytes]], batch_size: int) -> Iterator[tuple[str, list[bytes]]]:
    """Yield one key's records at a time, in order and few enough to fit a message when joined by line feeds."""
    buffers: dict[str, list[bytes]] = {}
    sizes: dict[str, int] = {}
    held = 0

    def take(key: str) -> tuple[str, list[bytes]]:
        nonlocal held
        held -= sizes.pop(key) + _RECORD_COST * len(buffers[key]) + _TABLE_COST + len(key)
        return key, buffers.pop(key)

    for key, record in records:
        if sizes.get(key, 0) + len(record) > MAX_DATA_BYTES and key in buffers:
            yield take(key)
        if key not in buffers:
            buffers[key], sizes[key] = [], 0
            held += _TABLE_COST + len(key)
        buffers[key].append(record)
        sizes[key] += len(record) + 1
        held += len(record) + 1 + _RECORD_COST
        if len(buffers[key]) >= batch_size:
            yield take(key)
        if held > _BUFFERED_BYTES:
            yield from map(take, list(buffers))
    yield from map(take, list(buffers))


def records_of(files: Sequence[CheckedFile]) -> Iterator[tuple[str, bytes]]:
    for file in files:
        records = read_records(file.path)
        count = 0
        for record in itertools.islice(records, file.records):
            count += 1
            yield record
        if count < file.records or next(records, None):
            raise CannotFinish(f"{file.path} changed while it was being published. Publish only finished files.")


def route(
    migration: Migration, files: Sequence[CheckedFile], table: str | None
) -> WantedTopic | Mapping[str, WantedTopic]:
    """Return the one topic to publish to, or the topic for each key."""
    if table or not migration.tables:
        return migration.topic_for(table)
    topics = {topic.table: topic for topic in migration.topics}
    routed = {}
    for file in files:
        if strangers := sorted(file.keys - topics.keys()):
            raise BadInput(
                f"{file.path} holds records of {format_list(strangers)}, which `tables` in {migration.path} does not "
                "list. Add them there, or give --table to send every record to one table's topic."
            )
        for key in file.keys:
            routed[key] = topics[key]
    return routed


def _check_topic(cloud: Cloud, migration: Migration, topic: WantedTopic) -> None:
    """Make the call that Wirekite's extractor makes at start, and use its words for the answers."""
    cloud.expect([topic.path])
    try:
        found = cloud.find(cloud.publisher.get_topic, topic=topic.path)
    except exceptions.Forbidden as error:
        raise Refused(
            f"{topic.path}: exists check: permission denied. The topic is missing, or the publisher lacks "
            f"roles/pubsub.viewer on it. {suggest.command('verify', migration)} says which."
        ) from error
    if not found:
        raise Refused(f"The topic {topic.path} does not exist. Run {suggest.command('provision', migration)}.")
    _check_subscriptions(cloud, migration, topic)


def _check_subscriptions(cloud: Cloud, migration: Migration, topic: WantedTopic) -> None:
    """Refuse a topic that has lost a subscription. Pub/Sub would accept a change that no consumer gets."""
    wanted = [subscription for subscription in migration.subscriptions if subscription.topic.path == topic.path]
    for _ in backoff.tries(_LISTING_SECONDS):
        attached = set(cloud.call(cloud.publisher.list_topic_subscriptions, topic=topic.path))
        missing = [subscription.name for subscription in wanted if subscription.path not in attached]
        if not missing:
            return
    raise Refused(
        f"{topic.name} has lost the subscription {format_list(missing)}, whose consumer would never get these changes. "
        f"Run {suggest.command('provision', migration)}. Nothing was published."
    )


def publish(
    cloud: Cloud,
    migration: Migration,
    files: Sequence[CheckedFile],
    routed: WantedTopic | Mapping[str, WantedTopic],
    batch_size: int,
    stall_seconds: float,
    yes: bool,
    show: Callable[[str], None],
) -> None:
    """`routed` comes from `route`. The counters are shown however it ends."""
    total = sum(file.records for file in files)
    paths: str | dict[str, str]
    if isinstance(routed, WantedTopic):
        topics, paths, where = [routed], routed.path, routed.name
    else:
        topics, paths = list(routed.values()), {key: topic.path for key, topic in routed.items()}
        where = format_count(len(topics), "topic")
    account = access.as_migration(cloud, migration)
    concurrency.each(partial(_check_topic, account, migration), topics)
    filtered = {subscription.stem for subscription in migration.subscriptions if subscription.filter}
    for name in sorted(filtered):
        progress.say(f"Records carry no attributes to filter on, so the filter of {name} may ack them all unseen.")
    question = f"Publish {format_count(total, 'record')} to {where} in {migration.project}? Consumers will apply them."
    consent.ask(cloud.target, yes, question)
    publisher = Publisher(account, paths, stall_seconds)
    messages = 0
    try:
        with counters.fatal_on_failure(migration), publisher:
            for key, batch in batches(records_of(files), batch_size):
                publisher.submit(key, b"\n".join(batch), len(batch))
                messages += 1
        show(f"Published {format_count(total, 'record')} to {where} in {format_count(messages, 'message')}.")
    finally:
        for line in _closing_lines(publisher, total):
            show(line)


def _closing_lines(publisher: Publisher, total: int) -> Iterator[str]:
    submitted, delivered = publisher.submitted, publisher.delivered
    if delivered < total:
        yield (
            f"Of {total:,} records, {delivered:,} were delivered, {submitted - delivered:,} were sent but not "
            f"confirmed, and {total - submitted:,} were not sent. Publishing again repeats any that arrived."
        )
    if publisher.resent:
        yield (
            f"{publisher.resent:,} records were sent again after an error. "
            "If Pub/Sub stored both tries, `read` drops the copy, and other consumers get it."
        )
    yield counters.shutdown(submitted, delivered)
