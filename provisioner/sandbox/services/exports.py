"""Checks the settings and grants of push, BigQuery and Cloud Storage subscriptions. It delivers nothing."""

import re
from collections.abc import Iterator

from provisioner.sandbox.server.call import Call
from provisioner.sandbox.server.directory import account_name, agent_of, project_of
from provisioner.sandbox.server.protos import Message, seconds
from provisioner.sandbox.server.status import ApiError, invalid
from provisioner.sandbox.services import common

BUCKET = re.compile(r"[a-z0-9][a-z0-9._-]{1,220}[a-z0-9]")
_TABLE = re.compile(r"([^/]+)[.:](\w+)\.([^/.]+)")


def destinations(settings: Message) -> list[str]:
    """Return the fields that make this something other than a pull subscription."""
    targets = {
        "push_config": settings.push_config.push_endpoint,
        "bigquery_config": settings.bigquery_config.table,
        "cloud_storage_config": settings.cloud_storage_config.bucket,
    }
    return [field for field, target in targets.items() if target]


def check(call: Call, settings: Message, old: Message) -> None:
    chosen = destinations(settings)
    if len(chosen) > 1:
        raise invalid(f"A subscription can have only one of {' and '.join(chosen)}.")
    for field in {"bigquery_config", "cloud_storage_config"} - set(chosen):
        settings.ClearField(field)
    if not chosen:
        return
    if settings.enable_exactly_once_delivery:
        raise invalid(f"Exactly-once delivery is supported on pull subscriptions only, and this one has a {chosen[0]}.")
    config = getattr(settings, chosen[0])
    if chosen == ["push_config"]:
        account = _check_push(config)
    else:
        account = _check_export(settings, config)
    if config == getattr(old, chosen[0]):
        return
    if account:
        call.require("iam.serviceAccounts.actAs", account_name(account))
        if call.cloud.directory.is_absent(f"serviceAccount:{account}"):
            raise invalid(f"Service account {account} does not exist.")
    for member, permission, resource in _lacking(call, settings):
        raise ApiError(
            "PERMISSION_DENIED",
            f"Cloud Pub/Sub did not have the necessary permissions: {member} lacks {permission} on {resource}.",
        )


def show_state(call: Call, shown: Message) -> None:
    for field in set(destinations(shown)) - {"push_config"}:
        config = getattr(shown, field)
        if any(_lacking(call, shown)):
            config.state = config.PERMISSION_DENIED
            shown.state = shown.RESOURCE_ERROR
        else:
            config.state = config.ACTIVE
            shown.state = shown.ACTIVE


def _check_push(config: Message) -> str:
    if not re.fullmatch(r"https://[^/\s]+\S*", config.push_endpoint):
        raise invalid(f"Invalid push endpoint given (endpoint={config.push_endpoint}). It must be an HTTPS URL.")
    return str(config.oidc_token.service_account_email)


def _check_export(settings: Message, config: Message) -> str:
    config.ClearField("state")
    if settings.HasField("bigquery_config"):
        if not _TABLE.fullmatch(config.table):
            raise invalid(f"Invalid BigQuery table given (table={config.table}). Write PROJECT.DATASET.TABLE.")
        if config.use_topic_schema and config.use_table_schema:
            raise invalid("use_topic_schema and use_table_schema cannot both be set.")
    else:
        if not BUCKET.fullmatch(config.bucket):
            raise invalid(f"Invalid bucket given (bucket={config.bucket}). Write its name, without gs://.")
        if not config.HasField("max_duration"):
            config.max_duration.FromSeconds(300)
        common.check_range("max_duration", seconds(config.max_duration), 60, 600)
        settings.ack_deadline_seconds = max(settings.ack_deadline_seconds, config.max_duration.seconds)
    return str(config.service_account_email)


def _lacking(call: Call, settings: Message) -> Iterator[tuple[str, str, str]]:
    """Yield each member, permission and resource that an export needs and does not have."""
    if table := _TABLE.fullmatch(settings.bigquery_config.table):
        config, resource = settings.bigquery_config, "projects/{}/datasets/{}/tables/{}".format(*table.groups())
        permissions = ["bigquery.tables.get", "bigquery.tables.updateData"]
    elif settings.cloud_storage_config.bucket:
        config, resource = settings.cloud_storage_config, f"buckets/{settings.cloud_storage_config.bucket}"
        permissions = ["storage.buckets.get", "storage.objects.create"]
    else:
        return
    agent, account = agent_of(project_of(settings.name)), config.service_account_email
    writer = agent
    if account:
        writer = f"serviceAccount:{account}"
    needs = [(writer, permission, resource) for permission in permissions]
    if account:
        needs.append((agent, "iam.serviceAccounts.getAccessToken", account_name(account)))
    for need in needs:
        if not call.cloud.access.allows(*need):
            yield need
