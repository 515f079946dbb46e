"""Follows a Terraform address through local and downloaded modules to its file and line."""

import json
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from pubsub_policies.additions import paste_into
from pubsub_policies.findings import Finding, Location
from pubsub_policies.names import without_keys
from pubsub_policies.written import Written

if TYPE_CHECKING:
    from provisioner.gate.blocks import Head, SourceBlock

# OpenTofu prefers its own extension.
_PATTERNS = ("*.tofu", "*.tf", "*.tofu.json", "*.tf.json")
_DOWNLOADED = "That code is downloaded, so look for an input of its module."


class _Trail(NamedTuple):
    """The way from the root to a resource's block, as far as it was found."""

    calls: list["SourceBlock"]
    block: "SourceBlock | None"
    # If the way leads into downloaded code, this is the last block on it that the user wrote.
    last_own: "SourceBlock | None"


class _ModuleValues(NamedTuple):
    locals: dict[str, str]
    variables: str


class Sources:
    """The Terraform files behind some plans. Nothing is parsed until it is asked for."""

    def __init__(self, beside: Mapping[str, str], given: str | None) -> None:
        """`beside` has the folder of each plan, and `given` is --source."""
        self._beside = beside
        self._given = given
        self._folders: dict[tuple[str, ...], dict[Head, SourceBlock]] = {}
        self._module_values: dict[Path, _ModuleValues] = {}
        self._trails: dict[tuple[str, str], _Trail] = {}
        self._written: dict[tuple[str, str], Written] = {}

    def located(self, finding: Finding) -> Finding:
        """Give a finding its file and line. A resource whose block is gone is placed at its module call."""
        if not finding.address or finding.source not in self._beside:
            return finding
        calls, block, last_own = self._trail(finding.source, finding.address)
        found = [candidate for candidate in (last_own, *calls, block) if candidate]
        if not found:
            return finding
        nearest = found[-1]
        location = _location(nearest, finding.setting)
        if last_own is None or last_own is nearest:
            return replace(finding, location=location)
        finding = replace(finding, location=location._replace(called_from=_location(last_own)))
        if finding.hcl_module:
            # Terraform would overwrite anything that was pasted there.
            finding = replace(
                finding, hcl="", hcl_module="", fix=finding.fix.removesuffix(paste_into(finding.hcl_module))
            )
        if finding.fix and not finding.confirm and not finding.hcl:
            finding.fix = f"{finding.fix} {_DOWNLOADED}"
        return finding

    def written(self, source: str, address: str) -> Written:
        key = source, without_keys(address)
        if key not in self._written:
            self._written[key] = self._read_written(self._trail(source, address))
        return self._written[key]

    def _read_written(self, trail: _Trail) -> Written:
        calls, block, _ = trail
        if block is None:
            return Written()
        module = self._values(block.file.parent)
        inputs = [module.variables]
        for call in calls:
            caller = self._values(call.file.parent)
            inputs += [caller.variables, *caller.locals.values()]
        call_texts = " ".join(call.text for call in calls)
        return Written(block.text, block.arguments, module.locals, call_texts, " ".join(inputs))

    def _values(self, folder: Path) -> _ModuleValues:
        if folder not in self._module_values:
            locals_: dict[str, str] = {}
            variables = []
            for head, block in self._blocks(folder).items():
                if head[0] == "locals":
                    locals_ |= block.arguments
                elif head[0] == "variable":
                    variables.append(block.text)
            self._module_values[folder] = _ModuleValues(locals_, " ".join(variables))
        return self._module_values[folder]

    def _trail(self, source: str, address: str) -> _Trail:
        address = without_keys(address)
        if (source, address) not in self._trails:
            root = self._root(Path(self._beside[source]))
            self._trails[source, address] = self._follow(root, address.split("."))
        return self._trails[source, address]

    def _root(self, beside: Path) -> Path:
        """Terragrunt's --json-out-dir mirrors the units' folders, so the end of a plan's path may name its unit."""
        if self._given is None:
            return beside
        parts = [part for part in beside.parts if part not in (beside.anchor, "..")]
        for start in range(len(parts)):
            unit = Path(self._given, *parts[start:])
            if _is_root(unit):
                return unit
        return Path(self._given)

    def _follow(self, root: Path, steps: list[str]) -> _Trail:
        last_own = None
        cached_copy = _terragrunt_copy(root)
        if cached_copy is not None:
            last_own = self._blocks(root, "terragrunt.hcl").get(("terraform",))
            root = cached_copy
        folder = root
        calls: list[SourceBlock] = []
        names: list[str] = []
        while steps[0] == "module" and len(steps) > 2:
            call = self._blocks(folder).get(("module", steps[1]))
            if call is None:
                return _Trail(calls, None, last_own)
            calls.append(call)
            names.append(steps[1])
            steps = steps[2:]
            module_source = call.literal("source")
            if module_source.startswith(("./", "../")):
                folder = folder / module_source
                continue
            last_own = last_own or call
            downloaded = _downloaded(root, ".".join(names))
            if downloaded is None:
                return _Trail(calls, None, last_own)
            folder = downloaded
        return _Trail(calls, self._blocks(folder).get(("resource", *steps)), last_own)

    def _blocks(self, folder: Path, *patterns: str) -> "dict[Head, SourceBlock]":
        key = os.path.realpath(folder), *patterns
        if key in self._folders:
            return self._folders[key]
        files: list[Path] = []
        for pattern in patterns or _PATTERNS:
            files += sorted(folder.glob(pattern))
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
        manifest = json.loads((root / ".terraform" / "modules" / "modules.json").read_bytes())
        for module in manifest["Modules"]:
            if module["Key"] == key:
                return Path(root, module["Dir"])
    except (OSError, ValueError, LookupError, TypeError):
        return None
    return None


def _location(block: "SourceBlock", setting: str = "") -> Location:
    return Location(Path(os.path.relpath(block.file)).as_posix(), block.line(setting))
