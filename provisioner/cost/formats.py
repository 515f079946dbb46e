"""Lays a forecast out as text, Markdown and JSON. The shared report formats its findings."""

import itertools
import re
import textwrap
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from provisioner.cost import actual, extras, sentences
from provisioner.cost.bill import option_data
from provisioner.cost.forecast import Forecast
from provisioner.cost.sentences import LINE_HEADS, Row, assumptions
from provisioner.formats.columns import columns
from provisioner.report import Report, markdown

_WIDTH = 100


def _wrapped(texts: Iterable[str], bullet: str = "") -> list[str]:
    wrapper = textwrap.TextWrapper(_WIDTH, bullet, " " * len(bullet), break_on_hyphens=False)
    return list(itertools.chain.from_iterable(map(wrapper.wrap, texts)))


def _answer(forecast: Forecast) -> list[str]:
    """Add the flags that would settle the answer, which mean nothing to a reader of the page."""
    flags = " or ".join(doubt.given_by for doubt in forecast.deciding[:2])
    return sentences.answer(forecast) + ([f"To be surer, give {flags}."] if flags else [])


def _items(forecast: Forecast) -> list[Row]:
    rows: list[Row] = []
    for option in forecast.shown:
        rows += [("",) * len(LINE_HEADS), (f"{option.title}, in all", "", "", sentences.exactly(option.monthly))]
        rows += [(f"  {name}", *rest) for name, *rest in sentences.line_rows(option)]
    return rows


def actual_lines(seen: actual.Actual) -> list[str]:
    return [*_wrapped(seen.sentences()), "", *columns([actual.HEADS, *seen.rows()], right=(1, 2, 3)), ""]


def text_lines(forecast: Forecast, details: bool) -> list[str]:
    headline, *rest = _answer(forecast)
    rows = sentences.option_rows(forecast)
    lines = [headline, *_wrapped([" ".join(rest)]), "", *_wrapped([f"For {sentences.workload(forecast)}:"])]
    lines += [*columns(rows, right=range(1, len(rows[0]) - 1)), ""]
    if conditions := sentences.conditions(forecast):
        lines += ["Conditions:", *_wrapped(conditions, "- ")]
    lines += ["Notes:", *_wrapped(sentences.notes(forecast), "- ")]
    if not details:
        return [*lines, "- Add --details for the savings, line items and assumptions.", ""]
    if saved := list(sentences.saving_rows(forecast)):
        lines += ["", *columns([("Savings, each on its own", ""), *saved], right=(1,))]
    lines += [*columns(_items(forecast), right=(1, 3)), "", "Assumptions:", *_wrapped(assumptions(forecast), "- "), ""]
    for finding in sentences.near_limits(forecast.fit):
        lines.append(f"PASS    {finding.rule}  {finding.resource}: {finding.message}")
    return lines


def _escape(text: str) -> str:
    """Amounts stay readable in the raw Markdown."""
    return re.sub(r"&#36;(?=[0-9])", "$", markdown.escaped(text))


def _table(rows: Iterable[Row]) -> str:
    filled = list(filter(any, rows))
    lines = [f"| {' | '.join(map(_escape, row))} |" for row in filled]
    lines.insert(1, "|---|" + "--:|" * (len(filled[0]) - 1))
    return "\n".join(lines)


def _bullets(texts: Iterable[str]) -> str:
    return "\n".join(f"- {_escape(text)}" for text in texts)


def as_markdown(forecast: Forecast, seen: actual.Actual | None, report: Report) -> str:
    parts = ["<!-- pubsub-provisioner cost -->"]
    if seen:
        parts += [_escape(" ".join(seen.sentences())), _table([actual.HEADS, *seen.rows()])]
    headline, *rest = map(_escape, _answer(forecast))
    parts += [
        f"**{headline}** {' '.join(rest)}",
        f"For {_escape(sentences.workload(forecast))}:",
        _table(sentences.option_rows(forecast)),
        _bullets([*sentences.conditions(forecast), *sentences.notes(forecast)]),
        # The gate's marker is left out, so that a bot keeps the two comments apart.
        markdown.render(report).removeprefix(markdown.MARKER).strip(),
        "<details><summary>Savings, line items and assumptions</summary>",
        _bullets(": ".join(row) for row in sentences.saving_rows(forecast)),
        _table([LINE_HEADS, *_items(forecast)]),
        _bullets(assumptions(forecast)),
        "</details>",
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _number(value: Decimal | None) -> float | None:
    return None if value is None else float(value)


def as_data(forecast: Forecast) -> dict[str, Any]:
    options = []
    for option in forecast.options:
        fits = option is not forecast.pubsub or not forecast.hard_limits
        once = (forecast.first_snapshot or {}).get(option.name)
        options.append(option_data(option) | {"fits": fits, "first_snapshot_usd": _number(once)})
    break_even = []
    for scale, kafka_above in forecast.crossings:
        cheaper = "kafka" if kafka_above else "pubsub"
        break_even.append({"changes_per_second": float(scale * forecast.rate), "cheaper_above": cheaper})
    cautions = list(sentences.cautions(forecast))
    return {
        "answer": " ".join([*sentences.answer(forecast), *cautions]),
        "recommendation": {
            "side": forecast.side,
            "reason": sentences.reason(forecast),
            "conditions": sentences.conditions(forecast),
            "confidence": forecast.confidence,
            "gap_usd": float(forecast.gap),
            "turns_at_multiple": _number(forecast.turn.scale if forecast.turn else None),
            "hours_to_use_up_lead": _number(forecast.hours),
        },
        "cheapest": forecast.cheapest.name,
        "cheaper_side": "pubsub" if forecast.cheapest is forecast.pubsub else "kafka",
        "cautions": cautions,
        "deciding_inputs": [doubt.name.lower() for doubt in forecast.deciding],
        "not_included": [
            {"name": name, "usd": _number(usd), "unit": unit}
            for name, usd, unit in extras.not_included(forecast.pricing)
        ],
        "changes_per_second": float(forecast.rate),
        "bytes_per_second": float(forecast.bytes_per_second),
        "break_even": break_even,
        "savings": [
            {"name": name, "option": option, "action": action, "monthly_usd": float(monthly)}
            for name, action, option, monthly, _ in forecast.savings
        ],
        "options": options,
        "references": list(map(option_data, forecast.references)),
        "assumptions": assumptions(forecast),
    }
