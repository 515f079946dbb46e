"""Writes the forecast as one self-contained HTML page, for a reader who has never seen the command.

The chart's positions are percentages, and only its curves are stretched. So it fills any width while its text keeps
its size, which the charting libraries that need no script cannot do.
"""

import math
from collections.abc import Sequence
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any

import jinja2

from provisioner.cost import actual, sentences
from provisioner.cost.bill import dollars, span
from provisioner.cost.doubts import ESTIMATE
from provisioner.cost.forecast import Forecast
from provisioner.cost.model import ONE
from provisioner.formats.quantities import format_number
from provisioner.report.common import notable
from pubsub_policies.findings import Finding

_STEPS = 60
_MOST_TICKS = 6
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)


def as_svg(forecast: Forecast) -> str:
    return _TEMPLATES.get_template("chart.svg.j2").render(chart=_chart(forecast), width=820)


def as_html(forecast: Forecast, seen: actual.Actual | None, findings: Sequence[Finding], today: date) -> str:
    return _TEMPLATES.get_template("page.html.j2").render(
        forecast=forecast,
        seen=seen,
        actual_heads=actual.HEADS,
        today=today,
        sentences=sentences,
        dollars=dollars,
        span=span,
        # The bars are scaled to the two real rivals. A far dearer option runs off the end.
        full_bar=max(ONE, forecast.pubsub.monthly, forecast.kafka.monthly) * Decimal("1.25"),
        chart=_chart(forecast),
        width="100%",
        problems=notable(list(findings)),
    )


class _Axis:
    """The axis is logarithmic, since the workload and the break-even can be orders of magnitude apart."""

    def __init__(self, least: Decimal, most: Decimal) -> None:
        self._start, self._end = math.log10(least), math.log10(most)

    def percent(self, value: Decimal) -> float:
        return round(100 * (math.log10(value) - self._start) / (self._end - self._start), 2)

    def ticks(self) -> list[tuple[float, str]]:
        ticks = []
        for power in range(math.floor(self._start), math.ceil(self._end)):
            for step in (1, 3) if self._end - self._start < _MOST_TICKS / 2 else (1,):
                value = Decimal(step).scaleb(power)
                # A label at either end would be cut off.
                if 4 <= self.percent(value) <= 96:
                    ticks.append((self.percent(value), _short(value)))
        return ticks[:: max(1, math.ceil(len(ticks) / _MOST_TICKS))]


def _short(value: Decimal) -> str:
    for suffix, size in (("T", 10**12), ("B", 10**9), ("M", 10**6), ("k", 10**3)):
        if value >= size:
            return format_number(value / size) + suffix
    return format_number(value)


def _chart(forecast: Forecast) -> dict[str, Any]:
    """Return what chart.svg.j2 draws, in percent of the plot from its top left."""
    marked = [ONE, *(crossing.scale for crossing in forecast.crossings)]
    start, end = min(marked) / 10, max(marked) * 10
    scales = sorted(marked + [start * (end / start) ** (Decimal(step) / _STEPS) for step in range(_STEPS + 1)])
    # A logarithmic axis has no zero, so the least cost drawn is $1.
    pubsub = {scale: max(ONE, forecast.pricing.pubsub(ESTIMATE, scale)) for scale in scales}
    kafka = {scale: max(ONE, forecast.pricing.kafka(ESTIMATE, scale)) for scale in scales}
    costs = [*pubsub.values(), *kafka.values()]
    across, down = _Axis(start * forecast.rate, end * forecast.rate), _Axis(min(costs) / 2, max(costs) * 2)

    def points(curve: dict[Decimal, Decimal], chosen: Sequence[Decimal]) -> list[tuple[float, float]]:
        return [(across.percent(scale * forecast.rate), round(100 - down.percent(curve[scale]), 2)) for scale in chosen]

    # The two colours stay apart for colour-blind readers.
    sides = [("Pub/Sub", "#0072b2", pubsub), ("Cheapest Kafka", "#c75300", kafka)]
    return {
        "sides": [(title, colour, points(curve, scales), *points(curve, [ONE])) for title, colour, curve in sides],
        "x_ticks": across.ticks(),
        "y_ticks": [(round(100 - percent, 2), label) for percent, label in down.ticks()],
        "here": across.percent(forecast.rate),
        "crossings": points(pubsub, marked[1:]),
    }
