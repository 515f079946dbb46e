"""A resource's source text, for the few things that a plan leaves out."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from types import MappingProxyType
from typing import NamedTuple

from .names import QUOTED

_NOTHING: Mapping[str, str] = MappingProxyType({})


class Written(NamedTuple):
    """All of the text is without its comments."""

    block: str = ""
    # These have the expression of each of the block's arguments, and of each local of its module.
    arguments: Mapping[str, str] = _NOTHING
    locals: Mapping[str, str] = _NOTHING
    # This has the module calls that lead to the block.
    calls: str = ""
    # This has the variables of the block's module, and the locals and variables of the modules that call it.
    inputs: str = ""

    def locals_behind(self, text: str) -> str:
        """The expressions of the locals that the text uses, directly or through other locals."""
        found: dict[str, str] = {}
        waiting = [text]
        while waiting:
            for name in re.findall(r"\blocal\s*\.\s*([\w-]+)", waiting.pop()):
                if name in self.locals and name not in found:
                    found[name] = self.locals[name]
                    waiting.append(self.locals[name])
        return "\n".join(found.values())

    def dead_letter_block(self) -> str:
        """The block of topics that `dead_letter_topic` refers to, if it does so directly."""
        named = re.search(r"dead_letter_topic\s*=\s*google_pubsub_topic\s*\.\s*([\w-]+)", self.block)
        if named is None:
            return ""
        return f"google_pubsub_topic.{named[1]}"

    def entry_of(self, key: object) -> dict[str, str]:
        """The text values in one entry of the block's for_each, if that is a map which is written out in full."""
        for_each = self.arguments.get("for_each", "")
        if for_each.startswith("local."):
            for_each = self.locals.get(for_each.removeprefix("local."), "")
        return _entries(for_each).get(str(key), {})

    @property
    def indexes_by_count(self) -> bool:
        """Whether every index that uses `count.index` is only that. A plan does not show arithmetic."""
        return set(re.findall(r"\[ ([^\[\]]*count \. index[^\[\]]*) \]", self.block)) == {"count . index"}


# Given a plan's name and an address, this finds the source text of the resource.
SourceReader = Callable[[str, str], Written]


@lru_cache(maxsize=64)
def _entries(text: str) -> dict[str, dict[str, str]]:
    """Read a map such as `{ worker = { dead = "failed" } }`. An entry that computes anything is left out."""
    entries: dict[str, dict[str, str]] = {}
    if not re.match(r"\{(?!\s*for\s)", text):
        return entries
    for key, body in re.findall(rf"([\w-]+|{QUOTED})\s*[=:]\s*\{{([^{{}}]*)\}}", text):
        if not re.search(r"[.(?\[]", re.sub(QUOTED, "", body)):
            entries[key.strip('"')] = dict(re.findall(r'([\w-]+)\s*[=:]\s*"([^"\\]*)"', body))
    return entries
