"""The one result object of every command that judges, and its formats."""

import importlib
import os
import sys
import warnings
from dataclasses import dataclass, field, replace
from typing import Any, TextIO

import click

from pubsub_policies.catalogue import CATALOGUE, is_checkovs_own
from pubsub_policies.findings import Finding

_NARROWEST = 40
_MODULES = {"json": "as_json", "markdown": "markdown", "junit": "junit", "sarif": "sarif", "github": "github"}


@dataclass
class Report:
    """What a command found, for any format to show."""

    findings: list[Finding]
    target: str | None = None
    # The formats for people show these plain lines before and after the findings.
    lead: list[str] = field(default_factory=list)
    closing: list[str] = field(default_factory=list)
    # JSON gets these as further top-level fields, such as `changes`.
    data: dict[str, Any] = field(default_factory=dict)
    # A part of the input could not be read, and the findings are those of the rest.
    bad_input: bool = False
    # A folded finding lists every one of its places.
    all_places: bool = False

    @property
    def has_several_plans(self) -> bool:
        sources = {finding.source for finding in self.findings}
        sources.update(self.data.get("plans", ()))
        return len(sources - {""}) > 1

    @property
    def exit_code(self) -> int:
        if self.bad_input:
            return 2
        statuses = {finding.status for finding in self.findings}
        if "fail" in statuses:
            return 1
        if "unknown" in statuses:
            return 3
        return 0


def render(report: Report, output_format: str, colour: bool = False, width: int | None = None) -> str:
    """The whole output, with its last line end. Each format is a module of this package, loaded when asked for."""
    for rule in {finding.rule for finding in report.findings} - CATALOGUE.keys():
        if not is_checkovs_own(rule):
            # The tests make this warning an error. A user still gets the report.
            warnings.warn(f"Not in the catalogue of rules: {rule}", RuntimeWarning, stacklevel=1)
    # The option --all-places leaves its value in click's context, so that no command has to pass it on.
    context = click.get_current_context(silent=True)
    if context and context.meta.get("all_places"):
        report = replace(report, all_places=True)
    if output_format == "text":
        from provisioner.report import text

        return text.render(report, colour, width)
    rendered: str = importlib.import_module(f"{__name__}.{_MODULES[output_format]}").render(report)
    return rendered


def _terminal_width() -> int | None:
    """The width to wrap at. It is None for a file or a pipe, whose reader may search for a whole message."""
    if not sys.stdout.isatty():
        return None
    import shutil

    return max(shutil.get_terminal_size().columns, _NARROWEST)


def wants_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def emit(report: Report, output_format: str) -> int:
    """Print the report, and return the exit code."""
    encoding = sys.stdout.encoding or "utf-8"
    text = render(report, output_format, wants_colour(sys.stdout), _terminal_width())
    sys.stdout.write(text.encode(encoding, "backslashreplace").decode(encoding))
    sys.stdout.flush()
    return report.exit_code
