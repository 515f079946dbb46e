"""What the caller says about a run of the rules."""

from collections.abc import Callable
from typing import NamedTuple


class Written(NamedTuple):
    """Source text, without its comments."""

    block: str = ""
    # The module calls that lead to the block, and the locals and variables of those modules.
    calls: str = ""
    values: str = ""


class RuleOptions(NamedTuple):
    # The patterns of --cdc. None given means that every subscription carries changes.
    cdc: tuple[str, ...] = ()
    confirmed: frozenset[str] = frozenset()
    # The members that IAM rules judge. None means all. Public access is always judged.
    members: frozenset[str] | None = None
    # The estate comes from a spec, so advice may name the commands that need one.
    for_spec: bool = False

    # These two need libraries, which this package cannot import because checkov loads it.
    # Why Google would refuse a schema, if it would, given its type, its old definition ("" if new) and its new one.
    revision_problem: Callable[[str, str, str], str | None] | None = None
    # What is written for a resource, given its plan and its address.
    read_source: Callable[[str, str], Written] | None = None


Options = RuleOptions
