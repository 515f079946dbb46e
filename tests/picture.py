"""Draws what a command printed as a picture of a terminal, for the README."""

import re
from xml.sax.saxutils import escape

from provisioner.report.prose import wrapped

COLUMNS = 104
LINE_HEIGHT = 19
MARGIN = 18


def terminal(command, output):
    lines = [f"$ {command}"]
    for line in output.splitlines():
        lines += wrapped(line, COLUMNS, "") or [""]
    width = 2 * MARGIN + round(COLUMNS * 7.9)
    height = 2 * MARGIN + len(lines) * LINE_HEIGHT
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
        ' font-family="ui-monospace, Menlo, Consolas, monospace" font-size="13">',
        f'<rect width="{width}" height="{height}" rx="8" fill="#14181f"/>',
    ]
    for number, line in enumerate(lines):
        top = MARGIN + 14 + number * LINE_HEIGHT
        parts.append(
            f'<text x="{MARGIN}" y="{top}" fill="{colour_of(line)}" xml:space="preserve">{escape(line)}</text>'
        )
    return "\n".join([*parts, "</svg>\n"])


def colour_of(line):
    if line.startswith("$ "):
        return "#8ab4f8"
    if re.match(r"\d+ checks passed", line):
        return "#7ee787"
    return "#dde3ea"
