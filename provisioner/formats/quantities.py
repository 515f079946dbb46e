"""Parses and prints numbers, rates and sizes as people write them. A parser raises ValueError with the fix."""

import re
from collections.abc import Mapping
from decimal import Decimal

KB, MB, GB = 10**3, 10**6, 10**9
KIB, MIB, GIB, TIB = 2**10, 2**20, 2**30, 2**40

_MULTIPLES = {"": 1, "k": KB, "m": MB}
_BYTES = {
    **dict.fromkeys(["", "b", "byte", "bytes"], 1),
    **dict.fromkeys(["k", "kb"], KB),
    **dict.fromkeys(["m", "mb"], MB),
    **dict.fromkeys(["g", "gb"], GB),
    "kib": KIB,
    "mib": MIB,
    "gib": GIB,
}
_QUANTITY = re.compile(r"([+-]?)([0-9.,](?:[0-9.,]|[_'\u2019\s](?=[0-9]))*)(e[+-]?[0-9]{1,2})?\s*([a-z]*)")
_PER_SECOND = re.compile(r"\s*(/\s*(s|sec|second)|per second)$")
_LONGEST = 64


def _number_pattern(mark: str, other: str) -> re.Pattern[str]:
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{other}_'\u2019\s][0-9]{{3}})+"
    return re.compile(rf"({grouped}|[0-9]+|(?=[{mark}][0-9]))(?:[{mark}]([0-9]*))?")


_NUMBERS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


def _parse(text: str, units: Mapping[str, int], kind: str, decimal_mark: str) -> Decimal:
    quantity = None
    if len(text) <= _LONGEST:
        quantity = _QUANTITY.fullmatch(text.lower())
    if not quantity or quantity[4] not in units:
        raise ValueError(f'"{text[:_LONGEST]}" is not {kind}')
    sign, digits, exponent, unit = quantity.groups("")
    number = _NUMBERS[decimal_mark].fullmatch(digits)
    if not number:
        raise ValueError(f'"{text}" is not a number here. Write it like 1500 or 1{decimal_mark}5')
    whole = "".join(filter(str.isdigit, number[1]))
    return Decimal(f"{sign}0{whole}.{number[2] or ''}{exponent}") * units[unit]


def parse_number(value: object) -> Decimal:
    """Parse `2.5`, `1,500` or `50k`. It is always finite; the caller sets the range."""
    return _parse(str(value).strip(), _MULTIPLES, "a number. Write it like 2.5, 1500 or 50k", ".")


def parse_rate(value: object, decimal_mark: str = ".") -> Decimal:
    """Parse a number, with or without `/s`."""
    text = _PER_SECOND.sub("", str(value).strip()[: _LONGEST * 2])
    return _parse(text, _MULTIPLES, "a rate per second. Write it like 200, 1500 or 50k", decimal_mark)


def parse_size(value: object, decimal_mark: str = ".") -> Decimal:
    """Return the bytes in `256`, `2 kB` (2,000) or `1.5 KiB` (1,536). An average size need not be whole."""
    return _parse(str(value).strip(), _BYTES, "a size. Write it like 256, 2 kB or 1.5 KiB", decimal_mark)


def format_number(value: Decimal | int, digits: int = 3) -> str:
    """Write a number with thousands separators, and as many decimals as it takes to show `digits` figures."""
    number = Decimal(value)
    places = digits - 1 - number.adjusted()
    if places <= 0 or not number:
        return f"{number:,.0f}"
    return f"{number:,.{places}f}".rstrip("0").rstrip(".")


def format_size(size: Decimal | int) -> str:
    """Write a size in the decimal units of Google's limits."""
    for unit, multiple in (("GB", GB), ("MB", MB), ("kB", KB)):
        if size >= multiple:
            return f"{format_number(Decimal(size) / multiple)} {unit}"
    return f"{format_number(size)} B"
