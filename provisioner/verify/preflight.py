"""Says what the project or the operator lacks, before anything is created."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from provisioner.cloud import errors
from provisioner.cloud.project import Project, read_ahead
from provisioner.formats import suggest
from provisioner.spec import Migration
from provisioner.verify import fixes, needs, permissions
from provisioner.verify.read import to_model
from provisioner.verify.read.to_model import Place
from pubsub_policies import paths, roles
from pubsub_policies.findings import Finding, Status

RULE = "preflight"
_MUST_IMPERSONATE = "verification has to impersonate this account, and even a project owner cannot do that by default"
# Enabling an API starts an operation, which Terraform then watches.
_TO_ENABLE = {"serviceusage.services.enable", "serviceusage.operations.get"}


def check(project: Project, migration: Migration, applying: bool) -> list[Finding]:
    """Make every check, in one round trip."""
    return _Preflight(project, migration, applying).findings()


class _Preflight:
    def __init__(self, project: Project, migration: Migration, applying: bool) -> None:
        self._project = project
        self._migration = migration
        self._applying = applying
        self._home: Place = ("project", project.id)
        self._account: Place = ("account", migration.account.email)
        self._quota_project = project.cloud.credentials.quota_project_id or project.id
        self._needed = needs.of(migration, applying, project.cloud.target.rehearsal)

        self._asked = {place: set(needed) for place, needed in self._needed.items()}
        self._asked[self._home] |= {*_TO_ENABLE, roles.GET_TOKEN}
        self._apis = list(migration.apis)
        if applying:
            self._asked.setdefault(self._account, set()).add(roles.GET_TOKEN)
        elif "iamcredentials.googleapis.com" in self._apis:
            # A plan verifies nothing, so it does not impersonate.
            self._apis.remove("iamcredentials.googleapis.com")

    def findings(self) -> list[Finding]:
        project, spec = self._project, self._migration.spec
        others_topics = self._others_topics()
        read_ahead(
            partial(project.disabled_apis, project.id),
            partial(project.disabled_apis, self._quota_project),
            *(partial(self._held, place) for place in self._asked),
            *(partial(project.topic, topic) for topic in others_topics),
            project.details,
        )
        state = self._project_state()
        if state.status != "pass":
            return [state]

        findings = [state, *self._project_apis()]
        if self._quota_project != project.id:
            findings += self._quota_project_apis()
        missing = [topic for topic in others_topics if self._is_missing(topic)]
        for topic in missing:
            message = f"the spec uses this topic of project {paths.project_id_of(topic)}, and it does not exist"
            findings.append(Finding(RULE, "fail", topic, message, fixes.FOR_SOMEONE_ELSES_TOPIC, "called"))
        for place in self._needed:
            if place[1] not in missing:
                findings += self._permissions(place)
        if spec.impersonators is None and project.cloud.target.rehearsal and spec.target == "gcp":
            fix = f"Put {fixes.impersonators(self._migration, None)} in {self._migration.path}."
            findings.append(Finding(RULE, "warn", self._account[1], f"on Google Cloud, {_MUST_IMPERSONATE}", fix))
        if self._applying and spec.impersonators != ():
            findings.append(self._impersonation())
        return findings

    def _others_topics(self) -> list[str]:
        """Return the paths of the topics that the migration uses, and does not create."""
        topics = set()
        for subscription in self._migration.subscriptions:
            topics.add(subscription.topic.path)
            if subscription.dead_letter:
                topics.add(subscription.dead_letter.topic_path)
        return sorted(topics - {topic.path for topic in self._migration.all_topics})

    def _is_missing(self, topic: str) -> bool:
        try:
            return self._project.topic(topic) is None
        except errors.UNREADABLE:
            # Subscribing takes no right to read the topic. The test of permissions reports what is lacking.
            return False

    def _held(self, place: Place) -> set[str]:
        return self._project.held(*place, *sorted(self._asked[place]))

    def _project_state(self) -> Finding:
        project = self._project
        try:
            self._held(self._home)
            state = project.state()
        except errors.ApiDisabled as error:
            # Not even `enable_apis` helps with Resource Manager off, since the provider needs it to enable anything.
            return errors.unknown(error, RULE, project.path, "read the project", "roles/browser", "fail")
        except errors.UNREADABLE as error:
            if not errors.is_denied(error):
                return errors.unknown(error, RULE, project.path, "read the project", "roles/browser")
            message = "the project does not exist, or you lack resourcemanager.projects.get on it"
            fix = "Check `project` in the spec, and get roles/browser there."
            return Finding(RULE, "fail", project.path, message, fix)
        if state != "ACTIVE":
            undelete = suggest.shell("gcloud", "projects", "undelete", project.id)
            return Finding(RULE, "fail", project.path, f"the project is {state}", f"Choose another, or run {undelete}.")
        return Finding(RULE, "pass", project.path, "the project is active", evidence="called")

    def _project_apis(self) -> Iterator[Finding]:
        project, may_enable = self._project, self._migration.spec.enable_apis
        try:
            disabled = project.disabled_apis(project.id)
        except errors.UNREADABLE as error:
            # Only enabling APIs rests on Service Usage. Otherwise an API that is off says so at its first call.
            status: Status = "unknown" if may_enable else "warn"
            yield errors.unknown(error, RULE, project.path, "see which APIs are on", roles.VIEWER, status)
            return
        lacking = _TO_ENABLE - self._held(self._home)
        for api in self._apis:
            if api not in disabled:
                yield Finding(RULE, "pass", project.path, f"{api} is on", evidence="called")
            elif not may_enable:
                fix = f"{fixes.enable(api, project.id)} Or set `enable_apis: true` in the spec."
                yield Finding(RULE, "fail", project.path, f"{api} is off", fix, "called")
            elif lacking and self._applying:
                message = f"{api} is off, and you lack {permissions.listed(lacking)}"
                fix = f"{fixes.enable(api, project.id)} Or get roles/serviceusage.serviceUsageAdmin."
                yield Finding(RULE, "fail", project.path, message, fix, "called")
            else:
                yield Finding(RULE, "pass", project.path, f"{api} is off, and the apply turns it on", evidence="called")

    def _quota_project_apis(self) -> Iterator[Finding]:
        """An API must also be on in the project that calls are charged to. `enable_apis` does not reach that one."""
        path = paths.project(self._quota_project)
        try:
            disabled = self._project.disabled_apis(self._quota_project)
        except errors.UNREADABLE as error:
            what = "see which APIs are on in your credentials' quota project"
            yield errors.unknown(error, RULE, path, what, "roles/serviceusage.serviceUsageConsumer", "warn")
            return
        switch = suggest.shell("gcloud", "auth", "application-default", "set-quota-project", self._project.id)
        for api in self._apis:
            if api in disabled:
                message = f"{api} is off in this project, to which your credentials charge their calls"
                fix = f"{fixes.enable(api, self._quota_project)} Or run {switch}."
                yield Finding(RULE, "fail", path, message, fix, "called")
            else:
                yield Finding(RULE, "pass", path, f"{api} is on in the quota project", evidence="called")

    def _permissions(self, place: Place) -> Iterator[Finding]:
        kind, path, needed = place[0], to_model.path_of(place), self._needed[place]
        try:
            held = self._held(place)
        except errors.UNREADABLE as error:
            if not self._is_cured_by_the_apply(error):
                yield errors.unknown(error, RULE, path, f"test your access to the {kind}", min(needed.values()), "warn")
            return

        lacking_by_role = defaultdict(set)
        for permission in needed.keys() - held:
            lacking_by_role[needed[permission]].add(permission)
        if not lacking_by_role:
            yield Finding(RULE, "pass", path, f"you have the permissions needed on the {kind}", evidence="tested")
        for role, lacking in sorted(lacking_by_role.items()):
            message = f"you lack {permissions.listed(lacking)}"
            if kind != "project" and not held:
                message += f", or the {kind} does not exist"
            yield Finding(RULE, "fail", path, message, self._how_to_get(role, place), "tested")

    def _how_to_get(self, role: str, place: Place) -> str:
        kind, resource = place
        if kind == "topic" and role == roles.SUBSCRIBER:
            caller = self._project.caller() or "you"
            return f"Ask the topic's owner to list {caller} in topic.subscribers of their spec, or to grant {role}."
        if kind != "project":
            return f"Get {role} on this {kind}."
        options = [f"--member={self._project.caller() or 'MEMBER'}", f"--role={role}", "--condition=None"]
        command = suggest.shell("gcloud", "projects", "add-iam-policy-binding", resource, *options)
        return f"Have an administrator run {command}."

    def _is_cured_by_the_apply(self, error: Exception) -> bool:
        """Say whether a read failed only for want of an API that the apply turns on."""
        if not self._migration.spec.enable_apis or not isinstance(error, errors.ApiDisabled):
            return False
        return error.api in self._migration.apis and self._project.is_named(error.project)

    def _impersonation(self) -> Finding:
        migration, email = self._migration, self._migration.account.email
        held: set[str] = set()
        if paths.account_project(email) == self._project.id:
            held |= self._held(self._home)
        with suppress(*errors.UNREADABLE):
            held |= self._held(self._account)
        if roles.GET_TOKEN in held:
            return Finding(RULE, "pass", email, "you can impersonate the account", evidence="tested")

        caller = self._project.caller()
        if any(_may_include(member, caller) for member in migration.spec.impersonators or ()):
            return Finding(RULE, "pass", email, "`impersonators` names you, or a member that may include you")
        fix = f"Put {fixes.impersonators(migration, caller)} in {migration.path}. `impersonators: []` opts out."
        return Finding(RULE, "fail", email, _MUST_IMPERSONATE, fix, "tested")


def _may_include(member: str, caller: str | None) -> bool:
    if caller is None or member == caller or member.startswith(("group:", "principalSet:")):
        return True
    # A domain stands for all the users of its organisation, whose addresses may end otherwise.
    return member.startswith("domain:") and caller.startswith("user:")
