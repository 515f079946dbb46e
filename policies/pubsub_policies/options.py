"""What the caller says about a run of the rules."""

from collections.abc import Callable
from typing import NamedTuple

from .written import SourceReader


class RuleOptions(NamedTuple):
    # These are the patterns of --cdc. With none, every subscription carries changes.
    cdc: tuple[str, ...] = ()
    confirmed: frozenset[str] = frozenset()
    # The IAM rules judge these members, or all if this is None. Public access is always judged.
    members: frozenset[str] | None = None
    # The estate comes from a spec, so advice may name the commands that need one.
    for_spec: bool = False

    # These two need libraries, which this package cannot import because checkov loads it.
    # Given a schema's type, old definition ("" if new) and new one, this says why Google would refuse it.
    revision_problem: Callable[[str, str, str], str | None] | None = None
    read_source: SourceReader | None = None
