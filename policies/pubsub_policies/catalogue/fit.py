"""Whether a workload fits Pub/Sub's limits. A finding's resource is the migration's name."""

from ..rule import CatalogueEntry

ENTRIES = (
    CatalogueEntry(
        "key-throughput",
        "At the peak, more than 1 MB/s is published on one ordering key.",
        "Pub/Sub throttles that key, so the connector falls behind. A table is one key, and so are all the rows that "
        "have no primary key.",
        "Spread the changes over more keys, or send fewer columns.",
    ),
    CatalogueEntry(
        "key-size",
        "A row's ordering key is longer than 1 KB.",
        "Pub/Sub refuses the message, and the connector stops at that row.",
        "Key the table by shorter columns.",
    ),
    CatalogueEntry(
        "message-size",
        "A change, or a batch of them, is over 10 MB.",
        "Pub/Sub refuses the message, and the connector stops at it.",
        "Use a smaller batch, or leave the large columns out.",
    ),
    CatalogueEntry(
        "exactly-once-quota",
        "At the peak, more messages are delivered exactly once than the region's quota allows.",
        "Pub/Sub throttles delivery, so the backlog grows.",
        "Use a larger batch, or have Google raise the quota and set `workload.quotas.exactly_once`.",
    ),
    CatalogueEntry(
        "throughput-quota",
        "At the peak, more bytes are published or delivered than the region's quota allows.",
        "Pub/Sub throttles every stream of the project in that region.",
        "Have Google raise the quota, and set it under `workload.quotas`.",
    ),
    CatalogueEntry(
        "connector-throughput",
        "At the peak, one Debezium Server would have to publish more than about 20,000 changes a second.",
        "On its default settings it cannot, so it falls behind and the database's log grows.",
        "Split the tables among several servers.",
    ),
    CatalogueEntry(
        "outage",
        "Retention does not outlast the outage that `workload.outage` plans for.",
        "Pub/Sub deletes a change when retention ends, read or not.",
        "Raise the subscription's retention.",
    ),
    CatalogueEntry(
        "workload",
        "The workload is missing, leaves tables out, or gives a size or a batch that the connector cannot send.",
        "The forecast and the other fit rules are only as good as the workload.",
        "Run `provisioner measure` on the database, and name its file in `workload.tables`.",
    ),
    CatalogueEntry(
        "budget",
        "Pub/Sub's monthly cost is over the budget given to `cost --budget`.",
        "A change to a spec can multiply the bill.",
        "Take one of the savings that `cost --details` lists, or raise the budget.",
        waivable=False,
    ),
)
