"""Pub/Sub's subscription filter language. The spec checks filters with it, and the sandbox runs them."""

import re
from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple, NoReturn

MAX_BYTES = 256

Matcher = Callable[[Mapping[str, str]], bool]

_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_KEY = rf"[A-Za-z0-9_-]+|{_STRING}"
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|U(000[0-9a-fA-F]{5})|x([0-9a-fA-F]{2})|([0-3][0-7]{2})|(.))")
_NAMED_ESCAPES = dict(zip("abfnrtv\\\"'", "\a\b\f\n\r\t\v\\\"'", strict=True))
_FORMS = 'attributes:KEY, attributes.KEY = "x", attributes.KEY != "x" or hasPrefix(attributes.KEY, "x")'


class Comparison(NamedTuple):
    key: str
    operator: Literal[":", "=", "!=", "hasPrefix"]
    value: str = ""

    def holds(self, attributes: Mapping[str, str]) -> bool:
        if self.key not in attributes:
            return self.operator == "!="
        if self.operator in ("=", "!="):
            return (attributes[self.key] == self.value) == (self.operator == "=")
        return attributes[self.key].startswith(self.value)


def parse(text: str) -> Matcher:
    """The test that a filter makes of a message's attributes. Raises ValueError with the place and the fix."""
    return _parse(text)[0]


def comparisons(text: str) -> list[Comparison]:
    return _parse(text)[1]


def _parse(text: str) -> tuple[Matcher, list[Comparison]]:
    size = len(text.encode())
    if size > MAX_BYTES:
        raise ValueError(f"it is {size} bytes; Pub/Sub accepts {MAX_BYTES}. Shorten it")
    if not text:
        return (lambda _: True), []
    parser = _FilterParser(text)
    matcher = parser.expression()
    parser.need(r"\Z", "AND or OR (in upper case), or the end")
    return matcher, parser.comparisons


def _unescape(match: re.Match[str]) -> str:
    *hexadecimal, octal, named = match.groups()
    if octal:
        return chr(int(octal, 8))
    if named is None:
        return chr(int(next(filter(None, hexadecimal)), 16))
    if named not in _NAMED_ESCAPES:
        raise ValueError(f"\\{named} is not an escape. Write \\\\ for a backslash")
    return _NAMED_ESCAPES[named]


def _unquote(token: str) -> str:
    if token[0] not in "\"'":
        return token
    return _ESCAPE.sub(_unescape, token[1:-1])


class _FilterParser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.at = 0
        self.comparisons: list[Comparison] = []

    def take(self, pattern: str) -> str | None:
        match = re.compile(rf"\s*({pattern})", re.ASCII).match(self.text, self.at)
        if match is None:
            return None
        self.at = match.end()
        return match[1]

    def need(self, pattern: str, expected: str) -> str:
        token = self.take(pattern)
        if token is None:
            self.fail(expected)
        return token

    def fail(self, expected: str) -> NoReturn:
        rest = self.text[self.at :].lstrip(" \t\n\r\v\f")
        if rest[:1].isspace():
            expected = f"a plain space in place of U+{ord(rest[0]):04X}"
        if not rest:
            raise ValueError(f"at the end, expected {expected}")
        raise ValueError(f"at character {len(self.text) - len(rest) + 1} ({rest[:20]}), expected {expected}")

    def expression(self) -> Matcher:
        terms = [self.term()]
        operators = set()
        while operator := self.take(r"(?:AND|OR)\b"):
            operators.add(operator)
            terms.append(self.term())
        if len(operators) > 1:
            raise ValueError("it mixes AND with OR. Add brackets, as in a AND (b OR c)")
        if "OR" in operators:
            return lambda attributes: any(term(attributes) for term in terms)
        return lambda attributes: all(term(attributes) for term in terms)

    def term(self) -> Matcher:
        negated = self.take(r"NOT\b|-") is not None
        if self.take(r"\("):
            inner = self.expression()
            self.need(r"\)", "a closing bracket")
        else:
            self.comparisons.append(self.comparison())
            inner = self.comparisons[-1].holds
        if negated:
            return lambda attributes: not inner(attributes)
        return inner

    def comparison(self) -> Comparison:
        if self.take(r"attributes\s*:"):
            return Comparison(self.key(), ":")
        if self.take(r"hasPrefix\s*\(\s*attributes\."):
            key = self.key()
            self.need(",", "a comma")
            prefix = self.string()
            self.need(r"\)", "a closing bracket")
            return Comparison(key, "hasPrefix", prefix)
        self.need(r"attributes\.", f"{_FORMS}. A filter sees attributes only")
        key = self.key()
        operator = self.need("!?=", "= or !=. Quote a key that has other than letters, digits, - and _")
        if operator == "=":
            return Comparison(key, "=", self.string())
        return Comparison(key, "!=", self.string())

    def key(self) -> str:
        return _unquote(self.need(_KEY, "an attribute's key"))

    def string(self) -> str:
        return _unquote(self.need(_STRING, 'a value in quotes, such as "eu"'))
