"""What `status` prints: one table with the worst first, then the findings."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from provisioner.cloud import clock
from provisioner.formats.columns import columns
from provisioner.report import Report
from provisioner.watch.outlook import State
from provisioner.watch.status import StatusRow
from pubsub_policies.findings import Finding
from pubsub_policies.units import MINUTE, format_count, format_duration

_MOST_ROWS = 20
_WORDS: dict[State, str] = {
    "stopped": "nothing is being acked",
    "steady": "behind, and holding steady",
    "idle": "idle: nothing published or waiting",
    "unknown": "no figures",
    "waiting": "no acks yet",
}
_WORST_FIRST: tuple[State, ...] = (
    "missing",
    "stopped",
    "falling behind",
    "unknown",
    "waiting",
    "steady",
    "catching up",
    "keeping up",
    "idle",
)


def report(rows: Sequence[StatusRow], findings: list[Finding]) -> Report:
    rows = sorted(rows, key=_rank)
    waiting = {(row.migration.target, row.subscription.path): row.outlook.unacked for row in rows}
    data = {"subscriptions": [_data(row, waiting) for row in rows]}
    # A dead-letter subscription is worth a line only while it holds something.
    shown = [row for row in rows if not (row.holds_dead_letters and row.outlook.unacked == 0 and not row.failed)]
    return Report(findings, lead=[*_table(shown), ""], closing=_freshness(rows), data=data)


def _rank(row: StatusRow) -> tuple[Any, ...]:
    ahead = row.outlook
    until_loss = math.inf if ahead.seconds_until_loss is None else ahead.seconds_until_loss
    state = _WORST_FIRST.index(ahead.state)
    return "stream-gap" not in row.failed, not row.failed, until_loss, state, -(ahead.unacked or 0)


def _table(rows: Sequence[StatusRow]) -> list[str]:
    several_projects = len({row.migration.project for row in rows}) > 1
    cells = [["Subscription", "Backlog", "Oldest", "In/s", "Out/s", "Outlook"]]
    for row in rows[:_MOST_ROWS]:
        ahead, name = row.outlook, row.subscription.name
        cells.append(
            [
                f"{row.migration.project}/{name}" if several_projects else name,
                "?" if ahead.unacked is None else f"{ahead.unacked:,}",
                _duration(ahead.oldest_seconds) if ahead.unacked != 0 else "-",
                _rate(ahead.in_per_second),
                _rate(ahead.out_per_second),
                _outlook(row),
            ]
        )
    lines = columns(cells, right={1, 2, 3, 4})
    if rest := rows[_MOST_ROWS:]:
        states = Counter(row.outlook.state for row in rest)
        summed = ", ".join(f"{states[state]:,} {state}" for state in _WORST_FIRST if states[state])
        lines.append(f"and {len(rest):,} more: {summed}. --format json lists them all.")
    return lines


def _outlook(row: StatusRow) -> str:
    ahead = row.outlook
    words = _WORDS.get(ahead.state, ahead.state)
    if row.holds_dead_letters and ahead.unacked:
        words = f"{format_count(ahead.unacked, 'dead letter')} waiting"
    if ahead.seconds_until_loss == 0:
        words += "; losing changes now"
    elif ahead.seconds_until_loss is not None:
        words += f"; loses changes in {_duration(ahead.seconds_until_loss)}"
    elif ahead.seconds_to_catch_up is not None:
        words += f"; done in {_duration(ahead.seconds_to_catch_up)}"
    return f"HAS A GAP; {words}" if "stream-gap" in row.failed else words


def _duration(seconds: int | None) -> str:
    return "?" if seconds is None else format_duration(clock.rounded(seconds))


def _rate(per_second: float | None) -> str:
    if per_second is None:
        return "?"
    return f"{per_second:,.0f}" if per_second >= 10 else f"{per_second:.2g}"


def _freshness(rows: Sequence[StatusRow]) -> list[str]:
    ages = [row.outlook.figures_age_seconds for row in rows if row.outlook.figures_age_seconds is not None]
    if not ages:
        return []
    minutes = format_count(max(ages) // MINUTE + 1, "minute")
    return [f"The figures count messages, and are under {minutes} old."]


def _data(row: StatusRow, waiting: Mapping[tuple[str, str], int | None]) -> dict[str, Any]:
    one, migration = row.subscription, row.migration
    dead_letters = one.dead_letter.reader if one.dead_letter else one if row.holds_dead_letters else None
    return {
        "name": one.name,
        "migration": migration.name,
        "project": migration.project,
        "table": one.table,
        **asdict(row.outlook),
        "gap": "stream-gap" in row.failed,
        "dead_letters": waiting[migration.target, dead_letters.path] if dead_letters else 0,
    }
