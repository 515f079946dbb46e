"""The one table of what Google's predefined roles allow, cut down to the permissions that matter to a stream."""

from functools import lru_cache


def _permissions(resource: str, verbs: str) -> frozenset[str]:
    return frozenset(f"{resource}.{verb}" for verb in verbs.split())


PUBLISH = "pubsub.topics.publish"
CONSUME = "pubsub.subscriptions.consume"
GET_TOKEN = "iam.serviceAccounts.getAccessToken"
SET_PROJECT_POLICY = "resourcemanager.projects.setIamPolicy"
_MAKE_KEY = "iam.serviceAccountKeys.create"
_SET_ACCOUNT_POLICY = "iam.serviceAccounts.setIamPolicy"

TOPIC_PERMISSIONS = _permissions(
    "pubsub.topics", "get publish update delete attachSubscription detachSubscription getIamPolicy setIamPolicy"
)
SUBSCRIPTION_PERMISSIONS = _permissions("pubsub.subscriptions", "get consume update delete getIamPolicy setIamPolicy")
PUBSUB_PERMISSIONS = (
    TOPIC_PERMISSIONS
    | SUBSCRIPTION_PERMISSIONS
    | _permissions("pubsub.topics", "create list")
    | _permissions("pubsub.subscriptions", "create list")
    | _permissions("pubsub.snapshots", "create list seek update delete getIamPolicy setIamPolicy")
    | _permissions("pubsub.schemas", "create list commit rollback delete setIamPolicy")
)
READ_ONLY = frozenset(name for name in PUBSUB_PERMISSIONS if name.endswith((".get", ".list")))
_EDIT = frozenset(name for name in PUBSUB_PERMISSIONS if not name.endswith("IamPolicy"))

# With any of these, a member can become a service account and use that account's Pub/Sub roles.
_IMPERSONATE = _permissions("iam.serviceAccounts", "getAccessToken signBlob signJwt")
ACCOUNT_PERMISSIONS = _IMPERSONATE | {_MAKE_KEY, _SET_ACCOUNT_POLICY}

PUBLISHER = "roles/pubsub.publisher"
SUBSCRIBER = "roles/pubsub.subscriber"
VIEWER = "roles/pubsub.viewer"
TOKEN_CREATOR = "roles/iam.serviceAccountTokenCreator"
DATAFLOW_WORKER = "roles/dataflow.worker"

ROLES: dict[str, frozenset[str]] = {
    PUBLISHER: frozenset({PUBLISH}),
    SUBSCRIBER: frozenset({CONSUME, "pubsub.topics.attachSubscription", "pubsub.snapshots.seek"}),
    VIEWER: READ_ONLY,
    "roles/pubsub.editor": _EDIT,
    "roles/pubsub.admin": PUBSUB_PERMISSIONS,
    "roles/viewer": READ_ONLY | {"pubsub.snapshots.seek"},
    "roles/editor": _EDIT | {_MAKE_KEY},
    "roles/owner": PUBSUB_PERMISSIONS | {_MAKE_KEY, _SET_ACCOUNT_POLICY, SET_PROJECT_POLICY},
    TOKEN_CREATOR: _IMPERSONATE,
}


def is_pubsub_role(role: object) -> bool:
    return isinstance(role, str) and role.startswith("roles/pubsub.")


def reaches_pubsub(role: object) -> bool:
    """Whether a predefined role allows anything in Pub/Sub, as the basic roles also do."""
    if not isinstance(role, str):
        return False
    return is_pubsub_role(role) or not PUBSUB_PERMISSIONS.isdisjoint(ROLES.get(role, ()))


# Streams also use these roles, of which no rule needs the permissions.
_OTHER_ROLES = {
    "roles/": "browser admin writer reader",
    "roles/pubsub.": "serviceAgent",
    "roles/iam.": "serviceAccountUser serviceAccountOpenIdTokenCreator",
    "roles/bigquery.": "dataEditor dataOwner dataViewer metadataViewer admin",
    "roles/storage.": "objectCreator objectUser objectAdmin legacyBucketReader legacyBucketWriter bucketViewer admin",
    "roles/cloudkms.": "cryptoKeyEncrypterDecrypter cryptoOperator",
    "roles/run.": "invoker",
    "roles/dataflow.": "worker",
}
KNOWN_ROLES = set(ROLES)
for _prefix, _names in _OTHER_ROLES.items():
    KNOWN_ROLES.update(_prefix + name for name in _names.split())


@lru_cache(maxsize=1024)
def role_meant_by(role: str) -> str | None:
    """The known role that this one misspells, by its case, its `roles/` or one character."""
    if role in KNOWN_ROLES or "/roles/" in role:
        return None
    typed = role.strip().lower().removeprefix("roles/").removeprefix("role/")
    for known in sorted(KNOWN_ROLES):
        spelling = known.lower().removeprefix("roles/")
        if typed == spelling or _differ_by_one_character(typed, spelling):
            return known
    return None


def _differ_by_one_character(first: str, second: str) -> bool:
    if abs(len(first) - len(second)) > 1:
        return False
    while first and first[:1] == second[:1]:
        first, second = first[1:], second[1:]
    return first[1:] in (second, second[1:]) or first == second[1:]
