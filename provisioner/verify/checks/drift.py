"""Reports each live setting that is not the spec's, with the command that mends it."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from google import pubsub_v1 as pubsub

from provisioner.cloud import desired
from provisioner.cloud.delivery import delivery_of
from provisioner.formats import schemas, suggest
from provisioner.spec import Migration
from provisioner.spec.migration import WantedSchema, WantedSubscription, WantedTopic
from provisioner.verify import fixes
from provisioner.verify.checks import settings
from provisioner.verify.read.live import LiveStream
from pubsub_policies import paths
from pubsub_policies.findings import Finding

RULE = "drift"
_HARM_WHEN_OFF = {
    "enable_message_ordering": "rows can arrive out of order",
    "enable_exactly_once_delivery": "rows can arrive twice",
}


def check(stream: LiveStream) -> Iterator[Finding]:
    """Compare the parts that were found. The `missing` rule reports the rest."""
    migration, found = stream.migration, stream.found
    for topic in migration.all_topics:
        if topic.path in found:
            yield from _topic(migration, topic, found[topic.path])
    for subscription in migration.all_subscriptions:
        if subscription.path in found:
            yield from _subscription(migration, subscription, found[subscription.path])
    if migration.schema and migration.schema.path in found:
        yield _schema(migration, migration.schema, found[migration.schema.path])
    if migration.account.managed and migration.spec.description and migration.account.email in found:
        yield from _account(migration, found[migration.account.email])


def newer_settings(stream: LiveStream, set_by_google: Collection[str]) -> Iterator[Finding]:
    """Report the fields that this program does not know, since one may send the changes somewhere new."""
    for path, fields in stream.newer_fields.items():
        unexplained = sorted(fields.difference(set_by_google))
        if not unexplained:
            continue
        message = f"it has a setting that is newer than this program (field {', '.join(unexplained)} of the API)"
        describe = suggest.shell("gcloud", "pubsub", f"{paths.kind_of(path)}s", "describe", path)
        fix = (
            "Run `pip install --upgrade google-cloud-pubsub` to have it compared. Or look at it with "
            f"{describe}, and if it is harmless, waive `newer-setting` in the spec."
        )
        yield Finding("newer-setting", "unknown", path, message, fix, "called")


def _schema(migration: Migration, wanted: WantedSchema, live: pubsub.Schema) -> Finding:
    same_type = live.type_ == desired.schema(wanted).type_
    if same_type and schemas.same_definition(wanted.type, live.definition, wanted.definition):
        return Finding(RULE, "pass", wanted.path, "its newest revision is the spec's file", evidence="called")
    message = "its newest revision differs from the spec's file"
    return Finding(RULE, "fail", wanted.path, message, fixes.provision(migration), "called", setting="definition")


def _account(migration: Migration, live: Mapping[str, Any]) -> Iterator[Finding]:
    description, wanted = live.get("description", ""), migration.spec.description
    differences = []
    if description != wanted:
        differences.append(settings.Difference("description", f'"{description}"', f'"{wanted}"'))
    return _findings(migration, migration.account.email, differences, {})


def _topic(migration: Migration, wanted: WantedTopic, live: pubsub.Topic) -> Iterator[Finding]:
    special_fixes = _fix_for_retention(migration, wanted, live)
    if live.message_storage_policy.enforce_in_transit and not wanted.enforce_in_transit:
        special_fixes["message_storage_policy"] = (
            "If your organisation's policy turns this on, put `enforce_in_transit: true` under topic in the spec. "
            + fixes.provision(migration)
        )
    differences = settings.differences(live, desired.topic(migration, wanted))
    return _findings(migration, wanted.path, differences, special_fixes)


def _subscription(migration: Migration, wanted: WantedSubscription, live: pubsub.Subscription) -> Iterator[Finding]:
    special_fixes = _fix_for_retention(migration, wanted, live)
    if wanted.is_export and delivery_of(live) != wanted.delivery:
        restore = fixes.provision(migration, "--confirm", wanted.name)
        special_fixes[f"{wanted.delivery}_config"] = f"Restoring the export sends the backlog there. {restore}"
    if migration.spec.handed_over:
        keep = "Put the live value in the spec and in the Terraform. Changing it would discard the backlog."
        special_fixes["enable_message_ordering"] = keep
        special_fixes["filter"] = keep
    else:
        replace = suggest.command("replace", migration, selector=wanted.selector)
        special_fixes["enable_message_ordering"] = f"Run {replace}, which keeps the backlog."
        replace = suggest.command("replace", migration, "--confirm", wanted.name, selector=wanted.selector)
        special_fixes["filter"] = f"Run {replace}. What the new filter rejects is lost."
    differences = settings.differences(live, desired.subscription(migration, wanted))
    return _findings(migration, wanted.path, differences, special_fixes)


def _fix_for_retention(migration: Migration, wanted: WantedTopic | WantedSubscription, live: Any) -> dict[str, str]:
    """A longer live retention needs a fix of its own, because going back to the spec's would discard changes."""
    if type(live).pb(live).message_retention_duration.seconds <= (wanted.retention or 0):
        return {}
    shorten = fixes.provision(migration, "--confirm", wanted.name)
    return {"message_retention_duration": f"Put the live retention in the spec. Or, to drop what is older: {shorten}"}


def _findings(
    migration: Migration, resource: str, differences: list[settings.Difference], special_fixes: Mapping[str, str]
) -> Iterator[Finding]:
    if not differences:
        yield Finding(RULE, "pass", resource, "its settings are the spec's", evidence="called")
    for difference in differences:
        # Rules name a block, such as expiration_policy, and not a field inside it.
        setting = difference.setting.partition(".")[0]
        if difference.live == difference.wanted:
            message = f"{difference.setting} differs from the spec in a part that is not shown, as it may be secret"
        elif setting in _HARM_WHEN_OFF and difference.live == "off":
            message = f"{setting} is off, so {_HARM_WHEN_OFF[setting]}; the spec says on"
        else:
            message = f"{difference.setting} is {difference.live}; the spec says {difference.wanted}"
        fix = special_fixes.get(setting) or fixes.provision(migration)
        yield Finding(RULE, "fail", resource, message, fix, "called", setting=setting)
