"""What the formats share."""

from collections import Counter

from pubsub_policies.findings import Finding, Location, Status
from pubsub_policies.units import format_count

_ORDER: tuple[Status, ...] = ("fail", "unknown", "warn", "waived")


def notable(findings: list[Finding]) -> list[Finding]:
    """The findings other than passes and old faults, with losses first and then the worst first."""
    shown = (finding for finding in findings if finding.status != "pass" and not finding.old)
    return sorted(shown, key=lambda finding: (not finding.confirm, _ORDER.index(finding.status)))


def tally(findings: list[Finding]) -> str:
    if not findings:
        return "no findings"
    count = Counter(finding.status for finding in findings if not finding.old)
    parts = [f"{format_count(count['pass'], 'check')} passed"]
    if count["fail"]:
        parts.append(f"{count['fail']} failed")
    if count["unknown"]:
        parts.append(f"{count['unknown']} unknown")
    if count["warn"]:
        parts.append(format_count(count["warn"], "warning"))
    if count["waived"]:
        parts.append(f"{count['waived']} waived")
    return ", ".join(parts)


def printable(text: str) -> str:
    """Escape control and invisible characters, so that a name cannot move the cursor or forge a line."""
    if text.isprintable():
        return text
    return "".join(map(_printable_character, text))


def _printable_character(character: str) -> str:
    if character.isprintable():
        return character
    return character.encode("unicode_escape").decode()


def lines_of(texts: list[str]) -> list[str]:
    lines: list[str] = []
    for text in texts:
        lines += map(printable, text.split("\n"))
    return lines


def joined(separator: str, *parts: str) -> str:
    """Join the parts that are not empty."""
    return separator.join(filter(None, parts))


def said(finding: Finding) -> str:
    """The message with its evidence. A real call is the usual evidence, so only a weaker kind is named."""
    if finding.evidence in (None, "called"):
        return finding.message
    return f"{finding.message} [{finding.evidence}]"


def position(finding: Finding) -> str:
    """The finding's file and line, if they are known."""
    location = finding.location
    if location is None:
        return ""
    text = f"{location.file}:{location.line}"
    if location.called_from:
        text += f" (called from {location.called_from.file}:{location.called_from.line})"
    return text


def own_location(finding: Finding) -> Location | None:
    """The place that is in the user's repository, and so can be annotated."""
    return finding.location and (finding.location.called_from or finding.location)
