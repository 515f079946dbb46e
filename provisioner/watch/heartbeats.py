"""`connector-silent`: finds a connector whose heartbeats came, and have stopped."""

from collections.abc import Sequence

from provisioner.cloud import clock, errors, monitoring
from provisioner.formats import suggest
from provisioner.spec import Migration
from provisioner.watch.evidence import Window, total
from provisioner.watch.readings import AGE, PUBLISHED, Readings, Samples, samples, until_now
from pubsub_policies.findings import Finding
from pubsub_policies.units import HOUR, format_duration

_RULE = "connector-silent"


def read_recent(readings: Readings, migrations: Sequence[Migration]) -> Samples:
    """Read what these migrations' connectors have published lately, in one query for the project."""
    ids: set[str] = set()
    longest = 0
    for migration in migrations:
        if migration.silence_limit:
            ids.update(topic.name for topic in migration.published_topics)
            longest = max(longest, migration.silence_limit)
    return until_now(readings.project, PUBLISHED, frozenset(ids), longest + monitoring.DELAY_SECONDS)


def findings(readings: Readings, migration: Migration, together: Sequence[Migration]) -> list[Finding]:
    """`together` holds the migrations that share the read. A connector that never started has no finding here."""
    side_topic, limit = migration.side_topic, migration.silence_limit
    if side_topic is None or limit is None:
        return []
    project = readings.project
    try:
        published = read_recent(readings, together)
        since = project.now() - limit - monitoring.DELAY_SECONDS
        # Debezium sends no heartbeat while it takes a snapshot, so a change shows that it is alive too.
        if any(total(published.get(topic.name, ()), since, project.now()) for topic in migration.published_topics):
            return [Finding(_RULE, "pass", side_topic.path, "the connector is publishing", evidence="called")]
        # With no sample of any backlog either, it is Monitoring that is silent, and the backlogs' findings say so.
        if not any(wanted.name in readings.recent(AGE) for wanted in migration.subscriptions):
            return []
        last = _last_heartbeat(readings, migration, side_topic.name)
    except errors.UNREADABLE as error:
        return [errors.unknown(error, _RULE, project.path, "look for heartbeats", monitoring.ROLE)]
    if last is None:
        return []

    message = (
        f"the connector has published nothing for over {format_duration(limit)}. Its last heartbeat came in the hour "
        f"before {clock.format_time(last)}, and the database is keeping its log from then on"
    )
    config = suggest.command("config", migration)
    fix = f"Restart the connector with what {config} prints, before that log fills the disk or expires."
    return [Finding(_RULE, "fail", side_topic.path, message, fix, "called")]


def _last_heartbeat(readings: Readings, migration: Migration, topic: str) -> float | None:
    now = readings.project.now()
    start = now - monitoring.HISTORY_SECONDS
    # Heartbeats from before a `destroy` were another stream's.
    for entry in readings.log().of(migration.topics[0].path):
        if entry.action == "destroy":
            start = max(start, entry.time + monitoring.SAMPLE_SECONDS)
    if start >= now:
        return None
    hours = samples(readings.project, PUBLISHED, [topic], Window(start, now), HOUR).get(topic, [])
    return max((hour.time for hour in hours if hour.value), default=None)
