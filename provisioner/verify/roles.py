"""The permissions that the verifier asks about, and which of them Google's roles hold."""


def named(resource: str, verbs: str) -> frozenset[str]:
    return frozenset(f"{resource}.{verb}" for verb in verbs.split())


_POLICY = "getIamPolicy setIamPolicy"
_TOPIC = named("pubsub.topics", f"get publish update delete attachSubscription detachSubscription {_POLICY}")
_SUBSCRIPTION = named("pubsub.subscriptions", f"get consume update delete {_POLICY}")
_ADMIN = (
    _TOPIC
    | _SUBSCRIPTION
    | named("pubsub.topics", "create list")
    | named("pubsub.subscriptions", "create list")
    | named("pubsub.snapshots", f"create list seek update delete {_POLICY}")
    | named("pubsub.schemas", "create list commit rollback delete setIamPolicy")
)
_EDITOR = frozenset(name for name in _ADMIN if not name.endswith("IamPolicy"))
_VIEWER = frozenset(name for name in _ADMIN if name.endswith((".get", ".list")))
# With one of these an account can become another, which may hold Pub/Sub roles, or give itself such roles.
GET_TOKEN = "iam.serviceAccounts.getAccessToken"
_MAKE_KEY = "iam.serviceAccountKeys.create"
_BECOME = named("iam.serviceAccounts", "getAccessToken signBlob signJwt")
_GRANT_ON_ACCOUNT, _GRANT_ON_PROJECT = "iam.serviceAccounts.setIamPolicy", "resourcemanager.projects.setIamPolicy"
_ACCOUNT = _BECOME | {_MAKE_KEY, _GRANT_ON_ACCOUNT}

# A resource is asked only about permissions of its own type.
ASKED = {
    "topic": _TOPIC,
    "subscription": _SUBSCRIPTION,
    "account": _ACCOUNT,
    "project": _ADMIN | _ACCOUNT | {_GRANT_ON_PROJECT},
}

KNOWN = {
    "roles/pubsub.publisher": named("pubsub.topics", "publish"),
    "roles/pubsub.subscriber": frozenset(
        {"pubsub.subscriptions.consume", "pubsub.topics.attachSubscription", "pubsub.snapshots.seek"}
    ),
    "roles/pubsub.viewer": _VIEWER,
    "roles/pubsub.editor": _EDITOR,
    "roles/pubsub.admin": _ADMIN,
    "roles/viewer": _VIEWER | {"pubsub.snapshots.seek"},
    "roles/editor": _EDITOR | {_MAKE_KEY},
    "roles/owner": _ADMIN | {_MAKE_KEY, _GRANT_ON_ACCOUNT, _GRANT_ON_PROJECT},
    "roles/iam.serviceAccountTokenCreator": _BECOME,
}


def listed(permissions: frozenset[str] | set[str]) -> str:
    """The few that say most, which are those that do more than read."""
    names = sorted(permissions, key=lambda name: (name in _VIEWER, not name.endswith(".delete"), name))
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
