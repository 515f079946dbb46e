"""Runs one job on several migrations at once. One failure neither stops nor hides the others."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, TypeVar

from provisioner import concurrency, progress
from provisioner.errors import CannotFinish, ProvisionerError
from provisioner.formats.columns import columns
from provisioner.report import Report
from provisioner.spec import Migration
from provisioner.target import Target, open_target
from pubsub_policies.findings import Finding

if TYPE_CHECKING:
    from provisioner.cloud import Cloud

R = TypeVar("R")

# Threads mostly wait. Terraform's processes, which take the memory, have their own limit.
_AT_ONCE = 32
_RESULTS = {0: "ok", 1: "FAILED", 3: "UNKNOWN"}


@contextmanager
def targets_of(migrations: Sequence[Migration]) -> Iterator[dict[str, Target]]:
    with ExitStack() as stack:
        names = sorted({migration.target for migration in migrations})
        yield {name: stack.enter_context(open_target(name)) for name in names}


def _attempt(migration: Migration, work: Callable[[Migration], R]) -> R | Report:
    """Do the work for one migration of several. An error becomes its report, so that the others go on."""
    progress.prefix.set(f"[{migration.name}] ")
    try:
        return _explained(lambda: work(migration))
    except CannotFinish as error:
        return Report([Finding("run", "unknown", migration.name, str(error))], migration.target)
    except ProvisionerError as error:
        return Report([Finding("run", "fail", migration.name, str(error))], migration.target)


def _explained(work: Callable[[], R]) -> R:
    try:
        return work()
    except ProvisionerError:
        raise
    except OSError as error:
        raise CannotFinish(f"{error}.") from error
    except Exception:
        # Google's libraries are slow to load, and not every command needs them.
        from provisioner.cloud import errors

        with errors.explained():
            raise


def each(migrations: Sequence[Migration], work: Callable[[Migration], R], alone: bool) -> list[R | Report]:
    """Do the work for every migration. `alone` means that the run has no other migration, so an error ends it."""
    if alone:
        # The work stays in this thread, where Ctrl-C reaches its own clean-up.
        return [_explained(lambda: work(migrations[0]))]
    return concurrency.each(lambda migration: _attempt(migration, work), migrations, _AT_ONCE)


def run(migrations: Sequence[Migration], work: Callable[["Cloud", Migration], Report]) -> Report:
    """Connect each migration to its project, do the work, and combine the reports."""
    with targets_of(migrations) as targets:
        from provisioner.cloud import Cloud

        def connect_and_work(migration: Migration) -> Report:
            return work(Cloud(targets[migration.target], migration.project, migration.region), migration)

        reports = each(migrations, connect_and_work, alone=len(migrations) == 1)
        return combined(migrations, reports, targets)


def combined(
    migrations: Sequence[Migration],
    reports: Sequence[Report],
    targets: Mapping[str, Target],
    closing: Sequence[str] = (),
) -> Report:
    """Return one migration's own report, or the sum of several. Either way it carries the targets' notices."""
    report = reports[0] if len(reports) == 1 else _summed(migrations, reports)
    report.closing += closing
    report.target = "+".join(targets)
    for target in targets.values():
        for line in target.notice:
            if len(targets) > 1:
                line = f"For migrations on {target.name}: {line}"
            if line not in report.closing:
                report.closing.append(line)
    return report


def _summed(migrations: Sequence[Migration], reports: Sequence[Report]) -> Report:
    summed = Report([], data={"migrations": []})
    rows = [["Migration", "Project", "Target", "Result", "Checks", "Add/change/destroy"]]
    changes: Counter[str] = Counter()
    for migration, report in zip(migrations, reports, strict=True):
        summed.findings += report.findings
        changes.update(report.data.get("changes", {}))
        about = {"name": migration.name, "project": migration.project, "target": migration.target}
        summed.data["migrations"].append(
            {**about, "ok": report.exit_code == 0, "exit_code": report.exit_code, **report.data}
        )
        rows.append([*about.values(), _RESULTS[report.exit_code], _count_findings(report), _count_changes(report)])

    if changes:
        summed.data["changes"] = dict(changes)
    else:
        rows = [row[:-1] for row in rows]
    summed.closing = columns(rows)
    return summed


def _count_findings(report: Report) -> str:
    counts = Counter(finding.status for finding in report.findings)
    return ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))


def _count_changes(report: Report) -> str:
    if "changes" not in report.data:
        return "-"
    return "/".join(str(count) for count in report.data["changes"].values())
