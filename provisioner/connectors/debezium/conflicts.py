"""Finds what a spec asks for that Debezium cannot do."""

import itertools
import json
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from provisioner.connectors.connector import Problem
from provisioner.connectors.debezium.capture import OWN_SCHEMA
from provisioner.connectors.debezium.source_url import parse_source
from pubsub_policies import filters

if TYPE_CHECKING:
    from provisioner.spec import Migration

# These stand for create, update, delete, a snapshot's read, and truncate.
_OPERATIONS = ["c", "u", "d", "r", "t"]


def conflicts(migration: "Migration") -> Iterator[Problem]:
    yield from _source_problems(migration)
    yield from _exclusion_problems(migration)
    if migration.spec.topic.message_schema:
        problem = "Debezium sends plain JSON, in another shape for each table, and the topic would reject it. Remove it"
        yield ("topic", "schema"), problem
    for key, section in migration.spec.subscriptions.items():
        if section.filter and (filter_problem := _filter_problem(migration, section.filter)):
            yield ("subscriptions", key, "filter"), filter_problem
        fills_columns = section.bigquery and section.bigquery.columns == "table_schema"
        if fills_columns and (column_problem := _column_problem(migration, key)):
            yield ("subscriptions", key, "bigquery"), column_problem


def _source_problems(migration: "Migration") -> Iterator[Problem]:
    if migration.spec.source is None:
        return
    try:
        url = parse_source(migration.spec.source)
    except ValueError as error:
        yield ("source",), str(error)
        return
    if url.product != "mysql":
        return
    if url.database == OWN_SCHEMA:
        yield ("source",), f"the database {OWN_SCHEMA} is kept for Debezium's own tables. Name the application's"


def _exclusion_problems(migration: "Migration") -> Iterator[Problem]:
    tables = set(migration.tables)
    for index, name in enumerate(migration.spec.exclude_columns):
        parts = name.split(".", 2)
        if len(parts) != 3 or not all(parts) or not name.isprintable():
            problem = f"{json.dumps(name[:80])} is not a column. Write SCHEMA.TABLE.COLUMN"
            yield ("exclude_columns", index), f"{problem} or, for MySQL, DATABASE.TABLE.COLUMN"
            continue
        table = f"{parts[0]}.{parts[1]}"
        if tables and table not in tables:
            yield ("exclude_columns", index), f"{table} is not in the spec's `tables`. Correct the name, or remove it"


def _filter_problem(migration: "Migration", text: str) -> str | None:
    """What a filter does not match is acked unseen, so one wrong comparison loses changes without a sign."""
    comparisons = filters.comparisons(text)
    values = _attribute_values(migration, comparisons)
    for comparison in comparisons:
        if comparison.key not in values:
            return f"no message from Debezium has the attribute {comparison.key}. {_what_would_work(comparison)}"
        if comparison.operator == ":":
            continue
        wanted = _as_sent(comparison)
        if comparison.value != wanted:
            cause = "Debezium keeps the quotes in an attribute's value"
            return f"{cause}. Write {json.dumps(wanted)} for {comparison.value}"
        possible = values[comparison.key]
        if not any(f'"{value}"'.startswith(wanted) for value in possible):
            return f"{comparison.key} is never {wanted}. It is one of {', '.join(possible[:10])}"

    matches = filters.parse(text)
    for combination in itertools.product(*values.values()):
        quoted = [f'"{value}"' for value in combination]
        if matches(dict(zip(values, quoted, strict=True))):
            return None
    return "no change can match all of it, so every one would be acked unseen. Check its AND and NOT"


def _attribute_values(migration: "Migration", comparisons: list[filters.Comparison]) -> dict[str, list[str]]:
    """Return the values that each attribute can have, without their quotes."""
    if migration.spec.events != "flat":
        return {"__op": _OPERATIONS}
    tables = [table.rpartition(".")[2] for table in migration.tables]
    if not tables:
        tables = [comparison.value.strip('"') for comparison in comparisons if comparison.key == "__table"]
        tables.append("any other")
    # A flat message cannot stand for a TRUNCATE.
    operations = [operation for operation in _OPERATIONS if operation != "t"]
    return {"__op": operations, "__table": tables}


def _as_sent(comparison: filters.Comparison) -> str:
    if comparison.operator == "hasPrefix":
        return '"' + comparison.value.removeprefix('"')
    return '"' + comparison.value.strip('"') + '"'


def _what_would_work(comparison: filters.Comparison) -> str:
    if "table" not in comparison.key.lower():
        return f"To choose by operation ({', '.join(_OPERATIONS)}), write attributes.__op != " + json.dumps('"d"')
    table = comparison.value.strip('"').rpartition(".")[2] or "orders"
    example = "attributes.__table = " + json.dumps(f'"{table}"')
    return (
        f"To read only some tables, list them all under `tables:` and give this subscription `tables: [SCHEMA.{table}]`"
        f". Or set `events: flat` and write {example}"
    )


def _column_problem(migration: "Migration", key: str) -> str | None:
    lacking = []
    if migration.spec.events != "flat":
        lacking.append("`events: flat`")
    if not migration.tables:
        lacking.append("`tables: [SCHEMA.TABLE]` with your tables")
    if lacking:
        return (
            "table_schema needs each message to be one row of one table, and BigQuery would refuse these. "
            f"At the top of the spec, set {' and '.join(lacking)}"
        )

    destinations: Counter[str] = Counter()
    for subscription in migration.subscriptions:
        if subscription.key == key and subscription.bigquery:
            destinations[subscription.bigquery.table] += 1
    for destination, count in destinations.most_common(1):
        if count > 1:
            return (
                f"several tables would be written to {destination}, whose columns fit one. "
                "Put {table} in its name, and {schema} too where two schemas have a table of one name"
            )
    return None
