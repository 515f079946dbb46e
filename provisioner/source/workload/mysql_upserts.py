"""Takes the inserts that met a duplicate key out of performance_schema's counts.

It counts an upsert that finds its row as both an insert and an update, and an ignored duplicate as an insert. InnoDB
counts the rows that really went in, but only for the whole server. The difference is shared among the tables that
such statements have named, by the rows that those statements reported.
"""

import re
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from provisioner.source.connection import Connection
from provisioner.source.workload.model import Counts, Name

_INSERTED = "SHOW GLOBAL STATUS LIKE 'Innodb_rows_inserted'"
# A digest is a statement with its values taken out. A long one is cut short, and may have been an upsert.
_STATEMENTS = """
SELECT schema_name, left(digest_text, 200), sum_rows_affected,
       digest_text LIKE 'REPLACE %' OR digest_text LIKE 'INSERT %IGNORE %'
       OR digest_text LIKE '% ON DUPLICATE KEY %' OR length(digest_text) > 900
FROM performance_schema.events_statements_summary_by_digest
WHERE digest_text LIKE 'INSERT %' OR digest_text LIKE 'REPLACE %'
"""
_NAME = r"`((?:[^`]|``)+)`"
_TARGET = re.compile(rf"[A-Z_ ]+{_NAME}(?: \. {_NAME})?")
_WORTH_SAYING = 0.02


class _Totals(NamedTuple):
    counts: Mapping[Name, Counts]
    inserted: int
    # An inserting statement reports 1 for a new row, 2 for a changed row and 0 for a row left alone.
    affected: Counter[Name]
    upserted: set[Name]


class Upserts:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._last: _Totals | None = None
        self._duplicates: Counter[Name] = Counter()
        self._changes = 0
        self._estimated = 0
        self._unexplained = 0

    def without_duplicates(self, counts: Mapping[Name, Counts]) -> dict[Name, Counts]:
        """`counts` holds every table of the server."""
        totals = self._read(counts)
        if self._last:
            self._share(self._last, totals)
        self._last = totals
        corrected = {}
        for name, counted in counts.items():
            corrected[name] = counted._replace(changes=counted.changes - self._duplicates[name])
        return corrected

    def caveats(self) -> list[str]:
        notes = []
        if self._estimated > _WORTH_SAYING * self._changes:
            notes.append(
                f"{self._estimated:,} inserts met a duplicate key and were left out. MySQL gives that figure "
                "only for the whole server, so its split among the tables is an estimate."
            )
        if self._unexplained > _WORTH_SAYING * self._changes:
            notes.append(
                f"{self._unexplained:,} of this server's inserts did not reach InnoDB. Those that failed are counted "
                "but never sent, so the rates may be too high."
            )
        return notes

    def _read(self, counts: Mapping[Name, Counts]) -> _Totals:
        totals = _Totals(counts, int(self._connection.query(_INSERTED)[0][1]), Counter(), set())
        for schema, digest, affected, upserts in self._connection.query(_STATEMENTS):
            if target := _TARGET.match(digest):
                parts = [schema, *(part.replace("``", "`") for part in target.groups() if part)]
                name = Name(*parts[-2:])
                totals.affected[name] += affected
                if upserts:
                    totals.upserted.add(name)
        return totals

    def _share(self, before: _Totals, after: _Totals) -> None:
        inserts = {}
        for name, counts in after.counts.items():
            rise = counts.minus(before.counts.get(name, Counts()))
            # A table whose counter was reset is left out, which can only make the figure too low.
            if min(rise) >= 0:
                inserts[name] = rise.inserts
                self._changes += rise.changes
        duplicates = sum(inserts.values()) - (after.inserted - before.inserted)
        if duplicates <= 0 or after.inserted < before.inserted:
            return

        certain, possible = {}, {}
        for name in after.upserted:
            if tried := inserts.get(name):
                reported = after.affected[name] - before.affected[name]
                # Changed and ignored rows move the report in opposite directions, so this is a floor.
                certain[name] = min(tried, abs(reported - tried))
                possible[name] = tried - certain[name]
        left = duplicates - self._take(duplicates, certain)
        estimated = self._take(left, possible)
        if len(possible) > 1:
            self._estimated += estimated
        self._unexplained += left - estimated

    def _take(self, duplicates: int, room: Mapping[Name, int]) -> int:
        total = sum(room.values())
        taken = min(duplicates, total)
        if taken:
            self._duplicates.update({name: taken * most // total for name, most in room.items()})
        return taken
