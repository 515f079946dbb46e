"""Finds the problems that take more than one key to see."""

from collections.abc import Iterator, Mapping

from provisioner import connectors
from provisioner.connectors.connector import Problem
from provisioner.cost import inputs
from provisioner.formats.yamlfile import Place
from provisioner.spec import sections
from provisioner.spec.fields import check_resource_name, composed
from provisioner.spec.migration import Migration, WantedSubscription
from provisioner.spec.table_conflicts import stray_placeholders, table_conflicts
from provisioner.spec.workload import workload_conflicts
from pubsub_policies import limits
from pubsub_policies.units import format_duration
from pubsub_policies.waivers import waiver_problems

# The rest are kept for this program's own labels.
_MOST_LABELS = limits.MOST_LABELS - 10


def naming_conflicts(migration: Migration) -> Iterator[Problem]:
    """Yield the problems with which no command could tell which resources or rules the spec means."""
    # A faulty table would be blamed again for each name that is made from it.
    yield from list(table_conflicts(migration)) or _names(migration)
    yield from _existing_topics(migration)
    yield from _waivers(migration)


def conflicts(migration: Migration) -> Iterator[Problem]:
    """Yield the naming conflicts, and also the problems with which the stream would not work."""
    yield from naming_conflicts(migration)
    yield from _labels(migration)
    yield from stray_placeholders(migration)
    yield from list(_regions(migration)) or _storage(migration)
    for subscription in migration.one_for_each_key:
        for place, text in _subscription(migration, subscription):
            yield ("subscriptions", subscription.key, *place), text
    yield from _connector(migration)
    yield from workload_conflicts(migration)


def _made_names(migration: Migration) -> Iterator[tuple[Place, str, str]]:
    for topic in migration.published_topics:
        yield ("topic", "name"), "topic", topic.name
    if migration.schema:
        yield ("topic", "schema", "name"), "schema", migration.schema.name
    for subscription in migration.subscriptions:
        yield ("subscriptions", subscription.key, "name"), "subscription", subscription.name
    for subscription in migration.one_for_each_key:
        if subscription.dead_letter and (reader := subscription.dead_letter.reader):
            yield ("subscriptions", subscription.key, "name"), "subscription", reader.name
            yield ("subscriptions", subscription.key, "name"), "topic", reader.topic.name


def _names(migration: Migration) -> Iterator[Problem]:
    """Names that are made from other names can break a limit, or collide. Each key is blamed once."""
    seen = set()
    problems: dict[Place, str] = {}
    for place, kind, name in _made_names(migration):
        try:
            check_resource_name(name)
        except ValueError as error:
            problems.setdefault(place, f"set this key, because the {kind} name {error}")
        if (kind, name) in seen:
            problems.setdefault(place, f'the {kind} name "{name}" is used twice. Give each its own')
        seen.add((kind, name))
    yield from problems.items()
    for reader in migration.dead_letter_readers:
        if reader.key in migration.spec.subscriptions:
            owner = reader.key.removesuffix("-dead-letter")
            yield ("subscriptions", reader.key), f"this key is taken by {owner}'s dead-letter reader. Use another"


def _existing_topics(migration: Migration) -> Iterator[Problem]:
    """Someone else's topic must never be taken for one that this migration makes, changes or deletes."""
    own_topics = {topic.path for topic in migration.all_topics}
    read_topics = {topic.path for topic in migration.topics}
    for subscription in migration.one_for_each_key:
        dead_letter = subscription.dead_letter
        if dead_letter is None or dead_letter.reader:
            continue
        place: Place = ("subscriptions", subscription.key, "dead_letter", "topic")
        if dead_letter.topic_path in read_topics:
            yield place, "this topic carries the changes, so each dead letter would be delivered again. Name another"
        elif dead_letter.topic_path in own_topics:
            yield place, "this spec makes that topic for another purpose. Name an existing topic, or remove this key"
    if not migration.subscribes_only:
        return

    topic = migration.spec.topic
    if own_topics & read_topics:
        yield (
            ("topic", "existing"),
            "this is also the name of this spec's own dead-letter topic. Rename the subscription",
        )
    for_the_owner: dict[Place, object] = {
        ("topic", "name"): topic.name,
        ("topic", "retention"): topic.retention,
        ("topic", "schema"): topic.message_schema,
        ("topic", "labels"): topic.labels,
        ("topic", "subscribers"): topic.subscribers,
        ("publishers",): migration.spec.publishers,
        ("source",): migration.spec.source,
        ("exclude_columns",): migration.spec.exclude_columns,
    }
    # These still apply to the dead-letter topics that the migration makes.
    if not own_topics:
        for_the_owner["topic", "kms_key"] = topic.kms_key
        for_the_owner["topic", "storage_regions"] = topic.storage_regions
    for place, value in for_the_owner.items():
        if value:
            yield place, "with topic.existing, only the topic's owner can set this. Remove it"


def _labels(migration: Migration) -> Iterator[Problem]:
    spec = migration.spec
    written: dict[Place, Mapping[str, str]] = {("labels",): spec.labels, ("topic", "labels"): spec.topic.labels}
    for subscription in migration.one_for_each_key:
        written["subscriptions", subscription.key, "labels"] = subscription.labels
    for place, labels in written.items():
        count = len(spec.labels.keys() | labels.keys())
        if labels and count > _MOST_LABELS:
            yield place, f"there are {count}, and the limit is {_MOST_LABELS}. Remove some"
        for key in labels:
            if key.startswith("provisioner-"):
                yield (*place, key), 'labels that start with "provisioner-" are set by this program. Use another key'


def _regions(migration: Migration) -> Iterator[Problem]:
    named: list[tuple[Place, str]] = [(("region",), migration.region)]
    named += [(("topic", "storage_regions"), region) for region in migration.spec.topic.storage_regions or ()]
    for place, region in named:
        try:
            inputs.region(region)
        except ValueError as error:
            yield place, str(error)


def _storage(migration: Migration) -> Iterator[Problem]:
    regions = migration.spec.topic.storage_regions
    if regions and migration.region and migration.region not in regions:
        yield (
            ("topic", "storage_regions"),
            f"{', '.join(regions)} does not include region {migration.region}, so every change would be sent "
            "elsewhere at a transfer cost. Add it, or change region",
        )
    if migration.spec.topic.enforce_in_transit and not regions:
        yield ("topic", "enforce_in_transit"), f"it needs regions to enforce. Add `storage_regions: {migration.region}`"


def _subscription(migration: Migration, subscription: WantedSubscription) -> Iterator[Problem]:
    kinds = [kind for kind in ("push", "bigquery", "cloud_storage") if getattr(subscription, kind)]
    if len(kinds) > 1:
        yield (kinds[1],), f"a subscription delivers one way, and this has {kinds[0]} too. Make it two"
    if kinds and subscription.exactly_once:
        yield ("exactly_once",), f"only a pull subscription can have it, and this is {kinds[0]}. Remove it"
    if kinds and subscription.read_by:
        yield ("read_by",), f"Dataflow pulls, and this is a {kinds[0]} subscription. Remove one of them"
    # The consumers of a push or an export still pull from its dead-letter reader.
    has_reader = subscription.dead_letter and subscription.dead_letter.reader
    if kinds and subscription.written.consumers and not has_reader:
        yield ("consumers",), f"nobody pulls from a {kinds[0]} subscription. Remove it"
    # Other text is composed without asking, but a filter that then failed to match would drop changes unseen.
    if subscription.filter != composed(subscription.filter):
        yield (
            ("filter",),
            "it has a letter and its accent as two characters, which Terraform would join. Type them as one",
        )
    if subscription.retry and subscription.retry.min_backoff > subscription.retry.max_backoff:
        low, high = format_duration(subscription.retry.min_backoff), format_duration(subscription.retry.max_backoff)
        yield ("retry",), f"min_backoff {low} is over max_backoff {high}. Lower it"
    if subscription.push and subscription.push.write_metadata and not subscription.push.unwrap:
        yield ("push", "write_metadata"), "a wrapped message has its metadata already. Remove it, or set `unwrap: true`"
    yield from _alerts(subscription)
    if subscription.bigquery:
        yield from _bigquery(migration, subscription.bigquery)
    if subscription.cloud_storage:
        yield from _cloud_storage(migration, subscription.cloud_storage, subscription.ack_deadline)


def _alerts(subscription: WantedSubscription) -> Iterator[Problem]:
    # With someone else's topic, only the subscription's own retention is certain.
    kept = subscription.effective_retention
    for kind in ("oldest-unacked", "backlog-growth"):
        age = subscription.alert_thresholds.get(kind)
        if age and age >= kept:
            yield (
                ("alerts", kind.replace("-", "_")),
                f"changes are lost after {format_duration(kept)}, so an alert at {format_duration(int(age))} would "
                "come too late. Lower it, or raise retention",
            )
    if subscription.alert_thresholds.get("dead-letters") is not None and not subscription.dead_letter:
        yield ("alerts", "dead_letters"), "this subscription has no `dead_letter`, so it has no such alert. Remove it"


def _bigquery(migration: Migration, export: sections.BigQuerySection) -> Iterator[Problem]:
    if export.columns == "topic_schema" and not (migration.schema or migration.subscribes_only):
        yield ("bigquery", "columns"), "topic_schema needs topic.schema. Add one, or use table_schema"
    if export.columns == "data" and export.drop_unknown_fields:
        yield ("bigquery", "drop_unknown_fields"), "it needs `columns: table_schema` or `topic_schema`. Set one"


def _cloud_storage(migration: Migration, export: sections.CloudStorageSection, ack_deadline: int) -> Iterator[Problem]:
    if export.max_duration and export.max_duration > ack_deadline:
        yield (
            ("ack_deadline",),
            f"{format_duration(ack_deadline)} is less than the {format_duration(export.max_duration)} that a file "
            "stays open (max_duration), which Pub/Sub does not allow. Remove it",
        )
    for key in ("write_metadata", "use_topic_schema"):
        if export.format == "text" and key in export.model_fields_set and getattr(export, key):
            yield ("cloud_storage", key), "only `format: avro` can do this. Remove it, or change the format"
    may_be_avro = migration.subscribes_only or (migration.schema and migration.schema.type == "avro")
    if export.use_topic_schema and not may_be_avro:
        yield ("cloud_storage", "use_topic_schema"), "it needs topic.schema, of type avro. Add one, or remove this key"
    for key in ("prefix", "suffix"):
        if {"\r", "\n"} & set(getattr(export, key) or ""):
            yield ("cloud_storage", key), "it holds a line break, which a file's name cannot. Write it on one line"


def _connector(migration: Migration) -> Iterator[Problem]:
    spec = migration.spec
    for key in ("source", "exclude_columns"):
        if getattr(spec, key) and spec.connector != "debezium":
            yield (key,), "only Debezium can be set up from this. Set `connector: debezium`, or remove it"
    if spec.connector is None:
        if spec.events:
            able = " or ".join(name for name in connectors.NAMES if connectors.get(name).shapes)
            yield ("events",), f"this chooses what a connector sends. Add `connector: {able}`"
        return
    connector = connectors.get(spec.connector)
    if spec.events and spec.events not in connector.shapes:
        yield ("events",), f"{connector.title} has no such setting. Remove it"
    if spec.tables and not connector.topic_per_table:
        yield ("tables",), f"{connector.title} publishes every table to one topic. Remove it"
    yield from connector.conflicts(migration)


def _waivers(migration: Migration) -> Iterator[Problem]:
    for index, waiver in enumerate(migration.spec.waivers):
        for key, text in waiver_problems(dict(waiver)):
            yield ("waivers", index, key), text
