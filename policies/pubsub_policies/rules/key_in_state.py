from ..context import Context
from ..iam import identity
from ..model import Grant, Key, Unknown, possible_values
from ..roles import CONSUME, PUBLISH
from ..rule import Verdict, rule


def _keys(context: Context) -> tuple[Key, ...]:
    if not context.has_pubsub:
        return ()
    return context.estate.keys


@rule(
    "key-in-state",
    "CKV_CDC_17",
    on="google_service_account_key",
    over=_keys,
    fix="Remove google_service_account_key. Impersonate the account, or make its key with gcloud, outside Terraform.",
    plan_only=True,
)
def key_in_state(key: Key, context: Context) -> Verdict:
    """Terraform creates a key for a service account that has access to Pub/Sub.

    The private key is then in the state and in saved plans, in plain text. An uploaded public key is fine.
    """
    accounts = possible_values(key.account)
    if accounts and not any(_has_access(account, context) for account in accounts):
        return Verdict("pass", "its account has no access to Pub/Sub in this plan")
    return Verdict("fail", "its private key is kept in Terraform's state, in plain text")


def _has_access(account: str, context: Context) -> bool:
    member = f"serviceAccount:{account}"
    grants = list(context.grants_to.get(identity(member), ()))
    for holder, held in context.grants_to.items():
        if isinstance(holder, Unknown) and member in holder.among:
            grants += held
    return any(_gives_access(grant, context) for grant in grants)


def _gives_access(grant: Grant, context: Context) -> bool:
    if context.is_for_pubsub(grant):
        return True
    permissions = context.access.permissions(grant.role) or ()
    return grant.level == "project" and (PUBLISH in permissions or CONSUME in permissions)
