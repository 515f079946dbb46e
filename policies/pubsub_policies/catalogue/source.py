"""What a spec's source database shows."""

from ..rule import CatalogueEntry

ENTRIES = (
    CatalogueEntry(
        "source-connection",
        "The source database could not be read.",
        "Nothing is then known of whether its changes reach the stream.",
        "Check `source`, the network and DB_PASSWORD. To skip the database, give `--no-source`.",
        waivable=False,
    ),
    CatalogueEntry(
        "source-log",
        "The database's log lacks what Debezium reads, or is kept for less than a day.",
        "Debezium then stops, or skips changes without a sign.",
        "Run the finding's SQL. Some settings need a restart.",
    ),
    CatalogueEntry(
        "source-role",
        "Debezium's user lacks a grant.",
        "It cannot read the log, or a snapshot leaves rows out.",
        "Run the finding's SQL.",
    ),
    CatalogueEntry(
        "source-table",
        "A listed table does not exist, or some of its changes are not logged under its name.",
        "Its topic stays empty or incomplete, and looks healthy.",
        "Correct the spec's `tables`.",
    ),
    CatalogueEntry(
        "source-publication",
        "PostgreSQL does not publish all of a table's changes.",
        "Debezium sees only the tables, operations, rows and columns of its publication.",
        "Run the finding's SQL.",
    ),
    CatalogueEntry(
        "replica-identity",
        "PostgreSQL logs too little of a table's old rows.",
        "It then refuses updates and deletes, or they arrive without their key or large values.",
        "Run the finding's SQL.",
    ),
    CatalogueEntry(
        "source-slot",
        "Debezium is not reading the log, or its slot is lost or holds too much.",
        "An unread slot fills the disk, and a lost one has discarded changes.",
        "Start Debezium. After a lost slot, load every table again.",
    ),
    CatalogueEntry(
        "source-signal",
        "The signal table is missing, or Debezium cannot use it.",
        "A backfill is asked for through that table.",
        "Run the finding's SQL.",
    ),
    CatalogueEntry(
        "source-truncated",
        "A table was truncated in a way that the stream cannot carry, or that would go unnoticed.",
        "The destination keeps rows that the source no longer has.",
        "Empty the table at the destination, then run the finding's SQL.",
    ),
    CatalogueEntry(
        "source-key",
        "A table with no key gets updates, and the events are flat.",
        "A flat message has only the new row, so nothing says which row it replaces.",
        "Give the table a primary key, or set `events: envelope`.",
    ),
    CatalogueEntry(
        "source-column",
        "A column cannot be sent, or one in `exclude_columns` is unknown or part of a key.",
        "A misspelt exclusion sends the values that it was meant to hide.",
        "Correct `exclude_columns`.",
    ),
    CatalogueEntry(
        "bigquery-columns",
        "A BigQuery table's columns do not fit its source table's.",
        "One change that does not fit holds up the subscription.",
        "Run the finding's SQL, or that of `provisioner config --for bigquery`.",
    ),
)
