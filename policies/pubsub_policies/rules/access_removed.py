from collections.abc import Iterator

from ..context import Context
from ..iam import STREAM_LEVELS
from ..model import Grant
from ..rule import Verdict, rule


def _revoked(context: Context) -> Iterator[Grant]:
    """The grants that delivery needs on other services' resources have rules of their own."""
    for grant in context.estate.revoked:
        if grant.level in STREAM_LEVELS and context.matters(grant):
            yield grant


@rule(
    "access-removed",
    "CKV_CDC_21",
    on="google_*_iam_*",
    over=_revoked,
    fix="Check that nothing still runs as that member.",
    plan_only=True,
)
def access_removed(grant: Grant, context: Context) -> Verdict | None:
    """Warns: the plan takes a grant away.

    A connector that relies on it stops within minutes. A grant that goes with its topic or subscription is left to
    the finding about that loss.
    """
    change = context.changes.get(str(grant.path))
    if grant.level != "account" and change and change.action != "update" and change.path not in context.estate.by_path:
        return None
    return Verdict("warn", f"{grant.member} loses {grant.role}")
