"""Workflow commands, which GitHub shows in the log and as annotations on a pull request's diff.

Every line but the tally is a command with its text escaped, so that no name can start a command of its own.
"""

from provisioner.report import Report
from provisioner.report.common import joined, lines_of, own_location, printable, tally
from provisioner.report.folding import Fold, folded, footnotes

_LEVELS = {"fail": "error", "unknown": "error", "warn": "warning", "waived": "notice"}


def render(report: Report) -> str:
    folds = folded(report.findings)
    lines = [_annotation(fold, report.all_places) for fold in folds]
    notes = [*report.lead, *footnotes(report.findings, folds, report.all_places), *report.closing]
    if notes:
        lines.append(f"::notice::{_escaped(notes)}")
    if report.findings:
        lines.append(tally(report.findings))
    return "".join(f"{line}\n" for line in lines)


def _annotation(fold: Fold, all_places: bool) -> str:
    finding = fold.first
    properties = []
    location = own_location(finding)
    if location:
        properties += [_property("file", location.file), _property("line", str(location.line))]
    properties.append(_property("title", finding.rule))

    places, fix = fold.places_and_fix(with_source=True, all_places=all_places)
    texts = [f"{fold.subject}: {fold.message}", *(f"At {place}" for place in places), fix]
    body = joined("\n", *map(printable, texts), fold.terraform(all_places))
    return f"::{_LEVELS[finding.status]} {','.join(properties)}::{_escaped([body])}"


def _property(name: str, value: str) -> str:
    escaped = _escaped([value]).replace(":", "%3A").replace(",", "%2C")
    return f"{name}={escaped}"


def _escaped(texts: list[str]) -> str:
    return "%0A".join(line.replace("%", "%25") for line in lines_of(texts))
