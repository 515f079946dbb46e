"""Follows a Terraform address through local and downloaded modules to its file and line."""

import json
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from pubsub_policies.findings import Finding, Location
from pubsub_policies.names import without_keys
from pubsub_policies.options import Written

if TYPE_CHECKING:
    from provisioner.gate.blocks import Head, SourceBlock

# OpenTofu prefers its own extension.
_PATTERNS = ("*.tofu", "*.tf", "*.tofu.json", "*.tf.json")
_DOWNLOADED = "That code is downloaded, so look for an input of its module."


class _Trail(NamedTuple):
    # The module calls from the root, as far as they were found, and the resource's block if that was.
    calls: list["SourceBlock"]
    block: "SourceBlock | None"
    # The user's own block that leads into downloaded code.
    last_own: "SourceBlock | None"


class Sources:
    """The Terraform files behind some plans. Nothing is parsed until it is asked for."""

    def __init__(self, beside: Mapping[str, str], given: str | None) -> None:
        """`beside` has the folder of each plan, and `given` is --source."""
        self._beside = beside
        self._given = None if given is None else Path(given)
        self._folders: dict[tuple[str, ...], dict[Head, SourceBlock]] = {}
        self._value_texts: dict[Path, str] = {}
        self._trails: dict[tuple[str, str], _Trail] = {}

    def located(self, finding: Finding) -> Finding:
        """A resource whose block is gone is placed at the module call that held it."""
        if not finding.address or finding.source not in self._beside:
            return finding
        calls, block, last_own = self._trail(finding.source, finding.address)
        nearest = block or (calls[-1] if calls else last_own)
        if nearest is None:
            return finding
        caller = _location(last_own) if last_own and last_own is not nearest else None
        if caller and finding.fix and not finding.confirm:
            finding = replace(finding, fix=f"{finding.fix} {_DOWNLOADED}")
        return replace(finding, location=_location(nearest, finding.setting)._replace(called_from=caller))

    def written(self, source: str, address: str) -> Written:
        calls, block, _ = self._trail(source, address)
        if block is None:
            return Written()
        values = (self._values(each.file.parent) for each in (block, *calls))
        return Written(block.text, " ".join(call.text for call in calls), " ".join(values))

    def _values(self, folder: Path) -> str:
        if folder not in self._value_texts:
            blocks = (block for head, block in self._blocks(folder).items() if head[0] in ("locals", "variable"))
            self._value_texts[folder] = " ".join(block.text for block in blocks)
        return self._value_texts[folder]

    def _trail(self, source: str, address: str) -> _Trail:
        key = source, without_keys(address)
        if key not in self._trails:
            self._trails[key] = self._follow(self._root(Path(self._beside[source])), key[1].split("."))
        return self._trails[key]

    def _root(self, beside: Path) -> Path:
        """Terragrunt's --json-out-dir mirrors the units' folders, so the end of a plan's path may name its unit."""
        if self._given is None:
            return beside
        parts = [part for part in beside.parts if part not in (beside.anchor, "..")]
        mirrored = (self._given.joinpath(*parts[start:]) for start in range(len(parts)))
        return next(filter(_is_root, mirrored), self._given)

    def _follow(self, root: Path, steps: list[str]) -> _Trail:
        last_own = None
        if (cached := _terragrunt_copy(root)) is not None:
            last_own, root = self._blocks(root, "terragrunt.hcl").get(("terraform",)), cached
        folder: Path | None = root
        calls: list[SourceBlock] = []
        names: list[str] = []
        while folder and steps[0] == "module" and len(steps) > 2:
            call = self._blocks(folder).get(("module", steps[1]))
            if call is None:
                return _Trail(calls, None, last_own)
            calls.append(call)
            names.append(steps[1])
            steps, written = steps[2:], call.literal("source")
            if written.startswith(("./", "../")):
                folder = folder / written
            else:
                folder, last_own = _downloaded(root, ".".join(names)), last_own or call
        return _Trail(calls, self._blocks(folder).get(("resource", *steps)) if folder else None, last_own)

    def _blocks(self, folder: Path, *patterns: str) -> "dict[Head, SourceBlock]":
        key = os.path.realpath(folder), *patterns
        if key not in self._folders:
            files = [file for pattern in patterns or _PATTERNS for file in sorted(folder.glob(pattern))]
            self._folders[key] = {}
            if files:
                from provisioner.gate.blocks import read_blocks

                self._folders[key] = read_blocks(files)
        return self._folders[key]


def _is_root(folder: Path) -> bool:
    return any(any(folder.glob(pattern)) for pattern in (*_PATTERNS, "terragrunt.hcl"))


def _terragrunt_copy(unit: Path) -> Path | None:
    """Terragrunt copies a unit's `source` into a cache, and runs Terraform there."""
    if any(unit.glob("*.tf")):
        return None
    copies = [marker.parent for marker in unit.glob(".terragrunt-cache/*/*/**/.terraform") if _is_root(marker.parent)]
    return max(copies, key=lambda folder: folder.stat().st_mtime, default=None)


def _downloaded(root: Path, key: str) -> Path | None:
    try:
        modules = json.loads((root / ".terraform" / "modules" / "modules.json").read_bytes())["Modules"]
        return next((root / module["Dir"] for module in modules if module["Key"] == key), None)
    except (OSError, ValueError, LookupError, TypeError):
        return None


def _location(block: "SourceBlock", setting: str = "") -> Location:
    return Location(Path(os.path.relpath(block.file)).as_posix(), block.line(setting))
