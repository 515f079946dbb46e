"""Reads where each block of some Terraform files is."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import tree_sitter
import tree_sitter_hcl

_MOST_BYTES = 20_000_000
_JSON_HEADS = (("resource", 3), ("module", 2), ("variable", 2), ("locals", 1))
_PARSER = tree_sitter.Parser(tree_sitter.Language(tree_sitter_hcl.language()))

# Such as ("resource", TYPE, NAME) or ("module", NAME).
Head = tuple[str, ...]


class SourceBlock(Protocol):
    file: Path

    def line(self, setting: str = "") -> int:
        """Of an attribute or inner block, or else of the block itself."""

    def literal(self, attribute: str) -> str:
        """Its value, where that is plain text."""

    @property
    def text(self) -> str:
        """Without comments."""


def read_blocks(files: list[Path]) -> dict[Head, SourceBlock]:
    """A file that cannot be read is left out: the finding then only lacks its line."""
    blocks: dict[Head, SourceBlock] = {}
    # An override file only amends a block that is elsewhere.
    for file in sorted(files, key=lambda file: file.name.partition(".")[0].endswith("override")):
        try:
            if file.is_file() and file.stat().st_size <= _MOST_BYTES:
                for head, block in _json_blocks(file) if file.suffix == ".json" else _hcl_blocks(file):
                    # A module has any number of these.
                    blocks.setdefault((*head, str(len(blocks))) if head == ("locals",) else head, block)
        except OSError:
            continue
    return blocks


def _hcl_blocks(file: Path) -> Iterator[tuple[Head, SourceBlock]]:
    for node in _children(_PARSER.parse(file.read_bytes()).root_node):
        if node.type == "block":
            yield _head(node), _HclBlock(file, node)


def _children(node: tree_sitter.Node) -> list[tree_sitter.Node]:
    return [child for body in node.named_children if body.type == "body" for child in body.named_children]


def _text(node: tree_sitter.Node) -> str:
    return (node.text or b"").decode(errors="replace")


def _head(node: tree_sitter.Node) -> Head:
    return tuple(_text(part).strip('"') for part in node.named_children if part.type in ("identifier", "string_lit"))


class _HclBlock:
    def __init__(self, file: Path, node: tree_sitter.Node) -> None:
        self.file, self._node = file, node

    @cached_property
    def _settings(self) -> dict[str, tree_sitter.Node]:
        """The last word of a head is the name, also in `dynamic "NAME"`."""
        return {head[-1]: child for child in reversed(_children(self._node)) if (head := _head(child))}

    def line(self, setting: str = "") -> int:
        row, _ = self._settings.get(setting, self._node).start_point
        return row + 1

    def literal(self, attribute: str) -> str:
        return _text(self._settings[attribute].named_children[-1]).strip('"') if attribute in self._settings else ""

    @cached_property
    def text(self) -> str:
        words, waiting = [], [self._node]
        while waiting:
            node = waiting.pop()
            if node.child_count and node.type != "string_lit":
                waiting += reversed(node.children)
            elif node.type != "comment":
                words.append(_text(node))
        return " ".join(words)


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
        self.file, self._document, self._place = file, document, place
        self._body = document.data
        for step in place:
            self._body = self._body.get(step) if isinstance(self._body, dict) else self._body[step]

    def line(self, setting: str = "") -> int:
        return int(self._document.line((*self._place, setting)))

    def literal(self, attribute: str) -> str:
        return str(self._body.get(attribute, "")) if isinstance(self._body, dict) else ""

    @property
    def text(self) -> str:
        return repr(self._body).replace("'", '"')
