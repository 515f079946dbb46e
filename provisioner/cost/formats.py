"""A forecast as text, Markdown and JSON. The shared report formats its findings."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from provisioner.cost import actual, sentences
from provisioner.cost.assumptions import assumptions
from provisioner.cost.bill import option_data, span
from provisioner.cost.forecast import Forecast
from provisioner.cost.sentences import LINE_HEADS, OPTION_HEADS, Row
from provisioner.formats.columns import columns
from provisioner.report import Report, markdown
from pubsub_policies.findings import Finding

_WIDTH = 110


def _wrapped(texts: Iterable[str], bullet: str = "") -> list[str]:
    wrapper = textwrap.TextWrapper(_WIDTH, bullet, " " * len(bullet), break_on_hyphens=False)
    return [line for text in texts for line in wrapper.wrap(text)]


def _answer(forecast: Forecast) -> list[str]:
    return [*sentences.answer(forecast), *sentences.what_would_change_it(forecast)]


def _flags(forecast: Forecast) -> list[str]:
    """How to give what the answer asks for."""
    ways = dict.fromkeys(doubt.given_by for doubt in forecast.verdict.deciding)
    return [f"To narrow the ranges, give {' and '.join(ways)}."] if ways else []


def _items(forecast: Forecast) -> list[Row]:
    rows: list[Row] = []
    for option in forecast.options:
        rows += [("",) * len(LINE_HEADS), (option.title, "", "", f"${option.monthly:,}", span(option.low, option.high))]
        rows += [(f"  {name}", *rest) for name, *rest in sentences.line_rows(option)]
    return rows


def actual_lines(seen: actual.Actual) -> list[str]:
    return [*_wrapped(seen.sentences()), "", *columns([actual.HEADS, *seen.rows()], right=(1, 2, 3)), ""]


def text_lines(forecast: Forecast, findings: Sequence[Finding]) -> list[str]:
    lines = [
        *_wrapped([*_answer(forecast), *_flags(forecast)]),
        "",
        *_wrapped([f"For {sentences.workload(forecast)}:"]),
    ]
    lines += ["", *columns([OPTION_HEADS, *sentences.option_rows(forecast)], right=(1, 2, 3, 4))]
    if saved := sentences.saving_rows(forecast):
        lines += ["", "Savings, each on its own", *columns([(f"  {what}", usd) for what, usd in saved], right=(1,))]
    lines += [*columns(_items(forecast), right=(1, 3, 4)), "", "Assumptions", *_wrapped(assumptions(forecast), "- ")]
    # The report only counts passes, but one stream's show how much room it has.
    room = [f"PASS    {each.message}" for each in findings if each.status == "pass" and len(forecast.streams) == 1]
    return [*lines, "", "Will it fit?", *room]


def _escape(text: str) -> str:
    """Amounts stay readable in the raw Markdown."""
    return re.sub(r"&#36;(?=[0-9])", "$", markdown.escaped(text))


def _table(heads: Row, rows: Iterable[Row]) -> str:
    head, *body = (f"| {' | '.join(_escape(cell.strip()) for cell in row)} |" for row in [heads, *rows] if any(row))
    return "\n".join([head, "|---|" + "--:|" * (len(heads) - 1), *body])


def as_markdown(forecast: Forecast, seen: actual.Actual | None, report: Report) -> str:
    parts = ["<!-- pubsub-provisioner cost -->"]
    if seen:
        parts += [_escape(" ".join(seen.sentences())), _table(actual.HEADS, seen.rows())]
    verdict, *rest = map(_escape, [*_answer(forecast), *_flags(forecast)])
    parts += [
        f"**{verdict}** {' '.join(rest)}",
        f"For {_escape(sentences.workload(forecast))}:",
        _table(OPTION_HEADS, sentences.option_rows(forecast)),
    ]
    if saved := sentences.saving_rows(forecast):
        parts.append(_table(("Saving, each on its own", "Worth"), saved))
    parts += [
        "### Will it fit?",
        # Without the gate's marker, so that a bot keeps the two comments apart.
        markdown.render(report).removeprefix(markdown.MARKER).strip(),
        "<details><summary>Line items and assumptions</summary>",
        _table(LINE_HEADS, [(name if name.startswith(" ") else name.upper(), *row) for name, *row in _items(forecast)]),
        "\n".join(f"- {_escape(note)}" for note in assumptions(forecast)),
        "</details>",
    ]
    return "\n\n".join(parts) + "\n"


def as_data(forecast: Forecast) -> dict[str, Any]:
    verdict, once = forecast.verdict, forecast.first_snapshot
    return {
        "answer": " ".join(_answer(forecast)),
        "cheapest": verdict.winner and verdict.winner.name,
        "cheaper_side": verdict.side,
        "cautions": list(sentences.cautions(forecast)),
        "deciding_inputs": [doubt.name.lower() for doubt in verdict.deciding],
        "changes_per_second": float(forecast.rate),
        "bytes_per_second": float(forecast.bytes_per_second),
        "break_even": [
            {
                "changes_per_second": float(crossing.scale * forecast.rate),
                "cheaper_above": "kafka" if crossing.kafka_above else "pubsub",
            }
            for crossing in forecast.crossings
        ],
        "savings": [
            {"name": one.name, "option": one.option, "action": one.action, "monthly_usd": float(one.monthly)}
            for one in forecast.savings
        ],
        "options": [
            option_data(option)
            | {
                "fits": not forecast.broken_limits if option is forecast.pubsub else not forecast.nothing_fits,
                "first_snapshot_usd": float(once[option.name]) if once else None,
            }
            for option in forecast.options
        ],
        "assumptions": assumptions(forecast),
    }
