"""What a plan of our own root will do."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

Action = Literal["create", "update", "replace", "delete", "no-op"]

TOPIC = "google_pubsub_topic"
SUBSCRIPTION = "google_pubsub_subscription"
SCHEMA = "google_pubsub_schema"
ACCOUNT = "google_service_account"
ALERT = "google_monitoring_alert_policy"
DASHBOARD = "google_monitoring_dashboard"
API = "google_project_service"

# A type's noun, and the attribute that names one. A grant's are those of the resource that it is on.
NAMES = {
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
NOT_KNOWN = "(known after the apply)"
# Google or the provider works these out, so a change in one is no edit.
_DERIVED = {"id", "effective_labels", "terraform_labels", "etag", "revision_id"}


class Edit(NamedTuple):
    # An attribute, or a path into a block, as in bigquery_config.table. A block itself is True where it is present.
    setting: str
    # None where it is unset.
    old: Any
    new: Any

    def is_under(self, *settings: str) -> bool:
        return any(self.setting == one or self.setting.startswith(f"{one}.") for one in settings)


@dataclass(frozen=True)
class Change:
    address: str
    module: str
    type: str
    action: Action
    before: dict[str, Any]
    # Without the values that only the apply will tell. `unknown` has its shape, with True for each of those.
    after: dict[str, Any]
    unknown: dict[str, Any] = field(default_factory=dict)
    imported: bool = False
    # Where the state has it, if the plan moves it.
    moved_from: str = ""

    @property
    def address_in_state(self) -> str:
        return self.moved_from or self.address

    @property
    def values(self) -> dict[str, Any]:
        return self.before | self.after

    @property
    def is_grant(self) -> bool:
        return self.type.endswith("_iam_member")

    @property
    def holds_messages(self) -> bool:
        return self.type in (TOPIC, SUBSCRIPTION)

    @property
    def creates(self) -> bool:
        return self.action in ("create", "replace")

    @property
    def deletes(self) -> bool:
        return self.action in ("delete", "replace")

    @property
    def path(self) -> str:
        """Of what exists already."""
        return str(self.before.get("id", ""))

    @property
    def noun(self) -> str:
        return NAMES[self.type][0] if self.type in NAMES else self.type

    @property
    def name(self) -> str:
        attribute = NAMES[self.type][1] if self.type in NAMES else "name"
        return str(self.values.get(attribute) or "").rpartition("/")[2]

    @property
    def title(self) -> str:
        return f"{self.noun} {self.name}".strip()

    @property
    def edits(self) -> list[Edit]:
        """Each setting that differs. A new or deleted resource has none."""
        if not (self.before and self.after):
            return []
        old, new = dict(_settings(self.before)), dict(_settings(self.after))
        for setting, value in _settings(self.unknown):
            # What is unknown in a replacement is left to Google's default.
            if value is True and setting not in new and self.action == "update" and _is_leaf(self.unknown, setting):
                new[setting] = NOT_KNOWN
        return [Edit(key, old.get(key), new.get(key)) for key in old | new if old.get(key) != new.get(key)]


def _settings(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if key in _DERIVED:
            continue
        if isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict | None):
            yield prefix + key, True
            yield from _settings(value[0] or {}, f"{prefix}{key}.")
        # The provider gives an absent value as null, "", [], 0 or false.
        elif value:
            yield prefix + key, value


def _is_leaf(values: Any, setting: str) -> bool:
    for key in setting.split("."):
        values = (values[0] if isinstance(values, list) else values)[key]
    return values is True


def changes_in(plan: dict[str, Any]) -> list[Change]:
    """Everything that the plan would do to Google's resources, or to their place in the state."""
    changes = []
    for entry in plan.get("resource_changes", ()):
        change = entry["change"]
        action: Action = "replace" if len(change["actions"]) > 1 else change["actions"][0]
        # Terraform also plans an update where only its mark on a sensitive value changes.
        if action == "update" and change["before"] == change["after"] and not change.get("after_unknown"):
            action = "no-op"
        imported, moved = "importing" in change, entry.get("previous_address", "")
        real = entry["mode"] == "managed" and entry["type"] != "terraform_data" and change["actions"] != ["forget"]
        if real and (action != "no-op" or imported or moved):
            where = entry["address"], entry.get("module_address", ""), entry["type"]
            values = change["before"] or {}, change["after"] or {}, change.get("after_unknown") or {}
            changes.append(Change(*where, action, *values, imported, moved))
    return changes


def counted(changes: Iterable[Change]) -> dict[str, int]:
    actions = Counter(change.action for change in changes)
    return {
        "add": actions["create"] + actions["replace"],
        "change": actions["update"],
        "destroy": actions["delete"] + actions["replace"],
    }
