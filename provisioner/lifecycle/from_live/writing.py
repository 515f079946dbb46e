"""Writes a live stream's spec, with the waivers that it needs and comments on what to check."""

import re
from collections.abc import Iterator
from urllib.parse import urlsplit

from google.api_core import exceptions

from provisioner.cloud import Cloud, errors
from provisioner.cloud.project import Projects
from provisioner.formats import suggest
from provisioner.formats.yamlfile import Place
from provisioner.lifecycle.from_live import reading
from provisioner.lifecycle.from_live.draft import SpecDraft, draft
from provisioner.lifecycle.from_live.keys import Keys
from provisioner.lifecycle.from_live.reading import FoundStream
from provisioner.spec import starter
from provisioner.spec.fields import PLACEHOLDER
from provisioner.spec.offline import estate_of
from provisioner.target import Target
from pubsub_policies import paths
from pubsub_policies.findings import Finding
from pubsub_policies.iam import PUBLIC
from pubsub_policies.judge import run_rules
from pubsub_policies.options import RuleOptions
from pubsub_policies.roles import PUBLISHER, SUBSCRIBER
from pubsub_policies.units import format_count, format_list

_WIDER_ROLES = ("roles/pubsub.editor", "roles/pubsub.admin")
_REASON = "It was so when the stream was taken over."
_HOW_TO_PUT_RIGHT = {
    "ordering": "stop its consumers, set `ordering: true` and run `provisioner replace`, which keeps the backlog",
    "exactly-once": "set `exactly_once: true` and run `provisioner provision`",
    "ack-deadline": "set `ack_deadline: 60s` and run `provisioner provision`",
    "retention": "set `retention: 1d` or more and run `provisioner provision`",
}


def write(name: str, source: str, target: Target, project_id: str, region: str, connector: str | None) -> str:
    """Write the spec, and return what to tell the user. A spec in another project only subscribes."""
    path = starter.path_for(name)
    topics_project_id = reading.project_in(source)
    projects = Projects()
    project = projects.of(Cloud(target, project_id, None))
    head: Keys = {"project": project.id, "region": region, "target": target.name}
    if connector:
        head["connector"] = connector

    with errors.explained():
        found = reading.read(source, projects.of(Cloud(target, topics_project_id, None)), project)
        if not target.rehearsal and (operator := project.cloud.member()):
            head["impersonators"] = [operator]
        drafted = draft(found, path, head)
        comments = dict(_comments(found, drafted))
        notes = list(_notes(found, drafted))

    waivers = []
    for index, (waiver, comment) in enumerate(_waivers(drafted)):
        waivers.append(waiver)
        comments["waivers", index] = comment
    comments[()] = "\n".join([f"Written from {source}, as it was live.", *notes])
    starter.write_spec(name, {**drafted.data, "waivers": waivers or None}, comments, drafted.files)

    migration = drafted.migration
    topics = format_count(len(migration.topics), "topic")
    subscriptions = format_count(len(migration.subscriptions), "subscription")
    lines = [f"Wrote {path}, with {topics} and {subscriptions}. Nothing was changed in the project.", *notes]
    if waivers:
        rules = format_list(list(dict.fromkeys(waiver["rule"] for waiver in waivers)), 10)
        lines.append(f"The spec waives the rules that the stream breaks ({rules}), and says how to put each right.")
    lines.append(f"Read it over and check its `region`, then run {suggest.command('adopt', migration)}.")
    return "\n".join(lines)


def _notes(found: FoundStream, drafted: SpecDraft) -> Iterator[str]:
    """Yield what the spec does not cover, which both the terminal and the file must say."""
    left_out: dict[str, list[str]] = {}
    for path, reason in drafted.left_out.items():
        left_out.setdefault(reason, []).append(paths.short_id(path))
    if found.passed_over:
        left_out["not named PREFIX.SCHEMA.TABLE"] = found.passed_over
    for reason, names in left_out.items():
        yield f"Left out {format_list(names, 10)}: {reason}."

    if found.elsewhere:
        other = paths.project_id_of(found.elsewhere[0])
        yield (
            f"Left out {format_list(found.elsewhere, 10)}: a spec holds one project's subscriptions. "
            f"For a second spec that only subscribes, run this again with another name and --project {other}."
        )
    if not found.subscribes_only:
        yield from _notes_on_topics(found)
    for wanted in drafted.migration.one_for_each_key:
        if wanted.push and urlsplit(wanted.push.endpoint).query:
            yield f"The push endpoint of {wanted.name} has a query. If that is a secret, keep this spec private."
        if wanted.dead_letter and wanted.dead_letter.reader is None:
            yield from _notes_on_dead_letters(found, wanted.name, wanted.dead_letter.topic_path)


def _notes_on_dead_letters(found: FoundStream, name: str, topic: str) -> Iterator[str]:
    try:
        if found.project.subscriptions_of(topic):
            return
        problem = "has no subscription"
    except exceptions.NotFound:
        problem = "does not exist"
    except exceptions.Forbidden:
        problem = "cannot be read by you"
    yield f"The dead-letter topic of {name}, {topic}, {problem}. Put that right first, or `adopt` will not pass."


def _notes_on_topics(found: FoundStream) -> Iterator[str]:
    owners = set()
    for topic in found.topics.values():
        owners.add(topic.labels.get("migration"))
        for member in set(found.holders("topic", topic.name, PUBLISHER, SUBSCRIBER, *_WIDER_ROLES)) & set(PUBLIC):
            yield f"{paths.short_id(topic.name)} is open to {member}, so `verify` will fail until that grant is gone."
    for owner in sorted(filter(None, owners)):
        yield f"Its labels say that migration {owner} manages it already. Two specs cannot manage one stream."


def _comments(found: FoundStream, drafted: SpecDraft) -> Iterator[tuple[Place, str]]:
    yield ("region",), "Pub/Sub does not record this. Set it to the region where the connector runs."
    if "impersonators" in drafted.data:
        yield ("impersonators",), "`verify` has to impersonate the service account that `adopt` creates."
    if "publishers" in drafted.data:
        yield ("publishers",), "These may publish today. The migration's own service account is added to them."
    elif not found.subscribes_only:
        others = _through_the_project(found, PUBLISHER)
        yield ("topic",), f"Nobody is granted publisher on the topic itself.{others} List yours in `publishers`."

    for key, section in drafted.data["subscriptions"].items():
        if section.get("consumers") == []:
            others = _through_the_project(found, SUBSCRIBER)
            comment = f"Nobody is granted subscriber on the subscription itself.{others} List its real consumer here."
            yield ("subscriptions", key, "consumers"), comment
        if "read_by" in section:
            yield ("subscriptions", key, "read_by"), "Its label or its consumer's role says that Dataflow reads it."
        if "dead_letter" in section:
            comment = (
                "`adopt` gives Pub/Sub the grants that dead letters need. If they were lacking, forwarding starts."
            )
            yield ("subscriptions", key, "dead_letter"), comment


def _through_the_project(found: FoundStream, role: str) -> str:
    """A role on the project does not show which stream its holder uses, so these are only mentioned."""
    members = found.holders("project", found.project.id, role, *_WIDER_ROLES)
    if not members:
        return ""
    return f" These have it on the whole project: {format_list(members, 10)}."


def _waivers(drafted: SpecDraft) -> Iterator[tuple[Keys, str]]:
    """Yield a waiver and its comment for each rule that a key's live settings break."""
    migration = drafted.migration
    by_path = {wanted.path: wanted for wanted in migration.subscriptions}
    failures: dict[tuple[str, str], Finding] = {}
    for finding in run_rules(estate_of(migration), RuleOptions(for_spec=True)):
        if finding.status != "fail":
            continue
        wanted = by_path.get(finding.resource)
        resource = paths.short_id(finding.resource)
        if wanted and wanted.table and not wanted.written.tables:
            resource = _pattern(wanted.stem)
        failures.setdefault((finding.rule, resource), finding)

    for (rule, resource), finding in failures.items():
        fix = finding.fix
        if rule in _HOW_TO_PUT_RIGHT:
            fix = f"To put it right, delete this waiver, {_HOW_TO_PUT_RIGHT[rule]}."
        yield {"rule": rule, "resource": resource, "reason": _REASON}, f"{resource}: {finding.message}. {fix}"


def _pattern(stem: str) -> str:
    """Return the pattern that matches one key's subscription of every table."""
    if re.search(PLACEHOLDER, stem):
        return re.sub(PLACEHOLDER, "*", stem)
    return f"{stem}.*"
