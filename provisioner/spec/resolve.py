"""Works out the names and defaults that a spec leaves open. A name made here is live, so its rule cannot change."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from provisioner import connectors
from provisioner.spec import sections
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
    topic_name = spec.topic.name or name
    topics = tuple(_topics(spec, topic_name, definition))
    side_suffix = connectors.get(spec.connector).side_topic_suffix if spec.connector else None
    subscriptions: list[WantedSubscription] = []
    for key in spec.subscriptions:
        subscriptions.extend(_subscriptions(spec, name, key, topics, account))
    return Migration(
        name=name,
        path=path,
        spec=spec,
        target=target or spec.target,
        labels={**spec.labels, "migration": label_of(name)},
        account=account,
        topics=topics,
        side_topic=_topic(spec, topic_name + side_suffix) if side_suffix else None,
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
    """Every topic of a migration, a dead-letter topic too, is held to the same regions and key."""
    return WantedTopic(
        name=name,
        path=paths.topic(spec.project, name),
        storage_regions=spec.topic.storage_regions,
        enforce_in_transit=spec.topic.enforce_in_transit,
        kms_key=spec.topic.kms_key,
    )


def _topics(spec: sections.Spec, name: str, definition: str) -> Iterator[WantedTopic]:
    schema = None
    if written := spec.topic.message_schema:
        # A revision cannot change a schema's type, so another type is another schema.
        schema_name = written.name or f"{name}-{written.type}"
        path = paths.schema(spec.project, schema_name)
        schema = WantedSchema(schema_name, path, written.type, written.encoding, definition)
    for table in dict.fromkeys(spec.tables or [None]):
        yield replace(_topic(spec, _for_table(name, table)), retention=spec.topic.retention, schema=schema, table=table)


def _in_a_name(table: str) -> str:
    """Write a table as Debezium does in a topic's name."""
    return re.sub(r"[^A-Za-z0-9._-]", "_", table)


def _for_table(name: str, table: str | None) -> str:
    return name if table is None else f"{name}.{_in_a_name(table)}"


def _filled(template: str, table: str | None) -> str:
    if table is None:
        return template
    schema, _, name = _in_a_name(table).partition(".")
    return re.sub(PLACEHOLDER, lambda found: name if found[1] == "table" else schema, template)


def _subscriptions(
    spec: sections.Spec, migration_name: str, key: str, topics: tuple[WantedTopic, ...], account: WantedAccount
) -> Iterator[WantedSubscription]:
    written = spec.subscriptions[key]
    stem = written.name or f"{migration_name}-{key}"
    consumers = (account.member,) if written.consumers is None else written.consumers
    pull = not (written.push or written.bigquery or written.cloud_storage)
    dead_letter = None
    if written.dead_letter:
        dead_letter = DeadLetter(written.dead_letter.max_attempts, _dead_letter_reader(spec, key, stem, consumers))
    push = written.push
    if push and not push.service_account:
        push = push.model_copy(update={"service_account": account.email})
    chosen = set(written.tables or ()) if spec.tables else set()
    for topic in topics:
        if chosen and topic.table not in chosen:
            continue
        name = _for_table(stem, topic.table)
        bucket = _cloud_storage(written, topic.table)
        yield WantedSubscription(
            key=key,
            name=name,
            path=paths.subscription(spec.project, name),
            topic=topic,
            # Pub/Sub acks a message when its file is closed, and raises a shorter deadline to match.
            ack_deadline=written.ack_deadline or (bucket and bucket.max_duration) or _ACK_DEADLINE,
            retention=written.retention,
            ordering=written.ordering,
            exactly_once=pull if written.exactly_once is None else written.exactly_once,
            consumers=consumers if pull else (),
            written=written,
            filter=written.filter,
            drain=written.drain,
            retry=written.retry,
            dead_letter=dead_letter,
            push=push,
            bigquery=_bigquery(written, topic.table),
            cloud_storage=bucket,
        )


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
    return export.model_copy(
        update={"prefix": export.prefix and _filled(export.prefix, table), "max_duration": duration}
    )


def _dead_letter_reader(spec: sections.Spec, key: str, stem: str, consumers: tuple[str, ...]) -> WantedSubscription:
    name = f"{stem}-dead-letter"
    return WantedSubscription(
        key=f"{key}-dead-letter",
        name=name,
        path=paths.subscription(spec.project, name),
        topic=_topic(spec, name),
        ack_deadline=_ACK_DEADLINE,
        retention=DEAD_LETTER_RETENTION,
        ordering=True,
        exactly_once=True,
        consumers=consumers,
        written=sections.SubscriptionSection.model_validate({}),
    )
