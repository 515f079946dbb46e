"""A plan in plain words. What is the same for many resources is said once, so that it fits one screen."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from provisioner.engine import changes as planned
from provisioner.engine import render
from provisioner.engine.changes import Change, Edit
from provisioner.formats.urls import masked
from provisioner.spec import Migration
from pubsub_policies.paths import short_id
from pubsub_policies.units import format_count, format_duration, format_list

_SIGNS = {"create": "+", "update": "~", "replace": "-/+", "delete": "-", "no-op": "="}
_LONGEST_VALUE = 60
_MOST_LISTED = 3
_AGENT = "Pub/Sub's service agent"


def lines(migration: Migration, changes: Sequence[Change]) -> list[str]:
    order = {kind: place for place, kind in enumerate(planned.NAMES)}
    resources, grants = [], []
    for change in sorted(changes, key=lambda change: order.get(change.type, 0)):
        if not change.is_grant:
            resources.append(change)
        elif change.action != "no-op":
            grants.append(change)
    return [*_resource_lines(resources), *_grant_lines(migration, grants)]


def _resource_lines(changes: list[Change]) -> Iterator[str]:
    groups = defaultdict(list)
    for change in changes:
        groups[_SIGNS[change.action], change.noun, ", ".join(_notes(change))].append(change.name)
    for (sign, noun, notes), names in groups.items():
        for subject in _subjects(noun, names):
            if notes:
                yield f"{sign} {subject}: {notes}"
            else:
                yield f"{sign} {subject}"


def _subjects(noun: str, names: list[str]) -> list[str]:
    if len(names) > _MOST_LISTED:
        return [f"{format_count(len(names), noun)} ({format_list(names, 2)})"]
    return [f"{noun} {name}".strip() for name in names]


def _notes(change: Change) -> Iterator[str]:
    if change.imported:
        yield "taken over"
    if change.moved_from:
        yield "under its new key"
    for edit in innermost(change.edits):
        # The guard is ours alone, and every resource that we manage has it.
        if change.imported and edit.setting == "deletion_policy":
            continue
        if edit.setting == "labels" and isinstance(edit.new, dict):
            # A label that someone else wrote is new to Terraform, but not to the resource.
            live = change.before.get("effective_labels") or {}
            already_there = {key: live[key] for key in edit.new if key in live}
            edit = edit._replace(old=(edit.old or {}) | already_there)
        if text := edit_text(edit):
            yield text


def innermost(edits: list[Edit]) -> list[Edit]:
    """Leave out the edit of each block whose own settings are among the edits."""
    blocks = {edit.setting.rpartition(".")[0] for edit in edits}
    kept = []
    for edit in edits:
        has_inner_edit = any(f"{block}.".startswith(f"{edit.setting}.") for block in blocks)
        if not has_inner_edit:
            kept.append(edit)
    return kept


def edit_text(edit: Edit) -> str:
    if edit.setting == "labels" and edit.new != planned.NOT_KNOWN:
        return _labels_text(edit.old or {}, edit.new or {})
    old, new = value_text(edit.old), value_text(edit.new)
    # Two addresses read alike when they differ only in what is hidden.
    if old == new or max(len(old), len(new)) > _LONGEST_VALUE:
        return f"{edit.setting} changes"
    return f"{edit.setting} {old} -> {new}"


def _labels_text(old: Mapping[str, str], new: Mapping[str, str]) -> str:
    """Name only the labels that change. Terraform's value lacks those that others wrote, which all stay."""
    parts = []
    for key in sorted({*old, *new}):
        if key not in old:
            parts.append(f"label {key}={new[key]} is added")
        elif key not in new:
            parts.append(f"label {key} is removed")
        elif old[key] != new[key]:
            parts.append(f"label {key} {old[key]} -> {new[key]}")
    return format_list(parts)


def value_text(value: Any) -> str:
    if value is None:
        return "unset"
    if isinstance(value, str) and value.endswith("s") and value[:-1].isdecimal():
        return format_duration(int(value[:-1]))
    return masked(json.dumps(value, ensure_ascii=False))


def _grant_lines(migration: Migration, grants: list[Change]) -> Iterator[str]:
    if not grants:
        return
    parents = _parents(migration)
    # Roles are first gathered for each member and resource. Resources with the same roles then share a line.
    roles = defaultdict(set)
    for grant in grants:
        name = grant.name or short_id(parents.get(_place_in_root(grant), ""))
        member = grant.values.get("member", _AGENT)
        role = grant.values["role"].rpartition(".")[2]
        roles[_SIGNS[grant.action], grant.noun, brief(member), brief(name)].add(role)

    resources = defaultdict(list)
    for (sign, noun, member, name), held in roles.items():
        resources[sign, noun, member, ", ".join(sorted(held))].append(name)

    for (sign, noun, member, role_list), names in resources.items():
        for subject in _subjects(noun, names):
            yield f"{sign} {role_list} on {subject} for {member}"


def _place_in_root(grant: Change) -> str:
    if grant.module:
        return f"{grant.module}.{grant.type}"
    return grant.address.partition("[")[0]


def _parents(migration: Migration) -> dict[str, str]:
    """Return what each grant is on, by its place in the root. A plan does not say that of a new resource's grants."""
    addresses = render.addresses(migration)
    parents = {f"{address.removesuffix('.default')}_iam_member": path for path, address in addresses.items()}
    for wanted in migration.subscriptions:
        if wanted.dead_letter and not wanted.table:
            module = addresses[wanted.path].removesuffix(f".{planned.SUBSCRIPTION}.default")
            parents[f"{module}.{planned.TOPIC}_iam_member"] = wanted.dead_letter.topic_path
    parents[f"module.account.{planned.ACCOUNT}_iam_member"] = migration.account.email
    return parents | render.table_grants(migration)


def brief(member: str) -> str:
    """Shorten a member by the parts that every service account has."""
    if member.endswith("@gcp-sa-pubsub.iam.gserviceaccount.com"):
        return _AGENT
    return member.removeprefix("serviceAccount:").removesuffix(".iam.gserviceaccount.com")
