"""Chooses the test copies that a stream needs, and probes each of them once in a run."""

import json
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from provisioner import concurrency
from provisioner.cloud import Cloud, desired, errors
from provisioner.cloud.delivery import delivery_of
from provisioner.cloud.project import Project
from provisioner.spec import Migration
from provisioner.stream import throwaway
from provisioner.verify.probe import copies, delivery
from provisioner.verify.read.live import LiveStream
from pubsub_policies.findings import Finding


@dataclass
class Probed:
    asked_for: bool = False
    findings: list[Finding] = field(default_factory=list)
    # These name the probes that have passed, in this run or before it.
    passed: set[str] = field(default_factory=set)
    skipped: bool = False
    filled_in: set[str] = field(default_factory=set)


def run(stream: LiveStream, passed_before: Collection[str], once: concurrency.Once, attempt: int) -> Probed:
    """Probe one test copy for each set of flags among the pull subscriptions. `attempt` counts from 1."""
    cloud = stream.cloud
    probed = Probed(asked_for=True)
    paths_by_flags = _paths_by_flags(stream)
    due = []
    for flags in paths_by_flags:
        name = _name(cloud, flags)
        # Only a test copy shows whether a newer field is Google's own.
        if name in passed_before and not stream.newer_fields:
            probed.passed.add(name)
            probed.skipped = True
        else:
            due.append(flags)
    if due or not probed.skipped:
        probed.findings += once.get((cloud.target.name, cloud.project, "sweep"), partial(_sweep, stream.project))

    probe = partial(_outcome, cloud, once, attempt)
    # A lone probe runs in this thread, where Ctrl-C reaches its clean-up.
    outcomes = [probe(due[0])] if len(due) == 1 else concurrency.each(probe, due)
    for flags, outcome in zip(due, outcomes, strict=True):
        probed.findings += outcome.left_over
        probed.filled_in |= outcome.filled_in
        for path in paths_by_flags[flags]:
            probed.findings += [replace(verdict, resource=path) for verdict in outcome.verdicts]
        if outcome.passed:
            probed.passed.add(_name(cloud, flags))
    return probed


def ahead(cloud: Cloud, migration: Migration, once: concurrency.Once) -> None:
    """Probe with the spec's flags before the stream exists. Only a pass is kept: a grant or API may be yet to come."""
    # The subscriptions of one key differ only in their table.
    by_key = {subscription.key: subscription for subscription in migration.all_subscriptions}
    for subscription in by_key.values():
        if subscription.delivery != "pull" or subscription.topic.kms_key:
            continue
        topic = desired.topic(migration, subscription.topic)
        flags = copies.Flags.of(topic, desired.subscription(migration, subscription))
        once.get(("ahead", _name(cloud, flags)), partial(delivery.probe, cloud, flags))


def _name(cloud: Cloud, flags: copies.Flags) -> str:
    """Name a probe. Receipts store this name, so it must not change."""
    return json.dumps([cloud.target.name, cloud.project, cloud.region, *flags])


def _outcome(cloud: Cloud, once: concurrency.Once, attempt: int, flags: copies.Flags) -> delivery.Outcome:
    name = _name(cloud, flags)
    early: delivery.Outcome | None = once.get(("ahead", name), lambda: None)
    if early and early.passed:
        return early
    # An earlier attempt's outcome stands, unless it came too early.
    for number in range(attempt):
        outcome = once.get((name, number), partial(delivery.probe, cloud, flags))
        if not outcome.was_too_early:
            break
    return outcome


def _sweep(project: Project) -> list[Finding]:
    """Remove the test copies that killed runs left behind."""
    resources: list[throwaway.Resource] = []
    for read_list in (project.subscriptions, project.snapshots, project.topics):
        with suppress(*errors.UNREADABLE):
            resources += read_list().values()
    return copies.warnings(throwaway.sweep(project.cloud, resources))


def _paths_by_flags(stream: LiveStream) -> dict[copies.Flags, list[str]]:
    paths_by_flags = defaultdict(list)
    for wanted in stream.migration.all_subscriptions:
        live = stream.subscriptions.get(wanted.path)
        if live is None or delivery_of(live) != "pull":
            continue
        topic = stream.topics.get(wanted.topic.path) or desired.topic(stream.migration, wanted.topic)
        paths_by_flags[copies.Flags.of(topic, live)].append(wanted.path)
    return paths_by_flags
