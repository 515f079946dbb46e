"""Google's predefined roles, cut down to the permissions of the services that the sandbox has."""


def _on(resources: str, verbs: str) -> set[str]:
    return {f"{resource}.{verb}" for resource in resources.split() for verb in verbs.split()}


_STREAMS = "pubsub.topics pubsub.subscriptions pubsub.snapshots"
_POLICY = "getIamPolicy setIamPolicy"
_TAGS_READ = "listEffectiveTags listTagBindings"
_TAGS_WRITE = "createTagBinding deleteTagBinding"
_ACCOUNTS = "iam.serviceAccounts"
_MONITORED = "monitoring.alertPolicies monitoring.dashboards"
_PROJECT = _on("resourcemanager.projects", "get list")
_PROJECT_POLICY = _on("resourcemanager.projects", f"get {_POLICY}")

_PUBSUB_READ = (
    _on(_STREAMS, f"get list {_TAGS_READ}")
    | _on("pubsub.schemas", "get list listRevisions validate")
    | {"pubsub.messageTransforms.validate"}
)
_PUBSUB_WRITE = (
    _PUBSUB_READ
    | _on(_STREAMS, "create delete update")
    | _on("pubsub.topics", "attachSubscription detachSubscription publish updateTag")
    | _on("pubsub.schemas", "attach commit create delete rollback")
    | {"pubsub.snapshots.seek", "pubsub.subscriptions.consume"}
)
_PUBSUB_EXTRAS = {"resourcemanager.projects.get"} | _on("serviceusage.services", "get list")
_PUBSUB_EDITOR = _PUBSUB_WRITE | _on(_STREAMS, _TAGS_WRITE) | _PUBSUB_EXTRAS
_PUBSUB_ADMIN = _PUBSUB_EDITOR | _on(f"{_STREAMS} pubsub.schemas", _POLICY)

_TOKENS = _PROJECT | _on(_ACCOUNTS, "get list getAccessToken getOpenIdToken implicitDelegation signBlob signJwt")
_ACCOUNTS_READ = _on(_ACCOUNTS, f"get list getIamPolicy {_TAGS_READ}")
_ACCOUNTS_WRITE = _ACCOUNTS_READ | _on(_ACCOUNTS, "create delete disable enable update")
_ACCOUNT_ADMIN = _ACCOUNTS_WRITE | _on(_ACCOUNTS, f"setIamPolicy undelete {_TAGS_WRITE}")
_KEYS = _on("iam.serviceAccountKeys", "create delete disable enable get list")
_ROLES_READ = _on("iam.roles", "get list") | {"resourcemanager.projects.get", "resourcemanager.projects.getIamPolicy"}
_ROLE_ADMIN = _ROLES_READ | _on("iam.roles", "create delete undelete update")

_USAGE_READ = _on("serviceusage.services", "get list") | {"serviceusage.operations.get", "monitoring.timeSeries.list"}
_USAGE_ADMIN = _USAGE_READ | _on("serviceusage.services", "use enable disable")
_MONITORING_READ = _PROJECT | _on(_MONITORED, "get list") | {"monitoring.timeSeries.list"}
_MONITORING_WRITE = _MONITORING_READ | _on(_MONITORED, "create delete update")
_LOGS_READ = {"logging.logEntries.list", "resourcemanager.projects.get"}
_TABLE_WRITE = _PROJECT | _on("bigquery.tables", "get getData getIamPolicy list updateData")
_TABLE_ADMIN = _TABLE_WRITE | {"bigquery.tables.setIamPolicy"}
_OBJECTS = _on("storage.objects", "create delete get list update")
_STORAGE_ADMIN = _OBJECTS | _on("storage.buckets", f"get list {_POLICY}")
_KEY_USE = _on("cloudkms.cryptoKeyVersions", "useToDecrypt useToEncrypt")
_KMS_ADMIN = _on("cloudkms.cryptoKeys", f"get list {_POLICY}")

_VIEWER = (
    _PUBSUB_READ
    | _ACCOUNTS_READ
    | _ROLES_READ
    | _USAGE_READ
    | _MONITORING_READ
    | _LOGS_READ
    | _on("iam.serviceAccountKeys cloudkms.cryptoKeys", "get list")
    | _on("pubsub.schemas cloudkms.cryptoKeys bigquery.tables", "getIamPolicy")
    | {"pubsub.schemas.attach", "pubsub.snapshots.seek", "storage.buckets.list"}
)
_EDITOR = _VIEWER | _PUBSUB_WRITE | _ACCOUNTS_WRITE | _KEYS | _USAGE_ADMIN | _MONITORING_WRITE | {f"{_ACCOUNTS}.actAs"}
# An owner's rights on tables and buckets come, on Google, from the default policies of datasets and buckets.
_OWNER = (
    _EDITOR
    | _PUBSUB_ADMIN
    | _ACCOUNT_ADMIN
    | _ROLE_ADMIN
    | _PROJECT_POLICY
    | {"resourcemanager.projects.move"}
    | _TABLE_ADMIN
    | _STORAGE_ADMIN
    | _KMS_ADMIN
    | _KEY_USE
)
_REVIEWER = {name for name in _OWNER if name.endswith((".list", ".getIamPolicy"))} | _on(
    f"iam.roles {_ACCOUNTS}", "get"
)

_CONTAINERS = "resourcemanager.folders resourcemanager.organizations"
_BROWSER = (
    _PROJECT | _on(_CONTAINERS, "get") | {"resourcemanager.folders.list", "resourcemanager.projects.getIamPolicy"}
)
_FOLDER_ADMIN = (
    _PROJECT | _on("resourcemanager.folders", f"create get list {_POLICY}") | {"resourcemanager.projects.move"}
)

_ROLES = {
    "owner": _OWNER,
    "editor": _EDITOR,
    "viewer": _VIEWER,
    "browser": _BROWSER,
    "resourcemanager.folderAdmin": _FOLDER_ADMIN,
    "resourcemanager.organizationAdmin": _BROWSER | _on(_CONTAINERS, _POLICY),
    "resourcemanager.projectIamAdmin": _PROJECT_POLICY,
    "pubsub.publisher": {"pubsub.topics.publish"},
    "pubsub.subscriber": {"pubsub.snapshots.seek", "pubsub.subscriptions.consume", "pubsub.topics.attachSubscription"},
    "pubsub.viewer": _PUBSUB_READ | _PUBSUB_EXTRAS,
    "pubsub.editor": _PUBSUB_EDITOR,
    "pubsub.admin": _PUBSUB_ADMIN,
    "pubsub.serviceAgent": _TOKENS | {"serviceusage.services.use"},
    "iam.serviceAccountTokenCreator": _TOKENS,
    "iam.serviceAccountOpenIdTokenCreator": {f"{_ACCOUNTS}.getOpenIdToken"},
    "iam.workloadIdentityUser": _on(_ACCOUNTS, "get list getAccessToken getOpenIdToken"),
    "iam.serviceAccountUser": _PROJECT | _on(_ACCOUNTS, "actAs get list"),
    "iam.serviceAccountViewer": _PROJECT | _ACCOUNTS_READ | _on("iam.serviceAccountKeys", "get list"),
    "iam.serviceAccountAdmin": _PROJECT | _ACCOUNT_ADMIN,
    "iam.serviceAccountKeyAdmin": _PROJECT | _KEYS | _on(_ACCOUNTS, "get list"),
    "iam.securityReviewer": _REVIEWER | _on(_CONTAINERS, "getIamPolicy") | {"resourcemanager.folders.list"},
    "iam.securityAdmin": _REVIEWER | {name for name in _OWNER if name.endswith(".setIamPolicy")},
    "iam.roleViewer": _ROLES_READ,
    "iam.roleAdmin": _ROLE_ADMIN,
    "serviceusage.serviceUsageViewer": _USAGE_READ,
    "serviceusage.serviceUsageConsumer": _USAGE_READ | {"serviceusage.services.use"},
    "serviceusage.serviceUsageAdmin": _USAGE_ADMIN,
    "logging.viewer": _LOGS_READ,
    "monitoring.viewer": _MONITORING_READ,
    "monitoring.editor": _MONITORING_WRITE | _on("serviceusage.services", "enable get"),
    "monitoring.alertPolicyEditor": _on("monitoring.alertPolicies", "create delete get list update"),
    "monitoring.dashboardEditor": _on("monitoring.dashboards", "create delete get list update"),
    "bigquery.dataEditor": _TABLE_WRITE,
    "bigquery.dataOwner": _TABLE_ADMIN,
    "bigquery.admin": _TABLE_ADMIN,
    "storage.objectCreator": _PROJECT | {"storage.objects.create"},
    "storage.objectViewer": _PROJECT | _on("storage.objects", "get list"),
    "storage.objectUser": _PROJECT | _OBJECTS,
    "storage.objectAdmin": _PROJECT | _OBJECTS,
    "storage.legacyBucketReader": {"storage.buckets.get", "storage.objects.list"},
    "storage.admin": _PROJECT | _STORAGE_ADMIN | {"monitoring.timeSeries.list"},
    "cloudkms.cryptoKeyEncrypterDecrypter": _KEY_USE | {"resourcemanager.projects.get"},
    "cloudkms.admin": _KMS_ADMIN | {"resourcemanager.projects.get"},
}
ROLES = {f"roles/{name}": frozenset(permissions) for name, permissions in _ROLES.items()}
PERMISSIONS = frozenset().union(*ROLES.values())
