"""Warns of what does the stream no harm today, but costs money or adds risk the longer it stays."""

from collections.abc import Iterator
from datetime import datetime

from provisioner.cloud import errors
from provisioner.formats import suggest
from provisioner.verify.read.live import LiveStream
from pubsub_policies import paths
from pubsub_policies.findings import Finding
from pubsub_policies.units import DAY, format_duration

KEY_AGE = "key-age"
_OLDEST_KEY_DAYS = 90


def check(stream: LiveStream) -> Iterator[Finding]:
    yield from _retained_acks(stream)
    yield from _old_keys(stream)


def _retained_acks(stream: LiveStream) -> Iterator[Finding]:
    for path, live in stream.subscriptions.items():
        if not live.retain_acked_messages:
            continue
        retention = format_duration(type(live).pb(live).message_retention_duration.seconds)
        message = f"it keeps acked messages for {retention}, and the cost forecast leaves out that storage"
        turn_off = suggest.shell("gcloud", "pubsub", "subscriptions", "update", path, "--no-retain-acked-messages")
        fix = (
            "To be able to replay changes, set topic.retention, which the forecast prices. "
            f"To discard the acked messages and stop paying for them, run {turn_off}."
        )
        yield Finding("retained-acks", "warn", path, message, fix, "called", setting="retain_acked_messages")


def _old_keys(stream: LiveStream) -> Iterator[Finding]:
    migration, email = stream.migration, stream.migration.account.email
    try:
        keys = stream.project.keys(email)
    except errors.UNREADABLE:
        # The least roles for `provision` cannot list keys. The summary says that they were not looked at.
        return
    now = stream.project.now()
    warnings = []
    for key in keys:
        has_expired = "validBeforeTime" in key and _seconds(key["validBeforeTime"]) < now
        age = now - _seconds(key["validAfterTime"])
        if key.get("disabled") or has_expired or age <= _OLDEST_KEY_DAYS * DAY:
            continue
        key_id = paths.short_id(key["name"])
        message = f"its key {key_id} is {age // DAY:.0f} days old, and a key that has leaked works until it is revoked"
        create = suggest.command("key", migration, "--out", "FILE")
        revoke = suggest.command("key", migration, "--revoke", key_id)
        fix = f"Make a new key with {create}, restart the connector with it, then run {revoke}."
        warnings.append(Finding(KEY_AGE, "warn", email, message, fix, "called"))
    yield from warnings
    if not warnings:
        yield Finding(KEY_AGE, "pass", email, f"it has no key over {_OLDEST_KEY_DAYS} days old", evidence="called")


def _seconds(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()
