from collections.abc import Iterator

from ..context import Context
from ..iam import identity
from ..model import Account, Grant
from ..rule import Verdict, rule


def _suspects(context: Context) -> Iterator[Grant]:
    ours = {identity(f"serviceAccount:{account.path}") for account in context.estate.accounts}
    if not ours:
        return
    for grant in context.grants:
        if identity(grant.member) not in ours and context.is_for_pubsub(grant):
            yield grant


@rule(
    "wrong-identity",
    "CKV_CDC_31",
    on="google_*_iam_*",
    over=_suspects,
    fix="Refer to the account by its .member, in place of writing out its email.",
    plan_only=True,
    fix_replaces_grant=True,
)
def wrong_identity(grant: Grant, context: Context) -> Verdict | None:
    """Warns: a grant goes to an account in another project, and the plan's own account of that name gets none.

    The email was probably copied from another environment. That one gets the access, and this one is locked out.
    """
    name, _, domain = str(grant.member).removeprefix("serviceAccount:").partition("@")
    if not domain:
        return None
    for account in context.accounts_named.get((grant.source, name), ()):
        if not _has_grants(account, context):
            return Verdict("warn", f"{grant.role} goes to {name}@{domain}, but this plan's account is {account.path}")
    return None


def _has_grants(account: Account, context: Context) -> bool:
    return any(map(context.is_for_pubsub, context.grants_to.get(identity(f"serviceAccount:{account.path}"), ())))
