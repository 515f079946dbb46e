"""Reports each live setting that is not the spec's, with the command that mends it."""

import shlex
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from typing import Any

from google import pubsub_v1 as pubsub

from provisioner.cloud import desired
from provisioner.spec import Migration
from provisioner.spec.migration import WantedSchema, WantedSubscription, WantedTopic
from provisioner.verify import fixes
from provisioner.verify.checks import settings
from provisioner.verify.read import to_model
from provisioner.verify.read.live import Stream
from pubsub_policies.findings import Finding

RULE = "drift"
_WHEN_OFF = {
    "enable_message_ordering": "rows can arrive out of order",
    "enable_exactly_once_delivery": "rows can arrive twice",
}


def check(stream: Stream) -> Iterator[Finding]:
    migration = stream.migration
    for topic in migration.all_topics:
        if topic.path in stream.topics:
            live = stream.topics[topic.path]
            yield from _compare(migration, live, desired.topic(migration, topic), _topic_fixes(migration, topic, live))
    for one in migration.all_subscriptions:
        if one.path in stream.subscriptions:
            yield from _subscription(migration, one, stream.subscriptions[one.path])
    if migration.schema and isinstance(live := stream.resources[migration.schema.path], pubsub.Schema):
        yield _schema(migration, migration.schema, live)
    account, description = stream.resources[migration.account.email], migration.spec.description
    if migration.account.managed and description and isinstance(account, dict):
        has = account.get("description", "")
        differing = [] if has == description else [settings.Difference("description", f'"{has}"', f'"{description}"')]
        yield from _findings(migration, migration.account.email, differing, {})


def newer_settings(stream: Stream, googles_own: Collection[str]) -> Iterator[Finding]:
    """Such a field may be a new destination for the changes. One that a twin has too was only filled in by Google."""
    for path, fields in stream.newer_fields.items():
        if unexplained := sorted(fields.difference(googles_own)):
            message = f"it has a setting that is newer than this program (field {', '.join(unexplained)} of the API)"
            describe = fixes.run("gcloud", "pubsub", path.split("/")[2], "describe", path)
            fix = (
                "Run `pip install --upgrade google-cloud-pubsub` to have it compared. Or look at it with "
                f"{describe}, and if it is harmless, waive `newer-setting` in the spec."
            )
            yield Finding("newer-setting", "unknown", path, message, fix, "called")


def _schema(migration: Migration, wanted: WantedSchema, live: pubsub.Schema) -> Finding:
    # Spacing means nothing in either language.
    if (live.type_, live.definition.split()) == (desired.schema(wanted).type_, wanted.definition.split()):
        return Finding(RULE, "pass", wanted.path, "its newest revision is the spec's file", evidence="called")
    message = "its newest revision differs from the spec's file"
    return Finding(RULE, "fail", wanted.path, message, fixes.provision(migration), "called", setting="definition")


def _topic_fixes(migration: Migration, wanted: WantedTopic, live: pubsub.Topic) -> dict[str, str]:
    own_fixes = _shortening(migration, wanted, live)
    if live.message_storage_policy.enforce_in_transit and not wanted.enforce_in_transit:
        demanded = (
            "If your organisation's policy turns this on, put `enforce_in_transit: true` under topic in the spec."
        )
        own_fixes["message_storage_policy"] = f"{demanded} {fixes.provision(migration)}"
    return own_fixes


def _subscription(migration: Migration, wanted: WantedSubscription, live: pubsub.Subscription) -> Iterator[Finding]:
    own_fixes = _shortening(migration, wanted, live)
    if wanted.delivery in ("bigquery", "cloud_storage") and to_model.delivery(live) != wanted.delivery:
        restore = fixes.provision(migration, "--confirm", wanted.name)
        own_fixes[f"{wanted.delivery}_config"] = f"Restoring the export sends the backlog there. {restore}"
    if not migration.spec.handed_over:
        replace = partial(fixes.command, "replace", migration, *shlex.split(wanted.selector))
        own_fixes["enable_message_ordering"] = f"Run {replace()}, which keeps the backlog."
        own_fixes["filter"] = f"Run {replace('--confirm', wanted.name)}. What the new filter rejects is lost."
    else:
        fix = "Put the live value in the spec and in the Terraform. Changing it would discard the backlog."
        own_fixes |= dict.fromkeys(("enable_message_ordering", "filter"), fix)
    return _compare(migration, live, desired.subscription(migration, wanted), own_fixes)


def _shortening(migration: Migration, wanted: WantedTopic | WantedSubscription, live: Any) -> dict[str, str]:
    """The fix for a retention, where going back to the spec would discard changes."""
    if type(live).pb(live).message_retention_duration.seconds <= (wanted.retention or 0):
        return {}
    shorten = fixes.provision(migration, "--confirm", wanted.name)
    return {"message_retention_duration": f"Put the live retention in the spec. Or, to drop what is older: {shorten}"}


def _compare(migration: Migration, live: Any, wanted: Any, own_fixes: Mapping[str, str]) -> Iterator[Finding]:
    return _findings(migration, live.name, settings.differences(live, wanted), own_fixes)


def _findings(
    migration: Migration, resource: str, differing: list[settings.Difference], own_fixes: Mapping[str, str]
) -> Iterator[Finding]:
    if not differing:
        yield Finding(RULE, "pass", resource, "its settings are the spec's", evidence="called")
    for one in differing:
        # Rules name a block, such as expiration_policy, and not a field inside it.
        setting = one.setting.partition(".")[0]
        message = f"{one.setting} is {one.live}; the spec says {one.wanted}"
        if one.live == one.wanted:
            message = f"{one.setting} differs from the spec in a part that is not shown, as it may be secret"
        elif setting in _WHEN_OFF and one.live == "off":
            message = f"{one.setting} is off, so {_WHEN_OFF[setting]}; the spec says on"
        fix = own_fixes.get(setting) or fixes.provision(migration)
        yield Finding(RULE, "fail", resource, message, fix, "called", setting=setting)
