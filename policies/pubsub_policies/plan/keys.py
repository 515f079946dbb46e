"""Works out which instance `topic[each.key]` means. A plan names the block and what the key is made of, not the key."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property
from typing import NamedTuple

from .changes import InstanceKey, Step

_MOST_WORDS = 24


class KeyHint(NamedTuple):
    """A value that the key may be made of."""

    value: Step
    # The same expression has these values across all the instances of the referring block.
    siblings: frozenset[Step] = frozenset()
    # The expression uses a value that the plan does not show, so `value` is only the referring instance's own key.
    loose: bool = False


class KeyMatcher:
    """Picks among the instance keys of one block or module call."""

    def __init__(self, keys: Collection[InstanceKey]) -> None:
        self._keys = frozenset(keys)
        self._fitting_templates: dict[tuple[frozenset[Step], str, str], bool] = {}

    def match(self, hints: tuple[KeyHint, ...]) -> Collection[InstanceKey] | None:
        """The keys that fit the hints, or None if it could be any of them."""
        found: set[InstanceKey] = set()
        for hint in hints:
            if not hint.loose:
                found.update(self._built_from(hint))
        if found:
            return found
        return self._spelled_out(hints)

    def _built_from(self, hint: KeyHint) -> Iterator[InstanceKey]:
        """The key may be the value itself, or the value with fixed text around it."""
        if hint.value in self._keys and len(hint.siblings) in (0, len(self._keys)):
            yield hint.value
            return
        if not isinstance(hint.value, str) or not hint.siblings:
            return
        for key in self._keys_by_phrase.get(hint.value, ()):
            prefix, _, suffix = key.partition(hint.value)
            if self._fits_all(hint.siblings, prefix, suffix):
                yield key

    def _fits_all(self, siblings: frozenset[Step], prefix: str, suffix: str) -> bool:
        """Whether the same text around each sibling's value gives a key."""
        template = siblings, prefix, suffix
        if template not in self._fitting_templates:
            fits = all(f"{prefix}{sibling}{suffix}" in self._keys for sibling in siblings)
            self._fitting_templates[template] = fits
        return self._fitting_templates[template]

    def _spelled_out(self, hints: tuple[KeyHint, ...]) -> list[str] | None:
        """A flattened map has keys such as "billing/viewer", which spell out the key "billing"."""
        named: set[str] = set()
        for hint in hints:
            if hint.loose:
                named.update(phrase for phrase in _phrases(str(hint.value)) if phrase in self._keys)
        if not named:
            return None
        longest = max(named, key=len)
        if all(phrase in longest for phrase in named):
            return [longest]
        return None

    @cached_property
    def _keys_by_phrase(self) -> dict[str, set[str]]:
        index = defaultdict(set)
        for key in self._keys:
            if isinstance(key, str):
                for phrase in (key, *_phrases(key)):
                    index[phrase].add(key)
        return index


def _phrases(text: str) -> Iterator[str]:
    """Every run of whole words in the text."""
    words = list(re.finditer(r"[^\W_]+", text))[:_MOST_WORDS]
    for index, first in enumerate(words):
        for last in words[index:]:
            yield text[first.start() : last.end()]
