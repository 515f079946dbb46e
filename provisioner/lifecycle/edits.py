"""Sorts the edits of a plan. An edit is safe only if it is listed as safe in the table of settings."""

from collections.abc import Iterator, Sequence

from provisioner.engine import changes as planned
from provisioner.engine.changes import Change, Edit
from provisioner.lifecycle import plan_text
from provisioner.spec import Migration, settings
from pubsub_policies.findings import Finding
from pubsub_policies.paths import short_id
from pubsub_policies.units import format_list

RULE = "unsafe-edit"

# These hold no messages and decide nothing about where messages go.
HARMLESS_TYPES = (planned.ALERT, planned.DASHBOARD, planned.API)
_DESTINATIONS = {"push_config": "push_endpoint", "bigquery_config": "table", "cloud_storage_config": "bucket"}
# These say what an edit under each attribute does, the worst first. `{to}` is where the subscription will deliver.
_ELSEWHERE = "its backlog will be {to}, and what its consumer has not yet read never reaches that consumer"
_OTHER_FORM = "its backlog will be delivered in another form, which its consumer may drop or fail to read"
_EFFECTS = {
    "push_config.push_endpoint": _ELSEWHERE,
    "bigquery_config.table": _ELSEWHERE,
    "cloud_storage_config.bucket": _ELSEWHERE,
    "push_config": _OTHER_FORM,
    "bigquery_config": _OTHER_FORM,
    "cloud_storage_config": _OTHER_FORM,
    "message_transforms": _OTHER_FORM,
    "schema_settings": (
        "the messages that it holds were written for the old schema or encoding, so consumers may be unable to decode "
        "them, and a publish that does not fit the new one is refused"
    ),
    "message_storage_policy.enforce_in_transit": "publishers and consumers outside its storage regions may be refused",
}
_UNLISTED = "this edit is not known to be safe for the messages that it holds"
_DRAIN_FIRST = "Let the backlog drain first, or add a second subscription or topic with the new setting."


def unsafe(migration: Migration, changes: Sequence[Change], repair: bool) -> Iterator[Finding]:
    """Find the changes that are not known to be safe.

    `repair` means that the spec is as it was last applied, so the plan only undoes what was done by hand.
    """
    # A topic's own finding covers the schema that it leaves.
    schemas_left: set[str] = set()
    for change in changes:
        schemas_left.update(block["schema"] for block in change.before.get("schema_settings") or ())

    for change in changes:
        if change.action == "update" and change.type not in HARMLESS_TYPES:
            yield from edited(change, change.edits, repair)
        elif change.deletes and change.type == planned.SCHEMA and change.path not in schemas_left:
            yield _finding(change.path, "the plan deletes it, and messages written with it may be impossible to decode")
        elif change.deletes and change.type not in planned.NAMES:
            yield _finding(change.path, f"the plan deletes this {change.type}, which is not known to be safe")
    yield from _last_consumers(migration, changes)


def edited(change: Change, edits: list[Edit], repair: bool = False) -> Iterator[Finding]:
    """Yield one finding for all of a resource's edits that are not known to be safe."""
    risky = []
    for edit in plan_text.innermost(edits):
        undoes_a_redirection = repair and edit.is_under(*_EFFECTS)
        if not undoes_a_redirection and not settings.is_safe(change.noun, edit.setting):
            risky.append(edit)
    if not risky:
        return
    setting, effect = _worst_effect(risky)
    effect = effect.replace("{to}", _destination(change))
    details = format_list([plan_text.edit_text(edit) for edit in risky], 6)
    yield _finding(change.path, f"{effect} ({details})", setting.partition(".")[0])


def _worst_effect(edits: list[Edit]) -> tuple[str, str]:
    for setting, effect in _EFFECTS.items():
        if any(edit.is_under(setting) for edit in edits):
            return setting, effect
    return edits[0].setting, _UNLISTED


def _destination(change: Change) -> str:
    for block, key in _DESTINATIONS.items():
        for values in change.after.get(block) or ():
            return f"sent to {plan_text.value_text(values.get(key))}"
    return "left for a consumer to pull"


def _last_consumers(migration: Migration, changes: Sequence[Change]) -> Iterator[Finding]:
    revoked_on = set()
    for change in changes:
        if change.action == "delete" and change.before.get("role") == "roles/pubsub.subscriber":
            revoked_on.add(short_id(change.before.get("subscription")))
    for wanted in migration.subscriptions:
        if wanted.name in revoked_on and wanted.delivery == "pull" and not wanted.consumers:
            message = "the plan removes its last consumer, so its backlog expires unless someone has access otherwise"
            yield Finding(RULE, "fail", wanted.path, message, "Name a member in `consumers`.", confirm=wanted.path)


def _finding(path: str, message: str, setting: str = "") -> Finding:
    return Finding(RULE, "fail", path, message, _DRAIN_FIRST, setting=setting, confirm=path)


def only_safer(changes: Sequence[Change]) -> bool:
    """Return whether the changes can only keep more, or watch it better."""
    return all(_keeps_more(change) for change in changes)


def _keeps_more(change: Change) -> bool:
    # Single alerts come and go with their subjects. The dashboard goes only when all alerts are turned off.
    if change.type == planned.ALERT:
        return True
    if change.type == planned.DASHBOARD:
        return change.action != "delete"
    return change.action in ("update", "no-op") and all(is_safer(edit) for edit in change.edits)


def is_safer(edit: Edit) -> bool:
    if edit.is_under("message_retention_duration", "ack_deadline_seconds"):
        return _seconds(edit.new) >= _seconds(edit.old)
    if edit.is_under("enable_exactly_once_delivery"):
        return bool(edit.new)
    return edit.is_under("labels", "deletion_policy", "expiration_policy")


def _seconds(value: object) -> float:
    return float(str(value or 0).removesuffix("s"))
