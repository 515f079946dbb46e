"""The one reading of a plan's changes: what Terraform will do to each resource instance."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Literal

from ..model import UNKNOWN
from ..names import QUOTED

Action = Literal["create", "update", "replace", "delete", "no-op", "read", "forget"]
InstanceKey = str | int | None
# A module instance is named by the name and key of each call that leads to it from the root.
ModulePath = tuple[tuple[str, InstanceKey], ...]
Step = str | int

_STEP = rf"\[({QUOTED}|\d+)\]|([^.\[\]]+)"
_MODULE = rf"module\.([^.\[]+)(?:\[({QUOTED}|\d+)\])?"
_ACTIONS = {"no-op", "create", "read", "update", "delete", "forget"}


class Values:
    """An instance's attributes on one side of its change."""

    __slots__ = ("known", "sensitive", "unknown")

    def __init__(self, known: Any, unknown: Any, sensitive: Any) -> None:
        if not isinstance(known, dict):
            raise TypeError("a change without its values")
        self.known: dict[str, Any] = known
        # These two have the shape of `known`, with True for each value that is unknown or sensitive.
        self.unknown = _flags(unknown, known)
        self.sensitive = _flags(sensitive, known)

    def get(self, name: Any, *steps: Step) -> Any:
        """The value at a path: UNKNOWN if only the apply will tell, and None if it is not set."""
        unknown = self.unknown.get(name)
        if unknown is True:
            return UNKNOWN
        value = self.known.get(name)
        if not steps:
            return value
        if unknown and dig(unknown, steps) is True:
            return UNKNOWN
        if not value:
            return None
        return dig(value, steps)

    def is_sensitive(self, *steps: Step) -> bool:
        sensitive = self.sensitive.get(steps[0])
        return bool(sensitive) and dig(sensitive, steps[1:]) is True


class ResourceChange:
    """What a plan does to one instance of a resource or of a data source."""

    def __init__(self, entry: dict[str, Any], prefix: str = "") -> None:
        change = entry["change"]
        self.address: str = entry["address"]
        # Where the resource's name is not known yet, this stands in for it.
        self.stand_in: str = prefix + self.address
        self.type: str = entry["type"]
        if entry["mode"] == "data":
            self.type = f"data.{self.type}"
        self.block = f"{self.type}.{entry['name']}"
        self.key: InstanceKey = entry.get("index")
        self.module: str = entry.get("module_address", "")
        self.module_path = _module_path(self.module)
        self._entry = entry

        self.actions: list[str] = change["actions"]
        if not self.actions or not _ACTIONS.issuperset(self.actions):
            raise ValueError("an action that this version does not know")
        self.touched = self.actions != ["no-op"]
        self.created = "create" in self.actions

        self.before: Values | None = None
        if self.actions not in (["create"], ["read"]):
            self.before = Values(change["before"], None, change.get("before_sensitive"))
        self.after: Values | None = None
        if self.actions not in (["delete"], ["forget"]):
            self.after = Values(change["after"], change.get("after_unknown"), change.get("after_sensitive"))

    @property
    def action(self) -> Action:
        if len(self.actions) > 1:
            return "replace"
        change = self._entry["change"]
        # Terraform also plans an update when a value only becomes sensitive, or stops being so.
        if self.actions == ["update"] and change["before"] == change["after"] and not change.get("after_unknown"):
            return "no-op"
        action: Action = change["actions"][0]
        return action

    @property
    def forced_by(self) -> tuple[str, ...]:
        """The attributes whose change makes Terraform replace the resource."""
        paths = self._entry["change"].get("replace_paths") or ()
        return tuple(dict.fromkeys(str(path[0]) for path in paths))

    @property
    def imported(self) -> bool:
        return "importing" in self._entry["change"]

    @property
    def moved_from(self) -> str:
        """The resource's address in the state, if the plan moves it. It is empty otherwise."""
        return str(self._entry.get("previous_address", ""))

    @property
    def destroyed(self) -> bool:
        """Whether the resource is deleted in Google Cloud. Forgetting or abandoning it leaves it there."""
        if "delete" not in self.actions:
            return False
        return self.before is None or self.before.get("deletion_policy") != "ABANDON"


def planned_changes(document: dict[str, Any], prefix: str = "") -> list[ResourceChange]:
    """Every change that the plan lists, including those that do nothing."""
    return [ResourceChange(entry, prefix) for entry in _listed_entries(document)]


def all_instances(document: dict[str, Any], prefix: str = "") -> list[ResourceChange]:
    """The planned changes, and a no-op for the rest of the state: data sources, and what -target leaves out."""
    return [ResourceChange(entry, prefix) for entry in _all_entries(document)]


def prior_instances(document: dict[str, Any], prefix: str = "") -> list[ResourceChange]:
    """The changes of a plan that would leave everything as it is now."""
    instances = []
    for entry in _all_entries(document):
        change = entry["change"]
        if change.get("before") is not None and "deposed" not in entry:
            unchanged = _no_change(change["before"], change.get("before_sensitive"))
            instances.append(ResourceChange(entry | {"change": unchanged}, prefix))
    return instances


def _listed_entries(document: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for entry in document.get("resource_changes") or ():
        change = entry["change"]
        # A destroy plan lists what was already deleted by hand as a no-op with no values.
        if change["actions"] != ["no-op"] or change["after"] is not None:
            yield entry


def _all_entries(document: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield from _listed_entries(document)
    seen = {entry["address"] for entry in document.get("resource_changes") or () if "deposed" not in entry}

    state = dig(document, ("prior_state", "values", "root_module")) or {}
    for module_address, resource in _resources_in(state):
        if resource["address"] in seen or "deposed_key" in resource:
            continue
        seen.add(resource["address"])
        unchanged = _no_change(resource.get("values"), resource.get("sensitive_values"))
        yield resource | {"module_address": module_address, "change": unchanged}

    for _, resource in _resources_in(document["planned_values"].get("root_module") or {}):
        if resource["mode"] == "managed" and resource["address"] not in seen:
            raise ValueError("a planned resource without its change")


def _no_change(values: Any, sensitive: Any) -> dict[str, Any]:
    return {
        "actions": ["no-op"],
        "before": values,
        "after": values,
        "before_sensitive": sensitive,
        "after_sensitive": sensitive,
    }


def _resources_in(module: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    for resource in module.get("resources", ()):
        yield module.get("address", ""), resource
    for child in module.get("child_modules", ()):
        yield from _resources_in(child)


def _flags(flags: Any, known: dict[str, Any]) -> dict[Any, Any]:
    if flags is True:
        return dict.fromkeys(known, True)
    return flags or {}


def dig(value: Any, steps: tuple[Step, ...]) -> Any:
    """The value at `steps`, or None. Terraform flags a whole subtree by `true` at its root, so that is passed down."""
    for step in steps:
        if isinstance(value, dict):
            value = value.get(step)
            if value is None:
                return None
        elif isinstance(value, list) and isinstance(step, int) and step < len(value):
            value = value[step]
        elif value is True:
            return True
        else:
            return None
    return value


@lru_cache(maxsize=4096)
def steps_of(reference: str) -> tuple[Step, ...]:
    """Split a reference such as `module.a["b"].id` into its names and keys."""
    if "[" not in reference:
        return tuple(reference.split("."))
    return tuple(name or _parse_key(key) for key, name in re.findall(_STEP, reference))


@lru_cache(maxsize=4096)
def _module_path(module_address: str) -> ModulePath:
    if not module_address:
        return ()
    calls: list[tuple[str, InstanceKey]] = []
    for name, key in re.findall(_MODULE, module_address):
        if key:
            calls.append((name, _parse_key(key)))
        else:
            calls.append((name, None))
    return tuple(calls)


def _parse_key(text: str) -> Step:
    try:
        key: Step = json.loads(text)
    except ValueError:
        # HCL has escapes that JSON lacks.
        return text[1:-1]
    if isinstance(key, str):
        return key.replace("$${", "${").replace("%%{", "%{")
    return key
