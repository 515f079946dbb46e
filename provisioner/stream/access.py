"""Makes the checks that come before any command touches a stream."""

import shlex
from collections.abc import Collection

from google.api_core import exceptions
from google.pubsub_v1 import Subscription as Live

from provisioner import progress
from provisioner.cloud import Cloud
from provisioner.cloud.errors import message_of
from provisioner.errors import CannotFinish, Refused
from provisioner.formats import suggest
from provisioner.spec.migration import Migration, WantedSubscription
from provisioner.stream import snapshots
from pubsub_policies import paths
from pubsub_policies.losses import is_confirmed


def as_migration(cloud: Cloud, migration: Migration) -> Cloud:
    """Act as the migration's account. Falling back on the operator would hide a grant that the connector lacks."""
    email = migration.account.email
    if migration.spec.impersonators == ():
        progress.say(f"Using your own credentials, as `impersonators: []` lets nobody act as {email}.")
        return cloud
    try:
        return cloud.as_account(email)
    except (exceptions.Forbidden, exceptions.NotFound, exceptions.BadRequest, exceptions.Unauthorized) as error:
        raise CannotFinish(
            f"Cannot act as {email}: {message_of(error)}\n"
            f"Check that `impersonators` in {migration.path} lists you, "
            f"and run {suggest.command('provision', migration)}."
        ) from error


def refuse_during_replace(cloud: Cloud, migration: Migration, subscription: WantedSubscription) -> None:
    try:
        unfinished = snapshots.find(cloud, subscription.journal)
    except exceptions.Forbidden as error:
        raise CannotFinish(
            f"Cannot tell whether a `replace` of {subscription.name} is unfinished: you lack pubsub.snapshots.get. "
            f"Ask for roles/pubsub.viewer on project {migration.project}."
        ) from error
    if unfinished:
        raise Refused(
            f"A `replace` of {subscription.name} is unfinished, and its backlog is held in a snapshot. Finish it with "
            f"{suggest.command('replace', migration, selector=subscription.selector)}. Nothing was changed."
        )


def live_subscription(cloud: Cloud, migration: Migration, subscription: WantedSubscription) -> Live:
    cloud.expect([subscription.path])
    try:
        live = cloud.find(cloud.subscriber.get_subscription, subscription=subscription.path)
    except exceptions.Forbidden as error:
        raise Refused(
            f"{subscription.path}: permission denied. It is missing, or the caller lacks roles/pubsub.viewer on it. "
            f"{suggest.command('verify', migration)} says which."
        ) from error
    if not live:
        raise Refused(f"{subscription.path} does not exist. Run {suggest.command('provision', migration)}.")
    return live


def need_confirmation(path: str, confirmed: Collection[str], loss: str) -> None:
    if not is_confirmed(path, confirmed):
        name = shlex.quote(paths.short_id(path))
        raise Refused(f"{loss} To accept that, add --confirm {name}. Nothing was changed.")
