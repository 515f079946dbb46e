"""Every name that a finding can carry, with its reason and its fix."""

from .rule import Entry
from .rules import RULES

LIVE_ONLY = (
    Entry(
        "missing",
        "The topic, a subscription or the account is absent, detached or disabled.",
        "A connector cannot start without it.",
        "Run `provisioner provision`.",
    ),
    Entry(
        "orphaned",
        "A subscription is on `_deleted-topic_`, or on another topic.",
        "It gets nothing from this stream. A new topic of the same name does not attach it again.",
        "Let its consumer finish the backlog, then re-create it with `provisioner provision --confirm NAME`.",
    ),
    Entry(
        "drift",
        "A live setting differs from the spec.",
        "The next apply undoes it, and until then the spec does not describe the stream.",
        "Run `provisioner provision`, or put the live value in the spec.",
    ),
    Entry(
        "permission",
        "A member lacks a permission that it needs.",
        "Its connector stops with a permission error.",
        "Run `provisioner provision` to restore the grant.",
    ),
    Entry(
        "excess-permission",
        "The migration's account can do more to Pub/Sub than the spec grants.",
        "A leaked key or a faulty connector could then harm other streams.",
        "Remove the grant that the finding names.",
    ),
    Entry(
        "delivery-order",
        "The probe received one key's messages out of order.",
        "A consumer would apply an old change over a newer one.",
        "Check that the subscription is ordered and that publishers use one region.",
    ),
    Entry(
        "delivery-once",
        "The probe saw a stale ack accepted, or an acked message come back.",
        "A consumer would apply a change twice.",
        "Check that exactly-once is on and that consumers use one region.",
    ),
    Entry(
        "seek",
        "The probe could not purge its own subscription with a seek.",
        "`drain`, `replay` and `replace` rest on seeking.",
        "Run `provisioner verify` again: a seek can take a minute to settle.",
    ),
    Entry(
        "backlog-age",
        "The oldest unacked message is near the end of retention.",
        "Pub/Sub deletes it when retention ends, read or not.",
        "Start the consumer, or raise the subscription's retention.",
    ),
    Entry(
        "unfinished-replace",
        "A `replace` stopped halfway.",
        "Its snapshot holds the backlog, and a snapshot expires.",
        "Run `provisioner replace` again.",
    ),
    Entry(
        "resource-state",
        "Pub/Sub reports a topic or an export as failing.",
        "Changes are not being delivered.",
        "Restore the key, table, bucket or grant that the finding names.",
    ),
    Entry(
        "key-file",
        "The key of `--credentials-file` is dead, or is another account's.",
        "A connector that uses it cannot sign in as the migration's account.",
        "Make a new one with `provisioner key`.",
    ),
    Entry(
        "preflight",
        "The project, an API or one of the operator's roles is lacking.",
        "The apply would stop halfway.",
        "Enable the API or get the role that the finding names.",
    ),
    Entry(
        "probe-cleanup",
        "Warns: the probe's throw-away topic or subscription could not be removed.",
        "It stays in the project until a later run sweeps it.",
        "Run `provisioner verify` again later.",
    ),
    Entry(
        "alerts",
        "Warns: a `gcp` spec has no alerts, or no channel for them.",
        "Nobody hears of a dead consumer before retention ends.",
        "Add `alerts` with a notification channel to the spec.",
    ),
)

# What commands say about their own input and work. No waiver covers these.
NOTICES = (
    Entry(
        "unmanaged",
        "A resource of the spec exists outside its Terraform state.",
        "The apply would stop halfway.",
        "Run `provisioner adopt`.",
    ),
    Entry(
        "stranded",
        "An edit of `project`, `target` or `state` would leave resources or state behind.",
        "Nothing would manage them, and they would go on costing money.",
        "Undo the edit, or destroy the migration where it is first.",
    ),
    Entry(
        "needs-replace",
        "Warns: an adopted subscription differs in a setting that is fixed at creation.",
        "An apply cannot change it without dropping the backlog.",
        "Run `provisioner replace`.",
    ),
    Entry(
        "carried-order",
        "Warns: `replace` carried a backlog over from an unordered subscription.",
        "Google does not promise the order of those messages.",
        "Let the backlog drain first, or check those rows afterwards.",
    ),
    Entry(
        "stale-plan",
        "A reviewed plan no longer matches what would be applied.",
        "Nobody has reviewed the difference.",
        "Run `provisioner plan` again, and review that.",
    ),
    Entry(
        "run",
        "One migration of several could not finish.",
        "Its state is not known.",
        "Fix what the finding says, and run it again.",
    ),
    Entry(
        "checkov",
        "Unknown: checkov did not run our rules, or disagrees with them.",
        "Checkov exits 0 when it cannot read a plan or load a check.",
        "Install checkov 3.4 or later, or leave --checkov out.",
    ),
    Entry(
        "incomplete-plan",
        "Unknown: the plan was made with `-target`, or defers some changes.",
        "What it leaves out cannot be judged.",
        "Make the plan without -target.",
    ),
    Entry(
        "unused-waiver",
        "Warns: a waiver matches no finding.",
        "It is mistyped, or it will hide the fault if that comes back.",
        "Correct its rule and resource, or delete it.",
    ),
    Entry(
        "unused-option",
        "Warns: a `--cdc` pattern matches no subscription.",
        "A mistyped pattern switches six rules off.",
        "Correct the pattern, or leave it out.",
    ),
)

CATALOGUE: dict[str, Entry] = {entry.name: entry for entry in (*RULES, *LIVE_ONLY, *NOTICES)}
RULE_NAMES = frozenset(entry.name for entry in (*RULES, *LIVE_ONLY))
UNWAIVABLE = frozenset({"backlog-loss", "topic-loss"})
