"""BigQuery and its subscription, played by DuckDB.

The printed SQL is translated by sqlglot. A message is written only if Google's page on "Use table schema" says that it
would be, and otherwise the test fails, as the subscription would stall.
"""

import json
import re

import duckdb
import sqlglot
from sqlglot import exp

_SCALARS = {"BOOLEAN": (bool,), "BIGINT": (int,), "DOUBLE": (int, float), "VARCHAR": (str,)}
_API_TYPES = {"boolean": "BOOLEAN", "bigint": "INTEGER", "double": "FLOAT", "varchar": "STRING", "struct": "RECORD"}


class Warehouse:
    def __init__(self):
        self._db = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})

    def run(self, script):
        for statement in sqlglot.parse(script, read="bigquery"):
            if isinstance(statement, exp.Create) and statement.kind == "SCHEMA":
                continue
            for table in statement.find_all(exp.Table):
                table.set("catalog", None)
                table.set("db", None)
            for data_type in statement.find_all(exp.DataType):
                # DuckDB's bare DECIMAL has three places, and it has no type as wide as BIGNUMERIC.
                if data_type.this == exp.DType.DECIMAL:
                    data_type.replace(exp.DataType.build("DECIMAL(38, 9)"))
                elif data_type.this == exp.DType.BIGDECIMAL:
                    data_type.replace(exp.DataType.build("DECIMAL(38, 15)"))
            # sqlglot's translation of this function returns a timestamp, where BigQuery returns a date.
            for call in list(statement.find_all(exp.DateFromUnixDate)):
                call.replace(exp.cast(call.copy(), "DATE"))
            for single in _one_action_each(statement):
                self._db.execute(single.sql("duckdb", comments=False))

    def _types(self, table):
        relation = self._db.table(f'"{table}"')
        return dict(zip(relation.columns, relation.types, strict=True))

    def write(self, table, data):
        types = self._types(table)
        assert all(re.fullmatch("[A-Za-z0-9_]+", name) for name in types)
        row = json.loads(data)
        for name, value in row.items():
            assert name in types, f"{table} has no column {name}"
            assert value is None or _fits(value, types[name]), f"{table}.{name} does not take {value!r}"
        names = ", ".join(f'"{name}"' for name in row)
        self._db.execute(f'INSERT INTO "{table}" ({names}) VALUES ({", ".join("?" * len(row))})', list(row.values()))

    def rows(self, name):
        return self._db.execute(f'SELECT * FROM "{name}"').fetchall()

    def schema(self, table):
        """Return a table's columns as BigQuery's API gives them."""
        fields = []
        for name, column_type in self._types(table).items():
            is_array = column_type.id == "list"
            element = column_type.children[0][1] if is_array else column_type
            fields.append(
                {"name": name, "type": _API_TYPES[element.id], "mode": "REPEATED" if is_array else "NULLABLE"}
            )
        return {"fields": fields}


def _one_action_each(statement):
    """DuckDB's ALTER TABLE takes one action."""
    if not isinstance(statement, exp.Alter):
        return [statement]
    return [exp.Alter(this=statement.this.copy(), kind="TABLE", actions=[action]) for action in statement.actions]


def _fits(value, column_type):
    if column_type.id == "list":
        return isinstance(value, list) and all(_fits(element, column_type.children[0][1]) for element in value)
    if column_type.id == "struct":
        fields = dict(column_type.children)
        return all(name in fields and (part is None or _fits(part, fields[name])) for name, part in value.items())
    return type(value) in _SCALARS[str(column_type)]
