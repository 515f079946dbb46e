"""Warns of what is valid in a spec, but risky."""

from collections.abc import Iterator

from provisioner.spec.migration import Migration
from pubsub_policies.findings import Finding
from pubsub_policies.units import format_duration


def advice(migration: Migration) -> list[Finding]:
    return [*_nobody_is_told(migration), *_nobody_can_read(migration)]


def _nobody_is_told(migration: Migration) -> Iterator[Finding]:
    alerts = migration.spec.alerts
    if "gcp" not in (migration.spec.target, migration.target) or (alerts and alerts.channels):
        return
    retention = format_duration(min(subscription.retention for subscription in migration.subscriptions))
    lack = "The alerts have no channel" if alerts else "There are no alerts"
    message = f"{lack}, so nobody is told when a consumer stops. It starts to lose changes after {retention}."
    fix = f"In {migration.path}, set `alerts: {{channels: [projects/{migration.project}/notificationChannels/ID]}}`."
    yield Finding("alerts", "warn", migration.topics[0].path, message, fix)


def _nobody_can_read(migration: Migration) -> Iterator[Finding]:
    for subscription in migration.all_subscriptions:
        if subscription.delivery == "pull" and not subscription.consumers:
            message = (
                "The spec lets nobody pull from it. Unless access is granted elsewhere, its changes are lost after "
                f"{format_duration(subscription.retention)}."
            )
            yield Finding(
                "no-consumer", "warn", subscription.path, message, f"In {migration.path}, list its `consumers`."
            )
