"""The checks that PostgreSQL and MySQL share, and the form of a fix that is SQL."""

import difflib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from provisioner.connectors.debezium.capture import Capture, field_name
from provisioner.source.tables import SourceTable
from pubsub_policies.findings import Finding
from pubsub_policies.units import format_list

# Debezium adds these fields to every flat message.
ADDED_FIELDS = ("__deleted", "__op", "__ts_ns", "__source_ts_ms", "__position", "__row")
# Looking for the nearest name takes too long to do for a whole wrong list.
_MOST_SUGGESTIONS = 3


def sql_fix(statements: Iterable[str], advice: str = "") -> str:
    """Write a fix that ends in SQL, on one line so that it can be pasted from any report."""
    lines = []
    for statement in statements:
        lines += [line.strip() for line in statement.split("\n")]
    return f"{advice} As an administrator, run: {' '.join(lines)}".lstrip()


def missing_tables(names: list[str], tables: Mapping[str, SourceTable]) -> Iterator[Finding]:
    for count, name in enumerate(names):
        fix = "Create it, or remove it from the spec's `tables`."
        if count < _MOST_SUGGESTIONS and (close := difflib.get_close_matches(name, tables, n=1, cutoff=0.85)):
            fix = f"Did you mean {close[0]}? Correct the spec's `tables`."
        yield Finding("source-table", "fail", name, "the database has no such table, so nothing is sent for it", fix)


def exclusion_problems(excluded: Iterable[str], tables: Mapping[str, SourceTable]) -> Iterator[tuple[str, str]]:
    """Yield each column that cannot be excluded, with a clause that says why."""
    for name in excluded:
        parts = name.split(".", 2)
        table = tables.get(".".join(parts[:2]))
        if len(parts) < 3 or table is None:
            yield name, "the database has no such table. Write SCHEMA.TABLE.COLUMN"
            continue
        columns = [column.name for column in table.columns]
        if parts[2] in table.key:
            yield name, "it is part of the table's key, which every message needs"
        elif parts[2] not in columns:
            problem = "the table has no such column, so nothing is kept out of the stream"
            if close := difflib.get_close_matches(parts[2], columns, n=1):
                problem += f". The nearest is {close[0]}"
            yield name, problem


def name_clashes(table: SourceTable, excluded: frozenset[str]) -> list[list[str]]:
    """Return each group of columns that would have one name in a flat message. BigQuery ignores case."""
    by_field = defaultdict(list)
    for added in ADDED_FIELDS:
        by_field[added].append(f"Debezium's {added}")
    for column in table.sent_columns(excluded):
        by_field[field_name(column.name).lower()].append(column.name)
    return [names for names in by_field.values() if len(names) > 1]


def check_columns(
    capture: Capture, captured: list[SourceTable], tables: Mapping[str, SourceTable]
) -> Iterator[Finding]:
    for name, problem in exclusion_problems(capture.excluded_columns, tables):
        message = f"it is in exclude_columns, but {problem}"
        yield Finding("source-column", "fail", name, message, "Correct it in the spec, or remove it.")

    excluded = frozenset(capture.excluded_columns)
    for table in captured:
        for column in table.sent_columns(excluded):
            if column.form is None:
                name = f"{table.full_name}.{column.name}"
                message = f"its values may not reach consumers: {column.caveat}"
                yield Finding("source-column", "warn", name, message, "To accept that, add it to exclude_columns.")
        if not capture.is_flat:
            continue
        for names in name_clashes(table, excluded):
            message = f"the columns {format_list(names)} have one name in a flat message, which stops Debezium"
            fix = "Rename all but one, add them to exclude_columns, or set `events: envelope`."
            yield Finding("source-column", "fail", table.full_name, message, fix)


def check_keyless_updates(capture: Capture, table: SourceTable, add_key: list[str]) -> Iterator[Finding]:
    """A flat update holds only the new row. Without a key, nothing then says which row it replaces."""
    if not capture.is_flat or table.key_identifies_row or table.was_updated is False:
        return
    fix = sql_fix(add_key, "Set `events: envelope`. Or empty the table at the destination and give it a primary key.")
    consequence = "a flat message cannot say which row an UPDATE changed"
    if table.was_updated:
        message = f"it has no key and its rows get updated, but {consequence}"
        yield Finding("source-key", "fail", table.full_name, message, fix)
    else:
        yield Finding("source-key", "warn", table.full_name, f"it has no key, so {consequence}", fix)


def truncated(table: SourceTable, what_happened: str, statements: list[str]) -> Finding:
    message = f"{what_happened}. The stream cannot carry that, so the destination still has the old rows"
    fix = sql_fix(statements, "Empty the table at the destination. Then load it again, and clear this finding.")
    return Finding("source-truncated", "fail", table.full_name, message, fix)
