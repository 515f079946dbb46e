"""Checks that on its own stream, and on the project, the account can do no more than the spec grants."""

from collections.abc import Iterator, Set
from contextlib import suppress

from provisioner.cloud import errors
from provisioner.cloud.errors import REVIEWER, Propagating
from provisioner.formats import suggest
from provisioner.verify import fixes, permissions
from provisioner.verify.checks.acting import untested
from provisioner.verify.read import to_model
from provisioner.verify.read.live import LiveStream
from provisioner.verify.read.to_model import Place
from pubsub_policies.findings import Evidence, Finding
from pubsub_policies.iam import PUBLIC
from pubsub_policies.model import Grant
from pubsub_policies.roles import ROLES

RULE = "excess-permission"
_SETS_OF_MEMBERS = ("group:", "domain:", "principalSet:")


def check(stream: LiveStream) -> Iterator[Finding]:
    project, *resources = stream.places
    on_project = _Holdings(stream, project)
    yield from on_project.findings(inherited=set())
    # What is held on the project is held on all its resources, and is reported once.
    inherited = on_project.tested_excess | on_project.granted_excess
    for place in resources:
        if place[1] not in stream.missing:
            yield from _Holdings(stream, place).findings(inherited)


def given_by(stream: LiveStream, grant: Grant) -> frozenset[str]:
    """Return what a grant gives, of the permissions that matter where it is."""
    role = str(grant.role)
    if role in ROLES:
        return ROLES[role] & permissions.ASKED[grant.level]
    return stream.project.role(role) & permissions.ASKED[grant.level]


def role_unreadable(error: Exception, grant: Grant) -> Finding:
    return errors.unknown(error, RULE, str(grant.path), f"read what the account's {grant.role} allows", REVIEWER)


def not_in_spec(stream: LiveStream, grant: Grant, extra: Set[str], evidence: Evidence) -> Finding:
    member, role = str(grant.member), str(grant.role)
    who = member
    if member in PUBLIC:
        who = f"{member}, and so the account,"
    message = f"{who} has {role} on this {grant.level}, which the spec does not grant: {permissions.listed(extra)}"
    fix = fixes.revoke(grant)
    if grant.level == "project" and not stream.migration.account.managed:
        fix = f"The account's other work may rely on this: first grant what that needs on its own resources. {fix}"
    return Finding(RULE, "fail", str(grant.path), message, fix, evidence, member=member, role=role)


class _Holdings:
    """Works out what the account holds on one topic or subscription, or on the project."""

    def __init__(self, stream: LiveStream, place: Place) -> None:
        self._stream = stream
        self._place = place
        self._path = to_model.path_of(place)
        self._was_tested = self._path in stream.identity.tested
        member = stream.migration.account.member

        self._allowed: set[str] = set()
        # The account may be in a group that the spec names.
        self._allowed_to_groups: set[str] = set()
        for needed in stream.needed_on.get(self._path, ()):
            if needed.member == member:
                self._allowed |= ROLES[needed.role]
            elif needed.member.startswith(_SETS_OF_MEMBERS):
                self._allowed_to_groups |= ROLES[needed.role]

        self._grants = []
        for grant in stream.estate.grants_on.get(self._path, ()):
            if grant.member in PUBLIC or str(grant.member).lower() == member.lower():
                self._grants.append(grant)

        # Permissions beyond the spec are found in two ways: by asking as the account, and by reading the policy.
        # `findings` reports a read that failed.
        self.tested_excess: set[str] = set()
        if self._was_tested:
            with suppress(*errors.UNREADABLE):
                self.tested_excess = stream.identity.permissions_on(place) - self._allowed
        self.granted_excess: set[str] = set()
        for grant in self._grants:
            with suppress(*errors.UNREADABLE):
                self.granted_excess |= given_by(stream, grant) - self._allowed

    def findings(self, inherited: set[str]) -> list[Finding]:
        findings = list(self._from_policy(inherited))
        unexplained = self.tested_excess - self.granted_excess - inherited - self._allowed_to_groups
        if unexplained:
            findings.append(self._by_unseen_route(unexplained))
        findings += self._failed_reads()
        if findings or self.tested_excess - self._allowed_to_groups:
            return findings
        evidence: Evidence = "tested" if self._was_tested else "read from a policy"
        return [Finding(RULE, "pass", self._path, "the account can do no more here than the spec grants", "", evidence)]

    def _from_policy(self, inherited: set[str]) -> Iterator[Finding]:
        for grant in self._grants:
            try:
                extra = given_by(self._stream, grant) - self._allowed
            except errors.UNREADABLE as error:
                # A test has already told what the role gives, unless a condition hides that for now.
                if not self._was_tested or grant.condition or self.tested_excess - inherited:
                    yield role_unreadable(error, grant)
                continue
            if extra & self.tested_excess:
                yield not_in_spec(self._stream, grant, extra, "tested")
            elif extra:
                yield not_in_spec(self._stream, grant, extra, "read from a policy")

    def _by_unseen_route(self, extra: set[str]) -> Finding:
        service = "cloudresourcemanager" if self._place[0] == "project" else "pubsub"
        command = suggest.shell(
            "gcloud",
            "policy-intelligence",
            "troubleshoot-policy",
            "iam",
            f"//{service}.googleapis.com/{self._path}",
            f"--principal-email={self._stream.migration.account.email}",
            f"--permission={min(extra)}",
        )
        held = permissions.listed(extra)
        message = f"the account has {held}, which neither the spec nor any policy that was read grants"
        fix = f"A removed grant lingers for minutes. If it lasts, it comes through a group or a folder: run {command}."
        return Propagating(RULE, "fail", self._path, message, fix, "tested")

    def _failed_reads(self) -> Iterator[Finding]:
        kind = self._place[0]
        if self._was_tested:
            try:
                self._stream.identity.permissions_on(self._place)
            except errors.UNREADABLE as error:
                yield untested(error, RULE, self._path)
        # Where a test stands in for it, the rules alone report a topic's or subscription's unreadable policy.
        if kind == "project" or not self._was_tested:
            try:
                self._stream.policy(self._place)
            except errors.UNREADABLE as error:
                yield errors.unknown(error, RULE, self._path, f"read the {kind}'s policy", REVIEWER)
