"""Gathers the evidence on a migration's subscriptions, and reports their gaps as `stream-gap`. It only reads."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from provisioner import concurrency
from provisioner.cloud import audit_log, clock, errors, labels, monitoring
from provisioner.cloud.audit_log import AuditLog
from provisioner.cloud.labels import Gap
from provisioner.formats import suggest
from provisioner.spec.migration import Migration, WantedSubscription
from provisioner.stream import snapshots
from provisioner.watch import backlogs, expiry, gaps
from provisioner.watch.evidence import Closeup, GapEvidence, Window, merged
from provisioner.watch.gaps import GapVerdict
from provisioner.watch.readings import AGE, DEAD_LETTERS, Readings, Samples
from pubsub_policies.findings import Finding
from pubsub_policies.units import MINUTE

RULE = "stream-gap"
_LOOK_BACK = "look back for lost changes"
_MOST_REASONS = 3
# A suggested replay must still be within the topic's retention when someone runs it.
_TIME_TO_ACT = 10 * MINUTE


class Case(NamedTuple):
    evidence: GapEvidence
    verdict: GapVerdict

    @property
    def path(self) -> str:
        return self.evidence.wanted.path


@dataclass(frozen=True)
class Inspection:
    readings: Readings
    migration: Migration
    # This is empty if Pub/Sub itself could not be read.
    cases: list[Case]
    # Each of these says that some evidence could not be read.
    unread: list[Finding]

    def findings(self) -> list[Finding]:
        """Return the findings with nothing accepted. Those that a user can accept have `confirm` set."""
        open_by_consumer: Counter[str] = Counter()
        for evidence, verdict in self.cases:
            if verdict.gap or verdict.doubts:
                open_by_consumer[evidence.wanted.stem] += 1

        findings = list(self.unread)
        for case in self.cases:
            is_alone = open_by_consumer[case.evidence.wanted.stem] == 1
            findings += self._findings_of(case, is_alone)
        return findings

    def _findings_of(self, case: Case, is_alone: bool) -> list[Finding]:
        evidence, verdict = case
        stem = evidence.wanted.stem
        if verdict.gap:
            message = _describe(verdict.gap, verdict.reasons)
            fix = _fix(self.migration, case, is_alone)
            return [Finding(RULE, "fail", case.path, message, fix, "called", confirm=stem)]
        if self.unread or evidence.live is None:
            return []

        doubted = merged(*(doubt.gap for doubt in verdict.doubts))
        if doubted:
            message = _describe(doubted, [doubt.reason for doubt in verdict.doubts])
            accept = _accept_command(self.migration, evidence.wanted, is_alone)
            fix = f"Find out whether the consumer got them, and reload them if not. Then run {accept}."
            return [Finding(RULE, "unknown", case.path, message, fix, "called", confirm=stem)]
        if not evidence.daily_ages and expiry.could_have_expired(evidence):
            return [backlogs.no_figure(RULE, case.path, _LOOK_BACK)]
        if verdict.warnings:
            return [Finding(RULE, "warn", case.path, warning, evidence="called") for warning in verdict.warnings]
        return [Finding(RULE, "pass", case.path, "Pub/Sub shows no sign of a lost change", evidence="called")]


def inspect(readings: Readings, migration: Migration, in_state: Collection[str] = ()) -> Inspection:
    """`in_state` holds the paths of the subscriptions in Terraform's state."""
    return inspect_each(readings, [migration], in_state)[0]


def inspect_each(
    readings: Readings, migrations: Sequence[Migration], in_state: Collection[str] = ()
) -> list[Inspection]:
    """Inspect migrations of one project. A second round trip is made only where a loss is suspected."""
    readings.read_ahead()
    project = readings.project
    unread = []
    try:
        log = readings.log()
    except errors.UNREADABLE as error:
        log = AuditLog()
        unread.append(errors.unknown(error, RULE, project.path, "read the audit log", audit_log.ROLE))
    try:
        gathered = [_gather(readings, log, migration, in_state) for migration in migrations]
    except errors.UNREADABLE as error:
        failure = errors.unknown(error, RULE, project.path, "look for lost changes", "roles/pubsub.viewer")
        return [Inspection(readings, migration, [], [failure]) for migration in migrations]

    try:
        gathered = _with_metrics(readings, gathered, judge_seeks=not unread)
    except errors.UNREADABLE as error:
        unread.append(errors.unknown(error, RULE, project.path, _LOOK_BACK, monitoring.ROLE))

    inspections = []
    for migration, evidences in zip(migrations, gathered, strict=True):
        cases = [Case(evidence, gaps.judge(evidence)) for evidence in evidences]
        inspections.append(Inspection(readings, migration, cases, unread))
    return inspections


def _gather(readings: Readings, log: AuditLog, migration: Migration, in_state: Collection[str]) -> list[GapEvidence]:
    project = readings.project
    topics, subscriptions, journals = project.topics(), project.subscriptions(), project.snapshots()
    label = migration.labels["migration"]
    own_topics = project.once(
        ("topics of", label),
        lambda: frozenset(path for path, topic in topics.items() if topic.labels.get("migration") == label),
    )

    def gather(wanted: WantedSubscription) -> GapEvidence:
        on_topic = log.of(wanted.topic.path)
        if not wanted.topic.managed:
            # Its owner may use this program too, and the owner's consent is not this migration's.
            on_topic = [entry._replace(action="") for entry in on_topic]
        entries = log.of(wanted.path) + on_topic + log.of(wanted.journal)
        return GapEvidence(
            wanted=wanted,
            now=project.now(),
            live=subscriptions.get(wanted.path),
            topic=topics.get(wanted.topic.path),
            replacing=wanted.journal in journals,
            in_state=wanted.path in in_state,
            handed_over=migration.spec.handed_over,
            own_topics=own_topics,
            entries=sorted(entries, key=lambda entry: entry.time),
        )

    def look_again(evidence: GapEvidence) -> GapEvidence:
        """A list can lag behind a change, so a subscription that looks lost is asked for by name."""
        evidence = replace(evidence, live=project.subscription(evidence.wanted.path))
        if evidence.topic is None and not evidence.wanted.topic.managed:
            # The topic only says what can be recovered, and its owner need not let us read it.
            with suppress(*errors.UNREADABLE):
                return replace(evidence, topic=project.topic(evidence.wanted.topic.path))
        return evidence

    gathered = {wanted.path: gather(wanted) for wanted in migration.all_subscriptions}
    suspect = [evidence for evidence in gathered.values() if gaps.judge(evidence).gap]
    for evidence in concurrency.each(look_again, suspect):
        gathered[evidence.wanted.path] = evidence
    return list(gathered.values())


def _with_metrics(readings: Readings, gathered: list[list[GapEvidence]], judge_seeks: bool) -> list[list[GapEvidence]]:
    """Add what Monitoring says. Without the audit log our own seeks would look like anyone's, so none are added."""
    ages, dead_letters = readings.daily(AGE), readings.daily(DEAD_LETTERS)
    seeks: Samples = {}
    if judge_seeks:
        seeks = readings.seeks()

    by_path = {}
    wanted_in = defaultdict(list)
    for evidences in gathered:
        for evidence in evidences:
            name = evidence.wanted.name
            evidence = replace(
                evidence,
                daily_ages=ages.get(name, ()),
                daily_dead_letters=dead_letters.get(name, ()),
                seeks=seeks.get(name, ()),
            )
            by_path[evidence.wanted.path] = evidence
            for window in gaps.windows(evidence):
                wanted_in[window].append(evidence.wanted)

    closeups: dict[str, dict[Window, Closeup]] = defaultdict(dict)
    answers = concurrency.each(lambda window: readings.closeups(window, wanted_in[window]), wanted_in)
    for window, answer in zip(wanted_in, answers, strict=True):
        for path, closeup in answer.items():
            closeups[path][window] = closeup
    for path, found in closeups.items():
        by_path[path] = replace(by_path[path], closeups=found)

    completed = []
    for evidences in gathered:
        completed.append([by_path[evidence.wanted.path] for evidence in evidences])
    return completed


def _describe(gap: Gap, reasons: list[str]) -> str:
    words = ["changes published"]
    if gap.start:
        words.append(f"from {clock.format_time(gap.start)}")
    if gap.end:
        words.append(f"until {clock.format_time(gap.end)}")
    message = f"{' '.join(words)} may be lost: {'; '.join(reasons[:_MOST_REASONS])}"
    if len(reasons) > _MOST_REASONS:
        message += f"; and {len(reasons) - _MOST_REASONS} more"
    if gap.recovered_from:
        since = clock.format_time(gap.recovered_from)
        message += f". What the topic had retained since {since} was recovered, so some changes may come twice"
    return message


def _fix(migration: Migration, case: Case, is_alone: bool) -> str:
    wanted = case.evidence.wanted
    steps = []
    if case.verdict.outage and migration.spec.handed_over:
        steps.append("Apply the Terraform that manages the stream.")
    elif case.verdict.outage:
        steps.append(f"Run {suggest.command('provision', migration)} now, to repair the stream.")
    elif replay_from := _replay_time(case):
        replay = suggest.command(
            "replay", migration, "--time", clock.format_time(replay_from), selector=wanted.selector
        )
        steps.append(f"To recover what the topic has retained, run {replay}.")

    tables = "the affected tables"
    if is_alone and wanted.table:
        tables = wanted.table
    steps.append(
        f"Reload {tables} from the source, then accept the gap: {_accept_command(migration, wanted, is_alone)}."
    )
    if case.evidence.live is not None and not case.evidence.was_provisioned and not migration.spec.handed_over:
        steps.append("If other Terraform manages the stream, first set `handed_over: true`, and use `verify` for that.")
    return " ".join(steps)


def _accept_command(migration: Migration, wanted: WantedSubscription, is_alone: bool) -> str:
    """One name accepts the gaps of all of a consumer's tables, so it is suggested only when several have one."""
    command = "verify" if migration.spec.handed_over else "provision"
    name = wanted.name if is_alone else wanted.stem
    return suggest.command(command, migration, "--confirm", name)


def _replay_time(case: Case) -> int | None:
    """Return the time from which a replay would bring back some of the gap, unless one has been made since."""
    evidence, gap = case.evidence, case.verdict.gap
    if gap is None or gap.recovered_from or evidence.topic is None:
        return None
    if evidence.live is None or evidence.live.topic != evidence.topic.name:
        return None
    if any(entry.action in ("seek", "skip") and entry.time > gap.end for entry in evidence.log):
        return None
    retention = labels.topic_retention(evidence.topic, evidence.now)
    oldest_kept = int(evidence.now) - retention.seconds + snapshots.HEADROOM + _TIME_TO_ACT
    start = max(gap.start, retention.none_before, oldest_kept)
    if not retention.seconds or start >= gap.end:
        return None
    return start
