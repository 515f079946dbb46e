"""Reads PostgreSQL's tables and columns, in two queries however many there are."""

from dataclasses import dataclass, field

from provisioner.source.connection import Connection
from provisioner.source.postgresql import sql
from provisioner.source.tables import Form, SourceColumn, SourceTable

_USERS_TABLES = """
part.relkind IN ('r', 'p') AND part.relpersistence <> 't'
AND part.relnamespace NOT IN ('pg_catalog'::regnamespace, 'information_schema'::regnamespace)
"""
# Each table comes before its partitions.
_TABLES = f"""
SELECT part.oid, root.oid, space.nspname, part.relname, part.relkind = 'p', part.relpersistence = 'u',
       part.oid IN (SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND deptype = 'e'),
       part.relkind = 'r' AND part.oid IN (SELECT inhparent FROM pg_inherits),
       has_schema_privilege(space.oid, 'USAGE') AND has_table_privilege(part.oid, 'SELECT'),
       row_security_active(part.oid),
       {sql.NEEDS_FULL_IDENTITY}, part.relkind = 'r', part.relreplident = 'f', pg_stat_get_tuples_updated(part.oid) > 0
FROM pg_class part
JOIN pg_class root ON root.oid = CASE WHEN part.relispartition THEN pg_partition_root(part.oid)::oid ELSE part.oid END
JOIN pg_namespace space ON space.oid = part.relnamespace
WHERE {_USERS_TABLES}
ORDER BY part.relispartition
"""
_COLUMNS = f"""
{sql.WITH_BASE_AND_KEY}
SELECT attrelid, attgenerated::text, attnum = ANY (key.columns), attnotnull AND key.is_whole,
       attname, format_type(atttypid, atttypmod),
       CASE WHEN coalesce(element.typtype, type.typtype) = 'e' THEN 'enum'
            ELSE coalesce(element.typname, type.typname) END,
       element.oid IS NOT NULL, greatest(atttypmod, base.modifier),
       attgenerated = 'v' OR attgenerated = 's' AND current_setting('server_version_num')::int < 180000
FROM pg_class part
JOIN pg_attribute ON attrelid = part.oid AND attnum > 0 AND NOT attisdropped
JOIN base ON base.oid = atttypid
JOIN pg_type type ON type.oid = base.base_oid
LEFT JOIN pg_type element ON element.oid = type.typelem AND type.typcategory = 'A'
LEFT JOIN key ON key.indrelid = part.oid
WHERE {_USERS_TABLES} AND NOT part.relispartition
ORDER BY attrelid, attnum
"""

_RANGES = ["int4range", "int8range", "numrange", "daterange", "tsrange", "tstzrange"]
_ADDRESSES = ["inet", "cidr", "macaddr", "macaddr8"]
# Debezium sends these types alone and in arrays.
_ELEMENT_FORMS = {
    "bool": Form.BOOLEAN,
    **dict.fromkeys(["int2", "int4", "int8", "oid"], Form.INTEGER),
    **dict.fromkeys(["float4", "float8"], Form.FLOAT),
    **dict.fromkeys(["text", "varchar", "bpchar", "citext", "enum", "uuid", "json", "jsonb"], Form.TEXT),
    **dict.fromkeys(["timetz", "ltree", *_RANGES, *_ADDRESSES], Form.TEXT),
    "numeric": Form.DECIMAL,
    "bytea": Form.BYTES,
    "date": Form.DATE,
    "time": Form.TIME,
    "timestamp": Form.TIMESTAMP,
    "timestamptz": Form.ZONED_TIMESTAMP,
}
_FORMS = {
    **_ELEMENT_FORMS,
    **dict.fromkeys(["xml", "hstore", "tsvector", "name", "char"], Form.TEXT),
    **dict.fromkeys(["geometry", "geography"], Form.GEOMETRY),
    **dict.fromkeys(["bit", "varbit"], Form.BYTES),
    "money": Form.DECIMAL,
    "interval": Form.INTEGER,
    "point": Form.POINT,
}
_VECTORS = ("vector", "halfvec")
_CAVEATS = {
    "numeric": "NaN and infinity show as NULL",
    "interval": "it is in microseconds, with a month as 30.4375 days",
    **dict.fromkeys(["date", "timestamp", "timestamptz"], "infinity shows as the first or last day that BigQuery has"),
    **dict.fromkeys(["float4", "float8"], "Google documents no way to write NaN or infinity, so one may be refused"),
}


@dataclass(frozen=True)
class StoredPart:
    """A table or one of its partitions. A replica identity and a trigger belong to each separately."""

    oid: int
    quoted_name: str
    needs_full_identity: bool
    # This is false for a partitioned table, whose rows are all in its partitions.
    holds_rows: bool
    has_full_identity: bool


@dataclass(kw_only=True)
class PostgreSQLTable(SourceTable):
    oid: int
    is_partitioned: bool
    is_unlogged: bool
    has_child_tables: bool
    is_readable: bool
    # This is true if row-level security applies to the connected role.
    hides_rows: bool
    # These are the two kinds of generated column.
    has_stored_columns: bool = False
    has_virtual_columns: bool = False
    # The table itself comes first.
    parts: list[StoredPart] = field(default_factory=list)

    @property
    def quoted_name(self) -> str:
        return sql.quoted(self.schema, self.name)


def read_tables(connection: Connection) -> dict[str, PostgreSQLTable]:
    by_oid: dict[int, PostgreSQLTable] = {}
    for row in connection.query(_TABLES):
        oid, root_oid, schema, name, partitioned, unlogged, in_extension, has_children, readable, hides_rows = row[:10]
        needs_full_identity, holds_rows, has_full_identity, was_updated = row[10:]
        table = by_oid[oid] = PostgreSQLTable(
            schema,
            name,
            was_updated=False,
            oid=oid,
            is_partitioned=partitioned,
            is_unlogged=unlogged,
            has_child_tables=has_children,
            is_readable=readable,
            hides_rows=hides_rows,
        )
        root = by_oid[root_oid]
        root.parts.append(StoredPart(oid, table.quoted_name, needs_full_identity, holds_rows, has_full_identity))
        root.was_updated = root.was_updated or was_updated
        if root is not table:
            table.root = root.full_name
            table.why_not_captured = f"it is a partition of {root.full_name}"
        elif unlogged:
            table.why_not_captured = "it is unlogged"
        elif in_extension:
            table.why_not_captured = "it belongs to an extension"

    for oid, generated, in_key, qualifies, *definition in connection.query(_COLUMNS):
        # A table may have been created since the first query.
        if oid not in by_oid:
            continue
        table = by_oid[oid]
        column = _column(*definition)
        table.columns.append(column)
        table.has_stored_columns |= generated == "s"
        table.has_virtual_columns |= generated == "v"
        if in_key:
            # A key identifies a row only if every one of its columns qualifies.
            earlier_columns_qualify = table.key_identifies_row or not table.key
            table.key_identifies_row = qualifies and earlier_columns_qualify
            table.key.append(column.name)
    return {table.full_name: table for table in by_oid.values()}


def _column(name: str, written: str, type_name: str, is_array: bool, modifier: int, left_out: bool) -> SourceColumn:
    if left_out:
        return SourceColumn(name, written, None, caveat="it is generated, so PostgreSQL leaves it out of changes")
    if type_name in _VECTORS and not is_array:
        return SourceColumn(name, written, Form.FLOAT, is_array=True)
    forms = _ELEMENT_FORMS if is_array else _FORMS
    form = forms.get(type_name)
    if form is None:
        return SourceColumn(name, written, None, caveat=f"Debezium is not known to send the type {written}")
    if type_name in ("bit", "varbit") and modifier == 1:
        form = Form.BOOLEAN

    caveats = []
    if type_name in _CAVEATS:
        caveats.append(_CAVEATS[type_name])
    if is_array:
        caveats.append("a NULL array shows as empty, and BigQuery refuses a NULL element or a nested array")
    precision, scale = _digits(type_name, modifier)
    return SourceColumn(name, written, form, is_array, precision, scale, "; ".join(caveats))


def _digits(type_name: str, modifier: int) -> tuple[int | None, int | None]:
    if type_name == "money":
        return 19, 2
    if type_name != "numeric" or modifier < 0:
        return None, None
    # The upper 16 bits hold the precision, and the lowest 11 the scale with its sign.
    packed = modifier - 4
    scale = (packed & 0x7FF ^ 0x400) - 0x400
    return packed >> 16, scale
