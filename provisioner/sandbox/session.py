"""Joins a folder's sandbox. This imports nothing heavy: the server is a process of its own."""

import json
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from provisioner import progress
from provisioner.errors import CannotFinish
from provisioner.sandbox import environment, tokens
from provisioner.sandbox.home import Home

_ANSWER_SECONDS = 120


class SandboxError(CannotFinish):
    """The sandbox answered a REST call with an error."""

    def __init__(self, error: dict[str, Any]) -> None:
        super().__init__(error["message"])
        self.code: int = error["code"]
        self.status: str = error["status"]
        self.details: list[dict[str, Any]] = error.get("details", [])


@dataclass(frozen=True)
class Session:
    folder: Path
    grpc_address: str
    http_url: str
    operator: str
    pid: int
    _secret: str = field(repr=False)

    @property
    def token(self) -> str:
        return self.token_for(self.operator)

    def token_for(self, member: str) -> str:
        return tokens.mint(self._secret, member)

    def environment(self) -> dict[str, str]:
        """Return the whole environment for a child process."""
        return environment.build(self.folder, self.http_url, self.operator, self.token)

    def request(self, verb: str, path: str, body: object = None, *, member: str | None = None) -> Any:
        """Make one REST call, such as `GET pubsub/v1/projects/P/topics`, as the operator or as `member`."""
        with self._exchange(verb, path, body, member or self.operator) as answer:
            return answer

    def switch(self, project: str | None = None, **settings: object) -> dict[str, Any]:
        """Set fault switches for one project, or for all. None puts one back. Returns those now set."""
        now: dict[str, Any] = self.request("POST", "sandbox/switches", {"project": project, "settings": settings})
        return now

    def switches(self, project: str) -> dict[str, Any]:
        """Every switch as it applies to a project, with what `like_google` stands for."""
        in_force: dict[str, Any] = self.request("GET", f"sandbox/projects/{project}/switches")
        return in_force

    def usage(self, project: str) -> dict[str, int]:
        """Return a project's `calls`, `admin_calls` and `peak_admin_calls_per_minute` since the server started."""
        counts: dict[str, int] = self.request("GET", f"sandbox/projects/{project}/usage")
        return counts

    def now(self, project: str) -> float:
        """Return the time in a project, in seconds since the epoch. It is the machine's, plus every `advance`."""
        return float(self.request("GET", f"sandbox/projects/{project}/clock")["now"])

    def advance(self, project: str, seconds: float) -> None:
        """Move a project's clock on for good, so that leases, backoffs, delays and retention run out."""
        self.request("POST", f"sandbox/projects/{project}:advance", {"seconds": seconds})

    def expire_leases(self, project: str) -> None:
        """End every lease in a project, as if its ack deadline had passed. The clock stays as it is."""
        self.request("POST", f"sandbox/projects/{project}:expireLeases")

    def calls(self, project: str) -> list[dict[str, str]]:
        """Return the calls on a project since the server started, oldest first: method, resource, member and status."""
        log: list[dict[str, str]] = self.request("GET", f"sandbox/projects/{project}/calls")["calls"]
        return log

    def backlog(self, subscription: str) -> dict[str, int]:
        """Counts of a subscription's `unacked`, `leased` and ever `delivered` messages, read without a pull."""
        counts: dict[str, int] = self.request("GET", f"sandbox/{subscription}/backlog")
        return counts

    def waiting(self, subscription: str) -> list[str]:
        """Return the ids of a subscription's unacked messages, read without a pull."""
        ids: list[str] = self.request("GET", f"sandbox/{subscription}/waiting")["ids"]
        return ids

    @contextmanager
    def admitting(self, member: str) -> Iterator["Session"]:
        """Yield the same sandbox on further ports, where a client that sends no token acts as `member`."""
        with self._exchange("POST", "sandbox/ports", {"member": member}, self.operator) as ports:
            yield replace(self, grpc_address=ports["grpc_address"], http_url=ports["http_url"])

    @contextmanager
    def _exchange(self, verb: str, path: str, body: object, member: str) -> Iterator[Any]:
        import http.client

        address = self.http_url.removeprefix("http://")
        with closing(http.client.HTTPConnection(address, timeout=_ANSWER_SECONDS)) as connection:
            headers = {"Authorization": f"Bearer {self.token_for(member)}", "Content-Type": "application/json"}
            try:
                connection.request(verb, f"/{path}", None if body is None else json.dumps(body), headers)
                response = connection.getresponse()
                answer = json.loads(response.read() or "{}")
            except (OSError, http.client.HTTPException) as error:
                raise CannotFinish(f"The sandbox stopped answering ({error}). Run the command again.") from error
            if response.status >= 400:
                raise SandboxError(answer["error"])
            yield answer


def enclosing() -> Path | None:
    """Return the work folder of the surrounding `sandbox exec`, if there is one."""
    folder = os.environ.get(environment.FOLDER_VARIABLE)
    return Path(folder) if folder else None


@contextmanager
def join(folder: Path) -> Iterator[Session]:
    """Use the sandbox of a work folder. Its server starts for the first user and ends after the last."""
    home = Home(enclosing() or folder.absolute())
    _mention_outer_sandbox(home)
    operator = os.environ.get(environment.OPERATOR_VARIABLE) or tokens.OPERATOR
    with home.use() as address:
        yield Session(
            home.folder, address["grpc_address"], address["http_url"], operator, int(address["pid"]), address["secret"]
        )


def _mention_outer_sandbox(home: Home) -> None:
    """From a subfolder, every resource would otherwise seem to have vanished."""
    if outer := next((folder for folder in home.folder.parents if Home(folder).database.exists()), None):
        progress.say(f"This folder has a sandbox of its own. To use the one in {outer}, run the command from there.")


def reset(folder: Path) -> None:
    """Forget every resource of the sandbox, and the Terraform state that describes them."""
    Home(enclosing() or folder.absolute()).reset()
