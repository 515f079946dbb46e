"""Decides whether a subscription has lost changes. It is a pure function of the evidence, and makes no call."""

from dataclasses import dataclass, field

from provisioner.cloud.labels import Gap
from provisioner.watch import expiry, outages, seeks
from provisioner.watch.evidence import GapEvidence, Loss, Window, merged

_REASONS = {
    **outages.REASONS,
    **expiry.REASONS,
    **seeks.REASONS,
    # Release 0.2.0 could not tell these two apart.
    "remade": "the subscription was deleted and created again, or its labels were cleared",
}


@dataclass(frozen=True)
class GapVerdict:
    # This is one span over every loss that nobody has accepted, including those that only a label remembers.
    gap: Gap | None = None
    losses: list[Loss] = field(default_factory=list)
    # These may or may not be losses, because samples are missing. A user can accept them too.
    doubts: list[Loss] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def outage(self) -> Gap | None:
        """Return the span of the loss that is still going on, if there is one."""
        return next((loss.gap for loss in self.losses if loss.ongoing), None)

    @property
    def reasons(self) -> list[str]:
        reasons = list(dict.fromkeys(loss.reason for loss in self.losses))
        if self.gap and self.gap.cause not in [loss.gap.cause for loss in self.losses]:
            reasons.insert(0, _REASONS.get(self.gap.cause, "its label records a gap"))
        return reasons


def windows(evidence: GapEvidence) -> set[Window]:
    """Return the stretches of time that `judge` needs a closer look at. A healthy stream has none."""
    if not is_ours(evidence):
        return set(expiry.windows(evidence)) if evidence.live else set()
    return {*outages.windows(evidence), *expiry.windows(evidence), *seeks.windows(evidence)}


def judge(evidence: GapEvidence) -> GapVerdict:
    losses = expiry.losses(evidence)
    doubts = []
    warnings = []
    unsampled = expiry.unsampled(evidence)
    if unsampled:
        doubts.append(unsampled)

    if is_ours(evidence):
        losses = outages.losses(evidence) + losses
        for outcome, loss in seeks.judge(evidence):
            if evidence.wanted.drain:
                if outcome == "skipped":
                    warnings.append(f"unread changes were dropped, as `drain: true` allows: {loss.reason}")
            elif outcome == "skipped":
                losses.append(loss)
            elif outcome == "unsure":
                doubts.append(loss)
            elif outcome == "too early":
                warnings.append(loss.reason)

    gap = merged(evidence.checkpoint.gap, *(loss.gap for loss in losses))
    return GapVerdict(gap, losses, doubts, warnings)


def is_ours(evidence: GapEvidence) -> bool:
    """Say whether the subscription has been part of a migration.

    What people did to one that is about to be adopted is not ours to report.
    """
    if evidence.recorded or evidence.in_state or evidence.handed_over:
        return True
    if evidence.live is None:
        return evidence.replacing or any(loss.ongoing for loss in outages.losses(evidence))
    if evidence.is_broken or "migration" in evidence.live.labels:
        return True
    return evidence.wanted.topic.managed and evidence.topic is not None and "migration" in evidence.topic.labels
