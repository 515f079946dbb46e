"""Says which permissions the verifier asks about. What each role holds is in `pubsub_policies.roles`."""

from collections.abc import Set

from pubsub_policies import roles
from pubsub_policies.units import format_list

ATTACH = "pubsub.topics.attachSubscription"
# A resource is asked only about permissions of its own type.
ASKED = {
    "topic": roles.TOPIC_PERMISSIONS,
    "subscription": roles.SUBSCRIPTION_PERMISSIONS,
    "account": roles.ACCOUNT_PERMISSIONS,
    "project": roles.PUBSUB_PERMISSIONS | roles.ACCOUNT_PERMISSIONS | {roles.SET_PROJECT_POLICY},
}


def listed(permissions: Set[str]) -> str:
    """Name the few permissions that say most: first those that delete, and last those that only read."""
    names = sorted(permissions, key=lambda name: (name in roles.READ_ONLY, not name.endswith(".delete"), name))
    return format_list(names, most=3)
