"""Reads what `init --from URL` needs from a database."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from provisioner.connectors.debezium.capture import OWN_SCHEMA, Capture, identifier
from provisioner.connectors.debezium.source_url import parse_source
from provisioner.errors import BadInput
from provisioner.report.common import printable
from provisioner.source import inspection
from provisioner.source.findings import exclusion_problems
from provisioner.source.tables import SourceTable

_IS_ADMINISTRATOR = {
    "postgresql": "SELECT rolsuper OR rolcreaterole FROM pg_roles WHERE rolname = current_user",
    "mysql": "SELECT count(*) > 0 FROM information_schema.user_privileges WHERE privilege_type = 'CREATE USER' "
    "AND replace(grantee, '''', '') = current_user()",
}
# A spec takes none of these in a table's name, since they look like quotes, patterns or lists.
_UNLISTABLE = re.compile("[.,\"'`\\[\\]\u2018\u2019\u201c\u201d*?%^|\\\\;\U00010000-\U0010ffff]")


@dataclass(frozen=True)
class Discovery:
    capture: Capture
    # This is true if `source` names a user that the set-up SQL has yet to create.
    has_new_user: bool
    # These sentences say what was left out, and why.
    notes: list[str]


def discover(url: str, name: str, patterns: Sequence[str], excluded: Sequence[str]) -> Discovery:
    try:
        source = parse_source(url, allow_password=True)
    except ValueError as error:
        raise BadInput(f"--from: {error}.") from None
    capture = Capture(name, source)
    with inspection.connect_to_source(capture, _without_own_options(url)) as connection:
        tables = inspection.read_tables(connection, capture)
        ((is_administrator,),) = connection.query(_IS_ADMINISTRATOR[source.product])
    if is_administrator:
        # Debezium should not run with an administrator's rights, so it gets a user of its own.
        source = replace(source, user=f"debezium_{identifier(name)}")

    notes = []
    chosen = []
    for table in _matching(tables, patterns):
        if reason := _reason_to_leave_out(table):
            notes.append(printable(f"{table.full_name} is left out: {reason}."))
        else:
            chosen.append(table)
    if not chosen:
        raise BadInput("\n".join([*notes, f"{source.database} has no table that can be captured. Check the URL."]))

    by_name = {table.full_name: table for table in chosen}
    problems = []
    for column_name, problem in exclusion_problems(excluded, by_name):
        problems.append(printable(f"--exclude-column {column_name}: {problem}."))
    if problems:
        raise BadInput("\n".join(problems))

    exclusions = list(excluded)
    for table in chosen:
        for column in table.sent_columns(frozenset(excluded)):
            if column.form is None and column.name not in table.key:
                exclusions.append(f"{table.full_name}.{column.name}")
                notes.append(printable(f"{exclusions[-1]} is in exclude_columns: {column.caveat}."))
    capture = Capture(name, source, tuple(by_name), tuple(dict.fromkeys(exclusions)))
    return Discovery(capture, bool(is_administrator), notes)


def _without_own_options(url: str) -> str:
    address, _, query = url.partition("?")
    options = [option for option in query.split("&") if not option.startswith(("slot=", "publication="))]
    return f"{address}?{'&'.join(options)}".removesuffix("?")


def _matching(tables: Mapping[str, SourceTable], patterns: Sequence[str]) -> list[SourceTable]:
    """Return the tables that the patterns choose, or all. A partition is captured through its table."""
    candidates = []
    for _, table in sorted(tables.items()):
        if table.schema != OWN_SCHEMA and not table.root:
            candidates.append(table)
    if not patterns:
        return candidates

    chosen: set[str] = set()
    for pattern in patterns:
        matched = [table for table in tables.values() if table.schema != OWN_SCHEMA and _matches(table, pattern)]
        if not matched:
            example = candidates[0].full_name if candidates else "public.orders"
            raise BadInput(printable(f"--table {pattern} matches no table. Write it like {example}, or with a *."))
        chosen.update(table.root or table.full_name for table in matched)
    return [table for table in candidates if table.full_name in chosen]


def _matches(table: SourceTable, pattern: str) -> bool:
    return fnmatchcase(table.full_name, pattern) or fnmatchcase(table.name, pattern)


def _reason_to_leave_out(table: SourceTable) -> str:
    for part in (table.schema, table.name):
        if _UNLISTABLE.search(part) or not part.isprintable() or part != part.strip():
            return "a spec cannot list a name with such characters"
    return table.why_not_captured
