"""How a live stream is doing: what it has lost, what it is about to lose, and what waits. `verify` shares this."""

from collections.abc import Hashable, Sequence

from provisioner.cloud.audit_log import AuditLog
from provisioner.cloud.project import Project
from provisioner.spec import Migration
from provisioner.watch import backlogs, inspection, journals
from provisioner.watch.readings import Readings, read_log
from pubsub_policies.findings import Finding


class Watcher:
    """Makes the readings of one run.

    A project may list its audit log only 60 times a minute, so the log is read once and kept through any applies.
    """

    def __init__(self, migrations: Sequence[Migration] = ()) -> None:
        self._migrations = migrations
        self._logs: dict[Hashable, AuditLog] = {}

    def read(self, project: Project, migration: Migration, alone: bool = False) -> Readings:
        """Return readings that cover a migration and the run's others in its project.

        After an apply, nobody shares the fresh read, so the metrics are read for that migration `alone`.
        """
        place = (migration.target, migration.project)
        together = [other for other in self._migrations if (other.target, other.project) == place]
        if migration.path not in [other.path for other in together]:
            together = [migration]
        key = ("audit log", *place, together[0].path)

        def read_log_once() -> AuditLog:
            # A failure is not kept, since an apply may cure it.
            if key not in self._logs:
                self._logs[key] = read_log(project, together)
            return self._logs[key]

        return Readings(project, [migration] if alone else together, lambda: project.once(key, read_log_once))


def findings(readings: Readings, migration: Migration) -> list[Finding]:
    return findings_of_each(readings, [migration])[0]


def findings_of_each(readings: Readings, migrations: Sequence[Migration]) -> list[list[Finding]]:
    """Judge several migrations of one project together, so that they share their reads."""
    results = []
    for found in inspection.inspect_each(readings, migrations):
        migration = found.migration
        results.append(
            [
                *found.findings(),
                *backlogs.findings(readings, migration),
                *journals.findings_in(readings.project, migration),
            ]
        )
    return results
