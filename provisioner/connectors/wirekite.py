"""Wirekite: batches of tab-separated lines on one topic, ordered by table."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from provisioner.connectors.connector import (
    ConfigRequest,
    Connector,
    ConnectorSettings,
    Problem,
    key_values,
    stay_in_one_region,
)
from provisioner.errors import BadInput
from provisioner.formats import suggest

if TYPE_CHECKING:
    from provisioner.spec import Migration


def _conflicts(migration: "Migration") -> Iterator[Problem]:
    if migration.spec.topic.message_schema:
        yield ("topic", "schema"), "a schema would reject Wirekite's records, which are tab-separated lines. Remove it"
    for key, section in migration.spec.subscriptions.items():
        place = ("subscriptions", key)
        if section.filter:
            yield (*place, "filter"), "Wirekite sets no attributes, so a filter would drop every change. Remove it"
        if section.bigquery and section.bigquery.columns == "table_schema":
            problem = "table_schema needs JSON, and Wirekite's records are tab-separated lines. Use data"
            yield (*place, "bigquery", "columns"), problem
    if not _has_reader(migration):
        yield ("subscriptions",), "Wirekite's reader needs a pull subscription with ordering and exactly_once. Add one"


def _has_reader(migration: "Migration") -> bool:
    for subscription in migration.subscriptions:
        if subscription.delivery == "pull" and subscription.ordering and subscription.exactly_once:
            return True
    return False


def _key_path(request: ConfigRequest) -> str:
    path = request.key_file or Path(f"{request.migration.name}-key.json")
    return str(path.absolute())


def _notes(migration: "Migration") -> list[str]:
    make_key = suggest.command("key", migration, "--out", "FILE")
    verify = suggest.command("verify", migration, "--credentials-file", "FILE")
    return [
        stay_in_one_region("Wirekite", migration),
        f"Wirekite needs a key: {make_key} makes one, and --credentials-file gives its path on Wirekite's machine.",
        f"Wirekite encrypts that file in place when the queue target is created, so first run {verify}.",
    ]


def _queue_target(request: ConfigRequest) -> ConnectorSettings:
    migration = request.migration
    (topic,) = migration.topics
    fields = {"type": "pubsub", "project": migration.project, "topic": topic.name}
    return ConnectorSettings(
        json.dumps({**fields, "credentials_file": _key_path(request)}, indent=2) + "\n", _notes(migration)
    )


def _extractor(request: ConfigRequest) -> ConnectorSettings:
    migration = request.migration
    key = _key_path(request)
    (topic,) = migration.topics
    # The format has no escapes, so a line break in the path would start another setting.
    if not key.isprintable() or key != key.strip():
        raise BadInput(f"The key's path {key!r} cannot stand on a key=value line. Give another --credentials-file.")
    lines = {
        "queueType": "pubsub",
        "queueTopic": topic.name,
        "queueProject": migration.project,
        "queueCredentialsFile": key,
    }
    if workload := migration.spec.workload:
        lines["queueBatchSize"] = str(workload.batch_size)
    return ConnectorSettings(key_values(lines), _notes(migration))


CONNECTOR = Connector(
    name="wirekite",
    title="Wirekite",
    ordering_key="table",
    batches=True,
    topic_per_table=False,
    shapes={},
    event_format="tab-separated",
    # Its Kafka client speaks neither TLS nor SASL.
    needs_kafka_proxy=True,
    keyless_fix="",
    side_topic_suffix=None,
    conflicts=_conflicts,
    settings={"wirekite": _queue_target, "wirekite-extractor": _extractor},
    table_of=lambda data, attributes, ordering_key: ordering_key or None,
)
