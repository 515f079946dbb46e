"""What a stream's backlog and its history show."""

from ..rule import CatalogueEntry

ENTRIES = (
    CatalogueEntry(
        "stream-gap",
        "Changes were, or may have been, lost already.",
        "A subscription or its topic was deleted, or changes expired, were skipped by a seek or were sent elsewhere.",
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
        "A backlog is not being cleared, or its oldest message is near the end of retention.",
        "Pub/Sub deletes it when retention ends, read or not.",
        "Raise the subscription's retention to buy time. `provisioner status` names the cause.",
    ),
    CatalogueEntry(
        "connector-silent",
        "The connector's heartbeats came, and have stopped.",
        "No change is being published, and the database keeps its log until that fills the disk or expires.",
        "Restart the connector with what `provisioner config` prints.",
    ),
    CatalogueEntry(
        "unfinished-replace",
        "A `replace` stopped halfway.",
        "Its snapshot holds the backlog, and a snapshot expires.",
        "Run `provisioner replace` again.",
    ),
)
