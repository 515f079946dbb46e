"""Accepted faults, from a spec or a file of waivers. They stay in the report."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime
from typing import Any, NamedTuple

from .catalogue import CATALOGUE, RETIRED, is_waivable
from .findings import Finding
from .names import is_glob, matches, names_of
from .rules import RULES

EXAMPLE = "- {rule: exactly-once, resource: orders-search, reason: the indexer is idempotent}"
_REQUIRED = ("rule", "resource", "reason")
_KEYS = (*_REQUIRED, "until")


class Waiver(NamedTuple):
    rule: str
    # This is a short id, a full path or a Terraform address, or a glob for one.
    resource: str
    reason: str
    # The waiver ends after this day, in UTC.
    until: date | None = None


def parse_waiver(entry: Mapping[str, Any]) -> Waiver:
    """Read an entry in which `waiver_problems` has found nothing wrong."""
    return Waiver(_rule(entry["rule"]), entry["resource"].strip(), " ".join(entry["reason"].split()), _until(entry))


def waiver_problems(entry: object) -> Iterator[tuple[str, str]]:
    """Each key that is at fault ("" for the whole entry), and a message with the fix."""
    if not isinstance(entry, Mapping):
        yield "", f"this is not a waiver. Write it like: {EXAMPLE}"
        return
    for key in entry:
        if key not in _KEYS:
            yield key, f'unknown key "{key}". A waiver has {", ".join(_KEYS)}'
    for key in _REQUIRED:
        if not _is_text(entry.get(key)):
            yield key, f"a waiver needs a {key}, as text"
    try:
        _until(entry)
    except ValueError:
        yield "until", f'until is "{entry["until"]}". Write the last day as YYYY-MM-DD'
    if _is_text(entry.get("rule")):
        problem = _rule_problem(_rule(entry["rule"]))
        if problem:
            yield "rule", problem


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip())


def _rule(text: str) -> str:
    """A rule goes by its name or its checkov id, in either case."""
    name = text.strip().upper()
    if not name.startswith("CKV"):
        return name.lower()
    names = {rule.checkov_id: rule.name for rule in RULES} | {rule.checkov_id: rule.name for rule in RETIRED}
    return names.get(name, name)


def _until(entry: Mapping[str, Any]) -> date | None:
    if entry.get("until") is None:
        return None
    return date.fromisoformat(str(entry["until"]).strip())


def _rule_problem(rule: str) -> str:
    if is_waivable(rule) or any(rule == retired.name for retired in RETIRED):
        return ""
    if rule not in CATALOGUE:
        import difflib

        (nearest,) = difflib.get_close_matches(rule[:80], list(filter(is_waivable, CATALOGUE)), 1, cutoff=0)
        return f'no rule is named "{rule[:80]}". Use the name that the report shows. The nearest is {nearest}'
    if CATALOGUE[rule].group == "loss":
        return f"no waiver covers {rule}. Remove it, and accept one loss with --confirm NAME"
    return f"no waiver covers {rule}. Remove it, and do as the finding says"


def apply_waivers(
    findings: Iterable[Finding],
    waivers: Sequence[Waiver],
    report_unused: bool = True,
    ran: Collection[str] = (),
    today: date | None = None,
) -> list[Finding]:
    """Mark what the waivers cover. Safe to apply twice.

    One set of waivers serves several commands, so a waiver is unused only if its rule ran: it is among the
    findings, passes included, or in `ran`.
    """
    today = today or datetime.now(UTC).date()
    result = list(findings)
    if not waivers:
        return result
    index = _WaiverIndex(waivers)
    used: set[Waiver] = set()
    for number, finding in enumerate(result):
        if finding.status == "pass" or not is_waivable(finding.rule):
            continue
        covering = index.covering(finding)
        used.update(covering)
        if covering and finding.status != "waived":
            longest = max(covering, key=lambda waiver: waiver.until or date.max)
            result[number] = _waive(finding, longest, today)
    if report_unused:
        judged = {*ran, *(finding.rule for finding in result), *(retired.name for retired in RETIRED)}
        result += [_unused(waiver) for waiver in waivers if waiver not in used and waiver.rule in judged]
    return result


class _WaiverIndex:
    def __init__(self, waivers: Sequence[Waiver]) -> None:
        self._exact: dict[tuple[str, str], list[Waiver]] = defaultdict(list)
        self._globs: dict[str, list[Waiver]] = defaultdict(list)
        for waiver in waivers:
            if is_glob(waiver.resource):
                self._globs[waiver.rule].append(waiver)
            else:
                self._exact[waiver.rule, waiver.resource].append(waiver)

    def covering(self, finding: Finding) -> list[Waiver]:
        names = names_of(finding.resource, finding.address)
        covering: list[Waiver] = []
        for name in sorted(names):
            covering += self._exact.get((finding.rule, name), ())
        for waiver in self._globs.get(finding.rule, ()):
            if matches(waiver.resource, names):
                covering.append(waiver)
        return covering


def _waive(finding: Finding, waiver: Waiver, today: date) -> Finding:
    if waiver.until and waiver.until < today:
        note = f" (its waiver ended on {waiver.until})"
        return replace(finding, message=finding.message.removesuffix(note) + note)
    until = ""
    if waiver.until:
        until = f" until {waiver.until}"
    message = f"{finding.message} (waived{until}: {waiver.reason})"
    return replace(finding, status="waived", message=message, fix="", hcl="")


def _unused(waiver: Waiver) -> Finding:
    message = f"the waiver of {waiver.rule} matches no finding"
    fix = CATALOGUE["unused-waiver"].fix
    for retired in RETIRED:
        if retired.name == waiver.rule:
            message = f"the rule {waiver.rule} is retired"
            fix = f"Delete the waiver. {retired.instead}"
    return Finding("unused-waiver", "warn", waiver.resource, message, fix)
