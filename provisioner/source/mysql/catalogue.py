"""Reads MySQL's tables and columns, in three queries however many there are."""

from contextlib import suppress

from provisioner.source.connection import Connection, Denied
from provisioner.source.mysql import sql
from provisioner.source.tables import Form, SourceColumn, SourceTable

_TABLES = """
SELECT table_schema, table_name FROM information_schema.tables
WHERE table_schema IN ({databases}) AND table_type = 'BASE TABLE'
"""
# MySQL also shows PRI for a unique index on NOT NULL columns, where the table has no primary key.
_COLUMNS = """
SELECT table_schema, table_name, column_key = 'PRI', column_name, data_type, column_type, numeric_precision,
       numeric_scale
FROM information_schema.columns WHERE table_schema IN ({databases}) ORDER BY ordinal_position
"""
_UPDATED = f"""
SELECT object_schema, object_name, count_update > 0 FROM {sql.UPDATE_COUNTS} WHERE object_schema IN ({{databases}})
"""

_TEXTS = ["char", "varchar", "tinytext", "text", "mediumtext", "longtext", "enum", "set", "json"]
_BYTES = ["binary", "varbinary", "tinyblob", "blob", "mediumblob", "longblob", "bit"]
_SHAPES = ["geometry", "linestring", "polygon", "multipoint", "multilinestring", "multipolygon", "geomcollection"]
_FORMS = {
    **dict.fromkeys(["tinyint", "smallint", "mediumint", "int", "bigint", "year", "time"], Form.INTEGER),
    **dict.fromkeys(["float", "double"], Form.FLOAT),
    **dict.fromkeys(_TEXTS, Form.TEXT),
    **dict.fromkeys(_BYTES, Form.BYTES),
    **dict.fromkeys(_SHAPES, Form.GEOMETRY),
    "point": Form.POINT,
    "decimal": Form.DECIMAL,
    "date": Form.DATE,
    "datetime": Form.TIMESTAMP,
    "timestamp": Form.ZONED_TIMESTAMP,
}
_CAVEATS = {
    "time": "it is in microseconds, since it can be negative or over a day",
    **dict.fromkeys(["date", "datetime", "timestamp"], "a zero date shows as NULL, or as 1970 in a NOT NULL column"),
}


def read_tables(connection: Connection, databases: list[str]) -> dict[str, SourceTable]:
    """Return the tables that the connected user has some grant on."""
    names = ", ".join(map(sql.literal, databases))
    tables = {}
    for database, name in connection.query(_TABLES.format(databases=names)):
        tables[f"{database}.{name}"] = SourceTable(database, name)

    for database, name, in_key, *definition in connection.query(_COLUMNS.format(databases=names)):
        # Views have columns too.
        table = tables.get(f"{database}.{name}")
        if table is None:
            continue
        column = _column(*definition)
        table.columns.append(column)
        if in_key:
            table.key.append(column.name)
            table.key_identifies_row = True

    # Only a stream of flat events is granted these counts.
    with suppress(Denied):
        counts = connection.query(_UPDATED.format(databases=names))
        updated = {f"{database}.{name}" for database, name, was_updated in counts if was_updated}
        # A table has no row there until it is opened, so an empty answer may also mean that counting is off.
        if counts:
            for full_name, table in tables.items():
                table.was_updated = full_name in updated
    return tables


def _column(name: str, type_name: str, written: str, precision: int | None, scale: int | None) -> SourceColumn:
    if type_name == "vector":
        return SourceColumn(name, written, Form.FLOAT, is_array=True)
    form = _FORMS.get(type_name)
    if form is None:
        return SourceColumn(name, written, None, caveat=f"Debezium is not known to send the type {written}")
    if written == "bit(1)":
        form = Form.BOOLEAN
    elif type_name == "bigint" and "unsigned" in written:
        form = Form.UNSIGNED
    return SourceColumn(name, written, form, False, precision, scale, _CAVEATS.get(type_name, ""))
