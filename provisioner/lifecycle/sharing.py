"""Finds the planned deletions that would harm a backlog or another migration. Those resources only leave the state."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from google import pubsub_v1 as pubsub

from provisioner import concurrency
from provisioner.cloud import clock, iam, labels
from provisioner.cloud.project import Project
from provisioner.engine import changes as planned
from provisioner.engine.changes import Change
from provisioner.lifecycle.context import Job
from provisioner.lifecycle.plan_text import brief
from provisioner.spec import Migration, account_names
from provisioner.spec.grants import needed_grants
from pubsub_policies import limits
from pubsub_policies.paths import short_id
from pubsub_policies.units import format_list

# This stands for Pub/Sub's service agent, whose email is not known before the apply.
_AGENT = "agent"
# Pub/Sub keeps no message longer than this, however retention is raised.
_LONGEST_RETENTION = limits.RETENTION.most

_Live = pubsub.Topic | pubsub.Subscription


class _RoleOnResource(NamedTuple):
    # The resource is named as the spec names it.
    resource: str
    role: str
    member: str


def released(job: Job, migration: Migration | None, changes: list[Change]) -> dict[str, str]:
    """Return why each resource must stay, by its address in the state. `migration` is None for `destroy`."""
    users = _Users(job, migration, changes)
    reasons = {}
    for change in changes:
        if change.deletes and (reason := users.reason_to_keep(change)):
            reasons[change.address_in_state] = reason
    return reasons


def borrowed_topics(migration: Migration) -> set[str]:
    """Return the topics that the spec names as someone else's, which it must never change or delete."""
    topics = {topic.path for topic in migration.topics if not topic.managed}
    for subscription in migration.one_for_each_key:
        if subscription.dead_letter and subscription.dead_letter.reader is None:
            topics.add(subscription.dead_letter.topic_path)
    return topics


def label_old_keys(job: Job, changes: list[Change]) -> None:
    """Label each topic with the key that it leaves, so that no other migration revokes that key's grant too soon."""
    old_keys = {}
    for change in changes:
        if change.type == planned.TOPIC and change.action == "update":
            for edit in change.edits:
                if edit.setting == "kms_key_name" and edit.old:
                    old_keys[change.path] = edit.old

    until = str(int(job.cloud.now()) + _LONGEST_RETENTION)
    concurrency.each(lambda topic: labels.update(job.cloud, topic, {_key_label(old_keys[topic]): until}), old_keys)


def _key_label(key: str) -> str:
    return f"{labels.OLD_KEY}{hashlib.sha256(key.encode()).hexdigest()[:12]}"


def _grant_in(values: dict[str, Any]) -> _RoleOnResource:
    if "table_id" in values:
        table = values["table_id"].rpartition("/")[2]
        resource = f"{values.get('project', '')}.{values['dataset_id']}.{table}"
    elif path := values.get("bucket") or values.get("service_account_id"):
        resource = path.rpartition("/")[2]
    else:
        resource = values.get("crypto_key_id") or values.get("topic") or values.get("subscription") or ""

    member = values.get("member", "")
    if "@gcp-sa-pubsub." in member:
        member = _AGENT
    return _RoleOnResource(resource, values.get("role", ""), member)


def _grants_of(migration: Migration) -> set[_RoleOnResource]:
    return {_RoleOnResource(grant.resource, grant.role, grant.member) for grant in needed_grants(migration, _AGENT)}


def _named_in_settings(live: _Live) -> set[str]:
    """Return the schema, key, dead-letter topic, table, bucket and accounts that a resource's settings name."""
    if isinstance(live, pubsub.Topic):
        return {live.kms_key_name, live.schema_settings.schema}
    return {
        live.dead_letter_policy.dead_letter_topic,
        live.bigquery_config.table.replace(":", "."),
        live.bigquery_config.service_account_email,
        live.cloud_storage_config.bucket,
        live.cloud_storage_config.service_account_email,
        live.push_config.oidc_token.service_account_email,
    }


@dataclass
class _Users:
    """Knows who uses what. The project is asked only once something that could be shared is to be deleted."""

    job: Job
    migration: Migration | None
    changes: list[Change]

    def reason_to_keep(self, change: Change) -> str | None:
        if change.type == planned.API:
            return f"{change.title} stays on"
        if change.path in self._borrowed:
            return f"{change.title} stays: the spec now names it as an existing topic"
        if change.type == planned.ACCOUNT and (reason := self._why_account_stays(change)):
            return f"account {change.before['email']} stays: {reason}"
        if change.type == planned.SCHEMA and (users := self._users_of(change.path)):
            return f"{change.title} stays: it is used by {users}"
        if change.is_grant and (reason := self._why_grant_stays(change)):
            grant = _grant_in(change.before)
            return f"{grant.role} on {grant.resource} for {brief(change.before['member'])} stays: {reason}"
        return None

    def _why_account_stays(self, change: Change) -> str | None:
        email = change.before["email"]
        if account_names.created_for({"displayName": change.before["display_name"]}) is None:
            return "we did not create it"
        if self.migration and self.migration.account.email == email:
            return "the spec still uses it"
        if users := self._users_of_account(email):
            return f"it is used by {users}"
        return None

    def _why_grant_stays(self, change: Change) -> str | None:
        grant = _grant_in(change.before)
        if change.action == "replace" and _grant_in(change.values) == grant:
            return None
        if grant in self._own_grants:
            return "the spec still needs it"
        # Of the grants on topics and subscriptions, only the agent's on a shared dead-letter topic serves others too.
        is_shared = change.noun == "topic" and grant.member == _AGENT and grant.resource not in self._doomed
        if change.noun in ("topic", "subscription") and not is_shared:
            return None
        if change.noun == "key" and self.migration:
            until = clock.format_time(self.job.cloud.now() + _LONGEST_RETENTION)
            return f"waiting messages may be encrypted with that key. You can revoke it after {until}"
        if names := [name for name, grants in self._grants_of_neighbours.items() if grant in grants]:
            return f"it is needed by migration {format_list(names)}"
        if change.noun == "account" and grant.member != _AGENT:
            if users := self._users_of_account(grant.resource):
                return f"the account is also used by {users}. Revoke it by hand if none of them needs it"
        elif users := self._users_of(grant.resource):
            return f"Pub/Sub still needs it for {users}"
        return None

    @cached_property
    def _borrowed(self) -> set[str]:
        return borrowed_topics(self.job.migration)

    @cached_property
    def _doomed(self) -> set[str]:
        return {change.path for change in self.changes if change.deletes} - self._borrowed

    @cached_property
    def _own_grants(self) -> set[_RoleOnResource]:
        if self.migration is None:
            return set()
        return _grants_of(self.migration)

    @cached_property
    def _neighbours(self) -> list[Migration]:
        """Their applies run beside ours, so the project may not show their needs yet."""
        return [neighbour for neighbour in self.job.neighbours if neighbour.name != self.job.migration.name]

    @cached_property
    def _grants_of_neighbours(self) -> dict[str, set[_RoleOnResource]]:
        return {neighbour.name: _grants_of(neighbour) for neighbour in self._neighbours}

    @cached_property
    def _survivors(self) -> list[_Live]:
        """These are read afresh, since the answer decides a deletion. What this plan deletes needs nothing."""
        return [live for live in self.job.fresh_topics_and_subscriptions() if live.name not in self._doomed]

    @cached_property
    def _others(self) -> list[_Live]:
        others = []
        for live in self._survivors:
            if live.labels.get("migration") != self.job.label or live.name in self._borrowed:
                others.append(live)
        return others

    @cached_property
    def _members_by_path(self) -> dict[str, set[str]]:
        project = Project(self.job.cloud)

        def members_of(live: _Live) -> tuple[str, set[str]]:
            kind: iam.Kind = "topic" if isinstance(live, pubsub.Topic) else "subscription"
            policy = project.policy(kind, live.name) or {}
            return live.name, {member for _, member in iam.grants_in(policy)}

        return dict(concurrency.each(members_of, self._others))

    def _users_of(self, resource: str) -> str:
        users = [live for live in self._others if resource in _named_in_settings(live)]
        label, now = _key_label(resource), self.job.cloud.now()
        for live in self._survivors:
            needed_until = live.labels.get(label, "")
            if needed_until.isdecimal() and int(needed_until) > now:
                users.append(live)
        return _list_users(users)

    def _users_of_account(self, email: str) -> str:
        users = []
        for live in self._others:
            if f"serviceAccount:{email}" in self._members_by_path[live.name] or email in _named_in_settings(live):
                users.append(live)
        in_this_run = [neighbour.name for neighbour in self._neighbours if neighbour.account.email == email]
        return _list_users(users, in_this_run)


def _list_users(resources: list[_Live], migrations: Sequence[str] = ()) -> str:
    """Name each user by its migration, where it has one."""
    names = {f"migration {name}" for name in migrations}
    for live in resources:
        if "migration" in live.labels:
            names.add(f"migration {live.labels['migration']}")
        else:
            names.add(short_id(live.name))
    return format_list(sorted(names), 10)
