"""Durations and counts as people type and read them."""

import re
from collections.abc import Sequence

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR

_SECONDS = {
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], MINUTE),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], HOUR),
    **dict.fromkeys(["d", "day", "days"], DAY),
    **dict.fromkeys(["w", "week", "weeks"], 7 * DAY),
}
_PART = r"([0-9]{1,12}(?:\.[0-9]{1,9})?)\s*([a-z]+)\s*"
_LONGEST = 64


class SensitiveNumber(int):
    """A number that Terraform marks sensitive: judged, and never shown."""


def parse_duration(value: object) -> int:
    """Return the whole seconds in `90s`, `1 day` or `1h30m`. Other text raises a ValueError that gives the fix."""
    from decimal import Decimal

    text = str(value).strip().lower()
    if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", text):
        raise ValueError(f"{text} has no unit. Add one, such as {text}s, {text}m, {text}h or {text}d")
    parts = re.findall(_PART, text[:_LONGEST])
    if not parts or len(text) > _LONGEST or re.sub(_PART, "", text) or any(unit not in _SECONDS for _, unit in parts):
        raise ValueError(f'"{str(value)[:_LONGEST]}" is not a duration. Write it like 60s, 10m, 24h or 7d')
    seconds = sum(Decimal(number) * _SECONDS[unit] for number, unit in parts)
    if seconds != int(seconds):
        raise ValueError(f"{text} is not a whole number of seconds. Round it")
    return int(seconds)


def format_duration(seconds: int) -> str:
    """The shortest exact form that `parse_duration` reads back. Short times stay in seconds, as Google gives them."""
    if isinstance(seconds, SensitiveNumber):
        return "(sensitive)"
    for unit, size in (("d", DAY), ("h", HOUR), ("m", MINUTE)):
        if seconds > 10 * MINUTE and seconds % size == 0:
            return f"{seconds // size}{unit}"
    return f"{seconds}s"


def format_count(number: int, noun: str) -> str:
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {noun}s"


def format_list(items: Sequence[str], most: int = 3) -> str:
    shown = ", ".join(items[:most])
    if len(items) <= most:
        return shown
    return f"{shown} and {len(items) - most:,} more"
