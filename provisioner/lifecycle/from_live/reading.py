"""Finds the topics that --from names, and reads all that their spec needs."""

import difflib
import re
from dataclasses import dataclass, field
from functools import partial

from google import pubsub_v1 as pubsub

from provisioner import concurrency
from provisioner.cloud import iam
from provisioner.cloud.project import Project, read_ahead
from provisioner.errors import BadInput
from provisioner.formats import suggest
from provisioner.spec import fields
from provisioner.stream.throwaway import is_throwaway
from pubsub_policies import limits, paths
from pubsub_policies.names import is_glob, matches
from pubsub_policies.units import format_list

_TOPICS = re.compile(rf"projects/({limits.ID})/topics/([^/]+)")
# Debezium names each table's topic PREFIX.SCHEMA.TABLE.
_TABLE_TOPIC = re.compile(r"(?P<prefix>.+)\.(?P<table>[\w-]+\.[\w-]+)")


@dataclass
class FoundStream:
    # The subscriptions are in this project. The topics are in it too, unless they are someone else's.
    project: Project
    # This is the one topic's path, or the start of each table's.
    start: str
    # Where one topic carries every table, its key is None.
    topics: dict[str | None, pubsub.Topic]
    subscriptions: dict[str | None, list[pubsub.Subscription]] = field(default_factory=dict)
    # These subscriptions are on the topics, but in other projects.
    elsewhere: list[str] = field(default_factory=list)
    # The pattern also matched these topics, which are not named as a table's.
    passed_over: list[str] = field(default_factory=list)

    @property
    def subscribes_only(self) -> bool:
        return paths.project_id_of(self.start) != self.project.id

    def holders(self, kind: iam.Kind, resource: str, *roles: str) -> list[str]:
        """Return the members who hold one of the roles on this very resource, with no condition."""
        grants = iam.grants_in(self.project.policy(kind, resource) or {})
        return sorted({member for role, member in grants if role in roles})


def project_in(source: str) -> str:
    match = _TOPICS.fullmatch(source)
    if match is None:
        raise BadInput(
            f"--from {fields.shown(source)} is not a topic's path. Write projects/PROJECT/topics/ID, with the "
            "project's id. For a topic for each table, ID can be a pattern, as in 'shopdb.*'."
        )
    return match[1]


def read(source: str, topics_project: Project, project: Project) -> FoundStream:
    if is_glob(source):
        found = _table_topics(source, topics_project, project)
    else:
        found = FoundStream(project, source, {None: _one_topic(source, topics_project)})

    by_topic: dict[str, list[pubsub.Subscription]] = {}
    for _, live in sorted(project.subscriptions().items()):
        if not is_throwaway(live):
            by_topic.setdefault(live.topic, []).append(live)
    reads = [partial(project.policy, "project", project.id)]
    for table, topic in found.topics.items():
        found.subscriptions[table] = by_topic.get(topic.name, [])
        reads += [partial(project.policy, "subscription", live.name) for live in found.subscriptions[table]]

    if not found.subscribes_only:
        topics = [topic.name for topic in found.topics.values()]
        reads += [partial(project.policy, "topic", topic) for topic in topics]
        for attached in concurrency.each(project.subscriptions_of, topics):
            found.elsewhere += [path for path in attached if paths.project_id_of(path) != project.id]
    read_ahead(*reads)
    return found


def _one_topic(path: str, project: Project) -> pubsub.Topic:
    name = paths.short_id(path)
    # Asking by name needs no role on the project, which matters where the topic is someone else's.
    if limits.is_name(name) and (topic := project.topic(path)) is not None:
        return topic
    ids = [paths.short_id(other) for other in project.topics()]
    list_topics = suggest.shell("gcloud", "pubsub", "topics", "list", "--project", project.id)
    hint = f"{list_topics} lists those that it has."
    if any(other.startswith(f"{name}.") for other in ids):
        hint = f"For a topic for each table, give the pattern '{path}.*'."
    elif close := difflib.get_close_matches(name, ids, n=1):
        hint = f'Did you mean "{close[0]}"?'
    raise BadInput(f"Project {project.id} has no topic {fields.shown(name)}. {hint}")


def _table_topics(pattern: str, topics_project: Project, project: Project) -> FoundStream:
    matching = {}
    for path, topic in sorted(topics_project.topics().items()):
        if matches(paths.short_id(pattern), {paths.short_id(path)}):
            matching[paths.short_id(path)] = topic
    if not matching:
        raise BadInput(f"No topic of project {topics_project.id} matches {fields.shown(paths.short_id(pattern))}.")

    parsed = {}
    for name in matching:
        match = _TABLE_TOPIC.fullmatch(name)
        if match:
            parsed[name] = match
    prefixes = {match["prefix"] for match in parsed.values()}
    if len(prefixes) != 1:
        raise BadInput(
            "A pattern must match the topics of one stream, named PREFIX.SCHEMA.TABLE with one PREFIX, but this one "
            f"matches {format_list(list(matching), 6)}. Narrow it, or write a spec for each topic."
        )
    (prefix,) = prefixes
    topics: dict[str | None, pubsub.Topic] = {match["table"]: matching[name] for name, match in parsed.items()}
    passed_over = [name for name in matching if name not in parsed]
    return FoundStream(project, paths.topic(topics_project.id, prefix), topics, passed_over=passed_over)
