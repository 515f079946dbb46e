"""What Debezium captures, and the names that its settings, the set-up SQL and the checks must agree on."""

import hashlib
import json
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from provisioner.connectors.debezium.source_url import SourceUrl, parse_source
from provisioner.errors import BadInput

if TYPE_CHECKING:
    from provisioner.spec import Migration

# The schema, or on MySQL the database, that holds our helper tables apart from the application's.
OWN_SCHEMA = "debezium"
# MySQL's limit of 32 characters for a user's name is the tightest that a name made from this must fit.
_LONGEST_IDENTIFIER = 23


@dataclass(frozen=True)
class Capture:
    """The part of a spec that concerns its source database."""

    name: str
    url: SourceUrl
    # Each is SCHEMA.TABLE. None are listed if the stream carries every table.
    tables: tuple[str, ...] = ()
    # Each is SCHEMA.TABLE.COLUMN.
    excluded_columns: tuple[str, ...] = ()
    is_flat: bool = False

    @property
    def slot(self) -> str:
        return self.url.option("slot") or identifier(self.name)

    @property
    def publication(self) -> str:
        return self.url.option("publication") or identifier(self.name)

    def own_name(self, purpose: str) -> str:
        """Name one of this stream's helper objects, so that streams on one database never share one."""
        return f"{identifier(self.name)}_{purpose}"


def capture_of(migration: "Migration") -> Capture | None:
    """Return None if the spec has no `source`."""
    spec = migration.spec
    if not spec.source:
        return None
    try:
        url = parse_source(spec.source)
    except ValueError as error:
        raise BadInput(f"{migration.path}: source: {error}.") from None
    return Capture(migration.name, url, migration.tables, spec.exclude_columns, spec.events == "flat")


def identifier(name: str) -> str:
    """Turn a migration's name into one that a replication slot, a table and a user can all have."""
    plain = re.sub("[^a-z0-9]", "_", name.lower())
    if len(plain) <= _LONGEST_IDENTIFIER:
        return plain
    digest = hashlib.sha256(name.encode()).hexdigest()[:6]
    return f"{plain[: _LONGEST_IDENTIFIER - 7]}_{digest}"


def signal_table(name: str) -> str:
    return f"{OWN_SCHEMA}.{identifier(name)}_signal"


def field_name(column: str) -> str:
    """Return a column's name in a flat message, as Debezium's `field.name.adjustment.mode=avro` writes it."""
    # Java counts a character beyond U+FFFF as two.
    name = re.sub("[\U00010000-\U0010ffff]", "__", column)
    name = re.sub("[^A-Za-z0-9_]", "_", name)
    if name[0].isdigit():
        return f"_{name}"
    return name


def snapshot_signal(table: str, has_key: bool) -> str:
    """Return the data of the signal that makes Debezium send a table's rows again."""
    # An incremental snapshot pages by the key, so a table without one needs the kind that pauses the stream.
    kind = "incremental" if has_key else "blocking"
    name = table
    if re.search(r"[^A-Za-z0-9_.]", table):
        # Only a blocking snapshot takes an odd name as a pattern. An incremental one skips it unless it is quoted.
        if has_key:
            name = ".".join(f"`{part}`" for part in table.split(".", 1))
        else:
            name = re.sub(r"[^\w ]", ".", table)
    return json.dumps({"data-collections": [name], "type": kind}, ensure_ascii=False)
