"""Chooses where a command runs. No other code outside the sandbox knows that the sandbox exists."""

import json
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from provisioner import folders, progress
from provisioner.concurrency import Once
from provisioner.errors import BadInput, CannotFinish
from provisioner.sandbox import session as sandbox

if TYPE_CHECKING:
    from google.auth.credentials import Credentials

SCOPE = "https://www.googleapis.com/auth/cloud-platform"
_LOGIN = "application_default_credentials.json"

# Terraform's provider or its backend obeys these and Python does not, so the two would act on different things.
_DIVERTING = re.compile(
    r"GOOGLE_\w*(CUSTOM_ENDPOINT|IMPERSONATE_SERVICE_ACCOUNT\w*|ACCESS_TOKEN|UNIVERSE_DOMAIN)"
    r"|GOOGLE_(BACKEND_)?CREDENTIALS|\w*KEYFILE_JSON|\w*_EMULATOR_HOST\w*|GOOGLE_BILLING_PROJECT|USER_PROJECT_OVERRIDE"
    r"|GOOGLE_API_USE_(CLIENT_CERTIFICATE|MTLS_ENDPOINT)"
)


@dataclass(frozen=True, eq=False)
class Target:
    name: str
    # This is the work folder, which holds `.provisioner/`.
    folder: Path
    # A rehearsal asks no consent to apply, keeps its state local, and says what it is in every report.
    rehearsal: bool
    credentials: Callable[[], "Credentials"]
    # Gives the address in front of the REST paths of a service, such as "iam".
    rest_url: Callable[[str], str]
    # Gives Pub/Sub's gRPC address in a region, or its global address for None.
    pubsub_address: Callable[[str | None], str]
    tls: bool
    terraform_environment: Mapping[str, str]
    # Gives the environment in which Terraform acts as the service account with this email.
    terraform_environment_as: Callable[[str], Mapping[str, str]]
    # Gives a project's time, in seconds since the epoch. A rehearsal's clock can be moved on.
    now: Callable[[str], float]
    # Gives the longest time that a seek takes to settle in a project. The sandbox knows its own delay.
    seek_seconds: Callable[[str], float]
    # A subscription counts as empty once no message has arrived for this long.
    quiet_seconds: float
    # Given the email of an account that exists only in the real project, a rehearsal makes a stand-in for it.
    stand_in: Callable[[str], None] = lambda _: None
    # Every identity and migration of the run shares the connections and call budgets kept here.
    shared: Once = field(default_factory=Once, repr=False)

    @property
    def notice(self) -> list[str]:
        """Return what every report on this target must say."""
        if not self.rehearsal:
            return []
        return ["This ran on the sandbox, a local rehearsal stage. Nothing reached Google Cloud."]


@contextmanager
def open_target(name: str) -> Iterator[Target]:
    if name == "gcp":
        yield _gcp()
    else:
        with sandbox.join(folders.work_folder()) as session:
            yield sandbox_target(session)


def sandbox_target(session: sandbox.Session) -> Target:
    def credentials() -> "Credentials":
        from google.oauth2.credentials import Credentials as Token

        return Token(session.token)

    def stand_in(email: str) -> None:
        account, _, domain = email.removesuffix(".iam.gserviceaccount.com").partition("@")
        # It exists already, or is of a kind that cannot be made, which the preflight then reports.
        with suppress(sandbox.SandboxError):
            session.request("POST", f"iam/v1/projects/{domain}/serviceAccounts", {"accountId": account})
            progress.say(f"Made a stand-in for {email}, which must exist already on Google Cloud")

    def environment_as(email: str) -> dict[str, str]:
        return session.environment() | {"GOOGLE_OAUTH_ACCESS_TOKEN": session.token_for(f"serviceAccount:{email}")}

    # Otherwise the user's proxy would be sent the sandbox's traffic.
    for variable in ("no_proxy", "no_grpc_proxy"):
        hosts = os.environ.get(variable) or os.environ.get("NO_PROXY", "")
        if "127.0.0.1" not in hosts.split(","):
            hosts = f"{hosts},127.0.0.1".lstrip(",")
        os.environ[variable] = hosts
    return Target(
        name="sandbox",
        folder=session.folder,
        rehearsal=True,
        credentials=credentials,
        rest_url=lambda service: f"{session.http_url}/{service}",
        pubsub_address=lambda _: session.grpc_address,
        tls=False,
        terraform_environment=session.environment(),
        terraform_environment_as=environment_as,
        now=session.now,
        seek_seconds=lambda project: session.switches(project)["seek_delay"],
        quiet_seconds=0.1,
        stand_in=stand_in,
    )


def _gcp() -> Target:
    if sandbox.enclosing():
        raise BadInput("This command is aimed at gcp, but runs inside `sandbox exec`. Add --target sandbox.")
    ignored = sorted(name for name in os.environ if _DIVERTING.fullmatch(name))
    if ignored:
        progress.say(f"Ignoring {', '.join(ignored)}: gcp means Google Cloud, as Application Default Credentials.")
    for name in ignored:
        del os.environ[name]
    environment, login = dict(os.environ), _login_file()
    credentials = _default_credentials(login)
    if login:
        # Terraform runs in another folder, and looks for gcloud's login only in the home folder.
        environment["GOOGLE_APPLICATION_CREDENTIALS"] = str(login.absolute())
    # An impersonated account may not use the operator's quota project, so only the operator names it.
    quota_project = {}
    if credentials.quota_project_id:
        quota_project = {"USER_PROJECT_OVERRIDE": "true", "GOOGLE_BILLING_PROJECT": credentials.quota_project_id}
    return Target(
        name="gcp",
        folder=folders.work_folder(),
        rehearsal=False,
        credentials=lambda: credentials,
        rest_url=lambda service: f"https://{service}.googleapis.com",
        pubsub_address=lambda region: f"{region}-pubsub.googleapis.com:443" if region else "pubsub.googleapis.com:443",
        tls=True,
        terraform_environment=environment | quota_project,
        terraform_environment_as=lambda email: environment | {"GOOGLE_IMPERSONATE_SERVICE_ACCOUNT": email},
        now=lambda _: time.time(),
        seek_seconds=lambda _: 60,
        quiet_seconds=15,
    )


def _login_file() -> Path | None:
    """Return the file of the Application Default Credentials, or None if they are the machine's own."""
    if named := os.environ.get("GOOGLE_APPLICATION_CREDENTIALS"):
        return Path(named)
    home = Path("~/.config/gcloud").expanduser()
    folder = Path(os.environ.get("CLOUDSDK_CONFIG") or home)
    if (folder / _LOGIN).is_file():
        return folder / _LOGIN
    if (home / _LOGIN).is_file():
        raise BadInput(
            f"CLOUDSDK_CONFIG ({folder}) holds no login, so Terraform would use the one in your home folder and "
            "the checks would not. Unset it, or run `gcloud auth application-default login`."
        )
    return None


def _default_credentials(login: Path | None) -> "Credentials":
    import google.auth
    from google.auth.exceptions import GoogleAuthError
    from google.oauth2.credentials import Credentials as Person

    # For a person's login, `default` would also start gcloud, to ask for a project that we have no use for.
    # Any fault in the file is left for `default` to name.
    with suppress(OSError, ValueError, TypeError, KeyError):
        if login and (info := json.loads(login.read_bytes()))["type"] == "authorized_user":
            person: Credentials = Person.from_authorized_user_info(info).with_quota_project_from_environment()
            return person
    try:
        credentials: Credentials = google.auth.default(scopes=[SCOPE])[0]
    except GoogleAuthError as error:
        cause = str(error.args[0]).partition(" To set up")[0].rstrip(".")
        raise CannotFinish(
            f"No Google Cloud credentials: {cause}.\n"
            "Run `gcloud auth application-default login`, or rehearse with --target sandbox (in make, TARGET=sandbox)."
        ) from error
    return credentials
