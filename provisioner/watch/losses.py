"""Finds the changes that a subscription has lost, from its labels, its topic's and its history. Only reads."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from google import pubsub_v1 as pubsub

from provisioner.cloud.attempts import Unread
from provisioner.cloud.monitoring import Point
from provisioner.spec.migration import WantedSubscription
from provisioner.stream import marks, snapshots
from provisioner.stream.marks import Gap
from provisioner.watch import backlogs, history, interference
from provisioner.watch.readings import History, Past, Readings
from pubsub_policies.findings import Finding
from pubsub_policies.units import DAY

RULE = "stream-gap"
DELETED_TOPIC = "_deleted-topic_"


@dataclass(frozen=True)
class Case:
    """One subscription of a spec, as it stands."""

    wanted: WantedSubscription
    live: pubsub.Subscription | None
    topic: pubsub.Topic | None
    # An unfinished `replace` holds its backlog.
    replacing: bool
    # A stretch in which it got no changes, and that its labels do not record yet.
    outage: Gap | None = None
    # That and every other loss that nobody has accepted, as one span.
    gap: Gap | None = None
    # Why its history could not be judged.
    doubt: Finding | None = None


def examine(
    seen: Readings, wanted: Sequence[WantedSubscription], in_state: Collection[str] = ()
) -> list[Case] | Unread:
    """`in_state` holds the paths of the subscriptions that Terraform remembers making."""
    topics, subscriptions, journals = seen.topics, seen.subscriptions, seen.snapshots
    if isinstance(topics, Unread):
        return topics
    if isinstance(subscriptions, Unread):
        return subscriptions
    if isinstance(journals, Unread):
        return journals
    cases = [
        Case(one, subscriptions.get(one.path), topics.get(one.topic.path), one.journal in journals) for one in wanted
    ]
    cases = [replace(case, outage=_outage(case, case.wanted.path in in_state, seen.now)) for case in cases]
    windows = {case.wanted.name: window for case in cases if (window := _window(case, _days(seen, case)))}
    detail = history.look_closer(seen, windows)
    return [_judged(case, seen, windows, detail) for case in cases]


def merged(*gaps: Gap | None) -> Gap | None:
    """One span over all of them, with the first's cause."""
    found = [gap for gap in gaps if gap]
    if not found:
        return None
    return found[0]._replace(start=min(gap.start for gap in found), end=max(gap.end for gap in found))


def is_broken(live: pubsub.Subscription) -> bool:
    return bool(live.detached or live.topic == DELETED_TOPIC)


def _outage(case: Case, in_state: bool, now: float) -> Gap | None:
    live, topic_labels = case.live, case.topic.labels if case.topic else {}
    listed = marks.lists_reader(topic_labels, case.wanted.path)
    watch = marks.watch(live.labels) if live else None
    if live and is_broken(live):
        cause = "detached" if live.detached else "orphaned"
    elif case.replacing or watch:
        return None
    elif live is None and (listed or in_state):
        cause = "deleted"
    # Without marks, it may only be older than they are. Terraform has always given it the `migration` label.
    elif live and (listed or (in_state and "migration" not in live.labels)):
        cause = "remade"
    else:
        return None
    if watch:
        return Gap(cause, watch.holds_from, math.ceil(now))
    return Gap(cause, marks.retains(case.topic, now).made if case.topic else 0, math.ceil(now))


def _limits(live: pubsub.Subscription) -> history.Limits:
    retention, watch = snapshots.kept_seconds(live), marks.watch(live.labels)
    return history.Limits(watch.since if watch else 0, retention, watch.retention if watch else retention)


def _known(case: Case, live: pubsub.Subscription) -> interference.Known:
    limits, own = _limits(live), pubsub.Subscription.pb(live).message_retention_duration.seconds
    return interference.Known(
        since=limits.since,
        moves=marks.moves(live.labels),
        holds_from=backlogs.holds_from(live),
        may_seek=case.wanted.drain,
        counts_acks=not (case.wanted.bigquery or case.wanted.cloud_storage),
        kept_by_topic=range(own - history.MARGIN_SECONDS, limits.retention - history.MARGIN_SECONDS),
    )


def _days(seen: Readings, case: Case) -> Past:
    return Past() if isinstance(seen.daily, Unread) else seen.daily.of(case.wanted.name)


def _window(case: Case, daily: Past) -> history.Window | None:
    if not case.live:
        return history.last_window(daily.ages) if case.outage else None
    expiry = history.suspect_window(daily.ages, _limits(case.live))
    by_hand = interference.suspect_window(daily, _known(case, case.live))
    if expiry and by_hand:
        return history.Window(min(expiry.start, by_hand.start), max(expiry.end, by_hand.end))
    return expiry or by_hand


def _judged(case: Case, seen: Readings, windows: Mapping[str, history.Window], detail: History | Unread) -> Case:
    name, live, outage = case.wanted.name, case.live, case.outage
    past, step = (Past(), 0) if isinstance(detail, Unread) else (detail.of(name), detail.step)
    if live is None:
        return _deleted(case, outage, seen, past.ages, step) if outage else case
    gap = merged(outage, marks.gap(live.labels), history.expired(past.ages, step, _limits(live)))
    if not (isinstance(detail, Unread) or outage or case.replacing):
        gap = merged(gap, *interference.gaps(past, detail, _known(case, live), seen.now))
    what = "look back for lost changes"
    doubt = None
    if name in windows and isinstance(detail, Unread):
        doubt = backlogs.no_figure(RULE, live.name, detail, what)
    elif _could_have_expired(live, seen.now) and not _days(seen, case).ages:
        doubt = backlogs.no_figure(RULE, live.name, seen.daily, what)
    return replace(case, gap=gap, doubt=doubt)


def _deleted(case: Case, outage: Gap, seen: Readings, last_points: Sequence[Point], step: int) -> Case:
    """Its last sample shows how far back its backlog went. Changes may also have expired before that."""
    retention = max(case.wanted.retention, case.wanted.topic.retention or 0)
    expired = history.expired(_days(seen, case).ages, DAY, history.Limits(outage.start, retention, retention))
    if last_points:
        outage = outage._replace(start=max(outage.start, history.oldest_change(last_points[-1], step)))
    return replace(case, outage=outage, gap=merged(outage, expired and expired._replace(end=outage.end)))


def _could_have_expired(live: pubsub.Subscription, now: float) -> bool:
    limits = _limits(live)
    return now - backlogs.holds_from(live) >= min(limits.retention, limits.earlier_retention)
