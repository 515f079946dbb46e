"""One migration's Terraform folder and state, under `.provisioner/state/TARGET/PROJECT/NAME`."""

import glob
import json
import os
import re
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from provisioner import progress
from provisioner.engine import driver, record, render
from provisioner.engine.driver import FLAG, Event, Terraform
from provisioner.engine.record import Record, State, holds_resources
from provisioner.errors import Refused
from provisioner.spec import Migration
from provisioner.target import Target

_PLAN = "gated.tfplan"
_LOCAL_STATE = "terraform.tfstate"
# All that `init` acts on in a root: its settings, and each module's name and source.
_READ_BY_INIT = re.compile(r'^terraform \{.*?^\}|^module "[^\n]*\n[^\n]*', re.MULTILINE | re.DOTALL)


def record_in(folder: Path) -> Record | None:
    """A workspace's record, if it may still stand for live resources."""
    found = record.read(folder)
    return found if found and (found.bucket or holds_resources(record.read_state(folder / _LOCAL_STATE))) else None


@contextmanager
def locked(target: Target, migration: Migration, own_terraform: str | None) -> Iterator["Workspace"]:
    home = target.folder / ".provisioner"
    folder = home / "state" / target.name / migration.project / migration.name
    folder.mkdir(parents=True, exist_ok=True)
    (home / ".gitignore").write_text("*\n")
    with driver.held(folder / "run.lock", f"another run on {migration.name}"):
        driver.wait_for_orphan(folder)
        yield Workspace(target, migration, folder, own_terraform)


class Workspace:
    def __init__(self, target: Target, migration: Migration, folder: Path, own_terraform: str | None) -> None:
        self._target = target
        self._migration = migration
        self._own = own_terraform
        self._terraform = Terraform(folder, target.terraform_environment, own_terraform)
        self.folder = folder
        self.spec = os.path.relpath(migration.path.resolve(), target.folder.resolve())
        self.bucket = None if target.rehearsal else migration.spec.state.bucket
        self._own_rendering = record.digest(render.files(migration, self.bucket))

    def folders_of_this_name(self) -> list[Path]:
        """Return the workspaces that a migration of this name has for other targets and projects."""
        folders = self.folder.parents[2].glob(f"*/*/{glob.escape(self.folder.name)}")
        return [folder for folder in folders if folder != self.folder]

    def local_state(self) -> State:
        return record.read_state(self.folder / _LOCAL_STATE)

    @property
    def must_move(self) -> bool:
        """Until it is moved into the bucket, which only an apply does, local state stays the one in use."""
        return bool(self.bucket) and holds_resources(self.local_state())

    def rendering(self, migration: Migration) -> str:
        """A digest of the root."""
        if migration is self._migration:
            return self._own_rendering
        return record.digest(render.files(migration, self.bucket))

    def plan(self, migration: Migration, extras: render.Extras, replace: Collection[str], parallelism: int) -> bytes:
        """Render and plan. Returns the plan as JSON, and keeps it for `apply`."""
        _initialise(self._terraform, render.files(migration, None if self.must_move else self.bucket, extras))
        self._terraform.run(
            "plan", json=FLAG, out=_PLAN, lock_timeout="60s", replace=list(replace), parallelism=parallelism
        )
        return self._terraform.run("show", _PLAN, json=FLAG)

    def apply(self, watch: Callable[[list[Event]], None], parallelism: int) -> None:
        """Apply the last plan, and nothing else."""
        self._terraform.run("apply", _PLAN, watch=watch, json=FLAG, lock_timeout="60s", parallelism=parallelism)

    def remember(self, latest: Record) -> None:
        partial = self.folder / "record.partial"
        partial.write_text(latest.model_dump_json(), encoding="utf-8")
        partial.replace(self.folder / record.FILE)

    def forget(self) -> None:
        (self.folder / record.FILE).unlink(missing_ok=True)

    def release(self, addresses: Collection[str]) -> None:
        """Stop managing resources, and leave them as they are. A `removed` block cannot name one instance."""
        self._terraform.run("state rm", *addresses, lock_timeout="60s")

    def set_guard(self, addresses: Collection[str], policy: str) -> None:
        """Set `deletion_policy` at some addresses.

        The provider reads that guard from the state alone. Editing it there needs no copy of the old configuration,
        and the push is refused if anyone wrote the state in between.
        """
        state, chosen = json.loads(self._terraform.run("state pull")), set(addresses)
        for resource in state["resources"]:
            for instance in resource["instances"]:
                if _address(resource, instance) in chosen:
                    instance["attributes"]["deletion_policy"] = policy
        _push(self._terraform, {**state, "serial": state["serial"] + 1})

    def move_state(self) -> None:
        """Copy local state into the bucket, but never over other state."""
        local = self.local_state()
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
        (self.folder / _LOCAL_STATE).replace(self.folder / "moved-to-bucket.tfstate")
        progress.say(f"Moved the state into gs://{self.bucket}/{render.state_prefix(self._migration)}")


def _initialise(terraform: Terraform, contents: Mapping[str, str]) -> None:
    folder = terraform.folder
    render.write(folder, contents)
    stamp = folder / ".terraform" / "initialised"
    wanted = record.digest(_READ_BY_INIT.findall(contents["main.tf"]), terraform.installation())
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
