"""Names the changes in a plan of our own root, and works out which settings each one edits."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pubsub_policies.plan.changes import Action, Values, planned_changes

TOPIC = "google_pubsub_topic"
SUBSCRIPTION = "google_pubsub_subscription"
SCHEMA = "google_pubsub_schema"
ACCOUNT = "google_service_account"
ALERT = "google_monitoring_alert_policy"
DASHBOARD = "google_monitoring_dashboard"
API = "google_project_service"

# Each type has a noun, and an attribute that holds its name. A grant has those of the resource that it is on.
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
_NO_VALUES = Values({}, None, None)


class Edit(NamedTuple):
    # A setting is an attribute, or a path into a block, as in bigquery_config.table.
    setting: str
    # A value is None where it is unset. A block has the value True where it is present.
    old: Any
    new: Any

    def is_under(self, *settings: str) -> bool:
        return any(self.setting == name or self.setting.startswith(f"{name}.") for name in settings)


@dataclass(frozen=True)
class Change:
    address: str
    module: str
    type: str
    action: Action
    before: dict[str, Any]
    # `after` lacks the values that only the apply will tell. `unknown` has the same shape, with True for each.
    after: dict[str, Any]
    unknown: dict[str, Any] = field(default_factory=dict)
    imported: bool = False
    # This is the resource's address in the state, if the plan moves it.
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
        """The resource's id before the apply. It is empty for a new resource."""
        return str(self.before.get("id", ""))

    @property
    def noun(self) -> str:
        noun, _ = NAMES.get(self.type, (self.type, "name"))
        return noun

    @property
    def name(self) -> str:
        _, attribute = NAMES.get(self.type, (self.type, "name"))
        return str(self.values.get(attribute) or "").rpartition("/")[2]

    @property
    def title(self) -> str:
        return f"{self.noun} {self.name}".strip()

    @property
    def edits(self) -> list[Edit]:
        """The settings that differ. A new or deleted resource has none."""
        if not (self.before and self.after):
            return []
        old, new = dict(_settings(self.before)), dict(_settings(self.after))
        # What is unknown in a replacement is only left to Google's default, so it is no edit.
        if self.action == "update":
            for setting, value in _settings(self.unknown):
                if value is True and setting not in new and _is_leaf(self.unknown, setting):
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
        if isinstance(values, list):
            values = values[0]
        values = values[key]
    return values is True


def changes_in(plan: dict[str, Any]) -> list[Change]:
    """Return everything that the plan would do to Google's resources, or to their place in the state."""
    changes = []
    for planned in planned_changes(plan):
        if planned.type.startswith("data.") or planned.type == "terraform_data" or planned.action == "forget":
            continue
        if planned.action == "no-op" and not (planned.imported or planned.moved_from):
            continue
        before = planned.before or _NO_VALUES
        after = planned.after or _NO_VALUES
        change = Change(
            address=planned.address,
            module=planned.module,
            type=planned.type,
            action=planned.action,
            before=before.known,
            after=after.known,
            unknown=after.unknown,
            imported=planned.imported,
            moved_from=planned.moved_from,
        )
        changes.append(change)
    return changes


def counted(changes: Iterable[Change]) -> dict[str, int]:
    actions = Counter(change.action for change in changes)
    return {
        "add": actions["create"] + actions["replace"],
        "change": actions["update"],
        "destroy": actions["delete"] + actions["replace"],
    }
