"""Runs one job on several migrations at once. One failure neither stops nor hides the others."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

from provisioner import concurrency, folders, progress, spec
from provisioner.errors import CannotFinish, ProvisionerError
from provisioner.formats.columns import columns
from provisioner.report import Report
from provisioner.spec import BrokenSpec, LoadedSpecs, Migration
from provisioner.target import Target, open_target
from pubsub_policies.findings import Finding

if TYPE_CHECKING:
    from provisioner.cloud import Cloud

R = TypeVar("R")

# Threads mostly wait. Terraform's processes, which take the memory, have their own limit.
_AT_ONCE = 32
_RESULTS = {0: "ok", 1: "FAILED", 2: "BAD SPEC", 3: "UNKNOWN"}


def load(
    names: Sequence[str], every: bool, target: str | None, strict: bool = True, managed: bool = False
) -> LoadedSpecs:
    """Load a run's specs. A bad one is only one failure of the run, unless it is the one spec that was named."""
    loaded = spec.load_each(names, every, target, strict, managed)
    if not every and len(loaded.migrations) + len(loaded.broken) == 1:
        loaded.all_or_none()
    return loaded


def broken_findings(broken: Sequence[BrokenSpec]) -> list[Finding]:
    findings = []
    for bad in broken:
        findings += [replace(finding, fix="Correct the spec. It was skipped.") for finding in bad.findings()]
    return findings


@contextmanager
def targets_of(migrations: Sequence[Migration]) -> Iterator[dict[str, Target]]:
    with ExitStack() as stack:
        names = sorted({migration.target for migration in migrations})
        yield {name: stack.enter_context(open_target(name)) for name in names}


def _attempt(migration: Migration, work: Callable[[Migration], R]) -> R | Report:
    """Do the work for one migration of several. An error becomes its report, so that the others go on."""
    progress.prefix.set(f"[{migration.title}] ")
    try:
        return _explained(lambda: work(migration))
    except CannotFinish as error:
        return Report([Finding("run", "unknown", migration.title, str(error))], migration.target)
    except ProvisionerError as error:
        return Report([Finding("run", "fail", migration.title, str(error))], migration.target)


def _explained(work: Callable[[], R]) -> R:
    try:
        return work()
    except ProvisionerError:
        raise
    except OSError as error:
        raise CannotFinish(folders.explain(error)) from error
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


def run(
    migrations: Sequence[Migration], work: Callable[["Cloud", Migration], Report], broken: Sequence[BrokenSpec] = ()
) -> Report:
    """Connect each migration to its project, do the work, and combine the reports."""
    with targets_of(migrations) as targets:
        from provisioner.cloud.deployer import cloud_for

        def connect_and_work(migration: Migration) -> Report:
            return work(cloud_for(targets[migration.target], migration), migration)

        reports = each(migrations, connect_and_work, alone=len(migrations) == 1 and not broken)
        return combined(migrations, reports, targets, broken=broken)


def combined(
    migrations: Sequence[Migration],
    reports: Sequence[Report],
    targets: Mapping[str, Target],
    closing: Sequence[str] = (),
    broken: Sequence[BrokenSpec] = (),
) -> Report:
    """Return one migration's own report, or the sum of several. Either way it carries the targets' notices."""
    if len(reports) == 1 and not broken:
        report = reports[0]
    else:
        report = _summed(migrations, reports, broken)
    report.closing += closing
    report.target = "+".join(targets) or None
    for target in targets.values():
        for line in target.notice:
            if len(targets) > 1:
                line = f"For migrations on {target.name}: {line}"
            if line not in report.closing:
                report.closing.append(line)
    return report


def _summed(migrations: Sequence[Migration], reports: Sequence[Report], broken: Sequence[BrokenSpec]) -> Report:
    summed = Report(broken_findings(broken), data={"migrations": []}, bad_input=bool(broken))
    rows = [["Migration", "Project", "Target", "Result", "Checks", "Add/change/destroy"]]
    changes: Counter[str] = Counter()
    for migration, report in zip(migrations, reports, strict=True):
        summed.findings += report.findings
        changes.update(report.data.get("changes", {}))
        about = {"name": migration.title, "project": migration.project, "target": migration.target}
        summed.data["migrations"].append(
            {**about, "ok": report.exit_code == 0, "exit_code": report.exit_code, **report.data}
        )
        rows.append([*about.values(), _RESULTS[report.exit_code], _count_findings(report), _count_changes(report)])
    for bad in broken:
        summed.data["migrations"].append(
            {"name": bad.title, "project": None, "target": None, "ok": False, "exit_code": 2}
        )
        rows.append([bad.title, "-", "-", _RESULTS[2], "-", "-"])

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
