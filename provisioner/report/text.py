"""Plain text, for a terminal or a log. Passes are only counted."""

from provisioner.report import Report
from provisioner.report.common import lines_of, printable, tally
from provisioner.report.folding import Fold, folded, footnotes
from provisioner.report.prose import wrapped

_COLOURS = {"fail": "1;31", "unknown": "1;35", "warn": "33", "waived": "36"}
_FAINT = "2"
_GREEN = "32"
_PLAN_COLOURS = {"  + ": _GREEN, "  - ": "31", "  -/+ ": "31", "  ~ ": "33"}
_INDENT = " " * 8
_FIX_INDENT = _INDENT + " " * len("fix: ")


def render(report: Report, colour: bool, width: int | None) -> str:
    """Without a width, no line is wrapped, so that a log can be searched."""
    return "".join(f"{line}\n" for line in _TextPage(report, colour, width).lines())


class _TextPage:
    def __init__(self, report: Report, colour: bool, width: int | None) -> None:
        self._report = report
        self._colour = colour
        self._width = width

    def lines(self) -> list[str]:
        report = self._report
        lines = [self._paint_plan(line) for line in self._plain(report.lead)]
        folds = folded(report.findings)
        with_source = report.has_several_plans
        for fold in folds:
            lines += self._entry(fold, with_source)
        lines += self._plain(footnotes(report.findings, folds, report.all_places))
        if report.findings and report.exit_code:
            lines.append(self._paint(tally(report.findings), _COLOURS["fail"]))
        elif report.findings:
            lines.append(self._paint(tally(report.findings), _GREEN))
        if lines and report.closing:
            lines.append("")
        return lines + self._plain(report.closing)

    def _plain(self, texts: list[str]) -> list[str]:
        lines = []
        for line in lines_of(texts):
            # Runs of spaces show a table or a plan, whose columns wrapping would break.
            if "  " in line:
                lines.append(line)
            else:
                lines += wrapped(line, self._width, "")
        return lines

    def _entry(self, fold: Fold, with_source: bool) -> list[str]:
        finding = fold.first
        all_places = self._report.all_places
        status = finding.status.upper().ljust(len(_INDENT))
        lines = wrapped(status + printable(f"{finding.rule}  {fold.subject}: {fold.message}"), self._width, _INDENT)
        lines[0] = self._paint(status, _COLOURS[finding.status]) + lines[0].removeprefix(status)

        places, fix = fold.places_and_fix(with_source, all_places)
        for place in places:
            for line in wrapped(f"{_INDENT}at {printable(place)}", self._width, _FIX_INDENT):
                lines.append(self._paint(line, _FAINT))
        if fix:
            lines += wrapped(f"{_INDENT}fix: {printable(fix)}", self._width, _FIX_INDENT)
        terraform = fold.terraform(all_places)
        if terraform:
            lines += [f"{_FIX_INDENT}{line}".rstrip() for line in lines_of([terraform])]
        return lines

    def _paint_plan(self, line: str) -> str:
        for sign, code in _PLAN_COLOURS.items():
            if line.startswith(sign):
                return self._paint(line, code)
        return line

    def _paint(self, text: str, code: str) -> str:
        if not self._colour:
            return text
        return f"\x1b[{code}m{text}\x1b[0m"
