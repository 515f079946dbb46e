"""Blunox Data Sync, for which Pub/Sub is a sink or a source. It documents no message format, so none is refused."""

import json

from provisioner.connectors.connector import ConfigRequest, Connector, ConnectorSettings, stay_in_one_region


def _connections(request: ConfigRequest) -> ConnectorSettings:
    migration = request.migration
    (topic,) = migration.topics
    connection: dict[str, object] = {"project_id": migration.project, "enable_message_ordering": True}
    notes = [
        stay_in_one_region("Blunox", migration),
        "Pub/Sub orders only messages that share an ordering key, so set the sink's ordering_key to suit your tables.",
        "As a sink Blunox replays after a restart, so a change can come twice.",
    ]
    if request.key_file:
        connection["credentials_file"] = str(request.key_file.absolute())
    else:
        notes.append(f"Run it as {migration.account.email}, which needs no key; or add --credentials-file.")
    ends = {"sink": {**connection, "topic": topic.name}}
    if request.subscription or any(subscription.delivery == "pull" for subscription in migration.subscriptions):
        source = migration.subscription(request.subscription, pull_only=True)
        ends["source"] = {**connection, "subscription": source.name}
        if migration.account.member not in source.consumers:
            notes.append(f"The source must run as a consumer of {source.name}, which the migration's account is not.")
    return ConnectorSettings(json.dumps(ends, indent=2) + "\n", notes)


CONNECTOR = Connector(
    name="blunox",
    title="Blunox",
    ordering_key="table",
    batches=True,
    topic_per_table=False,
    shapes={},
    event_format="tab-separated",
    needs_kafka_proxy=False,
    keyless_fix="",
    side_topic_suffix=None,
    conflicts=lambda migration: (),
    settings={"blunox": _connections},
    table_of=lambda data, attributes, ordering_key: None,
)
