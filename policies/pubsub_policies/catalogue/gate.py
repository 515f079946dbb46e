"""What `check` says about its own input and work."""

from ..rule import CatalogueEntry

ENTRIES = (
    CatalogueEntry(
        "checkov",
        "Unknown: checkov did not run our rules, or disagrees with them.",
        "Checkov exits 0 when it cannot read a plan or load a check.",
        "Install checkov 3.4 or later, or leave --checkov out.",
        waivable=False,
    ),
    CatalogueEntry(
        "incomplete-plan",
        "Unknown: the plan was made with `-target`, or defers some changes.",
        "What it leaves out cannot be judged.",
        "Make the plan without -target.",
    ),
    CatalogueEntry(
        "unused-waiver",
        "Warns: a waiver matches no finding.",
        "It is mistyped, or it will hide the fault if that comes back.",
        "Correct its rule and resource, or delete it.",
        waivable=False,
    ),
    CatalogueEntry(
        "unused-option",
        "Warns: a `--cdc` pattern or a `--confirm` name matches nothing. Unknown: it looks like a typing error.",
        "A mistyped pattern switches the CDC rules off, and a name that is left behind accepts the next loss unseen.",
        "Correct it, or leave it out.",
        waivable=False,
    ),
    CatalogueEntry(
        "cdc-scope",
        "Unknown: a resource breaks a CDC rule, and the name or label that `--cdc` would match is not known yet.",
        "It may carry changes.",
        "Scope by topic (--cdc topic:GLOB), by address (--cdc 'module.NAME.*') or by label (--cdc label:KEY=VALUE).",
    ),
    CatalogueEntry(
        "unreadable-plan",
        "One of several files is not a whole plan. The exit code is 2.",
        "What it would change is not judged. The other plans still are.",
        "Make the plan again.",
        waivable=False,
    ),
)
