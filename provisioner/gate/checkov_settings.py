"""Reads the part of a repository's `.checkov.yaml` that says which checks run and which of them fail.

Checkov itself is never given the file, since other settings there could upload the plan or skip our rules.
"""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from provisioner.errors import BadInput
from provisioner.folders import git_root
from provisioner.formats import yamlfile

_NAMES = (".checkov.yaml", ".checkov.yml")
_SEVERITIES = {"INFO", "LOW", "MEDIUM", "MODERATE", "HIGH", "IMPORTANT", "CRITICAL"}


@dataclass(frozen=True)
class CheckovSettings:
    file: Path | None = None
    folders: tuple[Path, ...] = ()
    names_git_checks: bool = False
    # Each of these holds ids, or patterns for ids.
    checks: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()
    soft_failures: tuple[str, ...] = ()
    hard_failures: tuple[str, ...] = ()
    soft_fail: bool = False

    def skips(self, check_id: str) -> bool:
        return _matches(check_id, self.skipped)

    def demands(self, check_id: str) -> bool:
        return _matches(check_id, self.hard_failures) or check_id in self.checks

    def only_warns(self, check_id: str) -> bool:
        """Decide as checkov does. There a list of hard failures, if it is the only list, softens every other."""
        if _matches(check_id, self.hard_failures):
            return False
        if self.soft_fail or _matches(check_id, self.soft_failures):
            return True
        return bool(self.hard_failures) and not self.soft_failures


def find_settings(start: Path) -> CheckovSettings:
    """Read the nearest file in this folder or above it, within its git repository."""
    last_folder = git_root(start) or start
    for folder in (start, *start.parents):
        for name in _NAMES:
            if (folder / name).is_file():
                return _read(Path(os.path.relpath(folder / name)))
        if folder == last_folder:
            break
    return CheckovSettings()


def _read(file: Path) -> CheckovSettings:
    document = yamlfile.read(file)
    if not isinstance(document.data, dict | None):
        raise BadInput(f"{file}: this is not a map of checkov's settings. Write lines like `skip-check: [CKV_GCP_62]`.")
    written = document.data or {}
    folders = []
    for name in _texts(file, written, "external-checks-dir"):
        folder = file.parent.absolute() / Path(name).expanduser()
        if not folder.is_dir():
            raise BadInput(f"{file}:{document.line(('external-checks-dir',))}: there is no folder {folder}.")
        # Loading our rules twice would give each answer twice.
        if not (folder / "pubsub_cdc_checks.py").exists():
            folders.append(folder)
    return CheckovSettings(
        file=file,
        folders=tuple(folders),
        names_git_checks=bool(written.get("external-checks-git")),
        checks=_ids(file, written, "check"),
        skipped=_ids(file, written, "skip-check"),
        soft_failures=_ids(file, written, "soft-fail-on"),
        hard_failures=_ids(file, written, "hard-fail-on"),
        soft_fail=str(written.get("soft-fail")).lower() in ("true", "yes", "on", "1"),
    )


def _texts(file: Path, written: dict[str, Any], key: str) -> list[str]:
    value = written.get(key) or []
    if isinstance(value, str):
        return [value]
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise BadInput(f"{file}: {key} must be text, or a list of text.")
    return value


def _ids(file: Path, written: dict[str, Any], key: str) -> tuple[str, ...]:
    ids = ",".join(_texts(file, written, key)).replace(",", " ").split()
    if key in ("check", "hard-fail-on") and _SEVERITIES.intersection(map(str.upper, ids)):
        # Severities come from checkov's online service. Without them, every check runs and every failure counts.
        return ()
    return tuple(ids)


def _matches(check_id: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(check_id, pattern) for pattern in patterns)
