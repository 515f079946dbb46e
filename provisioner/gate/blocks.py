"""Reads where each block of some Terraform files is."""

import json
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import tree_sitter
import tree_sitter_hcl

_MOST_BYTES = 20_000_000
_JSON_HEADS = (("resource", 3), ("module", 2), ("variable", 2), ("locals", 1))
_STRING_OR_COMMENT = r'(?P<string>"(?:[^"\\]|\\.)*")|#[^\n]*|//[^\n]*|/\*.*?\*/'
_PARSER = tree_sitter.Parser(tree_sitter.Language(tree_sitter_hcl.language()))

# A head names a block, such as ("resource", TYPE, NAME) or ("module", NAME).
Head = tuple[str, ...]


class SourceBlock(Protocol):
    file: Path

    def line(self, setting: str = "") -> int:
        """The line of an attribute or inner block, or else of the block itself."""

    def literal(self, attribute: str) -> str:
        """The attribute's value, if that is plain text."""

    @property
    def arguments(self) -> dict[str, str]:
        """Each argument's expression, without its comments."""

    @property
    def text(self) -> str:
        """The block's tokens, without its comments."""


def read_blocks(files: list[Path]) -> dict[Head, SourceBlock]:
    """A file that cannot be read is left out: the finding then only lacks its line."""
    blocks: dict[Head, SourceBlock] = {}
    # An override file only amends a block that is elsewhere, so it is read last.
    for file in sorted(files, key=_is_override):
        try:
            found = _blocks_in(file)
        except OSError:
            continue
        for head, block in found:
            if head == ("locals",):
                # A module has any number of these, so each gets a number.
                head = ("locals", str(len(blocks)))
            blocks.setdefault(head, block)
    return blocks


def _is_override(file: Path) -> bool:
    return file.name.partition(".")[0].endswith("override")


def _blocks_in(file: Path) -> list[tuple[Head, SourceBlock]]:
    if not file.is_file() or file.stat().st_size > _MOST_BYTES:
        return []
    if file.suffix == ".json":
        return list(_json_blocks(file))
    root = _PARSER.parse(file.read_bytes()).root_node
    return [(_head(node), _HclBlock(file, node)) for node in _children(root) if node.type == "block"]


def _children(node: tree_sitter.Node) -> list[tree_sitter.Node]:
    children = []
    for part in node.named_children:
        if part.type == "body":
            children += part.named_children
    return children


def _text(node: tree_sitter.Node) -> str:
    return (node.text or b"").decode(errors="replace")


def _head(node: tree_sitter.Node) -> Head:
    return tuple(_text(part).strip('"') for part in node.named_children if part.type in ("identifier", "string_lit"))


def _tokens(node: tree_sitter.Node) -> str:
    """The node's tokens without its comments, joined by spaces."""
    tokens = []
    waiting = [node]
    while waiting:
        node = waiting.pop()
        if node.child_count and node.type != "string_lit":
            waiting += reversed(node.children)
        elif node.type != "comment":
            tokens.append(_text(node))
    return " ".join(tokens)


def _without_comments(expression: tree_sitter.Node) -> str:
    return re.sub(_STRING_OR_COMMENT, lambda match: match["string"] or " ", _text(expression), flags=re.DOTALL)


class _HclBlock:
    def __init__(self, file: Path, node: tree_sitter.Node) -> None:
        self.file = file
        self._node = node

    @cached_property
    def _settings(self) -> dict[str, tree_sitter.Node]:
        settings: dict[str, tree_sitter.Node] = {}
        for child in _children(self._node):
            head = _head(child)
            if head:
                # The last word of a head is the name, also in `dynamic "NAME"`.
                settings.setdefault(head[-1], child)
        return settings

    def line(self, setting: str = "") -> int:
        row, _ = self._settings.get(setting, self._node).start_point
        return row + 1

    def literal(self, attribute: str) -> str:
        if attribute not in self._settings:
            return ""
        value = self._settings[attribute].named_children[-1]
        return _text(value).strip('"')

    @cached_property
    def arguments(self) -> dict[str, str]:
        attributes = {name: node for name, node in self._settings.items() if node.type == "attribute"}
        return {name: _without_comments(node.named_children[-1]) for name, node in attributes.items()}

    @cached_property
    def text(self) -> str:
        return _tokens(self._node)


def _json_blocks(file: Path) -> Iterator[tuple[Head, SourceBlock]]:
    # JSON is YAML, and that reader keeps lines.
    from provisioner.errors import BadInput
    from provisioner.formats import yamlfile

    try:
        document = yamlfile.read(file)
    except BadInput:
        return
    for place in document.lines:
        head = tuple(step for step in place if isinstance(step, str))
        if isinstance(place[-1], str) and (head[0], len(head)) in _JSON_HEADS:
            yield head, _JsonBlock(file, document, place)


class _JsonBlock:
    def __init__(self, file: Path, document: Any, place: tuple[str | int, ...]) -> None:
        self.file = file
        self._document = document
        self._place = place
        self._body = document.data
        for step in place:
            if isinstance(self._body, dict):
                self._body = self._body.get(step)
            else:
                self._body = self._body[step]

    def line(self, setting: str = "") -> int:
        return int(self._document.line((*self._place, setting)))

    def literal(self, attribute: str) -> str:
        if not isinstance(self._body, dict):
            return ""
        return str(self._body.get(attribute, ""))

    @property
    def arguments(self) -> dict[str, str]:
        if not isinstance(self._body, dict):
            return {}
        return {name: json.dumps(value, default=str) for name, value in self._body.items()}

    @property
    def text(self) -> str:
        return repr(self._body).replace("'", '"')
