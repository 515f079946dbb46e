"""Tells the user when an edit changes what `config` prints, since the connector must then be restarted."""

from provisioner import connectors
from provisioner.engine import changes as planned
from provisioner.formats import suggest
from provisioner.lifecycle import stored
from provisioner.lifecycle.context import Job
from provisioner.lifecycle.proposal import Proposal
from provisioner.report.common import printable
from pubsub_policies.findings import Finding
from pubsub_policies.units import format_count, format_list

_MOST_LINES = 20
_LONGEST_LINE = 200


def _changed_lines(job: Job) -> list[str]:
    """Compare with what the last apply recorded. An earlier release recorded nothing, and then nothing is known."""
    before = stored.last_connector_settings(job)
    now = connectors.printed_settings(job.migration)
    if not (before and now):
        return []
    kept = set(before) & set(now)
    removed = [f"- {line}" for line in before if line not in kept]
    return removed + [f"+ {line}" for line in now if line not in kept]


def description(job: Job) -> list[str]:
    changed = _changed_lines(job)
    if not changed:
        return []
    lines = ["The connector's settings change:"]
    for line in changed[:_MOST_LINES]:
        if len(line) > _LONGEST_LINE:
            line = f"{line[:_LONGEST_LINE]}…"
        lines.append(f"  {printable(line)}")
    if len(changed) > _MOST_LINES:
        lines.append(f"  and {format_count(len(changed) - _MOST_LINES, 'more line')}")
    return lines


def findings(job: Job, proposal: Proposal) -> list[Finding]:
    migration = job.migration
    topic_actions = {change.action for change in proposal.changes if change.type == planned.TOPIC}
    keys = dict.fromkeys(line[2:].partition("=")[0] for line in _changed_lines(job))
    if keys:
        message = f"the connector's settings change ({format_list(list(keys))})"
    elif _cannot_compare(job):
        message = "an earlier release did not record the connector's settings, so they may have changed"
    else:
        return []

    # The connector stops at a topic that is missing, whether it is not yet made or already gone.
    when = "before you apply this" if "delete" in topic_actions else "once this is applied"
    fix = f"Restart the connector on the new output of {suggest.command('config', migration)} {when}."
    return [Finding("restart-connector", "warn", migration.title, message, fix)]


def _cannot_compare(job: Job) -> bool:
    """Only Debezium's settings depend on the spec's tables and events, and their defaults differ between releases."""
    last = stored.before(job).record
    if last is None or not last.state_digest or last.connector_settings is not None:
        return False
    return job.migration.spec.connector == "debezium" and not job.migration.subscribes_only
