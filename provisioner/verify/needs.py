"""Lists the permissions that the operator needs, to plan a migration or to apply it."""

from collections import defaultdict

from provisioner.cloud import audit_log, monitoring
from provisioner.cloud.errors import REVIEWER
from provisioner.spec import Migration, grants
from provisioner.verify.read.to_model import Place
from pubsub_policies.roles import SUBSCRIBER, VIEWER

_ADMIN = "roles/pubsub.admin"
_ACCOUNT_ADMIN = "roles/iam.serviceAccountAdmin"
_WRITES = "list create update delete"
_AGENT = "the service agent"
# Terraform makes grants on these outside Pub/Sub. Each has its permissions' prefix, and the least role that may grant.
_POLICY_OWNERS = {
    "account": ("iam.serviceAccounts", _ACCOUNT_ADMIN),
    "table": ("bigquery.tables", "roles/bigquery.dataOwner"),
    "bucket": ("storage.buckets", "roles/storage.admin"),
    "key": ("cloudkms.cryptoKeys", "roles/cloudkms.admin"),
}


class _Needs:
    def __init__(self, applying: bool) -> None:
        self._applying = applying
        self.by_place: dict[Place, dict[str, str]] = defaultdict(dict)

    def add(self, place: Place, prefix: str, *, plan: tuple[str, str] = ("", ""), apply: tuple[str, str]) -> None:
        """`plan` and `apply` each give the least role, and the verbs. An apply needs a plan's verbs too."""
        role, verbs = plan
        if self._applying:
            role, verbs = apply[0], f"{verbs} {apply[1]}"
        for verb in verbs.split():
            self.by_place[place][f"{prefix}.{verb}"] = role


def of(migration: Migration, applying: bool, rehearsal: bool) -> dict[Place, dict[str, str]]:
    """Return, for each place, the permissions that are needed there and the role to ask for."""
    needs = _Needs(applying)
    _add_on_the_project(needs, migration)
    _add_for_grants(needs, migration)
    for subscription in migration.subscriptions:
        if not subscription.topic.managed:
            needs.add(("topic", subscription.topic.path), "pubsub.topics", apply=(SUBSCRIBER, "attachSubscription"))
        if subscription.dead_letter and subscription.dead_letter.reader is None:
            # Terraform lets the service agent publish there.
            place: Place = ("topic", subscription.dead_letter.topic_path)
            needs.add(place, "pubsub.topics", plan=(REVIEWER, "getIamPolicy"), apply=(_ADMIN, "setIamPolicy"))
    if migration.spec.state.bucket and not rehearsal:
        # Even a plan writes and removes the state's lock.
        lock = ("roles/storage.objectUser", "get list create delete")
        needs.add(("bucket", migration.spec.state.bucket), "storage.objects", plan=lock, apply=lock)
    return needs.by_place


def _add_on_the_project(needs: _Needs, migration: Migration) -> None:
    home: Place = ("project", migration.project)
    needs.add(home, "resourcemanager.projects", plan=("roles/browser", "get"), apply=("roles/browser", "getIamPolicy"))
    needs.add(home, "pubsub.topics", plan=(VIEWER, "get list"), apply=(_ADMIN, f"{_WRITES} attachSubscription publish"))
    needs.add(home, "pubsub.subscriptions", plan=(VIEWER, "get list"), apply=(_ADMIN, f"{_WRITES} consume"))
    needs.add(home, "pubsub.snapshots", plan=(VIEWER, "list"), apply=(_ADMIN, ""))
    for prefix in ("pubsub.topics", "pubsub.subscriptions"):
        needs.add(home, prefix, plan=(REVIEWER, "getIamPolicy"), apply=(_ADMIN, "setIamPolicy"))
    needs.add(home, "monitoring.timeSeries", apply=(monitoring.ROLE, "list"))
    needs.add(home, "logging.logEntries", apply=(audit_log.ROLE, "list"))
    needs.add(home, "iam.serviceAccounts", apply=("roles/iam.serviceAccountViewer", "list"))
    if migration.account.managed:
        manage = (_ACCOUNT_ADMIN, "list create update getIamPolicy")
        needs.add(home, "iam.serviceAccounts", plan=(REVIEWER, "get"), apply=manage)
    if migration.schema:
        needs.add(home, "pubsub.schemas", plan=(VIEWER, "get"), apply=(_ADMIN, "create commit attach"))
    if migration.spec.alerts is not None:
        for prefix in ("monitoring.alertPolicies", "monitoring.dashboards"):
            needs.add(home, prefix, plan=(monitoring.ROLE, "get"), apply=("roles/monitoring.editor", _WRITES))
    if migration.spec.enable_apis:
        needs.add(home, "serviceusage.services", plan=(VIEWER, "list"), apply=(_ADMIN, ""))


def _add_for_grants(needs: _Needs, migration: Migration) -> None:
    account = migration.account
    for grant in grants.needed_grants(migration, _AGENT):
        if grant.kind not in _POLICY_OWNERS:
            continue
        place: Place = (grant.kind, grant.resource)
        if account.managed and grant.resource == account.email:
            # The migration's own account may not exist yet, so only a grant on the project can cover it.
            place = ("project", migration.project)
        prefix, role = _POLICY_OWNERS[grant.kind]
        needs.add(place, prefix, plan=(REVIEWER, "getIamPolicy"), apply=(role, "setIamPolicy"))
        if grant.kind == "account" and grant.member == _AGENT:
            # Pub/Sub pushes or exports as this account, and whoever sets that up must be able to act as it.
            needs.add(place, prefix, apply=("roles/iam.serviceAccountUser", "actAs"))
