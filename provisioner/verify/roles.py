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
# With any of these on the project, an account can give itself Pub/Sub roles or become an account that has them.
GET_TOKEN = "iam.serviceAccounts.getAccessToken"
_MAKE_KEY = "iam.serviceAccountKeys.create"
_GRANT = named("resourcemanager.projects", "setIamPolicy") | named("iam.serviceAccounts", "setIamPolicy")

# A resource is asked only about permissions of its own type.
ASKED = {"topic": _TOPIC, "subscription": _SUBSCRIPTION, "project": _ADMIN | _GRANT | {GET_TOKEN, _MAKE_KEY}}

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
    "roles/owner": _ADMIN | _GRANT | {_MAKE_KEY},
    "roles/iam.serviceAccountTokenCreator": frozenset({GET_TOKEN}),
}


def listed(permissions: frozenset[str] | set[str]) -> str:
    """The few that say most, which are those that do more than read."""
    names = sorted(permissions, key=lambda name: (name in _VIEWER, not name.endswith(".delete"), name))
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
