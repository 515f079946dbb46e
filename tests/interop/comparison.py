"""Reads a source table and a view into forms that can be compared."""

import json
from collections import Counter
from datetime import UTC, datetime, timedelta

from provisioner.source.mysql import sql as mysql_sql
from provisioner.source.postgresql import sql as postgresql_sql

# These are the departures from the source's values that the printed SQL names in its comments.
_POSTGRESQL = {
    "date": "least(greatest({0}, '0001-01-01'), '9999-12-31')",
    "timestamp": "least(greatest({0}, '0001-01-01'), '9999-12-31 23:59:59.999999')",
    "numeric": "nullif({0}, 'NaN')",
}
# Python's drivers would return these in forms of their own.
_AS_TEXT = ("uuid", "json", "jsonb", "inet", "tsvector")
_READERS = {
    "money": "{0}::numeric",
    "bit(1)": "{0} = B'1'",
    "public.mood[]": "{0}::text[]",
    "point": r"'\x0101000000'::bytea || reverse(float8send({0}[0])) || reverse(float8send({0}[1]))",
}


def source_rows(database, table, columns):
    if database.scheme == "mysql":
        terms = [_mysql_term(column) for column in columns]
        rows = database.run(f"SELECT {', '.join(terms)} FROM {mysql_sql.quoted(table.schema, table.name)}")
    else:
        terms = [_postgresql_term(column) for column in columns]
        rows = database.run(f"SELECT {', '.join(terms)} FROM {postgresql_sql.quoted(table.schema, table.name)}")
    return counted(rows)


def _postgresql_term(column):
    name = postgresql_sql.quoted(column.name)
    kind = column.type.split("(")[0].split(" ")[0]
    if column.type in _READERS:
        return _READERS[column.type].format(name)
    if kind in _AS_TEXT:
        return f"{name}::text"
    if kind in _POSTGRESQL and not column.is_array:
        return f"CASE WHEN {name} IS NOT NULL THEN {_POSTGRESQL[kind].format(name)} END"
    return name


def _mysql_term(column):
    name = mysql_sql.quoted(column.name)
    if column.type in ("point", "polygon", "geometry"):
        return f"st_asbinary({name})"
    if column.type == "bit(1)":
        return f"{name} + 0"
    return name


def counted(rows):
    return Counter(tuple(map(_comparable, row)) for row in rows)


def _comparable(value):
    if isinstance(value, list):
        # BigQuery does not tell a NULL array from an empty one.
        return tuple(map(_comparable, value)) or None
    if isinstance(value, datetime) and value.tzinfo:
        return value.astimezone(UTC).replace(tzinfo=None)
    if isinstance(value, timedelta):
        return value // timedelta(microseconds=1)
    if isinstance(value, str) and value.startswith('{"'):
        return json.dumps(json.loads(value))
    return value
