"""Reads YAML that people write, keeping each key's line.

Every scalar stays text, so `1.10` and `no` are never turned into something else before their key's type is known.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from provisioner.errors import BadInput
from provisioner.formats.files import read_capped

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_VALUES = 100_000

Place = tuple[str | int, ...]


@dataclass
class Document:
    data: Any = None
    lines: dict[Place, int] = field(default_factory=dict)
    # This holds a line and a message for each key that is given twice. The first value is kept.
    repeats: list[tuple[int, str]] = field(default_factory=list)
    # These keys say `null` or `~` outright. A key with nothing after it also has the value None, but is not here.
    nulls: set[Place] = field(default_factory=set)

    def line(self, place: Place) -> int:
        """Return the line of a key or, where it is absent, of its nearest parent."""
        while place and place not in self.lines:
            place = place[:-1]
        return self.lines.get(place, 1)


def read(path: Path) -> Document:
    content = read_capped(path, MAX_BYTES)
    try:
        return _Builder(path, yaml.parse(content, Loader=yaml.SafeLoader)).build()
    except yaml.MarkedYAMLError as error:
        line = 1
        if error.problem_mark:
            line = error.problem_mark.line + 1
        raise BadInput(f"{path}:{line}: not valid YAML: {error.problem}. {_fix(error)}.") from error
    except yaml.YAMLError as error:
        raise BadInput(f"{path}: not text in UTF-8 ({str(error).splitlines()[0]}). Save it as UTF-8.") from error


def _fix(error: yaml.MarkedYAMLError) -> str:
    mark = error.problem_mark
    fix = "Check the indentation and quotes near it"
    if "\\t" in str(error.problem):
        fix = "Indent with spaces"
    elif mark and re.search(r"\{\w+\}", mark.get_snippet() or ""):
        fix = "Put quotes around a value that holds { and }"
    if mark and "\xa0" in (mark.buffer or ""):
        fix += ". The file also has no-break spaces, which YAML does not take for spaces"
    return fix


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


class _Builder:
    def __init__(self, path: Path, events: Iterator[Any]) -> None:
        self.path = path
        self.events = events
        self.document = Document()
        self.anchors: dict[str, tuple[Any, int]] = {}
        self.values = 0

    def build(self) -> Document:
        for event in self.events:
            if not isinstance(event, yaml.DocumentStartEvent):
                continue
            data = self.value(next(self.events), ())
            if data is None:
                continue
            if self.document.data is not None:
                raise self.refuse(event, "a second YAML document starts here. Keep one in a file")
            self.document.data = data
        return self.document

    def refuse(self, event: Any, message: str) -> BadInput:
        return BadInput(f"{self.path}:{_line(event)}: {message}.")

    def until(self, end: type[yaml.Event]) -> Iterator[Any]:
        while not isinstance(event := next(self.events), end):
            yield event

    def value(self, event: Any, place: Place) -> Any:
        if len(place) > MAX_DEPTH:
            raise self.refuse(event, f"nested more than {MAX_DEPTH} deep. Flatten it")
        before = self.values
        value: Any
        size = 1
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise self.refuse(event, f"*{event.anchor} names no anchor above it. Quote it if it is text")
            value, size = self.anchors[event.anchor]
        elif isinstance(event, yaml.ScalarEvent):
            value = self.scalar(event)
            if value is None and event.value:
                self.document.nulls.add(place)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self.sequence(place)
        else:
            value = self.mapping(place)
        self.values += size
        if self.values > MAX_VALUES:
            raise self.refuse(event, f"more than {MAX_VALUES:,} values, counting aliases. Split the file")
        if event.anchor and not isinstance(event, yaml.AliasEvent):
            self.anchors[event.anchor] = (value, self.values - before)
        return value

    def scalar(self, event: yaml.ScalarEvent) -> str | None:
        if re.search(r"[\ud800-\udfff]", event.value):
            raise self.refuse(event, "an escape here is half of a character. Type the character itself")
        if not event.style and event.value.lower() in {"", "~", "null"}:
            return None
        return str(event.value)

    def sequence(self, place: Place) -> list[Any]:
        items = []
        for index, event in enumerate(self.until(yaml.SequenceEndEvent)):
            self.document.lines[(*place, index)] = _line(event)
            items.append(self.value(event, (*place, index)))
        return items

    def mapping(self, place: Place) -> dict[str, Any]:
        own: dict[str, Any] = {}
        for event in self.until(yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise self.refuse(event, "a key must be plain text. Quote a value that starts with { or [")
            key, line = event.value, _line(event)
            first = self.document.lines.setdefault((*place, key), line)
            value = self.value(next(self.events), (*place, key))
            if key in own:
                self.document.repeats.append((line, f'"{key}" is given twice, first on line {first}. Keep one'))
            own.setdefault(key, value)
        if not isinstance(own.get("<<"), dict):
            return own
        merged: dict[str, Any] = own.pop("<<")
        return merged | own
