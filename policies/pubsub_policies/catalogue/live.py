"""What `verify` and `audit` find in a live project."""

from ..rule import CatalogueEntry

ENTRIES = (
    CatalogueEntry(
        "missing",
        "The topic, a subscription or the account is absent, detached or disabled.",
        "A connector cannot start without it.",
        "Run `provisioner provision`.",
    ),
    CatalogueEntry(
        "orphaned",
        "A subscription is on `_deleted-topic_`, or on another topic.",
        "It gets nothing from this stream. A new topic of the same name does not attach it again.",
        "Let its consumer finish the backlog, then re-create it with `provisioner provision --confirm NAME`.",
    ),
    CatalogueEntry(
        "drift",
        "A live setting differs from the spec.",
        "The next apply undoes it, and until then the spec does not describe the stream.",
        "Run `provisioner provision`, or put the live value in the spec.",
    ),
    CatalogueEntry(
        "newer-setting",
        "A topic or subscription has a setting that the installed client library does not know.",
        "It cannot be compared with the spec, and it may change where changes go.",
        "Upgrade google-cloud-pubsub, or look at the setting with gcloud and waive this rule.",
    ),
    CatalogueEntry(
        "permission",
        "A member lacks a permission that it needs.",
        "Its connector stops with a permission error.",
        "Run `provisioner provision` to restore the grant.",
    ),
    CatalogueEntry(
        "no-consumer",
        "Warns: a pull subscription has `consumers: []`, and nobody holds the subscriber role on it.",
        "Changes that nobody reads are lost when retention ends.",
        "List its reader in `consumers`.",
    ),
    CatalogueEntry(
        "excess-permission",
        "The migration's account can do more to Pub/Sub than the spec grants.",
        "A leaked key or a faulty connector could then harm other streams.",
        "Remove the grant that the finding names.",
    ),
    CatalogueEntry(
        "unlisted-reader",
        "Warns: a member that the spec does not name can pull from a subscription, or attach one to a topic.",
        "It can read your database's changes, and by acking them it can take them from the real consumer.",
        "List it in `consumers` or `topic.subscribers`, or remove its grant.",
    ),
    CatalogueEntry(
        "unlisted-subscription",
        "Warns: the topic has a subscription, in any project, that the spec does not name.",
        "Whoever reads it gets every change.",
        "Add it to the spec, list its owner in `topic.subscribers`, or detach it.",
    ),
    CatalogueEntry(
        "retained-acks",
        "Warns: someone has set a subscription to keep the messages that were acked.",
        "Google charges for that storage, and the cost forecast leaves it out.",
        "Set `topic.retention` in the spec if you need to replay, and turn the setting off.",
    ),
    CatalogueEntry(
        "key-age",
        "Warns: the migration's account has a key that is over 90 days old.",
        "A key that has leaked works until it is revoked.",
        "Make a new key with `provisioner key`, move the connector to it, and revoke the old one.",
    ),
    CatalogueEntry(
        "delivery-order",
        "The probe received one key's messages out of order.",
        "A consumer would apply an old change over a newer one.",
        "Check that the subscription is ordered and that publishers use one region.",
    ),
    CatalogueEntry(
        "delivery-once",
        "The probe saw a stale ack accepted, or an acked message come back.",
        "A consumer would apply a change twice.",
        "Check that exactly-once is on and that consumers use one region.",
    ),
    CatalogueEntry(
        "seek",
        "The probe could not purge its own subscription with a seek.",
        "`drain`, `replay` and `replace` rest on seeking.",
        "Run `provisioner verify` again: a seek can take a minute to settle.",
    ),
    CatalogueEntry(
        "resource-state",
        "Pub/Sub reports a topic or an export as failing.",
        "Changes are not being delivered.",
        "Restore the key, table, bucket or grant that the finding names.",
    ),
    CatalogueEntry(
        "key-file",
        "The key of `--credentials-file` is revoked, or is another account's.",
        "A connector that uses it cannot sign in as the migration's account.",
        "Make a new one with `provisioner key`.",
    ),
    CatalogueEntry(
        "preflight",
        "The project, an API or one of the operator's roles is lacking.",
        "The apply would stop halfway.",
        "Enable the API or get the role that the finding names.",
    ),
    CatalogueEntry(
        "probe-cleanup",
        "Warns: the probe's temporary topic or subscription could not be removed.",
        "It stays in the project until a later run sweeps it.",
        "Run `provisioner verify` again later.",
    ),
    CatalogueEntry(
        "alerts",
        "Warns: a `gcp` spec has no alerts, or no channel for them.",
        "Nobody hears of a dead consumer before retention ends.",
        "Add `alerts` with a notification channel to the spec.",
    ),
)
