"""One migration's Terraform folder and state, under `.provisioner/state/TARGET/PROJECT/NAME`."""

import hashlib
import json
import os
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from provisioner import progress
from provisioner.engine import driver, render
from provisioner.engine.driver import FLAG, Event, Terraform
from provisioner.errors import CannotFinish, Refused
from provisioner.spec import Migration
from provisioner.target import Target

State = dict[str, Any]

_FORMAT = 1
_PLAN = "gated.tfplan"
_LOCAL_STATE = "terraform.tfstate"


@dataclass(frozen=True)
class Record:
    """Written before each apply and removed by `destroy`: this folder may stand for live resources."""

    spec: str
    bucket: str | None
    # Of the root that was last applied.
    digest: str
    format: int = _FORMAT


def record_in(folder: Path) -> Record | None:
    stored = _read_json(folder / "record.json")
    if stored and stored.get("format") != _FORMAT:
        raise CannotFinish(f"{folder} was written by a later release of pubsub-provisioner. Upgrade this one.")
    record = Record(**stored) if stored else None
    return record if record and (record.bucket or holds_resources(_read_json(folder / _LOCAL_STATE))) else None


def holds_resources(state: State) -> bool:
    return any(resource["mode"] == "managed" and resource["instances"] for resource in state.get("resources", ()))


def _read_json(path: Path) -> State:
    try:
        return dict(json.loads(path.read_bytes() or b"{}"))
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise CannotFinish(f"{path} is damaged. Move it away, then run `provisioner adopt` to rebuild it.") from error


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


@contextmanager
def locked(target: Target, migration: Migration, own_terraform: str | None) -> Iterator["Workspace"]:
    home = target.folder / ".provisioner"
    folder = home / "state" / target.name / migration.project / migration.name
    folder.mkdir(parents=True, exist_ok=True)
    (home / ".gitignore").write_text("*\n")
    with driver.held(folder / "run.lock", f"another run on {migration.name}"):
        terraform = Terraform(folder, target.terraform_environment, own_terraform)
        terraform.wait_for_orphan()
        yield Workspace(target, migration, terraform, own_terraform)


class Workspace:
    def __init__(self, target: Target, migration: Migration, terraform: Terraform, own: str | None) -> None:
        self._target = target
        self._migration = migration
        self._terraform = terraform
        self._own = own
        self._planned = ""
        self.folder = terraform.folder
        self.spec = os.path.relpath(migration.path.resolve(), target.folder.resolve())
        self.bucket = None if target.rehearsal else migration.spec.state.bucket
        self.record = record_in(self.folder)
        # Until it is moved, which only an apply does, local state stays the one in use.
        self.must_move = bool(self.bucket) and holds_resources(_read_json(self.folder / _LOCAL_STATE))

    def _files(self, migration: Migration, extras: render.Extras) -> dict[str, str]:
        return render.files(migration, None if self.must_move else self.bucket, extras)

    @property
    def as_last_applied(self) -> bool:
        """Whether the spec renders as it did at the last apply, so that a plan is likely to be empty."""
        return self.record is not None and self.record.digest == _digest(self._files(self._migration, render.Extras()))

    def plan(self, migration: Migration, extras: render.Extras) -> bytes:
        """Render and plan. Returns the plan as JSON, and keeps it for `apply`."""
        contents = self._files(migration, extras)
        self._planned = _digest(contents)
        _initialise(self._terraform, contents)
        self._terraform.run("plan", json=FLAG, out=_PLAN, lock_timeout="60s")
        return self._terraform.run("show", _PLAN, json=FLAG)

    def apply(self, watch: Callable[[list[Event]], None]) -> None:
        """Apply the last plan, and nothing else."""
        self.remember()
        self._terraform.run("apply", _PLAN, watch=watch, json=FLAG, lock_timeout="60s")

    def remember(self) -> None:
        self.record = Record(self.spec, self.bucket, self._planned)
        partial = self.folder / "record.partial"
        partial.write_text(json.dumps(asdict(self.record)), encoding="utf-8")
        partial.replace(self.folder / "record.json")

    def forget(self) -> None:
        (self.folder / "record.json").unlink(missing_ok=True)

    def edit_state(self, policies: Mapping[str, str], release: Collection[str] = ()) -> None:
        """Set `deletion_policy` at some addresses, and stop managing others.

        The provider reads that guard from the state alone. Editing it there needs no copy of the old configuration,
        and the push is refused if anyone wrote the state in between.
        """
        state = json.loads(self._terraform.run("state pull"))
        for resource in state["resources"]:
            kept = []
            for instance in resource["instances"]:
                address = _address(resource, instance)
                if address in policies:
                    instance["attributes"]["deletion_policy"] = policies[address]
                kept += [] if address in release else [instance]
            resource["instances"] = kept
        state["resources"] = [resource for resource in state["resources"] if resource["instances"]]
        _push(self._terraform, {**state, "serial": state["serial"] + 1})

    def move_state(self) -> None:
        """Copy local state into the bucket, but never over other state."""
        local = _read_json(self.folder / _LOCAL_STATE)
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            remote = Terraform(Path(folder), self._target.terraform_environment, self._own)
            _initialise(remote, render.files(self._migration, self.bucket, render.Extras(empty=True)))
            there = json.loads(remote.run("state pull") or b"{}")
            # The same lineage means that an interrupted run has pushed it already.
            if holds_resources(there) and there["lineage"] != local["lineage"]:
                raise Refused(
                    f"gs://{self.bucket} holds other state for {self._migration.name}, and so does {self.folder}. "
                    "To go on with the bucket's, move that folder away and run this again."
                )
            if not holds_resources(there) or there["serial"] < local["serial"]:
                _push(remote, local)
        self.remember()
        (self.folder / _LOCAL_STATE).replace(self.folder / "moved-to-bucket.tfstate")
        self.must_move = False
        progress.say(f"Moved the state into gs://{self.bucket}/{render.state_prefix(self._migration)}")


def _initialise(terraform: Terraform, contents: Mapping[str, str]) -> None:
    folder = terraform.folder
    render.write(folder, contents)
    stamp = folder / ".terraform" / "initialised"
    wanted = _digest(contents["main.tf"], str(terraform.program), terraform.environment.get("TF_CLI_CONFIG_FILE"))
    if not stamp.exists() or stamp.read_text() != wanted:
        stamp.unlink(missing_ok=True)
        # The root pins the provider, and the lock file would hold on to the last release's.
        (folder / ".terraform.lock.hcl").unlink(missing_ok=True)
        terraform.run("init", reconfigure=FLAG, no_color=FLAG)
        stamp.write_text(wanted)


def _push(terraform: Terraform, state: State) -> None:
    with tempfile.NamedTemporaryFile("w", dir=terraform.folder, suffix=".json") as file:
        json.dump(state, file)
        file.flush()
        terraform.run("state push", file.name, lock_timeout="60s")


def _address(resource: State, instance: State) -> str:
    index = f"[{json.dumps(instance['index_key'], ensure_ascii=False)}]" if "index_key" in instance else ""
    return ".".join(filter(None, [resource.get("module"), resource["type"], resource["name"] + index]))
