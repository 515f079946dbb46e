"""What the rules share while they judge one estate: their subjects, and indexes built once."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from typing import TypeVar

from . import hcl
from .iam import AccessIndex, Answer, identity
from .model import (
    Account,
    Authority,
    Ending,
    Estate,
    Grant,
    Resource,
    StreamChange,
    Subscription,
    Topic,
    Unknown,
    project_of,
)
from .options import RuleOptions, Written
from .roles import is_pubsub_role

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)
_DEAD_LETTER_BLOCK = r"dead_letter_topic\s*=\s*google_pubsub_topic\s*\.\s*([\w-]+)"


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

    @cached_property
    def access(self) -> AccessIndex:
        return AccessIndex(self.estate)

    def written(self, resource: Resource) -> Written:
        """Empty without the source files."""
        return self.options.read_source(resource.source, resource.address) if self.options.read_source else Written()

    @cached_property
    def stream_subscriptions(self) -> list[Subscription]:
        """All but the readers of dead letters."""
        subscriptions = self.estate.subscriptions
        # A subscription that dead-letters to its own topic still carries the stream.
        looped = {each.topic for each in subscriptions if each.topic == each.dead_letter_topic}
        targets = frozenset().union(*set(map(self.dead_letter_topics, self.dead_lettering))) - looped
        return [each for each in subscriptions if isinstance(each.topic, Unknown) or each.topic not in targets]

    @cached_property
    def dead_lettering(self) -> list[Subscription]:
        return [each for each in self.estate.subscriptions if each.dead_letter_topic is not None]

    def dead_letter_topics(self, subscription: Subscription) -> frozenset[str | Unknown]:
        """What its dead-letter topic may be. A plan leaves out dynamic blocks, so this asks the source."""
        topic = subscription.dead_letter_topic
        assert topic is not None
        if isinstance(topic, Unknown) and topic.among:
            named = re.search(_DEAD_LETTER_BLOCK, self.written(subscription).block)
            block = f"{hcl.module(subscription.address)}google_pubsub_topic.{named[1]}" if named else ""
            if found := self._topics_of_block.get((subscription.source, block)):
                return found
        return frozenset([topic])

    @cached_property
    def _topics_of_block(self) -> dict[tuple[str, str], frozenset[str | Unknown]]:
        blocks = indexed(self.estate.topics, lambda each: (each.source, hcl.block_of(each.address)))
        return {block: frozenset(each.path for each in topics) for block, topics in blocks.items()}

    def agreed(self, ask: Callable[..., Answer], paths: frozenset[str | Unknown], **more: object) -> Answer:
        """The answer for a path that may be any of several. Kept, since each instance of a block asks the same."""
        key = ask, paths, *more.values()
        if key not in self._agreed:
            answers = {ask(path=path, **more) for path in paths}
            self._agreed[key] = answers.pop() if len(answers) == 1 else "maybe"
        return self._agreed[key]

    @cached_property
    def has_pubsub(self) -> bool:
        """Accounts and basic roles matter only for what they mean to a stream."""
        return bool(self.estate.by_path) or any(is_pubsub_role(grant.role) for grant in self.estate.grants)

    @cached_property
    def pubsub_projects(self) -> set[str | None]:
        """None stands for one that is not known yet."""
        granted = (grant.path for grant in self.estate.grants if is_pubsub_role(grant.role))
        return set(map(project_of, (*self.estate.by_path, *granted)))

    def is_judged(self, member: str | Unknown) -> bool:
        return self.options.members is None or identity(member) in self._members

    @cached_property
    def _members(self) -> set[str | Unknown]:
        return set(map(identity, self.options.members or ()))

    @cached_property
    def grants(self) -> list[Grant]:
        """Those of the members that are being judged. A deleted account's can do nothing."""
        living = (grant for grant in self.estate.grants if not str(grant.member).startswith("deleted:"))
        return [grant for grant in living if self.is_judged(grant.member)] if self.has_pubsub else []

    def is_for_pubsub(self, grant: Grant) -> bool:
        """It is on a topic or subscription, or its role exists for Pub/Sub's sake."""
        if grant.level != "project":
            return grant.level != "account"
        custom = self.estate.roles.get(str(grant.role), ())
        return is_pubsub_role(grant.role) or any(permission.startswith("pubsub.") for permission in custom)

    def has_reader(self, path: str | Unknown, source: str) -> Answer:
        if path in self.estate.readers:
            return "yes"
        attached = getattr(self.estate.by_path.get(str(path)), "attached", ())
        if isinstance(attached, Unknown) or isinstance(path, Unknown):
            return "maybe"
        if attached:
            return "yes"
        return "maybe" if any(not vague or path in vague for vague in self._vague_topics.get(source, ())) else "no"

    @cached_property
    def _vague_topics(self) -> dict[str, set[frozenset[str]]]:
        """By plan, what each topic that is not known yet may be."""
        index = defaultdict(set)
        for subscription in self.estate.subscriptions:
            if isinstance(subscription.topic, Unknown):
                index[subscription.source].add(subscription.topic.among)
        return index

    @cached_property
    def deserted(self) -> set[str | Unknown]:
        """Topics that the plan takes a subscription from."""
        ended = (change.before for change in self.estate.changes if change.action != "update")
        return {before.topic for before in ended if isinstance(before, Subscription)}

    @cached_property
    def changes(self) -> dict[str, StreamChange]:
        return {change.path: change for change in self.estate.changes}

    def topic_before(self, path: str) -> Topic | None:
        """The topic as it is before the plan. A topic that the plan creates is given as it will be."""
        topic: object = self.estate.by_path.get(path)
        if path in self.changes:
            topic = self.changes[path].before
        if isinstance(topic, Topic):
            return topic
        return None

    def keys_of(self, topic: Topic) -> list[str | Unknown]:
        """The keys that its messages are under. After a change of key, the backlog keeps the old one."""
        before = self.topic_before(topic.path) or topic
        return [key for key in dict.fromkeys([before.kms_key, topic.kms_key]) if key is not None]

    @cached_property
    def endings(self) -> dict[tuple[str, str], Ending]:
        return {(ending.kind, ending.name): ending for ending in self.estate.endings}

    @cached_property
    def revoked_on(self) -> dict[str | Unknown, list[Grant]]:
        return indexed(self.estate.revoked, lambda grant: grant.path)

    @cached_property
    def grants_to(self) -> dict[str | Unknown, list[Grant]]:
        return indexed(self.estate.grants, lambda grant: identity(grant.member))

    def twins_of(self, grant: Grant) -> list[Grant]:
        """The grants that the plan leaves with the same entry in the same policy."""
        return self._grants_by_entry.get(_entry(grant), [])

    @cached_property
    def _grants_by_entry(self) -> dict[Hashable, list[Grant]]:
        return indexed(self.estate.grants, _entry)

    @cached_property
    def accounts_named(self) -> dict[tuple[str, str], list[Account]]:
        """By plan and account id."""
        return indexed(self.estate.accounts, lambda account: (account.source, account.path.partition("@")[0]))

    @cached_property
    def authorities_on(self) -> dict[str | Unknown, list[Authority]]:
        return indexed(self.estate.authorities, lambda authority: authority.path)

    @cached_property
    def outside_grants(self) -> dict[tuple[str, str], list[Grant]]:
        return indexed((*self.estate.outside_grants, *self.estate.grants), _place)

    @cached_property
    def outside_revoked(self) -> dict[tuple[str, str], list[Grant]]:
        return indexed((*self.estate.outside_revoked, *self.estate.revoked), _place)


def _entry(grant: Grant) -> Hashable:
    return grant.path, grant.role, identity(grant.member), grant.condition


def _place(grant: Grant) -> tuple[str, str]:
    """Its level and resource. No name stands for any, since a plan does not show which project a bucket is in."""
    return grant.level, "" if grant.level == "project" or isinstance(grant.path, Unknown) else grant.path
