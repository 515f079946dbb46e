"""Finds and reads the plans that the command line names: files, folders, globs and what Terragrunt prints."""

# Loading pathlib would be a twentieth of a small check.
# ruff: noqa: PTH110, PTH112, PTH113, PTH118, PTH120, PTH207

import glob
import json
import os
import re
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from provisioner.formats.files import UnreadableFile, read_capped
from pubsub_policies.plan import MAX_BYTES, NotAPlan, parse_plan

STDIN = "-"
# Terragrunt copies a unit's files into its cache, where an old plan would stay.
_SKIPPED = (".git", ".terraform", ".terragrunt-cache", "node_modules")
_PLAN_START = '{"format_version"'
_COLOUR = r"\x1b\[[0-9;]*m"
# A line of its log starts like `12:00:00.000 STDOUT [prod/orders] terraform: …`.
_TERRAGRUNT_LOG = r"\d\d:\d\d:\d\d\.\d{3} (?P<level>[A-Z]+) +(?:\[(?P<unit>[^\]]*)\] )?(?:[\w.]+: )?"
_ON_SOURCE = (
    "To judge .tf files with no credentials, run `pubsub-checkov --directory FOLDER`. "
    "To see losses too, make a plan with"
)


class Loaded(NamedTuple):
    # This is its name in the report.
    source: str
    # Its Terraform files would be here, if they are beside it.
    folder: str
    plan: dict[str, Any] | NotAPlan


def load(arguments: Sequence[str]) -> Iterator[Loaded]:
    """Yield the plans one at a time, so that only one plan is in memory."""
    seen = set()
    for argument in arguments:
        files = _files(argument)
        if not files:
            yield Loaded(argument, "", _nothing_found(argument))
        for file in files:
            if os.path.realpath(file) not in seen:
                seen.add(os.path.realpath(file))
                yield from _plans_in(file)


def _nothing_found(argument: str) -> NotAPlan:
    for _, _, names in os.walk(argument):
        if any(name.endswith(".tf") for name in names):
            return NotAPlan("it holds Terraform's source files, and no plan", _ON_SOURCE)
    return NotAPlan("no plan is there")


def _files(argument: str) -> list[str]:
    if os.path.isdir(argument):
        return sorted(_in_folder(argument))
    if os.path.exists(argument) or set(argument).isdisjoint("*?["):
        return [argument]
    files = []
    for path in sorted(glob.glob(argument, recursive=True)):
        if os.path.isdir(path):
            files += sorted(_in_folder(path))
        elif _may_be_plan(path):
            files.append(path)
    return files


def _in_folder(folder: str) -> Iterator[str]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name not in _SKIPPED]
        for name in names:
            file = os.path.normpath(os.path.join(parent, name)).replace(os.sep, "/")
            if name.lower().endswith(".json") and _may_be_plan(file):
                yield file


def _may_be_plan(file: str) -> bool:
    """Leave out JSON of another kind, such as variables. An empty file or an error's text may stand for a plan."""
    # Opening a named pipe would wait for a writer for ever. A pipe that is named on the command line is still read.
    if os.path.exists(file) and not os.path.isfile(file):
        return False
    try:
        data = _read(file)
    except NotAPlan:
        return True
    text = data.decode(json.detect_encoding(data), "replace").lstrip()
    if _PLAN_START.startswith(text) or '"format_version"' in text or '"@level"' in text:
        return True
    return not text.startswith(("{", "[", "/"))


def _read(file: str) -> bytes:
    if file == STDIN:
        if sys.stdin.isatty():
            raise NotAPlan("nothing is piped in")
        return sys.stdin.buffer.read(MAX_BYTES + 1)
    try:
        return read_capped(file, MAX_BYTES)
    except UnreadableFile as error:
        raise NotAPlan(error.reason) from error


def _plans_in(file: str) -> Iterator[Loaded]:
    source, folder = file, os.path.dirname(file)
    if file == STDIN:
        source = "stdin"
    if file.endswith(".tf"):
        yield Loaded(source, folder, NotAPlan("this is a source file, not a plan", _ON_SOURCE))
        return
    data = b""
    try:
        data = _read(file)
        yield Loaded(source, folder, parse_plan(data))
    except NotAPlan as error:
        parts = _split(data)
        if not parts:
            yield Loaded(source, folder, error)
        for number, (unit, plan) in enumerate(parts, 1):
            name = source
            if len(parts) > 1:
                name += f"#{number}"
            if unit:
                name += f" ({unit})"
            yield Loaded(name, os.path.join(folder, unit), _parsed(plan))


def _parsed(part: str | NotAPlan) -> dict[str, Any] | NotAPlan:
    if isinstance(part, NotAPlan):
        return part
    try:
        return parse_plan(part.encode())
    except NotAPlan as error:
        return error


def _split(data: bytes) -> list[tuple[str, str | NotAPlan]]:
    """Return each unit and its plan. Terragrunt prints each plan on a line, maybe among its log."""
    if len(data) > MAX_BYTES:
        return []
    lines = re.sub(_COLOUR, "", data.decode(json.detect_encoding(data), "replace")).split("\n")
    parts: list[tuple[str, str | NotAPlan]] = []
    failed: dict[str, NotAPlan] = {}
    has_log = has_other = False
    for line in lines:
        unit, text = "", line
        log = re.match(_TERRAGRUNT_LOG, line)
        if log:
            has_log = True
            unit, text = log["unit"] or "", line[log.end() :]
        if text.startswith(_PLAN_START):
            parts.append((unit, text))
        elif log and log["level"] == "ERROR":
            failed[unit] = NotAPlan("Terragrunt reports an error, so a plan is missing", "Fix the error, then run")
        elif text.strip():
            has_other = True
    if not parts or (has_other and not has_log):
        return []
    return [*parts, *failed.items()]
