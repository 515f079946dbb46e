"""`replace`: gives subscriptions another ordering or filter, and keeps their backlogs and grants."""

import dataclasses
from collections.abc import Iterator, Sequence

from google import pubsub_v1 as pubsub

from provisioner import concurrency
from provisioner.engine.changes import Change
from provisioner.errors import BadInput, CannotFinish, Refused
from provisioner.lifecycle import edits, existing, fixed_settings, owner, recreate
from provisioner.lifecycle.context import Run
from provisioner.lifecycle.proposal import Proposal, Request, propose, with_globs
from provisioner.lifecycle.provision import Provision
from provisioner.report import Report
from provisioner.spec.migration import WantedSubscription
from provisioner.stream import snapshots
from pubsub_policies.findings import Finding
from pubsub_policies.losses import accept_losses
from pubsub_policies.units import format_list

# Each mostly waits for its seek to settle.
_AT_ONCE = 64
_JUDGED_AS_RISKS = ("filter", "enable_message_ordering", "retain_acked_messages")


class Replace(Provision):
    accepts_gaps = False

    def _live(self, one: WantedSubscription) -> pubsub.Subscription | None:
        return self.job.listed(self.job.seen().subscriptions).get(one.path)

    def _journal(self, one: WantedSubscription) -> pubsub.Snapshot | None:
        return self.job.listed(self.job.seen().snapshots).get(one.journal)

    def _due(self) -> list[WantedSubscription]:
        """Of one key: for the table that was named, or for every table."""
        migration, options = self.job.migration, self.job.options
        if options.subscription:
            meant = list(migration.subscriptions_for(options.subscription, table=options.table))
        else:
            topics = {migration.topic_for(options.table)} if options.table else set(migration.topics)
            meant = [one for one in migration.subscriptions if one.topic in topics]
        due = [
            one
            for one in meant
            if self._journal(one) or ((live := self._live(one)) and fixed_settings.differences(one, live))
        ]
        if len(keys := dict.fromkeys(one.key for one in due)) > 1:
            raise BadInput(f"Several need replacing. Give --subscription one of: {', '.join(keys)}.")
        if not due and (absent := [one.name for one in meant if not self._live(one)]):
            raise Refused(
                f"{absent[0]} does not exist. Run `provisioner provision {migration.reference}` to create it."
            )
        return due

    def objections(self) -> Iterator[Finding]:
        due = self._due()
        finishing = {one.path for one in due}
        for finding in super().objections():
            if finding.rule != "unfinished-replace" or not due:
                yield finding
            elif finding.status == "fail" and finding.resource not in finishing:
                yield dataclasses.replace(finding, status="warn")
        if due:
            yield from fixed_settings.objections(self.job)
            yield from self._accepted([finding for one in due for finding in self._risks(one)])

    def _accepted(self, findings: list[Finding]) -> list[Finding]:
        return accept_losses(findings, with_globs(self.job.options.confirmed, [one.resource for one in findings]))

    def _risks(self, wanted: WantedSubscription) -> Iterator[Finding]:
        old, journal = self._live(wanted), self._journal(wanted)
        if journal is not None and ("step" not in journal.labels or journal.topic != wanted.topic.path):
            message = f"the snapshot {journal.name} is in the way: it is not a journal of this subscription's replace"
            yield Finding("unfinished-replace", "fail", wanted.path, message, "Delete that snapshot by hand.")
            return
        losses = []
        if journal is not None:
            old_filter, ordered = journal.labels.get("filter"), journal.labels.get("ordered") == "true"
        else:
            assert old is not None
            old_filter, ordered = recreate.digest(old.filter), old.enable_message_ordering
            if old.retain_acked_messages:
                losses.append("it retains acked messages, and those are not carried over")
        if old_filter != recreate.digest(wanted.filter):
            losses.append("a new filter can drop part of the backlog: what it does not match is acked unseen")
        yield from (Finding("backlog-loss", "fail", wanted.path, loss, confirm=wanted.path) for loss in losses)
        if wanted.ordering and not ordered:
            message = "Google does not promise the order of a backlog that comes from an unordered subscription"
            fix = "Changes published from now on are in order. If the older ones must be too, reload those tables."
            yield Finding("carried-order", "warn", wanted.path, message, fix)

    def plan(self) -> Proposal:
        job, paths = self.job, {one.path for one in self._due()}
        if not paths:
            return Proposal(Request(job.migration))
        return propose(job, Request(fixed_settings.as_it_stands(job, but=paths), job.options.confirmed))

    def gate(self, proposal: Proposal) -> list[Finding]:
        job, due = self.job, {one.path: one for one in self._due()}
        if not due:
            return []
        edited = [
            finding for one in proposal.changes if one.path in due for finding in self._edited(due[one.path], one)
        ]
        return [
            *(one for one in proposal.findings if not (one.confirm and one.resource in due)),
            *self._accepted(edited),
            *existing.unmanaged(job, proposal.changes),
            *owner.taken_over(job, proposal.changes),
            *fixed_settings.pending(job, but=due.keys()),
        ]

    def _edited(self, wanted: WantedSubscription, change: Change) -> Iterator[Finding]:
        """The backlog is carried over, so the subscription's other edits are judged as if made in place."""
        journal, agreed = self._journal(wanted), recreate.agreed(wanted)["delivery"]
        if journal is None or journal.labels.get("delivery", agreed) != agreed:
            yield from edits.edited(change, [one for one in change.edits if not one.is_under(*_JUDGED_AS_RISKS)])

    def has_work(self, proposal: Proposal) -> bool:
        return bool(self._due())

    def describe(self, proposal: Proposal) -> list[str]:
        return [
            *super().describe(proposal),
            f"The backlog and grants of {format_list([one.name for one in self._due()])} are kept.",
            "Stop the consumers first: what they ack from now on is delivered again.",
        ]

    def change(self, proposal: Proposal) -> None:
        job, due = self.job, self._due()
        concurrency.each(
            lambda one: recreate.recreate(job.cloud, proposal.migration, one, self._journal(one)), due, _AT_ONCE
        )
        # Terraform finds the subscriptions in place, and adds their push, export or dead-letter settings.
        paths = frozenset(one.path for one in due)
        rest = propose(job, dataclasses.replace(proposal.request, confirmed=proposal.request.confirmed | paths))
        if rest.blocked or any(one.deletes and one.path in paths for one in rest.changes):
            raise CannotFinish("The project changed during the replace, which is unfinished. Run this again.")
        super().change(rest)
        concurrency.each(lambda one: snapshots.delete(job.cloud, one.journal), due)

    @classmethod
    def sum_up(cls, run: Run, reports: Sequence[Report], report: Report) -> None:
        """The forecast and the next step are for a new stream."""

    def verify(self, proposal: Proposal, findings: list[Finding], applied: bool) -> Report:
        if not applied:
            return Report(findings, lead=["Nothing to replace: no live ordering or filter differs from the spec's."])
        report = super().verify(proposal, findings, applied)
        names = format_list([one.name for one in self._due()])
        report.closing.append(f"Replaced {names}, with the backlog and grants. Start the consumers again.")
        return report
