"""Finds the inserts and deletes that meet on one key. Debezium sends such a pair in one Pub/Sub request.

They meet in two ways. An application replaces a row by deleting it and inserting it again, and so never raises the
table's highest key. Or a queue's row is deleted so soon after its insert that both are in one of Debezium's batches.
"""

from collections.abc import Iterable
from contextlib import suppress

from provisioner.cost.traffic import BATCH_SECONDS
from provisioner.source.connection import QueryFailed
from provisioner.source.workload import kinds
from provisioner.source.workload.model import CountedDatabase, Counts, Layout, Name

# Each table takes a statement, so only the busiest are asked for their highest key.
_MOST_TABLES = 200


def highest_keys(database: CountedDatabase, busiest_first: Iterable[Layout]) -> dict[Name, str]:
    """Return a hash of the highest key of each table that is keyed by one integer."""
    numbered = [table for table in busiest_first if len(table.key) == 1 and table.key[0].kind is kinds.INTEGER]
    found = {}
    for table in numbered[:_MOST_TABLES]:
        # A table that is locked or cannot be read is taken not to reuse its keys.
        with suppress(QueryFailed):
            if highest := database.highest_key(table):
                found[table.name] = highest
    return found


def paired_share(counts: Counts, rate: float, rows: int, reuses_keys: bool) -> float:
    """Return the share of a table's changes that travel as pairs."""
    churn = min(counts.inserts, counts.deletes) / max(1, counts.changes)
    if reuses_keys or not churn:
        return min(1, 2 * churn)
    # By Little's law, a row stays for as long as it takes to replace all the rows.
    lifetime = rows / (churn * rate)
    return min(1, 2 * churn * max(0, 1 - lifetime / BATCH_SECONDS))
