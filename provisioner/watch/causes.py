"""Names why a backlog is not being cleared, and what to do about it. It makes no call."""

from typing import Literal, NamedTuple

from provisioner.cloud import clock
from provisioner.formats import suggest
from provisioner.spec.migration import Migration, WantedSubscription
from provisioner.watch.outlook import Outlook, RecentFigures, file_seconds
from pubsub_policies.units import MINUTE, format_duration

CauseName = Literal["no consumer", "late acks", "rejected", "stuck change", "slow consumer", "export failing"]

# These are shares of the deliveries that miss their deadline. On a healthy stream, up to 1% do.
_MOSTLY = 0.5
_OFTEN = 0.1
# A backlog that shrank by less than this share of its acks is not being worked off.
_LEAST_SHRINKAGE = 0.1
# A consumer may hold a change for an hour by extending its deadline, but one that does so this long is worth a look.
_STUCK_SECONDS = 15 * MINUTE
_BEHIND_SECONDS = 5 * MINUTE


class Deliveries(NamedTuple):
    """Counts, over the last minutes, the changes that Pub/Sub sent and those whose ack deadline ran out."""

    sent: float = 0
    expired: float = 0

    def expired_at_least(self, share: float) -> bool:
        return bool(self.expired) and self.expired >= share * self.sent


class BacklogCause(NamedTuple):
    name: CauseName
    message: str
    fix: str


def needs_a_cause(outlook: Outlook) -> bool:
    """Say whether a backlog is old enough for something to be wrong."""
    return outlook.state not in ("idle", "keeping up", "waiting") and (outlook.oldest_seconds or 0) >= _BEHIND_SECONDS


def diagnose(
    migration: Migration, wanted: WantedSubscription, outlook: Outlook, figures: RecentFigures, deliveries: Deliveries
) -> BacklogCause | None:
    """Return None for a backlog that is being worked off."""
    peek = suggest.command("peek", migration, selector=wanted.selector)
    verify = suggest.command("verify", migration)
    if file_seconds(wanted) is not None:
        if outlook.state not in ("stopped", "falling behind"):
            return None
        fix = f"{verify} checks its destination and grants. If they are right, {peek} shows a change that may not fit."
        return BacklogCause("export failing", "Pub/Sub is not writing its changes out as fast as they come", fix)

    if _is_stuck(outlook, figures) and not deliveries.expired_at_least(_MOSTLY):
        age = format_duration(clock.rounded(outlook.oldest_seconds or 0))
        message = f"one change has been stuck for {age}, while newer ones are acked"
        if wanted.ordering:
            message += ". Later changes with its ordering key wait behind it"
        return BacklogCause(
            "stuck change", message, f"{peek} shows that change. Fix what makes the consumer fail on it."
        )
    if outlook.state == "catching up":
        return None
    if deliveries.expired_at_least(_OFTEN):
        message = (
            f"its consumer is running, but does not ack within the deadline of {format_duration(wanted.ack_deadline)}"
        )
        fix = (
            f"Have it take fewer changes at a time or extend their deadlines, or raise `ack_deadline` "
            f"in {migration.path} and run {suggest.command('provision', migration)}."
        )
        return BacklogCause("late acks", message, fix)
    if outlook.state == "stopped" and deliveries.sent:
        fix = f"{peek} shows the change that it gets first, and its own log says why it fails."
        return BacklogCause("rejected", "its consumer gets changes, and acks none of them", fix)
    if outlook.state == "stopped":
        fix = f"Start its consumer. If that is running, {verify} checks its access."
        return BacklogCause("no consumer", "changes are waiting, and no consumer has taken one for 10 minutes", fix)
    if outlook.state == "falling behind":
        fix = "Run more consumers, or make each faster."
        if wanted.ordering:
            fix += " Changes that share an ordering key go to one consumer at a time."
        return BacklogCause("slow consumer", "its consumer acks changes more slowly than they come", fix)
    return None


def _is_stuck(outlook: Outlook, figures: RecentFigures) -> bool:
    if not outlook.out_per_second or not figures.oldest_is_unchanged or figures.ages[-1].value < _STUCK_SECONDS:
        return False
    # The oldest change of a bulk load also stays the same for long, but then the acks make the backlog shrink.
    shrunk = figures.unacked[0].value - figures.unacked[-1].value
    return shrunk < _LEAST_SHRINKAGE * sum(point.value for point in figures.acked)
