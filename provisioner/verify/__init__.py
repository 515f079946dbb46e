"""Verifies a live stream: its settings, what its account can do, and delivery on a test copy."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

# Every verification asks Resource Manager. Importing its client now is faster than among the first reads, which wait.
import google.cloud.resourcemanager_v3  # noqa: F401

from provisioner import backoff, progress, watch
from provisioner.cloud import Cloud, errors
from provisioner.cloud.errors import Propagating
from provisioner.cloud.project import Project, Projects
from provisioner.concurrency import Once
from provisioner.source import unchecked_source
from provisioner.source.tables import SourceInspection
from provisioner.spec import Migration
from provisioner.spec.advice import advice
from provisioner.verify import fixes, preflight, summary
from provisioner.verify import receipt as receipts
from provisioner.verify.checks import (
    access,
    acting,
    alerts,
    bigquery_columns,
    drift,
    elsewhere,
    excess,
    health,
    readers,
    rules,
    upkeep,
)
from provisioner.verify.probe import schedule
from provisioner.verify.read.live import LiveStream
from provisioner.verify.receipt import Receipt, differences
from pubsub_policies import paths, roles
from pubsub_policies.findings import Finding
from pubsub_policies.options import RuleOptions
from pubsub_policies.waivers import apply_waivers

__all__ = ["LiveStream", "Receipt", "Verification", "Verifier", "differences"]


@dataclass(frozen=True)
class Verification:
    findings: list[Finding]
    # These say what was covered, and how.
    lines: list[str]
    receipt: Receipt = field(default_factory=dict)


class Verifier:
    """A run has one Verifier, so that its migrations share the reads of a project and the probes."""

    def __init__(self, projects: Projects | None = None, migrations: Sequence[Migration] = ()) -> None:
        # These show each project as it was before the run applied anything.
        self.projects = projects or Projects()
        self.watcher = watch.Watcher(migrations)
        self._whole_run = Once()

    def preflight(self, cloud: Cloud, migration: Migration, applying: bool) -> list[Finding]:
        """Check what a plan needs. `applying` adds what an apply and its verification need."""
        return preflight.check(self.projects.of(cloud), migration, applying)

    def read(self, cloud: Cloud, migration: Migration, key: Mapping[str, Any] | None = None) -> LiveStream:
        """Read a stream that this run has not changed. The read shares the run's earlier answers."""
        readings = self.watcher.read(self.projects.of(cloud), migration)
        return LiveStream(cloud, readings, migration, key, self._whole_run)

    def probe_ahead(self, cloud: Cloud, migration: Migration) -> None:
        """Probe beside an apply, so that the verification which follows finds its probe done."""
        schedule.ahead(cloud, migration, self._whole_run)

    def verify(
        self,
        cloud: Cloud,
        migration: Migration,
        *,
        stream: LiveStream | None = None,
        receipt: Receipt | None = None,
        probe: bool = True,
        key: Mapping[str, Any] | None = None,
        wait: float = 0,
        only_warn: Collection[str] = (),
        source: SourceInspection | None = None,
    ) -> Verification:
        """Judge `stream`, or else a fresh read. A probe that `receipt` shows to have passed is not repeated.

        `wait` is how many seconds to give findings that time alone may cure. A failure of a rule in `only_warn`
        becomes a warning. The caller reports unused waivers. This never connects to the database: `source` is what the
        caller found there.
        """
        for attempt, seconds_left in enumerate(backoff.tries(wait, first=0.5, longest=15), 1):
            if stream is None:
                readings = self.watcher.read(Project(cloud), migration, alone=True)
                stream = LiveStream(cloud, readings, migration, key, self._whole_run)
            result = self._judge(stream, probe, receipt, attempt, only_warn)
            awaited = _worth_waiting_for(result.findings)
            if awaited is None or not seconds_left:
                break
            about = f"{paths.short_id(awaited.resource)}: {awaited.message}"
            progress.say(f"Waiting for Google to catch up, {seconds_left:.0f} s more at most. {about}")
            stream = None
        return _with_source(result, self.projects.of(cloud), migration, source or unchecked_source(migration))

    def _judge(
        self, stream: LiveStream, probe: bool, receipt: Receipt | None, attempt: int, only_warn: Collection[str]
    ) -> Verification:
        try:
            stream.project.topics_and_subscriptions()
        except errors.UNREADABLE as error:
            # Unless a role is all that is lacking, every check would only repeat this one cause.
            if not errors.is_denied(error):
                return Verification([_unreachable(stream, error)], ["Nothing was verified: Pub/Sub could not be read."])

        probed = schedule.Probed()
        if probe:
            probed = schedule.run(stream, receipts.probed(receipt), self._whole_run, attempt)
        findings = [*_checks(stream), *drift.newer_settings(stream, probed.filled_in), *probed.findings]
        findings = apply_waivers(findings, stream.migration.waivers, report_unused=False)
        for index, finding in enumerate(findings):
            if finding.rule in only_warn and finding.status == "fail":
                findings[index] = replace(finding, status="warn")
        return Verification(findings, summary.lines(stream, findings, probed), receipts.issue(stream, probed.passed))


def _with_source(
    result: Verification, project: Project, migration: Migration, source: SourceInspection
) -> Verification:
    findings = [*source.findings, *bigquery_columns.check(project, migration, source.tables)]
    findings = apply_waivers(findings, migration.waivers, report_unused=False)
    *covered, not_verified = result.lines
    lines = [*covered, f"Source: {source.coverage}.", not_verified]
    return replace(result, findings=[*result.findings, *findings], lines=lines)


def _checks(stream: LiveStream) -> list[Finding]:
    migration = stream.migration
    compared = [
        *health.presence(stream),
        *health.existing_topics(stream),
        *health.states(stream),
        *watch.findings(stream.readings, migration),
        *drift.check(stream),
        *acting.check(stream),
        *access.check(stream),
        *excess.check(stream),
        *elsewhere.check(stream),
        *readers.check(stream),
        *upkeep.check(stream),
        *alerts.check(stream.project, migration),
    ]
    for finding in advice(migration):
        # The spec alone cannot tell who was given access elsewhere, and `access` has looked.
        if finding.rule != "no-consumer":
            compared.append(finding)
    judged = rules.run(stream.estate, RuleOptions(members=stream.members, for_spec=True))
    return compared + rules.with_spec_fixes(judged, compared, fixes.provision(migration))


def _unreachable(stream: LiveStream, error: Exception) -> Finding:
    project = stream.project
    # The API may instead be off in the project that the operator's calls are charged to.
    if isinstance(error, errors.ApiDisabled) and project.is_named(error.project):
        symptom = '"API has not been used in project … or it is disabled"'
        message = f"{error.api} is disabled, so a connector stops with {symptom}"
        return Propagating("missing", "fail", project.path, message, fixes.enable(error.api, project.id), "called")
    return errors.unknown(error, "missing", project.path, "read its topics and subscriptions", roles.VIEWER)


def _worth_waiting_for(findings: list[Finding]) -> Finding | None:
    """Return the first finding that time may cure. A failure that time cannot cure makes waiting pointless."""
    awaited = None
    for finding in findings:
        if finding.status == "fail" and not isinstance(finding, Propagating):
            return None
        if awaited is None and finding.status in ("fail", "unknown") and isinstance(finding, Propagating):
            awaited = finding
    return awaited
