"""What the rules share while they judge one estate: their subjects, and indexes that are built once."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from typing import TypeVar, cast

from . import hcl
from .iam import (
    STREAM_LEVELS,
    AccessIndex,
    Answer,
    Name,
    PolicyIndex,
    agent_number,
    identity,
    is_google_agent,
    is_person,
)
from .model import (
    DATAFLOW,
    Account,
    Authority,
    Ending,
    Estate,
    Grant,
    Neighbour,
    Resource,
    StreamChange,
    Subscription,
    Topic,
    Unknown,
)
from .names import without_keys
from .options import RuleOptions
from .paths import project_of
from .roles import CONSUME, DATAFLOW_WORKER, is_pubsub_role, reaches_pubsub
from .written import Written

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


def indexed(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    index = defaultdict(list)
    for item in items:
        index[key(item)].append(item)
    return dict(index)


class Context:
    def __init__(self, estate: Estate, options: RuleOptions) -> None:
        self.estate = estate
        self.options = options
        self._agreed: dict[object, Answer] = {}
        self._built: dict[object, object] = {}
        self._consumers: dict[str, set[Name]] = {}

    def written(self, resource: Resource) -> Written:
        """The resource's source text, which is empty without the source files."""
        if self.options.read_source is None:
            return Written()
        return self.options.read_source(resource.source, resource.address)

    def once(self, build: Callable[["Context"], T]) -> T:
        """Keep an index that only one rule needs."""
        if build not in self._built:
            self._built[build] = build(self)
        return cast(T, self._built[build])

    def about_dead_letters(self, ask: Callable[..., Answer], subscription: Subscription, **more: object) -> Answer:
        """Ask a question about the dead-letter topic. If it may be any of several that disagree, answer "maybe".

        The answer is kept, because each instance of a block asks the same question.
        """
        topic = subscription.dead_letter_topic
        # A resource that copies the subscription's own attribute is on that topic, whichever it is.
        is_copied = isinstance(topic, Unknown) and (topic in self.estate.readers or topic in self.estate.grants_on)
        if is_copied and ask(path=topic, **more) == "yes":
            return "yes"
        paths = self.dead_letter_topics(subscription)
        key = ask, paths, *more.values()
        if key not in self._agreed:
            answers = {ask(path=path, **more) for path in paths}
            self._agreed[key] = "maybe"
            if len(answers) == 1:
                self._agreed[key] = answers.pop()
        return self._agreed[key]

    @cached_property
    def has_pubsub(self) -> bool:
        """Accounts and basic roles matter only for what they mean to a stream."""
        return bool(self.estate.by_path) or any(is_pubsub_role(grant.role) for grant in self.estate.grants)

    @cached_property
    def pubsub_projects(self) -> set[str | None]:
        """The projects with Pub/Sub in them. None stands for one that is not known yet."""
        granted = (grant.path for grant in self.estate.grants if is_pubsub_role(grant.role))
        return set(map(project_of, (*self.estate.by_path, *granted)))

    @cached_property
    def dead_lettering(self) -> list[Subscription]:
        return [reader for reader in self.estate.subscriptions if reader.dead_letter_topic is not None]

    @cached_property
    def stream_subscriptions(self) -> list[Subscription]:
        """The subscriptions other than the readers of dead letters."""
        targets: set[Name | None] = {subscription.dead_letter_topic for subscription in self.dead_lettering}
        for topics in set(map(self.dead_letter_topics, self.dead_lettering)):
            targets.update(topics)
        for subscription in self.dead_lettering:
            # A subscription that dead-letters to its own topic still carries the stream.
            if subscription.topic == subscription.dead_letter_topic:
                targets.discard(subscription.topic)
        return [subscription for subscription in self.estate.subscriptions if subscription.topic not in targets]

    def dead_letter_topics(self, subscription: Subscription) -> frozenset[Name]:
        """What its dead-letter topic may be. A plan leaves out dynamic blocks and locals, so this asks the source."""
        topic = subscription.dead_letter_topic
        assert topic is not None
        if isinstance(topic, str) or not topic.among:
            return frozenset([topic])
        written = self.written(subscription)
        block = subscription.source, hcl.module(subscription.address) + written.dead_letter_block()
        if block not in self._topics_by_block:
            return frozenset([topic])
        paths_by_key = self._topics_by_block[block]
        entry = written.entry_of(hcl.key_of(subscription.address).strip('"'))
        named = {paths_by_key[key] for key in map(hcl.quoted, entry.values()) if key in paths_by_key}
        named.discard(str(subscription.topic))
        if len(named) == 1:
            return frozenset(named)
        return self._paths_by_block[block]

    @cached_property
    def _topics_by_block(self) -> dict[tuple[str, str], dict[str, str]]:
        """The paths of each block's topics, by instance key."""
        blocks: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
        for topic in self.estate.topics:
            blocks[topic.source, hcl.block_of(topic.address)][hcl.key_of(topic.address)] = topic.path
        return dict(blocks)

    @cached_property
    def _paths_by_block(self) -> dict[tuple[str, str], frozenset[Name]]:
        return {block: frozenset(paths.values()) for block, paths in self._topics_by_block.items()}

    def has_reader(self, path: Name, source: str) -> Answer:
        """Whether a topic has a subscription, or a trigger that Google will make one for."""
        if path in self.estate.readers or path in self.other_readers:
            return "yes"
        if isinstance(path, Unknown):
            if path.among and all(self.has_reader(candidate, source) == "yes" for candidate in path.among):
                return "yes"
            return "maybe"
        topic = self.estate.by_path.get(path)
        if isinstance(topic, Topic) and isinstance(topic.attached, Unknown):
            return "maybe"
        if isinstance(topic, Topic) and topic.attached:
            return "yes"
        for candidates in self._unknown_read_topics.get(source, ()):
            if not candidates or path in candidates:
                return "maybe"
        return "no"

    @cached_property
    def other_readers(self) -> dict[Name, Neighbour]:
        return {neighbour.path: neighbour for neighbour in self.estate.neighbours if neighbour.reads}

    @cached_property
    def _unknown_read_topics(self) -> dict[str, set[frozenset[str]]]:
        """For each plan, the candidates for each topic that is read but not known yet."""
        index = defaultdict(set)
        for subscription in self.estate.subscriptions:
            if isinstance(subscription.topic, Unknown):
                index[subscription.source].add(subscription.topic.among)
        for path, reader in self.other_readers.items():
            if isinstance(path, Unknown) and path.among:
                index[reader.source].add(path.among)
        return index

    def is_read_by_dataflow(self, subscription: Subscription) -> bool:
        """A label with the value `dataflow` says so, as does a job in the plan, or the roles of all its consumers."""
        if not isinstance(subscription.labels, Unknown) and DATAFLOW in subscription.labels.values():
            return True
        reader = self.other_readers.get(subscription.path)
        if reader and reader.is_dataflow:
            return True
        if not self._dataflow_workers or subscription.delivery != "pull":
            return False
        consumers = self._consuming_accounts(subscription.path)
        if not consumers:
            consumers = self._consuming_accounts(project_of(subscription.path) or "")
        return bool(consumers) and consumers <= self._dataflow_workers

    def _consuming_accounts(self, path: str) -> set[Name]:
        """The service accounts, other than Google's agents, that a grant on this resource lets consume."""
        if path not in self._consumers:
            self._consumers[path] = set()
            for grant in self.estate.grants_on.get(path, ()):
                if is_person(grant.member) or is_google_agent(grant.member):
                    continue
                if self.access.role_has(grant.role, CONSUME) != "no":
                    self._consumers[path].add(identity(grant.member))
        return self._consumers[path]

    @cached_property
    def _dataflow_workers(self) -> set[Name]:
        return {identity(grant.member) for grant in self.estate.grants if grant.role == DATAFLOW_WORKER}

    @cached_property
    def changes(self) -> dict[str, StreamChange]:
        return {change.path: change for change in self.estate.changes}

    @cached_property
    def endings(self) -> dict[tuple[str, str], Ending]:
        return {(ending.kind, ending.name): ending for ending in self.estate.endings}

    @cached_property
    def deserted(self) -> set[Name]:
        """The topics that the plan takes a subscription from."""
        ended = (change.before for change in self.estate.changes if change.action != "update")
        return {before.topic for before in ended if isinstance(before, Subscription)}

    def topic_before(self, path: str) -> Topic | None:
        """The topic as it is before the plan. A topic that the plan creates is given as it will be."""
        topic: object = self.estate.by_path.get(path)
        if path in self.changes:
            topic = self.changes[path].before
        if isinstance(topic, Topic):
            return topic
        return None

    def keys_of(self, topic: Topic) -> list[Name]:
        """The keys that its messages are under. After a change of key, the backlog keeps the old one."""
        before = self.topic_before(topic.path) or topic
        return [key for key in dict.fromkeys([before.kms_key, topic.kms_key]) if key is not None]

    @cached_property
    def parent_blocks_by_key(self) -> dict[tuple[str, str], set[str | None]]:
        """For each block of links, the blocks of their parents. None stands for a parent with another instance key."""
        parents: dict[tuple[str, str], set[str | None]] = defaultdict(set)
        for link in self.estate.links:
            parent = None
            if hcl.key_of(link.address) == hcl.key_of(link.parent.address):
                parent = hcl.local_block(link.parent.address)
            parents[link.source, hcl.block_of(link.address)].add(parent)
        return parents

    @cached_property
    def access(self) -> AccessIndex:
        return AccessIndex(self.estate)

    @cached_property
    def granted(self) -> PolicyIndex:
        return PolicyIndex(self.estate.grants)

    @cached_property
    def revoked(self) -> PolicyIndex:
        return PolicyIndex(self.estate.revoked)

    @cached_property
    def grants(self) -> list[Grant]:
        """The grants on streams, accounts and projects, of the living members that are being judged."""
        if not self.has_pubsub:
            return []
        grants = []
        for grant in self.estate.grants:
            is_deleted = str(grant.member).startswith("deleted:")
            if grant.level in STREAM_LEVELS and not is_deleted and self.is_judged(grant.member):
                grants.append(grant)
        return grants

    def is_judged(self, member: Name) -> bool:
        return self.options.members is None or identity(member) in self._judged_members

    @cached_property
    def _judged_members(self) -> set[Name]:
        return set(map(identity, self.options.members or ()))

    def is_for_pubsub(self, grant: Grant) -> bool:
        """Whether it is on a topic or subscription, or its role exists for Pub/Sub's sake."""
        if grant.level != "project":
            return grant.level in ("topic", "subscription")
        custom = self.estate.roles.get(str(grant.role), ())
        return is_pubsub_role(grant.role) or any(permission.startswith("pubsub.") for permission in custom)

    def matters(self, grant: Grant) -> bool:
        """Whether a stream may depend on the grant, whatever resource it is on."""
        if self.is_for_pubsub(grant) or agent_number(grant.member):
            return True
        # A custom role whose permissions were not seen may allow anything.
        if grant.level == "project" and (reaches_pubsub(grant.role) or self.access.permissions(grant.role) is None):
            return True
        if grant.level == "account":
            return identity(f"serviceAccount:{grant.path}") in self._stream_members
        return identity(grant.member) in self._delivery_accounts

    @cached_property
    def _delivery_accounts(self) -> set[Name]:
        """The accounts that pushes and exports act as."""
        accounts = {subscription.account for subscription in self.estate.subscriptions} - {None}
        return {identity(f"serviceAccount:{account}") for account in accounts}

    @cached_property
    def _stream_members(self) -> set[Name]:
        members = {identity(grant.member) for grant in self.estate.grants if self.is_for_pubsub(grant)}
        return members | self._delivery_accounts

    @cached_property
    def live_grant_blocks(self) -> set[tuple[str, str]]:
        """The blocks of which some grant already exists."""
        return {(grant.source, without_keys(grant.address)) for grant in self.estate.grants if not grant.created}

    @cached_property
    def grants_to(self) -> dict[Name, list[Grant]]:
        return indexed(self.estate.grants, lambda grant: identity(grant.member))

    @cached_property
    def accounts_named(self) -> dict[tuple[str, str], list[Account]]:
        """The plans' accounts, by plan and account id."""
        return indexed(self.estate.accounts, lambda account: (account.source, account.path.partition("@")[0]))

    @cached_property
    def authorities_on(self) -> dict[tuple[str, Name], list[Authority]]:
        return indexed(self.estate.authorities, lambda authority: (authority.level, authority.path))
