"""A source database: the connection to it, its tables, its health, the SQL that sets it up, and its workload."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from provisioner import concurrency
from provisioner.connectors.debezium.capture import capture_of
from provisioner.errors import BadInput
from provisioner.report import Report
from provisioner.source.tables import SourceInspection
from pubsub_policies.findings import Finding
from pubsub_policies.units import format_list
from pubsub_policies.waivers import apply_waivers

if TYPE_CHECKING:
    from provisioner.spec import Migration

# A fleet's streams often share a server, which should not get a connection from each at once.
_AT_ONCE = 4


def unchecked_source(migration: "Migration", reason: str = "`verify` and `status` check it") -> SourceInspection:
    if not migration.spec.source:
        reason = "the spec has no `source`"
    return SourceInspection([], f"the database was not checked ({reason})")


def check_source(migration: "Migration", skip: bool = False) -> SourceInspection:
    """Check the spec's database, or say why it was not checked. The caller applies waivers."""
    if skip or not migration.spec.source:
        return unchecked_source(migration, "--no-source")
    from provisioner.source.inspection import inspect

    try:
        capture = capture_of(migration)
    except BadInput as error:
        # `status` accepts a faulty spec, so that the rest of its stream can still be watched.
        finding = Finding("source-connection", "unknown", migration.name, str(error).rstrip("."), "Correct the spec.")
        return SourceInspection([finding], "the database was not checked, as `source` is faulty")
    assert capture is not None
    return inspect(capture)


def add_checks(report: Report, migrations: Sequence["Migration"], skip: bool) -> None:
    """Add each source's findings to a report, and lines that say what was covered."""
    inspections = concurrency.each(lambda migration: check_source(migration, skip), migrations, _AT_ONCE)
    titles_by_coverage: dict[str, list[str]] = {}
    report.data["sources"] = []
    for migration, inspection in zip(migrations, inspections, strict=True):
        report.findings += apply_waivers(inspection.findings, migration.waivers, report_unused=False)
        titles_by_coverage.setdefault(inspection.coverage, []).append(migration.title)
        report.data["sources"].append({"migration": migration.title, "checked": bool(inspection.tables)})
    for coverage, titles in titles_by_coverage.items():
        subject = "Source" if len(migrations) == 1 else f"Source of {format_list(titles)}"
        report.closing.append(f"{subject}: {coverage}.")


def cleanup_lines(migration: "Migration") -> list[str]:
    """Say what a destroyed stream leaves in its database, with the SQL that removes it. This does not connect."""
    from provisioner.source.mysql import setup as mysql_setup
    from provisioner.source.postgresql import setup as postgresql_setup

    capture = capture_of(migration)
    if capture is None:
        return []
    database = capture.url.database
    if capture.url.product == "mysql":
        lead = f"Stop Debezium. To remove its tables from the server of {database}, run this as an administrator:"
        statements = mysql_setup.cleanup(capture)
    else:
        lead = (
            f"Stop Debezium, then run this in {database} as an administrator. "
            "Until the slot is dropped, PostgreSQL keeps all new log for it, and the disk fills."
        )
        statements = postgresql_setup.cleanup(capture)
    return [lead, *(f"  {statement}" for statement in statements)]
