"""Writes the report of `status` in Prometheus's text format. A figure that is not known has no sample."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import get_args

from provisioner.report import Report
from provisioner.watch.outlook import State

Sample = tuple[Mapping[str, str], float]

# Each field of a subscription in the JSON has a metric, whose name here follows "provisioner_subscription_".
_GAUGES = {
    "unacked": ("unacked_messages", "Messages that are waiting for an ack."),
    "oldest_seconds": ("oldest_unacked_seconds", "Age of the oldest waiting message."),
    "in_per_second": ("in_messages_per_second", "Messages that reached the backlog, over the last minutes."),
    "out_per_second": ("out_messages_per_second", "Messages that were acked, over the last minutes."),
    "seconds_to_catch_up": ("catch_up_seconds", "Time until the backlog is gone, if it is shrinking."),
    "seconds_until_loss": ("until_loss_seconds", "Time until a change expires unread, if that is coming."),
    "figures_age_seconds": ("figures_age_seconds", "How long ago Cloud Monitoring took these figures."),
    "dead_letters": ("dead_letters", "Dead letters that are waiting. A consumer's tables share one count."),
    "gap": ("gap", "1 if changes may have been lost, and nobody has accepted that."),
}


def render(report: Report) -> str:
    rows = report.data.get("subscriptions", [])
    lines = []
    for field, (name, description) in _GAUGES.items():
        samples = [(_identity(row), row[field]) for row in rows if row[field] is not None]
        lines += _gauge(f"subscription_{name}", description, samples)

    states: list[Sample] = []
    causes: list[Sample] = []
    for row in rows:
        states += [({**_identity(row), "state": state}, state == row["state"]) for state in get_args(State)]
        if row["cause"]:
            causes.append(({**_identity(row), "cause": row["cause"]}, 1))
    lines += _gauge("subscription_state", "1 for the state that the backlog is in, and 0 for the others.", states)
    lines += _gauge("subscription_cause", "1 for the reason why a backlog is not being cleared.", causes)

    counts = Counter((found.rule, found.status, found.resource) for found in report.findings if found.status != "pass")
    findings: list[Sample] = []
    for (rule, status, resource), count in counts.items():
        findings.append(({"rule": rule, "status": status, "resource": resource}, count))
    lines += _gauge("findings", "Findings other than passes.", findings)
    lines += _gauge("status_exit_code", "0 is healthy, 1 a failure, 2 a bad spec, 3 unknown.", [({}, report.exit_code)])
    return "\n".join(lines) + "\n"


def _identity(row: Mapping[str, str | None]) -> dict[str, str]:
    labels = {
        "project": row["project"],
        "migration": row["migration"],
        "subscription": row["name"],
        "table": row["table"],
    }
    return {name: value for name, value in labels.items() if value}


def _gauge(name: str, description: str, samples: Sequence[Sample]) -> list[str]:
    name = f"provisioner_{name}"
    lines = [f"# HELP {name} {description}", f"# TYPE {name} gauge"]
    for labels, value in samples:
        pairs = ",".join(f'{label}="{_escaped(text)}"' for label, text in labels.items())
        if pairs:
            pairs = f"{{{pairs}}}"
        lines.append(f"{name}{pairs} {float(value):.12g}")
    return lines


def _escaped(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
