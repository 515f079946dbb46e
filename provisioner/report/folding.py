"""Shows a finding that repeats across instances once, with its count."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from provisioner.report.common import joined, notable, position, said
from pubsub_policies.catalogue import CATALOGUE
from pubsub_policies.findings import Finding
from pubsub_policies.names import without_keys
from pubsub_policies.paths import project_id_of, project_of, short_id
from pubsub_policies.units import format_count, format_list

# Past this many wordings of what one rule says of one block, member and role, the rest are counted together.
_MOST_WORDINGS = 5
# Findings without a block in common each keep their own fix, until there are more than this.
_MOST_APART = 3
_MOST_NAMED = 3
# A loss is accepted by name, so more of those are named.
_MOST_LOSSES_NAMED = 20
_MOST_PLACES = 20
_MOST_BLOCKS = 20


class Fold(NamedTuple):
    """Findings that a report shows as one entry."""

    findings: list[Finding]
    # An entry for a whole rule lists its places, each of which is a fold of one block's findings.
    places: tuple["Fold", ...] = ()
    # Where a report covers several projects, a short id alone would not say which resource is meant.
    with_project: bool = False

    @property
    def first(self) -> Finding:
        return self.findings[0]

    @property
    def subject(self) -> str:
        listed = format_list(self._names(), self._most_named())
        if len(self.findings) == 1:
            return listed
        return f"{listed} ({len(self.findings):,} in all)"

    def _names(self) -> list[str]:
        return list(dict.fromkeys(map(self._name, self.findings)))

    def _name(self, finding: Finding) -> str:
        path = finding.resource
        if self.with_project and project_of(path) not in (None, path):
            return f"{project_id_of(path)}/{short_id(path)}"
        return short_id(path)

    def _most_named(self) -> int:
        if self.first.confirm:
            return _MOST_LOSSES_NAMED
        return _MOST_NAMED

    @property
    def message(self) -> str:
        """The first finding's message, unless the others differ in more than their names."""
        if len(set(map(_wording, self.findings))) == 1:
            return said(self.first)
        if self.places:
            return CATALOGUE[self.first.rule].listed_together
        return f"for example, {said(self.first)}"

    @property
    def address(self) -> str:
        if len(self.findings) == 1:
            return self.first.address
        return without_keys(self.first.address)

    @property
    def has_one_fix(self) -> bool:
        return all(finding.fix == self.first.fix for finding in self.findings)

    @property
    def fix(self) -> str:
        """The first finding's fix, which says so if the others' differ."""
        if self.has_one_fix or not self.first.fix:
            return self.first.fix
        return f"For {self._name(self.first)}: {self.first.fix}"

    def place(self, with_source: bool) -> str:
        """The file, line and address. A finding about a live resource has none of these."""
        finding = self.first
        address = self.address
        if address == finding.resource:
            address = ""
        if with_source and finding.source != finding.resource:
            address = joined(" in ", address, finding.source)
        return joined(", ", position(finding), address)

    def _listed_places(self, all_places: bool) -> list["Fold"]:
        """The parts that get a line each. Instances do if their fixes differ in more than their names."""
        if len(self.findings) == 1:
            return []
        if all_places:
            return [Fold([finding], with_project=self.with_project) for finding in self.findings]
        listed = []
        for place in self.places or [self]:
            if len(set(map(_fix_wording, place.findings))) > 1 and place.first.address:
                listed += [Fold([finding]) for finding in place.findings]
            elif self.places:
                listed.append(place)
        return listed

    def place_lines(self, with_source: bool, all_places: bool) -> list[str]:
        """One line for each place, with its own fix if the entry has no single one."""
        places = self._listed_places(all_places)
        if not all_places:
            places = places[:_MOST_PLACES]
        message = self.message
        has_one_fix = self.has_one_fix
        lines = []
        for place in places:
            line = place.place(with_source) or place.subject
            if all_places and place.message != message:
                line += f": {place.message}"
            if not has_one_fix:
                line += f". {place.fix}"
            lines.append(line)
        return lines

    def places_and_fix(self, with_source: bool, all_places: bool) -> tuple[list[str], str]:
        """The entry's places, and the fix that follows them. The fix is empty if each place has its own."""
        listed = self.place_lines(with_source, all_places)
        if listed:
            return listed, self.fix if self.has_one_fix else ""
        place = self.place(with_source)
        return [place] if place else [], self.fix

    def terraform(self, all_places: bool) -> str:
        """The Terraform of all the findings, with each block once."""
        blocks = self._blocks()
        if all_places or len(blocks) <= _MOST_BLOCKS:
            return "\n\n".join(blocks)
        rest = format_count(len(blocks) - _MOST_BLOCKS, "more block")
        return "\n\n".join([*blocks[:_MOST_BLOCKS], f"# Pass --all-places to see {rest}."])

    def _blocks(self) -> list[str]:
        blocks: list[str] = []
        for finding in self.findings:
            if finding.hcl:
                blocks += finding.hcl.split("\n\n")
        return list(dict.fromkeys(blocks))

    @property
    def hides_something(self) -> bool:
        """Say whether the entry leaves out a name, a place or a fix."""
        listed = self._listed_places(all_places=False)
        if listed:
            return len(listed) > _MOST_PLACES or any(place.hides_something for place in listed)
        return len(self._names()) > self._most_named() or len(set(map(_fix_wording, self.findings))) > 1


def folded(findings: list[Finding]) -> list[Fold]:
    """The entries of a report, with losses first and then the worst first."""
    by_block: dict[object, list[Finding]] = defaultdict(list)
    for finding in notable(findings):
        block = finding.source, without_keys(finding.address)
        by_block[finding.rule, finding.status, block, finding.setting, finding.evidence].append(finding)
    folds: list[Fold] = []
    for same_block in by_block.values():
        folds += _fold_block(same_block)
    # A finding about a plan has an address, which says which resource it is.
    live_projects = {project_of(finding.resource) for finding in findings if not finding.address} - {None}
    with_project = len(live_projects) > 1
    return [fold._replace(with_project=with_project) for fold in _with_common_warnings_together(folds)]


def _wording(finding: Finding) -> str:
    return finding.message.replace(short_id(finding.resource), "")


def _fix_wording(finding: Finding) -> str:
    return finding.fix.replace(short_id(finding.resource), "")


def _fold_block(findings: list[Finding]) -> Iterator[Fold]:
    by_wording: dict[str, list[Finding]] = defaultdict(list)
    for finding in findings:
        by_wording[_wording(finding)].append(finding)
    by_grant = defaultdict(list)
    for alike in by_wording.values():
        by_grant[alike[0].member, alike[0].role].append(alike)
    for wordings in by_grant.values():
        yield from _fold_wordings(wordings)


def _fold_wordings(wordings: list[list[Finding]]) -> Iterator[Fold]:
    if len(wordings) > _MOST_WORDINGS:
        rest: list[Finding] = []
        for alike in wordings[_MOST_WORDINGS - 1 :]:
            rest += alike
        wordings = [*wordings[: _MOST_WORDINGS - 1], rest]
    for alike in wordings:
        if alike[0].address or len(alike) > _MOST_APART:
            yield Fold(alike)
        else:
            yield from (Fold([finding]) for finding in alike)


def _with_common_warnings_together(folds: list[Fold]) -> list[Fold]:
    """Give one entry to each rule whose warning turns up all over most estates."""
    groups: dict[object, list[Fold]] = defaultdict(list)
    for number, fold in enumerate(folds):
        entry = CATALOGUE.get(fold.first.rule)
        if entry and entry.listed_together and fold.first.status == "warn":
            groups[entry.name].append(fold)
        else:
            groups[number].append(fold)
    entries = []
    for places in groups.values():
        if len(places) == 1:
            entries.append(places[0])
            continue
        findings: list[Finding] = []
        for place in places:
            findings += place.findings
        entries.append(Fold(findings, tuple(places)))
    return entries


def footnotes(findings: list[Finding], folds: list[Fold], all_places: bool) -> list[str]:
    """One line for the faults that --changed-only sets aside, and one if folding leaves something out."""
    notes = []
    old_rules = [finding.rule for finding in findings if finding.old]
    if old_rules:
        counted = format_count(len(old_rules), "older finding")
        names = format_list(sorted(set(old_rules)), 5)
        notes.append(f"{counted}, not caused by this change: {names}. Omit --changed-only for the details.")
    if not all_places and any(fold.hides_something for fold in folds):
        notes.append("Some findings are folded together. Pass --all-places to list each one.")
    return notes
