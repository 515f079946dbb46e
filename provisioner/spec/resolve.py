"""Works out the names and defaults that a spec leaves open. A name made here is live, so its rule cannot change."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from provisioner import connectors
from provisioner.spec import lookup, sections
from provisioner.spec.fields import PLACEHOLDER
from provisioner.spec.migration import (
    DeadLetter,
    Migration,
    WantedAccount,
    WantedSchema,
    WantedSubscription,
    WantedTopic,
    digest,
)
from pubsub_policies import paths
from pubsub_policies.model import READ_BY_LABEL
from pubsub_policies.units import DAY, MINUTE

# This is long enough to be noticed after a holiday, as nothing else holds these changes.
DEAD_LETTER_RETENTION = 14 * DAY
_ACK_DEADLINE = MINUTE
# This is Pub/Sub's own default for `max_duration`.
_FILE_DURATION = 5 * MINUTE


def resolve(path: Path, spec: sections.Spec, definition: str, target: str | None) -> Migration:
    """`definition` is the text of the topic's schema, if it has one."""
    name = path.stem
    account = _account(spec, name)
    if spec.topic.existing:
        topics = tuple(_existing_topics(spec, spec.topic.existing))
    else:
        topics = tuple(_own_topics(spec, spec.topic.name or name, definition))
    subscriptions: list[WantedSubscription] = []
    for key in spec.subscriptions:
        subscriptions.extend(_subscriptions(spec, name, key, topics, account))
    return Migration(
        name=name,
        title=lookup.title_of(path),
        path=path,
        files=(path,),
        spec=spec,
        target=target or spec.target,
        labels={**spec.labels, "migration": label_of(name)},
        account=account,
        topics=topics,
        side_topic=_side_topic(spec, name),
        subscriptions=tuple(subscriptions),
    )


def label_of(text: str) -> str:
    return fitted(text, "a-z0-9_-", 1, 63)


def fitted(text: str, allowed: str, least: int, most: int) -> str:
    """Return `text` if it is a valid id. Otherwise return its valid part and a hash that keeps it distinct."""
    slug = re.sub(f"[^{allowed}]", "-", text.lower())
    if not slug[0].isalpha():
        slug = f"m{slug}"
    if slug == text and least <= len(slug) <= most:
        return slug
    return f"{slug[: most - 7].rstrip('-')}-{digest(text)}"


def _account(spec: sections.Spec, name: str) -> WantedAccount:
    chosen = spec.service_account or fitted(f"{name}-cdc", "a-z0-9-", 6, 30)
    if "@" in chosen:
        return WantedAccount(chosen, managed=False)
    return WantedAccount(f"{chosen}@{spec.project}.iam.gserviceaccount.com", managed=True)


def _topic(spec: sections.Spec, name: str) -> WantedTopic:
    """Every topic that a migration makes, a dead-letter topic too, is held to the same regions and key."""
    return WantedTopic(
        name=name,
        path=paths.topic(spec.project, name),
        storage_regions=spec.topic.storage_regions,
        enforce_in_transit=spec.topic.enforce_in_transit,
        kms_key=spec.topic.kms_key,
    )


def _own_topics(spec: sections.Spec, name: str, definition: str) -> Iterator[WantedTopic]:
    schema = None
    if written := spec.topic.message_schema:
        # A revision cannot change a schema's type, so another type is another schema.
        schema_name = written.name or f"{name}-{written.type}"
        path = paths.schema(spec.project, schema_name)
        schema = WantedSchema(schema_name, path, written.type, written.encoding, definition)
    for table in dict.fromkeys(spec.tables or [None]):
        topic = _topic(spec, _for_table(name, table))
        yield replace(topic, retention=spec.topic.retention, schema=schema, table=table, labels=spec.topic.labels)


def _existing_topics(spec: sections.Spec, start: str) -> Iterator[WantedTopic]:
    for table in dict.fromkeys(spec.tables or [None]):
        path = _for_table(start, table)
        yield WantedTopic(paths.short_id(path), path, table=table, managed=False)


def _side_topic(spec: sections.Spec, name: str) -> WantedTopic | None:
    if spec.connector is None or spec.topic.existing:
        return None
    suffix = connectors.get(spec.connector).side_topic_suffix
    if suffix is None:
        return None
    return _topic(spec, (spec.topic.name or name) + suffix)


def _in_a_name(table: str) -> str:
    """Write a table as Debezium does in a topic's name."""
    return re.sub(r"[^A-Za-z0-9._-]", "_", table)


def _for_table(name: str, table: str | None) -> str:
    if table is None:
        return name
    if re.search(PLACEHOLDER, name):
        return _filled(name, table)
    return f"{name}.{_in_a_name(table)}"


def _filled(template: str, table: str | None) -> str:
    if table is None:
        return template
    schema, _, name = _in_a_name(table).partition(".")
    return template.replace("{table}", name).replace("{schema}", schema)


def _subscriptions(
    spec: sections.Spec, migration_name: str, key: str, topics: tuple[WantedTopic, ...], account: WantedAccount
) -> Iterator[WantedSubscription]:
    written = spec.subscriptions[key]
    default_name = f"{migration_name}-{key}"
    stem = written.name or default_name
    consumers = written.consumers
    if consumers is None:
        consumers = (account.member,)
    dead_letter = _dead_letter(spec, key, default_name, consumers)
    is_pull = not (written.push or written.bigquery or written.cloud_storage)
    if not is_pull:
        consumers = ()

    # Dataflow orders and removes duplicates itself, so Google advises against asking Pub/Sub to do either.
    ordering = written.ordering
    if ordering is None:
        ordering = written.read_by is None
    exactly_once = written.exactly_once
    if exactly_once is None:
        exactly_once = is_pull and written.read_by is None
    labels = dict(written.labels)
    if written.read_by:
        labels[READ_BY_LABEL] = written.read_by

    chosen = set(written.tables or ())
    for topic in topics:
        if chosen and topic.table and topic.table not in chosen:
            continue
        name = _for_table(stem, topic.table)
        bucket = _cloud_storage(written, topic.table)
        yield WantedSubscription(
            key=key,
            name=name,
            stem=stem,
            path=paths.subscription(spec.project, name),
            topic=topic,
            # Pub/Sub acks a message when its file is closed, and raises a shorter deadline to match.
            ack_deadline=written.ack_deadline or (bucket and bucket.max_duration) or _ACK_DEADLINE,
            retention=written.retention,
            ordering=ordering,
            exactly_once=exactly_once,
            consumers=consumers,
            written=written,
            labels=labels,
            read_by=written.read_by,
            filter=written.filter,
            drain=written.drain,
            retry=written.retry,
            dead_letter=dead_letter,
            push=_push(written, account),
            bigquery=_bigquery(written, topic.table),
            cloud_storage=bucket,
        )


def _push(written: sections.SubscriptionSection, account: WantedAccount) -> sections.PushSection | None:
    if written.push is None or written.push.service_account:
        return written.push
    return written.push.model_copy(update={"service_account": account.email})


def _bigquery(written: sections.SubscriptionSection, table: str | None) -> sections.BigQuerySection | None:
    export = written.bigquery
    if export is None:
        return None
    project, dataset, name = (_filled(part, table) for part in export.table.split("."))
    # A MySQL database often has a hyphen, which a dataset cannot.
    return export.model_copy(update={"table": f"{project}.{dataset.replace('-', '_')}.{name}"})


def _cloud_storage(written: sections.SubscriptionSection, table: str | None) -> sections.CloudStorageSection | None:
    export = written.cloud_storage
    if export is None:
        return None
    longest = max(written.ack_deadline or _FILE_DURATION, MINUTE)
    duration = export.max_duration or min(longest, _FILE_DURATION)
    prefix = export.prefix and _filled(export.prefix, table)
    return export.model_copy(update={"prefix": prefix, "max_duration": duration})


def _dead_letter(spec: sections.Spec, key: str, default_name: str, consumers: tuple[str, ...]) -> DeadLetter | None:
    subscription = spec.subscriptions[key]
    written = subscription.dead_letter
    if written is None:
        return None
    if written.topic and "/" in written.topic:
        return DeadLetter(written.max_attempts, written.topic)
    if written.topic:
        return DeadLetter(written.max_attempts, paths.topic(spec.project, written.topic))

    # All tables share one dead-letter topic, so its name cannot come from a name that holds {table}.
    name = f"{default_name}-dead-letter"
    if subscription.name and not re.search(PLACEHOLDER, subscription.name):
        name = f"{subscription.name}-dead-letter"
    reader = WantedSubscription(
        key=f"{key}-dead-letter",
        name=name,
        stem=name,
        path=paths.subscription(spec.project, name),
        topic=_topic(spec, name),
        ack_deadline=_ACK_DEADLINE,
        retention=DEAD_LETTER_RETENTION,
        ordering=True,
        exactly_once=True,
        consumers=consumers,
        written=sections.SubscriptionSection.model_validate({}),
    )
    return DeadLetter(written.max_attempts, reader.topic.path, reader)
