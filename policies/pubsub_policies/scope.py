"""Decides which subscriptions carry database changes, as --cdc says. The CDC rules judge only those."""

import re
from collections.abc import Iterable, Iterator, Sequence

from .catalogue import CATALOGUE
from .findings import Finding
from .model import Estate, Grant, Subscription, Topic, Unknown, possible_values
from .names import matches, names_of

NONE = "none"
# A resource is in scope or out of it. Otherwise the answer is the resource whose name or labels leave that open.
InScope = bool | Topic | Subscription | Grant
# A match is None where it depends on something that is not known yet.
Match = bool | None


def check_patterns(patterns: Sequence[str]) -> None:
    """Raise ValueError, with the fix, for a pattern that can never match."""
    if NONE in patterns and len(set(patterns)) > 1:
        raise ValueError("none means that nothing carries changes, so it cannot go with another pattern")
    for pattern in patterns:
        if pattern.startswith("label:"):
            key, equals, _ = pattern.removeprefix("label:").partition("=")
            if not key or not equals:
                raise ValueError(f"{pattern} is not a label. Write it as label:KEY=VALUE")
        elif re.search(r'^[^"]*[=,]', pattern):
            # No name holds these characters, though an address may hold them inside a quoted key.
            raise ValueError(
                f"{pattern} can match no name. Write a label as label:KEY=VALUE, and one pattern to a --cdc"
            )
        elif pattern.strip() in ("", "topic:"):
            raise ValueError("a pattern is empty. Give a name, a glob, topic:GLOB, label:KEY=VALUE or none")


def scope_hint(findings: Iterable[Finding], patterns: Sequence[str]) -> list[str]:
    """A closing line for a report in which CDC rules fail, and nobody said what carries changes."""
    failed = {finding.rule for finding in findings if finding.status == "fail"}
    if patterns or not any(rule in CATALOGUE and CATALOGUE[rule].group == "cdc" for rule in failed):
        return []
    return [
        "Every subscription was held to the rules for database changes. If only some carry them, name those with "
        "--cdc GLOB or --cdc label:KEY=VALUE. If none does, pass --cdc none."
    ]


class Scope:
    def __init__(self, patterns: Sequence[str], estate: Estate) -> None:
        self._everything = not patterns
        self._patterns = [pattern for pattern in patterns if pattern != NONE]
        self._estate = estate
        self._by_path: dict[str, InScope] = {}

    def of(self, subject: Subscription | Grant) -> InScope:
        if not self._patterns:
            return self._everything
        if isinstance(subject, Subscription):
            return self._of_resource(subject)
        if subject.level == "project":
            return self._of_project(subject.path)
        paths = possible_values(subject.path)
        if not paths:
            return subject
        return _widest(self._of_granted_path(path, subject) for path in paths)

    def unused(self) -> Iterator[Finding]:
        """A stack may well have nothing in scope, so only a pattern that nearly matches stops the run."""
        if not self._estate.subscriptions:
            return
        message = "--cdc matches nothing"
        for pattern in self._patterns:
            if self._match_anything(pattern) is not False:
                continue
            meant = self._nearly(pattern)
            if meant:
                yield Finding("unused-option", "unknown", pattern, message, f"Did you mean {meant}?")
            else:
                yield Finding("unused-option", "warn", pattern, message, CATALOGUE["unused-option"].fix)

    def _nearly(self, pattern: str) -> str | None:
        for spelling in (pattern.strip(" '\""), pattern.lower(), pattern.replace("_", "-"), pattern.replace("-", "_")):
            if self._match_anything(spelling):
                return spelling
        return None

    def _match_anything(self, pattern: str) -> Match:
        return _best([self._match(pattern, resource) for resource in self._estate.by_path.values()])

    def _of_granted_path(self, path: str, grant: Grant) -> InScope:
        """A topic is also in scope if one of its subscriptions is."""
        if path not in self._by_path:
            answers = [self._of_resource(reader) for reader in self._estate.readers.get(path, ())]
            if path in self._estate.by_path:
                answers.append(self._of_resource(self._estate.by_path[path]))
            else:
                answers.append(self._of_outside_path(path, grant))
            self._by_path[path] = _widest(answers)
        return self._by_path[path]

    def _of_project(self, path: str | Unknown) -> InScope:
        """A grant on a project is in scope if one of the project's topics or subscriptions is."""
        if str(path) not in self._by_path:
            resources: list[Topic | Subscription] = []
            for level in ("topic", "subscription"):
                resources += self._estate.by_project.get((level, path), ())
            self._by_path[str(path)] = any(self._of_resource(resource) is True for resource in resources)
        return self._by_path[str(path)]

    def _of_resource(self, resource: Topic | Subscription) -> InScope:
        match = _best([self._match(pattern, resource) for pattern in self._patterns])
        if match is None:
            return resource
        return match

    def _of_outside_path(self, path: str, grant: Grant) -> InScope:
        """A resource outside the estate shows its path, but not its labels."""
        if any(_matches_path(pattern, path) for pattern in self._patterns):
            return True
        if any(pattern.startswith("label:") for pattern in self._patterns):
            return grant
        return False

    def _match(self, pattern: str, resource: Topic | Subscription) -> Match:
        """A subscription also matches through its topic."""
        if isinstance(resource, Topic):
            return _match_itself(pattern, resource)
        found = [_match_itself(pattern, resource)]
        topic_paths = possible_values(resource.topic)
        if not topic_paths:
            found.append(None)
        for path in topic_paths:
            if path in self._estate.by_path:
                found.append(_match_itself(pattern, self._estate.by_path[path]))
            else:
                found.append(_matches_path(pattern, path))
        return _best(found)


def _matches_path(pattern: str, path: str, address: str = "") -> bool:
    return matches(pattern.removeprefix("topic:"), names_of(path, address))


def _match_itself(pattern: str, resource: Topic | Subscription) -> Match:
    if pattern.startswith("label:"):
        return _match_label(pattern, resource)
    is_for_topics = pattern.startswith("topic:") or "/topics/" in pattern
    if is_for_topics and not isinstance(resource, Topic):
        return False
    if _matches_path(pattern, resource.path, resource.address):
        return True
    is_address = pattern.startswith(("module.", "google_pubsub_"))
    if is_address or resource.path.startswith("projects/"):
        return False
    return None


def _match_label(pattern: str, resource: Topic | Subscription) -> Match:
    key, _, wanted = pattern.removeprefix("label:").partition("=")
    if isinstance(resource.labels, Unknown):
        return None
    value = resource.labels.get(key)
    if isinstance(value, Unknown):
        return None
    return value == wanted


def _best(found: list[Match]) -> Match:
    if True in found:
        return True
    if None in found:
        return None
    return False


def _widest(answers: Iterable[InScope]) -> InScope:
    widest: InScope = False
    for answer in answers:
        if answer is True:
            return True
        if widest is False:
            widest = answer
    return widest
