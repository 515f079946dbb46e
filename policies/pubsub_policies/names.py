"""How a name that the user typed finds a resource."""

import re
from fnmatch import fnmatchcase

from .model import Unknown
from .paths import short_id

# This matches a string in double quotes, such as an instance's key.
QUOTED = r'"(?:[^"\\]|\\.)*"'


def names_of(path: str | Unknown, address: str = "") -> set[str]:
    """The short id, the full path and the Terraform address."""
    names = {address}
    if isinstance(path, str):
        names |= {path, short_id(path)}
    return names - {""}


def without_keys(address: str) -> str:
    """The address of the block that an instance comes from."""
    if "[" not in address:
        return address
    return re.sub(rf"\[(?:{QUOTED}|\d+)\]", "", address)


def is_glob(pattern: str) -> bool:
    return "*" in pattern or "?" in pattern


def matches(pattern: str, names: set[str]) -> bool:
    """`*` and `?` are wildcards. A bracket may also be itself, because addresses hold them."""
    with_literal_brackets = pattern.replace("[", "[[]")
    return any(fnmatchcase(name, pattern) or fnmatchcase(name, with_literal_brackets) for name in names)
