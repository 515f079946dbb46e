"""What a stream's backlog and its history show."""

from ..rule import CatalogueEntry

ENTRIES = (
    CatalogueEntry(
        "stream-gap",
        "Changes were, or may have been, lost already.",
        "A subscription was deleted, detached or moved by a seek, its topic was deleted, or its backlog expired.",
        "Reload the affected tables, then run `provisioner provision` with `--confirm` and the subscription's id.",
        waivable=False,
    ),
    CatalogueEntry(
        "dead-letters",
        "Dead letters are waiting.",
        "Each is a change that its consumer has skipped, so a row at the destination is stale.",
        "List the rows with `provisioner peek`, copy them again from the source, then drain the dead letters.",
    ),
    CatalogueEntry(
        "backlog-age",
        "The oldest unacked message is near the end of retention.",
        "Pub/Sub deletes it when retention ends, read or not.",
        "Start the consumer, or raise the subscription's retention.",
    ),
    CatalogueEntry(
        "unfinished-replace",
        "A `replace` stopped halfway.",
        "Its snapshot holds the backlog, and a snapshot expires.",
        "Run `provisioner replace` again.",
    ),
)
