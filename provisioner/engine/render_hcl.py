"""Writes HCL, laid out as `terraform fmt` would. A plain string is always written as text, never as code."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

_WIDEST_VALUE = 80
_NAME = re.compile(r"(?!(for|null|true|false)$)[A-Za-z_][A-Za-z0-9_-]*")
# `${` and `%{` would start a template.
_SPECIAL = re.compile(r'["\\\x00-\x1f\x7f]|[$%](?=\{)')
_ESCAPES = {'"': '\\"', "\\": "\\\\", "\n": "\\n"}


class Code(str):
    """This is an expression, so it is written as it is."""


@dataclass(frozen=True)
class Block:
    # This is the type and its labels, as in ("resource", "google_pubsub_topic", "orders").
    head: tuple[str, ...]
    # An argument that is None is left out.
    arguments: Mapping[str, Any] = field(default_factory=dict)
    blocks: Iterable["Block"] = ()
    comment: str = ""

    @property
    def address(self) -> Code:
        if self.head[0] == "resource":
            return Code(".".join(self.head[1:]))
        return Code(".".join(self.head))


def escaped(text: str) -> str:
    return _SPECIAL.sub(lambda found: _ESCAPES.get(found[0]) or f"\\u{ord(found[0]):04x}", text)


def text(blocks: Iterable[Block]) -> str:
    return "\n".join(f"{_block(block)}\n" for block in blocks)


def _block(block: Block) -> str:
    head = " ".join([block.head[0], *map(expression, block.head[1:])])
    given = {name: expression(value) for name, value in block.arguments.items() if value is not None}
    parts = ["\n".join(_aligned(given)), *map(_block, block.blocks)]
    body = "\n\n".join(part for part in parts if part)
    comment = "".join(f"# {line}\n" for line in block.comment.splitlines())
    if not body:
        return f"{comment}{head} {{}}"
    return f"{comment}{head} {{\n{_indented(body)}\n}}"


def expression(value: Any) -> str:
    if isinstance(value, Code):
        return value
    if isinstance(value, str):
        return f'"{escaped(value)}"'
    if isinstance(value, Mapping):
        return _object(value)
    if isinstance(value, list | tuple):
        items = [expression(item) for item in value]
        return _wrapped("[", ", ".join(items), (f"{item}," for item in items), "]")
    return json.dumps(value)


def _object(value: Mapping[str, Any]) -> str:
    if not value:
        return "{}"
    pairs = {}
    for key, inner in value.items():
        name = key if _NAME.fullmatch(key) else expression(key)
        pairs[name] = expression(inner)
    line = ", ".join(f"{name} = {inner}" for name, inner in pairs.items())
    return _wrapped("{", f" {line} ", _aligned(pairs), "}")


def _wrapped(opening: str, one_line: str, lines: Iterable[str], closing: str) -> str:
    if len(one_line) <= _WIDEST_VALUE:
        return f"{opening}{one_line}{closing}"
    return "\n".join([opening, *map(_indented, lines), closing])


def _aligned(pairs: Mapping[str, str]) -> Iterator[str]:
    """The equals signs of neighbouring one-line values stand in a column."""
    for several_lines, group in groupby(pairs.items(), key=lambda pair: "\n" in pair[1]):
        neighbours = dict(group)
        width = 0 if several_lines else max(map(len, neighbours))
        yield from (f"{name.ljust(width)} = {value}" for name, value in neighbours.items())


def _indented(lines: str) -> str:
    # textwrap.indent would also break at characters such as U+2028 inside a string.
    return "\n".join(line and f"  {line}" for line in lines.split("\n"))
