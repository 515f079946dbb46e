"""Works out the `subscriptions` of a live stream's spec. With tables, alike subscriptions share one key."""

import copy
import json
import re
from collections import Counter
from dataclasses import dataclass, field

from google import pubsub_v1 as pubsub

from provisioner.lifecycle.from_live import keys as live_keys
from provisioner.lifecycle.from_live.keys import Keys
from provisioner.lifecycle.from_live.reading import FoundStream
from provisioner.spec.fields import PLACEHOLDER
from pubsub_policies import paths
from pubsub_policies.roles import SUBSCRIBER

_LONGEST_KEY = 30
# In these keys, a table's name can be written as {table}.
_PER_TABLE_KEYS = {"bigquery": "table", "cloud_storage": "prefix"}


@dataclass
class SubscriptionGroup:
    """The live subscriptions that one key of the spec stands for."""

    keys: Keys
    by_table: dict[str | None, pubsub.Subscription] = field(default_factory=dict)


def group(found: FoundStream, left_out: dict[str, str]) -> dict[str, SubscriptionGroup]:
    """Return the groups by their keys in the spec. What cannot be named is added to `left_out`, with the reason."""
    popularity: Counter[str] = Counter()
    for table, subscriptions in found.subscriptions.items():
        for live in subscriptions:
            popularity.update(_possible_names(paths.short_id(live.name), table))

    groups: dict[str, SubscriptionGroup] = {}
    for table, subscriptions in found.subscriptions.items():
        for live in subscriptions:
            names = _possible_names(paths.short_id(live.name), table)
            if not names:
                left_out[live.name] = "with `tables`, a subscription's name must hold its table's name"
            if live.name in left_out:
                continue
            keys = {"name": max(names, key=popularity.__getitem__), **_settings(found, live, table)}
            alike = groups.setdefault(json.dumps(keys, sort_keys=True), SubscriptionGroup(keys))
            alike.by_table[table] = live

    keyed: dict[str, SubscriptionGroup] = {}
    for alike in groups.values():
        keyed[_new_key(alike.keys["name"], paths.short_id(found.start), set(keyed))] = alike
    return keyed


def _possible_names(name: str, table: str | None) -> list[str]:
    """Return each value of `name` that would give this table's subscription its id, the plainest first."""
    if table is None:
        return [name]
    names = []
    if name.endswith(f".{table}"):
        names.append(name.removesuffix(f".{table}"))
    return names + _templates(name, table)


def _templates(text: str, table: str) -> list[str]:
    schema, _, name = table.partition(".")
    templates: list[str] = []
    for match in re.finditer(re.escape(name), text):
        before, after = text[: match.start()], text[match.end() :]
        # The schema counts only as a whole word, since a short one could be part of any other.
        with_schema = re.sub(rf"(?<![A-Za-z0-9]){re.escape(schema)}(?![A-Za-z0-9])", "{schema}", before, count=1)
        templates += dict.fromkeys([f"{before}{{table}}{after}", f"{with_schema}{{table}}{after}"])
    return templates


def _settings(found: FoundStream, live: pubsub.Subscription, table: str | None) -> Keys:
    keys = live_keys.of_subscription(live)
    if live_keys.is_pull(keys):
        consumers = found.holders("subscription", live.name, SUBSCRIBER)
        keys["consumers"] = live_keys.listable(consumers)
        if _is_read_by_dataflow(found, live, consumers):
            keys["read_by"] = "dataflow"
    if "dead_letter" in keys and _has_our_dead_letter_topic(found, live):
        del keys["dead_letter"]["topic"]
    if labels := live_keys.users_labels(live):
        keys["labels"] = labels

    for section, key in _PER_TABLE_KEYS.items():
        value = live_keys.value_at(keys, f"{section}.{key}")
        if table and value and (templates := _templates(value, table)):
            keys[section][key] = templates[-1]
    return keys


def _is_read_by_dataflow(found: FoundStream, live: pubsub.Subscription, consumers: list[str]) -> bool:
    workers = found.holders("project", found.project.id, "roles/dataflow.worker")
    return "dataflow" in live.labels.values() or bool(set(workers) & set(consumers))


def _has_our_dead_letter_topic(found: FoundStream, live: pubsub.Subscription) -> bool:
    """A stream that this program made has a dead-letter topic of its own, which its spec does not name."""
    path = live.dead_letter_policy.dead_letter_topic
    topic = found.project.topics().get(path)
    if topic is None or "migration" not in live.labels:
        return False
    is_named_as_ours = f"{paths.short_id(live.name)}.".startswith(paths.short_id(path).removesuffix("-dead-letter"))
    return is_named_as_ours and topic.labels.get("migration") == live.labels["migration"]


def _new_key(name: str, topic_name: str, taken: set[str]) -> str:
    """Make a short key from what the subscription's name adds to its topic's."""
    own_part = re.sub(PLACEHOLDER, "", name).removeprefix(topic_name)
    words = re.findall(r"[a-z][a-z0-9]*", own_part.lower())
    start = "-".join(words)[:_LONGEST_KEY].rstrip("-") or "reader"
    key, number = start, 1
    while key in taken:
        number += 1
        key = f"{start}-{number}"
    return key


def section(alike: SubscriptionGroup, tables: list[str]) -> Keys:
    """Return a group's section of a spec that lists these tables."""
    keys = copy.deepcopy(alike.keys)
    if tables and len(alike.by_table) < len(tables):
        keys["tables"] = list(alike.by_table)
    if keys.get("read_by"):
        # `read_by` turns these off, and says why.
        for key in ("ordering", "exactly_once"):
            if not keys[key]:
                del keys[key]
    return keys
