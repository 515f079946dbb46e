"""Judges specs with no Terraform and no network, by reading each into the model that the rules judge."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from provisioner import spec
from provisioner.formats.yamlfile import Place
from provisioner.report import Report
from provisioner.spec import inheritance, lookup, settings, validation
from provisioner.spec.advice import advice
from provisioner.spec.grants import Needed, needed_grants, service_agent
from provisioner.spec.migration import Migration, WantedSubscription, WantedTopic
from pubsub_policies import model
from pubsub_policies.findings import Finding, Location
from pubsub_policies.iam import key_path
from pubsub_policies.judge import run_rules
from pubsub_policies.options import RuleOptions
from pubsub_policies.units import format_count
from pubsub_policies.waivers import apply_waivers

# Only Google knows the project's number. The rules need only that the agent's name and the project agree on one.
_PROJECT_NUMBER = "0"


def validate(names: Sequence[str], every: bool) -> Report:
    loaded = spec.load_each([_spec_or_heirs(name) for name in names], every)
    findings: list[Finding] = []
    for broken in loaded.broken:
        findings += broken.findings()
    for migration in loaded.migrations:
        findings += _judged(migration)
    count = format_count(len(loaded.migrations) + len(loaded.broken), "spec")
    return Report(findings, closing=[f"Judged {count}, and nothing that is live."], bad_input=bool(loaded.broken))


def _spec_or_heirs(name: str) -> str:
    """Pre-commit passes the files that changed, and a change to a shared file is a change to the specs that use it."""
    path = Path(name)
    if not path.is_file():
        return name
    folder = path.parent
    parts: Sequence[str] = (folder.name, path.name)
    if path.resolve().is_relative_to(lookup.FOLDER.resolve()):
        folder = lookup.FOLDER
        parts = (*parts, *path.resolve().relative_to(folder.resolve()).parts)
    if any(part.startswith("_") for part in parts):
        return f"{folder}/"
    return name


def _judged(migration: Migration) -> Iterator[Finding]:
    findings = run_rules(estate_of(migration), RuleOptions(for_spec=True)) + advice(migration)
    layers = validation.layers_of(migration.path)
    keys = {subscription.path: subscription.key for subscription in migration.subscriptions}
    for finding in apply_waivers(findings, migration.waivers, report_unused=False):
        place: Place = ()
        if finding.resource in keys:
            key = settings.key_for("subscription", finding.setting) or ""
            place = ("subscriptions", keys[finding.resource], *key.split("."))
        file, line = inheritance.origin(layers, place)
        yield replace(finding, location=Location(str(file), line))


def estate_of(migration: Migration) -> model.Estate:
    needed = needed_grants(migration, service_agent(_PROJECT_NUMBER))
    return model.Estate(
        topics=tuple(_topic(migration, topic) for topic in migration.all_topics),
        subscriptions=tuple(_subscription(migration, wanted) for wanted in migration.all_subscriptions),
        grants=tuple(map(_grant, needed)),
        project_numbers={migration.project: _PROJECT_NUMBER},
    )


def _topic(migration: Migration, topic: WantedTopic) -> model.Topic:
    return model.Topic(
        path=topic.path,
        retention=topic.retention or 0,
        labels=migration.labels_of(topic),
        schema=topic.schema.path if topic.schema else None,
        kms_key=topic.kms_key,
    )


def _subscription(migration: Migration, wanted: WantedSubscription) -> model.Subscription:
    subscription = model.Subscription(
        path=wanted.path,
        topic=wanted.topic.path,
        delivery=wanted.delivery,
        ordering=wanted.ordering,
        exactly_once=wanted.exactly_once,
        ack_deadline=wanted.ack_deadline,
        retention=wanted.retention,
        expiry=None,
        labels=migration.labels_of(wanted),
    )
    if wanted.dead_letter:
        subscription.dead_letter_topic = wanted.dead_letter.topic_path
    if wanted.bigquery:
        subscription.destination = wanted.bigquery.table
    if wanted.cloud_storage:
        subscription.destination = wanted.cloud_storage.bucket
    if delivery := wanted.push or wanted.bigquery or wanted.cloud_storage:
        subscription.account = delivery.service_account
    return subscription


def _grant(needed: Needed) -> model.Grant:
    path = needed.resource
    # The rules know another service's resource by its names, joined by slashes.
    if needed.kind == "table":
        path = "/".join(path.rsplit(".", 2))
    elif needed.kind == "key":
        path = key_path(path)
    return model.Grant(level=needed.kind, path=path, role=needed.role, member=needed.member)
