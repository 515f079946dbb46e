"""What a rule is made of."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeVar

from .additions import Addition
from .context import Context
from .findings import Status

S = TypeVar("S")
Group = Literal["safety", "cdc", "loss", "live", "backlog", "fit", "lifecycle", "gate"]


class Verdict(NamedTuple):
    status: Status
    message: str
    # A fix here takes the place of the rule's own.
    fix: str = ""
    hcl: str = ""
    # These are only needed where the rule and its subject do not already say.
    member: str = ""
    role: str = ""
    setting: str = ""
    # If a fault has degrees, this grows as it gets worse. A value that is not known yet has 0.
    extent: float = 0
    # The fix adds this resource. `hcl` is for blocks that need no name, such as `moved`.
    addition: Addition | None = None


# A check returns None if its rule does not apply to the subject.
Said = Verdict | Iterator[Verdict] | None


@dataclass(eq=False, repr=False)
class CatalogueEntry:
    """A name that a finding can carry."""

    name: str
    summary: str
    reason: str
    fix: str
    waivable: bool = field(default=True, kw_only=True)
    # Most estates get some warnings in many places. A report lists those places under one entry, with this message.
    listed_together: str = field(default="", kw_only=True)
    # The catalogue sets it from the file that lists the entry. A rule names its own.
    group: Group = field(default="safety", kw_only=True)


@dataclass(kw_only=True, eq=False, repr=False)
class Rule(CatalogueEntry):
    """An entry that judges the model."""

    checkov_id: str
    subjects: Callable[[Context], Iterable[Any]]
    check: Callable[[Any, Context], Said]
    # This glob limits the Terraform types that checkov shows the check, since it spends time on each resource.
    on: str = "google_*"
    # The rule judges this attribute, so a finding points at its line.
    setting: str = ""
    # These replace `fix` for a spec and for a live project. In the second, `{path}` stands for the resource.
    spec_fix: str = ""
    live_fix: str = ""
    plan_only: bool = False
    warns_outside_cdc: bool = False
    # Its fix changes a grant in a way that makes Terraform delete it and create another.
    fix_replaces_grant: bool = False


def rule(
    name: str, checkov_id: str, over: Callable[[Context], Iterable[S]], fix: str, group: Group = "safety", **more: Any
) -> Callable[[Callable[[S, Context], Said]], Rule]:
    """The function judges one of the subjects that `over` gives. `more` sets the other fields of a Rule.

    Its docstring's first paragraph says when the rule fails, and the second why that matters.
    """

    def build(check: Callable[[S, Context], Said]) -> Rule:
        paragraphs = (check.__doc__ or "").partition("\n\n")
        summary, _, reason = (" ".join(paragraph.split()) for paragraph in paragraphs)
        more.update(checkov_id=checkov_id, subjects=over, check=check, group=group, waivable=group != "loss")
        return Rule(name, summary, reason, fix, **more)

    return build


def not_known(what: str) -> Verdict:
    fix = "Give it a value that is known when planning, apply what it depends on first, or add a waiver."
    return Verdict("unknown", f"{what} is not known until the apply", fix)


def undecided(what: str, unread: list[str]) -> Verdict:
    """The verdict on a question about grants, where the live policies that would answer it could not be read."""
    places = " and ".join(dict.fromkeys(unread))
    fix = "Run it as someone with roles/iam.securityReviewer on the project."
    return Verdict("unknown", f"could not tell {what}: the policy of {places} could not be read", fix)
