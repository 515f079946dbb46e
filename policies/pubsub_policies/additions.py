"""Writes the Terraform that findings offer, so that all of it can be pasted together.

A rule describes what one instance lacks. Only a view of all the findings shows which names are free, which instances of
a block need the same thing, and which blocks several findings share.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Mapping
from typing import NamedTuple

from . import hcl
from .findings import Finding
from .model import Estate, Resource
from .names import without_keys

# In an argument, these stand for the faulty resource and for the data source. No quoted text can hold them.
SUBJECT = "\0subject"
LOOKUP = "\0lookup"


class DataLookup(NamedTuple):
    """A data source that an addition refers to."""

    type: str
    arguments: Mapping[str, str]


class Addition(NamedTuple):
    """A resource block that puts right the fault of one instance."""

    type: str
    name: str
    arguments: Mapping[str, str]
    # Two additions with the same effect, such as the same grant, would undo each other when one is deleted.
    effect: Hashable
    inner_blocks: tuple[str, ...] = ()
    lookup: DataLookup | None = None
    # The arguments only make sense for an instance of which this expression is true.
    condition: str = ""
    # It goes in the root module if it needs nothing from the module of the faulty resource.
    in_root: bool = False


class Offer(NamedTuple):
    finding: Finding
    subject: Resource
    addition: Addition


def write_additions(offers: list[Offer], estate: Estate) -> None:
    """Set each finding's Terraform. Each is whole, so a block that several findings need is in all of them."""
    first_by_effect: dict[Hashable, Offer] = {}
    for offer in offers:
        first_by_effect.setdefault(_effect(offer), offer)
    groups: dict[Hashable, list[Offer]] = defaultdict(list)
    for offer in first_by_effect.values():
        groups[_shape(offer)].append(offer)

    writer = _BlockWriter(estate)
    for group in groups.values():
        terraform = writer.write(group)
        for offer in group:
            offer.finding.hcl = terraform
            offer.finding.hcl_module = _home(offer)

    for offer in offers:
        first = first_by_effect[_effect(offer)].finding
        offer.finding.hcl = first.hcl
        offer.finding.hcl_module = first.hcl_module
        if first.hcl_module or hcl.module(offer.subject.address):
            offer.finding.fix += paste_into(first.hcl_module)


def paste_into(module: str) -> str:
    """The sentence that ends a fix, if it could be unclear where its Terraform goes."""
    if not module:
        return " Add the Terraform to the root module."
    return f" Add the Terraform to the code of {module}."


def _effect(offer: Offer) -> Hashable:
    return offer.subject.source, offer.addition.effect


def _home(offer: Offer) -> str:
    """The module call whose code takes the addition. It is empty for the root module."""
    if offer.addition.in_root:
        return ""
    return without_keys(hcl.module(offer.subject.address)).removesuffix(".")


def _uses_subject(addition: Addition) -> bool:
    return any(SUBJECT in value for value in addition.arguments.values())


def _shape(offer: Offer) -> Hashable:
    """Offers of one shape can be met by one block."""
    addition = offer.addition
    subject_block = ""
    if _uses_subject(addition):
        subject_block = hcl.local_block(offer.subject.address)
    place = offer.subject.source, _home(offer), subject_block
    return place, addition.type, tuple(addition.arguments.items()), repr(addition.lookup)


class _BlockWriter:
    def __init__(self, estate: Estate) -> None:
        self._taken = set(estate.blocks)
        self._clashes: dict[tuple[str, str], int] = defaultdict(int)
        self._lookups: dict[Hashable, tuple[str, str]] = {}
        self._instances: dict[tuple[str, str], set[str]] = defaultdict(set)
        resources: list[Resource] = [*estate.subscriptions, *estate.grants, *estate.neighbours]
        for resource in resources:
            self._instances[resource.source, without_keys(resource.address)].add(resource.address)

    def write(self, group: list[Offer]) -> str:
        first = group[0]
        addition = first.addition
        blocks = []
        lookup_address = ""
        if addition.lookup:
            lookup_address, lookup_block = self._lookup(first, addition.lookup)
            blocks.append(lookup_block)

        arguments, subject = self._repetition(group)
        for name, value in addition.arguments.items():
            arguments[name] = value.replace(SUBJECT, subject).replace(LOOKUP, lookup_address)
        name = self._free_name(first, addition.type, addition.name)
        blocks.append(hcl.block(f'resource "{addition.type}" "{name}"', arguments, addition.inner_blocks))
        return "\n\n".join(blocks)

    def _repetition(self, group: list[Offer]) -> tuple[dict[str, str], str]:
        """The count or for_each that gives a block for each faulty instance, and the expression for that instance."""
        first = group[0]
        address = first.subject.address
        if not _uses_subject(first.addition):
            return {}, ""
        block = hcl.local_block(address)
        # A module's code also serves its other callers, whose instances may be unlike this one.
        condition = ""
        if hcl.module(address):
            condition = first.addition.condition

        if not hcl.key_of(address):
            if condition:
                return {"count": f"{condition.replace(SUBJECT, block)} ? 1 : 0"}, block
            return {}, block

        tests = []
        faulty = {offer.subject.address for offer in group}
        if faulty != self._instances[first.subject.source, without_keys(address)]:
            keys = sorted(set(map(hcl.key_of, faulty)))
            tests.append(f"contains([{', '.join(keys)}], key)")
        if condition:
            tests.append(condition.replace(SUBJECT, "item"))
        if tests:
            return {"for_each": f"{{ for key, item in {block} : key => item if {' && '.join(tests)} }}"}, "each.value"
        if hcl.key_of(address).isdigit():
            return {"for_each": f"{{ for key, item in {block} : key => item }}"}, "each.value"
        return {"for_each": block}, "each.value"

    def _lookup(self, offer: Offer, lookup: DataLookup) -> tuple[str, str]:
        """The address and the text of a data source, which a module needs only once."""
        key = offer.subject.source, _home(offer), repr(lookup)
        if key not in self._lookups:
            name = self._free_name(offer, f"data.{lookup.type}", "stream")
            text = hcl.block(f'data "{lookup.type}" "{name}"', lookup.arguments)
            self._lookups[key] = f"data.{lookup.type}.{name}", text
        return self._lookups[key]

    def _free_name(self, offer: Offer, type_: str, wanted: str) -> str:
        wanted = "_".join(re.findall(r"[A-Z]?[a-z0-9]+|[A-Z]+", wanted)).lower()
        if not wanted[:1].isalpha():
            wanted = f"_{wanted}"
        prefix = f"{_home(offer)}.{type_}".removeprefix(".")
        source = offer.subject.source
        name = wanted
        while (source, f"{prefix}.{name}") in self._taken:
            self._clashes[prefix, wanted] += 1
            name = f"{wanted}_{self._clashes[prefix, wanted] + 1}"
        self._taken.add((source, f"{prefix}.{name}"))
        return name
