"""Markdown, for a pull-request comment."""

import re
from collections import defaultdict

from provisioner.report import Report
from provisioner.report.common import joined, lines_of, position, printable, tally
from provisioner.report.folding import Fold, folded, footnotes
from provisioner.report.prose import split_code
from pubsub_policies.units import format_count

# This lets a bot find its earlier comment and edit that.
MARKER = "<!-- pubsub-provisioner -->"
# GitHub refuses a comment of over 65,536 characters.
_TABLE_ROOM = 35_000
_BLOCK_ROOM = 12_000
_VERDICTS = {0: "Passed", 1: "Failed", 2: "Could not read every plan", 3: "Could not tell"}
_HEADER = "| Status | Rule | Resource | Finding | Fix |\n|---|---|---|---|---|"
_MOST_LINES_UNFOLDED = 12
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")


def render(report: Report) -> str:
    """What stops the change or loses data is in view, under its stack's name. The rest is folded away."""
    folds = folded(report.findings)
    shown = _fitting(folds, report)
    urgent = [fold for fold in shown if _is_urgent(fold)]
    others = [fold for fold in shown if not _is_urgent(fold)]
    parts = [f"{MARKER}\n**{_VERDICTS[report.exit_code]}:** {tally(report.findings)}", _block(report.lead)]
    parts += _by_stack(urgent, report)
    if others:
        parts.append(_details("Warnings and waivers", _by_stack(others, report)))
    if len(shown) < len(folds):
        parts.append(f"{len(folds) - len(shown)} more findings do not fit here. The other formats list them all.")
    parts += map(escaped, footnotes(report.findings, folds, report.all_places))
    closing = _block(report.closing)
    if closing.count("\n") > _MOST_LINES_UNFOLDED:
        closing = _details(format_count(closing.count("\n") - 1, "more line"), [closing])
    return joined("\n\n", *parts, closing) + "\n"


def _is_urgent(fold: Fold) -> bool:
    return fold.first.status in ("fail", "unknown") or fold.first.confirmed


def _fitting(folds: list[Fold], report: Report) -> list[Fold]:
    room = _TABLE_ROOM
    for count, fold in enumerate(folds):
        room -= len("".join(_by_stack([fold], report)))
        if room < 0:
            return folds[:count]
    return folds


def _by_stack(folds: list[Fold], report: Report) -> list[str]:
    stacks = defaultdict(list)
    for fold in folds:
        stacks[_stack_of(fold)].append(fold)
    parts = []
    for stack, stack_folds in stacks.items():
        if stack:
            parts.append(f"#### {escaped(stack)}")
        rows = [_row(fold, report) for fold in stack_folds]
        parts.append("\n".join([_HEADER, *rows]))
        terraform = joined("\n\n", *(fold.terraform(report.all_places) for fold in stack_folds))
        if terraform:
            parts.append(_details("Terraform to add", [_block([terraform], "hcl")]))
    return parts


def _stack_of(fold: Fold) -> str:
    if len({finding.source for finding in fold.findings}) > 1:
        return "Several plans"
    return fold.first.source


def _row(fold: Fold, report: Report) -> str:
    finding = fold.first
    status: str = finding.status
    if status == "fail":
        status = "**fail**"
    places = fold.place_lines(_stack_of(fold) != finding.source, report.all_places)
    fix = fold.fix
    if places and not fold.has_one_fix:
        fix = "Each place has its own."
    names = dict.fromkeys([fold.subject, *(places or [position(finding) or fold.address])])
    resource = joined("<br>", *map(escaped, names))
    return f"| {status} | {escaped(finding.rule)} | {resource} | {escaped(fold.message)} | {escaped(fix)} |"


def _details(summary: str, parts: list[str]) -> str:
    return "\n\n".join([f"<details><summary>{summary}</summary>", *parts, "</details>"])


def escaped(text: str) -> str:
    """Make text safe in a table's cell. Code is marked as code, where GitHub mentions nobody and links nothing."""
    parts = []
    after_code = False
    for piece, is_code in split_code(printable(text)):
        if not is_code:
            parts.append(_as_entities(piece))
        elif after_code or "|" in piece:
            # Two code spans side by side would read as one, and a bar ends a cell even inside backticks.
            parts.append(f"<code>{_as_entities(piece.strip('`'))}</code>")
        else:
            parts.append(f"`{piece.strip('`')}`")
        after_code = is_code
    return "".join(parts)


def _as_entities(text: str) -> str:
    return _MARKUP.sub(lambda markup: f"&#{ord(markup[0])};", text)


def _block(texts: list[str], language: str = "text") -> str:
    """Fence the lines, because they may be laid out in columns."""
    body = "\n".join(lines_of(texts)).strip("\n")
    if not body:
        return ""
    if len(body) > _BLOCK_ROOM:
        body = body[:_BLOCK_ROOM].rpartition("\n")[0] + "\n(The rest does not fit here.)"
    longest_run = max(map(len, re.findall("`+", body)), default=0)
    fence = "`" * max(3, longest_run + 1)
    return f"{fence}{language}\n{body}\n{fence}"
