"""What `status` prints: one table with the worst first, then the findings."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from provisioner.cloud import clock
from provisioner.formats.columns import columns
from provisioner.report import Report
from provisioner.watch.causes import CauseName
from provisioner.watch.outlook import State
from provisioner.watch.status import StatusRow
from pubsub_policies.findings import Finding
from pubsub_policies.units import MINUTE, format_count, format_duration

_MOST_ROWS = 20
_STATES: dict[State, str] = {
    "stopped": "nothing is being acked",
    "steady": "behind, and holding steady",
    "idle": "idle: nothing published or waiting",
    "unknown": "no figures",
    "waiting": "no acks yet",
}
# These say more than the state does.
_CAUSES: dict[CauseName, str] = {
    "late acks": "acks come after the deadline",
    "stuck change": "one change is stuck",
    "export failing": "the export is not keeping up",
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
    unacked = {(row.migration.target, row.subscription.path): row.outlook.unacked for row in rows}
    data = {"subscriptions": [_data(row, unacked) for row in rows]}
    shown = [row for row in rows if _is_worth_a_line(row)]
    if not shown:
        return Report(findings, data=data)
    return Report(findings, lead=[*_table(shown), ""], closing=_coverage(rows), data=data)


def _is_worth_a_line(row: StatusRow) -> bool:
    """A subscription for dead letters is shown only while it holds some."""
    return not row.holds_dead_letters or row.outlook.unacked != 0 or bool(row.failed)


def _rank(row: StatusRow) -> tuple[Any, ...]:
    outlook = row.outlook
    until_loss = math.inf
    if outlook.seconds_until_loss is not None:
        until_loss = outlook.seconds_until_loss
    return not row.has_gap, not row.failed, until_loss, _WORST_FIRST.index(outlook.state), -(outlook.unacked or 0)


def _table(rows: Sequence[StatusRow]) -> list[str]:
    has_several_projects = len({row.migration.project for row in rows}) > 1
    cells = [["Subscription", "Backlog", "Oldest", "In/s", "Out/s", "Outlook"]]
    for row in rows[:_MOST_ROWS]:
        name = row.subscription.name
        if has_several_projects:
            name = f"{row.migration.project}/{name}"
        rates = [_rate(row.outlook.in_per_second), _rate(row.outlook.out_per_second)]
        cells.append([name, *_backlog(row), *rates, _outlook(row)])
    lines = columns(cells, right={1, 2, 3, 4})

    rest = rows[_MOST_ROWS:]
    if rest:
        states = Counter(row.outlook.state for row in rest)
        summed = ", ".join(f"{states[state]:,} {state}" for state in _WORST_FIRST if states[state])
        lines.append(f"and {len(rest):,} more: {summed}. --format json lists them all.")
    return lines


def _backlog(row: StatusRow) -> list[str]:
    """Return the cells for how many changes wait, and for the age of the oldest."""
    unacked, oldest = row.outlook.unacked, row.outlook.oldest_seconds
    if unacked is None or oldest is None:
        return ["?", "?"]
    if unacked == 0:
        return ["0", "-"]
    return [f"{unacked:,}", _duration(oldest)]


def _outlook(row: StatusRow) -> str:
    outlook = row.outlook
    words = _STATES.get(outlook.state, outlook.state)
    if row.cause:
        words = _CAUSES.get(row.cause.name, words)
    if row.holds_dead_letters and outlook.unacked:
        words = f"{format_count(outlook.unacked, 'dead letter')} waiting"

    if outlook.seconds_until_loss == 0:
        words += "; losing changes now"
    elif outlook.seconds_until_loss is not None:
        words += f"; loses changes in {_duration(outlook.seconds_until_loss)}"
    elif outlook.seconds_to_catch_up is not None:
        words += f"; done in {_duration(outlook.seconds_to_catch_up)}"
    if row.has_gap:
        return f"HAS A GAP; {words}"
    return words


def _duration(seconds: int) -> str:
    return format_duration(clock.rounded(seconds))


def _rate(per_second: float | None) -> str:
    if per_second is None:
        return "?"
    if per_second >= 10:
        return f"{per_second:,.0f}"
    return f"{per_second:.2g}"


def _coverage(rows: Sequence[StatusRow]) -> list[str]:
    lines = []
    ages = [row.outlook.figures_age_seconds for row in rows if row.outlook.figures_age_seconds is not None]
    if ages:
        minutes = format_count(max(ages) // MINUTE + 1, "minute")
        lines.append(f"The figures count messages in Pub/Sub, and are under {minutes} old.")
    if any(row.subscription.ordering and not row.holds_dead_letters for row in rows):
        lines.append("Not checked: whether publishers set ordering keys. No metric shows that, but `peek` does.")
    return lines


def _data(row: StatusRow, unacked: Mapping[tuple[str, str], int | None]) -> dict[str, Any]:
    wanted, migration = row.subscription, row.migration
    dead_letters: int | None = 0
    if row.holds_dead_letters:
        dead_letters = row.outlook.unacked
    elif wanted.dead_letter and wanted.dead_letter.reader:
        dead_letters = unacked[migration.target, wanted.dead_letter.reader.path]
    elif wanted.dead_letter:
        # They go to someone else's topic, whose subscriptions are not ours to count.
        dead_letters = None
    return {
        "name": wanted.name,
        "migration": migration.title,
        "project": migration.project,
        "table": wanted.table,
        **asdict(row.outlook),
        "cause": row.cause and row.cause.name,
        "gap": row.has_gap,
        "dead_letters": dead_letters,
    }
