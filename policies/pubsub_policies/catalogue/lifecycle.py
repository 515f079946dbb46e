"""What the commands that change a stream say about their own work."""

from ..rule import CatalogueEntry

ENTRIES = (
    CatalogueEntry(
        "unmanaged",
        "A resource of the spec exists outside its Terraform state.",
        "The apply would stop halfway.",
        "Run `provisioner adopt`.",
        waivable=False,
    ),
    CatalogueEntry(
        "owner",
        "The stream or resource belongs to another spec, by its labels or its state.",
        "A command would change or delete another migration's resources.",
        "Give one of the specs another name. For a spec that was moved, run `provisioner adopt --confirm NAME`.",
        waivable=False,
    ),
    CatalogueEntry(
        "unsafe-edit",
        "The plan makes an edit that is not known to be safe, such as sending a backlog somewhere else.",
        "Changes that are waiting may never reach their consumer, or may be unreadable there.",
        "Let the backlog drain first, then accept the edit with `--confirm ID`.",
        waivable=False,
    ),
    CatalogueEntry(
        "schema-full",
        "The schema has 20 revisions, and the plan would commit another.",
        "Google refuses it, and the apply would stop halfway.",
        "Delete a revision that no waiting message uses, or give the schema a new name.",
        waivable=False,
    ),
    CatalogueEntry(
        "adopt-setting",
        "`adopt` would remove or change a setting that the live resource has.",
        "Someone chose that setting, and delivery may depend on it.",
        "Set it in the spec, or change it by hand first.",
        waivable=False,
    ),
    CatalogueEntry(
        "adopt-neighbour",
        "`adopt` would add a subscription to a topic, and take over none of those that it has.",
        "The spec probably has their names wrong, and nobody would read the new one.",
        "Set the subscription's `name`, or write the spec with `provisioner init NAME --from TOPIC`.",
        waivable=False,
    ),
    CatalogueEntry(
        "restart-connector",
        "Warns: an edit changes the settings that `config` prints.",
        "Until it is restarted on them, the connector goes on sending what the old spec asked for.",
        "Restart the connector on the new output of `provisioner config`.",
        waivable=False,
    ),
    CatalogueEntry(
        "stranded",
        "An edit of `project`, `target`, `state` or the spec's file name would leave resources or state behind.",
        "Nothing would manage them, and they would go on costing money.",
        "Undo the edit, or destroy the migration where it is first.",
        waivable=False,
    ),
    CatalogueEntry(
        "needs-replace",
        "Warns: an adopted subscription differs in a setting that is fixed at creation.",
        "An apply cannot change it without dropping the backlog.",
        "Run `provisioner replace`.",
        waivable=False,
    ),
    CatalogueEntry(
        "carried-order",
        "Warns: `replace` carried a backlog over from an unordered subscription.",
        "Google does not promise the order of those messages.",
        "Let the backlog drain first, or check those rows afterwards.",
        waivable=False,
    ),
    CatalogueEntry(
        "stale-plan",
        "A reviewed plan no longer matches what would be applied.",
        "Nobody has reviewed the difference.",
        "Run `provisioner plan` again, and review that.",
        waivable=False,
    ),
    CatalogueEntry(
        "invalid-spec",
        "A spec has an unknown key, a value that Google refuses, or keys that conflict.",
        "No command can use that spec.",
        "Correct the line that the finding names.",
        waivable=False,
    ),
    CatalogueEntry(
        "run",
        "One migration of several could not finish.",
        "Its state is not known.",
        "Fix what the finding says, and run it again.",
        waivable=False,
    ),
)
