"""Every name that a finding can carry, with its group, its reason, its fix and whether a waiver can cover it."""

import re
from typing import NamedTuple

from ..rule import CatalogueEntry, Group
from ..rules import RULES
from . import backlog, fit, gate, lifecycle, live, source


class Retired(NamedTuple):
    name: str
    checkov_id: str
    # This sentence says what took its place.
    instead: str


# Users' waivers and pipelines hold names and checkov ids, so one that is withdrawn moves here and is never reused.
RETIRED: tuple[Retired, ...] = ()

_LISTED: dict[Group, tuple[CatalogueEntry, ...]] = {
    "live": (*live.ENTRIES, *source.ENTRIES),
    "backlog": backlog.ENTRIES,
    "fit": fit.ENTRIES,
    "lifecycle": lifecycle.ENTRIES,
    "gate": gate.ENTRIES,
}
for _group, _entries in _LISTED.items():
    for _entry in _entries:
        _entry.group = _group
ENTRIES = (*RULES, *(entry for entries in _LISTED.values() for entry in entries))
CATALOGUE: dict[str, CatalogueEntry] = {entry.name: entry for entry in ENTRIES}


def is_checkovs_own(rule: str) -> bool:
    """Say whether `--checkov` reports under this name: an id of checkov's form, or `checkov:` and a company's id."""
    return bool(re.fullmatch(r"CKV2?_(?!CDC_)\w+|checkov:\S+", rule))


def is_waivable(rule: str) -> bool:
    if rule in CATALOGUE:
        return CATALOGUE[rule].waivable
    return is_checkovs_own(rule)
