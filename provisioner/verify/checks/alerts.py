"""Checks that each of a migration's alert policies, and its dashboard, exists once and is as it was rendered."""

from collections.abc import Iterator, Sequence

from provisioner.cloud import errors, monitoring
from provisioner.cloud.project import Json, Project
from provisioner.engine import alerts
from provisioner.engine.alerts import Alert
from provisioner.spec import Migration
from provisioner.verify import fixes
from pubsub_policies import paths
from pubsub_policies.findings import Finding


def check(project: Project, migration: Migration) -> Iterator[Finding]:
    if migration.spec.alerts is None:
        return
    topic = paths.topic(paths.project_id_of(migration.topics[0].path), migration.topic_name)
    try:
        for alert in alerts.policies(migration):
            policies = project.alerts_labelled(alert.labels)
            fault = ""
            if policies:
                fault = _policy_fault(policies[0], alert, migration.spec.alerts.channels)
            yield _finding(migration, alert.path, f"its {alert.kind} alert", policies, fault)
    except errors.UNREADABLE as error:
        yield errors.unknown(error, "missing", topic, "list the alert policies", monitoring.ROLE)

    wanted = alerts.dashboard(migration)
    try:
        dashboards = project.dashboards_labelled(wanted["labels"])
    except errors.UNREADABLE as error:
        yield errors.unknown(error, "missing", topic, "list the dashboards", monitoring.ROLE)
        return
    fault = ""
    if dashboards and not _contains(dashboards[0], wanted):
        fault = "has other charts than were rendered"
    yield _finding(migration, topic, "the backlog dashboard", dashboards, fault)


def _finding(migration: Migration, path: str, what: str, copies: Sequence[Json], fault: str) -> Finding:
    if not copies:
        return Finding("missing", "fail", path, f"{what} does not exist", fixes.provision(migration), "called")
    if len(copies) > 1:
        names = ", ".join(sorted(copy["name"] for copy in copies))
        fix = "Two Terraform states may manage this stream. Keep one, and delete the copies that it does not hold."
        return Finding("drift", "fail", path, f"{what} exists {len(copies)} times: {names}", fix, "called")
    if fault:
        return Finding("drift", "fail", path, f"{what} {fault}", fixes.provision(migration), "called")
    return Finding("drift", "pass", path, f"{what} is as it was rendered", evidence="called")


def _policy_fault(policy: Json, alert: Alert, channels: Sequence[str]) -> str:
    if not policy.get("enabled"):
        return "is disabled"
    # Channels are compared by id alone, since the API may name a channel's project by its number.
    notified = sorted(map(paths.short_id, policy.get("notificationChannels", ())))
    wanted = sorted(map(paths.short_id, channels))
    if notified != wanted:
        return f"notifies {', '.join(notified) or 'no channel'}; the spec says {', '.join(wanted) or 'none'}"
    conditions = policy.get("conditions", [])
    if len(conditions) != 1:
        return f"has {len(conditions)} conditions; it was rendered with one"
    threshold = conditions[0].get("conditionThreshold", {})
    differing = [name for name, value in alert.threshold.items() if not _contains(threshold.get(name), value)]
    if differing:
        return f"has a condition that differs in {', '.join(differing)}"
    return ""


def _contains(live: object, wanted: object) -> bool:
    """Say whether `live` has all that is wanted. Google adds fields of its own, and leaves out zeros and empty ones."""
    if not wanted or wanted == "0s":
        return not live or live == wanted
    if isinstance(wanted, dict):
        return isinstance(live, dict) and all(_contains(live.get(name), value) for name, value in wanted.items())
    if isinstance(wanted, list):
        return isinstance(live, list) and len(live) == len(wanted) and all(map(_contains, live, wanted))
    if isinstance(wanted, str) and isinstance(live, str):
        # The order of a filter's terms means nothing, and it has differed between releases.
        return sorted(live.split(" AND ")) == sorted(wanted.split(" AND "))
    return live == wanted
