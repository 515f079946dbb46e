"""Finds the problems with `tables`, and with the names that are made for each table."""

import difflib
import re
from collections.abc import Iterator

from provisioner.connectors.connector import Problem
from provisioner.spec.fields import PLACEHOLDER, check_bigquery_table, shown
from provisioner.spec.migration import Migration, WantedSubscription

# Debezium cuts a topic's name to Kafka's limit, and the table's part of it would then match no topic of ours.
_LONGEST_TOPIC = 249
# Looking for the nearest name takes too long to do for a whole wrong list.
_MOST_SUGGESTIONS = 3
_NEEDS_TABLES = "needs a topic for each table. List them under `tables` at the top of the spec"
# Debezium is told each name letter for letter, so with any of these it would capture nothing, and say nothing.
_QUOTES_OR_PATTERN = re.compile(r"""["'`\[\]\u2018\u2019\u201c\u201d*?%^|\\;]""")


def table_conflicts(migration: Migration) -> Iterator[Problem]:
    if migration.tables:
        yield from _topics(migration)
        yield from _choices(migration)
        yield from _subscription_names(migration)
        yield from _destinations(migration)
        return
    for key, subscription in migration.spec.subscriptions.items():
        if subscription.tables:
            yield ("subscriptions", key, "tables"), "this chooses among the spec's `tables`. List them at the top too"
        if found := re.search(PLACEHOLDER, subscription.name or ""):
            yield ("subscriptions", key, "name"), f"{found[0]} {_NEEDS_TABLES}"


def stray_placeholders(migration: Migration) -> Iterator[Problem]:
    if migration.tables:
        return
    for subscription in migration.subscriptions:
        if (template := _template(subscription)) and (found := re.search(PLACEHOLDER, template[1])):
            place = ("subscriptions", subscription.key, subscription.delivery, template[0])
            yield place, f"{found[0]} {_NEEDS_TABLES}"


def _topics(migration: Migration) -> Iterator[Problem]:
    if migration.schema:
        yield ("topic", "schema"), "one schema cannot describe every table's changes. Remove it, or remove `tables`"
    read = {subscription.table for subscription in migration.subscriptions}
    names = {topic.table: topic.name for topic in migration.topics}
    owners: dict[str, str] = {}
    for index, table in enumerate(migration.tables):
        place, name = ("tables", index), names[table]
        if fix := _misspelling(table):
            yield place, f"{shown(table)} is not a table. {fix}"
        elif owners.get(name) == table:
            yield place, f"{table} is listed twice. Keep one"
        elif name in owners:
            yield place, f"{table} and {owners[name]} would share the topic {name}. Put one in another migration"
        elif len(name) > _LONGEST_TOPIC:
            yield place, f"its topic's name is over the limit of {_LONGEST_TOPIC} characters. Shorten topic.name"
        elif table not in read:
            yield place, f"no subscription reads {table}, so its changes would be dropped. Add it to one, or remove it"
        owners.setdefault(name, table)


def _misspelling(table: str) -> str | None:
    """Say how to correct a table that is not written as SCHEMA.TABLE."""
    parts = table.split(".")
    if "," in table:
        return "Write several as a list: [a.b, a.c]"
    if _QUOTES_OR_PATTERN.search(table):
        return "Write SCHEMA.TABLE as the database stores it, without quotes or patterns"
    if len(parts) == 3:
        return f"Leave out the database, which Debezium's own settings name: {shown('.'.join(parts[1:]))}"
    if len(parts) != 2 or not all(part and part == part.strip() for part in parts):
        return "Write SCHEMA.TABLE or, for MySQL, DATABASE.TABLE"
    # A character beyond U+FFFF is two to Debezium, which would name its topic otherwise than we do.
    odd = [character for character in table if not character.isprintable() or ord(character) > 0xFFFF]
    if odd:
        return f"Remove the character U+{ord(odd[0]):04X}"
    return None


def _choices(migration: Migration) -> Iterator[Problem]:
    known = set(migration.tables)
    suggestions_left = _MOST_SUGGESTIONS
    for key, subscription in migration.spec.subscriptions.items():
        for index, table in enumerate(subscription.tables or ()):
            if table in known:
                continue
            fix = "Add it there, or remove it here"
            if suggestions_left > 0 and (close := difflib.get_close_matches(table[:200], known, n=1)):
                fix = f'Did you mean "{close[0]}"?'
            suggestions_left -= 1
            yield ("subscriptions", key, "tables", index), f"{shown(table)} is not in the spec's `tables`. {fix}"


def _subscription_names(migration: Migration) -> Iterator[Problem]:
    owners: dict[tuple[str, str], str | None] = {}
    problems = {}
    for subscription in migration.subscriptions:
        owner = owners.setdefault((subscription.key, subscription.name), subscription.table)
        if owner != subscription.table and re.search(PLACEHOLDER, subscription.stem):
            problems["subscriptions", subscription.key, "name"] = (
                f"{owner} and {subscription.table} would both get the subscription {shown(subscription.name)}. "
                "Use both {schema} and {table} in it"
            )
    yield from problems.items()


def _template(subscription: WantedSubscription) -> tuple[str, str, str] | None:
    """Return the key that may hold placeholders, its value as written, and its value for this table."""
    written = subscription.written
    if subscription.bigquery and written.bigquery:
        return "table", written.bigquery.table, subscription.bigquery.table
    if subscription.cloud_storage and written.cloud_storage:
        return "prefix", written.cloud_storage.prefix or "", subscription.cloud_storage.prefix or ""
    return None


def _destinations(migration: Migration) -> Iterator[Problem]:
    owners: dict[tuple[str, str], str | None] = {}
    for subscription in migration.subscriptions:
        if not (template := _template(subscription)) or _misspelling(subscription.table or ""):
            continue
        key, written, filled = template
        place = ("subscriptions", subscription.key, subscription.delivery, key)
        if unknown := re.search(r"\{\w*\}", filled):
            yield place, f"{shown(unknown[0])} stands for nothing. Use {{table}} or {{schema}}"
        owner = owners.setdefault((subscription.key, filled), subscription.table)
        if owner != subscription.table and "{table}" in written:
            fix = "Give one its own subscription" if "{schema}" in written else "Add {schema} to it"
            yield place, f"{owner} and {subscription.table} would both be written to {shown(filled)}. {fix}"
        if subscription.bigquery:
            try:
                check_bigquery_table(filled)
            except ValueError as error:
                yield place, f"for {subscription.table}, {error}"
