from ..context import Context
from ..iam import agent_of
from ..model import Subscription, Unknown
from ..paths import account, account_project, project, project_of
from ..roles import TOKEN_CREATOR
from ..rule import Verdict, rule
from ._needs import Need, judge_need, matching_grants, with_grant

_MAKES_TOKENS = (TOKEN_CREATOR, "roles/iam.serviceAccountOpenIdTokenCreator", "roles/pubsub.serviceAgent")
_OLD_PROJECTS = "Projects from before April 2021 need that grant"


@rule(
    "token-grant",
    "CKV_CDC_33",
    on="google_pubsub_subscription",
    over=lambda context: (reader for reader in context.estate.subscriptions if isinstance(reader.account, str)),
    fix="Grant Pub/Sub's service agent roles/iam.serviceAccountTokenCreator on the account.",
    plan_only=True,
)
def token_grant(subscription: Subscription, context: Context) -> Verdict:
    """Warns: Pub/Sub's service agent may be unable to make tokens for the account that a push or an export acts as.

    In its own project the agent's default role allows that, unless the project is from before April 2021. So the rule
    warns if the account is in another project, if the role went to the account itself, or if the plan takes it away.
    Taking it away in another project fails.
    """
    email = str(subscription.account)
    home = account_project(email)
    home_path: str | Unknown = Unknown()
    if home:
        home_path = project(home)
    need = Need(
        member=agent_of(subscription.path, context.estate.project_numbers),
        roles=_MAKES_TOKENS,
        places=[("account", email), ("project", home_path)],
        what=f"account {email}",
        effect="nothing is delivered",
    )
    verdict = judge_need(need, context)._replace(setting=f"{subscription.delivery}_config")
    in_own_project = home is None or project_of(subscription.path) in (None, project(home))
    if verdict.status != "pass" and in_own_project:
        verdict = _with_default_role(verdict, need, email, context)
    target = {"service_account_id": account(email, home or "-")}
    return with_grant(verdict, context, subscription, need, "service_account", target, ("account", email))


def _with_default_role(verdict: Verdict, need: Need, email: str, context: Context) -> Verdict:
    if verdict.status == "fail":
        message = f"the service agent loses {TOKEN_CREATOR} on {email}. {_OLD_PROJECTS}"
        return verdict._replace(status="warn", message=message)
    if any(matching_grants(need._replace(member=f"serviceAccount:{email}"), context.granted, context)):
        message = f"{TOKEN_CREATOR} goes to {email} itself, and must go to Pub/Sub's service agent. {_OLD_PROJECTS}"
        return verdict._replace(message=message)
    message = "the service agent's default role makes its tokens, in a project from April 2021 or later"
    return verdict._replace(status="pass", message=message, fix="")
