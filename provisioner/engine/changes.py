"""What a plan of our own root will do, in plain words."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

Action = Literal["create", "update", "replace", "delete", "no-op"]

TOPIC = "google_pubsub_topic"
SUBSCRIPTION = "google_pubsub_subscription"
SCHEMA = "google_pubsub_schema"
ACCOUNT = "google_service_account"
ALERT = "google_monitoring_alert_policy"
DASHBOARD = "google_monitoring_dashboard"
API = "google_project_service"

# A type's noun, and the attribute that names one. A grant's are those of the resource that it is on.
_NAMES = {
    TOPIC: ("topic", "name"),
    SUBSCRIPTION: ("subscription", "name"),
    SCHEMA: ("schema", "name"),
    ACCOUNT: ("account", "account_id"),
    ALERT: ("alert", "display_name"),
    DASHBOARD: ("the backlog dashboard", ""),
    API: ("API", "service"),
    f"{TOPIC}_iam_member": ("topic", "topic"),
    f"{SUBSCRIPTION}_iam_member": ("subscription", "subscription"),
    f"{ACCOUNT}_iam_member": ("account", "service_account_id"),
    "google_bigquery_table_iam_member": ("table", "table_id"),
    "google_storage_bucket_iam_member": ("bucket", "bucket"),
    "google_kms_crypto_key_iam_member": ("key", "crypto_key_id"),
}
_SIGNS = {"create": "+", "update": "~", "replace": "-/+", "delete": "-", "no-op": "="}
_DERIVED = {"effective_labels", "terraform_labels", "etag"}
_LONGEST_VALUE = 60


@dataclass(frozen=True)
class Change:
    address: str
    module: str
    type: str
    action: Action
    before: dict[str, Any]
    # Without the values that only the apply will tell.
    after: dict[str, Any]
    imported: bool = False
    moved: bool = False

    @property
    def values(self) -> dict[str, Any]:
        return self.before | self.after

    @property
    def is_grant(self) -> bool:
        return self.type.endswith("_iam_member")

    @property
    def name(self) -> str:
        return str(self.values.get(_NAMES[self.type][1]) or "").rpartition("/")[2]

    @property
    def title(self) -> str:
        return f"{_NAMES[self.type][0]} {self.name}".strip()


def changes_in(plan: dict[str, Any]) -> list[Change]:
    """Everything that the plan would do to Google's resources, or to their place in the state."""
    changes = []
    for entry in plan.get("resource_changes", ()):
        change = entry["change"]
        action: Action = "replace" if len(change["actions"]) > 1 else change["actions"][0]
        imported, moved = "importing" in change, "previous_address" in entry
        if entry["mode"] == "managed" and entry["type"] in _NAMES and (action != "no-op" or imported or moved):
            where = entry["address"], entry.get("module_address", ""), entry["type"]
            changes.append(Change(*where, action, change["before"] or {}, change["after"] or {}, imported, moved))
    return changes


def counted(changes: Iterable[Change]) -> dict[str, int]:
    actions = Counter(change.action for change in changes)
    return {
        "add": actions["create"] + actions["replace"],
        "change": actions["update"],
        "destroy": actions["delete"] + actions["replace"],
    }


def described(plan: dict[str, Any], changes: Sequence[Change]) -> Iterator[str]:
    # A new grant's resource is not known until the apply, but it is the one in the same module.
    parents = {
        (entry.get("module_address"), f"{entry['type']}_iam_member"): values[_NAMES[entry["type"]][1]]
        for entry in plan.get("resource_changes", ())
        if entry["type"] in (TOPIC, SUBSCRIPTION, ACCOUNT) and (values := entry["change"]["after"])
    }
    grouped: dict[tuple[str, str], list[str]] = defaultdict(list)
    for change in sorted(changes, key=lambda change: list(_NAMES).index(change.type)):
        sign = _SIGNS[change.action]
        if change.is_grant and change.action != "no-op":
            where = change.title if change.name else f"{change.title} {parents.get((change.module, change.type), '')}"
            role = change.values["role"].rpartition(".")[2]
            grouped[sign, f"{{}} on {brief(where)} for {brief(change.values['member'])}"].append(role)
        elif change.type in (ALERT, API) and change.action in ("create", "delete"):
            # An alert is named `SUBJECT: KIND`.
            subject, _, name = change.name.rpartition(": ")
            grouped[sign, f"{_NAMES[change.type][0]}s{subject and f' on {subject}'}: {{}}"].append(name)
        elif not change.is_grant:
            notes = ["taken over as it is"] * change.imported + ["under its new key"] * change.moved
            notes += _differences(change)
            yield f"{sign} {change.title}" + (f": {', '.join(notes)}" if notes else "")
    for (sign, form), parts in grouped.items():
        yield f"{sign} " + form.replace("{}", ", ".join(parts), 1)


def brief(member: str) -> str:
    """A member without the parts that every account's has."""
    if member.endswith("@gcp-sa-pubsub.iam.gserviceaccount.com"):
        return "Pub/Sub's service agent"
    return member.removeprefix("serviceAccount:").removesuffix(".iam.gserviceaccount.com")


def _differences(change: Change) -> Iterator[str]:
    for key, new in change.after.items() if change.before else ():
        old = change.before.get(key)
        # The provider gives an absent value as null, "", [] or false.
        if key not in _DERIVED and (old or None) != (new or None):
            texts = [json.dumps(value, ensure_ascii=False) for value in (old, new)]
            yield f"{key} {texts[0]} -> {texts[1]}" if max(map(len, texts)) <= _LONGEST_VALUE else f"{key} changes"
