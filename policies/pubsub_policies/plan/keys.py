"""Which instance `topic[each.key]` means. A plan names the block and what the key is made of, but not the key."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property
from typing import NamedTuple

from .changes import InstanceKey, Step

_MOST_WORDS = 24


class Hint(NamedTuple):
    """A value that the key may be made of, and what it is in every instance of the referring block."""

    value: Step
    siblings: frozenset[Step] = frozenset()
    # The referring instance's own key, where the expression uses a value that the plan does not show.
    loose: bool = False


def _phrases(text: str) -> Iterator[str]:
    """Every run of whole words."""
    words = list(re.finditer(r"[^\W_]+", text))[:_MOST_WORDS]
    for index, first in enumerate(words):
        for last in words[index:]:
            yield text[first.start() : last.end()]


class Keys:
    """The keys of one block or module call."""

    def __init__(self, keys: Collection[InstanceKey]) -> None:
        self._keys = frozenset(keys)
        self._fits: dict[tuple[frozenset[Step], str, str], bool] = {}

    @cached_property
    def _holding(self) -> dict[str, set[str]]:
        index = defaultdict(set)
        for key in self._keys:
            if isinstance(key, str):
                for phrase in (key, *_phrases(key)):
                    index[phrase].add(key)
        return index

    def meant(self, hints: tuple[Hint, ...]) -> Collection[InstanceKey] | None:
        """The keys that fit the hints, or None where it could be any."""
        found = {key for hint in hints if not hint.loose for key in self._built_from(hint)}
        if found:
            return found
        # Flattened maps are keyed like "billing/viewer": take the one key that such a key spells out.
        named = {word for hint in hints if hint.loose for word in _phrases(str(hint.value)) if word in self._keys}
        longest = [word for word in named if not any(word != other and word in other for other in named)]
        return longest if len(longest) == 1 else None

    def _built_from(self, hint: Hint) -> Iterator[InstanceKey]:
        """The value itself or with fixed text around it, if the same text gives a key for every sibling."""
        if hint.value in self._keys and len(hint.siblings) in (0, len(self._keys)):
            yield hint.value
        elif isinstance(hint.value, str) and hint.siblings:
            for key in self._holding.get(hint.value, ()):
                before, _, after = key.partition(hint.value)
                if (hint.siblings, before, after) not in self._fits:
                    fits = all(f"{before}{sibling}{after}" in self._keys for sibling in hint.siblings)
                    self._fits[hint.siblings, before, after] = fits
                if self._fits[hint.siblings, before, after]:
                    yield key
