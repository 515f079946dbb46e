"""Projects and service accounts: what exists, and what it is called."""

import hashlib
import re
import sqlite3
from collections.abc import Iterator

from provisioner.sandbox.server.store import Json, Table
from provisioner.sandbox.server.switches import Switchboard

_PROJECT_ID = re.compile(r"([a-z][a-z0-9.-]*:)?[a-z][a-z0-9-]{4,28}[a-z0-9]")
ACCOUNT_DOMAIN = ".iam.gserviceaccount.com"
_AGENT = re.compile(rf"serviceAccount:service-([0-9]+)@gcp-sa-pubsub{re.escape(ACCOUNT_DOMAIN)}")


def number_of(project: str) -> str:
    return str(10**11 + int.from_bytes(hashlib.sha256(project.encode()).digest()[:8]) % (9 * 10**11))


def agent_of(project: str) -> str:
    """Return the member that Pub/Sub itself acts as."""
    return f"serviceAccount:service-{number_of(project)}@gcp-sa-pubsub{ACCOUNT_DOMAIN}"


def project_of(resource: str) -> str:
    """Return the project id in a resource's name, or nothing."""
    parts = resource.split("/", 2)
    if parts[0] != "projects" or len(parts) < 2:
        return ""
    return parts[1]


def home_of(email: str) -> str:
    """Return the project that a service account's email names, or nothing."""
    if not email.endswith(ACCOUNT_DOMAIN):
        return ""
    return email.partition("@")[2].removesuffix(ACCOUNT_DOMAIN)


def account_name(email: str) -> str:
    return f"projects/{home_of(email)}/serviceAccounts/{email}"


def is_project(project: str) -> bool:
    return _PROJECT_ID.fullmatch(project) is not None


class Directory:
    def __init__(self, db: sqlite3.Connection, switchboard: Switchboard) -> None:
        self._switchboard = switchboard
        self._ids: Table[str] = Table(db, "project numbers")
        self.disabled_services: Table[list[str]] = Table(db, "disabled services")
        # By PROJECT/HOST and by project: when an API that was enabled, or an agent that was made, starts to work.
        self.served_from: Table[float] = Table(db, "enabled services")
        self.agents: Table[float] = Table(db, "service agents")
        self.accounts: Table[Json] = Table(db, "accounts")
        self.deleted_accounts: Table[bool] = Table(db, "deleted accounts")
        self.keys: Table[Json] = Table(db, "keys")
        # These are keyed by the path of a folder, or of a project that was moved into one.
        self.parents: Table[str] = Table(db, "parents")
        self.folder_names: Table[str] = Table(db, "folders")

    def ancestors(self, path: str) -> Iterator[str]:
        """Yield the folders and the organisation above a project or folder, nearest first."""
        while path in self.parents:
            path = self.parents[path]
            yield path

    def resolve(self, project: str) -> str:
        """Return the id of a project that is given by id or number. Any valid id exists, from its first mention."""
        if is_project(project) and number_of(project) not in self._ids:
            self._ids[number_of(project)] = project
        return self._ids.get(project, project)

    def email_of(self, account: str) -> str:
        """Return the email of an account that is given by email or unique id."""
        if account.isdigit():
            return next((email for email, held in self.accounts.items() if held["uniqueId"] == account), account)
        return account

    def account(self, email: str) -> Json | None:
        """Return the account, once the rest of the cloud has heard of it."""
        account = self.accounts.get(email)
        if account and account["known_from"] <= self._switchboard.now(home_of(email)):
            return account
        return None

    def serves(self, project: str, host: str) -> bool:
        """Say whether an API is enabled, and has been for long enough to answer."""
        if host in self.disabled_services.get(project, []):
            return False
        return self.served_from.get(f"{project}/{host}", 0) <= self._switchboard.now(project)

    def has_agent(self, project: str) -> bool:
        if not self._switchboard.of(project).no_service_agent:
            return True
        return self.agents.get(project, float("inf")) <= self._switchboard.now(project)

    def is_absent(self, member: str) -> bool:
        """Say whether this is an account that was deleted here, or is too new. One never seen may exist elsewhere."""
        if agent := _AGENT.fullmatch(member):
            return not self.has_agent(self.resolve(agent[1]))
        email = member.removeprefix("serviceAccount:")
        return (email in self.accounts or email in self.deleted_accounts) and not self.account(email)
